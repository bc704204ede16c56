"""State evolution on the user's own design matrix."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from polyamp.bases.columns import ColumnBasis
from polyamp.priors import Mixture, Prior, SoftThreshold, TermMetadata
from polyamp.theory.evolution import Evolution, evolve_population
from polyamp.theory.population import Population
from polyamp.theory.spectrum import design_spectrum

_LOG_VARIANCE_BIN = 0.25  # columns whose log variances are this close share a class


def evolve_on_design(
    prior: Prior,
    design: ArrayLike,
    groups: Sequence[str],
    *,
    noise_variance: float,
    solver: str = "amp",
    assumed_prior: Prior | None = None,
) -> Evolution:
    """Predict a solver's error on ``y = intercept + design @ coef + noise``.

    AMP's recursion uses each column's variance, and takes the entries as independent. VAMP's also
    uses the spectrum, and takes the singular vectors as random. ``function_mse`` holds for new rows
    with uncorrelated columns of the same variances.

    Parameters
    ----------
    prior : Prior
        The law of the true coefficients, by group.
    design : array of shape (rows, columns)
    groups : sequence of str
        The name of each column's group.
    noise_variance, solver, assumed_prior
        As in `state_evolution`.
    """
    matrix = np.asarray(design, dtype=float)
    if matrix.ndim != 2 or not np.isfinite(matrix).all() or not np.ptp(matrix, axis=0).all():
        raise ValueError("design must be a finite matrix with no constant column.")
    basis = ColumnBasis(groups=groups).for_features([""] * matrix.shape[1])
    metadata, variance, row_count = TermMetadata.from_basis(basis), matrix.var(axis=0), len(matrix)
    assumed = assumed_prior or prior
    for one in (prior, assumed):
        if one.couples_terms:
            raise ValueError(f"evolve_on_design needs independent terms, not {type(one).__name__}.")
    mixtures = [p.build_mixture(metadata) for p in (prior, assumed) if type(p) is not SoftThreshold]
    if isinstance(prior, SoftThreshold):
        raise ValueError("The soft threshold is no law of the coefficients: use assumed_prior.")
    scales = [variance, *(variance * mixture.variance.max(axis=0) for mixture in mixtures)]
    keys = np.vstack([basis.group, np.round(np.log(np.add(scales, 1e-300)) / _LOG_VARIANCE_BIN)])
    _, member, size = np.unique(keys, axis=1, return_inverse=True, return_counts=True)
    averaging = (member[:, None] == np.arange(len(size))) / size
    scaled = [Mixture(w @ averaging, v * variance * row_count @ averaging) for w, v in mixtures]
    population = Population(
        row_count,
        size.astype(float),
        np.sqrt(matrix.mean(axis=0) ** 2 @ averaging),
        variance @ averaging,
        scaled[0],
        assumed if isinstance(assumed, SoftThreshold) else scaled[1],
        np.zeros((2, len(size))),
    )
    spectrum = design_spectrum(matrix, 1, centered=True) if solver == "vamp" else None
    return evolve_population(population, noise_variance, solver, spectrum)
