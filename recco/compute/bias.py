"""The bias model on arrays: a level, plus a shrunken offset for each row and each column."""

from dataclasses import dataclass

import numpy as np

from recco.compute.arrays import Floats, Ints, take
from recco.compute.communicator import ALONE, Communicator
from recco.compute.kernels import kernel
from recco.compute.ratios import ratio
from recco.compute.records import Record, array
from recco.compute.triples import Triples

USUAL_SHRINKAGE = 5.0
"""In cells of average weight. It counts for as much as PRIOR_OFFSETS offsets of evidence."""
PRIOR_OFFSETS = 4
"""Enough to steady a log of a few users, and nothing beside a hundred."""
LEAST_SHRINKAGE = 0.01
"""Noiseless values would drive the estimate to 0, where the two sides' offsets are not unique."""


@dataclass(frozen=True, eq=False)
class Offsets(Record):
    """x[u, v] = level + rows[u] + columns[v]."""

    level: float
    row_shrinkage: float
    column_shrinkage: float
    rows: Floats = array("rows")
    columns: Floats = array("columns")

    def predict(self, rows: Ints, columns: Ints) -> Floats:
        """An UNKNOWN row or column has no offset."""
        return self.level + take(self.rows, rows) + take(self.columns, columns)


def fit_offsets(
    cells: Triples,
    shrinkage: float | None = None,
    max_sweeps: int = 100,
    tol: float = 1e-4,
    shards: Communicator = ALONE,
) -> Offsets:
    """Minimise sum w (z - x)^2 + shrinkage * sum offset^2.

    With no `shrinkage` given, each side's is estimated as the variance of the noise over that of
    its offsets (empirical Bayes), so the units of values and of weights do not matter.
    """
    n_cells, mean_weight = shards.sum(len(cells)), float(shards.mean(cells.measure))
    level = float(shards.mean(cells.values, cells.weights))
    rows: Floats = np.zeros(cells.n_rows)
    columns: Floats = np.zeros(cells.n_columns)
    row_shrinkage = USUAL_SHRINKAGE * mean_weight if shrinkage is None else shrinkage
    column_shrinkage = row_shrinkage
    column_weights = shards.sum(_column_weights(cells.columns, cells.weights, cells.n_columns))
    for _ in range(max_sweeps):
        before = columns
        row_weights, gaps, error = _sweep(
            cells.starts, cells.columns, cells.values, cells.weights,
            level + columns, float(row_shrinkage), rows,
        )  # fmt: skip
        gaps, error = shards.sum((gaps, error))
        columns = ratio(gaps + column_weights * columns, column_weights + column_shrinkage, empty=0)
        # The level costs nothing, so it takes over whatever a side's offsets have in common.
        for offsets, weights, holders in (
            (rows, row_weights, shards),
            (columns, column_weights, ALONE),
        ):
            common = float(holders.mean(offsets[weights > 0]))
            offsets[weights > 0] -= common
            level += common
        deviation = np.sqrt(error / (mean_weight * n_cells))
        if shards.broadcast(np.abs(columns - before).max() <= tol * deviation):
            break
        if shrinkage is None and error > 0:
            row_freedom = shards.sum((row_weights / (row_weights + row_shrinkage)).sum())
            column_freedom = (column_weights / (column_weights + column_shrinkage)).sum()
            noise = error / max(n_cells - row_freedom - column_freedom, 1)
            row_shrinkage = likely_shrinkage(rows, row_freedom, noise, mean_weight, shards)
            column_shrinkage = likely_shrinkage(columns, column_freedom, noise, mean_weight)
    return Offsets(level, float(row_shrinkage), float(column_shrinkage), rows, columns)


def likely_shrinkage(
    offsets: Floats, freedom: float, noise: float, mean_weight: float, shards: Communicator = ALONE
) -> float:
    """MacKay's update, noise * freedom / sum offset^2, under a weak prior for tiny logs."""
    signal = shards.sum((offsets**2).sum()) / noise + PRIOR_OFFSETS / (
        USUAL_SHRINKAGE * mean_weight
    )
    return max(float((freedom + PRIOR_OFFSETS) / signal), LEAST_SHRINKAGE * mean_weight)


def shrunken_means(cells: Triples, expected: Floats, shrinkage: float) -> Floats:
    """Each row's offset from `expected`, which holds one value a column."""
    offsets = np.zeros(cells.n_rows)
    _sweep(cells.starts, cells.columns, cells.values, cells.weights, expected, shrinkage, offsets)
    return offsets


@kernel
def _column_weights(columns: Ints, weights: Floats | None, n_columns: int) -> Floats:
    """`np.bincount` would first copy the columns to 64 bits."""
    totals = np.zeros(n_columns)
    for cell in range(len(columns)):
        totals[columns[cell]] += 1.0 if weights is None else weights[cell]
    return totals


@kernel
def _sweep(
    starts: Ints,
    columns: Ints,
    values: Floats,
    weights: Floats | None,
    expected: Floats,
    shrinkage: float,
    offsets: Floats,
) -> tuple[Floats, Floats, float]:
    """Refit the rows' `offsets`; return their weights, the columns' gaps and the error."""
    row_weights, gaps = np.zeros(len(offsets)), np.zeros(len(expected))
    error = 0.0
    for row in range(len(offsets)):
        first, stop = np.uint64(starts[row]), np.uint64(starts[row + 1])  # no wrap-around tests
        total, mass = 0.0, 0.0
        for cell in range(first, stop):
            weight = 1.0 if weights is None else weights[cell]
            total += weight * (values[cell] - expected[np.uint32(columns[cell])])
            mass += weight
        row_weights[row] = mass
        offsets[row] = offset = total / (mass + shrinkage) if mass > 0 else 0.0
        for cell in range(first, stop):
            weight = 1.0 if weights is None else weights[cell]
            gap = values[cell] - expected[np.uint32(columns[cell])] - offset
            gaps[np.uint32(columns[cell])] += weight * gap
            error += weight * gap * gap
    return row_weights, gaps, error
