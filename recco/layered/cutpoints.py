"""One user's side of the ordered probit: move their cutpoints, then draw their latent ratings."""

import math

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import inner_kernel
from recco.layered import normal
from recco.layered.conditionals import conditional_prior
from recco.layered.workspace import Link, Row, Scratch, Traits


@inner_kernel
def place_cutpoints(traits: Floats, link: Link, cutpoints: Floats) -> None:
    """A user's cutpoints, from the log gaps at the end of their traits."""
    first_gap = len(traits) - len(cutpoints) + 1
    cutpoints[:1] = 0
    for gap in range(len(cutpoints) - 1):
        usual = link.cutpoints[gap + 1] - link.cutpoints[gap]
        cutpoints[gap + 1] = cutpoints[gap] + usual * math.exp(traits[first_gap + gap])
    shift = link.cutpoints[link.anchor] - cutpoints[link.anchor] if len(cutpoints) else 0
    for cutpoint in range(len(cutpoints)):
        cutpoints[cutpoint] += shift


@inner_kernel
def step_cutpoints(
    row: Row,
    categories: Ints,
    traits: Traits,
    link: Link,
    parity: int,
    scratch: Scratch,
    rng: Generator,
) -> None:
    """A Metropolis step on every second cutpoint, with the latent ratings integrated out.

    A rating depends on two neighbouring cutpoints, so on exactly one of those that move: one pass
    over the ratings judges all the proposals.
    """
    cutpoints, proposed = scratch.cutpoints[0], scratch.cutpoints[1]
    counts, gains, slots = scratch.tallies[0], scratch.tallies[1], scratch.slots
    n_gaps = len(cutpoints) - 1
    first_gap = len(traits.values) - n_gaps
    place_cutpoints(traits.values, link, cutpoints)

    # Slot n + 1 is about cutpoint n. The slots at both ends take ratings that have no mover.
    for category in range(len(slots)):
        slots[category] = link.segments[category] + 1 + (link.segments[category] + parity) % 2
    counts[:] = 0
    for cell in range(len(categories)):
        counts[slots[categories[cell]]] += row.weights[cell]

    for cutpoint in range(len(cutpoints)):
        proposed[cutpoint] = cutpoints[cutpoint]
        if cutpoint % 2 == parity and cutpoint != link.anchor:
            stiffness = 0.2 * counts[cutpoint + 1]  # a rough curvature, which only sets the stride
            for gap in range(max(cutpoint - 1, 0), min(cutpoint + 1, n_gaps)):
                prior = traits.precision[first_gap + gap, first_gap + gap]
                usual = link.cutpoints[gap + 1] - link.cutpoints[gap]
                stiffness += (prior + 0.25 * counts[cutpoint + 1]) / usual**2
            place = cutpoints[cutpoint] + 2.2 * rng.standard_normal() / math.sqrt(stiffness)
            if (cutpoint == 0 or cutpoints[cutpoint - 1] < place) and (
                cutpoint == n_gaps or place < cutpoints[cutpoint + 1]
            ):
                proposed[cutpoint] = place

    _log_likelihood_gains(row, categories, link, scratch)
    for cutpoint in range(parity, len(cutpoints), 2):
        if proposed[cutpoint] != cutpoints[cutpoint]:
            gain = gains[cutpoint + 1] + _set_log_gaps(cutpoint, proposed, traits, link)
            if gain < -rng.standard_exponential():
                _set_log_gaps(cutpoint, cutpoints, traits, link)


@inner_kernel
def draw_latents(
    row: Row,
    categories: Ints,
    traits: Floats,
    link: Link,
    scratch: Scratch,
    latents: Floats,
    rng: Generator,
) -> None:
    """Draw each latent rating from N(score, root_precision^-2), cut to its category."""
    lows, highs, uniforms = scratch.spare[0], scratch.spare[1], scratch.spare[2]
    place_cutpoints(traits, link, scratch.cutpoints[0])
    _bounds(row, categories, scratch.cutpoints[0], link, scratch.thresholds[0], lows, highs)
    for cell in range(len(categories)):
        uniforms[cell] = rng.random()
    scores, root_precision = row.scores, row.root_precision
    for cell in range(len(categories)):
        noise = normal.truncated(lows[cell], highs[cell], uniforms[cell])
        latents[cell] = scores[cell] + noise / root_precision[cell]


@inner_kernel
def _bounds(
    row: Row,
    categories: Ints,
    cutpoints: Floats,
    link: Link,
    thresholds: Floats,
    lows: Floats,
    highs: Floats,
) -> None:
    """The range of each rating's noise, in deviations."""
    thresholds[0], thresholds[-1] = -np.inf, np.inf
    for category in range(1, len(link.segments)):
        left = cutpoints[link.segments[category]]
        right = cutpoints[min(link.segments[category] + 1, len(cutpoints) - 1)]
        thresholds[category] = left + link.fractions[category] * (right - left)
    for cell in range(len(categories)):
        category, score, root_precision = (
            categories[cell],
            row.scores[cell],
            row.root_precision[cell],
        )
        lows[cell] = (thresholds[category] - score) * root_precision
        highs[cell] = (thresholds[category + np.uint8(1)] - score) * root_precision


@inner_kernel
def _log_likelihood_gains(row: Row, categories: Ints, link: Link, scratch: Scratch) -> None:
    """By slot, what the proposed cutpoints add to the log likelihood."""
    lows, highs = scratch.spare[0], scratch.spare[1]
    for which in range(2):
        _bounds(
            row, categories, scratch.cutpoints[which], link, scratch.thresholds[which], lows, highs
        )
        chances = scratch.spare[2 + which]
        for cell in range(len(categories)):
            chances[cell] = normal.mass(lows[cell], highs[cell])
    gains, ratios = scratch.tallies[1], scratch.tallies[2]
    gains[:], ratios[:] = 0, 1
    for cell in range(len(categories)):
        slot, weight = scratch.slots[categories[cell]], row.weights[cell]
        ratio = scratch.spare[3, cell] / scratch.spare[2, cell]
        if weight == 1 and 1e-100 < ratios[slot] < 1e100:
            ratios[slot] *= ratio  # a logarithm for each rating would double the cost
        else:
            gains[slot] += weight * math.log(ratio)
    for slot in range(len(gains)):
        gains[slot] += math.log(ratios[slot])


@inner_kernel
def _set_log_gaps(cutpoint: int, cutpoints: Floats, traits: Traits, link: Link) -> float:
    """Set the log gaps on both sides of a cutpoint. Returns the gain in their log prior."""
    gain = 0.0
    for gap in range(max(cutpoint - 1, 0), min(cutpoint + 1, len(cutpoints) - 1)):
        trait = len(traits.values) - len(cutpoints) + 1 + gap
        centre, strength = conditional_prior(traits, trait)
        old = traits.values[trait]
        new = math.log(
            (cutpoints[gap + 1] - cutpoints[gap]) / (link.cutpoints[gap + 1] - link.cutpoints[gap])
        )
        gain -= 0.5 * strength * ((new - centre) ** 2 - (old - centre) ** 2)
        gain -= new - old  # the prior is on logarithms, and the proposal is not
        traits.values[trait] = new
    return gain
