"""Simulation-based calibration: on data from the prior, the truth ranks uniformly among draws."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from polyamp.arrays import Floats, Ints
from polyamp.reference.specification import Specification, get_fit_result, specify_posterior
from polyamp.sampling.chain import Chain
from polyamp.sampling.hyperpriors import NoiseHyperprior
from polyamp.sampling.sampler import sample_posterior

_BIN_COUNT = 10


@dataclass(frozen=True)
class Calibration:
    """The ranks of the truth, and how uniform they are.

    Attributes
    ----------
    names : tuple of str
        The terms, then ``intercept``, ``n_terms``, ``log_likelihood`` and any hyperparameters.
    ranks : integer array of shape (simulations, names)
        From 0 to ``draws``, with ties broken at random.
    draws : int
    """

    names: tuple[str, ...]
    ranks: Ints
    draws: int

    @property
    def histogram(self) -> Ints:
        """Counts of the ranks in ten bins, shape (bins, names)."""
        bins = self.ranks * _BIN_COUNT // (self.draws + 1)
        return (bins == np.arange(_BIN_COUNT)[:, None, None]).sum(axis=1)

    @property
    def p_values(self) -> Floats:
        """Each quantity's chi-squared test of uniform ranks."""
        return stats.chisquare(self.histogram).pvalue

    @property
    def p_value(self) -> float:
        """The smallest p-value, with Bonferroni's correction. A small one shows a fault."""
        return min(float(self.p_values.min()) * len(self.names), 1.0)


def calibrate(
    model: Any,
    X: ArrayLike,
    simulations: int = 200,
    draws: int = 19,
    *,
    tune: int = 300,
    thin: int = 5,
    hierarchical: bool = False,
    random_seed: int | None = 0,
) -> Calibration:
    """Test the sampler, warm-up included, on targets simulated from a model's own prior and noise.

    Parameters
    ----------
    model : AMPRegressor
        Fitted, or with a fixed prior and noise variance.
    X : array-like
        The features of every simulation.
    simulations : int
    draws : int
        Draws in each simulation: one less than a multiple of 10.
    tune, thin : int
        Warm-up sweeps, and the factor on the sweeps a draw that warm-up chooses.
    hierarchical : bool
    random_seed : int or None
    """
    if draws < 1 or (draws + 1) % _BIN_COUNT or min(simulations, thin) < 1:
        raise ValueError("draws must be 9, 19, 29 and so on; simulations and thin at least 1.")
    if (fit := get_fit_result(model)) is not None and not fit.likelihood.is_additive:
        name = type(fit.likelihood).__name__
        raise ValueError(f"calibrate simulates Gaussian or Student-t noise, not {name}.")
    # Distinct targets keep repeated rows of X from being merged as copies.
    placeholder = np.arange(np.shape(X)[0], dtype=float)
    specification = specify_posterior(model, X, placeholder, None, hierarchical)
    coords, parts = specification.get_coords(), ("group_inclusion", "variance_factor")
    names = [*coords["term"], "intercept", "n_terms", "log_likelihood"]
    if hierarchical:
        names += [f"{part}[{group}]" for part in parts for group in coords["group"]]
        names += ["noise_variance"]
    target, options = specification.build_target(), {"draws": draws, "tune": tune, "thin": thin}
    rngs = np.random.default_rng(random_seed).spawn(simulations)
    ranks = [_simulate_ranks(specification, Chain(target, rng), options) for rng in rngs]
    return Calibration(tuple(names), np.array(ranks), draws)


def _simulate_ranks(specification: Specification, truth: Chain, options: dict[str, Any]) -> Ints:
    """Move ``truth`` to a draw from the prior, and rank it among draws given targets from it."""

    def compute_quantities(state: dict[str, Any]) -> Floats:
        coef = specification.expand_terms(state["coef"])
        residual = y - data.compute_fitted(coef, state["intercept"])
        noise = np.asarray(state.get("noise_variance", data.noise_variance))
        log_likelihood = data.get_noise_distribution(noise).logpdf(residual).sum(axis=-1)
        parts = [coef, state["intercept"], np.count_nonzero(coef, axis=-1), log_likelihood]
        parts += [state[name] for name in truth.hyperparameters]
        return np.hstack([np.reshape(part, (log_likelihood.size, -1)) for part in parts])

    data, rng = specification.observations, truth.rng
    if specification.hyperprior:
        specification.hyperprior.draw_values(truth)
        NoiseHyperprior(0).draw_values(truth)
        truth.draw_from_prior()
    # Under a flat prior on the intercept, ranks do not depend on its true value.
    weight = specification.intercept_weight or np.inf
    truth.intercept = np.sqrt(truth.noise_variance / weight) * rng.standard_normal()
    y = data.compute_fitted(specification.expand_terms(truth.coef), np.array(truth.intercept))
    y += data.get_noise_distribution(np.array(truth.noise_variance)).rvs(len(y), rng)
    target = replace(specification, observations=replace(data, y=y)).build_target()
    trace = sample_posterior(target, rng, chains=1, **options).trace
    differences = compute_quantities(trace) - compute_quantities(truth.get_state())
    return (differences < 0).sum(axis=0) + rng.integers((differences == 0).sum(axis=0) + 1)
