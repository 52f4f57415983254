"""Twin learning of similarity and clusters with multiple kernels (Kang, Peng and Cheng 2017)."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import laplacian
from sklearn.metrics.pairwise import cosine_similarity, euclidean_distances

from recco.cluster.base import Coclustering, Matrix
from recco.cluster.kmeans import group_columns, kmeans
from recco.compute.arrays import Floats, Ints, Seed
from recco.compute.kernels import kernel
from recco.compute.threads import parallel_map
from recco.errors import ReccoError, check_count, check_number

MAX_ROWS = 5_000  # each table of rows x rows is then 200 MB
GAUSSIAN_WIDTHS = (0.01, 0.05, 0.1, 1, 10, 50, 100)  # as published, like the polynomials
POLYNOMIALS = ((0, 1), (0, 2), (0, 4), (1, 2), (1, 4))  # (a, b) in (a + x.y)^b
N_KERNELS = len(GAUSSIAN_WIDTHS) + len(POLYNOMIALS)
MAX_TRANSFERS = 1_000  # steps on one row in one round; the next round carries on from there


class SCMK(Coclustering):
    """Similarity learning and clustering with multiple kernels (Kang, Peng and Cheng 2017).

    Minimises tr((I - Z) K (I - Z)') + alpha |Z|^2 + beta tr(P' L P) by turns over the similarities
    Z, whose rows are shares; the orthonormal embedding P, where L is the Laplacian of Z; and the
    weights w of K = sum w[i] K[i], where sum sqrt(w[i]) = 1. Row labels are k-means on P. It
    clusters one side only; the columns are then grouped by their means in the row clusters.

    Parameters
    ----------
    n_row_clusters : int, default=2
        The number of row clusters.
    n_column_clusters : int, optional
        The number of column clusters. By default it is that of the row clusters.
    alpha : float, default=1e-3
        The ridge on the similarities. More of it spreads each row over more neighbours.
    beta : float, default=1e-4
        The weight of the term that pulls the graph apart into `n_row_clusters` components.
    max_iter : int, default=15
        The most rounds.
    tol : float, default=1e-4
        The fit ends once a round gains less than `tol` times the objective.
    random_state : int, Generator or None, default=0
        Seeds the starts.

    Attributes
    ----------
    row_labels_, column_labels_ : ndarray of int
        The cluster of each row and each column, from 0.
    similarity_ : sparse array of shape (rows, rows)
        Z.
    kernel_weights_ : ndarray
        w, in the order of `base_kernels`.
    objective_history_ : ndarray
        The objective after each round. It never rises.

    Examples
    --------
    >>> counts = np.kron(np.eye(2), np.full((3, 3), 8)) + np.arange(36).reshape(6, 6) % 5 / 4
    >>> labels = SCMK(2).fit_predict(counts)
    >>> (labels == labels[0]).tolist()
    [True, True, True, False, False, False]
    """

    def __init__(
        self,
        n_row_clusters: int = 2,
        n_column_clusters: int | None = None,
        *,
        alpha: float = 1e-3,
        beta: float = 1e-4,
        max_iter: int = 15,
        tol: float = 1e-4,
        random_state: Seed = 0,
    ) -> None:
        self.n_row_clusters = n_row_clusters
        self.n_column_clusters = n_column_clusters
        self.alpha = alpha
        self.beta = beta
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _fit(self, matrix: Matrix, rng: np.random.Generator) -> tuple[Ints, Ints]:
        if (n_rows := matrix.shape[0]) > MAX_ROWS:
            raise ReccoError(
                f"scmk holds several tables of rows x rows ({8 * n_rows**2 / 1e9:,.1f} GB each for "
                f"{n_rows:,} rows), so it takes at most {MAX_ROWS:,} rows. Use itcc or deepcc."
            )
        alpha, beta = check_number("alpha", self.alpha, 1e-12), check_number("beta", self.beta)
        tol, n_clusters = check_number("tol", self.tol), self.n_clusters_[0]
        cosines = cosine_similarity(matrix)
        weights = np.full(N_KERNELS, N_KERNELS**-2.0)
        similarity, embedding = np.eye(n_rows), np.zeros((n_rows, n_clusters))
        history: list[float] = []
        for _ in range(check_count("max_iter", self.max_iter)):
            gram = sum(w * base for w, base in zip(weights, base_kernels(cosines), strict=True))
            _learn_similarity(similarity, np.asarray(gram), embedding, alpha, beta)
            graph = sparse.csr_array(similarity)
            weights, misfit = _weigh_kernels(cosines, graph)
            cuts, embedding = linalg.eigh(
                laplacian((similarity + similarity.T) / 2), subset_by_index=(0, n_clusters - 1)
            )
            history.append(misfit + alpha * np.square(graph.data).sum() + beta * cuts.sum())
            if len(history) > 1 and history[-2] - history[-1] <= tol * history[-1]:
                break
        self.similarity_, self.kernel_weights_ = graph, weights
        self.objective_history_, self.n_iter_ = np.array(history), len(history)
        rows = kmeans(embedding, n_clusters, rng, n_init=10)
        return rows, group_columns(matrix, rows, self.n_clusters_[1], rng)


def base_kernels(cosines: Floats) -> Iterator[Floats]:
    """Seven Gaussian kernels, a linear and four polynomial ones, on rows of unit length.

    Each has 1 as its largest value. They are made one at a time, to hold less.
    """
    lengths = cosines.diagonal()  # 0 for an empty row
    distances = lengths[:, None] + lengths - 2 * cosines
    distances /= max(distances.max(), 1e-12)
    for width in GAUSSIAN_WIDTHS:
        yield np.exp(distances / -width)
    for offset, power in POLYNOMIALS:
        yield ((offset + cosines) / (offset + 1)) ** power


def _weigh_kernels(cosines: Floats, similarity: sparse.csr_array) -> tuple[Floats, float]:
    """The best weights, w[i] = (h[i] sum 1/h)^-2 for each kernel's misfit h, and sum w h."""
    residual = sparse.eye_array(len(cosines)) - similarity
    scatter = (residual.T @ residual).toarray()
    misfits = np.maximum([np.vdot(base, scatter) for base in base_kernels(cosines)], 1e-30)
    weights = (misfits * (1 / misfits).sum()) ** -2
    return weights, float(weights @ misfits)


