"""Pages on what the paper does not have: other priors, noise, degrees and missing values."""

from polyamp.report import scores
from polyamp.report.blocks import Block, Table, Text
from polyamp.reproduce.loader import StudyLoader
from polyamp.reproduce.pages.errors import get_published_errors, index_by_rate
from polyamp.reproduce.tables import compute_ratio, get_score, present_results

DEFAULT = "empirical_bayes"


def build_heredity(loader: StudyLoader) -> list[Block]:
    """Against LASSO and the default prior, on the sinusoids and on the paper's problem."""
    results = index_by_rate(loader.run_study("sinusoids"))
    results = results.drop_sel(estimator="least_squares", errors="ignore")
    published = get_published_errors(results)
    ratios = {
        "Heredity over LASSO": compute_ratio(results, "heredity", "lasso", median=True),
        "Paper: Empirical Bayes over LASSO": published[DEFAULT] / published["lasso"],
        "Heredity over Empirical Bayes": compute_ratio(results, "heredity", DEFAULT, median=True),
    }
    introduction = Text(
        "Each feature has a learned scale, and a term's slab variance is the product of its "
        "features' scales. This is the block denoiser that the paper's discussion proposes. "
        "Empirical Bayes is the default prior, a learned spike and slab. On the sinusoids:"
    )
    sinusoids = present_results(results, ratios, median=True)
    return [introduction, *sinusoids, *_present_cost(loader, "heredity")]


def build_mixture(loader: StudyLoader) -> list[Block]:
    """Against the default prior, on Student-t coefficients and on the paper's problem."""
    results = loader.run_study("heavy_tails")
    error = results["function_mse"]
    is_better = error.sel(estimator="mixture") < error.sel(estimator=DEFAULT)
    rows = {
        "Mixture over Empirical Bayes": compute_ratio(results, "mixture", DEFAULT),
        "Fraction of realizations where the mixture is better": is_better.mean("realization"),
    }
    introduction = Text(
        "The mixture prior against the default, a learned spike and slab, when the nonzero "
        f"coefficients are Student-t with {results['coefficient_df'].item():g} degrees of freedom."
    )
    return [introduction, *present_results(results, rows), *_present_cost(loader, "mixture")]


def build_markov(loader: StudyLoader) -> list[Block]:
    """Against the independent prior, as the runs of nonzero coefficients lengthen."""
    results, markov = loader.run_study("markov"), "Markov prior"
    rows = {
        f"{markov} over Empirical Bayes": compute_ratio(results, markov, DEFAULT),
        "The same, of medians": compute_ratio(results, markov, DEFAULT, median=True),
    }
    introduction = Text(
        f"A linear model with {results['n_features'].item():,} ordered features and "
        f"{results['n_samples'].item():,} rows, whose nonzero coefficients come in runs. Both "
        "priors are learned. At run length 1 the support is independent."
    )
    return [introduction, *present_results(results, rows)]


def _present_cost(loader: StudyLoader, prior: str) -> list[Block]:
    results = loader.run_study("priors")
    ratio = {f"{prior.capitalize()} over Empirical Bayes": compute_ratio(results, prior, DEFAULT)}
    introduction = Text("On the paper's problem, where the default prior is correctly specified:")
    return [introduction, *present_results(results, ratio)]


def build_degree(loader: StudyLoader) -> list[Block]:
    """How often each method chooses the planted degree, and its error."""
    results = loader.run_study("degree")
    rows = []
    for series, runs in scores.iter_estimators(results.drop_sel(estimator="oracle")):
        rows.append([series.label])
        for chosen in runs["fitted_degree"].transpose("true_degree", ...):
            counts = chosen.to_series().value_counts().sort_index()
            rows[-1].append(", ".join(f"{degree:.0f} ({n}×)" for degree, n in counts.items()))
    return [
        Text("The degree that each method chooses from the training rows, and how often."),
        Table(["Planted degree", *map(str, results["true_degree"].values)], rows),
        *present_results(results, {}, median=True),
    ]


def build_outliers(loader: StudyLoader) -> list[Block]:
    """Both noise models against the Gaussian fit of the same rows without outliers."""
    results = loader.run_study("outliers").sortby("outlier_fraction")
    gaussian = get_score(results, DEFAULT)
    ratios = {
        "Gaussian noise over the clean fit": gaussian / gaussian[0],
        "Student-t noise over the clean fit": get_score(results, "student_t") / gaussian[0],
    }
    introduction = Text(
        f"Some targets are shifted by {results['outlier_size'].item():g} noise standard "
        "deviations. Empirical Bayes assumes Gaussian noise, and the clean fit is its fit in the "
        "first column. Both estimators learn their prior."
    )
    return [introduction, *present_results(results, ratios)]


def build_missing(loader: StudyLoader) -> list[Block]:
    """Imputation from the other features, against imputation by the column's mean."""
    results = loader.run_study("missing")
    rows = {
        "Empirical Bayes over LASSO": compute_ratio(results, DEFAULT, "lasso"),
        "Coverage of 90% intervals": get_score(results, DEFAULT, name="coverage"),
    }
    introduction = Text(
        "Values are missing at random in training and test rows, and neighbouring features have "
        f"correlation {results['correlation'].item():g}. Empirical Bayes imputes a value from the "
        "row's other features and widens that row's interval. LASSO gets the column's mean. "
        "Errors are against the function of the complete row, which no method can know."
    )
    return [introduction, *present_results(results, rows)]


def build_plugin(loader: StudyLoader) -> list[Block]:
    """The cost in error, in distance from the fully Bayesian mean, and in coverage."""
    results, full = loader.run_study("plugin"), "Fully Bayesian"
    rows = {
        f"Empirical Bayes over {full}": compute_ratio(results, DEFAULT, full, median=True),
        f"Its distance D from {full}": get_score(results, DEFAULT, True, "cross_model_distance"),
        "Coverage, Empirical Bayes": get_score(results, DEFAULT, name="coverage"),
        "Coverage, True prior": get_score(results, "True prior", name="coverage"),
    }
    introduction = Text(
        "Empirical Bayes estimates the prior and the noise. The fully Bayesian option, "
        "reference.sample(..., hierarchical=True), averages over them. D is the fraction by which "
        "an estimate's expected squared error exceeds that posterior mean's. Coverage is the mean "
        "fraction of test rows inside their 90% intervals."
    )
    return [introduction, *present_results(results, rows, median=True)]
