"""Every predictor: ids, containers and odd ratings, as users of other tools have met them."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import recco
from recco import Ratings, ReccoError, ReccoWarning
from recco.predictors.registry import make_predictor
from recco.ratings.splits import k_folds

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ANN_AND_BO = (("ann", "x", 5), ("ann", "y", 3), ("bo", "x", 2), ("bo", "z", 1))


def test_learns_the_planted_tastes(model, held_out, needs_taste):
    errors = model.predict(held_out) - held_out.rating
    assert np.abs(errors).mean() < 0.7  # 0.45 is the noise; ignoring taste gives 1.3


def test_integer_ids_find_text_ids(model):
    assert_array_equal(model.predict([(12, 8), (12.0, " 8")]), model.predict([("12", "8")] * 2))


def test_a_file_a_frame_and_sparse_matrices_give_one_model(make, plain, log, held_out, tmp_path):
    shuffled = log[["rating", "item", "user"]].sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "log.csv", index=False)
    matrix = sparse.coo_array((log.rating, (log.user.astype(int), log.item.astype(int))))
    for ratings in (
        recco.read_ratings(tmp_path / "log.csv"),
        Ratings.from_matrix(matrix),
        Ratings.from_matrix(matrix.tocsr()),
    ):
        assert_allclose(make().fit(ratings).predict(held_out), plain)


def test_positions_are_not_mistaken_for_ids(fit):
    with pytest.warns(ReccoWarning, match=r"2 of 2 pairs have an unknown user.*'ann'.*'0'"):
        frame = fit(*ANN_AND_BO).predict_frame([(0, "x"), (1, "x")])
    assert frame.known.tolist() == ["item", "item"]


def test_says_what_is_known_of_each_pair(model):
    with pytest.warns(ReccoWarning, match="2 of 4 pairs have an unknown (user|item)"):
        frame = model.predict_frame([(1, 1), (1, "new"), ("new", 1), ("new", "new")])
    assert frame.known.tolist() == ["both", "user", "item", "neither"]
    assert frame.prediction.between(1, 5).all()


def test_outputs_show_the_callers_ids(fit):
    model = fit((90, 7, 5), (4, 30, 3), (17, 7, 1), (17, 5, 2))
    assert model.predict_frame([(90, 7), (4, 7), (17, 7)]).user.tolist() == [90, 4, 17]
    assert model.predict_frame([("90", "7")]).user.tolist() == ["90"]
    lists = model.recommend([90, 4, 17], n=1)
    assert lists.user.tolist() == [90, 4, 17]
    assert lists.item.iloc[-1] == 30
    assert set(model.similar_items(7).item) == {5, 30}


@pytest.mark.parametrize("kind", ["Decimal", "Int8", "double[pyarrow]"])
def test_columns_by_name_with_decimal_nullable_and_arrow_types(make, plain, log, held_out, kind):
    frame = pd.DataFrame(
        {
            "rating": log.rating.map(Decimal) if kind == "Decimal" else log.rating.astype(kind),
            "item": log.item.astype(int).astype("Int64"),
            "user": log.user.astype("string[pyarrow]"),
        }
    )
    assert_allclose(make().fit(frame).predict(held_out[["rating", "item", "user"]]), plain)


def test_a_pair_rated_twice_keeps_its_latest_rating(make, plain, log, held_out):
    earlier = log.head(50).assign(rating=1.0, time=2)
    ratings = Ratings.from_frame(pd.concat([log.assign(time=9), earlier]))
    assert_allclose(make().fit(ratings).predict(held_out), plain)
    for train, test in k_folds(ratings, 2, 0):
        assert train.to_frame().merge(test.to_frame(), on=["user", "item"]).empty


def test_a_blank_rating_and_a_weight_of_zero_count_as_no_rating(make, plain, log, held_out):
    extra = pd.DataFrame({"user": ["3", "ghost"], "item": ["x", "3"], "rating": [np.nan, 99]})
    rows = pd.concat([log, extra])
    weights = np.r_[np.ones(len(log)), 1, 0]
    other = make().fit(rows[["user", "item"]], rows.rating, sample_weight=weights)
    assert other.history_.intake.n_blank == 1
    assert_allclose(other.predict(held_out), plain)


@pytest.mark.filterwarnings("ignore::recco.ReccoWarning")
def test_constant_ratings_give_constant_predictions(make, log, held_out):
    model = make().fit(log.assign(rating=0.9))
    frame = model.predict_frame([*held_out[["user", "item"]].to_numpy(), ("new", "new")])
    assert_allclose(frame[["prediction", "on_scale"]], 0.9)
    assert_allclose(model.recommend([0], n=3).prediction, [0.9] * 3)


def test_shifting_the_ratings_shifts_the_predictions(name, make, plain, log, held_out):
    if name.startswith("idiv"):
        pytest.skip("I-divergence has no negative ratings")
    shifted = make().fit(log.assign(rating=log.rating - 3))
    assert_allclose(shifted.predict(held_out), plain - 3, atol=1e-3)


def test_scaling_the_ratings_scales_the_predictions(make, plain, log, held_out):
    scaled = make().fit(log.assign(rating=log.rating * 200))
    assert_allclose(scaled.predict(held_out) / 200, plain, atol=1e-3)


def test_zero_is_a_rating(fit):
    model = fit(("a", "x", 0), ("b", "x", 2), ("b", "y", 0))
    assert len(model.history_) == 3
    assert model.predict_frame([(u, i) for u in "ab" for i in "xy"]).prediction.between(0, 2).all()
    assert model.recommend().item.tolist() == ["y"]


@pytest.mark.parametrize(
    ("spec", "value"), [("idiv1", -7), ("idiv3", -7), ("bregman:divergence=itakura-saito", 0)]
)
def test_a_rating_outside_the_divergence_is_explained(spec, value):
    model = make_predictor(spec)
    with pytest.raises(ReccoError) as refusal:
        model.fit([("a", "x"), ("a", "y"), ("b", "x")], [value, 3, 4])
    assert all(word in str(refusal.value) for word in (model.divergence, str(value), "squared"))


def test_a_new_item_is_predicted_from_the_user(fit):
    model = fit(*((user, item, stars) for user, stars in (("a", 1), ("b", 5)) for item in "wxyz"))
    with pytest.warns(ReccoWarning, match="unknown item"):
        harsh, kind = model.predict([("a", "new"), ("b", "new")])
    assert harsh < 3 < kind


@pytest.mark.filterwarnings("ignore::recco.ReccoWarning")
def test_an_empty_row_and_column_and_more_clusters_than_users(make):
    matrix = np.array([[5, 1, np.nan], [np.nan, np.nan, np.nan], [4, 2, np.nan]])
    model = make().fit(Ratings.from_matrix(matrix))
    frame = model.predict_frame([(user, item) for user in range(3) for item in range(3)])
    assert frame.prediction.between(1, 5).all()
    assert model.recommend([1], n=1).item.tolist() == [0]


def test_a_single_rating(fit):
    model = fit(("a", "x", 4))
    assert_allclose(model.predict([("a", "x")]), 4)
    assert model.recommend().empty
    assert model.similar_items("x").empty
    assert model.explain("a", "x").rating == 4


def test_one_cluster_a_side(make, log, held_out):
    if "n_user_clusters" not in make().get_params():
        pytest.skip("the model has no clusters to count")
    model = make().set_params(n_user_clusters=1, n_item_clusters=1).fit(log)
    assert model.predict(held_out).mean() == pytest.approx(log.rating.mean(), abs=0.2)
    assert len(model.recommend(history=[("new", 2, 5)], n=3)) == 3


def test_one_cluster_a_side_predicts_the_mean(log, held_out):
    model = make_predictor("sqe1:n_user_clusters=1,n_item_clusters=1").fit(log)
    assert_allclose(model.predict(held_out), log.rating.mean())


@pytest.mark.filterwarnings("ignore::recco.ReccoWarning")
def test_a_new_user_in_the_test_set_is_scored_like_the_rest(make, log, held_out):
    test = pd.concat([held_out, pd.DataFrame({"user": ["new"], "item": ["3"], "rating": [2.0]})])
    scores = recco.evaluate([make()], Ratings.from_frame(log), test=Ratings.from_frame(test))
    assert scores.n_test.tolist() == [len(test)]
    errors = make().fit(log).predict(test) - test.rating
    assert scores.mae.iloc[0] == pytest.approx(errors.abs().mean())


def test_the_columns_of_a_prediction_agree(model, held_out):
    frame = model.predict_frame(held_out)
    assert frame[["user", "item"]].to_numpy().tolist() == held_out.iloc[:, :2].to_numpy().tolist()
    assert_array_equal(frame.prediction, model.predict(held_out))
    assert set(frame.on_scale) <= {1, 2, 3, 4, 5}
    if frame.low.notna().any():
        assert frame.on_scale.between(frame.low, frame.high).all()
        assert held_out.rating.between(frame.low, frame.high).mean() > 0.75


def test_no_pairs_give_no_predictions(model, held_out):
    assert model.predict(held_out.head(0)).shape == (0,)
    assert model.predict_frame([]).shape == (0, 7)
