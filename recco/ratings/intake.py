"""The rules of the data, applied to rows from any source: files, frames, arrays and matrices."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa

from recco.compute.arrays import Bools, Floats
from recco.errors import NoRatings, ReccoError, check_choice, warn
from recco.messages import option, shown
from recco.ratings.buffers import Buffer, IdBuffer, Places, compacted
from recco.ratings.duplicates import POLICIES, Repeats
from recco.ratings.evidence import Guesses, fixed_within, sampled
from recco.ratings.roles import Roles
from recco.ratings.scale import ScaleLike, as_scale
from recco.ratings.sentinels import has_unrated_zeros, likely_sentinel, refuse_null_id
from recco.ratings.times import Readings, TimeBuffer, TimeClues
from recco.tables.cells import BadCell, Batch, pieces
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

    def warn(self) -> None:
        """Say, in one warning, what was dropped without being asked for."""
        dropped = [
            (self.first_blank, self.n_blank, "Skipped {:,} blank rating{}"),
            (self.first_duplicate, self.n_duplicates, "Dropped {:,} duplicate{} of a pair"),
        ]
        said = [
            f"{words.format(count, 's' * (count > 1))} (first: {first})."
            for first, count, words in dropped
            if first
        ]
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
        self._check_values(rows)
        for guesses, file in self._guesses.items():
            if objection := guesses.objection(rows, has_scale=self.scale is not None):
                raise ReccoError(f"{file or name}: {objection}")
        times = self._times.take(clues=time_clues)
        if times.possible and _same_order(times.possible):
            rows["times"] = times.possible[0]
        first_duplicate = None
        if repeats := Repeats.find(users, items, len(item_ids)):
            kept = self._settle(repeats, rows, times, (user_ids, item_ids))
            if self._duplicates == "latest":
                first_duplicate = self._places.of(int(kept.argmin()))
            rows = {key: compacted(column, kept) for key, column in rows.items()}
        if "weights" in rows and (rows["weights"] == 1).all():
            del rows["weights"]
        intake = Intake(
            self.n_blank,
            n_rows - len(rows["values"]),
            self.n_zero_weight,
            source or {},
            times.doubt,
            "times" in rows and not times.are_dates,
            self.first_blank,
            first_duplicate,
        )
        pa.default_memory_pool().release_unused()  # Arrow would keep it all through a fit
        ids = {"user_ids": user_ids, "item_ids": item_ids}
        return {**ids, **rows, "declared_scale": self.scale, "intake": intake}

    def _check_values(self, rows: dict[str, Any]) -> None:
        """Hold the values to the declared scale or, without one, look for codes among them."""
        values = rows["values"]
        doubts_zero = any(g.zero for g in self._guesses) and not np.isnan(self.missing).any()
        if self.scale is not None:
            distinct = (pd.unique(piece) for piece in pieces(values))
            outside = (value for some in distinct for value in some[~self.scale.allows(some)])
            odd, problem = next(outside, None), f"is not on the declared scale ({self.scale})"
        elif doubts_zero and has_unrated_zeros(rows):
            odd, problem = 0, "does not behave like the lowest rating, and may mean 'not rated'"
        else:
            odd = likely_sentinel(values)
            problem = "stands far from the other ratings, and may be a slip or mean 'not rated'"
            if odd and odd > 0 and fixed_within(sampled(rows), "values") == "an item":
                return  # where each item has one value, 99 is the price of some
        if odd is not None:
            where, value = np.flatnonzero(values == odd), int(odd) if odd % 1 == 0 else float(odd)
            whole_range = "..".join(
                f"{end}".removesuffix(".0") for end in (values.min(), values.max())
            )
            raise ReccoError(
                f"{self._places.of(where[0])}: {value} {problem} ({len(where):,} of "
                f"{len(values):,} ratings). To skip it, pass {option('missing', value)}. If it is "
                f"a rating, declare the whole range with {option('scale', whole_range)}."
            )

    def _settle(
        self, repeats: Repeats, rows: dict[str, Any], times: Readings, ids: tuple[Ids, Ids]
    ) -> Bools:
        """Leave each repeated pair's rating in its latest row, and say which rows to keep."""

        def describe(pair: int) -> str:
            first, second = repeats.rows[repeats.starts[pair] :][:2]
            user, item = ids[0].texts[rows["users"][first]], ids[1].texts[rows["items"][first]]
            places = f"{self._places.of(first)} and {self._places.of(second)}"
            return f"User {shown(user)} rated {shown(item)} more than once ({places})"

        values, weights = rows["values"], rows.get("weights")
        readings, doubt, _ = times
        latest = repeats.latest(readings[0] if readings else None)
        if self._duplicates == "refuse":
            raise ReccoError(
                f"{describe(0)}; repeated pairs in all: {len(latest):,}. "
                f"Remove them, or set {option('duplicates')} to latest, mean or sum."
            )
        if self._duplicates == "latest":
            rivals = readings[1:] or self._created.take().possible
            doubt = doubt or next((g.two_dates for g in self._guesses if g.two_dates), None)
            matters = repeats.differ(values)
            if readings and rivals:
                matters = values[latest] != values[repeats.latest(rivals[0])]
            if doubt and matters.any():
                raise ReccoError(
                    f"{describe(int(matters.argmax()))}, and which is later is unclear. {doubt}"
                )
        else:
            own = values[repeats.rows]
            measure = np.ones(len(own)) if weights is None else weights[repeats.rows]
            mean = repeats.total(own * measure) / repeats.total(measure)
            mean = np.where(repeats.differ(values), mean, values[latest])  # free of rounding
            values[latest] = mean if self._duplicates == "mean" else repeats.total(own)
            if weights is not None:
                weights[latest] = repeats.total(measure) / repeats.counts
            if self.scale and (self.scale.clip(values[latest]) != values[latest]).any():
                raise ReccoError(
                    f"Sums of repeated ratings leave the scale ({self.scale}): widen it."
                )
        kept = np.ones(len(values), bool)
        kept[repeats.rows], kept[latest] = False, True
        return kept


def _positive(column: pa.Array) -> Floats:
    weights = numbers(column)
    if (bad := ~(weights > 0)).any():
        raise BadCell(int(bad.argmax()), "a weight must be a number of 0 or more.")
    return weights


def _same_order(readings: list[Times]) -> bool:
    ranks = (pd.factorize(times, sort=True)[0] for times in readings)
    return len(readings) == 1 or np.array_equal(*ranks)
