"""Learn the kernel's hyperparameters, by stochastic gradient ascent on the marginal likelihood."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from polyamp.arrays import Floats, Ints
from polyamp.bases.matern import KernelInputs, MaternKernel

_STEP_COUNT = 30  # time is proportional to it
_AVERAGED_STEP_COUNT = _STEP_COUNT // 4
_LEARNING_RATE = 0.3  # a log hyperparameter can then move by about 6
_MOMENTUM, _SQUARE_MOMENTUM = 0.7, 0.8  # short memories, for so few steps
_MIN_GRADIENT = 0.3  # Adam's epsilon: a smaller slope of the log posterior is nearly flat
_BATCH_SIZES = (300, 600)  # for small and large tables; a step costs the cube
_MIN_NOISE_VARIANCE = 1e-9  # of the target's; keeps the Cholesky factor accurate
_MAX_EXPONENT = 300  # of rate * input; the loops multiply two such exponentials

# Each hyperparameter is its default, plus a shared offset, plus its feature's relevance, plus a
# deviation of its own. The last three have Student-t priors with these scales, in logs or logits.
_SHARED_SCALE, _RELEVANCE_SCALE, _DEVIATION_SCALE = 2.0, 0.5, 0.6
_NOISE_SCALE = 5.0  # real noise variances span many decades
_PRIOR_DOF = 3  # heavy tails let a few features differ from the rest


class _FeatureParameter(NamedTuple):
    """One value for each feature, whose default is ``total / features**share``."""

    total: float
    share: float
    power: float = 1.0
    """The parameter is ``exp(power * x)``, or the logistic function of x if this is 0."""


_FEATURE_PARAMETERS = {
    "linear_variance": _FeatureParameter(0.3, 1),
    "additive_variance": _FeatureParameter(0.2, 1),
    "interaction_weight": _FeatureParameter(1.0, 1, 0),
    "radial_rate": _FeatureParameter(0.5, 1, 0.5),
    "quadratic_scale": _FeatureParameter(0.1, 1),
    "smoothness": _FeatureParameter(1.0, 0, 0),
    "rate": _FeatureParameter(1.0, 0),
}
_VARIANCES = {
    "product_variance": 0.2,
    "smooth_variance": 0.2,
    "rough_variance": 0.02,
    "noise_variance": 0.1,
}


class Hyperparameters(NamedTuple):
    """For a standardized target. ``linear_variance`` has shape (features,)."""

    kernel: MaternKernel
    linear_variance: Floats
    noise_variance: float


class TrainingRows(NamedTuple):
    """Standardized rows. A row's ``weight`` is its count times its relative precision."""

    inputs: KernelInputs
    y: Floats
    weight: Floats
    mean_count: float

    def take_rows(self, index: Ints) -> TrainingRows:
        """These rows alone."""
        inputs = KernelInputs(*(part[index] for part in self.inputs))
        return TrainingRows(inputs, self.y[index], self.weight[index], self.mean_count)


def learn_hyperparameters(
    rows: TrainingRows, row_count: int, rng: np.random.Generator, callback: Callable[[float], None]
) -> Hyperparameters:
    """The mode of the hyperparameters' posterior, as far as a fixed number of Adam steps finds it.

    ``rows`` are a sample of ``row_count`` rows. ``callback`` gets each step's noise variance.
    """
    space = _ParameterSpace(rows.inputs.warped)
    size = min(int(np.clip(len(rows.y) / 4, *_BATCH_SIZES)), len(rows.y))
    # Freeing one large array raises glibc's thresholds, so that it keeps each step's work arrays
    # mapped. Page faults otherwise take a third of the time.
    np.empty(10 * size**2)
    position, velocity, square, average = np.zeros((4, len(space.prior_scale)))
    for step in range(1, _STEP_COUNT + 1):
        current = space.build_hyperparameters(position)
        is_local = step > _STEP_COUNT / 4 and step % 2 == 0
        batch = rows.take_rows(_draw_batch(rows, size, current.kernel, is_local, rng))
        gradient = space.flatten_gradient(compute_gradient(current, batch)) * row_count / size
        gradient -= (_PRIOR_DOF + 1) * position / (_PRIOR_DOF * space.prior_scale**2 + position**2)
        velocity += (1 - _MOMENTUM) * (gradient - velocity)
        square += (1 - _SQUARE_MOMENTUM) * (gradient**2 - square)
        magnitude = np.sqrt(square / (1 - _SQUARE_MOMENTUM**step)) + _MIN_GRADIENT
        rate = _LEARNING_RATE * (1 - 0.7 * (step - 1) / _STEP_COUNT)
        position += rate * velocity / (1 - _MOMENTUM**step) / magnitude
        if step > _STEP_COUNT - _AVERAGED_STEP_COUNT:
            average += position / _AVERAGED_STEP_COUNT
        callback(current.noise_variance)
    return space.build_hyperparameters(average)


