"""State evolution: the error of AMP and VAMP, predicted from the prior and the sizes alone."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from polyamp.arrays import Floats
from polyamp.bases.monomial import MonomialBasis
from polyamp.likelihoods import LIKELIHOODS, Likelihood
from polyamp.priors import Prior, SoftThreshold
from polyamp.theory import recursions
from polyamp.theory.channel import tune_threshold
from polyamp.theory.generalized import iterate_gamp, list_channels
from polyamp.theory.groups import require_count
from polyamp.theory.marchenko_pastur import MarchenkoPastur
from polyamp.theory.population import Population

_MAX_ITER = 2000
_TOL = 1e-7
_GAMP_TOL = 1e-4  # far below the sampling error of its rows
_DIVERGENCE_FACTOR = 1e12  # growth of the denoiser's noise that counts as divergence


@dataclass(frozen=True)
class Evolution:
    """The errors that state evolution predicts. Entry ``i`` of a path follows ``i + 1`` iterations.

    Attributes
    ----------
    coef_mse_path : array
        The mean squared error of the raw coefficients, over all terms and the intercept.
    function_mse_path : array
        Against the noise-free function, on new rows.
    spread_path : array
        The variance of the noise that the denoiser sees, for columns of unit norm.
    noise_variance : float
    converged : bool
        Whether the paths end at a fixed point. Paths that diverge end at infinity.
    test_loss : float
        For GAMP, whose ``test_mse`` is NaN: the log loss or Poisson deviance at the fixed point.
    """

    coef_mse_path: Floats
    function_mse_path: Floats
    spread_path: Floats
    noise_variance: float
    converged: bool
    test_loss: float = np.nan

    @property
    def test_mse_path(self) -> Floats:
        """The error against new targets, noise included."""
        return self.function_mse_path + self.noise_variance

    @property
    def coef_mse(self) -> float:
        """The coefficients' error at the fixed point."""
        return float(self.coef_mse_path[-1])

    @property
    def function_mse(self) -> float:
        """The error against the noise-free function at the fixed point."""
        return float(self.function_mse_path[-1])

    @property
    def test_mse(self) -> float:
        """The error against new targets at the fixed point."""
        return float(self.test_mse_path[-1])

    @property
    def n_iter(self) -> int:
        """The length of the paths."""
        return len(self.spread_path)

    def __repr__(self) -> str:
        return (
            f"Evolution(coef_mse={self.coef_mse:.4g}, function_mse={self.function_mse:.4g}, "
            f"test_mse={self.test_mse:.4g}, n_iter={self.n_iter}, converged={self.converged})"
        )


