"""Normalising names and cell text, and formatting them for messages."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count

WHITESPACE = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"


def normalize_text(text: str) -> str:
    """``text`` in Unicode NFC, trimmed, with each run of whitespace as one space."""
    return " ".join(unicodedata.normalize("NFC", text.strip(WHITESPACE)).split())


def make_unique_names(header: Iterable[str]) -> list[str]:
    """Unique names: ``column3`` for an empty third name, and ``a (2)`` for a second ``a``."""
    header = list(header)
    reserved = set(header)
    names: dict[str, None] = {}
    for number, name in enumerate(header, start=1):
        stem = unique = name or f"column{number}"
        suffixes = count(2)
        while unique in names or (unique != name and unique in reserved):
            unique = f"{stem} ({next(suffixes)})"
        names[unique] = None
    return list(names)


def index_unique_keys(keys: Sequence[str]) -> dict[str, int]:
    """The index of each key that occurs exactly once."""
    counts = Counter(keys)
    return {key: index for index, key in enumerate(keys) if counts[key] == 1}


def quote_text(text: str) -> str:
    """``text`` quoted, escaped and truncated to 60 characters."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def format_list(items: Sequence[str], limit: int = 6) -> str:
    """The first ``limit`` items, quoted, and the number of the others."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(quote_text, items[:limit])) + rest


def format_count(number: int, noun: str) -> str:
    """``1 row``, ``2 rows``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
