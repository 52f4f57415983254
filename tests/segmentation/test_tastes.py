import numpy as np
import pytest
from scipy.stats import norm

from recco.bregman.data.matrices import dense_cells
from recco.bregman.fit import fit_coclustering
from recco.segmentation.factors import FactorPosterior
from recco.segmentation.regions import Regions
from recco.segmentation.taste_cells import TasteCells


def test_the_factors_cocluster_as_their_product_does():
    rng = np.random.default_rng(0)
    factors = rng.normal(1, 1, (30, 3)), rng.normal(1, 1, (20, 3))
    cells = TasteCells(factors, (rng.random(30) + 0.5, rng.random(20) + 0.5))
    users, items = factors
    dense = dense_cells(users @ items.T, np.outer(*cells.weights))
    start = [np.arange(30) % 3, np.arange(20) % 4]
    ours, plain = (
        fit_coclustering(each, (3, 4), scheme=1, start=start, rng=rng) for each in (cells, dense)
    )

    np.testing.assert_allclose([row.values for row in cells.entries()], users @ items.T, atol=1e-9)
    assert ours.objectives == pytest.approx(plain.objectives)
    np.testing.assert_allclose(ours.model.reconstruct(), plain.model.reconstruct(), atol=1e-9)


def test_confidence_is_the_normal_probability_of_a_half_space():
    regions = Regions(np.array([[1.0, 1], [-1, -1]]), np.zeros(2), np.zeros((2, 2)))
    means = np.array([[0.0, 0], [0.5, 0.5], [-2, 0.5]])
    users = FactorPosterior(means, np.tile([1.0, 0.25, 0.5], (3, 1)))
    clusters = regions.clusters(means)

    assert clusters.tolist() == [0, 0, 1]
    expected = norm.cdf(abs(means.sum(axis=1)) / np.sqrt(1 + 2 * 0.25 + 0.5))
    np.testing.assert_allclose(regions.confidence(users, clusters), expected, atol=0.03)
