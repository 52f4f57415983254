"""Predictions, made on Dask's workers from a copy of the model."""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from recco.distributed.delivery import Delivery, Send
from recco.distributed.pieces import Piece, file_pieces, frame_pieces
from recco.distributed.tasks import Task, fetch, keep, later
from recco.errors import ReccoError, check_choice
from recco.formats.table import Dialect
from recco.io.logs import PAIRS, pair_batches, refuse_headless_parts
from recco.ratings import Ids
from recco.ratings.buffers import Places
from recco.ratings.queries import query_days, query_frame, warn_of_unreadable
from recco.ratings.roles import Roles, find_query
from recco.ratings.times import TimeBuffer, TimeClues
from recco.serving.contract import Model
from recco.serving.pairs import warn_of_pairs
from recco.serving.predicting import prediction_frame
from recco.tables.cells import Batch

NOUNS = ("user", "item")
OPTIONS = ("user_column", "item_column", "time_column", "dates", *Dialect.__annotations__)
NO_TIMES = TimeClues()
"""A piece that is given these leaves its times out."""


class _Result(NamedTuple):
    frame: pd.DataFrame | None
    """None if the worker wrote it."""
    n_pairs: int
    n_unknown: dict[str, int]
    examples: pd.DataFrame
    """A few pairs, to show how ids are spelt if none is known."""
    layout: list[dict[str, Any]]


def predictions(
    model: Model, pairs: Any, options: dict[str, Any], delivery: Delivery
) -> Iterator[pd.DataFrame]:
    """`predict_frame` of each piece, in order. Unknown ids are counted once, at the end."""
    state, dates, pieces = model.state, options.get("dates"), _pieces(pairs, options)
    clues = NO_TIMES if state.now is None else _time_clues(pieces, dates, state.has_dates)
    (kept,) = keep([later(partial(copy.copy, model))])
    predict = partial(_predict, dates, clues, delivery.send)
    tasks = [later(partial(predict, number), kept, piece) for number, piece in enumerate(pieces)]
    n_pairs, n_unknown, first = 0, Counter[str](), None
    for result in filter(None, delivery.run(tasks)):
        n_pairs, first = n_pairs + result.n_pairs, first or result
        refuse_headless_parts(first.layout + result.layout)
        n_unknown.update(result.n_unknown)
        if result.frame is not None:
            yield result.frame
    if first is None:
        raise ReccoError("The input holds no pairs.")
    for noun, known in zip(NOUNS, (state.users.ids, state.items.ids), strict=True):
        warn_of_pairs(noun, n_unknown[noun], n_pairs, known, Ids.encode(first.examples[noun])[0])


def _pieces(pairs: Any, options: dict[str, Any]) -> list[Task]:
    for name in options:
        check_choice("An option", name, OPTIONS)
    chosen = {role: options.get(f"{role}_column") for role in (*NOUNS, "time")}
    if hasattr(pairs, "to_delayed"):
        return frame_pieces(pairs, lambda columns, origin: find_query(columns, chosen, origin))
    read = partial(pair_batches, chosen=chosen, header=options.get("header"))
    return file_pieces(pairs, PAIRS, options, read)


def _time_clues(pieces: Sequence[Task], dates: str | None, has_dates: bool) -> TimeClues:
    """How all pieces are to read their times, from a pass over them.

    A stand-in for the pairs is read here, so that times are refused as on one machine.
    """
    found = [later(partial(_clues_of, dates), piece) for piece in pieces]
    (clues,) = fetch([later(partial(reduce, TimeClues.followed_by), found)])
    times = pa.array(np.append(clues.span, np.datetime64("NaT", "us")), from_pandas=True)
    lines = np.arange(len(times))
    batch = Batch([pa.array(lines), pa.array(lines), times], lines)
    roles = Roles({role: role for role in (*NOUNS, "time")})
    query_days(query_frame([(batch, roles)], time_clues=clues), has_dates)
    warn_of_unreadable(clues.n_unreadable, clues.unreadable)
    return clues


def _clues_of(dates: str | None, piece: Piece) -> TimeClues:
    times = TimeBuffer(places := Places(), dates)
    for batch, roles in piece.batches:
        places.add(roles.origin, batch.lines)
        times.add(batch, roles)
    return times.clues


def _predict(
    dates: str | None, clues: TimeClues, send: Send, number: int, model: Model, piece: Piece
) -> _Result | None:
    if not len(piece):
        return None
    pairs = query_frame(piece.batches, dates, keeps_integers=not piece.facts, time_clues=clues)
    pairs.attrs["files"] = [piece.facts] if piece.facts else []
    frame = prediction_frame(model, pairs, warns=False)
    n_unknown = {noun: int((~frame["known"].isin(["both", noun])).sum()) for noun in NOUNS}
    examples = pd.DataFrame({noun: frame[noun].head(3).tolist() for noun in NOUNS})
    return _Result(send(number, frame), len(frame), n_unknown, examples, piece.layout)
