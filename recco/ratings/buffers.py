"""Columns that grow a batch at a time, in no more memory than they need at the end."""

from __future__ import annotations

from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from recco.compute.arrays import UNKNOWN, Bools, Ints
from recco.errors import ReccoError, check_choice
from recco.ratings.cells import BATCH_ROWS, TEXT, Batch, as_texts, option, pieces, shown
from recco.ratings.ids import Ids, id_text
from recco.ratings.roles import Roles
from recco.ratings.times import (
    DATE_ORDERS,
    TIME,
    Times,
    ends_with_year,
    make_dates,
    read_times,
    span_of,
)

FIRST_TIMES = 1000
"""So many of a column's first times show whether they are numbers such as 25012024."""


class Buffer:
    """An array to append to. The system lengthens a large bytearray without copying it."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype, self._bytes = np.dtype(dtype), bytearray()

    def __len__(self) -> int:
        return len(self._bytes) // self._dtype.itemsize

    def add(self, values: NDArray[Any]) -> None:
        self._bytes += np.ascontiguousarray(values, self._dtype).ravel().view(np.uint8).data

    def pad(self, length: int, value: Any) -> None:
        self.add(np.full(length - len(self), value, self._dtype))

    def take(self) -> NDArray[Any]:
        """Hand over the contents, and forget them."""
        contents, self._bytes = self._bytes, bytearray()
        return np.frombuffer(contents, self._dtype)


def compacted(values: NDArray[Any], keep: Bools) -> NDArray[Any]:
    """`values[keep]`, moved up within the same memory."""
    length = 0
    for piece, kept in zip(pieces(values), pieces(keep), strict=True):
        moved = piece[kept]
        values[length : length + len(moved)] = moved
        length += len(moved)
    return values[:length]


class Places:
    """Remembers where each row came from, as runs of consecutive lines."""

    def __init__(self) -> None:
        self._first_rows: list[int] = []
        self._batches: list[tuple[str, Ints, Ints]] = []
        self.n_rows = 0

    def add(self, origin: str, lines: Ints) -> None:
        breaks = np.flatnonzero(np.diff(lines, prepend=-2) != 1)
        self._first_rows.append(self.n_rows)
        self._batches.append((origin, breaks, lines[breaks]))
        self.n_rows += len(lines)

    def of(self, row: int) -> str:
        """Such as "ratings.csv, line 12"."""
        batch = bisect_right(self._first_rows, row) - 1
        origin, breaks, lines = self._batches[batch]
        row -= self._first_rows[batch]
        run = np.searchsorted(breaks, row, side="right") - 1
        return f"{origin} {lines[run] + row - breaks[run]}"


class IdBuffer:
    """Numbers ids as they arrive, so that the text of each is held once."""

    def __init__(self, role: str, places: Places) -> None:
        self._role, self._places = role, places
        self._codes = Buffer(np.int32)
        self._known = pa.array([], pa.int64())
        self._waiting: list[pa.Array] = []
        self._n_waiting = 0

    def add(self, batch: Batch, roles: Roles) -> None:
        column = roles.cells(batch, self._role)
        is_integer = pa.types.is_integer(column.type) and column.type != pa.uint64()
        if not (is_integer and self._known.type != TEXT):
            column = as_id_column(column, self._role)
            if self._known.type != TEXT:
                self._number_waiting()
                self._known = self._known.cast(TEXT)
        self._waiting.append(column.cast(self._known.type))
        self._n_waiting += len(column)
        # Numbering hashes the known ids again, so it waits for enough new rows to be worth that.
        if self._n_waiting >= max(BATCH_ROWS, 4 * len(self._known)):
            self._number_waiting()

    def take(self, keeps_integers: bool) -> tuple[Ids, Ints]:
        """As `Ids.encode` would give for all the cells at once, but a blank id is refused."""
        self._number_waiting()
        ids, renumbered = self._sorted()
        positions = self._codes.take()
        for piece in pieces(positions):
            piece[:] = renumbered[piece]
        if UNKNOWN in renumbered:
            raise ReccoError(
                f"{self._places.of(int(positions.argmin()))}: the {self._role} column is blank. "
                "Fill in the id, or delete the row."
            )
        ids.refuse_mangled(self._role)
        ids.integers = keeps_integers and self._known.type != TEXT
        return ids, positions

    def _sorted(self) -> tuple[Ids, Ints]:
        texts = self._known.cast(TEXT).to_numpy(zero_copy_only=False)
        if self._known.type == TEXT or self._known.null_count:
            return Ids.encode(texts)
        if ((numbers := self._known.to_numpy()) < 0).any():
            return Ids.encode(texts)
        order = numbers.argsort()  # the order of `Ids.encode`, with no Python for each id
        return Ids(texts[order]), order.argsort().astype(np.int32)

    def _number_waiting(self) -> None:
        if self._n_waiting:
            together = pa.concat_arrays([self._known, *self._waiting])
            encoded = together.dictionary_encode(null_encoding="encode")
            self._codes.add(encoded.indices.to_numpy()[len(self._known) :])
            self._known = encoded.dictionary
        self._waiting, self._n_waiting = [], 0


def encode_ids(column: pa.Array) -> tuple[Ids, Ints]:
    """`Ids.encode` for one Arrow column."""
    encoded = as_id_column(column, "id").dictionary_encode(null_encoding="encode")
    ids, positions = Ids.encode(encoded.dictionary.to_numpy(zero_copy_only=False))
    return ids, positions[encoded.indices.to_numpy()]


def as_id_column(column: pa.Array, role: str) -> pa.Array:
    """Ids of any type as text. Those that are text already have yet to pass through `id_text`."""
    if isinstance(column.type, pa.BaseExtensionType):  # such as UUIDs
        return pa.array(as_texts(column), TEXT)
    if pa.types.is_nested(column.type):
        raise ReccoError(f"The {role} column holds {column.type}. Store ids as text.")
    if column.type == TEXT or pa.types.is_integer(column.type):
        return column.cast(TEXT)
    encoded = column.dictionary_encode()
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
    texts = [None if value != value else id_text(value) for value in distinct]
    return pa.array(texts, TEXT).take(encoded.indices)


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
