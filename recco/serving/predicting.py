"""Predictions for the caller's pairs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Floats
from recco.compute.query import Query
from recco.errors import ReccoError
from recco.ratings import Ratings
from recco.ratings.queries import other_kind_of_times, query_days, refuse_header
from recco.serving.contract import Model, State
from recco.serving.pairs import Pairs, as_pairs, locate_pairs, warn_of_pairs

INTERVAL = (0.1, 0.9)
"""The quantiles that are `low` and `high`: an 80% predictive interval."""


def locate(state: State, X: Any) -> Query:
    """The positions and times of some pairs, with a warning of unknown ids."""
    X = _rereadable(X)
    return _located(state, X, as_pairs(X), warns=True)


def _located(state: State, X: Any, pairs: Pairs | Ratings, *, warns: bool) -> Query:
    refuse_header(X, state.users.ids, state.items.ids)
    users, items = locate_pairs(state.users.ids, state.items.ids, pairs)
    if (users == UNKNOWN).any():
        state.refuse_unknown_users()
    if warns:
        for noun, known, given, found in (
            ("user", state.users.ids, pairs.user_ids, users),
            ("item", state.items.ids, pairs.item_ids, items),
        ):
            warn_of_pairs(noun, int((found == UNKNOWN).sum()), len(found), known, given)
    if state.now is None or not len(users):
        return state.query(users, items)
    if not isinstance(X, Ratings):
        return state.query(users, items, query_days(X, state.has_dates))
    if X.times is not None and X.has_dates != state.has_dates:
        raise ReccoError(
            f"This model cannot use these times. {other_kind_of_times(state.has_dates)} "
            "Leave them out to predict at the end of the log."
        )
    return state.query(users, items, X.days)


def expected_ratings(model: Model, query: Query) -> Floats:
    return model.state.scale.clip(model.score_at(query)) if len(query) else np.empty(0)


def prediction_frame(model: Model, X: Any, *, warns: bool = True) -> pd.DataFrame:
    X = _rereadable(X)
    pairs = as_pairs(X)
    query = _located(model.state, X, pairs, warns=warns)
    prediction = expected_ratings(model, query)
    quantiles = model.quantiles(query, (0.5, *INTERVAL)) if len(query) else None
    if quantiles is None:
        on_scale, low, high = model.state.scale.snap(prediction), np.nan, np.nan
    else:
        on_scale, low, high = quantiles.T
    known = np.array(["neither", "item", "user", "both"], dtype=object)
    return pd.DataFrame(
        {
            "user": pairs.user_ids.labels[pairs.users],
            "item": pairs.item_ids.labels[pairs.items],
            "prediction": prediction,
            "on_scale": on_scale,
            "low": low,
            "high": high,
            "known": known[2 * (query.users != UNKNOWN) + (query.items != UNKNOWN)],
        },
        index=X.index if isinstance(X, pd.DataFrame) else None,
    )


def _rereadable(X: Any) -> Any:
    """Ids and times are read in turn, which would exhaust an iterator such as `zip`."""
    return list(X) if isinstance(X, Iterator) else X
