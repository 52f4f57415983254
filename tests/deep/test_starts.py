import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import mutual_info_score

from recco.deep.coclustering.neighbours import (
    mutual_neighbours,
    neighbour_weights,
    spectral_embedding,
)
from recco.deep.coclustering.starts import image_start, information, text_start

COUNTS = np.random.default_rng(0).poisson(1, (30, 12))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_information_matches_scikit_learn(form):
    expected = mutual_info_score(None, None, contingency=COUNTS)
    assert information(form(COUNTS * 1.0)) == pytest.approx(expected)


def cosines(points):
    units = points / np.linalg.norm(points, axis=1, keepdims=True)
    return units @ units.T


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_text_points_match_a_dense_svd(form):
    rows, columns = (sums + sums.mean() for sums in (COUNTS.sum(axis=1), COUNTS.sum(axis=0)))
    left, strengths, right = np.linalg.svd(COUNTS / np.sqrt(np.outer(rows, columns)), False)
    start = text_start(form(COUNTS * 1.0), (2, 3), np.random.default_rng(0))
    for points, vectors in ((start.row_points, left), (start.column_points, right.T)):
        np.testing.assert_allclose(
            cosines(points), cosines((vectors * strengths)[:, 1:]), atol=1e-6
        )
    np.testing.assert_allclose(start.projection(COUNTS), start.row_points, atol=1e-9)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_image_points_match_a_dense_svd(form):
    left, strengths, _ = np.linalg.svd(COUNTS - COUNTS.mean(axis=0), False)
    start = image_start(form(COUNTS * 1.0), (2, 3), np.random.default_rng(0))
    np.testing.assert_allclose(cosines(start.row_points), cosines(left * strengths**0.5), atol=1e-6)


def test_neighbours_weigh_one_over_their_rank():
    weights = neighbour_weights(np.array([[0.0], [1.0], [3.0]])).toarray()
    assert weights.tolist() == [[0, 1, 0.5], [1, 0, 0.5], [0.5, 1, 0]]


def test_each_piece_of_a_graph_gets_its_own_direction():
    graph = sparse.csr_array(np.kron(np.eye(5), np.ones((8, 8))))
    points = spectral_embedding(graph, 5, np.random.default_rng(0))
    np.testing.assert_allclose(cosines(points), graph.toarray(), atol=1e-6)


def test_only_near_and_mutual_links_keep_their_weight():
    weights = sparse.csr_array([[0, 1, 1 / 8], [1 / 4, 0, 0], [1, 0, 0]])
    both, one_way = 0.5 + 0.01 * (1 + 1 / 4) / 2, 0.01 / 2
    expected = [[0, both, one_way], [both, 0, 0], [one_way, 0, 0]]
    np.testing.assert_allclose(mutual_neighbours(weights).toarray(), expected)
