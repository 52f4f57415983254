"""Predictions for the caller's pairs."""

from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Floats
from recco.compute.query import Query
from recco.ratings import Ratings
from recco.serving.contract import Model, State
from recco.serving.pairs import Pairs, as_pairs, locate_pairs, warn_of_pairs

INTERVAL = (0.1, 0.9)
"""The quantiles that are `low` and `high`: an 80% predictive interval."""


def locate(state: State, X: Any, *, warns: bool = True) -> Query:
    """The positions and times of some pairs."""
    pairs = as_pairs(X, timed=state.now is not None)
    users, items = locate_pairs(state.users.ids, state.items.ids, pairs)
    if (users == UNKNOWN).any():
        state.refuse_unknown_users()
    if warns:
        for noun, known, given, found in (
            ("user", state.users.ids, pairs.user_ids, users),
            ("item", state.items.ids, pairs.item_ids, items),
        ):
            warn_of_pairs(noun, int((found == UNKNOWN).sum()), len(found), known, given)
    return state.query(users, items, None if state.now is None else pairs.days)


def expected_ratings(model: Model, query: Query) -> Floats:
    return model.state.scale.clip(model.score_at(query)) if len(query) else np.empty(0)


def prediction_frame(model: Model, X: Any, *, warns: bool = True) -> pd.DataFrame:
    pairs: Pairs | Ratings = as_pairs(X, timed=model.state.now is not None)
    query = locate(model.state, pairs, warns=warns)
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
