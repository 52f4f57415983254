"""A rating log that is dealt out to Dask's workers by user. Only its ids come to the client."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from recco.bregman.data.matrices import TripleCells
from recco.bregman.data.shards import ShardedCells
from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.distributed.pieces import Piece, file_pieces, frame_piece, frame_pieces, shared_files
from recco.distributed.tasks import DaskShards, Task, fetch, keep, later, worker_count
from recco.io.logs import LOG, log_batches, read_ratings, refuse_headless_parts
from recco.ratings import Ids, Ratings, Scale
from recco.ratings.buffers import encode_ids
from recco.ratings.cells import Batch
from recco.ratings.intake import Collector, Intake, NoRatings, Rules
from recco.ratings.roles import ROLES, Roles, find_log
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
    def read(cls, source: Any, *, keeps_times: bool = False, **options: Any) -> ShardedLog:
        """From a Dask frame or from files, with the options and rules of `read_ratings`.

        Lists need the ratings' times, at 8 bytes each; a fit does not.
        """
        if isinstance(source, cls):
            return source
        rules = {name: options[name] for name in Rules.__annotations__ if name in options}
        Collector(**rules)  # refuses bad options before any work is done
        rows = keep([later(_with_users, piece) for piece in _pieces(source, options)])
        refuse_headless_parts([*filter(None, fetch([later(_facts, piece) for piece in rows]))])
        shards = _deal(rows, rules)
        outlines = fetch([later(_outline, shard) for shard in shards])
        intake = _added([outline.intake for outline in outlines])
        shards = [shard for shard, o in zip(shards, outlines, strict=True) if len(o.users)]
        if not (outlines := [outline for outline in outlines if len(outline.users)]):
            raise NoRatings("The input holds no ratings.")
        intake.warn()

        user_ids = Ids(user for outline in outlines for user in outline.users)
        item_ids, _ = Ids.encode(np.concatenate([outline.items for outline in outlines]))
        if hasattr(source, "to_delayed"):  # as on one machine, a frame's integers stay integers
            user_ids.integers, item_ids.integers = map(
                all, zip(*(o.integers for o in outlines), strict=True)
            )
        user_ids.refuse_mangled("user")  # two spellings of an id may lie in two shards
        item_ids.refuse_mangled("item")
        cells = keep([later(partial(_as_cells, item_ids, keeps_times), shard) for shard in shards])
        sharded = ShardedCells(DaskShards(cells), [o.counts for o in outlines], len(item_ids))
        scale = _scale(outlines, sharded.n_stored, as_scale(rules.get("scale")))
        return cls(user_ids, item_ids, scale, intake, cells, sharded)


class _Rows(NamedTuple):
    """A piece, with the distinct users of each batch and each row's position among them."""

    piece: Piece
    users: list[tuple[Ids, Ints]]


class _Outline(NamedTuple):
    """What the client learns of a shard."""

    users: Any
    items: Any
    integers: tuple[bool, bool]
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


def _with_users(piece: Piece) -> _Rows:
    return _Rows(piece, [encode_ids(roles.cells(batch, "user")) for batch, roles in piece.batches])


def _facts(rows: _Rows) -> dict[str, Any] | None:
    facts = rows.piece.facts
    return facts and {key: facts[key] for key in ("file", "header", "places")}


def _added(intakes: Sequence[Intake]) -> Intake:
    """Counts add up. One shard's first blank, and first duplicate, stand for all."""
    return Intake(
        n_blank=sum(intake.n_blank for intake in intakes),
        n_duplicates=sum(intake.n_duplicates for intake in intakes),
        n_zero_weight=sum(intake.n_zero_weight for intake in intakes),
        first_blank=min(filter(None, (intake.first_blank for intake in intakes)), default=None),
        first_duplicate=min(filter(None, (i.first_duplicate for i in intakes)), default=None),
    )


def _sample_of_users(rows: _Rows) -> Any:
    """Evenly spaced by rating, from the first id to the last."""
    samples = [np.empty(0, object)]
    for ids, positions in rows.users:
        if len(users := np.sort(positions[positions != UNKNOWN])):
            samples.append(
                ids.texts[users[np.linspace(0, len(users) - 1, SAMPLED_USERS, dtype=int)]]
            )
        elif len(positions):  # any shard will do to refuse them
            samples.append(np.array(["0"], object))
    return np.concatenate(samples)


def _split(firsts: Any, rows: _Rows) -> list[list[tuple[Batch, Roles]]]:
    """Cut before each of the ids `firsts`. Blank ids go with the first share."""
    shares: list[list[tuple[Batch, Roles]]] = [[] for _ in range(len(firsts) + 1)]
    for (batch, roles), (ids, users) in zip(rows.piece.batches, rows.users, strict=True):
        _, positions = Ids.encode(np.concatenate([firsts, ids.texts]))
        owners = np.searchsorted(positions[: len(firsts)], positions[len(firsts) :], side="right")
        owners = np.append(owners, 0)[users]
        for number, share in enumerate(shares):
            share.append((batch.select(owners == number), roles))
    return shares


def _collect(rules: Any, shares: list[list[tuple[Batch, Roles]]]) -> Ratings:
    collector = Collector(**rules)
    for batch, roles in chain.from_iterable(shares):
        collector.add(batch, roles)
    if collector.n_rows == 0:
        intake = Intake(n_blank=collector.n_blank, n_zero_weight=collector.n_zero_weight)
        nothing = np.empty(0, np.int32)
        return Ratings(Ids(()), Ids(()), nothing, nothing, np.empty(0), intake=intake)
    return Ratings(**collector.finish("The input", keeps_integers=True))


def _outline(shard: Ratings) -> _Outline:
    levels = np.unique(shard.values)
    return _Outline(
        users=shard.user_ids.texts,
        items=shard.item_ids.texts,
        integers=(shard.user_ids.integers, shard.item_ids.integers),
        counts=np.bincount(shard.users),
        levels=np.append(levels[:MAX_LEVELS], levels[-1:]),
        intake=shard.intake,
    )


def _as_cells(item_ids: Ids, keeps_times: bool, shard: Ratings) -> TripleCells:
    """Both lists of items are in the same order, so renumbering keeps the cells sorted."""
    triples = shard.timed_triples if keeps_times else shard.triples
    items = item_ids.locate(shard.item_ids, "item")
    return TripleCells(replace(triples, columns=items[triples.columns], n_columns=len(item_ids)))


def _scale(outlines: Sequence[_Outline], n_ratings: int, declared: Scale | None) -> Scale:
    """`Ratings.scale`, from a stand-in with the same levels and as many repeats as matter."""
    levels = np.unique(np.concatenate([outline.levels for outline in outlines]))
    return Scale.of(np.resize(levels, max(len(levels), min(n_ratings, 2 * MAX_LEVELS))), declared)
