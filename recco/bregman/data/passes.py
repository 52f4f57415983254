"""Compiled passes over a range of rows of `Triples`.

A pass knows no divergence. What it needs of the other axis is tabulated beforehand as *fields*, so
that a cell adds w (loss - term * z), w (mean - z) and w * variance to its sums.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import kernel

LOSS, MEAN, VARIANCE, TERM = range(4)


def _pair_adder(_: Any, table: Any, row: Any, first: Any, second: Any) -> Any:
    """`table[row] += (first, second)` for contiguous pairs of float64, as one vector instruction.

    numba would write two scalar ones, and a scatter is little else.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)
        data = context.make_array(table)(context, builder, arguments[0]).data
        place = builder.gep(builder.bitcast(data, pair.as_pointer()), [arguments[1]])
        addends = ir.Constant(pair, None)
        for lane, addend in enumerate(arguments[2:]):
            addends = builder.insert_element(addends, addend, ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(place, align=8), addends), place, align=8)

    return types.void(table, types.uint64, types.float64, types.float64), generate


_add_pair = intrinsic(_pair_adder)


@kernel
def gather(
    starts: Ints,
    columns: Ints,
    values: Floats,
    weights: Floats | None,
    row_variants: Ints,
    column_labels: Ints,
    fields: Floats,
    loss: Floats,
    slope: Floats,
    curvature: Floats,
) -> None:
    """Add up each row's cells by column cluster. `fields` is (variants, columns, 4)."""
    for row in range(len(loss)):
        own = fields[row_variants[row]]
        row_slope, row_curvature, row_loss = slope[row], curvature[row], 0.0
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column, value = np.uint32(columns[cell]), values[cell]
            weight = 1.0 if weights is None else weights[cell]
            group = np.uint32(column_labels[column])
            row_loss += weight * (own[column, LOSS] - own[column, TERM] * value)
            row_slope[group] += weight * (own[column, MEAN] - value)
            row_curvature[group] += weight * own[column, VARIANCE]
        loss[row] = row_loss


@kernel
def scatter(
    starts: Ints,
    columns: Ints,
    values: Floats,
    weights: Floats | None,
    totals: Floats,
    row_labels: Ints,
    fields: Floats,
    first_cluster: int,
    sums: Floats,
) -> float:
    """Write each column's slope and curvature by row cluster to `sums`; return the whole loss.

    `totals` is from `row_totals`, `fields` is (rows, 4) and `sums` is (row clusters, columns, 2).
    It may hold only some clusters, from `first_cluster` on. Rows of the others are skipped.
    """
    loss = 0.0
    sums.fill(0)
    for row in range(len(row_labels)):
        cluster = np.uint64(row_labels[row] - first_cluster)
        if cluster >= np.uint64(len(sums)):  # unsigned, so those before the first are too
            continue
        offset = cluster * np.uint64(sums.shape[1])
        mean, variance = fields[row, MEAN], fields[row, VARIANCE]
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            weight = 1.0 if weights is None else weights[cell]
            place = offset + np.uint32(columns[cell])
            _add_pair(sums, place, weight * (mean - values[cell]), weight * variance)
        loss += totals[row, 0] * fields[row, LOSS] - totals[row, 1] * fields[row, TERM]
    return loss


@kernel
def row_totals(starts: Ints, values: Floats, weights: Floats | None) -> Floats:
    """Each row's sums of w and of w z. Adding them up in every scatter would slow it by a third."""
    totals = np.empty((len(starts) - 1, 2))
    for row in range(len(totals)):
        mass, total = 0.0, 0.0
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            weight = 1.0 if weights is None else weights[cell]
            mass += weight
            total += weight * values[cell]
        totals[row, 0], totals[row, 1] = mass, total
    return totals


@kernel
def merge(sums: Floats, first: int, stop: int) -> tuple[Floats, Floats]:
    """Add up the `sums` of several scatters, as slope and curvature by (groups, some columns)."""
    n_chunks, n_groups = sums.shape[:2]
    slope, curvature = np.zeros((n_groups, stop - first)), np.zeros((n_groups, stop - first))
    for group in range(n_groups):
        for chunk in range(n_chunks):
            pairs = sums[chunk, group].reshape(-1)[2 * first : 2 * stop]
            for column in range(stop - first):
                slope[group, column] += pairs[2 * column]
                curvature[group, column] += pairs[2 * column + 1]
    return slope, curvature


@kernel
def project(
    starts: Ints,
    columns: Ints,
    values: Floats,
    weights: Floats | None,
    row_guesses: Floats,
    column_guesses: Floats,
    shifts: Floats,
    row_scales: Floats,
    vectors: Floats,
    left: Floats,
) -> Floats:
    """Write R V to `left` and return R' diag(row_scales) R V, for four vectors in V.

    Four is a constant so that the running sums stay in registers.
    """
    right, longest = np.zeros_like(vectors), 0
    for row in range(len(left)):
        longest = max(longest, starts[row + 1] - starts[row])
    residuals = np.empty(longest)
    for row in range(len(left)):
        first, n_cells = np.uint64(starts[row]), np.uint64(starts[row + 1] - starts[row])
        a = b = c = d = 0.0
        for n in range(n_cells):
            column = np.uint32(columns[first + n])
            gap = values[first + n] - row_guesses[row] * column_guesses[column] - shifts[column]
            residuals[n] = gap = gap if weights is None else gap * weights[first + n]
            a, b = a + gap * vectors[column, 0], b + gap * vectors[column, 1]
            c, d = c + gap * vectors[column, 2], d + gap * vectors[column, 3]
        left[row, 0], left[row, 1], left[row, 2], left[row, 3] = a, b, c, d
        scale = row_scales[row]
        for n in range(n_cells):
            column, gap = np.uint32(columns[first + n]), residuals[n] * scale
            _add_pair(right, 2 * column, gap * a, gap * b)
            _add_pair(right, 2 * column + 1, gap * c, gap * d)
    return right
