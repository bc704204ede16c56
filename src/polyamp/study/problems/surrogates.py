"""Standard test functions of surrogate modelling and sensitivity analysis, with uniform inputs."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import stats

from polyamp.arrays import Floats
from polyamp.errors import suggest_name
from polyamp.study.problems.base import Problem, Seed, add_noise, corrupt_data, create_generator

type _Formula = Callable[[Floats], Floats]
"""Takes the inputs as rows, shape (inputs, points)."""


class SurrogateFunction(NamedTuple):
    """A function, the range of each input, and the size of a usual design."""

    formula: _Formula
    bounds: Sequence[tuple[float, float]]
    n_samples: int

    @property
    def distributions(self) -> list[object]:
        """The inputs' ``scipy.stats`` distributions."""
        return [stats.uniform(low, high - low) for low, high in self.bounds]

    def evaluate_function(self, X: Floats) -> Floats:
        """The function at each row."""
        return self.formula(np.asarray(X, dtype=float).T)


SURROGATE_FUNCTIONS: dict[str, SurrogateFunction] = {}


def _register(n_samples: int, *bounds: tuple[float, float]) -> Callable[[_Formula], _Formula]:
    def register_formula(formula: _Formula) -> _Formula:
        name = formula.__name__.removeprefix("_evaluate_")
        SURROGATE_FUNCTIONS[name] = SurrogateFunction(formula, bounds, n_samples)
        return formula

    return register_formula


def draw_surrogate_problem(
    function: str = "ishigami",
    n_samples: int | None = None,
    *,
    n_test: int = 600,
    noise_variance: float = 0.0,
    missing_fraction: float = 0.0,
    seed: Seed = 0,
) -> Problem:
    """Draw independent uniform rows of a function in `SURROGATE_FUNCTIONS`.

    ``n_samples`` defaults to the function's usual size. The rest is as in `planted`.
    """
    if function not in SURROGATE_FUNCTIONS:
        hint = suggest_name(function, list(SURROGATE_FUNCTIONS))
        raise ValueError(f"function must be in SURROGATE_FUNCTIONS, and {function!r} is not.{hint}")
    chosen = SURROGATE_FUNCTIONS[function]
    low, high = np.transpose(chosen.bounds)
    X, X_test = (
        create_generator(seed, purpose).uniform(low, high, (count, len(low)))
        for purpose, count in [
            ("features", n_samples or chosen.n_samples),
            ("test features", n_test),
        ]
    )
    problem = add_noise(
        X,
        chosen.evaluate_function(X),
        X_test,
        chosen.evaluate_function(X_test),
        noise_variance,
        seed,
    )
    return corrupt_data(problem, seed, missing_fraction)


@_register(100, *[(-np.pi, np.pi)] * 3)
def _evaluate_ishigami(x: Floats) -> Floats:
    return np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2


@_register(
    150,
    *[(0.05, 0.15), (100, 50_000), (63_070, 115_600), (990, 1110)],
    *[(63.1, 116), (700, 820), (1120, 1680), (9855, 12_045)],
)
def _evaluate_borehole(x: Floats) -> Floats:
    """The flow of water between two aquifers, each with a transmissivity and a head."""
    radius, influence, upper, upper_head, lower, lower_head, length, conductivity = x
    resistance = np.log(influence / radius) * (1 + upper / lower)
    resistance += 2 * length * upper / (radius**2 * conductivity)
    return 2 * np.pi * upper * (upper_head - lower_head) / resistance


@_register(
    200,
    *[(150, 200), (220, 300), (6, 10), (-10, 10), (16, 45)],
    *[(0.5, 1), (0.08, 0.18), (2.5, 6), (1700, 2500), (0.025, 0.08)],
)
def _evaluate_wing_weight(x: Floats) -> Floats:
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross_weight, paint = x
    cosine = np.cos(np.radians(sweep))
    weight = 0.036 * area**0.758 * fuel**0.0035 * (aspect / cosine**2) ** 0.6 * pressure**0.006
    weight *= taper**0.04 * (100 * thickness / cosine) ** -0.3 * (load * gross_weight) ** 0.49
    return weight + area * paint


