import math

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import mutual_info_score

torch = pytest.importorskip("torch")

from recco.deep.coclustering import losses, paper  # noqa: E402
from recco.deep.coclustering.losses import FixedMatrix  # noqa: E402
from recco.deep.runtime import running  # noqa: E402

TABLE = np.array([[5, 1, 0], [2, 7, 3]])


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def test_reconstruction_error_is_the_mean_squared_distance():
    assert losses.reconstruction_error(tensor([[3, 4], [1, 1]]), tensor([[0, 0], [1, 2]])) == 13


def test_cross_entropy_by_hand():
    loss = losses.cross_entropy(
        tensor([[1, 0], [0.5, 0.5]]), tensor([[0.25, 0.75], [0.5, 0.5]]).log()
    )
    assert loss.item() == pytest.approx((math.log(4) + math.log(2)) / 2)


def test_mixture_loss_by_hand():
    log_joint, log_memberships = tensor([[0.1, 0.4]]).log(), tensor([[0.5, 0.5]]).log()
    bound, likelihood = (losses.mixture_loss(log_joint, log_memberships, a) for a in (None, "log"))
    assert bound.item() == pytest.approx(-math.log(math.sqrt(0.2 * 0.8)))
    assert likelihood.item() == pytest.approx(-math.log(0.5))


def test_mutual_information_matches_scikit_learn():
    expected = mutual_info_score(None, None, contingency=TABLE)
    assert losses.mutual_information(tensor(TABLE)).item() == pytest.approx(expected)


def test_cross_loss_is_minus_the_log_of_the_share_kept():
    two_blocks = tensor(np.eye(2))
    assert losses.cross_loss(two_blocks, math.log(2)).item() == pytest.approx(0, abs=1e-9)
    assert losses.cross_loss(two_blocks, math.log(4)).item() == pytest.approx(math.log(2))


def test_the_printed_cross_loss_matches_its_sums():
    rows, columns = np.array([[9, 1], [6, 4], [2, 8]]), np.array([[7, 3], [1, 9], [4, 6], [10, 0]])
    joint = rows @ columns.T
    blocks = [[joint[np.ix_(r, c)].sum() for c in ([0, 3], [1, 2])] for r in ([0, 1], [2])]
    kept, whole = (mutual_info_score(None, None, contingency=np.array(t)) for t in (blocks, joint))
    loss = paper.printed_cross_loss(tensor(rows / 10), tensor(columns / 10))
    assert loss.item() == pytest.approx(1 - kept / whole)


def test_penalties_by_hand():
    assert paper.weight_penalty([tensor([[1, 2]]), tensor([[3], [-1]])]) == 15
    assert paper.covariance_penalty(tensor([[[2, 9], [9, 4]], [[1, 0], [0, 0.5]]])) == 3.75


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_fixed_matrix_gives_the_product_and_its_gradient(form):
    with running("cpu", np.random.default_rng(0)) as runtime:
        vector = runtime.tensor(np.array([[1.0], [2.0], [3.0]])).requires_grad_()
        product = FixedMatrix(form(TABLE * 1.0), runtime) @ vector
        (product[0] + 10 * product[1]).backward()
    assert product.ravel().tolist() == [7, 25]
    assert vector.grad.ravel().tolist() == [25, 71, 30]
