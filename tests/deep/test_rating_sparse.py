"""The sparse products, their gradients and the losses on them, against dense arithmetic."""

import math

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch.testing import assert_close  # noqa: E402

from recco.compute.triples import Triples  # noqa: E402
from recco.deep.rating import sparse as rating_sparse  # noqa: E402
from recco.deep.rating.losses import masked_cross_loss, mixture_loss, squared_error  # noqa: E402
from recco.deep.rating.sparse import Pattern  # noqa: E402

RNG = np.random.default_rng(0)
MASK = RNG.random((9, 7)) < 0.5
MASK[4], MASK[:, 6] = False, False


def normal(*shape):
    return torch.tensor(np.random.default_rng(shape).normal(size=shape), dtype=torch.float32)


def cells_of(mask):
    rows, columns = mask.nonzero()
    triples = Triples.from_coordinates(rows, columns, np.zeros(len(rows)), None, mask.shape)
    return Pattern.of(triples, torch.device("cpu"))


def assert_same_with_gradients(ours, dense, inputs):
    assert_close(ours, dense)
    direction = normal(*dense.shape)
    assert_close(*(torch.autograd.grad(result, inputs, direction) for result in (ours, dense)))


def test_products_by_rows_and_by_columns():
    dense = normal(9, 7) * torch.tensor(MASK)
    matrix = cells_of(MASK).holding(dense[MASK])
    for ours, expected in ((matrix, dense), (matrix.T, dense.T)):
        table = normal(expected.shape[1], 3).requires_grad_()
        assert_same_with_gradients(ours @ table, expected @ table, table)
        assert_close(ours.sums(), expected.sum(1, keepdim=True))


def test_sampled_products_and_sums(monkeypatch):
    monkeypatch.setattr(rating_sparse, "CELLS_PER_CHUNK", 4)
    left, right = normal(9, 3).requires_grad_(), normal(7, 3).requires_grad_()
    cells = cells_of(MASK)
    expected = (left @ right.T)[MASK]
    assert_same_with_gradients(cells.sample_product(left, right), expected, (left, right))
    assert_close(cells.sample_sum(left[:, :1], right[:, :1]), (left[:, :1] + right[:, 0])[MASK])


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_selected_cells_are_those_of_the_smaller_mask(share):
    keep = np.random.default_rng(1).random(MASK.shape) < share
    selected, places = cells_of(MASK).select(torch.tensor(keep[MASK]))
    dense = normal(9, 7)
    matrix = selected.holding(dense[MASK][places])
    assert_close(matrix @ torch.eye(7), dense * torch.tensor(MASK & keep))
    assert_close(matrix.T @ torch.eye(9), (dense * torch.tensor(MASK & keep)).T)


def test_squared_error_is_weighted():
    error = squared_error(*torch.tensor([[1.0, 5.0], [2.0, 2.0], [3.0, 1.0]]))
    assert error.item() == pytest.approx((3 * 1 + 1 * 9) / 4)


def test_cross_loss_is_the_share_of_variance_between_the_observed_blocks():
    values, weights = normal(9, 7).numpy(), np.exp(normal(7, 9).numpy().T) * MASK
    row_labels, column_labels = np.arange(9) % 3, np.arange(7) % 2
    centred = values - np.average(values, weights=weights)
    between = 0
    for block in np.ndindex(3, 2):
        inside = np.ix_(row_labels == block[0], column_labels == block[1])
        between += (weights * centred)[inside].sum() ** 2 / weights[inside].sum()
    loss = masked_cross_loss(
        cells_of(MASK),
        torch.tensor(values[MASK]),
        torch.tensor(weights[MASK]),
        torch.eye(3)[row_labels],
        torch.eye(2)[column_labels],
    )
    assert math.exp(-loss) == pytest.approx(between / (weights * centred**2).sum(), abs=5e-4)


def test_cross_loss_is_zero_for_perfect_blocks_whatever_is_missing():
    rows, columns = torch.eye(2)[np.arange(9) % 2], torch.eye(2)[np.arange(7) % 2]
    residuals = (rows @ torch.tensor([[3.0, -1.0], [0.0, 2.0]]) @ columns.T)[MASK]
    loss = masked_cross_loss(cells_of(MASK), residuals, torch.ones_like(residuals), rows, columns)
    assert loss.item() == pytest.approx(0, abs=1e-3)


def test_mixture_loss_of_two_points_in_their_own_clusters():
    # Standardised, they are -1 and 1: each at its cluster's mean, with the floor as variance.
    loss = mixture_loss(torch.tensor([[3.0], [7.0]]), (50 * torch.eye(2)).log_softmax(1))
    assert loss.item() == pytest.approx(math.log(2) + math.log(2 * math.pi * 0.1) / 2, abs=1e-3)