@_register(
    200, (30, 60), (0.005, 0.02), (0.002, 0.01), (1e3, 5e3), (9e4, 11e4), (290, 296), (340, 360)
)
def _evaluate_piston(x: Floats) -> Floats:
    """The time of one cycle."""
    mass, area, initial_volume, spring, pressure, ambient_temperature, gas_temperature = x
    energy = pressure * initial_volume * ambient_temperature / gas_temperature
    force = pressure * area + 19.62 * mass - spring * initial_volume / area
    volume = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * energy) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * energy / volume**2))


@_register(150, (50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300))
def _evaluate_otl_circuit(x: Floats) -> Floats:
    """The midpoint voltage of a push-pull circuit, from five resistances and the current gain."""
    base1, base2, feedback, collector1, collector2, gain = x
    voltage, load = 12 * base2 / (base1 + base2), gain * (collector2 + 9)
    return ((voltage + 0.74) * load + feedback * (11.35 + 0.74 * load / collector1)) / (
        load + feedback
    )


@_register(250, *[(0, 2 * np.pi)] * 4, *[(0, 1)] * 4)
def _evaluate_robot_arm(x: Floats) -> Floats:
    """The distance to the end of four segments, from their angles and lengths."""
    return np.abs(np.sum(x[4:] * np.exp(1j * x[:4].cumsum(axis=0)), axis=0))


@_register(200, *[(0, 1)] * 8)
def _evaluate_sobol_g(x: Floats) -> Floats:
    """Has a kink in every input."""
    a = np.array([0, 1, 4.5, 9, 99, 99, 99, 99])[:, None]
    return np.prod((np.abs(4 * x - 2) + a) / (1 + a), axis=0)


@_register(250, *[(0, 1)] * 20)
def _evaluate_morris(x: Floats) -> Floats:
    """With alternating signs in place of the original's random small coefficients."""
    w = 2 * x - 1
    w[2:7:2] = 2.2 * x[2:7:2] / (x[2:7:2] + 0.1) - 1
    y = np.where(np.arange(20) < 10, 20, -((-1) ** np.arange(20))) @ w + 5 * w[:4].prod(axis=0)
    for i, j in combinations(range(20), 2):
        y += (-15 if j < 6 else (-1) ** (i + j)) * w[i] * w[j]
    return y - 10 * sum(w[i] * w[j] * w[k] for i, j, k in combinations(range(5), 3))


@_register(150, *[(0, 1)] * 10)
def _evaluate_friedman(x: Floats) -> Floats:
    """The last five inputs have no effect."""
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


@_register(200, *[(0, 1)] * 8)
def _evaluate_dette_pepelyshev(x: Floats) -> Floats:
    y = 4 * (x[0] - 2 + 8 * x[1] * (1 - x[1])) ** 2 + (3 - 4 * x[1]) ** 2
    y += 16 * np.sqrt(x[2] + 1) * (2 * x[2] - 1) ** 2
    return y + np.arange(4, 9) @ np.log1p(x[2:].cumsum(axis=0)[1:])


@_register(100, *[(0, 1)] * 4)
def _evaluate_park(x: Floats) -> Floats:
    root = np.sqrt(x[0] ** 2 + (x[1] + x[2] ** 2) * x[3])
    return (root - x[0]) / 2 + (x[0] + 3 * x[3]) * np.exp(1 + np.sin(x[2]))


@_register(150, *[(0, 1)] * 6)
def _evaluate_corner_peak(x: Floats) -> Floats:
    """From Genz's families, as the next two are."""
    return (1 + 0.6 / np.arange(1, 7) @ x) ** -7


@_register(150, *[(0, 1)] * 5)
def _evaluate_oscillatory(x: Floats) -> Floats:
    return np.cos(1 + np.linspace(2.5, 0.5, 5) @ x)


@_register(200, *[(0, 1)] * 4)
def _evaluate_discontinuous(x: Floats) -> Floats:
    return (x[0] < 0.7) * (x[1] < 0.8) * np.exp(np.linspace(1, 0.25, 4) @ x)
