"""Choosing between the text and the image preset, without labels."""

import numpy as np
from sklearn.utils.extmath import safe_sparse_dot

from recco.compute.arrays import Floats
from recco.deep.coclustering.neighbours import neighbour_weights
from recco.deep.coclustering.starts import Matrix, kmeans, principal_components

PRESETS = ("text", "image")
SAMPLE_ROWS = 1000
"""Bounds the Gram matrix, so that the choice costs about the same on any number of rows."""
MIN_COLUMNS = 4
"""Each half of the columns needs two, for its rows to have a direction."""
IMAGE_THRESHOLD = 0.8
"""Neighbours must win clearly: on text, duplicates and subtopics also give them a small edge."""


def choose_preset(matrix: Matrix, n_clusters: int, rng: np.random.Generator) -> str:
    """Take rows for images where they follow their neighbours more closely than their clusters."""
    return "image" if neighbour_error_ratio(matrix, n_clusters, rng) < IMAGE_THRESHOLD else "text"


def neighbour_error_ratio(matrix: Matrix, n_clusters: int, rng: np.random.Generator) -> float:
    """The squared error of predicting a row by its neighbours, over that by its cluster's mean.

    Neighbours and clusters are found on a random half of the columns and judged on the other half.
    Where rows are a cluster's profile plus noise, a few neighbours are only a noisier estimate of
    it, and the ratio is near 1 or above. Where they lie along curves, it is well below.
    """
    n_rows, n_columns = matrix.shape
    if n_columns < MIN_COLUMNS:
        return 0.0
    sample = matrix[rng.permutation(n_rows)[: max(SAMPLE_ROWS, n_clusters)]]
    seen, hidden = (sample[:, half] for half in np.array_split(rng.permutation(n_columns), 2))
    points = principal_components(seen, rng)[0](seen)
    labels = kmeans(points, n_clusters, rng)
    same_cluster = (labels[:, None] == labels) & ~np.eye(len(labels), dtype=bool)
    gram = safe_sparse_dot(hidden, hidden.T, dense_output=True)
    by_neighbours = _prediction_error(gram, neighbour_weights(points).toarray())
    by_cluster = _prediction_error(gram, same_cluster + 1e-9)
    return by_neighbours / by_cluster if by_cluster > 0 else 1.0


def _prediction_error(gram: Floats, weights: Floats) -> float:
    """|Y - W Y|^2 from the Gram matrix Y Y', with each row of W scaled to sum to 1."""
    residual = np.eye(len(gram)) - weights / weights.sum(axis=1, keepdims=True, dtype=float)
    return float((residual @ gram * residual).sum())
