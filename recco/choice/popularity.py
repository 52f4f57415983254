"""How often each item is taken, lately and over all time.

Time is counted in ratings, not in days: a rating's age is the share of the log that came after it.
So a quiet year ages nothing, and times that only give an order serve as well as dates.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from recco.compute.arrays import Bools, Floats
from recco.compute.records import Record, array, part
from recco.compute.triples import Triples

HALF_LIVES = (0.002, 0.008, 0.03, 0.12)
"""As shares of the log. A learnt mix of these stands for any half-life between them."""
N_TICKS = 1024
"""Quantiles of time that a clock keeps: two to the shortest half-life."""
MAX_SORTED = 1_000_000
"""Times, evenly spread, from which the quantiles are found."""
MOST_SHARED_TICKS = 128
"""A shareable clock is coarser, so that each of its ticks is a mean of several."""
RATINGS_PER_TICK = 100
"""The fewest ratings, about, behind each tick of a shareable clock."""
RARE_COUNT = 2.0
"""The count that stands for any rare item's own in a shareable model."""


@dataclass(frozen=True, eq=False)
class Clock(Record):
    """Turns times into ages: 0 at the end of the log, and 1 at its start."""

    undated_age: float
    """1 if the log has ratings without a time. If not, such a rating has just arrived: 0."""
    times: Floats = array("ticks")
    """Rising. Empty if the log has no times."""
    ages: Floats = array("ticks")

    @classmethod
    def fit(cls, times: Floats | None) -> Clock:
        if times is None or (is_blank := np.isnan(times)).all():
            return cls(0.0, np.empty(0), np.empty(0))
        dated = times[~is_blank] if is_blank.any() else times  # a copy is as large as the log
        ordered = np.sort(np.append(dated[:: 1 + len(dated) // MAX_SORTED], dated.max()))
        ticks = np.unique(ordered[np.linspace(0, len(ordered) - 1, N_TICKS).astype(int)])
        ranks = np.searchsorted(ordered, ticks, "left") + np.searchsorted(ordered, ticks, "right")
        return cls(float(len(dated) < len(times)), ticks, 1 - ranks / (2 * len(ordered)))

    @property
    def is_running(self) -> bool:
        return len(self.times) > 0

    def ages_of(self, cells: Triples) -> Floats:
        if not self.is_running or cells.times is None:
            return np.zeros(len(cells))
        return np.nan_to_num(np.interp(cells.times, self.times, self.ages), nan=self.undated_age)

    def is_later(self, cells: Triples) -> Bools:
        """Which cells come after the end of the log."""
        if not self.is_running or cells.times is None:
            return np.zeros(len(cells), bool)
        return cells.times > self.times[-1]

    def advanced(self, later_times: Floats, share: float) -> Clock:
        """The clock after ratings at `later_times`, which add `share` to the log."""
        later = Clock.fit(later_times)
        times = np.concatenate([self.times, later.times])
        ages = np.concatenate([self.ages + share, later.ages * share])
        return replace(self, times=times, ages=ages)

    def blurred(self, n_ticks: int) -> Clock:
        """A clock of whole days, each the mean of many ticks, so that it shows nobody's moment."""
        if not self.is_running:
            return self
        spans = np.unique((-self.ages * n_ticks).astype(int), return_inverse=True)[1]
        times, ages = (
            np.bincount(spans, own) / np.bincount(spans) for own in (self.times, self.ages)
        )
        days, firsts = np.unique(np.ceil(np.append(self.times[-1], times)), return_index=True)
        return replace(self, times=days, ages=np.append(0, ages)[firsts])


@dataclass(frozen=True, eq=False)
class Popularity(Record):
    log_size: float
    """The number of ratings that make one unit of age."""
    clock: Clock = part()
    counts: Floats = array("items")
    decayed: Floats = array("items", "half_lives")
    """Counts in which a rating weighs 2^(-age / half-life). Without times, just the counts."""
    total_ages: Floats = array("items")
    """The sum of the ages of an item's ratings, which is small for a recent release."""

    @classmethod
    def fit(cls, cells: Triples) -> Popularity:
        return cls.count(cells, Clock.fit(cells.times), max(len(cells), 1))

    @classmethod
    def count(cls, cells: Triples, clock: Clock, log_size: float) -> Popularity:
        """Of some of a log's ratings, by the clock and the size of all of it."""

        def total(weights: Floats | None) -> Floats:
            return np.bincount(cells.columns, weights, cells.n_columns).astype(np.float32)

        counts = total(None)
        if not clock.is_running:
            decayed = np.tile(counts[:, None], len(HALF_LIVES))
            return cls(float(log_size), clock, counts, decayed, np.zeros_like(counts))
        ages = clock.ages_of(cells)
        decayed = np.column_stack([total(np.exp2(-ages / life)) for life in HALF_LIVES])
        return cls(float(log_size), clock, counts, decayed, total(ages))

    def updated(self, history: Triples) -> Popularity:
        """Count the ratings in `history` that are later than the log, or of items that it lacks.

        Other ratings may have been counted already, so they change nothing.
        """
        later = self.clock.is_later(history)
        is_new = later | (history.columns >= len(self.counts))
        grown = self.grown({"items": history.n_columns})
        if not is_new.any():
            return grown
        clock, share = self.clock, np.count_nonzero(later) / self.log_size
        if history.times is not None and share:
            clock = clock.advanced(history.times[later], share)
        added = self.count(history.select(is_new), clock, self.log_size)
        decay = np.exp2(-share / np.array(HALF_LIVES)).astype(np.float32)
        return replace(
            added,
            counts=added.counts + grown.counts,
            decayed=added.decayed + grown.decayed * decay,
            total_ages=added.total_ages + grown.total_ages + np.float32(share) * grown.counts,
        )

    def shareable(self, rare_items: Bools) -> Popularity:
        """Rare items all get the same figures: a few ratings, evenly spread over the log."""
        is_timed = self.clock.is_running
        # The mean of 2^(-age / half-life) over ages from 0 to 1, for a short half-life.
        even = np.array(HALF_LIVES) / np.log(2) if is_timed else np.ones(len(HALF_LIVES))
        counts = np.where(rare_items, np.float32(RARE_COUNT), self.counts)
        return Popularity(
            float(counts.sum()),  # the true size, less the common counts, would give the rare ones
            self.clock.blurred(min(int(self.log_size) // RATINGS_PER_TICK, MOST_SHARED_TICKS)),
            counts,
            np.where(rare_items[:, None], (RARE_COUNT * even).astype(np.float32), self.decayed),
            np.where(rare_items, np.float32(RARE_COUNT / 2 * is_timed), self.total_ages),
        )

    def shares(self) -> Floats:
        """(items, rates): each item's share under each half-life, over all time, and evenly."""
        rates = np.column_stack([self.decayed, self.counts, self.counts > 0]).astype(np.float64)
        return rates / np.maximum(rates.sum(axis=0), 1e-30)
