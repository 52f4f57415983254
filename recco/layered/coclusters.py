"""One row's part in the co-cluster terms, each a 4 x 4 co-clustering with a table of effects."""

import math

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import inner_kernel
from recco.layered.conditionals import conditional_prior, draw_label
from recco.layered.workspace import N_CLUSTERS, Row, Traits


@inner_kernel
def redraw_labels(
    row: Row,
    labels: Ints,
    logits: Floats,
    tables: Floats,
    traits: Traits,
    noise_precision: float,
    totals: Floats,
    rng: Generator,
) -> None:
    """Redraw a row's label in each co-clustering with its offset integrated out; then that."""
    centre, strength = conditional_prior(traits, 0)
    for layer in range(len(tables)):
        table, old = tables[layer], labels[layer]
        total_by_cluster(row, layer, noise_precision, table[old], traits.values[0] - centre, totals)
        new = draw_label(table, totals[0], totals[1], logits[layer], strength, totals[2], rng)
        if new != old:
            labels[layer] = new
            for cluster in range(N_CLUSTERS):
                totals[2, cluster] = table[old, cluster] - table[new, cluster]
            add_effects(row.residuals, row.clusters[layer], totals[2])
    # The caller's residuals + low_rank do not depend on the offset, so neither needs an update.
    traits.values[0] = draw_offset(totals, tables[-1, labels[-1]], centre, strength, rng)


@inner_kernel
def draw_offset(
    totals: Floats, effects: Floats, centre: float, strength: float, rng: Generator
) -> float:
    """Given one co-clustering's `totals` and the `effects` that the row has drawn in it."""
    surplus = 0.0
    for cluster in range(N_CLUSTERS):
        surplus += totals[0, cluster] - effects[cluster] * totals[1, cluster]
        strength += totals[1, cluster]
    return centre + surplus / strength + rng.standard_normal() / math.sqrt(strength)


@inner_kernel
def total_by_cluster(
    row: Row, layer: int, noise_precision: float, effects: Floats, shift: float, totals: Floats
) -> None:
    """By the other side's cluster: the sum of residual + effect + shift, and the weight."""
    residuals, roots, clusters = row.residuals, row.roots, row.clusters[layer]
    sum_0 = sum_1 = sum_2 = sum_3 = weight_0 = weight_1 = weight_2 = weight_3 = zero = np.float32(0)
    for cell in range(len(residuals)):
        cluster, weight = clusters[cell], roots[cell] * roots[cell]
        value = weight * residuals[cell]
        sum_0 += value if cluster == 0 else zero
        sum_1 += value if cluster == 1 else zero
        sum_2 += value if cluster == 2 else zero
        sum_3 += value if cluster == 3 else zero
        weight_0 += weight if cluster == 0 else zero
        weight_1 += weight if cluster == 1 else zero
        weight_2 += weight if cluster == 2 else zero
        weight_3 += weight if cluster == 3 else zero
    sums, weights = (sum_0, sum_1, sum_2, sum_3), (weight_0, weight_1, weight_2, weight_3)
    for n in range(N_CLUSTERS):
        totals[0, n] = noise_precision * (sums[n] + (effects[n] + shift) * weights[n])
        totals[1, n] = noise_precision * weights[n]


@inner_kernel
def add_effects(values: Floats, clusters: Ints, effects: Floats) -> None:
    """`values += effects[clusters]`, as choices between registers so that it vectorises."""
    a, b, c, d = effects[0], effects[1], effects[2], effects[3]
    for cell in range(len(values)):
        low = b if clusters[cell] & 1 else a
        high = d if clusters[cell] & 1 else c
        values[cell] += high if clusters[cell] & 2 else low
