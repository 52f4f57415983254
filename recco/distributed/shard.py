"""One worker's share of a log, and the steps that make it out of rows. All run on the workers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from recco.compute.arrays import Floats, Ints
from recco.compute.covariates import Covariates
from recco.compute.triples import Triples
from recco.distributed.pieces import Piece
from recco.ratings import Ids, Ratings
from recco.ratings.intake import Collector, Intake, Rules
from recco.ratings.scale import MAX_LEVELS
from recco.ratings.times import TimeClues
from recco.tables.cells import TEXT


@dataclass(frozen=True, eq=False)
class Shard:
    """All the ratings of some users."""

    cells: Triples
    """Its own users by all the log's items."""
    user_ids: pa.Array
    """As text. Arrow holds them in a fifth of the room that `Ids` takes."""
    covariates: Covariates | None = None
    """A row for each of its users."""

    def __sizeof__(self) -> int:
        """Dask goes by this when it decides whether to move a value or the work on it."""
        cells = self.cells
        arrays = (cells.starts, cells.columns, cells.values, cells.weights, cells.times)
        return sum(array.nbytes for array in (*arrays, self.user_ids) if array is not None)

    def take(self, users: Ints) -> Shard:
        """The ratings of some of its users."""
        return Shard(self.cells.take_rows(users), self.user_ids.take(users))

    @classmethod
    def stacked(cls, parts: Sequence[Shard]) -> Shard:
        """The ratings of several, end to end."""
        cells = Triples.stacked([part.cells for part in parts])
        return cls(cells, pa.concat_arrays([part.user_ids for part in parts]))


class Survey(NamedTuple):
    """What only the pieces of a log, in their order, can tell of it."""

    layouts: list[dict[str, Any]]
    time_clues: TimeClues
    n_blank: int
    n_zero_weight: int
    first_blank: str | None

    @classmethod
    def of(cls, rules: Rules, piece: Piece) -> Survey:
        rows = _collector(rules, [piece])
        return cls(
            piece.layout, rows.time_clues, rows.n_blank, rows.n_zero_weight, rows.first_blank
        )

    @classmethod
    def joined(cls, surveys: Sequence[Survey]) -> Survey:
        return cls(
            [layout for survey in surveys for layout in survey.layouts],
            reduce(TimeClues.followed_by, (survey.time_clues for survey in surveys)),
            sum(survey.n_blank for survey in surveys),
            sum(survey.n_zero_weight for survey in surveys),
            next(filter(None, (survey.first_blank for survey in surveys)), None),
        )


class Outline(NamedTuple):
    """What the client learns of a shard. None of it grows with the shard."""

    n_ratings: int
    n_users: int
    integers: tuple[bool, bool]
    """Whether the users' ids came as integers, and the items'."""
    levels: Floats
    """The distinct ratings; if they are too many to be levels, some of them and the extremes."""
    is_weighted: bool
    n_dated: int
    outer_times: Floats
    """The earliest time and the latest, if it has any."""
    intake: Intake


class Draft(NamedTuple):
    """A shard that still numbers its own items, and may lack a column that others have."""

    shard: Shard
    item_ids: pa.Array
    outline: Outline


def collected(rules: Rules, time_clues: TimeClues, shares: list[Piece]) -> Ratings | None:
    """A shard's share of each piece, under the rules of the data. None if all are blank."""
    rows = _collector(rules, shares)
    if rows.n_rows == 0:
        return None
    return Ratings(**rows.finish("The input", keeps_integers=True, time_clues=time_clues))


def drafted(ratings: Ratings | None) -> Draft | None:
    if ratings is None:
        return None
    # The rows are gone by now. Arrow would keep their memory, which Dask counts against the worker.
    pa.default_memory_pool().release_unused()
    cells = ratings.timed_triples
    levels = np.unique(cells.values)
    dated = np.empty(0) if cells.times is None else cells.times[~np.isnan(cells.times)]
    outline = Outline(
        n_ratings=len(cells),
        n_users=cells.n_rows,
        integers=(ratings.user_ids.integers, ratings.item_ids.integers),
        levels=np.append(levels[:MAX_LEVELS], levels[-1:]),
        is_weighted=cells.weights is not None,
        n_dated=len(dated),
        outer_times=np.array([dated.min(), dated.max()]) if len(dated) else dated,
        intake=ratings.intake,
    )
    users, items = (pa.array(ids.texts, TEXT) for ids in (ratings.user_ids, ratings.item_ids))
    return Draft(Shard(cells, users), items, outline)


def all_items(item_ids: list[pa.Array]) -> Ids:
    return Ids.encode(pa.chunked_array(item_ids).unique().to_numpy(zero_copy_only=False))[0]


def aligned(is_weighted: bool, is_timed: bool, item_ids: Ids, draft: Draft) -> Shard:
    """The shard under the log's items, with weights and times exactly if the log has them."""
    cells = draft.shard.cells
    # Both lists of items are in the same order, so renumbering keeps the cells sorted.
    items = item_ids.locate(as_ids(draft.item_ids), "item")
    cells = replace(cells, columns=items[cells.columns], n_columns=len(item_ids))
    if is_weighted and cells.weights is None:
        cells = replace(cells, weights=np.ones(len(cells)))
    if is_timed != (cells.times is not None):
        cells = replace(cells, times=np.full(len(cells), np.nan) if is_timed else None)
    return replace(draft.shard, cells=cells)


def as_ids(*parts: pa.Array, integers: bool = False) -> Ids:
    """Ids that have been through `Ids` before, and so need no spelling, sorting or checks."""
    return Ids(pa.chunked_array(parts, TEXT).to_numpy(), integers=integers)


def _collector(rules: Rules, pieces: Iterable[Piece]) -> Collector:
    collector = Collector(**rules)
    for piece in pieces:
        for batch, roles in piece.batches:
            collector.add(batch, roles)
    return collector
