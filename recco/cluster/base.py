"""What every matrix estimator shares: input checks, and scikit-learn's bicluster conventions."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, BiclusterMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from recco.compute.arrays import Bools, Floats, Ints, Seed, generator
from recco.errors import ReccoError, check_count
from recco.limits import MAX_DENSE_CELLS, check_dense, check_size

Matrix: TypeAlias = Floats | sparse.csr_array
"""A checked input: float64, and either dense or CSR with sorted cells, none twice."""


class Coclustering(BiclusterMixin, BaseEstimator, ABC):
    """An estimator that gives each row and each column of a matrix a cluster.

    A subclass takes the three parameters below, and writes `_fit`.

    Parameters
    ----------
    n_row_clusters : int
        The number of row clusters, k.
    n_column_clusters : int or None
        The number of column clusters, l. None means k, or the number of columns if that is less.
    random_state : int, Generator or None
        Seeds the generator that `_fit` is given.

    Attributes
    ----------
    row_labels_, column_labels_ : ndarray of int
        The cluster of each row and each column, from 0.
    n_clusters_ : tuple of int
        (k, l).
    rows_, columns_ : ndarray of bool, of shapes (k * l, rows) and (k * l, columns)
        The members of each bicluster. Number `a * l + b` is row cluster a with column cluster b.

    Examples
    --------
    >>> class BySign(Coclustering):
    ...     def __init__(self, n_row_clusters=2, n_column_clusters=2, random_state=0):
    ...         self.n_row_clusters, self.n_column_clusters = n_row_clusters, n_column_clusters
    ...         self.random_state = random_state
    ...     def _fit(self, matrix, rng):
    ...         return (matrix.sum(1) > 0).astype(int), (matrix.sum(0) > 0).astype(int)
    >>> BySign().fit([[3, -1], [-2, -1]]).get_submatrix(3, [[3, -1], [-2, -1]])
    array([[3.]])
    """

    accepts_missing: ClassVar[bool] = False
    accepts_negative: ClassVar[bool] = True

    n_row_clusters: int
    n_column_clusters: int | None
    random_state: Seed

    @abstractmethod
    def _fit(self, matrix: Matrix, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Return row and column labels for `n_clusters_`, leaving `matrix` unchanged."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster `X`, an array, a sparse matrix or a frame, and return self. `y` is ignored."""
        matrix = self._prepare(X)
        self.row_labels_, self.column_labels_ = self._fit(matrix, generator(self.random_state))
        return self

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        text = str(super().__repr__(N_CHAR_MAX))
        if not hasattr(self, "row_labels_"):
            return text
        shape = f"{len(self.row_labels_):,} x {len(self.column_labels_):,}"
        return (
            f"{text} fitted to {shape}, in {self.n_clusters_[0]} x {self.n_clusters_[1]} clusters"
        )

    def fit_predict(self, X: Any, y: Any = None, **options: Any) -> Ints:
        """Fit, and return the cluster of each row."""
        return self.fit(X, **options).row_labels_

    @property
    def rows_(self) -> Bools:
        n_row_clusters, n_column_clusters = self.n_clusters_
        return self.row_labels_ == np.repeat(np.arange(n_row_clusters), n_column_clusters)[:, None]

    @property
    def columns_(self) -> Bools:
        n_row_clusters, n_column_clusters = self.n_clusters_
        return self.column_labels_ == np.tile(np.arange(n_column_clusters), n_row_clusters)[:, None]

    def get_indices(self, i: int) -> tuple[Ints, Ints]:
        """The rows and the columns of bicluster `i`."""
        check_is_fitted(self)
        last = self.n_clusters_[0] * self.n_clusters_[1] - 1
        row_cluster, column_cluster = divmod(check_count("i", i, 0, last), self.n_clusters_[1])
        return (
            np.flatnonzero(self.row_labels_ == row_cluster),
            np.flatnonzero(self.column_labels_ == column_cluster),
        )

    def get_submatrix(self, i: int, data: Any) -> Matrix:
        """The cells of `data` in bicluster `i`, missing ones included."""
        rows, columns = self.get_indices(i)
        return check_matrix(self, data, reset=False)[rows][:, columns]

    def _prepare(self, X: Any, *, weighted: bool = False) -> Matrix:
        """Check the input and the sizes asked for, and set `n_clusters_`.

        A cell of weight 0 may hold anything, so signs in a `weighted` matrix are left to `_fit`.
        """
        matrix = check_matrix(self, X)
        values, name = stored_values(matrix), type(self).__name__
        if not self.accepts_missing and np.isnan(values).any():
            raise ReccoError(
                f"The matrix has missing cells (NaN), which {name} cannot take. Use the method "
                "bregman or soft, or fill them first with `recco complete` or CoclusterImputer."
            )
        if not weighted and get_tags(self).input_tags.positive_only and (values < 0).any():
            raise ReccoError(
                f"Negative values in data: the matrix holds {np.nanmin(values):g}, and {name} "
                "needs 0 or more here. Shift them, or use bregman with the squared divergence."
            )
        self.n_clusters_ = self._sizes(*matrix.shape)
        return matrix

    def _sizes(self, n_rows: int, n_columns: int) -> tuple[int, int]:
        n_row_clusters = check_count("n_row_clusters", self.n_row_clusters)
        n_column_clusters = min(n_row_clusters, n_columns)
        if self.n_column_clusters is not None:
            n_column_clusters = check_count("n_column_clusters", self.n_column_clusters)
        if n_row_clusters > n_rows or n_column_clusters > n_columns:
            raise ReccoError(
                f"{n_row_clusters:,} x {n_column_clusters:,} clusters do not fit in {n_rows:,} x "
                f"{n_columns:,} cells (n_samples={n_rows}, n_features={n_columns}). Ask for fewer."
            )
        n_entries = max(n_rows, n_columns) * max(n_row_clusters, n_column_clusters)
        what = "The table of rows, or columns, by clusters"
        check_size(what, n_entries, MAX_DENSE_CELLS, "cells", "Ask for fewer clusters.")
        return n_row_clusters, n_column_clusters

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.accepts_missing
        tags.input_tags.positive_only = not self.accepts_negative
        return tags


