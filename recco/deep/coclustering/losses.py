"""The terms of the objective. Each is a scalar to minimise."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recco.deep.coclustering.starts import Matrix
from recco.deep.mixture import log_likelihood, variational_bound
from recco.deep.runtime import Runtime, to_numpy

TINY = 1e-12
"""Keeps the logarithm of an empty block finite."""


def reconstruction_error(inputs: Tensor, reconstruction: Tensor) -> Tensor:
    """The mean over rows of |x - g(f(x))|^2."""
    return torch.nn.functional.mse_loss(reconstruction, inputs, reduction="sum") / len(inputs)


def cross_entropy(targets: Tensor, log_memberships: Tensor) -> Tensor:
    """The mean over rows of -sum_k target[k] log Q[k]."""
    return -(targets * log_memberships).sum(1).mean()


def mixture_loss(log_joint: Tensor, log_memberships: Tensor, ablation: str | None) -> Tensor:
    """Minus the variational bound per row, or for DCC-LOG minus the log-likelihood."""
    if ablation == "log":
        return -log_likelihood(log_joint)
    return -variational_bound(log_joint, log_memberships)


def mutual_information(table: Tensor) -> Tensor:
    """I = sum p log(p / (p_row p_column)), in nats, where p is the table over its sum."""
    joint = table / (table.sum() + TINY)
    independent = joint.sum(1, keepdim=True) * joint.sum(0, keepdim=True)
    return (joint * ((joint + TINY) / (independent + TINY)).log()).sum()


def cross_loss(blocks: Tensor, information: float) -> Tensor:
    """-log(I(Hr' P Hc) / I(P)): how little of the data's information the blocks Hr' P Hc keep."""
    kept = mutual_information(blocks.double())  # float32 cannot tell 1e-6 nats from none
    return -((kept.clamp(min=0) + TINY) / (max(information, 0) + TINY)).log().to(blocks)


class FixedMatrix:
    """`fixed @ tensor` for a matrix of data, with a gradient for the tensor only.

    A sparse matrix stays with SciPy on the CPU, because CUDA's sparse product adds in no fixed
    order and a seed would not repeat. Only the tensor, a column for each cluster, is copied.
    """

    def __init__(self, matrix: Matrix, runtime: Runtime) -> None:
        is_sparse = isinstance(matrix, sparse.csr_array)
        self.matrix: Any = matrix.astype(np.float32) if is_sparse else runtime.tensor(matrix)

    def __matmul__(self, tensor: Tensor) -> Tensor:
        if isinstance(self.matrix, Tensor):
            return self.matrix @ tensor
        return _SparseProduct.apply(self.matrix, tensor)  # type: ignore[no-untyped-call]


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: sparse.csr_array, tensor: Tensor) -> Tensor:
        context.matrix = matrix
        return torch.from_numpy(matrix @ to_numpy(tensor)).to(tensor)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(context.matrix.T @ to_numpy(gradients[0])).to(gradients[0])
