from dataclasses import fields

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polyamp import AMPRegressor
from polyamp.bases import MonomialBasis
from polyamp.fitting.candidates import CandidateList, compute_scores
from polyamp.fitting.cross_validation import ComparedModel
from polyamp.fitting.progress import Progress
from polyamp.fitting.settings import Settings
from polyamp.operators.rows import Rows
from polyamp.preprocessing.statistics import compute_feature_statistics


def fit_model(search, X, y):
    settings = Settings(**{f.name: getattr(AMPRegressor(), f.name) for f in fields(Settings)})
    rows = Rows.from_arrays(X, y, np.ones(len(y)), 1)
    statistics = compute_feature_statistics(rows, [f"x{i}" for i in range(X.shape[1])], None)
    return ComparedModel.from_search(search, CandidateList(settings, Progress(None)), statistics)


def search_lines(candidates, statistics):
    candidates.fit_basis(statistics, MonomialBasis(1, 1))


@pytest.fixture
def table(rng):
    X = rng.normal(size=(60, 1))
    return X, X[:, 0] + X[:, 0] ** 2 + 0.3 * rng.normal(size=60)


def test_held_out_errors_are_those_of_separate_fits(table):
    X, y = table
    errors = fit_model(search_lines, X, y).held_out_loss ** 0.5
    test = np.random.default_rng(0).permutation(60) % 5 == 2
    expected = y[test] - AMPRegressor(degree=1).fit(X[~test], y[~test]).predict(X[test])
    assert_allclose(errors[test], np.abs(expected), atol=0.02)


@pytest.mark.parametrize("is_repeatable", [True, False])
def test_a_gain_must_repeat_on_the_folds(table, is_repeatable):
    def search(candidates, statistics):
        if not is_repeatable and len(statistics.rows.y) < 60:
            rows = statistics.rows.with_target(-statistics.rows.y, statistics.rows.precision)
            statistics = compute_feature_statistics(rows, ["x0"], None)
        candidates.fit_basis(statistics, MonomialBasis(1, 2))

    line, parabola = fit_model(search_lines, *table), fit_model(search, *table)
    assert compute_scores([line.fit, parabola.fit]).mse.argmin() == 1
    assert parabola.is_better_than(line, 0) == is_repeatable
    assert not line.is_better_than(parabola, 0)
