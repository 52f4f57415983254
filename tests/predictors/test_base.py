"""The base class's own work, on the simplest model."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import recco
from recco import BiasPredictor, Ratings, ReccoError, ReccoWarning
from recco.predictors.registry import make_predictor
from recco.serving import explanation

COLUMNS = {"rating": [5, 3, 4, 1], "movieId": [7, 8, 7, 8], "userId": ["a", "a", "b", "b"]}
PAIRS = [("a", 7), ("a", 8), ("b", 7), ("b", 8)]


@pytest.fixture(scope="module")
def model():
    return BiasPredictor(shrinkage=0).fit(PAIRS, COLUMNS["rating"])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_any_frame_serves_for_ratings_pairs_and_users(frame):
    table = frame(COLUMNS)
    for model in (BiasPredictor(0).fit(table), BiasPredictor(0).fit(table, table["rating"])):
        assert_allclose(model.predict(table), [5, 2.75, 3.75, 1.25], atol=1e-3)
    extended = model.with_ratings(frame({"user": ["c"], "item": [7], "rating": [4]}))
    assert extended.recommend(frame({"user": ["c"]})["user"]).item.tolist() == [8]


def test_arrays_and_lists_serve_as_pairs(model):
    for pairs in (np.array(PAIRS), np.array(PAIRS, dtype=object), list(map(list, PAIRS))):
        assert_array_equal(model.predict(pairs), model.predict(PAIRS))


def test_a_weight_counts_as_repeats():
    model = BiasPredictor(1e12).fit([("a", "x"), ("b", "y")], [1, 5], sample_weight=[3, 1])
    assert_allclose(model.predict([("a", "y")]), 2)


@pytest.mark.parametrize("blank", [None, np.nan, "", " "])
def test_a_blank_id_is_refused(model, blank):
    with pytest.raises(ReccoError, match="item id at position 1 is blank"):
        model.predict([("a", 7), ("a", blank)])


@pytest.mark.parametrize("pairs", [("a", 7), "a", None, [("a",)], [("a", 7), ("b",)]])
def test_what_is_not_pairs_is_refused(model, pairs):
    with pytest.raises(ReccoError):
        model.predict(pairs)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("Bias", "Did you mean bias"),
        ("bias:3", "name=value"),
        ("bias:k=3", "no option 'k'. Its options: shrinkage"),
        ("bias:shrinkage={[]}", "shrinkage must be a number"),
    ],
)
def test_a_mistake_in_a_spec_is_explained(spec, message):
    with pytest.raises(ReccoError, match=message):
        make_predictor(spec).fit(PAIRS, COLUMNS["rating"])


def test_ratings_come_one_way_at_a_time():
    ratings = Ratings.from_frame(pd.DataFrame(COLUMNS))
    with pytest.raises(ReccoError, match="leave y out"):
        BiasPredictor().fit(ratings, [1, 2, 3, 4])
    with pytest.raises(ReccoError, match="sample_weight goes with pairs"):
        BiasPredictor().fit(ratings, sample_weight=[1, 2, 3, 4])


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("predict_frame", [PAIRS]),
        ("recommend", []),
        ("with_ratings", [PAIRS, [1, 2, 3, 4]]),
        ("similar_items", [7]),
        ("explain", ["a", 7]),
        ("save", ["never.recco"]),
    ],
)
def test_an_unfitted_model_says_so(method, arguments):
    with pytest.raises(NotFittedError):
        getattr(BiasPredictor(), method)(*arguments)


def test_a_new_rating_in_other_units_is_refused(model):
    with pytest.raises(ReccoError, match=r"80 is far outside the model's scale \(1 to 5"):
        model.with_ratings([("c", 7), ("c", 8)], [3, 80])


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_new_ratings_without_weights_count_like_the_logs_own(unit):
    """One rating 0.5 above the item's mean, against one neutral pseudo-rating, moves c by 0.25."""
    model = BiasPredictor(unit).fit(PAIRS, [3, 3, 4, 4], sample_weight=[unit] * 4)
    assert_allclose(model.with_ratings([("c", 7, 4)]).predict([("c", 8)]), 3.75, atol=1e-3)


