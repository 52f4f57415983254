"""Half a sweep: redraw each row of one side while its ratings are in the cache."""

from typing import Any

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats
from recco.compute.kernels import inner_kernel, kernel
from recco.layered.algebra import copy_scaled, dot
from recco.layered.coclusters import add_effects, redraw_labels, total_by_cluster
from recco.layered.conditionals import conditional_prior, draw_linear_traits, step_log_precision
from recco.layered.cutpoints import draw_latents, step_cutpoints
from recco.layered.workspace import N_CLUSTERS, Observations, Row, Scratch, State, Step, Traits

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
    row = _gather(cells, start, end, step.other, own.root_precision[index], scratch)
    low_rank, scores, residuals = row.low_rank, row.scores, row.residuals
    size = own.expected.shape[1]  # the offset and the factors
    _low_rank_scores(row, traits.values[:size], scratch.vector, low_rank)
    _add(scores, low_rank, 1)
    for layer in range(len(tables)):
        add_effects(scores, row.clusters[layer], tables[layer, labels[layer]])

    moves_shape = end - start >= FEW_RATINGS or (index + step.turn) % SHAPE_PERIOD == 0
    is_user, has_context = len(cells.places) == 0, len(cells.context) > 0
    if is_user:
        if has_context:
            _add(scores, cells.context[start:end], 1)
        categories, latents = cells.categories[start:end], cells.latents[start:end]
        if moves_shape and len(step.link.cutpoints) > 1:
            step_cutpoints(row, categories, traits, step.link, step.turn % 2, scratch, rng)
        draw_latents(row, categories, traits.values, step.link, scratch, latents, rng)
        for cell in range(len(latents)):
            residuals[cell] = latents[cell]
        if has_context:
            _add(latents, cells.context[start:end], -1)
    _add(residuals, scores, -1)

    if moves_shape:
        own.root_precision[index] = np.sqrt(_redraw_noise(row, traits, size, rng))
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
        saved, precisions = cells.residuals[start:end], cells.precisions[start:end]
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
def _redraw_noise(row: Row, traits: Traits, trait: int, rng: Generator) -> float:
    """Redraw the row's share in the noise precision, and return it."""
    count = squares = np.float32(0)
    for cell in range(len(row.residuals)):
        count += row.weights[cell]
        squares += (row.roots[cell] * row.residuals[cell]) ** 2
    centre, strength = conditional_prior(traits, trait)
    traits.values[trait] = step_log_precision(
        traits.values[trait], float(count), float(squares), centre, strength, rng
    )
    return np.exp(traits.values[trait])


@inner_kernel
def _add(values: Floats, others: Floats, sign: int) -> None:
    for cell in range(len(values)):
        values[cell] += np.float32(sign) * others[cell]


@inner_kernel
def _gather(
    cells: Observations,
    start: int,
    end: int,
    other: State,
    own_root_precision: float,
    scratch: Scratch,
) -> Row:
    """Copy out a row's ratings. Scores start as the other side's offsets, residuals as latents."""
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
        row.residuals[cell] = cells.latents[place]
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
