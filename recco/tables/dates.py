"""Reading times: dates in the usual spellings, or numbers that give only the order."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recco.compute.arrays import Bools
from recco.tables.cells import TEXT, are_blank, as_flags
from recco.tables.numbers import as_number, is_number
from recco.tables.times import EPOCH, TIME, Times, as_seconds

DATE_ORDERS = ("month-first", "day-first")

FIRST_UNIX_TIME = 1e8
"""March 1973. Smaller numbers count something other than seconds since 1970."""
SPREADSHEET_DAYS = (29_221, 54_789)
"""1980 to 2050, as spreadsheets number days."""

_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")
_PACKED = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# 2024-03-05, 5/3/24 or 5 Mar 2024, and March 5, 2024; but no ISBN or IP address.
_DATE = re.compile(
    r"(?i)(\d{4}[/.-]\d\d?[/.-]\d\d?|\d\d?[/. -]+(\d\d?|[^\W\d]{3,9})[/., -]+\d{2,4}"
    r"|(\w+,? )?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\S* +\d\d?,? .*\d{4})(?![\d.-])"
)
_DAY_AND_MONTH = re.compile(r"([0-9]{1,2})([/.-]) ?([0-9]{1,2})\2 ?([0-9]{4}|[0-9]{2})")
_HAS_YEAR = re.compile(r".*[0-9]{4}.*|[0-9]{1,2}[ /-][a-z]{3,9}[ /-][0-9]{2}", re.IGNORECASE)
# The year may follow the clock, as in "Tue Mar 5 09:22:08 2024".
_DAY_AND_CLOCK = (
    r"(?s)^(?P<day>.*?)(?:[T, ]+(?P<clock>[0-9]{1,2}:[0-9]{2}.*?)(?P<year> [0-9]{4})?)?$"
)


def looks_like_time(cell: str) -> bool:
    """Whether a cell is a date, a number such as 20240131, or a Unix time."""
    if is_number(cell):
        is_packed = re.fullmatch("(19|20)[0-9]{2}(0[1-9]|1[0-2])[0-3][0-9]", cell.strip())
        return bool(is_packed) or as_number(cell) >= FIRST_UNIX_TIME
    return _DATE.match(cell.strip()[:100]) is not None


def span_of(*parts: Times) -> Times:
    """The earliest and the latest of some times; NaT if all are blank."""
    ends = [end.reduce(part) for part in parts if len(part) for end in (np.fmin, np.fmax)]
    return np.array([end.reduce(ends) for end in (np.fmin, np.fmax) if ends], TIME)


def holds_dates(span: Times, day_numbers: bool) -> bool:
    """Whether a column that runs over `span` holds dates, and not a counter.

    Only the whole column tells a spreadsheet's `day_numbers` from a counter in that range.
    """
    low, high = as_seconds(span).tolist()
    first, last = SPREADSHEET_DAYS
    return max(-low, high) >= FIRST_UNIX_TIME or (day_numbers and first <= low <= high <= last)


def as_dates(times: Times, day_numbers: bool) -> Times:
    """Times that are known to be dates, with 0 and -1 blank and any `day_numbers` converted."""
    first, last = SPREADSHEET_DAYS
    if not (times <= EPOCH + np.timedelta64(last, "s")).any():
        return times
    numbers = as_seconds(times)
    dates, are_days = times.copy(), day_numbers & (numbers >= first) & (numbers <= last)
    dates[are_days] = _SPREADSHEET_EPOCH + (numbers[are_days] * 86_400).round().astype("m8[s]")
    dates[(numbers == 0) | (numbers == -1)] = "NaT"  # what exports write for "unknown"
    return dates


def ends_with_year(times: Times) -> bool:
    """Whether all were numbers such as 25012024, whose order is not that of their dates."""
    heads, years = np.divmod(times.astype("datetime64[s]").astype(np.int64), 10_000)
    return bool(((heads > 100) & (heads <= 3112) & (years >= 1970) & (years < 2100)).all())


def joined(columns: list[pa.Array], between: str) -> pa.Array:
    """Join the parts of a time that have a column each."""
    texts = (column.cast(TEXT).fill_null("") for column in columns)
    return pc.binary_join_element_wise(*texts, pa.scalar(between, TEXT))


class ParsedTimes(NamedTuple):
    by_order: dict[str, Times]
    """The times under each order of day and month that was tried; NaT where there is none."""
    filled: Bools
    are_numbers: bool
    """Whether the cells are bare numbers, and not spelt or stored as dates."""


def read_times(column: pa.Array, order: str | None) -> ParsedTimes:
    """Read a column of any type in one of DATE_ORDERS, or in both if `order` is None."""
    typed = _as_numbers_or_iso(column) if column.type == TEXT else column
    if typed is None:
        texts = pc.utf8_trim_whitespace(column.fill_null(""))
        filled = ~are_blank(texts)
        with_points = pc.replace_substring_regex(texts, r"^(\d+),(\d+)$", r"\1.\2")
        texts = pc.if_else(filled, with_points, None)
        if (typed := _as_numbers_or_iso(texts)) is None:
            return ParsedTimes(_spelt_out(texts.fill_null(""), order), filled, False)
    if is_dated(typed):
        times, filled = (
            typed.to_numpy(zero_copy_only=False).astype(TIME),
            as_flags(typed.is_valid()),
        )
    else:
        times, filled = _from_numbers(typed)
    by_order = dict.fromkeys([order] if order else DATE_ORDERS, times)
    return ParsedTimes(by_order, filled, not is_dated(typed) and bool(filled.any()))


def is_dated(column: pa.Array) -> bool:
    """Whether a column's type is a date or a timestamp."""
    return pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)


