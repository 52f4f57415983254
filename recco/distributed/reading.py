"""From files or a Dask frame to shards, in stages that the client leads and the workers do."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any, Unpack

import numpy as np

from recco.compute.arrays import Floats
from recco.distributed.dealing import deal
from recco.distributed.pieces import Piece, file_pieces, frame_piece, frame_pieces, shared_files
from recco.distributed.shard import (
    Draft,
    Outline,
    Survey,
    aligned,
    all_items,
    collected,
    drafted,
)
from recco.distributed.tasks import Task, fetch, keep, later, worker_count
from recco.distributed.users import refuse_two_spellings
from recco.errors import NoRatings
from recco.io.logs import LOG, log_batches, read_ratings, refuse_headless_parts
from recco.ratings.intake import Collector, Intake, Rules
from recco.ratings.roles import ROLES, find_log
from recco.ratings.scale import as_scale


def read_shards(source: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `ShardedLog`."""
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
    return {
        "shards": shards,
        "outlines": outlines,
        "item_ids": item_ids,
        "has_integer_users": integer_users,
        "declared_scale": as_scale(rules.get("scale")),
        "intake": intake,
        "outer_times": outer_times,
    }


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
