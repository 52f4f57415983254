"""Products over the observed cells of a matrix, with gradients, in time linear in the cells.

Autograd's own gathers and sparse products are slow on a CPU. Here every product and every
gradient is an `embedding_bag`, by rows or by columns, which is quick and sums in a fixed order.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.nn.functional import embedding_bag

from recco.compute.triples import Triples

CELLS_PER_CHUNK = 4096
"""Gathered rows of this many cells stay in a CPU's cache."""


@dataclass(frozen=True)
class Lines:
    """Cells grouped by row, or by column: line n owns the cells `starts[n]:starts[n + 1]`."""

    starts: Tensor
    own: Tensor
    """Each cell's line."""
    other: Tensor
    """Each cell's line on the other side."""

    def sums(self, values: Tensor, table: Tensor) -> Tensor:
        """For each line, the sum over its cells of `value * table[other]`. No gradient."""
        return embedding_bag(
            self.other,
            table.detach().contiguous(),
            self.starts,
            mode="sum",
            per_sample_weights=values,
            include_last_offset=True,
        )

    def reduce(self, values: Tensor, how: str, start: float) -> Tensor:
        """The "sum" or the "max" of `start` and each line's `values`, which have a row a cell."""
        return torch.segment_reduce(values, how, offsets=self.starts, initial=start, unsafe=True)

    def select(self, cells: Tensor) -> Lines:
        starts = torch.searchsorted(cells, self.starts, out_int32=True)
        return Lines(starts, self.own.index_select(0, cells), self.other.index_select(0, cells))


@dataclass(frozen=True)
class Sparse:
    """A matrix held both by rows and by columns, so that its transpose is free."""

    by_row: Lines
    by_column: Lines
    row_values: Tensor
    column_values: Tensor

    @property
    def T(self) -> Sparse:
        return Sparse(self.by_column, self.by_row, self.column_values, self.row_values)

    def __matmul__(self, table: Tensor) -> Tensor:
        return _Product.apply(table, self)  # type: ignore[no-untyped-call]

    def sums(self) -> Tensor:
        """Each row's sum, as a column."""
        return self @ self.row_values.new_ones(len(self.by_column.starts) - 1, 1)


@dataclass(frozen=True)
class Pattern:
    """The sparsity pattern of the observed cells. Values that go with them are in row order."""

    by_row: Lines
    by_column: Lines
    column_order: Tensor
    """The cells' places in row order, listed column by column."""

    @classmethod
    def of(cls, triples: Triples, device: torch.device) -> Pattern:
        def lines(side: Triples) -> Lines:
            parts = side.starts, side.rows, side.columns
            return Lines(*(torch.tensor(p, dtype=torch.int32, device=device) for p in parts))

        order = triples.transposed_order()
        return cls(lines(triples), lines(triples.transposed), torch.tensor(order, device=device))

    def holding(self, values: Tensor) -> Sparse:
        by_column = values.index_select(0, self.column_order)
        return Sparse(self.by_row, self.by_column, values, by_column)

    def select(self, keep: Tensor) -> tuple[Pattern, Tensor]:
        """The cells where `keep` is true, and their places among all cells."""
        in_rows = _places(keep)
        in_columns = _places(keep.index_select(0, self.column_order))
        renumbered = keep.cumsum(0, dtype=torch.int32) - 1
        order = renumbered.index_select(0, self.column_order.index_select(0, in_columns))
        return Pattern(
            self.by_row.select(in_rows), self.by_column.select(in_columns), order
        ), in_rows

    def sample_sum(self, left: Tensor, right: Tensor) -> Tensor:
        """`left + right.T` at these cells alone, for two columns."""
        rows, columns = self.by_row.own, self.by_row.other
        return left[:, 0].index_select(0, rows) + right[:, 0].index_select(0, columns)

    def sample_product(self, left: Tensor, right: Tensor) -> Tensor:
        """`left @ right.T` at these cells alone."""
        return _SampledProduct.apply(left, right, self)  # type: ignore[no-untyped-call]


def _places(keep: Tensor) -> Tensor:
    return keep.nonzero()[:, 0].int()


class _Product(Function):
    @staticmethod
    def forward(context: Any, table: Tensor, matrix: Sparse) -> Tensor:
        context.matrix = matrix
        return matrix.by_row.sums(matrix.row_values, table)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.matrix.T @ gradient, None


class _SampledProduct(Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor, cells: Pattern) -> Tensor:
        context.save_for_backward(left, right)
        context.cells = cells
        rows, columns = (
            side.split(CELLS_PER_CHUNK) for side in (cells.by_row.own, cells.by_row.other)
        )
        return torch.cat(
            [
                left.index_select(0, row).mul_(right.index_select(0, column)).sum(1)
                for row, column in zip(rows, columns, strict=True)
            ]
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        left, right = context.saved_tensors
        matrix = context.cells.holding(gradient.contiguous())
        return matrix @ right, matrix.T @ left, None
