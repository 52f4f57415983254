"""Spectral initialisation: k-means on a randomised SVD of what the row and column effects leave.

Random labels are a poor start: their blocks all have the same mean, so the first moves follow
noise. Under I-divergence this sketch is correspondence analysis.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from recco.bregman.data.cells import Cells, Guess, MatrixCells
from recco.bregman.data.matrices import TripleCells
from recco.bregman.mbi import pose
from recco.bregman.model import Model
from recco.bregman.objective import Problem, Shrinkage
from recco.bregman.schemes import get_scheme, other_axes
from recco.bregman.steps import profile, sweep
from recco.compute.arrays import Floats, Ints
from recco.compute.kmeans import kmeans
from recco.compute.triples import Triples

MAX_RANK = 30
"""A start need only be rough, and weaker directions are mostly noise."""
OVERSAMPLING = 2
"""Extra vectors in the randomised SVD. They sharpen the wanted ones, and vary the later starts."""
SPARE_VISITS = 1_500_000
"""Visits to cells that cost too little to notice. Small matrices spend them on power iterations."""
MAX_POWER_ITERATIONS = 10
N_FIRST_TRIES = 3
"""Of k-means, for the first start in each view. Later starts are there for variety, and get one."""
MASS_FLOOR = 0.1
"""As a share of the average mass. It keeps rows with a cell or two from leading the sketch."""


class Embedding(NamedTuple):
    points: Floats
    """(indices, rank), the strongest direction first."""
    masses: Floats


def starting_labels(
    cells: Cells, problem: Problem, sizes: Sequence[int], rng: np.random.Generator
) -> Iterator[list[Ints]]:
    """Endless starts, each with labels for every axis. They share one sketch."""
    ranks = [_block_rank(problem, size, math.prod(sizes) // size) for size in sizes]
    if isinstance(cells, MatrixCells):
        embeddings = list(embed(cells, problem, ranks[0] + OVERSAMPLING, rng))
    else:
        embeddings = []
        effects, blocks = problem.shrinkage
        for axis, rank in enumerate(ranks):
            unfolded = replace(problem, shrinkage=Shrinkage((effects[axis], blocks), blocks))
            embeddings.append(embed(_unfolded(cells, axis), unfolded, rank + OVERSAMPLING, rng)[0])
    for number in count():
        yield [
            _labels(embedding, size, rank, number, rng)
            for embedding, size, rank in zip(embeddings, sizes, ranks, strict=True)
        ]


def embed(
    cells: MatrixCells, problem: Problem, rank: int, rng: np.random.Generator
) -> tuple[Embedding, Embedding]:
    """Place rows and columns by the top singular vectors of the residuals, scaled by mass."""
    # Small matrices are noisy, and more passes over them cost next to nothing.
    n_rounds = int(np.clip(SPARE_VISITS // max(cells.n_stored, 1), 1, MAX_POWER_ITERATIONS))
    guess, row_masses, column_masses = _first_guess(cells, problem, n_rounds)
    column_roots = np.sqrt(column_masses)[:, None]
    right: Floats = rng.standard_normal((cells.shape[1], min(rank, *cells.shape))) * column_roots
    for _ in range(n_rounds + 1):
        vectors = np.linalg.qr(right / column_roots)[0] / column_roots
        left, right = cells.residual_products(guess, vectors, 1 / row_masses)
    rows = left / row_masses[:, None]
    squares, rotation = np.linalg.eigh(rows.T @ left)
    strengths = np.sqrt(np.maximum(squares[::-1], 1e-12 * squares[-1])) + np.finfo(float).tiny
    rotation = rotation[:, ::-1]
    columns = right @ rotation / strengths / column_masses[:, None]
    return Embedding(rows @ rotation, row_masses), Embedding(columns, column_masses)


def _first_guess(cells: Cells, problem: Problem, n_sweeps: int) -> tuple[Guess, Floats, Floats]:
    """The model without clusters, and the curvature of each row and each column under it."""
    scheme = 3 if problem.scheme.has_effects else 1
    divergence = problem.divergence
    if problem.is_compiled:
        plain = replace(problem, scheme=get_scheme(scheme))
    else:
        positive = divergence.low == 0 and divergence.high == np.inf
        plain = pose(cells, "i-divergence" if positive else "squared", scheme, problem.shrinkage)
    model = Model.neutral(plain, (1, 1), [np.zeros(length, int) for length in cells.shape])
    for _ in range(n_sweeps):
        model, _ = sweep(cells, model)
    masses = []
    for axis in (0, 1):
        mass = profile(cells, model, axis)(model.axes[axis]).curvature[:, 0]
        masses.append(mass + MASS_FLOOR * mass.mean() + plain.effect_ridges[axis])
    rows = plain.level + model.blocks.item() + model.axes[0].effects
    columns = model.axes[1].effects
    if plain.is_multiplicative:
        return Guess(np.exp(rows), np.exp(columns), np.zeros_like(columns)), masses[0], masses[1]
    return Guess(rows, np.ones_like(columns), columns), masses[0], masses[1]


def _block_rank(problem: Problem, n_clusters: int, n_groups: int) -> int:
    """The rank of the residuals that the scheme can explain."""
    if problem.scheme.has_details:
        return int(np.clip(n_clusters + n_groups - 2, 1, MAX_RANK))
    return int(np.clip(min(n_clusters, n_groups) - problem.scheme.has_effects, 1, MAX_RANK))


def _labels(
    embedding: Embedding, n_clusters: int, rank: int, number: int, rng: np.random.Generator
) -> Ints:
    """The first start is the likeliest to be right; later ones vary the view, and try less hard."""
    points, masses = embedding
    if n_clusters in (1, len(points)):
        return np.arange(len(points)) % n_clusters
    # Starts come in pairs: the points as they are, then their directions. Each pair has its rank.
    pair, is_normalised = divmod(number, 2)
    points = points[:, : rank + pair % (OVERSAMPLING + 1)]
    if is_normalised:
        points = points / (np.linalg.norm(points, axis=1, keepdims=True) + np.finfo(float).tiny)
    return kmeans(points, masses, n_clusters, N_FIRST_TRIES if pair == 0 else 1, rng)


def _unfolded(cells: Cells, axis: int) -> TripleCells:
    """The matrix whose rows are `axis` and whose columns are the fibres that hold any cell."""
    batches = list(cells.entries())
    indices = np.hstack([batch.indices for batch in batches])
    values = np.concatenate([batch.values for batch in batches])
    weights = np.concatenate([np.ones(len(z)) if w is None else w for _, z, w in batches])
    others = list(other_axes(axis, len(cells.shape)))
    fibres = np.ravel_multi_index(tuple(indices[others]), [cells.shape[n] for n in others])
    distinct, columns = np.unique(fibres, return_inverse=True)
    shape = cells.shape[axis], len(distinct)
    return TripleCells(Triples.from_coordinates(indices[axis], columns, values, weights, shape))
