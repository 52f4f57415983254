"""A truncated SVD that needs only products with the matrix."""

from functools import reduce
from typing import Any

import numpy as np

from recco.compute.arrays import Floats
from recco.compute.communicator import ALONE, Communicator

OVERSAMPLING = 12
ROWS_PER_BLOCK = 4096


def truncated_svd(
    matrix: Any, rank: int, rng: np.random.Generator, n_iter: int = 4, shards: Communicator = ALONE
) -> tuple[Floats, Floats, Floats]:
    """Return (U, s, V) with `matrix ~ (U * s) @ V.T`, by randomised subspace iteration.

    `matrix` is dense, sparse or a LinearOperator. Directions that are zero to rounding are left
    out, so there may be fewer than `rank`. The rows of `matrix`, and of U, may lie on `shards`.
    """
    width = min(rank + OVERSAMPLING, shards.sum(matrix.shape[0]), matrix.shape[1])
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    right: Floats = shards.once(lambda: rng.standard_normal((matrix.shape[1], width)).astype(dtype))
    for _ in range(n_iter):
        product = matrix.T @ _thin_svd(matrix @ right, shards)[0]
        right = shards.reduce(product, lambda total: _thin_svd(total)[0])
    left, strengths, rotation = _thin_svd(matrix @ right, shards)
    return left[:, :rank], strengths[:rank], right @ rotation[:, :rank]


def product_svd(left: Floats, right: Floats, rank: int) -> tuple[Floats, Floats, Floats]:
    """The truncated SVD of `left @ right.T`, without forming it."""
    to_left, strengths, to_right = product_rotations(left, right, rank)
    return left @ to_left, strengths, right @ to_right


def product_rotations(
    left: Floats, right: Floats, rank: int, shards: Communicator = ALONE
) -> tuple[Floats, Floats, Floats]:
    """(A, s, B), where `product_svd` is (left @ A, s, right @ B). `left` may lie on `shards`."""

    def rotations(left_gram: Floats) -> tuple[Floats, Floats, Floats]:
        left_lengths, left_axes = _gram_roots(left_gram)
        right_lengths, right_axes = _gram_roots(right.T @ right)
        core = (left_axes * left_lengths).T @ (right_axes * right_lengths)
        left_turn, strengths, right_turn = np.linalg.svd(core, full_matrices=False)
        to_left = (left_axes / left_lengths) @ left_turn[:, :rank]
        to_right = (right_axes / right_lengths) @ right_turn[:rank].T
        return to_left.astype(left.dtype), strengths[:rank], to_right.astype(right.dtype)

    return shards.reduce(left.T @ left, rotations)


def row_blocks(n_rows: int) -> list[slice]:
    """Pieces of a tall matrix whose temporary copies stay in the cache."""
    return [slice(n, n + ROWS_PER_BLOCK) for n in range(0, n_rows or 1, ROWS_PER_BLOCK)]


def exact_gram(tall: Floats) -> Floats:
    """`tall.T @ tall` in double precision, without a double-precision copy of all of `tall`."""
    blocks = (tall[rows].astype(np.float64) for rows in row_blocks(len(tall)))
    return reduce(np.add, (block.T @ block for block in blocks))


def _thin_svd(tall: Floats, shards: Communicator = ALONE) -> tuple[Floats, Floats, Floats]:
    """The SVD of a tall matrix through its Gram matrix: far quicker than QR."""
    strengths, axes = shards.reduce(tall.T @ tall, _gram_roots)
    return tall @ (axes / strengths).astype(tall.dtype), strengths, axes.astype(tall.dtype)


def _gram_roots(gram: Floats) -> tuple[Floats, Floats]:
    """From A'A: the singular values of A that stand above rounding, and their right vectors."""
    squares, axes = np.linalg.eigh(gram.astype(np.float64))
    keep = squares > 8 * np.finfo(gram.dtype).eps * squares.max(initial=0)
    return np.sqrt(squares[keep])[::-1], axes[:, keep][:, ::-1]
