"""The spectral start: what the networks read, and the labels that they first learn."""

import warnings
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from scipy.stats import entropy
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from recco.compute.arrays import Floats, Ints
from recco.compute.svd import truncated_svd
from recco.deep.coclustering.neighbours import neighbour_weights, spectral_embedding

Matrix: TypeAlias = Floats | sparse.csr_array

TEXT_RANK = 64
"""Well past the k - 1 directions that k-means reads, so that the networks see more than it did."""
IMAGE_RANK = 40
"""Half-whitening magnifies the weak components, so those that are mostly noise are left out."""
KMEANS_RESTARTS = 6
"""Enough to pass over k-means' worst optima, at a small part of a fit's time."""
LABEL_SMOOTHING = 0.1
"""Hard labels would saturate the softmax, and leave no gradient with which to change one."""


@dataclass(frozen=True)
class Projection:
    """Maps a row x, seen in training or not, to the direction of (x - centre) @ axes."""

    centre: Floats
    axes: Floats

    def __call__(self, matrix: Matrix) -> Floats:
        return standard_rows(matrix @ self.axes - self.centre @ self.axes)


@dataclass(frozen=True)
class Start:
    projection: Projection
    row_points: Floats
    column_points: Floats
    row_labels: Ints
    column_labels: Ints
    neighbours: sparse.csr_array | None = None
    """Each row's `neighbour_weights`, for images."""


def text_start(matrix: Matrix, n_clusters: tuple[int, int], rng: np.random.Generator) -> Start:
    """Regularised correspondence analysis, then k-means on its leading coordinates.

    Both sides of the matrix are scaled by (sum + mean sum)^-1/2. The first singular vectors only
    tell long rows from short ones, and are dropped.
    """
    counts, shift = as_counts(matrix)
    row_scale, column_scale = (_inverse_root(counts.sum(axis=axis)) for axis in (1, 0))
    scaled = sparse.diags_array(row_scale) @ counts @ sparse.diags_array(column_scale)
    _, strengths, right = truncated_svd(scaled, max(TEXT_RANK, *n_clusters), rng)
    axes = _at_least_one_column(right[:, 1:] * column_scale[:, None])
    rows = (counts @ axes) * row_scale[:, None]
    columns = _at_least_one_column((right * strengths)[:, 1:])
    return Start(
        Projection(np.full(len(axes), shift), axes),
        standard_rows(rows),
        standard_rows(columns),
        _most_informative_labels(rows, counts, n_clusters[0], rng),
        _most_informative_labels(columns, counts.T, n_clusters[1], rng),
    )


def image_start(matrix: Matrix, n_clusters: tuple[int, int], rng: np.random.Generator) -> Start:
    """Half-whitened principal components, then spectral clustering of the rows' neighbours."""
    projection, column_points = principal_components(matrix, rng)
    row_points = projection(matrix)
    weights = neighbour_weights(row_points)
    graph = weights + weights.T
    row_labels = kmeans(
        normalize(spectral_embedding(graph, n_clusters[0], rng)), n_clusters[0], rng
    )
    column_labels = kmeans(column_points, n_clusters[1], rng)
    return Start(projection, row_points, column_points, row_labels, column_labels, weights)


def principal_components(matrix: Matrix, rng: np.random.Generator) -> tuple[Projection, Floats]:
    """With centred columns ~ U S V': the map of rows to U sqrt(S), and the rows of V sqrt(S)."""
    centre = matrix.mean(axis=0)
    ones = aslinearoperator(np.ones((matrix.shape[0], 1), matrix.dtype))
    centred = aslinearoperator(matrix) - ones @ aslinearoperator(centre[None])
    _, strengths, right = truncated_svd(centred, IMAGE_RANK, rng)
    axes, column_points = (_at_least_one_column(right * strengths**power) for power in (-0.5, 0.5))
    return Projection(centre, axes), standard_rows(column_points)


def as_array(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def as_counts(matrix: Matrix) -> tuple[Matrix, float]:
    """The matrix with its lowest value, if negative, moved to 0; and that value."""
    shift = min(float(matrix.min()), 0.0)
    return (matrix - shift if shift else matrix), shift


def information(counts: Matrix) -> float:
    """I(P) = H(rows) + H(columns) - H(cells), where P is the matrix over its sum."""
    cells = counts.ravel() if isinstance(counts, np.ndarray) else counts.data
    if not cells.any():
        return 0.0
    return float(entropy(counts.sum(axis=1)) + entropy(counts.sum(axis=0)) - entropy(cells))


def kmeans(points: Floats, n_clusters: int, rng: np.random.Generator) -> Ints:
    model = KMeans(n_clusters, n_init=KMEANS_RESTARTS, random_state=int(rng.integers(2**31)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the estimator reports empty clusters
        return model.fit_predict(points.astype(np.float32)).astype(np.int64)


def smoothed_labels(labels: Ints, n_clusters: int) -> Floats:
    """Labels as targets for a network, of shape (n, k)."""
    return (1 - LABEL_SMOOTHING) * np.eye(n_clusters)[labels] + LABEL_SMOOTHING / n_clusters


def standard_rows(points: Floats) -> Floats:
    """Rows of one length, at which their entries have a mean square of 1."""
    return normalize(points) * np.sqrt(points.shape[1])


def _most_informative_labels(
    points: Floats, counts: Matrix, n_clusters: int, rng: np.random.Generator
) -> Ints:
    """The k-means labels, of three candidates, that say the most about the columns.

    Two cluster the points' directions, in k - 1 and in 2k coordinates, which suits rows of unequal
    length. The third clusters the points themselves: a cluster that holds most rows lies near the
    origin, where directions are noise and would split it.
    """
    leading = points[:, : max(n_clusters - 1, 1)]
    forms = normalize(leading), normalize(points[:, : 2 * n_clusters]), leading
    candidates = [kmeans(form, n_clusters, rng) for form in forms]
    return max(candidates, key=lambda labels: information(counts.T @ np.eye(n_clusters)[labels]))


def _inverse_root(sums: Floats) -> Floats:
    return (sums + (sums.mean() or 1)) ** -0.5


def _at_least_one_column(points: Floats) -> Floats:
    """A matrix with no structure has no directions; its rows then all sit at 0."""
    return points if points.shape[1] else np.zeros((len(points), 1))
