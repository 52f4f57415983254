"""The training loop that both objectives and all the ablations share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recco.compute.arrays import Floats
from recco.progress import Advance

Terms = dict[str, Tensor]


@dataclass(frozen=True)
class TrainingPlan:
    """What a caller may choose about a fit."""

    n_clusters: tuple[int, int]
    preset: str
    ablation: str | None
    n_steps: int
    """Steps on the joint objective."""
    multipliers: Mapping[str, float]
    """Factors on the objective's own weights, by term."""

    @property
    def n_warm_up_steps(self) -> int:
        return (self.n_steps + 1) // 2

    def weights(self, defaults: Mapping[str, float]) -> dict[str, float]:
        """Each term's weight, after the multipliers and the ablation."""
        removed = {"inf": ("reconstruction", "penalty"), "dae": ("mixture", "covariance")}
        weights = {name: value * self.multipliers.get(name, 1) for name, value in defaults.items()}
        return weights | dict.fromkeys(removed.get(self.ablation or "", ()), 0.0)


@dataclass(frozen=True)
class Phase:
    terms: Callable[[int], Terms]
    """The named terms of the loss at a step, before their weights."""
    learning_rates: Floats
    """One for each step."""


def train(
    parameters: Iterable[Tensor],
    phases: Iterable[Phase],
    weights: Mapping[str, float],
    advance: Advance,
) -> dict[str, Floats]:
    """Minimise the weighted sum of terms by full-batch Adam, and return each term's curve.

    Curves span all the phases, with NaN where a phase lacks the term.
    """
    parameters = list(parameters)
    history: list[dict[str, float]] = []
    for phase in phases:
        optimiser = torch.optim.Adam(parameters, fused=True)
        for step, learning_rate in enumerate(phase.learning_rates):
            terms = phase.terms(step)
            weighted = [weights[name] * term for name, term in terms.items() if weights[name]]
            if weighted:
                optimiser.param_groups[0]["lr"] = float(learning_rate)
                optimiser.zero_grad()
                torch.stack(weighted).sum().backward()
                optimiser.step()
            history.append({name: term.item() for name, term in terms.items()})
            advance()
    names = dict.fromkeys(name for values in history for name in values)
    return {name: np.array([values.get(name, np.nan) for values in history]) for name in names}
