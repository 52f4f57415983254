"""Long tails, such as those of play counts, compressed so that a few values cannot rule a lift."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recco.compute.records import Record
from recco.compute.triples import Triples
from recco.segmentation.disclosure import is_enough, value_range

BODY = (0.1, 0.9)
"""Between these quantiles a value is never changed."""
LONG_TAIL = 1.5
"""A tail is long if one value in a thousand lies this many widths of the body beyond it. Of normal
values that one lies 0.7 widths beyond, and of exponential ones 2.1."""
MOST_STARS = 11
"""A scale with so few levels has no tail, however seldom its ends are used."""
MOST_OFF_SCALE = 0.1
"""The share of a new log that may lie beyond an end: the ends are only what five people reach."""
NEAR, FAR = 0.2, 0.5
"""In widths of the range. Half a star is near to 1 to 5, and 8 is far from it."""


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

    def is_scale_of(self, cells: Triples) -> bool:
        """Whether other ratings can be cut off at these ends without losing their meaning.

        A few people may well lie beyond an end, and far beyond it if the tails are long.
        """
        span = self.high - self.low
        for beyond in (self.low - cells.values, cells.values - self.high):
            outside = beyond > NEAR * span
            if outside.mean() > MOST_OFF_SCALE:
                n_people = int(np.count_nonzero(cells.select(outside).counts))
                if is_enough(n_people) or (beyond.max() > FAR * span and not self.are_long):
                    return False
        return True

    def compressed(self, cells: Triples) -> Triples:
        """The same ratings in the same order of size, with any long tail shortened."""
        values = cells.values.clip(self.low, self.high)
        body, reach = values.clip(self.lower_fence, self.upper_fence), self.width / 2
        excess = values - body
        return cells.with_values(body + np.sign(excess) * reach * np.log1p(abs(excess) / reach))
