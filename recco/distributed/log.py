"""A rating log that is dealt out to Dask's workers by user. Only its ids come to the client."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recco.bregman.matrices import TripleCells
from recco.bregman.shards import ShardedCells
from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.distributed.pieces import Piece, pieces_of
from recco.distributed.tasks import DaskShards, Task, fetch, keep, later, worker_count
from recco.errors import ReccoError
from recco.io.logs import read_ratings, refuse_headless_parts
from recco.ratings import Ids, Ratings, Scale
from recco.ratings.cells import Batch, as_column, in_batches, option, plain
from recco.ratings.frames import frame_columns
from recco.ratings.intake import Collector, Intake, Rules
from recco.ratings.roles import ROLES, find_log
from recco.ratings.scale import MAX_LEVELS, as_scale

PIECES_PER_SHARD = 50
SAMPLED_USERS = 100


@dataclass(frozen=True, eq=False)
class ShardedLog:
    user_ids: Ids
    item_ids: Ids
    scale: Scale
    intake: Intake
    shards: list[Task]
    """The `TripleCells` behind `cells`."""
    cells: ShardedCells

    @classmethod
    def read(cls, source: Any, **options: Any) -> ShardedLog:
        """From a Dask frame or from files, with the options and rules of `read_ratings`."""
        rules = {name: options[name] for name in Rules.__annotations__ if name in options}
        Collector(**rules)  # refuses bad options before any work is done
        # A wide table may number its users by row, on from one file to the next.
        pieces = pieces_of(source, partial(read_ratings, **options), options.get("wide", False))
        rows = keep(
            [later(partial(_rows, p._replace(table=None), options), p.table) for p in pieces]
        )
        parts = fetch([later(_intake_of, piece) for piece in rows])
        refuse_headless_parts([facts for part in parts for facts in part.source.get("files", ())])

        shards = _deal(rows, rules)
        outlines = fetch([later(_outline, shard) for shard in shards])
        intake = _added([*parts, *(outline.intake for outline in outlines)])
        if any(outline.intake.n_duplicates for outline in outlines):
            _refuse_unsettled(parts, rules.get("duplicates", "latest"))
        shards = [shard for shard, o in zip(shards, outlines, strict=True) if len(o.users)]
        if not (outlines := [outline for outline in outlines if len(outline.users)]):
            raise ReccoError("The input holds no ratings.")

        user_ids = Ids(user for outline in outlines for user in outline.users)
        item_ids, _ = Ids.encode(np.concatenate([outline.items for outline in outlines]))
        user_ids.refuse_mangled("user")  # two spellings of an id may lie in two shards
        item_ids.refuse_mangled("item")
        cells = keep([later(partial(_as_cells, item_ids), shard) for shard in shards])
        sharded = ShardedCells(DaskShards(cells), [o.counts for o in outlines], len(item_ids))
        scale = _scale(outlines, sharded.n_stored, as_scale(rules.get("scale")))
        return cls(user_ids, item_ids, scale, intake, cells, sharded)


class _Rows(NamedTuple):
    """Rows of one piece, not yet checked."""

    batch: Batch
    labels: dict[str, str]
    origin: str
    user_ids: Ids
    users: Ints
    intake: Intake
    """What a file's reader has already left out."""


class _Outline(NamedTuple):
    """What the client learns of a shard."""

    users: Any
    items: Any
    counts: Ints
    levels: Floats
    """The distinct ratings; if they are too many to be levels, some of them and the extremes."""
    intake: Intake


