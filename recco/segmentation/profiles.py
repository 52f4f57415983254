"""What sets each cluster apart: the facts on its card."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from recco.compute.arrays import Floats, Ints
from recco.compute.triples import Triples
from recco.segmentation.catalogue import Catalogue, Tally
from recco.segmentation.disclosure import is_enough
from recco.segmentation.labels import Labels, ratio
from recco.segmentation.names import Numbering, item_names, user_names
from recco.segmentation.traits import Column, Trait, find_traits

N_TYPICAL = 6
N_LEANINGS = 2
N_FAVOURITES = 3
SHRINKAGE = 25
"""Pseudo-ratings of no lift, which keep a rarely rated item from heading a list."""
CONFIRMING_ERRORS = 1.64
"""Held-out ratings must back a favourite title by this many standard errors: 5%, one-sided."""


@dataclass(frozen=True)
class ItemProfile:
    number: int
    name: str
    size: int
    median_ratings: float
    traits: list[Trait]
    typical: list[str]

    @property
    def label(self) -> str:
        return f"Items {self.number}"


@dataclass(frozen=True)
class UserProfile:
    number: int
    name: str
    size: int
    median_ratings: float
    traits: list[Trait]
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
    activity: Ints
    """Each user's number of ratings."""
    found: Triples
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
        fame = _typicality(_tally(self.found, labels), labels) ** 2 * np.sqrt(catalogue.counts)
        clusters = [np.flatnonzero(labels.items == cluster) for cluster in range(labels.shape[1])]
        traits = find_traits(self.item_columns, labels.items, of_people=False)
        typical = [catalogue.leading(fame, members, N_TYPICAL) for members in clusters]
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
        self, labels: Labels, clear_lifts: Floats, columns: list[str], numbering: Numbering
    ) -> list[UserProfile]:
        """`columns` are the item clusters' names."""
        appeal, held = _tally(self.found, labels).means(SHRINKAGE), _tally(self.held, labels)
        backing = ratio(held.sums, np.sqrt(held.counts) * self.found.values.std(), 0)

        def leanings(cluster: int, sign: int) -> tuple[list[int], list[str]]:
            lifts, appeals = sign * clear_lifts[cluster], sign * appeal[:, cluster]
            leaning = [int(at) for at in np.argsort(-lifts)[:N_LEANINGS] if lifts[at] > 0]
            confirmed = (appeals > 0) & (sign * backing[:, cluster] > CONFIRMING_ERRORS)
            among = np.flatnonzero(confirmed & np.isin(labels.items, leaning))
            return leaning, self.catalogue.best(appeals, among, N_FAVOURITES)

        clusters = range(labels.shape[0])
        likes, dislikes = ([leanings(cluster, sign) for cluster in clusters] for sign in (1, -1))
        traits = find_traits(self.user_columns, labels.users, of_people=True)
        liked, disliked = (
            [[columns[at] for at in leaning] for leaning, _ in each] for each in (likes, dislikes)
        )
        names = user_names(liked, disliked, traits, numbering)
        return [
            UserProfile(
                number=numbering.numbers[cluster],
                name=names[cluster],
                size=int(labels.sizes[0][cluster]),
                median_ratings=float(np.median(self.activity[labels.users == cluster])),
                traits=traits[cluster],
                likes=likes[cluster][0],
                dislikes=dislikes[cluster][0],
                liked_titles=likes[cluster][1],
                disliked_titles=dislikes[cluster][1],
            )
            for cluster in clusters
        ]


def _tally(residuals: Triples, labels: Labels) -> Tally:
    """Even the order of a list of titles must not rest on a few people."""
    tally = Tally.of(residuals, labels)
    return tally.only(is_enough(tally.counts))


def _typicality(residuals: Tally, labels: Labels) -> Floats:
    """From 0 to 1: how much more each item's appeal is like its own cluster's than any other's."""
    if labels.shape[1] < 2:
        return np.ones(len(labels.items))
    appeal = residuals.means(SHRINKAGE)
    centres = [
        ratio(residuals.sums[members].sum(axis=0), residuals.counts[members].sum(axis=0), 0)
        for members in labels.items == np.arange(labels.shape[1])[:, None]
    ]
    distances = cdist(appeal, centres, w=labels.sizes[0])
    own = np.arange(len(appeal)), labels.items
    to_own, distances[own] = distances[own], np.inf
    return 1 - ratio(to_own, distances.min(axis=1), 1).clip(max=0.99)
