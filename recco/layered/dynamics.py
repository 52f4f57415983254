"""What time adds to a score, in the spirit of Koren's timeSVD++.

Each term is a Gaussian process along one axis: a user's or an item's drift and the site's trend
along time, and the effect of experience along the log of the number of earlier ratings.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints
from recco.compute.communicator import ALONE, Communicator
from recco.compute.kernels import kernel
from recco.compute.ragged import find, last_at_most, rows_of, spliced, starts_of
from recco.compute.records import Record, array, lengths
from recco.compute.threads import parallel_map
from recco.layered import kalman
from recco.layered.kalman import N_SCALES, N_STATES

CHUNK, N_AT_ONCE = 2_000_000, 4
"""Ratings that are sorted into nodes at a time, to bound the memory of their 64-bit keys."""


class Nodes(NamedTuple):
    """The distinct (row, tick) of some ratings, in order."""

    counts: Ints
    """Of each row."""
    ticks: Floats
    sizes: Ints
    """The number of ratings at each node."""
    of_ratings: Ints

    @classmethod
    def of(
        cls,
        rows: Ints,
        places: Floats,
        resolution: float,
        n_rows: int,
        shards: Communicator = ALONE,
    ) -> Nodes:
        """Ratings of the same rows on other `shards` get the same nodes."""
        ends = shards.min(places.min(initial=np.inf)), shards.max(places.max(initial=-np.inf))
        first, last = np.rint(np.nan_to_num(ends, posinf=0, neginf=0) / resolution).astype(np.int64)
        width, of_ratings = last - first + 1, np.empty(len(rows), np.int32)
        chunks = [slice(n, n + CHUNK) for n in range(0, len(rows) or 1, CHUNK)]

        def keys_in(chunk: slice) -> Ints:
            return rows[chunk] * width + (
                np.rint(places[chunk] / resolution).astype(np.int64) - first
            )

        def locate(chunk: slice) -> None:
            of_ratings[chunk] = find(starts, keys, rows[chunk], keys_in(chunk))

        keys: Ints = np.zeros(0, np.int64)
        for n in range(0, len(chunks), N_AT_ONCE):  # each chunk may hold most of the items' nodes
            found = parallel_map(lambda part: _distinct(keys_in(part)), chunks[n : n + N_AT_ONCE])
            keys = _distinct(np.concatenate([keys, *found]))
        keys = shards.union(keys)
        counts = np.bincount(keys // width, minlength=n_rows)
        starts = starts_of(counts)
        parallel_map(locate, chunks)
        sizes = np.zeros(len(keys), np.int64)
        np.add.at(sizes, of_ratings, 1)
        return cls(counts, (keys % width + first).astype(float), shards.sum(sizes), of_ratings)

    @property
    def earlier(self) -> Ints:
        """How many ratings the row has before each node."""
        before = starts_of(self.sizes)
        return before[:-1] - np.repeat(before[starts_of(self.counts)[:-1]], self.counts)


class Level(NamedTuple):
    """A process at some places."""

    means: Floats
    variances: Floats
    earlier: Floats
    """The number of the row's ratings before that place."""


