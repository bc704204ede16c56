"""The text of lesson 4."""

from polyamp.lessons import mismatch
from polyamp.lessons.content import Block, Exercise, Lesson, Slider, format_table


def introduce_prior() -> list[Block]:
    return [
        f"""
        So far Bayesian AMP had the true prior and independent features. This lesson drops each
        assumption in turn.

        ## A misspecified prior

        AMP fits {mismatch.N_SAMPLES} rows of a quadratic in {mismatch.N_FEATURES} features, and
        estimates the noise variance. Its slab variances, and its prior odds of a nonzero
        coefficient, are the true ones times your factors.
        """
    ]


def show_wrong_prior(width: float, odds: float) -> list[Block]:
    case = mismatch.WrongPrior(width, odds)
    return [
        mismatch.plot_wrong_prior(case),
        f"""
        Test MSE with your prior: **{case.fixed.outcome}**. Predicted for the best soft threshold:
        **{mismatch.predict_l1_error():.3g}**. With empirical Bayes: **{case.learned.outcome}**.

        A slab that is too narrow shrinks large coefficients in proportion to their size, which is
        worse than the soft threshold's constant bias. The unfitted signal inflates the estimated
        noise variance, which causes more shrinkage. That shows without knowing the truth: the
        estimate is **{case.fixed.noise}** with your prior, and **{case.learned.noise}** with
        empirical Bayes. The true value is {mismatch.NOISE_VARIANCE}.

        **Empirical Bayes**, the default of `AMPRegressor()`, estimates each group's inclusion
        probability and slab variance by expectation maximisation within the iteration:
        """,
        format_table(case.tabulate_priors()),
    ]


def introduce_correlation() -> list[Block]:
    return [
        f"""
        ## Correlated features

        The prior is the true one again, on {mismatch.SMALL[0]} rows of {mismatch.SMALL[1]}
        features. Neighbouring features are now correlated. Start at zero, and raise the
        correlation.
        """
    ]


def show_correlated(correlation: float, draw: int) -> list[Block]:
    case = mismatch.fit_correlated(correlation, draw)
    return [
        mismatch.plot_correlated(case),
        f"""
        Test MSE of AMP: **{case.amp.outcome}**. VAMP: **{case.vamp.outcome}**. LASSO at its best
        penalty: **{case.lasso.error:.3g}**. The default fit: **{case.default.outcome}**. Where a
        solver has not converged, `fit` raises an error and does not return the last iterate.
        """,
    ]


def explain_check() -> list[Block]:
    return [
        """
        The posterior mean is still optimal. It is the approximation that fails, since the Onsager
        term (lesson 2) is derived for independent columns. LASSO is convex, so its solver converges
        on any design. **Expectation propagation** keeps the posterior covariance between terms, and
        the default `solver="auto"` uses it when it is needed or cheap.

        ## Checking a fit against MCMC

        On real data the truth is unknown, but MCMC can sample the posterior without using AMP. The
        distance D is the fraction by which a fit's posterior expected loss exceeds that of the
        posterior mean.
        """
    ]


def show_verdicts(correlation: float, draw: int) -> list[Block]:
    return [
        f"These verdicts are for a correlation of {correlation} and data set {draw}.",
        format_table(mismatch.fit_correlated(correlation, draw).tabulate_verdicts()),
        """
        "Inconclusive" means that the chains failed their convergence diagnostics. Expectation
        propagation is an approximation too: under strong correlation it can predict well and still
        "disagree".

        Note the last row. The check says whether a fit is the posterior mean *of the model that was
        sampled*. It detects a failed solver, but not a misspecified prior that both share. For
        that, use the error on held-out rows.
        """,
    ]


def list_exercises() -> list[Block]:
    independent, correlated = mismatch.fit_correlated(0, 0), mismatch.fit_correlated(0.7, 0)
    return [
        "## Exercises",
        Exercise(
            "You must guess the slab variance. Is it safer to be 100 times too high, or too low?",
            f"""
            Too high. State evolution gives a test MSE of {mismatch.predict_error(width=100):.2g}
            for that and {mismatch.predict_error(width=0.01):.2g} for too low, against
            {mismatch.predict_error():.2g} with the true prior. A wide slab only raises the
            inclusion threshold a little.
            """,
        ),
        Exercise(
            "And the prior odds: is it safer to expect too few terms, or too many?",
            f"""
            Too few: the test MSE is {mismatch.predict_error(odds=0.01):.2g} with a hundredth of the
            true odds, and {mismatch.predict_error(odds=100):.2g} with a hundred times. A large
            Bayes factor overcomes low prior odds. But a prior that includes most terms is close to
            ridge regression, which needs more rows than terms.
            """,
        ),
        Exercise(
            "Does AMP give any warning before correlation makes it diverge?",
            f"""
            It slows down, because it must damp its steps. On data set 0 it takes
            {len(independent.amp.path)} iterations with independent features, and
            {len(correlated.amp.path)} at a correlation of 0.7.
            """,
        ),
    ]


LESSON = Lesson(
    {
        "width": Slider("Slab variance factor", [1e-4, 1e-3, 0.01, 0.03, 0.1, 1, 10, 1000], 0.01),
        "odds": Slider("Prior odds factor", [0.01, 0.1, 1, 10, 100], 1),
        "correlation": Slider("Correlation", [0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99], 0.9),
        "draw": Slider("Data set", range(3), 0),
    },
    [
        introduce_prior,
        ("width", "odds"),
        show_wrong_prior,
        introduce_correlation,
        ("correlation", "draw"),
        show_correlated,
        explain_check,
        show_verdicts,
        list_exercises,
    ],
    deferred=(show_verdicts,),
)
