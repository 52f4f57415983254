"""From the arrays and weights that users give to the cells that the Bregman engine reads."""

from typing import Any

import numpy as np
from scipy import sparse

from recco.bregman.data.matrices import SparseCells, TripleCells, dense_cells
from recco.cluster.base import Matrix, is_mostly_zero, stored_values, to_dense, with_nan
from recco.compute.arrays import Floats
from recco.compute.triples import Triples
from recco.errors import ReccoError, check_choice, warn


def matrix_cells(matrix: Matrix, weights: Any, absent: str) -> SparseCells | TripleCells:
    """Choose the form by what the matrix holds, so that how it is stored changes no result."""
    check_choice("absent", absent, ("zero", "missing"))
    if absent == "missing" and not isinstance(matrix, np.ndarray):
        return _warn_of_blanks(_stored_cells(matrix, weights))
    if weights is None and is_mostly_zero(matrix) and not np.isnan(stored_values(matrix)).any():
        return SparseCells(matrix)
    dense = to_dense(matrix, "A matrix with weights or NaN, whose zeros are all visited,")
    if sparse.issparse(weights):
        weights = to_dense(weights, "The matrix of weights")
    weights = None if weights is None else check_weights(weights, dense.shape)
    return _warn_of_blanks(dense_cells(dense, weights))


def check_values(values: Any) -> Floats:
    """A dense array of any shape, with NaN in its missing and masked cells."""
    try:
        array = np.asarray(with_nan(values), np.float64)
    except (TypeError, ValueError) as error:
        raise ReccoError(
            f"Give a dense array of numbers, with NaN where missing: {error}"
        ) from error
    if array.size == 0 or np.isinf(array).any():
        raise ReccoError("The array is empty or holds infinite values. Give finite numbers or NaN.")
    return array


def check_weights(weights: Any, shape: tuple[int, ...]) -> Floats:
    """Weights spread over `shape`. Only axes of length 1 spread: a bare list could mean either."""
    try:
        given = np.asarray(weights, np.float64)
        spread = np.broadcast_to(given, shape)
    except (TypeError, ValueError):
        spread = None
    if spread is None or given.ndim != len(shape):
        raise ReccoError(
            f"weights must be numbers in an array of shape {shape}, or of length 1 along the axes "
            "where they do not vary."
        )
    if not (np.isfinite(given) & (given >= 0)).all():
        raise ReccoError("weights must be finite and not negative. A missing cell can have 0.")
    return spread


def _stored_cells(matrix: sparse.csr_array, weights: Any) -> TripleCells:
    rows, columns = matrix.tocoo().coords
    keep = ~np.isnan(matrix.data)
    if weights is not None:
        if sparse.issparse(weights) and weights.shape == matrix.shape:
            weights = check_weights(sparse.csr_array(weights)[rows, columns], rows.shape)
        else:
            weights = check_weights(weights, matrix.shape)[rows, columns]
        keep &= weights > 0
    triples = Triples.from_coordinates(rows, columns, matrix.data, weights, matrix.shape)
    return TripleCells(triples.select(keep))


def _warn_of_blanks(cells: TripleCells) -> TripleCells:
    for noun, counts in (("rows", cells.counts), ("columns", cells.triples.column_counts)):
        if counts.any() and (n_blank := np.count_nonzero(counts == 0)):
            warn(
                f"Every cell is missing in {n_blank:,} of the {len(counts):,} {noun}. "
                "Their clusters are arbitrary, and they are reconstructed as the mean of the rest."
            )
    return cells
