"""What the whole log says of a guess: that a column is the rating, an id a person, 0 a rating."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recco.compute.arrays import Floats, Ints
from recco.errors import ReccoError
from recco.ratings.cells import is_blank, option, shown
from recco.ratings.ids import Ids

Rows = Mapping[str, Any]
"""The arrays users, items and values, and perhaps weights."""

SAMPLE = 500_000
"""Rows that are looked at, evenly spaced. More would not change a verdict."""
COINCIDENCE = 0.01
"""A pattern is evidence if random ratings would show it less often than this."""
MIN_ZEROS = 30
"""Fewer zeros show no behaviour."""


@dataclass(frozen=True)
class Guesses:
    """The labels of the columns that got a role without an option, and without a sure name."""

    rating: str | None = None
    is_count: bool = False
    """Whether the rating's name, such as `plays`, excuses it from looking like a scale."""
    rivals: str | None = None
    """A named rating, and the other columns that could be it."""
    user: str | None = None
    weight: str | None = None
    zero: bool = True
    """Whether it is a guess that 0 is a rating."""

    def objection(self, rows: Rows, has_scale: bool) -> str | None:
        """Why the log speaks against one of these guesses, and the option that overrules it."""
        if self.user and 5 < len(rows["users"]) == rows["users"].max() + 1:
            return (
                f"{self.user} differs in every row, so it is not taken for the user. For one "
                f"person's ratings use --history; or else pass {option('user_column')}."
            )
        rows = _sample(rows)
        # Weights of this size are a body's or a parcel's.
        if self.weight and np.median(rows["weights"]) > 20 and (side := _fixed(rows, "weights")):
            return (
                f"{self.weight} never varies within {side}, so it may not weigh the ratings. "
                f"Name it with {option('weight_column')}, or pass none."
            )
        # A rival makes a fixed rating suspect on less evidence, unless all ratings are one value.
        if self.rivals and np.ptp(rows["values"]) and (side := _fixed(rows, "values", 0.1)):
            problem = f"of the columns {self.rivals}, the first never varies within {side}"
        elif not self.rating:
            return None
        elif side := _fixed(rows, "values"):
            problem = f"{self.rating} never varies within {side}"
        elif not (self.is_count or has_scale or _is_scale(rows["values"])):
            problem = f"{self.rating} is on no usual scale"
        else:
            return None
        return f"{problem}, so no column is a rating unless {option('rating_column')} names it."


def is_constant_within(values: NDArray[Any], ids: Ints, chance: float = COINCIDENCE) -> bool:
    """Whether each id has one value, in rows enough to rule out chance."""
    own = np.zeros(ids.max(initial=0) + 1, values.dtype)
    own[ids] = values
    if not len(ids) or (own[ids] != values).any():
        return False
    shares = np.unique(values, return_counts=True)[1] / len(values)
    agreement = min(0.9, (shares**2).sum())  # the cap lets a long run of one value count
    return bool(agreement ** (len(ids) - len(np.unique(ids))) < chance)


def has_unrated_zeros(rows: Rows) -> bool:
    """Whether a block of zeros below a scale means "seen but not rated", as in many exports.

    A real lowest rating goes to items, and comes from users, whose other ratings are low too.
    """
    rows = _sample(rows)
    values = rows["values"]
    if values.min() != 0 or np.count_nonzero(is_zero := values == 0) < MIN_ZEROS:
        return False
    levels, counts = np.unique(values, return_counts=True)
    has_ceiling = 5 <= len(levels) <= 101 and counts[-1] >= counts[1:].mean() / 5
    if not (has_ceiling and counts[0] > counts[1] < counts[2:].max()):
        return False  # zeros that fit the shape of the rest, or counts that tail off
    # A pile much greater than EachMovie's (a sixth, and thrice the 1s) must be shown to be low.
    needs_proof = counts.argmax() == 0 or counts[0] > max(4 * counts[1], len(values) / 5)
    is_low = ~is_zero & (values <= np.quantile(values[~is_zero], 0.1))

    def are_low(ids: Ints) -> bool | None:
        """Whether zeros go half as far as low ratings do to ids with low means; None if unclear."""
        others = _others_offset(values, ~is_zero, ids)
        zeros, lows = (others[some].mean() - others[~is_zero].mean() for some in (is_zero, is_low))
        margin = 3 * others.std() / np.sqrt(counts[0])
        return (
            True if zeros < min(-margin, lows / 2) else False if zeros > lows / 2 + margin else None
        )

    by_item, by_user = are_low(rows["items"]), are_low(rows["users"])
    return bool(not (by_item or by_user) and (needs_proof or by_item is False))


def refuse_null_id(ids: Ids, positions: Ints, role: str, place: Callable[[int], str]) -> None:
    """`NA` may be somebody's name, but not as the busiest id of all, or alone among numbers."""
    if len(ids) < 3:
        return
    counts = np.bincount(_sample({role: positions})[role])
    suspects = [int(counts.argmax())] if counts.max() > max(2, np.median(counts)) else []
    if len(ids) > 10 and ids.texts[-2].isdecimal():  # numbers sort first
        suspects.append(len(ids) - 1)
    for suspect in suspects:
        if is_blank(text := ids.texts[suspect]) or text.lower() in ("(null)", "undefined", "-1"):
            rows = np.flatnonzero(positions == suspect)
            raise ReccoError(
                f"{place(rows[0])}: the {role} id {shown(text)} ({len(rows):,} of "
                f"{len(positions):,} ratings) looks like an export's blank, not one {role}. "
                f"Delete those rows, or give the {role} another id."
            )


def _sample(rows: Rows) -> Rows:
    return {key: column[:: 1 + len(column) // SAMPLE] for key, column in rows.items()}


def _fixed(rows: Rows, key: str, chance: float = COINCIDENCE) -> str | None:
    sides = {"items": "an item", "users": "a user"}
    return next((sides[s] for s in sides if is_constant_within(rows[key], rows[s], chance)), None)


def _is_scale(values: Floats) -> bool:
    """Any numbers within 10 of zero, or whole and half points up to 100; but not row numbers."""
    size, are_steps = np.abs(values).max(), (values % 0.5 == 0).all()
    are_unique = len(values) > 11 and len(np.unique(values)) == len(values) > np.ptp(values)
    return bool((size <= 10 or (size <= 100 and are_steps)) and not (are_steps and are_unique))


def _others_offset(values: Floats, is_rated: NDArray[np.bool_], ids: Ints) -> Floats:
    """For each row, how far its id's other ratings lie above the mean, shrunk by one rating."""
    offsets = np.where(is_rated, values - values[is_rated].mean(), 0)
    n_others = np.bincount(ids, is_rated)[ids] - is_rated
    return (np.bincount(ids, offsets)[ids] - offsets) / (n_others + 1)
