"""Tastes that cut across the main clusters. Each gets a small map, not a multiple of clusters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from recco.compute.arrays import Bools
from recco.compute.triples import Triples
from recco.segmentation import disclosure
from recco.segmentation.baseline import Baseline
from recco.segmentation.clustering import Sample
from recco.segmentation.estimates import Estimate, Lift
from recco.segmentation.labels import UNPLACED, Labels
from recco.segmentation.ordering import reading_order
from recco.segmentation.profiles import ItemProfile, UserProfile
from recco.segmentation.selection import N_STARTS, further_maps
from recco.segmentation.trust import Evidence


@dataclass(frozen=True, eq=False)
class Split:
    """Two camps of users and two sets of items, which the held-out ratings bear out."""

    labels: Labels
    lift: Estimate
    clear: Bools
    evidence: Evidence


@dataclass(frozen=True, eq=False)
class FurtherTaste(Split):
    number: int
    """2 for the second taste; the main map shows the first."""
    user_profiles: Sequence[UserProfile]
    item_profiles: Sequence[ItemProfile]


def independent_splits(
    sample: Sample, main: Labels, held: Triples, baseline: Baseline, deviation: float
) -> Iterator[Split]:
    """Each is checked on what the held-out ratings keep once the earlier tastes are taken out."""
    rng, everything = np.random.default_rng(sample.seed), sample.predicted(sample.tastes, held)
    for tastes, core in further_maps(sample.tastes, sample.core_of(main), N_STARTS, rng):
        users = tastes.regions(core).clusters(sample.users.means)
        items = main.items.copy()
        items[sample.members.core_items] = core.items
        labels = Labels(np.where(main.users == UNPLACED, UNPLACED, users), items)
        if labels.shape != core.shape or not disclosure.publishable_blocks(labels, held).all():
            continue
        pattern = tastes.table(core)[0]
        order = reading_order(labels, pattern)
        labels, pattern = labels.reordered(*order), pattern[np.ix_(*order)]
        earlier = everything - sample.predicted(tastes, held)
        lift = Lift(baseline.residuals(held, earlier), labels, baseline)
        evidence = Evidence(lift.agreement(pattern), lift.spread / deviation)
        if evidence.reliable and (clear := lift.estimate.clear(deviation)).any():
            yield Split(labels, lift.estimate, clear, evidence)
