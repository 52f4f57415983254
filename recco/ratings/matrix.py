"""The rated cells of a users x items matrix."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from recco.compute.arrays import Floats, Ints
from recco.errors import ReccoError
from recco.messages import option, shown
from recco.tables.cells import BadCell, as_column, plain
from recco.tables.header_words import role_of
from recco.tables.ids import Ids
from recco.tables.words import RatingReader

SAMPLED_USERS = 2000


def named_matrix(matrix: Any) -> tuple[Any, Any, Any]:
    """Split a frame into (values, user ids, item ids). Any other matrix has no ids of its own."""
    if hasattr(matrix, "__arrow_c_stream__") and not isinstance(matrix, pd.DataFrame | pd.Series):
        matrix = pa.table(matrix).to_pandas()
    if not isinstance(matrix, pd.DataFrame):
        return matrix, None, None
    roles = [role_of(name) for name in matrix.columns]
    if "user" in roles and "item" in roles:
        raise ReccoError("This frame is a log, with a row a rating. Use Ratings.from_frame.")
    if roles[:1] == ["user"]:
        matrix = matrix.set_index(matrix.columns[0])
    values, read_values = np.empty(matrix.shape), RatingReader()
    for place, (name, column) in enumerate(matrix.items()):
        try:
            dense = column.to_numpy() if isinstance(column.dtype, pd.SparseDtype) else column
            values[:, place] = read_values(plain(as_column(dense)))
        except BadCell as bad:
            raise ReccoError(
                f"Row {shown(matrix.index[bad.index])}, column {shown(name)}: {bad}"
            ) from None
    return values, matrix.index, matrix.columns.get_level_values(-1)


def rated_cells(matrix: Any, mask: Any, zeros_explained: bool) -> tuple[Ints, Ints, Floats]:
    """(rows, columns, values). A sparse matrix keeps its stored zeros and its repeated cells."""
    if sparse.issparse(matrix) and mask is None:
        cells = matrix.tocoo()
        return cells.row, cells.col, cells.data
    if mask is not None:
        rows, columns = _true_cells(mask, matrix.shape)
        return rows, columns, _indexable(matrix)[rows, columns]
    n_zeros = np.count_nonzero(matrix == 0)
    if not zeros_explained and 2 * n_zeros > matrix.size:
        raise ReccoError(
            f"{n_zeros / matrix.size:.0%} of the cells are 0, which often means 'not rated'. "
            f"If so, pass {option('missing', 0)}. If 0 is a rating, pass --missing nan "
            "(missing=np.nan or a mask= in Python)."
        )
    rows, columns = np.nonzero(~np.isnan(matrix))
    return rows, columns, matrix[rows, columns]


def refuse_other_scale(values: Floats, names: Any, missing: Floats) -> None:
    """Refuse a column, such as a survey's Age, that lies far above the scale of most columns."""
    rated = pd.DataFrame(values[:SAMPLED_USERS]).mask(lambda frame: frame.isin(missing)).abs()
    rated = rated.loc[:, rated.count() >= 3]
    tops, medians = rated.max(), rated.median()
    # A rating may pass the highest of other items by a point, and by half as much again.
    needed = (medians - 1) / 1.5
    ceiling = tops[needed <= tops.quantile(0.5, interpolation="lower")].max()
    if len(tops) > 2 and 1 <= ceiling <= 100 and (far := needed > ceiling).any():
        name = far.idxmax() + 1 if names is None else names[far.idxmax()]
        raise ReccoError(
            f"Column {shown(name)} reaches {tops[far.idxmax()]:g}, and the other columns stop at "
            f"{ceiling:g}. Delete it; or, if it holds ratings, declare the {option('scale')}."
        )


def as_matrix(matrix: Any, noun: str, shape: tuple[int, int] | None = None) -> Any:
    """A sparse matrix as it is, or a float array in which NaN stands for masked cells."""
    if not sparse.issparse(matrix):
        try:
            dense: Any = np.ma.asarray(matrix)
            if dense.dtype.kind in "cMm":
                raise TypeError(f"they are {dense.dtype}")
            matrix = np.asarray(
                (dense if dense.dtype.kind == "f" else dense.astype(float)).filled(np.nan)
            )
        except (TypeError, ValueError) as error:
            raise ReccoError(f"The {noun} must be a matrix of numbers: {error}.") from None
    if matrix.ndim != 2:
        raise ReccoError(f"The {noun} must be users x items, not of shape {matrix.shape}.")
    if shape and matrix.shape != shape:
        raise ReccoError(f"The {noun} must have the ratings' shape {shape}, not {matrix.shape}.")
    return matrix


def weights_at(weights: Any, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Floats:
    return _indexable(as_matrix(weights, "weights", shape))[rows, columns]


def axis_ids(names: Any, length: int, noun: str) -> pa.Array:
    """The id of each row or column: its position, unless there are `names`."""
    if names is None:
        return pa.array(np.arange(length))
    if len(names) != length:
        raise ReccoError(f"There are {len(names):,} {noun} ids for {length:,} {noun}s.")
    return plain(as_column(names.texts if isinstance(names, Ids) else names))


def _true_cells(mask: Any, shape: tuple[int, int]) -> tuple[Ints, Ints]:
    mask = as_matrix(mask, "mask", shape)
    if not np.isin(mask.tocoo().data if sparse.issparse(mask) else mask, (0, 1)).all():
        raise ReccoError("The mask must be true where there is a rating and false elsewhere.")
    return mask.nonzero()


def _indexable(matrix: Any) -> Any:
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