def test_a_history_in_other_units_is_refused(model):
    with pytest.raises(ReccoError, match="50 is far outside"):
        model.with_history(Ratings.from_arrays(*zip(*PAIRS, strict=True), [50, 30, 40, 10]))


def test_a_new_rating_just_outside_the_scale_counts_as_its_end(model):
    with pytest.warns(ReccoWarning, match="just outside"):
        extended = model.with_ratings([("c", 8)], [0.5])
    assert extended.explain("c", 8).rating == 1


def test_a_newcomer_whose_items_match_nothing_is_pointed_out(model):
    with pytest.warns(ReccoWarning, match="rated no item that the fit saw.*'7'.*'Alien'"):
        model.with_ratings([("c", "Alien")], [5])


def test_parts_and_evidence_worked_by_hand(model):
    """The mean is 3.25; a is 0.75 above it, and the items 1.25 above and below."""
    found = model.explain("a", 8)
    expected = {"overall": 3.25, "user": 0.75, "item": -1.25, "taste": 0, "clipping": 0}
    assert found.parts == pytest.approx(expected, abs=1e-3)
    assert found.rating == 3
    assert found.evidence.to_numpy().tolist() == [[7, 5, pytest.approx(0.5, abs=1e-3)]]
    assert model.explain("a", 7).parts["clipping"] == pytest.approx(-0.25, abs=1e-3)


def test_of_many_ratings_the_surprising_one_is_tried(monkeypatch):
    monkeypatch.setattr(explanation, "MAX_TRIALS", 3)
    pairs = [(user, item) for user in range(9) for item in range(20)]
    model = BiasPredictor(1).fit(pairs, [1 if pair == (0, 13) else 4 for pair in pairs])
    assert model.explain(0, 5, n=1).evidence.item.tolist() == [13]


def test_a_history_is_checked_for_known_users_and_unknown_items(model):
    history = pd.DataFrame({"user": ["a", "c", "c"], "item": [7, 7, "typo"], "rating": [1, 5, 5]})
    with (
        pytest.warns(ReccoWarning, match="1 of the 2 users in the history are known"),
        pytest.warns(ReccoWarning, match="1 of the 3 ratings in the history are of unknown items"),
    ):
        lists = model.recommend(history=history)
    assert lists[["user", "item"]].to_numpy().tolist() == [["c", 8]]


def test_a_frames_index_and_the_type_of_its_ids_are_kept(model):
    frame = pd.DataFrame(COLUMNS, index=[9, 3, 3, "last"])
    predicted = model.predict_frame(frame)
    assert predicted.index.equals(frame.index)
    assert (
        len(frame.merge(predicted, left_on=["userId", "movieId"], right_on=["user", "item"])) == 4
    )
    assert model.predict_frame(frame.astype(str)).item.tolist() == ["7", "8", "7", "8"]
    assert model.predict_frame(frame.astype({"movieId": "category"})).item.tolist() == [7, 8, 7, 8]


def test_integer_ids_stay_integers_until_a_name_joins_them(model, tmp_path):
    assert (7 in model.item_ids_, "7" in model.item_ids_, 9 in model.item_ids_) == (
        True,
        True,
        False,
    )
    model.with_ratings([("a", "9", 3)]).save(tmp_path / "m.recco")
    assert recco.load(tmp_path / "m.recco").item_ids_.labels.tolist() == [7, 8, 9]
    assert model.with_ratings([("a", "09", 3)]).item_ids_.labels.tolist() == ["7", "8", "09"]


@pytest.mark.parametrize(
    "day", [[], pd.DataFrame(COLUMNS)[:0], pd.DataFrame(COLUMNS).assign(rating=np.nan)]
)
def test_a_day_without_ratings_changes_nothing(model, day):
    assert_array_equal(model.with_ratings(day).predict(PAIRS), model.predict(PAIRS))
    assert len(model.without_users([]).user_ids_) == 2


