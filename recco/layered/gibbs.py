"""The Gibbs sampler: its state, and one sweep over it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.bias import Offsets
from recco.compute.communicator import ALONE, Communicator, Split
from recco.compute.covariates import Covariates
from recco.compute.threads import row_chunks, together
from recco.compute.triples import Triples
from recco.layered.attributes import telling_components
from recco.layered.interactions import InteractionTerm
from recco.layered.item_sums import redraw_items
from recco.layered.levels import Axis, Levels, time_axes
from recco.layered.ordinal import LATENT_SPREAD, OrdinalScale
from recco.layered.priors import LabelPrior, TraitPrior, draw_table
from recco.layered.settings import ROW_COST, ChainSettings
from recco.layered.simd import aligned_zeros
from recco.layered.sweep import redraw_rows
from recco.layered.workspace import (
    N_CLUSTERS,
    Link,
    Observations,
    Prior,
    Residuals,
    Scratch,
    State,
    Step,
)

START_SPREAD = 0.1
"""Of the factors and the tables. Small, so that the offsets settle first."""
HELD_PRECISION = 400
"""Of the factors' prior, while the co-cluster terms have their head start."""


class Log(NamedTuple):
    """All that a chain is fitted to. Each pair holds the users' and then the items'."""

    categories: Triples
    weights: Floats | None
    ordinal: OrdinalScale
    start: Offsets
    """The bias model, in units of the noise."""
    features: tuple[Floats, Floats]
    covariates: tuple[Covariates | None, Covariates | None]
    shards: Communicator = ALONE


class Side:
    """The users or the items: their current draw, their priors and their random streams.

    On several shards, the first draws the items and their priors, and the rest copy its draw.
    """

    def __init__(self, axis: int, log: Log, settings: ChainSettings, rng: Generator) -> None:
        self.split = Split.both(log.shards)[axis]
        features, offsets = log.features[axis], (log.start.rows, log.start.columns)[axis]
        shrinkage = (log.start.row_shrinkage, log.start.column_shrinkage)[axis]
        n_rows, rank = len(features), settings.rank
        spreads = np.repeat(
            [
                max(shrinkage**-0.5, np.sqrt(self.split.rows.variance(offsets))),
                settings.factor_spread,
                settings.noise_spread,
                settings.gap_spread * LATENT_SPREAD / log.ordinal.latent_spread,
            ],
            [1, rank, 1, 0 if axis else log.ordinal.n_gaps],
        )
        traits = aligned_zeros(n_rows, len(spreads))
        traits[:, 0] = offsets
        traits[:, 1 : rank + 1] = START_SPREAD * rng.standard_normal((n_rows, rank))
        # Metropolis steps spread these slowly, so they start as the prior has them.
        traits[:, rank + 1 :] = spreads[rank + 1 :] * rng.standard_normal(
            (n_rows, len(spreads) - rank - 1)
        )
        # Those who rate the same things tend to like the same things: start from there.
        leading = features[:, 3 : 3 + rank]
        traits[:, 1 : 1 + leading.shape[1]] += START_SPREAD * leading
        labels = rng.integers(N_CLUSTERS, size=(n_rows, settings.n_coclusterings), dtype=np.uint8)
        traits[:], labels = self.split.ratings.broadcast((traits, labels))

        self.cells = cells = _observations(axis, log)
        self.counts = self.split.ratings.sum(np.diff(cells.starts))
        first_row = self.split.rows.before(n_rows)
        self.rows = range(first_row, first_row + n_rows)
        """This shard's rows among those of the whole log."""
        root_precision = np.exp(traits[:, rank + 1] / 2)
        self.state = State(traits, traits[:, : rank + 1].copy(), root_precision, labels)
        self.trait_prior = TraitPrior(features, spreads, self.counts, self.split.rows)
        self.label_prior = LabelPrior(
            features, settings.n_coclusterings, N_CLUSTERS, self.split.rows
        )
        # Chunks grow as the root of the work: big logs get both more of them and less overhead.
        work = cells.starts + ROW_COST * np.arange(n_rows + 1)
        self.chunks = row_chunks(work, max(15_000, round(math.sqrt(4000 * work[-1]))))
        self.rng, *self.streams = rng.spawn(1 + len(self.chunks))
        self.levels: Levels | None = None
        self.interactions: InteractionTerm | None = None

    @property
    def is_drawn_here(self) -> bool:
        return self.split.ratings.index == 0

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

    def redraw(self, step: Step, meanwhile: Callable[[], None]) -> Floats:
        """Redraw every row. Returns this shard's (sums, weights) by block, for the turn's table."""
        if self.split.ratings.n_shards > 1:
            return redraw_items(step, self.split.ratings, self.rng, meanwhile)

        def redraw_chunk(first: int, stop: int, stream: Generator) -> Floats:
            n_ratings, n_terms = self.counts[first:stop].max(), self.state.expected.shape[1] + 1
            scratch = Scratch.allocate(n_ratings, n_terms, self.state, step.link)
            return redraw_rows(first, stop, step, scratch, stream)

        jobs = zip(self.chunks, self.streams, strict=True)
        _, *blocks = together(meanwhile, *(partial(redraw_chunk, *rows, s) for rows, s in jobs))
        return np.sum(blocks, axis=0)

    def redraw_context(self, cells: Residuals) -> None:
        if self.interactions:
            self.interactions.redraw(cells)
        if self.levels:
            traits, prior = self.state.traits, self.trait_prior
            self.state.expected[:, 0] = self.levels.redraw(
                cells, traits[:, 0], *prior.of_offsets(traits)
            )
            prior.set_attribute_effects(self.levels.attribute_effects)


