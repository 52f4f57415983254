"""The simulator's hidden truth: users, items, who takes what, and what they make of it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.spatial.distance import pdist

from recco.compute.arrays import Floats, Ints
from recco.compute.ragged import starts_of

OFFSET_SPREAD = 0.5
"""Standard deviation, in stars, of users' generosity and of items' quality."""
GROUP_SPREAD, PERSONAL_SPREAD = 0.65, 0.3
"""The same for what a pair of groups adds, and for what a user's own taste adds to an item."""
N_TRAITS = 4
"""The length of the vectors whose product is that own taste."""
ACTIVITY_SPREAD = 1.0
"""Standard deviation of the log of a user's activity and of an item's popularity."""
QUALITY_DRAW = 0.8
"""How much a star of quality adds to the log of an item's popularity."""
OWN_AUDIENCE_PULL = 5.0
"""A user is this many times likelier to rate an item of their own audience."""
FEWEST_RATINGS = 5
"""Of each user, where the total allows."""
N_TABLES = 50
"""Drawn for the groups' tastes. One alone may have two groups that are nearly alike."""


@dataclass(frozen=True, eq=False)
class Side:
    """The users, or the items."""

    groups: Ints
    """Taste groups: they decide the stars."""
    audiences: Ints
    """Who-rates-what groups, independent of taste."""
    offsets: Floats
    traits: Floats
    """Taste that is a member's own, beyond the group's."""
    activity: Floats

    @classmethod
    def draw(cls, size: int, n_groups: int, n_audiences: int, rng: np.random.Generator) -> Side:
        return cls(
            groups=rng.permutation(size) % n_groups,
            audiences=rng.permutation(size) % n_audiences,
            offsets=rng.normal(0, OFFSET_SPREAD, size),
            traits=rng.normal(0, (PERSONAL_SPREAD**2 / N_TRAITS) ** 0.25, (size, N_TRAITS)),
            activity=rng.lognormal(0, ACTIVITY_SPREAD, size),
        )

    def __len__(self) -> int:
        return len(self.groups)


def taste_table(shape: tuple[int, int], rng: np.random.Generator) -> Floats:
    """What each user group adds to each item group: the most distinct of several draws."""
    if min(shape) == 1:
        return np.zeros(shape)
    tables = rng.normal(size=(N_TABLES, *shape))
    tables -= tables.mean(axis=1, keepdims=True)
    tables -= tables.mean(axis=2, keepdims=True)
    tables *= GROUP_SPREAD / tables.std(axis=(1, 2), keepdims=True)
    return max(tables, key=lambda table: pdist(table).min() * pdist(table.T).min())


def interactions(users: Side, items: Side, table: Floats, user: Ints, item: Ints) -> Floats:
    """What taste adds to pairs of positions, which broadcast: by group, and then by their own."""
    personal = np.einsum("...t,...t->...", users.traits[user], items.traits[item])
    return table[users.groups[user], items.groups[item]] + personal


def rating_counts(activity: Floats, n_ratings: int, n_items: int) -> Ints:
    """Share out exactly `n_ratings` by activity, within what a user can rate."""
    fewest = min(FEWEST_RATINGS, n_ratings // len(activity))

    def shares(factor: float) -> Floats:
        return np.clip(factor * activity, fewest, n_items)

    factor = brentq(lambda f: shares(f).sum() - n_ratings, 0, 2 * n_items / activity.min())
    return np.diff(np.rint(np.cumsum(shares(factor))), prepend=0).astype(np.int64)


def choose_items(audiences: Ints, counts: Ints, items: Side, rng: np.random.Generator) -> Ints:
    """For each user in turn, `counts` distinct items in rising order.

    Items are drawn by popularity, and more often from the user's own audience. A repeated draw
    moves on to the next free item, which takes no loop: with a user's draws x sorted, the k-th
    item is k + max over j <= k of (x[j] - j).
    """
    n_items = len(items)
    users = np.repeat(np.arange(len(counts)), counts)
    draws = np.sort(users + rng.random(len(users))) - users
    drawn = np.empty(len(users), np.int64)
    popularity = items.activity * np.exp(QUALITY_DRAW * items.offsets)
    for audience in np.unique(audiences):
        chances = np.cumsum(
            popularity * np.where(items.audiences == audience, OWN_AUDIENCE_PULL, 1)
        )
        members = audiences[users] == audience
        drawn[members] = np.searchsorted(chances, draws[members] * chances[-1])
    rank = np.arange(len(users)) - starts_of(counts)[users]
    floor = 2 * n_items * users  # lifts each user above the last, so the maximum starts afresh
    skipped = np.maximum.accumulate(drawn - rank + floor) - floor
    return (rank + np.minimum(skipped, n_items - counts[users])).astype(np.int32)
