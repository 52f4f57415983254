"""What the posterior leaves over in the ratings that it was fitted to."""

from collections.abc import Callable

import numpy as np

from recco.compute.arrays import Floats, Ints
from recco.compute.query import Query
from recco.compute.threads import parallel_map, row_chunks
from recco.compute.triples import Triples
from recco.layered.posterior import CovariatesOf, Posterior, Side
from recco.layered.predictive import Distribution

CELLS_PER_CHUNK = 50_000
LEAST_SLOPE = 0.05
"""As a share of the scale. A user who gives one rating to everything has almost none."""


def latent_residuals(
    posterior: Posterior, users: Ints, ratings: Triples, covariates_of: CovariatesOf
) -> Triples:
    """How far each rating of `users` is from its expectation, in units of the score.

    The surprise is counted in categories, and divided by how fast the user's ratings rise with
    their scores.
    """
    steps = np.arange(len(posterior.ordinal.values), dtype=float)

    def residuals(cells: Triples, predictive: Distribution) -> Floats:
        expected, rises = predictive.mean_and_slope(steps)
        slopes = np.bincount(cells.rows, rises)[cells.rows] / cells.counts[cells.rows]
        surprises = posterior.ordinal.categorise(cells.values) - expected
        return (surprises / np.maximum(slopes, LEAST_SLOPE * len(steps))).astype(np.float32)

    return ratings.with_values(_by_chunks(residuals, posterior, users, ratings, covariates_of))


def expected_ratings(
    posterior: Posterior,
    rows: Ints,
    ratings: Triples,
    covariates_of: CovariatesOf,
    side: Side = "users",
) -> Floats:
    """What the categories alone expect of each rating. Row n of `ratings` is `rows[n]`."""
    values = posterior.ordinal.values
    return _by_chunks(
        lambda _, found: found.mean(values), posterior, rows, ratings, covariates_of, side
    )


def _by_chunks(
    function: Callable[[Triples, Distribution], Floats],
    posterior: Posterior,
    rows: Ints,
    ratings: Triples,
    covariates_of: CovariatesOf,
    side: Side = "users",
) -> Floats:
    def apply(chunk: tuple[int, int]) -> Floats:
        cells = ratings.take_rows(np.arange(*chunk))
        own, other = rows[chunk[0] + cells.rows], cells.columns
        query = (
            Query(own, other, cells.times) if side == "users" else Query(other, own, cells.times)
        )
        return function(cells, Distribution.of(posterior, query, covariates_of))

    return np.concatenate(parallel_map(apply, row_chunks(ratings.starts, CELLS_PER_CHUNK)))
