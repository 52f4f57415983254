"""The rating matrix, reordered by cluster and binned to a size that does not grow with the log."""

from dataclasses import dataclass

import numpy as np

from recco.compute.arrays import Floats, Ints
from recco.compute.triples import Triples
from recco.segmentation.labels import UNPLACED, Labels, ratio
from recco.segmentation.levels import Levels

MAX_BINS = 64
HELD_OUT_PER_TILE = 60


@dataclass(frozen=True, eq=False)
class Mosaic:
    """Tiles of (user bins, item bins); NaN where a tile has no rating."""

    ratings: Floats
    """The mean of all ratings."""
    lifts: Floats
    """The mean residual of the held-out ratings."""
    user_bins: Ints
    """How many bins each user cluster takes; `item_bins` likewise."""
    item_bins: Ints


def bin_matrix(cells: Triples, held_residuals: Triples, labels: Labels, levels: Levels) -> Mosaic:
    cells, held_residuals = labels.placed(cells), labels.placed(held_residuals)
    n_bins = min(MAX_BINS, np.sqrt(len(held_residuals) / HELD_OUT_PER_TILE))
    users, user_bins = _bin_side(labels.users, levels.users, cells.counts, n_bins)
    items, item_bins = _bin_side(labels.items, levels.items, cells.column_counts, n_bins)
    tiles = Labels(users, items)

    def means(some: Triples) -> Floats:
        blocks = tiles.blocks(some)
        return ratio(tiles.totals(blocks, some.values), tiles.totals(blocks))

    return Mosaic(means(cells), means(held_residuals), user_bins, item_bins)


def _bin_side(clusters: Ints, levels: Floats, counts: Ints, n_bins: float) -> tuple[Ints, Ints]:
    """Cut each cluster, from its highest level down, into bins of about equally many ratings."""
    bins = np.full(len(clusters), UNPLACED)
    widths: list[int] = []
    counts = np.where(clusters == UNPLACED, 0, np.maximum(counts, 1))
    for cluster in range(clusters.max() + 1):
        members = np.flatnonzero(clusters == cluster)
        members = members[np.argsort(-levels[members], kind="stable")]
        own = counts[members]
        wanted = max(1, round(n_bins * own.sum() / counts.sum()))
        middles = (np.cumsum(own) - own / 2) / own.sum()
        used, numbers = np.unique((middles * wanted).astype(int), return_inverse=True)
        bins[members] = sum(widths) + numbers
        widths.append(len(used))
    return bins, np.array(widths)
