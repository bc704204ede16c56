"""The compared estimators. To add one, write a file and give it a line here."""

from collections.abc import Mapping
from typing import Any

from polyamp.study.methods.base import Method
from polyamp.study.methods.bayesian import Bayesian
from polyamp.study.methods.boosting import Boosting
from polyamp.study.methods.external import External
from polyamp.study.methods.lasso import GroupedLasso, Lasso
from polyamp.study.methods.least_squares import LeastSquares
from polyamp.study.methods.oracle import Oracle
from polyamp.study.methods.reference import Exact, Mcmc
from polyamp.study.methods.ridge import Ridge
from polyamp.study.methods.soft_threshold import Thresholding
from polyamp.study.validation import is_import_path, suggest_or_list

METHODS: dict[str, Method] = {
    "amp": Bayesian(solver="amp"),
    "vamp": Bayesian(solver="vamp"),
    "swamp": Bayesian(solver="swamp"),
    "ep": Bayesian(solver="ep"),
    "empirical_bayes": Bayesian(prior="spike_slab"),
    "heredity": Bayesian(prior="heredity"),
    "mixture": Bayesian(prior="mixture"),
    "laplace": Bayesian(prior="laplace"),
    "student_t": Bayesian(prior="spike_slab", noise="student_t"),
    "auto_degree": Bayesian(prior="spike_slab", degree="auto"),
    "auto_basis": Bayesian(prior="spike_slab", basis="auto"),
    "soft_threshold": Thresholding(),
    "mcmc": Mcmc(),
    "exact": Exact(),
    "lasso": Lasso(),
    "grouped_lasso": GroupedLasso(),
    "least_squares": LeastSquares(),
    "oracle": Oracle(),
    "ridge": Ridge(),
    "linear": LeastSquares(degree=1),
    "boosting": Boosting(),
}


def is_external(entry: Any) -> bool:
    """Whether an entry of a study's ``estimators`` is a user's regressor or its import path."""
    if isinstance(entry, Mapping):
        return "estimator" in entry
    return is_import_path(entry) or hasattr(entry, "fit")


def parse_method(entry: Any) -> Method:
    """The method for one entry of a study's ``estimators``.

    That is a name, a regressor or its import path, or a table with ``name`` or ``estimator``.
    """
    if isinstance(entry, Method):
        return entry
    if is_external(entry):
        return External(**(entry if isinstance(entry, Mapping) else {"estimator": entry}))
    options = entry if isinstance(entry, Mapping) else {"name": entry}
    if "name" not in options:
        raise ValueError(f'{dict(options)} needs a name, as in {{name = "amp", damping = 0.5}}.')
    name = options["name"]
    if not isinstance(name, str) or name not in METHODS:
        raise ValueError(f"{name!r} is not an estimator. {suggest_or_list(name, METHODS)}")
    try:
        return METHODS[name].replace(**options)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


__all__ = ["METHODS", "Method", "is_external", "parse_method"]
