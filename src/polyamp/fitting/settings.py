"""The estimator's settings, validated."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from polyamp.bases import BASES, Basis, OrthogonalBasis
from polyamp.bases.smooth import SmoothBasis
from polyamp.errors import TooLargeError
from polyamp.likelihoods import LIKELIHOODS, Likelihood
from polyamp.priors import LEARNED_PRIORS, EffectSpikeSlab, Prior
from polyamp.solvers.selection import SOLVERS

MAX_TERMS = 10_000_000  # about 6 GB of solver state
MAX_DEGREE = 30  # higher moments of standardized features overflow


@dataclass(frozen=True)
class Settings:
    """The arguments of `AMPRegressor`, which documents them."""

    degree: Any
    interaction_only: bool
    basis: str | Basis
    origin: str
    solver: str
    prior: str | Prior | type[Prior]
    noise: str | Likelihood
    noise_variance: float | None
    keep_terms: Collection[str] | None
    extrapolation: str
    max_iter: int | None
    tol: float | None
    damping: float | None
    random_state: int

    def __post_init__(self) -> None:
        self._check_choice("solver", ["auto", *SOLVERS, "mcmc"])
        if not isinstance(self.noise, Likelihood):
            self._check_choice("noise", LIKELIHOODS, ", or a likelihood object")
        self._check_choice("origin", ["auto", "mean", "zero"])
        self._check_choice("extrapolation", ["hold", "polynomial"])
        if not issubclass(self.prior if isinstance(self.prior, type) else type(self.prior), Prior):
            self._check_choice("prior", LEARNED_PRIORS, ", or a prior object")
        if self.degree != "auto":
            self._check_number("degree", Integral, "a positive integer or 'auto'", optional=False)
        self._check_number("max_iter", Integral, "a positive integer or None")
        self._check_number("noise_variance", Real, "a positive number or None")
        self._check_number("tol", Real, "a positive number or None", maximum=1e100)
        self._check_number("damping", Real, "a number in (0, 1] or None", maximum=1)
        if not isinstance(self.interaction_only, bool | np.bool_):
            self._raise_invalid("interaction_only", "True or False")
        if self.keep_terms is not None and (
            isinstance(self.keep_terms, str) or not isinstance(self.keep_terms, Collection)
        ):
            self._raise_invalid("keep_terms", "a list of term names or None")
        if not isinstance(self.basis, Basis):
            self._check_choice("basis", BASES, ", or a basis object")
        elif self.degree == "auto" and not self.grows_terms:
            raise ValueError("degree='auto' needs the name of a basis, or an OrthogonalBasis.")
        if self.degree != "auto" and self.degree > MAX_DEGREE:
            raise TooLargeError(f"degree={self.degree} is past the limit of {MAX_DEGREE}.")
        if self.has_smooth_basis:
            self._check_smooth_options()
        if self.fixed_prior is None:
            return
        if self.degree == "auto":
            raise ValueError("degree='auto' needs a learned prior: a fixed one is for one degree.")
        supported = [name for name, solver in SOLVERS.items() if not solver.requires_mixture]
        if not self.fixed_prior.has_mixture and self.solver not in supported:
            raise ValueError(
                f"{type(self.prior).__name__} works with "
                f"solver={' or '.join(map(repr, supported))} alone, not {self.solver!r}."
            )

    @property
    def basis_name(self) -> str:
        """The value of ``basis`` if it is a name, and else empty."""
        return self.basis if isinstance(self.basis, str) else ""

    @property
    def grows_terms(self) -> bool:
        """Whether the terms are chosen one by one, and not by their degree."""
        is_orthogonal = self.basis == "orthogonal" or isinstance(self.basis, OrthogonalBasis)
        return is_orthogonal and self.degree == "auto"

    @property
    def has_smooth_basis(self) -> bool:
        """Whether ``basis`` is made of whole effects, which bring their own prior."""
        return issubclass(BASES.get(self.basis_name, type(self.basis)), SmoothBasis)

    @property
    def fixed_prior(self) -> Prior | None:
        """The prior object, or None if the prior is learned."""
        return self.prior if isinstance(self.prior, Prior) else None

    @property
    def supports_correlated_features(self) -> bool:
        """Whether the solver does."""
        return self.solver not in SOLVERS or not SOLVERS[self.solver].requires_independent_features

    def build_likelihood(self) -> Likelihood:
        """The requested likelihood, with ``noise_variance`` if that is given."""
        likelihood = LIKELIHOODS[self.noise]() if isinstance(self.noise, str) else self.noise
        if self.noise_variance is None:
            return likelihood
        if not hasattr(likelihood, "variance"):
            raise ValueError(f"noise_variance does not apply to noise={self.noise!r}.")
        return replace(likelihood, variance=float(self.noise_variance))  # type: ignore[call-arg]

    def build_basis(self, names: Sequence[str]) -> Basis:
        """The requested basis on these features. Raises if it has too many terms."""
        basis = self.basis
        if isinstance(basis, str):
            options = {"degree": int(self.degree), "interaction_only": bool(self.interaction_only)}
            accepted = options.keys() & {field.name for field in fields(BASES[basis])}
            basis = BASES[basis](**{name: options[name] for name in accepted})
        elif isinstance(basis, OrthogonalBasis) and basis.degree is None:
            interaction_only = basis.interaction_only or bool(self.interaction_only)
            basis = replace(basis, degree=int(self.degree), interaction_only=interaction_only)
        if isinstance(basis, SmoothBasis) and basis.degree is None:
            basis = replace(basis, degree=int(self.degree))
        basis = basis.for_features(names)
        if basis.term_count > MAX_TERMS:
            raise TooLargeError(
                f"{len(names):,} features at degree {self.degree} make {basis.term_count + 1:,} "
                f"terms, and the limit is {MAX_TERMS:,}. Use fewer features or a lower degree."
            )
        return basis

    def _check_smooth_options(self) -> None:
        has_own_prior = self.fixed_prior or self.prior in ("spike_slab", EffectSpikeSlab)
        for name, is_valid, reason in (
            ("degree", self.degree in (1, 2), "use 1 for main effects, or 2 to add pairs"),
            ("interaction_only", not self.interaction_only, "it has no powers to leave out"),
            ("prior", has_own_prior, "it learns a spike and slab on whole effects"),
        ):
            if not is_valid:
                raise ValueError(
                    f"{name}={getattr(self, name)!r} does not work with basis={self.basis!r}: "
                    f"{reason}."
                )

    def _check_choice(self, name: str, choices: Collection[str], suffix: str = "") -> None:
        value = getattr(self, name)
        if not isinstance(value, str) or value not in choices:
            self._raise_invalid(name, "one of " + ", ".join(map(repr, choices)) + suffix)

    def _check_number(
        self,
        name: str,
        number_type: type,
        expected: str,
        optional: bool = True,
        maximum: float = 1e300,
    ) -> None:
        value: Any = getattr(self, name)
        if value is None and optional:
            return
        is_number = isinstance(value, number_type) and not isinstance(value, bool)
        if not (is_number and 0 < value <= maximum):
            self._raise_invalid(name, expected)

    def _raise_invalid(self, name: str, expected: str) -> None:
        raise ValueError(f"{name} must be {expected}, not {getattr(self, name)!r}.")
