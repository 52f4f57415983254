"""What sets each cluster apart: the facts on its card."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

from recco.compute.arrays import Floats, Ints
from recco.compute.triples import Triples
from recco.segmentation.catalogue import FEWEST_TO_SHOW, Catalogue, Tally
from recco.segmentation.labels import UNPLACED, Labels, ratio

N_TYPICAL = 6
N_EXAMPLES = 3
"""The shortest of this many typical titles goes into a name."""
N_FAVOURITES = 3
N_TAGS = 3
SHRINKAGE = 25
TAG_EXCESS = 1.25
"""A cluster must hold at least this many times its share of a tag."""
LEANINGS = ("lean a little to", "lean to", "lean far to")
"""By a user cluster's lifts, in thirds of those of the most opinionated cluster."""
NAMING_SHARE = 0.4
"""A tag names a cluster only if this share of the cluster's ratings are of items that have it."""
DEFINING_SHARE = 0.75
CONFIRMING_ERRORS = 1.64
"""Held-out ratings must back a favourite title by this many standard errors: 5%, one-sided."""


@dataclass(frozen=True)
class Tag:
    name: str
    share: float
    """Of the cluster's items."""
    share_overall: float


@dataclass(frozen=True)
class ItemProfile:
    label: str
    name: str
    size: int
    median_ratings: float
    mean: float
    typical: list[str]
    tags: list[Tag]


@dataclass(frozen=True)
class UserProfile:
    label: str
    name: str
    size: int
    median_ratings: float
    mean: float
    likes: list[int]
    """Item clusters with a clear lift, strongest first; `dislikes` likewise."""
    dislikes: list[int]
    liked_titles: list[str]
    disliked_titles: list[str]


def describe_items(catalogue: Catalogue, labels: Labels, found: Triples) -> list[ItemProfile]:
    """`found` holds the residuals of the ratings that formed the clusters."""
    # Well known but untypical items would head every list if popularity counted in full.
    fame = _typicality(Tally.of(found, labels), labels) ** 2 * np.sqrt(catalogue.counts)
    placed = np.flatnonzero(labels.items != UNPLACED)
    tags_overall = _count_tags(catalogue, placed)
    clusters = [np.flatnonzero(labels.items == cluster) for cluster in range(labels.shape[1])]
    tags = [
        _distinctive_tags(_count_tags(catalogue, members), len(members), tags_overall, len(placed))
        for members in clusters
    ]
    names = _names(catalogue, fame, clusters, tags)
    return [
        ItemProfile(
            label=f"Items {cluster + 1}",
            name=names[cluster],
            size=len(members),
            median_ratings=float(np.median(catalogue.counts[members])),
            mean=float(np.average(catalogue.means[members], weights=catalogue.counts[members])),
            typical=catalogue.best(fame, members, N_TYPICAL),
            tags=tags[cluster],
        )
        for cluster, members in enumerate(clusters)
    ]


def _names(
    catalogue: Catalogue, fame: Floats, clusters: Sequence[Ints], tags: list[list[Tag]]
) -> list[str]:
    """A common tag, an example, or both: "Drama like Fargo". A tag alone must say it all."""
    chosen = [_naming_tag(catalogue, *cluster) for cluster in zip(clusters, tags, strict=True)]
    uses = Counter(tag for tag, _ in chosen)
    return [
        tag
        if tag and uses[tag] == 1 and len(tagged) >= DEFINING_SHARE * len(members)
        else f"{tag} like {min(catalogue.best(fame, tagged, N_EXAMPLES), key=len)}".lstrip()
        for members, (tag, tagged) in zip(clusters, chosen, strict=True)
    ]


def _naming_tag(catalogue: Catalogue, members: Ints, tags: list[Tag]) -> tuple[str, Ints]:
    """The first tag that is common enough and the members that have it, or none and all."""
    for tag in tags:
        tagged = members[[tag.name in catalogue.tags[item] for item in members]]
        if catalogue.counts[tagged].sum() >= NAMING_SHARE * catalogue.counts[members].sum():
            return tag.name, tagged
    return "", members


