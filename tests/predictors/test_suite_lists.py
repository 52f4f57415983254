"""Every predictor: top-N lists, similar items and explanations."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import recco
from recco import Ratings, ReccoWarning
from recco.compute.arrays import UNKNOWN
from recco.serving import ranking

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

each_order = pytest.mark.parametrize("rank_by", ["merit", "rating"])


def unseen(held_out, user):
    return held_out.item[held_out.user == user].tolist()


@each_order
def test_a_short_list_is_not_padded(fit, rank_by):
    model = fit(("a", "x", 5), ("a", "y", 4), ("b", "x", 3), ("b", "y", 2), ("b", "z", 1))
    lists = model.recommend(["a", "b"], n=3, rank_by=rank_by)
    assert lists[["user", "rank", "item"]].to_numpy().tolist() == [["a", 1, "z"]]


@each_order
def test_excluded_items_are_replaced(model, held_out, rank_by):
    eight = unseen(held_out, "5")[:8]
    best = model.recommend(5, n=5, allow=eight, rank_by=rank_by).item.tolist()
    rest = model.recommend(5, n=3, allow=eight, exclude=best[:2], rank_by=rank_by)
    assert set(best) < set(eight)
    assert rest.item.tolist() == best[2:]
    assert rest["rank"].tolist() == [1, 2, 3]


@each_order
def test_lists_hold_unseen_items_and_their_predictions(model, held_out, rank_by):
    lists = model.recommend(n=1000, rank_by=rank_by)
    assert len(lists) == len(lists.merge(held_out)) == len(held_out)
    assert_allclose(lists.prediction, model.predict(lists), rtol=1e-5)


@each_order
def test_a_list_is_the_head_of_the_full_order(model, rank_by):
    full = model.recommend(n=1000, rank_by=rank_by)
    short = model.recommend(n=2, rank_by=rank_by)
    pd.testing.assert_frame_equal(short, full[full["rank"] <= 2].reset_index(drop=True))


def test_lists_follow_taste(model, needs_taste):
    lists = model.recommend(n=2)
    to_taste = (lists.user.astype(int) % 2 == lists.item.astype(int) % 2) | (lists.item == "0")
    assert to_taste.mean() > 0.9


def test_lists_where_many_predictions_reach_the_top_of_the_scale(make):
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((40, 20)) < 0.6)
    stars = np.clip(np.round(1.5 + users / 12 + items / 8 + rng.normal(0, 0.3, len(users))), 1, 5)
    fans = np.arange(10)  # each alone gives 5 to an obscure item, numbered from 20
    model = make().fit(
        np.column_stack([np.r_[users, fans], np.r_[items, fans + 20]]), np.r_[stars, [5] * 10]
    )
    scores = model._score_items(np.array([39], np.int32))[0]
    unseen_items = np.setdiff1d(np.arange(30), items[users == 39])
    expected = sorted(unseen_items, key=lambda item: (-scores[item], item))
    lists = model.recommend(39, n=99, rank_by="rating")
    assert lists.item.astype(int).tolist() == expected
    assert lists.prediction.head(3).between(4.5, 5).all()
    assert model.recommend(range(20, 40), n=1).item.astype(int).max() < 20


def test_scoring_a_block_equals_scoring_its_pairs(model):
    users = np.array([3, UNKNOWN, 0], np.int32)
    pairs = np.repeat(users, 30), np.tile(np.arange(30, dtype=np.int32), 3)
    assert_allclose(model._score_items(users).ravel(), model._score(*pairs), rtol=1e-5)


def test_an_unknown_user_gets_well_liked_popular_items_and_is_told(model):
    with pytest.warns(ReccoWarning, match="1 of 2 users are unknown.*well-liked popular"):
        lists = model.recommend(["stranger", 3], n=3)
    assert lists.user.tolist() == ["stranger"] * 3 + ["3"] * 3
    assert "0" in lists.item.iloc[:3].tolist()  # the hit, though most items have more ratings


@each_order
def test_blocks_and_threads_change_nothing(model, monkeypatch, rank_by):
    whole = model.recommend(n=3, rank_by=rank_by)
    monkeypatch.setattr(ranking, "CELLS_PER_BLOCK", 60)
    with recco.use_threads(2):
        pd.testing.assert_frame_equal(model.recommend(n=3, rank_by=rank_by), whole)


def test_no_users_by_items_array_is_made(make, monkeypatch):
    size = 1000
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(size), 3)
    items = np.column_stack([rng.integers(0, 30, (size, 2)), np.arange(size)]).ravel()
    model = make().fit(Ratings.from_arrays(users, items, rng.integers(1, 6, 3 * size)))
    monkeypatch.setattr(ranking, "CELLS_PER_BLOCK", 2000)
    for rank_by in ("merit", "rating"):
        model.recommend(0, rank_by=rank_by)  # compiling takes memory too
        tracemalloc.start()
        with recco.use_threads(1):
            lists = model.recommend(n=5, rank_by=rank_by)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(lists) == 5 * size
        assert peak < 2 * size * size  # half of one such array of float32


def test_similar_items_share_their_fans(model):
    similar = model.similar_items(4, n=5)
    assert similar["rank"].tolist() == [1, 2, 3, 4, 5]
    assert "4" not in similar.item.tolist()
    assert similar.similarity.is_monotonic_decreasing
    if model._item_vectors() is not None:  # here, who rated what says nothing
        assert (similar.item.astype(int) % 2 == 0).all()


@pytest.mark.filterwarnings("ignore::recco.ReccoWarning")
@pytest.mark.parametrize("pair", [(2, 4), (2, "new"), ("new", 4), ("new", "new")])
def test_the_parts_add_up_to_the_prediction(model, pair):
    explanation = model.explain(*pair)
    assert explanation.prediction == pytest.approx(model.predict([pair])[0])
    assert sum(explanation.parts.values()) == pytest.approx(explanation.prediction)
    if "new" in pair:
        assert explanation.parts["taste"] == pytest.approx(0, abs=1e-6)


def test_taste_is_named_as_the_reason(model, held_out, needs_taste):
    items = [item for item in map(int, unseen(held_out, "2")) if item != 0]
    loved, hated = (next(item for item in items if item % 2 == parity) for parity in (0, 1))
    assert model.explain(2, loved).parts["taste"] > 0.5
    assert model.explain(2, hated).parts["taste"] < -0.5


def test_influence_is_the_change_when_a_rating_is_left_out(model, log, held_out):
    item = unseen(held_out, "2")[0]
    evidence = model.explain(2, item, n=3).evidence
    own = log[log.user == "2"]
    assert len(evidence.merge(own)) == 3
    assert evidence.influence.abs().is_monotonic_decreasing

    def score(ratings):
        twin = model.with_ratings(ratings.assign(user="twin"))
        return twin._score_at(twin._query([("twin", item)]))[0]

    expected = [score(own) - score(own[own.item != other]) for other in evidence.item]
    assert_allclose(evidence.influence, expected, atol=1e-5)
