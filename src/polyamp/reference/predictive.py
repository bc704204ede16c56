"""Row by row: log likelihoods, replicated targets and leave-one-out checks."""

import warnings
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from polyamp.arrays import Floats, Ints
from polyamp.reference.draws import Draws

if TYPE_CHECKING:
    import xarray as xr

# These sizes keep the check to about a second, and suffice for its figures.
_MAX_ROWS = 2000
_MAX_DRAWS = 1000
_REPLICATE_COUNT = 50
_LOO_TOTALS = {"elpd_loo": "elpd", "elpd_loo_se": "se", "p_loo": "p", "good_k": "good_k"}


def add_pointwise_groups(
    idata: xr.DataTree, log_likelihood: bool, rng: np.random.Generator | None
) -> None:
    """Add ArviZ's ``log_likelihood`` group if asked, and with ``rng`` ``posterior_predictive``."""
    if not log_likelihood and rng is None:
        return
    import xarray as xr

    draws = Draws(idata)
    data = draws.data
    values = data.compute_fitted(draws.coef, draws.intercept)
    coords = {name: idata["posterior"][name] for name in ("chain", "draw")}
    coords["row"] = idata["observed_data"]["row"]
    chain_count, draw_count = draws.noise.shape  # SciPy makes several copies, so it gets slices
    batches = [np.s_[c, d : d + 100] for c in range(chain_count) for d in range(0, draw_count, 100)]
    if log_likelihood:
        density = values if rng is None else values.copy()
        for batch in batches:
            density[batch] = data.compute_log_density(density[batch], draws.noise[batch])
        idata["log_likelihood"] = xr.Dataset({"y": (tuple(coords), density)}, coords)
    if rng is not None:
        for batch in batches:
            values[batch] = data.draw_targets(values[batch], draws.noise[batch], rng)
        idata["posterior_predictive"] = xr.Dataset({"y": (tuple(coords), values)}, coords)


def compute_predictive_check(draws: Draws) -> xr.Dataset:
    """Replicated targets and ArviZ's LOO, on evenly spaced rows and thinned draws."""
    import xarray as xr

    rows, row_count = _select_observations(draws.data.frequency)
    data = draws.data.select_rows(rows)
    thinned = np.s_[:, :: -(-draws.noise.size // _MAX_DRAWS)]
    means = data.compute_fitted(draws.coef[thinned], draws.intercept[thinned])
    noise = draws.noise[thinned]
    flat, rng = means.reshape(noise.size, -1), np.random.default_rng(0)
    index = rng.choice(noise.size, _REPLICATE_COUNT, replace=noise.size < _REPLICATE_COUNT)
    replicates = data.draw_targets(flat[index], noise.ravel()[index], rng)
    density = data.compute_log_density(means, noise)
    pointwise, totals = _compute_loo(density)
    loo_weight = _compute_loo_weights(density.reshape(flat.shape))
    pointwise["loo_fitted"] = data.compute_expected_targets(flat, loo_weight)
    by_row = {"observed": data.y, "fitted": data.compute_expected_targets(flat), **pointwise}
    return xr.Dataset(
        {name: ("row", values) for name, values in by_row.items()}
        | {"replicate_y": (("replicate", "row"), replicates)},
        {"row": draws.idata["observed_data"]["row"].values[rows]},
        {**totals, "n_rows": row_count, "n_draws": noise.size},
    )


def _select_observations(frequency: Floats) -> tuple[Ints, int]:
    """The rows of evenly spaced observations, and the number of all observations.

    A row with a whole-number ``frequency`` is that many observations. Counted once, a rare target
    would weigh as much as a common one at the same features.
    """
    ends = np.cumsum(np.ones(len(frequency)) if (frequency % 1).any() else frequency)
    count = int(ends[-1])
    index = np.linspace(1, ends[-1], min(count, _MAX_ROWS)).round()
    return np.searchsorted(ends, index), count


def _compute_loo_weights(log_density: Floats) -> Floats:
    """The truncated importance weights that leave out each row, shape (draws, rows)."""
    return np.minimum(softmax(-log_density, axis=0), len(log_density) ** -0.5)


def _compute_loo(density: Floats) -> tuple[dict[str, Floats], dict[str, float]]:
    """ArviZ's results by row and in total, from log likelihoods of shape (chain, draw, row)."""
    import xarray as xr
    from arviz_stats import loo

    group = xr.Dataset({"y": (("chain", "draw", "row"), density)})
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about a high Pareto k, which is in the result
            result = loo(xr.DataTree.from_dict({"log_likelihood": group}), pointwise=True, reff=1.0)
    except ValueError:  # too few draws, or too few distinct ones, to fit a Pareto tail
        unknown = np.full(density.shape[-1], np.nan)
        return {"pareto_k": unknown, "elpd": unknown}, dict.fromkeys(_LOO_TOTALS, np.nan)
    totals = {name: float(getattr(result, field)) for name, field in _LOO_TOTALS.items()}
    return {"pareto_k": result.pareto_k.values, "elpd": result.elpd_i.values}, totals
