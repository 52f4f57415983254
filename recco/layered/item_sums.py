"""The items' half of a sweep, where each item's ratings lie on several shards.

An item's conditionals need only the weighted sums of products of a few terms over its ratings:

    [1, the user's factors..., the residual, whether the user is in each cluster of each layer...]

Every shard adds up its own, and the first draws from the total, as `sweep` does from the ratings.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.communicator import Communicator
from recco.compute.kernels import inner_kernel, kernel
from recco.compute.threads import parallel_map, row_chunks, together
from recco.layered.algebra import add_gram
from recco.layered.coclusters import draw_offset
from recco.layered.conditionals import (
    conditional_prior,
    draw_from_equations,
    draw_label,
    redraw_noise,
    write_prior_equations,
)
from recco.layered.sweep import scored_row
from recco.layered.workspace import N_CLUSTERS, Scratch, State, Step, Traits

SUMS_PER_MESSAGE = 8_000_000
"""A large catalogue goes in several rounds, to bound memory."""
RATINGS_PER_CHUNK, ITEMS_PER_CHUNK = 100_000, 1000
PIECE = 512
"""Ratings of one item that are in the cache together."""


def redraw_items(
    step: Step, shards: Communicator, rng: Generator, meanwhile: Callable[[], None]
) -> Floats:
    """`redraw_rows` for every item. Only the first shard gets the sums by block that it returns."""
    n_items, size = step.own.expected.shape
    n_terms = size + 1 + N_CLUSTERS * len(step.tables)
    n_sums = n_terms * (n_terms + 1) // 2 + 1
    blocks = np.zeros((2, N_CLUSTERS, N_CLUSTERS))

    def add_up(first: int, stop: int, sums: Floats) -> None:
        _add_up(
            first, step, Scratch.allocate(PIECE, n_terms, step.own, step.link), sums[: stop - first]
        )

    def draw(first: int, sums: Floats) -> State:
        def draw_chunk(job: tuple[int, Generator]) -> Floats:
            skip, stream = job
            scratch = Scratch.allocate(0, n_terms, step.own, step.link)
            return _draw(first + skip, step, scratch, sums[skip : skip + ITEMS_PER_CHUNK], stream)

        skips = range(0, len(sums), ITEMS_PER_CHUNK)
        jobs = list(zip(skips, rng.spawn(len(skips)), strict=True))
        blocks[:] += sum(parallel_map(draw_chunk, jobs))
        return State(*(table[first : first + len(sums)] for table in step.own))

    for first, stop in pairwise([*range(0, n_items, SUMS_PER_MESSAGE // n_sums), n_items]):
        sums, starts = np.zeros((stop - first, n_sums), np.float32), step.cells.starts
        chunks = row_chunks(starts[first : stop + 1] - starts[first], RATINGS_PER_CHUNK)
        jobs = [partial(add_up, first + a, first + b, sums[a:]) for a, b in chunks]
        together(*([] if first else [meanwhile]), *jobs)
        for table, drawn in zip(step.own, shards.reduce(sums, partial(draw, first)), strict=True):
            table[first:stop] = drawn
    return blocks


@kernel
def _add_up(first: int, step: Step, scratch: Scratch, sums: Floats) -> None:
    """Each row of `sums` gets an item's upper triangle of products, and then its total weight."""
    gram, starts, n_terms = scratch.gram, step.cells.starts, _n_terms(step.own)
    for n in range(len(sums)):
        start, end = starts[first + n], starts[first + n + 1]
        if start == end:
            continue
        gram.fill(0)
        for piece in range(start, end, PIECE):
            sums[n, -1] += _add_piece(first + n, piece, min(piece + PIECE, end), step, scratch)
        place = 0
        for a in range(n_terms):
            for b in range(a, n_terms):
                sums[n, place] = gram[a, b]
                place += 1


@inner_kernel
def _add_piece(index: int, start: int, end: int, step: Step, scratch: Scratch) -> float:
    """Add some of an item's ratings to the Gram matrix. Returns their weight."""
    row, weight = scored_row(index, start, end, step, scratch), 0.0
    size, n_terms = step.own.expected.shape[1], _n_terms(step.own)
    for cell in range(end - start):
        root = row.roots[cell]
        row.design[cell, size] = root * (row.residuals[cell] - row.scores[cell])
        for term in range(size + 1, n_terms):
            row.design[cell, term] = 0
        for layer in range(len(step.tables)):
            row.design[cell, _cluster_term(size, layer, row.clusters[layer, cell])] = root
        weight += row.weights[cell]
    add_gram(row.design, n_terms, scratch.gram)
    return weight