class Chain:
    def __init__(
        self, log: Log, settings: ChainSettings, rng: Generator, times: Floats | None = None
    ) -> None:
        self.users, self.items = (Side(axis, log, settings, rng) for axis in range(2))
        shape = (settings.n_coclusterings, N_CLUSTERS, N_CLUSTERS)
        self.tables = log.shards.once(lambda: START_SPREAD * rng.standard_normal(shape, np.float32))
        ordinal = log.ordinal
        self.link = Link(ordinal.cutpoints, ordinal.segments, ordinal.fractions, ordinal.anchor)
        self.log, self.settings, self.rng, self.n_sweeps = log, settings, rng, 0
        if has_context := times is not None or any(log.covariates):
            self._add_levels(times)
        n_ratings = len(log.categories)
        self.cells = Residuals.around(np.zeros(n_ratings * has_context, np.float32), n_ratings)

    def __getstate__(self) -> dict[str, Any]:
        """Between sweeps, a checkpoint needs only one of the four numbers that a rating has."""
        return vars(self) | {"cells": self.cells.context}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.cells = Residuals.around(state["cells"], len(self.log.categories))

    def sweep(self) -> None:
        self._redraw(self.users, self.items, self.tables, self.n_sweeps)
        # Half way through the burn-in, the draw can tell which attributes matter.
        if self.n_sweeps == int(self.settings.burn_in * self.settings.n_sweeps / 2):
            self._choose_attributes()
        if self.n_sweeps % self.settings.context_period == 0:
            self.users.redraw_context(self.cells)
            self.items.redraw_context(self.cells)
        self._redraw(self.items, self.users, self.tables.transpose(0, 2, 1), self.n_sweeps + 2)
        self.n_sweeps += 1

    def scores(self, users: Ints, items: Ints) -> Floats:
        """The latent scores of some pairs under the current draw, less their context."""
        linear = slice(self.settings.rank + 1)
        user, item = self.users.state.traits[users, linear], self.items.state.traits[items, linear]
        terms = np.arange(len(self.tables))
        blocks = self.tables[terms, self.users.state.labels[users], self.items.state.labels[items]]
        return user[:, 0] + item[:, 0] + np.vecdot(user[:, 1:], item[:, 1:]) + blocks.sum(axis=1)

    def standardised_residuals(self, users: Ints) -> Triples:
        """The current draw's, for some users. They are white noise if the model holds."""
        latents = replace(self.log.categories, values=self.cells.latents, weights=self.log.weights)
        cells = latents.take_rows(users)
        users, items = users[cells.rows], cells.columns
        root_precision = (
            self.users.state.root_precision[users] * self.items.state.root_precision[items]
        )
        return cells.with_values(root_precision * (cells.values - self.scores(users, items)))

    def _add_levels(self, times: Floats | None) -> None:
        log = self.log
        axes: list[tuple[Axis, Axis | None] | None] = [None, None]
        if times is not None:
            user_axis, item_axis, trend_axis = time_axes(times, log.shards)
            axes = [(user_axis, None), (item_axis, trend_axis)]
        rows = log.categories.rows, log.categories.columns
        for n, side in enumerate((self.users, self.items)):
            if axes[n] or log.covariates[n]:
                terms = times, axes[n], log.covariates[n]
                side.levels = Levels(rows[n], len(side.rows), *terms, self.rng, side.split)

    def _choose_attributes(self) -> None:
        log = self.log
        for n, side in enumerate((self.users, self.items)):
            if (own := log.covariates[n]) and side.is_drawn_here:
                linear = side.state.traits[:, : self.settings.rank + 1]
                side.trait_prior.add_features(
                    telling_components(own, linear, side.counts, self.rng, side.split.rows)
                )
            if others := log.covariates[1 - n]:
                pair = log.categories.rows, log.categories.columns
                rows, columns = pair[n] + side.rows.start, pair[1 - n]
                side.interactions = InteractionTerm(
                    rows, columns, others, self.cells, self.rng, log.shards
                )

    def _redraw(self, own: Side, other: Side, tables: Floats, turn: int) -> None:
        """Redraw one side's rows, then one table."""
        prior = own.prior(without_factors=self.n_sweeps < self.settings.head_start)
        # Over-relaxing from the arbitrary start would only swing to its mirror image.
        relaxation = self.settings.relaxation if self.n_sweeps > 1 else 0.0
        sides = own.cells, self.cells, own.state, other.state
        step = Step(*sides, prior, tables.copy(), self.link, turn, relaxation)
        # The other side's priors depend on its rows alone, so they can be drawn meanwhile.
        is_drawn = self.n_sweeps > 0 or other is self.users
        blocks = own.redraw(step, other.draw_priors if is_drawn else lambda: None)
        if len(tables):
            table = tables[turn % len(tables)]
            table[:] = self.log.shards.reduce(
                blocks, lambda total: draw_table(table, total[0], total[1], self.rng)
            )


def _observations(axis: int, log: Log) -> Observations:
    by_user = log.categories
    weights = np.zeros(0, np.float32) if log.weights is None else log.weights
    cells, places = (
        (by_user.transposed, by_user.transposed_order())
        if axis
        else (by_user, np.zeros(0, np.int32))
    )
    return Observations(cells.starts, cells.columns, places, by_user.values, weights)
