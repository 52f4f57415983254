"""The cells of a matrix in memory: observed triples, a dense array, or a sparse one of zeros."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recco.bregman.data import passes
from recco.bregman.data.cells import BATCH, Entries, Guess, MatrixCells
from recco.bregman.model import Model
from recco.bregman.objective import BareSums, Summary
from recco.compute.arrays import Floats, Ints
from recco.compute.ragged import starts_of
from recco.compute.threads import Result, parallel_map, row_chunks
from recco.compute.triples import Triples

CHUNK = 250_000
"""Cells in a thread's share of a pass: a few tenths of a millisecond, worth waking it for."""
MAX_CHUNKS = 64
"""Each chunk of a scatter has its own table of sums, so their number bounds the memory."""
MAX_COPIED = 2**24
"""Up to this many cells, speed is worth a narrow copy and a transposed one."""
CACHED_SUMS = 2**18
"""A scatter is twice as fast as a gather while its sums stay in cache."""


class TripleCells(MatrixCells):
    """A matrix whose absent cells are missing."""

    def __init__(self, triples: Triples) -> None:
        self.triples = triples
        self.shape, self.n_stored = triples.shape, len(triples)
        self._cuts: dict[int, list[slice]] = {}

    @property
    def counts(self) -> Ints:
        return self.triples.counts

    def on_rows(self, rows: Ints, function: Callable[[Triples], Result]) -> Result:
        """Apply `function` to some rows, given in rising order."""
        return function(self.triples.take_rows(rows) if len(rows) < self.shape[0] else self.triples)

    def arrays(self, rows: slice) -> tuple[Ints, Ints, Floats, Floats | None]:
        """What a pass over these rows reads: starts, columns, values and weights."""
        starts, columns, values, weights = self._views
        return starts[rows.start : rows.stop + 1], columns, values, weights

    def entries(self) -> Iterator[Entries]:
        triples = self.triples
        for first, stop in row_chunks(triples.starts, BATCH):
            starts = triples.starts[first : stop + 1]
            cells = slice(starts[0], starts[-1])
            if cells.start < cells.stop:
                rows = np.repeat(np.arange(first, stop), np.diff(starts))
                yield Entries((rows, triples.columns[cells].astype(np.intp)), *self._at(cells))

    def distribution(self) -> Iterator[tuple[Floats, Floats | None]]:
        return (self._at(slice(n, n + BATCH)) for n in range(0, len(self.triples), BATCH))

    def bare_sums(self, model: Model, axis: int) -> BareSums:
        return self.tally(model, axis, fields_facing(model, axis))

    def tally(self, model: Model, axis: int, fields: Floats) -> BareSums:
        """Add up `fields` over the cells, for each index of `axis` and each group."""
        other_labels, n_groups = model.labels[1 - axis], model.blocks.shape[1 - axis]
        if model.problem.scheme.has_details:
            # Candidates are compared by each index's own loss, which only a gather gives.
            cells = self.transposed if axis else self
            return cells.gather(model.labels[axis], other_labels, fields, n_groups)
        if axis == 1:
            return self.scatter(other_labels, fields[0], n_groups)
        if self.scatters_to_rows(n_groups):
            return self.transposed.scatter(other_labels, fields[0], n_groups)
        return self.gather(np.zeros(self.shape[0], np.int32), other_labels, fields, n_groups)

    def scatters_to_rows(self, n_groups: int) -> bool:
        """Whether the rows' sums are best found by a scatter over the transposed cells."""
        return self.n_stored <= MAX_COPIED and self.shape[0] * n_groups <= CACHED_SUMS

    def residual_products(
        self, guess: Guess, vectors: Floats, row_scales: Floats
    ) -> tuple[Floats, Floats]:
        def project(job: tuple[slice, Floats]) -> tuple[Floats, Floats]:
            rows, four = job
            left = np.empty((rows.stop - rows.start, 4))
            return left, passes.project(
                *self.arrays(rows),
                guess.rows[rows], guess.columns, guess.shifts, row_scales[rows], four, left,
            )  # fmt: skip

        chunks = self.chunks(4 * self.shape[1])
        n_vectors = vectors.shape[1]
        padded = np.zeros((len(vectors), n_vectors + -n_vectors % 4))
        padded[:, :n_vectors] = vectors
        lefts, rights = [], []
        for first in range(0, n_vectors, 4):
            four = np.ascontiguousarray(padded[:, first : first + 4])
            parts = parallel_map(project, [(rows, four) for rows in chunks])
            lefts.append(np.concatenate([left for left, _ in parts]))
            rights.append(sum(right for _, right in parts))
        return np.hstack(lefts)[:, :n_vectors], np.hstack(rights)[:, :n_vectors]

    def gather(self, variants: Ints, labels: Ints, fields: Floats, n_groups: int) -> BareSums:
        """The sums of each row, by the `labels` of the columns."""

        def run(rows: slice) -> None:
            outputs = (table[rows] for table in sums)
            passes.gather(*self.arrays(rows), variants[rows], labels, fields, *outputs)

        n_rows = self.shape[0]
        sums = BareSums(np.zeros(n_rows), *np.zeros((2, n_rows, n_groups)))
        parallel_map(run, self.chunks(0))
        return sums

    def scatter(self, row_labels: Ints, fields: Floats, n_groups: int) -> BareSums:
        """The sums of each column, by `row_labels`. All columns get the mean loss."""

        def run(number: int) -> float:
            rows = chunks[number]
            by_row = totals[rows], row_labels[rows], fields[rows]
            return passes.scatter(*self.arrays(rows), *by_row, 0, sums[number])

        n_columns, totals = self.shape[1], self.row_totals
        chunks = self.chunks(2 * n_groups * n_columns)
        sums = np.empty((len(chunks), n_groups, n_columns, 2))
        loss = sum(parallel_map(run, range(len(chunks))))
        slope, curvature = passes.merge(sums, 0, n_columns)
        return BareSums(np.full(n_columns, loss / n_columns), slope.T, curvature.T)

    @cached_property
    def row_totals(self) -> Floats:
        starts, _, values, weights = self._views
        return passes.row_totals(starts, values, weights)

    @cached_property
    def transposed(self) -> TripleCells:
        return TripleCells(self._narrow.transposed)

    def chunks(self, n_outputs: int, n_cells: int = 0) -> list[slice]:
        """Ranges of rows with `n_cells` or more, each worth the `n_outputs` sums that it fills."""
        size = max(CHUNK, n_cells, 4 * n_outputs, len(self.triples) // MAX_CHUNKS)
        if size not in self._cuts:
            self._cuts[size] = [slice(*rows) for rows in row_chunks(self.triples.starts, size)]
        return self._cuts[size]

    @cached_property
    def _views(self) -> tuple[Ints, Ints, Floats, Floats | None]:
        """Some arrays come read-only, which to numba is another type. So all are made so."""
        own = self._narrow
        weights = None if own.weights is None else _read_only(own.weights)
        return _read_only(own.starts), _read_only(own.columns), _read_only(own.values), weights

    @cached_property
    def _narrow(self) -> Triples:
        """A pass waits for memory, so it reads the narrowest types that lose nothing."""
        triples = self.triples
        if len(triples) > MAX_COPIED:
            return triples
        if max(self.shape) <= 2**16:
            triples = replace(triples, columns=triples.columns.astype(np.uint16, copy=False))
        return triples.with_values(_narrowest(triples.values))

    def _at(self, cells: slice) -> tuple[Floats, Floats | None]:
        weights = self.triples.weights
        return self.triples.values[cells], None if weights is None else weights[cells]


class SparseCells(MatrixCells):
    """A full matrix that stores only its non-zeros, such as counts of words.

    Sums are linear in the values, so they are those of a matrix of zeros, which have a closed form,
    plus a pass over the non-zeros. Only a problem that does not pool visits the zeros.
    """

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        self.shape, self.n_stored = matrix.shape, matrix.nnz
        starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
        self.stored = TripleCells(Triples(starts, columns, matrix.data, None, matrix.shape[1]))

    def entries(self) -> Iterator[Entries]:
        n_rows = max(1, BATCH // self.shape[1])
        for first in range(0, self.shape[0], n_rows):
            dense = self.matrix[first : first + n_rows].toarray()
            rows, columns = np.indices(dense.shape).reshape(2, -1)
            yield Entries((first + rows, columns), dense.ravel(), None)

    def distribution(self) -> Iterator[tuple[Floats, Floats | None]]:
        yield from self.stored.distribution()
        if n_zeros := self.shape[0] * self.shape[1] - self.matrix.nnz:
            yield np.zeros(1), np.array([n_zeros], float)

    def summary(self) -> Summary:
        return super().summary()._replace(n_cells=self.shape[0] * self.shape[1])

    def bare_sums(self, model: Model, axis: int) -> BareSums:
        fields = fields_facing(model, axis)
        of_zeros = np.zeros((model.blocks.shape[1 - axis], len(fields), 4))
        np.add.at(of_zeros, model.labels[1 - axis], fields.transpose(1, 0, 2))
        fields[..., : passes.TERM] = 0
        loss, slope, curvature = self.stored.tally(model, axis, fields)
        variants = model.labels[axis] if model.problem.scheme.has_details else 0
        loss += of_zeros[..., passes.LOSS].sum(0)[variants]
        slope += of_zeros[..., passes.MEAN].T[variants]
        curvature += of_zeros[..., passes.VARIANCE].T[variants]
        return BareSums(loss, slope, curvature)

    def residual_products(
        self, guess: Guess, vectors: Floats, row_scales: Floats
    ) -> tuple[Floats, Floats]:
        row_factors = np.column_stack([guess.rows, np.ones_like(guess.rows)])
        column_factors = np.column_stack([guess.columns, guess.shifts])
        left = self.matrix @ vectors - row_factors @ (column_factors.T @ vectors)
        scaled = row_scales[:, None] * left
        return left, self.matrix.T @ scaled - column_factors @ (row_factors.T @ scaled)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _narrowest(values: Floats) -> NDArray[Any]:
    """`values` as bytes, which hold whole stars and small counts, or in single precision."""

    def is_exact(narrow: NDArray[Any]) -> bool:
        return np.array_equal(narrow, values[: len(narrow)])

    with np.errstate(all="ignore"):
        for dtype in (np.uint8, np.float32):
            if values.dtype == dtype:
                break
            # A type that fails nearly always does so on the first batch.
            if is_exact(values[:BATCH].astype(dtype)) and is_exact(narrow := values.astype(dtype)):
                return narrow
    return values


def dense_cells(values: Floats, weights: Floats | None = None) -> TripleCells:
    """The cells of a dense matrix, less those that are NaN or have weight 0."""
    observed = ~np.isnan(values)
    if weights is not None:
        observed &= weights > 0
        weights = np.asarray(weights[observed], np.float64)
    starts = starts_of(observed.sum(1))
    columns = np.broadcast_to(np.arange(values.shape[1], dtype=np.int32), values.shape)[observed]
    kept = np.asarray(values[observed], np.float64)
    return TripleCells(Triples(starts, columns, kept, weights, values.shape[1]))


def fields_facing(model: Model, axis: int) -> Floats:
    """What the other axis brings to a cell, as (variants, its indices, 4): see `passes`.

    In scheme 4 that varies with the cell's cluster along `axis`; otherwise there is one variant.
    """
    other = model.axes[1 - axis]
    terms = other.effects + other.details.T if other.details.size else other.effects[None]
    fields = np.empty((*terms.shape, 4))
    for place, field in enumerate((*model.problem.cell_sums(terms, 0.0), terms)):
        fields[..., place] = field
    return fields
