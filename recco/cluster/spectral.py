"""scikit-learn's two spectral methods, made safe for empty rows and columns."""

from typing import Any

import numpy as np
from sklearn.cluster import SpectralBiclustering, SpectralCoclustering

from recco.cluster.base import Coclustering, DiagonalCoclustering, Matrix, stored_values, to_dense
from recco.compute.arrays import Bools, Ints, Seed
from recco.errors import ReccoError, check_choice


class SCC(DiagonalCoclustering):
    """Spectral co-clustering (Dhillon 2001): a normalised cut of the graph of rows and columns.

    This is scikit-learn's `SpectralCoclustering`. Empty rows and columns are set aside, and then
    join the largest cluster. Negative values are shifted up to 0.

    Parameters
    ----------
    n_row_clusters : int, default=2
        The number of clusters on each side. Row cluster c is paired with column cluster c.
    random_state : int, Generator or None, default=0
        Seeds the starts.

    Attributes
    ----------
    row_labels_, column_labels_ : ndarray of int
        The cluster of each row and each column, from 0.

    Examples
    --------
    >>> counts = np.kron(np.eye(2), np.full((3, 3), 8)) + np.arange(36).reshape(6, 6) % 5 / 4
    >>> labels = SCC(2).fit_predict(counts)
    >>> (labels == labels[0]).tolist()
    [True, True, True, False, False, False]
    """

    def __init__(self, n_row_clusters: int = 2, *, random_state: Seed = 0) -> None:
        self.n_row_clusters = n_row_clusters
        self.random_state = random_state

    def _fit(self, matrix: Matrix, rng: np.random.Generator) -> tuple[Ints, Ints]:
        if self.n_row_clusters == 1:
            return np.zeros(matrix.shape[0], int), np.zeros(matrix.shape[1], int)
        model = SpectralCoclustering(self.n_row_clusters, random_state=int(rng.integers(2**31)))
        return _fit_occupied(model, matrix, min_shape=(self.n_row_clusters, 2))


class SBC(Coclustering):
    """Spectral biclustering (Kluger et al. 2003): a checkerboard in the top singular vectors.

    This is scikit-learn's `SpectralBiclustering`, with empty rows and negative values as in `SCC`.

    Parameters
    ----------
    n_row_clusters : int, default=2
        The number of row clusters.
    n_column_clusters : int, optional
        The number of column clusters. By default it is that of the row clusters.
    normalization : {"bistochastic", "scale"}, default="bistochastic"
        Whether rows and columns are rescaled until their sums are equal, or once only.
    random_state : int, Generator or None, default=0
        Seeds the starts.

    Attributes
    ----------
    row_labels_, column_labels_ : ndarray of int
        The cluster of each row and each column, from 0.

    Examples
    --------
    >>> counts = np.kron(np.eye(2), np.full((3, 3), 8)) + np.arange(36).reshape(6, 6) % 5 / 4
    >>> labels = SBC(2).fit_predict(counts)
    >>> (labels == labels[0]).tolist()
    [True, True, True, False, False, False]
    """

    def __init__(
        self,
        n_row_clusters: int = 2,
        n_column_clusters: int | None = None,
        *,
        normalization: str = "bistochastic",
        random_state: Seed = 0,
    ) -> None:
        self.n_row_clusters = n_row_clusters
        self.n_column_clusters = n_column_clusters
        self.normalization = normalization
        self.random_state = random_state

    def _fit(self, matrix: Matrix, rng: np.random.Generator) -> tuple[Ints, Ints]:
        check_choice("normalization", self.normalization, ("bistochastic", "scale"))
        model = SpectralBiclustering(
            self.n_clusters_, method=self.normalization, random_state=int(rng.integers(2**31))
        )
        # scikit-learn bounds both sizes by the number of rows.
        min_shape = max(*self.n_clusters_, 2), max(self.n_clusters_[1], 2)
        return _fit_occupied(model, matrix, min_shape)


def _fit_occupied(model: Any, matrix: Matrix, min_shape: tuple[int, int]) -> tuple[Ints, Ints]:
    """Fit the rows and columns that hold something. The empty ones join the largest cluster."""
    if (lowest := stored_values(matrix).min(initial=0)) < 0:
        matrix = to_dense(matrix, "The matrix, once its negative values are shifted,") - lowest
    rows, columns = matrix.sum(axis=1) > 0, matrix.sum(axis=0) > 0
    if rows.sum() < min_shape[0] or columns.sum() < min_shape[1]:
        raise ReccoError(
            f"A spectral method needs {min_shape[0]} rows and {min_shape[1]} columns that are not "
            f"all 0 for these sizes, and has n_samples={rows.sum()}, n_features={columns.sum()}. "
            "Ask for fewer clusters, or use the method bregman."
        )
    model.fit(matrix[rows][:, columns])
    return _with_empty(model.row_labels_, rows), _with_empty(model.column_labels_, columns)


def _with_empty(found: Ints, occupied: Bools) -> Ints:
    labels = np.full(len(occupied), np.bincount(found).argmax())
    labels[occupied] = found
    return labels
