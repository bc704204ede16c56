"""The text of lesson 5."""

import numpy as np

from polyamp.lessons import lasso
from polyamp.lessons.content import Block, Exercise, Lesson, Slider, format_table


def introduce_objective() -> list[Block]:
    return [
        r"""
        LASSO minimises the residual sum of squares plus an L1 penalty:

        $$\min_\theta \; \frac{1}{2} \|y - X\theta\|_2^2 + \lambda \|\theta\|_1.$$

        Now let the noise be Gaussian with variance $\sigma^2$, and give the coefficients
        independent Laplace priors of scale $b$, with density proportional to $\exp(-{|\theta_j|} /
        b)$. Up to a constant, the negative log posterior is

        $$\frac{1}{2\sigma^2} \|y - X\theta\|_2^2 + \frac{1}{b} \|\theta\|_1.$$

        So **LASSO is the posterior mode under a Laplace prior**, with $\lambda = \sigma^2 / b$. The
        estimator with the least expected squared error is the posterior *mean* under the *true*
        prior. LASSO differs from it in two ways:

        1. **Mode against mean.** It reports the posterior's maximum, and not its expectation.
        2. **The prior.** A Laplace prior has no point mass at zero, and one scale for small and
           large coefficients alike.

        The *Bayesian LASSO* is the posterior mean under the Laplace prior. It differs from each of
        the two in one way only, and so separates the causes. In polyamp it is `prior="laplace"`.

        ## Mode and mean of one coefficient

        Observe $r = \theta + z$, with $z$ standard Gaussian.
        """
    ]


def show_posterior(observed: float, scale: float) -> list[Block]:
    (mode,), (mean,) = lasso.compute_mode_and_mean(np.array([observed], dtype=float), scale)
    return [
        lasso.plot_posterior(observed, scale),
        f"""
        The mode is **{mode:.2f}** and the mean is **{mean:.2f}**. The mode is the soft threshold of
        lesson 1: it stays at the density's cusp while $|r|$ is below $1/b$, although the posterior
        probability of an exact zero is 0. LASSO's sparsity comes from taking the mode, and not from
        the prior. For large $r$, both subtract $1/b$.
        """,
    ]


def introduce_regression() -> list[Block]:
    return [
        f"""
        ## The two causes, measured

        A linear regression has {lasso.N_SAMPLES} rows, {lasso.N_FEATURES} independent Gaussian
        features, and a known noise variance of {lasso.NOISE_VARIANCE:.0%} of the signal's. You
        choose the fraction of nonzero coefficients. Those are Laplace, so at a fraction of 1 and a
        relative scale of 1 the Laplace prior is the true one. Errors are sums of squares over the
        coefficients, averaged over the same {lasso.DRAW_COUNT} data sets. The mode is computed by
        scikit-learn's `Lasso`, and the means by AMP.
        """
    ]


def show_causes(inclusion: float, scale_factor: float) -> list[Block]:
    case = lasso.SparseRegression(inclusion)
    chosen = (
        lasso.measure_mode_error(case, scale_factor),
        lasso.measure_mean_error(case, scale_factor),
        lasso.measure_mean_error(case),
    )
    columns = {"Your scale": chosen, "Best scale for each": lasso.measure_best_errors(case)}
    labels = [
        "A. Laplace mode",
        "B. Laplace mean",
        "C. Mean, true prior",
        "**Mode against mean**, A / B",
        "**The prior**, B / C",
        "LASSO against Bayes, A / C",
    ]
    table = [{"Error": label} for label in labels]
    for heading, (mode, mean, bayes) in columns.items():
        cells = [f"{error:.3g}" for error in (mode, mean, bayes)]
        cells += [f"{ratio:.2f}" for ratio in (mode / mean, mean / bayes, mode / bayes)]
        for row, cell in zip(table, cells, strict=True):
            row[heading] = cell
    return [
        lasso.plot_errors(case, scale_factor),
        format_table(table),
        """
        The last ratio is the product of the two above it. **With sparse coefficients, the prior
        causes the whole gap.** Taking the mode even recovers part of it, since the mode's exact
        zeros stand in for the missing point mass. With dense coefficients the Laplace prior is
        right, and the smaller gap that remains is that of mode against mean.
        """,
    ]


def list_exercises() -> list[Block]:
    sparse, dense = lasso.SparseRegression(0.05), lasso.SparseRegression(1)
    sparse_mode, sparse_mean, sparse_bayes = lasso.measure_best_errors(sparse)
    dense_mode, _, dense_bayes = lasso.measure_best_errors(dense)
    smallest = lasso.SCALE_FACTORS[0]
    ratio = lasso.measure_mode_error(sparse, smallest) / lasso.measure_mean_error(sparse, smallest)
    return [
        "## Exercises",
        Exercise(
            "The posterior mean minimises expected squared error. How can the mode beat it?",
            f"""
            The mean is optimal only under the prior that generated the coefficients. With
            {sparse.inclusion:.0%} of them nonzero, the Laplace mean leaves a small error on every
            zero, and its error is {sparse_mean:.2g} against the mode's {sparse_mode:.2g}. The mean
            under the true prior beats both, with {sparse_bayes:.2g}.
            """,
        ),
        Exercise(
            "If the coefficients really are Laplace, can some penalty make LASSO optimal?",
            f"""
            No. At its best scale on the slider its error is {dense_mode / dense_bayes:.2f} times
            the posterior mean's. It sets coefficients to zero, and none of them is zero.
            """,
        ),
        Exercise(
            "Why do mode and mean have nearly the same error at a small scale?",
            f"""
            Both are then dominated by the bias on large coefficients, which is the same for the
            two. With {sparse.inclusion:.0%} nonzero and a relative scale of {smallest}, the ratio
            of their errors is {ratio:.2f}.
            """,
        ),
    ]


LESSON = Lesson(
    {
        "observed": Slider("Observation r", [step / 4 for step in range(21)], 1.5),
        "scale": Slider("Prior scale b", [0.25, 0.5, 1, 2, 4], 0.5),
        "inclusion": Slider("Nonzero fraction", [0.02, 0.05, 0.1, 0.3, 0.6, 1], 0.05),
        "scale_factor": Slider("Relative Laplace scale", lasso.SCALE_FACTORS, 1),
    },
    [
        introduce_objective,
        ("observed", "scale"),
        show_posterior,
        introduce_regression,
        ("inclusion", "scale_factor"),
        show_causes,
        list_exercises,
    ],
)
