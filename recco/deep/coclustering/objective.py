"""The working objective: DeepCC's parts, on a spectral start, with a cross loss that sees the data.

    warm-up:  reconstruction + cross-entropy to the start's labels
    joint:    reconstruction - variational bound + cross loss + consistency

Consistency asks a row to agree with the other rows: with the profiles that they give its cluster
(text), or with its nearest neighbours (images).
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from recco.compute.arrays import Floats
from recco.deep.coclustering import losses
from recco.deep.coclustering.leave_one_out import LeaveOneOutPosterior
from recco.deep.coclustering.networks import Architecture, Assigner, Fitted, Output, SideNetwork
from recco.deep.coclustering.starts import Matrix, Start, as_counts, information
from recco.deep.coclustering.training import Phase, Terms, TrainingPlan, train
from recco.deep.mixture import TiedMixture, standardised
from recco.deep.runtime import Runtime, to_numpy
from recco.progress import Advance

SHARED_WEIGHTS = {"start": 1.0, "reconstruction": 1.0, "mixture": 1.0, "cross": 0.5}
WEIGHTS = {
    "text": SHARED_WEIGHTS | {"consistency": 3.0},
    "image": SHARED_WEIGHTS | {"consistency": 20.0},
}
INPUT_NOISE = {"text": 0.5, "image": 0.3}
LABEL_SMOOTHING = 0.1
WARM_UP_RATE = 1e-2
JOINT_RATE = 3e-3
STEPS_PER_TARGET = 3

Consistency = Callable[[Output, int], Tensor]


def fit_from_start(
    matrix: Matrix, start: Start, plan: TrainingPlan, runtime: Runtime, advance: Advance
) -> Fitted:
    objective = Objective(as_counts(matrix)[0], start, plan, runtime)
    phases = [
        Phase(objective.warm_up, np.full(plan.n_warm_up_steps, WARM_UP_RATE)),
        Phase(objective.joint, JOINT_RATE * _rise_hold_fall(plan.n_steps)),
    ]
    weights = plan.weights(WEIGHTS[plan.preset])
    curves = train(nn.ModuleList(objective.networks).parameters(), phases, weights, advance)
    rows, columns = map(Assigner, objective.networks)
    return Fitted(start.projection, rows, columns(start.column_points), curves)


class Objective:
    """Both sides' networks, and the terms of their loss. Pairs are (rows, columns)."""

    def __init__(self, counts: Matrix, start: Start, plan: TrainingPlan, runtime: Runtime) -> None:
        self.plan, self.runtime = plan, runtime
        self.inputs = [runtime.tensor(side) for side in (start.row_points, start.column_points)]
        self.networks = [
            SideNetwork(side.shape[1], count, _shape(count), runtime, plan.ablation == "sep")
            for side, count in zip(self.inputs, plan.n_clusters, strict=True)
        ]
        labels = start.row_labels, start.column_labels
        self.start_targets = [
            runtime.tensor((1 - LABEL_SMOOTHING) * np.eye(count)[side] + LABEL_SMOOTHING / count)
            for side, count in zip(labels, plan.n_clusters, strict=True)
        ]
        self.distribution = losses.FixedMatrix(counts / (counts.sum() or 1), runtime)
        self.information = information(counts)
        self.consistency: Consistency
        if start.graph is None:
            sizes = np.bincount(start.row_labels, minlength=plan.n_clusters[0])
            posterior = LeaveOneOutPosterior(sparse.csr_array(counts), sizes / sizes.sum())
            self.consistency = _SelfTraining(posterior, runtime)
        else:
            self.consistency = _NeighbourAgreement(losses.FixedMatrix(start.graph, runtime))

    def warm_up(self, step: int) -> Terms:
        outputs, reconstruction = self._denoise()
        start = [
            losses.cross_entropy(targets, output.log_memberships)
            for targets, output in zip(self.start_targets, outputs, strict=True)
        ]
        return {"reconstruction": reconstruction, "start": start[0] + start[1]}

    def joint(self, step: int) -> Terms:
        (rows, columns), reconstruction = self._denoise()
        blocks = rows.memberships.T @ (self.distribution @ columns.memberships)
        return {
            "reconstruction": reconstruction,
            "mixture": self._mixture(rows) + self._mixture(columns),
            "cross": losses.cross_loss(blocks, self.information),
            "consistency": self.consistency(rows, step),
        }

    def _denoise(self) -> tuple[list[Output], Tensor]:
        """Both sides' outputs for noisy inputs, and their error against the clean ones."""
        noise = INPUT_NOISE[self.plan.preset]
        outputs, errors = [], []
        for network, inputs in zip(self.networks, self.inputs, strict=True):
            outputs.append(network(inputs.add(self.runtime.normal(*inputs.shape), alpha=noise)))
            error = losses.reconstruction_error(inputs, outputs[-1].reconstruction)
            errors.append(error / inputs.shape[1])
        return outputs, torch.stack(errors).sum()

    def _mixture(self, side: Output) -> Tensor:
        code = standardised(side.code)
        log_joint = TiedMixture.estimate(code, side.memberships).log_joint(code)
        loss = losses.mixture_loss(log_joint, side.log_memberships, self.plan.ablation)
        return loss / code.shape[1]


class _SelfTraining:
    """Cross-entropy to the leave-one-out posterior of the network's own recent memberships."""

    def __init__(self, posterior: LeaveOneOutPosterior, runtime: Runtime) -> None:
        self.posterior, self.runtime = posterior, runtime

    def __call__(self, rows: Output, step: int) -> Tensor:
        if step % STEPS_PER_TARGET == 0:
            self.targets = self.runtime.tensor(self.posterior(to_numpy(rows.memberships)))
        return losses.cross_entropy(self.targets, rows.log_memberships)


class _NeighbourAgreement:
    def __init__(self, graph: losses.FixedMatrix) -> None:
        self.graph = graph

    def __call__(self, rows: Output, step: int) -> Tensor:
        return losses.neighbour_loss(rows.memberships.T @ (self.graph @ rows.memberships))


def _shape(n_clusters: int) -> Architecture:
    width = max(16, n_clusters)
    return Architecture((4 * width, width), (2 * width,), nn.ReLU)


def _rise_hold_fall(n_steps: int) -> Floats:
    """Rises over five steps, while Adam learns its scales, and falls over the last third."""
    steps = np.arange(1, n_steps + 1)
    return np.minimum(1, np.minimum(steps / 5, 3 * steps[::-1] / n_steps))