@kernel
def _draw(first: int, step: Step, scratch: Scratch, sums: Floats, rng: Generator) -> Floats:
    blocks, gram = np.zeros((2, N_CLUSTERS, N_CLUSTERS)), scratch.gram
    n_terms = _n_terms(step.own)
    for n in range(len(sums)):
        place = 0
        for a in range(n_terms):
            for b in range(a, n_terms):
                gram[a, b] = gram[b, a] = sums[n, place]
                place += 1
        _draw_item(first + n, sums[n, -1], step, scratch, blocks, rng)
    return blocks


@inner_kernel
def _draw_item(
    index: int, count: float, step: Step, scratch: Scratch, blocks: Floats, rng: Generator
) -> None:
    """Row `size` of the Gram matrix holds each term's product with the residual, and follows it."""
    own, prior, tables, gram = step.own, step.prior, step.tables, scratch.gram
    traits = Traits(own.traits[index], prior.means[index], prior.precision)
    labels, size, totals = own.labels[index], own.expected.shape[1], scratch.totals
    own.root_precision[index] = np.sqrt(redraw_noise(traits, size, count, gram[size, size], rng))
    noise_precision, old_offset = own.root_precision[index] ** 2, traits.values[0]
    if len(tables):
        logits = prior.logits[index]
        _redraw_labels(gram, size, labels, logits, tables, traits, noise_precision, totals, rng)

    for a in range(size):
        _add_to_residual(gram, size, a, traits.values[a] if a else old_offset)
    square, vector = scratch.square, scratch.vector[0]
    write_prior_equations(traits, size, square, vector)
    for a in range(size):
        for b in range(a, size + 1):
            square[a, b] += gram[b, a]
    draw_from_equations(square, traits, step.relaxation, own.expected[index], vector, rng)

    if len(tables):
        for a in range(size):
            _add_to_residual(gram, size, a, -traits.values[a])
        layer = step.turn % len(tables)
        label = labels[layer]
        _total_by_cluster(gram, size, layer, noise_precision, tables[layer, label], 0.0, totals)
        for cluster in range(N_CLUSTERS):
            blocks[0, label, cluster] += totals[0, cluster]
            blocks[1, label, cluster] += totals[1, cluster]


@inner_kernel
def _redraw_labels(
    gram: Floats,
    size: int,
    labels: Ints,
    logits: Floats,
    tables: Floats,
    traits: Traits,
    noise_precision: float,
    totals: Floats,
    rng: Generator,
) -> None:
    """`coclusters.redraw_labels`, from sums."""
    centre, strength = conditional_prior(traits, 0)
    for layer in range(len(tables)):
        table, old, shift = tables[layer], labels[layer], traits.values[0] - centre
        _total_by_cluster(gram, size, layer, noise_precision, table[old], shift, totals)
        new = draw_label(table, totals[0], totals[1], logits[layer], strength, totals[2], rng)
        labels[layer] = new
        for cluster in range(N_CLUSTERS):
            change = table[old, cluster] - table[new, cluster]
            _add_to_residual(gram, size, _cluster_term(size, layer, cluster), change)
    traits.values[0] = draw_offset(totals, tables[-1, labels[-1]], centre, strength, rng)


@inner_kernel
def _total_by_cluster(
    gram: Floats,
    size: int,
    layer: int,
    noise_precision: float,
    effects: Floats,
    shift: float,
    totals: Floats,
) -> None:
    """`coclusters.total_by_cluster`, from sums."""
    for cluster in range(N_CLUSTERS):
        term = _cluster_term(size, layer, cluster)
        weight = gram[term, term]
        totals[0, cluster] = noise_precision * (
            gram[size, term] + (effects[cluster] + shift) * weight
        )
        totals[1, cluster] = noise_precision * weight


@inner_kernel
def _add_to_residual(gram: Floats, size: int, term: int, amount: float) -> None:
    for other in range(len(gram)):
        gram[size, other] += amount * gram[term, other]


@inner_kernel
def _n_terms(items: State) -> int:
    return _cluster_term(items.expected.shape[1], items.labels.shape[1], 0)


@inner_kernel
def _cluster_term(size: int, layer: int, cluster: int) -> int:
    return size + 1 + N_CLUSTERS * layer + cluster
