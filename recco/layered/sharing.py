"""Removing from a posterior what was learnt from too few raters to be handed out."""

from dataclasses import replace

import numpy as np

from recco.compute.arrays import Bools, Floats
from recco.layered.attributes import AttributeEffects
from recco.layered.dynamics import Nodes, octaves
from recco.layered.interactions import Interactions
from recco.layered.ordinal import OrdinalScale
from recco.layered.posterior import Posterior

DIGITS = 2
"""Of a bin's distance from the middle of a continuous scale. Exact edges are single ratings."""


def shareable(
    stripped: Posterior, whole: Posterior, rare_items: Bools, bounds: Floats, fewest: int, rank: int
) -> Posterior:
    """`stripped` has lost its users and its rare items' rows. This removes the rest.

    `bounds` are the levels that may be shown or, on a continuous scale, its two ends. Items keep
    `rank` factors at most.
    """
    users, items, drift = stripped.users, stripped.items, whole.users.drift
    most_ratings = np.sort(np.append(np.zeros(fewest), whole.users.members.counts))[-fewest]
    is_common = users.experience.ticks * users.experience.resolution < octaves(most_ratings)
    users = replace(
        users,
        attributes=AttributeEffects.none(),
        experience=users.experience.with_nodes(is_common),
    )
    is_shared = np.arange(items.factors.shape[1]) < rank  # the strongest come first
    items = replace(
        items,
        members=replace(items.members, factors=items.factors * is_shared),
        interactions=Interactions.none(len(rare_items)),
        drift=items.drift.with_nodes(np.zeros(len(items.drift.ticks), bool)),
        experience=items.experience.with_nodes(items.experience.sizes >= fewest),
    )
    trend = whole.trend
    visits = Nodes.of(drift.rows, drift.ticks * drift.resolution, trend.resolution, 0)
    ticks, n_raters = np.unique(visits.ticks, return_counts=True)
    return replace(
        stripped,
        users=users,
        items=items,
        trend=trend.with_nodes(np.isin(trend.ticks, ticks[n_raters >= fewest])),
        ordinal=blurred(whole.ordinal, bounds),
        neighbourhood=whole.neighbourhood.without(rare_items),
    )


def blurred(ordinal: OrdinalScale, bounds: Floats) -> OrdinalScale:
    """The scale with no value that is a single person's rating."""
    if not ordinal.is_continuous:
        return replace(ordinal, values=bounds, lows=bounds, highs=bounds)
    quartiles = np.quantile(ordinal.values, [0.25, 0.5, 0.75])
    finest = 10 ** np.floor(np.log10(quartiles[2] - quartiles[0] + 1e-300) - DIGITS + 1) / 2
    middle = np.round(quartiles[1] / finest) * finest

    def rounded(values: Floats) -> Floats:
        gaps = values - middle
        unit = np.maximum(10 ** np.floor(np.log10(np.abs(gaps) + 1e-300) - DIGITS + 1), finest)
        return np.clip(middle + np.round(gaps / unit) * unit, bounds[0], bounds[-1])

    values, lows, highs = map(rounded, (ordinal.values, ordinal.lows, ordinal.highs))
    lows[0], highs[-1] = bounds[0], bounds[-1]
    return replace(ordinal, values=values, lows=lows, highs=highs)
