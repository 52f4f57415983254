"""How many clusters to show, and which tastes to leave to small maps of their own.

The factor model has already shrunk away what the ratings do not support, so candidates are compared
on its tastes, and no rating is spent on the choice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np
from scipy.spatial.distance import cdist

from recco.compute.arrays import Floats
from recco.segmentation.disclosure import FEWEST_PEOPLE
from recco.segmentation.labels import Labels, Shape, correlations
from recco.segmentation.tastes import Side, Tastes

Requested = tuple[int | None, int | None]
"""A `Shape`, with None for a number that is to be chosen."""

N_STARTS = 12
N_TRIAL_STARTS = 4
"""For a candidate: one of each kind of start in `Tastes.fits`. The final fit has three."""
MOST_CHOSEN = 8
"""Clusters on a side, unless more are asked for. A larger map is hard to read."""
MOST_COMPARED = 2_500
"""Users, and items, on which candidates are compared. More would change little but the time."""
MOST_ALIKE = 0.8
"""Two user clusters whose tastes correlate more are one pattern at two strengths. The margin
below 0.9 is for the noise in held-out lifts."""
MILD = 0.5
NEARLY_BETWEEN = 0.25
"""A cluster is only the middle of a scale if its taste is milder than MILD times the average, and
it lies nearer to the line between two others than NEARLY_BETWEEN times that line's length."""
CLUSTER_COST = 0.02
"""One more cluster makes the page harder to read, so it must explain this much more taste."""
BLOCK_COST = 2
"""In variances of a held-out rating, as in Mallows's Cp: a block that cannot be checked is no
use."""
N_FURTHER = 2
"""Independent tastes beyond the main map's."""
LEAST_GAP = 1.07
"""More than two user clusters must explain this much more than they would of one normal cloud of
users (the gap statistic). Film ratings reach 0.96 to 1.05, and faint planted groups 1.09."""
AS_GOOD = 0.95
"""Fewer clusters and their small maps replace one large map if they explain this much of what it
does. For independent tastes the ratio is 1; for separate groups of people, it is 0.9 or less."""
HEAD_START = 1.04
"""The head start of the previous number of user clusters, lest it flip by chance."""
REASON_TO_CHANGE = 1.1
"""As many fresh clusters replace those grown from previous ones only if this much better."""


