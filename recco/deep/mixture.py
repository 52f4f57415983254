"""The Gaussian mixture whose parameters come from an inference network, and its bounds.

With points z[i] and the network's memberships Q[i, k], the mixture needs no EM:

    pi[k] = mean_i Q[i, k]        mu[k] = sum_i Q[i, k] z[i] / sum_i Q[i, k]

Its covariances are weighted likewise. Everything is differentiable in both z and Q.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

EMPTY_CLUSTER_SIZE = 1e-6
"""Added to every cluster's size, so that an empty one has a finite mean and log share."""
VARIANCE_FLOOR = 0.1
"""A tenth of a standardised code's variance. With none, the bound grows without limit as each
cluster collapses to a point."""


@dataclass(frozen=True)
class TiedMixture:
    """Components that share one diagonal covariance."""

    log_shares: Tensor
    means: Tensor
    variances: Tensor

    @classmethod
    def estimate(cls, points: Tensor, memberships: Tensor, floor: float = VARIANCE_FLOOR) -> Self:
        """Fit to (n, d) points with (n, k) memberships; `floor` is added to each variance."""
        sizes, means = sizes_and_means(points, memberships)
        within = (points.square().sum(0) - sizes @ means.square()) / len(points)
        return cls((sizes / sizes.sum()).log(), means, within + floor)

    def log_joint(self, points: Tensor) -> Tensor:
        """log P(k, z[i]) = log pi[k] + log N(z[i] | mu[k], Sigma), of shape (n, k)."""
        scaled_means = self.means / self.variances
        distances = (
            (points.square() / self.variances).sum(1, keepdim=True)
            - 2 * points @ scaled_means.T
            + (self.means * scaled_means).sum(1)
        )
        return self.log_shares - (distances + (2 * math.pi * self.variances).log().sum()) / 2


def variational_bound(log_joint: Tensor, log_memberships: Tensor) -> Tensor:
    """The mean over points of E_Q[log P(k, z)] + H(Q) = log P(z) - KL(Q || P(k | z))."""
    return (log_memberships.exp() * (log_joint - log_memberships)).sum(1).mean()


def log_likelihood(log_joint: Tensor) -> Tensor:
    """The mean over points of log P(z) = log sum_k P(k, z)."""
    return log_joint.logsumexp(1).mean()


def standardised(code: Tensor) -> Tensor:
    """Zero mean and unit variance by column, so that shrinking a code cannot raise the bound."""
    return (code - code.mean(0)) * torch.rsqrt(code.var(0, correction=0) + 1e-6)


def sizes_and_means(points: Tensor, memberships: Tensor) -> tuple[Tensor, Tensor]:
    """Each component's soft count of points, and their weighted mean."""
    sizes = memberships.sum(0) + EMPTY_CLUSTER_SIZE
    return sizes, memberships.T @ points / sizes[:, None]
