"""Half a sweep: redraw each row of one side while its ratings are in the cache."""

from typing import Any

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats
from recco.compute.kernels import inner_kernel, kernel
from recco.layered.algebra import copy_scaled, dot
from recco.layered.coclusters import add_effects, redraw_labels, total_by_cluster
from recco.layered.conditionals import draw_linear_traits, redraw_noise
from recco.layered.cutpoints import draw_latents, step_cutpoints
from recco.layered.workspace import N_CLUSTERS, Row, Scratch, Step, Traits

FEW_RATINGS, SHAPE_PERIOD = 3, 3
"""Fewer ratings say little of a row's noise and cutpoints, so these move in one sweep of this many.
The period is odd, as the cutpoints take turns."""


@kernel
def redraw_rows(first: int, stop: int, step: Step, scratch: Scratch, rng: Generator) -> Floats:
    """Redraw rows `first` to `stop`. Returns (sums, weights) by block, for this turn's table."""
    blocks = np.zeros((2, N_CLUSTERS, N_CLUSTERS))
    for index in range(first, stop):
        _redraw_row(index, step, scratch, blocks, rng)
    return blocks


@inner_kernel
def _redraw_row(index: int, step: Step, scratch: Scratch, blocks: Floats, rng: Generator) -> None:
    cells, own, prior, tables = step.cells, step.own, step.prior, step.tables
    start, end = cells.starts[index], cells.starts[index + 1]
    traits, labels = (
        Traits(own.traits[index], prior.means[index], prior.precision),
        own.labels[index],
    )
    row, state = scored_row(index, start, end, step, scratch), step.residuals
    low_rank, scores, residuals = row.low_rank, row.scores, row.residuals
    size = own.expected.shape[1]  # the offset and the factors

    moves_shape = end - start >= FEW_RATINGS or (index + step.turn) % SHAPE_PERIOD == 0
    is_user, has_context = len(cells.places) == 0, len(state.context) > 0
    if is_user:
        if has_context:
            _add(scores, state.context[start:end], 1)
        categories, latents = cells.categories[start:end], state.latents[start:end]
        if moves_shape and len(step.link.cutpoints) > 1:
            step_cutpoints(row, categories, traits, step.link, step.turn % 2, scratch, rng)
        draw_latents(row, categories, traits.values, step.link, scratch, latents, rng)
        for cell in range(len(latents)):
            residuals[cell] = latents[cell]
        if has_context:
            _add(latents, state.context[start:end], -1)
    _add(residuals, scores, -1)

    if moves_shape:
        count, squares = _weight_and_squares(row)
        own.root_precision[index] = np.sqrt(redraw_noise(traits, size, count, squares, rng))
    noise_precision = own.root_precision[index] ** 2
    if len(tables):
        logits = prior.logits[index]
        redraw_labels(row, labels, logits, tables, traits, noise_precision, scratch.totals, rng)

    _add(residuals, low_rank, 1)
    target = np.uint64(size)
    for cell in range(len(residuals)):
        row.design[cell, target] = row.roots[cell] * residuals[cell]
    expected, vector = own.expected[index], scratch.vector[0]
    draw_linear_traits(row.design, traits, step.relaxation, expected, scratch.square, vector, rng)

    if len(tables) or (is_user and has_context):
        _low_rank_scores(row, traits.values[:size], scratch.vector, low_rank)
        _add(residuals, low_rank, -1)
    if is_user and has_context:
        saved, precisions = state.values[start:end], state.precisions[start:end]
        for cell in range(len(residuals)):
            saved[cell], precisions[cell] = residuals[cell], noise_precision * row.roots[cell] ** 2
    if len(tables):
        layer = step.turn % len(tables)
        label, totals = labels[layer], scratch.totals
        total_by_cluster(row, layer, noise_precision, tables[layer, label], 0.0, totals)
        for cluster in range(N_CLUSTERS):
            blocks[0, label, cluster] += totals[0, cluster]
            blocks[1, label, cluster] += totals[1, cluster]


@inner_kernel
def scored_row(index: int, start: int, end: int, step: Step, scratch: Scratch) -> Row:
    """Some of a row's ratings, scored without their context. The residuals hold the latents."""
    own, tables = step.own, step.tables
    row = _gather(step, start, end, own.root_precision[index], scratch)
    _low_rank_scores(row, own.traits[index, : own.expected.shape[1]], scratch.vector, row.low_rank)
    _add(row.scores, row.low_rank, 1)
    for layer in range(len(tables)):
        add_effects(row.scores, row.clusters[layer], tables[layer, own.labels[index, layer]])
    return row


@inner_kernel
def _weight_and_squares(row: Row) -> tuple[np.float32, np.float32]:
    count = squares = np.float32(0)
    for cell in range(len(row.residuals)):
        count += row.weights[cell]
        squares += (row.roots[cell] * row.residuals[cell]) ** 2
    return count, squares


@inner_kernel
def _add(values: Floats, others: Floats, sign: int) -> None:
    for cell in range(len(values)):
        values[cell] += np.float32(sign) * others[cell]


@inner_kernel
def _gather(
    step: Step,
    start: int,
    end: int,
    own_root_precision: float,
    scratch: Scratch,
) -> Row:
    """Copy out a row's ratings. Scores start as the other side's offsets, residuals as latents."""
    cells, other = step.cells, step.other
    count, memory = end - start, scratch.per_rating
    row = Row(
        scratch.design[:count],
        scratch.clusters,
        memory[0][:count],
        memory[1][:count],
        memory[2][:count],
        memory[3][:count],
        memory[4][:count],
        memory[5][:count],
    )
    for cell in range(count):
        place = np.uint64(cells.places[start + cell] if len(cells.places) else start + cell)
        row.weights[cell] = cells.weights[place] if len(cells.weights) else np.float32(1)
        row.residuals[cell] = step.residuals.latents[place]
    columns = cells.columns[start:end]
    for cell in range(count):
        column: Any = np.uint32(columns[cell])  # unsigned, so that indexing never wraps
        root = other.root_precision[column] * np.sqrt(row.weights[cell])
        copy_scaled(other.traits, column, root, row.design, cell)
        row.design[cell, 0] = row.roots[cell] = root
        row.root_precision[cell] = own_root_precision * other.root_precision[column]
        row.scores[cell] = other.traits[column, 0]
    for layer in range(len(row.clusters)):
        for cell in range(count):
            row.clusters[layer, cell] = other.labels[np.uint32(columns[cell]), layer]
    return row


@inner_kernel
def _low_rank_scores(row: Row, traits: Floats, vector: Floats, scores: Floats) -> None:
    for trait in range(row.design.shape[1]):  # 0 for the target, and for the padding after it
        vector[0, trait] = traits[trait] if trait < len(traits) else 0
    for cell in range(len(scores)):
        scores[cell] = dot(row.design, cell, vector, 0) / row.roots[cell]
