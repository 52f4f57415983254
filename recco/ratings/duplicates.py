"""Pairs that were rated more than once."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recco.compute.arrays import Bools, Floats, Ints
from recco.ratings.buffers import Buffer
from recco.tables.cells import pieces
from recco.tables.times import Times

POLICIES = ("latest", "mean", "sum", "refuse")
SORTED_AT_ONCE = 1 << 24


@dataclass(frozen=True, eq=False)
class Repeats:
    """The rows that share their pair with another row, pair by pair and in the input's order."""

    rows: Ints
    starts: Ints
    """Where each pair begins in `rows`."""

    @classmethod
    def find(cls, users: Ints, items: Ints, n_items: int) -> "Repeats | None":
        def keys(some_users: Ints, their_items: Ints) -> Ints:
            return some_users.astype(np.int64) * n_items + their_items

        # Sorting the keys of a vast log a quarter at a time needs a quarter of the room.
        n_parts, found = 4 if len(users) > SORTED_AT_ONCE else 1, []
        batches = list(zip(pieces(users), pieces(items), strict=True))
        for part in range(n_parts):
            buffer = Buffer(np.int64)
            for batch in batches:
                buffer.add(keys(*batch)[(batch[0] & (n_parts - 1)) == part])
            ordered = buffer.take()
            ordered.sort()
            found.append(ordered[1:][ordered[1:] == ordered[:-1]])
            del ordered
        repeated = pd.Index(pd.unique(np.concatenate(found)))
        if repeated.empty:
            return None
        are_repeated = [repeated.get_indexer(keys(*batch)) >= 0 for batch in batches]
        rows = np.flatnonzero(np.concatenate(are_repeated))
        pairs = keys(users[rows], items[rows])
        order = np.argsort(pairs, kind="stable")
        return cls(rows[order], np.flatnonzero(np.diff(pairs[order], prepend=-1)))

    @property
    def counts(self) -> Ints:
        return np.diff(self.starts, append=len(self.rows))

    def total(self, values: Floats) -> Floats:
        """Sum, for each pair, values that are given in the order of `rows`."""
        return np.add.reduceat(values, self.starts)

    def differ(self, values: Floats) -> Bools:
        """For each pair, whether its rows disagree on the value."""
        own = values[self.rows]
        return np.minimum.reduceat(own, self.starts) != np.maximum.reduceat(own, self.starts)

    def latest(self, times: Times | None) -> Ints:
        """Each pair's latest row. Where times tie, or one is blank, the later row is the latest."""
        if times is None:
            return np.maximum.reduceat(self.rows, self.starts)
        own = times[self.rows]
        last = np.repeat(np.maximum.reduceat(own, self.starts), self.counts)  # NaT if any is
        return np.maximum.reduceat(np.where(own < last, -1, self.rows), self.starts)

    def combine(self, values: Floats, weights: Floats | None, into: Ints, policy: str) -> None:
        """Put each pair's weighted mean, or its sum, and its mean weight in the rows `into`."""
        own = values[self.rows]
        measure = np.ones(len(own)) if weights is None else weights[self.rows]
        if policy == "sum":
            values[into] = self.total(own)
        else:
            mean = self.total(own * measure) / self.total(measure)
            values[into] = np.where(self.differ(values), mean, values[into])  # free of rounding
        if weights is not None:
            weights[into] = self.total(measure) / self.counts
