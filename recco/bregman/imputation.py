"""Fill a table by averaging many small scheme-4 co-clusterings of it.

One co-clustering is coarse, and a row with few cells cannot say which cluster it is in. So each
member of the ensemble weighs all its clusters by their posterior. Members differ in their sizes,
their starts and the rows that they see. Columns must be standardised, with NaN where missing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from recco.bregman.data.matrices import dense_cells
from recco.bregman.fit import fit_coclustering
from recco.compute.arrays import Floats, Ints
from recco.compute.svd import truncated_svd
from recco.compute.threads import parallel_map, single_threaded_blas
from recco.progress import Advance

MAX_ROWS = 2_000
"""Rows that one member sees. Each sees others, and the cost stops growing with the table."""
MAX_SIZES = 40, 16
"""Caps on the root of each side's length, since scheme 4 makes a pass for every cluster."""
MAX_ITER = 3
PRECISION = 0.05
"""Members are averaged, so settling each one buys nothing."""
LEAST_VARIANCE = 1e-3
"""Of a standardised cell. A member that fits exactly must still give finite posteriors."""
CELLS_PER_BATCH = 2**18
"""Small enough for a batch's temporaries to stay in cache."""
MIN_WIDTH = 256
"""A row of a narrow table still has a temporary for each block, so it counts as this many cells."""


class Member(NamedTuple):
    """A row is one of the `templates`, plus an offset of its own in each column cluster."""

    templates: Floats
    """(row clusters, columns)."""
    shares: Floats
    column_labels: Ints
    shrinkage: float
    variance: float

    @classmethod
    def fit(
        cls, table: Floats, sizes: tuple[int, int], shrinkage: float, rng: np.random.Generator
    ) -> Member:
        cells = dense_cells(table)
        model, objectives = fit_coclustering(
            cells, sizes, scheme=4, shrinkage=shrinkage, max_iter=MAX_ITER, tol=0,
            precision=PRECISION, rng=rng,
        )  # fmt: skip
        rows, columns = model.axes
        templates = model.problem.means(
            model.blocks[:, columns.labels] + columns.effects + columns.details.T
        )
        shares = np.bincount(rows.labels, minlength=sizes[0]) + 1.0
        variance = max(objectives[-1] / cells.n_stored, LEAST_VARIANCE)
        return cls(templates, shares / shares.sum(), columns.labels, shrinkage, variance)

    def predict(self, table: Floats) -> Floats:
        """The posterior mean of every cell. Each row is placed on its own, so rows may be new."""
        known, values = 1.0 - np.isnan(table), np.nan_to_num(table)
        groups = np.unique(self.column_labels, return_inverse=True)[1]
        blocks = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
        counts = np.stack([known[:, own].sum(axis=1, keepdims=True) for own in blocks])
        # (column clusters, rows, row clusters): the sum of what a template leaves unexplained.
        sums = np.stack(
            [
                values[:, own].sum(axis=1, keepdims=True) - known[:, own] @ self.templates.T[own]
                for own in blocks
            ]
        )
        # The penalised least squares of scheme 4 for one row, solved exactly.
        damping = self.shrinkage / (counts + self.shrinkage)
        effects = (damping * sums).sum(axis=0) / ((damping * counts).sum(axis=0) + self.shrinkage)
        offsets = effects + (sums - counts * effects) / (counts + self.shrinkage)
        costs = known @ self.templates.T**2 - 2 * values @ self.templates.T
        costs -= (offsets * sums).sum(axis=0)
        chances = softmax(np.log(self.shares) - costs / (2 * self.variance), axis=1)
        return chances @ self.templates + (chances * offsets).sum(axis=2)[groups].T


def fit_members(
    table: Floats,
    sizes: Sequence[int | None],
    n_members: int,
    shrinkage: float,
    rng: np.random.Generator,
    advance: Advance,
) -> list[Member]:
    """A size of None is drawn for each member, from half to twice the root of the side's length."""
    usable = np.flatnonzero(~np.isnan(table).all(axis=1))

    def fit(rng: np.random.Generator) -> Member:
        sample = table[rng.permutation(usable)[:MAX_ROWS]]
        drawn = np.minimum(np.sqrt(sample.shape), MAX_SIZES) * 2 ** rng.uniform(-1, 1, 2)
        n_row_clusters, n_column_clusters = (
            min(size or max(round(draw), 1), length)
            for size, draw, length in zip(sizes, drawn, sample.shape, strict=True)
        )
        member = Member.fit(sample, (n_row_clusters, n_column_clusters), shrinkage, rng)
        advance()
        return member

    with single_threaded_blas():
        return parallel_map(
            fit, [np.random.default_rng(s) for s in rng.integers(2**63, size=n_members)]
        )


def complete(members: Sequence[Member], table: Floats) -> Floats:
    """The members' mean prediction of every cell."""

    def fill(rows: slice) -> None:
        filled[rows] = sum(member.predict(table[rows]) for member in members) / len(members)

    filled, step = np.empty_like(table), max(1, CELLS_PER_BATCH // max(table.shape[1], MIN_WIDTH))
    with single_threaded_blas():
        parallel_map(fill, [slice(first, first + step) for first in range(0, len(table), step)])
    return filled


def orientations(table: Floats, rng: np.random.Generator) -> Floats:
    """+1 or -1 for each column, so that columns which move oppositely can share a cluster."""
    leading = truncated_svd(np.nan_to_num(table), 1, rng)[2].sum(axis=1)
    return np.where(leading < 0, -1.0, 1.0)
