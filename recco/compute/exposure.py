"""Who rated what, whatever the rating: a low-rank model of the mask.

With M the mask and D = count + 5 on each side, D^-1/2 M D^-1/2 ~ U S V'. A row is described by
where its own cells fall on V, so a new row needs no refit.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator

from recco.compute.arrays import Floats, Ints
from recco.compute.communicator import ALONE, Communicator
from recco.compute.kernels import kernel
from recco.compute.records import Record, array
from recco.compute.svd import exact_gram, truncated_svd
from recco.compute.threads import parallel_map, row_chunks, single_threaded_blas
from recco.compute.triples import Triples

DAMPING = 5
RANK = 64
CELLS_PER_CHUNK = 100_000


@dataclass(frozen=True, eq=False)
class Exposure(Record):
    basis: Floats = array("columns", "components")
    """V / sqrt(count + 5), the strongest component first."""
    counts: Floats = array("columns")

    @classmethod
    def fit(cls, cells: Triples, rank: int = RANK, n_iter: int = 4) -> Exposure:
        """The exposure of the rows of `cells` to its columns."""
        return cls.fit_both(cells, rank, n_iter)[0]

    @classmethod
    def fit_both(
        cls, cells: Triples, rank: int, n_iter: int, shards: Communicator = ALONE
    ) -> tuple[Exposure, Exposure]:
        """`fit(cells)` and `fit(cells.transposed)`, from one SVD."""
        flipped = cells.transposed
        column_counts = shards.sum(flipped.counts)
        row_scale, column_scale = _damped_scale(cells.counts), _damped_scale(column_counts)

        def times(block: Floats) -> Floats:
            return row_scale * row_sums(cells, column_scale * block.reshape(cells.n_columns, -1))

        def transposed_times(block: Floats) -> Floats:
            return column_scale * row_sums(flipped, row_scale * block.reshape(cells.n_rows, -1))

        scaled_mask = LinearOperator(
            cells.shape, times, transposed_times, times, np.float32, transposed_times
        )
        with single_threaded_blas():
            left, _, right = truncated_svd(
                scaled_mask, rank, np.random.default_rng(0), n_iter, shards
            )
        return (
            cls(right * column_scale, column_counts.astype(np.float32)),
            cls(left * row_scale, cells.counts.astype(np.float32)),
        )

    def transposed(self, cells: Triples, shards: Communicator = ALONE) -> Exposure:
        """The second half of `fit_both`, made again from this first half and the same `cells`."""
        left, row_scale = self.project(cells), _damped_scale(cells.counts)
        left *= row_scale
        left /= np.sqrt(shards.sum(exact_gram(left).diagonal())).astype(np.float32)
        left *= row_scale
        return Exposure(left, cells.counts.astype(np.float32))

    def project(self, cells: Triples) -> Floats:
        """Each row's coordinates, as (rows, components)."""
        return row_sums(cells, self.basis)

    @property
    def loadings(self) -> Floats:
        """`project(cells) @ loadings.T` smooths the mask: about the chance of each cell."""
        return self.basis * (self.counts[:, None] + DAMPING)


def row_sums(cells: Triples, table: Floats) -> Floats:
    """For each row, the sum of `table[column]` over its cells: the mask times `table`."""
    table = np.ascontiguousarray(table, np.float32)
    sums = np.zeros((cells.n_rows, table.shape[1]), np.float32)
    parallel_map(
        lambda rows: _add_rows(*rows, cells.starts, cells.columns, table, sums),
        row_chunks(cells.starts, CELLS_PER_CHUNK),
    )
    return sums


def _damped_scale(counts: Ints) -> Floats:
    return ((counts + DAMPING) ** -0.5).astype(np.float32)[:, None]


@kernel
def _add_rows(
    first: int, stop: int, starts: Ints, columns: Ints, table: Floats, sums: Floats
) -> None:
    for row in range(first, stop):
        total = sums[row]
        cell, end = starts[row], starts[row + 1]
        while cell + 4 <= end:  # four at a time, to write the total a quarter as often
            a, b = table[columns[cell]], table[columns[cell + 1]]
            c, d = table[columns[cell + 2]], table[columns[cell + 3]]
            for n in range(len(total)):
                total[n] += a[n] + b[n] + c[n] + d[n]
            cell += 4
        for last in range(cell, end):
            a = table[columns[last]]
            for n in range(len(total)):
                total[n] += a[n]
