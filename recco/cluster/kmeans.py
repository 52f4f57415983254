"""k-means: as a baseline, and as a step of the others."""

import numpy as np
from sklearn.cluster import KMeans

from recco.cluster.base import Coclustering, Matrix
from recco.compute.arrays import Ints, Seed
from recco.errors import check_count


class KMeansBaseline(Coclustering):
    """scikit-learn's k-means on the rows as they are.

    It clusters one side only; the columns are then grouped by their means in the row clusters.

    Parameters
    ----------
    n_row_clusters : int, default=2
        The number of row clusters.
    n_column_clusters : int, optional
        The number of column clusters. By default it is that of the row clusters.
    n_init : int, default=10
        The number of starts, of which the best is kept.
    random_state : int, Generator or None, default=0
        Seeds the starts.

    Attributes
    ----------
    row_labels_, column_labels_ : ndarray of int
        The cluster of each row and each column, from 0.

    Examples
    --------
    >>> counts = np.kron(np.eye(2), np.full((3, 3), 8)) + np.arange(36).reshape(6, 6) % 5 / 4
    >>> labels = KMeansBaseline(2).fit_predict(counts)
    >>> (labels == labels[0]).tolist()
    [True, True, True, False, False, False]
    """

    def __init__(
        self,
        n_row_clusters: int = 2,
        n_column_clusters: int | None = None,
        *,
        n_init: int = 10,
        random_state: Seed = 0,
    ) -> None:
        self.n_row_clusters = n_row_clusters
        self.n_column_clusters = n_column_clusters
        self.n_init = n_init
        self.random_state = random_state

    def _fit(self, matrix: Matrix, rng: np.random.Generator) -> tuple[Ints, Ints]:
        rows = kmeans(matrix, self.n_clusters_[0], rng, check_count("n_init", self.n_init))
        return rows, group_columns(matrix, rows, self.n_clusters_[1], rng)


def kmeans(points: Matrix, n_clusters: int, rng: np.random.Generator, n_init: int = 1) -> Ints:
    seed = int(rng.integers(2**31))
    return KMeans(n_clusters, n_init=n_init, random_state=seed).fit_predict(points)


def group_columns(
    matrix: Matrix, row_labels: Ints, n_clusters: int, rng: np.random.Generator
) -> Ints:
    """k-means on the columns, once each cell is replaced by its row cluster's mean."""
    members = row_labels[:, None] == np.unique(row_labels)
    return kmeans(matrix.T @ (members / np.sqrt(members.sum(axis=0))), n_clusters, rng, n_init=3)
