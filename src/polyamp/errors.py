"""The errors that polyamp raises beyond Python's own, and the hint for a misspelt name."""

from collections.abc import Iterable
from difflib import get_close_matches


class DivergenceError(RuntimeError):
    """A solver's predictions diverged or never settled, so there is no answer to return."""


class NotPolynomialError(AttributeError, ValueError):
    """An attribute or method needs a basis of monomials, and the model has another."""


class TooLargeError(ValueError):
    """A job is past a stated limit on terms or memory. Nothing was allocated for it."""


def suggest_name(name: object, known: Iterable[str]) -> str:
    """`` Did you mean 'x'?``, with its leading space, or "" if no ``known`` name is similar."""
    candidates = {candidate.casefold(): candidate for candidate in known}
    matches = get_close_matches(str(name).casefold(), candidates, n=1)
    return f" Did you mean {candidates[matches[0]]!r}?" if matches else ""


def check_level(level: float) -> None:
    """Raise ValueError unless ``level`` is the probability of an interval."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
