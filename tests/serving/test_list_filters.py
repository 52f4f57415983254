"""Filters, scores and audiences, each against the full order filtered by hand."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import recco
from recco import BiasPredictor, ReccoError, ReccoWarning
from recco.choice.model import Scorer
from recco.serving import audience, ranking
from recco.serving.choices import choices_of

each_order = pytest.mark.parametrize("rank_by", ["merit", "rating"])
ITEMS = pd.DataFrame(
    {
        "item": range(58),  # two items have no row
        "in_stock": np.arange(58) % 3 > 0,
        "price": np.arange(58) * 1.5,
        "shelf": [["a", "b", "c", None][item % 4] for item in range(58)],
        "tags": [["red|wool", "red", "silk|wool", "blue", "silk"][item % 5] for item in range(58)],
    }
)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((50, 60)) < 0.3)
    fitted = BiasPredictor().fit(np.column_stack([users, items]), rng.integers(1, 6, len(users)))
    countries = pd.DataFrame({"user": range(50), "country": ["fr", "de"] * 25})
    return fitted.with_items(ITEMS).with_users(countries)


def pairs(lists):
    return lists[["user", "item"]].to_numpy().tolist()


def test_the_score_is_the_chance_of_a_liked_take(model):
    cells, choices = model.history_.triples, choices_of(model.state_)
    rates = Scorer(choices.model, None, np.arange(60)).rates(cells)
    predictions = model.served_.score_items(np.arange(50))
    liking = 1 / (1 + np.exp(-2 * (predictions - cells.values.mean()) / cells.values.std()))
    expected = 1 - np.exp(-rates * liking)
    expected[cells.rows, cells.columns] = -1
    lists = model.recommend(n=3)
    assert lists.columns.tolist() == ["user", "rank", "item", "prediction", "score"]
    assert_allclose(lists.score, expected[lists.user, lists.item], rtol=1e-5)
    assert_allclose(lists.score, -np.sort(-expected)[:, :3].ravel(), rtol=1e-5)


@pytest.mark.parametrize(
    "form",
    [
        lambda own: own,
        lambda own: {str(user): {*map(str, items)} for user, items in own.items()},
        lambda own: pd.Series(own),
        lambda own: [(user, item) for user, items in own.items() for item in items],
        lambda own: pd.Series(own, name="item").explode().rename_axis("user").reset_index(),
        lambda own: {"item_id": [*own[2], *own[3]], "user_id": [2, 2, 3]},
        lambda own: pa.table({"item": [*own[2], *own[3]], "user": [2, 2, 3], "note": [1, 2, 3]}),
    ],
)
def test_filters_for_each_user_bind_that_user_alone(model, form):
    full = model.recommend([2, 3, 4], n=99)
    own = {2: full.item[full.user == 2].tolist()[:3:2], 3: full.item[full.user == 3].tolist()[:1]}
    named = np.array([item in own.get(user, ()) for user, item in pairs(full)])
    assert pairs(model.recommend([2, 3, 4], n=99, exclude=form(own))) == pairs(full[~named])
    with pytest.warns(ReccoWarning, match="no item for 1 of 3 users"):
        assert pairs(model.recommend([2, 3, 4], n=99, allow=form(own))) == pairs(full[named])


@pytest.mark.filterwarnings("ignore::recco.ReccoWarning")
def test_an_unknown_user_has_filters_too(model):
    first, second = model.recommend("zoe", n=2).item
    assert model.recommend("zoe", n=1, exclude={"zoe": first, 1: []}).item[0] == second


@each_order
@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"in_stock": True}, "in_stock"),
        ({"in_stock": "no", "price": "<=30"}, "not in_stock and price <= 30"),
        ({"shelf": ["a", "c"]}, "shelf in ('a', 'c')"),
        ({"tags": "wool", "price": "15..60"}, "item % 5 in (0, 2) and 15 <= price <= 60"),
    ],
)
def test_where_keeps_the_items_that_match(model, where, expected, rank_by):
    full = model.recommend(n=99, rank_by=rank_by)
    kept = full[full.item.isin(ITEMS.query(expected).item)].groupby("user").head(4)
    assert pairs(model.recommend(n=4, where=where, rank_by=rank_by)) == pairs(kept)


@each_order
@pytest.mark.parametrize("n", [1, 5, 99])
@pytest.mark.parametrize("max_per", [{"shelf": 1}, {"tags": 2}, {"tags": 3, "shelf": 2}])
def test_max_per_goes_down_the_order_and_skips_full_groups(model, max_per, n, rank_by):
    expected, table = [], ITEMS.set_index("item").reindex(range(60))
    for user, full in model.recommend(n=99, rank_by=rank_by).groupby("user"):
        used, own = Counter(), []
        for item in full.item:
            cells = {column: table.at[item, column] for column in max_per}
            groups = [
                (c, tag) for c, cell in cells.items() if pd.notna(cell) for tag in cell.split("|")
            ]
            if all(used[group] < max_per[group[0]] for group in groups):
                used.update(groups)
                own.append([user, item])
        expected += own[:n]
    lists = model.recommend(n=n, max_per=max_per, rank_by=rank_by)
    assert pairs(lists) == expected
    assert (lists["rank"] == lists.groupby("user").cumcount() + 1).all()


@each_order
def test_an_audience_is_the_same_scores_read_by_item(model, rank_by, monkeypatch):
    monkeypatch.setattr(audience, "CELLS_PER_PASS", 100)
    monkeypatch.setattr(ranking, "CELLS_PER_BLOCK", 30)
    full = model.recommend(n=99, rank_by=rank_by).sort_values(
        "score", ascending=False, kind="stable"
    )
    expected = pd.concat([full[full.item == item].head(5) for item in (7, 3, 20)])
    found = model.audience([7, 3, 20], n=5, rank_by=rank_by)
    assert pairs(found) == pairs(expected)
    assert_allclose(found[["prediction", "score"]], expected[["prediction", "score"]], rtol=1e-4)


def test_an_audience_is_filtered_by_user(model):
    full = model.audience(7, n=99).user.tolist()
    french = [user for user in full if user % 2 == 0]
    assert (
        model.audience(7, 3, where={"country": "fr"}, exclude=french[0]).user.tolist()
        == french[1:4]
    )
    assert model.audience(7, exclude={7: full[:2], 8: full}).user.tolist() == full[2:]
    assert len(model.audience(7, max_per={"country": 2})) == 4
    assert model.audience([]).empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "in_stock"}, "must be a dict by column"),
        ({"where": {"stocked": True}}, "no attribute 'stocked'. They have 'in_stock'"),
        ({"where": {"shelf": "z"}}, "No item has 'z' as its 'shelf'"),
        ({"where": {"price": "__import__('os').getpid()"}}, "price"),
        ({"max_per": {"shelf": 0}}, "must be a whole number of at least 1"),
        ({"allow": ITEMS[["item", "in_stock"]]}, "needs a user and an item column.*where"),
        ({"allow": {1: True, 2: False}}, "not True or False"),
        ({"allow": ITEMS["in_stock"] == 1}, "item ids, not True and False.*mask"),
        ({"exclude": pd.Series([True, None], [1, 2], "boolean")}, "not True and False"),
        ({"exclude": np.array([True, False])}, "not True and False"),
    ],
)
def test_bad_filters_are_explained(model, options, message):
    with pytest.raises(ReccoError, match=message):
        model.recommend(1, **options)


def test_what_is_missing_is_named(model):
    with pytest.raises(ReccoError, match=r"needs the items' attributes.*with_items"):
        recco.BiasPredictor().fit([(1, 1), (2, 2)], [3, 4]).recommend(where={"a": 1})
    with pytest.raises(ReccoError, match=r"1 of 2 items are unknown.*with_items"):
        model.audience([1, "typo"])
