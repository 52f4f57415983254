"""Keeping clusters from one report to the next: the same numbers and names, and what changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment

from recco.compute.arrays import UNKNOWN, Floats, Ints, take
from recco.compute.triples import Triples
from recco.errors import ReccoError
from recco.segmentation.clustering import Clustering, Sample
from recco.segmentation.disclosure import rounded
from recco.segmentation.estimates import Estimate
from recco.segmentation.labels import UNPLACED, Labels, correlations, ratio
from recco.segmentation.names import Numbering
from recco.segmentation.profiles import ItemProfile, UserProfile
from recco.segmentation.saved import Roster, SavedSegments

SAME_TASTE = 0.55
"""The least correlation, over the items, of a user cluster's tastes then and now. Tastes are
relative to all users', so another cluster's coming or going lowers it, to 0.75 or so; two unrelated
clusters that stand beside the same others reach about 0.35."""
SAME_ITEMS = 0.3
"""The least Jaccard index of an item cluster then and now. A half of a split one has 0.5."""
FEWEST_SHARED_ITEMS = 3


@dataclass(frozen=True)
class Change:
    side: str
    """ "users" or "items"."""
    cluster: int
    name: str
    status: str
    """ "kept", "new" or "vanished"."""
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
    sample: Sample
    found: Triples
    """The sample's ratings as they were given: `previous` has its own tails."""

    @cached_property
    def labels(self) -> Labels:
        """Where the previous segmentation puts the new log's users and items."""
        previous = self.previous
        n_shared = (self._items[self.sample.members.core_items] != UNKNOWN).sum()
        if n_shared < min(FEWEST_SHARED_ITEMS, len(previous.item_ids)):
            raise ReccoError(
                "The previous segmentation knows next to none of this log's items: it has "
                f"{previous.item_ids.sample()}, and the log has "
                f"{self.sample.log.item_ids.sample()}. Check that the catalogue is the same."
            )
        known = previous.known_cells(self.found, self.sample.log.item_ids)
        users = previous.parameters.regions.clusters(previous.posterior(known).means)
        items = take(previous.parameters.item_clusters, self._items, UNPLACED)
        return Labels(np.where(known.counts > 0, users, UNPLACED), items)

    def number(self, clustering: Clustering) -> tuple[Clustering, Numbering, Numbering]:
        """Give each cluster its forerunner's number or a new one, and put them in that order."""
        users = _numbers(self._same_taste(clustering), SAME_TASTE, self.previous.user_roster)
        items = _numbers(self._same_items(clustering), SAME_ITEMS, self.previous.item_roster)
        user_numbering, item_numbering = (
            Numbering(
                sorted(numbers),
                dict(zip(roster.numbers, roster.names, strict=True)),
                max(max(numbers) + 1, roster.next_number),
            )
            for numbers, roster in zip((users, items), self._rosters, strict=True)
        )
        ordered = clustering.reordered(np.argsort(users), np.argsort(items))
        return ordered, user_numbering, item_numbering

    def changes(
        self,
        labels: Labels,
        lift: Estimate,
        users: Sequence[UserProfile],
        items: Sequence[ItemProfile],
    ) -> Changes:
        before = self.previous.parameters
        rows = np.array([_position(self.previous.user_roster, of.number) for of in users])
        columns = np.array([_position(self.previous.item_roster, of.number) for of in items])
        kept = np.outer(rows != UNKNOWN, columns != UNKNOWN)
        lifts, margins = (table[np.ix_(rows, columns)] for table in (before.lifts, before.margins))
        gaps = abs(lift.value - lifts) - margins - (lift.high - lift.value)
        gaps = np.where(kept & (margins > 0) & ~lift.thin, gaps, 0)
        moved = sorted(zip(*np.nonzero(gaps > 0), strict=True), key=lambda block: -gaps[block])

        judged = (labels.users != UNPLACED) & (self.labels.users != UNPLACED)
        same = rows[labels.users[judged]] == self.labels.users[judged]
        return Changes(
            [
                *_compare(
                    "users", self._rosters[0], before.user_sizes, users, rounded(labels.sizes[0])
                ),
                *_compare("items", self._rosters[1], before.item_sizes, items, labels.sizes[1]),
            ],
            [
                MovedLift((int(row), int(column)), float(lifts[row, column]))
                for row, column in moved
            ],
            float(ratio(rounded(same.sum()), rounded(judged.sum()))),
        )

    @property
    def _rosters(self) -> tuple[Roster, Roster]:
        return self.previous.user_roster, self.previous.item_roster

    @cached_property
    def _items(self) -> Ints:
        """Each of the log's items among the previous segmentation's, or UNKNOWN."""
        return self.previous.item_ids.locate(self.sample.log.item_ids, "item")

    def _same_taste(self, clustering: Clustering) -> Floats:
        """As (user clusters now, user clusters then)."""
        shared = (self._items != UNKNOWN) & self.sample.members.core_items
        before = self.previous.parameters
        now = clustering.regions.centres @ self.sample.items[shared].T
        then = before.regions.centres @ before.factors.means[self._items[shared]].T
        if len(now) == len(then) == 1:
            return np.ones((1, 1))  # both are everybody, who have no taste to correlate
        alike = correlations(np.vstack([now, then]), self.sample.cells.column_counts[shared])
        return np.nan_to_num(alike[: len(now), len(now) :])

    def _same_items(self, clustering: Clustering) -> Floats:
        now, then = clustering.labels.items, self.labels.items
        shared = (now != UNPLACED) & (then != UNPLACED)
        both = np.zeros((clustering.labels.shape[1], len(self.previous.item_roster.numbers)))
        np.add.at(both, (now[shared], then[shared]), 1)
        return ratio(both, both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both, 0)


def _numbers(likeness: Floats, least: float, roster: Roster) -> list[int]:
    """Pair the clusters now (rows) with those then, as well as can be: the Hungarian method."""
    likeness = np.where(likeness >= least, likeness, 0)
    pairs = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
    kept = {now: roster.numbers[then] for now, then in pairs if likeness[now, then] > 0}
    new = iter(range(roster.next_number, roster.next_number + len(likeness)))
    return [kept.get(cluster) or next(new) for cluster in range(len(likeness))]


def _position(roster: Roster, number: int) -> int:
    return roster.numbers.index(number) if number in roster.numbers else UNKNOWN


def _compare(
    side: str,
    roster: Roster,
    sizes_before: Floats,
    profiles: Sequence[UserProfile | ItemProfile],
    sizes: Ints,
) -> list[Change]:
    numbers = [profile.number for profile in profiles]
    before = dict(zip(roster.numbers, ratio(sizes_before, sizes_before.sum(), 0), strict=True))
    now = dict(zip(numbers, sizes / sizes.sum(), strict=True))
    names = dict(zip(roster.numbers, roster.names, strict=True))
    names |= {profile.number: profile.name for profile in profiles}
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