@dataclass(frozen=True, eq=False)
class Paths(Record):
    """The posterior mean of each row's processes at its nodes.

    Between two nodes, and beyond the last, the mean follows from these alone: each process is
    Markov. It fades to 0 at its own time scale, and its variance grows back to the prior's.
    """

    resolution: float
    """The length of a tick."""
    time_scales: Floats = array("scales")
    """In ticks."""
    variances: Floats = array("scales")
    counts: Ints = lengths("rows", of="nodes")
    ticks: Floats = array("nodes")
    totals: Floats = array("nodes")
    """The number of the row's ratings up to and at each node."""
    states: Floats = array("nodes", "scales")

    @classmethod
    def none(cls, n_rows: int) -> Paths:
        scales = np.ones(N_SCALES), np.zeros(N_SCALES)
        nodes = np.zeros(0), np.zeros(0, np.float32), np.zeros((0, N_SCALES), np.float32)
        return cls(1.0, *scales, np.zeros(n_rows, np.int64), *nodes)

    @property
    def rows(self) -> Ints:
        return rows_of(self.counts)

    @property
    def sizes(self) -> Floats:
        """The number of ratings at each node."""
        is_first = np.diff(self.rows, prepend=-1) > 0
        return np.where(is_first, self.totals, np.diff(self.totals, prepend=0))

    def at(self, rows: Ints, places: Floats) -> Level:
        ticks = np.rint(places.astype(np.float64) / self.resolution)
        nodes = self._starts, self.ticks, self.totals, self.states
        return Level(*_interpolate(*nodes, self.time_scales, self.variances, rows, ticks))

    def along(self, places: Floats) -> Level:
        """`at`, for a process that has a single row."""
        return self.at(np.zeros(len(places), np.int32), places)

    def refitted(
        self,
        rows: Ints,
        nodes: Nodes,
        residuals: Floats,
        precisions: Floats,
        offset_variance: float,
    ) -> tuple[Paths, Floats]:
        """Smooth `rows` anew, from a residual for each rating. Also returns the rows' offsets."""
        weights = np.bincount(nodes.of_ratings, precisions).astype(float)
        observed = np.bincount(nodes.of_ratings, precisions * residuals) / weights
        starts, variances = starts_of(nodes.counts), np.append(offset_variance, self.variances)
        left = kalman.decays(starts, nodes.ticks, self.time_scales)
        expected, unused = np.empty((2, len(weights), N_STATES), np.float32)
        rng = np.random.default_rng(0)  # only the unused draw depends on it
        kalman.smooth_rows(starts, left, variances, observed, weights, expected, unused, rng)
        offsets = np.zeros(len(rows))
        offsets[rows_of(nodes.counts)] = expected[:, 0]
        counts, ticks, totals, states = spliced(
            self.counts,
            rows,
            nodes.counts,
            (self.ticks, nodes.ticks),
            (self.totals, nodes.earlier + nodes.sizes),
            (self.states, expected[:, 1:]),
        )
        return replace(self, counts=counts, ticks=ticks, totals=totals, states=states), offsets

    def with_nodes(self, kept: Bools) -> Paths:
        """The same law, known at fewer nodes, and with no record of how many ratings they had."""
        counts = np.bincount(self.rows[kept], minlength=len(self.counts))
        totals = np.zeros(counts.sum(), np.float32)
        return replace(
            self, counts=counts, ticks=self.ticks[kept], totals=totals, states=self.states[kept]
        )

    def is_consistent(self) -> bool:
        rising = (np.diff(self.ticks) > 0) | (np.diff(self.rows) > 0)
        return bool(
            len(self.time_scales) == N_SCALES
            and min(self.resolution, self.time_scales.min()) > 0
            and min(self.variances.min(), self.totals.min(initial=0)) >= 0
            and rising.all()
        )

    @cached_property
    def _starts(self) -> Ints:
        return starts_of(self.counts)


def octaves(n_earlier: Floats | Ints) -> Floats:
    """The axis of experience."""
    return np.log2(1.0 + n_earlier)


def _distinct(keys: Ints) -> Ints:
    """`np.unique`, by sorting: with millions of distinct keys its hash table is far slower."""
    ordered = np.sort(keys)
    return ordered[np.diff(ordered, prepend=-1) > 0]


@kernel
def _interpolate(
    starts: Ints,
    ticks: Floats,
    totals: Floats,
    states: Floats,
    time_scales: Floats,
    variances: Floats,
    rows: Ints,
    asked: Floats,
) -> Floats:
    """The Ornstein-Uhlenbeck bridge between the nodes on either side, as rows of a `Level`."""
    level = np.zeros((3, len(rows)), np.float32)
    for n in range(len(rows)):
        row, tick = rows[n], asked[n]
        if row == UNKNOWN or starts[row] == starts[row + 1]:
            level[1, n] = variances.sum()
            continue
        before = last_at_most(ticks, starts[row], starts[row + 1], tick)
        has_before = ticks[before] <= tick
        after = before + has_before
        has_after = after < starts[row + 1]
        last_earlier = before - (ticks[before] >= tick)
        level[2, n] = totals[last_earlier] if last_earlier >= starts[row] else 0
        if ticks[before] == tick:  # as every rating of the fit is, and the bridge is costly
            for scale in range(len(time_scales)):
                level[0, n] += states[before, scale]
            continue
        for scale in range(len(time_scales)):
            a = math.exp((ticks[before] - tick) / time_scales[scale]) if has_before else 0.0
            b = math.exp((tick - ticks[after]) / time_scales[scale]) if has_after else 0.0
            apart = max(1 - (a * b) ** 2, 1e-12)
            level[0, n] += a * (1 - b * b) / apart * states[before, scale]
            if has_after:
                level[0, n] += b * (1 - a * a) / apart * states[after, scale]
            level[1, n] += variances[scale] * (1 - a * a) * (1 - b * b) / apart
    return level
