"""Tables in which each row owns a run of entries, sorted by a key."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recco.compute.arrays import UNKNOWN, Ints
from recco.compute.kernels import inner_kernel, kernel


def starts_of(counts: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def rows_of(counts: Ints) -> Ints:
    """The row of each entry."""
    return np.repeat(np.arange(len(counts), dtype=np.int32), counts)


def spliced(
    counts: Ints, rows: Ints, new_counts: Ints, *tables: tuple[NDArray[Any], NDArray[Any]]
) -> list[NDArray[Any]]:
    """Replace the runs of `rows`. Returns the counts, then a table for each (old, new) pair."""
    stale = np.repeat(starts_of(counts)[rows] - starts_of(counts[rows])[:-1], counts[rows])
    stale += np.arange(len(stale))
    counts = counts.copy()
    counts[rows] = 0
    order = np.argsort(np.repeat(rows, new_counts), kind="stable")
    places = np.repeat(starts_of(counts)[rows], new_counts)[order]
    counts[rows] = new_counts
    return [
        counts,
        *(np.insert(np.delete(old, stale, 0), places, new[order], 0) for old, new in tables),
    ]


@kernel
def find(starts: Ints, keys: Ints, rows: Ints, wanted: Ints) -> Ints:
    """The place of each (row, wanted key), or UNKNOWN."""
    found = np.full(len(rows), UNKNOWN)
    for n in range(len(rows)):
        if rows[n] != UNKNOWN and starts[rows[n]] < starts[rows[n] + 1]:
            place = last_at_most(keys, starts[rows[n]], starts[rows[n] + 1], wanted[n])
            if keys[place] == wanted[n]:
                found[n] = place
    return found


@inner_kernel
def last_at_most(keys: NDArray[Any], first: int, stop: int, key: float) -> int:
    """The last place in a run whose key is at most `key`, or else the run's first place."""
    left = stop - first
    while left > 1:  # a binary search that chooses without branching
        half = left // 2
        first += half * (keys[first + half] <= key)
        left -= half
    return first
