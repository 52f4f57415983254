"""The objective as the paper prints it (equation 3.32), on the raw rows and columns.

    J = lambda1 reconstruction + lambda2 P_ae - lambda3 L + P_inf + lambda4 (1 - I(X^;Y^) / I(X;Y))

All but the last term are summed over both sides. This module is the reproduction alone: only
`objective="paper"` imports it. Its weights, widths and activations are the authors'.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from recco.compute.arrays import Floats
from recco.deep.coclustering import losses
from recco.deep.coclustering.networks import Architecture, Assigner, Fitted, Output, SideNetwork
from recco.deep.coclustering.starts import Matrix, as_array
from recco.deep.coclustering.training import Phase, Terms, TrainingPlan, train
from recco.deep.mixture import sizes_and_means
from recco.deep.runtime import Runtime, to_numpy
from recco.progress import Advance

WEIGHTS = {
    "text": {"reconstruction": 4, "penalty": 0.5, "mixture": 2e-4, "covariance": 1, "cross": 1e5},
    "image": {
        "reconstruction": 0.02,
        "penalty": 0.02,
        "mixture": 0.1,
        "covariance": 1,
        "cross": 1e5,
    },
}
ACTIVATIONS: dict[str, type[nn.Module]] = {"text": nn.ReLU, "image": nn.Tanh}
ENCODERS = (500, 200, 100, 40), (100, 40)
INFERENCE = 160, 80, 40
LEARNING_RATE = 1e-3
"""Adam's usual rate."""


def fit_as_printed(
    matrix: Matrix, plan: TrainingPlan, runtime: Runtime, advance: Advance
) -> Fitted:
    """Pre-train the autoencoders, then train everything at a rate that falls to a tenth."""
    cells = as_array(matrix)
    objective = PrintedObjective(cells, plan, runtime)
    phases = [
        Phase(objective.warm_up, np.full(plan.n_warm_up_steps, LEARNING_RATE)),
        Phase(objective.joint, LEARNING_RATE * np.geomspace(1, 0.1, plan.n_steps)),
    ]
    weights = plan.weights(WEIGHTS[plan.preset])
    curves = train(nn.ModuleList(objective.networks).parameters(), phases, weights, advance)
    rows, columns = map(Assigner, objective.networks)
    if plan.ablation == "dae":
        return Fitted(as_array, rows, columns(cells.T), curves)
    column_memberships = MixtureAssigner(columns, cells.T)(cells.T)
    return Fitted(as_array, MixtureAssigner(rows, cells), column_memberships, curves)


class PrintedObjective:
    """Both sides' networks, and the terms of their loss. Pairs are (rows, columns)."""

    def __init__(self, cells: Floats, plan: TrainingPlan, runtime: Runtime) -> None:
        self.ablation = plan.ablation
        self.inputs = [runtime.tensor(cells), runtime.tensor(cells.T)]
        shapes = [Architecture(side, INFERENCE, ACTIVATIONS[plan.preset]) for side in ENCODERS]
        self.networks = [
            SideNetwork(side.shape[1], count, shape, runtime, self.ablation == "sep")
            for side, count, shape in zip(self.inputs, plan.n_clusters, shapes, strict=True)
        ]

    def warm_up(self, step: int) -> Terms:
        return self._autoencode()[1]

    def joint(self, step: int) -> Terms:
        outputs, terms = self._autoencode()
        bounds, penalties, assignments = [], [], []
        for side in outputs:
            mixture = FullMixture.estimate(side.memberships, side.memberships)
            log_joint = mixture.log_joint(side.memberships)
            per_row = losses.mixture_loss(log_joint, side.log_memberships, self.ablation)
            bounds.append(per_row * len(log_joint))
            penalties.append(covariance_penalty(mixture.covariances))
            assignments.append(side.memberships if self.ablation == "dae" else log_joint.softmax(1))
        return terms | {
            "mixture": bounds[0] + bounds[1],
            "covariance": penalties[0] + penalties[1],
            "cross": printed_cross_loss(*assignments),
        }

    def _autoencode(self) -> tuple[list[Output], Terms]:
        outputs, errors, weights = [], [], []
        for network, inputs in zip(self.networks, self.inputs, strict=True):
            outputs.append(network(inputs))
            errors.append(losses.reconstruction_error(inputs, outputs[-1].reconstruction))
            weights += network.autoencoder_weights()
        penalty = weight_penalty(weights)
        return outputs, {"reconstruction": errors[0] + errors[1], "penalty": penalty}


@dataclass(frozen=True)
class FullMixture:
    """Components that each have a full covariance: the paper's equations 3.4 and 3.5."""

    log_shares: Tensor
    means: Tensor
    covariances: Tensor

    @classmethod
    def estimate(cls, points: Tensor, memberships: Tensor, floor: float = 1e-4) -> Self:
        """The paper's points lie on a simplex, so without `floor` no covariance has an inverse."""
        sizes, means = sizes_and_means(points, memberships)
        deviations = points - means[:, None]
        scatter = (deviations * memberships.T[..., None]).mT @ deviations
        ridge = floor * torch.eye(points.shape[1], dtype=points.dtype, device=points.device)
        return cls((sizes / sizes.sum()).log(), means, scatter / sizes[:, None, None] + ridge)

    def log_joint(self, points: Tensor) -> Tensor:
        """log P(k, z[i]) = log pi[k] + log N(z[i] | mu[k], Sigma[k]), of shape (n, k)."""
        roots = torch.linalg.cholesky(self.covariances)
        deviations = (points - self.means[:, None]).mT
        distances = torch.linalg.solve_triangular(roots, deviations, upper=False).square().sum(1)
        log_volumes = (math.sqrt(2 * math.pi) * roots.diagonal(dim1=1, dim2=2)).log().sum(1)
        return self.log_shares - log_volumes - distances.T / 2


class MixtureAssigner:
    """The paper's labels: the posterior of a mixture fitted to the network's memberships."""

    def __init__(self, assigner: Assigner, inputs: Floats) -> None:
        self.assigner = assigner
        memberships = torch.from_numpy(assigner(inputs))
        self.mixture = FullMixture.estimate(memberships, memberships)

    def __call__(self, inputs: Floats) -> Floats:
        return to_numpy(self.mixture.log_joint(torch.from_numpy(self.assigner(inputs))).softmax(1))


def printed_cross_loss(rows: Tensor, columns: Tensor) -> Tensor:
    """1 - I(X^; Y^) / I(X; Y), the paper's equation 3.31, from the two sides' posteriors.

    p(x[i], y[j]) is the dot product of posteriors i and j, so the data itself never enters.
    """
    joint = rows @ columns.T
    hard_rows, hard_columns = (
        torch.nn.functional.one_hot(side.argmax(1), side.shape[1]).to(side)
        for side in (rows, columns)
    )
    blocks = hard_rows.T @ joint @ hard_columns
    return 1 - losses.mutual_information(blocks) / losses.mutual_information(joint).clamp(min=1e-6)


def weight_penalty(weights: Iterable[Tensor]) -> Tensor:
    """P_ae: the sum of the squared weights."""
    return torch.stack([weight.square().sum() for weight in weights]).sum()


def covariance_penalty(covariances: Tensor) -> Tensor:
    """P_inf: the sum of 1 / Sigma[k, j, j], which keeps components from collapsing."""
    return covariances.diagonal(dim1=1, dim2=2).reciprocal().sum()
