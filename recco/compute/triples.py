"""The observed cells of a matrix, as every engine reads them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.kernels import kernel
from recco.compute.ragged import rows_of, starts_of
from recco.compute.threads import parallel_map, row_chunks

CELLS_PER_CHUNK = 60_000


@dataclass(frozen=True, eq=False)
class Triples:
    """(row, column, value) cells, sorted by row and then by column.

    The one order makes every result independent of the order of the input. Unlike in a SciPy
    matrix, a stored 0 is a value and an absent cell is missing. Treat the arrays as read-only:
    they are shared.
    """

    starts: Ints
    """int64; row r owns the cells `starts[r]:starts[r + 1]`."""
    columns: Ints
    """int32."""
    values: Floats
    weights: Floats | None
    """Positive; None when all are 1, so that kernels compile without them."""
    n_columns: int
    times: Floats | None = None
    """Days since 1970, or NaN. Only models that read times pay for them."""

    @classmethod
    def from_coordinates(
        cls,
        rows: Ints,
        columns: Ints,
        values: Floats,
        weights: Floats | None,
        shape: tuple[int, int],
    ) -> Triples:
        """Sort cells given in any order. Cells that are already sorted are not copied."""
        rows, columns = (np.ascontiguousarray(side, np.int32) for side in (rows, columns))
        values = np.ascontiguousarray(values, np.float64)
        weights = None if weights is None else np.ascontiguousarray(weights, np.float64)
        if (rows[:-1] <= rows[1:]).all():
            starts = np.searchsorted(rows, np.arange(shape[0] + 1, dtype=np.int32))
            cells = cls(starts, columns, values, weights, shape[1])
            return cells if is_sorted(rows, columns) else _sorted_within_rows(cells, rows)
        order = cell_order(rows, columns, shape)
        weights = None if weights is None else weights[order]
        return cls(_starts(rows, shape[0]), columns[order], values[order], weights, shape[1])

    @classmethod
    def stacked(cls, parts: Sequence[Triples]) -> Triples:
        """The rows of several matrices, one after another. Times are kept if all have them."""
        counts, columns, values = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("counts", "columns", "values")
        )
        is_weighted = any(part.weights is not None for part in parts)
        weights = np.concatenate([part.measure for part in parts]) if is_weighted else None
        timed = [part.times for part in parts if part.times is not None]
        times = np.concatenate(timed) if len(timed) == len(parts) else None
        return cls(starts_of(counts), columns, values, weights, parts[0].n_columns, times)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_rows(self) -> int:
        return len(self.starts) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_columns

    @property
    def counts(self) -> Ints:
        """The number of cells in each row."""
        return np.diff(self.starts)

    @property
    def column_counts(self) -> Ints:
        return np.diff(_starts(self.columns, self.n_columns))  # bincount would copy to 64 bits

    @property
    def rows(self) -> Ints:
        """The row of each cell, made anew on each call."""
        return rows_of(self.counts)

    @property
    def measure(self) -> Floats:
        """The weight of each cell, 1 where none was given."""
        return np.broadcast_to(1.0, len(self)) if self.weights is None else self.weights

    @cached_property
    def transposed(self) -> Triples:
        """The same cells by column. Each chunk of rows fills its own part of every column."""

        def count(chunk: tuple[int, int]) -> Ints:
            cells = slice(*self.starts[list(chunk)])
            return np.diff(_starts(self.columns[cells], self.n_columns))

        def move(number: int) -> None:
            for source, target in zip(self._payload, (values, weights, times), strict=True):
                if source is not None and target is not None:
                    first, stop = chunks[number]
                    free = places[number].copy()
                    _transpose(first, stop, self.starts, self.columns, source, free, rows, target)

        chunks = row_chunks(self.starts, max(len(self) // 4, CELLS_PER_CHUNK, 4 * self.n_columns))
        counts = np.array(parallel_map(count, chunks), np.int64).reshape(
            len(chunks), self.n_columns
        )
        starts = starts_of(counts.sum(axis=0))
        places = starts[:-1] + counts.cumsum(axis=0) - counts
        rows, values = np.empty_like(self.columns), np.empty_like(self.values)
        weights = None if self.weights is None else np.empty_like(self.weights)
        times = None if self.times is None else np.empty_like(self.times)
        parallel_map(move, range(len(chunks)))
        return Triples(starts, rows, values, weights, self.n_rows, times)

    def transposed_order(self) -> Ints:
        """Where each cell of `transposed` is in this matrix."""
        next_place = self.transposed.starts.copy()
        return _counting_sort(_identity(len(self)), self.columns, next_place)

    def with_values(self, values: NDArray[Any]) -> Triples:
        return replace(self, values=values)

    def select(self, keep: Bools) -> Triples:
        """The cells where `keep` is true, in a matrix of the same shape."""
        return self._take_cells(np.searchsorted(np.flatnonzero(keep), self.starts), keep)

    def take_rows(self, rows: Ints) -> Triples:
        """A matrix of just these rows, numbered in the order given."""
        counts = self.starts[rows + 1] - self.starts[rows]
        starts = starts_of(counts)
        cells = np.repeat(self.starts[rows] - starts[:-1], counts) + np.arange(starts[-1])
        return self._take_cells(starts, cells)

    def hold_out(self, share: float, rng: np.random.Generator) -> tuple[Triples, Triples]:
        """Split the cells at random into (kept, held out)."""
        held = rng.random(len(self), dtype=np.float32) < share
        return self.select(~held), self.select(held)

    def to_csr(self, values: Floats) -> sparse.csr_array:
        """A SciPy matrix with `values` at these cells, for products."""
        # With 64-bit starts SciPy would copy the columns to 64 bits as well.
        starts = self.starts.astype(np.int32) if len(self) < 2**31 else self.starts
        return sparse.csr_array((values, self.columns, starts), shape=self.shape)

    @property
    def _payload(self) -> tuple[Floats, Floats | None, Floats | None]:
        return self.values, self.weights, self.times

    def _take_cells(self, starts: Ints, cells: Ints | Bools) -> Triples:
        weights, times = (None if a is None else a[cells] for a in (self.weights, self.times))
        columns, values = self.columns[cells], self.values[cells]
        return Triples(starts, columns, values, weights, self.n_columns, times)


def cell_order(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Ints:
    """The stable permutation that sorts cells by row and then by column, in linear time."""
    order = _identity(len(rows))
    for keys, n_keys in ((columns, shape[1]), (rows, shape[0])):
        order = _counting_sort(order, keys, _starts(keys, n_keys))
    return order


def _sorted_within_rows(cells: Triples, rows: Ints) -> Triples:
    """Logs often come grouped by user; those are sorted in pieces that fit the cache."""
    columns, values = np.empty_like(cells.columns), np.empty_like(cells.values)
    weights = None if cells.weights is None else np.empty_like(cells.weights)

    def sort(chunk: tuple[int, int]) -> None:
        first, stop = chunk
        piece = slice(cells.starts[first], cells.starts[stop])
        shape = (stop - first, cells.n_columns)
        order = cell_order(rows[piece] - first, cells.columns[piece], shape)
        cells.columns[piece].take(order, out=columns[piece], mode="clip")  # clip: not buffered
        cells.values[piece].take(order, out=values[piece], mode="clip")
        if cells.weights is not None and weights is not None:
            weights[piece] = cells.weights[piece][order]

    parallel_map(sort, row_chunks(cells.starts, max(CELLS_PER_CHUNK, 4 * cells.n_columns)))
    return Triples(cells.starts, columns, values, weights, cells.n_columns)


def _identity(n_cells: int) -> Ints:
    return np.arange(n_cells, dtype=np.int32 if n_cells < 2**31 else np.int64)


@kernel
def is_sorted(rows: Ints, columns: Ints) -> bool:
    """Whether cells are sorted by row and then by column, with no cell twice."""
    out_of_order = 0
    for cell in range(1, len(rows)):
        before = (np.int64(rows[cell - 1]) << 32) + columns[cell - 1]
        out_of_order += (np.int64(rows[cell]) << 32) + columns[cell] <= before
    return out_of_order == 0


@kernel
def _starts(keys: Ints, n_keys: int) -> Ints:
    starts = np.zeros(n_keys + 1, np.int64)
    for key in keys:
        starts[key + 1] += 1
    for key in range(n_keys):
        starts[key + 1] += starts[key]
    return starts


@kernel
def _counting_sort(order: Ints, keys: Ints, next_place: Ints) -> Ints:
    result = np.empty_like(order)
    for cell in order:
        result[next_place[keys[cell]]] = cell
        next_place[keys[cell]] += 1
    return result


@kernel
def _transpose(
    first: int,
    stop: int,
    starts: Ints,
    columns: Ints,
    values: Floats,
    next_place: Ints,
    rows: Ints,
    moved: Floats,
) -> None:
    for row in range(first, stop):
        for cell in range(starts[row], starts[row + 1]):
            place = next_place[columns[cell]]
            rows[place], moved[place] = row, values[cell]
            next_place[columns[cell]] = place + 1
