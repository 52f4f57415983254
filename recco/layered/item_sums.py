"""The items' half of a sweep, where each item's ratings lie on several shards.

Every shard makes its own part of each item's Gram matrix, and the first draws from their sum.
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
from recco.layered.algebra import clear
from recco.layered.sweep import add_products, draw_from_products, gather
from recco.layered.workspace import PIECE, Scratch, Step

SUMS_PER_MESSAGE = 8_000_000
"""A large catalogue goes in several rounds, to bound memory."""
RATINGS_PER_CHUNK, ITEMS_PER_CHUNK = 100_000, 1000


def redraw_items(
    step: Step, shards: Communicator, rng: Generator, meanwhile: Callable[[], None]
) -> list[Floats]:
    """`redraw_rows` for every item. Returns the tables' equations in parts, on the first shard."""
    n_items, n_terms, equations = len(step.own.traits), step.own.n_terms, []
    n_sums = n_terms * (n_terms + 1) // 2 + 1

    def add_up(first: int, sums: Floats) -> None:
        _add_up(first, n_terms, step, Scratch.allocate(PIECE, step.own, step.link), sums)

    def draw(first: int, sums: Floats) -> list[Floats | Ints]:
        def draw_chunk(job: tuple[int, Generator]) -> Floats:
            (skip, stream), scratch = job, Scratch.allocate(0, step.own, step.link)
            _draw(first + skip, n_terms, step, scratch, sums[skip : skip + ITEMS_PER_CHUNK], stream)
            return scratch.equations

        skips = range(0, len(sums), ITEMS_PER_CHUNK)
        jobs = list(zip(skips, rng.spawn(len(skips)), strict=True))
        equations.extend(parallel_map(draw_chunk, jobs))
        return [table[first : first + len(sums)] for table in step.own]

    for first, stop in pairwise([*range(0, n_items, SUMS_PER_MESSAGE // n_sums), n_items]):
        sums, starts = np.zeros((stop - first, n_sums), np.float32), step.cells.starts
        chunks = row_chunks(starts[first : stop + 1] - starts[first], RATINGS_PER_CHUNK)
        jobs = [partial(add_up, first + a, sums[a:b]) for a, b in chunks]
        together(*([] if first else [meanwhile]), *jobs)
        for table, drawn in zip(step.own, shards.reduce(sums, partial(draw, first)), strict=True):
            table[first:stop] = drawn
    return equations


@kernel
def _add_up(first: int, n_terms: int, step: Step, scratch: Scratch, sums: Floats) -> None:
    """Each row of `sums` gets the upper triangle of an item's Gram matrix, and then its weight."""
    for n in range(len(sums)):
        sums[n, -1], place = _make_gram(first + n, n_terms, step, scratch), 0
        for a in range(n_terms):
            for b in range(a, n_terms):
                sums[n, place] = scratch.gram[a, b]
                place += 1


@inner_kernel
def _make_gram(item: int, n_terms: int, step: Step, scratch: Scratch) -> float:
    end, weight = step.cells.starts[item + 1], 0.0
    clear(scratch.gram, n_terms)
    for first in range(step.cells.starts[item], end, PIECE):
        row = gather(first, min(first + PIECE, end), step, scratch)
        weight += add_products(row, first, step, scratch)
    return weight


@kernel
def _draw(
    first: int, n_terms: int, step: Step, scratch: Scratch, sums: Floats, rng: Generator
) -> None:
    for n in range(len(sums)):
        place = 0
        for a in range(n_terms):
            for b in range(a, n_terms):
                scratch.gram[a, b] = sums[n, place]
                place += 1
        draw_from_products(first + n, float(sums[n, -1]), True, step, scratch, rng)
