"""Which column of a table holds what: by an option, else by its name, else by its position.

Where two columns could fill a role, both are named and neither is taken. A column that gets a role
without a name for it must also pass the checks in `evidence`, on the whole log.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from recco.errors import ReccoError
from recco.messages import option
from recco.ratings.evidence import Guesses, is_constant_within
from recco.tables.cells import Batch
from recco.tables.columns import Columns
from recco.tables.dates import joined
from recco.tables.header_words import (
    AVERAGES,
    COUNTS,
    CREATED,
    MEASURES,
    NOT_RATINGS,
    OTHER_TIMES,
    ROLE_NAMES,
    ROW_NUMBERS,
    UPDATED,
    role_of,
)
from recco.tables.numbers import as_number, is_number

Choice = str | int | None
"""A column's name, or its number from 1. "none" switches off a column that would be found."""
Choices = Mapping[str, Choice]
"""The options that name columns, by role."""

ROLES = ("user", "item", "rating", "weight", "time")
MAX_LOG_COLUMNS = 5000

_WIDE = (
    "If each row is a user and each column an item, pass --wide "
    "(in Python: wide=True, or Ratings.from_matrix)."
)


@dataclass(frozen=True)
class Roles:
    """What the columns of some batches hold, and what is still in doubt about that."""

    labels: dict[str, str]
    """Each column's role, in order, and what messages call the column."""
    origin: str = "Row"
    """What the number of a line follows in a message, such as "ratings.csv, line"."""
    places: dict[str, int] = field(default_factory=dict)
    """Where each role is in the table that the batches come from."""
    guesses: Guesses = field(default_factory=Guesses)
    time_doubt: str | None = None
    dates: str | None = None
    """The order of day and month, if the table's layout fixes it."""

    def cells(self, batch: Batch, role: str) -> pa.Array:
        columns = dict(zip(self.labels, batch.columns, strict=True))
        if role == "time" and "clock" in columns:
            return joined([columns["time"], columns["clock"]], " ")
        if role == "time" and "year" in columns:
            return joined([columns["year"], columns["month"], columns["time"]], "-")
        return columns[role]


def find_pair(columns: Columns) -> list[int]:
    """Find the user and the item."""
    return list(find_query(columns, {}).places.values())[:2]


def find_query(columns: Columns, chosen: Choices, origin: str = "Row") -> Roles:
    """Find the user and the item, and the time if there is one."""
    found, free = _by_choice_and_name(columns, chosen, ROLES[:2])
    by_position = "item" not in found
    _place_ids(columns, found, free)
    times, doubt = _place_time(columns, found, chosen, by_position)
    places = {role: found[role] for role in ROLES[:2]} | times
    return Roles(_labels(columns, places), origin, places, time_doubt=doubt)


def find_log(columns: Columns, chosen: Choices, origin: str = "Row") -> Roles:
    """Find the user, the item and the rating, and the weight and the time if there are any."""
    found, free = _by_choice_and_name(columns, chosen, ROLES)
    named = set(found)
    _place_ids(columns, found, free)
    free = [n for n in free if n not in found.values() and not columns.holds_times(n)]
    if "rating" not in found:
        found["rating"] = _place_rating(columns, found, free, chosen)
        if "item" not in named:
            _refuse_wide(columns, found)
    # With a column to spare ahead of the rating, position does not tell which two are the ids.
    spare = [n for n in free if n < found["rating"] and columns.cells(n)]
    no_id_is_known = not named & {"user", "item"}
    if no_id_is_known and spare and (chosen.get("rating") is None or columns.counts_up(0)):
        raise _several(columns, "user", [found["user"], found["item"], *spare])
    times, doubt = _place_time(columns, found, chosen, "item" not in named)
    places = {role: found[role] for role in ROLES[:4] if role in found} | times
    if "time" in times and not chosen.get("time") and (created := _creation(columns, places)):
        places["created"] = created[0]
    guesses = _guesses(columns, places, named, free, chosen)
    return Roles(_labels(columns, places), origin, places, guesses, doubt)


def _creation(columns: Columns, places: dict[str, int]) -> list[int]:
    """Where the time is that of an update, the columns that say when the rating was made."""
    if not columns.named([UPDATED], [places["time"]]):
        return []
    unused = (place for place in range(columns.width) if place not in places.values())
    return [place for place in columns.named([CREATED], unused) if columns.holds_times(place)]


