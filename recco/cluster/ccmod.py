"""Co-clustering by direct maximisation of graph modularity (Ailem, Role and Nadif 2015)."""

import numpy as np

from recco.cluster.base import DiagonalCoclustering, Matrix
from recco.compute.arrays import Floats, Ints, Seed
from recco.errors import ReccoError, check_count


class CCMod(DiagonalCoclustering):
    """Co-clustering by modularity maximisation (Ailem, Role and Nadif 2015).

    With P the matrix over its total, the modularity is the sum of P[u, v] - P[u, :] P[:, v] over
    the cells whose row and column share a cluster. Rows and columns take turns to pick their best
    cluster. Clusters may end up empty.

    Parameters
    ----------
    n_row_clusters : int, default=2
        The number of clusters on each side. Row cluster c is paired with column cluster c.
    n_init : int, default=10
        The number of random starts, of which the one with the most modularity is kept.
    max_iter : int, default=50
        The most rounds of one start.
    random_state : int, Generator or None, default=0
        Seeds the starts.

    Attributes
    ----------
    row_labels_, column_labels_ : ndarray of int
        The cluster of each row and each column, from 0.
    modularity_history_ : ndarray
        The modularity after each round of the best start. It never falls.

    Examples
    --------
    >>> counts = np.kron(np.eye(2), np.full((3, 3), 8)) + np.arange(36).reshape(6, 6) % 5 / 4
    >>> labels = CCMod(2).fit_predict(counts)
    >>> (labels == labels[0]).tolist()
    [True, True, True, False, False, False]
    """

    accepts_negative = False

    def __init__(
        self,
        n_row_clusters: int = 2,
        *,
        n_init: int = 10,
        max_iter: int = 50,
        random_state: Seed = 0,
    ) -> None:
        self.n_row_clusters = n_row_clusters
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state

    def _fit(self, matrix: Matrix, rng: np.random.Generator) -> tuple[Ints, Ints]:
        if (total := matrix.sum()) == 0:
            raise ReccoError("Every cell is 0, so there is no modularity to maximise.")
        joint, max_iter = matrix / total, check_count("max_iter", self.max_iter)
        starts = (
            _climb(joint, self.n_row_clusters, max_iter, rng)
            for _ in range(check_count("n_init", self.n_init))
        )
        rows, columns, history = max(starts, key=lambda found: found[2][-1])
        self.modularity_history_, self.n_iter_ = np.array(history), len(history)
        return rows, columns


def _climb(
    joint: Matrix, n_clusters: int, max_iter: int, rng: np.random.Generator
) -> tuple[Ints, Ints, list[float]]:
    row_shares, column_shares = joint.sum(axis=1), joint.sum(axis=0)
    columns: Ints = rng.integers(0, n_clusters, size=(joint.shape[1],))
    history = []
    for _ in range(max_iter):
        rows = _excess(joint, row_shares, columns, n_clusters).argmax(axis=1)
        gains = _excess(joint.T, column_shares, rows, n_clusters)
        before, columns = columns, gains.argmax(axis=1)
        history.append(float(gains.max(axis=1).sum()))
        if np.array_equal(before, columns):
            break
    return rows, columns, history


def _excess(joint: Matrix, row_shares: Floats, column_labels: Ints, n_clusters: int) -> Floats:
    """Each row's mass in each column cluster, less what independence would put there."""
    mass = joint @ np.eye(n_clusters)[column_labels]
    return mass - np.outer(row_shares, mass.sum(axis=0))
