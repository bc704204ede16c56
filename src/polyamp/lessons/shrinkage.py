"""Lesson 1: one coefficient, seen through Gaussian noise."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from polyamp.arrays import Floats
from polyamp.lessons.charts import BAYES, L1, Chart, Panel, Series, build_line, build_marker
from polyamp.priors import Mixture, SoftThreshold, SpikeSlab
from polyamp.priors.denoiser import compute_term_posterior
from polyamp.priors.soft_threshold import apply_soft_threshold
from polyamp.report import style
from polyamp.theory import risk, tune_threshold

_ERROR = "MSE / noise variance"
_THRESHOLDS = np.linspace(0.02, 4, 80)
_VALUES = np.linspace(-10, 10, 201)  # of observations and coefficients, in standard deviations
_NOISE_LEVELS = np.logspace(-3, 1, 41)
_NOISE = np.linspace(-6, 6, 241)  # a grid for means over the noise, in standard deviations


@dataclass(frozen=True)
class Channel:
    """A coefficient that is standard Gaussian with probability ``inclusion``, and else zero.

    It is seen through noise of standard deviation ``noise``. Errors are in units of the noise's
    variance, so that taking the observation as it is scores 1.
    """

    inclusion: float = 0.1
    noise: float = 0.05

    @cached_property
    def prior(self) -> Mixture:
        """The coefficient's law."""
        return SpikeSlab({"linear": self.inclusion}, {"linear": 1.0}).get_group_mixture(("linear",))

    @cached_property
    def best_threshold(self) -> float:
        """The soft threshold with the least error, in standard deviations of the noise."""
        return tune_threshold(self.prior, self.noise**2)[0].threshold

    @property
    def oracle_error(self) -> float:
        """The error of the posterior mean given whether the coefficient is zero."""
        return self.inclusion / (1 + self.noise**2)

    def compute_error(self, threshold: float | None = None) -> float:
        """The error of the posterior mean or, with a ``threshold``, of the soft threshold."""
        denoiser = None if threshold is None else SoftThreshold(threshold)
        return float(risk(self.prior, self.noise**2, denoiser).mse[0]) / self.noise**2

    def split_error(self, threshold: float) -> Floats:
        """The parts of the soft threshold's error that fall on zeros and on the rest."""
        weight, variance = self.prior
        apart = Mixture(weight.T, variance.T)
        return risk(apart, self.noise**2, SoftThreshold(threshold)).mse / self.noise**2

    def denoise_values(self, observed: Floats, threshold: float | None = None) -> Floats:
        """A denoiser's output. Both it and ``observed`` are in standard deviations of the noise."""
        if threshold is not None:
            return apply_soft_threshold(observed, threshold)
        posterior = compute_term_posterior(observed.ravel() * self.noise, self.noise**2, self.prior)
        return posterior.mean.reshape(observed.shape) / self.noise

    def compute_bias(self, true: Floats | float, threshold: float | None = None) -> Floats:
        """The mean estimate minus the ``true`` value, in standard deviations of the noise."""
        estimates = self.denoise_values(np.add.outer(true, _NOISE), threshold)
        return np.average(estimates, axis=-1, weights=np.exp(-(_NOISE**2) / 2)) - true


def plot_tradeoff(channel: Channel, threshold: float) -> Chart:
    """The soft threshold's risk against its threshold, split between zeros and the rest."""
    zeros, others = _compute_threshold_curves(channel)
    series = [
        build_line(_THRESHOLDS, zeros + others, L1),
        Series(_THRESHOLDS, zeros, "Its part on zero coefficients"),
        Series(_THRESHOLDS, others, "Its part on nonzero ones", linestyle="--"),
        build_line(None, channel.compute_error(), BAYES),
        build_marker(threshold, channel.compute_error(threshold), L1),
    ]
    return Chart(
        "The soft threshold's risk against its threshold, above the posterior mean's",
        [Panel(series, "Threshold / noise SD", _ERROR, ylim=(0, None))],
    )


def plot_denoisers(channel: Channel, threshold: float) -> Chart:
    """Each denoiser's output and bias."""
    outputs, biases = [Series(_VALUES, _VALUES, "No shrinkage")], [Series(None, 0.0)]
    # In units of the noise, the soft threshold is the same on every channel.
    for line, arguments in ((L1, (Channel(), threshold)), (BAYES, (channel, None))):
        output, bias = _compute_denoiser_curves(*arguments)
        outputs.append(build_line(_VALUES, output, line))
        biases.append(build_line(_VALUES, bias, line))
    return Chart(
        "The output and the bias of the two denoisers",
        [
            Panel(outputs, "Observation / noise SD", "Estimate / noise SD"),
            Panel(biases, "True value / noise SD", "Bias / noise SD"),
        ],
    )


def plot_risk(channel: Channel) -> Chart:
    """Each denoiser's risk against the noise, with the threshold tuned at every level."""
    l1, bayes, oracle = _compute_risk_curves(channel.inclusion)
    series = [
        build_line(_NOISE_LEVELS, l1, L1, label="Best soft threshold"),
        build_line(_NOISE_LEVELS, bayes, BAYES),
        build_line(_NOISE_LEVELS, oracle, style.get_style("oracle"), label="Support oracle"),
        build_marker(channel.noise, channel.compute_error(channel.best_threshold), L1),
        build_marker(channel.noise, channel.compute_error(), BAYES),
    ]
    return Chart(
        "Risk against noise for the best soft threshold, the posterior mean and an oracle",
        [Panel(series, "Noise SD", _ERROR, xscale="log", ylim=(0, None))],
    )


@cache
def _compute_threshold_curves(channel: Channel) -> Floats:
    return np.array([channel.split_error(threshold) for threshold in _THRESHOLDS]).T


@cache
def _compute_denoiser_curves(channel: Channel, threshold: float | None) -> tuple[Floats, Floats]:
    return channel.denoise_values(_VALUES, threshold), channel.compute_bias(_VALUES, threshold)


@cache
def _compute_risk_curves(inclusion: float) -> Floats:
    channels = [Channel(inclusion, noise) for noise in _NOISE_LEVELS]
    return np.array(
        [(c.compute_error(c.best_threshold), c.compute_error(), c.oracle_error) for c in channels]
    ).T
