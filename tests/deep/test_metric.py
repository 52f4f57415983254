import numpy as np
import pytest
from scipy import sparse

from recco.deep.coclustering import metric
from recco.deep.coclustering.starts import image_start

PICTURES = np.random.default_rng(0).normal(size=(40, 30)).cumsum(axis=1)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_contrast_by_hand_in_any_batches(monkeypatch, form):
    monkeypatch.setattr(metric, "BATCH_ROWS", 2)
    smoother = sparse.csr_array([[0, 1, 0], [0.5, 0, 0.5], [0, 1, 0]])
    contrast = metric.LocalContrast(np.array([0, 1, 3]), smoother)
    rows = form([[5.0, 5, 9, 5], [0, 0, 9, 8], [0, 1, 9, 2]])
    np.testing.assert_allclose(contrast(rows), [[0, 0, 0], [2, 2, 2], [0, 1, 0]])


def test_whitening_shrinks_the_direction_in_which_neighbours_differ():
    corners = np.array([[-1.0, -1], [1, -1], [-1, 1], [1, 1]])
    side_by_side = sparse.csr_array(np.kron(np.eye(2), [[0, 1], [1, 0]]))
    axes = metric.neighbour_whitening(corners, side_by_side).axes
    expected = 1 / (np.array([2, 0]) + metric.RIDGE)
    np.testing.assert_allclose(axes @ axes.T, np.diag(expected), atol=1e-12)


def test_a_row_gets_the_point_that_it_had_in_training(monkeypatch):
    monkeypatch.setattr(metric, "MAX_CONTRAST_COLUMNS", 20)
    rng = np.random.default_rng(0)
    learnt, points, _ = metric.learn_metric(PICTURES, image_start(PICTURES, (2, 2), rng), rng)
    assert len(learnt.contrast.columns) == 20
    np.testing.assert_allclose(learnt(PICTURES[3:5]), points[3:5], atol=1e-4)
