import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polyamp.bases.monomial import MonomialBasis
from polyamp.theory.groups import describe_groups


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 8), st.integers(1, 5), st.booleans())
def test_sizes_match_the_listed_terms(n_features, degree, interaction_only):
    terms = MonomialBasis(n_features, degree, interaction_only)
    groups = describe_groups(terms)
    assert groups.names == terms.group_names
    np.testing.assert_array_equal(groups.size, np.bincount(terms.group))


def test_means_are_gaussian_moments():
    groups = describe_groups(MonomialBasis(5, 4))
    nonzero = {name: mean for name, mean in zip(groups.names, groups.mean, strict=True) if mean}
    assert nonzero == pytest.approx({"square": 1, "x^4": 3, "x^2 y^2": 1})


def test_counts_more_terms_than_memory_could_list():
    terms = MonomialBasis(10**6, 3)
    assert describe_groups(terms).size.sum() == pytest.approx(terms.term_count)
