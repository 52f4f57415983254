"""Dual regularised co-clustering (Gu and Zhou 2009, "Co-clustering on manifolds")."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from recco.cluster.base import Coclustering, Matrix, stored_values
from recco.cluster.kmeans import kmeans
from recco.compute.arrays import Floats, Ints, Seed
from recco.errors import ReccoError, check_count, check_number

MAX_SIDE = 50_000  # the neighbour graph compares every pair, which then takes minutes
START_FLOOR = 0.2  # a multiplicative update can never leave 0


class DRCC(Coclustering):
    """Dual regularised co-clustering (Gu and Zhou 2009): X ~ F S G', with F, G >= 0.

    Minimises |X - F S G'|^2 + smoothing * (tr(F' Lr F) + tr(G' Lc G)), where Lr and Lc are the
    Laplacians of the rows' and the columns' neighbour graphs. X has its rows scaled to unit
    length. A label is the largest membership.

    Parameters
    ----------
    n_row_clusters : int, default=2
        The number of row clusters.
    n_column_clusters : int, optional
        The number of column clusters. By default it is that of the row clusters.
    smoothing : float, default=1
        The weight of both graph penalties.
    n_neighbors : int, default=10
        The number of nearest neighbours that each row, and each column, is joined to.
    max_iter : int, default=100
        The number of rounds of multiplicative updates.
    random_state : int, Generator or None, default=0
        Seeds the starts.

    Attributes
    ----------
    row_labels_, column_labels_ : ndarray of int
        The cluster of each row and each column, from 0.
    objective_history_ : ndarray
        The objective at the start of each round.

    Examples
    --------
    >>> counts = np.kron(np.eye(2), np.full((3, 3), 8)) + np.arange(36).reshape(6, 6) % 5 / 4
    >>> labels = DRCC(2, n_neighbors=2).fit_predict(counts)
    >>> (labels == labels[0]).tolist()
    [True, True, True, False, False, False]
    """

    def __init__(
        self,
        n_row_clusters: int = 2,
        n_column_clusters: int | None = None,
        *,
        smoothing: float = 1.0,
        n_neighbors: int = 10,
        max_iter: int = 100,
        random_state: Seed = 0,
    ) -> None:
        self.n_row_clusters = n_row_clusters
        self.n_column_clusters = n_column_clusters
        self.smoothing = smoothing
        self.n_neighbors = n_neighbors
        self.max_iter = max_iter
        self.random_state = random_state

    def _fit(self, matrix: Matrix, rng: np.random.Generator) -> tuple[Ints, Ints]:
        if max(matrix.shape) > MAX_SIDE:
            raise ReccoError(
                f"drcc compares every pair of rows and of columns, so it takes at most "
                f"{MAX_SIDE:,} of each, not {max(matrix.shape):,}. Use itcc or bregman."
            )
        smoothing = check_number("smoothing", self.smoothing)
        n_neighbors = check_count("n_neighbors", self.n_neighbors)
        self.n_iter_ = check_count("max_iter", self.max_iter)
        matrix = normalize(matrix)
        sides = matrix, matrix.T
        row_graph, column_graph = (smoothing * neighbour_graph(side, n_neighbors) for side in sides)
        rows, columns = (
            normalize(np.eye(size)[kmeans(side, size, rng)] + START_FLOOR, axis=0)
            for side, size in zip(sides, self.n_clusters_, strict=True)
        )
        energy, history = np.square(stored_values(matrix)).sum(), []
        for _ in range(self.n_iter_):
            row_sums = matrix @ columns
            blocks = np.linalg.pinv(rows) @ row_sums @ np.linalg.pinv(columns.T @ columns)
            misfit = energy - np.vdot(rows.T @ row_sums, blocks)  # as `blocks` is least squares
            history.append(misfit + roughness(rows, row_graph) + roughness(columns, column_graph))
            rows = update_memberships(rows, row_sums, blocks, columns, row_graph)
            columns = update_memberships(columns, matrix.T @ rows, blocks.T, rows, column_graph)
            # Otherwise the memberships would escape the penalty by shrinking as `blocks` grows.
            rows, columns = normalize(rows, axis=0), normalize(columns, axis=0)
        self.objective_history_ = np.array(history)
        return rows.argmax(axis=1), columns.argmax(axis=1)


def neighbour_graph(points: Matrix, n_neighbors: int) -> sparse.csr_array:
    """1 where either of two rows is among the other's nearest."""
    if points.shape[0] == 1:
        return sparse.csr_array((1, 1))
    graph = sparse.csr_array(kneighbors_graph(points, min(n_neighbors, points.shape[0] - 1)))
    return graph.maximum(graph.T)


def roughness(memberships: Floats, graph: sparse.csr_array) -> float:
    """tr(F' L F), for the graph's Laplacian L."""
    degrees = graph.sum(axis=1)[:, None]
    return float(np.vdot(memberships, degrees * memberships - graph @ memberships))


def update_memberships(
    own: Floats, sums: Floats, blocks: Floats, other: Floats, graph: sparse.csr_array
) -> Floats:
    """One multiplicative step on F that cannot raise the objective. `sums` is X G.

    F *= sqrt((W F + A+ + F B-) / (D F + A- + F B+)), with A = X G S' and B = S G'G S' split into
    their positive and negative parts, and L = D - W.
    """
    pull, overlap = sums @ blocks.T, blocks @ (other.T @ other) @ blocks.T
    up = graph @ own + np.maximum(pull, 0) + own @ np.maximum(-overlap, 0)
    down = graph.sum(axis=1)[:, None] * own + np.maximum(-pull, 0) + own @ np.maximum(overlap, 0)
    return own * np.sqrt(up / np.maximum(down, 1e-12))
