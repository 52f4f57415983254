import time

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recco import BiasPredictor, PearsonKNN, Ratings, ReccoError, ReccoWarning, evaluate
from recco.datasets import simulate
from recco.evaluation import harness
from recco.predictors.registry import make_predictor
from recco.ratings.splits import k_folds

pytestmark = pytest.mark.filterwarnings("ignore::recco.errors.ReccoWarning")


@pytest.fixture(scope="module")
def ratings():
    return simulate(4_000, sounds_awful=0).ratings


def log(*rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating"])


TRAIN = log(("a", "x", 1), ("a", "y", 2), ("b", "x", 4), ("b", "z", 5))


def test_a_test_set_by_hand_with_cold_rows_scored_too():
    # Nobody has a neighbour, so pearson answers with a's mean, x's mean and the overall mean.
    test = log(("a", "z", 2), ("new", "x", 4), ("new", "w", 3))
    with pytest.warns(ReccoWarning, match="2 of 3 test ratings") as notes:
        row = evaluate("pearson", TRAIN, test=test).iloc[0]
    assert len(notes) == 1
    assert row[["mae", "rmse", "n_test", "cold_share"]].tolist() == pytest.approx(
        [2 / 3, (2.5 / 3) ** 0.5, 3, 2 / 3]
    )
    assert row[["coverage", "mae_sd", "mae_vs_pearson"]].isna().all()


def test_folds_give_the_mean_and_spread_of_separate_fits(ratings):
    maes = [
        np.abs(BiasPredictor().fit(train).predict(test) - test.values).mean()
        for train, test in k_folds(ratings, 3, 7)
    ]
    bias, pearson = evaluate(["bias", "pearson"], ratings, folds=3, random_state=7).itertuples()
    assert (bias.mae, bias.mae_sd) == pytest.approx((np.mean(maes), np.std(maes, ddof=1)))
    assert bias.n_test == pearson.n_test == len(ratings)
    assert bias.mae_vs_pearson == pytest.approx(bias.mae - pearson.mae)
    assert bias.mae_vs_pearson_low < bias.mae_vs_pearson < bias.mae_vs_pearson_high


def test_the_interval_is_paired(ratings):
    twin = evaluate({"one": PearsonKNN(), "twin": PearsonKNN()}, ratings, folds=2).iloc[1]
    assert (twin["model"], twin["mae_vs_pearson_low"], twin["mae_vs_pearson_high"]) == (
        "twin",
        0,
        0,
    )


def test_by_time_trains_on_the_past(ratings):
    late = ratings.times > np.sort(ratings.times)[2_999]
    expected = evaluate("bias", ratings.subset(~late), test=ratings.subset(late))
    table = evaluate("bias", ratings, by_time=0.25)
    assert (table["mae"][0], table["n_test"][0]) == (expected["mae"][0], 1_000)


def test_pairs_in_both_logs_never_reach_training(ratings):
    train, test = next(k_folds(ratings, 4))
    with pytest.warns(ReccoWarning, match="1,000 pairs are in both"):
        overlapping = evaluate("pearson", ratings, test=test)
    assert overlapping["mae"][0] == evaluate("pearson", train, test=test)["mae"][0]


@pytest.mark.parametrize(
    ("test", "note"),
    [
        (log(("u1", "x", 2)), "look like 'a', 'b'; test ids like 'u1'"),
        (log(("a", "z", 9)), "outside"),
    ],
)
def test_a_test_set_of_another_kind_is_pointed_out(test, note):
    with pytest.warns(ReccoWarning, match=note):
        evaluate("pearson", TRAIN, test=test)


def test_only_a_default_model_may_drop_out(monkeypatch):
    monkeypatch.setattr(harness, "default_models", lambda ranking: ["idiv1", "pearson"])
    negative = TRAIN.assign(rating=[-1, -2, -4, 5])
    with pytest.warns(ReccoWarning, match="idiv1 is left out"):
        assert evaluate(None, negative, folds=2)["model"].tolist() == ["pearson"]
    with pytest.raises(ReccoError, match=r"^idiv1: "):
        evaluate(["idiv1", "pearson"], negative, folds=2)


def copies(frame, n=5):
    """`n` users in place of each one."""
    return pd.concat(frame.assign(user=frame["user"] + str(copy)) for copy in range(n))


def test_top_n_by_hand():
    train = copies(log(("a", "x", 5), ("b", "x", 5), ("b", "y", 4), ("c", "z", 1)))
    test = copies(log(("a", "y", 4), ("c", "y", 5), ("b", "z", 3)))
    # With x seen, a is offered y: a hit. c is offered x: a miss. b liked nothing.
    row = evaluate("popular", train, test=test, top=1).iloc[0]
    assert row[["precision", "recall", "ndcg", "catalogue_coverage"]].tolist() == pytest.approx(
        [0.5, 0.5, 0.5, 2 / 3]
    )
    assert np.isnan(row["mae"])
    assert row[["liked", "n_users_scored"]].tolist() == [4, 10]
    assert evaluate("popular", train, test=test, top=1, liked=3)["ndcg"][0] == pytest.approx(2 / 3)


def test_a_level_that_training_never_used_can_be_relevant():
    train = copies(log(("a", "x", 5), ("b", "y", 5), ("b", "z", 1)), 10)
    row = evaluate("popular", train, test=copies(log(("a", "y", 4)), 10), top=1).iloc[0]
    assert row[["liked", "ndcg"]].tolist() == [4, 1]


def test_lists_are_not_scored_on_a_handful_of_users():
    users, items = np.divmod(np.arange(400), 10)
    plays = pd.DataFrame({"user": users, "item": items, "rating": 1 + items % 4})
    plays.loc[[0, 10, 20], "rating"] = 1_001
    plays = Ratings.from_frame(plays, scale=(1, 1_001))
    cause = r"Only 3 of the 40 test users gave a rating of .* a quarter of the test ratings reach"
    with pytest.raises(ReccoError, match=cause):
        evaluate("popular", plays, top=10)
    assert evaluate("popular", plays, top=10, liked=4)["n_users_scored"][0] == 40


def test_known_and_new_are_scored_apart():
    test = log(("a", "z", 2), ("new", "x", 5), ("a", "w", 1), ("new", "w", 3))
    row = evaluate("mean", TRAIN, test=test).iloc[0]  # which predicts 3
    for group, count, mae, rmse, mean_error in (
        ("known", 1, 1, 1, 1),
        ("new_user", 2, 1, 2**0.5, -1),
        ("new_item", 2, 1, 2**0.5, 1),
    ):
        scores = row[[f"{name}_{group}" for name in ("n", "mae", "rmse", "mean_error")]]
        assert scores.tolist() == pytest.approx([count, mae, rmse, mean_error])


def test_lists_of_known_and_new_users_are_scored_apart():
    train = copies(log(("a", "x", 5), ("b", "x", 5), ("b", "y", 5), ("b", "z", 1)))
    test = copies(log(("a", "y", 5), ("new", "y", 5)))
    row = evaluate("popular", train, test=test, top=2).iloc[0]
    assert row[["ndcg_known_user", "ndcg_new_user", "n_lists_new_user"]].tolist() == pytest.approx(
        [1, 1 / np.log2(3), 5]
    )


def test_intervals_against_a_baseline_are_paired_t_intervals(ratings):
    train, test = next(k_folds(ratings, 3))
    test = test.to_frame().query("rating >= 4").drop_duplicates("user")  # one rating a user
    table = evaluate(["bias", "popular"], train, test=test, top=20, baseline="mean")
    bias = table.iloc[0]
    assert table["model"].tolist() == ["bias", "popular", "mean"]
    assert bias["baseline"] == bias["ndcg_baseline"] == "mean"

    scores = {"mae": [], "ndcg": []}
    for name in ("bias", "mean"):
        model = make_predictor(name).fit(train)
        scores["mae"].append(np.abs(model.predict(test) - test["rating"].to_numpy()))
        hits = test.merge(model.recommend(test["user"], n=20), "left", ["user", "item"])
        scores["ndcg"].append((1 / np.log2(1 + hits["rank"])).fillna(0))
    for score, pair in scores.items():
        interval = bias[[f"{score}_vs_baseline_low", f"{score}_vs_baseline_high"]].tolist()
        assert interval == pytest.approx(stats.ttest_rel(*pair).confidence_interval())

    def rmse_gap(own, theirs, axis):
        return np.mean(own**2, axis) ** 0.5 - np.mean(theirs**2, axis) ** 0.5

    resampled = stats.bootstrap(scores["mae"], rmse_gap, paired=True, n_resamples=2_000, rng=0)
    margin = bias["rmse_vs_baseline_high"] - bias["rmse_vs_baseline"]
    assert margin == pytest.approx(1.96 * resampled.standard_error, rel=0.1)


def test_a_baseline_that_only_ranks_leaves_the_ratings_their_own(ratings):
    models = {"offsets": "bias", "flat": "mean", "hits": "popular", "luck": "random"}
    by_default = evaluate(models, ratings, folds=2, top=5)
    assert by_default.loc[0, ["baseline", "ndcg_baseline"]].tolist() == ["offsets", "hits"]
    chosen = evaluate(models, ratings, folds=2, top=5, baseline="random")
    assert chosen.loc[0, ["baseline", "ndcg_baseline"]].tolist() == ["offsets", "luck"]
    assert chosen["ndcg_vs_baseline"][2] == pytest.approx(chosen["ndcg"][2] - chosen["ndcg"][3])


def test_only_a_model_with_a_distribution_has_coverage_and_calibration(ratings):
    layered, bias = evaluate(["layered", "bias"], ratings, folds=2, calibration=True).itertuples()
    assert layered.coverage > 0.8
    bins = pd.DataFrame(layered.calibration)
    assert bins["count"].sum() == 5 * len(ratings)
    assert np.corrcoef(bins["predicted"], bins["observed"])[0, 1] > 0.98
    assert np.isnan([bias.coverage, bias.calibration]).all()


def test_compiling_is_not_timed(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr("numba.core.event.timer", lambda: clock[0])

    class Slow(PearsonKNN):
        def _fit(self, ratings):
            with numba.core.compiler_lock.global_compiler_lock:
                clock[0] += 60
            clock[0] += 2
            return super()._fit(ratings)

    assert evaluate([Slow()], TRAIN, folds=2)["fit_seconds"][0] == 2


def test_the_callers_estimator_stays_unfitted():
    model = PearsonKNN(k=3)
    assert evaluate([model], TRAIN, folds=2)["model"][0] == "PearsonKNN(k=3)"
    assert not hasattr(model, "parameters_")


@pytest.mark.parametrize(
    ("models", "options", "cause"),
    [
        ([], {}, "at least one model"),
        (["pearsen"], {}, "Did you mean pearson"),
        ([PearsonKNN], {}, "is not a model"),
        ([PearsonKNN(), PearsonKNN()], {}, "pass a dict"),
        (["popular"], {}, "--top"),
        (["bias"], {"folds": 2, "test": TRAIN}, "one way"),
        (["bias"], {"test": TRAIN}, "nothing would be held out"),
        (["bias"], {"folds": 2, "new_items": 0.5}, "one way"),
        (["bias"], {"new_items": 1}, "between 0 and 1"),
        (["popular"], {"new_items": 0.5, "top": 1}, "cannot list an item that has no rating"),
        (["bias"], {"baseline": "bais"}, "Did you mean bias"),
        (["bias"], {"baseline": "trending"}, "--top"),
        (["bias"], {"folds": 1}, "folds must be"),
        (["bias"], {"top": 0}, "top must be"),
        (["bias"], {"liked": 4}, "Add --top"),
        (["bias"], {"top": 1, "liked": float("nan")}, "liked must be a finite number"),
        (["bias"], {"folds": 2, "top": 1, "liked": 6}, "nothing to find"),
    ],
)
def test_mistakes_are_explained(models, options, cause):
    with pytest.raises(ReccoError, match=cause):
        evaluate(models, TRAIN, **options)
