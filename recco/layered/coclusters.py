"""The co-cluster terms, each a 4 x 4 co-clustering with a table of effects.

A row's draws read the upper triangle of its Gram matrix. Its last terms are the partner's clusters,
and then the residual, which is number `target`.
"""

import math

import numpy as np
from numpy.random import Generator
from scipy import linalg

from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import inner_kernel
from recco.layered.conditionals import conditional_prior, draw_label
from recco.layered.workspace import N_CLUSTERS, Traits

TABLE_SHAPE, TABLE_RATE = 2, 0.04
"""Of the Gamma prior on the precision of effects: each is about a seventh of the noise."""


@inner_kernel
def redraw_labels(
    gram: Floats,
    target: int,
    noise_precision: float,
    labels: Ints,
    logits: Floats,
    tables: Floats,
    traits: Traits,
    totals: Floats,
    rng: Generator,
) -> None:
    """Redraw a row's label in each co-clustering with its offset integrated out; then that."""
    centre, strength = conditional_prior(traits, 0)
    offset, sums, weights = traits.values[0], totals[0], totals[1]
    for layer in range(len(tables)):
        table, old, first = (
            tables[layer],
            labels[layer],
            target - N_CLUSTERS * (len(tables) - layer),
        )
        for cluster in range(N_CLUSTERS):
            term, effect = first + cluster, table[old, cluster] + offset - centre
            weights[cluster] = noise_precision * gram[term, term]
            sums[cluster] = noise_precision * gram[term, target] + effect * weights[cluster]
        labels[layer] = new = draw_label(
            table, sums, weights, logits[layer], strength, totals[2], rng
        )
        for cluster in range(N_CLUSTERS if new != old else 0):
            _add_to_score(gram, target, first + cluster, table[new, cluster] - table[old, cluster])
    pull = noise_precision * gram[0, target] + strength * (centre - offset)
    strength += noise_precision * gram[0, 0]
    change = pull / strength + rng.standard_normal() / math.sqrt(strength)
    traits.values[0] += change
    _add_to_score(gram, target, 0, change)


@inner_kernel
def add_table_equations(
    gram: Floats,
    target: int,
    noise_precision: float,
    labels: Ints,
    change: Floats,
    equations: Floats,
) -> None:
    """Add a row's part in the normal equations [A, y] for a step in all the tables' effects.

    The row's offset and factors have moved by `change` since its Gram matrix was made.
    """
    size = target - N_CLUSTERS * len(labels)
    for a in range(size, target):
        cross, effect = gram[a, target], _effect(a - size, labels)
        for trait in range(size):
            cross -= change[trait] * gram[trait, a]
        equations[effect, -1] += noise_precision * cross
        for b in range(size, target):
            product = gram[min(a, b), max(a, b)]
            equations[effect, _effect(b - size, labels)] += noise_precision * product


def draw_tables(tables: Floats, equations: Floats, rng: Generator) -> Floats:
    """Draw each table's precision, and then all the effects together."""
    n_effects, squares = N_CLUSTERS**2, (tables**2).sum(axis=(1, 2))
    prior = rng.gamma(TABLE_SHAPE + n_effects / 2, 1 / (TABLE_RATE + squares / 2)).repeat(n_effects)
    # Rounding in the rows' sums must not pass for knowledge of what only the prior pins down.
    gains, axes = linalg.eigh(equations[:, :-1], np.diag(prior))
    precisions = 1 + gains.clip(min=0)
    pull = axes.T @ (equations[:, -1] - prior * tables.ravel())
    step = (pull + np.sqrt(precisions) * rng.standard_normal(len(pull))) / precisions
    return tables + (axes @ step).reshape(tables.shape)


@inner_kernel
def _effect(term: int, labels: Ints) -> int:
    """Which of all the tables' effects a row gets from one of its cluster terms."""
    layer, cluster = divmod(term, N_CLUSTERS)
    return (N_CLUSTERS * layer + labels[layer]) * N_CLUSTERS + cluster


@inner_kernel
def _add_to_score(gram: Floats, target: int, term: int, amount: float) -> None:
    """Follow a change in one term's coefficient: every term's product with the residual moves."""
    residual, moved, change = np.uint64(target), np.uint64(term), np.float32(amount)
    for other in range(moved):
        gram[other, residual] -= change * gram[other, moved]
    for other in range(moved, residual):
        gram[other, residual] -= change * gram[moved, other]
