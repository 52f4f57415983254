"""Why a model predicts what it does, found by asking the model itself.

The parts come from hiding the user, the item or both. The evidence comes from hiding the user's
ratings one at a time. So both are true of any predictor, whatever is inside it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.triples import Triples
from recco.errors import check_count
from recco.ratings import Ids, Ratings
from recco.serving.contract import Model
from recco.serving.pairs import locate_one
from recco.serving.predicting import locate
from recco.serving.similarity import similarities
from recco.serving.updating import absorb

MAX_TRIALS = 100
"""The most ratings that are tried. Each trial refits the user, so the cost is this many refits."""


@dataclass(frozen=True, eq=False)
class Explanation:
    user: str
    item: str
    prediction: float
    parts: dict[str, float]
    """They add up to `prediction`. `overall`: the prediction for an unknown user and item. `user`
    and `item`: what knowing that one alone adds. `taste`: what knowing both adds to those.
    `clipping`: what keeps the sum within the scale."""
    evidence: pd.DataFrame
    """Columns item, rating and influence: the user's ratings of other items, the most influential
    first. The influence is how much higher the score is with that rating than without it."""
    rating: float | None
    """The user's own rating of the item, if there is one."""


def explain(model: Model, user: Any, item: Any, n: int) -> Explanation:
    check_count("n", n, 0, MAX_TRIALS)
    history = model.state.ratings().triples
    user = locate_one(model.state.users.ids, user, "user")[0]
    item = locate_one(model.state.items.ids, item, "item")[0]
    query = locate(model.state, [(user, item)])
    users, items = query.users, query.items

    neither, user_alone, item_alone, both = model.score(
        np.array([UNKNOWN, users[0], UNKNOWN, users[0]], np.int32),
        np.array([UNKNOWN, UNKNOWN, items[0], items[0]], np.int32),
    ).tolist()
    prediction = float(model.state.scale.clip(np.asarray(both)))
    parts = {
        "overall": neither,
        "user": user_alone - neither,
        "item": item_alone - neither,
        "taste": (both - item_alone) - (user_alone - neither),
        "clipping": prediction - both,
    }

    rated = history.take_rows(users[users != UNKNOWN])
    own = rated.values[rated.columns == items[0]]
    rated = rated.select(rated.columns < model.state.items.n_fitted)
    trials = _worth_trying(model, rated, items[0])
    influences = _influences(model, rated, trials, items[0])
    best = np.argsort(-np.abs(influences), kind="stable")[:n]
    evidence = pd.DataFrame(
        {
            "item": model.state.items.ids.texts[rated.columns[trials[best]]],
            "rating": rated.values[trials[best]],
            "influence": influences[best],
        }
    )
    return Explanation(user, item, prediction, parts, evidence, float(own[0]) if len(own) else None)


def _worth_trying(model: Model, rated: Triples, item: int) -> Ints:
    """The user's other ratings; of very many, the surprising ones of items like this one."""
    cells = np.flatnonzero(rated.columns != item)
    if len(cells) <= MAX_TRIALS:
        return cells
    others = rated.columns[cells]
    surprise = rated.values[cells] - model.score(np.full_like(others, UNKNOWN), others)
    promise = surprise - surprise.mean()
    if item != UNKNOWN:
        promise *= similarities(model, item)[others]
    return cells[np.argsort(-np.abs(promise), kind="stable")[:MAX_TRIALS]]


def _influences(model: Model, rated: Triples, trials: Ints, item: int) -> Floats:
    """Add copies of the user, each lacking one rating, and compare them with a complete copy."""
    if len(trials) == 0:
        return np.empty(0)
    kept = np.tile(rated.columns != item, (len(trials) + 1, 1))
    kept[np.arange(len(trials)), trials] = False
    rows, cells = np.nonzero(kept)
    copies = np.arange(len(kept), dtype=np.int32) + len(model.state.users.ids)
    names = (f" {position}" for position in copies)  # no real id starts with a space
    ratings = Ratings(
        Ids([*model.state.users.ids, *names]),
        model.state.items.ids,
        copies[rows],
        rated.columns[cells],
        rated.values[cells],
        None if rated.weights is None else rated.weights[cells],
    )
    scores = absorb(model, ratings).score(copies, np.full_like(copies, item))
    return scores[-1] - scores[:-1]
