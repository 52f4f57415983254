import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recco import Ratings, Scale
from recco.evaluation.calibration import calibration_sums, pooled_table, thresholds
from recco.evaluation.ranking_metrics import ranking_scores
from recco.evaluation.rating_metrics import paired_margin, rating_errors


def ratings_of(values, weights=None):
    return Ratings.from_arrays(np.arange(len(values)), ["x"] * len(values), values, weights=weights)


def test_errors_by_hand_with_a_weight_as_a_repeat():
    predicted = pd.DataFrame(
        {"prediction": [2.5, 4, 3], "on_scale": [3, 4, 3], "low": [2, 3, 3], "high": [4, 5, 4]}
    )
    errors = rating_errors(predicted, ratings_of([1, 5, 3], weights=[1, 1, 2]))
    expected = {"mae": 2.5 / 4, "mae_on_scale": 3 / 4, "rmse": (3.25 / 4) ** 0.5, "coverage": 3 / 4}
    assert errors == pytest.approx(expected | {"mean_error": 0.5 / 4})
    assert np.isnan(rating_errors(predicted.assign(low=np.nan), ratings_of([1, 5, 3]))["coverage"])


def test_the_margin_is_a_paired_t_interval_over_users():
    differences = np.random.default_rng(0).normal(size=30)
    low, high = stats.ttest_1samp(differences, 0).confidence_interval()
    assert paired_margin(differences, np.ones(30)) == pytest.approx((high - low) / 2)
    # Ten identical ratings from each user are no more evidence than one.
    assert paired_margin(10 * differences, np.full(30, 10)) == pytest.approx((high - low) / 2)
    assert np.isnan(paired_margin(np.array([1.0, 0]), np.array([3.0, 0])))


def test_calibration_by_hand():
    chances = np.array([[1.0, 0.35], [0.9, 0.31], [0.33, 0.0]])
    table = pooled_table([calibration_sums(chances, np.array([2, 3]), ratings_of([3, 1, 1]))])
    assert table[["low", "count", "predicted", "observed"]].to_numpy() == pytest.approx(
        np.array([[0, 1, 0, 0], [0.3, 3, 0.33, 1 / 3], [0.9, 2, 0.95, 0.5]])
    )


def test_the_standard_error_allows_for_nested_claims():
    rng = np.random.default_rng(0)
    chances = np.array([0.58, 0.55, 0.51])
    values = (rng.random((4_000, 50, 1)) < chances).sum(axis=2)
    levels = np.array([1, 2, 3])
    table = pooled_table(
        [calibration_sums(np.tile(chances, (50, 1)), levels, ratings_of(values[0]))]
    )
    assert table["standard_error"].item() == pytest.approx(
        (values.mean(axis=1) / 3).std(), rel=0.05
    )


def test_thresholds():
    assert thresholds(Scale.stepped(1, 5, 1)).tolist() == [2, 3, 4, 5]
    assert thresholds(Scale(-10, 10)).tolist() == list(range(-9, 10))


def test_ranking_by_hand():
    lists = pd.DataFrame({"user": [*"aabb"], "rank": [1, 2, 1, 2], "item": [*"xyxz"]})
    relevant = pd.DataFrame({"user": [*"abbbc"], "item": [*"yxzwx"]})
    assert ranking_scores(lists, relevant, n=2, n_items=6) == pytest.approx(
        {
            "precision": (1 / 2 + 1 + 0) / 3,
            "recall": (1 + 2 / 3 + 0) / 3,
            "ndcg": (1 / np.log2(3) + 1 + 0) / 3,
            "catalogue_coverage": 3 / 6,
        }
    )


def test_an_empty_list_scores_nothing():
    lists = pd.DataFrame({"user": ["a"], "rank": [1], "item": ["x"]}).iloc[:0]
    scores = ranking_scores(lists, pd.DataFrame({"user": ["a"], "item": ["x"]}), n=5, n_items=1)
    assert set(scores.values()) == {0}
