import numpy as np
from scipy import sparse

from recco.deep.coclustering.leave_one_out import LeaveOneOutPosterior, enforce_min_shares


def test_log_likelihoods_match_refitting_without_each_row():
    rng = np.random.default_rng(0)
    counts, memberships = rng.poisson(0.7, (12, 9)), rng.dirichlet(np.ones(3), 12)
    posterior = LeaveOneOutPosterior(sparse.csr_array(counts * 1.0), memberships.argmax(axis=1), 3)
    counts = counts / counts[counts > 0].mean()
    expected = []
    for row in range(12):
        others = np.arange(12) != row
        profiles = memberships[others].T @ counts[others] + posterior.prior
        expected.append(np.log(profiles / profiles.sum(axis=1, keepdims=True)) @ counts[row])
    np.testing.assert_allclose(posterior.log_likelihoods(memberships), expected)


def test_a_misplaced_row_is_not_held_by_words_of_its_own():
    counts = np.column_stack([np.kron(np.eye(2), np.ones((10, 5))), np.zeros((20, 100))])
    counts[0, 10:] = 1
    memberships = np.eye(2)[[1] + [0] * 9 + [1] * 10]
    posterior = LeaveOneOutPosterior(sparse.csr_array(counts), memberships.argmax(axis=1), 2)
    assert posterior(memberships, 1.0).argmax(axis=1).tolist() == [0] * 10 + [1] * 10


def test_only_a_dying_cluster_is_raised_and_just_enough():
    logits = np.array([[0.0, -1], [0, -5], [0, -2], [0, -9]])
    raised = enforce_min_shares(logits, min_shares=np.array([0.5, 0.5]))
    np.testing.assert_array_equal(raised - logits, [[0, 2]] * 4)


def test_after_annealing_the_better_labels_are_kept():
    counts = sparse.csr_array(np.kron(np.eye(2), np.ones((10, 5))))
    true, mixed = np.repeat([0, 1], 10), np.tile([0, 1], 10)
    for start, learnt in ((true, mixed), (mixed, true)):
        targets = LeaveOneOutPosterior(counts, start, 2)(np.eye(2)[learnt], 1.0)
        np.testing.assert_array_equal(targets.argmax(axis=1), true)
