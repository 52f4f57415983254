"""Which of a log's ratings are like those that unknown users and items will give and get.

A row's final count is known only in hindsight, so a new row is not one that stayed obscure. With
times, forward cuts of the log show how newcomers really arrive.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints
from recco.compute.communicator import Communicator, Split
from recco.compute.query import Query
from recco.compute.triples import Triples
from recco.layered.posterior import CovariatesOf, Posterior
from recco.layered.predictive import Distribution

LAUNCH_SHARE = 0.01
"""Without times: the share of future ratings that is taken to go to ids that do not exist yet."""
HORIZON = 0.1
"""With times: how far ahead a model is taken to be used, as a share of the log's ratings."""
MEMORY = 0.15
"""Arrivals count by exp(-age / MEMORY), with the age in the same unit."""
FEWEST_ARRIVALS = 20
"""The guess that knows no times counts as much as this many ratings by recent arrivals."""
MAX_CELLS, N_DRAWS = 1_000_000, 40_000
"""Ratings that are weighed, and drawn from those for each side: the mean is right to 0.005."""
N_NEWTON_STEPS = 3


@dataclass(frozen=True, eq=False)
class Arrivals:
    """A sample of ratings, each as a model would have met it before knowing its user or item."""

    query: Query
    """With the true positions."""
    is_new: Bools
    """(2, ratings): whether the user was unknown then, and whether the item was."""
    categories: Ints
    weights: Floats
    shards: Communicator

    @classmethod
    def sample(
        cls,
        categories: Triples,
        times: Floats | None,
        has_catalogue: bool,
        rng: Generator,
        shards: Communicator,
    ) -> Arrivals:
        cells = np.arange(0, len(categories), shards.stride(len(categories), MAX_CELLS))
        users = (np.searchsorted(categories.starts, cells, "right") - 1).astype(np.int32)
        query = Query(users, categories.columns[cells], None if times is None else times[cells])
        counts = categories.counts, shards.sum(categories.column_counts)
        # Each side's own guess, then the forward cuts, as (weights, who is new) by rating.
        kinds = []
        for n, (rows, split) in enumerate(
            zip((query.users, query.items), Split.both(shards), strict=True)
        ):
            # An item that is in the catalogue before its first rating is a launch.
            shares = counts[n] if n and has_catalogue else _timeless_shares(counts[n], split.rows)
            weights = (shares / counts[n])[rows]
            is_new = np.broadcast_to(np.arange(2)[:, None] == n, (2, len(rows)))
            kinds.append((FEWEST_ARRIVALS * weights / shards.sum(weights.sum()), is_new))
        if times is not None:
            kinds += _forward_cuts(categories, times, cells, query, rng, shards)
        drawn = [(*_resampled(weights), is_new) for weights, is_new in kinds]
        chosen = np.concatenate([places for places, _, _ in drawn])
        return cls(
            query[chosen],
            np.hstack([is_new[:, places] for places, _, is_new in drawn]),
            categories.values[cells[chosen]],
            np.concatenate([weights for _, weights, _ in drawn]),
            shards,
        )

    def shares(self, axis: int, n_rows: int) -> Floats:
        """How much each row is like the next unknown one."""
        rows = (self.query.users, self.query.items)[axis]
        totals = np.bincount(rows, self.weights * self.is_new[axis], n_rows)
        split = Split.both(self.shards)[axis]
        totals = split.ratings.sum(totals)
        return totals / split.rows.sum(totals.sum())

    def calibrate(self, posterior: Posterior, covariates_of: CovariatesOf) -> None:
        """Move the offsets of the unknown user and item until these ratings are met on average."""
        users, items = np.where(self.is_new, UNKNOWN, [self.query.users, self.query.items])
        predictive = Distribution.of(
            posterior, Query(users, items, self.query.times), covariates_of
        )
        steps, shifts = np.arange(len(posterior.ordinal.values), dtype=float), np.zeros(2)
        for _ in range(N_NEWTON_STEPS * (len(steps) > 1)):
            scores = (predictive.scores + shifts @ self.is_new).astype(np.float32)
            expected, slopes = replace(predictive, scores=scores).mean_and_slope(steps)
            weighted = self.is_new * self.weights
            curvature, errors = self.shards.sum(
                ((weighted * slopes) @ self.is_new.T, weighted @ (self.categories - expected))
            )
            step = np.linalg.solve(curvature + 1e-6 * np.eye(2), errors)
            shifts += step.clip(-posterior.ordinal.latent_spread, posterior.ordinal.latent_spread)
        posterior.users.unknown.offsets[:] += shifts[0]
        posterior.items.unknown.offsets[:] += shifts[1]


def _timeless_shares(counts: Ints, shards: Communicator) -> Floats:
    """An unknown id is an obscure one that the log missed, or a launch, which may be any kind.

    The chance of the first is Good and Turing's: the share of ratings whose row has no other. Where
    that is high, a missed id is like those rows. Where it is low, few can have been missed.
    """
    is_single = counts == 1
    n_single, n_ratings = shards.sum((is_single.sum(), counts.sum()))
    odds = (n_single / n_ratings / LAUNCH_SHARE) ** 2
    return odds * is_single / max(n_single, 1) + counts / n_ratings


def _forward_cuts(
    cells: Triples, times: Floats, sampled: Ints, query: Query, rng: Generator, shards: Communicator
) -> list[tuple[Floats, Bools]]:
    """Cut the log at a random moment within a horizon before each rating."""
    instants, sizes = shards.pool([times[sampled]], partial(np.unique, return_counts=True))
    places = np.searchsorted(instants, times[sampled])
    progress = (sizes.cumsum() - sizes / 2) / sizes.sum()
    cuts = progress[places] - HORIZON * rng.random(len(query))
    first_of_items = np.full(cells.n_columns, np.inf)
    np.minimum.at(first_of_items, cells.columns, times)
    first_of_items = shards.min(first_of_items)
    firsts = np.minimum.reduceat(times, cells.starts[:-1])[query.users], first_of_items[query.items]
    is_new = np.interp(firsts, instants, progress) >= cuts
    recency = np.exp((progress[places] - 1) / MEMORY)
    return [(recency * is_new[0], is_new), (recency * (is_new[1] & ~is_new[0]), is_new)]


def _resampled(weights: Floats) -> tuple[Ints, Floats]:
    """Systematic resampling: at most `N_DRAWS` places, and weights with the same total."""
    reach = weights.cumsum()
    drawn = np.searchsorted(reach, (np.arange(N_DRAWS) + 0.5) / N_DRAWS * reach[-1])
    places, repeats = np.unique(drawn, return_counts=True)
    return places, repeats * reach[-1] / N_DRAWS
