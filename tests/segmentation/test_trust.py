import numpy as np
import pytest

from recco.segmentation.labels import UNPLACED, Labels, correlations
from recco.segmentation.ordering import reading_order
from recco.segmentation.trust import Stability


def test_stability_by_hand():
    clusters = np.array([0, 0, 0, 0, 1, 1, UNPLACED])
    renamed = np.array([1, 1, 1, 1, 0, 0, UNPLACED])
    one_moved = np.array([0, 0, 0, 1, 1, 1, UNPLACED])
    stability = Stability.of(clusters, [renamed, one_moved])

    assert stability.kept.tolist() == [7 / 8, 1]
    assert stability.kept_overall == pytest.approx(11 / 12)
    assert stability.kept_by_chance == pytest.approx((20 / 36 + 18 / 36) / 2)
    assert stability.kappa == pytest.approx((33 - 19) / (36 - 19))
    assert Stability.of(clusters, [renamed]).ari == 1


def test_alike_clusters_end_up_side_by_side_with_likes_on_the_diagonal():
    leanings = np.array([3, -3, 1, -1]), np.array([0, 2, -2])
    labels = Labels(np.array([0, 0, 1, 2, 3, UNPLACED]), np.arange(3))
    ordered = labels.reordered(*reading_order(labels, np.outer(*leanings)))

    assert ordered.users.tolist() == [0, 0, 3, 1, 2, UNPLACED]
    assert ordered.items.tolist() == [1, 0, 2]


def test_correlations_weigh_columns_as_repeats_would():
    lifts, weights = np.random.default_rng(0).normal(size=(3, 4)), np.array([1, 4, 2, 0])

    expected = np.corrcoef(np.repeat(lifts, weights, axis=1))
    np.testing.assert_allclose(correlations(lifts, weights), expected)
