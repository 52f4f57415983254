"""Predictions and lists, made on Dask's workers from a copy of the model."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from recco.bregman.data.matrices import TripleCells
from recco.bregman.tuning import sample_rows
from recco.choice.fitting import MAX_CELLS
from recco.compute.arrays import Ints
from recco.compute.triples import Triples
from recco.distributed.log import ShardedLog
from recco.distributed.pieces import Piece, file_pieces, frame_pieces
from recco.distributed.tasks import in_turn, keep, later, worker_count
from recco.errors import ReccoError
from recco.io.logs import PAIRS, pair_batches
from recco.ratings import Ids, Ratings
from recco.ratings.log import DAY
from recco.ratings.queries import query_frame
from recco.ratings.roles import find_query
from recco.ratings.times import TIME
from recco.serving.choices import Choices, choices_of
from recco.serving.contract import ListModel, Model, State
from recco.serving.history import fitted_part, refuse_another_log
from recco.serving.pairs import warn_of_pairs
from recco.serving.predicting import prediction_frame
from recco.serving.recommending import Recommender

USERS_PER_TASK = 100_000


class Predictor(Protocol):
    """Any of recco's predictors, which lie in a layer above this one."""

    @property
    def served_(self) -> Model: ...


def predict(model: Predictor, pairs: Any, **options: Any) -> Iterator[pd.DataFrame]:
    """`predict_frame` of each partition, in order. Unknown ids are counted once, at the end."""
    check_is_fitted(model)
    state = model.served_.state
    chosen = {role: options.get(f"{role}_column") for role in ("user", "item", "time")}
    if hasattr(pairs, "to_delayed"):
        pieces = frame_pieces(pairs, lambda columns, origin: find_query(columns, chosen, origin))
    else:
        read = partial(pair_batches, chosen=chosen, header=options.get("header"))
        pieces = file_pieces(pairs, PAIRS, options, read)
    (kept,) = keep([later(partial(copy.copy, model.served_))])
    tasks = [later(partial(_predict, options.get("dates")), kept, piece) for piece in pieces]
    n_pairs, n_unknown, first = 0, {"user": 0, "item": 0}, None
    for frame in in_turn(tasks):
        if frame is None:
            continue
        n_pairs, first = n_pairs + len(frame), frame if first is None else first
        for noun in n_unknown:
            n_unknown[noun] += int((~frame["known"].isin(["both", noun])).sum())
        yield frame
    if first is None:
        raise ReccoError("The input holds no pairs.")
    for noun, known in (("user", state.users.ids), ("item", state.items.ids)):
        warn_of_pairs(noun, n_unknown[noun], n_pairs, known, Ids.encode(first[noun])[0])


def recommend_all(
    model: Predictor,
    ratings: Any = None,
    n: int = 10,
    *,
    rank_by: str = "merit",
    **filters: Any,
) -> Iterator[pd.DataFrame]:
    """Every user's list, in pieces. The options are those of `Predictor.recommend`.

    Seen items come from the model's own history or, if it has none, from `ratings`, its log.
    """
    check_is_fitted(model)
    state = model.served_.state
    state.refuse_unknown_users()
    # Made here, because nobody would see a worker's warning of unknown items.
    lister = Recommender(model.served_, n, rank_by=rank_by, **filters)
    log = None if ratings is None else ShardedLog.read(ratings, keeps_times=True)
    if log is not None:
        refuse_another_log(log.user_ids, log.item_ids, state)
    if log is None or state.history is not None:
        (kept,) = keep([later(lister.prepared)])
        names = state.users.ids.labels
        n_tasks = min(max(worker_count(), len(names) // USERS_PER_TASK), len(names))
        parts = np.array_split(names, n_tasks)
        yield from in_turn([later(partial(_lists, part), kept) for part in parts])
        return

    users = state.users.ids.locate(log.user_ids, "user")
    items = state.items.ids.locate(log.item_ids, "item")
    choices = None
    if rank_by == "merit":
        rows = sample_rows(log.cells.counts, MAX_CELLS, np.random.default_rng(0))
        choices = log.cells.on_rows(rows, partial(_choices, state, users[rows], items))
    (kept,) = keep([later(partial(tuple, [lister, choices]))])
    ids = state.users.ids, state.items.ids
    yield from in_turn(
        [
            later(partial(_lists_of_shard, ids, users[span], items), kept, shard)
            for span, shard in zip(log.cells.spans, log.shards, strict=True)
        ]
    )


def _predict(dates: str | None, model: Model, piece: Piece) -> pd.DataFrame | None:
    if (pairs := query_frame(piece.batches, dates, keeps_integers=not piece.facts)).empty:
        return None
    pairs.attrs["files"] = [piece.facts] if piece.facts else []
    return prediction_frame(model, pairs, warns=False)


def _as_history(ids: tuple[Ids, Ids], users: Ints, items: Ints, cells: Triples) -> Ratings:
    """`cells`, whose rows and columns are `users` and `items`, under a model's positions."""
    times = None if cells.times is None else (cells.times * DAY).round().astype(TIME)
    return Ratings(
        *ids, users[cells.rows], items[cells.columns], cells.values, cells.weights, times
    )


def _choices(state: State, users: Ints, items: Ints, sample: Triples) -> Choices:
    """The model's own choice model or, if it has none, one learnt from `sample`."""
    history = _as_history((state.users.ids, state.items.ids), users, items, sample)
    lists = ListModel(fitted_part(history, state.users, state.items), state.lists.record)
    return choices_of(replace(state, history=history, lists=lists))


def _lists_of_shard(
    ids: tuple[Ids, Ids],
    users: Ints,
    items: Ints,
    kept: tuple[Recommender, Choices | None],
    shard: TripleCells,
) -> pd.DataFrame:
    lister, choices = kept
    history = _as_history(ids, users, items, shard.triples).timed_triples
    return _lists(ids[0].labels[users], lister.reading(history, choices))


def _lists(users: Any, lister: Recommender) -> pd.DataFrame:
    return pd.concat(lister.frames(users), ignore_index=True)
