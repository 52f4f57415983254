"""A log's column of times, which can be understood only when all of it has been seen."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from recco.compute.arrays import Bools
from recco.errors import check_choice
from recco.messages import option, shown
from recco.ratings.buffers import Buffer, Places
from recco.ratings.roles import Roles
from recco.tables.cells import Batch, as_texts
from recco.tables.dates import DATE_ORDERS, ends_with_year, make_dates, read_times, span_of
from recco.tables.times import TIME, Times
from recco.tables.times import as_days as as_days

FIRST_TIMES = 1000
"""So many of a column's first times show whether they are numbers such as 25012024."""


class Readings(NamedTuple):
    """What a column of times may mean."""

    possible: list[Times]
    doubt: str | None = None
    """Why there is not just one reading, and the cure."""
    are_dates: bool = False
    """False where at most the order is known."""


class TimeClues(NamedTuple):
    """All that some rows say about how to read their column of times.

    Parts of a table that are read apart pool their clues, and so are read as the whole would be.
    """

    doubt: str | None = None
    """Why the column cannot be used, whatever it holds."""
    ruled_out: tuple[str, str] = ("", "")
    """For each of DATE_ORDERS, a cell that cannot be read in that order."""
    ambiguous: str = ""
    """A cell that the two orders read differently."""
    first: Times = np.empty(0, TIME)
    span: Times = np.empty(0, TIME)

    def followed_by(self, later: TimeClues) -> TimeClues:
        return TimeClues(
            self.doubt or later.doubt,
            (self.ruled_out[0] or later.ruled_out[0], self.ruled_out[1] or later.ruled_out[1]),
            self.ambiguous or later.ambiguous,
            np.append(self.first, later.first[: FIRST_TIMES - len(self.first)]),
            span_of(self.span, later.span),
        )


class TimeBuffer:
    """Holds the times under each order of day and month, until a cell rules that order out."""

    def __init__(self, places: Places, order: str | None, role: str = "time") -> None:
        check_choice("dates", order, (None, *DATE_ORDERS))
        self._places, self._order, self._role = places, order, role
        self._first = Buffer(TIME)
        self._day_first: list[tuple[int, Times]] = []  # only the batches where it differs
        self.clues = TimeClues()

    def add(self, batch: Batch, roles: Roles) -> None:
        """Take the times, if it has any, of the batch that `places` got last."""
        self.clues = self.clues.followed_by(TimeClues(roles.time_doubt))
        if self._role not in roles.labels:
            return
        column, order = roles.cells(batch, self._role), self._order or roles.dates
        n_before = self._places.n_rows - len(batch)

        def quote(flags: Bools) -> str:
            if not flags.any():
                return ""
            index = int(flags.argmax())
            cell = as_texts(column[index : index + 1])[0]
            return f"{shown(cell)} ({self._places.of(n_before + index)})"

        readings, filled = read_times(column, order)
        month_first, day_first = (readings[order or tried] for tried in DATE_ORDERS)
        self._first.pad(n_before, "NaT")
        self._first.add(month_first)
        if ambiguous := quote(month_first.view(np.int64) != day_first.view(np.int64)):
            self._day_first.append((n_before, day_first))
        ruled_out = quote(filled & np.isnat(month_first)), quote(filled & np.isnat(day_first))
        span = span_of(month_first, day_first) if ambiguous else span_of(month_first)
        own = TimeClues(None, ruled_out, ambiguous, month_first, span)
        self.clues = self.clues.followed_by(own)

    def take(self, day_numbers: bool = True, clues: TimeClues | None = None) -> Readings:
        """Hand over the times. If they are part of a table, give the `clues` of all of it."""
        clues = clues or self.clues
        if clues.doubt or not len(self._first):
            return Readings([], clues.doubt)
        self._first.pad(self._places.n_rows, "NaT")
        month_first = self._first.take()
        against = ("numbers such as 05032024",) * 2 if ends_with_year(clues.first) else None
        against_month_first, against_day_first = against or clues.ruled_out
        if against_month_first and against_day_first:
            cells = " and ".join(dict.fromkeys([against_month_first, against_day_first]))
            return Readings(
                [],
                f"No one way of writing dates fits {cells}. Write times as 2024-03-05 14:30, "
                f"or ignore them with {option('time_column', 'none')}.",
            )
        possible = [] if against_month_first else [month_first]
        if clues.ambiguous and not against_day_first:
            possible.append(month_first.copy())
            for start, times in self._day_first:
                possible[-1][start : start + len(times)] = times
        if np.isnat(np.fmax.reduce(possible[0])):
            return Readings([])
        doubt = (
            f"The date {clues.ambiguous} may start with the day or with the month. "
            f"Pass {option('dates', 'day-first')} or month-first."
        )
        are_dates = [make_dates(times, clues.span, day_numbers) for times in possible]
        return Readings(possible, doubt if possible[1:] else None, are_dates == [True])