def state_evolution(
    prior: Prior,
    *,
    n_samples: int,
    n_features: int,
    noise_variance: float | None = None,
    noise: str | Likelihood = "gaussian",
    mean_level: float | None = None,
    degree: int = 2,
    interaction_only: bool = False,
    basis: str = "monomial",
    solver: str = "amp",
    assumed_prior: Prior | None = None,
    assumed_noise_variance: float | None = None,
    spectrum: ArrayLike | None = None,
    max_iter: int = _MAX_ITER,
    tol: float = _TOL,
) -> Evolution:
    """Predict an undamped solver's error, by iteration and at its fixed point.

    The features are independent standard Gaussians. The prediction is a mean over problems, and
    grows exact with their size. It takes the centred columns as uncorrelated, which is true up to
    degree 2 and with ``interaction_only`` or Hermite terms. Otherwise it is a rough guide that errs
    on the low side.

    Parameters
    ----------
    prior : Prior
        The law of the true coefficients. The intercept's prior is taken as flat.
    n_samples, n_features : int
    noise_variance : float
        The true one, of Gaussian noise. May be zero.
    noise : str or Likelihood
        Any other than "gaussian" gives the evolution of GAMP under the true prior and likelihood.
        The errors are then those of the fitted value, such as the log odds.
    mean_level : float, optional
        For GAMP: the mean of the true fitted values, which sets how rare a class or a count is. By
        default the errors are averaged over its prior, with an intercept of 0 if that is flat.
    degree, interaction_only
        As in `AMPRegressor`.
    basis : {"monomial", "orthogonal"}
        With the second, the prior is on the coefficients of orthonormal Hermite polynomials.
    solver : {"amp", "vamp"}
    assumed_prior : Prior, optional
        The prior that the solver is given, by default the true one. A `SoftThreshold` gives LASSO.
    assumed_noise_variance : float, optional
        The noise variance that the solver is given. By default it learns one, which under the
        true prior is the true one.
    spectrum : array, optional
        For VAMP: the eigenvalues from `design_spectrum`. By default, Marchenko-Pastur's law.
    max_iter : int
    tol : float
        Stop when the error and the denoiser's noise change by less than this fraction.

    Returns
    -------
    Evolution
    """
    require_count("max_iter", max_iter)
    if not 0 <= tol <= recursions.STAGE_TOLERANCE:
        raise ValueError(f"tol must lie between 0 and {recursions.STAGE_TOLERANCE}, not {tol}.")
    if assumed_noise_variance is not None and not 0 < assumed_noise_variance < np.inf:
        raise ValueError(
            f"assumed_noise_variance must be positive and finite, not {assumed_noise_variance}."
        )
    if basis not in ("monomial", "orthogonal"):
        raise ValueError(f"basis must be 'monomial' or 'orthogonal', not {basis!r}.")
    terms = MonomialBasis(n_features, degree, interaction_only)
    population = Population.from_prior(
        prior, terms, n_samples, assumed_prior, is_orthonormal=basis == "orthogonal"
    )
    if noise != "gaussian":
        given = noise_variance, assumed_prior, assumed_noise_variance, spectrum
        if solver != "amp" or any(value is not None for value in given):
            raise ValueError(
                f"With noise={noise!r}, state evolution covers solver='amp' under the true prior. "
                "It takes no noise_variance, assumed values or spectrum."
            )
        return _evolve_gamp(population, prior, noise, mean_level, max_iter, tol)
    if noise_variance is None:
        raise ValueError("Gaussian noise needs a noise_variance.")
    options = assumed_noise_variance, max_iter, tol
    return evolve_population(population, noise_variance, solver, spectrum, *options)


def evolve_population(
    population: Population,
    noise_variance: float,
    solver: str,
    spectrum: ArrayLike | None,
    assumed_noise_variance: float | None = None,
    max_iter: int = _MAX_ITER,
    tol: float = _TOL,
) -> Evolution:
    """`state_evolution` for given classes of terms."""
    variance = population.floor_noise_variance(noise_variance)
    if solver == "vamp":
        eigenvalues = _get_eigenvalues(population, spectrum)
        steps = recursions.iterate_vamp(population, variance, assumed_noise_variance, *eigenvalues)
    elif solver != "amp":
        raise ValueError(f"State evolution covers the solvers 'amp' and 'vamp', not {solver!r}.")
    elif spectrum is not None:
        raise ValueError("AMP's state evolution takes no spectrum. Pass solver='vamp' with it.")
    else:
        steps = recursions.iterate_amp(population, variance, assumed_noise_variance)

    cavity_variances, errors, converged = _run_recursion(steps, max_iter, tol)
    coef_mse, function_mse = population.compute_errors(errors, noise_variance)
    return Evolution(coef_mse, function_mse, cavity_variances, noise_variance, converged)


def _evolve_gamp(
    population: Population,
    prior: Prior,
    noise: str | Likelihood,
    level: float | None,
    max_iter: int,
    tol: float,
) -> Evolution:
    likelihood = LIKELIHOODS[noise]() if isinstance(noise, str) and noise in LIKELIHOODS else noise
    if not isinstance(likelihood, Likelihood) or likelihood.is_additive:
        raise ValueError(f"State evolution does not cover noise={noise!r}.")
    channels, weights = list_channels(population, likelihood, prior.intercept_variance, level)
    steps = iterate_gamp(population, channels, weights)
    cavity_variances, errors, converged = _run_recursion(steps, max_iter, max(tol, _GAMP_TOL))
    # The intercept's variance is the denoiser's noise over the rows.
    noise_variance = cavity_variances - errors @ population.size / population.n_samples
    coef_mse, function_mse = population.compute_errors(errors, noise_variance)
    loss = float(weights @ [channel.compute_loss() for channel in channels])
    return Evolution(coef_mse, function_mse, cavity_variances, np.nan, converged, loss)


