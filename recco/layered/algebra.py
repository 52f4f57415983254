"""Small dense linear algebra in float32, on matrices whose width is a multiple of 16."""

import numpy as np

from recco.compute.arrays import Floats
from recco.compute.kernels import inner_kernel
from recco.layered.simd import N_LANES, lane_sum, load, multiply_add, splat, store

TILE = 128
"""Rows of a design matrix that stay in the fastest cache together."""


@inner_kernel
def dot(left: Floats, left_row: int, right: Floats, right_row: int) -> float:
    """`left[left_row] @ right[right_row]`, over the width of `left`."""
    total = splat(0)
    for block in range(0, left.shape[1], N_LANES):
        total = multiply_add(load(left, left_row, block), load(right, right_row, block), total)
    return lane_sum(total)


@inner_kernel
def copy_scaled(source: Floats, row: int, factor: float, target: Floats, target_row: int) -> None:
    """`target[target_row] = factor * source[row]`, over the width of `target`."""
    for block in range(0, target.shape[1], N_LANES):
        scaled = multiply_add(splat(factor), load(source, row, block), splat(0))
        store(target, target_row, block, scaled)


@inner_kernel
def add_gram(design: Floats, size: int, gram: Floats) -> None:
    """Add `design.T @ design` to the upper triangle of `gram[:size]`; the rest means nothing."""
    for first in range(0, len(design), TILE):
        for block in range(0, design.shape[1], N_LANES):
            for top in range(0, min(block + N_LANES, size), 8):
                _add_gram_tile(design, first, min(first + TILE, len(design)), gram, top, block)


@inner_kernel
def _add_gram_tile(
    design: Floats, first: int, stop: int, gram: Floats, top: int, block: int
) -> None:
    """Eight rows of sixteen entries, each in a variable of its own so as to stay in a register."""
    a = b = c = d = e = f = g = h = splat(0)
    for row in range(first, stop):
        lanes, cell = load(design, row, block), np.uint64(row)
        a = multiply_add(splat(design[cell, np.uint64(top)]), lanes, a)
        b = multiply_add(splat(design[cell, np.uint64(top + 1)]), lanes, b)
        c = multiply_add(splat(design[cell, np.uint64(top + 2)]), lanes, c)
        d = multiply_add(splat(design[cell, np.uint64(top + 3)]), lanes, d)
        e = multiply_add(splat(design[cell, np.uint64(top + 4)]), lanes, e)
        f = multiply_add(splat(design[cell, np.uint64(top + 5)]), lanes, f)
        g = multiply_add(splat(design[cell, np.uint64(top + 6)]), lanes, g)
        h = multiply_add(splat(design[cell, np.uint64(top + 7)]), lanes, h)
    sums = (a, b, c, d, e, f, g, h)
    for n in range(8):
        store(gram, top + n, block, multiply_add(splat(1), sums[n], load(gram, top + n, block)))


@inner_kernel
def cholesky(matrix: Floats, size: int) -> None:
    """Turn the upper triangle of [A, y] into [U, x], where U'U = A and U'x = y.

    A is `matrix[:size, :size]`, and y is the column beside it.
    """
    for row in range(size):
        diagonal_block, scale = row - row % N_LANES, np.float32(0)
        for block in range(diagonal_block, matrix.shape[1], N_LANES):
            rest = load(matrix, row, block)
            for above in range(row):
                rest = multiply_add(splat(-matrix[above, row]), load(matrix, above, block), rest)
            if block == diagonal_block:
                store(matrix, row, block, rest)
                scale = np.float32(1) / np.sqrt(max(matrix[row, row], np.float32(1e-4)))
            store(matrix, row, block, multiply_add(splat(scale), rest, splat(0)))
