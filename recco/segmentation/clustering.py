"""From ratings to clusters. No held-out rating reaches this module."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.triples import Triples
from recco.predictors.registry import make_predictor
from recco.ratings import Ratings
from recco.segmentation.disclosure import is_enough
from recco.segmentation.factors import FactorPosterior, ItemFactors, fit_factors
from recco.segmentation.labels import UNPLACED, Labels, Shape, without_gaps
from recco.segmentation.regions import Regions
from recco.segmentation.residuals import Residuals
from recco.segmentation.selection import N_STARTS
from recco.segmentation.tastes import Side, Tastes

METHODS = ("bregman", "deepcc")
FEWEST_TO_LEARN_FROM = 3
"""A user's level and range take up two ratings, so fewer say next to nothing of the items."""
LEAST_EVIDENCE = 0.25
"""A user with few ratings is placed if the confidence is this far from chance towards certainty."""


@dataclass(frozen=True, eq=False)
class Participants:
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
    """The clusters of a whole log, before any held-out rating has tested them."""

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
class TasteModel:
    """The factor model of some of a log's ratings, and the clusters that it gives."""

    log: Ratings
    cells: Triples
    residuals: Residuals
    participants: Participants
    seed: int

    def halves(self) -> list[TasteModel]:
        """A model of each of two random halves of the ratings, with the same baseline."""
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
        informative = self.participants.core_users | (cells.counts >= FEWEST_TO_LEARN_FROM)
        residuals = Residuals(cells.take_rows(np.flatnonzero(informative)))
        return fit_factors(residuals, np.random.default_rng(self.seed))

    @cached_property
    def users(self) -> FactorPosterior:
        return self.item_factors.posterior(self._modelled)

    @cached_property
    def items(self) -> Floats:
        """The factors of every item of the log; 0 for one that is not modelled."""
        factors = np.zeros((self.cells.n_columns, self.users.means.shape[1]))
        factors[self.participants.modelled_items] = self.item_factors.means
        return factors

    @cached_property
    def tastes(self) -> Tastes:
        """Of the core users for the core items."""
        users, items = self.participants.core_users, self.participants.core_items
        return Tastes(
            Side.of(self.users.means[users], self.cells.counts[users]),
            Side.of(self.items[items], self.cells.column_counts[items]),
        )

    def predicted(self, tastes: Tastes, cells: Triples) -> Floats:
        """What `tastes`, which are this model's or a part of them, hold for each cell."""
        users, items = tastes.users.project(self.users.means), tastes.items.project(self.items)
        return np.einsum("nt,nt->n", users[cells.rows], items[cells.columns])

    def place(self, core: Labels, *, keep_labels: bool) -> Clustering:
        """Extend clusters of the core to the whole log, and dissolve any that is too small.

        With `keep_labels`, the core users stay where they are though another centre is nearer.
        """
        users, regions = self._large_clusters(core, keep_labels)
        confidence = regions.confidence(self.users, users)
        chances = np.maximum(self._chances(regions), 1 / len(regions.intercepts))[users]
        evident = confidence - chances >= LEAST_EVIDENCE * (1 - chances)
        joining = self.participants.light_users & evident & (self._modelled.cells.counts > 0)
        placed = self.participants.core_users | joining
        labels = Labels(np.where(placed, users, UNPLACED), self.of_all_items(core.items))
        pattern = self.tastes.table(self.core_of(labels))[0]
        return Clustering(labels, np.where(placed, confidence, np.nan), regions, pattern)

    def core_of(self, labels: Labels) -> Labels:
        """The labels of the core users and items alone."""
        return Labels(
            labels.users[self.participants.core_users], labels.items[self.participants.core_items]
        )

    def of_all_items(self, clusters: Ints) -> Ints:
        """A label for every item of the log, from one for each core item."""
        items = np.full(self.cells.n_columns, UNPLACED)
        items[self.participants.core_items] = clusters
        return items

    def recluster(self, method: str, shape: Shape) -> Labels:
        """As many clusters, found afresh, with a label for every user."""
        if method == "deepcc":
            core = self.deepcc(shape)
        else:
            core = self.tastes.cocluster(shape, N_STARTS, np.random.default_rng(self.seed))
        users = self.tastes.regions(core).clusters(self.users.means)
        users[self.participants.core_users] = core.users
        return Labels(users, self.of_all_items(core.items))

    def deepcc(self, shape: Shape) -> Labels:
        """Each core user's and item's largest membership."""
        spec = f"deepcc:n_user_clusters={shape[0]},n_item_clusters={shape[1]}"
        model = make_predictor(spec, self.seed).fit(self.ratings)
        sides = []
        for memberships, counts, core in (
            (model.user_memberships_, self.cells.counts, self.participants.core_users),
            (model.item_memberships_, self.cells.column_counts, self.participants.core_items),
        ):
            clusters = np.zeros(len(counts), int)
            clusters[counts > 0] = memberships.argmax(axis=1)
            sides.append(without_gaps(clusters[core]))
        return Labels(*sides)

    @cached_property
    def _modelled(self) -> Residuals:
        items = np.flatnonzero(self.participants.modelled_items)
        return Residuals(self.residuals.cells.transposed.take_rows(items).transposed)

    def _large_clusters(self, core: Labels, keep_labels: bool) -> tuple[Ints, Regions]:
        """Drop the smallest cluster until all may be published. Every user gets one of the rest."""
        core_users = np.flatnonzero(self.participants.core_users)
        regions, kept = self.tastes.regions(core), np.arange(core.shape[0])
        while True:
            users = regions.take(kept).clusters(self.users.means)
            if keep_labels:
                staying = np.isin(core.users, kept)
                users[core_users[staying]] = np.searchsorted(kept, core.users[staying])
            sizes = np.bincount(users[core_users], minlength=len(kept))
            if is_enough(sizes).all():
                return users, regions.take(kept)
            kept = np.delete(kept, sizes.argmin())

    def _chances(self, regions: Regions) -> Floats:
        """The probability of each region for a user with no ratings."""
        clusters = np.arange(len(regions.intercepts))
        nobody = self._modelled.cells.take_rows(np.zeros_like(clusters))
        nobody = nobody.select(np.zeros(len(nobody), bool))
        return regions.confidence(self.item_factors.posterior(Residuals(nobody)), clusters)