def best_threshold(
    prior: Prior,
    *,
    n_samples: int,
    n_features: int,
    noise_variance: float,
    degree: int = 2,
    interaction_only: bool = False,
) -> SoftThreshold:
    """The one threshold for all terms with the least function MSE at the fixed point.

    Pass it as ``assumed_prior`` to `state_evolution`, whose arguments these are, or as ``prior``
    to `AMPRegressor`. It is LASSO tuned with knowledge of the true prior.
    """
    population = Population.from_prior(
        prior, MonomialBasis(n_features, degree, interaction_only), n_samples
    )
    noise = population.floor_noise_variance(noise_variance)
    # The least error rises with the noise, so the best threshold in each step leads to the
    # lowest fixed point that any single threshold has.
    cavity_variance = noise + population.sum_second_moments(population.truth) / population.rows
    for _ in range(_MAX_ITER):
        threshold, error = tune_threshold(population.truth, cavity_variance, population.size)
        cavity_variance, previous = noise + error / population.rows, cavity_variance
        if previous - cavity_variance <= 1e-5 * cavity_variance:
            break
    return threshold


def amp_map(
    prior: Prior,
    cavity_variance: ArrayLike,
    *,
    n_samples: int,
    n_features: int,
    noise_variance: float,
    degree: int = 2,
    interaction_only: bool = False,
    assumed_prior: Prior | None = None,
) -> Floats:
    """The variance of the noise at AMP's denoiser one iteration after each ``cavity_variance``.

    `state_evolution`, whose arguments these are, iterates this map.
    """
    basis = MonomialBasis(n_features, degree, interaction_only)
    population = Population.from_prior(prior, basis, n_samples, assumed_prior)
    error = np.vectorize(
        lambda current: population.size @ population.compute_risk(current).mse, otypes=[float]
    )
    return (
        population.floor_noise_variance(noise_variance) + error(cavity_variance) / population.rows
    )


def _get_eigenvalues(population: Population, spectrum: ArrayLike | None) -> tuple[Floats, Floats]:
    """The nonzero eigenvalues of AᵀA and their multiplicities."""
    rank = min(population.rows, population.n_terms)
    if spectrum is None:
        values, weights = MarchenkoPastur(population.rows, population.n_terms).build_quadrature()
        return values, weights * rank
    values = np.asarray(spectrum, dtype=float).ravel()
    if not (np.isfinite(values).all() and values.sum() > 0 and values.min() > -1e-8):
        raise ValueError("spectrum must hold finite eigenvalues, none negative and not all zero.")
    values = values[values > 1e-12 * values.max()]
    if len(values) > rank or abs(values.sum() / population.n_terms - 1) > 0.01:
        raise ValueError(
            f"spectrum has {len(values)} nonzero eigenvalues that sum to {values.sum():.6g}. A "
            f"centred design of this size with unit-norm columns has at most {rank:.0f}, and they "
            f"sum to {population.n_terms:.0f}. Pass design_spectrum(X, degree, centered=True)."
        )
    return values, np.ones(len(values))


def _run_recursion(
    steps: recursions.Steps, max_iter: int, tol: float
) -> tuple[Floats, Floats, bool]:
    """Run a recursion until it converges or diverges."""
    states: list[Floats] = []
    converged = False
    for cavity_variance, mse in islice(steps, max_iter):
        states.append(np.append(cavity_variance, mse))
        if len(states) == 1:
            continue
        if cavity_variance > _DIVERGENCE_FACTOR * states[0][0]:
            states[-1][:] = np.inf
            break
        converged = bool((np.abs(states[-1] - states[-2]) <= tol * states[-1].max()).all())
        if converged:
            break
    table = np.array(states)
    return table[:, 0], table[:, 1:], converged
