"""The graphs of each row's nearest and mutual neighbours, and a graph's spectral embedding."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from recco.compute.arrays import Floats
from recco.compute.svd import truncated_svd

N_NEIGHBOURS = 10
"""The usual number for spectral clustering. At weights of 1 / rank, the far ones count little."""
SUBSPACE_ITERATIONS = 100
"""A neighbour graph's leading eigenvalues lie close together, so they separate slowly."""
N_MUTUAL = 7
"""Fewer than N_NEIGHBOURS, because it is far neighbours that join two objects that look alike."""
ONE_WAY_WEIGHT = 0.01
"""Just enough to attach a row that nobody counts as a neighbour."""


def neighbour_weights(points: Floats) -> sparse.csr_array:
    """W[i, j] = 1 / r where j is the r-th nearest point to i, itself aside."""
    n_points = len(points)
    count = min(N_NEIGHBOURS, n_points - 1)
    if count == 0:
        return sparse.csr_array(np.ones((1, 1), np.float32))
    search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points)
    nearest = search.kneighbors(return_distance=False)
    weights = np.tile(1 / np.arange(1, count + 1, dtype=np.float32), n_points)
    starts = np.arange(n_points + 1) * count
    return sparse.csr_array((weights, nearest.ravel(), starts), shape=(n_points, n_points))


def mutual_neighbours(weights: sparse.csr_array) -> sparse.csr_array:
    """The symmetric graph sqrt(W[i, j] W[j, i]) of rows among each other's N_MUTUAL nearest.

    A hub is near to many rows that are not near to it, and its links join unlike clusters.
    """
    near = weights.multiply(weights > 1 / (N_MUTUAL + 0.5))
    return sparse.csr_array(near.multiply(near.T).sqrt() + ONE_WAY_WEIGHT / 2 * (near + near.T))


def spectral_embedding(graph: sparse.csr_array, rank: int, rng: np.random.Generator) -> Floats:
    """The leading eigenvectors of D^-1/2 W D^-1/2, for a symmetric graph W with degrees D.

    Adding the identity makes them the leading singular vectors too. Subspace iteration, unlike
    Lanczos, finds every copy of the eigenvalue that a graph in several pieces repeats.
    """
    scale = sparse.diags_array(graph.sum(axis=1) ** -0.5)
    lazy_walk = scale @ graph @ scale + sparse.eye_array(graph.shape[0], dtype=graph.dtype)
    return truncated_svd(lazy_walk.tocsr(), rank, rng, SUBSPACE_ITERATIONS)[0]