def _as_numbers_or_iso(texts: pa.Array) -> pa.Array | None:
    for kind in (pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            texts[:8].cast(kind)  # a cast goes through every cell before it fails
            return texts.cast(kind)
    return None


def _from_numbers(column: pa.Array) -> tuple[Times, Bools]:
    try:
        counts = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        return np.full(len(column), "NaT", TIME), as_flags(column.is_valid())
    digits = f"{np.fmax.reduce(counts, initial=0):.0f}"
    if len(digits) in _PACKED and digits.startswith(("19", "20")):
        codes, distinct = pd.factorize(counts, use_na_sentinel=False)
        times = _parsed([f"{count:.0f}" for count in distinct], _PACKED[len(digits)])[codes]
        if 2 * np.count_nonzero(~np.isnat(times)) > np.count_nonzero(counts > 0):
            return times, counts > 0
    # Seconds since 1970, or by their size milli-, micro- or nanoseconds.
    size = np.abs(counts)
    unit = np.select(
        [size < 1e11, size < 1e14, size < 1e17, size < 1e19], [1e6, 1e3, 1, 1e-3], np.nan
    )
    return (counts * unit).round().astype(TIME), ~np.isnan(counts)


def _spelt_out(texts: pa.Array, order: str | None) -> dict[str, Times]:
    """Days and clock times are few, so each distinct one is parsed once."""
    parts = pc.extract_regex(texts, _DAY_AND_CLOCK)
    days = joined([parts.field("day"), parts.field("year")], "").dictionary_encode()
    clocks = parts.field("clock").dictionary_encode()
    on_day_zero = [f"1970-01-01 {clock[:40] or '0:00'}" for clock in clocks.dictionary.to_pylist()]
    since_midnight = (_parsed(on_day_zero) - EPOCH)[clocks.indices.to_numpy()]
    readings = {}
    for tried in [order] if order else DATE_ORDERS:
        distinct = [_year_first(text, tried, order is None) for text in days.dictionary.to_pylist()]
        readings[tried] = _parsed(distinct)[days.indices.to_numpy()] + since_midnight
    return readings


def _year_first(text: str, order: str, guessing: bool) -> str:
    """A day as pandas cannot misread it: it would swap day and month to suit each cell."""
    if not (found := _DAY_AND_MONTH.fullmatch(text)):
        return text if len(text) < 40 and _HAS_YEAR.fullmatch(text) else ""
    month, mark, day, year = found.groups()
    if order == "day-first" or (guessing and mark == "."):
        month, day = day, month
    if int(month) > 12 or (guessing and mark == "-" and len(year) == 2):
        return ""  # 24-03-05 may as well start with the year
    century = "" if len(year) == 4 else "19" if year >= "69" else "20"
    return f"{century}{year}-{month}-{day}"


def _parsed(texts: list[str], form: str = "mixed") -> Times:
    stamps = pd.to_datetime(texts, format=form, utc=True, errors="coerce")
    return stamps.tz_localize(None).to_numpy().astype(TIME)
