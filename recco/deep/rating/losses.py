"""The terms that the DeepCC rating predictor minimises. A missing cell enters none of them."""

from torch import Tensor

from recco.deep.mixture import TiedMixture, standardised, variational_bound
from recco.deep.rating.sparse import Pattern

TINY = 1e-12
"""Keeps a mean over no cells finite."""
EMPTY_BLOCK_WEIGHT = 1e-3
"""Added to each block's weight, so that an empty block has a mean of 0 and a bounded gradient."""
LEAST_SHARE = 1e-4
"""Added to the share of information, which is 0 while every row is in every cluster alike."""


def squared_error(predictions: Tensor, values: Tensor, weights: Tensor) -> Tensor:
    """sum w (x - z)^2 / sum w."""
    return (weights * (predictions - values).square()).sum() / (weights.sum() + TINY)


def masked_cross_loss(
    cells: Pattern, residuals: Tensor, weights: Tensor, rows: Tensor, columns: Tensor
) -> Tensor:
    """-log of the share of the residuals' Bregman information that the soft block means keep.

    With memberships Hr (`rows`) and Hc (`columns`), a block has the weight N = Hr' W Hc and the
    mean Hr' (W * R) Hc / N. The share is sum N mean^2 / sum W R^2, for R centred on its mean.
    """
    residuals = residuals - (weights * residuals).sum() / (weights.sum() + TINY)
    totals = rows.T @ (cells.holding(weights * residuals) @ columns)
    sizes = rows.T @ (cells.holding(weights) @ columns)
    kept = (totals.square() / (sizes + EMPTY_BLOCK_WEIGHT)).sum()
    return -(kept / ((weights * residuals.square()).sum() + TINY) + LEAST_SHARE).log()


def mixture_loss(codes: Tensor, log_memberships: Tensor) -> Tensor:
    """Minus the mixture's variational bound, for one row and one dimension of the code."""
    points = standardised(codes)
    log_joint = TiedMixture.estimate(points, log_memberships.exp()).log_joint(points)
    return -variational_bound(log_joint, log_memberships) / codes.shape[1]
