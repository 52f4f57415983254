"""The working objective: DeepCC's parts, on a spectral start, with a cross loss that sees the data.

    warm-up:  reconstruction + cross-entropy to the start's labels
    joint:    reconstruction - variational bound + cross loss + consistency

Consistency is self-training. A teacher turns the network's memberships into targets by asking the
other rows: through their clusters' profiles (text), or along a graph of neighbours (images).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from recco.compute.arrays import Floats
from recco.deep.coclustering import losses
from recco.deep.coclustering.leave_one_out import LeaveOneOutPosterior
from recco.deep.coclustering.metric import learn_metric
from recco.deep.coclustering.networks import Architecture, Assigner, Fitted, Output, SideNetwork
from recco.deep.coclustering.reseeding import IncrementalReseeding
from recco.deep.coclustering.starts import Matrix, Start, as_counts, information, smoothed_labels
from recco.deep.coclustering.training import Phase, Terms, TrainingPlan, train
from recco.deep.mixture import TiedMixture, standardised
from recco.deep.runtime import Runtime, to_numpy
from recco.progress import Advance

WEIGHTS = {"start": 1.0, "reconstruction": 1.0, "mixture": 1.0, "cross": 0.5, "consistency": 10.0}
"""Every term is a mean of order 1. Consistency leads, because it is the one that finds classes:
at 3, the cross loss tore apart curves that the teacher had labelled correctly."""
INPUT_NOISE = {"text": 0.5, "image": 0.3}
"""Against inputs of unit variance, so that no row is learnt by heart. Images take less, because
their clusters are thin curves that lie close together."""
WARM_UP_RATE = 1e-2
"""High, so that 30 steps learn the start."""
JOINT_RATE = {"text": 1e-2, "image": 2e-2}
"""High enough to follow the targets, which on images move whole groups of rows at once."""
STEPS_PER_TARGET = 3
"""The network needs a few steps to learn one target before the next is made from it."""
MIN_MEMBERSHIP = 1e-9
"""Below it, products with the matrix are subnormal floats, which doubled a fit's time."""
MIN_CODE_SIZE = 16
"""A code needs a dimension for each cluster, and some to spare for the reconstruction."""
RISING_STEPS = 5
"""Adam's first steps are large, until it has learnt the gradients' scales."""

Teacher = Callable[[Floats, float], Floats]
"""The rows' targets, from their memberships and the share of the training that is done."""


def fit_from_start(
    matrix: Matrix,
    start: Start,
    plan: TrainingPlan,
    runtime: Runtime,
    rng: np.random.Generator,
    advance: Advance,
) -> Fitted:
    counts = as_counts(matrix)[0]
    row_inputs: Callable[[Matrix], Floats]
    teacher: Teacher
    if start.neighbours is None:
        row_inputs = start.projection
        teacher = LeaveOneOutPosterior(
            sparse.csr_array(counts), start.row_labels, plan.n_clusters[0]
        )
    else:
        row_inputs, row_points, graph = learn_metric(matrix, start, rng)
        start = replace(start, row_points=row_points)
        teacher = IncrementalReseeding(graph, start.row_labels, rng)
    objective = Objective(counts, start, teacher, plan, runtime)
    phases = [
        Phase(objective.warm_up, np.full(plan.n_warm_up_steps, WARM_UP_RATE)),
        Phase(objective.joint, JOINT_RATE[plan.preset] * _rise_hold_fall(plan.n_steps)),
    ]
    parameters = nn.ModuleList(objective.networks).parameters()
    curves = train(parameters, phases, plan.weights(WEIGHTS), advance)
    rows, columns = map(Assigner, objective.networks)
    return Fitted(row_inputs, rows, columns(start.column_points), curves)


class Objective:
    """Both sides' networks, and the terms of their loss. Pairs are (rows, columns)."""

    def __init__(
        self, counts: Matrix, start: Start, teacher: Teacher, plan: TrainingPlan, runtime: Runtime
    ) -> None:
        self.teacher, self.plan, self.runtime = teacher, plan, runtime
        self.inputs = [runtime.tensor(side) for side in (start.row_points, start.column_points)]
        self.networks = [
            SideNetwork(side.shape[1], count, _shape(count), runtime, plan.ablation == "sep")
            for side, count in zip(self.inputs, plan.n_clusters, strict=True)
        ]
        labels = start.row_labels, start.column_labels
        self.start_targets = [
            runtime.tensor(smoothed_labels(side, count))
            for side, count in zip(labels, plan.n_clusters, strict=True)
        ]
        self.distribution = losses.FixedMatrix(counts / (counts.sum() or 1), runtime)
        self.information = information(counts)

    def warm_up(self, step: int) -> Terms:
        outputs, reconstruction = self._denoise()
        start = [
            losses.cross_entropy(targets, output.log_memberships)
            for targets, output in zip(self.start_targets, outputs, strict=True)
        ]
        return {"reconstruction": reconstruction, "start": start[0] + start[1]}

    def joint(self, step: int) -> Terms:
        (rows, columns), reconstruction = self._denoise()
        masses = self.distribution @ columns.memberships.clamp(min=MIN_MEMBERSHIP)
        blocks = rows.memberships.clamp(min=MIN_MEMBERSHIP).T @ masses
        return {
            "reconstruction": reconstruction,
            "mixture": self._mixture(rows) + self._mixture(columns),
            "cross": losses.cross_loss(blocks, self.information),
            "consistency": self._consistency(rows, step),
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

    def _consistency(self, rows: Output, step: int) -> Tensor:
        """Self-training: cross-entropy to targets made from the network's recent memberships."""
        if step % STEPS_PER_TARGET == 0:
            targets = self.teacher(to_numpy(rows.memberships), step / self.plan.n_steps)
            self.targets = self.runtime.tensor(targets)
        return losses.cross_entropy(self.targets, rows.log_memberships)

    def _mixture(self, side: Output) -> Tensor:
        code = standardised(side.code)
        log_joint = TiedMixture.estimate(code, side.memberships).log_joint(code)
        loss = losses.mixture_loss(log_joint, side.log_memberships, self.plan.ablation)
        return loss / code.shape[1]


def _shape(n_clusters: int) -> Architecture:
    width = max(MIN_CODE_SIZE, n_clusters)
    return Architecture((4 * width, width), (2 * width,), nn.ReLU)


def _rise_hold_fall(n_steps: int) -> Floats:
    """Factors on the learning rate: they rise to 1, and fall to 0 over the last third."""
    steps = np.arange(1, n_steps + 1)
    return np.minimum(1, np.minimum(steps / RISING_STEPS, 3 * steps[::-1] / n_steps))
