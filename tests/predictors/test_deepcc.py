"""What is particular to the DeepCC predictor. The shared suite covers the rest."""

import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import orth
from sklearn.metrics import root_mean_squared_error

import recco
from recco import ReccoError
from recco.evaluation.cluster_metrics import purity
from recco.predictors.bias import BiasPredictor
from recco.predictors.deepcc import DeepCCPredictor

pytest.importorskip("torch")


def test_soft_clusters_find_planted_tastes_rather_than_audiences():
    world = recco.datasets.simulate(40_000)
    model = DeepCCPredictor(8, 9, random_state=0).fit(world.ratings)
    for memberships, ids, groups, n_clusters, least in (
        (model.user_memberships_, model.user_ids_, world.user_groups, 8, 0.65),
        (model.item_memberships_, model.item_ids_, world.item_groups, 9, 0.8),
    ):
        assert memberships.shape == (len(ids), n_clusters)
        assert_allclose(memberships.sum(axis=1), 1, atol=1e-5)
        assert purity(groups[list(ids)], memberships.argmax(axis=1)) > least


def test_a_newcomer_joins_the_clusters_of_those_who_agree(log):
    model = DeepCCPredictor(2, 2, max_steps=100).fit(log)
    model = model.with_ratings([("new", item) for item in range(1, 13)], [1, 5] * 6)
    *known, newcomer = model.user_memberships_.argmax(axis=1)
    assert_allclose(np.equal(known, newcomer), np.arange(80) % 2 == 0)


@pytest.mark.filterwarnings("ignore::recco.ReccoWarning")
def test_a_short_history_serves_about_as_well_as_under_the_bias_model(data):
    log = recco.read_ratings(data / "splits" / "ml-100k.train.csv.gz").to_frame()
    new = log.user.astype(int) % 6 == 0
    models = DeepCCPredictor().fit(log[~new]), BiasPredictor().fit(log[~new])
    # Each newcomer comes in several copies with different beginnings, or luck would decide.
    copies = pd.concat(log[new].assign(user=log.user + f"-{n}") for n in range(8))
    copies = copies.sample(frac=1, random_state=0)
    age = copies.groupby("user").cumcount()
    later = copies[age >= 5]

    def error(model):
        return root_mean_squared_error(later.rating, model.predict(later))

    for length in (1, 5):
        ours, bias = (error(model.with_ratings(copies[age < length])) for model in models)
        assert ours < min(error(models[0]), bias + 0.01)


def test_light_ratings_count_for_little_and_the_unit_of_weights_for_nothing(log, held_out):
    lies = np.random.default_rng(0).random(len(log)) < 0.5
    pairs, values = log[["user", "item"]], np.where(lies, 6 - log.rating, log.rating)
    weights = np.where(lies, 0.01, 1)
    model, heavier = (
        DeepCCPredictor(max_steps=100).fit(pairs, values, weights * unit) for unit in (1, 1024)
    )
    assert np.abs(model.predict(held_out) - held_out.rating).mean() < 0.8  # 1.4 if lies counted
    assert_allclose(heavier.predict(held_out), model.predict(held_out), atol=1e-4)


def test_a_new_item_is_liked_by_those_who_like_its_kind(log):
    items = {"item": range(32), "kind": ["even", "odd"] * 16}
    ratings = recco.Ratings.from_frame(log).with_attributes(items=items)
    model = DeepCCPredictor(max_steps=100).fit(ratings)
    model = model.with_items({"item": [33], "kind": ["odd"]})
    for item in (30, 31, 33):
        found = model.predict([(user, item) for user in range(80)])
        assert np.abs(found - np.where(np.arange(80) % 2 == item % 2, 4.4, 1.6)).mean() < 0.5


