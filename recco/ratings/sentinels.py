"""Spotting a code for "no rating" (99, -1) or a stray value before it becomes the scale's end."""

import re

import numpy as np

from recco.compute.arrays import Floats, Ints
from recco.ratings.cells import pieces

MIN_RATINGS = 50
"""In a smaller log the scale itself is not yet plain."""
TAIL = 50
"""The number of extreme values that show how heavy a tail is."""
STRAY_RATIO = 20
"""A stray value is at least so many times as far from the median as the next."""
STRAY_SPACINGS = 9
"""It also lies so many of the tail's usual steps beyond it: a power law does once in 4,000 logs."""

_CODE = re.compile(r"9+[789]?|[78]{2,}|255|32767|65535|2147483647")


def likely_sentinel(values: Floats) -> float | None:
    """The value that stands apart from a scale, if one does.

    >>> likely_sentinel(np.repeat([1.0, 2, 3, 4, 5, 99], [9, 20, 40, 30, 20, 3]))
    99.0
    >>> plays = np.repeat([1.0, 2, 3, 5, 8, 99], [90, 30, 9, 3, 1, 1])
    >>> likely_sentinel(plays) is None
    True
    """
    distinct, counts = _tally(values)
    if len(values) < MIN_RATINGS or len(distinct) < 3:
        return None
    if _lone_negative(distinct, counts):
        return float(distinct[0])
    if (above := _far_above(distinct, counts)) is not None:
        return above
    # A low rating may be rare and far from the rest, as 1 is from 8 to 10, but not negative too.
    below = _far_above(-distinct[::-1], counts[::-1])
    return -below if below is not None and below > 0 else None


def _tally(values: Floats) -> tuple[Floats, Ints]:
    """The rising distinct values and their counts. Of many, those in the middle are binned."""
    levels, counts = [], []
    for piece in pieces(values):
        distinct, repeats = np.unique(piece, return_counts=True)
        places = np.arange(len(distinct))
        kept = places[
            (places % (1 + len(places) // 1000) == 0)
            | (np.minimum(places, places[::-1]) < 2 * TAIL)
        ]
        levels.append(distinct[kept])
        counts.append(np.add.reduceat(repeats, kept))
    distinct, codes = np.unique(np.concatenate(levels), return_inverse=True)
    return distinct, np.bincount(codes, np.concatenate(counts)).astype(np.int64)


def _lone_negative(distinct: Floats, counts: Ints) -> bool:
    lowest, second, highest = distinct[0], distinct[1], distinct[-1]
    if not (lowest == round(lowest) < 0 <= second and len(distinct) > 3 and highest != -lowest):
        return False
    is_code = lowest == -1 or _CODE.fullmatch(f"{-lowest:.0f}") is not None
    is_apart = second - lowest > distinct[2] - second
    is_rare = counts[0] < 0.01 * counts.sum()
    return bool((is_code and is_apart) or (is_rare and (is_apart or (is_code and highest >= 4))))


def _far_above(distinct: Floats, counts: Ints) -> float | None:
    """Up to three values beyond a gap: past a scale's ceiling, or past the end of a tail."""
    for cut in range(len(distinct) - 1, max(1, len(distinct) - 4), -1):
        ceiling, outlier = distinct[cut - 1], float(distinct[cut])
        span = ceiling - distinct[0]
        if counts[cut:].sum() <= counts.sum() / 20 and _ends_tail(
            distinct[:cut], counts[:cut], outlier
        ):
            return outlier
        near_ceiling = counts[:cut][distinct[:cut] >= ceiling - span / 10].sum()
        if near_ceiling < max(5, 0.01 * counts[:cut].sum()):
            continue
        is_code = _CODE.fullmatch(np.format_float_positional(outlier, trim="-")) is not None
        is_rare = counts[cut:].sum() <= max(1, counts.sum() / 1000)
        gap = outlier - ceiling
        if (is_code and gap >= max(span, 4)) or (is_rare and cut > 3 and gap > 2 * span):
            return outlier
    return None


def _ends_tail(distinct: Floats, counts: Ints, outlier: float) -> bool:
    """Whether `outlier` is too far out for the tail below it, by Hill's estimate of its weight."""
    median = distinct[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    tail = np.repeat(distinct[-TAIL:], counts[-TAIL:].clip(max=TAIL))[-TAIL:] - median
    if len(tail := tail[tail > 0]) < TAIL // 2:
        return False
    step, gap = np.log(tail / tail[0]).mean(), np.log((outlier - median) / tail[-1])
    return bool(gap > max(np.log(STRAY_RATIO), STRAY_SPACINGS * step))
