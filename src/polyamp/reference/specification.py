"""From a model and its data to the posterior that the reference works on."""

from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyamp.arrays import Floats, Ints, append_column
from polyamp.bases.monomial import MonomialBasis
from polyamp.errors import TooLargeError
from polyamp.fitting.problem import find_kept_terms
from polyamp.likelihoods import Gaussian, StudentT
from polyamp.likelihoods.binary import Binary
from polyamp.posterior.prediction import FittedValues, compute_fitted_values, impute_rows
from polyamp.posterior.result import FitResult
from polyamp.preprocessing import validation
from polyamp.preprocessing.weights import resolve_weights
from polyamp.priors import Mixture, Prior, TermMetadata
from polyamp.priors.mixture import Coupling
from polyamp.reference.observations import Observations, Variables
from polyamp.sampling.chain import Target, Update
from polyamp.sampling.coupling import list_blocks
from polyamp.sampling.hyperpriors import GroupHyperprior, NoiseHyperprior
from polyamp.sampling.latent import DensityModel, LatentModel, StudentTRows
from polyamp.sampling.metropolis import fit_surrogate
from polyamp.sampling.moments import Moments, compute_moments
from polyamp.sampling.quadratic import compute_quadratic_moments
from polyamp.sampling.tabulated import MarginTable

MAX_TERMS = 1_000_000  # checked before any array of terms is allocated
_MIN_QUADRATIC_TERMS = 2000  # from here, with most pairs present, shared fourth moments pay
_GRAM_BLOCK_CELLS = 2**25  # each block adds a whole Gram matrix, so blocks are large


