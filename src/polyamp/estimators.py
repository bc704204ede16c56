"""`AMPRegressor`."""

from collections.abc import Callable, Collection, Sequence
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from polyamp.arrays import Floats
from polyamp.base_estimator import AMPEstimator, stack_terms
from polyamp.bases import Basis
from polyamp.likelihoods import Likelihood
from polyamp.posterior.equation import format_equation
from polyamp.posterior.prediction import predict_distribution, predict_mean
from polyamp.posterior.result import FitResult
from polyamp.preprocessing import validation
from polyamp.priors import Prior

# With several targets, each of these has a leading axis over them.
_FIT_ATTRIBUTES = (
    *("origin_", "centered_coef_", "centered_coef_std_", "centered_intercept_"),
    *("inclusion_probability_", "prior_", "likelihood_", "noise_variance_", "noise_df_"),
    *("degree_", "solver_", "weight_type_"),
)


class AMPRegressor(RegressorMixin, AMPEstimator):
    """Sparse Bayesian polynomial regression by approximate message passing.

    Parameters
    ----------
    degree : int or "auto", default=2
        "auto" raises the degree, up to 12, while predictions of held-out rows improve.
    interaction_only : bool, default=False
        Leave out powers, which gives the multilinear model.
    basis : str or a basis object, default="monomial"
        A name in `polyamp.bases.BASES`. "auto" is the most accurate: "kernel", unless a polynomial
        predicts held-out rows better. Those two ignore ``degree``.
    origin : {"auto", "mean", "zero"}, default="auto"
        The point about which the model is sparse. "zero" gives sparsity in the raw monomials.
    solver : {"auto", "amp", "vamp", "swamp", "ep", "mcmc"}, default="auto"
        "auto" is sound on any table: it checks EP by Gibbs sampling, and keeps the sampled
        posterior where they differ. "amp", "vamp" and "swamp" need nearly independent features.
    prior : str or a prior object, default="spike_slab"
        "spike_slab", "heredity", "mixture", "laplace", "decay", or "markov" for ordered features.
        A named prior is learned from the data. An object is taken as it is.
    noise : str or a likelihood object, default="gaussian"
        "student_t" is robust to outliers in the target. "poisson" and "negative_binomial" are for
        counts, and the polynomial is then the log of the rate.
    noise_variance : float, optional
        Learned when not given. For Student-t noise it is the squared scale.
    keep_terms : list of str, optional
        Names from ``terms_`` that have no spike, and so are always in the model.
    extrapolation : {"hold", "polynomial"}, default="hold"
        At a high-leverage row, "hold" continues only the trend that the data support.
    max_iter : int, optional
    tol : float, optional
        Stop when a step is below this share of the posterior standard deviation (0.02).
    damping : float, optional
        The largest share of a step that is taken. The solver lowers it when it must.
    random_state : int, RandomState or None, default=0
        Seeds the Gibbs chains, VAMP's probe and SwAMP's order.
    weight_type : {"auto", "frequency", "relative"}, default="auto"
        "frequency" counts a row once for each unit of weight and each copy. "relative" merges
        exact copies and ignores the weights' scale. "auto" takes a table of discrete features and
        targets as frequencies, and any other as relative.

    Attributes
    ----------
    coef_, intercept_ : array of shape (terms,), and float
        Of the raw monomials, in the order of ``PolynomialFeatures(include_bias=False)``.
    origin_ : array of shape (features,)
    centered_coef_, centered_coef_std_, inclusion_probability_ : arrays of shape (terms,)
        The posterior of the polynomial in ``x - origin_``.
    centered_intercept_ : float
    prior_ : prior object
    noise_variance_, noise_df_ : float
    likelihood_ : likelihood object
        With its learned parameters, such as the dispersion of counts.
    row_weight_ : array of shape (rows,)
        With Student-t noise: near 1 for ordinary rows, near 0 for outliers. After a fit of a
        Dask array it is a Dask array, which `save` leaves out.
    degree_ : int
    degree_scores_ : dict
        With ``degree="auto"``: the leave-one-out MSE of each degree that was tried.
    weight_type_ : {"frequency", "relative"}
    solver_ : str
    converged_ : bool
    n_iter_ : int
    encoding_ : Encoding or None
        How text, categorical and date columns became features. None if all were numeric.
    fit_ : FitResult
        The record that all of these come from.
    estimators_ : list of AMPRegressor
        With several targets, in place of ``fit_``: the model of each. The attributes above then
        have a leading axis over targets, but ``converged_`` and ``n_iter_`` are the worst.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 5))
    >>> AMPRegressor().fit(X, 1 + 2 * X[:, 0] * X[:, 1]).equation()
    'y = 1 + 2*x0*x1'
    """

    def __init__(
        self,
        degree: int | str = 2,
        *,
        interaction_only: bool = False,
        basis: str | Basis = "monomial",
        origin: str = "auto",
        solver: str = "auto",
        prior: str | Prior = "spike_slab",
        noise: str | Likelihood = "gaussian",
        noise_variance: float | None = None,
        keep_terms: Collection[str] | None = None,
        extrapolation: str = "hold",
        max_iter: int | None = None,
        tol: float | None = None,
        damping: float | None = None,
        random_state: Any = 0,
        weight_type: str = "auto",
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.basis = basis
        self.origin = origin
        self.solver = solver
        self.prior = prior
        self.noise = noise
        self.noise_variance = noise_variance
        self.keep_terms = keep_terms
        self.extrapolation = extrapolation
        self.max_iter = max_iter
        self.tol = tol
        self.damping = damping
        self.random_state = random_state
        self.weight_type = weight_type

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        on_iteration: Callable[[Floats, float], object] | None = None,
        *,
        exposure: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, data frame or Dask array of shape (rows, features)
            NaN marks a missing value. A frame may have text, categorical and date columns.
        y : array of shape (rows,) or (rows, targets)
            Each target gets a fit of its own.
        sample_weight : array of shape (rows,), optional
            A weight of 2 equals a repeated row. See ``weight_type``.
        on_iteration : callable, optional
            Gets the raw coefficients and the intercept after each iteration.
        exposure : array of shape (rows,), optional
            For counts: each row's time, area or population at risk, which multiplies its rate.

        Raises
        ------
        DivergenceError
            If the predictions diverge or never settle.
        """
        X, settings = self._start_fit(X)
        targets = validation.convert_targets(y, X)
        weight = validation.convert_weights(sample_weight, X)
        offset = validation.convert_exposure(exposure, X, settings.build_likelihood())
        fits = [
            self._fit_target(X, target, name, weight, settings, on_iteration, offset)
            for name, target in targets
        ]
        return self.set_target_fits(fits)

    def set_target_fits(self, fits: Sequence[FitResult]) -> Self:
        """Make this the model of one fit for each target."""
        if len(fits) == 1:
            self._set_fit(fits[0])
            return self
        self.estimators_ = [copy(self).set_target_fits([fit]) for fit in fits]
        for name in ("fit_", "row_weight_", "degree_scores_"):
            self.__dict__.pop(name, None)
        for name in _FIT_ATTRIBUTES:
            values = [getattr(model, name) for model in self.estimators_]
            is_array = isinstance(values[0], np.ndarray)
            setattr(self, name, stack_terms(values) if is_array else np.array(values))
        self.n_iter_ = max(fit.n_iter for fit in fits)
        self.converged_ = all(fit.converged for fit in fits)
        return self

    def equation(
        self, target: str = "y", digits: int | None = None, max_terms: int | None = 30
    ) -> str:
        """As `AMPEstimator.equation`. Several targets have a line each, under their own names."""
        fits = self.get_fits()
        names = [fit.target_name for fit in fits] if fits[1:] else [target]
        lines = (
            format_equation(*pair, digits, max_terms) for pair in zip(fits, names, strict=True)
        )
        return "\n".join(lines)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def predict(self, X: Any, return_std: bool = False, *, exposure: Any = None) -> Any:
        """The posterior mean at each row, and on request its standard deviation with the noise.

        For counts it is the expected count at ``exposure``, which is 1 by default.
        """
        if not return_std:
            return self._map_rows(X, predict_mean, exposure=exposure)
        both = self._map_rows(X, _predict_mean_and_std, width=2, exposure=exposure)
        return both[..., 0], both[..., 1]

    def predict_interval(self, X: Any, level: float = 0.9, *, exposure: Any = None) -> Any:
        """Intervals that hold new targets with probability ``level``.

        The shape is (rows, 2), or with several targets (rows, targets, 2).
        """
        return self._map_rows(
            X, partial(_predict_interval, level=level), width=2, exposure=exposure
        )


def _predict_mean_and_std(fit: FitResult, X: Floats, hold: bool, offset: Any = 0.0) -> Floats:
    distribution = predict_distribution(fit, X, hold, offset)
    return np.column_stack([distribution.mean, distribution.std])


def _predict_interval(
    fit: FitResult, X: Floats, hold: bool, level: float, offset: Any = 0.0
) -> Floats:
    return predict_distribution(fit, X, hold, offset).compute_interval(level)
