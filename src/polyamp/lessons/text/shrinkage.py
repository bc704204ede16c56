"""The text of lesson 1."""

from polyamp.lessons import shrinkage
from polyamp.lessons.content import Block, Exercise, Lesson, Slider


def introduce_model() -> list[Block]:
    return [
        r"""
        In the normal means model we observe $r = \theta + \tau z$, with $z$ standard Gaussian, and
        estimate $\theta$. Here $\theta$ has a spike-and-slab prior: it is usually zero, and
        otherwise standard Gaussian. An estimator $\eta(r)$ is also called a *denoiser*.

        LASSO minimises squared error plus an L1 penalty. For one coefficient that is

        $$\min_\theta \; \frac{1}{2}(r - \theta)^2 + \lambda {|\theta|},$$

        whose solution is the **soft threshold**: shrink $r$ toward zero by $\lambda$, and stop at
        zero. It is the posterior mode under a Laplace prior (lesson 5). The **posterior mean**
        under the true prior has the least possible risk, that is, mean squared error over the prior
        and the noise. Risks here are divided by $\tau^2$, so the unshrunk estimate $r$ has risk 1.

        ## No threshold reaches the Bayes risk

        Move the threshold, and try to reach the blue line.
        """
    ]


def show_tradeoff(threshold: float, inclusion: float, noise: float) -> list[Block]:
    channel = shrinkage.Channel(inclusion, noise)
    return [
        shrinkage.plot_tradeoff(channel, threshold),
        f"Your threshold has risk **{channel.compute_error(threshold):.3f}**.",
        f"""
        The best threshold, {channel.best_threshold:.2f}, has risk
        **{channel.compute_error(channel.best_threshold):.3f}**, and the posterior mean
        **{channel.compute_error():.3f}**. A low threshold leaves variance on the zero coefficients.
        A high one biases the others.
        """,
    ]


def explain_bias() -> list[Block]:
    return [
        """
        ## One parameter both selects and shrinks

        The threshold decides which estimates are zero, and it is also subtracted from all the
        others. So the bias stays, however far a coefficient is above the noise.
        """
    ]


def show_bias(threshold: float, inclusion: float, noise: float) -> list[Block]:
    channel = shrinkage.Channel(inclusion, noise)
    return [
        shrinkage.plot_denoisers(channel, threshold),
        f"""
        At a true value of 10 noise standard deviations (SD), the soft threshold's bias is
        **{channel.compute_bias(10, threshold):.2f}** SD and the posterior mean's is
        **{channel.compute_bias(10):.2f}** SD.
        """,
    ]


def explain_posterior_mean() -> list[Block]:
    return [
        r"""
        ## The posterior mean separates selection from shrinkage

        It is the posterior inclusion probability times a ridge estimate:

        $$\operatorname{E}[\theta \mid r] = \Pr(\theta \ne 0 \mid r) \, \frac{r}{1 + \tau^2}.$$

        The first factor is near 1 once $r$ is a few SD from zero. The second hardly shrinks when
        the noise is low. Lower the noise, and compare the risks.
        """
    ]


def show_risk(inclusion: float, noise: float) -> list[Block]:
    channel = shrinkage.Channel(inclusion, noise)
    ratio = channel.compute_error(channel.best_threshold) / channel.compute_error()
    return [
        shrinkage.plot_risk(channel),
        f"""
        The best soft threshold has **{ratio:.2f}** times the Bayes risk. As the noise vanishes, the
        posterior mean approaches an oracle that knows which coefficients are zero. The soft
        threshold does not, because its bias is proportional to the noise SD.
        """,
    ]


def list_exercises() -> list[Block]:
    low_noise, sparse, dense = (shrinkage.Channel(each, 0.001) for each in (0.1, 0.01, 0.9))
    usual = shrinkage.Channel()
    return [
        "## Exercises",
        Exercise(
            "With a threshold of 2, what is the risk on a very large coefficient?",
            f"""
            Variance plus squared bias: $1 + 2^2$. With a nonzero fraction of {low_noise.inclusion}
            and a noise SD of {low_noise.noise}, the risk on nonzero coefficients, divided by their
            fraction, is {low_noise.split_error(2)[1] / low_noise.inclusion:.2f}.
            """,
        ),
        Exercise(
            "At low noise, does Bayes gain more when nonzero coefficients are rare, or common?",
            f"""
            When they are rare: more zeros call for a higher threshold, and so more bias. At a
            fraction of {sparse.inclusion} the best threshold is {sparse.best_threshold:.2f}, with
            {sparse.compute_error(sparse.best_threshold) / sparse.compute_error():.1f} times the
            Bayes risk. At {dense.inclusion} it is {dense.best_threshold:.2f}, with
            {dense.compute_error(dense.best_threshold) / dense.compute_error():.1f} times.
            """,
        ),
        Exercise(
            "Is there a true value at which the best soft threshold is the less biased?",
            f"""
            Yes: one near the detection limit, which the posterior mean shrinks almost to zero. At
            the sliders' initial values and a true value of 2 SD, the biases are
            {usual.compute_bias(2, usual.best_threshold):.2f} for the soft threshold and
            {usual.compute_bias(2):.2f} for the posterior mean. A Bayes estimator is optimal on
            average over its prior, not at every value.
            """,
        ),
    ]


LESSON = Lesson(
    {
        "threshold": Slider("Threshold", [step / 5 for step in range(1, 21)], 2.0),
        "inclusion": Slider("Nonzero fraction", [0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.9], 0.1),
        "noise": Slider("Noise SD", [0.001, 0.003, 0.01, 0.03, 0.05, 0.1, 0.3, 1, 3], 0.05),
    },
    [
        introduce_model,
        ("threshold", "inclusion", "noise"),
        show_tradeoff,
        explain_bias,
        ("threshold",),
        show_bias,
        explain_posterior_mean,
        ("inclusion", "noise"),
        show_risk,
        list_exercises,
    ],
)
