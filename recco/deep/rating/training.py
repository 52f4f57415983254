"""Training the DeepCC rating predictor: hide some ratings, and predict them from the rest.

Training runs on most of the ratings until those held out stop improving. It then goes back to its
best state and takes a few more steps on all of them.
"""

import math
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recco.compute.threads import use_threads
from recco.compute.triples import Triples
from recco.deep.rating.baseline import Baseline, BothCovariates
from recco.deep.rating.batches import Batch
from recco.deep.rating.losses import masked_cross_loss, mixture_loss, squared_error
from recco.deep.rating.model import LatentModel, Units, Validation
from recco.deep.rating.network import RatingNetwork, Shape
from recco.deep.rating.priors import LEAST_VARIANCE
from recco.deep.runtime import Runtime, running, to_numpy
from recco.progress import Advance

HELD_OUT_SHARE = 0.1
MOST_HELD_OUT = 30_000
"""Enough to tell two steps apart. More would only be lost to training."""
HIDDEN_SHARE = 0.3
"""Of the ratings, in each step: many to learn from, while each row keeps most of its own."""
NEWCOMER_SHARE = 0.1
"""Of the rows, in each step: these lose all their ratings, or all but a random few."""
LEARNING_RATE = 0.008
"""High for Adam, since each step sees every rating and the average smooths what noise is left."""
INFERENCE_RATE = 0.05
"""At the common rate the clusters would still be vague when the ratings have been learned."""
AVERAGED_STEPS = 20
"""The model is a running average of the network over about this many steps."""
STEPS_PER_CHECK = 10
PATIENCE = 4
"""Checks in a row that may pass without a gain."""
LEAST_GAIN = 3e-4
"""In mean squared error, as a share of the ratings' variance."""
CLOSING_STEPS = 30
"""On all the ratings: a little longer than the average remembers."""
FEATURE_PENALTY = 4.0
"""On the weights that read implicit feedback, relative to the embeddings': it can identify rows."""
ATTRIBUTE_PENALTY = 4.0
"""The same for the weights that read attributes."""


@dataclass(frozen=True)
class Hyperparameters:
    shape: Shape
    penalty: float
    cross_weight: float
    mixture_weight: float
    max_steps: int
    device: str


def fit_latent_model(
    cells: Triples,
    covariates: BothCovariates,
    options: Hyperparameters,
    rng: np.random.Generator,
    advance: Advance,
) -> tuple[LatentModel, Validation]:
    """Fit to ratings, whose `times` must be real dates if they have any."""
    units = Units.of(cells)
    kept, held = cells.hold_out(min(HELD_OUT_SHARE, MOST_HELD_OUT / len(cells)), rng)
    if len(kept) == 0:
        kept, held = held, kept

    # On several threads torch would round differently for each number of them.
    with use_threads(1), running(options.device, rng) as runtime:
        training = units.standardised(kept)
        baseline = Baseline.fit(training, covariates)
        network = RatingNetwork(training, covariates, baseline, options.shape, runtime)
        trainer, batch = Trainer(network, options, runtime), Batch.of(training, baseline, runtime)
        trainer.stop_early(batch, Batch.of(units.standardised(held), baseline, runtime), advance)
        validation = Validation(trainer.exported(batch, baseline, units), kept, held)

        training = units.standardised(cells)
        baseline = Baseline.fit(training, covariates)
        batch = Batch.of(training, baseline, runtime)
        for _ in range(min(CLOSING_STEPS, trainer.n_steps)):
            trainer.step(batch)
            advance()
        return trainer.exported(batch, baseline, units), validation


