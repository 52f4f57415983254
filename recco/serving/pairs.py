"""Ids and (user, item) pairs, from whatever the caller holds to positions in a model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Ints
from recco.errors import ReccoError, warn
from recco.ratings import Ids, Ratings
from recco.ratings.frames import pair_columns, time_column


@dataclass(frozen=True, eq=False)
class Pairs:
    """The distinct ids of some pairs, and each pair's positions among them."""

    user_ids: Ids
    item_ids: Ids
    users: Ints
    items: Ints


def is_on_dask(table: Any) -> bool:
    """Whether this is a Dask frame, or a `ShardedLog` that was read from one."""
    return hasattr(table, "__dask_graph__") or (
        hasattr(table, "shards") and not hasattr(table, "columns")
    )


def as_pairs(pairs: Any) -> Pairs | Ratings:
    """Read a pandas, Polars or Arrow frame, an array or a list of (user, item)."""
    if isinstance(pairs, Pairs | Ratings):
        return pairs
    _refuse_dask(pairs)
    is_empty_list = isinstance(pairs, list) and not pairs
    user_column, item_column = ([], []) if is_empty_list else pair_columns(pairs)
    user_ids, users = encode(user_column, "user")
    item_ids, items = encode(item_column, "item")
    return Pairs(user_ids, item_ids, users, items)


def as_ratings(X: Any, y: Any = None, sample_weight: Any = None) -> Ratings:
    """Read `Ratings`, a frame of ratings, or pairs `X` with their ratings `y`."""
    _refuse_dask(X)
    if y is not None:
        if isinstance(X, Ratings):
            raise ReccoError("Ratings hold their own values: leave y out.")
        X = list(X) if isinstance(X, Iterator) else X  # it is read twice
        return Ratings.from_arrays(*pair_columns(X), y, weights=sample_weight, times=time_column(X))
    if sample_weight is not None:
        raise ReccoError(
            "sample_weight goes with pairs X and ratings y. "
            "Ratings and frames of ratings carry weights of their own."
        )
    if isinstance(X, Mapping) and not all(map(_is_column, X.values())):
        raise ReccoError(
            "A dict of ratings holds columns, such as "
            '{"user": ["zoe"], "item": ["50"], "rating": [5]}. A list of (user, item, rating) '
            "will do too."
        )
    return X if isinstance(X, Ratings) else Ratings.from_frame(X)


def as_history(history: Any, users: Any = None) -> Ratings:
    """Read newcomers' ratings: what `as_ratings` reads, {item: rating} or {user: {item: rating}}.

    {item: rating} belongs to the first of `users`, or else to a newcomer called "you".
    """
    if not (isinstance(history, Mapping) and history) or any(map(_is_column, history.values())):
        return as_ratings(history)
    if not all(isinstance(own, Mapping) for own in history.values()):
        ids, positions = encode("you" if users is None else users, "user")
        history = {ids.labels[positions[0]] if len(ids) else "you": history}
    rows = [(user, *rated) for user, own in history.items() for rated in own.items()]
    return Ratings.from_arrays(*([row[place] for row in rows] for place in range(3)))


def is_many(value: Any) -> bool:
    """Whether this is a collection, and not one id or value."""
    return np.iterable(value) and not isinstance(value, str | bytes)


def _is_column(value: Any) -> bool:
    return is_many(value) and not isinstance(value, Mapping)


def _refuse_dask(table: Any) -> None:
    if is_on_dask(table):
        raise ReccoError(
            "This would gather the whole Dask frame here: call .compute() on it if it is small. "
            "Otherwise pass it alone to fit, or use the functions of recco.interop.dask."
        )


def encode(values: Any, noun: str) -> tuple[Ids, Ints]:
    """`Ids.encode` for one id or many, none of them blank."""
    if not is_many(values):
        values = [values]
    elif isinstance(values, Ids):
        values = values.labels
    elif getattr(values, "ndim", 1) != 1:
        raise ReccoError(f"Give the {noun} ids as a list or a single column, not a table.")
    elif not isinstance(values, np.ndarray | pd.Series | pd.Index):
        values = values.to_pylist() if hasattr(values, "to_pylist") else list(values)
    if pd.api.types.infer_dtype(values) == "boolean" and len(values):
        raise ReccoError(
            f"Give {noun} ids, not True and False. To use a mask, pick out the ids first, as in "
            f'table.loc[mask, "{noun}"], or mask.index[mask] if the ids are its index.'
        )
    ids, positions = Ids.encode(values)
    if len(blank := np.flatnonzero(positions == UNKNOWN)):
        raise ReccoError(
            f"The {noun} id at position {blank[0]:,} is blank. Fill it in, or leave it out."
        )
    return ids, positions


def locate_pairs(user_ids: Ids, item_ids: Ids, pairs: Pairs | Ratings) -> tuple[Ints, Ints]:
    """The positions of `pairs` among a model's ids, or UNKNOWN."""
    return (
        user_ids.locate(pairs.user_ids, "user")[pairs.users],
        item_ids.locate(pairs.item_ids, "item")[pairs.items],
    )


def warn_of_pairs(noun: str, n_unknown: int, n_pairs: int, known: Ids, given: Ids) -> None:
    """Say how many pairs have an unknown user (or item), if any has."""
    if n_unknown:
        warn(
            f"{n_unknown:,} of {n_pairs:,} pairs have an unknown {noun}. Their predictions use "
            "whatever half is known."
            + (spellings(known, given, noun) if n_unknown == n_pairs else "")
        )


def distinct_ids(known: Ids, values: Any, noun: str) -> tuple[Ids, Ints]:
    """The distinct ids of `values` in their order, and their positions in `known`. None is all."""
    if values is None:
        return known, np.arange(len(known), dtype=np.int32)
    given, positions = encode(values, noun)
    distinct = pd.unique(positions)
    return given.take(distinct), known.locate(given, noun)[distinct]


def locate_one(known: Ids, value: Any, noun: str) -> tuple[str | int, Ints]:
    """One id, and an array that holds its position."""
    ids, positions = distinct_ids(known, [value] if value is None else value, noun)
    if len(ids) != 1:
        raise ReccoError(f"Give one {noun} id, not {len(ids):,}.")
    return ids.labels.tolist()[0], positions


def spellings(known: Ids, given: Ids, noun: str) -> str:
    """A sentence to append when nothing matched, which usually means another kind of id."""
    return f" The model's {noun} ids look like {known.sample()}; these like {given.sample()}."
