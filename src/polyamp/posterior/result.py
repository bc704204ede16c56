"""A fit as one record of plain arrays. Prediction, saving and the reference all read it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from polyamp.arrays import Flags, Floats, Ints
from polyamp.bases import Basis, MonomialBasis
from polyamp.errors import NotPolynomialError
from polyamp.likelihoods import Likelihood
from polyamp.posterior.covariance import PosteriorCovariance
from polyamp.preprocessing.features import Features
from polyamp.priors import Mixture, Prior, TermMetadata
from polyamp.schema import RecordSchema


@dataclass(frozen=True)
class Contributions:
    """What a fit's description needs from the training rows.

    Attributes
    ----------
    importances : array of shape (features,)
    min_term_size : float
        The equation omits improbable terms whose standard deviation is below this.
    uncertain_terms : integer array
        The most probable terms that are not certain, in that order.
    term_correlation : array of shape (uncertain terms, uncertain terms)
        The absolute correlations of their columns; zero where too weak for a credible set.
    """

    schema = RecordSchema(
        "Contributions", "importances", "min_term_size", "uncertain_terms", "term_correlation"
    )

    importances: Floats
    min_term_size: float
    uncertain_terms: Ints
    term_correlation: Floats


@dataclass(frozen=True)
class FitResult:
    """Everything that a fit found. Arrays have shape (terms,) unless said.

    Attributes
    ----------
    basis : Basis
    features : Features
    coef, intercept : array and float
        The posterior mean of the polynomial in ``x - origin``, in the user's units.
    coef_std, inclusion : arrays
        Posterior standard deviations and inclusion probabilities in that basis.
    always_included : boolean array
        The terms that have no spike.
    representative_index : integer array
        The first of the terms that are interchangeable with each; mostly the term itself.
    prior : Prior
        A learned prior has a ``scaling``.
    prior_learned, noise_learned : bool
    likelihood : Likelihood
    covariance : PosteriorCovariance
    max_predictive_variance : float
        A row whose fitted value has a larger variance has high leverage. May be infinite.
    interval_scale : array of shape (2, levels)
        At the levels in the first row, intervals are scaled by the second. May be empty.
    noise_scale : array of shape (2, bins)
        At the predictions in the first row, the noise's deviation is scaled by the second. May be
        empty.
    row_weight : array of shape (rows,)
        Each training row's Student-t weight. Empty for Gaussian noise.
    degree_scores : array of shape (degrees tried, 3)
        Degree, leave-one-out MSE, and the standard error of its gap to the best. Empty unless
        the degree was chosen.
    solver : str
    converged : bool
    n_iter : int
    status : str
        A value of `Status`. Empty in files of version 1.
    weight_type : {"frequency", "relative"}
        How weights and repeated rows were counted.
    target_name : str
    target_type : {"binary", "count", ""}
        What the training target's values looked like, whatever the likelihood.
    has_exposure : bool
        Whether the training counts had an exposure.
    support_draws : uint8 array of shape (draws / 8, terms)
        Which terms are nonzero in each Gibbs draw, one bit a draw. Empty if none were made.
    contributions : Contributions or None
        None until `get_contributions` has computed them.
    """

    schema = RecordSchema(
        "Fit",
        "features",
        "coef",
        "intercept",
        "coef_std",
        "inclusion",
        "prior",
        "prior_learned",
        "noise_learned",
        "likelihood",
        "noise_scale",
        "contributions",
        "support_draws",
        "target_name",
        "row_weight",
        "degree_scores",
        "solver",
        "converged",
        "n_iter",
        "status",
        "weight_type",
        "target_type",
        "has_exposure",
        terms="basis",
        kept="always_included",
        twin="representative_index",
        uncertainty="covariance",
        hold="max_predictive_variance",
        widening="interval_scale",
    )

    basis: Basis
    features: Features
    coef: Floats
    intercept: float
    coef_std: Floats
    inclusion: Floats
    always_included: Flags
    representative_index: Ints
    prior: Prior
    prior_learned: bool
    noise_learned: bool
    likelihood: Likelihood
    covariance: PosteriorCovariance
    solver: str
    converged: bool
    n_iter: int
    status: str = ""
    weight_type: str = "frequency"
    target_name: str = "y"
    target_type: str = ""
    has_exposure: bool = False
    max_predictive_variance: float = np.inf
    interval_scale: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    noise_scale: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    row_weight: Floats = field(default_factory=lambda: np.zeros(0))
    degree_scores: Floats = field(default_factory=lambda: np.zeros((0, 3)))
    support_draws: Ints = field(default_factory=lambda: np.zeros((0, 0), np.uint8))
    contributions: Contributions | None = None

    @property
    def noise_variance(self) -> float:
        """The squared scale of additive noise, and else the variance of a site of precision 1."""
        return getattr(self.likelihood, "variance", 1.0)

    @property
    def noise_df(self) -> float:
        """The degrees of freedom of Student-t noise, and else infinity."""
        return getattr(self.likelihood, "df", np.inf)

    @property
    def degree(self) -> int | None:
        """The degree of the basis, if it has one."""
        return getattr(self.basis, "degree", None)

    @cached_property
    def standardized_coef(self) -> Floats:
        """The coefficients of the basis's columns."""
        return self.coef * self.basis.get_term_scale(self.features.scale)

    def evaluate_function(self, Z: Floats) -> Floats:
        """The posterior mean of the fitted value at standardized rows."""
        return self.basis.evaluate_function(Z, self.standardized_coef) + self.intercept

    def get_monomials(self, attribute: str) -> MonomialBasis:
        """The basis, for an ``attribute`` that only a polynomial in monomials has."""
        if not isinstance(self.basis, MonomialBasis):
            raise NotPolynomialError(
                f"{attribute} needs basis='monomial', and this model has a "
                f"{type(self.basis).__name__}. Use summary() or polyamp.inspection."
            )
        return self.basis

    def build_mixture(self) -> Mixture:
        """Every term's prior on ``coef``. A dropped term has all its weight on the spike."""
        return self.prior.build_mixture(
            TermMetadata.from_basis(self.basis, self.prior.scaling, self.always_included)
        )

    def compute_raw_coef(self) -> tuple[Floats, float]:
        """The coefficients and intercept of the raw monomials."""
        coef, intercept = self.get_monomials("coef_").to_raw(
            self.coef, np.asarray(self.intercept), self.features.origin
        )
        return coef, float(intercept)
