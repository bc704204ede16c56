"""MCMC on the same terms, prior and noise as a model."""

import time
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import cpu_count
from numpy.typing import ArrayLike
from tqdm import tqdm

from polyamp.errors import TooLargeError
from polyamp.reference.observations import Variables
from polyamp.reference.predictive import add_pointwise_groups
from polyamp.reference.specification import Specification, specify_posterior
from polyamp.sampling.sampler import Samples, sample_posterior

if TYPE_CHECKING:
    import xarray as xr

MAX_BYTES = 8e9  # half the memory of a typical laptop


def sample(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    draws: int = 1000,
    chains: int = 4,
    random_seed: int | np.random.Generator | None = 0,
    *,
    tune: int = 1000,
    cores: int | None = None,
    log_likelihood: bool = False,
    posterior_predictive: bool = False,
    hierarchical: bool = False,
    sample_weight: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    progressbar: bool = False,
) -> xr.DataTree:
    """Draw from the posterior that a model approximates.

    Parameters
    ----------
    model : AMPRegressor or AMPClassifier
        Fitted, or with a fixed prior and noise variance. Its coefficients are not read, except
        that they guide the proposals under a likelihood other than Gaussian or Student-t.
    X, y, sample_weight, exposure : array-like
        The data that the model was fitted on. Weights are read as the model reads them.
    draws, chains : int
        The draws kept from each chain, and the number of chains.
    random_seed : int, Generator or None
        One seed gives the same draws on any number of cores.
    tune : int
        The least number of warm-up sweeps. Chains that mix slowly get more.
    cores : int, optional
        The number of threads. By default there is one for each core.
    log_likelihood, posterior_predictive : bool
        Whether to add these groups, which hold a number for every row and draw.
    hierarchical : bool
        Whether to put priors on each group's probability and variance, and on the noise variance.
    progressbar : bool

    Returns
    -------
    xarray.DataTree
        ArviZ's layout. ``posterior["centered_coef"]`` corresponds to ``model.summary()``, and
        ``posterior["coef"]`` to ``model.coef_``.

    Raises
    ------
    TooLargeError
        When the Gram matrix and the draws would need more than 8 GB, or the columns are
        collinear and the prior expects more than 1,000 nonzero terms.
    """
    counts = {"draws": (draws, 1), "chains": (chains, 1), "tune": (tune, 0)}
    for name, (value, minimum) in {**counts, "cores": (1 if cores is None else cores, 1)}.items():
        if not isinstance(value, Integral) or value < minimum:
            raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    specification = specify_posterior(model, X, y, sample_weight, hierarchical, exposure)
    _check_memory(specification, chains * draws, log_likelihood + posterior_predictive)
    start_time, rng = time.perf_counter(), np.random.default_rng(random_seed)
    with tqdm(desc="Warm-up and draws", unit=" iterations", disable=not progressbar) as progress:
        samples = sample_posterior(
            specification.build_target(),
            rng,
            draws=int(draws),
            chains=int(chains),
            tune=int(tune),
            threads=cores or cpu_count(),
            callback=progress.update,
        )
    idata = _build_tree(specification, samples)
    idata["posterior"].attrs["sampling_time"] = time.perf_counter() - start_time
    add_pointwise_groups(idata, log_likelihood, rng if posterior_predictive else None)
    return idata


def _check_memory(specification: Specification, draw_count: int, pointwise_count: int) -> None:
    data = specification.observations
    term_count, row_count = len(data.basis), len(data.y)
    # The Gram matrix is summed from blocks of its own size. Draws are held centred and raw.
    cell_count = term_count * (2 * term_count + 2.25 * draw_count)
    cell_count += row_count * (
        pointwise_count * draw_count
        + (np.isfinite(data.noise_df) or bool(data.likelihood)) * term_count
    )
    if 8 * cell_count > MAX_BYTES:
        raise TooLargeError(
            f"{draw_count:,} draws of {term_count:,} terms on {row_count:,} rows would need "
            f"{8 * cell_count / 1e9:,.1f} GB, and the reference's limit is {MAX_BYTES / 1e9:.0f} "
            "GB. Use fewer features, a lower degree or fewer draws."
        )


def _build_tree(specification: Specification, samples: Samples) -> xr.DataTree:
    """ArviZ's layout, with the variables of `build_model` and the chains' conditional means."""
    import xarray as xr

    data, trace, expand = specification.observations, samples.trace, specification.expand_terms
    component, coef = expand(trace.pop("component")), expand(trace.pop("coef"))
    posterior = {"centered_coef": coef, "centered_intercept": trace.pop("intercept")}
    if data.basis.is_polynomial:
        raw: tuple[Any, ...] = coef, posterior["centered_intercept"]
        if data.origin.any():  # chain by chain, since the conversion makes several copies
            chains = map(data.convert_to_raw, *raw, strict=True)
            raw = tuple(map(np.array, zip(*chains, strict=True)))
        posterior["coef"], posterior["intercept"] = raw
    posterior["included"] = (component > 0).view(np.int8)
    if len(specification.mixture.weight) > 2:
        posterior["component"] = component
    by_draw, by_term = ("chain", "draw"), ("chain", "term")
    groups: dict[str, Variables] = {
        "posterior": {
            name: ((*by_draw, dimension)[: values.ndim], values)
            for dimension, variables in (("term", posterior), ("group", trace))
            for name, values in variables.items()
        },
        "sample_stats": {"n_terms": (by_draw, posterior["included"].sum(axis=-1))},
        "observed_data": {"y": (("row",), data.y)},
        "constant_data": specification.get_constant_data(),
        "conditional": {
            "mean": (by_term, expand(samples.mean)),
            "inclusion": (by_term, expand(samples.inclusion)),
            "mean_of_draws": (by_term, coef.mean(axis=1)),
        },
    }
    if specification.block_index is not None:
        _, first_terms = np.unique(specification.block_index, return_index=True)
        groups["posterior"]["effect_component"] = (*by_draw, "effect"), component[..., first_terms]
    if np.isfinite(data.noise_df):
        groups["conditional"]["row_weight"] = ("chain", "row"), samples.row_statistic
    coords = specification.get_coords() | {"chain": range(len(coef)), "draw": range(coef.shape[1])}
    idata = xr.DataTree()
    for name, variables in groups.items():
        group = xr.Dataset(variables)
        idata[name] = group.assign_coords({key: coords[key] for key in coords if key in group.dims})
    idata["posterior"].attrs.update(
        moves="collapsed" if samples.collapsed else "single-site",
        sweeps_per_draw=samples.sweeps_per_draw,
        warm_up_sweeps=samples.warm_up_sweeps,
    )
    return idata
