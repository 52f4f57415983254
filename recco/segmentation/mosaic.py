"""The rating matrix, reordered by cluster and binned to a size that does not grow with the log."""

from dataclasses import dataclass

import numpy as np

from recco.compute.arrays import Floats, Ints
from recco.compute.triples import Triples
from recco.segmentation.disclosure import is_small, people_by_block
from recco.segmentation.estimates import block_means
from recco.segmentation.labels import UNPLACED, Labels

MAX_BINS = 64
"""Along a side, so that a tile is still a few pixels wide on a phone."""
HELD_OUT_PER_TILE = 60
"""On average. The noise in a tile's mean is then an eighth of that in one rating."""


@dataclass(frozen=True, eq=False)
class Mosaic:
    """Tiles of (user bins, item bins), from held-out ratings; NaN where there are too few."""

    ratings: Floats
    lifts: Floats
    """The mean residual."""
    user_bins: Ints
    """How many bins each user cluster takes; `item_bins` likewise."""
    item_bins: Ints


def bin_matrix(
    held: Triples, residuals: Floats, labels: Labels, levels: tuple[Floats, Floats]
) -> Mosaic:
    """`held` are placed ratings. `levels` order the users, and the items, within a cluster."""
    n_bins = min(MAX_BINS, np.sqrt(len(held) / HELD_OUT_PER_TILE))
    users, user_bins = _bin_side(labels.users, levels[0], held.counts, n_bins)
    items, item_bins = _bin_side(labels.items, levels[1], held.column_counts, n_bins)
    tiles = Labels(users, items)
    block_of_tile = np.add.outer(
        np.repeat(np.arange(len(user_bins)), user_bins) * len(item_bins),
        np.repeat(np.arange(len(item_bins)), item_bins),
    )
    # A block less its other tiles would give a blank one away, so such a block is drawn whole.
    whole = np.isin(block_of_tile, block_of_tile[is_small(people_by_block(held, tiles))])

    def means(values: Floats) -> Floats:
        of_tiles, of_blocks = (
            block_means(held.with_values(values), by)[1] for by in (tiles, labels)
        )
        return np.where(whole, of_blocks.take(block_of_tile), of_tiles)

    return Mosaic(means(held.values), means(residuals), user_bins, item_bins)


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