class DiagonalCoclustering(Coclustering):
    """A method that pairs row cluster c with column cluster c, and so has one size."""

    n_column_clusters = None

    def _sizes(self, n_rows: int, n_columns: int) -> tuple[int, int]:
        n_clusters = super()._sizes(n_rows, n_columns)[0]
        return n_clusters, n_clusters


def check_matrix(estimator: BaseEstimator, X: Any, *, reset: bool = True) -> Matrix:
    """Return `X` as a `Matrix`, with NaN in its missing and masked cells. It may share memory."""
    try:
        matrix = validate_data(
            estimator,
            with_nan(X),
            reset=reset,
            accept_sparse="csr",
            dtype=np.float64,
            ensure_all_finite="allow-nan",
        )
    except ValueError as error:
        raise ReccoError(f"Give a matrix of finite numbers: {error}") from error
    if not sparse.issparse(matrix):
        return matrix
    matrix = sparse.csr_array(matrix, copy=True)
    matrix.sum_duplicates()
    if matrix.nnz < 2**31:  # scikit-learn's compiled code takes no other width
        matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix, np.int32)
    return matrix


def with_nan(table: Any) -> Any:
    """`table` with NaN for its masked cells and its `pd.NA`, which NumPy takes for no number."""
    if np.ma.isMaskedArray(table):
        table = np.where(np.ma.getmaskarray(table), np.nan, np.ma.getdata(table))
    if isinstance(table, pd.DataFrame):
        if not any(dtype.kind == "O" for dtype in table.dtypes):
            return table
        return pd.DataFrame(with_nan(table.to_numpy(object)), table.index, table.columns)
    if isinstance(table, list | tuple | np.ndarray | pd.Series):
        cells = np.asanyarray(table)
        return np.where(pd.isna(cells), np.nan, cells) if cells.dtype == object else cells
    return table


def stored_values(matrix: Matrix) -> Floats:
    """Every cell of a dense matrix, or the stored cells of a sparse one."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.data


def is_mostly_zero(matrix: Matrix) -> bool:
    return 2 * np.count_nonzero(stored_values(matrix)) < matrix.shape[0] * matrix.shape[1]


def to_dense(matrix: Matrix, what: str) -> Floats:
    """A dense form of the matrix, or a refusal that calls it `what` if it would not fit."""
    if isinstance(matrix, np.ndarray):
        return matrix
    check_dense(matrix.shape, what)
    return matrix.toarray()
