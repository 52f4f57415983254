"""Matrices to cluster or to complete."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recco import limits
from recco.errors import ReccoError
from recco.formats.paths import PathLike
from recco.formats.reader import read_table
from recco.formats.sources import open_source
from recco.formats.table import Dialect
from recco.io.arrays import read_arrays
from recco.io.grids import GRID, Grid, read_grid
from recco.io.labels import LABELS, as_labels, as_names, is_vector
from recco.io.labels import read_labels as read_labels
from recco.ratings.intake import Missing, missing_values
from recco.tables.header_words import name_key

# What MATLAB and NumPy files call their variables.
_VALUES = "fea|x|a|data|features|matrix"
_ROW_NAMES = "ts|rownames|rows"
_COLUMN_NAMES = "ms|(col|column|feature)names|columns|terms|words|vocab(ulary)?"


@dataclass(frozen=True, eq=False)
class Matrix:
    values: Any
    """A float64 array in which NaN is missing, or a `csr_array`."""
    row_names: list[str] | None = None
    column_names: list[str] | None = None
    labels: NDArray[Any] | None = None
    """The class of each row, if the file has them."""
    grid: Grid | None = None
    """The table that it was read from, if it was."""


def read_matrix(
    path: PathLike, *, missing: Missing = None, row_names: bool | None = None, **dialect: Any
) -> Matrix:
    """Read a wide table, or a .mat, .npy, .npz, Matrix Market or IDX file.

    Blank cells, and cells equal to `missing`, become NaN. `row_names` says whether a table's first
    column names the rows. The dialect's options are those of `read_ratings`.
    """
    with open_source(path) as source:
        if (arrays := read_arrays(source)) is not None:
            matrix = _among_arrays(arrays, source.name)
        else:
            table = read_table(source, GRID, Dialect(**dialect))
            grid = read_grid(table, row_names)
            column = None if grid.labels_place is None else grid.texts[grid.labels_place]
            labels = as_labels(column, source.name) if column else None
            matrix = Matrix(grid.values, grid.row_names, grid.column_names, labels, grid)
    codes = missing_values(missing)
    if 0 in codes and sparse.issparse(matrix.values):  # its absent cells are zeros too
        limits.check_dense(matrix.values.shape, source.name)
        matrix = replace(matrix, values=matrix.values.toarray())
    stored = matrix.values.data if sparse.issparse(matrix.values) else matrix.values
    stored[np.isin(stored, codes)] = np.nan
    if np.isinf(stored).any():
        raise ReccoError(f"{source.name} holds infinite values. Correct them, or make them NaN.")
    return matrix


def _among_arrays(arrays: dict[str, Any], name: str) -> Matrix:
    def named(pattern: str, among: dict[str, Any]) -> dict[str, Any]:
        return {key: array for key, array in among.items() if re.fullmatch(pattern, name_key(key))}

    def listed(pattern: str, length: int) -> list[str] | None:
        fitting = [a for a in named(pattern, arrays).values() if is_vector(a) and a.size == length]
        return as_names(fitting[0]) if fitting else None

    matrices = {
        key: array
        for key, array in arrays.items()
        if array.ndim == 2 and array.dtype.kind in "biuf" and min(array.shape) > (len(arrays) > 1)
    }
    if len(chosen := named(_VALUES, matrices) or matrices) != 1:
        found = ", ".join(
            f"{key or 'an array'} {a.shape} of {a.dtype}" for key, a in arrays.items()
        )
        raise ReccoError(
            f"{name} must hold one matrix of numbers, or one called X. "
            f"It holds {found or 'nothing'}."
        )
    (values,) = chosen.values()
    if sparse.issparse(values):
        values = sparse.csr_array(values.astype(np.float64))
    else:
        limits.check_dense(values.shape, name)
        values = np.require(values, np.float64, ["C", "W"])
    n_rows, n_columns = values.shape
    labels = listed(LABELS, n_rows)
    names = listed(_ROW_NAMES, n_rows), listed(_COLUMN_NAMES, n_columns)
    return Matrix(values, *names, None if labels is None else as_labels(labels, name))
