"""The windows of a backtest. Each is tested by models that know only what came before it."""

import re
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from recco.errors import ReccoError, check_count, warn
from recco.ratings import Ratings
from recco.ratings.splits import start_of_latest
from recco.tables.times import TIME, Times

Start = float | str | date | np.datetime64
"""The latest share of the ratings, or the first date to test."""
Horizon = str | timedelta

MAX_WINDOWS = 1_000
"""Each is a fit of every model."""

_TICK = np.timedelta64(1, "us")
_COMPACT_DATE = re.compile(r"[12][0-9]{7}")
_LENGTH = re.compile(r"([0-9]{1,6}) *([a-z]+)")
_SHORT_UNITS = {"h": "hours", "d": "days", "w": "weeks", "mo": "months", "y": "years"}
_UNITS = _SHORT_UNITS | {name: unit for unit in _SHORT_UNITS.values() for name in (unit, unit[:-1])}


class Window(NamedTuple):
    """From `start` up to, but without, `end`."""

    start: np.datetime64
    end: np.datetime64


def choose_windows(
    ratings: Ratings, by_time: Start | None, horizon: Horizon | None, n_windows: int | None
) -> list[Window]:
    """Consecutive windows, of which some may be empty.

    They start at `by_time` or, without it, end with the log. Each lasts `horizon`; without one,
    they share the remaining ratings equally.
    """
    times = _known_times(ratings)
    n_windows = 1 if n_windows is None else check_count("windows", n_windows, 1, MAX_WINDOWS)
    start = None if by_time is None else _as_start(ratings, times, by_time)
    if horizon is not None:
        _require_dates(ratings, "A horizon")
        edges = _regular_edges(times, start, horizon, n_windows)
    elif start is not None:
        edges = _equal_count_edges(times[times >= start], start, n_windows)
    else:
        raise ReccoError("Windows need --by-time or --horizon (by_time= or horizon= in Python).")
    if edges[0] <= times.min():
        raise ReccoError(
            f"No rating comes before {spell(edges[0])}, so there is nothing to train on. "
            f"{_span(times)} Start later, or test a shorter time."
        )
    return list(map(Window, edges[:-1], edges[1:]))


def spell(time: np.datetime64) -> str:
    """A time in ISO 8601, to the second; at midnight, the date alone."""
    text = str(np.datetime_as_string(time, unit="s"))
    return text.removesuffix("T00:00:00").replace("T", " ")


def _span(times: Times) -> str:
    return f"The log runs from {spell(times.min())} to {spell(times.max())}."


def _known_times(ratings: Ratings) -> Times:
    if ratings.times is None or (is_blank := np.isnat(ratings.times)).all():
        return ratings.ordered_times()  # which refuses, and names the cause
    if n_blank := np.count_nonzero(is_blank):
        warn(
            f"{n_blank:,} of the {len(ratings):,} ratings have no time. They count as the oldest: "
            "models learn from them, and are not tested on them."
        )
    return ratings.times[~is_blank]


def _as_start(ratings: Ratings, times: Times, by_time: Start) -> np.datetime64:
    if isinstance(by_time, str | int) and _COMPACT_DATE.fullmatch(str(by_time)):
        by_time = str(by_time)
    elif isinstance(by_time, str):
        with suppress(ValueError):
            by_time = float(by_time)
    if not isinstance(by_time, str | date | np.datetime64):
        return start_of_latest(times, by_time)
    # Only ISO dates: 01/06/2024 means two things, and a wrong guess would pass unnoticed.
    stamp = pd.to_datetime(by_time, format="ISO8601", utc=True, errors="coerce")
    if pd.isna(stamp):
        raise ReccoError(
            f"Give the time to test from as a date, such as 2024-06-01, or as the latest share of "
            f"the ratings, such as 0.2; not {by_time!r}."
        )
    _require_dates(ratings, "A date")
    start = _as_time(stamp)
    if start > times.max():
        raise ReccoError(
            f"No rating is from {spell(start)} or later, so there is nothing to test on. "
            f"{_span(times)}"
        )
    return start


def _require_dates(ratings: Ratings, what: str) -> None:
    if not ratings.has_dates:
        raise ReccoError(
            f"{what} needs real dates, and this log's times only put its ratings in order. "
            "Test on a share instead, such as --by-time 0.2 (by_time= in Python)."
        )


def _as_time(stamp: pd.Timestamp) -> np.datetime64:
    return stamp.to_datetime64().astype(TIME)


def _as_step(horizon: Horizon) -> pd.DateOffset | pd.Timedelta:
    if isinstance(horizon, timedelta) and horizon > timedelta(0):
        return pd.Timedelta(horizon)
    found = _LENGTH.fullmatch(str(horizon).strip().lower())
    if found and int(found[1]) and found[2] in _UNITS:
        return pd.DateOffset(**{_UNITS[found[2]]: int(found[1])})
    raise ReccoError(
        f"Write the horizon as a whole number and a unit: 12h, 30d, 2w, 3mo or 1y; not {horizon!r}."
    )


def _regular_edges(
    times: Times, start: np.datetime64 | None, horizon: Horizon, n_windows: int
) -> list[np.datetime64]:
    step = _as_step(horizon)
    anchor, first = (times.max() + _TICK, -n_windows) if start is None else (start, 0)
    try:
        # Each edge is counted from the anchor, so that a short month does not shift later ones.
        return [_as_time(pd.Timestamp(anchor) + (first + n) * step) for n in range(n_windows + 1)]
    except (OverflowError, ValueError) as error:
        raise ReccoError(f"The horizon {horizon} is far too long. {_span(times)}") from error


def _equal_count_edges(tested: Times, start: np.datetime64, n_windows: int) -> list[np.datetime64]:
    tested = np.sort(tested)
    inner = tested[np.arange(1, n_windows) * len(tested) // n_windows]
    return [start, *inner, tested[-1] + _TICK]
