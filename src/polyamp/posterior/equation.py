"""A polynomial fit as text."""

from collections import Counter

import numpy as np

from polyamp.posterior.contributions import compute_term_sizes, get_contributions
from polyamp.posterior.result import FitResult

_MIN_DIGITS = 4
_MAX_ROUNDING_ERROR = 0.05  # times the noise's standard deviation, for all numbers together


def format_equation(
    fit: FitResult, target: str = "y", digits: int | None = None, max_terms: int | None = 30
) -> str:
    """The polynomial in ``x - origin``, without improbable terms that change it negligibly."""
    basis, features, size = fit.get_monomials("equation()"), fit.features, compute_term_sizes(fit)
    is_shown = (fit.inclusion > 0.5) | (size >= get_contributions(fit).min_term_size)
    shown = np.flatnonzero(is_shown & (fit.coef != 0))
    largest = np.sort(shown[np.argsort(-size[shown], kind="stable")][:max_terms])
    magnitude = np.hypot(size, fit.standardized_coef * fit.covariance.center)[largest]
    tolerance = _MAX_ROUNDING_ERROR * np.sqrt(fit.noise_variance / (len(largest) + 1))

    def format_number(value: float, scale: float, effect: float) -> str:
        """A change in ``value`` by ``scale`` changes the function by ``effect``."""
        count = digits or max(_MIN_DIGITS, int(np.log10(effect / tolerance + 1)) + 2)
        # Digits are counted from the scale, which an offset like a year would otherwise hide.
        count += int(np.log10(abs(value) / scale)) if abs(value) > scale > 0 else 0
        return f"{value:.{min(count, 17)}g}"

    factors, slopes = [], basis.sum_by_feature(magnitude, largest)
    for name, origin, scale, slope in zip(
        features.names, features.origin, features.scale, slopes, strict=True
    ):
        name = name if name.isidentifier() else "`" + name.replace("`", "``") + "`"
        shift = f"{'+' if origin < 0 else '-'} {format_number(abs(origin), scale, slope)}"
        factors.append(f"({name} {shift})" if origin else name)
    variation = float(size.max()) or abs(fit.intercept)
    target = f"{link}({target})" if (link := fit.likelihood.link_name) else target
    text = f"{target} = {format_number(fit.intercept, variation, variation)}"
    for term, effect in zip(largest, magnitude, strict=True):
        powers = Counter(i for i in basis.factors[term].tolist() if i < len(factors))
        product = "*".join(factors[i] + f"^{power}" * (power > 1) for i, power in powers.items())
        sign, value = "-" if fit.coef[term] < 0 else "+", abs(fit.coef[term])
        text += f" {sign} {format_number(value, value, effect)}*{product}"
    if len(largest) < len(shown):
        text += f" + ... ({len(shown) - len(largest):,} smaller terms)"
    return text
