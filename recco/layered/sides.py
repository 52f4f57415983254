"""The Gibbs sampler's state for the users, or for the items, and the draws that renew it."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.bias import Offsets
from recco.compute.communicator import ALONE, Communicator, Split
from recco.compute.covariates import Covariates
from recco.compute.threads import row_chunks, together
from recco.compute.triples import Triples
from recco.layered.context import Residuals
from recco.layered.implicit import COMPONENTS
from recco.layered.interactions import InteractionTerm
from recco.layered.item_sums import redraw_items
from recco.layered.levels import Levels
from recco.layered.ordinal import LATENT_SPREAD, OrdinalScale
from recco.layered.priors import LabelPrior, TraitPrior
from recco.layered.settings import ROW_COST, ChainSettings
from recco.layered.simd import aligned_zeros
from recco.layered.sweep import redraw_rows
from recco.layered.workspace import (
    N_CLUSTERS,
    PIECE,
    Context,
    Observations,
    Prior,
    Scratch,
    State,
    Step,
)

START_SPREAD = 0.1
"""Of the factors and the tables. Small, so that the offsets settle first."""
HELD_PRECISION = 400
"""Of the factors' prior, while the co-cluster terms have their head start."""
LEAST_CHUNK, CHUNK_OVERHEAD = 15_000, 4000
"""In ratings. Chunks grow as the root of the work: a big log gets more, and less waste."""


class ChainInput(NamedTuple):
    """All that a chain is fitted to. Each pair holds the users' and then the items'."""

    categories: Triples
    weights: Floats | None
    ordinal: OrdinalScale
    start: Offsets
    """The bias model, in units of the noise."""
    features: tuple[Floats, Floats]
    covariates: tuple[Covariates | None, Covariates | None]
    shards: Communicator = ALONE


class ChainSide:
    """The users or the items: their current draw, their priors and their random streams.

    On several shards, the first draws the items and their priors, and the rest copy its draw.
    """

    def __init__(self, axis: int, log: ChainInput, settings: ChainSettings, rng: Generator) -> None:
        self.split = Split.both(log.shards)[axis]
        spreads = _guessed_spreads(axis, log, settings, self.split.rows)
        features, n_rows = log.features[axis], len(log.features[axis])
        self.state = _starting_state(axis, log, settings, spreads, rng)
        for table, first in zip(self.state, self.split.ratings.broadcast(self.state), strict=True):
            table[:] = first
        self.cells = cells = _observations(axis, log)
        self.counts = self.split.ratings.sum(np.diff(cells.starts))
        first_row = self.split.rows.before(n_rows)
        self.rows = range(first_row, first_row + n_rows)
        """This shard's rows among those of the whole log."""
        self.trait_prior = TraitPrior(features, spreads, self.counts, self.split.rows)
        self.label_prior = LabelPrior(
            features, settings.n_coclusterings, N_CLUSTERS, self.split.rows
        )
        work = cells.starts + ROW_COST * np.arange(n_rows + 1)
        self.chunks = row_chunks(
            work, max(LEAST_CHUNK, round(math.sqrt(CHUNK_OVERHEAD * work[-1])))
        )
        self.rng, *self.streams = rng.spawn(1 + len(self.chunks))
        self.levels: Levels | None = None
        self.interactions: InteractionTerm | None = None

    @property
    def is_drawn_here(self) -> bool:
        return self.split.ratings.index == 0

    @property
    def context(self) -> Context:
        nothing, levels, interactions = np.zeros(0, np.float32), self.levels, self.interactions
        likings = interactions.effects if interactions else nothing
        if levels is None:
            return Context(np.zeros(0, np.int32), nothing, likings)
        return Context(levels.of_ratings, levels.effects, likings)

    def prior(self, without_factors: bool) -> Prior:
        means, precision = self.trait_prior.means, aligned_zeros(*self.trait_prior.precision.shape)
        precision[:] = self.trait_prior.precision
        if without_factors:
            is_factor = np.isin(np.arange(len(precision)), range(1, self.state.expected.shape[1]))
            means = means * ~is_factor
            precision *= np.outer(~is_factor, ~is_factor)
            precision += np.diag(HELD_PRECISION * is_factor)
        return Prior(means, precision, self.label_prior.logits)

    def draw_priors(self) -> None:
        if self.is_drawn_here:
            self.trait_prior.draw(self.state.traits, self.rng)
            self.label_prior.draw(self.state.labels, self.rng)

    def redraw(self, step: Step, meanwhile: Callable[[], None]) -> list[Floats]:
        """Redraw every row. The items return the equations for the tables, in parts."""
        if self.split.ratings.n_shards > 1:
            return redraw_items(step, self.split.ratings, self.rng, meanwhile)

        def redraw_chunk(first: int, stop: int, stream: Generator) -> Floats:
            n_ratings = self.counts[first:stop].max() if step.is_users else PIECE
            scratch = Scratch.allocate(n_ratings, self.state, step.link)
            redraw_rows(first, stop, step, scratch, stream)
            return scratch.equations

        jobs = zip(self.chunks, self.streams, strict=True)
        return together(meanwhile, *(partial(redraw_chunk, *rows, s) for rows, s in jobs))[1:]

    def redraw_context(self, cells: Residuals) -> None:
        if self.interactions:
            self.interactions.redraw(cells)
        if self.levels:
            traits, prior = self.state.traits, self.trait_prior
            self.state.expected[:, 0] = self.levels.redraw(
                cells, traits[:, 0], *prior.of_offsets(traits)
            )
            prior.set_attribute_effects(self.levels.attribute_effects)


