"""Who is in a cluster: the attributes that it holds more of than the other clusters do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from recco.compute.arrays import Floats, Ints
from recco.compute.ratios import ratio
from recco.segmentation import disclosure
from recco.segmentation.columns import Column
from recco.segmentation.labels import UNPLACED

N_TRAITS = 4
FAMILYWISE_ERROR = 0.05
"""The chance of listing any trait at all for a side whose attributes have no bearing on taste."""
LEAST_ODDS = 1.3
"""A large log can prove a difference too small to describe anybody."""


@dataclass(frozen=True)
class Trait:
    """One value of an attribute that sets a cluster apart."""

    column: str
    value: str
    """Such as "Drama", or "under 25"."""
    text: str
    """The value, after the column's name where it would mean nothing alone."""
    share: float
    """Of the cluster's members whose cell is not blank."""
    low: float
    high: float
    """`low` and `high` bound `share`."""
    share_elsewhere: float
    """Of the other clusters' members."""


def find_traits(columns: Sequence[Column], clusters: Ints, of_people: bool) -> list[list[Trait]]:
    """Each cluster's traits, the most telling first.

    A trait passes Fisher's exact test, with Bonferroni's correction for all that were tried. Its
    interval is Wilson's at that same level, so it holds although the trait was picked for standing
    out.
    """
    n_clusters = clusters.max(initial=UNPLACED) + 1
    members = (clusters == np.arange(n_clusters)[:, None]).astype(float)
    tallies = [(members @ column.holds, (members @ column.known)[:, None]) for column in columns]
    n_tests = sum(disclosure.is_enough(having.sum(axis=0)).sum() for having, _ in tallies)
    level = FAMILYWISE_ERROR / max(n_tests * n_clusters, 1)
    scored: list[list[tuple[float, Trait]]] = [[] for _ in range(n_clusters)]
    for column, (having, known) in zip(columns, tallies, strict=True):
        taken: set[int] = set()
        for score, cluster, trait in sorted(
            _candidates(column, having, known, level, of_people), key=lambda found: -found[0]
        ):
            # "Under 25" and "under 35" say the same thing twice.
            if not (column.kind == "range" and cluster in taken):
                scored[cluster].append((score, trait))
                taken.add(cluster)
    ranked = (sorted(found, key=lambda pair: -pair[0]) for found in scored)
    return [[trait for _, trait in found[:N_TRAITS]] for found in ranked]


def _candidates(
    column: Column, having: Floats, known: Floats, level: float, of_people: bool
) -> Iterator[tuple[float, int, Trait]]:
    """`having` counts (clusters, values); `known`, each cluster's members without a blank."""
    p_values = stats.hypergeom.sf(having - 1, known.sum(), having.sum(axis=0), known)
    counts = [having, known, having.sum(axis=0) - having, known.sum() - known]
    slack = 0.0
    if of_people:
        counts, slack = [disclosure.rounded(each) for each in counts], disclosure.FEWEST_PEOPLE / 2
    inside, size, outside, rest = counts
    shares, elsewhere = ratio(inside, size, 0), ratio(outside, rest, 1)
    lows, highs = (_wilson(inside + sign * slack, size, level, sign) for sign in (-1, 1))
    stands_out = shares * (1 - elsewhere) > LEAST_ODDS * elsewhere * (1 - shares)
    for at in zip(*np.nonzero((p_values < level) & stands_out), strict=True):
        value, share, other = column.values[at[1]], float(shares[at]), float(elsewhere[at])
        text = column.text(value, of_people)
        trait = Trait(column.name, value, text, share, float(lows[at]), float(highs[at]), other)
        # Cohen's h: the difference of two shares, on the scale where it is equally easy to see.
        yield float(np.arcsin(share**0.5) - np.arcsin(other**0.5)), int(at[0]), trait


def _wilson(having: Floats, size: Floats, level: float, sign: int) -> Floats:
    size, z = np.maximum(size, 1), stats.norm.isf(level / 2)
    having = having.clip(0, size)
    margin = z * np.sqrt(having * (1 - having / size) + z**2 / 4)
    return ((having + z**2 / 2 + sign * margin) / (size + z**2)).clip(0, 1)
