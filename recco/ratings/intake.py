"""The rules of the data, applied to rows from any source: files, frames, arrays and matrices."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa

from recco.compute.arrays import Bools, Floats, Ints
from recco.errors import NoRatings, ReccoError, check_choice, warn
from recco.messages import counted, option, shown
from recco.ratings.buffers import Buffer, IdBuffer, Places, compacted
from recco.ratings.duplicates import POLICIES, Repeats
from recco.ratings.evidence import Guesses, Rows
from recco.ratings.roles import Roles
from recco.ratings.scale import ScaleLike, as_scale
from recco.ratings.sentinels import (
    refuse_null_id,
    refuse_odd_value,
)
from recco.ratings.times import Readings, TimeBuffer, TimeClues
from recco.tables.cells import BadCell, Batch
from recco.tables.ids import Ids
from recco.tables.numbers import numbers
from recco.tables.times import Times
from recco.tables.words import RatingReader

Missing = float | Iterable[float] | None
"""The values that stand for "no rating"."""


class Rules(TypedDict, total=False):
    """The options that every way of making `Ratings` takes."""

    scale: ScaleLike
    """Bounds, and perhaps a step. A rating off the scale is refused. Default: from the data."""
    missing: Missing
    duplicates: str
    """What a pair that is rated twice gets: latest (the default), mean, sum or refuse."""
    dates: str | None
    """day-first or month-first, for dates such as 01/02/2024."""


@dataclass(frozen=True)
class Intake:
    """What became of the rows that are not in a log, and how its source was read."""

    n_blank: int = 0
    n_duplicates: int = 0
    n_zero_weight: int = 0
    source: dict[str, Any] = field(default_factory=dict)
    time_doubt: str | None = None
    """Why the times were left out, or why only their order is known."""
    order_only: bool = False
    """Whether the times only number the ratings in order, and so are not dates."""
    first_blank: str | None = None
    """Where the first blank rating is, other than a declared code or a cell of a wide table."""
    first_duplicate: str | None = None
    """Where the first rating is that gave way to a later one of its pair."""
    n_bad_times: int = 0
    """The ratings that are kept undated, since their time is unreadable or far from all others."""
    first_bad_time: str | None = None

    def warn(self) -> None:
        """Say, in one warning, what was dropped without being asked for."""
        said = []
        if self.first_blank:
            said.append(
                f"Skipped {counted(self.n_blank, 'blank rating')} (first: {self.first_blank})."
            )
        if self.first_duplicate:
            dropped = counted(self.n_duplicates, "duplicate")
            said.append(f"Dropped {dropped} of a pair (first: {self.first_duplicate}).")
        if self.first_bad_time:
            said.append(
                f"Ignored {counted(self.n_bad_times, 'time')}, unreadable or over ten years from "
                f"the rest, such as {self.first_bad_time}. Those ratings are kept, undated."
            )
        if self.time_doubt:
            fate = "give only their order" if self.order_only else "are left out"
            said.append(f"Times {fate}. {self.time_doubt}")
        if said:
            warn(" ".join(said))


def missing_values(missing: Missing) -> Floats:
    try:
        return np.array([] if missing is None else missing, float).ravel()
    except (TypeError, ValueError):
        raise ReccoError(f"missing must be a number or several, not {shown(missing)}.") from None


class Collector:
    """Takes rows a batch at a time, and gives the fields of a `Ratings` at the end."""

    def __init__(
        self,
        scale: ScaleLike = None,
        missing: Missing = None,
        duplicates: str = "latest",
        dates: str | None = None,
    ) -> None:
        check_choice("duplicates", duplicates, POLICIES)
        self.scale, self.missing = as_scale(scale), missing_values(missing)
        self._duplicates, self._places = duplicates, Places()
        self.read_values = RatingReader(self.missing)
        self._ids = {role: IdBuffer(role, self._places) for role in ("user", "item")}
        self._values, self._weights = Buffer(np.float64), Buffer(np.float64)
        self._times = TimeBuffer(self._places, dates)
        self._created = TimeBuffer(self._places, dates, "created")
        self._guesses: dict[Guesses, str] = {}
        self.first_blank: str | None = None
        self.n_blank = self.n_zero_weight = 0

    @property
    def n_rows(self) -> int:
        """The ratings taken so far, duplicates among them."""
        return self._places.n_rows

    @property
    def time_clues(self) -> TimeClues:
        return self._times.clues

    def add(self, batch: Batch, roles: Roles) -> None:
        def read(role: str, parse: Callable[[pa.Array], Floats]) -> Floats:
            try:
                return parse(roles.cells(batch, role))
            except BadCell as bad:
                place = f"{roles.origin} {batch.lines[bad.index]}, {roles.labels[role]}"
                cure = f" To ignore it, pass {option('weight_column', 'none')}."
                raise ReccoError(f"{place}: {bad}{cure if role == 'weight' else ''}") from None

        if "weight" in roles.labels:
            counts = read("weight", numbers) != 0
            self.n_zero_weight += int((~counts).sum())
            batch = batch.select(counts)
        values = read("rating", self.read_values)
        if (blank := np.isnan(values)).any() and not self.first_blank:
            self.first_blank = f"{roles.origin} {batch.lines[blank.argmax()]}"
        rated = ~(blank | np.isin(values, self.missing))
        self.n_blank += int((~rated).sum())
        if not len(batch := batch.select(rated)):
            return
        n_before = self.n_rows
        self._places.add(roles.origin, batch.lines)
        self._values.add(values[rated])
        if "weight" in roles.labels:
            self._weights.pad(n_before, 1)
            self._weights.add(read("weight", _positive))
        for ids in self._ids.values():
            ids.add(batch, roles)
        self._times.add(batch, roles)
        self._created.add(batch, roles)
        self._guesses.setdefault(roles.guesses, roles.origin.rpartition(", ")[0])

    def finish(
        self,
        name: str,
        source: dict[str, Any] | None = None,
        keeps_integers: bool = False,
        time_clues: TimeClues | None = None,
    ) -> dict[str, Any]:
        """Check the log as a whole and settle repeated pairs. `name` says what was read.

        If these rows are one shard of a log, give the `time_clues` of all its rows.
        """
        if not (n_rows := self.n_rows):
            skipped = f": {self.n_blank:,} are blank and {self.n_zero_weight:,} have weight 0"
            reason = skipped if self.n_blank or self.n_zero_weight else ""
            raise NoRatings(f"{name} holds no ratings{reason}.")
        user_ids, users = self._ids["user"].take(keeps_integers)
        item_ids, items = self._ids["item"].take(keeps_integers)
        rows = {"users": users, "items": items, "values": self._values.take()}
        if len(self._weights):
            self._weights.pad(n_rows, 1)
            rows["weights"] = self._weights.take()
        refuse_null_id(user_ids, users, "user", self._places.of)
        refuse_null_id(item_ids, items, "item", self._places.of)
        self._check(rows, name)
        times = self._times.take(time_clues)
        if times.possible and _same_order(times.possible):
            rows["times"] = times.possible[0]
        first_duplicate = None
        if repeats := Repeats.find(users, items, len(item_ids)):
            kept = self._settle(repeats, rows, times, user_ids, item_ids)
            if self._duplicates == "latest":
                first_duplicate = self._places.of(int(kept.argmin()))
            rows = {key: compacted(column, kept) for key, column in rows.items()}
        if "weights" in rows and (rows["weights"] == 1).all():
            del rows["weights"]
        intake = Intake(
            n_blank=self.n_blank,
            n_duplicates=n_rows - len(rows["values"]),
            n_zero_weight=self.n_zero_weight,
            source=source or {},
            time_doubt=times.doubt,
            order_only="times" in rows and not times.are_dates,
            first_blank=self.first_blank,
            first_duplicate=first_duplicate,
            n_bad_times=len(times.bad_rows),
            first_bad_time=times.first_bad,
        )
        pa.default_memory_pool().release_unused()  # Arrow would keep it all through a fit
        ids = {"user_ids": user_ids, "item_ids": item_ids}
        return {**ids, **rows, "declared_scale": self.scale, "intake": intake}

    def _check(self, rows: Rows, name: str) -> None:
        """Refuse values that are no ratings, and guesses at roles that the whole log belies."""
        doubts_zero = any(g.zero for g in self._guesses) and not np.isnan(self.missing).any()
        refuse_odd_value(rows, self.scale, doubts_zero, self._places.of)
        for guesses, file in self._guesses.items():
            if objection := guesses.objection(rows, has_scale=self.scale is not None):
                raise ReccoError(f"{file or name}: {objection}")

    def _settle(
        self, repeats: Repeats, rows: Rows, times: Readings, user_ids: Ids, item_ids: Ids
    ) -> Bools:
        """Leave each repeated pair's rating in its latest row, and say which rows to keep."""

        def describe(pair: int) -> str:
            first, second = repeats.rows[repeats.starts[pair] :][:2]
            user, item = user_ids.texts[rows["users"][first]], item_ids.texts[rows["items"][first]]
            places = f"{self._places.of(first)} and {self._places.of(second)}"
            return f"User {shown(user)} rated {shown(item)} more than once ({places})"

        values = rows["values"]
        latest = repeats.latest(times.possible[0] if times.possible else None)
        if self._duplicates == "refuse":
            raise ReccoError(
                f"{describe(0)}; repeated pairs in all: {len(latest):,}. "
                f"Remove them, or set {option('duplicates')} to latest, mean or sum."
            )
        if self._duplicates == "latest":
            for pairs, doubt in self._doubtful_orders(repeats, values, latest, times):
                if pairs.any():
                    pair = describe(int(pairs.argmax()))
                    raise ReccoError(f"{pair}, and which is later is unclear. {doubt}")
        else:
            repeats.combine(values, rows.get("weights"), latest, self._duplicates)
            if self.scale and (self.scale.clip(values[latest]) != values[latest]).any():
                raise ReccoError(
                    f"Sums of repeated ratings leave the scale ({self.scale}): widen it."
                )
        kept = np.ones(len(values), bool)
        kept[repeats.rows], kept[latest] = False, True
        return kept

    def _doubtful_orders(
        self, repeats: Repeats, values: Floats, latest: Ints, times: Readings
    ) -> Iterator[tuple[Bools, str]]:
        """For each doubt about the times, the repeated pairs whose rating hangs on it."""
        differ = repeats.differ(values)
        if len(times.bad_rows):
            has_bad_time = np.logical_or.reduceat(
                np.isin(repeats.rows, times.bad_rows), repeats.starts
            )
            yield differ & has_bad_time, "Correct the time that is unreadable or far from the rest."
        two_dates = next((g.two_dates for g in self._guesses if g.two_dates), None)
        if doubt := times.doubt or two_dates:
            rivals = times.possible[1:] or self._created.take().possible
            if times.possible and rivals:
                differ = values[latest] != values[repeats.latest(rivals[0])]
            yield differ, doubt


def _positive(column: pa.Array) -> Floats:
    weights = numbers(column)
    if (bad := ~(weights > 0)).any():
        raise BadCell(int(bad.argmax()), "a weight must be a number of 0 or more.")
    return weights


def _same_order(readings: list[Times]) -> bool:
    ranks = (pd.factorize(times, sort=True)[0] for times in readings)
    return len(readings) == 1 or np.array_equal(*ranks)
