"""Bregman co-clustering of a full matrix of tastes, which is held as two thin factors.

Co-clustering the ratings themselves ends somewhere else on each run, as a few noisy cells place
each user. So a factor model first fills in and denoises the tastes, and those are co-clustered.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice

import numpy as np
from scipy.spatial.distance import cdist

from recco.bregman.fit import fit_coclustering
from recco.compute.arrays import Floats, Ints
from recco.compute.kmeans import kmeans
from recco.segmentation.labels import UNPLACED, Labels, Shape, without_gaps
from recco.segmentation.regions import Regions
from recco.segmentation.taste_cells import TasteCells

TOLERANCE = 1e-4
"""Tastes shade into each other, so a stricter fit only slides the borders to and fro."""
FURTHEST = 2.0
"""How far out a member counts as lying, in units of the distance that nine in ten are within."""


@dataclass(frozen=True, eq=False)
class Side:
    """The users, or the items, of a matrix of tastes."""

    raw: Floats
    """The factor model's factors, with outliers drawn in."""
    weights: Floats
    """They sum to 1."""
    centre: Floats
    projection: Floats
    """Takes out the tastes that earlier maps show."""

    @classmethod
    def of(cls, factors: Floats, counts: Ints) -> Side:
        # Well-known users and items are placed more surely, so they have more say in the blocks.
        weights = np.sqrt(counts + 1.0) / np.sqrt(counts + 1.0).sum()
        # On a sparse log one user can lie so far out as to take a cluster alone.
        middle = np.median(factors, axis=0)
        lengths = np.linalg.norm(factors - middle, axis=1, keepdims=True)
        reach = FURTHEST * np.quantile(lengths, 0.9)
        if reach > 0:
            factors = middle + (factors - middle) * reach / np.maximum(lengths, reach)
        return cls(factors, weights, weights @ factors, np.eye(factors.shape[1]))

    @cached_property
    def factors(self) -> Floats:
        """Centred, as what all users share in an item is its level and not a taste."""
        return self.project(self.raw)

    def project(self, raw: Floats) -> Floats:
        return (raw - self.centre) @ self.projection

    def by_cluster(self, clusters: Ints) -> tuple[Floats, Floats]:
        """Each cluster's mean factors, and its weight."""
        members = np.eye(clusters.max() + 1)[clusters].T * self.weights
        masses = members.sum(axis=1)
        return members @ self.factors / masses[:, None], masses

    def nearest(self, clusters: Ints) -> Ints:
        """`clusters`, with the nearest of them in place of each UNPLACED."""
        used, placed = np.unique(clusters[clusters != UNPLACED]), clusters != UNPLACED
        if len(used) == 0:
            return np.zeros_like(clusters)
        centres = [self.factors[clusters == cluster].mean(axis=0) for cluster in used]
        return np.where(placed, clusters, used[cdist(self.factors, centres).argmin(axis=1)])

    def without(self, directions: Floats) -> Side:
        """Regress out the scores along these directions: what is left is uncorrelated with them."""
        covariance = self.factors.T * self.weights @ self.factors
        inverse = np.linalg.pinv(directions.T @ covariance @ directions, rcond=1e-9)
        removed = directions @ inverse @ directions.T @ covariance
        return replace(self, projection=self.projection - self.projection @ removed)

    def as_normal(self, rng: np.random.Generator) -> Side:
        """Members with the same covariance and no groups among them."""
        draws = rng.standard_normal(self.raw.shape)
        draws = np.linalg.qr((draws - self.weights @ draws) * np.sqrt(self.weights)[:, None])[0]
        root = np.linalg.qr(self.factors * np.sqrt(self.weights)[:, None], mode="r")
        raw = draws @ root / np.sqrt(self.weights)[:, None]
        return Side(raw, self.weights, self.weights @ raw, np.eye(raw.shape[1]))

    def sampled(self, size: int, rng: np.random.Generator) -> Side:
        rows = np.sort(rng.permutation(len(self.raw))[:size])
        weights = self.weights[rows]
        return replace(self, raw=self.raw[rows], weights=weights / weights.sum())


