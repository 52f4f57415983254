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
from recco.layered.coclusters import draw_tables
from recco.layered.context import Residuals
from recco.layered.interactions import InteractionTerm
from recco.layered.item_sums import redraw_items
from recco.layered.levels import Axis, Levels, time_axes
from recco.layered.ordinal import LATENT_SPREAD, OrdinalScale
from recco.layered.priors import LabelPrior, TraitPrior
from recco.layered.settings import ROW_COST, ChainSettings
from recco.layered.simd import aligned_zeros
from recco.layered.sweep import redraw_rows
from recco.layered.workspace import (
    N_CLUSTERS,
    PIECE,
    Context,
    Link,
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

    @property
    def context(self) -> Context:
        nothing, levels, interactions = np.zeros(0, np.float32), self.levels, self.interactions
        by_node = (
            (levels.of_ratings, levels.effects) if levels else (np.zeros(0, np.int32), nothing)
        )
        return Context(*by_node, interactions.effects if interactions else nothing)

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
        self.residuals = np.zeros(len(log.categories), np.float32)
        if times is not None or any(log.covariates):
            self._add_levels(times)

    def __getstate__(self) -> dict[str, Any]:
        """A sweep begins by drawing the residuals anew, so a checkpoint can do without them."""
        return vars(self) | {"residuals": len(self.residuals)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, residuals=np.zeros(state["residuals"], np.float32))

    @property
    def cells(self) -> Residuals:
        """As they stand before the items' half of the latest sweep."""
        roots = self.users.state.root_precision, self.items.state.root_precision
        return Residuals(self.residuals, self.users.cells, *roots)

    def sweep(self) -> None:
        users, items = self.users, self.items
        # A side's priors depend on its rows alone, so they can be drawn during the other's half.
        users.redraw(self._step(users, items), items.draw_priors if self.n_sweeps else lambda: None)
        # Half way through the burn-in, the draw can tell which attributes matter.
        if self.n_sweeps == int(self.settings.burn_in * self.settings.n_sweeps / 2):
            self._choose_attributes()
        if self.n_sweeps % self.settings.context_period == 0:
            users.redraw_context(self.cells)
            items.redraw_context(self.cells)
        equations = items.redraw(self._step(items, users), users.draw_priors)
        if len(tables := self.tables.transpose(0, 2, 1)):
            tables[:] = self.log.shards.once(
                lambda: draw_tables(tables, np.sum(equations, axis=0), self.rng)
            )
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
        residuals = replace(self.log.categories, values=self.residuals, weights=self.log.weights)
        cells, noises = residuals.take_rows(users), self.cells
        roots = noises.user_roots[users[cells.rows]] * noises.item_roots[cells.columns]
        return cells.with_values(roots * cells.values)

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

    def _step(self, own: Side, other: Side) -> Step:
        is_users, settings = own is self.users, self.settings
        return Step(
            is_users=is_users,
            cells=own.cells,
            residuals=self.residuals,
            contexts=(self.users.context, self.items.context),
            own=own.state,
            other=other.state,
            prior=own.prior(without_factors=self.n_sweeps < settings.head_start),
            tables=(self.tables if is_users else self.tables.transpose(0, 2, 1)).copy(),
            link=self.link,
            turn=self.n_sweeps,
            # Over-relaxing from the arbitrary start would only swing to its mirror image.
            relaxation=settings.relaxation if self.n_sweeps > 1 else 0.0,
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
