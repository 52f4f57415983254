import numpy as np
import pytest

from recco.bregman.fit import fit_coclustering
from recco.bregman.matrices import dense_cells
from recco.segmentation.tastes import TasteCells


def test_the_factors_cocluster_as_their_centred_product_does():
    rng = np.random.default_rng(0)
    factors = rng.normal(1, 1, (30, 3)), rng.normal(1, 1, (20, 3))
    cells = TasteCells(factors, (rng.random(30) + 0.5, rng.random(20) + 0.5))
    users, items = (
        side - np.average(side, axis=0, weights=weights)
        for side, weights in zip(factors, cells.weights, strict=True)
    )
    dense = dense_cells(users @ items.T, np.outer(*cells.weights))
    start = [np.arange(30) % 3, np.arange(20) % 4]
    ours, plain = (
        fit_coclustering(each, (3, 4), scheme=1, start=start, rng=rng) for each in (cells, dense)
    )

    np.testing.assert_allclose([row.values for row in cells.entries()], users @ items.T, atol=1e-9)
    assert ours.objectives == pytest.approx(plain.objectives)
    np.testing.assert_allclose(ours.model.reconstruct(), plain.model.reconstruct(), atol=1e-9)
