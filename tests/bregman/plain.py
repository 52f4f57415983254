"""Slow and obvious counterparts of the engine's parts."""

import numpy as np

from recco.bregman.data.cells import Cells, Entries


class PlainCells(Cells):
    """A dense array that inherits every default, and so uses no compiled pass."""

    def __init__(self, values, weights=None):
        self.values, self.shape = values, values.shape
        self.weights = np.ones_like(values) if weights is None else weights

    def entries(self):
        indices = np.nonzero(~np.isnan(self.values))
        yield Entries(indices, self.values[indices], self.weights[indices])


def random_matrix(seed, shape=(18, 14), missing=0.3):
    """Values that suit every divergence, and weights."""
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(shape) < missing, np.nan, rng.uniform(0.1, 0.9, shape))
    return values, rng.uniform(0.2, 3, shape)


def kept_means(values, weights, fitted, labels, scheme):
    """For each partition that the scheme names, the weighted means of `values` and of `fitted`."""
    u, v = np.nonzero(~np.isnan(values))
    r, c = labels[0][u], labels[1][v]
    partitions = {1: [(r, c)], 2: [(r,), (c,)], 3: [(u,), (v,), (r, c)], 4: [(u, c), (r, v)]}
    for keys in partitions[scheme]:
        parts = np.unique(keys, axis=1, return_inverse=True)[1].ravel()
        mass = np.bincount(parts, weights[u, v])
        yield [np.bincount(parts, (weights * x)[u, v]) / mass for x in (values, fitted)]
