"""A co-clustering of a rating log in which some users and items may have no place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Floats, Ints, take
from recco.compute.ratios import ratio
from recco.compute.triples import Triples

UNPLACED = UNKNOWN
"""The label of a user or an item that has no cluster."""

Shape = tuple[int, int]
"""The numbers of user clusters and of item clusters."""


@dataclass(frozen=True, eq=False)
class Labels:
    """Each user's and each item's cluster, from 0 and with none empty, or UNPLACED."""

    users: Ints
    items: Ints

    @property
    def shape(self) -> Shape:
        return int(self.users.max()) + 1, int(self.items.max()) + 1

    @property
    def sizes(self) -> tuple[Ints, Ints]:
        """The number of members of each user cluster, and of each item cluster."""
        users, items = (np.bincount(side[side != UNPLACED]) for side in (self.users, self.items))
        return users, items

    def placed(self, cells: Triples) -> Triples:
        """The ratings whose user and item both have a cluster."""
        users, items = self.users != UNPLACED, self.items != UNPLACED
        return cells.select(np.repeat(users, cells.counts) & items[cells.columns])

    def blocks(self, placed: Triples) -> Ints:
        """The number of each rating's block, counted row by row."""
        return np.repeat(self.users * self.shape[1], placed.counts) + self.items[placed.columns]

    def totals(self, blocks: Ints, amounts: Floats | None = None) -> Floats:
        """Sum `amounts`, or count, by block, as (user clusters, item clusters)."""
        n_blocks = self.shape[0] * self.shape[1]
        return np.bincount(blocks, amounts, n_blocks).reshape(self.shape).astype(float)

    def reordered(self, user_order: Ints, item_order: Ints) -> Labels:
        """The same clusters, numbered in the orders given."""
        return Labels(
            take(np.argsort(user_order), self.users, UNPLACED),
            take(np.argsort(item_order), self.items, UNPLACED),
        )


def without_gaps(clusters: Ints) -> Ints:
    """The same clusters in the same order, renumbered so that none is empty."""
    return np.unique(clusters, return_inverse=True)[1]


def numbered(clusters: Ints, numbers: Sequence[int]) -> pd.arrays.IntegerArray:
    """Clusters as the page numbers them, and empty for UNPLACED."""
    return pd.arrays.IntegerArray(np.array([*numbers, 0], np.int64)[clusters], clusters == UNPLACED)


def correlations(lifts: Floats, weights: Floats | Ints) -> Floats:
    """How alike the rows of lift are, with each column weighted. NaN where a row is flat."""
    weights = ratio(weights, weights.sum(), 0)
    centred = (lifts - (lifts @ weights)[:, None]) * np.sqrt(weights)
    norms = np.linalg.norm(centred, axis=1)
    return ratio(centred @ centred.T, np.outer(norms, norms)).clip(-1, 1)
