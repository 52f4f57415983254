"""From ratings to clusters. No held-out rating reaches this module."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.triples import Triples
from recco.predictors.registry import make_predictor
from recco.ratings import Ratings
from recco.segmentation.baseline import Residuals
from recco.segmentation.disclosure import is_enough
from recco.segmentation.factors import ItemFactors, Posterior, fit_factors
from recco.segmentation.labels import UNPLACED, Labels
from recco.segmentation.selection import N_STARTS
from recco.segmentation.tastes import Regions, Side, Sizes, Tastes

METHODS = ("bregman", "deepcc")
FEWEST_TO_LEARN_FROM = 3
"""A user's level and range take up two ratings, so fewer say next to nothing of the items."""
LEAST_EVIDENCE = 0.25
"""A user with few ratings is placed if the confidence is this far from chance towards certainty."""


@dataclass(frozen=True, eq=False)
class Membership:
    """Who takes part, as masks over the log's users and items."""

    core_users: Bools
    """They have the ratings to form the clusters."""
    light_users: Bools
    """They join a cluster if their few ratings point to one."""
    core_items: Bools
    modelled_items: Bools
    """They have factors: the core items, and rarer ones that still help to place users."""


@dataclass(frozen=True, eq=False)
class Clustering:
    labels: Labels
    confidence: Floats
    """Of each user's cluster; NaN for a user without one."""
    regions: Regions
    pattern: Floats
    """The mean taste in each block, on the latent scale, as the factor model has it."""

    def reordered(self, users: Ints, items: Ints) -> Clustering:
        return Clustering(
            self.labels.reordered(users, items),
            self.confidence,
            self.regions.take(users),
            self.pattern[np.ix_(users, items)],
        )


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of a log's ratings, and the tastes that they alone give."""

    log: Ratings
    cells: Triples
    residuals: Residuals
    members: Membership
    seed: int

    def halves(self) -> list[Sample]:
        in_first = np.random.default_rng(self.seed).permutation(len(self.cells)) % 2 == 0
        return [
            replace(self, cells=self.cells.select(keep), residuals=self.residuals.select(keep))
            for keep in (in_first, ~in_first)
        ]

    @property
    def ratings(self) -> Ratings:
        """As a predictor takes them. Attributes describe clusters, so they must not form them."""
        return replace(self.log.with_cells(self.cells), user_attributes=None, item_attributes=None)

    @cached_property
    def item_factors(self) -> ItemFactors:
        """A row for each of the modelled items."""
        cells = self._modelled.cells
        teachers = self.members.core_users | (cells.counts >= FEWEST_TO_LEARN_FROM)
        residuals = Residuals(cells.take_rows(np.flatnonzero(teachers)))
        return fit_factors(residuals, np.random.default_rng(self.seed))

    @cached_property
    def users(self) -> Posterior:
        return self.item_factors.posterior(self._modelled)

    @cached_property
    def items(self) -> Floats:
        """The factors of every item of the log; 0 for one that is not modelled."""
        factors = np.zeros((self.cells.n_columns, self.users.means.shape[1]))
        factors[self.members.modelled_items] = self.item_factors.means
        return factors

    @cached_property
    def tastes(self) -> Tastes:
        """Of the core users for the core items."""
        users, items = self.members.core_users, self.members.core_items
        return Tastes(
            Side.of(self.users.means[users], self.cells.counts[users]),
            Side.of(self.items[items], self.cells.column_counts[items]),
        )

    def predicted(self, tastes: Tastes, cells: Triples) -> Floats:
        """What `tastes`, which are this sample's or a part of them, hold for each cell."""
        users, items = tastes.users.project(self.users.means), tastes.items.project(self.items)
        return np.einsum("nt,nt->n", users[cells.rows], items[cells.columns])

    def place(self, core: Labels, *, keep_labels: bool) -> Clustering:
        """Extend clusters of the core to the whole log, and dissolve any that is too small.

        With `keep_labels`, the core users stay where they are though another centre is nearer.
        """
        members, regions = self.members, self.tastes.regions(core)
        kept = np.arange(core.shape[0])
        while True:
            users = regions.take(kept).clusters(self.users.means)
            if keep_labels:
                staying = np.isin(core.users, kept)
                rows = np.flatnonzero(members.core_users)[staying]
                users[rows] = np.searchsorted(kept, core.users[staying])
            sizes = np.bincount(users[members.core_users], minlength=len(kept))
            if is_enough(sizes).all():
                break
            kept = np.delete(kept, sizes.argmin())
        regions = regions.take(kept)
        confidence = regions.confidence(self.users, users)
        chances = np.maximum(self._chances(regions), 1 / len(kept))[users]
        evident = (confidence - chances >= LEAST_EVIDENCE * (1 - chances)) & (
            self._modelled.cells.counts > 0
        )
        placed = members.core_users | (members.light_users & evident)
        labels = Labels(np.where(placed, users, UNPLACED), self.of_all_items(core.items))
        pattern = self.tastes.table(self.core_of(labels))[0]
        return Clustering(labels, np.where(placed, confidence, np.nan), regions, pattern)

    def core_of(self, labels: Labels) -> Labels:
        return Labels(labels.users[self.members.core_users], labels.items[self.members.core_items])

    def repeat(self, method: str, sizes: Sizes) -> Labels:
        """Clusters of these sizes, found afresh, with a label for every user."""
        if method == "deepcc":
            core = self.deepcc(sizes)
        else:
            core = self.tastes.cocluster(sizes, N_STARTS, np.random.default_rng(self.seed))
        users = self.tastes.regions(core).clusters(self.users.means)
        users[self.members.core_users] = core.users
        return Labels(users, self.of_all_items(core.items))

    def deepcc(self, sizes: Sizes) -> Labels:
        """Each core user's and item's largest membership."""
        spec = f"deepcc:n_user_clusters={sizes[0]},n_item_clusters={sizes[1]}"
        model = make_predictor(spec, self.seed).fit(self.ratings)
        sides = []
        for memberships, counts, core in (
            (model.user_memberships_, self.cells.counts, self.members.core_users),
            (model.item_memberships_, self.cells.column_counts, self.members.core_items),
        ):
            clusters = np.zeros(len(counts), int)
            clusters[counts > 0] = memberships.argmax(axis=1)
            sides.append(np.unique(clusters[core], return_inverse=True)[1])
        return Labels(*sides)

    @cached_property
    def _modelled(self) -> Residuals:
        items = np.flatnonzero(self.members.modelled_items)
        return Residuals(self.residuals.cells.transposed.take_rows(items).transposed)

    def _chances(self, regions: Regions) -> Floats:
        """The probability of each region for a user with no ratings."""
        clusters = np.arange(len(regions.intercepts))
        nobody = self._modelled.cells.take_rows(np.zeros_like(clusters))
        nobody = nobody.select(np.zeros(len(nobody), bool))
        return regions.confidence(self.item_factors.posterior(Residuals(nobody)), clusters)

    def of_all_items(self, clusters: Ints) -> Ints:
        """From a label for each core item."""
        items = np.full(self.cells.n_columns, UNPLACED)
        items[self.members.core_items] = clusters
        return items
