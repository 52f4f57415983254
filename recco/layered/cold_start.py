"""What the fitted users (or items) say about those who are yet to come."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.covariates import Covariates
from recco.compute.exposure import row_sums
from recco.compute.svd import exact_gram
from recco.compute.triples import Triples
from recco.layered.attributes import FACTORS, OFFSET, PRIOR, AttributeEffects
from recco.layered.dynamics import Paths
from recco.layered.implicit import ImplicitFeatures
from recco.layered.interactions import Interactions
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
    attribute_prior: Floats
    interactions: Interactions
    drift: Paths
    experience: Paths


def describe_population(
    found: Estimates,
    recipe: ImplicitFeatures,
    features: Floats,
    covariates: Covariates | None,
    shares: Floats,
    strengths: Floats,
    rng: Generator,
) -> Population:
    """Give a newcomer a prior.

    `shares` says how much each member is like a newcomer, and `strengths` is the mean square of
    each factor on the other side.
    """
    members, drift = found.members, found.drift
    drifts = np.bincount(drift.rows, drift.sizes * drift.states.sum(axis=1), len(shares))
    levels = members.offsets + drifts / members.counts
    unknown = _average_member(members, shares, levels, strengths)
    attributes = AttributeEffects.none()
    if covariates:
        known = levels, members.factors, strengths, members.counts, shares
        attributes = AttributeEffects.fit(covariates, found.attribute_prior, *known, rng)
    effects = attributes.of_rows(covariates, len(shares))

    offsets = members.offsets - effects[:, PRIOR]
    traits = np.column_stack([offsets, members.factors, members.log_gaps, members.log_noises])
    penalties = [1e-6] + [RIDGE] * (features.shape[1] - 1)
    gram = exact_gram(features) + np.diag(penalties)
    coefficients = np.linalg.solve(gram, features.T @ traits).astype(np.float32)
    explained = features @ coefficients
    spreads = _prior_spreads(((traits - explained) ** 2).mean(axis=0), members, strengths)

    surprises = levels - effects[:, OFFSET]
    surprises -= np.average(surprises, weights=members.counts)
    predicted = effects[:, FACTORS] ** 2 @ strengths[: effects[:, FACTORS].shape[1]]
    total = members.factors**2 @ strengths
    ordered = np.sort(members.counts)
    cold = ColdStart(
        trusted_count=float(
            ordered[np.searchsorted(ordered.cumsum(), YOUNG_SHARE * ordered.sum())]
        ),
        next_ratings=NEXT_RATINGS[len(drift.ticks) > 0],
        reach=float(np.ceil(np.linalg.norm(features, axis=1).max())),
        selection_shrinkage=1.0,
        affinity_share=float(np.clip(1 - shares @ predicted / (shares @ total + 1e-12), 0, 1)),
        spreads=np.sqrt(spreads**2 + explained.var(axis=0)),
    )
    return Population(
        replace(members, surprises=surprises.astype(np.float32)),
        unknown,
        recipe,
        coefficients,
        spreads,
        found.variance_terms,
        cold,
        attributes,
        found.interactions,
        found.drift,
        found.experience,
    )


def learn_selection(own: Population, other: Population, cells: Triples) -> Population:
    """Learn how far the rows of `cells`, on the other side, differ in the newcomers they choose.

    Returns `own` with that shrinkage, and writes the other side's `selections`.
    """
    counts, means = cells.counts, _mean_surprises(own, cells, np.arange(cells.n_rows))
    # The method of moments, on pairs of ratings by one row.
    mean_square = own.members.surprises[cells.columns].var()
    pairs = counts * (counts - 1.0)
    between = (counts * (counts * means**2 - mean_square)).sum() / max(pairs.sum(), 1)
    shrinkage = max(mean_square / max(between, 1e-6 * mean_square, 1e-12), 1)
    own = replace(own, cold=replace(own.cold, selection_shrinkage=float(shrinkage)))
    other.members.selections[:] = selections(own, cells, np.arange(cells.n_rows))
    return own


def selections(own: Population, cells: Triples, columns: Ints) -> Floats:
    """`Profiles.selections` for these rows of the other side, whose ratings are `cells`."""
    trust = cells.counts / (cells.counts + own.cold.selection_shrinkage)
    return trust * _mean_surprises(own, cells, columns)


def affinities(cells: Triples, factors: Floats, other_factors: Floats) -> Floats:
    """`Profiles.affinities` for the rows of `cells`, which have these `factors`."""
    totals = np.vecdot(factors, row_sums(cells, other_factors))
    return (totals / (cells.counts + AFFINITY_SHRINKAGE)).astype(np.float32)


def _mean_surprises(own: Population, cells: Triples, columns: Ints) -> Floats:
    """Beyond what the implicit features already foresee."""
    totals = row_sums(cells, own.members.surprises[:, None])[:, 0]
    return totals / np.maximum(cells.counts, 1) - own.implicit_effect(np.zeros(1), columns)


def _average_member(
    members: Profiles, shares: Floats, levels: Floats, strengths: Floats
) -> Profiles:
    def mean(values: Floats) -> Floats:
        return (shares[None] @ values).astype(np.float32)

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


def _prior_spreads(seen: Floats, members: Profiles, strengths: Floats) -> Floats:
    """The prior deviations under which posterior means would have the variances `seen`."""
    shape = np.full(members.log_gaps.shape[1] + 1, SHAPE_INFORMATION)
    per_rating = np.concatenate([SCORE_INFORMATION * np.append(1, strengths), shape])
    information = np.outer(np.quantile(members.counts, np.linspace(0.02, 0.98, 25)), per_rating)
    variances = seen = seen + 1e-4
    for _ in range(30):
        kept = (variances * information / (1 + variances * information)).mean(axis=0)
        variances = np.sqrt(variances * seen / np.maximum(kept, 0.02))
    return np.sqrt(variances)
