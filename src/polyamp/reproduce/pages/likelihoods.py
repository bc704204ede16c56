"""Pages on classes, counts and nonlinear measurements."""

import xarray as xr

from polyamp.report.blocks import Block, Text
from polyamp.reproduce.loader import StudyLoader
from polyamp.reproduce.tables import compute_ratio, get_score, present_results

_BASELINES = (
    "LASSO and ridge are L1 and L2 generalised linear models on the quadratic expansion, with a "
    "cross-validated penalty. AMP is GAMP under the true prior, and Empirical Bayes learns it. "
    "State evolution assumes the prior's mean signal variance, from which a draw with so few "
    "features can be far."
)


def build_classes(loader: StudyLoader) -> list[Block]:
    """Log loss against the baselines, and GAMP's error against state evolution."""
    results = loader.run_study("classes")
    introduction = Text(f"Labels are the sign of a sparse quadratic plus noise. {_BASELINES}")
    return [introduction, *present_results(results, _compare_scores(results, "log_loss"))]


def build_counts(loader: StudyLoader) -> list[Block]:
    """Deviance on overdispersed counts, under the right likelihood and under quasi-Poisson."""
    results = loader.run_study("counts")
    introduction = Text(
        "Counts are negative binomial of shape 1, and the log of their mean is a sparse quadratic. "
        f'{_BASELINES} Quasi-Poisson is Empirical Bayes with noise="poisson".'
    )
    rows = _compare_scores(results, "deviance")
    rows["Empirical Bayes: coverage of 90% intervals"] = get_score(
        results, "empirical_bayes", name="coverage"
    )
    return [introduction, *present_results(results, rows)]


def build_response(loader: StudyLoader) -> list[Block]:
    """Recovery through a nonlinearity that is known or learned."""
    results = loader.run_study("response")
    introduction = Text(
        "A signal with 1,000 unknowns, a tenth of them nonzero, is measured as tanh(1.5 z) plus "
        "noise of standard deviation 0.02. AMP has the true prior, response and noise. The other "
        "Bayesian fits learn the prior and the noise. Test MSE is against the noise-free response."
    )
    rows = {
        f"{label} over LASSO": compute_ratio(results, label, "lasso")
        for label in ("Known response", "Learned response")
    }
    rows["AMP's coefficient MSE over state evolution's"] = get_score(
        results, "amp", name="coef_mse"
    ) / get_score(results, "amp", name="predicted_coef_mse")
    return [introduction, *present_results(results, rows)]


def _compare_scores(results: xr.Dataset, name: str) -> dict[str, xr.DataArray]:
    baselines = [get_score(results, label, name=name) for label in ("lasso", "ridge")]
    best = xr.concat(baselines, "baseline").min("baseline")
    return {
        "Empirical Bayes over the better of LASSO and ridge": (
            get_score(results, "empirical_bayes", name=name) / best
        ),
        "AMP's error of the fitted value over state evolution's": (
            get_score(results, "amp") / get_score(results, "amp", name="predicted_function_mse")
        ),
    }
