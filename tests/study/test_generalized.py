import numpy as np
import pytest

from polyamp import SpikeSlab, Study, compare, state_evolution
from polyamp.study.methods.generalized import PenalizedModel


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("is_binary", [False, True])
def test_baselines_meet_their_optimality_conditions(rng, is_binary, penalty):
    X = rng.normal(size=(300, 8))
    fitted = X[:, 0] - X[:, 1] / 2
    y = 1.0 * (rng.logistic(fitted) > 0 if is_binary else rng.poisson(np.exp(fitted)))
    model = PenalizedModel(is_binary, penalty)
    model.fit(X, y, 0.05)
    residual = y - model.compute_mean(X @ model.coef + model.intercept)
    gradient, is_active = residual @ X / len(y) / 0.05, model.coef != 0
    expected = model.coef if penalty == "l2" else np.sign(model.coef)
    assert residual.mean() == pytest.approx(0, abs=2e-3)
    assert gradient[is_active] == pytest.approx(expected[is_active], abs=0.05)
    assert (np.abs(gradient[~is_active]) <= 1.05).all()


@pytest.mark.parametrize(
    ("noise", "loss", "variance"), [("probit", "log_loss", 0.05), ("poisson", "deviance", 0.008)]
)
def test_state_evolution_predicts_gamp(noise, loss, variance):
    prior = {"inclusion": {"linear": 0.2}, "variance": {"linear": variance, "intercept": 0.3}}
    sizes = {"n_features": 500, "n_samples": 800, "n_test": 1500, "realizations": 5}
    study = Study(noise=noise, degree=1, prior=prior, estimators=["amp"], paths=False, **sizes)
    results = compare(study, jobs=1)
    means = {name: results[name].mean().item() for name in results if "mse" in name or loss in name}
    assert means["function_mse"] == pytest.approx(means["predicted_function_mse"], rel=0.15)
    assert means[loss] == pytest.approx(means[f"predicted_{loss}"], rel=0.1)


def test_pairings_that_cannot_work_are_named():
    with pytest.raises(ValueError, match=r"'noise_variance' does not apply .* 'poisson'"):
        Study(noise="poisson", noise_variance=1.0)
    with pytest.raises(ValueError, match="noise='logit', state evolution covers solver='amp'"):
        state_evolution(SpikeSlab(0.1, 1), n_samples=9, n_features=3, noise="logit", solver="vamp")
