"""Hyperparameters that have one value for all groups, or a mapping from group names to values."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from polyamp.errors import suggest_name

type ByGroup[T] = T | Mapping[str, T]

_COMMON_GROUPS = ("intercept", "linear", "square", "cross")
# One prior may serve several degrees, so a model need not have the groups that match this.
_OPTIONAL_GROUP = re.compile("|".join(_COMMON_GROUPS) + r"|x(\^\d+)?( [a-z](\^\d+)?)*")
_TYPO_SIMILARITY = 0.82  # matches "linaer" and "cros", but not a user's group "gross"


def iterate_values(values: ByGroup[Any], name: str) -> Iterator[tuple[str, Any]]:
    """Each value with its label for error messages. Raises on a misspelt common group."""
    if not isinstance(values, Mapping):
        yield name, values
        return
    for group, value in values.items():
        if group not in _COMMON_GROUPS and (
            matches := get_close_matches(str(group), _COMMON_GROUPS, 1, _TYPO_SIMILARITY)
        ):
            raise ValueError(f"{group!r} is not a group.{suggest_name(group, matches)}")
        yield f"{name}[{group!r}]", value


def select_values[T](values: ByGroup[T], groups: tuple[str, ...], name: str) -> list[T]:
    """The value of each of the model's ``groups``. Raises on a missing or an unknown key."""
    if not isinstance(values, Mapping):
        return [values] * len(groups)
    if tuple(values) != groups:
        hint = f"The model's groups are {', '.join(groups)}."
        for key in values:
            if key not in groups and not _OPTIONAL_GROUP.fullmatch(str(key)):
                raise ValueError(f"{key!r} is not a group.{suggest_name(key, groups)} {hint}")
        if missing := ", ".join(repr(group) for group in groups if group not in values):
            raise ValueError(f"The prior gives no {name} for {missing}. {hint}")
    return [values[group] for group in groups]
