"""Draws of one row's unknowns given everything else. A row is a user or an item."""

import math

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats
from recco.compute.kernels import inner_kernel
from recco.layered.algebra import cholesky
from recco.layered.simd import N_LANES, load, multiply_add, splat, store
from recco.layered.workspace import Traits


@inner_kernel
def conditional_prior(traits: Traits, trait: int) -> tuple[float, float]:
    """The prior mean and precision of one trait, given the others."""
    values, mean, precision = traits
    pull = np.float32(0)
    for other in range(len(values)):
        pull += precision[trait, other] * (values[other] - mean[other])
    return values[trait] - pull / precision[trait, trait], precision[trait, trait]


@inner_kernel
def draw_label(
    table: Floats,
    sums: Floats,
    weights: Floats,
    logits: Floats,
    offset_precision: float,
    scratch: Floats,
    rng: Generator,
) -> int:
    """Draw a row's cluster in one co-clustering, with the row's offset integrated out.

    `sums` and `weights` total the row's residuals, less this co-clustering and the offset's prior
    mean, by the other side's clusters.
    """
    for label in range(len(logits)):
        fit, total, precision = 0.0, 0.0, offset_precision
        for cluster in range(len(sums)):
            effect = table[label, cluster]
            fit += effect * (sums[cluster] - 0.5 * effect * weights[cluster])
            total += sums[cluster] - effect * weights[cluster]
            precision += weights[cluster]
        scratch[label] = logits[label] + fit + 0.5 * total * total / precision
    best, reach = scratch[0], 0.0
    for label in range(len(logits)):
        best = max(best, scratch[label])
    for label in range(len(logits)):
        reach += math.exp(scratch[label] - best)
        scratch[label] = reach
    point, label = rng.random() * reach, 0
    while label < len(logits) - 1 and scratch[label] < point:
        label += 1
    return label


@inner_kernel
def step_log_precision(
    current: float, count: float, squares: float, mean: float, precision: float, rng: Generator
) -> float:
    """Metropolis steps on x, the log precision of `count` residuals, under a normal prior."""
    stride = 2.4 / math.sqrt(precision + count / 2)
    for _ in range(3):
        proposed = current + stride * rng.standard_normal()
        gain = count * (proposed - current) - squares * (math.exp(proposed) - math.exp(current))
        gain -= precision * ((proposed - mean) ** 2 - (current - mean) ** 2)
        if gain / 2 > -rng.standard_exponential():
            current = proposed
    return current


@inner_kernel
def redraw_noise(traits: Traits, trait: int, count: float, squares: float, rng: Generator) -> float:
    """Redraw the row's share in the noise precision, given its residuals, and return it."""
    centre, strength = conditional_prior(traits, trait)
    traits.values[trait] = step_log_precision(
        traits.values[trait], float(count), float(squares), centre, strength, rng
    )
    return np.exp(traits.values[trait])


@inner_kernel
def draw_linear_traits(
    gram: Floats,
    target: int,
    traits: Traits,
    relaxation: float,
    expected: Floats,
    square: Floats,
    change: Floats,
    rng: Generator,
) -> None:
    """Redraw a row's offset and factors together, and put their conditional mean in `expected`.

    `gram` is that of their regressors and, as term `target`, of the residual. So the regression
    gives the step from the present values, which is left in `change[0]`. It is over-relaxed (Adler
    1981): with `relaxation` below 0 it lands across the mean from where it was, which keeps the
    distribution and explores it faster.
    """
    values, mean, precision = traits
    size = len(expected)
    variance = np.exp(-values[size])  # the row's own noise: cheaper on the prior than on the data
    for block in range(0, square.shape[1], N_LANES):
        for a in range(size):
            prior = load(precision, a, block)
            store(square, a, block, multiply_add(splat(variance), prior, load(gram, a, block)))
        pull = splat(0)
        for trait in range(len(values)):
            gap = splat(mean[trait] - values[trait])
            pull = multiply_add(gap, load(precision, trait, block), pull)
        store(square, size, block, pull)
    for a in range(size):
        square[a, size] = variance * square[size, a] + gram[a, target]
    cholesky(square, size)

    steps, noises = change[0], change[1]
    fresh = np.float32(math.sqrt((1 - relaxation**2) * variance))
    for a in range(size - 1, -1, -1):  # solve Ux = y for the mean and for the noise at once
        step, noise = square[a, size], fresh * np.float32(rng.standard_normal())
        for b in range(np.uint64(a + 1), np.uint64(size)):
            step -= square[a, b] * steps[b]
            noise -= square[a, b] * noises[b]
        steps[a], noises[a] = step / square[a, a], noise / square[a, a]
    for a in range(size):
        expected[a] = values[a] + steps[a]
        steps[a] = np.float32(1 - relaxation) * steps[a] + noises[a]
        values[a] += steps[a]
