"""The residuals, as the terms of time and of attributes read them in the midst of a sweep."""

from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import kernel
from recco.compute.threads import parallel_map, row_chunks
from recco.layered.workspace import Observations

CELLS_PER_CHUNK = 250_000
CELLS_PER_TOTAL, N_PARTS = 16, 2
"""Each thread adds into totals of its own, which pays only if they are few beside the ratings."""


class Residuals(NamedTuple):
    """Each latent rating less its score, in the users' order. Who moves a score moves these."""

    values: Floats
    cells: Observations
    user_roots: Floats
    item_roots: Floats
    """The root of each one's share in the noise precision."""

    @property
    def precisions(self) -> Floats:
        """Made anew on each call."""
        return _precisions(0, len(self.user_roots), self)

    def totals(self, groups: Ints, n_groups: int) -> Floats:
        """`weighted_totals` by each rating's group, with no array as long as the log."""
        starts, chunks = self.cells.starts, row_chunks(self.cells.starts, CELLS_PER_CHUNK)

        def add_up(own_chunks: list[tuple[int, int]]) -> Floats:
            totals = np.zeros((n_groups, 2))
            for first, stop in own_chunks:
                cells, precisions = (
                    slice(starts[first], starts[stop]),
                    _precisions(first, stop, self),
                )
                _add_totals(groups[cells], self.values[cells], precisions, totals)
            return totals

        is_worth_sharing = len(chunks) > 1 and len(groups) > CELLS_PER_TOTAL * n_groups
        n_parts = N_PARTS if is_worth_sharing else 1
        return reduce(iadd, parallel_map(add_up, [chunks[n::n_parts] for n in range(n_parts)]))

    def subtract(self, groups: Ints, amounts: Floats) -> None:
        """Take from each residual its group's amount."""
        chunks = [slice(n, n + CELLS_PER_CHUNK) for n in range(0, len(groups), CELLS_PER_CHUNK)]
        parallel_map(lambda cells: _subtract(groups[cells], amounts, self.values[cells]), chunks)


def weighted_totals(groups: Ints, values: Floats, weights: Floats, n_groups: int) -> Floats:
    """(groups, 2): the sum of the weights, and the weighted sum of the values."""
    totals = np.zeros((n_groups, 2))
    _add_totals(groups, values.astype(np.float32), weights.astype(np.float32), totals)
    return totals


@kernel
def _precisions(first: int, stop: int, residuals: Residuals) -> Floats:
    starts, columns, weights = (
        residuals.cells.starts,
        residuals.cells.columns,
        residuals.cells.weights,
    )
    precisions, skipped = (
        np.empty(starts[stop] - starts[first], np.float32),
        np.uint64(starts[first]),
    )
    for user in range(first, stop):
        for cell in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
            root = residuals.user_roots[user] * residuals.item_roots[np.uint32(columns[cell])]
            precisions[cell - skipped] = (
                root * root * (weights[cell] if len(weights) else np.float32(1))
            )
    return precisions


@kernel
def _add_totals(groups: Ints, values: Floats, weights: Floats, totals: Floats) -> None:
    for n in range(len(groups)):
        totals[np.uint32(groups[n]), 0] += weights[n]
        totals[np.uint32(groups[n]), 1] += weights[n] * values[n]


@kernel
def _subtract(groups: Ints, amounts: Floats, values: Floats) -> None:
    for n in range(len(groups)):
        values[n] -= amounts[np.uint32(groups[n])]
