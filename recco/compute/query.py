"""What a model is asked about, and when."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recco.compute.arrays import Bools, Floats, Ints

MOST_STRAYS, STRAY_DAYS = 4, 3650
"""No live log falls silent for ten years, and for as long as it has run, then gets so few more."""


@dataclass(frozen=True, eq=False)
class Query:
    """Users and items as positions, either of which may be UNKNOWN, and a time for each pair."""

    users: Ints
    items: Ints
    times: Floats | None = None
    """Days since 1970. None leaves time out."""

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, pairs: slice | Ints | Bools) -> Query:
        times = None if self.times is None else self.times[pairs]
        return Query(self.users[pairs], self.items[pairs], times)


def present(times: Floats, so_far: float | None = None) -> float | None:
    """The last of `so_far` and some times, if there is any.

    A few times far beyond all the rest are mistyped years, and do not count.
    """
    times = times[~np.isnan(times)] if so_far is None else np.append(so_far, times[times > so_far])
    if len(times) == 0:
        return None
    first = max(len(times) - MOST_STRAYS - 1, 0)
    latest = np.partition(times, first)[first:]
    return float(latest[latest <= latest[0] + max(STRAY_DAYS, latest[0] - times.min())].max())
