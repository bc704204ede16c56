"""Response functions that a model file can hold. Each maps fitted values to noiseless targets."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.polynomial import legendre

from polyamp.arrays import Floats
from polyamp.schema import RecordSchema

type ResponseFunction = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Saturation:
    """``limit * tanh(gain * z / limit)``, whose slope at zero is ``gain``."""

    schema = RecordSchema("Saturation", "limit", "gain")

    limit: float = 1.0
    gain: float = 1.0

    def __post_init__(self) -> None:
        _check_positive(limit=self.limit, gain=self.gain)

    def __call__(self, fitted: Floats) -> Floats:
        return self.limit * np.tanh(self.gain * fitted / self.limit)


@dataclass(frozen=True)
class Clipping:
    """``z``, held between ``lower`` and ``upper``. Either may be infinite."""

    schema = RecordSchema("Clipping", "lower", "upper")

    lower: float = -1.0
    upper: float = 1.0

    def __post_init__(self) -> None:
        if not self.lower < self.upper:
            raise ValueError(f"lower ({self.lower!r}) must be less than upper ({self.upper!r}).")

    @property
    def lattice(self) -> tuple[float, float]:
        """The origin and the spacing of a lattice that holds the kinks."""
        kinks = [bound for bound in (self.lower, self.upper) if np.isfinite(bound)] or [0.0]
        return kinks[0], kinks[-1] - kinks[0] or 1.0

    def __call__(self, fitted: Floats) -> Floats:
        return np.clip(fitted, self.lower, self.upper)


@dataclass(frozen=True)
class Quantization:
    """The multiple of ``step`` that is nearest to ``z``."""

    schema = RecordSchema("Quantization", "step")

    step: float = 1.0

    def __post_init__(self) -> None:
        _check_positive(step=self.step)

    @property
    def lattice(self) -> tuple[float, float]:
        """The origin and the spacing of a lattice that holds the jumps."""
        return self.step / 2, self.step

    def __call__(self, fitted: Floats) -> Floats:
        return self.step * np.round(fitted / self.step)


@dataclass(frozen=True)
class OneBit:
    """The sign of ``z``, as -1 or 1. It fixes the coefficients only up to a positive factor."""

    schema = RecordSchema("OneBit")

    def __call__(self, fitted: Floats) -> Floats:
        return np.where(fitted < 0, -1.0, 1.0)


@dataclass(frozen=True)
class PolynomialResponse:
    """A Legendre series on ``domain``, continued by its tangents beyond."""

    schema = RecordSchema("PolynomialResponse", "coefficients", "domain")

    coefficients: tuple[float, ...]
    domain: tuple[float, float]

    @property
    def end_slopes(self) -> Floats:
        """At the lower and the upper end, per half of the domain's width."""
        return legendre.legval([-1, 1], legendre.legder(self.coefficients))

    def __call__(self, fitted: Floats) -> Floats:
        inside, below, above = _split_domain(fitted, self.domain)
        lower_slope, upper_slope = self.end_slopes
        return (
            legendre.legval(inside, self.coefficients) + lower_slope * below + upper_slope * above
        )

    @staticmethod
    def compute_columns(fitted: Floats, degree: int, domain: tuple[float, float]) -> Floats:
        """The response of each unit coefficient, on a last axis."""
        inside, below, above = _split_domain(fitted, domain)
        slopes = legendre.legval([-1, 1], legendre.legder(np.eye(degree + 1)))
        return legendre.legvander(inside, degree) + np.stack([below, above], axis=-1) @ slopes.T


RESPONSE_FUNCTIONS: dict[str, Callable[[], ResponseFunction]] = {
    "saturation": Saturation,
    "clipping": Clipping,
    "quantization": Quantization,
    "one_bit": OneBit,
}


def _check_positive(**parameters: float) -> None:
    for name, value in parameters.items():
        if not (isinstance(value, Real) and 0 < value < np.inf):
            raise ValueError(f"{name} must be a positive, finite number, not {value!r}.")


def _split_domain(fitted: Floats, domain: tuple[float, float]) -> tuple[Floats, Floats, Floats]:
    """With ``domain`` mapped to [-1, 1]: the parts of each value inside, below and above it."""
    mapped = (2 * fitted - domain[0] - domain[1]) / (domain[1] - domain[0])
    return np.clip(mapped, -1, 1), np.minimum(mapped + 1, 0), np.maximum(mapped - 1, 0)
