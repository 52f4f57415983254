"""Choice sets for training: what each user took, and an importance sample of what they did not."""

import numpy as np
from scipy.special import softmax

from recco.choice.candidates import SIGNALS, Candidates
from recco.choice.experts import INPUTS, ChoiceSets
from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.kernels import kernel
from recco.compute.threads import parallel_map
from recco.compute.triples import Triples

N_SAMPLED = 100
"""Items drawn for each user to stand for all that they did not take."""
POPULAR_DRAWS = 0.4
"""The share of those drawn by popularity. The others are drawn by the user's signals."""
PAIRS_PER_BLOCK = 500_000
"""Bounds the memory of a thread's signals."""
TAKEN = -1.0
"""In place of the odds of a cell that is always drawn."""


def choice_sets(
    candidates: Candidates,
    item_chances: Floats,
    past: Triples,
    taken: Triples,
    rng: np.random.Generator,
) -> ChoiceSets:
    """Each user's taken items, and others drawn where the rate is likely to be high.

    `item_chances` are those that the candidates had of being drawn from the whole catalogue.
    """
    item_features = candidates.item_features()
    # By the recent rate, and half as often by the root of the count, which reaches the long tail.
    popular = softmax(item_features[:, 0]) + softmax(item_features[:, 1] / 2) / 2
    places = np.full(past.n_columns, UNKNOWN)
    places[candidates.items] = np.arange(len(candidates.items))
    offsets, height = rng.random(past.n_rows), max(PAIRS_PER_BLOCK // len(candidates.items), 1)

    candidates.prepare()

    def block(first: int) -> tuple[Ints, Floats, Floats, Floats]:
        users = np.arange(first, min(first + height, past.n_rows))
        histories = candidates.evidence.histories(past.take_rows(users))
        chosen = taken.take_rows(users)
        signals = candidates.signals(histories)
        odds = np.tile(popular * np.float32(POPULAR_DRAWS * len(signals)), (len(users), 1))
        for signal in signals.values():
            odds += signal * ((1 - POPULAR_DRAWS) / (signal.sum(axis=1, keepdims=True) + 1e-30))
        if len(taken):  # otherwise the sets only give scales, and a full row must not be empty
            seen = places[histories.cells.columns]
            odds[histories.cells.rows[seen != UNKNOWN], seen[seen != UNKNOWN]] = 0
        odds[chosen.rows, places[chosen.columns]] = TAKEN
        rows, columns, chances = _systematic_sample(odds, offsets[users], N_SAMPLED, len(chosen))
        inputs = np.zeros((len(INPUTS), len(rows)), np.float32)
        for name, signal in signals.items():
            inputs[SIGNALS.index(name)] = signal[rows, columns]
        features = np.hstack([histories.features()[rows], item_features[columns]])
        inputs[len(SIGNALS) : -1] = features.T
        inputs[-1] = 1
        weights = 1 / (chances * item_chances[columns])
        return first + rows, inputs, weights, odds[rows, columns] == TAKEN

    blocks = parallel_map(block, range(0, past.n_rows, height))
    rows, inputs, weights, is_taken = (
        np.concatenate(part, axis=-1) for part in zip(*blocks, strict=True)
    )
    starts = np.flatnonzero(np.diff(rows, prepend=-1, append=-1))
    return ChoiceSets(starts, inputs, weights.astype(np.float32), is_taken.astype(np.float32))


@kernel
def _systematic_sample(
    odds: Floats, offsets: Floats, n: int, n_taken: int
) -> tuple[Ints, Ints, Floats]:
    """About `n` cells of each row in proportion to `odds`, and the `n_taken` that are TAKEN.

    Returns their rows, their columns and the chance that each had of being drawn.
    """
    room = len(odds) * (n + 2) + n_taken
    rows, columns, chances = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
    n_drawn = 0
    for row in range(len(odds)):
        total = 1e-30
        for value in odds[row]:
            total += max(value, 0)
        due = offsets[row]
        for column, value in enumerate(odds[row]):
            chance = 1.0 if value == TAKEN else min(value * n / total, 1.0)
            due += chance
            if due >= 1:
                due -= 1
                rows[n_drawn], columns[n_drawn], chances[n_drawn] = row, column, chance
                n_drawn += 1
    return rows[:n_drawn], columns[:n_drawn], chances[:n_drawn]
