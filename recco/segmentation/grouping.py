"""Finding the clusters, and finding them again in each half of the same ratings.

Co-clustering the ratings themselves ends somewhere else on each run, as a few noisy cells place
each user. So the layered model first fills in and denoises the tastes, and those are co-clustered.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.triples import Triples
from recco.predictors.registry import make_predictor
from recco.ratings import Ratings
from recco.segmentation.labels import UNPLACED, Labels, ratio
from recco.segmentation.tastes import TasteCells, cocluster

Sizes = tuple[int, int]
Given = tuple[int | None, int | None]
"""Cluster counts, with None for one that is to be chosen."""

METHODS = ("bregman", "deepcc")
TASTE_MODEL = "layered:effort=0.25"
N_STARTS = 12
MOST_CHOSEN = 8
MEMBERS_PER_CHOSEN = 5
CLUSTER_COST = 0.015
"""One more cluster makes the page harder to read, so it must explain this much more taste."""
BLOCK_COST = 4
"""In variances of one rating. Mallows's Cp would charge 2, and often buy a cluster of noise."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of a log's ratings, and the clusters that they alone give."""

    log: Ratings
    cells: Triples
    placeable: tuple[Bools, Bools]
    seed: int

    def halves(self) -> list[Sample]:
        in_first = np.random.default_rng(self.seed).permutation(len(self.cells)) % 2 == 0
        return [replace(self, cells=self.cells.select(keep)) for keep in (in_first, ~in_first)]

    def fit(self, spec: str) -> Any:
        return make_predictor(spec, self.seed).fit(self.log.with_cells(self.cells))

    def cluster(self, method: str, sizes: Sizes) -> tuple[Labels, Any]:
        """The clusters, and the fitted predictor that they come from."""
        if method == "bregman":
            return self.coclustering(sizes, N_STARTS), self._taste_model
        model = self.fit(f"deepcc:n_user_clusters={sizes[0]},n_item_clusters={sizes[1]}")
        memberships = self._of_placeable(model.user_memberships_, model.item_memberships_)
        return self._labels(*(side.argmax(axis=1) for side in memberships)), model

    def coclustering(self, sizes: Sizes, n_starts: int) -> Labels:
        rng = np.random.default_rng(self.seed)
        return self._labels(*cocluster(self._tastes, sizes, n_starts, rng))

    @cached_property
    def _taste_model(self) -> Any:
        return self.fit(TASTE_MODEL)

    @cached_property
    def _tastes(self) -> TasteCells:
        parameters = self._taste_model.parameters_
        factors = self._of_placeable(parameters.users.tastes, parameters.items.tastes)
        # Well-known users and items are placed more surely, so they have more say in the blocks.
        users, items = (
            np.sqrt(counts[keep] + 1.0)
            for counts, keep in zip(self._counts, self.placeable, strict=True)
        )
        return TasteCells(factors, (users, items))

    @property
    def _counts(self) -> tuple[Ints, Ints]:
        return self.cells.counts, self.cells.column_counts

    def _of_placeable(self, *tables: Floats) -> tuple[Floats, Floats]:
        """Turn a model's row for each user (and item) that it saw into one for each placeable."""
        spread = []
        for table, counts, keep in zip(tables, self._counts, self.placeable, strict=True):
            rows = np.zeros((len(counts), table.shape[1]))
            rows[counts > 0] = table
            spread.append(rows[keep])
        return spread[0], spread[1]

    def _labels(self, *clusters: Ints) -> Labels:
        sides = [np.full(len(keep), UNPLACED) for keep in self.placeable]
        for side, keep, own in zip(sides, self.placeable, clusters, strict=True):
            side[keep] = np.unique(own, return_inverse=True)[1]  # closes up empty clusters
        return Labels(*sides)


def choose_sizes(halves: list[Sample], residuals: list[Triples], given: Given) -> Sizes:
    """The counts whose clusters, found in one half, best explain the other half's `residuals`."""
    user_options, item_options = (
        [size] if size else range(2, _most_chosen(keep) + 1)
        for size, keep in zip(given, halves[0].placeable, strict=True)
    )
    options = list(product(user_options, item_options))
    if len(options) == 1:
        return options[0]
    gains = np.zeros(len(options))
    for half, unseen in zip(halves, residuals[::-1], strict=True):
        # One square fit for each count serves every pair of counts.
        fits = {
            size: half.coclustering((min(size, user_options[-1]), min(size, item_options[-1])), 2)
            for size in {*user_options, *item_options}
        }
        unseen = next(iter(fits.values())).placed(unseen)
        gains += [_explained(unseen, Labels(fits[k].users, fits[m].items)) for k, m in options]
    n_clusters = np.sum(options, axis=1)
    worth = gains.clip(min=0) * (1 - CLUSTER_COST) ** n_clusters
    # Take the fewest clusters within half a standard error of the best. For a sum of squares,
    # that is its root times the noise.
    margin = np.sqrt(worth.max()) * residuals[0].values.std()
    close = np.flatnonzero(worth >= worth.max() - margin)
    return options[min(close, key=lambda option: (n_clusters[option], -worth[option]))]


def _most_chosen(placeable: Bools) -> int:
    return int(np.clip(placeable.sum() // MEMBERS_PER_CHOSEN, 2, MOST_CHOSEN))


def _explained(residuals: Triples, labels: Labels) -> float:
    """The squared error that the block means save, less a charge for each of them."""
    blocks = labels.blocks(residuals)
    sums, counts = labels.totals(blocks, residuals.values), labels.totals(blocks)
    noise = ratio(labels.totals(blocks, residuals.values**2), counts, 0)
    return float((ratio(sums**2, counts, 0) - BLOCK_COST * noise).sum())
