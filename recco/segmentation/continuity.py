"""Keeping clusters from one report to the next: the same numbers and names, and what changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment

from recco.compute.arrays import UNKNOWN, Floats, Ints, take
from recco.compute.ratios import ratio
from recco.compute.triples import Triples
from recco.errors import ReccoError
from recco.segmentation.clustering import Clustering, TasteModel
from recco.segmentation.disclosure import rounded
from recco.segmentation.estimates import Estimate
from recco.segmentation.labels import UNPLACED, Labels, correlations
from recco.segmentation.names import Numbering
from recco.segmentation.profiles import Profile
from recco.segmentation.saved import Roster, SavedSegments

SAME_TASTE = 0.55
"""The least correlation, over the items, of a user cluster's tastes then and now. Tastes are
relative to all users', so another cluster's coming or going lowers it, to 0.75 or so; two unrelated
clusters that stand beside the same others reach about 0.35."""
SAME_ITEMS = 0.3
"""The least Jaccard index of an item cluster then and now. A half of a split one has 0.5."""
FEWEST_SHARED_ITEMS = 3
"""Over two items, any two tastes correlate at 1 or -1."""


@dataclass(frozen=True)
class Change:
    side: str
    """Either "users" or "items"."""
    cluster: int
    name: str
    status: str
    """One of "kept", "new" and "vanished"."""
    share_before: float
    """Of the side's placed members."""
    share: float


@dataclass(frozen=True)
class MovedLift:
    block: tuple[int, int]
    before: float


@dataclass(frozen=True, eq=False)
class Changes:
    clusters: list[Change]
    lifts: list[MovedLift]
    """Those whose intervals then and now do not meet, the largest move first."""
    agreement: float
    """The share of placed users whom the previous segmentation puts in the same cluster."""


@dataclass(frozen=True, eq=False)
class Succession:
    """A previous segmentation, brought to bear on a new log."""

    previous: SavedSegments
    model: TasteModel
    train: Triples
    """The model's ratings as they were given: `previous` has its own tails."""

    @cached_property
    def labels(self) -> Labels:
        """Where the previous segmentation puts the new log's users and items."""
        previous = self.previous
        n_shared = (self._items[self.model.participants.core_items] != UNKNOWN).sum()
        if n_shared < min(FEWEST_SHARED_ITEMS, len(previous.item_ids)):
            raise ReccoError(
                "The previous segmentation knows next to none of this log's items: it has "
                f"{previous.item_ids.sample()}, and the log has "
                f"{self.model.log.item_ids.sample()}. Check that the catalogue is the same."
            )
        known = previous.known_cells(self.train, self.model.log.item_ids)
        users = previous.parameters.regions.clusters(previous.posterior(known).means)
        items = take(previous.parameters.item_clusters, self._items, UNPLACED)
        return Labels(np.where(known.counts > 0, users, UNPLACED), items)

    def number(self, clustering: Clustering) -> tuple[Clustering, Numbering, Numbering]:
        """Give each cluster its forerunner's number or a new one, and put them in that order."""
        users = _numbers(self._same_taste(clustering), SAME_TASTE, self.previous.user_roster)
        items = _numbers(self._same_items(clustering), SAME_ITEMS, self.previous.item_roster)
        return (
            clustering.reordered(np.argsort(users), np.argsort(items)),
            _numbering(users, self.previous.user_roster),
            _numbering(items, self.previous.item_roster),
        )

    def changes(
        self,
        labels: Labels,
        lift: Estimate,
        users: Sequence[Profile],
        items: Sequence[Profile],
    ) -> Changes:
        previous, before = self.previous, self.previous.parameters
        rows = _positions(previous.user_roster, users)
        columns = _positions(previous.item_roster, items)
        user_sizes, item_sizes = labels.sizes
        clusters = [
            *_compare("users", previous.user_roster, before.user_sizes, users, rounded(user_sizes)),
            *_compare("items", previous.item_roster, before.item_sizes, items, item_sizes),
        ]
        judged = (labels.users != UNPLACED) & (self.labels.users != UNPLACED)
        same = rows[labels.users[judged]] == self.labels.users[judged]
        agreement = float(ratio(rounded(same.sum()), rounded(judged.sum())))
        return Changes(clusters, self._moved_lifts(lift, rows, columns), agreement)

    def _moved_lifts(self, lift: Estimate, rows: Ints, columns: Ints) -> list[MovedLift]:
        """`rows` and `columns` give each cluster's place in the previous map, or UNKNOWN."""
        before = self.previous.parameters
        kept = np.outer(rows != UNKNOWN, columns != UNKNOWN)
        lifts, margins = (table[np.ix_(rows, columns)] for table in (before.lifts, before.margins))
        gaps = abs(lift.value - lifts) - margins - (lift.high - lift.value)
        gaps = np.where(kept & (margins > 0) & ~lift.thin, gaps, 0)
        moved = [(int(row), int(column)) for row, column in np.argwhere(gaps > 0)]
        moved.sort(key=lambda block: -gaps[block])
        return [MovedLift(block, float(lifts[block])) for block in moved]

    @cached_property
    def _items(self) -> Ints:
        """Each of the log's items among the previous segmentation's, or UNKNOWN."""
        return self.previous.item_ids.locate(self.model.log.item_ids, "item")

    def _same_taste(self, clustering: Clustering) -> Floats:
        """As (user clusters now, user clusters then)."""
        shared = (self._items != UNKNOWN) & self.model.participants.core_items
        before = self.previous.parameters
        now = clustering.regions.centres @ self.model.items[shared].T
        then = before.regions.centres @ before.factors.means[self._items[shared]].T
        if len(now) == len(then) == 1:
            return np.ones((1, 1))  # both are everybody, who have no taste to correlate
        alike = correlations(np.vstack([now, then]), self.model.cells.column_counts[shared])
        return np.nan_to_num(alike[: len(now), len(now) :])

    def _same_items(self, clustering: Clustering) -> Floats:
        now, then = clustering.labels.items, self.labels.items
        shared = (now != UNPLACED) & (then != UNPLACED)
        both = np.zeros((clustering.labels.shape[1], len(self.previous.item_roster.numbers)))
        np.add.at(both, (now[shared], then[shared]), 1)
        return ratio(both, both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both, 0)


