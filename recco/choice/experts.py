"""A mixture of log-linear experts, which turns signals into the rate at which a user takes an item.

    rate[u, i] = sum over experts m of exp(w[m] . x[u, i])

x holds log(1 + signal / scale) for each signal, and the features of the user and of the item. An
expert multiplies its evidence, as in "like what this user took, and being taken now". The sum lets
one expert serve bestsellers and another the long tail.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from recco.choice.candidates import ITEM_FEATURES, SIGNALS
from recco.choice.histories import USER_FEATURES
from recco.choice.search import minimum
from recco.compute.arrays import Floats, Ints
from recco.compute.ragged import starts_of
from recco.compute.records import Record, array
from recco.errors import ReccoError

INPUTS = (*SIGNALS, *USER_FEATURES, *ITEM_FEATURES, "constant")
_USERS = slice(len(SIGNALS), len(SIGNALS) + len(USER_FEATURES))
_ITEMS = slice(_USERS.stop, -1)

PRIOR_MEANS = (
    {"log_rate": 1.0},
    {"log_rate": 0.5, "walk": 1.0, "sequence": 0.5, "content_0": 0.5, "constant": -0.5},
    {"log_rate": 0.5, "svd": 1.0, "recent_svd": 0.5, "content_1": 0.5, "constant": -0.5},
)
"""Where each expert starts, and where it stays on a log too small to say otherwise."""
PRIOR_PRECISIONS = dict.fromkeys(INPUTS, 3.0) | dict.fromkeys(ITEM_FEATURES, 30.0) | {"constant": 1}
"""In users' worth of evidence."""
TREND_PRECISION = 250.0
"""That of the items' features where there are times. A cut holds only a few rises and falls,
however many users take part in them."""

HEAD_POWER = 0.75
"""The power of the density-power score. At 0 it is the log-likelihood, which spends its effort on
the tail. A list shows only the head."""
SIGNAL_FLOOR = 0.05
"""A signal's scale, as a share of its size-biased mean. Below that it counts as absent."""
MAX_EXPONENT = 30.0
"""Keeps a sum of rates well within float32."""
CELLS_PER_TILE = 32_768
"""Rates are worked out in tiles that stay in the cache."""


@dataclass(frozen=True, eq=False)
class ChoiceSets:
    """For each of some users, the items they went on to take and a weighted sample of the rest."""

    starts: Ints
    inputs: Floats
    """(INPUTS, cells), with the signals as they came."""
    weights: Floats
    """How many items a cell stands for."""
    taken: Floats
    """1 or 0."""

    @classmethod
    def joined(cls, parts: list[ChoiceSets]) -> ChoiceSets:
        sizes = np.concatenate([np.diff(part.starts) for part in parts])
        return cls(
            starts_of(sizes),
            np.hstack([part.inputs for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.taken for part in parts]),
        )

    def totals(self, values: Floats) -> Floats:
        """The sum over each user's cells. Every user has some."""
        return np.add.reduceat(values, self.starts[:-1])


@dataclass(frozen=True, eq=False)
class Experts(Record):
    weights: Floats = array("experts", "inputs")
    scales: Floats = array("signals")

    def __post_init__(self) -> None:
        is_sound = self.weights.shape[1:] == (len(INPUTS),) and self.scales.shape == (len(SIGNALS),)
        if not (is_sound and (self.scales > 0).all()):
            raise ReccoError("the experts of its lists do not match their inputs")

    @classmethod
    def fit(cls, sets: ChoiceSets, *, is_timed: bool) -> Experts:
        """Fit the choices within each set, then scale the rates to sum to about 1 for a user."""
        signals = sets.inputs[: len(SIGNALS)]
        typical = np.square(signals) @ sets.weights / np.maximum(signals @ sets.weights, 1e-30)
        scales = np.where(typical > 0, SIGNAL_FLOOR * typical, 1).astype(np.float32)
        inputs = np.vstack([np.log1p(signals / scales[:, None]), sets.inputs[len(SIGNALS) :]])
        centres = inputs.mean(axis=1, dtype=np.float64).astype(np.float32)
        centres[-1] = 0
        inputs -= centres[:, None]

        weights = np.array([[means.get(name, 0) for name in INPUTS] for means in PRIOR_MEANS], "f4")
        if sets.taken.any():
            precisions = np.array([PRIOR_PRECISIONS[name] for name in INPUTS], np.float32)
            if is_timed:
                precisions[_ITEMS] = TREND_PRECISION
            weights = _best_weights(replace(sets, inputs=inputs), weights, precisions)
        totals = sets.totals(_expert_rates(weights, inputs).sum(axis=0) * sets.weights)
        weights[:, -1] -= weights @ centres
        # Choices within a set leave each user's level free. A regression on their features sets it.
        users = np.column_stack([sets.inputs[_USERS, sets.starts[:-1]].T, np.ones(len(totals))])
        ridge = np.diag([*[1.0] * len(USER_FEATURES), 1e-9])
        levels = np.linalg.solve(users.T @ users + ridge, users.T @ np.log(totals + 1e-30))
        return cls(weights, scales).scaled(-levels)

    def scaled(self, coefficients: Floats) -> Experts:
        """With rates multiplied by exp(coefficients . (the user's features, 1))."""
        weights = self.weights.copy()
        weights[:, _USERS] += coefficients[:-1]
        weights[:, -1] += coefficients[-1]
        return replace(self, weights=weights)

    def item_terms(self, item_features: Floats) -> Floats:
        """(experts, items): the part of each exponent that is the same for all users."""
        return self.weights[:, _ITEMS] @ item_features.T + self.weights[:, -1:]

    def rates(self, signals: Mapping[str, Floats], users: Floats, item_terms: Floats) -> Floats:
        """(users, items), given the users' features. The signals are overwritten."""
        used = [SIGNALS.index(name) for name in signals]
        weights, scales = self.weights[:, used], self.scales[used]
        user_terms = self.weights[:, _USERS] @ users.T - (weights @ np.log(scales))[:, None]
        rates = np.empty((len(users), item_terms.shape[1]), np.float32)
        width = max(min(rates.shape[1], CELLS_PER_TILE), 1)
        height = CELLS_PER_TILE // width
        for top in range(0, len(rates), height):
            for left in range(0, rates.shape[1], width):
                tile = rows, columns = slice(top, top + height), slice(left, left + width)
                logs = np.empty((len(used), *rates[tile].shape), np.float32)
                for signal, scale, log in zip(signals.values(), scales, logs, strict=True):
                    np.add(signal[tile], scale, out=log)
                exponents = np.tensordot(weights, np.log(logs, out=logs), 1)
                exponents += user_terms[:, rows, None]
                exponents += item_terms[:, None, columns]
                np.minimum(exponents, MAX_EXPONENT, out=exponents)
                np.exp(exponents, out=exponents).sum(axis=0, out=rates[tile])
        return rates


