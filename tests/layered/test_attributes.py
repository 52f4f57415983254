"""The whole model on a log whose attribute effects are planted."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from recco import LayeredPredictor, Ratings

pytestmark = pytest.mark.filterwarnings("ignore::recco.ReccoWarning")


def rmse(found, planted):
    return np.sqrt(np.mean((found - planted) ** 2))


@pytest.fixture(scope="module")
def planted():
    """Dear items are liked, each user has a view of each author, and the old rate higher."""
    rng = np.random.default_rng(0)
    authors, prices, ages = (
        rng.integers(40, size=400),
        rng.uniform(5, 50, 400),
        rng.uniform(18, 80, 320),
    )
    items = pd.DataFrame(
        {"item": range(400), "author": [f"a{n}" for n in authors], "price": prices}
    )
    items["shelf"] = rng.choice(list("abcdef"), 400)
    users = pd.DataFrame({"user": range(320), "age": ages})
    means = (
        6
        + (prices - 27) / 15
        + (ages[:, None] - 49) / 25
        + rng.normal(0, 0.8, (320, 40))[:, authors]
    )
    follows = (rng.random((320, 40)) < 0.15)[:, authors]
    seen = follows & (rng.random(means.shape) < 0.5)
    seen[300:] = seen[:, 360:] = False
    ratings = Ratings.from_matrix(np.rint(rng.normal(means, 0.7)).clip(1, 10), mask=seen)
    model = LayeredPredictor(effort=0.4).fit(ratings.with_attributes(users=users, items=items))
    plain = LayeredPredictor(effort=0.4).fit(ratings)
    return SimpleNamespace(**locals())


@pytest.mark.parametrize(
    ("rows", "columns", "most"),
    [
        (slice(300), slice(360), 0.8),
        (slice(300), slice(360, None), 0.6),
        (slice(300, None), slice(360), 0.85),
    ],
    ids=["known", "new items", "new users"],
)
def test_attributes_lower_the_error(planted, rows, columns, most):
    asked = np.zeros_like(planted.seen)
    asked[rows, columns] = (planted.follows & ~planted.seen)[rows, columns]
    pairs, truth = np.argwhere(asked), planted.means[asked]
    assert rmse(planted.model.predict(pairs), truth) < most * rmse(
        planted.plain.predict(pairs), truth
    )


def test_the_model_says_which_columns_earned_their_place(planted):
    table = planted.model.attribute_importance_.set_index("column")
    assert table["used"].to_dict() == {"price": True, "author": True, "age": True, "shelf": False}
    assert table.loc["price", "level"] == pytest.approx(planted.prices.std() / 15, rel=0.25)
    assert table.loc["author", "taste"] == pytest.approx(0.8, rel=0.25)
    assert planted.plain.attribute_importance_.empty


def test_an_item_added_later_equals_one_that_was_in_the_catalogue(planted):
    twin = planted.items.iloc[[399]].assign(item="twin")
    frame = planted.model.with_items(twin).predict_frame([(3, 399), (3, "twin")])
    assert frame.prediction[0] == pytest.approx(frame.prediction[1], abs=1e-5)


def test_a_newcomer_shows_a_liking_for_an_author(planted):
    loved, hated = (np.flatnonzero(planted.authors[:360] == n) for n in (0, 1))
    pairs = [("new", item) for item in (*loved[1:5], *hated[1:5])]
    updated = planted.model.with_ratings(pairs, [9] * 4 + [3] * 4)
    asked = [("new", loved[0]), ("new", hated[0])]
    first, second = updated.predict(asked) - planted.model.predict(asked)
    assert first - second > 2
