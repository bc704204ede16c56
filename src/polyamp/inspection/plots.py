"""The figure of a model's effects."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from polyamp.inspection.columns import get_fit, list_input_columns, rank_columns
from polyamp.inspection.effects import compute_effect
from polyamp.report.effects import draw_effects

_MAX_DEFAULT_PANELS = 9


def plot_effects(
    model: Any,
    X: Any,
    features: Sequence[str | int | tuple[str | int, str | int]] | None = None,
    *,
    level: float = 0.9,
) -> Figure:
    """One panel for each of ``features``, from `compute_effect`.

    Parameters
    ----------
    model, X, level
        As in `compute_effect`.
    features : sequence of columns and pairs of columns, optional
        By default the nine most important columns. A pair is drawn as a surface.
    """
    if features is None:
        fit = get_fit(model)
        ranked = rank_columns(fit, list_input_columns(fit, model.encoding_))
        features = [one.column.name for one, _ in ranked[:_MAX_DEFAULT_PANELS]]
    features = [features] if isinstance(features, str) else features
    if not len(features):
        raise ValueError("features is empty: name at least one column.")
    return draw_effects([compute_effect(model, X, feature, level=level) for feature in features])