def _learn_similarity(
    similarity: Floats, gram: Floats, embedding: Floats, alpha: float, beta: float
) -> None:
    """Improve each row z in place: z' (K + alpha I) z + (beta/2 |P[u] - P|^2 - 2 K[u]) . z."""
    linear = beta / 2 * euclidean_distances(embedding, squared=True) - 2 * gram
    hessian = 2 * gram
    hessian[np.diag_indices_from(hessian)] += 2 * alpha
    solve = partial(minimise_on_simplex, hessian, tolerance=1e-2 * alpha)
    parallel_map(lambda row: solve(linear[row], similarity[row]), range(len(gram)))


@kernel
def minimise_on_simplex(hessian: Floats, linear: Floats, shares: Floats, tolerance: float) -> None:
    """Lower z'Hz/2 + linear . z in place, keeping z >= 0 and its sum.

    Each step moves the best amount from the share with the steepest slope to the flattest.
    """
    slopes = linear.copy()
    for used in range(len(shares)):
        if shares[used] > 0:
            for other in range(len(shares)):
                slopes[other] += shares[used] * hessian[used, other]
    for _ in range(MAX_TRANSFERS):
        giver, taker, steepest, flattest = 0, 0, -np.inf, np.inf
        for other in range(len(shares)):
            if slopes[other] < flattest:
                taker, flattest = other, slopes[other]
            if slopes[other] > steepest and shares[other] > 0:
                giver, steepest = other, slopes[other]
        if steepest - flattest <= tolerance:
            return
        curvature = hessian[giver, giver] + hessian[taker, taker] - 2 * hessian[giver, taker]
        moved = min(shares[giver], (steepest - flattest) / curvature)
        shares[giver] -= moved
        shares[taker] += moved
        for other in range(len(shares)):
            slopes[other] += moved * (hessian[taker, other] - hessian[giver, other])
