import numpy as np
from sklearn.metrics import adjusted_rand_score

from recco.compute.kmeans import kmeans


def test_finds_separate_groups_from_a_sample():
    rng = np.random.default_rng(0)
    groups = rng.integers(5, size=3000)
    points = 10 * np.eye(5)[groups] + rng.normal(size=(3000, 5))
    assert adjusted_rand_score(groups, kmeans(points, rng.random(3000), 5, 3, rng)) == 1


def test_a_light_outlier_gets_no_cluster():
    points, weights = np.array([[0.0], [1], [20]]), np.array([1, 1, 1e-6])
    first, second, outlier = kmeans(points, weights, 2, 3, np.random.default_rng(0))
    assert first != second == outlier
