"""The base class of polyamp's scikit-learn estimators."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from polyamp.arrays import Floats, append_column, map_row_blocks
from polyamp.posterior.contributions import get_contributions
from polyamp.posterior.equation import format_equation
from polyamp.posterior.result import FitResult
from polyamp.posterior.status import Status
from polyamp.posterior.summary import list_notes, summarize_terms
from polyamp.preprocessing import validation
from polyamp.preprocessing.encoding.records import Encoding
from polyamp.preprocessing.weights import resolve_weights

if TYPE_CHECKING:
    import pandas as pd

    from polyamp.fitting.progress import Callback
    from polyamp.fitting.settings import Settings


class AMPEstimator(BaseEstimator):
    """What `AMPRegressor` and `AMPClassifier` share: the steps of a fit, and its description."""

    extrapolation: str
    random_state: Any
    weight_type: str

    def build_settings(self) -> Settings:
        """The parameters, validated. Raises a ValueError that names an invalid one."""
        from polyamp.fitting.settings import Settings  # loads Numba, which predict can skip

        seed = self.random_state
        if not isinstance(seed, int) or seed < 0:
            seed = int(check_random_state(seed).randint(2**31 - 1))
        given: dict[str, Any] = vars(self) | self._get_noise_settings() | {"random_state": seed}
        return Settings(**{part.name: given[part.name] for part in fields(Settings)})

    @classmethod
    def from_fit(
        cls,
        fit: FitResult,
        params: Mapping[str, Any],
        named: bool,
        encoding: Encoding | None = None,
    ) -> Self:
        """A fitted estimator from its record. ``named`` says that it was fitted on a frame."""
        model = cls(**params)
        names = (encoding and encoding.input_names) or fit.features.names
        model.n_features_in_, model.encoding_ = len(names), encoding
        if named:
            model.feature_names_in_ = np.array(names, dtype=object)
        model._set_fit(fit)
        return model

    def get_fits(self) -> list[FitResult]:
        """The records of all the fits that the model consists of."""
        return [model.fit_ for model in self._get_models()]

    def summary(self, top: int | None = None, level: float = 0.9) -> pd.DataFrame:
        """A table of the terms in ``x - origin_``, the most probable first.

        Beside each term's posterior moments stand its credible interval at ``level``, its prior
        probability, and the Bayes factor by which the data multiply its odds.
        With several targets or classes, the table is indexed by those too.
        """
        import pandas as pd

        tables = [summarize_terms(fit, top, level) for fit in self.get_fits()]
        name, labels = self._get_model_labels()
        return pd.concat(tables, keys=labels, names=[name]) if tables[1:] else tables[0]

    def equation(
        self, target: str = "y", digits: int | None = None, max_terms: int | None = 30
    ) -> str:
        """The polynomial as text, with the coefficients of `summary`.

        It omits improbable terms that together change it by under a tenth of the noise's standard
        deviation. By default each number has four digits, or as many more as the noise calls for.
        """
        return format_equation(self._get_fit(), target, digits, max_terms)

    def notes(self) -> list[str]:
        """Sentences that name encoded, omitted and constant columns, and interchangeable terms."""
        notes = list(dict.fromkeys(note for fit in self.get_fits() for note in list_notes(fit)))
        return [*self.encoding_.notes, *notes] if self.encoding_ else notes

    @cached_property
    def terms_(self) -> list[str]:
        """The terms' unique names."""
        fit = max(self.get_fits(), key=lambda fit: len(fit.basis))
        return fit.basis.get_term_names(fit.features.names)

    @cached_property
    def coef_(self) -> Floats:
        """The coefficients of the raw monomials."""
        return stack_terms([fit.compute_raw_coef()[0] for fit in self.get_fits()])

    @cached_property
    def intercept_(self) -> Any:
        """The intercept of the raw monomials."""
        values = [fit.compute_raw_coef()[1] for fit in self.get_fits()]
        return np.array(values) if values[1:] else values[0]

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's Shapley share of the fitted function's variance on the training rows."""
        importances = np.mean([get_contributions(fit).importances for fit in self.get_fits()], 0)
        if self.encoding_ is None or not self.encoding_.input_names:
            return importances
        slices = self.encoding_.feature_slices  # A column has the sum over its indicators.
        names = self.encoding_.input_names
        return np.array([importances[slices.get(name, slice(0))].sum() for name in names])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_") or hasattr(self, "estimators_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _get_noise_settings(self) -> dict[str, Any]:
        """The fields of `Settings` that are not parameters of this estimator."""
        return {}

    def _start_fit(self, X: Any) -> tuple[Any, Settings]:
        """The validated features and settings."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)  # a failed fit must not leave the last one in place
        settings = self.build_settings()
        return validation.validate_features(self, X, reset=True), settings

    def _fit_target(
        self,
        X: Any,
        y: Floats,
        name: str | None,
        weight: Floats,
        settings: Settings,
        callback: Callback | None,
        offset: Floats | None = None,
    ) -> FitResult:
        """Fit one validated target. Warns if the solver does not converge."""
        from polyamp.fitting.pipeline import fit_model

        likelihood = settings.build_likelihood()
        likelihood.validate_target(y, weight)
        weights = resolve_weights(
            append_column(X, offset), y, weight, self.weight_type, likelihood.is_discrete
        )
        names = validation.get_feature_names(self)
        fit = fit_model(X, y, weights.count, names, settings, callback, offset)
        if not fit.converged:
            message = Status(fit.status).describe_failure(fit.n_iter)
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return replace(
            fit,
            weight_type=weights.weight_type,
            row_weight=weights.restore_copies(fit.row_weight),
            target_name=name or "y",
            target_type=validation.infer_target_type(y),
            has_exposure=offset is not None,
        )

    def _set_fit(self, fit: FitResult) -> None:
        self.fit_ = fit
        self.origin_ = fit.features.origin
        self.centered_coef_, self.centered_intercept_ = fit.coef, fit.intercept
        self.centered_coef_std_, self.inclusion_probability_ = fit.coef_std, fit.inclusion
        self.prior_, self.degree_ = fit.prior, fit.degree
        self.noise_variance_, self.noise_df_ = fit.noise_variance, fit.noise_df
        self.solver_, self.converged_, self.n_iter_ = fit.solver, fit.converged, fit.n_iter
        self.weight_type_, self.likelihood_ = fit.weight_type, fit.likelihood
        if len(fit.row_weight):
            self.row_weight_ = fit.row_weight
        if len(fit.degree_scores):
            self.degree_scores_ = {int(row[0]): float(row[1]) for row in fit.degree_scores}

    def _get_models(self) -> list[Self]:
        """The models of one fit each that this one consists of."""
        check_is_fitted(self)
        return getattr(self, "estimators_", [self])

    def _get_model_labels(self) -> tuple[str, Sequence[Any]]:
        """What those models are of, and the label of each."""
        return "target", [fit.target_name for fit in self.get_fits()]

    def _get_fit(self) -> FitResult:
        if len(self._get_models()) > 1:
            raise ValueError("This model has several targets. Use one of model.estimators_.")
        return self.fit_

    def _map_rows(
        self,
        X: Any,
        function: Callable[..., Floats],
        width: int | None = None,
        exposure: Any = None,
    ) -> Any:
        """``function(fit, rows, hold, offset)`` on an array, or lazily on a Dask array's blocks."""
        if len(models := self._get_models()) > 1:
            return np.stack([model._map_rows(X, function, width, exposure) for model in models], 1)
        fit = self._get_fit()
        function = partial(function, fit, hold=self.extrapolation != "polynomial")
        X = validation.validate_features(self, X, reset=False)
        if exposure is not None:
            X = append_column(X, validation.convert_exposure(exposure, X, fit.likelihood))
            function = partial(_split_offset, function)
        return map_row_blocks(function, X, width)


def stack_terms(rows: list[Floats]) -> Floats:
    """One array as it is, or several as rows. The terms of a lower degree come first."""
    size = max(map(len, rows))
    return np.array([np.pad(row, (0, size - len(row))) for row in rows]) if rows[1:] else rows[0]


def _split_offset(function: Callable[..., Floats], rows: Floats) -> Floats:
    return function(rows[:, :-1], offset=rows[:, -1])