def _guesses(
    columns: Columns, places: dict[str, int], named: set[str], free: list[int], chosen: Choices
) -> Guesses:
    """What is left for the whole log to confirm. `named` are the roles that had a name."""
    labels, rating = _labels(columns, places), places["rating"]
    has_own_name = "rating" in named and chosen.get("rating") is None
    rivals = _rivals(columns, places, free) if has_own_name else []
    is_count, is_measure = (columns.named([words], [rating]) for words in (COUNTS, MEASURES))
    two_dates = None
    if "created" in places:
        two_dates = str(_several(columns, "time", [places["created"], places["time"]]))
    return Guesses(
        rating=None if "rating" in named else labels["rating"],
        needs_scale=not (is_count or is_measure),
        rivals=columns.listing([rating, *rivals]) if rivals else None,
        user=labels["user"] if columns.names and "user" not in named else None,
        weight=labels.get("weight") if chosen.get("weight") is None else None,
        two_dates=two_dates,
        zero=not is_count,
    )


def _labels(columns: Columns, places: dict[str, int]) -> dict[str, str]:
    return {role: columns.label(place) for role, place in places.items()}


def _place_time(
    columns: Columns, found: dict[str, int], chosen: Choices, by_position: bool
) -> tuple[dict[str, int], str | None]:
    """The column of times and those of their other parts; or why no one column can be taken."""
    free = [place for place in range(columns.width) if place not in found.values()]
    if "time" in found:
        times = [found["time"]]
        if chosen.get("time") is None:  # any others whose names are as sure
            times = columns.named(ROLE_NAMES["time"], [*times, *filter(columns.cells, free)])
    else:
        times = free if by_position else columns.named([OTHER_TIMES], free)
        times = [n for n in times if columns.holds_times(n) and chosen.get("time") is None]
    if len({tuple(columns.cells(place)) for place in times}) > 1:
        return {}, str(_several(columns, "time", times))
    if not times:
        return {}, None
    return _with_other_parts(columns, times[0], free), None


def _with_other_parts(columns: Columns, date: int, free: list[int]) -> dict[str, int]:
    """A day may have its year and month in other columns, and a date its clock in the next."""
    parts = {part: columns.named([part], free) for part in ("year", "month")}
    if columns.named(["day"], [date]) and all(parts.values()) and columns.holds_numbers(date):
        return {"time": date} | {part: places[0] for part, places in parts.items()}
    clocks = columns.cells(date + 1) if date + 1 in free else []
    has_clock = (
        clocks
        and all(re.match("[0-9]{1,2}:[0-9]{2}", cell) for cell in clocks)
        and not (columns.holds_numbers(date) or ":" in "".join(columns.cells(date)))
        and (not columns.names or role_of(columns.names[date + 1]) == "time")
    )
    return {"time": date} | ({"clock": date + 1} if has_clock else {})


def _by_choice_and_name(
    columns: Columns, chosen: Choices, needed: Sequence[str]
) -> tuple[dict[str, int], list[int]]:
    if columns.width > MAX_LOG_COLUMNS:
        raise ReccoError(
            f"There are {columns.width:,} columns, and the limit for a log is "
            f"{MAX_LOG_COLUMNS:,}. {_WIDE}"
        )
    found = {
        role: columns.pick(choice)
        for role, choice in chosen.items()
        if choice is not None and not (choice == "none" and role in ("weight", "time"))
    }
    if len(set(found.values())) < len(found):
        raise ReccoError("The options give one column two roles. Choose a column for each.")
    free = [place for place in range(columns.width) if place not in found.values()]
    for role, patterns in ROLE_NAMES.items():
        if role not in found and (places := columns.named(patterns, free)):
            if chosen.get(role) is None:
                if len(places) > 1 and role in needed and role != "time":
                    raise _several(columns, role, places)
                found[role] = places[0]
            free = [place for place in free if place not in places]
    n_lacking = len({"user", "item", "rating"}.intersection(needed) - found.keys())
    for place in columns.named([ROW_NUMBERS.pattern], free):
        if len(free) > n_lacking or (columns.names and not columns.names[place]):
            free.remove(place)
    return found, free


