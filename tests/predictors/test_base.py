"""The base class's own work, on the simplest model."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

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
    assert extended.recommend(frame({"user": ["c"]})["user"]).item.tolist() == ["8"]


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
    assert found.evidence.to_numpy().tolist() == [["7", 5, pytest.approx(0.5, abs=1e-3)]]
    assert model.explain("a", 7).parts["clipping"] == pytest.approx(-0.25, abs=1e-3)


def test_of_many_ratings_the_surprising_one_is_tried(monkeypatch):
    monkeypatch.setattr(explanation, "MAX_TRIALS", 3)
    pairs = [(user, item) for user in range(9) for item in range(20)]
    model = BiasPredictor(1).fit(pairs, [1 if pair == (0, 13) else 4 for pair in pairs])
    assert model.explain(0, 5, n=1).evidence.item.tolist() == ["13"]


def test_a_history_is_checked_for_known_users_and_unknown_items(model):
    history = pd.DataFrame({"user": ["a", "c", "c"], "item": [7, 7, "typo"], "rating": [1, 5, 5]})
    with (
        pytest.warns(ReccoWarning, match="1 of the 2 users in the history are known"),
        pytest.warns(ReccoWarning, match="1 of the 3 ratings in the history are of unknown items"),
    ):
        lists = model.recommend(history=history)
    assert lists[["user", "item"]].to_numpy().tolist() == [["c", "8"]]


def test_newcomers_share_the_models_exposure(monkeypatch):
    model = BiasPredictor().fit(PAIRS, COLUMNS["rating"])
    model.with_ratings([("c", 7)], [4]).recommend()
    monkeypatch.setattr(BiasPredictor, "_exposure", lambda self: pytest.fail("a second SVD"))
    assert model.with_ratings([("d", 8)], [4]).recommend().item.tolist() == ["7"]
