"""The rules of the data, applied to rows from any source: files, frames, arrays and matrices."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa

from recco.compute.arrays import Bools, Floats
from recco.errors import ReccoError, check_choice
from recco.ratings.buffers import Buffer, IdBuffer, Places, TimeBuffer, compacted
from recco.ratings.cells import BadCell, Batch, numbers, option, pieces, shown
from recco.ratings.duplicates import POLICIES, Repeats
from recco.ratings.ids import Ids
from recco.ratings.scale import ScaleLike, as_scale
from recco.ratings.sentinels import likely_sentinel
from recco.ratings.times import DATE_ORDERS, Times, at_clock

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
    """Why the times were left out, if they were there but could not be put in order."""
    order_only: bool = False
    """Whether the times only number the ratings in order, and so are not dates."""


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
        if dates is not None:
            check_choice("dates", dates, DATE_ORDERS)
        self._scale, self.missing = as_scale(scale), missing_values(missing)
        self._duplicates, self.dates = duplicates, dates
        self._ids = {role: IdBuffer(role) for role in ("user", "item")}
        self._values, self._weights = Buffer(np.float64), Buffer(np.float64)
        self._times = TimeBuffer()
        self._places = Places()
        self.n_blank = self.n_zero_weight = 0

    @property
    def n_rows(self) -> int:
        """The ratings taken so far, duplicates among them."""
        return self._places.n_rows

    def add(self, batch: Batch, labels: Mapping[str, str], origin: str) -> None:
        """`labels` gives the role of each column of the batch, in order, and its name in messages.

        `origin` is what a line number follows, such as "ratings.csv, line".
        """

        def column(role: str) -> pa.Array:
            return batch.columns[list(labels).index(role)]

        @contextmanager
        def located(role: str) -> Iterator[None]:
            try:
                yield
            except BadCell as bad:
                place = f"{origin} {batch.lines[bad.index]}, {labels[role]}"
                raise ReccoError(f"{place}: {bad}") from None

        if "weight" in labels:
            with located("weight"):
                weights = numbers(column("weight"))
            self.n_zero_weight += int((weights == 0).sum())
            batch, weights = batch.select(weights != 0), weights[weights != 0]
        with located("rating"):
            values = numbers(column("rating"))
        rated = ~(np.isnan(values) | np.isin(values, self.missing))
        self.n_blank += int((~rated).sum())
        if not len(batch := batch.select(rated)):
            return
        n_before = self.n_rows
        self._places.add(origin, batch.lines)
        self._values.add(values[rated])
        if "weight" in labels:
            with located("weight"):
                if (bad := ~(weights[rated] > 0)).any():
                    raise BadCell(int(bad.argmax()), "a weight must be a number of 0 or more.")
            self._weights.pad(n_before, 1)
            self._weights.add(weights[rated])
        for role, ids in self._ids.items():
            ids.add(column(role))
        if "time" in labels:
            times = column("time")
            times = at_clock(times, column("clock")) if "clock" in labels else times
            self._times.add(times, self.dates, n_before, self._places.of)

    def finish(self, name: str, source: dict[str, Any] | None = None) -> dict[str, Any]:
        """Check the log as a whole and settle repeated pairs. `name` says what was read."""
        if not (n_rows := self.n_rows):
            skipped = f": {self.n_blank:,} are blank and {self.n_zero_weight:,} have weight 0"
            reason = skipped if self.n_blank or self.n_zero_weight else ""
            raise ReccoError(f"{name} holds no ratings{reason}.")
        (user_ids, users), (item_ids, items) = (
            ids.take(self._places) for ids in self._ids.values()
        )
        rows = {"users": users, "items": items, "values": self._values.take()}
        self._check_values(rows["values"])
        if len(self._weights):
            self._weights.pad(n_rows, 1)
            rows["weights"] = self._weights.take()
        readings, doubt = self._times.take(n_rows)
        kept = None
        if repeats := Repeats.find(users, items, len(item_ids)):
            kept = self._settle(repeats, rows, readings, doubt, (user_ids, item_ids))
        if readings and (len(readings) == 1 or _same_order(*readings)):
            rows["times"], doubt = readings[0], None
        if kept is not None:
            rows = {key: compacted(column, kept) for key, column in rows.items()}
        if "weights" in rows and (rows["weights"] == 1).all():
            del rows["weights"]
        n_duplicates = n_rows - len(rows["values"])
        intake = Intake(self.n_blank, n_duplicates, self.n_zero_weight, source or {}, doubt)
        ids = {"user_ids": user_ids, "item_ids": item_ids}
        return {**ids, **rows, "declared_scale": self._scale, "intake": intake}

    def _check_values(self, values: Floats) -> None:
        """Hold the values to the declared scale or, without one, look for a sentinel."""
        if self._scale is None:
            odd = likely_sentinel(values)
            problem = "stands far from the other ratings, and may be a code for 'not rated'"
        else:
            distinct = (pd.unique(piece) for piece in pieces(values))
            outside = (value for some in distinct for value in some[~self._scale.allows(some)])
            odd, problem = next(outside, None), f"is not on the declared scale ({self._scale})"
        if odd is not None:
            rows, value = np.flatnonzero(values == odd), int(odd) if odd % 1 == 0 else float(odd)
            whole_range = f"{values.min():g}..{values.max():g}"
            raise ReccoError(
                f"{self._places.of(rows[0])}: {value} {problem} ({len(rows):,} of {len(values):,} "
                f"ratings). To skip it, pass {option('missing', value)}. If it is a rating, "
                f"declare the whole range with {option('scale', whole_range)}."
            )

    def _settle(
        self,
        repeats: Repeats,
        rows: dict[str, Any],
        readings: list[Times],
        doubt: str | None,
        ids: tuple[Ids, Ids],
    ) -> Bools:
        """Leave each repeated pair's rating in its latest row, and say which rows to keep."""

        def describe(pair: int) -> str:
            first, second = repeats.rows[repeats.starts[pair] :][:2]
            user, item = ids[0].texts[rows["users"][first]], ids[1].texts[rows["items"][first]]
            places = f"{self._places.of(first)} and {self._places.of(second)}"
            return f"User {shown(user)} rated {shown(item)} more than once ({places})"

        values, weights = rows["values"], rows.get("weights")
        latest = repeats.latest(readings[0] if readings else None)
        if self._duplicates == "refuse":
            raise ReccoError(
                f"{describe(0)}; repeated pairs in all: {len(latest):,}. "
                f"Remove them, or set {option('duplicates')} to latest, mean or sum."
            )
        if self._duplicates == "latest" and doubt:
            rival = repeats.latest(readings[1]) if readings else None
            matters = repeats.differ(values) if rival is None else values[latest] != values[rival]
            if matters.any():
                raise ReccoError(
                    f"{describe(int(matters.argmax()))}, and which is later is unclear. {doubt}"
                )
        elif self._duplicates != "latest":
            own = values[repeats.rows]
            measure = np.ones(len(own)) if weights is None else weights[repeats.rows]
            mean = repeats.total(own * measure) / repeats.total(measure)
            mean = np.where(repeats.differ(values), mean, values[latest])  # free of rounding
            values[latest] = mean if self._duplicates == "mean" else repeats.total(own)
            if weights is not None:
                weights[latest] = repeats.total(measure) / repeats.counts
            if self._scale and (self._scale.clip(values[latest]) != values[latest]).any():
                raise ReccoError(
                    f"Sums of repeated ratings leave the scale ({self._scale}): widen it."
                )
        kept = np.ones(len(values), bool)
        kept[repeats.rows], kept[latest] = False, True
        return kept


def _same_order(first: Times, second: Times) -> bool:
    ranks = (pd.factorize(times, sort=True)[0] for times in (first, second))
    return np.array_equal(*ranks)