def _place_ids(columns: Columns, found: dict[str, int], free: list[int]) -> None:
    lacking = [role for role in ROLES[:2] if role not in found]
    if lacking == ["user"]:  # a title beside an item's id is no user
        free = [n for n in free if n not in columns.named(["|".join(ROLE_NAMES["item"])], free)]
    if len(lacking) == 1 and "rating" in found:
        # Beside one named id, the other is the only column ahead of the rating, or unknown.
        free = [place for place in free if place < found["rating"]]
        if len(free) > 1:
            raise _several(columns, lacking[0], free)
    if len(free) > len(lacking) == 2 and columns.holds_dates(free[0]):
        free = free[1:]
    if len(free) < len(lacking):
        raise _absent(columns, lacking[len(free)])
    found.update(zip(lacking, free, strict=False))


def _place_rating(columns: Columns, found: dict[str, int], free: list[int], chosen: Choices) -> int:
    numeric = [place for place in free if columns.holds_ratings(place)]
    places = [n for n in numeric if not columns.named([NOT_RATINGS, AVERAGES], [n])]
    if not places:
        places = [n for n in columns.named([AVERAGES], numeric) if _varies(columns, found, n)]
    if len(places) > 1:
        if len(varying := [n for n in places if not _describes_ids(columns, found, n)]) != 1:
            raise _several(columns, "rating", places)
        return varying[0]
    if not places and "weight" in found and chosen.get("weight") is None:
        return found.pop("weight")  # as logs of play counts call their values
    if not places and (numeric or not free):
        raise _absent(columns, "rating")
    return (places or free)[0]


def _rivals(columns: Columns, found: dict[str, int], free: list[int]) -> list[int]:
    """The other columns that could be the rating. One with as good a claim is refused at once."""
    rivals = [n for n in free if columns.holds_ratings(n) and not columns.named([NOT_RATINGS], [n])]
    sure = "|".join(ROLE_NAMES["rating"][:2])
    if columns.named([sure], [found["rating"]]):
        equals = [n for n in columns.named([sure], rivals) if not columns.named([AVERAGES], [n])]
    else:  # `liked` says no more than a column of numbers beside it, such as `plays`
        equals = [n for n in rivals if columns.holds_numbers(n)]
    if equals := [place for place in equals if not _describes_ids(columns, found, place)]:
        raise _several(columns, "rating", sorted([found["rating"], *equals]))
    return rivals


def _varies(columns: Columns, found: dict[str, int], place: int) -> bool:
    """Whether the first rows show a column to differ within a user, and within an item."""
    frame = pd.DataFrame(columns.sample)
    return all(frame.groupby(found[role])[place].nunique().max() > 1 for role in ROLES[:2])


def _describes_ids(columns: Columns, found: dict[str, int], place: int) -> bool:
    """Whether the first rows show a column to be a fact about the item or the user."""
    values, *sides = (
        pd.factorize(np.array([row[n] for row in columns.sample], object))[0]
        for n in (place, *(found[role] for role in ROLES[:2]))
    )
    return any(is_constant_within(values, ids) for ids in sides)


def _refuse_wide(columns: Columns, found: dict[str, int]) -> None:
    """A table of two items has three columns, like a log: tell them apart by what they hold."""
    users, items, ratings = (columns.cells(found[role]) for role in ("user", "item", "rating"))
    if len(users) < 2 or not (items and ratings and all(map(is_number, items + ratings))):
        return
    as_items, as_ratings = (np.array([*map(as_number, cells)]) for cells in (items, ratings))
    alike = as_ratings.min() - 1 <= as_items.min() and as_items.max() <= as_ratings.max() + 1
    one_row_a_user = len(set(users)) == len(users) and (columns.names or len(users) > 5)
    if (as_items != as_items.round()).any() or (alike and one_row_a_user):
        raise ReccoError(
            f"{columns.label(found['item']).capitalize()} looks like ratings, not like item ids. "
            f"{_WIDE} If it does hold the items, say so with {option('item_column')}."
        )


def _several(columns: Columns, role: str, places: list[int]) -> ReccoError:
    return ReccoError(
        f"Any of the columns {columns.listing(places)} could hold the {role}. "
        f"Choose one with {option(f'{role}_column')}." + (f" {_WIDE}" if role == "rating" else "")
    )


def _absent(columns: Columns, role: str) -> ReccoError:
    if columns.width == 1:
        return ReccoError(f"There is only one column. Check the {option('separator')}.")
    return ReccoError(
        f"There is no {role} column among {columns.listing()}. "
        f"Add one, or choose it with {option(f'{role}_column')}."
    )
