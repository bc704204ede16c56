"""The distributions of generated features. All are made from one AR(1) Gaussian sequence a row."""

from typing import Literal, get_args

import numpy as np
from scipy.special import ndtri

from polyamp.arrays import Floats
from polyamp.study.problems.base import Seed, create_generator

Distribution = Literal["gaussian", "student_t", "lognormal", "genotype"]

_STUDENT_DF = 5  # the fewest at which a square has a variance
_ALLELE_FREQUENCIES = (0.1, 0.5)


def draw_features(
    n_samples: int,
    n_test: int,
    n_features: int,
    distribution: Distribution,
    correlation: float,
    seed: Seed,
) -> tuple[Floats, Floats]:
    """Training and test features, with ``correlation ** |i - j|`` between the Gaussians below."""
    if distribution not in get_args(Distribution):
        raise ValueError(
            f"features must be one of {', '.join(get_args(Distribution))}, not {distribution!r}."
        )
    if not -1 < correlation < 1:
        raise ValueError(f"correlation must lie between -1 and 1, not {correlation}.")
    return (
        _draw_matrix(
            create_generator(seed, "features"), (n_samples, n_features), distribution, correlation
        ),
        _draw_matrix(
            create_generator(seed, "test features"), (n_test, n_features), distribution, correlation
        ),
    )


def _draw_matrix(
    rng: np.random.Generator, shape: tuple[int, int], distribution: Distribution, correlation: float
) -> Floats:
    values = _draw_autoregressive(rng, shape, correlation)
    if distribution == "student_t":
        values *= np.sqrt((_STUDENT_DF - 2) / rng.chisquare(_STUDENT_DF, shape))
    elif distribution == "lognormal":
        np.exp(values, out=values)
    elif distribution == "genotype":
        # Frequencies step through their range by the golden ratio, so neighbours' differ.
        position = (np.arange(1, shape[1] + 1) * (np.sqrt(5) - 1) / 2) % 1
        cut = ndtri(np.interp(position, (0, 1), _ALLELE_FREQUENCIES))
        values = (values < cut).astype(float) + (
            _draw_autoregressive(rng, shape, correlation) < cut
        )
    return values


def _draw_autoregressive(
    rng: np.random.Generator, shape: tuple[int, int], correlation: float
) -> Floats:
    values = rng.standard_normal(shape)
    if correlation:
        for column in range(1, shape[1]):
            values[:, column] *= np.sqrt(1 - correlation**2)
            values[:, column] += correlation * values[:, column - 1]
    return values
