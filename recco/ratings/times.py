"""When each rating was given, in the usual spellings. recco uses only the order of times."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recco.ratings.cells import BLANKS, TEXT, as_flags, as_number, is_number

Times = NDArray[np.datetime64]

TIME = np.dtype("datetime64[us]")
DATE_ORDERS = ("month-first", "day-first")

_NOT_A_TIME = np.datetime64("NaT", "us")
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


def as_days(times: Times) -> NDArray[np.float64]:
    """Days since 1970, as engines take times. A blank is NaN."""
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def looks_like_time(cell: str) -> bool:
    """Whether a cell is a date, or a number large enough to count seconds since 1970."""
    if is_number(cell):
        return as_number(cell) >= 1e8
    return _DATE.match(cell.strip()) is not None


def ends_with_year(times: Times) -> bool:
    """Whether all were numbers such as 25012024, whose order is not that of their dates."""
    numbers = times[:1000].astype("datetime64[s]").astype(np.int64)
    heads, years = np.divmod(numbers, 10_000)
    return bool(((heads > 100) & (heads <= 3112) & (years >= 1970) & (years < 2100)).all())


def at_clock(dates: pa.Array, clocks: pa.Array) -> pa.Array:
    """Join a column of dates to one of times of day."""
    texts = (column.cast(TEXT).fill_null("") for column in (dates, clocks))
    return pc.binary_join_element_wise(*texts, pa.scalar(" ", TEXT))


def read_times(column: pa.Array, order: str | None) -> tuple[dict[str, Times], NDArray[np.bool_]]:
    """The times under each order of day and month (NaT if there is none), and the filled cells."""
    orders = [order] if order else DATE_ORDERS
    if column.type == TEXT and (typed := _as_numbers_or_iso(column)) is None:
        texts = pc.utf8_trim_whitespace(column.fill_null(""))
        filled = ~as_flags(pc.is_in(pc.utf8_lower(texts), pa.array(BLANKS, TEXT)))
        texts = pc.if_else(
            filled, pc.replace_substring_regex(texts, r"^(\d+),(\d+)$", r"\1.\2"), None
        )
        if (typed := _as_numbers_or_iso(texts)) is None:
            return _spelt_out(texts.fill_null(""), order), filled
    times = _typed(typed if column.type == TEXT else column)
    return dict.fromkeys(orders, times), ~np.isnat(times)


def _as_numbers_or_iso(texts: pa.Array) -> pa.Array | None:
    for kind in (pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            texts[:8].cast(kind)  # a cast goes through every cell before it fails
            return texts.cast(kind)
    return None


def _typed(column: pa.Array) -> Times:
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return column.to_numpy(zero_copy_only=False).astype(TIME)
    try:
        counts = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        return np.full(len(column), _NOT_A_TIME)
    # Seconds since 1970, or by their size milli-, micro- or nanoseconds. Any other numbering,
    # such as 20240305 or a spreadsheet's day number, keeps its order.
    size = np.abs(counts)
    unit = np.select(
        [size < 1e11, size < 1e14, size < 1e17, size < 1e19], [1e6, 1e3, 1, 1e-3], np.nan
    )
    return (counts * unit).round().astype(TIME)


def _spelt_out(texts: pa.Array, order: str | None) -> dict[str, Times]:
    """Days and clock times are few, so each distinct one is parsed once."""
    parts = pc.extract_regex(texts, _DAY_AND_CLOCK)
    days = pc.binary_join_element_wise(parts.field("day"), parts.field("year"), pa.scalar("", TEXT))
    days, clocks = days.dictionary_encode(), parts.field("clock").dictionary_encode()
    on_day_zero = [f"1970-01-01 {clock[:40] or '0:00'}" for clock in clocks.dictionary.to_pylist()]
    since_midnight = (_parsed(on_day_zero) - np.datetime64(0, "us"))[clocks.indices.to_numpy()]
    readings = {}
    for tried in [order] if order else DATE_ORDERS:
        distinct = [_day(text, tried, order is None) for text in days.dictionary.to_pylist()]
        readings[tried] = np.array(distinct, TIME)[days.indices.to_numpy()] + since_midnight
    return readings


@lru_cache(maxsize=1 << 16)
def _day(text: str, order: str, guessing: bool) -> np.datetime64:
    if not (found := _DAY_AND_MONTH.fullmatch(text)):
        return _parsed([text])[0] if len(text) < 40 and _HAS_YEAR.fullmatch(text) else _NOT_A_TIME
    month, mark, day, year = int(found[1]), found[2], int(found[3]), int(found[4])
    if guessing and mark == "-" and len(found[4]) == 2:
        return _NOT_A_TIME  # 24-03-05 may as well start with the year
    if order == "day-first" or (guessing and mark == "."):
        month, day = day, month
    if len(found[4]) == 2:
        year += 1900 if year >= 69 else 2000
    try:
        return np.datetime64(date(year, month, day), "us")
    except ValueError:
        return _NOT_A_TIME


def _parsed(texts: list[str]) -> Times:
    stamps = pd.to_datetime(texts, format="mixed", utc=True, errors="coerce")
    return stamps.tz_localize(None).to_numpy().astype(TIME)
