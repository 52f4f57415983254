"""Lists find what was planted in a log: trends, sequences, and who takes which kind of item."""

import io

import numpy as np
import pandas as pd
import pytest

import recco
from recco import BiasPredictor, Ratings

START = pd.Timestamp("2024-01-01")
pytestmark = pytest.mark.filterwarnings("ignore::recco.ReccoWarning", "error::RuntimeWarning")


def frame(users, items, days=None):
    log = pd.DataFrame({"user": users, "item": items, "rating": 4 + np.arange(len(users)) % 2})
    log = log if days is None else log.assign(time=START + pd.to_timedelta(days, "D").round("s"))
    return log.drop_duplicates(["user", "item"])


def shareable_file_of(model):
    model.save(first := io.BytesIO(), private=io.BytesIO())
    return recco.load(io.BytesIO(first.getvalue()))


@pytest.fixture(scope="module")
def fashions():
    """Item k sells for about ten days from day 5k, so 38 and 39 sell now. Item 0 was the hit."""
    rng = np.random.default_rng(0)
    items = np.concatenate([rng.integers(0, 40, 6000), np.zeros(600, int)])
    days = 5 * items + rng.uniform(0, 10, len(items))
    return frame(rng.integers(0, 3000, len(items)), items, days)[
        lambda log: log.time < "2024-07-19"
    ]


@pytest.fixture(scope="module")
def shop():
    """User u takes items of the kind u % 4. Items from 200 have no ratings."""
    rng = np.random.default_rng(0)
    alike = np.arange(400)[:, None] % 4 == np.arange(200) % 4
    log = frame(*np.nonzero(rng.random(alike.shape) < np.where(alike, 0.2, 0.004)))
    kinds = np.array(["tea", "toys", "tools", "tyres"])[np.arange(208) % 4]
    items = pd.DataFrame({"item": range(208), "kind": kinds, "colour": rng.choice([*"rgb"], 208)})
    return BiasPredictor().fit(Ratings.from_frame(log).with_attributes(items=items))


def test_a_stranger_gets_what_sells_now_and_without_times_what_sold_most(fashions):
    assert set(BiasPredictor().fit(fashions).recommend("new", 2).item) == {38, 39}
    assert BiasPredictor().fit(fashions.drop(columns="time")).recommend("new", 1).item[0] == 0


def test_times_that_only_give_an_order_serve_as_well(fashions):
    ordered = fashions.assign(time=fashions.time.rank(method="first").astype(int))
    assert set(BiasPredictor().fit(ordered).recommend("new", 2).item) == {38, 39}


@pytest.mark.parametrize("kind", ["equal", "shuffled", "imported"])
def test_times_that_carry_nothing_do_no_harm(kind):
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(1, 101)
    items = rng.choice(100, 8000, p=chances / chances.sum())
    days = {"equal": np.zeros(8000), "shuffled": rng.uniform(0, 99, 8000)}
    days["imported"] = days["shuffled"].clip(max=50)
    lists = BiasPredictor().fit(frame(rng.integers(0, 4000, 8000), items, days[kind]))
    assert set(lists.recommend("new", 3).item) == {0, 1, 2}


@pytest.mark.parametrize("item", [7, 777], ids=["revived", "released"])
def test_lists_follow_later_ratings(fashions, item):
    model = BiasPredictor().fit(fashions)
    rush = frame(np.arange(5000, 5300), item, 200.5 + np.arange(300) / 100)
    updated = model.with_ratings(rush)
    assert updated.recommend("new", 1).item[0] == item
    assert item not in model.recommend("new", 3).item.tolist()
    in_steps = model.with_ratings(rush[150:]).with_ratings(rush[:150])
    pd.testing.assert_frame_equal(in_steps.recommend([1, "new"]), updated.recommend([1, "new"]))


def test_the_next_item_follows_the_users_latest():
    """Users go round a ring of 60 items, each from their own start. Only times tell the way."""
    rng = np.random.default_rng(0)
    starts, users, steps = rng.integers(0, 60, 600), *np.divmod(np.arange(600 * 8), 8)
    days = rng.uniform(0, 300, 600)[users] + 5 * steps
    model = BiasPredictor().fit(frame(users, (starts[users] + steps) % 60, days)[days < 300])
    last = model.history_.to_frame().sort_values("time").groupby("user").item.last().astype(int)
    lists = model.recommend(last.index, 1)
    assert (lists.item.to_numpy() == (last.to_numpy() + 1) % 60).mean() > 0.9
    history = frame(["zoe"] * 4, [40, 41, 20, 21], [301, 302, 303, 304])
    assert shareable_file_of(model).recommend(history=history, n=1).item[0] == 22


def test_a_sparse_log_lists_the_companion_of_a_rare_item():
    """300 trios of items, each with six users who took two of the three."""
    trios, users = np.repeat(np.arange(300), 12), np.repeat(np.arange(1800), 2)
    model = BiasPredictor().fit(frame(users, 3 * trios + np.tile([0, 1, 1, 2, 2, 0], 600)))
    lists = model.recommend(n=1)
    assert (lists.item // 3 == lists.user // 6).mean() > 0.95


def test_new_items_go_to_the_users_of_their_kind(shop):
    lists = shop.recommend(n=2, allow=range(200, 208))
    assert (lists.item % 4 == lists.user % 4).mean() > 0.97
    whole = shop.recommend(n=60)
    assert (whole.item >= 200).groupby(whole.user).any().mean() > 0.9


def test_an_item_added_later_is_listed_like_one_in_the_fits_table(shop):
    model = shop.with_items(
        shop.state_.items.attributes.table.iloc[[201]]
        .set_axis([999])
        .rename_axis("item")
        .reset_index()
    )
    scores = model.recommend(5, allow=[201, 999]).score
    assert scores[0] == pytest.approx(scores[1], rel=1e-5)


def test_the_audience_of_a_new_item_is_the_users_of_its_kind(shop):
    audience = shop.audience([201, 202], n=40)
    assert audience.columns.tolist() == ["item", "rank", "user", "prediction", "score"]
    assert audience.item.tolist() == [201] * 40 + [202] * 40
    assert (audience.user % 4 == audience.item % 4).all()


def test_new_items_have_similar_items_and_are_similar_items(shop):
    assert (shop.similar_items(201, 20).item % 4 == 1).all()
    similar = shop.similar_items(1, 51).item
    assert {201, 205} <= set(similar)
    assert (similar % 4 == 1).mean() > 0.95


def test_the_shareable_file_alone_serves_newcomers_and_similar_items(shop):
    alone = shareable_file_of(shop)
    assert (alone.recommend(history={2: 5, 6: 5, 10: 4}).item % 4 == 2).all()
    assert (alone.similar_items(3).item % 4 == 3).all()
    for question in (alone.recommend, lambda: alone.recommend(1), lambda: alone.audience(1)):
        with pytest.raises(recco.ReccoError, match="users are in its private file"):
            question()


def test_a_shareable_model_that_is_given_its_log_learns_the_same_lists(shop):
    rebuilt = shareable_file_of(shop).with_history(shop.history_.to_frame())
    ours, theirs = (model.recommend(range(50)) for model in (shop, rebuilt))
    assert len(ours.merge(theirs, on=["user", "item"])) > 0.95 * len(ours)


def test_one_rating_value_leaves_the_order_to_popularity(fashions):
    lists = BiasPredictor().fit(fashions.drop(columns="time").assign(rating=0.9))
    first = lists.recommend("new", 1).iloc[0]
    assert (first["item"], first["score"] > 0) == (0, True)
