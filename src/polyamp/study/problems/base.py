"""A problem: training rows, test rows, and whatever is known of how they were made."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyamp.arrays import Flags, Floats
from polyamp.bases.monomial import MonomialBasis
from polyamp.likelihoods import Likelihood
from polyamp.priors import SpikeSlab

type Seed = int | Sequence[int]

_STREAMS = ("function", "features", "test features", "noise", "test noise", "outliers", "gaps")


@dataclass(frozen=True)
class Truth:
    """A planted polynomial, and the model that drew it.

    Attributes
    ----------
    basis : MonomialBasis
    coef, intercept : array of shape (terms,), and float
        Of the raw monomials.
    prior : SpikeSlab
    gaussian : bool
        Whether the slab was Gaussian, so that ``prior`` is the true prior.
    slab_variance : array of shape (terms,)
        The variance of the Gaussian that each coefficient came from; zero off the support.
    noise_variance : float
    """

    basis: MonomialBasis
    coef: Floats
    intercept: float
    prior: SpikeSlab
    gaussian: bool
    slab_variance: Floats
    noise_variance: float


@dataclass(frozen=True)
class Problem:
    """Rows to fit and rows to score.

    Attributes
    ----------
    X, y, X_test, y_test : arrays
    f_test : array or None
        The noise-free function on the test rows. None for a table.
    truth : Truth or None
        Set for a planted polynomial.
    floor : float
        The least expected error against ``f_test`` of any polynomial of the asked degree, or NaN.
    names : tuple of str, or None
        A table's column names.
    complete : Problem or None
        The same problem before outliers and missing values were put in.
    likelihood : Likelihood or None
        Of classes or counts, for which ``f_test`` is the fitted value. None for additive noise.
    select_frames : function or None
        Gives a table's training and test rows before encoding, as new data frames.
    """

    X: Floats
    y: Floats
    X_test: Floats
    y_test: Floats
    f_test: Floats | None = None
    truth: Truth | None = None
    floor: float = np.nan
    names: tuple[str, ...] | None = None
    complete: Problem | None = None
    likelihood: Likelihood | None = None
    select_frames: Callable[[], tuple[Any, Any]] | None = None

    @property
    def feature_names(self) -> tuple[str, ...]:
        """A table's column names, or ``x0``, ``x1`` and so on."""
        return self.names or tuple(f"x{index}" for index in range(self.X.shape[1]))

    def name_columns(self, X: Floats) -> Any:
        """Rows as a data frame if the features have names, so that a fit's terms get them."""
        if self.names is None:
            return X
        import pandas as pd

        return pd.DataFrame(X, columns=list(self.names), copy=False)


def create_generator(seed: Seed, purpose: str) -> np.random.Generator:
    """A generator for one part of a problem, so that a change to one part leaves the others."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_STREAMS.index(purpose),)))


def add_noise(
    X: Floats, f: Floats, X_test: Floats, f_test: Floats, noise_variance: float, seed: Seed
) -> Problem:
    """Add Gaussian noise to a function's values on training and test rows."""
    deviation = np.sqrt(noise_variance)
    y = f + create_generator(seed, "noise").normal(0, deviation, len(f))
    y_test = f_test + create_generator(seed, "test noise").normal(0, deviation, len(f_test))
    return Problem(X, y, X_test, y_test, f_test)


def corrupt_data(
    problem: Problem,
    seed: Seed,
    missing_fraction: float = 0.0,
    outlier_fraction: float = 0.0,
    shift: float = 0.0,
) -> Problem:
    """Set some feature values to NaN, and move some training targets by ±``shift``."""
    corrupted = problem
    if outlier_fraction:
        rng, y = create_generator(seed, "outliers"), problem.y.copy()
        rows = rng.choice(len(y), round(outlier_fraction * len(y)), replace=False)
        y[rows] += shift * rng.choice([-1.0, 1.0], len(rows))
        corrupted = replace(corrupted, y=y, complete=problem)
    if missing_fraction:
        rng = create_generator(seed, "gaps")

        def mask_values(X: Floats) -> Floats:
            is_missing: Flags = rng.random(X.shape) < missing_fraction
            return np.where(is_missing, np.nan, X)

        corrupted = replace(
            corrupted,
            X=mask_values(problem.X),
            X_test=mask_values(problem.X_test),
            complete=problem,
        )
    return corrupted