def _deal(rows: Sequence[Task], rules: dict[str, Any]) -> list[Task]:
    """The `Ratings` of each shard, made from its share of each piece.

    Shards are ranges of user ids, so a log that is already in order hardly moves.
    """
    samples = fetch([later(_sample_of_users, piece) for piece in rows])
    if not any(map(len, samples)):
        return []
    sampled, positions = Ids.encode(np.concatenate(samples))
    n_shards = max(worker_count(), math.ceil(len(rows) / PIECES_PER_SHARD))
    cuts = np.unique(np.sort(positions)[len(positions) * np.arange(1, n_shards) // n_shards])
    firsts = sampled.texts[cuts]
    dealt: list[list[Any]] = [[] for _ in range(len(cuts) + 1)]
    for piece, own in zip(rows, np.split(positions, np.cumsum([*map(len, samples)])), strict=False):
        if len(own):
            lowest, highest = np.searchsorted(cuts, [own.min(), own.max()], side="right")
            shares = later(partial(_split, firsts[lowest:highest]), piece)
            for shard in range(lowest, highest + 1):
                dealt[shard].append(shares[shard - lowest])
    return keep([later(partial(_collect, rules), shares) for shares in dealt])


def _rows(piece: Piece, options: dict[str, Any], table: pd.DataFrame | Ratings) -> _Rows | None:
    frame = table.to_frame() if isinstance(table, Ratings) else table
    intake = table.intake if isinstance(table, Ratings) else Intake()
    if frame.empty:
        return None
    columns, data = frame_columns(frame)
    chosen = {role: options.get(f"{role}_column") if piece.is_raw else None for role in ROLES}
    found = find_log(columns, chosen)
    cells = [plain(as_column(data[place])) for place in found.values()]
    batch = Batch(cells, piece.first_row + np.arange(len(frame)))
    labels = {role: columns.label(place) for role, place in found.items()}
    return _Rows(batch, labels, piece.origin, *Ids.encode(data[found["user"]]), intake)


def _intake_of(rows: _Rows | None) -> Intake:
    return Intake() if rows is None else rows.intake


def _added(intakes: Sequence[Intake]) -> Intake:
    return Intake(
        n_blank=sum(intake.n_blank for intake in intakes),
        n_duplicates=sum(intake.n_duplicates for intake in intakes),
        n_zero_weight=sum(intake.n_zero_weight for intake in intakes),
    )


def _refuse_unsettled(parts: Sequence[Intake], rule: str) -> None:
    """Pairs recur across pieces, and a text file's reader saw only its own share of them."""
    if rule == "mean" and any(part.n_duplicates for part in parts):
        raise ReccoError(
            f"On Dask, {option('duplicates', 'mean')} needs one file, or Parquet: the means of "
            "separate files do not give the mean of all. Convert the log, or use another rule."
        )
    if rule == "latest" and (doubts := [part.time_doubt for part in parts if part.time_doubt]):
        raise ReccoError(f"Pairs recur across files, and which is later is unclear. {doubts[0]}")


def _sample_of_users(rows: _Rows | None) -> Any:
    """Evenly spaced by rating, from the first id to the last."""
    if rows is None:
        return np.empty(0, object)
    users = np.sort(rows.users[rows.users != UNKNOWN])
    if len(users) == 0:  # any shard will do to refuse them
        return np.array(["0"], object)
    return rows.user_ids.texts[users[np.linspace(0, len(users) - 1, SAMPLED_USERS, dtype=int)]]


def _split(firsts: Any, rows: _Rows) -> list[tuple[Batch, dict[str, str], str]]:
    """Cut before each of the ids `firsts`. Blank ids go with the first share."""
    _, positions = Ids.encode(np.concatenate([firsts, rows.user_ids.texts]))
    shares = np.searchsorted(positions[: len(firsts)], positions[len(firsts) :], side="right")
    shares = np.append(shares, 0)[rows.users]
    batches = (rows.batch.select(shares == share) for share in range(len(firsts) + 1))
    return [(batch, rows.labels, rows.origin) for batch in batches]


def _collect(rules: Any, shares: list[tuple[Batch, dict[str, str], str]]) -> Ratings:
    collector = Collector(**rules)
    for rows, labels, origin in shares:
        for batch in in_batches(rows.columns):
            collector.add(Batch(batch.columns, rows.lines[batch.lines]), labels, origin)
    if collector.n_rows == 0:
        intake = Intake(n_blank=collector.n_blank, n_zero_weight=collector.n_zero_weight)
        nothing = np.empty(0, np.int32)
        return Ratings(Ids(()), Ids(()), nothing, nothing, np.empty(0), intake=intake)
    return Ratings(**collector.finish("The input"))


def _outline(shard: Ratings) -> _Outline:
    levels = np.unique(shard.values)
    return _Outline(
        users=shard.user_ids.texts,
        items=shard.item_ids.texts,
        counts=np.bincount(shard.users),
        levels=np.append(levels[:MAX_LEVELS], levels[-1:]),
        intake=shard.intake,
    )


def _as_cells(item_ids: Ids, shard: Ratings) -> TripleCells:
    """Both lists of items are in the same order, so renumbering keeps the cells sorted."""
    triples, items = shard.triples, item_ids.locate(shard.item_ids, "item")
    return TripleCells(replace(triples, columns=items[triples.columns], n_columns=len(item_ids)))


def _scale(outlines: Sequence[_Outline], n_ratings: int, declared: Scale | None) -> Scale:
    """`Ratings.scale`, from a stand-in with the same levels and as many repeats as matter."""
    levels = np.unique(np.concatenate([outline.levels for outline in outlines]))
    return Scale.of(np.resize(levels, max(len(levels), min(n_ratings, 2 * MAX_LEVELS))), declared)
