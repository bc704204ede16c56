"""Reading dates and times as days since 1970-01-01."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyamp.arrays import Floats
from polyamp.preprocessing.encoding.numbers import NumberFormat
from polyamp.preprocessing.encoding.sheet import Cells, match_pattern

_ISO = "ISO8601"
_DATE_FORMATS = {
    r"\d{4}-\d\d?-\d\d?": [_ISO],
    r"\d{4}-(0[1-9]|1[0-2])$": [_ISO],
    r"\d{4}/\d\d?/\d\d?": ["%Y/%m/%d"],
    r"\d{4}\.\d\d\.\d\d": ["%Y.%m.%d"],
    r"\d\d?/\d\d?/\d{2,4}": ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"(\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d)": ["%d.%m.%Y", "%d.%m.%y"],
    r"\d\d?[ -]\pL{3,9}[ -]\d{2,4}": ["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"],
    r"\pL{3,9} \d\d?, \d{4}": ["%b %d, %Y", "%B %d, %Y"],
    r"\d\d?:\d\d": [""],
}
_TIME_FORMATS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_SAMPLE_SIZE = 200  # distinct values: enough to rank the formats, and quick to parse
_TIME_PATTERN = r"($|[T: ].*)$"


class ParsedDates(NamedTuple):
    """A column read as dates, and the ``strptime`` format that read it."""

    days: Floats
    format: str


def parse_dates(
    cells: Cells, style: NumberFormat, explicit: str | None, trained: str = ""
) -> ParsedDates | None:
    """The cells' dates, or None if most of them don't look like dates.

    ``explicit`` is the user's format. ``trained`` is the training table's, and breaks a tie.
    """
    text = cells.to_text()
    is_missing = style.find_missing(text)
    encoded = pc.if_else(is_missing, None, text).combine_chunks().dictionary_encode()
    distinct, codes = encoded.dictionary, np.asarray(encoded.indices.fill_null(-1))
    sample = distinct[:_SAMPLE_SIZE]
    if not len(sample):
        return None
    formats = [
        day if day == _ISO else (day + time).strip()
        for pattern, days in _DATE_FORMATS.items()
        if match_pattern(sample, f"^{pattern}{_TIME_PATTERN}").mean() >= 0.5
        for day in days
        for time in _TIME_FORMATS
    ]
    if explicit and np.isfinite(_to_days(sample, explicit)).mean() >= 0.5:
        formats = [explicit]
    elif trained and np.isfinite(_to_days(sample, trained)).all() and (formats or trained != _ISO):
        formats.insert(0, trained)
    if not formats:
        return None

    # Formats are scored on the sample, and only the best are tried on the whole column.
    formats = list(dict.fromkeys(filter(None, formats)))
    scores = {candidate: np.isfinite(_to_days(sample, candidate)).sum() for candidate in formats}
    best = [candidate for candidate, score in scores.items() if score == max(scores.values())]
    parsed = {
        candidate: np.append(_to_days(distinct, candidate), np.nan)[codes] for candidate in best
    }
    valid = [candidate for candidate in best if np.isfinite(parsed[candidate][~is_missing]).all()]
    if not valid:
        closest = min(parsed.values(), key=lambda days: np.isnan(days).sum())
        cells.reject_invalid(
            np.isnan(closest) & ~is_missing,
            "is not a date like the others. Correct it, or give --date-format, "
            "--missing, --text or --drop.",
        )
    if trained not in valid and len(valid) > 1:
        cells.reject_invalid(
            (parsed[valid[0]] != parsed[valid[1]]) & ~is_missing,
            "may have the day or the month first. "
            f"Give --date-format '{valid[0]}' or --date-format '{valid[1]}'.",
        )
    return ParsedDates(parsed[valid[0]], valid[0])


def _to_days(text: pa.Array, date_format: str) -> Floats:
    """NaN where the text doesn't match. Times are taken as UTC unless they give their zone."""
    import pandas as pd

    times = pd.to_datetime(text.to_pandas(), format=date_format, errors="coerce", utc=True)
    has_day = date_format == _ISO or any(code in date_format for code in ("%Y", "%y"))
    epoch = np.datetime64("1970-01-01" if has_day else "1900-01-01")
    return np.asarray((times.dt.tz_localize(None).to_numpy() - epoch) / np.timedelta64(1, "D"))
