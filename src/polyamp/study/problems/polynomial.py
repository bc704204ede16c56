"""Planted sparse polynomials. The defaults are the paper's problem."""

from dataclasses import replace

import numpy as np

from polyamp.bases.monomial import MonomialBasis
from polyamp.likelihoods import Likelihood
from polyamp.priors import Markov, SpikeSlab, TermMetadata
from polyamp.study.problems.base import (
    Problem,
    Seed,
    Truth,
    add_noise,
    corrupt_data,
    create_generator,
)
from polyamp.study.problems.features import Distribution, draw_features

NOISE_VARIANCE = 0.004

_INCLUSION = {"linear": 0.2, "square": 0.2, "cross": 0.03}
_VARIANCE = {"intercept": 10.0, "linear": 1.0, "square": 0.5, "cross": 0.1}


def default_prior(basis: MonomialBasis) -> SpikeSlab:
    """The paper's prior, for the groups that ``basis`` has.

    A group above degree 2 has variance 0.1, and probability 0.2 or whatever less gives it 20
    nonzero terms on average.
    """
    groups = basis.group_names
    sizes = np.bincount(basis.group).tolist()
    return SpikeSlab(
        {
            group: _INCLUSION.get(group, min(0.2, 20 / size))
            for group, size in zip(groups, sizes, strict=True)
        },
        {group: _VARIANCE.get(group, 0.1) for group in ("intercept", *groups)},
    )


def planted(
    n_samples: int = 5400,
    n_features: int = 100,
    *,
    n_test: int = 600,
    degree: int = 2,
    interaction_only: bool = False,
    prior: SpikeSlab | None = None,
    coefficient_df: float = np.inf,
    run_length: float | None = None,
    noise_variance: float = NOISE_VARIANCE,
    features: Distribution = "gaussian",
    correlation: float = 0.0,
    outlier_fraction: float = 0.0,
    outlier_size: float = 100.0,
    missing_fraction: float = 0.0,
    seed: Seed = 0,
    likelihood: Likelihood | None = None,
) -> Problem:
    """Draw a sparse polynomial from a prior, and noisy rows of it.

    The expanded matrix is never built. One seed gives the same polynomial whatever the rows,
    features and noise.

    Parameters
    ----------
    n_samples, n_features, n_test : int
    degree : int
    interaction_only : bool
    prior : SpikeSlab, optional
        `default_prior` if not given. If it has no variance for the intercept, that is zero.
    coefficient_df : float
        If finite, nonzero coefficients are Student-t, with the slab's variance as squared scale.
    run_length : float, optional
        The mean length of a run of nonzero terms, which makes the prior a `Markov`. No run is
        shorter on average than under independence, so 1 gives independent terms.
    noise_variance : float
    features : {"gaussian", "student_t", "lognormal", "genotype"}
        Standard Gaussian; Student-t with 5 degrees of freedom and variance 1; the exponential of
        a standard Gaussian; or counts 0, 1 and 2 at allele frequencies from 0.1 to 0.5.
    correlation : float
        Between neighbouring features' underlying Gaussians, which form an AR(1) sequence.
    outlier_fraction, outlier_size : float
        This fraction of training targets is moved up or down by this many noise deviations.
    missing_fraction : float
        Each feature cell, in training and test rows, is NaN with this probability.
    seed : int or sequence of int
        Realization ``r`` of a study with seed ``s`` is ``seed=(s, r)``.
    likelihood : Likelihood, optional
        Draws the targets from the polynomial's values, in place of Gaussian noise.

    Examples
    --------
    >>> problem = planted(n_samples=200, n_features=10, seed=1)
    >>> problem.X.shape, problem.truth.coef.shape
    ((200, 10), (65,))
    """
    basis = MonomialBasis(n_features, degree, interaction_only)
    prior = prior or default_prior(basis)
    if run_length is not None:
        spike_weight = prior.get_group_mixture(basis.group_names).weight[0]
        chain = 1 - 1 / np.maximum(run_length * spike_weight, 1)
        by_group = dict(zip(basis.group_names, chain.tolist(), strict=True))
        prior = Markov(prior.inclusion, prior.variance, by_group)
    truth = _draw_truth(basis, prior, coefficient_df, noise_variance, seed)
    X, X_test = draw_features(n_samples, n_test, n_features, features, correlation, seed)
    f, f_test = (
        basis.evaluate_function(rows, truth.coef) + truth.intercept for rows in (X, X_test)
    )
    problem = replace(add_noise(X, f, X_test, f_test, noise_variance, seed), truth=truth)
    if likelihood is not None:
        y = likelihood.draw_target(f, create_generator(seed, "noise"))
        y_test = likelihood.draw_target(f_test, create_generator(seed, "test noise"))
        problem = replace(problem, y=y, y_test=y_test, likelihood=likelihood)
    shift = outlier_size * np.sqrt(noise_variance)
    return corrupt_data(problem, seed, missing_fraction, outlier_fraction, shift)


def _draw_truth(
    basis: MonomialBasis, prior: SpikeSlab, df: float, noise_variance: float, seed: Seed
) -> Truth:
    rng = create_generator(seed, "function")
    intercept = rng.standard_normal() * np.sqrt(np.nan_to_num(prior.intercept_variance, posinf=0))
    mixture = prior.build_mixture(metadata := TermMetadata.from_basis(basis))
    is_included = rng.random(len(basis)) < mixture.weight[1]
    if prior.couples_terms:
        prior.build_coupling(metadata).copy_components(is_included, rng)
    variance = mixture.variance[1] * is_included
    standard = rng.standard_normal(len(basis))
    gaussian = bool(np.isinf(df))
    if not gaussian:
        variance *= df / rng.chisquare(df, len(basis))
    coef = np.where(variance > 0, standard * np.sqrt(variance), 0.0)
    return Truth(basis, coef, float(intercept), prior, gaussian, variance, noise_variance)
