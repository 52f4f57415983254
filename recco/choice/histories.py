"""What some users have rated, in the forms that the choice model reads."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recco.compute.arrays import Floats, Ints
from recco.compute.triples import Triples

LIKING_TILT = 0.6
"""A rating one standard deviation higher weighs exp(0.6) times as much in its user's profile."""
MAX_DEVIATIONS = 3.0
"""So that one outlier is not a user's whole profile."""
PLACE_OFFSET = 2.0
"""The k-th latest item weighs 1 / (k + 2): the last few lead, and none is forgotten."""
AGE_OFFSET = 0.01
"""A rating weighs 1 / (age + 0.01), so all within the latest hundredth of the log count alike."""
SHORTEST_IDLE = 0.002
"""Added to an age before its logarithm is taken: the shortest half-life."""

USER_FEATURES = ("log_user_count", "is_newcomer", "log_idle", "log_tenure")

_AGE_BITS, _TIE_BITS = 22, 10
"""One 64-bit sort key holds a cell's row, then its age, then a hash that breaks ties."""


@dataclass(frozen=True, eq=False)
class Histories:
    """A row of `cells` for each user. The `*_profile`s weigh a row's cells, to a sum of 1."""

    cells: Triples
    ages: Floats
    """Of each cell, by the log's `Clock`."""
    mean_rating: float
    rating_spread: float

    @cached_property
    def liked_profile(self) -> Floats:
        deviations = (self.cells.values - self.mean_rating) / self.rating_spread
        return self._shares(np.exp(LIKING_TILT * deviations.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)))

    @cached_property
    def latest_profile(self) -> Floats:
        return self._shares(1 / (self.sequence[1] + PLACE_OFFSET))

    @cached_property
    def recent_profile(self) -> Floats:
        return self._shares(1 / (self.ages + AGE_OFFSET))

    @cached_property
    def sequence(self) -> tuple[Ints, Floats]:
        """The cells of each row from the latest to the earliest, and each cell's place in that.

        Cells of one age share their mean place, and come in an order that ignores the items' own.
        """
        rows, items = self._rows.astype(np.int64), self.cells.columns.astype(np.int64)
        steps = ((2**_AGE_BITS - 1) * self.ages / (1 + self.ages)).astype(np.int64)
        moments = rows << _AGE_BITS | steps
        scrambled = _hash(items, self.cells.counts[rows])
        order = np.argsort(moments << _TIE_BITS | scrambled % 2**_TIE_BITS, kind="stable")
        bounds = np.flatnonzero(np.diff(moments[order], prepend=-1, append=-1))
        places = np.empty(len(order), np.float32)
        middles = np.repeat((bounds[:-1] + bounds[1:] - 1) / 2, np.diff(bounds))
        places[order] = middles - self.cells.starts[rows]
        return order, places

    def features(self) -> Floats:
        """(users, USER_FEATURES)."""
        counts = self.cells.counts
        features = np.zeros((len(counts), len(USER_FEATURES)), np.float32)
        features[:, 0], features[:, 1] = np.log1p(counts), counts == 0
        firsts = self.cells.starts[:-1][counts > 0]
        for column, extreme in ((2, np.minimum), (3, np.maximum)):
            ages = extreme.reduceat(self.ages, firsts)
            features[counts > 0, column] = np.log1p(ages / SHORTEST_IDLE)
        return features

    @cached_property
    def _rows(self) -> Ints:
        return self.cells.rows

    def _shares(self, weights: Floats) -> Floats:
        return (weights / np.bincount(self._rows, weights)[self._rows]).astype(np.float32)


def _hash(items: Ints, counts: Ints) -> Ints:
    """A multiplicative hash of each item, which varies with its user's count and not their row."""
    return (items + counts) * (2 * items + 40_503) * 2_654_435_761 >> 20
