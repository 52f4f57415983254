"""What sets each cluster apart: the facts on its card."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from recco.compute.arrays import Floats, Ints
from recco.compute.ratios import ratio
from recco.compute.triples import Triples
from recco.segmentation.catalogue import Catalogue, Tally
from recco.segmentation.columns import Column
from recco.segmentation.disclosure import is_enough
from recco.segmentation.labels import Labels
from recco.segmentation.names import Numbering, item_names, user_names
from recco.segmentation.traits import Trait, find_traits

N_TYPICAL = 6
N_LIKES = 2
N_FAVOURITES = 3
"""As many typical titles, liked item clusters and liked titles as fit on a card."""
SHRINKAGE = 25
"""Pseudo-ratings of no lift, which keep a rarely rated item from heading a list."""
CONFIRMING_Z_SCORE = 1.64
"""Held-out ratings must back a favourite title by this many standard errors: 5%, one-sided."""


@dataclass(frozen=True)
class Profile:
    """What every cluster's card shows."""

    number: int
    name: str
    size: int
    median_ratings: float
    """The number of ratings that the median member has."""
    traits: list[Trait]


@dataclass(frozen=True)
class ItemProfile(Profile):
    typical: list[str]
    """Titles."""

    @property
    def label(self) -> str:
        return f"Items {self.number}"


@dataclass(frozen=True)
class UserProfile(Profile):
    likes: list[int]
    """Columns of the map with a clear lift, strongest first; `dislikes` likewise."""
    dislikes: list[int]
    liked_titles: list[str]
    disliked_titles: list[str]

    @property
    def label(self) -> str:
        return f"Users {self.number}"


@dataclass(frozen=True, eq=False)
class Profiler:
    """Describes any map of one log."""

    catalogue: Catalogue
    user_columns: Sequence[Column]
    item_columns: Sequence[Column]
    user_counts: Ints
    """Each user's number of ratings."""
    train: Triples
    """The residuals of the ratings that formed the clusters; `held` likewise."""
    held: Triples

    def describe(
        self, labels: Labels, clear_lifts: Floats, users: Numbering, items: Numbering
    ) -> tuple[list[UserProfile], list[ItemProfile]]:
        """`clear_lifts` is 0 wherever a lift is not clear."""
        item_profiles = self._items(labels, items)
        names = [profile.name for profile in item_profiles]
        return self._users(labels, clear_lifts, names, users), item_profiles

    def _items(self, labels: Labels, numbering: Numbering) -> list[ItemProfile]:
        catalogue = self.catalogue
        # Well known but untypical items would head every list if popularity counted in full.
        typicality = _typicality(_tally(self.train, labels), labels)
        scores = typicality**2 * np.sqrt(catalogue.counts)
        clusters = [np.flatnonzero(labels.items == cluster) for cluster in range(labels.shape[1])]
        traits = find_traits(self.item_columns, labels.items, of_people=False)
        typical = [catalogue.leading(scores, members, N_TYPICAL) for members in clusters]
        names = item_names(catalogue, self.item_columns, typical, clusters, traits, numbering)
        return [
            ItemProfile(
                number=numbering.numbers[cluster],
                name=names[cluster],
                size=len(members),
                median_ratings=float(np.median(catalogue.counts[members])),
                traits=traits[cluster],
                typical=[catalogue.titles[item] for item in typical[cluster]],
            )
            for cluster, members in enumerate(clusters)
        ]

    def _users(
        self, labels: Labels, clear_lifts: Floats, column_names: list[str], numbering: Numbering
    ) -> list[UserProfile]:
        likes, liked_titles = self._preferences(labels, clear_lifts, sign=1)
        dislikes, disliked_titles = self._preferences(labels, clear_lifts, sign=-1)
        traits = find_traits(self.user_columns, labels.users, of_people=True)

        def named(preferences: list[list[int]]) -> list[list[str]]:
            return [[column_names[column] for column in columns] for columns in preferences]

        names = user_names(named(likes), named(dislikes), traits, numbering)
        return [
            UserProfile(
                number=numbering.numbers[cluster],
                name=names[cluster],
                size=int(size),
                median_ratings=float(np.median(self.user_counts[labels.users == cluster])),
                traits=traits[cluster],
                likes=likes[cluster],
                dislikes=dislikes[cluster],
                liked_titles=liked_titles[cluster],
                disliked_titles=disliked_titles[cluster],
            )
            for cluster, size in enumerate(labels.sizes[0])
        ]

    def _preferences(
        self, labels: Labels, clear_lifts: Floats, sign: int
    ) -> tuple[list[list[int]], list[list[str]]]:
        """For each user cluster, the item clusters that it likes most, and titles from those.

        With `sign=-1`, those that it likes least.
        """
        item_lifts = sign * _tally(self.train, labels).means(SHRINKAGE)
        held = _tally(self.held, labels)
        z_scores = sign * ratio(held.sums, np.sqrt(held.counts) * self.train.values.std(), 0)
        confirmed = (item_lifts > 0) & (z_scores > CONFIRMING_Z_SCORE)
        columns, titles = [], []
        for cluster, lifts in enumerate(sign * clear_lifts):
            own = [int(column) for column in np.argsort(-lifts)[:N_LIKES] if lifts[column] > 0]
            among = np.flatnonzero(confirmed[:, cluster] & np.isin(labels.items, own))
            columns.append(own)
            titles.append(
                self.catalogue.leading_titles(item_lifts[:, cluster], among, N_FAVOURITES)
            )
        return columns, titles


def _tally(residuals: Triples, labels: Labels) -> Tally:
    """Even the order of a list of titles must not rest on a few people."""
    tally = Tally.of(residuals, labels)
    return tally.only(is_enough(tally.counts))


def _typicality(residuals: Tally, labels: Labels) -> Floats:
    """From 0 to 1: how much more each item's lifts are like its own cluster's than any other's."""
    if labels.shape[1] < 2:
        return np.ones(len(labels.items))
    item_lifts = residuals.means(SHRINKAGE)
    centres = [
        ratio(residuals.sums[members].sum(axis=0), residuals.counts[members].sum(axis=0), 0)
        for members in labels.items == np.arange(labels.shape[1])[:, None]
    ]
    distances = cdist(item_lifts, centres, w=labels.sizes[0])
    own = np.arange(len(item_lifts)), labels.items
    to_own, distances[own] = distances[own], np.inf
    return 1 - ratio(to_own, distances.min(axis=1), 1).clip(max=0.99)
