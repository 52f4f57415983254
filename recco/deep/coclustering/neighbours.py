"""The graph of each row's nearest neighbours, and its spectral embedding."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from recco.compute.arrays import Floats
from recco.compute.svd import truncated_svd

N_NEIGHBOURS = 10
DIFFUSION_STEPS = 100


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


def spectral_embedding(graph: sparse.csr_array, rank: int, rng: np.random.Generator) -> Floats:
    """The leading eigenvectors of D^-1/2 W D^-1/2, for a symmetric graph W with degrees D.

    Adding the identity makes them the leading singular vectors too. Subspace iteration, unlike
    Lanczos, finds every copy of the eigenvalue that a graph in several pieces repeats.
    """
    scale = sparse.diags_array(graph.sum(axis=1) ** -0.5)
    lazy_walk = scale @ graph @ scale + sparse.eye_array(graph.shape[0], dtype=graph.dtype)
    return truncated_svd(lazy_walk.tocsr(), rank, rng, DIFFUSION_STEPS)[0]
