"""Half a sweep: redraw each row of one side while its ratings are in the cache.

Given the other side, a row's score is a regression on a few terms:

    [1, the partner's factors..., whether the partner is in each cluster of each co-clustering...]

So all that a draw needs of the ratings is the Gram matrix of those terms and of the residual. The
users' half also draws the latent ratings, and leaves their residuals for the items' half.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats
from recco.compute.kernels import inner_kernel, kernel
from recco.layered.algebra import add_gram, clear, copy_scaled, dot
from recco.layered.coclusters import add_table_equations, redraw_labels
from recco.layered.conditionals import draw_linear_traits, redraw_noise
from recco.layered.cutpoints import draw_latents, step_cutpoints
from recco.layered.simd import N_LANES, prefetch, splat, store
from recco.layered.workspace import (
    N_CLUSTERS,
    PIECE,
    Context,
    Row,
    Scratch,
    Step,
    Traits,
    residual_term,
)

FEW_RATINGS, SHAPE_PERIOD = 3, 3
"""Fewer ratings say little of a row's noise and cutpoints, so these move in one sweep of this many.
The period is odd, as the cutpoints take turns."""
AHEAD = 16
"""Ratings by which fetching runs ahead of reading: about the wait for main memory."""


@kernel
def redraw_rows(first: int, stop: int, step: Step, scratch: Scratch, rng: Generator) -> None:
    for index in range(first, stop):
        _redraw_row(index, step, scratch, rng)


@inner_kernel
def _redraw_row(index: int, step: Step, scratch: Scratch, rng: Generator) -> None:
    start, end, weight = step.cells.starts[index], step.cells.starts[index + 1], 0.0
    moves_shape = end - start >= FEW_RATINGS or (index + step.turn) % SHAPE_PERIOD == 0
    clear(scratch.gram, residual_term(step.own) + 1)
    length = max(end - start, 1) if step.is_users else PIECE
    for first in range(start, end, length):
        row = gather(first, min(first + length, end), step, scratch)
        if step.is_users:
            _draw_residuals(index, row, moves_shape, step, scratch, rng)
        weight += add_products(row, first, step, scratch)
    draw_from_products(index, weight, moves_shape, step, scratch, rng)
    if step.is_users:
        _update_residuals(index, step, scratch)


@inner_kernel
def gather(start: int, end: int, step: Step, scratch: Scratch) -> Row:
    """Copy out the terms and the weights of some of a row's ratings."""
    cells, other, size = step.cells, step.other, step.own.expected.shape[1]
    row = _row(end - start, scratch)
    for cell in range(end - start):
        _fetch(min(start + cell + AHEAD, len(cells.columns) - 1), size, step)
        column: Any = np.uint32(cells.columns[start + cell])  # unsigned: indexing never wraps
        weight = cells.weights[_place(start + cell, step)] if len(cells.weights) else np.float32(1)
        root = other.root_precision[column] * np.sqrt(weight)
        copy_scaled(other.traits, column, root, size, row.design, cell)
        row.design[cell, 0] = row.roots[cell] = root
        row.weights[cell] = weight
        for term in range(size, size + N_CLUSTERS * len(step.tables), N_LANES):
            store(row.design, cell, term, splat(0))
        for layer in range(len(step.tables)):
            row.design[cell, np.uint64(size + N_CLUSTERS * layer + other.labels[column, layer])] = (
                root
            )
    return row


@inner_kernel
def _fetch(cell: int, size: int, step: Step) -> None:
    """Send for what a rating will need. In a large log each part would miss the cache."""
    other, partner = step.other, step.cells.columns[np.uint64(cell)]
    first = partner * other.traits.shape[1]
    for place in range(first, first + size + N_LANES, N_LANES):  # a row may straddle one more line
        prefetch(other.traits, place)
    prefetch(other.root_precision, partner)
    prefetch(other.labels, partner * other.labels.shape[1])
    prefetch(step.residuals, _place(cell, step))


@inner_kernel
def add_products(row: Row, start: int, step: Step, scratch: Scratch) -> float:
    """Add the gathered ratings to the Gram matrix. Returns their weight."""
    target, weight = residual_term(step.own), np.float32(0)
    for cell in range(len(row.roots)):
        residual = step.residuals[_place(start + cell, step)]
        row.design[cell, np.uint64(target)] = row.roots[cell] * residual
        weight += row.weights[cell]
    add_gram(row.design, target + 1, scratch.gram)
    return float(weight)