def compute_gradient(hyperparameters: Hyperparameters, rows: TrainingRows) -> dict[str, Floats]:
    """The gradient of the log marginal likelihood, in each parameter's logarithm or logit."""
    kernel, linear_variance, noise_variance = hyperparameters
    parts, Z = kernel.compute_parts(rows.inputs, rows.inputs), rows.inputs.clipped
    matrix, noise = parts.matrix, noise_variance / rows.weight
    matrix += (Z * linear_variance) @ Z.T
    matrix += 1  # the intercept
    matrix.flat[:: len(Z) + 1] += noise + 1e-13 * matrix.trace()
    lower, _ = lapack.dpotrf(matrix.T, lower=1, clean=1, overwrite_a=1)
    solved, _ = lapack.dpotrs(lower, rows.y, lower=1)
    triangle, _ = lapack.dpotri(lower, lower=1, overwrite_c=1)
    # Twice the derivative in each entry of the matrix K is K⁻¹y yᵀK⁻¹ - K⁻¹.
    weight = np.outer(solved, solved)
    weight -= triangle
    weight -= triangle.T
    weight.flat[:: len(Z) + 1] += triangle.diagonal()
    doubled = kernel.compute_parameter_gradient(rows.inputs, parts, weight)
    doubled["linear_variance"] = linear_variance * np.vecdot((weight @ Z).T, Z.T)
    # The copies of a row have no scatter about their mean, which is evidence of low noise.
    doubled["noise_variance"] = weight.diagonal() @ noise - (rows.mean_count - 1) * len(Z)
    return {name: value / 2 for name, value in doubled.items()}


def _draw_batch(
    rows: TrainingRows, size: int, kernel: MaternKernel, is_local: bool, rng: np.random.Generator
) -> Ints:
    """Random rows. A local batch is mostly one row's neighbours, which show the fine structure."""
    index = rng.permutation(len(rows.y))
    if not is_local or len(index) < 2 * size:
        return index[:size]
    scattered, others = np.split(index, [size // 4])
    offset = rows.inputs.warped[others] - rows.inputs.warped[index[0]]
    nearest = np.argsort(offset**2 @ kernel.radial_rate**2, kind="stable")
    return np.append(scattered, others[nearest[: size - len(scattered)]])


class _ParameterSpace:
    """The vector that is optimized: deviations, shared offsets, relevances, then `_VARIANCES`."""

    def __init__(self, warped: Floats) -> None:
        count, kinds = warped.shape[1], len(_FEATURE_PARAMETERS)
        total, self._share, self._power = np.array(list(_FEATURE_PARAMETERS.values())).T[..., None]
        self._default = np.log(total / count**self._share)
        # The warp reaches less than twice as far from zero as the rows do.
        self._max_rate = _MAX_EXPONENT / (2 * np.abs(warped).max(axis=0) + 1)
        sizes = [kinds * count, kinds, count, len(_VARIANCES) - 1, 1]
        scales = [_DEVIATION_SCALE, _SHARED_SCALE, _RELEVANCE_SCALE, _SHARED_SCALE, _NOISE_SCALE]
        self.prior_scale, self._ends = np.repeat(scales, sizes), np.cumsum(sizes[:3])

    def build_hyperparameters(self, position: Floats) -> Hyperparameters:
        deviation, shared, relevance, variances = np.split(position, self._ends)
        x = self._default + shared[:, None] + self._share * relevance
        x += deviation.reshape(x.shape)
        values = np.where(self._power > 0, np.exp(self._power * x), expit(np.minimum(x, 20)))
        fields = dict(zip(_FEATURE_PARAMETERS, values, strict=True))
        fields["rate"] = np.minimum(fields["rate"], self._max_rate)
        fields |= zip(_VARIANCES, np.exp(variances) * list(_VARIANCES.values()), strict=True)
        linear_variance, noise_variance = (
            fields.pop("linear_variance"),
            fields.pop("noise_variance"),
        )
        noise_variance = max(noise_variance, _MIN_NOISE_VARIANCE)
        return Hyperparameters(MaternKernel(**fields), linear_variance, noise_variance)

    def flatten_gradient(self, gradient: dict[str, Floats]) -> Floats:
        by_feature = np.array([gradient[name] for name in _FEATURE_PARAMETERS])
        by_feature *= np.where(self._power > 0, self._power, 1)
        by_relevance = (self._share * by_feature).sum(axis=0)
        by_variance = [gradient[name] for name in _VARIANCES]
        return np.concatenate(
            [by_feature.ravel(), by_feature.sum(axis=1), by_relevance, by_variance]
        )
