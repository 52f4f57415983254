"""Dates that cannot be when a rating was given: mistyped years, and placeholders such as 1900."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from recco.compute.arrays import Bools, Ints
from recco.errors import warn
from recco.messages import counted
from recco.tables.cells import pieces
from recco.tables.times import DAY, Times, as_days

SILENCE = 3650
"""Days. No live log falls silent for ten years and then gets only a few more ratings."""
FAR = 4 * SILENCE
"""Days. A single day so far from a log is a placeholder, however many ratings have it."""
HANDFUL = 4
"""So many slips may be in a log of any size. A large one may have one in a hundred."""


def are_few(n_odd: int, n_times: int) -> bool:
    """Whether some odd times are slips, and not a part of the log in their own right."""
    return n_odd <= min(n_times // 10, max(HANDFUL, n_times // 100))


class Calendar(NamedTuple):
    """The days since 1970 that have ratings, rising, and the number on each."""

    days: Ints = np.empty(0, np.int64)
    counts: Ints = np.empty(0, np.int64)

    @classmethod
    def of(cls, times: Times) -> Calendar:
        days = _whole_days(times)[~np.isnat(times)].astype(np.int32)  # these sort twice as fast
        return cls(*np.unique(days, return_counts=True))

    def merged(self, other: Calendar) -> Calendar:
        days, places = np.unique(np.append(self.days, other.days), return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, other.counts))
        return Calendar(days, counts.astype(np.int64))

    def stray_days(self) -> Ints:
        """Long silences cut the days into runs. One is the log, and the others may be strays."""
        runs = np.split(np.arange(len(self.days)), 1 + np.flatnonzero(np.diff(self.days) > SILENCE))

        def claim(run: Ints) -> tuple[bool, int]:
            """A placeholder may outnumber the log, but it is a single day."""
            count = self.counts[run].sum()
            return len(run) > 1 and not are_few(count, self.counts.sum()), count

        main = max(runs, key=claim)
        placeholders = [
            run[0]
            for run in runs
            if len(run) == 1 and np.abs(self.days[main] - self.days[run]).min() > FAR
        ]
        others = np.delete(np.arange(len(self.days)), [*main, *placeholders])
        are_slips = are_few(self.counts[others].sum(), self.counts.sum())
        return self.days[[*placeholders, *(others if are_slips else ())]]

    def find_strays(self, times: Times) -> Ints:
        """The places of the strays among some of the times that were counted."""
        if not len(strays := self.stray_days()):
            return np.empty(0, np.int64)
        found = [np.isin(_whole_days(piece), strays) for piece in pieces(times)]
        return np.flatnonzero(np.concatenate(found))


def without_strays_after(times: Times, now: float) -> Times:
    """New ratings' times, less those that the `now` of a model shows to be mistyped.

    A reader judges a time by the others of its log, and an update may have no others.
    """
    lead = as_days(times) - now
    are_strays: Bools = lead > (SILENCE if np.count_nonzero(lead > SILENCE) <= HANDFUL else FAR)
    if not are_strays.any():
        return times
    warn(
        f"Ignored {counted(int(are_strays.sum()), 'time')} over ten years after the model's latest "
        f"rating, such as {times[are_strays][0].astype('M8[D]')}. Those ratings are kept, undated."
    )
    return np.where(are_strays, np.datetime64("NaT", "us"), times)


def _whole_days(times: Times) -> Ints:
    return times.view(np.int64) // int(DAY)
