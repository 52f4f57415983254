"""Small dense linear algebra in float32, on matrices whose width is a multiple of 16."""

import numpy as np

from recco.compute.arrays import Floats
from recco.compute.kernels import inner_kernel
from recco.layered.simd import N_LANES, lane_sum, load, multiply_add, splat, store
from recco.layered.tiles import BAND, add_products, subtract_products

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
def copy_scaled(
    source: Floats, row: int, factor: float, size: int, target: Floats, target_row: int
) -> None:
    """`target[target_row, :size] = factor * source[row, :size]`, and on to a multiple of 16."""
    for block in range(0, size, N_LANES):
        scaled = multiply_add(splat(factor), load(source, row, block), splat(0))
        store(target, target_row, block, scaled)


@inner_kernel
def clear(matrix: Floats, n_rows: int) -> None:
    """Zero the upper triangle of the first rows."""
    for block in range(0, matrix.shape[1], N_LANES):
        for row in range(min(block + N_LANES, n_rows)):
            store(matrix, row, block, splat(0))


@inner_kernel
def add_gram(design: Floats, size: int, gram: Floats) -> None:
    """Add `design.T @ design` to the upper triangle of `gram[:size, :size]`; the rest is spoilt."""
    for first in range(0, len(design), TILE):
        for band in range(0, size, BAND):
            add_products(design, first, min(first + TILE, len(design)), gram, band, size)


@inner_kernel
def cholesky(matrix: Floats, size: int) -> None:
    """Turn the upper triangle of [A, y] into [U, x], where U'U = A and U'x = y.

    A is `matrix[:size, :size]`, and y is the column beside it.
    """
    for row in range(size):
        band = row - row % BAND
        if row == band and band > 0:  # the bands above, for all the rows of this one at once
            subtract_products(matrix, 0, band, matrix, band, size + 1)
        diagonal_block, scale = row - row % N_LANES, np.float32(0)
        for block in range(diagonal_block, size + 1, N_LANES):
            rest = load(matrix, row, block)
            for above in range(band, row):
                rest = multiply_add(splat(-matrix[above, row]), load(matrix, above, block), rest)
            if block == diagonal_block:
                store(matrix, row, block, rest)
                scale = np.float32(1) / np.sqrt(max(matrix[row, row], np.float32(1e-4)))
            store(matrix, row, block, multiply_add(splat(scale), rest, splat(0)))
