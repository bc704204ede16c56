"""How much the features and terms contribute to the fitted function, on the training rows."""

from bisect import bisect_right

import numpy as np

from polyamp.arrays import Floats, Ints
from polyamp.posterior.result import Contributions, FitResult

MIN_CORRELATION = 0.5  # between the terms of a credible set, as in susieR
_MAX_UNCERTAIN_TERMS = 500  # their correlations are stored
_PAIR_COUNT = 16_384  # pairs of rows, for a Monte Carlo error near 0.01 in an importance
_MIN_ROUND_ROWS = 1024  # which leaves 16 orders of the features
_MAX_TERM_EVALUATIONS = 1e8  # about half a second
_NEGLIGIBLE_SIZE = 1e-4  # of the summed sizes of all terms, or of the noise's deviation
_MAX_OMITTED_VARIANCE = 0.01  # times the noise variance: the error of the equation's text
_SYNTHETIC_ROW_COUNT = 1024


def get_contributions(fit: FitResult) -> Contributions:
    """Computed on first use, so that a fit does not pay for them. A saved model holds them."""
    if fit.contributions is None:
        Z, weight = _get_row_sample(fit)
        importances, min_size = _compute_importances(fit, Z, weight), _find_min_size(fit, Z, weight)
        found = Contributions(importances, min_size, *_correlate_uncertain_terms(fit, Z, weight))
        object.__setattr__(fit, "contributions", found)
        return found
    return fit.contributions


def compute_term_sizes(fit: FitResult) -> Floats:
    """The standard deviation of each term's contribution. With a fixed prior it is approximate."""
    basis, scaling = fit.basis, fit.prior.scaling
    if scaling is None:
        return np.abs(fit.standardized_coef) * np.sqrt(basis.gaussian_variance[basis.group])
    variance_scale = np.where(scaling.variance_scale > 0, scaling.variance_scale, np.inf)
    return np.abs(fit.coef) * np.sqrt(basis.gaussian_variance[scaling.group] / variance_scale)


def _get_row_sample(fit: FitResult) -> tuple[Floats, Floats]:
    """Standardized training rows, and weights that sum to 1."""
    features = fit.features
    if features.sample is not None:
        Z = features.standardize_rows(features.impute_missing(features.sample.X))
        return Z, features.sample.weight / features.sample.weight.sum()
    # A file of format 1 has the moments alone. Bounded values keep high powers in range.
    shape = (_SYNTHETIC_ROW_COUNT, fit.basis.n_features)
    Z = np.random.default_rng(0).uniform(-(3**0.5), 3**0.5, shape)
    if len(features.covariance) == shape[1]:
        Z = Z @ np.linalg.cholesky(features.covariance).T
    Z = features.standardize_rows(features.mean) + Z * ~features.constant
    return Z, np.full(len(Z), 1 / len(Z))


def _compute_importances(fit: FitResult, Z: Floats, weight: Floats) -> Floats:
    """Shapley shares of the fitted function's variance.

    The variance is half the mean squared difference between two rows' values. Changing one row
    into the other a feature at a time, in random order, splits that difference among features.
    """
    basis, rng, size = fit.basis, np.random.default_rng(0), compute_term_sizes(fit)
    used = np.flatnonzero(size > _NEGLIGIBLE_SIZE * min(size.sum(), np.sqrt(fit.noise_variance)))
    # Copies of a few rows make a round long enough to amortise its calls.
    copy_count = max(_MIN_ROUND_ROWS // len(Z), 1)
    Z, weight = np.tile(Z, (copy_count, 1)), np.tile(weight, copy_count)
    factors, coef = basis.factors[used], fit.standardized_coef
    terms = [used[(factors == feature).any(axis=1)] for feature in range(basis.n_features)]
    cost = 4 * len(Z) * sum(len(index) + basis.n_features for index in terms if len(index))
    n_rounds = max(int(min(_PAIR_COUNT / len(Z), _MAX_TERM_EVALUATIONS / (cost + 1))), 1)
    values, shares = fit.evaluate_function(Z), np.zeros(basis.n_features)
    for _ in range(n_rounds):
        partner, order = rng.permutation(len(Z)), rng.permutation(basis.n_features)
        difference = weight * weight[partner] * (values - values[partner])
        for sequence in (order, order[::-1]):
            hybrid = np.asfortranarray(Z[partner])
            for feature in sequence:
                if len(index := terms[feature]):
                    before = basis.evaluate_terms(hybrid, coef, index)
                    hybrid[:, feature] = Z[:, feature]
                    after = basis.evaluate_terms(hybrid, coef, index)
                    shares[feature] += difference @ (after - before)
    shares = _cancel_negative_shares(shares, fit.features.covariance)
    return shares / (shares.sum() or 1.0)


def _cancel_negative_shares(shares: Floats, covariance: Floats) -> Floats:
    """A negative share offsets those of correlated features, whose effects it cancels."""
    positive, negative = np.maximum(shares, 0), np.minimum(shares, 0)
    if len(covariance) < len(shares):
        return positive
    transfer = covariance**2 * positive
    transfer /= transfer.sum(axis=1, keepdims=True) + 1e-300
    return np.maximum(positive + negative @ transfer, 0)


def _find_min_size(fit: FitResult, Z: Floats, weight: Floats) -> float:
    """The size below which improbable terms, taken together, change the function negligibly."""
    size = np.where(fit.inclusion > 0.5, np.inf, compute_term_sizes(fit))
    thresholds = np.unique(np.append(size, [0, np.inf]))

    def compute_omitted_variance(threshold: float) -> float:
        return float(
            weight @ fit.basis.evaluate_function(Z, fit.standardized_coef * (size < threshold)) ** 2
        )

    limit = _MAX_OMITTED_VARIANCE * fit.noise_variance
    return float(thresholds[bisect_right(thresholds, limit, key=compute_omitted_variance) - 1])


def _correlate_uncertain_terms(fit: FitResult, Z: Floats, weight: Floats) -> tuple[Ints, Floats]:
    order = np.argsort(-fit.inclusion, kind="stable")
    terms = order[np.abs(fit.inclusion[order] - 0.5) < 0.5 - 1e-4][:_MAX_UNCERTAIN_TERMS]
    columns = fit.basis.compute_columns(Z, terms)
    columns = (columns - weight @ columns) * np.sqrt(weight)[:, None]
    columns /= np.linalg.norm(columns, axis=0) + 1e-300
    correlation = np.minimum(np.abs(columns.T @ columns), 1).astype(np.float32)
    return terms, correlation * (correlation >= MIN_CORRELATION)
