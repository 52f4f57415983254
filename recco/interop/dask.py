"""Fit, predict and recommend on Dask, for logs that are larger than one machine.

Each function takes a Dask frame, or paths with the options of recco's readers. Work goes to the
current Dask client if there is one; `connect` makes one.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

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
from recco.distributed.tasks import connect, in_turn, keep, later, worker_count
from recco.errors import ReccoError
from recco.io.logs import PAIRS, pair_batches
from recco.predictors.base import Predictor
from recco.predictors.bregman import BregmanPredictor
from recco.ratings import Ids, Ratings
from recco.ratings.queries import query_frame
from recco.ratings.roles import find_query
from recco.serving.choices import Choices, choices_of
from recco.serving.contract import ListModel, State
from recco.serving.history import fitted_part, refuse_another_log
from recco.serving.pairs import warn_of_pairs
from recco.serving.predicting import prediction_frame
from recco.serving.recommending import Recommender

__all__ = ["ShardedLog", "check_fittable", "connect", "fit", "predict", "recommend_all"]

USERS_PER_TASK = 100_000


def check_fittable(model: Predictor[Any]) -> BregmanPredictor:
    if not isinstance(model, BregmanPredictor):
        raise ReccoError(
            f"Only bregman and its presets can be fitted on Dask, not {type(model).__name__}. "
            "Choose one of those (-m bregman), or fit on one machine."
        )
    return model


def fit(model: Predictor[Any], ratings: Any, **options: Any) -> BregmanPredictor:
    """Fit a `BregmanPredictor` while the ratings stay on the workers. It keeps no history."""
    return check_fittable(model).fit(_as_log(ratings, options))


def predict(model: Predictor[Any], pairs: Any, **options: Any) -> Iterator[pd.DataFrame]:
    """`predict_frame` of each partition, in order. Unknown ids are counted once, at the end."""
    check_is_fitted(model)
    chosen = {role: options.get(f"{role}_column") for role in ("user", "item", "time")}
    if hasattr(pairs, "to_delayed"):
        pieces = frame_pieces(pairs, lambda columns, origin: find_query(columns, chosen, origin))
    else:
        read = partial(pair_batches, chosen=chosen, header=options.get("header"))
        pieces = file_pieces(pairs, PAIRS, options, read)
    (kept,) = keep([later(partial(copy.copy, model))])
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
    for noun, known in (("user", model.user_ids_), ("item", model.item_ids_)):
        warn_of_pairs(noun, n_unknown[noun], n_pairs, known, Ids(first[noun].unique()))


def recommend_all(
    model: Predictor[Any],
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
    model.state_.refuse_unknown_users()
    # Made here, because nobody would see a worker's warning of unknown items.
    lister = Recommender(model.served_, n, rank_by=rank_by, **filters)
    log = None if ratings is None else _as_log(ratings, {})
    if log is not None:
        refuse_another_log(log.user_ids, log.item_ids, model.state_)
    if log is None or model.history_ is not None:
        (kept,) = keep([later(lister.prepared)])
        names = model.user_ids_.labels
        n_tasks = min(max(worker_count(), len(names) // USERS_PER_TASK), len(names))
        parts = np.array_split(names, n_tasks)
        yield from in_turn([later(partial(_lists, part), kept) for part in parts])
        return

    users = model.user_ids_.locate(log.user_ids, "user")
    items = model.item_ids_.locate(log.item_ids, "item")
    choices = None
    if rank_by == "merit":
        rows = sample_rows(log.cells.counts, MAX_CELLS, np.random.default_rng(0))
        choices = log.cells.on_rows(rows, partial(_choices, model.state_, users[rows], items))
    (kept,) = keep([later(partial(tuple, [lister, choices]))])
    ids = model.user_ids_, model.item_ids_
    yield from in_turn(
        [
            later(partial(_lists_of_shard, ids, users[span], items), kept, shard)
            for span, shard in zip(log.cells.spans, log.shards, strict=True)
        ]
    )


def _as_log(ratings: Any, options: dict[str, Any]) -> ShardedLog:
    return ratings if isinstance(ratings, ShardedLog) else ShardedLog.read(ratings, **options)


def _predict(dates: str | None, model: Predictor[Any], piece: Piece) -> pd.DataFrame | None:
    if (pairs := query_frame(piece.batches, dates, keeps_integers=not piece.facts)).empty:
        return None
    pairs.attrs["files"] = [piece.facts] if piece.facts else []
    return prediction_frame(model.served_, pairs, warns=False)


def _as_history(ids: tuple[Ids, Ids], users: Ints, items: Ints, cells: Triples) -> Ratings:
    """`cells`, whose rows and columns are `users` and `items`, under a model's positions."""
    return Ratings(*ids, users[cells.rows], items[cells.columns], cells.values, cells.weights)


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
    history = _as_history(ids, users, items, shard.triples).triples
    return _lists(ids[0].labels[users], lister.reading(history, choices))


def _lists(users: Any, lister: Recommender) -> pd.DataFrame:
    return pd.concat(lister.frames(users), ignore_index=True)
