"""Columns that grow a batch at a time, in no more memory than they need at the end."""

from __future__ import annotations

from bisect import bisect_right
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from recco.compute.arrays import UNKNOWN, Bools, Ints
from recco.errors import ReccoError
from recco.ratings.roles import Roles
from recco.tables.cells import BATCH_ROWS, TEXT, Batch, as_texts, pieces
from recco.tables.ids import Ids, blank_id, id_text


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
            raise blank_id(self._places.of(int(positions.argmin())), self._role)
        if self._known.type == TEXT:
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
