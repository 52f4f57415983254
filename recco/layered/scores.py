"""The posterior mean of a pair's latent score, term by term."""

import numpy as np
from scipy import sparse

from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.kernels import kernel
from recco.compute.query import Query
from recco.layered.posterior import CovariatesOf, Population, Posterior, Side, other_side


def latent_scores(
    posterior: Posterior, query: Query, covariates_of: CovariatesOf
) -> tuple[Floats, Floats]:
    """The scores, and the variance that drift and interactions add to each."""
    users, items = query.users, query.items
    scores = _products(posterior.users.factors, posterior.items.factors, users, items)
    scores += posterior.corrections.of_pairs(users, items)
    variances = np.zeros_like(scores)
    times = query.times if posterior.knows_time else None
    sides: list[tuple[Side, Ints, Ints]] = [("users", users, items), ("items", items, users)]
    for side, rows, columns in sides:
        own, other = posterior.sides(side)
        scores += own.look_up("offsets", rows) + _choice_effect(own, rows, other, columns)
        effects = interaction_effects(posterior, side, rows, columns, covariates_of)
        if effects is not None:
            scores += effects.sum(axis=1)
        variances += own.interactions.unexplained
        if times is None:
            variances += own.drift.variances.sum()
        else:
            means, drift_variances = own.time_effects(rows, times)
            scores += means
            variances += drift_variances
    if times is None:
        return scores + posterior.usual_time_effect, variances
    trend = posterior.trend.along(times)
    return scores + trend.means, variances + trend.variances


def interaction_effects(
    posterior: Posterior, side: Side, rows: Ints, columns: Ints, covariates_of: CovariatesOf
) -> sparse.csr_array | None:
    """(pairs, features): the rows' own liking for each attribute of the columns, if it has any."""
    interactions = posterior.sides(side)[0].interactions
    if len(interactions.features) == 0:
        return None
    others = covariates_of(other_side(side), columns.clip(min=0))
    return others and interactions.of_pairs(
        np.where(columns == UNKNOWN, UNKNOWN, rows), others.matrix
    )


def _choice_effect(own: Population, rows: Ints, other: Population, columns: Ints) -> Floats:
    """What it says of a little-known row that it has a rating in this column at all."""
    counts = np.abs(own.look_up("counts", rows))
    affinities = other.look_up("affinities", columns)
    cold = own.cold.affinity_share * affinities + other.look_up("selections", columns)
    return own.implicit_effect(counts, columns) + np.where(counts, affinities / (1 + counts), cold)


@kernel
def _products(user_factors: Floats, item_factors: Floats, users: Ints, items: Ints) -> Floats:
    products = np.zeros(len(users), np.float32)
    for pair in range(len(users)):
        if users[pair] != UNKNOWN and items[pair] != UNKNOWN:
            user, item, total = np.uint32(users[pair]), np.uint32(items[pair]), np.float32(0)
            for factor in range(user_factors.shape[1]):
                total += user_factors[user, factor] * item_factors[item, factor]
            products[pair] = total
    return products
