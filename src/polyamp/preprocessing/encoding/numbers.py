"""Parsing formatted numbers: decimal commas, thousands, accountants' signs, units."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyamp.arrays import Flags, Floats
from polyamp.io.reading import Reading
from polyamp.preprocessing.encoding.sheet import Cells, Sheet, match_pattern, to_mask

_WORDS = r"na n/a n.a. <na> nan -nan nat null none missing \n"
_ERRORS = "#n/a #na #div/0! #value! #num! #ref! #name? #null! #spill! #calc!"
MISSING_MARKERS = frozenset(["", "-", "--", "–", "—", ".", "?", *_WORDS.split(), *_ERRORS.split()])
"""What means "missing" in a column of numbers or dates, in any letter case."""

_CURRENCY = r"(?:[A-Z]{0,2}[$]|[€£¥₹]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)"
_DIGITS = r"[.,]?\d(?:[\d.,' ]*\d)?[.,]?(?:[eE][-+]?\d+)?"
# The prefixes and suffixes around the digits.
_PARTS = (
    rf"^(?P<open>\()?(?P<sign>[-+])? ?(?P<currency>{_CURRENCY})? ?(?P<inner>-)?"
    rf"(?P<digits>{_DIGITS})(?P<close>\))?(?P<minus>-)? ?"
    r"(?P<unit>[^\d\s.,:+()/_-](?:[^\d\s]|/\d+){0,11}[23]?)?$"
)
_ANY_NUMBER = re.compile(rf"\(?[-+−]? ?{_CURRENCY}? ?{_DIGITS}\)?-? ?(%|{_CURRENCY})?")
_ASCII_EQUIVALENTS = {"−": "-", "–": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "’": "'"}


def _build_pattern(decimal: str, thousands: str) -> str:
    grouped = (
        rf"[1-9]\d{{0,2}}([{thousands}' ]\d{{3}})+|[1-9]\d?([{thousands}]\d\d)+[{thousands}]\d{{3}}"
    )
    return rf"^((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"


_PATTERNS = {".": _build_pattern(".", ","), ",": _build_pattern(",", ".")}


class ParsedNumbers(NamedTuple):
    """A column read as numbers."""

    values: Floats
    """NaN where a cell is missing or invalid."""
    invalid: Flags
    """The cells that are neither missing nor numbers like the others."""
    unit: str = ""
    """The unit or currency of every number."""
    has_thousands: bool = False
    """Whether a point or comma was parsed as a thousands separator."""


@dataclass(frozen=True)
class NumberFormat:
    """How a file writes numbers. ``decimal`` is None if its cells are ambiguous."""

    decimal: str | None
    is_explicit: bool
    point_is_decimal: bool
    missing: tuple[str, ...]

    @classmethod
    def infer_from(
        cls, sheet: Sheet, used: Iterable[int], reading: Reading, missing: tuple[str, ...] = ()
    ) -> NumberFormat:
        """The format in ``reading``, or else that of the first cells of the ``used`` columns."""
        missing += reading.missing
        if reading.decimal not in (None, *_PATTERNS):
            raise ValueError(f"--decimal must be '.' or ',', not {reading.decimal!r}.")
        if reading.decimal:
            return cls(reading.decimal, True, reading.decimal == ".", missing)
        heads = [sheet.columns[index][:100] for index in used if sheet[index].is_text]
        chunks = [chunk for head in heads for chunk in head.chunks]
        cells = pc.utf8_trim(pa.chunked_array(chunks, pa.string()), " ()-+%$€£")
        point, comma = (match_pattern(cells, _PATTERNS[mark]) for mark in ".,")
        has_points, has_commas = (point & ~comma).any(), (comma & ~point).any()
        decimal = None if has_points == has_commas else "." if has_points else ","
        # Semicolons are the separator of countries that write a thousand as 1.000.
        point_is_decimal = decimal == "." or (not has_commas and sheet.sep != ";")
        return cls(decimal, False, bool(point_is_decimal), missing)

    def find_missing(self, text: pa.ChunkedArray) -> Flags:
        """Which trimmed cells mean "missing"."""
        markers = pa.array([*MISSING_MARKERS, *(value.strip().lower() for value in self.missing)])
        return to_mask(pc.is_in(pc.utf8_lower(text), markers))


def is_missing_marker(cell: str) -> bool:
    """Whether a trimmed cell is empty or a standard missing value marker."""
    return cell.lower() in MISSING_MARKERS


def is_number(cell: str) -> bool:
    """Whether a trimmed cell is a number in any format."""
    return bool(_ANY_NUMBER.fullmatch(cell))


def parse_leniently(values: pa.ChunkedArray) -> Floats:
    """A column's numbers in the most likely format, for layout detection. It never raises."""
    cells = Cells("", values, np.arange(len(values)))
    return parse_numbers(cells, NumberFormat(".", False, True, ())).values


