"""The Gibbs sampler: the order of the draws in a sweep."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.triples import Triples
from recco.layered.attributes import telling_components
from recco.layered.coclusters import draw_tables
from recco.layered.context import Residuals
from recco.layered.interactions import InteractionTerm
from recco.layered.levels import Axis, Levels, time_axes
from recco.layered.settings import ChainSettings
from recco.layered.sides import START_SPREAD, ChainInput, ChainSide
from recco.layered.workspace import N_CLUSTERS, Link, Step


class Chain:
    """A sweep draws the users, then the terms of time and attributes, the items, and the tables."""

    def __init__(
        self, log: ChainInput, settings: ChainSettings, rng: Generator, times: Floats | None = None
    ) -> None:
        self.users, self.items = (ChainSide(axis, log, settings, rng) for axis in range(2))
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

    def release(self) -> None:
        """End the chain, and free its last draw: summing up a large log needs the room."""
        del self.residuals
        for side in (self.users, self.items):
            del side.state, side.trait_prior, side.label_prior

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

    def _step(self, own: ChainSide, other: ChainSide) -> Step:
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
