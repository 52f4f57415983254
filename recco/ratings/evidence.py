"""What the whole log says of a guess at a column's role."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recco.compute.arrays import Floats, Ints
from recco.messages import option

Rows = Mapping[str, Any]
"""The arrays users, items and values, and perhaps weights."""

SAMPLE = 500_000
"""Rows that are looked at, evenly spaced. More would not change a verdict."""
COINCIDENCE = 0.01
"""A pattern is evidence if random ratings would show it less often than this."""
SUSPICION = 0.1
"""The same, where another column could be the rating."""
HEAVY = 20
"""Weights above this may be a body's or a parcel's."""


@dataclass(frozen=True)
class Guesses:
    """The labels of the columns that got a role without an option, and without a sure name."""

    rating: str | None = None
    needs_scale: bool = True
    """False where the rating's name, such as `plays`, excuses it from looking like a scale."""
    rivals: str | None = None
    """A named rating, and the other columns that could be it."""
    user: str | None = None
    weight: str | None = None
    two_dates: str | None = None
    """Names the time that was taken and the role "created", and how to choose."""
    zero: bool = True
    """Whether it is a guess that 0 is a rating."""

    def objection(self, rows: Rows, has_scale: bool) -> str | None:
        """Why the log speaks against one of these guesses, and the option that overrules it."""
        if self.user and 5 < len(rows["users"]) == rows["users"].max() + 1:
            return (
                f"{self.user} differs in every row, so it is not taken for the user. For one "
                f"person's ratings use --history; or else pass {option('user_column')}."
            )
        rows = sampled(rows)
        is_heavy = self.weight and np.median(rows["weights"]) > HEAVY
        if is_heavy and (side := fixed_within(rows, "weights")):
            return (
                f"{self.weight} never varies within {side}, so it may not weigh the ratings. "
                f"Name it with {option('weight_column')}, or pass none."
            )
        is_rivalled = self.rivals and np.ptp(rows["values"])  # all fives describe no item
        if is_rivalled and (side := fixed_within(rows, "values", SUSPICION)):
            problem = f"of the columns {self.rivals}, the first never varies within {side}"
        elif not self.rating:
            return None
        elif side := fixed_within(rows, "values"):
            problem = f"{self.rating} never varies within {side}"
        elif self.needs_scale and not (has_scale or _is_scale(rows["values"])):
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


def sampled(rows: Rows) -> Rows:
    return {key: column[:: 1 + len(column) // SAMPLE] for key, column in rows.items()}


def fixed_within(rows: Rows, key: str, chance: float = COINCIDENCE) -> str | None:
    """The side, if any, on which each id has one value in the column `key`."""
    sides = {"items": "an item", "users": "a user"}
    return next((sides[s] for s in sides if is_constant_within(rows[key], rows[s], chance)), None)


def _is_scale(values: Floats) -> bool:
    """Any numbers within 10 of zero, tenths up to 100, or counts; but not row numbers."""
    levels, counts = np.unique(values, return_counts=True)
    size, are_whole = np.abs(levels).max(), (levels % 1 == 0).all()
    if are_whole and 6 < len(values) == len(levels) == np.ptp(levels) + 1:
        return False
    # Of plays and of clicks, one is the commonest number.
    are_counts = are_whole and levels[0] == 1 and counts.argmax() == 0 and counts[0] > 1
    return bool(size <= 10 or (size <= 100 and np.allclose(levels, levels.round(1))) or are_counts)