def test_a_history_may_be_a_dict(model):
    expected = model.recommend(history=[("you", 7, 5)])
    assert len(expected) == 1
    for history in ({"7": 5}, {"you": {7: 5}}):
        pd.testing.assert_frame_equal(model.recommend(history=history), expected)
    assert model.recommend("zoe", history={7: 5}).user.tolist() == ["zoe"]
    with pytest.raises(ReccoError, match="A dict of ratings holds columns"):
        model.with_ratings({"7": 5})


def test_forgetting_a_stranger_is_pointed_out(model):
    with pytest.warns(ReccoWarning, match="1 of the 2 users to forget are unknown"):
        assert list(model.without_users(["a", "typo"]).user_ids_) == ["b"]
    with pytest.raises(ReccoError, match="Give the ids"):
        model.without_users(None)


def test_an_items_cells_are_replaced_and_its_other_columns_kept(model):
    stocked = model.with_items({"item": [7, 9], "price": [5, 6], "in_stock": [True, True]})
    table = stocked.with_items({"item": [9], "price": [4]}).history_.item_attributes.table
    assert table.price.to_dict() == {"7": 5, "9": 4}
    assert table.in_stock.notna().all()


class Drifting(BiasPredictor):
    """Ratings rise by 0.01 a day from 1970 on. An item's "colour" adds 0.5, and 0.2 more for a."""

    def _score_at(self, query):
        return self._score(query.users, query.items) + 0.01 * query.times

    def _attribute_effects(self, user, item):
        return {"item.colour": (0.5 + 0.2 * (user == 0)) * (item != -1)}


@pytest.fixture(scope="module")
def drifting():
    days = pd.to_datetime(["1970-01-02", "1970-01-11", "1970-01-05", "1970-01-03"])
    return Drifting(0).fit(pd.DataFrame(COLUMNS).assign(time=days))


def test_pairs_are_predicted_at_their_times(drifting):
    pairs = pd.DataFrame({"user": "a", "item": 8, "date": ["1970-01-21", None, "1970-01-01"]})
    assert_allclose(drifting.predict(pairs), [2.95, 2.85, 2.75], atol=1e-3)
    assert_allclose(drifting.predict_frame(pairs).prediction, [2.95, 2.85, 2.75], atol=1e-3)
    assert_allclose(drifting.predict(drifting.history_)[[1, 3]], [2.85, 1.27], atol=1e-3)


def test_a_model_without_times_ignores_a_column_of_them(model):
    assert_allclose(model.predict({"user": ["a"], "item": [8], "time": ["soon"]}), 2.75, atol=1e-3)


def test_time_and_attributes_are_parts_of_an_explanation(drifting):
    expected = {"overall": 3.25, "user": 0.75, "item": -1.75, "taste": -0.2, "item.colour": 0.7}
    for time, drift in ((None, 0.1), ("1970-01-21", 0.2)):
        found = drifting.explain("a", 8, time=time)
        assert found.parts == pytest.approx(expected | {"time": drift, "clipping": 0}, abs=1e-3)
        assert found.prediction == pytest.approx(2.75 + drift, abs=1e-3)


def test_updates_share_what_lists_have_learnt(model):
    model.with_ratings([("c", 7)], [4]).recommend()
    learnt = model.state_.lists.record
    assert learnt is not None
    assert model.with_ratings([("d", 8)], [4]).state_.lists.record is learnt
    assert model.without_users("a").state_.lists.record is None


def test_times_of_another_kind_than_the_fits_are_refused(shop):
    in_order = Ratings.from_arrays(["person-001-q"] * 2, ["i1", "i2"], [3, 4], times=[1, 2])
    with pytest.raises(ReccoError, match="only an order, and the model learnt from dates"):
        BiasPredictor().fit(shop(attributes=False)).predict(in_order)
