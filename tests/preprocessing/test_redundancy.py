"""Equal columns are found on designs that are large enough to be screened on a few rows."""

import numpy as np
import pytest

from polyamp.bases import MonomialBasis
from polyamp.operators.design import Design
from polyamp.operators.rows import Rows
from polyamp.preprocessing import redundancy


def find_equal_terms(X):
    basis = MonomialBasis(X.shape[1])
    rows = Rows.from_arrays(X, X[:, 0], np.ones(len(X)), len(basis))
    design, names = Design(basis.make_operator(rows)), basis.get_term_names(list("abcdefghijkl"))
    index, sign = redundancy.find_representatives(design, basis, design.norm > 0)
    return {(names[i], names[j], sign[i]) for i, j in enumerate(index) if i != j}


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_a_feature_that_is_a_product_of_two_others(scale, rng):
    X = rng.normal(size=(4000, 12))
    X[:, 2] = scale * (5 - X[:, 0] * X[:, 1])
    assert find_equal_terms(X) == {("a b", "c", -1)}


def test_columns_that_agree_only_on_the_first_rows_stay_apart(rng):
    X = rng.normal(size=(4000, 12))
    X[:100, 1], X[:100, 2] = X[:100, 0], 0
    assert not find_equal_terms(X)


def test_distinct_columns_cost_no_pass_over_all_rows(rng, monkeypatch):
    monkeypatch.delattr(redundancy, "_match_columns")
    assert not find_equal_terms(rng.normal(size=(4000, 12)))
