"""An order of the clusters in which alike ones sit together."""

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from recco.compute.arrays import Floats, Ints
from recco.compute.ratios import ratio
from recco.segmentation.labels import Labels


def reading_order(labels: Labels, lifts: Floats) -> tuple[Ints, Ints]:
    """Each side's clusters so that neighbours have like lifts, and likes run down the diagonal."""
    users, items = _chain(lifts), _chain(lifts.T)
    if labels.sizes[0][users[0]] < labels.sizes[0][users[-1]]:
        users = users[::-1]
    down, across = (np.linspace(-1, 1, size) for size in lifts.shape)
    if down @ lifts[np.ix_(users, items)] @ across < 0:
        items = items[::-1]
    return users, items


def _chain(rows: Floats) -> Ints:
    if len(rows) < 3:
        return np.arange(len(rows))
    # Mild and keen fans of the same items are alike: let direction count for more than strength.
    rows = ratio(rows, np.sqrt(np.linalg.norm(rows, axis=1, keepdims=True)), 0)
    return leaves_list(linkage(rows, "average", optimal_ordering=True))
