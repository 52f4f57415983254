"""What is particular to `BregmanPredictor`. The shared suite covers the rest."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_info

import recco
from recco import BiasPredictor, BregmanPredictor, ReccoError
from recco.bregman.divergences import DIVERGENCES
from recco.bregman.fit import fit_coclustering

pytestmark = pytest.mark.filterwarnings("ignore::recco.ReccoWarning")


def log_of(means, seed=0):
    rng = np.random.default_rng(seed)
    users, items = np.nonzero(rng.random(means.shape) < 0.5)
    ratings = rng.normal(means[users, items], 0.5)
    return pd.DataFrame({"user": users, "item": items, "rating": ratings})


def test_sizes_follow_the_data():
    tastes = 2 * np.eye(4)[np.arange(120) % 4][:, np.arange(80) % 4]
    model = BregmanPredictor().fit(log_of(tastes))
    assert (model.n_user_clusters_, model.n_item_clusters_) == (4, 4)
    assert adjusted_rand_score(model.user_labels_, np.arange(120) % 4) == 1

    model = BregmanPredictor().fit(log_of(np.add.outer(np.arange(120) / 60, np.arange(80) / 40)))
    assert (model.n_user_clusters_, model.n_item_clusters_) == (1, 1)


def test_the_automatic_choices_ignore_units_and_threads(fitted, log, held_out):
    with recco.use_threads(3):
        rescaled = BregmanPredictor().fit(log.assign(rating=200 * (log["rating"] - 3)))
    expected = fitted("bregman").predict(held_out)
    np.testing.assert_allclose(rescaled.predict(held_out) / 200 + 3, expected, atol=1e-3)


def test_a_newcomer_joins_a_cluster_only_on_enough_evidence():
    """Two tastes lie 0.6 apart under noise of 0.5. A rating of 0.3 gains 0.18 nats, of 0.69."""
    tastes = 0.3 * np.where(np.add.outer(np.arange(100), np.arange(60)) % 2, -1, 1)
    model = BregmanPredictor(2, 2, scheme=1, shrinkage=0).fit(log_of(tastes))
    stranger = model.predict([("nobody", 58)])
    one, ten = (model.with_ratings([("new", 2 * n, 0.3) for n in range(k)]) for k in (1, 10))
    assert one.user_labels_[-1] == -1
    assert one.predict([("new", 58)]) == pytest.approx(stranger)
    assert ten.user_labels_[-1] == model.user_labels_[0]


def test_one_cluster_a_side_is_the_bias_model():
    rng = np.random.default_rng(0)
    log = log_of(rng.normal(0, 1, (80, 1)) + rng.normal(0, 0.1, 40)).sample(500, random_state=0)
    ours, bias = BregmanPredictor(1, 1).fit(log), BiasPredictor().fit(log)
    assert ours.item_shrinkage_ > 10 * ours.user_shrinkage_
    added = [("new", 3, 2.0), (5, "film", -1.0)]
    pairs = [(user, item) for user in (*range(80), "new") for item in (*range(40), "film")]
    for one, other in ((ours, bias), (ours.with_ratings(added), bias.with_ratings(added))):
        np.testing.assert_allclose(one.predict(pairs), other.predict(pairs), atol=2e-3)


def test_each_side_may_have_a_shrinkage_of_its_own(log):
    model = BregmanPredictor(2, 2, shrinkage=7, item_shrinkage=0.5).fit(log)
    assert (model.user_shrinkage_, model.item_shrinkage_, model.shrinkage_) == (7, 0.5, 7)
    model = BregmanPredictor(2, 2, shrinkage=7, user_shrinkage="auto").fit(log)
    assert model.user_shrinkage_ == BregmanPredictor(2, 2).fit(log).user_shrinkage_ != 7


def test_a_given_size_is_kept_and_a_surplus_is_dropped():
    model = BregmanPredictor(n_user_clusters=50).fit(log_of(np.ones((6, 40))))
    assert model.n_user_clusters_ == 6


@pytest.mark.parametrize("scheme", [1, 3, 4])
@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_newcomers_and_files_under_every_divergence(log, held_out, divergence, scheme, tmp_path):
    BregmanPredictor(2, 3, divergence, scheme, n_init=1).fit(log).save(tmp_path / "m.recco")
    model = recco.load(tmp_path / "m.recco")
    assert np.abs(model.predict(held_out) - held_out["rating"]).mean() < 0.55

    added = [("new", "2", 5), ("new", "3", 1), ("2", "film", 5), ("3", "film", 1)]
    grown = model.with_ratings(pd.DataFrame(added, columns=["user", "item", "rating"]))
    fans, others = grown.predict(
        [("new", "4"), ("4", "film"), ("new", "5"), ("5", "film")]
    ).reshape(2, 2)
    stranger = model.predict([("nobody", "4")])[0]
    assert others.max() < 2.5 < stranger < 3.5 < fans.min()


@pytest.mark.parametrize(("divergence", "value"), [("i-divergence", -1), ("itakura-saito", 0)])
def test_a_new_rating_outside_the_domain_is_refused(divergence, value):
    message = f"{divergence}.*{value}.*Shift"
    ratings = recco.Ratings.from_arrays(["a", "b"], ["x", "x"], [2, 3], scale=(-1, 3))
    model = BregmanPredictor(divergence=divergence).fit(ratings)
    with pytest.raises(ReccoError, match=message):
        model.with_ratings([("c", "x")], [value])


@pytest.mark.parametrize("divergence", DIVERGENCES)
@pytest.mark.parametrize("ratings", [[0.9], [0.9, 0.9, 0.9]])
def test_constant_ratings(divergence, ratings):
    pairs = [("a", "x"), ("b", "x"), ("b", "y")]
    model = BregmanPredictor(divergence=divergence).fit(pairs[: len(ratings)], ratings)
    assert model.predict([*pairs, ("a", "y")]).tolist() == [0.9] * 4


@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_units_do_not_matter(log, divergence):
    plain, scaled = (
        BregmanPredictor(2, 2, divergence)
        .fit(log.assign(rating=factor * log["rating"]))
        .predict(log)
        for factor in (1, 200)
    )
    np.testing.assert_allclose(scaled, 200 * plain, rtol=1e-6)


@pytest.mark.parametrize(
    "option",
    [
        {"n_user_clusters": 0},
        {"n_item_clusters": "many"},
        {"shrinkage": "no"},
        {"scheme": 0},
        {"item_shrinkage": -1},
    ],
)
def test_bad_options_are_named(log, option):
    with pytest.raises(ReccoError, match=f"{next(iter(option))} must be"):
        BregmanPredictor(**option).fit(log)


@pytest.mark.parametrize(("name", "peers_mae"), [("ml-100k", 0.754), ("filmtrust", 0.615)])
def test_beats_pearson_and_keeps_up_with_bias(data, name, peers_mae):
    train, test = (pd.read_csv(data / f"splits/{name}.{p}.csv.gz") for p in ("train", "test"))
    ours, bias = (
        np.abs(model.fit(train).predict(test) - test["rating"]).mean()
        for model in (BregmanPredictor(), BiasPredictor())
    )
    assert ours < min(peers_mae, bias + 0.002)


def test_a_search_on_threads_leaves_the_limit_on_blas_alone(monkeypatch):
    """Trials that each set the limit and put it back, side by side, would leave it at 1."""

    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def watched(*arguments, **options):
        on_entry.update(blas_threads())
        return fit_coclustering(*arguments, **options)

    on_entry = set()
    monkeypatch.setattr("recco.bregman.tuning.fit_coclustering", watched)
    rng = np.random.default_rng(0)
    with recco.use_threads(2):
        before = blas_threads()
        BregmanPredictor().fit(np.indices((12, 9)).reshape(2, -1).T, rng.integers(1, 6, 108))
        assert blas_threads() == before
    assert on_entry <= {1}
