"""What the fitted users (or items) say about those who are yet to come."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.communicator import ALONE, Communicator, Split
from recco.compute.covariates import Covariates
from recco.compute.exposure import row_sums
from recco.compute.svd import exact_gram
from recco.compute.triples import Triples
from recco.layered.attributes import FACTORS, OFFSET, PRIOR, AttributeEffects
from recco.layered.implicit import ImplicitFeatures, ordered_counts
from recco.layered.interactions import Interactions
from recco.layered.levels import LevelMeans
from recco.layered.posterior import ColdStart, Population, Profiles

RIDGE = 20
"""Keeps the regression on the implicit features tame where there are few rows."""
SCORE_INFORMATION = 0.8
"""What one rating tells of its score, as a precision: the noise's 1, less what rounding loses."""
SHAPE_INFORMATION = 0.12
"""The same for one log gap, or for the log noise."""
AFFINITY_SHRINKAGE = 3
"""In ratings."""
YOUNG_SHARE = 0.02
"""A count is unusually low if rows with fewer ratings hold only this share of the log."""
NEXT_RATINGS = 1.0, 2.0
"""Without times, just the pair that is asked about. With them, who comes back tends to stay."""


class Estimates(NamedTuple):
    """What the chain found for one side."""

    members: Profiles
    variance_terms: Floats
    strengths: Floats
    """The mean square of each factor, over the ratings."""
    levels: LevelMeans
    interactions: Interactions
    usual_loyalties: Floats
    """What loyalty to each of the other side's attributes adds to an average rating."""


def describe_population(
    found: Estimates,
    partners: Estimates,
    recipe: ImplicitFeatures,
    features: Floats,
    covariates: Covariates | None,
    shares: Floats,
    rng: Generator,
    split: Split,
) -> Population:
    """Give a newcomer a prior. `shares` says how much each member is like a newcomer."""
    members, drift, strengths, shards = (
        found.members,
        found.levels.drift,
        partners.strengths,
        split.rows,
    )
    drifts = np.bincount(drift.rows, drift.sizes * drift.states.sum(axis=1), len(shares))
    levels = members.offsets + drifts / members.counts
    attributes = AttributeEffects.none()
    if covariates:
        known = (
            found.levels.coefficients,
            levels,
            members.factors,
            strengths,
            members.counts,
            shares,
        )
        attributes = split.ratings.once(
            lambda: AttributeEffects.fit(covariates, *known, rng, shards)
        )
    effects = attributes.of_rows(covariates, len(shares))
    # An unknown id's offset is calibrated to include loyalty. One with attributes gets its own.
    attributes.centres[:, OFFSET] += partners.usual_loyalties

    offsets = members.offsets - effects[:, PRIOR]
    traits = np.column_stack([offsets, members.factors, members.log_gaps, members.log_noises])
    coefficients, unexplained, explained = _regression(features, traits, shards)
    counts = ordered_counts(members.counts, shards)
    spreads = _prior_spreads(unexplained, counts, strengths)

    surprises = levels - effects[:, OFFSET]
    surprises -= shards.mean(surprises, members.counts)
    predicted = effects[:, FACTORS] ** 2 @ strengths[: effects[:, FACTORS].shape[1]]
    predicted, total = shards.sum((shares @ predicted, shares @ (members.factors**2 @ strengths)))
    cold = ColdStart(
        trusted_count=float(counts[np.searchsorted(counts.cumsum(), YOUNG_SHARE * counts.sum())]),
        next_ratings=NEXT_RATINGS[len(drift.ticks) > 0],
        reach=float(np.ceil(np.sqrt(shards.max(np.vecdot(features, features).max())))),
        selection_shrinkage=1.0,
        affinity_share=float(np.clip(1 - predicted / (total + 1e-12), 0, 1)),
        spreads=np.sqrt(spreads**2 + explained),
    )
    return Population(
        replace(members, surprises=surprises.astype(np.float32)),
        _average_member(members, shares, levels, strengths, shards),
        recipe,
        coefficients,
        spreads,
        found.variance_terms,
        cold,
        attributes,
        found.interactions,
        drift,
        found.levels.experience,
    )


