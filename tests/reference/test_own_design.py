"""A user's own AMP code, judged on a design matrix with named groups of columns."""

import numpy as np
import pytest
from scipy.special import expit, logit

from polyamp import AMPRegressor, SpikeSlab, load, reference, save, state_evolution
from polyamp.bases import ColumnBasis
from polyamp.theory import evolve_on_design

PRIOR = SpikeSlab({"genes": 0.05, "clinical": 0.4}, {"genes": 2.0, "clinical": 0.5})


def draw_design(rng, row_count, column_count):
    is_gene = np.arange(column_count) % 5 > 0
    scale = np.where(is_gene, 1, 3) / row_count**0.5
    design = rng.normal(size=(row_count, column_count)) * scale
    inclusion, variance = np.where(is_gene, 0.05, 0.4), np.where(is_gene, 2.0, 0.5)
    coef = rng.normal(0, variance**0.5) * (rng.random(column_count) < inclusion)
    y = design @ coef + rng.normal(0, 0.1, row_count)
    return design, y, np.where(is_gene, "genes", "clinical"), coef, (inclusion, variance)


def run_own_amp(design, y, inclusion, variance, use_onsager=True):
    norm = design.std(axis=0) * len(y) ** 0.5
    matrix, y, slab = (design - design.mean(axis=0)) / norm, y - y.mean(), variance * norm**2
    coef, residual = np.zeros(len(norm)), y
    for _ in range(40):
        noise, cavity = np.mean(residual**2), coef + matrix.T @ residual
        gain = slab / (slab + noise)
        active = expit(logit(inclusion) + (np.log(1 - gain) + gain * cavity**2 / noise) / 2)
        coef = active * gain * cavity
        slope = active * gain + active * (1 - active) * (gain * cavity) ** 2 / noise
        residual = y - matrix @ coef + use_onsager * residual * slope.sum() / len(y)
    return coef / norm


def test_own_amp_is_judged_against_the_reference(rng):
    design, y, groups, _, prior = draw_design(rng, 500, 600)
    model = AMPRegressor(basis=ColumnBasis(groups=groups), prior=PRIOR, noise_variance=0.01)
    idata = reference.sample(model, design, y, chains=2)
    assert reference.validate(run_own_amp(design, y, *prior), idata).verdict == "agree"
    faulty = run_own_amp(design, y, *prior, use_onsager=False)
    assert reference.validate(faulty, idata).verdict == "disagree"


@pytest.mark.parametrize("solver", ["amp", "vamp"])
def test_state_evolution_predicts_own_amp(rng, solver):
    errors = []
    for _ in range(12):
        design, y, groups, coef, prior = draw_design(rng, 500, 1000)
        errors.append(np.mean((run_own_amp(design, y, *prior) - coef) ** 2))
    predicted = evolve_on_design(PRIOR, design, groups, noise_variance=0.01, solver=solver)
    assert predicted.coef_mse == pytest.approx(np.mean(errors), rel=0.15)


def test_standard_columns_give_the_usual_state_evolution(rng):
    prior, design = SpikeSlab(0.1, 1.0), rng.choice([-1.0, 1.0], (400, 600))
    expected = state_evolution(prior, n_samples=400, n_features=600, degree=1, noise_variance=0.5)
    found = evolve_on_design(prior, design, ["all"] * 600, noise_variance=0.5)
    assert found.coef_mse == pytest.approx(expected.coef_mse, rel=0.02)
    with pytest.raises(ValueError, match="groups has 2 names"):
        evolve_on_design(prior, design, ["a", "b"], noise_variance=0.5)


def test_named_groups_are_learned_and_saved(rng, tmp_path):
    design, y, groups, _, _ = draw_design(rng, 400, 200)
    save(AMPRegressor(basis=ColumnBasis(groups=groups)).fit(design, y), tmp_path / "model.nc")
    inclusion = load(tmp_path / "model.nc").prior_.inclusion
    assert inclusion["genes"] < 0.15 < inclusion["clinical"]