class Trainer:
    """A network, its optimiser, and its running `average`."""

    def __init__(self, network: RatingNetwork, options: Hyperparameters, runtime: Runtime) -> None:
        self.network, self.options, self.runtime = network, options, runtime
        self.average = deepcopy(network).requires_grad_(False)
        self.n_steps = 0
        self.optimiser = torch.optim.Adam(
            _parameter_groups(network), LEARNING_RATE, betas=(0.9, 0.99), fused=True
        )

    def stop_early(self, training: Batch, validation: Batch, advance: Advance) -> None:
        """Train while `validation` improves, and go back to the best step."""
        least_error, n_idle = math.inf, 0
        while n_idle < PATIENCE and self.n_steps < self.options.max_steps:
            for _ in range(min(STEPS_PER_CHECK, self.options.max_steps - self.n_steps)):
                self.step(training)
                advance()
            users, items = self.average(training)
            predictions = self.average.predict(users, items, validation)
            error = float(squared_error(predictions, validation.values, validation.weights))
            n_idle = 0 if error < least_error - LEAST_GAIN else n_idle + 1
            if error < least_error:
                least_error = error
                best = self.n_steps, deepcopy(self.average.state_dict())
        self.n_steps, state = best
        self.network.load_state_dict(state)
        self.average.load_state_dict(state)

    def exported(self, batch: Batch, baseline: Baseline, units: Units) -> LatentModel:
        """The average network as it is now, with its profiles of the rows of `batch`."""
        network = deepcopy(self.average)  # on the CPU, its arrays would share the weights' memory
        (users, items), weights = network(batch), batch.cells.holding(batch.weights)
        user_side = network.users.exported(users, weights, baseline.users)
        item_side = network.items.exported(items, weights.T, baseline.items)
        noise = float(user_side.known.squared_errors.sum() / user_side.known.counts.sum())
        return LatentModel(
            self.n_steps,
            max(noise, LEAST_VARIANCE),
            units,
            baseline.trend,
            user_side,
            item_side,
            to_numpy(network.blocks),
        )

    def step(self, batch: Batch) -> None:
        for group in self.optimiser.param_groups:
            # Adam adds this times a weight to its gradient: that of penalty / n * sum of squares.
            group["weight_decay"] = 2 * group["penalty"] * self.options.penalty / len(batch.values)
        self.optimiser.zero_grad()
        self._loss(batch).backward()
        self.optimiser.step()
        self.n_steps += 1
        pull = max(1 / AVERAGED_STEPS, 3 / (self.n_steps + 2))  # soon forget the random start
        for mean, now in zip(self.average.parameters(), self.network.parameters(), strict=True):
            mean.lerp_(now.detach(), pull)

    def _loss(self, batch: Batch) -> Tensor:
        """Hide some cells from the encoders, and score the predictions and clusters on those."""
        hide = self._hidden_cells(batch)
        users, items = self.network(
            replace(batch, weights=batch.weights * ~hide / (1 - HIDDEN_SHARE))
        )
        targets = batch.select(hide)
        predictions = self.network.predict(users, items, targets)
        residuals = targets.values - targets.cells.sample_sum(users.biases, items.biases)
        cross = masked_cross_loss(
            targets.cells, residuals, targets.weights, users.memberships, items.memberships
        )
        mixture = sum(mixture_loss(side.codes, side.log_memberships) for side in (users, items))
        return (
            squared_error(predictions, targets.values, targets.weights)
            + self.options.cross_weight * cross
            + self.options.mixture_weight * mixture
        )

    def _hidden_cells(self, batch: Batch) -> Tensor:
        lines = batch.cells.by_row
        hide = self.runtime.uniform(len(batch.values)) < HIDDEN_SHARE
        for encoder, rows in ((self.network.users, lines.own), (self.network.items, lines.other)):
            if encoder.learns_newcomers:
                draws = self.runtime.uniform(len(encoder.components)) / NEWCOMER_SHARE
                # Half of the newcomers keep nothing, and the cube leaves most others only a few.
                kept_shares = (2 * draws - 1).clamp(0, 1) ** 3
                hide |= self.runtime.uniform(len(hide)) >= kept_shares.index_select(0, rows)
        return hide


def _parameter_groups(network: RatingNetwork) -> list[dict[str, Any]]:
    """Adam's groups, each with its multiple of the penalty."""
    remaining = dict(network.named_parameters())

    def named(word: str) -> list[Tensor]:
        return [remaining.pop(name) for name in list(remaining) if word in name]

    return [
        {"params": named("embeddings"), "penalty": 1},
        {"params": named("from_features.weight"), "penalty": FEATURE_PENALTY},
        {"params": named("attributes"), "penalty": ATTRIBUTE_PENALTY},
        {"params": named("inference") + named("drift_gains"), "penalty": 0, "lr": INFERENCE_RATE},
        {"params": list(remaining.values()), "penalty": 0},
    ]
