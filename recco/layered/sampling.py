"""Run the chain: describe the mask, start from the bias model, sweep, and average the draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.communicator import Communicator, Split
from recco.compute.covariates import Covariates
from recco.compute.exposure import Exposure
from recco.compute.triples import Triples
from recco.layered.averaging import Averager
from recco.layered.cold_start import Estimates
from recco.layered.gibbs import Chain
from recco.layered.implicit import ImplicitFeatures
from recco.layered.ordinal import OrdinalScale, normal_start
from recco.layered.pilot import with_coclusters_if_they_pay
from recco.layered.settings import ChainSettings
from recco.layered.sides import ChainInput
from recco.progress import Advance, ignore

CHECKPOINT_PERIOD = 5
"""In sweeps."""
WITNESS_RATINGS, WITNESS_USERS = 200_000, 10_000
"""About as many as are asked whether the neighbour correction has anything to add."""
FEWEST_WITNESSED = 5
"""A user with fewer ratings has hardly any two neighbours among them."""


class Draws(NamedTuple):
    """What outlives a chain. Each pair holds the users' and then the items'."""

    log: ChainInput
    recipes: tuple[ImplicitFeatures, ...]
    estimates: list[Estimates]
    noise: Triples
    """Some of the last draw's residuals."""
    rng: Generator


@dataclass(frozen=True, eq=False)
class Run:
    """A chain and the mean of its draws so far: all that a checkpoint must hold."""

    recipes: tuple[ImplicitFeatures, ...]
    """The items' has no exposure yet. That has a row for each user, and is quick to make again."""
    chain: Chain
    averager: Averager

    @classmethod
    def start(
        cls,
        ratings: Triples,
        levels: Floats | None,
        covariates: tuple[Covariates | None, Covariates | None],
        settings: ChainSettings,
        rng: Generator,
        shards: Communicator,
    ) -> Run:
        ordinal = OrdinalScale.fit(ratings, levels, settings.max_cutpoints, shards)
        # A byte a rating, and no weights or times, keep the transposed copy small.
        categories = replace(
            ratings.with_values(ordinal.categorise(ratings.values)), weights=None, times=None
        )
        ordinal, offsets = normal_start(ordinal, categories, shards)
        rank, n_iter = settings.n_features, settings.svd_iterations
        exposures = Exposure.fit_both(categories, rank, n_iter, shards)
        sides = categories, categories.transposed
        described = map(ImplicitFeatures.fit, exposures, sides, Split.both(shards))
        (users, items), features = zip(*described, strict=True)
        recipes = users, replace(items, exposure=items.exposure.taken({"columns": np.arange(0)}))
        log = ChainInput(
            categories, ratings.weights, ordinal, offsets, features, covariates, shards
        )
        chain = Chain(log, with_coclusters_if_they_pay(log, settings, rng), rng, ratings.times)
        return cls(recipes, chain, Averager(chain, rng))

    def finish(
        self, advance: Advance = ignore, checkpoint: Callable[[Run], None] | None = None
    ) -> Draws:
        """Do the sweeps that are left."""
        chain, settings = self.chain, self.chain.settings
        for sweep in range(settings.n_sweeps):
            if sweep == chain.n_sweeps:
                if checkpoint and sweep % CHECKPOINT_PERIOD == 0:
                    checkpoint(self)
                chain.sweep()
                if sweep >= settings.burn_in * settings.n_sweeps:
                    self.averager.add()
            advance()
        noise = chain.standardised_residuals(_witnesses(chain.users.counts, chain.log.shards))
        chain.release()
        log, (users, items) = chain.log, self.recipes
        items = replace(items, exposure=users.exposure.transposed(log.categories, log.shards))
        return Draws(log, (users, items), self.averager.estimates(), noise, chain.rng)


def _witnesses(counts: Ints, shards: Communicator) -> Ints:
    users = np.flatnonzero(counts >= min(FEWEST_WITNESSED, counts.max()))
    by_ratings = shards.stride(counts[users].sum(), WITNESS_RATINGS)
    return users[:: max(by_ratings, shards.stride(len(users), WITNESS_USERS))]