def learn_selection(own: Population, other: Population, cells: Triples, split: Split) -> Population:
    """Learn how far the rows of `cells`, on the other side, differ in the newcomers they choose.

    Returns `own` with that shrinkage, and writes the other side's `selections`. `split` says how
    that side lies on the shards.
    """
    rows = np.arange(cells.n_rows)
    counts, means = _mean_surprises(own, cells, rows, split.ratings)
    # The method of moments, on pairs of ratings by one row.
    # Surprises are centred. `own`'s rows lie on the shards that share out the other's ratings.
    mean_square = split.ratings.mean(own.members.surprises**2, own.members.counts)
    products, n_pairs = split.rows.sum(
        ((counts * (counts * means**2 - mean_square)).sum(), (counts * (counts - 1.0)).sum())
    )
    shrinkage = max(mean_square / max(products / max(n_pairs, 1), 1e-6 * mean_square, 1e-12), 1)
    own = replace(own, cold=replace(own.cold, selection_shrinkage=float(shrinkage)))
    other.members.selections[:] = selections(own, cells, rows, split.ratings)
    return own


def selections(
    own: Population, cells: Triples, columns: Ints, shards: Communicator = ALONE
) -> Floats:
    """`Profiles.selections` for these rows of the other side, whose ratings are `cells`."""
    counts, means = _mean_surprises(own, cells, columns, shards)
    return counts / (counts + own.cold.selection_shrinkage) * means


def affinities(
    cells: Triples, factors: Floats, other_factors: Floats, shards: Communicator = ALONE
) -> Floats:
    """`Profiles.affinities` for the rows of `cells`, which have these `factors`."""
    totals, counts = shards.sum((np.vecdot(factors, row_sums(cells, other_factors)), cells.counts))
    return (totals / (counts + AFFINITY_SHRINKAGE)).astype(np.float32)


def _mean_surprises(
    own: Population, cells: Triples, columns: Ints, shards: Communicator
) -> tuple[Ints, Floats]:
    """Each row's count, and its partners' mean surprise beyond what implicit features foresee."""
    counts, totals = shards.sum((cells.counts, row_sums(cells, own.members.surprises[:, None])))
    return counts, totals[:, 0] / np.maximum(counts, 1) - own.implicit_effect(np.zeros(1), columns)


def _regression(
    features: Floats, traits: Floats, shards: Communicator
) -> tuple[Floats, Floats, Floats]:
    """Ridge coefficients, and for each trait the variance that they leave and that they explain."""
    gram, moments = shards.sum((exact_gram(features), features.T @ traits))
    penalties = [1e-6] + [RIDGE] * (features.shape[1] - 1)
    coefficients = np.linalg.solve(gram + np.diag(penalties), moments).astype(np.float32)
    fitted = features @ coefficients
    return coefficients, shards.mean((traits - fitted) ** 2), shards.variance(fitted)


def _average_member(
    members: Profiles, shares: Floats, levels: Floats, strengths: Floats, shards: Communicator
) -> Profiles:
    def mean(values: Floats) -> Floats:
        return shards.sum(shares[None] @ values).astype(np.float32)

    spread = (members.offsets - mean(members.offsets)) ** 2 + members.factors**2 @ strengths
    zero = np.zeros(1, np.float32)
    return Profiles(
        offsets=mean(levels),
        factors=np.zeros_like(members.factors[:1]),
        log_noises=2 * np.log(mean(np.exp(members.log_noises / 2))),
        log_gaps=mean(members.log_gaps),
        variances=mean(members.variances + spread),
        counts=zero,
        affinities=zero,
        surprises=zero,
        selections=zero,
        shifts=zero,
    )


def _prior_spreads(seen: Floats, counts: Ints, strengths: Floats) -> Floats:
    """The prior deviations under which posterior means would have the variances `seen`."""
    shape = np.full(len(seen) - len(strengths) - 1, SHAPE_INFORMATION)
    per_rating = np.concatenate([SCORE_INFORMATION * np.append(1, strengths), shape])
    information = np.outer(np.quantile(counts, np.linspace(0.02, 0.98, 25)), per_rating)
    variances = seen = seen + 1e-4
    for _ in range(30):
        kept = (variances * information / (1 + variances * information)).mean(axis=0)
        variances = np.sqrt(variances * seen / np.maximum(kept, 0.02))
    return np.sqrt(variances)