def parse_numbers(cells: Cells, style: NumberFormat) -> ParsedNumbers:
    """The cells' values. Raises ValueError only if the decimal mark is ambiguous."""
    numbers = _parse_cells(cells, style)
    codes = [float(value) for value in style.missing if re.fullmatch(r"[-+]?\d+\.?\d*", value)]
    if codes:
        values = np.where(np.isin(numbers.values, codes), np.nan, numbers.values)
        return numbers._replace(values=values)
    return numbers


def _parse_cells(cells: Cells, style: NumberFormat) -> ParsedNumbers:
    all_valid = np.zeros(len(cells.row_numbers), dtype=bool)
    if pa.types.is_integer(cells.values.type) or pa.types.is_floating(cells.values.type):
        return ParsedNumbers(_to_floats(cells.values), all_valid)
    if cells.is_text and style.point_is_decimal:
        with suppress(pa.ArrowInvalid):
            return ParsedNumbers(_to_floats(cells.values), all_valid)
    text = cells.to_text()
    is_missing = style.find_missing(text)
    text = pc.if_else(is_missing, None, text)
    if style.point_is_decimal or not cells.is_text:
        with suppress(pa.ArrowInvalid):
            return ParsedNumbers(_to_floats(text), all_valid)
    booleans = pc.index_in(pc.utf8_lower(text), pa.array(["false", "true"]))
    if len(booleans) - booleans.null_count > (~is_missing).sum() / 2:
        values = _to_floats(booleans)
        return ParsedNumbers(values, np.isnan(values) & ~is_missing)
    values, unit, has_thousands = _parse_formatted(cells, text, style)
    return ParsedNumbers(values, np.isnan(values) & ~is_missing, unit, has_thousands)


def _parse_formatted(
    cells: Cells, text: pa.ChunkedArray, style: NumberFormat
) -> tuple[Floats, str, bool]:
    digits, sign, unit = _split_affixes(text)
    matches = {mark: match_pattern(digits, pattern) for mark, pattern in _PATTERNS.items()}
    decimal = _infer_decimal_mark(cells, digits, matches, style)
    thousands = "," if decimal == "." else "."
    digits = pc.if_else(matches[decimal], digits, None)
    has_thousands = bool(to_mask(pc.match_substring(digits, thousands)).any())
    for old, new in ((thousands, ""), ("'", ""), (" ", ""), (decimal, ".")):
        digits = pc.replace_substring(digits, old, new)
    values = _to_floats(digits) * sign
    infinite = match_pattern(text, r"(?i)^[-+]?(inf|infinity|∞)$")
    return np.where(infinite, np.inf, values), unit, has_thousands


def _split_affixes(text: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Floats, str]:
    """The unsigned digits, the signs and the commonest unit. Cells with another unit are null."""
    if pc.all(pc.match_substring_regex(text, r"^-?[\d.,]+$")).as_py() is not False:
        return pc.utf8_ltrim(text, "-"), np.where(to_mask(pc.starts_with(text, "-")), -1.0, 1.0), ""
    for old, new in _ASCII_EQUIVALENTS.items():
        text = pc.replace_substring(text, old, new)
    parts = pc.extract_regex(text, _PARTS)

    def has_part(name: str, mark: str) -> Flags:
        return to_mask(pc.equal(pc.struct_field(parts, name), mark))

    minus_count = np.sum([has_part(name, "-") for name in ("sign", "inner", "minus")], axis=0)
    minus_count += has_part("open", "(")
    is_valid = (has_part("open", "(") == has_part("close", ")")) & (minus_count <= 1)
    units = pc.binary_join_element_wise(
        *(pc.struct_field(parts, n) for n in ("currency", "unit")), ""
    )
    counts = pc.value_counts(units.drop_null())
    unit = counts.field(0)[int(np.argmax(counts.field(1)))].as_py() if len(counts) else ""
    is_valid &= to_mask(pc.equal(units, unit))
    return pc.if_else(is_valid, pc.struct_field(parts, "digits"), None), 1.0 - 2 * minus_count, unit


def _infer_decimal_mark(
    cells: Cells, digits: pa.ChunkedArray, matches: dict[str, Flags], style: NumberFormat
) -> str:
    """The column's own evidence comes first, and then the file's."""
    if style.decimal and style.is_explicit:
        return style.decimal
    if matches["."].sum() != matches[","].sum():
        return max(matches, key=lambda mark: matches[mark].sum())
    if style.decimal:
        return style.decimal
    is_ambiguous = pc.match_substring_regex(digits, "," if style.point_is_decimal else "[.,]")
    cells.reject_invalid(
        to_mask(is_ambiguous) & matches["."] & matches[","],
        "may hold a decimal mark or a thousands separator. Give --decimal . or --decimal ,",
    )
    return "."


def _to_floats(values: pa.ChunkedArray) -> Floats:
    """Arrow rounds text correctly, so a number that was printed in full comes back bit for bit."""
    return np.asarray(values.cast(pa.float64(), safe=False), dtype=float)
