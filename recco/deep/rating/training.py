"""Training the DeepCC rating predictor: hide some ratings, and predict them from the rest.

Training runs on most of the ratings until those held out stop improving. It then goes back to its
best state and takes a few more steps on all of them.
"""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from recco.compute.arrays import Floats
from recco.compute.threads import use_threads
from recco.compute.triples import Triples
from recco.deep.rating.cells import Cells
from recco.deep.rating.losses import masked_cross_loss, mixture_loss, squared_error
from recco.deep.rating.model import LatentModel, standardised_cells
from recco.deep.rating.network import Encoded, RatingNetwork, Shape
from recco.deep.runtime import Runtime, running, to_numpy
from recco.progress import Advance

HELD_OUT_SHARE = 0.1
MOST_HELD_OUT = 30_000
HIDDEN_SHARE = 0.3
LEARNING_RATE = 0.008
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
FEATURE_PENALTY = 4.0
"""On the weights that read exposure, relative to the embeddings': it could identify every row."""


@dataclass(frozen=True)
class Recipe:
    shape: Shape
    penalty: float
    cross_weight: float
    mixture_weight: float
    max_steps: int
    device: str


@dataclass(frozen=True)
class Trial:
    """The split of the ratings, and the best step's predictions of `held` from `kept` alone."""

    kept: Triples
    held: Triples
    predictions: Floats


def fit_latent_model(
    cells: Triples, recipe: Recipe, rng: np.random.Generator, advance: Advance
) -> tuple[LatentModel, Trial]:
    level = float(np.average(cells.values, weights=cells.weights))
    spread = math.sqrt(np.average((cells.values - level) ** 2, weights=cells.weights))
    units = level, spread, float(cells.measure.mean())
    kept, held = cells.hold_out(min(HELD_OUT_SHARE, MOST_HELD_OUT / len(cells)), rng)
    if len(kept) == 0:
        kept, held = held, kept

    # On several threads torch would round differently for each number of them.
    with use_threads(1), running(recipe.device, rng) as runtime:
        training, validation = (standardised_cells(part, *units) for part in (kept, held))
        trainer = Trainer(RatingNetwork(training, recipe.shape, runtime), recipe, runtime)
        predictions = trainer.stop_early(
            Batch.of(training, runtime), Batch.of(validation, runtime), advance
        )
        everything = Batch.of(standardised_cells(cells, *units), runtime)
        for _ in range(min(CLOSING_STEPS, trainer.n_steps)):
            trainer.step(everything)
            advance()
        network, (users, items) = trainer.average, trainer.encode(everything)
        sides = network.users.exported(users), network.items.exported(items)
    model = LatentModel(*units, trainer.n_steps, *sides, to_numpy(network.blocks))
    return model, Trial(kept, held, level + spread * to_numpy(predictions).astype(np.float64))


@dataclass(frozen=True)
class Batch:
    cells: Cells
    values: Tensor
    weights: Tensor

    @classmethod
    def of(cls, cells: Triples, runtime: Runtime) -> Self:
        values, weights = runtime.tensor(cells.values), runtime.tensor(cells.measure)
        return cls(Cells.of(cells, runtime.device), values, weights)

    def select(self, keep: Tensor) -> "Batch":
        cells, places = self.cells.select(keep)
        return Batch(cells, *(own.index_select(0, places) for own in (self.values, self.weights)))


class Trainer:
    """A network, its optimiser, and its running `average`."""

    def __init__(self, network: RatingNetwork, recipe: Recipe, runtime: Runtime) -> None:
        self.network, self.recipe, self.runtime = network, recipe, runtime
        self.average = deepcopy(network).requires_grad_(False)
        self.n_steps = 0
        self.optimiser = torch.optim.Adam(
            _parameter_groups(network), LEARNING_RATE, betas=(0.9, 0.99), fused=True
        )

    def stop_early(self, training: Batch, validation: Batch, advance: Advance) -> Tensor:
        """Train while `validation` improves, go back to the best step, and give its predictions."""
        least_error, n_idle = math.inf, 0
        while n_idle < PATIENCE and self.n_steps < self.recipe.max_steps:
            for _ in range(min(STEPS_PER_CHECK, self.recipe.max_steps - self.n_steps)):
                self.step(training)
                advance()
            predictions = self.average.predict(*self.encode(training), validation.cells)
            error = float(squared_error(predictions, validation.values, validation.weights))
            n_idle = 0 if error < least_error - LEAST_GAIN else n_idle + 1
            if error < least_error:
                least_error = error
                best = predictions, self.n_steps, deepcopy(self.average.state_dict())
        predictions, self.n_steps, state = best
        self.network.load_state_dict(state)
        self.average.load_state_dict(state)
        return predictions

    def encode(self, batch: Batch) -> tuple[Encoded, Encoded]:
        return self.average(batch.cells, batch.values, batch.weights)

    def step(self, batch: Batch) -> None:
        for group in self.optimiser.param_groups:
            # Adam adds this times a weight to its gradient: that of penalty / n * sum of squares.
            group["weight_decay"] = 2 * group["penalty"] * self.recipe.penalty / len(batch.values)
        self.optimiser.zero_grad()
        self._loss(batch).backward()
        self.optimiser.step()
        self.n_steps += 1
        pull = max(1 / AVERAGED_STEPS, 3 / (self.n_steps + 2))  # soon forget the random start
        for mean, now in zip(self.average.parameters(), self.network.parameters(), strict=True):
            mean.lerp_(now.detach(), pull)

    def _loss(self, batch: Batch) -> Tensor:
        """Hide some cells from the encoders, and score the predictions and clusters on those."""
        hide = self.runtime.uniform(len(batch.values)) < HIDDEN_SHARE
        shown_weights = batch.weights * ~hide / (1 - HIDDEN_SHARE)
        users, items = self.network(batch.cells, batch.values, shown_weights)
        targets = batch.select(hide)
        predictions = self.network.predict(users, items, targets.cells)
        residuals = targets.values - targets.cells.sample_sum(users.biases, items.biases)
        cross = masked_cross_loss(
            targets.cells, residuals, targets.weights, users.memberships, items.memberships
        )
        mixture = sum(mixture_loss(side.codes, side.log_memberships) for side in (users, items))
        return (
            squared_error(predictions, targets.values, targets.weights)
            + self.recipe.cross_weight * cross
            + self.recipe.mixture_weight * mixture
        )


def _parameter_groups(network: RatingNetwork) -> list[dict[str, Any]]:
    """Adam's groups, each with its multiple of the penalty."""
    remaining = dict(network.named_parameters())

    def named(word: str) -> list[Tensor]:
        return [remaining.pop(name) for name in list(remaining) if word in name]

    return [
        {"params": named("embeddings"), "penalty": 1},
        {"params": named("from_features.weight"), "penalty": FEATURE_PENALTY},
        {"params": named("inference"), "penalty": 0, "lr": INFERENCE_RATE},
        {"params": list(remaining.values()), "penalty": 0},
    ]
