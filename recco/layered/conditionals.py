"""Draws of one row's unknowns given everything else. A row is a user or an item."""

import math

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats
from recco.compute.kernels import inner_kernel
from recco.layered.algebra import add_gram, cholesky, copy_scaled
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
    design: Floats,
    traits: Traits,
    relaxation: float,
    expected: Floats,
    square: Floats,
    scratch: Floats,
    rng: Generator,
) -> None:
    """Redraw a row's offset and factors together, and put their conditional mean in `expected`.

    `design` is [regressors, target, padding], scaled by the root of the other side's precisions.
    """
    write_prior_equations(traits, len(expected), square, scratch)
    add_gram(design, len(expected), square)
    draw_from_equations(square, traits, relaxation, expected, scratch, rng)


@inner_kernel
def write_prior_equations(traits: Traits, size: int, square: Floats, scratch: Floats) -> None:
    """The prior's part of the normal equations [A, y] of `size` traits, given the rest."""
    values, mean, precision = traits
    variance = np.exp(-values[size])  # the row's own noise: cheaper on the prior than on the data
    for trait in range(len(values)):
        scratch[trait] = mean[trait] if trait < size else mean[trait] - values[trait]
    for a in range(size):
        copy_scaled(precision, a, variance, square, a)
    for block in range(0, size, N_LANES):
        pull = splat(0)
        for trait in range(len(values)):
            pull = multiply_add(splat(scratch[trait]), load(precision, trait, block), pull)
        store(square, size, block, pull)
    for a in range(size):
        square[a, size] = variance * square[size, a]


@inner_kernel
def draw_from_equations(
    square: Floats,
    traits: Traits,
    relaxation: float,
    expected: Floats,
    scratch: Floats,
    rng: Generator,
) -> None:
    """Draw the offset and the factors from the normal distribution that [A, y] describes.

    The draw is over-relaxed (Adler 1981): with `relaxation` below 0 it lands across the mean from
    where it was, which keeps the distribution and explores it faster.
    """
    values, size = traits.values, len(expected)
    cholesky(square, size)
    variance = np.exp(-values[size])
    fresh = np.float32(math.sqrt((1 - relaxation**2) * variance))
    for a in range(size - 1, -1, -1):  # solve Ux = y for the mean and for the noise at once
        centre, noise = square[a, size], fresh * np.float32(rng.standard_normal())
        for b in range(np.uint64(a + 1), np.uint64(size)):
            centre -= square[a, b] * expected[b]
            noise -= square[a, b] * scratch[b]
        expected[a], scratch[a] = centre / square[a, a], noise / square[a, a]
        values[a] = expected[a] + relaxation * (values[a] - expected[a]) + scratch[a]