@dataclass(frozen=True)
class Specification:
    """Observations, and a prior on the coefficients of the terms in ``x - origin``.

    Attributes
    ----------
    observations : Observations
    feature_names : tuple of str
    row_labels : integer array
        Each row's position in the user's data. Copies and rows of weight zero are left out.
    mixture : Mixture
    group : integer array of shape (terms,)
    intercept_variance : float
    prior_learned : bool
        Whether the prior was learned from these data.
    hierarchical : bool
    guide : FittedValues or None
        The fitted values about which `Observations.likelihood` is approximated for proposals.
    coupling : Coupling or None
        The dependence between the components of `live_terms`, by their positions there.
    """

    observations: Observations
    feature_names: tuple[str, ...]
    row_labels: Ints
    mixture: Mixture
    group: Ints
    intercept_variance: float
    prior_learned: bool
    hierarchical: bool
    guide: FittedValues | None = None
    coupling: Coupling | None = None

    @property
    def intercept_weight(self) -> float:
        """The intercept's prior is worth this many rows of zeros."""
        return self.observations.noise_variance / self.intercept_variance

    @cached_property
    def live_terms(self) -> Ints:
        """The terms that may be nonzero, which are all that the sampler sees."""
        return np.flatnonzero(self.mixture.weight[1:].any(axis=0))

    @cached_property
    def live_mixture(self) -> Mixture:
        """The prior of `live_terms`."""
        return Mixture(*(part.take(self.live_terms, axis=1) for part in self.mixture))

    @cached_property
    def block_index(self) -> Ints | None:
        """If terms are tied into blocks, each one's block. Terms that are always zero form one."""
        if not (blocks := list_blocks(self.coupling, len(self.live_terms))):
            return None
        index = np.full(len(self.group), len(blocks))
        for number, block in enumerate(blocks):
            index[self.live_terms[block]] = number
        return index

    @cached_property
    def hyperprior(self) -> GroupHyperprior | None:
        """The priors on the groups' probabilities and variances, if ``hierarchical``."""
        if not self.hierarchical:
            return None
        hyperprior = GroupHyperprior(*self.live_mixture, self.group[self.live_terms])
        if not len(hyperprior.groups):
            raise ValueError("hierarchical=True needs terms that may or may not be zero.")
        return hyperprior

    def expand_terms(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values of `live_terms` along the last axis, with zeros for the other terms."""
        if len(self.live_terms) == len(self.group):
            return values
        expanded = np.zeros((*values.shape[:-1], len(self.group)), values.dtype)
        expanded[..., self.live_terms] = values
        return expanded

    def get_coords(self) -> dict[str, Any]:
        """The labels of the dimensions of the draws."""
        basis, names = self.observations.basis, list(self.feature_names)
        coords = {"term": basis.get_term_names(names), "feature": names, "row": self.row_labels}
        if self.hyperprior:
            coords["group"] = [basis.group_names[index] for index in self.hyperprior.groups]
        if self.block_index is not None:
            coords["effect"] = np.arange(self.block_index.max() + 1)
        return coords

    def get_constant_data(self) -> Variables:
        """What the verdict needs beside the draws."""
        prior: Variables = {
            "prior_learned": ((), int(self.prior_learned)),
            "prior_variance": (("term",), np.prod(self.mixture, axis=0).sum(axis=0)),
        }
        return self.observations.get_constant_data() | prior

    def compute_moments(self, index: Ints) -> Moments:
        """The moments of the terms in ``index`` under Gaussian noise."""
        data = self.observations
        weight = data.frequency * data.precision
        basis = data.basis
        is_large = len(index) >= max(_MIN_QUADRATIC_TERMS, 0.4 * (basis.n_features + 1) ** 2)
        if is_large and type(basis) is MonomialBasis and basis.degree == 2:
            moments = compute_quadratic_moments(
                data.features, data.y, weight, basis.factors[index], self.intercept_weight
            )
            if moments is not None:
                return moments
        blocks = data.iterate_blocks(index, _GRAM_BLOCK_CELLS)
        parts = ((block, data.y[rows], weight[rows]) for rows, block in blocks)
        return compute_moments(parts, self.intercept_weight)

    def build_target(self) -> Target:
        """The posterior of `live_terms` as plain arrays."""
        if self.guide is not None:
            return self._build_density_target(self.guide)
        data, moments, latent = self.observations, self.compute_moments(self.live_terms), None
        updates: tuple[Update, ...] = ()
        if self.hyperprior:
            observation_count = data.frequency.sum() + (self.intercept_weight > 0)
            updates = self.hyperprior, NoiseHyperprior(observation_count)
        if np.isfinite(data.noise_df):
            likelihood = StudentTRows(data.y, data.frequency, data.precision, data.noise_df)
            columns = data.compute_columns(self.live_terms)
            latent = LatentModel(likelihood, columns, self.intercept_weight)
        return Target(
            moments,
            *self.live_mixture,
            data.noise_variance,
            updates,
            latent,
            coupling=self.coupling,
        )

    def _build_density_target(self, guide: FittedValues) -> Target:
        data = self.observations
        compute_log_density = partial(data.compute_log_density, noise_variance=np.ones(()))
        y, precision = fit_surrogate(compute_log_density, guide.mean, guide.variance)
        # With weights of mean 1, annealing starts from the working target's variance.
        noise = 1 / float(np.average(precision, weights=data.frequency))
        weight, columns = data.frequency * precision * noise, data.compute_columns(self.live_terms)
        step = max(_GRAM_BLOCK_CELLS // max(len(columns), 1), 1)
        parts = (slice(start, start + step) for start in range(0, len(y), step))
        blocks = ((columns[:, rows].copy().T, y[rows], weight[rows]) for rows in parts)
        moments = compute_moments(blocks, noise / self.intercept_variance)

        def compute_log_likelihood(fitted: Floats) -> float:
            return float(data.frequency @ compute_log_density(fitted))

        density = DensityModel(compute_log_likelihood, columns, y, weight, self.intercept_variance)
        if isinstance(data.likelihood, Binary):
            function = partial(data.likelihood.compute_log_density, np.ones(()))
            table = MarginTable.from_function(function, 2 * data.y - 1, data.frequency)
            density = density._replace(
                compute_log_likelihood=table.compute_log_likelihood, table=table
            )
        updates = (self.hyperprior,) if self.hyperprior else ()
        return Target(
            moments, *self.live_mixture, noise, updates, density=density, coupling=self.coupling
        )


def get_fit_result(model: Any) -> FitResult | None:
    """The result of a fitted model, which may be the result itself."""
    if hasattr(model, "estimators_") and hasattr(model, "get_fits"):
        raise ValueError("The model has several targets or classes. Pass one of its estimators_.")
    return model if isinstance(model, FitResult) else getattr(model, "fit_", None)


def specify_posterior(
    model: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    hierarchical: bool = False,
    exposure: ArrayLike | None = None,
    weight_type: str | None = None,
) -> Specification:
    """The posterior that ``model`` approximates on these data."""
    fit = get_fit_result(model)
    features, names = _convert_features(validation.encode_columns(model, X), fit)
    likelihood = None
    if fit is not None and type(fit.likelihood) not in (Gaussian, StudentT):
        likelihood = fit.likelihood
    target = validation.convert_target(_encode_classes(model, y), features)
    offset = validation.convert_exposure(exposure, features, likelihood or Gaussian())
    weight = validation.convert_weights(sample_weight, features)
    if fit is not None and likelihood is not None:
        _check_likelihood_inputs(fit, features, offset)
        likelihood.validate_target(target, weight)
    weight_type = weight_type or getattr(model, "weight_type", "auto")
    options = weight_type, bool(likelihood and likelihood.is_discrete)
    count = resolve_weights(append_column(features, offset), target, weight, *options).count
    labels = np.flatnonzero(count)
    features, imputation_variance = features[labels], np.zeros(len(labels))
    if fit is None:
        metadata = _build_fixed_metadata(model, names)
        prior, noise, df = model.prior, float(model.noise_variance), np.inf
        origin = np.zeros(len(names)) if prior.scaling is None else prior.scaling.origin
        scale = np.ones(len(names))
    else:
        metadata = TermMetadata.from_basis(fit.basis, fit.prior.scaling, fit.always_included)
        prior, noise, df = fit.prior, float(fit.noise_variance), float(fit.noise_df)
        origin, scale = fit.features.origin, fit.features.scale
    mixture = Mixture(*prior.build_mixture(metadata))
    live_terms = np.flatnonzero(mixture.weight[1:].any(axis=0))
    coupling = prior.build_sampler_coupling(metadata.select_terms(live_terms))
    if coupling and hierarchical:
        name = type(prior).__name__
        raise ValueError(f"hierarchical=True needs independent terms, and {name} couples them.")
    if not noise > 0:
        raise ValueError(f"The reference needs a positive noise variance, not {noise}.")
    if np.isnan(features).any():
        if fit is None:
            raise ValueError("X has missing values. Fit the model first, so that it imputes them.")
        features, imputation_variance = impute_rows(fit, features)
    rows = features - origin, target[labels], count[labels], noise / (noise + imputation_variance)
    offset = np.zeros(len(labels)) if offset is None else offset[labels]
    return Specification(
        Observations(metadata.basis, origin, scale, *rows, noise, df, offset, likelihood),
        names,
        labels,
        mixture,
        metadata.group,
        prior.intercept_variance,
        fit is not None and fit.prior_learned,
        hierarchical,
        compute_fitted_values(fit, features) if fit and likelihood else None,
        coupling,
    )


def _encode_classes(model: Any, y: ArrayLike) -> Any:
    """A classifier's labels as 0 and 1, and any other model's target as it is."""
    if not hasattr(model, "classes_"):
        return y
    if len(model.classes_) > 2:
        raise ValueError(
            f"The reference takes two classes, not {len(model.classes_)}. Pass one of "
            "model.estimators_, with the target y == model.classes_[index]."
        )
    if not np.isin(y, model.classes_).all():
        raise ValueError(f"y holds labels other than the model's, {model.classes_.tolist()}.")
    return 1.0 * (np.asarray(y) == model.classes_[1])


def _check_likelihood_inputs(fit: FitResult, features: Floats, offset: Floats | None) -> None:
    if np.isnan(features).any():
        name = type(fit.likelihood).__name__
        raise ValueError(f"The reference takes no missing values under the {name} likelihood.")
    if fit.has_exposure and offset is None:
        raise ValueError("The model was fitted with an exposure. Pass it to the reference too.")


def _build_fixed_metadata(model: Any, names: tuple[str, ...]) -> TermMetadata:
    """The terms of a model that was not fitted, and so must fix everything itself."""
    if not (
        isinstance(getattr(model, "prior", None), Prior)
        and isinstance(getattr(model, "noise_variance", None), Real)
        and isinstance(model.degree, Integral)
        and model.noise == "gaussian"
        and (model.basis == "monomial" or isinstance(model.basis, MonomialBasis))
    ):
        raise ValueError(
            "The reference needs a fitted model, or an AMPRegressor with monomials of a fixed "
            "degree, a fixed prior and a fixed variance of Gaussian noise. Call fit first."
        )
    basis = MonomialBasis(0, int(model.degree), model.interaction_only)
    basis = (basis if isinstance(model.basis, str) else model.basis).for_features(names)
    if basis.term_count > MAX_TERMS:
        raise TooLargeError(
            f"The model has {basis.term_count:,} terms; the reference takes at most {MAX_TERMS:,}."
        )
    keep_terms = None if model.keep_terms is None else np.atleast_1d(model.keep_terms).tolist()
    is_kept = find_kept_terms(basis, names, keep_terms)
    return TermMetadata.from_basis(basis, model.prior.scaling, is_kept)


def _convert_features(X: Any, fit: FitResult | None) -> tuple[Floats, tuple[str, ...]]:
    """The features in memory, and their names. A table's columns are matched by name."""
    labels = list(getattr(X, "columns", ()))
    if fit is not None and labels and all(isinstance(label, str) for label in labels):
        missing = [name for name in fit.features.names if name not in labels]
        if not missing:
            X = X[list(fit.features.names)]
        elif list(fit.features.names) != validation.resolve_names((), fit.basis.n_features):
            raise ValueError(f"X lacks columns that the model was fitted on: {missing}.")
    values = np.asarray(validation.convert_features(X))
    names = validation.resolve_names(labels, values.shape[1]) if fit is None else fit.features.names
    if values.shape[1] != len(names):
        raise ValueError(f"X has {values.shape[1]} features, but the model has {len(names)}.")
    return values, tuple(names)
