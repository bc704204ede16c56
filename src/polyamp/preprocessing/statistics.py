"""The features' mean, scale, covariance and origin. Missing values are handled by EM."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from polyamp.arrays import Flags, Floats, split_rows
from polyamp.bases import Basis, MonomialBasis
from polyamp.operators.kernels import accumulate_scatter
from polyamp.operators.rows import Block, Rows
from polyamp.preprocessing import imputation
from polyamp.preprocessing.features import Features

_MAX_CORRELATED_FEATURES = 2500  # features; with more, only their variances are kept
_ROUND_OFF = 1e-13  # a standard deviation below this fraction of the mean is constant
_STANDARD_ERRORS = 4  # a mean this close to zero leaves the origin alone
_MAX_EM_ROUNDS = 40  # most tables need under ten
_SAMPLE_CELLS, _SAMPLE_ROWS = 2**16, (1024, 4096)  # cheap to copy, and enough for 3% precision


class FeatureStatistics(NamedTuple):
    """The features, and the rows set up to standardise them."""

    features: Features
    rows: Rows
    """Missing values are imputed."""
    observed_rows: Rows
    """Missing values are NaN."""
    has_missing_values: bool
    second_moment: Floats | None
    """Of the standardised features about their origin; None when there are too many."""

    def compute_term_means(self, basis: Basis) -> Floats | None:
        """The means of a quadratic's terms, which need no further pass over the rows."""
        if not isinstance(basis, MonomialBasis) or basis.degree != 2:
            return None
        if self.has_missing_values or self.second_moment is None:
            return None
        first = self.features.standardize_rows(self.features.mean)
        return np.vstack([first, self.second_moment])[basis.index.parent, basis.index.last]


def compute_feature_statistics(
    rows: Rows, names: Sequence[str], origin: Floats | str | None
) -> FeatureStatistics:
    """Measure the rows. The origin is the given array, the mean for "mean", or else is chosen."""
    total, full = float(rows.count.sum()), len(names) <= _MAX_CORRELATED_FEATURES
    sums, observed, missing_count = rows.sum_blocks(_sum_observed)
    has_missing_values = bool(missing_count)
    mean = sums / np.maximum(observed, 1e-300)
    shift, scatter = rows.sum_blocks(partial(_compute_scatter, mean=mean, full=full))
    shift /= np.maximum(observed, 1e-300)
    mean += shift
    variance = (np.diag(scatter) if full else scatter[0]) / np.maximum(observed, 1e-300) - shift**2
    if not np.isfinite(variance).all():
        name = names[int(np.argmin(np.isfinite(variance)))]
        raise ValueError(f"Column {name!r} holds values too large to square. Rescale it.")
    constant = variance <= (_ROUND_OFF * mean) ** 2
    scale = np.sqrt(np.where(constant, 1.0, variance))
    moment = None
    covariance = np.ones((1, len(names)))
    if full:
        moment = (scatter / total - np.outer(shift, shift)) / np.outer(scale, scale)
        covariance = _regularize_covariance(moment, constant, total)
    if has_missing_values and full:
        mean, covariance = _estimate_by_em(rows, mean, scale, covariance, constant)
        moment = covariance * np.outer(~constant, ~constant)
    if not isinstance(origin, np.ndarray):
        is_centered = constant | (np.abs(mean) > _STANDARD_ERRORS * scale / np.sqrt(total))
        origin = np.where(is_centered | (origin == "mean"), mean, 0.0)
    if moment is not None:
        moment += np.outer(*[(mean - origin) / scale] * 2)
    sample = rows.draw_random_sample(int(np.clip(_SAMPLE_CELLS // len(names), *_SAMPLE_ROWS)))
    features = Features(tuple(names), origin, scale, constant, mean, covariance, sample)
    observed_rows = rows.transform_blocks(partial(Block.with_scaling, origin=origin, scale=scale))
    imputed = (
        observed_rows.transform_blocks(
            partial(_impute_block, features=replace(features, sample=None))
        )
        if has_missing_values
        else observed_rows
    )
    return FeatureStatistics(features, imputed, observed_rows, has_missing_values, moment)


def _sum_observed(block: Block) -> tuple[Floats, Floats, int]:
    """Each feature's weighted sum and weight over its observed cells, and the number of NaNs."""
    with np.errstate(over="ignore", invalid="ignore"):
        sums = np.dot(block.weight, block.X)  # unlike @, it releases the GIL
        if not np.isnan(sums).any():
            return sums, np.full(len(sums), block.weight.sum()), 0
        observed = ~np.isnan(block.X)
        sums = block.weight @ np.where(observed, block.X, 0.0)
        return sums, block.weight @ observed, observed.size - int(np.count_nonzero(observed))


def _compute_scatter(block: Block, mean: Floats, full: bool) -> tuple[Floats, Floats]:
    shift, scatter = np.zeros(len(mean)), np.zeros((len(mean) if full else 1, len(mean)))
    for rows in split_rows(len(block.X), len(mean)):
        X = np.ascontiguousarray(block.X[rows], dtype=float)
        accumulate_scatter(X, np.ascontiguousarray(block.weight[rows]), mean, shift, scatter)
    return shift, scatter + np.triu(scatter, 1).T if full else scatter


def _regularize_covariance(covariance: Floats, constant: Flags, n_rows: float) -> Floats:
    """Add the ridge that suits a regression of one feature on the others.

    That is the unexplained variance times features / rows, which leaves collinear features
    collinear and still tames a table with few rows.
    """
    varying = np.outer(~constant, ~constant)
    masked = covariance * varying + np.diag(constant)
    ratio = (~constant).sum() / n_rows
    ridge, identity = min(ratio, 1.0), np.eye(len(masked))
    for _ in range(20):
        lower, _ = lapack.dpotrf(masked + (ridge + 1e-10) * identity, lower=1, clean=1)
        inverse, _ = lapack.dtrtri(lower, lower=1, overwrite_c=1)
        unexplained = 1 / np.einsum("ij,ij->j", inverse, inverse)
        ridge, previous = min(ratio * median(unexplained.tolist()), 1.0), ridge
        if ridge >= 0.7 * previous:
            break
    return (masked + (ridge + 1e-10) * identity) / (1 + ridge)


def _estimate_by_em(
    rows: Rows, mean: Floats, scale: Floats, covariance: Floats, constant: Flags
) -> tuple[Floats, Floats]:
    total, log_determinant = float(rows.count.sum()), np.inf
    for _ in range(_MAX_EM_ROUNDS):
        function = partial(_compute_expected_scatter, mean=mean, scale=scale, covariance=covariance)
        shift, scatter = (part / total for part in rows.sum_blocks(function))
        mean = mean + shift * scale * ~constant
        covariance = _regularize_covariance(scatter - np.outer(shift, shift), constant, total)
        log_determinant, previous = np.linalg.slogdet(covariance).logabsdet, log_determinant
        if abs(previous - log_determinant) < 1e-3 * len(mean):
            break
    return mean, covariance


def _compute_expected_scatter(
    block: Block, mean: Floats, scale: Floats, covariance: Floats
) -> tuple[Floats, Floats]:
    imputed, imputation_covariance = imputation.impute_values(
        block.X, mean, scale, covariance, block.weight
    )
    shift, scatter = _compute_scatter(replace(block, X=imputed), mean, True)
    return shift / scale, scatter / np.outer(scale, scale) + imputation_covariance


def _impute_block(block: Block, features: Features) -> Block:
    return replace(block, X=features.impute_missing(block.X), cache={})