def head_loss(chances: Floats, weights: Floats, taken: Floats) -> tuple[float, Floats]:
    """The density-power score of some chances, and its gradient in their logarithms.

        log sum(weights p^(1 + b)) / (1 + b) - log sum(taken p^b) / b

    It is a proper score: the true chances minimise it.
    """
    powers = chances ** np.float32(HEAD_POWER)
    claimed, earned = weights * chances * powers, taken * powers
    claim, earning = float(claimed.sum(dtype=float)), float(earned.sum(dtype=float))
    loss = np.log(claim) / (1 + HEAD_POWER) - np.log(earning) / HEAD_POWER
    return float(loss), claimed / claim - earned / earning


def user_weights(n_taken: Ints | Floats) -> Floats:
    """How much each user counts, given how many items they went on to take.

    What a list can gain in nDCG@10 is n / ideal DCG. Its root is taken, so that a few users who
    take hundreds do not decide alone. With equal weights, heavy users' lists lost to bestsellers.
    """
    ideal = np.cumsum(1 / np.log2(np.arange(2, 12)))
    return np.sqrt(n_taken / ideal[n_taken.astype(int).clip(1, 10) - 1]).astype(np.float32)


def _expert_rates(weights: Floats, inputs: Floats) -> Floats:
    return np.exp((weights @ inputs).clip(-MAX_EXPONENT, MAX_EXPONENT))


def _best_weights(sets: ChoiceSets, prior: Floats, precisions: Floats) -> Floats:
    """Minimise `head_loss` of the chances within each set, under a Gaussian prior."""
    used = np.flatnonzero(np.abs(sets.inputs).max(axis=1) > 1e-4)
    inputs, precisions = sets.inputs[used], precisions[used] / (len(sets.starts) - 1)
    sizes = np.diff(sets.starts)
    n_taken = sets.totals(sets.taken)
    by_user = np.repeat(user_weights(n_taken), sizes)
    taken, weights = by_user * sets.taken / np.repeat(n_taken, sizes), by_user * sets.weights
    # The inputs are strongly correlated, so the search runs in whitened coordinates.
    moments = inputs @ inputs.T / inputs.shape[1] + np.diag(precisions + 0.05)
    whitening = np.linalg.inv(np.linalg.cholesky(moments)).astype(np.float32)

    def shifts(point: Floats) -> Floats:
        return point.reshape(len(prior), -1).astype(np.float32) @ whitening

    def loss(point: Floats) -> tuple[float, Floats]:
        shift = shifts(point)
        parts = _expert_rates(prior[:, used] + shift, inputs)
        rates = parts.sum(axis=0)
        chances = rates / np.repeat(sets.totals(rates * sets.weights), sizes)
        value, slopes = head_loss(chances, weights, taken)
        slopes -= sets.weights * chances * np.repeat(sets.totals(slopes), sizes)
        gradient = (parts * (slopes / rates)) @ inputs.T + precisions * shift
        penalty = float((precisions * shift**2).sum()) / 2
        return value + penalty, (gradient @ whitening.T).ravel().astype(np.float64)

    best = prior.copy()
    best[:, used] += shifts(minimum(loss, len(prior) * len(used)))
    return best
