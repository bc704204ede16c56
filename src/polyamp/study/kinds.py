"""The keys and the defaults of each kind of problem in a study."""

_ROWS = ("n_samples", "measurement_rate", "n_features")
ADDITIVE_KEYS = ("noise_variance", "outlier_fraction", "outlier_size")
_NOISE = ("features", "correlation", *ADDITIVE_KEYS)
# For each kind of problem: the settings that may be lists, in the order of their dimensions.
SWEEP_KEYS = {
    "polynomial": (
        *_ROWS,
        "degree",
        "true_degree",
        "coefficient_df",
        "run_length",
        *_NOISE,
        "missing_fraction",
    ),
    "sinusoids": (*_ROWS, "degree", *_NOISE, "missing_fraction"),
    "surrogate": ("function", "n_samples", "degree", "noise_variance", "missing_fraction"),
    "table": ("degree", "missing_fraction"),
    "custom": ("degree",),
}
OTHER_KEYS = {
    "polynomial": ("n_test", "paths", "prior", "noise"),
    "sinusoids": ("n_test", "paths"),
    "surrogate": ("n_test",),
    "table": ("table", "target", "reader", "groups", "time", "noise"),
    "custom": ("paths", "parameters", "noise"),
}
SHARED_KEYS = {
    "title",
    "problem",
    "basis",
    "interaction_only",
    "realizations",
    "seed",
    "estimators",
}
# Of the results' dimensions and variables, those that a generator's parameter may well be called.
RESERVED_NAMES = {"degree", "estimator", "realization", "term", "group", "iteration", "kind"}
RESERVED_NAMES |= {
    "n_terms",
    "n_test",
    "n_iter",
    "coef",
    "solver",
    "status",
    "coverage",
    "seconds",
}
DEFAULT_ESTIMATORS = {
    "polynomial": ["amp", "vamp", "empirical_bayes", "mcmc", "lasso", "least_squares", "oracle"],
    "sinusoids": ["empirical_bayes", "heredity", "lasso", "least_squares"],
    "surrogate": ["empirical_bayes", "lasso", "boosting"],
    "table": [
        "empirical_bayes",
        "mcmc",
        "lasso",
        "least_squares",
        "ridge",
        "linear",
        "boosting",
        "auto_basis",
    ],
    "custom": ["empirical_bayes", "lasso", "least_squares", "ridge", "boosting"],
}
# Its noise is below round-off: a study's noise_variance is positive.
SURROGATE_DEFAULTS = {
    "basis": "orthogonal",
    "degree": "auto",
    "n_samples": 200,
    "noise_variance": 1e-30,
}
