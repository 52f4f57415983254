import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recco
from recco import BiasPredictor, Ratings, ReccoError, ReccoWarning
from recco.compute.selection import LEFT_OUT, best_cells


@pytest.fixture(scope="module")
def model():
    return BiasPredictor().fit(recco.datasets.simulate(5000, n_users=200, n_items=400).ratings)


@given(st.lists(st.lists(st.sampled_from([LEFT_OUT, -1.0, 0.0, 0.5, 2.0]))), st.integers(1, 6))
def test_best_cells_is_a_stable_sort_of_each_row(rows, n):
    starts = np.cumsum([0, *map(len, rows)])
    expected = [
        start + cell
        for start, row in zip(starts, rows, strict=False)
        for cell in np.argsort(np.negative(row), kind="stable")[:n]
        if row[cell] != LEFT_OUT
    ]
    scores = np.array([score for row in rows for score in row], float)
    assert best_cells(starts, scores, n).tolist() == expected


def test_predictions_at_the_top_of_the_scale_keep_their_order():
    rows = [("fan", "a", 5), ("fan", "b", 5), ("critic", "a", 1), ("critic", "b", 1)]
    rows += [("critic", "good", 3), ("critic", "great", 5), ("critic", "z", 5)]
    model = BiasPredictor(shrinkage=0.1).fit([row[:2] for row in rows], [row[2] for row in rows])
    lists = model.recommend("fan", rank_by="rating")
    assert lists.prediction.tolist() == [5, 5, 5]
    assert lists.item.tolist() == ["great", "z", "good"]


def test_a_tiny_log_recommends_what_similar_people_took():
    taken = {"ann": "ab", "bo": "abc", "cy": "xyz", "di": "xyz", "ed": "xy"}
    pairs = [(user, item) for user, items in taken.items() for item in items]
    model = BiasPredictor().fit(pairs, [4] * len(pairs))
    assert model.recommend(["ann", "ed"], n=1).item.tolist() == ["c", "z"]


def test_top_five_for_all_of_20000_by_20000():
    size, rng = 20_000, np.random.default_rng(0)
    users = np.repeat(np.arange(size), 3)
    items = np.column_stack([np.arange(size), rng.zipf(1.5, (size, 2)) % size]).ravel()
    model = BiasPredictor().fit(Ratings.from_arrays(users, items, rng.integers(1, 6, len(users))))
    tracemalloc.start()
    with recco.use_threads(2):
        lists = model.recommend(n=5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(lists) == 5 * size
    assert peak < size * size / 2  # under a byte a cell


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n must be a whole number"),
        ({"rank_by": "score"}, "merit, rating"),
        ({"allow": []}, "No item is left"),
        ({"allow": [1], "exclude": [1]}, "No item is left"),
        ({"users": ["1", " "]}, "user id at position 1 is blank"),
        ({"users": np.ones((2, 2))}, "not a table"),
    ],
)
def test_bad_options_are_explained(model, options, message):
    with pytest.raises(ReccoError, match=message):
        model.recommend(**options)


def test_unknown_items_in_a_list_are_counted(model):
    with pytest.warns(ReccoWarning, match="1 of 2 excluded items are unknown.*'typo'"):
        model.recommend(1, exclude={"typo", 1})


def test_users_come_once_in_the_order_given(model):
    assert model.recommend([12, "3", "12"], n=1).user.tolist() == ["12", "3"]
    assert model.recommend([]).columns.tolist() == ["user", "rank", "item", "prediction", "score"]
    assert len(model.recommend(1, n=10**30)) < len(model.item_ids_)


def test_an_unknown_item_has_no_similar_items(model):
    with pytest.raises(ReccoError, match="does not know the item 'typo'"):
        model.similar_items("typo")