@dataclass(frozen=True, eq=False)
class Selection:
    """The choice of the main map: its shape, and then its clusters."""

    tastes: Tastes
    requested: Requested
    information: float
    """The summed precision of the held-out ratings: the evidence there is for a unit of taste."""
    rng: np.random.Generator

    def best(self, previous: Labels | None = None) -> Labels:
        """The clusters of the main map. Those grown from `previous` stay unless clearly beaten."""
        kept = None if previous is None else self.tastes.refined(previous)
        if kept and not (
            self._are_kinds(self.tastes, kept) and self.requested[1] in (None, kept.shape[1])
        ):
            kept = None
        shape = self._shape(kept.shape[0] if kept else None)
        fresh = self._fresh(shape)
        if kept is None or kept.shape[0] != shape[0]:
            return fresh
        fresh_worth, kept_worth = (
            self._worth(self.tastes.explained(labels), labels.shape) for labels in (fresh, kept)
        )
        return fresh if fresh_worth > max(REASON_TO_CHANGE * kept_worth, 0) else kept

    def _fresh(self, shape: Shape) -> Labels:
        """The best fit whose user clusters are kinds, with fewer of them if need be."""
        fits = self.tastes.fits(shape, N_STARTS, self.rng)
        kinds = [fit for fit in fits if shape[0] <= 2 or self._are_kinds(self.tastes, fit)]
        if not kinds:
            return self._fresh((shape[0] - 1, shape[1]))
        return max(kinds, key=self.tastes.explained)

    def _shape(self, n_before: int | None) -> Shape:
        """The best single map's, or a smaller one's if that map is a product of several tastes.

        `n_before` is the previous number of user clusters.
        """
        sides = self.tastes.users, self.tastes.items
        user_options, item_options = map(_options, self.requested, sides)
        smallest = user_options[0], item_options[0]
        if len(user_options) == len(item_options) == 1:
            return smallest
        sample = Tastes(*(side.sampled(MOST_COMPARED, self.rng) for side in sides))

        def explained(labels: Labels) -> float:
            return sample.explained(labels) * (HEAD_START if labels.shape[0] == n_before else 1)

        def worth(labels: Labels) -> float:
            return self._worth(explained(labels), labels.shape)

        candidates = []  # the best fit for each number of user clusters
        for n_clusters in user_options:
            if self._worth(sample.variance, (n_clusters, item_options[0])) > 0:
                fits = self._ever_coarser(sample, n_clusters, item_options)
                kinds = [fit for fit in fits if self._are_kinds(sample, fit) and worth(fit) > 0]
                candidates += sorted(kinds, key=worth)[-1:]
        if not candidates:
            return smallest
        best = max(candidates, key=worth)
        smaller = candidates[: candidates.index(best)]
        if smaller and explained(best) < LEAST_GAP * self._by_chance(sample, best.shape):
            return smaller[0].shape
        for labels in smaller:
            # Each small map halves every cluster, so only so many can stand for the large one.
            n_maps = int(np.log2((best.shape[0] + 1) / labels.shape[0]))
            further = islice(further_maps(sample, labels, N_TRIAL_STARTS, self.rng), n_maps)
            total = explained(labels) + sum(left.explained(own) for left, own in further)
            if n_maps and total >= AS_GOOD * explained(best):
                return labels.shape
        return best.shape

    def _by_chance(self, tastes: Tastes, shape: Shape) -> float:
        """What clusters would explain if the users were one normal cloud."""
        cloud = Tastes(tastes.users.as_normal(self.rng), tastes.items)
        return cloud.explained(cloud.cocluster(shape, N_TRIAL_STARTS, self.rng))

    def _ever_coarser(
        self, tastes: Tastes, n_user_clusters: int, item_options: Sequence[int]
    ) -> Iterator[Labels]:
        """A fit for each number of item clusters, which starts from the last with two merged."""
        labels = tastes.cocluster((n_user_clusters, item_options[-1]), N_TRIAL_STARTS, self.rng)
        yield labels
        while labels.shape[1] > item_options[0]:
            table, user_masses, masses = tastes.table(labels)
            # Ward's criterion: the variance that merging two clusters would lose.
            losses = cdist(table.T, table.T, "sqeuclidean", w=user_masses)
            losses /= np.add.outer(1 / masses, 1 / masses)
            np.fill_diagonal(losses, np.inf)
            first, second = np.unravel_index(losses.argmin(), losses.shape)
            merged = np.where(labels.items == second, first, labels.items)
            yield (labels := tastes.refined(Labels(labels.users, merged)))

    def _are_kinds(self, tastes: Tastes, labels: Labels) -> bool:
        """Whether the user clusters differ in what they like, or were asked for by number."""
        if self.requested[0] is not None:
            return True
        table, user_masses, item_masses = tastes.table(labels)
        alike = correlations(table, item_masses)[np.triu_indices(len(table), 1)]
        points = table * np.sqrt(item_masses)
        strengths = np.linalg.norm(points, axis=1)
        mild = np.flatnonzero(strengths < MILD * np.sqrt(user_masses @ strengths**2))
        middling = (_is_between(points[one], np.delete(points, one, axis=0)) for one in mild)
        return bool((alike <= MOST_ALIKE).all()) and not any(middling)

    def _worth(self, explained: float, shape: Shape) -> float:
        """The evidence that a map would gain on the held-out ratings, less its costs."""
        gain = explained * self.information - BLOCK_COST * shape[0] * shape[1]
        return gain * (1 - CLUSTER_COST) ** sum(shape)


def further_maps(
    tastes: Tastes, labels: Labels, n_starts: int, rng: np.random.Generator
) -> Iterator[tuple[Tastes, Labels]]:
    """Two by two clusters of the tastes that `labels` leave, then of those that these leave."""
    for _ in range(N_FURTHER):
        tastes = tastes.without(labels)
        labels = tastes.cocluster((2, 2), n_starts, rng)
        if labels.shape != (2, 2):
            return
        yield tastes, labels


def _options(requested: int | None, side: Side) -> Sequence[int]:
    """The numbers of clusters to try on one side."""
    most = np.clip(len(side.raw) // FEWEST_PEOPLE, 2, MOST_CHOSEN)
    return [requested] if requested else range(2, most + 1)


def _is_between(point: Floats, others: Floats) -> bool:
    for start, end in combinations(others, 2):
        line = end - start
        along = np.clip((point - start) @ line / (line @ line or 1), 0, 1)
        if np.linalg.norm(start + along * line - point) < NEARLY_BETWEEN * np.linalg.norm(line):
            return True
    return False
