"""Why a model predicts what it does, found by asking the model itself.

The parts come from hiding the user, the item or both. The evidence comes from hiding the user's
ratings one at a time. So both are true of any predictor, whatever is inside it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.query import Query
from recco.errors import ReccoError, check_count
from recco.ratings import Ids, Ratings
from recco.ratings.queries import query_days
from recco.serving.contract import Model
from recco.serving.folding import absorb
from recco.serving.history import selected
from recco.serving.pairs import locate_one
from recco.serving.predicting import expected_ratings, locate
from recco.serving.similarity import similarities

MAX_TRIALS = 100
"""The most ratings that are tried. Each trial refits the user, so the cost is this many refits."""


@dataclass(frozen=True, eq=False)
class Explanation:
    """What `Predictor.explain` returns.

    Attributes
    ----------
    user, item : str or int
        The pair.
    prediction : float
        Its expected rating.
    parts : dict of str to float
        They add up to `prediction`. "overall" is the prediction for an unknown user and item.
        "user" and "item" are what knowing that one alone adds, and "taste" is what knowing both
        adds to those. "clipping" keeps the sum within the scale. A model that uses them adds
        "time", and takes parts such as "item.genres" out of "user", "item" and "taste".
    evidence : DataFrame
        Columns item, rating and influence: the user's ratings of other items, the most influential
        first. The influence is how much higher the score is with that rating than without it.
    rating : float or None
        The user's own rating of the item, if there is one.
    """

    user: str | int
    item: str | int
    prediction: float
    parts: dict[str, float]
    evidence: pd.DataFrame
    rating: float | None

    def __repr__(self) -> str:
        parts = [f"{name} {value:+z.2f}" for name, value in self.parts.items() if round(value, 2)]
        return (
            f"<Explanation of user {self.user!r}, item {self.item!r}: "
            f"{self.prediction:.2f} from {', '.join(parts) or 'nothing'}>"
        )


def explain(model: Model, user: Any, item: Any, n: int, time: Any = None) -> Explanation:
    check_count("n", n, 0, MAX_TRIALS)
    state = model.state
    history = state.ratings()
    user = locate_one(state.users.ids, user, "user")[0]
    item = locate_one(state.items.ids, item, "item")[0]
    pair = {"user": [user], "item": [item]}
    query = locate(state, pair)
    if time is not None and state.now is not None:
        if (days := query_days(pair | {"time": [time]}, state.has_dates)) is None:
            raise ReccoError(f"Cannot use {time!r} as a time. Write it as the log's times are.")
        query = state.query(query.users, query.items, days)
    parts = _parts(model, query)
    prediction = float(expected_ratings(model, query)[0])
    parts["clipping"] = prediction - float(model.score_at(query)[0])

    rated = selected(history, history.users == query.users[0])
    own = rated.values[rated.items == query.items[0]]
    rated = selected(rated, np.argsort(rated.items))
    rated = selected(rated, (rated.items < state.items.n_fitted) & (rated.items != query.items[0]))
    trials = _worth_trying(model, rated, query.items[0])
    influences = _influences(model, rated, trials, query)
    best = np.argsort(-np.abs(influences), kind="stable")[:n]
    evidence = pd.DataFrame(
        {
            "item": state.items.ids.labels[rated.items[trials[best]]],
            "rating": rated.values[trials[best]],
            "influence": influences[best],
        }
    )
    return Explanation(user, item, prediction, parts, evidence, float(own[0]) if len(own) else None)


def _parts(model: Model, query: Query) -> dict[str, float]:
    """Parts that add up to the unclipped score of one pair."""
    user, item = int(query.users[0]), int(query.items[0])
    pairs = [(UNKNOWN, UNKNOWN), (user, UNKNOWN), (UNKNOWN, item), (user, item)]
    users, items = np.array(pairs, np.int32).T.copy()
    scores = model.score_without_time(users, items).astype(np.float64)
    effects = [model.attribute_effects(*pair) for pair in pairs]
    neither, user_alone, item_alone, both = (
        score - sum(own.values()) for score, own in zip(scores.tolist(), effects, strict=True)
    )
    parts = {
        "overall": neither,
        "user": user_alone - neither,
        "item": item_alone - neither,
        "taste": (both - item_alone) - (user_alone - neither),
    }
    parts |= {name: float(effect) for name, effect in effects[-1].items()}
    timeless = model.score_without_time(query.users, query.items)[0]
    if drift := float(model.score_at(query)[0] - timeless):
        parts["time"] = drift
    return parts


def _worth_trying(model: Model, rated: Ratings, item: int) -> Ints:
    """The user's ratings; of very many, the surprising ones of items like this one."""
    if len(rated) <= MAX_TRIALS:
        return np.arange(len(rated))
    surprise = rated.values - model.score(np.full_like(rated.items, UNKNOWN), rated.items)
    promise = surprise - surprise.mean()
    if item != UNKNOWN:
        promise *= similarities(model, item)[rated.items]
    return np.argsort(-np.abs(promise), kind="stable")[:MAX_TRIALS]


def _influences(model: Model, rated: Ratings, trials: Ints, query: Query) -> Floats:
    """Add copies of the user, each lacking one rating, and compare them with a complete copy."""
    if len(trials) == 0:
        return np.empty(0)
    kept = np.ones((len(trials) + 1, len(rated)), bool)
    kept[np.arange(len(trials)), trials] = False
    rows, cells = np.nonzero(kept)
    users = model.state.users
    copies = np.arange(len(kept), dtype=np.int32) + len(users.ids)
    names = Ids(f" {position}" for position in copies)  # no real id starts with a space
    if (table := users.attributes) is not None:
        own = table.rows_of(users.ids.texts[query.users]).repeat(len(copies))
        twins = replace(table, ids=names, columns={n: table.cells(n, own) for n in table.columns})
        model = model.changed(users=replace(users, attributes=table.updated(twins)))
    ratings = replace(
        selected(rated, cells), user_ids=Ids([*users.ids, *names]), users=copies[rows]
    )
    scores = absorb(model, ratings).score_at(replace(query[np.zeros_like(copies)], users=copies))
    return scores[-1] - scores[:-1]
