"""Numbers as a reader wants them."""

import math
from dataclasses import dataclass

from recco.segmentation.analysis import Analysis

MISSING = "\N{EN DASH}"
WIDEST_SPAN = 8
"""In standard deviations of the ratings, so that a long tail costs no decimals."""


@dataclass(frozen=True)
class Digits:
    """Writes ratings with as many decimals as their scale deserves: two on five stars."""

    decimals: int

    @classmethod
    def of(cls, result: Analysis) -> "Digits":
        span = result.overview.high - result.overview.low
        span = 0 if math.isnan(span) else min(span, WIDEST_SPAN * result.deviation)
        return cls(max(0, 2 - math.floor(math.log10(span / 3 or 1))))

    def plain(self, value: float) -> str:
        return _written(value, f"z,.{self.decimals}f")

    def signed(self, value: float) -> str:
        return _written(value, f"+z,.{self.decimals}f")

    def fine(self, value: float) -> str:
        return _written(value, f"z,.{self.decimals + 1}f")


def percent(share: float) -> str:
    """A share, which shows as 100% only if it is.

    >>> percent(0.4567), percent(0.0457), percent(0.00046), percent(0.9996)
    ('46%', '4.6%', '0.05%', '99.9%')
    """
    if 0.995 <= share < 1:
        return f"{min(share, 0.999):.1%}"
    decimals = 0 if share >= 0.0995 or share == 0 else 1 if share >= 0.00095 else 2
    return _written(share, f".{decimals}%")


def whole(number: float) -> str:
    return _written(number, ",.0f")


def short(count: float) -> str:
    """A count in four characters at most.

    >>> short(950), short(8412), short(84120), short(999_900)
    ('950', '8.4k', '84k', '1.0M')
    """
    for unit, size in (("M", 1e6), ("k", 1e3)):
        if count >= 0.9995 * size:
            return f"{count / size:.{1 if count < 9.95 * size else 0}f}{unit}"
    return whole(count)


def _written(value: float, pattern: str) -> str:
    return MISSING if math.isnan(value) else format(value, pattern).replace("-", "\N{MINUS SIGN}")
