"""What a DataTree of draws says about the posterior, and how far it can be trusted."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from polyamp.arrays import Floats
from polyamp.reference.observations import Observations
from polyamp.sampling.mixing import MAX_R_HAT, find_checked_terms

if TYPE_CHECKING:
    import xarray as xr

MIN_ESS = 400  # as Vehtari et al. (2021) recommend for four chains
_DIAGNOSTICS = ("r_hat", "ess_bulk", "ess_tail", "mcse_mean")
_MIN_DRAWS = 400  # for the variance of the fitted values
_MAX_OPERATIONS = 1e9  # multiplications spent on it, beyond those draws


class Distance(NamedTuple):
    """A squared deviation from the posterior mean, over the posterior's own variance."""

    coef: float
    fitted: float


class Draws:
    """Summaries of a DataTree, in the terms of ``x - origin``.

    They are computed from the current draws, so a sliced or edited tree is judged as such.
    """

    def __init__(self, idata: Any) -> None:
        self.idata, self.data = idata, Observations.from_tree(idata)
        posterior = self.idata["posterior"]
        prefix = "centered_" if "centered_coef" in posterior or self.data.origin.any() else ""
        self.variable = prefix + "coef"  # version 1 had no prefix at a zero origin
        self.names = posterior["term"].values
        if len(self.names) != (term_count := len(self.data.basis)):
            raise ValueError(f"The draws hold {len(self.names)} of the model's {term_count} terms.")
        self.coef: Floats = posterior[self.variable].transpose("chain", "draw", "term").values
        self.intercept: Floats = posterior[prefix + "intercept"].values
        self._row_fraction = self.data.frequency / self.data.frequency.sum()
        self.hierarchical = "group_inclusion" in posterior
        self._has_noise_draws = "noise_variance" in posterior
        self.noise = np.full(self.intercept.shape, self.data.noise_variance)
        if self._has_noise_draws:
            self.noise = posterior["noise_variance"].values

        self.chain_means = self.coef.mean(axis=1)
        self.nonzero_fraction = np.count_nonzero(self.coef, axis=(0, 1)) / self.intercept.size
        self.inclusion = self.nonzero_fraction
        if "conditional" in idata.children:
            stored = self.idata["conditional"]
            means_of_draws = stored["mean_of_draws"].values
            if means_of_draws.shape == self.chain_means.shape and np.allclose(
                means_of_draws, self.chain_means, rtol=1e-9, atol=0
            ):
                self.chain_means = stored["mean"].values
                self.inclusion = stored["inclusion"].values.mean(axis=0)
        self.mean = self.chain_means.mean(axis=0)
        self.is_checked = find_checked_terms(self.coef)

    @cached_property
    def std(self) -> Floats:
        """Each coefficient's standard deviation."""
        squares = sum(((chain - self.mean) ** 2).sum(axis=0) for chain in self.coef)
        return np.sqrt(squares / self.intercept.size) * (self.nonzero_fraction > 0)

    @cached_property
    def column_scale(self) -> Floats:
        """The standard deviation of each term's column."""
        fraction, blocks = self._row_fraction, self.data.iterate_blocks
        center = sum(fraction[rows] @ block for rows, block in blocks())
        return np.sqrt(sum(fraction[rows] @ (block - center) ** 2 for rows, block in blocks()))

    @cached_property
    def variance(self) -> Distance:
        """The denominators of D: tr(diag(G) Cov) and tr(G Cov), for G of one row's worth."""
        flat = self.coef.reshape(-1, len(self.mean))
        max_draws = _MAX_OPERATIONS / len(self.data.y) / max(self.nonzero_fraction.sum(), 20)
        flat = flat[:: max(int(len(flat) / max(max_draws, _MIN_DRAWS)), 1)]
        fitted = self._compute_fitted_variance(flat, about_mean=True).mean()
        return Distance(float(((self.std * self.column_scale) ** 2).sum()), float(fitted))

    def compute_distances(self, means: Floats) -> Floats:
        """D on coefficients and on fitted values, shape (estimates, 2)."""
        errors = means - self.mean
        on_coef = ((errors * self.column_scale) ** 2).sum(axis=1)
        squares = [on_coef, self._compute_fitted_variance(errors)]
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.transpose(squares) / self.variance

    @cached_property
    def floor(self) -> Distance:
        """The D that Monte Carlo error alone would give, from the scatter of the chains' means."""
        chain_count = len(self.chain_means)
        if chain_count < 2:
            return Distance(np.nan, np.nan)
        scatter = self.compute_distances(self.chain_means).mean(axis=0)
        return Distance(*(scatter / (chain_count - 1)).tolist())

    @cached_property
    def diagnostics(self) -> dict[str, Floats]:
        """ArviZ's statistics of the checked terms, the intercept and a sampled noise variance."""
        from arviz_stats.base import array_stats

        others = [self.intercept, self.noise][: 1 + self._has_noise_draws]
        draws = np.concatenate([np.moveaxis(self.coef[..., self.is_checked], -1, 0), others])
        if draws.shape[1] < 2 or draws.shape[2] < 4:
            return dict.fromkeys(_DIAGNOSTICS, np.full(len(draws), np.nan))
        # ArviZ takes a range below 1e-15 for a constant, whatever the units. Dividing by a power
        # of two is exact, so ties between ranks stay as they are.
        scale = np.ldexp(1.0, np.frexp(draws.std(axis=(1, 2)))[1])
        draws /= scale[:, None, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            return {
                "r_hat": array_stats.rhat(draws),
                "ess_bulk": array_stats.ess(draws, method="bulk"),
                "ess_tail": array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
                "mcse_mean": array_stats.mcse(draws) * scale,
            }

    @cached_property
    def failure_reason(self) -> str:
        """Why the chains fail their own checks; empty if they pass."""
        r_hat, ess = self.diagnostics["r_hat"].max(), self.diagnostics["ess_bulk"].min()
        if len(self.coef) < 2:
            return "one chain can't be checked against another"
        if not self.nonzero_fraction.any():
            return "every term is zero in every draw"
        if np.isnan(r_hat + ess):
            return "the chains are too short, or a quantity never moves"
        labels = [*self.names[self.is_checked], "intercept", "noise_variance"]
        if r_hat > MAX_R_HAT:
            name = labels[self.diagnostics["r_hat"].argmax()]
            return f"R-hat is {r_hat:.4g} for {name}, above {MAX_R_HAT}"
        if ess < MIN_ESS:
            name = labels[self.diagnostics["ess_bulk"].argmin()]
            return f"the effective sample size is {ess:.0f} for {name}, below {MIN_ESS}"
        # Under a Gaussian likelihood tr(G Cov) / σ² is near the number of active terms, or less.
        if np.isinf(self.data.noise_df) and self.data.likelihood is None:
            weight = self.data.frequency.sum() * self.data.precision.min()
            if self.variance.fitted * weight / self.noise.mean() > 2 * len(self.mean) + 10:
                return "the fitted values vary more than the noise allows, a sign of round-off"
        return ""

    def _compute_fitted_variance(self, coef: Floats, about_mean: bool = False) -> Floats:
        """The variance over rows of each fitted function, or of its difference from their mean."""
        fraction, shift = self._row_fraction, None
        first, second = np.zeros((2, len(coef)))
        for rows, values in self.data.iterate_fitted(coef):
            if about_mean:
                values -= values.mean(axis=0)
            if shift is None:
                shift = values[:, :1].copy()  # against cancellation, for columns far from zero
            values -= shift
            first, second = first + values @ fraction[rows], second + values**2 @ fraction[rows]
        return np.maximum(second - first**2, 0.0)


def posterior_mean(idata: xr.DataTree) -> tuple[Floats, float]:
    """The mean coefficients and intercept of the polynomial in ``x - model.origin_``.

    They are Rao-Blackwellised where the draws come from `sample`.
    """
    draws = Draws(idata)
    data, change = draws.data, draws.coef.mean(axis=(0, 1)) - draws.mean
    # The intercept compensates for the change of the coefficients at the average row.
    shift = np.average(data.compute_fitted(change, np.zeros(())), weights=data.frequency)
    return draws.mean, float(draws.intercept.mean() + shift)
