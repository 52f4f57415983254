"""How the sizes of the user clusters move: who was active in each period."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recco.compute.arrays import Floats, Ints
from recco.compute.ratios import ratio
from recco.compute.triples import Triples
from recco.segmentation.disclosure import rounded
from recco.segmentation.labels import UNPLACED, Labels

MOST_PERIODS = 12
MONTHS = (1, 3, 12, 60, 1_200)
"""The lengths of a period, beyond a day and a week."""
STRAY = 0.002
"""The share of ratings at each end that does not stretch the span: a few dates are often wrong."""
N_STAGES = 5
"""Equal parts of a log whose times give only an order."""
_A_MONDAY = 4
"""5 January 1970, in days since that year began."""


@dataclass(frozen=True, eq=False)
class Timeline:
    periods: list[str]
    users: Ints
    """How many rated anything, as (periods, user clusters), rounded."""

    @property
    def shares(self) -> Floats:
        return ratio(self.users, self.users.sum(axis=1, keepdims=True))

    @classmethod
    def of(cls, cells: Triples, labels: Labels, has_dates: bool) -> Timeline | None:
        """None without two periods to compare."""
        if cells.times is None:
            return None
        timed = ~np.isnan(cells.times) & (labels.users[cells.rows] != UNPLACED)
        if not timed.any():
            return None
        periods, names = (_calendar if has_dates else _stages)(cells.times[timed])
        inside = (periods >= 0) & (periods < len(names))
        active = np.zeros((len(names), cells.n_rows), bool)
        active[periods[inside], cells.rows[timed][inside]] = True
        counts = [np.bincount(labels.users[row], minlength=labels.shape[0]) for row in active]
        users = rounded(np.array(counts))
        shown = np.flatnonzero(users.any(axis=1))
        return cls([names[row] for row in shown], users[shown]) if len(shown) > 1 else None


def _stages(times: Floats) -> tuple[Ints, list[str]]:
    edges = np.quantile(times, np.arange(1, N_STAGES) / N_STAGES)
    return np.searchsorted(edges, times), [f"Part {n + 1} of {N_STAGES}" for n in range(N_STAGES)]


def _calendar(times: Floats) -> tuple[Ints, list[str]]:
    """Each time's period, in the finest unit that gives few enough, and the periods' names."""
    days = np.floor(times).astype(np.int64)
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    units = [(days, "D", 1, 0), (days, "D", 7, _A_MONDAY), *((months, "M", n, 0) for n in MONTHS)]
    for ticks, unit, length, origin in units:  # noqa: B007
        periods = (ticks - origin) // length
        first, last = np.quantile(periods, [STRAY, 1 - STRAY], method="nearest")
        if last - first < MOST_PERIODS:
            break
    starts = (np.arange(first, last + 1) * length + origin).astype(f"datetime64[{unit}]")
    return periods - first, [_name(start, unit, length) for start in starts]


def _name(start: np.datetime64, unit: str, length: int) -> str:
    """The name of a period of `length` days or months.

    >>> _name(np.datetime64("2024-04"), "M", 3), _name(np.datetime64("2020-01"), "M", 60)
    ('2024 Q2', '2020 to 2024')
    """
    if unit == "D" or length == 1:
        return f"Week of {start}" if length == 7 else str(start)
    date = pd.Timestamp(start)
    if length == 3:
        return f"{date.year} Q{date.quarter}"
    return str(date.year) if length == 12 else f"{date.year} to {date.year + length // 12 - 1}"