def _numbers(similarity: Floats, least: float, roster: Roster) -> list[int]:
    """Pair the clusters now (rows) with those then, as well as can be: the Hungarian method."""
    similarity = np.where(similarity >= least, similarity, 0)
    pairs = zip(*linear_sum_assignment(similarity, maximize=True), strict=True)
    kept = {now: roster.numbers[then] for now, then in pairs if similarity[now, then] > 0}
    new = iter(range(roster.next_number, roster.next_number + len(similarity)))
    return [kept.get(cluster) or next(new) for cluster in range(len(similarity))]


def _numbering(numbers: list[int], previous: Roster) -> Numbering:
    next_number = max(max(numbers) + 1, previous.next_number)
    return Numbering(sorted(numbers), previous.names_by_number, next_number)


def _positions(roster: Roster, profiles: Sequence[Profile]) -> Ints:
    """The place of each cluster's number in `roster`, or UNKNOWN."""
    places = {number: place for place, number in enumerate(roster.numbers)}
    return np.array([places.get(profile.number, UNKNOWN) for profile in profiles])


def _compare(
    side: str,
    roster: Roster,
    sizes_before: Floats,
    profiles: Sequence[Profile],
    sizes: Ints,
) -> list[Change]:
    numbers = [profile.number for profile in profiles]
    before = dict(zip(roster.numbers, ratio(sizes_before, sizes_before.sum(), 0), strict=True))
    now = dict(zip(numbers, sizes / sizes.sum(), strict=True))
    names = roster.names_by_number | {profile.number: profile.name for profile in profiles}
    return [
        Change(
            side,
            number,
            name,
            "new" if number not in before else "kept" if number in now else "vanished",
            float(before.get(number, np.nan)),
            float(now.get(number, np.nan)),
        )
        for number, name in sorted(names.items())
    ]
