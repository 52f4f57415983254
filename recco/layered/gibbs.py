"""The Gibbs sampler: its state, and one sweep over it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.bias import Offsets
from recco.compute.covariates import Covariates
from recco.compute.threads import row_chunks, together
from recco.compute.triples import Triples
from recco.layered.attributes import telling_components
from recco.layered.interactions import InteractionTerm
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
    times: Floats | None
    ordinal: OrdinalScale
    start: Offsets
    """The bias model, in units of the noise."""
    features: tuple[Floats, Floats]
    covariates: tuple[Covariates | None, Covariates | None]


class Side:
    """The users or the items: their current draw, their priors and their random streams."""

    def __init__(
        self, axis: int, cells: Observations, log: Log, settings: ChainSettings, rng: Generator
    ) -> None:
        features, offsets = log.features[axis], (log.start.rows, log.start.columns)[axis]
        shrinkage = (log.start.row_shrinkage, log.start.column_shrinkage)[axis]
        n_rows, rank = len(features), settings.rank
        spreads = np.repeat(
            [
                max(shrinkage**-0.5, offsets.std()),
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

        self.cells, self.counts = cells, np.diff(cells.starts)
        root_precision = np.exp(traits[:, rank + 1] / 2)
        self.state = State(traits, traits[:, : rank + 1].copy(), root_precision, labels)
        self.trait_prior = TraitPrior(features, spreads, self.counts)
        self.label_prior = LabelPrior(features, settings.n_coclusterings, N_CLUSTERS)
        # Chunks grow as the root of the work: big logs get both more of them and less overhead.
        work = cells.starts + ROW_COST * np.arange(n_rows + 1)
        self.chunks = row_chunks(work, max(15_000, round(math.sqrt(4000 * work[-1]))))
        self.rng, *self.streams = rng.spawn(1 + len(self.chunks))
        self.levels: Levels | None = None
        self.interactions: InteractionTerm | None = None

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
        self.trait_prior.draw(self.state.traits, self.rng)
        self.label_prior.draw(self.state.labels, self.rng)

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
    def __init__(self, log: Log, settings: ChainSettings, rng: Generator) -> None:
        by_user, by_item = _views(log)
        self.users = Side(0, by_user, log, settings, rng)
        self.items = Side(1, by_item, log, settings, rng)
        shape = (settings.n_coclusterings, N_CLUSTERS, N_CLUSTERS)
        self.tables = START_SPREAD * rng.standard_normal(shape, np.float32)
        ordinal = log.ordinal
        self.link = Link(ordinal.cutpoints, ordinal.segments, ordinal.fractions, ordinal.anchor)
        self.cells = Residuals(
            by_user.latents, by_user.residuals, by_user.precisions, by_user.context
        )
        self.log, self.settings, self.rng, self.n_sweeps = log, settings, rng, 0
        if len(by_user.context):
            self._add_levels()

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

    def residuals(self, ratings: Triples, users: Ints) -> Triples:
        """The current draw's standardised residuals for some users: white, if the model holds."""
        cells = ratings.with_values(self.users.cells.latents).take_rows(users)
        users, items = users[cells.rows], cells.columns
        root_precision = (
            self.users.state.root_precision[users] * self.items.state.root_precision[items]
        )
        return cells.with_values(root_precision * (cells.values - self.scores(users, items)))

    def _add_levels(self) -> None:
        log = self.log
        axes: list[tuple[Axis, Axis | None] | None] = [None, None]
        if log.times is not None:
            user_axis, item_axis, trend_axis = time_axes(log.times)
            axes = [(user_axis, None), (item_axis, trend_axis)]
        rows = log.categories.rows, log.categories.columns
        for n, side in enumerate((self.users, self.items)):
            if axes[n] or log.covariates[n]:
                side.levels = Levels(
                    rows[n], len(side.counts), log.times, axes[n], log.covariates[n], self.rng
                )

    def _choose_attributes(self) -> None:
        for n, side in enumerate((self.users, self.items)):
            if own := self.log.covariates[n]:
                linear = side.state.traits[:, : self.settings.rank + 1]
                side.trait_prior.add_features(
                    telling_components(own, linear, side.counts, self.rng)
                )
            if others := self.log.covariates[1 - n]:
                pair = self.log.categories.rows, self.log.categories.columns
                side.interactions = InteractionTerm(
                    pair[n], pair[1 - n], others, self.cells, self.rng
                )

    def _redraw(self, own: Side, other: Side, tables: Floats, turn: int) -> None:
        """Redraw one side's rows, then one table."""
        prior = own.prior(without_factors=self.n_sweeps < self.settings.head_start)
        # Over-relaxing from the arbitrary start would only swing to its mirror image.
        relaxation = self.settings.relaxation if self.n_sweeps > 1 else 0.0
        step = Step(
            own.cells, own.state, other.state, prior, tables.copy(), self.link, turn, relaxation
        )

        def redraw_chunk(first: int, stop: int, stream: Generator) -> Floats:
            scratch = Scratch.allocate(own.counts[first:stop].max(), own.state, self.link)
            return redraw_rows(first, stop, step, scratch, stream)

        jobs: list[Callable[[], Floats | None]] = [
            partial(redraw_chunk, *rows, stream)
            for rows, stream in zip(own.chunks, own.streams, strict=True)
        ]
        # The other side's priors depend on its rows alone, so they can be drawn meanwhile.
        if self.n_sweeps or own is self.items:
            jobs.insert(0, other.draw_priors)
        blocks = together(*jobs)[-len(own.chunks) :]
        if len(tables):
            table = tables[turn % len(tables)]
            sums, weights = np.sum(np.array(blocks), axis=0)
            table[:] = draw_table(table, sums, weights, self.rng)


def _views(log: Log) -> tuple[Observations, Observations]:
    categories, has_context = log.categories, log.times is not None or any(log.covariates)
    shared: tuple[Any, ...] = (
        categories.values,
        np.zeros(0, np.float32) if log.weights is None else log.weights,
        np.zeros(len(categories), np.float32),
        *(np.zeros(len(categories) * has_context, np.float32) for _ in range(3)),
    )
    by_item, places = categories.transposed, categories.transposed_order()
    return (
        Observations(categories.starts, categories.columns, places[:0], *shared),
        Observations(by_item.starts, by_item.columns, places, *shared),
    )
