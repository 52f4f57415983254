"""A rating log that is dealt out to Dask's workers by user. The client holds only its items."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter, itemgetter
from typing import Any, Unpack

import numpy as np

from recco.bregman.data.matrices import TripleCells
from recco.bregman.data.shards import ShardedCells
from recco.compute.arrays import Floats, Ints
from recco.compute.covariates import Covariates
from recco.compute.query import present
from recco.compute.triples import Triples
from recco.distributed.dealing import deal
from recco.distributed.pieces import Piece, file_pieces, frame_piece, frame_pieces, shared_files
from recco.distributed.shard import (
    Draft,
    Outline,
    Shard,
    Survey,
    aligned,
    all_items,
    as_ids,
    collected,
    drafted,
)
from recco.distributed.tasks import DaskShards, Task, fetch, keep, later, worker_count
from recco.distributed.users import (
    Join,
    UserTable,
    opened_table,
    refuse_two_spellings,
    with_user_table,
)
from recco.errors import NoRatings, ReccoError, check_choice
from recco.formats.table import Dialect
from recco.io.logs import LOG, log_batches, read_ratings, refuse_headless_parts
from recco.ratings import Attributes, Encoding, Ids, Scale, as_attributes
from recco.ratings.intake import Collector, Intake, Rules
from recco.ratings.roles import ROLES, find_log
from recco.ratings.scale import MAX_LEVELS, as_scale

OPTIONS = (
    *(f"{role}_column" for role in ROLES),
    "wide",
    *Dialect.__annotations__,
    *Rules.__annotations__,
)


@dataclass(frozen=True, eq=False, repr=False)
class ShardedLog:
    """A log whose ratings and users stay on Dask's workers, a shard to each.

    Make one with `read` to use a log several times, as for a fit and then its lists.

    Attributes
    ----------
    n_ratings, n_users : int
    item_ids : Ids
    user_ids : Ids
        Asking for these brings them to the client.
    scale : Scale
    intake : Intake
        What was left out, and whether the times are dates.
    now : float or None
        The time of the latest rating, in days since 1970, if there are times.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "ratings.csv"
    >>> _ = path.write_text("user,item,rating\\nann,tea,5\\nann,jam,3\\nbo,tea,4\\n")
    >>> ShardedLog.read(path)
    ShardedLog(3 ratings, 2 users, 2 items, 3 to 5, 3 levels)
    """

    shards: list[Task]
    """Each is a `Shard`. Their users, end to end, are in the order of `Ids`."""
    outlines: list[Outline]
    item_ids: Ids
    has_integer_users: bool
    declared_scale: Scale | None
    intake: Intake
    outer_times: Floats
    """The first times and the last of each shard, and a NaN if some rating has none.

    Empty if the shards have no times.
    """
    item_attributes: Attributes | None = None
    user_table: UserTable | None = None

    @classmethod
    def read(
        cls, source: Any, *, users: Any = None, items: Any = None, **options: Any
    ) -> ShardedLog:
        """Read a log on the workers.

        Parameters
        ----------
        source : Dask frame, path or list of paths
        users, items : path, frame or Dask frame, optional
            A table of ids and their attributes.
        **options
            Those of `recco.read_ratings`.
        """
        for name in options:
            check_choice("An option", name, OPTIONS)
        if isinstance(source, ShardedLog) and (late := options.keys() - {"dates", "encoding"}):
            raise ReccoError(f"This log has been read already, so {min(late)}= comes too late.")
        log = source if isinstance(source, ShardedLog) else _read(source, options)
        if items is not None:
            table = items.compute() if hasattr(items, "to_delayed") else items
            table = opened_table(table, "item", options.get("dates"))
            log = replace(log, item_attributes=as_attributes(table, "item", log.item_ids))
        if users is not None:
            shards, table = with_user_table(log.shards, users, options.get("dates"))
            log = replace(log, shards=shards, user_table=table)
        return log

    def __repr__(self) -> str:
        return (
            f"ShardedLog({self.n_ratings:,} ratings, {self.n_users:,} users, "
            f"{len(self.item_ids):,} items, {self.scale})"
        )

    @property
    def n_ratings(self) -> int:
        return sum(outline.n_ratings for outline in self.outlines)

    @property
    def n_users(self) -> int:
        return sum(outline.n_users for outline in self.outlines)

    @property
    def now(self) -> float | None:
        return present(self.outer_times)

    @property
    def has_dates(self) -> bool:
        """False if the times only put the ratings in order."""
        return not self.intake.order_only

    @property
    def joins(self) -> dict[str, Join]:
        """For "user" and "item", how that side's table of attributes met the log, if it has one."""
        users, items = self.user_table, self.item_attributes
        joins = {"user": users.join} if users else {}
        return joins | ({"item": Join.of(items, self.item_ids)} if items else {})

    @cached_property
    def scale(self) -> Scale:
        """`Ratings.scale`, from a stand-in with the same levels and as many repeats as matter."""
        levels = np.unique(np.concatenate([outline.levels for outline in self.outlines]))
        length = max(len(levels), min(self.n_ratings, 2 * MAX_LEVELS))
        return Scale.of(np.resize(levels, length), self.declared_scale)

    @cached_property
    def item_encoding(self) -> Encoding | None:
        table = self.item_attributes
        return None if table is None else Encoding.fit(table, self.item_ids)

    @cached_property
    def item_covariates(self) -> Covariates | None:
        table, encoding = self.item_attributes, self.item_encoding
        return (
            None if table is None or encoding is None else encoding.transform(table, self.item_ids)
        )

    @cached_property
    def user_ids(self) -> Ids:
        parts = fetch([later(attrgetter("user_ids"), shard) for shard in self.shards])
        return as_ids(*parts, integers=self.has_integer_users)

    @cached_property
    def cells(self) -> ShardedCells:
        """The log as the Bregman engine takes it, which brings each user's count to the client."""
        cells = keep([later(_untimed_cells, shard) for shard in self.shards], apart=True)
        counts = fetch([later(attrgetter("cells.counts"), shard) for shard in self.shards])
        return ShardedCells(DaskShards(cells), counts, len(self.item_ids))

    def total(self, count: Callable[[Triples], Floats | Ints]) -> Any:
        """The sum over the shards of what `count` finds in each. A worker adds them up."""
        counts = [later(partial(_on_cells, count), shard) for shard in self.shards]
        return fetch([later(sum, counts)])[0]


