"""What stands for "nothing" in a log: a code such as 99, a stray value, zeros, or the id NULL."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from recco.compute.arrays import Bools, Floats, Ints
from recco.errors import ReccoError
from recco.messages import option, shown
from recco.ratings.evidence import Rows, fixed_within, sampled
from recco.ratings.scale import Scale
from recco.tables.cells import is_blank, pieces
from recco.tables.ids import Ids

MIN_ZEROS = 30
"""Fewer zeros show no behaviour."""
MIN_RATINGS = 50
"""In a smaller log the scale itself is not yet plain."""
TAIL = 50
"""The number of extreme values that show how heavy a tail is."""
STRAY_RATIO = 20
"""A stray value is at least so many times as far from the median as the next."""
STRAY_SPACINGS = 9
"""It also lies so many of the tail's usual steps beyond it: a power law does once in 4,000 logs."""

_CODE = re.compile(r"9+[789]?|[78]{2,}|255|32767|65535|2147483647")
_NULL_IDS = ("(null)", "(blank)", "(not set)", "undefined", "-1", "-")


def refuse_odd_value(
    rows: Rows, scale: Scale | None, doubts_zero: bool, place: Callable[[int], str]
) -> None:
    """Hold the values to a declared scale or, without one, look for codes among them."""
    values = rows["values"]
    if scale is not None:
        distinct = (pd.unique(piece) for piece in pieces(values))
        outside = (value for some in distinct for value in some[~scale.allows(some)])
        odd, problem = next(outside, None), f"is not on the declared scale ({scale})"
    elif doubts_zero and has_unrated_zeros(rows):
        odd, problem = 0, "does not behave like the lowest rating, and may mean 'not rated'"
    else:
        odd = likely_sentinel(values)
        problem = "stands far from the other ratings, and may be a slip or mean 'not rated'"
        if odd and odd > 0 and fixed_within(sampled(rows), "values") == "an item":
            return  # where each item has one value, 99 is the price of some
    if odd is None:
        return
    where, value = np.flatnonzero(values == odd), int(odd) if odd % 1 == 0 else float(odd)
    whole_range = "..".join(f"{end}".removesuffix(".0") for end in (values.min(), values.max()))
    raise ReccoError(
        f"{place(where[0])}: {value} {problem} ({len(where):,} of {len(values):,} ratings). "
        f"To skip it, pass {option('missing', value)}. If it is a rating, declare the whole range "
        f"with {option('scale', whole_range)}."
    )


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
        are_few = counts[cut:].sum() <= counts.sum() / 20
        if are_few and _ends_tail(distinct[:cut], counts[:cut], outlier):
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


def has_unrated_zeros(rows: Rows) -> bool:
    """Whether a block of zeros below a scale means "seen but not rated", as in many exports.

    A real lowest rating goes to items, and comes from users, whose other ratings are low too.
    """
    rows = sampled(rows)
    values = rows["values"]
    if values.min() != 0 or np.count_nonzero(is_zero := values == 0) < MIN_ZEROS:
        return False
    levels, counts = np.unique(values, return_counts=True)
    has_ceiling = 5 <= len(levels) <= 101 and counts[-1] >= counts[1:].mean() / 5
    if not (has_ceiling and counts[0] > counts[1] < counts[2:].max()):
        return False  # zeros that fit the shape of the rest, or counts that tail off
    # A pile that towers over every level, or is much greater than EachMovie's (a sixth, and thrice
    # the 1s), must be shown to be low. Among even levels, 0 is often the commonest by chance.
    needs_proof = counts[0] > min(1.5 * counts[1:].max(), max(4 * counts[1], len(values) / 5))
    is_low = ~is_zero & (values <= np.quantile(values[~is_zero], 0.1))

    def are_low(ids: Ints) -> bool | None:
        """Whether zeros go half as far as low ratings do to ids with low means; None if unclear."""
        others = _others_offset(values, ~is_zero, ids)
        zeros, lows = (others[some].mean() - others[~is_zero].mean() for some in (is_zero, is_low))
        margin = 3 * others.std() / np.sqrt(counts[0])
        if zeros < min(-margin, lows / 2):
            return True
        return False if zeros > lows / 2 + margin else None

    by_item, by_user = are_low(rows["items"]), are_low(rows["users"])
    return bool(not (by_item or by_user) and (needs_proof or by_item is False))


def _others_offset(values: Floats, is_rated: Bools, ids: Ints) -> Floats:
    """For each row, how far its id's other ratings lie above the mean, shrunk by one rating."""
    offsets = np.where(is_rated, values - values[is_rated].mean(), 0)
    n_others = np.bincount(ids, is_rated)[ids] - is_rated
    return (np.bincount(ids, offsets)[ids] - offsets) / (n_others + 1)


def refuse_null_id(ids: Ids, positions: Ints, role: str, place: Callable[[int], str]) -> None:
    """`NA` may be somebody's name, but not as the busiest id of all, or alone among numbers."""
    if len(ids) < 3:
        return
    counts = np.bincount(sampled({role: positions})[role])
    suspects = [int(counts.argmax())] if counts.max() > max(2, np.median(counts)) else []
    if len(ids) > 10 and ids.texts[-2].isdecimal():  # numbers sort first
        suspects.append(len(ids) - 1)
    for suspect in suspects:
        text = ids.texts[suspect]
        if (is_blank(text) or text.lower() in _NULL_IDS) and text not in ("Na", "Nan"):  # names
            rows = np.flatnonzero(positions == suspect)
            raise ReccoError(
                f"{place(rows[0])}: the {role} id {shown(text)} ({len(rows):,} of "
                f"{len(positions):,} ratings) looks like an export's blank, not one {role}. "
                f"Delete those rows, or give the {role} another id."
            )
