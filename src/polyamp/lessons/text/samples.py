"""The text of lesson 3."""

from polyamp.lessons import samples
from polyamp.lessons.content import Block, Exercise, Lesson, Slider, format_table


def introduce_problem() -> list[Block]:
    term_count, nonzero_count = samples.count_terms()
    return [
        f"""
        A quadratic in {samples.N_FEATURES} features has {term_count:,} terms, of which about
        {nonzero_count:.0f} are nonzero here. How many rows does it take to estimate them? AMP runs
        twice on the same rows: with the posterior mean under the true prior as its denoiser
        (*Bayesian AMP*), and with the soft threshold at its best value, which gives LASSO.

        ## The error drops at a critical sample size

        Add rows until the soft threshold succeeds too. Then remove rows until both fail.
        """
    ]


def show_comparison(rows: int, draw: int) -> list[Block]:
    comparison = samples.DenoiserComparison(rows, draw)
    return [
        samples.plot_comparison(comparison),
        f"""
        Test MSE of Bayesian AMP: **{comparison.bayes.outcome}**. Of the soft threshold:
        **{comparison.l1.outcome}**. The least possible, on average over data sets:
        **{samples.predict_errors(rows)[0]:.3g}**. Near a threshold a run may fall on either side,
        since the number of nonzero terms varies between data sets.
        """,
    ]


def explain_regions() -> list[Block]:
    return [
        """
        ## Impossible, hard and easy

        The solid curve above is the minimum mean squared error: that of the exact posterior mean,
        which no estimator beats on average. The *replica method* predicts it. Of the fixed points
        of state evolution (lesson 2), it selects the one that minimises a potential function. AMP
        starts from the prior and stops at the fixed point with the largest error. The two agree
        where the fixed point is unique.

        With no noise in the targets and Bernoulli-Gaussian coefficients, there are three regions.

        - **Impossible:** there are fewer rows than nonzero coefficients. No estimator recovers
          them.
        - **Hard:** the exact posterior mean recovers them, and AMP does not. No polynomial-time
          algorithm is known to succeed here on an independent Gaussian design.
        - **Easy:** AMP recovers them, and is optimal.

        L1's threshold lies inside the easy region. Its bias (lesson 1) keeps its risk at a larger
        multiple of the effective noise, so it needs more rows for the error to contract.
        """
    ]


def show_regions(inclusion: float, rate: float) -> list[Block]:
    optimal, amp, l1 = samples.compute_critical_rates(inclusion)
    return [
        samples.plot_transitions((inclusion, rate)),
        f"This problem is **{samples.describe_recovery(inclusion, rate)}**.",
        f"""
        At this sparsity the exact posterior mean needs {optimal:.3f} rows per term, AMP {amp:.3f},
        and L1 {l1:.3f}.
        """,
    ]


def tabulate_thresholds() -> list[Block]:
    names = "Exact posterior mean", "Bayesian AMP", "L1"
    _, nonzero_count = samples.count_terms()
    table = [
        {
            "Estimator": name,
            "Rows": f"{count:.0f}",
            "Per nonzero term": f"{count / nonzero_count:.1f}",
        }
        for name, count in zip(names, samples.compute_critical_rows(), strict=True)
    ]
    return [
        """
        ## The thresholds of the quadratic

        These are the noise-free rows that exact recovery needs in the problem at the top.
        """,
        format_table(table),
        """
        Bayesian AMP does not shrink large coefficients, and its prior says that linear and square
        terms are more probable and larger than cross terms. Lesson 4 learns that prior from data.
        """,
    ]


def list_exercises() -> list[Block]:
    _, amp_error, l1_error = samples.predict_errors(5400)
    optimal_error, stalled_error, _ = samples.predict_errors(400)
    term_count, nonzero_count = samples.count_terms(200)
    _, amp_rows, l1_rows = samples.compute_critical_rows(200)
    return [
        "## Exercises",
        Exercise(
            "At 400 rows, state evolution says that AMP fails. Do the data lack the information?",
            f"""
            No. The least possible test MSE is {optimal_error:.2g}, while state evolution gives
            {stalled_error:.2g} for AMP. The problem is in the hard region: the obstacle is
            computational, not statistical.
            """,
        ),
        Exercise(
            "With more rows than terms, both are far above their thresholds. Is the gap gone?",
            f"""
            No. At 5,400 rows, state evolution gives a test MSE of {amp_error:.2g} for Bayesian AMP
            and {l1_error:.2g} for the soft threshold, {l1_error / amp_error:.1f} times as much.
            That is the gap of lesson 1 at low noise.
            """,
        ),
        Exercise(
            "Double the features, with the same prior. Do the rows needed double?",
            f"""
            They more than double, because the cross terms grow fourfold. There are {term_count:,}
            terms, about {nonzero_count:.0f} of them nonzero. Bayesian AMP needs {amp_rows:,.0f}
            rows, and L1 {l1_rows:,.0f}.
            """,
        ),
    ]


LESSON = Lesson(
    {
        "rows": Slider("Rows", [300, 400, 500, 600, 700, 800, 900, 1000, 1440, 2000], 700),
        "draw": Slider("Data set", range(3), 0),
        "inclusion": Slider("Nonzero fraction", [step / 25 for step in range(1, 25)], 0.2),
        "rate": Slider("Rows per term", [step / 50 for step in range(1, 50)], 0.44),
    },
    [
        introduce_problem,
        ("rows", "draw"),
        show_comparison,
        explain_regions,
        ("inclusion", "rate"),
        show_regions,
        tabulate_thresholds,
        list_exercises,
    ],
)
