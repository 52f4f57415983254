"""Fixtures of the suite that every model in the registry must pass."""

from functools import cache
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from recco import Ratings
from recco.predictors.registry import MODELS, make_predictor

QUICK = {
    "layered": {"effort": 0.3},
    "deepcc": {"max_steps": 100},
    "blend": {"effort": 0.2, "max_steps": 40},
}
"""Options that shorten a slow model's fit, and still learn the planted log."""

HASTY = {
    "layered": {"effort": 0.05},
    "bregman": {"n_user_clusters": 3, "n_item_clusters": 3},
    "deepcc": {"max_steps": 3},
    "blend": {"effort": 0.05, "max_steps": 3},
}
"""Shorter still, for laws that hold however badly a model fits."""

USABLE = [name for name in MODELS if find_spec("torch") or name not in ("deepcc", "blend")]
USABLE.remove("mean")  # it learns nothing of any user or item, and has its own tests


@pytest.fixture(scope="session", params=USABLE)
def name(request):
    return request.param


@pytest.fixture(scope="session")
def make(name):
    """Make an unfitted, hasty model of the kind under test."""
    return lambda: make_predictor(name).set_params(**HASTY.get(name, {}))


@pytest.fixture(scope="session")
def planted():
    """80 users and 30 items, as (ratings, held out), on five stars.

    Even users love even items and hate odd ones; odd users the reverse. Item 0 is a hit with all.
    """
    rng = np.random.default_rng(0)
    users, items = np.divmod(np.arange(80 * 30), 30)
    expected = np.where((users % 2 == items % 2) | (items == 0), 4.4, 1.6)
    stars = np.clip(np.round(expected + rng.normal(0, 0.5, len(users))), 1, 5)
    cells = pd.DataFrame({"user": users.astype(str), "item": items.astype(str), "rating": stars})
    seen = rng.random(len(cells)) < 0.6
    return cells[seen].reset_index(drop=True), cells[~seen].reset_index(drop=True)


@pytest.fixture(scope="session")
def log(planted):
    return planted[0]


@pytest.fixture(scope="session")
def held_out(planted):
    return planted[1]


@pytest.fixture(scope="session")
def fitted(log):
    """Each model by name, fitted once to the planted log. Tests must not change them."""
    return cache(lambda name: make_predictor(name).set_params(**QUICK.get(name, {})).fit(log))


@pytest.fixture(scope="session")
def model(fitted, name):
    return fitted(name)


@pytest.fixture(scope="session")
def every_model(fitted):
    return {name: fitted(name) for name in USABLE}


@pytest.fixture(scope="session")
def plain(make, log, held_out):
    """What a hasty model of the planted log predicts for the held-out pairs."""
    return make().fit(log).predict(held_out)


@pytest.fixture(scope="session")
def fit(make):
    """Fit the model under test to some (user, item, rating) rows."""
    return cache(lambda *rows: make().fit(pd.DataFrame(rows, columns=["user", "item", "rating"])))


@pytest.fixture
def needs_taste(name):
    if name == "bias":
        pytest.skip("the bias model has no notion of taste")


@pytest.fixture(scope="session")
def shop():
    """Make a log of 97 users and 23 items, with times and attributes of both sides.

    Only the first user has rated the item "rare", and `secret` is that rating. "unsold" has
    attributes and no rating, as has the user "browser". Items of the kind "good" get 2 stars more.
    """

    def make(secret=5.0, *, weights=False, times=True, attributes=True):
        rng = np.random.default_rng(1)
        users, items = np.nonzero(rng.random((97, 22)) < 0.5)
        stars = 2 + 2 * (items % 2) + (users % 3 - 1) + rng.normal(0, 0.5, len(users))
        people = [f"person-{number:03}-q" for number in range(97)]
        frame = pd.DataFrame(
            {
                "user": [*(people[user] for user in users), people[0]],
                "item": [*(f"i{item}" for item in items), "rare"],
                "rating": [*stars.round().clip(1, 5), secret],
            }
        )
        if weights:
            frame["weight"] = rng.choice([0.5, 1, 2], len(frame))
        if times:
            seconds = rng.integers(0, 400 * 86_400, len(frame))
            frame["time"] = pd.Timestamp("2023-01-01") + pd.to_timedelta(seconds, "s")
        ratings = Ratings.from_frame(frame)
        if not attributes:
            return ratings
        towns = [f"town-{'xyz'[number % 3]}" for number in range(98)]
        return ratings.with_attributes(
            users={"user": [*people, "browser"], "town": towns},
            items={
                "item": [*(f"i{item}" for item in range(22)), "rare", "unsold"],
                "kind": ["poor", "good"] * 12,
            },
        )

    return make
