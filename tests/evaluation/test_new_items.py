import numpy as np
import pandas as pd
import pytest

from recco import Ratings, ReccoError, ReccoWarning, evaluate
from recco.evaluation.leakage import derived_columns
from recco.evaluation.protocol import choose_protocol

pytestmark = pytest.mark.filterwarnings("ignore::recco.errors.ReccoWarning")

N_ITEMS = 120
QUALITY = np.random.default_rng(1).normal(0, 0.6, N_ITEMS)
SHELVES = pd.DataFrame({"item": range(N_ITEMS), "shelf": np.resize(list("abcd"), N_ITEMS)})


@pytest.fixture(scope="module")
def log():
    """Each user keeps to one of four shelves."""
    rng = np.random.default_rng(0)
    users, items = np.divmod(np.arange(200 * N_ITEMS), N_ITEMS)
    stars = np.clip(np.round(3.3 + QUALITY[items] + rng.normal(size=len(items))), 1, 5)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(100, size=len(items)), "D")
    cells = pd.DataFrame({"user": users, "item": items, "rating": stars, "time": times})
    chances = rng.uniform(0.1, 0.6, N_ITEMS)
    return cells[(users % 4 == items % 4) & (rng.random(len(items)) < chances[items])]


def test_items_are_withheld_whole_whatever_the_order_of_rows(log):
    ((train, test),) = choose_protocol(Ratings.from_frame(log), new_items=0.25).splits
    assert (train.n_items, test.n_items, len(train) + len(test)) == (90, 30, len(log))
    assert not set(train.item_ids) & set(test.item_ids)
    reversed_log = Ratings.from_frame(log[::-1])
    assert list(choose_protocol(reversed_log, new_items=0.25).withheld) == list(test.item_ids)
    assert list(choose_protocol(reversed_log, new_items=0.25, seed=1).withheld) != list(
        test.item_ids
    )


def test_in_a_backtest_neither_withheld_items_nor_the_future_train(log):
    protocol = choose_protocol(Ratings.from_frame(log), new_items=0.25, by_time=0.5, windows=2)
    assert protocol.n_splits == 2
    for train, test in protocol.splits:
        assert train.times.max() < test.times.min()
        assert set(test.item_ids) <= set(protocol.withheld)
        assert not set(train.item_ids) & set(protocol.withheld)


def test_lists_hold_only_the_withheld_items(log):
    ratings = Ratings.from_frame(log).with_attributes(items=SHELVES)
    content, chance = evaluate(["content", "random"], ratings, new_items=0.25, top=30).itertuples()
    assert content.recall == chance.recall == content.catalogue_coverage == 1
    assert content.ndcg > 1.4 * chance.ndcg


def test_lists_of_new_items_need_attributes(log):
    assert evaluate("bias", log, new_items=0.25)["cold_share"][0] == 1
    with pytest.raises(ReccoError, match="Add --items"):
        evaluate("bias", log, new_items=0.25, top=5)


def test_attributes_computed_from_the_ratings_are_told_from_honest_ones(log):
    rng = np.random.default_rng(2)
    by_item = log.groupby("item")["rating"]
    means, counts = by_item.mean().to_numpy(), by_item.size().to_numpy()
    honest = {
        "quality": QUALITY,  # all that there is to know, yet no trace of the ratings' noise
        "grade": pd.qcut(QUALITY, 4, list("dcba")).astype(str),
        "age_rating": rng.choice([0, 12, 16, 18], N_ITEMS),
        "brand": [f"brand {n}" for n in rng.integers(50, size=N_ITEMS)],
        "constant": np.ones(N_ITEMS),
        **{f"noise_{n}": rng.normal(size=N_ITEMS) for n in range(20)},
    }
    derived = {
        "a": means,
        "b": np.where(rng.random(N_ITEMS) < 0.2, np.nan, means.round(1)),
        "c": (means * counts + 3.3 * 3) / (counts + 3),
        "d": counts,
        "e": pd.qcut(means, 10, list("jihgfedcba")).astype(str),
        "average_rating": (means + QUALITY) / 2,  # from a larger log
    }
    ratings = Ratings.from_frame(log).with_attributes(items=SHELVES.assign(**honest, **derived))
    found = derived_columns(ratings.item_attributes, ratings.item_ids, ratings.triples.transposed)
    assert found == list(derived)


def test_evaluate_names_such_an_attribute_of_either_side(log):
    users = log.groupby("user")["rating"].mean().rename("generosity").reset_index()
    with pytest.warns(ReccoWarning, match="user attribute 'generosity' looks computed from"):
        evaluate("mean", Ratings.from_frame(log).with_attributes(users=users), by_time=0.2)


def test_one_note_names_the_models_that_cannot_use_attributes(log):
    ratings = Ratings.from_frame(log).with_attributes(items=SHELVES)
    with pytest.warns(ReccoWarning) as notes:
        evaluate(["bias", "mean", "content"], ratings, new_items=0.25, top=5)
    assert [str(note.message) for note in notes] == [
        "These models cannot use attributes to predict ratings: bias, mean."
    ]
