"""Each kind of misfit is named, and a correct model passes."""

import numpy as np
import pytest
import xarray as xr
from scipy.special import expit

from polyamp.report.model_fit import find_discrepancies


def list_discrepancies(observed, fitted, replicates):
    rows = {"observed": ("row", observed), "fitted": ("row", fitted)}
    return find_discrepancies(
        xr.Dataset(rows | {"replicate_y": (("replicate", "row"), replicates)})
    )


@pytest.mark.parametrize(
    ("draw_error", "expected"),
    [
        (lambda f, rng: rng.normal(size=len(f)), None),
        (lambda f, rng: rng.normal(0.3 * (f**2 - 1)), "bend"),
        (lambda f, rng: rng.normal(0, np.exp(0.3 * f)), "grows with"),
        (lambda f, rng: rng.normal(0, np.exp(-0.3 * f)), "shrinks"),
        (lambda f, rng: rng.standard_t(3, len(f)), "heavier tails"),
    ],
)
def test_a_numeric_target(draw_error, expected, rng):
    fitted = rng.normal(size=1000)
    replicates = rng.normal(fitted, 1, (50, 1000))
    found = list_discrepancies(fitted + draw_error(fitted, rng), fitted, replicates)
    assert expected in found[0].finding if expected else found == []


def test_classes_get_no_advice_on_noise(rng):
    log_odds = rng.normal(0, 2, 2000)
    replicates = 1.0 * (rng.random((51, 2000)) < expit(log_odds))
    assert list_discrepancies(replicates[0], expit(log_odds), replicates[1:]) == []
    observed = 1.0 * (rng.random(2000) < expit(log_odds - log_odds**2 / 2))
    (found,) = list_discrepancies(observed, expit(log_odds), replicates[1:])
    assert "calibrated" in found.finding
    assert "basis='auto'" in found.next_step
