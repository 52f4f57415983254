"""Long tails, such as those of play counts, compressed so that a few values cannot rule a lift."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recco.compute.records import Record
from recco.compute.triples import Triples
from recco.segmentation.disclosure import value_range

BODY = (0.1, 0.9)
"""Between these quantiles a value is never changed."""
LONG_TAIL = 1.5
"""A tail is long if one value in a thousand lies this many widths of the body beyond it. Of normal
values that one lies 0.7 widths beyond, and of exponential ones 2.1."""
MOST_STARS = 11
"""A scale with so few levels has no tail, however seldom its ends are used."""


@dataclass(frozen=True, eq=False)
class Tails(Record):
    """Values are cut off at `low` and `high`. Beyond a fence, they grow as a logarithm does."""

    low: float
    high: float
    lower_fence: float
    upper_fence: float
    width: float

    @classmethod
    def of(cls, cells: Triples) -> Tails:
        low, high = value_range(cells)
        values = cells.values.clip(low, high)
        least, lower, upper, most = np.quantile(values, [0.001, *BODY, 0.999])
        levels = np.unique(values)
        if len(levels) <= MOST_STARS:
            return cls(low, high, low, high, width=1.0)
        width = float(upper - lower or np.median(np.diff(levels)))
        return cls(
            low,
            high,
            lower_fence=float(lower) if lower - least > LONG_TAIL * width else low,
            upper_fence=float(upper) if most - upper > LONG_TAIL * width else high,
            width=width,
        )

    @property
    def are_long(self) -> bool:
        return self.lower_fence > self.low or self.upper_fence < self.high

    def compressed(self, cells: Triples) -> Triples:
        """The same ratings in the same order of size, with any long tail shortened."""
        values = cells.values.clip(self.low, self.high)
        body, reach = values.clip(self.lower_fence, self.upper_fence), self.width / 2
        excess = values - body
        return cells.with_values(body + np.sign(excess) * reach * np.log1p(abs(excess) / reach))
