"""Metric learning for images: what the row encoder reads, and whom it takes for neighbours.

A row is described by its principal components and by those of its local contrast. That space is
then whitened by the differences between neighbours, as in locality preserving projections and
slow feature analysis: directions in which neighbours differ shrink, and the rest spread out.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from recco.compute.arrays import Floats, Ints
from recco.deep.coclustering.neighbours import mutual_neighbours, neighbour_weights
from recco.deep.coclustering.starts import (
    Matrix,
    Projection,
    Start,
    as_array,
    principal_components,
)

MAX_CONTRAST_COLUMNS = 1024
"""Wider images are sampled down to 32 x 32 pixels' worth, which bounds both time and memory."""
BATCH_ROWS = 4096
"""So that a sparse matrix is never dense all at once."""
CONTRAST_WEIGHT = 0.7
"""Half the variance of the principal components. Contrast alone finds worse neighbours."""
RIDGE = 0.3
"""As a share of the mean variance between neighbours, so that no quiet direction is blown up."""
N_ROUNDS = 2
"""Each round learns from the last one's neighbours, and compares every pair of rows again."""


@dataclass(frozen=True)
class LocalContrast:
    """sqrt(|x - S x| averaged by S), where S x holds the mean of each column's nearest columns.

    Columns that vary together are adjacent pixels, so this is a map of edges and texture that
    needs neither the image's shape nor the order of its pixels.
    """

    columns: Ints
    smoother: sparse.csr_array

    @classmethod
    def fit(cls, column_points: Floats, rng: np.random.Generator) -> Self:
        columns = np.sort(rng.permutation(len(column_points))[:MAX_CONTRAST_COLUMNS])
        return cls(columns, normalize(neighbour_weights(column_points[columns]), norm="l1"))

    def __call__(self, matrix: Matrix) -> Floats:
        contrast = np.empty((matrix.shape[0], len(self.columns)), np.float32)
        for rows in gen_batches(len(contrast), BATCH_ROWS):
            pixels = as_array(matrix[rows][:, self.columns]).T.astype(np.float32, order="C")
            contrast[rows] = np.sqrt(self.smoother @ np.abs(pixels - self.smoother @ pixels)).T
        return contrast


@dataclass(frozen=True)
class ImageMetric:
    """Maps a row, seen in training or not, to a point on a sphere."""

    pixel_projection: Projection
    contrast: LocalContrast
    contrast_projection: Projection
    whitening: Projection

    def __call__(self, matrix: Matrix) -> Floats:
        texture = self.contrast_projection(self.contrast(matrix))
        return self.whitening(_joined(self.pixel_projection(matrix), texture))


def learn_metric(
    matrix: Matrix, start: Start, rng: np.random.Generator
) -> tuple[ImageMetric, Floats, sparse.csr_array]:
    """The metric, the rows' points under it, and the graph of their mutual neighbours."""
    contrast = LocalContrast.fit(start.column_points, rng)
    contrasts = contrast(matrix)
    contrast_projection = principal_components(contrasts, rng)[0]
    features = _joined(start.row_points, contrast_projection(contrasts))
    graph = mutual_neighbours(start.neighbours)
    for _ in range(N_ROUNDS):
        whitening = neighbour_whitening(features, graph)
        points = whitening(features)
        graph = mutual_neighbours(neighbour_weights(points))
    return ImageMetric(start.projection, contrast, contrast_projection, whitening), points, graph


def neighbour_whitening(features: Floats, graph: sparse.csr_array) -> Projection:
    """(C + RIDGE)^-1/2, where C is the covariance of x[i] - x[j] over links, at mean variance 1."""
    variances, axes = np.linalg.eigh(features.T @ (laplacian(graph.astype(float)) @ features))
    variances = variances.clip(min=0)  # rounding can leave them just below
    return Projection(
        features.mean(axis=0), axes / np.sqrt(variances / (variances.mean() or 1) + RIDGE)
    )


def _joined(shape: Floats, texture: Floats) -> Floats:
    return np.hstack([normalize(shape), CONTRAST_WEIGHT * normalize(texture)])