@dataclass(frozen=True, eq=False)
class Tastes:
    """tastes[u, i] = users.factors[u] . items.factors[i]. Its labels place everybody."""

    users: Side
    items: Side

    def cocluster(self, shape: Shape, n_starts: int, rng: np.random.Generator) -> Labels:
        """The best of several `fits`."""
        return max(self.fits(shape, n_starts, rng), key=self.explained)

    def fits(self, shape: Shape, n_starts: int, rng: np.random.Generator) -> list[Labels]:
        """Fits of scheme 1, each started from k-means."""
        cells, rank = self._cells, max(1, min(shape) - 1)
        if len(cells.strengths) == 0:
            return [Labels(*(np.zeros(length, int) for length in cells.shape))]
        # The leading singular vectors may belong to different tastes, so starts vary in which of
        # them they heed.
        second = min(1, len(cells.strengths) - 1)
        heeded = [slice(rank), slice(rank + 1), slice(second, rank + 1), slice(None)]
        return [
            self.refined(self._start(cells.points(0)[:, vectors], shape, rng))
            for vectors in islice(cycle(heeded), n_starts)
        ]

    def refined(self, start: Labels) -> Labels:
        """The local optimum that scheme 1 reaches from `start`."""
        start = Labels(without_gaps(start.users), without_gaps(start.items))
        if len(self._cells.strengths) == 0:
            return start
        fit = fit_coclustering(
            self._cells,
            start.shape,
            scheme=1,
            start=[start.users, start.items],
            tol=TOLERANCE,
            rng=np.random.default_rng(0),
        )
        return Labels(*map(without_gaps, fit.model.labels))

    def completed(self, labels: Labels) -> Labels:
        """Give each UNPLACED user and item the cluster whose centre is nearest."""
        return Labels(self.users.nearest(labels.users), self.items.nearest(labels.items))

    def table(self, labels: Labels) -> tuple[Floats, Floats, Floats]:
        """The mean taste in each block, and the weights of the user and of the item clusters."""
        users, user_masses = self.users.by_cluster(labels.users)
        items, item_masses = self.items.by_cluster(labels.items)
        return users @ items.T, user_masses, item_masses

    def explained(self, labels: Labels) -> float:
        """The variance of taste between the blocks."""
        table, user_masses, item_masses = self.table(labels)
        return float(user_masses @ table**2 @ item_masses)

    @property
    def variance(self) -> float:
        return float((self._cells.strengths**2).sum() / np.prod(self._cells.shape))

    def regions(self, labels: Labels) -> Regions:
        """Each user goes to the cluster whose tastes for the item clusters are nearest theirs."""
        centres = self.users.by_cluster(labels.users)[0]
        items, masses = self.items.by_cluster(labels.items)
        table = centres @ items.T
        slopes = table * masses @ items @ self.users.projection.T
        return Regions(slopes, -slopes @ self.users.centre - table**2 @ masses / 2, centres)

    def without(self, labels: Labels) -> Tastes:
        """The tastes that are independent of those that these clusters tell apart."""
        users, user_masses = self.users.by_cluster(labels.users)
        items, item_masses = self.items.by_cluster(labels.items)
        users, items = users.T * np.sqrt(user_masses), items.T * np.sqrt(item_masses)
        left, _, right = np.linalg.svd(users.T @ items)
        rank = min(labels.shape) - 1
        return Tastes(
            self.users.without(items @ right[:rank].T), self.items.without(users @ left[:, :rank])
        )

    def _start(self, points: Floats, shape: Shape, rng: np.random.Generator) -> Labels:
        """k-means of the users' `points`, and then of the items by those clusters' tastes."""
        user_weights, item_weights = self._cells.weights
        users = without_gaps(kmeans(points, user_weights, shape[0], 1, rng))
        centres, masses = self.users.by_cluster(users)
        tastes = self.items.factors @ centres.T * np.sqrt(masses)
        return Labels(users, kmeans(tastes, item_weights, shape[1], 1, rng))

    @cached_property
    def _cells(self) -> TasteCells:
        factors = self.users.factors, self.items.factors
        return TasteCells(factors, (self.users.weights, self.items.weights))
