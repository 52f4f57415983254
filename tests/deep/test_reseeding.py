import numpy as np
import pytest
from scipy import sparse

from recco.deep.coclustering import reseeding
from recco.deep.coclustering.reseeding import IncrementalReseeding, normalised_cut
from recco.evaluation.cluster_metrics import ari


def cliques(*sizes, bridge=0.01):
    """Complete graphs, with one weak link from each to the next."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    weights = (labels[:, None] == labels) - np.eye(len(labels))
    for first in np.cumsum(sizes)[:-1]:
        weights[first - 1, first] = weights[first, first - 1] = bridge
    return sparse.csr_array(weights), labels


def reseeded(graph, labels):
    teacher = IncrementalReseeding(graph, labels, np.random.default_rng(0))
    targets = np.eye(labels.max() + 1)[labels]
    for progress in np.linspace(0, 1, 20):
        targets = teacher(targets, progress)
    return targets.argmax(axis=1)


def test_normalised_cut_by_hand():
    graph, labels = cliques(2, 3, bridge=1)
    assert normalised_cut(graph, 2, labels) == pytest.approx(1 / 3 + 1 / 7)
    assert normalised_cut(graph, 3, labels) == pytest.approx(1 / 3 + 1 / 7 + 1)


def test_visits_are_the_sum_of_the_walks_powers():
    graph, labels = cliques(2, 3, bridge=1)
    step = graph.toarray() / graph.sum(axis=1)[:, None]
    powers = [np.linalg.matrix_power(step, n + 1) for n in range(reseeding.WALK_STEPS)]
    teacher = IncrementalReseeding(graph, labels, np.random.default_rng(0))
    np.testing.assert_allclose(teacher.visits(np.eye(5)), sum(powers).T)


def test_reseeding_moves_most_of_a_group_to_its_own_cluster():
    graph, groups = cliques(20, 20, 20)
    assert ari(groups, reseeded(graph, np.repeat([0, 1, 2], [35, 5, 20]))) == 1


def test_reseeding_does_not_carve_up_a_large_group():
    graph, groups = cliques(200, 6, bridge=3)
    assert ari(groups, reseeded(graph, groups)) == 1
