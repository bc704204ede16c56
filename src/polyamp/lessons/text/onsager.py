"""The text of lesson 2."""

from polyamp.lessons import onsager
from polyamp.lessons.content import Block, Exercise, Lesson, Slider


def introduce_amp() -> list[Block]:
    return [
        r"""
        Lesson 1 estimated one coefficient. A regression $y = A\theta + \varepsilon$ has thousands
        in every row. For columns of unit norm, *iterative thresholding* takes a gradient step on
        the squared error, applies the denoiser $\eta$ to each coordinate, and repeats:

        $$z \leftarrow y - A\hat\theta, \qquad \hat\theta \leftarrow \eta(\hat\theta + A^\top z).$$

        Approximate message passing (AMP) adds one correction, the *Onsager term*, which is a
        multiple $b$ of the previous residual:

        $$z \leftarrow y - A\hat\theta + b\,z.$$

        ## Without the correction, the iteration fails

        Both runs use the same rows of a sparse quadratic, and the same denoiser: the posterior mean
        under the true prior. The *effective noise* is the denoiser's input minus the true $\theta$.
        """
    ]


def show_runs(rows: int, draw: int) -> list[Block]:
    amp, naive = onsager.run_pair(rows, draw)
    return [
        onsager.plot_runs(amp, naive),
        f"""
        After {onsager.N_ITER} iterations the effective noise has variance
        **{amp.noise_variance[-1]:.3g}** with the term, and **{naive.noise_variance[-1]:.3g}**
        without it.
        """,
    ]


def explain_noise() -> list[Block]:
    return [
        r"""
        ## The effective noise is not what the denoiser assumes

        The denoiser assumes Gaussian noise that is independent of $\theta$. The data are simulated,
        so a Q-Q plot can check that, for zero and nonzero coefficients separately. Start at the
        first iteration, where the two runs coincide.
        """
    ]


def show_noise(rows: int, draw: int, iteration: int) -> list[Block]:
    amp, naive = onsager.run_pair(rows, draw)
    return [
        onsager.plot_noise(iteration, naive, amp),
        f"""
        On the nonzero coefficients the noise has **{naive.compute_inflation(iteration):.1f}** times
        the assumed variance without the term, and **{amp.compute_inflation(iteration):.1f}** times
        with it.
        """,
    ]


def explain_state_evolution() -> list[Block]:
    return [
        r"""
        The estimate was fitted to these same rows, so the residual is correlated with the design,
        and each coefficient's own error feeds back into its input.

        ## State evolution predicts the whole run

        The Onsager term removes that correlation. Its weight $b$ is the fit's degrees of freedom,
        the sum of the denoiser's derivatives, divided by the number of rows $M$. The corrected
        residual behaves like a leave-one-out residual. The effective noise then stays Gaussian, and
        its variance $\tau^2$ follows a scalar recursion:

        $$\tau^2 \leftarrow \sigma^2 + \frac{1}{M} \sum_j \mathrm{MSE}_j(\tau^2).$$

        This is **state evolution**. Here $\sigma^2$ is the noise variance of the targets, and the
        MSE is the risk of lesson 1. It needs no data. Remove rows, and the map nears the diagonal.
        """
    ]


def show_map(rows: int, draw: int) -> list[Block]:
    amp, _ = onsager.run_pair(rows, draw)
    return [
        onsager.plot_staircase(amp),
        f"""
        The iterates start at the top right, and stop at the first fixed point:
        **{onsager.predict_evolution(rows).spread_path[-1]:.3g}**. This run has reached
        **{amp.noise_variance[-1]:.3g}**.
        """,
    ]


def list_exercises() -> list[Block]:
    _, naive = onsager.run_pair(5400, 0)
    usual, slow, stalled = map(onsager.predict_evolution, (1440, 500, 400))
    return [
        "## Exercises",
        Exercise(
            "Why do the two runs coincide in the first iteration?",
            f"""
            The initial estimate is zero, and so independent of the design. With 5,400 rows and no
            Onsager term, the noise on the nonzero coefficients has
            {naive.compute_inflation(1):.1f} times the assumed variance in the first iteration, and
            {naive.compute_inflation(2):.1f} times in the second.
            """,
        ),
        Exercise(
            "Find a sample size at which the run without the term converges. Why does it?",
            f"""
            With 5,400 rows it reaches {naive.noise_variance[-1]:.2g}, where state evolution gives
            {onsager.predict_evolution(5400).spread_path[-1]:.2g} for AMP. Near convergence, $b$ is
            about the number of nonzero terms divided by the rows, here only
            {naive.nonzero.sum() / naive.n_samples:.2f}.
            """,
        ),
        Exercise(
            "What does state evolution do at 500 rows, and at 400?",
            f"""
            At 500 rows it takes {slow.n_iter} iterations, against {usual.n_iter} at 1,440, and ends
            at a test MSE of {slow.function_mse:.2g}. At 400 the map has a second stable fixed
            point, and the test MSE stops at {stalled.function_mse:.2g}. That jump is the
            algorithmic threshold of lesson 3.
            """,
        ),
    ]


LESSON = Lesson(
    {
        "rows": Slider("Rows", [400, 500, 720, 1000, 1440, 2000, 2880, 5400], 1440),
        "draw": Slider("Data set", range(3), 0),
        "iteration": Slider("Iteration", range(1, onsager.N_ITER + 1), 4),
    },
    [
        introduce_amp,
        ("rows", "draw"),
        show_runs,
        explain_noise,
        ("iteration",),
        show_noise,
        explain_state_evolution,
        ("rows",),
        show_map,
        list_exercises,
    ],
)
