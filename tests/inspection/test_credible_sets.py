from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy import stats

from polyamp import AMPRegressor, SpikeSlab, load, save
from polyamp.inspection import find_credible_sets

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 12))
    X[:, 1:3] = X[:, :1] * [1, -1] + 0.01 * X[:, 1:3]
    return AMPRegressor(1).fit(X, X[:, 0] + X[:, 5] + rng.normal(size=300))


def test_interchangeable_terms_share_a_set(model, tmp_path):
    sets = find_credible_sets(model)
    assert [set(terms) for terms in sets.terms] == [{"x5"}, {"x0", "x1", "x2"}]
    assert (sets.probability >= 0.95).all()
    assert sets.min_correlation[1] == pytest.approx(1 - 1e-4, abs=3e-5)
    save(model, tmp_path / "model.nc")
    assert_frame_equal(find_credible_sets(load(tmp_path / "model.nc")), sets)


def test_terms_that_enter_together_do_not_add_their_probabilities(model):
    together = np.tile((np.arange(80) < 40)[:, None], 12)
    inclusion = np.where(np.arange(12) < 3, 0.5, 0.0)
    fit = replace(model.fit_, inclusion=inclusion, contributions=None)
    fit = replace(fit, support_draws=np.packbits(together, axis=0))
    assert find_credible_sets(AMPRegressor.from_fit(fit, {}, False)).empty


def test_pure_noise_has_no_set_and_no_evidence(rng):
    model = AMPRegressor().fit(rng.normal(size=(200, 2)), rng.normal(size=200))
    assert find_credible_sets(model).empty
    assert (model.summary().bayes_factor < 10).all()


@given(st.floats(-4, 4), st.sampled_from([0.5, 0.9, 0.99]))
def test_the_summary_of_one_term_matches_its_closed_form(z_score, level):
    x = np.linspace(-1, 1, 40)
    x /= np.linalg.norm(x)
    model = AMPRegressor(1, prior=SpikeSlab(0.3, 4.0), noise_variance=1.0, solver="ep", tol=1e-7)
    row = model.fit(x[:, None], z_score * x + x**2).summary(level=level).iloc[0]
    bayes_factor = stats.norm.pdf(z_score, 0, 5**0.5) / stats.norm.pdf(z_score)
    assert (row.prior_probability, row.bayes_factor) == pytest.approx((0.3, bayes_factor))
    grid, p = np.linspace(-10, 10, 20_001), 1 / (1 + 0.7 / 0.3 / bayes_factor)
    cdf = p * stats.norm.cdf(grid, 0.8 * z_score, 0.8**0.5) + (1 - p) * (grid > -1e-9)
    expected = grid[np.searchsorted(cdf, [(1 - level) / 2, (1 + level) / 2])]
    assert [row.lower, row.upper] == pytest.approx(expected, abs=2e-3)