def test_a_user_is_predicted_as_of_late_and_the_mood_fades():
    rng = np.random.default_rng(0)
    users, items = np.divmod(np.arange(150 * 40), 40)
    days = rng.choice([0, 200, 400, 600], len(users))
    moods = rng.normal(size=(150, 4))
    values = moods[users, days // 200] + rng.normal(0, 0.3, len(users))
    start = np.datetime64("2020-01-01")
    model = DeepCCPredictor(max_steps=60).fit(
        recco.Ratings.from_arrays(users, items, values, times=start + days)
    )
    pairs = pd.DataFrame({"user": range(150), "item": 0})
    usual = moods.mean(axis=1)
    assert root_mean_squared_error(moods[:, 3], model.predict(pairs)) < 0.45  # usual is off by 0.87
    later = recco.Ratings.from_frame(pairs.assign(rating=0, time=start + 9000))
    assert root_mean_squared_error(usual, model.predict(later)) < 0.45


def test_intervals_cover_and_are_wider_for_erratic_users():
    rng = np.random.default_rng(0)
    users, items = np.divmod(np.arange(200 * 60), 60)
    values = rng.normal(size=60)[items] + rng.normal(0, np.where(users % 2, 1, 0.4))
    cells, seen = (
        pd.DataFrame({"user": users, "item": items, "rating": values}),
        rng.random(len(users)) < 0.7,
    )
    found = DeepCCPredictor(max_steps=20).fit(cells[seen]).predict_frame(cells[~seen])
    covered = cells.rating[~seen].between(found.low, found.high).groupby(users[~seen] % 2).mean()
    assert_allclose(covered, 0.8, atol=0.05)


@pytest.mark.parametrize("name", ["deepcc", "blend"])
def test_the_chances_have_the_prediction_as_their_mean(fitted, name, held_out):
    model = fitted(name)
    chances = model.predict_proba(held_out)
    assert_allclose(chances.sum(axis=1), 1)
    assert_allclose(chances @ np.arange(1, 6), model.predict(held_out), atol=1e-3)
    assert_allclose(model.predict_at_least(held_out, [4])[:, 0], chances[:, 3:].sum(axis=1))
    # Given the planted means, the entropy is 0.89. The histogram's is 1.5.
    assert -np.log(chances[np.arange(len(held_out)), held_out.rating.astype(int) - 1]).mean() < 1.05


@pytest.mark.parametrize(
    "option",
    [
        {"n_user_clusters": 0},
        {"n_item_clusters": 10**9},
        {"code_size": 1.5},
        {"penalty": -1},
        {"cross_weight": "high"},
        {"mixture_weight": np.nan},
        {"max_steps": 0},
        {"device": "abacus"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(log, option):
    with pytest.raises(ReccoError, match=next(iter(option))):
        DeepCCPredictor(**option).fit(log)


def test_fitting_without_torch_names_the_extra(log, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ReccoError, match=r"\[deep\]"):
        DeepCCPredictor().fit(log)


@pytest.mark.filterwarnings("ignore::recco.ReccoWarning")
def test_the_first_file_of_a_few_users_does_not_span_their_lists(tmp_path):
    rng = np.random.default_rng(0)
    lists = rng.random((20, 300)) < 0.6
    users, items = np.nonzero(lists)
    model = DeepCCPredictor(max_steps=10).fit(np.c_[users, items], rng.integers(1, 6, len(users)))
    model.save(tmp_path / "m.recco")
    assert_allclose(
        recco.load(tmp_path / "m.recco").predict([(0, 1), (5, 7)]), model.predict([(0, 1), (5, 7)])
    )
    (tmp_path / "m.recco.private").unlink()

    def explained(model):
        """The share of the variance of the users' lists that lies in the span of the tables."""
        encoder, known = model.parameters_.networks.users.encoder, model.parameters_.networks.items
        tables = encoder.feedback_basis, encoder.mask_embeddings, encoder.rating_embeddings
        joined = np.hstack([*tables, known.known.codes]).astype(float)
        span = orth(joined - joined.mean(axis=0), rcond=1e-5)
        centred = lists[:, np.array(list(model.item_ids_), int)] - lists.mean(axis=1, keepdims=True)
        return ((centred @ span) ** 2).sum() / (centred**2).sum()

    assert explained(model) > 0.9
    assert explained(recco.load(tmp_path / "m.recco")) < 0.35  # 4 directions for 20 lists