def _guessed_spreads(
    axis: int, log: ChainInput, settings: ChainSettings, shards: Communicator
) -> Floats:
    """How far the rows are taken to differ in each trait, until the ratings tell."""
    offsets = (log.start.rows, log.start.columns)[axis]
    shrinkage = (log.start.row_shrinkage, log.start.column_shrinkage)[axis]
    offset = max(shrinkage**-0.5, np.sqrt(shards.variance(offsets)))
    gap = settings.gap_spread * LATENT_SPREAD / log.ordinal.latent_spread
    return np.repeat(
        [offset, settings.factor_spread, settings.noise_spread, gap],
        [1, settings.rank, 1, 0 if axis else log.ordinal.n_gaps],
    )


def _starting_state(
    axis: int, log: ChainInput, settings: ChainSettings, spreads: Floats, rng: Generator
) -> State:
    features, size = log.features[axis], settings.rank + 1
    n_rows, traits = len(features), aligned_zeros(len(features), len(spreads))
    traits[:, 0] = (log.start.rows, log.start.columns)[axis]
    traits[:, 1:size] = START_SPREAD * rng.standard_normal((n_rows, settings.rank))
    # Metropolis steps spread these slowly, so they start as the prior has them.
    traits[:, size:] = spreads[size:] * rng.standard_normal((n_rows, len(spreads) - size))
    # Those who rate the same things tend to like the same things: start from there.
    leading = features[:, COMPONENTS][:, : settings.rank]
    traits[:, 1 : 1 + leading.shape[1]] += START_SPREAD * leading
    labels = rng.integers(N_CLUSTERS, size=(n_rows, settings.n_coclusterings), dtype=np.uint8)
    return State(traits, traits[:, :size].copy(), np.exp(traits[:, size] / 2), labels)


def _observations(axis: int, log: ChainInput) -> Observations:
    by_user = log.categories
    weights = np.zeros(0, np.float32) if log.weights is None else log.weights
    cells = by_user.transposed if axis else by_user
    places = by_user.transposed_order() if axis else np.zeros(0, np.int32)
    return Observations(cells.starts, cells.columns, places, cast(Ints, by_user.values), weights)