@inner_kernel
def draw_from_products(
    index: int, weight: float, moves_noise: bool, step: Step, scratch: Scratch, rng: Generator
) -> None:
    """Redraw a row's noise, labels, offset and factors, given the Gram matrix."""
    own, gram, target = step.own, scratch.gram, residual_term(step.own)
    traits, labels, expected = _traits(index, step), own.labels[index], own.expected[index]
    if moves_noise:
        drawn = redraw_noise(traits, len(expected), weight, gram[target, target], rng)
        own.root_precision[index] = np.sqrt(drawn)
    precision = own.root_precision[index] ** 2
    if len(labels):
        logits, totals = step.prior.logits[index], scratch.totals
        redraw_labels(gram, target, precision, labels, logits, step.tables, traits, totals, rng)
    square, change = scratch.square, scratch.change
    draw_linear_traits(gram, target, traits, step.relaxation, expected, square, change, rng)
    if not step.is_users:
        add_table_equations(gram, target, precision, labels, change[0], scratch.equations)


@inner_kernel
def _draw_residuals(
    user: int, row: Row, moves_cutpoints: bool, step: Step, scratch: Scratch, rng: Generator
) -> None:
    """Score a user's ratings, and draw how far each latent rating lies from its score."""
    items, traits, start = step.other, _traits(user, step), step.cells.starts[user]
    end = start + len(row.scores)
    _write_coefficients(user, step, scratch.coefficients[0])
    for cell in range(len(row.scores)):
        item: Any = np.uint32(step.cells.columns[start + cell])
        own_part = dot(row.design, cell, scratch.coefficients, 0) / row.roots[cell]
        row.scores[cell] = items.traits[item, 0] + own_part
        row.root_precision[cell] = step.own.root_precision[user] * items.root_precision[item]
    for context in step.contexts:
        _add_context(row.scores, context, start)

    categories, residuals = step.cells.categories[start:end], step.residuals[start:end]
    if moves_cutpoints and len(step.link.cutpoints) > 1:
        step_cutpoints(row, categories, traits, step.link, step.turn % 2, scratch, rng)
    draw_latents(row, categories, traits.values, step.link, scratch, residuals, rng)
    for cell in range(len(residuals)):
        residuals[cell] -= row.scores[cell]


@inner_kernel
def _update_residuals(user: int, step: Step, scratch: Scratch) -> None:
    residuals = step.residuals[step.cells.starts[user] : step.cells.starts[user + 1]]
    row, coefficients = _row(len(residuals), scratch), scratch.coefficients
    _write_coefficients(user, step, coefficients[1])
    for term in range(coefficients.shape[1]):
        coefficients[1, term] -= coefficients[0, term]
    for cell in range(len(residuals)):
        residuals[cell] -= dot(row.design, cell, coefficients, 1) / row.roots[cell]


@inner_kernel
def _write_coefficients(index: int, step: Step, coefficients: Floats) -> None:
    """What a row multiplies each term by. Past the terms they stay 0."""
    traits, labels, size = (
        step.own.traits[index],
        step.own.labels[index],
        step.own.expected.shape[1],
    )
    for trait in range(size):
        coefficients[trait] = traits[trait]
    for layer in range(len(labels)):
        for cluster in range(N_CLUSTERS):
            effect = step.tables[layer, labels[layer], cluster]
            coefficients[size + N_CLUSTERS * layer + cluster] = effect


@inner_kernel
def _add_context(scores: Floats, context: Context, start: int) -> None:
    if len(context.levels):
        for cell in range(len(scores)):
            scores[cell] += context.levels[np.uint32(context.nodes[np.uint64(start + cell)])]
    if len(context.likings):
        for cell in range(len(scores)):
            scores[cell] += context.likings[np.uint64(start + cell)]


@inner_kernel
def _place(cell: int, step: Step) -> np.uint64:
    """Where a cell is in the users' order."""
    return np.uint64(cell if step.is_users else step.cells.places[np.uint64(cell)])


@inner_kernel
def _traits(index: int, step: Step) -> Traits:
    return Traits(step.own.traits[index], step.prior.means[index], step.prior.precision)


@inner_kernel
def _row(count: int, scratch: Scratch) -> Row:
    memory = scratch.per_rating
    return Row(
        scratch.design[:count],
        memory[0][:count],
        memory[1][:count],
        memory[2][:count],
        memory[3][:count],
    )