def describe_users(
    catalogue: Catalogue,
    labels: Labels,
    activity: Ints,
    residuals: tuple[Triples, Triples],
    clear_lifts: Floats,
    items: list[ItemProfile],
) -> list[UserProfile]:
    """`residuals` are (those that formed the clusters, those held out).

    `clear_lifts` is 0 wherever a lift is not clear.
    """
    found, held = (Tally.of(cells, labels) for cells in residuals)
    appeal = found.means(SHRINKAGE)
    backing = ratio(held.sums, np.sqrt(held.counts) * residuals[0].values.std(), 0)
    rated = catalogue.by_cluster
    backing[rated.counts < FEWEST_TO_SHOW] = 0

    def leanings(cluster: int, sign: int) -> tuple[list[int], list[str]]:
        lifts, appeals = sign * clear_lifts[cluster], sign * appeal[:, cluster]
        clusters = [int(column) for column in np.argsort(-lifts)[:2] if lifts[column] > 0]
        confirmed = np.flatnonzero((appeals > 0) & (sign * backing[:, cluster] > CONFIRMING_ERRORS))
        return clusters, catalogue.best(appeals, confirmed, N_FAVOURITES) if clusters else []

    strengths = np.linalg.norm(clear_lifts, axis=1)
    thirds = np.digitize(ratio(strengths, strengths.max(initial=0), 0), [1 / 3, 2 / 3])
    profiles = []
    for cluster in range(labels.shape[0]):
        members = labels.users == cluster
        (likes, liked), (dislikes, disliked) = leanings(cluster, 1), leanings(cluster, -1)
        name = "no clear favourite"
        if likes:
            favourite = items[likes[0]].name
            noun = "items " if favourite.startswith("like ") else ""
            name = f"{LEANINGS[thirds[cluster]]} {noun}{favourite}"
        profiles.append(
            UserProfile(
                label=f"Users {cluster + 1}",
                name=name,
                size=int(members.sum()),
                median_ratings=float(np.median(activity[members])),
                mean=float(rated.sums[:, cluster].sum() / rated.counts[:, cluster].sum()),
                likes=likes,
                dislikes=dislikes,
                liked_titles=liked,
                disliked_titles=disliked,
            )
        )
    return profiles


def correlations(lifts: Floats, weights: Floats) -> Floats:
    """How alike the rows of lift are, with each column weighted. NaN where a row is flat."""
    weights = ratio(weights, weights.sum(), 0)
    centred = (lifts - (lifts @ weights)[:, None]) * np.sqrt(weights)
    norms = np.linalg.norm(centred, axis=1)
    return ratio(centred @ centred.T, np.outer(norms, norms)).clip(-1, 1)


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


def _count_tags(catalogue: Catalogue, items: Ints) -> Counter[str]:
    return Counter(chain.from_iterable(catalogue.tags[item] for item in items))


def _distinctive_tags(
    inside: Counter[str], n_inside: int, overall: Counter[str], n_overall: int
) -> list[Tag]:
    """The tags that a cluster holds more of than chance allows, the most telling first."""
    counts = np.array([(inside[name], overall[name]) for name in inside]).reshape(-1, 2)
    chances = stats.hypergeom.sf(counts[:, 0] - 1, n_overall, counts[:, 1], n_inside)
    tags = [
        Tag(name, inside[name] / n_inside, overall[name] / n_overall)
        for name, chance in zip(inside, chances, strict=True)
        if chance < 0.05 / len(overall)
    ]
    tags = [tag for tag in tags if tag.share >= TAG_EXCESS * tag.share_overall]
    return sorted(tags, key=lambda tag: tag.share * np.log(tag.share_overall / tag.share))[:N_TAGS]
