"""A log's column of times, which can be understood only when all of it has been seen."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from recco.compute.arrays import Bools, Ints
from recco.errors import check_choice
from recco.messages import option, shown
from recco.ratings.buffers import Buffer, Places
from recco.ratings.roles import Roles
from recco.ratings.strays import Calendar, are_few
from recco.tables.cells import Batch, as_texts, pieces
from recco.tables.dates import (
    DATE_ORDERS,
    as_dates,
    ends_with_year,
    holds_dates,
    read_times,
    span_of,
)
from recco.tables.times import TIME, Times

FIRST_TIMES = 1000
"""So many of a column's first times show whether they are numbers such as 25012024."""


class Readings(NamedTuple):
    """What a column of times may mean."""

    possible: list[Times]
    doubt: str | None = None
    """Why there is not just one reading, and the cure."""
    are_dates: bool = False
    """False where at most the order is known."""
    are_numbers: bool = False
    bad_rows: Ints = np.empty(0, np.int64)
    """The few rows whose time is unreadable or a stray. It is blank in `possible`."""
    first_bad: str | None = None
    """One of those times, and where it is."""


class TimeClues(NamedTuple):
    """All that some rows say about how to read their column of times.

    Parts of a table that are read apart pool their clues, and so are read as the whole would be.
    """

    doubt: str | None = None
    """Why the column cannot be used, whatever it holds."""
    ruled_out: tuple[str, str] = ("", "")
    """For each of DATE_ORDERS, a cell that only the other order reads."""
    ambiguous: str = ""
    """A cell that the two orders read differently."""
    unreadable: str = ""
    """A cell that neither order reads."""
    n_unreadable: int = 0
    n_filled: int = 0
    has_numbers: bool = False
    first: Times = np.empty(0, TIME)
    span: Times = np.empty(0, TIME)
    calendar: Calendar = Calendar()

    def followed_by(self, later: TimeClues) -> TimeClues:
        return TimeClues(
            self.doubt or later.doubt,
            (self.ruled_out[0] or later.ruled_out[0], self.ruled_out[1] or later.ruled_out[1]),
            self.ambiguous or later.ambiguous,
            self.unreadable or later.unreadable,
            self.n_unreadable + later.n_unreadable,
            self.n_filled + later.n_filled,
            self.has_numbers or later.has_numbers,
            np.append(self.first, later.first[: FIRST_TIMES - len(self.first)]),
            span_of(self.span, later.span),
            self.calendar.merged(later.calendar),
        )

    def misfits(self) -> str | None:
        """The cells that no one way of writing dates fits, unless they are a few slips."""
        if self.has_numbers and ends_with_year(self.first):
            return "numbers such as 05032024"
        if not are_few(self.n_unreadable, self.n_filled):
            return self.unreadable
        return " and ".join(self.ruled_out) if all(self.ruled_out) else None


class TimeBuffer:
    """Holds the times under each order of day and month, until a cell rules that order out."""

    def __init__(self, places: Places, order: str | None, role: str = "time") -> None:
        check_choice("dates", order, (None, *DATE_ORDERS))
        self._places, self._order, self._role = places, order, role
        self._month_first = Buffer(TIME)
        self._day_first: list[tuple[int, Times]] = []  # only the batches where it differs
        self._unreadable_rows = Buffer(np.int64)
        self.clues = TimeClues()

    def add(self, batch: Batch, roles: Roles) -> None:
        """Take the times, if it has any, of the batch that `places` got last."""
        self.clues = self.clues._replace(doubt=self.clues.doubt or roles.time_doubt)
        if self._role not in roles.labels:
            return
        column, order = roles.cells(batch, self._role), self._order or roles.dates
        n_before = self._places.n_rows - len(batch)

        def quote_first(cells: Bools) -> str:
            if not cells.any():
                return ""
            index = int(cells.argmax())
            cell = as_texts(column[index : index + 1])[0]
            return f"{shown(cell)} ({self._places.of(n_before + index)})"

        by_order, filled, are_numbers = read_times(column, order)
        month_first, day_first = (by_order[order or tried] for tried in DATE_ORDERS)
        differ = month_first.view(np.int64) != day_first.view(np.int64)
        either = np.fmin(month_first, day_first) if differ.any() else month_first
        unreadable = filled & np.isnat(either)
        self._month_first.pad(n_before, "NaT")
        self._month_first.add(month_first)
        self._unreadable_rows.add(n_before + np.flatnonzero(unreadable))
        if differ.any():
            self._day_first.append((n_before, day_first))
        not_month_first, not_day_first = (
            differ & np.isnat(month_first),
            differ & np.isnat(day_first),
        )
        own = TimeClues(
            ruled_out=(quote_first(not_month_first), quote_first(not_day_first)),
            ambiguous=quote_first(differ),
            unreadable=quote_first(unreadable),
            n_unreadable=int(unreadable.sum()),
            n_filled=int(filled.sum()),
            has_numbers=are_numbers,
            first=month_first,
            span=span_of(month_first, day_first) if differ.any() else span_of(month_first),
            calendar=Calendar.of(as_dates(either, are_numbers)),
        )
        self.clues = self.clues.followed_by(own)

    def take(
        self,
        clues: TimeClues | None = None,
        *,
        day_numbers: bool = True,
        keeps_strays: bool = False,
    ) -> Readings:
        """Hand over the times. If they are part of a table, give the `clues` of all of it.

        `day_numbers` allows a column of a spreadsheet's day numbers. Dates far from all the
        others become blank unless it `keeps_strays`, since a pair may be asked about at any time.
        """
        clues = clues or self.clues
        if clues.doubt or not len(self._month_first):
            return Readings([], clues.doubt)
        if cells := clues.misfits():
            return Readings(
                [],
                f"No one way of writing dates fits {cells}. Write times as 2024-03-05 14:30, "
                f"or ignore them with {option('time_column', 'none')}.",
            )
        if np.isnat(clues.span).all():
            return Readings([])
        possible, are_dates = self._possible(clues), holds_dates(clues.span, day_numbers)
        if are_dates:
            # Among dates that are spelt out, 09:00 on 1 January 1970 is no day number.
            converts = clues.has_numbers or not holds_dates(clues.span, day_numbers=False)
            for piece in (piece for times in possible for piece in pieces(times)):
                piece[:] = as_dates(piece, converts)
        bad_rows, first_bad = self._unreadable_rows.take(), self.clues.unreadable or None
        if are_dates and not keeps_strays and len(rows := clues.calendar.find_strays(possible[0])):
            day = possible[0][rows[0]].astype("datetime64[D]")
            first_bad = first_bad or f"{day} ({self._places.of(rows[0])})"
            bad_rows = np.union1d(bad_rows, rows)
            for times in possible:
                times[rows] = "NaT"
        doubt = None
        if len(possible) > 1:
            are_dates = False
            doubt = (
                f"The date {clues.ambiguous} may start with the day or with the month. "
                f"Pass {option('dates', 'day-first')} or month-first."
            )
        return Readings(possible, doubt, are_dates, clues.has_numbers, bad_rows, first_bad)

    def _possible(self, clues: TimeClues) -> list[Times]:
        """The column under each order that no cell rules out, unless both read it alike."""
        self._month_first.pad(self._places.n_rows, "NaT")
        month_first = self._month_first.take()
        against_month_first, against_day_first = clues.ruled_out
        if against_day_first or not clues.ambiguous:
            return [month_first]
        day_first = month_first if against_month_first else month_first.copy()
        for start, times in self._day_first:
            day_first[start : start + len(times)] = times
        return [day_first] if against_month_first else [month_first, day_first]
