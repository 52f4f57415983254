"""The pairs to predict, and the times to predict them at."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from recco.compute.arrays import Floats
from recco.errors import ReccoError, warn
from recco.messages import counted, shown
from recco.ratings.buffers import IdBuffer, Places
from recco.ratings.frames import frame_batches
from recco.ratings.roles import Roles, find_query
from recco.ratings.times import Readings, TimeBuffer, TimeClues
from recco.tables.cells import Batch
from recco.tables.frames import frame_columns
from recco.tables.ids import Ids
from recco.tables.numbers import is_word
from recco.tables.times import as_days, as_seconds


def query_frame(
    batches: Iterable[tuple[Batch, Roles]],
    dates: str | None = None,
    keeps_integers: bool = False,
    time_clues: TimeClues | None = None,
) -> pd.DataFrame:
    """Columns user and item, and time if there is one that can be read.

    Small numbers stay numbers: only the model knows whether they count days or ratings. If the
    batches are part of a table, give the `time_clues` of all of it.
    """
    places, pairs = Places(), pd.DataFrame()
    sides = {role: IdBuffer(role, places) for role in ("user", "item")}
    when = TimeBuffer(places, dates)
    for batch, roles in batches:
        places.add(roles.origin, batch.lines)
        when.add(batch, roles)
        for side in sides.values():
            side.add(batch, roles)
    for role, side in sides.items():
        ids, positions = side.take(keeps_integers)
        pairs[role] = ids.labels[positions]
    times = when.take(time_clues, day_numbers=False, keeps_strays=True)
    if times.doubt:
        pairs.attrs["time_doubt"] = times.doubt  # a model that uses times refuses them
    elif times.possible:
        are_counts = times.are_numbers and not times.are_dates
        pairs["time"] = as_seconds(times.possible[0]) if are_counts else times.possible[0]
    if time_clues is None:  # or else whoever pooled them speaks for all the parts
        if times.doubt:
            warn(f"Times are left out. {times.doubt}")
        warn_of_unreadable(len(times.bad_rows), times.first_bad)
    return pairs


def query_days(frame: Any, has_dates: bool) -> Floats | None:
    """The time of each pair of a frame, as days since 1970; None if it has none.

    `has_dates` is that of the log that the model was fitted to.

    >>> query_days({"user": [1, 2], "item": [7, 7], "date": [20240131, None]}, True)
    array([19753.,    nan])
    """
    times = _times_of(frame, day_numbers=has_dates)
    doubt = times.doubt
    # Dates near 1970 may be a counter that was stored as dates, so they suit either kind of model.
    are_dates = times.are_dates or (has_dates and not times.are_numbers)
    if times.possible and not doubt and are_dates != has_dates:
        doubt = other_kind_of_times(has_dates)
    if doubt:
        raise ReccoError(
            f"This model uses the pairs' times, and cannot read them. {doubt} "
            "In a frame, dates are safest as datetimes. Pairs without times are predicted at the "
            "end of the log."
        )
    warn_of_unreadable(len(times.bad_rows), times.first_bad)
    return as_days(times.possible[0]) if times.possible else None


def other_kind_of_times(has_dates: bool) -> str:
    """Why times do not suit a model, given whether its own were dates."""
    kinds = ["numbers that give only an order", "dates"]
    return f"They are {kinds[not has_dates]}, and the model learnt from {kinds[has_dates]}."


def _times_of(frame: Any, day_numbers: bool) -> Readings:
    columns, data = frame_columns(frame)
    roles = find_query(columns, {})
    if "time" not in roles.labels:
        return Readings([], roles.time_doubt or getattr(frame, "attrs", {}).get("time_doubt"))
    places = Places()
    when = TimeBuffer(places, None)
    for batch, _ in frame_batches(data, roles):
        places.add(roles.origin, batch.lines)
        when.add(batch, roles)
    return when.take(day_numbers=day_numbers, keeps_strays=True)


def warn_of_unreadable(n: int, first: str | None) -> None:
    """Say that `n` pairs, if there are any, have a time such as `first` that cannot be read."""
    if first:
        warn(
            f"Ignored {counted(n, 'unreadable time')}, such as {first}. "
            "Those pairs are predicted at the end of the log."
        )


def refuse_header(frame: Any, user_ids: Ids, item_ids: Ids) -> None:
    """Refuse a file's first pair if it may be a header: two words that the model has never seen.

    Nothing in a file tells `Who,What` from `ann,Heat`, so `read_pairs` leaves this to the model.
    """
    files = frame.attrs.get("files", ()) if isinstance(frame, pd.DataFrame) else ()
    for facts in (facts for facts in files if "first_pair" in facts and facts["n_rows"] > 1):
        sides = zip(facts["first_pair"], ("user", "item"), (user_ids, item_ids), strict=True)
        if all(
            is_word(cell)
            and cell not in ids.texts
            and (frame.get(role, pd.Series()) == cell).sum() in range(1, len(files) + 1)
            for cell, role, ids in sides
        ):
            raise ReccoError(
                f"{facts['file']}: the first row, {shown(','.join(facts['first_pair']))}, may be a "
                "header or an unknown pair. Pass --header or --no-header (header= in Python)."
            )
