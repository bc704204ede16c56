"""The exact posterior of a small problem, summed over every support."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from polyamp.arrays import Floats, Ints
from polyamp.errors import TooLargeError
from polyamp.reference.specification import specify_posterior

MAX_FREE_TERMS = 22  # takes a few seconds, and each further term doubles that
MAX_INCLUDED_TERMS = 200  # each is a level of recursion
_BATCH_CELLS = 2**17  # 1 MB, which stays in cache


@dataclass(frozen=True)
class Exact:
    """An exact posterior. Arrays have the shape and order of ``model.coef_`` unless said.

    Attributes
    ----------
    coef, intercept : array and float
        The posterior mean of the raw monomials' coefficients; the centred ones on another basis.
    centered_coef, centered_intercept : array and float
        The posterior mean of the polynomial in ``x - origin``.
    centered_coef_std, inclusion : arrays
        Standard deviations and inclusion probabilities in that basis.
    origin : array of shape (features,)
    """

    coef: Floats
    intercept: float
    centered_coef: Floats
    centered_intercept: float
    centered_coef_std: Floats
    inclusion: Floats
    origin: Floats


class _PartialPosterior(NamedTuple):
    """For each choice on the earlier terms (first axis), the posterior of the remaining ones."""

    log_evidence: Floats
    mean: Floats
    covariance: Floats
    inclusion: Floats


def exact(
    model: Any, X: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> Exact:
    """The exact posterior under the model's prior and noise, by enumeration.

    Parameters
    ----------
    model : AMPRegressor
        Fitted, or with a fixed prior and noise variance. Its noise must be Gaussian.
    X, y, sample_weight : array-like
        The data that the model was fitted on.

    Raises
    ------
    TooLargeError
        Beyond 2^22 supports: 22 terms that may be zero, or 11 under a mixture of three slabs.
    """
    specification = specify_posterior(model, X, y, sample_weight)
    data, (weight, variance) = specification.observations, specification.mixture
    if np.isfinite(data.noise_df) or data.likelihood is not None:
        name = "Student-t" if data.likelihood is None else type(data.likelihood).__name__
        raise ValueError(f"Enumeration needs Gaussian noise. Use reference.sample for {name}.")
    choices = (weight > 0).sum(axis=0)
    live = specification.live_terms
    order, correlation = specification.coupling or (live[:0], np.zeros(0))
    chained, live = live[order], np.delete(live, order)
    live = np.append(live[np.argsort(choices[live], kind="stable")], chained)
    correlation = np.pad(correlation, (len(live) - len(order), 0))
    choices[live[correlation == 1]] = 1
    # A support costs about the square of the terms that follow the last choice.
    tail_size = np.argmax(np.append(choices[live][::-1] > 1, True)) + 1
    bits = np.log2(choices).sum() + 2 * np.log2(tail_size)
    included_count = np.count_nonzero(choices[live] == 1)
    if bits > MAX_FREE_TERMS or included_count > MAX_INCLUDED_TERMS:
        raise TooLargeError(
            f"Enumerating {len(live):,} terms takes 2^{bits:.0f} supports. The limit is "
            f"2^{MAX_FREE_TERMS}, which is {MAX_FREE_TERMS} spike-and-slab terms, beside "
            f"{MAX_INCLUDED_TERMS} that are always included. Use reference.sample."
        )
    moments = specification.compute_moments(live)
    posterior = _sum_over_components(
        moments.gram[None] / data.noise_variance,
        moments.projection[None] / data.noise_variance,
        np.zeros(1, dtype=np.intp),
        weight[:, live],
        variance[:, live],
        correlation,
    )
    mean, std, inclusion = np.zeros((3, len(data.basis)))
    mean[live], inclusion[live] = posterior.mean[0], np.minimum(posterior.inclusion[0], 1)
    std[live] = np.sqrt(np.maximum(posterior.covariance[0].diagonal(), 0))
    intercept = moments.y_mean - moments.column_means @ mean[live]
    raw = data.convert_to_raw(mean, intercept) if data.basis.is_polynomial else (mean, intercept)
    return Exact(raw[0], float(raw[1]), mean, float(intercept), std, inclusion, data.origin)


def _sum_over_components(
    precision: Floats,
    score: Floats,
    previous: Ints,
    weight: Floats,
    variance: Floats,
    correlation: Floats,
) -> _PartialPosterior:
    """Sum over the first term's components, and by recursion over the rest.

    Each likelihood in the batch is ``exp(score · θ - θᵀ precision θ / 2)``. Integrating a term
    out leaves a smaller one of the same form, so a support costs a few operations on average.
    The term copies the ``previous`` one's component with the probability in ``correlation``.
    """
    batch, size = score.shape
    if size == 0:
        return _PartialPosterior(np.zeros(batch), score, precision, score)
    if batch > 1 and precision.size > _BATCH_CELLS:
        parts = [
            _sum_over_components(
                precision[half], score[half], previous[half], weight, variance, correlation
            )
            for half in (slice(batch // 2), slice(batch // 2, None))
        ]
        return _PartialPosterior(*map(np.concatenate, zip(*parts, strict=True)))

    # Axes are (component, batch, ...). Given the rest, θ, this term is Gaussian with mean
    # conditional_variance * (own_score - coupling · θ).
    possible = previous[None] if correlation[0] == 1 else np.flatnonzero(weight[:, 0])[:, None]
    prior = correlation[0] * (possible == previous) + (1 - correlation[0]) * weight[possible, 0]
    slab = variance[possible, 0]
    coupling, own_score = precision[:, 0, 1:], score[:, 0]
    gain = 1 + slab * np.maximum(precision[:, 0, 0], 0)
    conditional_variance = slab / gain
    slope = -conditional_variance[..., None] * coupling
    shape, count = conditional_variance.shape, conditional_variance.size
    inner = precision[:, 1:, 1:] + slope[..., None] * coupling[:, None, :]
    flat = _sum_over_components(
        inner.reshape(count, size - 1, size - 1),
        (score[:, 1:] + slope * own_score[:, None]).reshape(count, size - 1),
        np.broadcast_to(possible, shape).ravel(),
        weight[:, 1:],
        variance[:, 1:],
        correlation[1:],
    )
    rest = _PartialPosterior(*(part.reshape(shape + part.shape[1:]) for part in flat))

    log_evidence = (
        rest.log_evidence + np.log(prior) + (conditional_variance * own_score**2 - np.log(gain)) / 2
    )
    total = np.logaddexp.reduce(log_evidence)
    responsibility = np.exp(log_evidence - log_evidence.max(axis=0))
    responsibility /= responsibility.sum(axis=0)

    mean, inclusion = np.empty((2, *shape, size))
    mean[..., 0], mean[..., 1:] = (
        conditional_variance * own_score + np.vecdot(slope, rest.mean),
        rest.mean,
    )
    inclusion[..., 0], inclusion[..., 1:] = possible > 0, rest.inclusion
    covariance = np.empty((*shape, size, size))
    covariance[..., 1:, 1:] = rest.covariance
    cross = np.einsum("cbij,cbj->cbi", rest.covariance, slope)
    covariance[..., 0, 1:] = covariance[..., 1:, 0] = cross
    covariance[..., 0, 0] = conditional_variance + np.vecdot(slope, cross)

    def average_components(values: Floats) -> Floats:
        return np.einsum("cb,cb...->b...", responsibility, values)

    overall = average_components(mean)
    deviation = mean - overall
    covariance += deviation[..., None] * deviation[..., None, :]
    return _PartialPosterior(
        total, overall, average_components(covariance), average_components(inclusion)
    )
