"""What the sampler's kernels read and write."""

from typing import NamedTuple

import numpy as np

from recco.compute.arrays import Floats, Ints
from recco.layered.simd import aligned_zeros, padded

N_CLUSTERS = 4
"""On each side of a co-clustering."""


class Observations(NamedTuple):
    """One side's view of the ratings."""

    starts: Ints
    columns: Ints
    places: Ints
    """Where each cell is in the users' order, which the arrays below have. Empty for users."""
    categories: Ints
    weights: Floats
    """Empty when all are 1."""


class Residuals(NamedTuple):
    """The chain's state for each rating, in the users' order."""

    latents: Floats
    """The latent ratings, less their context."""
    values: Floats
    precisions: Floats
    """The users' half of a sweep fills these two for the terms outside it, if there are any."""
    context: Floats
    """The sum of those terms: time and attribute interactions. Empty if there are none."""

    @classmethod
    def around(cls, context: Floats, n_ratings: int) -> "Residuals":
        """A sweep begins by drawing all the rest anew."""
        values, precisions = (np.zeros(len(context), np.float32) for _ in range(2))
        return cls(np.zeros(n_ratings, np.float32), values, precisions, context)


class State(NamedTuple):
    """One side's current draw."""

    traits: Floats
    """A row: [offset, factors..., log precision, log of each gap between cutpoints...]."""
    expected: Floats
    """The conditional mean behind the latest offset and factors."""
    root_precision: Floats
    """exp(log precision / 2)."""
    labels: Ints
    """A row's cluster in each co-clustering."""


class Prior(NamedTuple):
    """traits[row] ~ N(means[row], precision^-1), and labels[row] ~ softmax(logits[row])."""

    means: Floats
    precision: Floats
    logits: Floats


class Link(NamedTuple):
    """The parts of an `OrdinalScale` that kernels read."""

    cutpoints: Floats
    segments: Ints
    fractions: Floats
    anchor: int


class Step(NamedTuple):
    """Everything that redrawing one side needs."""

    cells: Observations
    residuals: Residuals
    own: State
    other: State
    prior: Prior
    tables: Floats
    """(co-clusterings, own cluster, other side's cluster)."""
    link: Link
    turn: int
    """Picks the table that is redrawn next, and which cutpoints move."""
    relaxation: float


class Traits(NamedTuple):
    """The traits of the row at hand, and their prior."""

    values: Floats
    mean: Floats
    precision: Floats


class Row(NamedTuple):
    """The ratings of the row at hand, side by side in memory."""

    design: Floats
    """[1, the other side's factors..., the target] * roots."""
    clusters: Ints
    """(co-clusterings, ratings): the other side's labels."""
    weights: Floats
    root_precision: Floats
    """One over each rating's noise."""
    roots: Floats
    """sqrt(weight * the other side's precision)."""
    low_rank: Floats
    """The row's offset plus the low-rank term."""
    scores: Floats
    residuals: Floats


class Scratch(NamedTuple):
    """Memory that one thread reuses from row to row."""

    design: Floats
    clusters: Ints
    per_rating: Floats
    spare: Floats
    square: Floats
    gram: Floats
    vector: Floats
    totals: Floats
    cutpoints: Floats
    tallies: Floats
    thresholds: Floats
    slots: Ints

    @classmethod
    def allocate(cls, n_ratings: int, n_terms: int, state: State, link: Link) -> "Scratch":
        """For a design of `n_ratings` x `n_terms`."""
        width, n_categories = padded(n_terms), len(link.segments)
        side = padded(state.expected.shape[1] + 1)
        return cls(
            design=aligned_zeros(n_ratings, width),
            clusters=np.empty((state.labels.shape[1], n_ratings), np.uint8),
            per_rating=np.empty((6, n_ratings), np.float32),
            spare=np.empty((4, n_ratings), np.float32),
            square=aligned_zeros(side, side),
            gram=aligned_zeros(width, width),
            vector=np.zeros((1, max(width, padded(state.traits.shape[1]))), np.float32),
            totals=np.empty((3, N_CLUSTERS), np.float32),
            cutpoints=np.empty((2, len(link.cutpoints))),
            tallies=np.empty((3, len(link.cutpoints) + 2)),
            thresholds=np.empty((2, n_categories + 1), np.float32),
            slots=np.empty(n_categories, np.uint32),
        )
