"""Stacking with the bias model, for logs in which offsets explain nearly everything.

There the noise can be finer than the categories, as with prices that the item sets, and the ordinal
link only blurs what a mean gets exactly. The expected rating is then

    (1 - share) * the model's own + a shift for the user + a shift for the item,

with the share chosen on held-out ratings.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.bias import Offsets, fit_offsets, shrunken_means
from recco.compute.communicator import Communicator
from recco.compute.triples import Triples
from recco.layered.posterior import CovariatesOf, Posterior, Side, Stacking
from recco.layered.residuals import expected_ratings

LEAST_LATENT_SPREAD = 2.0
"""Offsets explain three quarters of the variance here. In rating logs they explain far less."""
HELD_OUT = 0.2
STANDARD_ERRORS = 2


def stacked(
    posterior: Posterior,
    ratings: Triples,
    covariates_of: CovariatesOf,
    refit: Callable[[Triples, Generator], Posterior],
    rng: Generator,
    shards: Communicator,
) -> Posterior:
    """`posterior` with its share and shifts, if it needs any. `refit` fits it to fewer ratings."""
    if posterior.ordinal.latent_spread < LEAST_LATENT_SPREAD:
        return posterior
    is_held = rng.random(len(ratings)) < HELD_OUT
    is_held[ratings.starts[:-1]] = is_held[np.unique(ratings.columns, return_index=True)[1]] = False
    kept, held = ratings.select(~is_held), ratings.select(is_held)
    users, trial = np.arange(ratings.n_rows, dtype=np.int32), refit(kept, rng)
    inside, outside = (expected_ratings(trial, users, part, covariates_of) for part in (kept, held))
    own = outside + _shifts(kept, inside, shards).predict(held.rows, held.columns)
    share = _share(held, _shifts(kept, 0.0, shards).predict(held.rows, held.columns), own, shards)

    shifts = _shifts(
        ratings, (1 - share) * expected_ratings(posterior, users, ratings, covariates_of), shards
    )
    posterior.users.members.shifts[:] = shifts.rows
    posterior.items.members.shifts[:] = shifts.columns
    shrinkages = shifts.row_shrinkage, shifts.column_shrinkage
    return replace(posterior, stacking=Stacking(True, share, shifts.level, *shrinkages))


def refit_shifts(
    posterior: Posterior, side: Side, rows: Ints, ratings: Triples, covariates_of: CovariatesOf
) -> None:
    """Write the shifts of rows that have just been folded in."""
    stacking, (own, other) = posterior.stacking, posterior.sides(side)
    expected = expected_ratings(posterior, rows, ratings, covariates_of, side)
    left = ratings.values - (1 - stacking.share) * expected
    cells = replace(ratings, values=left, weights=ratings.measure.astype(float))
    shrinkage = stacking.user_shrinkage if side == "users" else stacking.item_shrinkage
    own.members.shifts[rows] = shrunken_means(
        cells, stacking.level + other.members.shifts, shrinkage
    )


def _share(held: Triples, simple: Floats, own: Floats, shards: Communicator) -> float:
    """The least-squares share of `simple`, which is the safer of the two and wins any doubt."""
    gaps, errors = own - simple, held.values - simple
    weighted = held.measure * gaps
    if not (size := shards.sum(weighted @ gaps)):
        return 1.0
    slope = shards.sum(weighted @ errors) / size
    doubt = np.sqrt(shards.sum(np.sum((weighted * (errors - slope * gaps)) ** 2))) / size
    return float(1 - np.clip(slope - STANDARD_ERRORS * doubt, 0, 1))


def _shifts(ratings: Triples, expected: Floats | float, shards: Communicator) -> Offsets:
    return fit_offsets(ratings.with_values(ratings.values - expected), shards=shards)