def _read(source: Any, options: dict[str, Any]) -> ShardedLog:
    rules: Any = {name: options[name] for name in Rules.__annotations__ if name in options}
    drafts, survey = _drafts(_pieces(source, options), **rules)
    found = fetch([later(_outline, draft) for draft in drafts])
    drafts = [draft for draft, outline in zip(drafts, found, strict=True) if outline]
    if not (outlines := [outline for outline in found if outline]):
        raise NoRatings("The input holds no ratings.")
    intake, outer_times = _intake(survey, outlines), _outer_times(outlines)
    intake.warn()

    (items,) = keep([later(all_items, [later(attrgetter("item_ids"), d) for d in drafts])])
    align = partial(aligned, any(o.is_weighted for o in outlines), len(outer_times) > 0)
    shards = keep([later(align, items, draft) for draft in drafts], apart=True)
    refuse_two_spellings(shards)
    (item_ids,) = fetch([items])
    item_ids.refuse_mangled("item")
    # As on one machine, a frame's integers stay integers.
    is_frame = hasattr(source, "to_delayed")
    integer_users, item_ids.integers = (
        is_frame and all(outline.integers[side] for outline in outlines) for side in range(2)
    )
    declared = as_scale(rules.get("scale"))
    return ShardedLog(shards, outlines, item_ids, integer_users, declared, intake, outer_times)


def _drafts(pieces: Sequence[Task], **rules: Unpack[Rules]) -> tuple[list[Task], Survey]:
    """Each stage's values are dropped once the next has been made, which frees their memory."""
    Collector(**rules)  # refuses bad options before any work is done
    surveys = later(Survey.joined, [later(partial(Survey.of, rules), piece) for piece in pieces])
    surveys, *stage = keep([surveys, *deal(pieces, worker_count())])
    (survey,) = fetch([surveys])
    refuse_headless_parts(survey.layouts)
    collect = partial(collected, rules, survey.time_clues)
    stage = keep([later(collect, shares) for shares in _by_shard(stage)], apart=True)
    return keep([later(drafted, ratings) for ratings in stage], apart=True), survey


def _by_shard(splits: Sequence[Task]) -> list[list[Task]]:
    """Each shard's rows of each piece that has some, in the order of the input."""
    shares = defaultdict(list)
    for split, owners in zip(splits, fetch([later(list, s) for s in splits]), strict=True):
        for owner in owners:
            shares[owner].append(later(itemgetter(owner), split))
    return [shares[owner] for owner in sorted(shares)]


def _pieces(source: Any, options: dict[str, Any]) -> list[Task]:
    chosen = {role: options.get(f"{role}_column") for role in ROLES}
    if hasattr(source, "to_delayed"):
        return frame_pieces(source, lambda columns, origin: find_log(columns, chosen, origin))
    if not options.get("wide"):
        return file_pieces(source, LOG, options, partial(log_batches, chosen=chosen))
    # A wide table may number its users by row, on from one file to the next.
    return [later(partial(_wide_piece, [file.path for file in shared_files(source)], options))]


def _wide_piece(paths: list[str], options: dict[str, Any]) -> Piece:
    frame = read_ratings(paths, **options).to_frame()
    return frame_piece(lambda columns, origin: find_log(columns, {}, origin), "Rating", frame)


def _intake(survey: Survey, outlines: Sequence[Outline]) -> Intake:
    """One shard's first duplicate, and first bad time, stand for all."""
    intakes = [outline.intake for outline in outlines]
    doubt = next(filter(None, (intake.time_doubt for intake in intakes)), None)
    return Intake(
        n_blank=survey.n_blank,
        n_duplicates=sum(intake.n_duplicates for intake in intakes),
        n_zero_weight=survey.n_zero_weight,
        time_doubt=doubt,
        order_only=not doubt and any(intake.order_only for intake in intakes),
        first_blank=survey.first_blank,
        first_duplicate=min(filter(None, (i.first_duplicate for i in intakes)), default=None),
        n_bad_times=sum(intake.n_bad_times for intake in intakes),
        first_bad_time=next(filter(None, (intake.first_bad_time for intake in intakes)), None),
    )


def _outer_times(outlines: Sequence[Outline]) -> Floats:
    """Dates in doubt are left out. Both readings may order each shard alike, but not the log."""
    if any(o.intake.time_doubt for o in outlines) or not any(o.n_dated for o in outlines):
        return np.empty(0)
    blanks = [np.nan] * any(outline.n_dated < outline.n_ratings for outline in outlines)
    return np.concatenate([*(outline.outer_times for outline in outlines), blanks])


def _outline(draft: Draft | None) -> Outline | None:
    return draft and draft.outline


def _untimed_cells(shard: Shard) -> TripleCells:
    return TripleCells(replace(shard.cells, times=None))


def _on_cells(function: Callable[[Triples], Any], shard: Shard) -> Any:
    return function(shard.cells)
