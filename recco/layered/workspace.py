"""What the sampler's kernels read and write."""

from typing import NamedTuple

import numpy as np

from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import inner_kernel
from recco.layered.simd import aligned_zeros, padded

N_CLUSTERS = 4
"""On each side of a co-clustering."""
PIECE = 256
"""Ratings of one item that are in the cache together."""


class Observations(NamedTuple):
    """One side's view of the ratings."""

    starts: Ints
    columns: Ints
    places: Ints
    """Where each cell is in the users' order, which the arrays below have. Empty for users."""
    categories: Ints
    weights: Floats
    """Empty when all are 1."""


class Context(NamedTuple):
    """What one side's terms of time and of attributes add to each score. Either may be empty."""

    nodes: Ints
    levels: Floats
    """A rating gets its node's."""
    likings: Floats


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

    @property
    def n_terms(self) -> int:
        """In a row's Gram matrix, the residual included."""
        return self.expected.shape[1] + N_CLUSTERS * self.labels.shape[1] + 1


@inner_kernel
def residual_term(state: State) -> int:
    """The last of `n_terms`, as kernels cannot read a property."""
    return state.expected.shape[1] + N_CLUSTERS * state.labels.shape[1]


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

    is_users: bool
    cells: Observations
    residuals: Floats
    """Each latent rating less its score, in the users' order."""
    contexts: tuple[Context, Context]
    own: State
    other: State
    prior: Prior
    tables: Floats
    """(co-clusterings, own cluster, other side's cluster)."""
    link: Link
    turn: int
    """Picks the cutpoints that move."""
    relaxation: float


class Traits(NamedTuple):
    """The traits of the row at hand, and their prior."""

    values: Floats
    mean: Floats
    precision: Floats


class Row(NamedTuple):
    """The ratings of the row at hand, side by side in memory."""

    design: Floats
    """[the terms..., the residual, padding] * roots."""
    weights: Floats
    roots: Floats
    """sqrt(weight * the other side's precision)."""
    root_precision: Floats
    """One over each rating's noise. Only users have this, and scores."""
    scores: Floats


class Scratch(NamedTuple):
    """Memory that one thread reuses from row to row."""

    design: Floats
    per_rating: Floats
    spare: Floats
    gram: Floats
    square: Floats
    coefficients: Floats
    change: Floats
    totals: Floats
    cutpoints: Floats
    tallies: Floats
    thresholds: Floats
    slots: Ints
    equations: Floats
    """For the co-clusterings' tables, added up over the rows."""

    @classmethod
    def allocate(cls, n_ratings: int, state: State, link: Link) -> "Scratch":
        width, side = padded(state.n_terms), padded(state.expected.shape[1] + 1)
        n_categories, n_effects = len(link.segments), state.labels.shape[1] * N_CLUSTERS**2
        return cls(
            design=aligned_zeros(n_ratings, width),
            per_rating=np.empty((4, n_ratings), np.float32),
            spare=np.empty((4, n_ratings), np.float32),
            gram=aligned_zeros(width, width),
            square=aligned_zeros(side, side),
            coefficients=aligned_zeros(2, width),
            change=np.zeros((2, side), np.float32),
            totals=np.empty((3, N_CLUSTERS), np.float32),
            cutpoints=np.empty((2, len(link.cutpoints))),
            tallies=np.empty((3, len(link.cutpoints) + 2)),
            thresholds=np.empty((2, n_categories + 1), np.float32),
            slots=np.empty(n_categories, np.uint32),
            equations=np.zeros((n_effects, n_effects + 1)),
        )
