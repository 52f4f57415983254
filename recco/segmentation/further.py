"""Tastes that cut across the main clusters. Each gets a small map, not a multiple of clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recco.compute.arrays import Bools
from recco.compute.triples import Triples
from recco.segmentation.disclosure import publishable_blocks
from recco.segmentation.estimates import Estimate
from recco.segmentation.labels import UNPLACED, Labels
from recco.segmentation.lift import Lift
from recco.segmentation.names import Numbering
from recco.segmentation.ordering import reading_order
from recco.segmentation.profiles import ItemProfile, Profiler, UserProfile
from recco.segmentation.selection import N_STARTS, further_maps
from recco.segmentation.study import Study
from recco.segmentation.trust import Evidence


@dataclass(frozen=True, eq=False)
class FurtherTaste:
    """Two clusters of users and two of items, which the held-out ratings bear out."""

    number: int
    """2 for the second taste; the main map shows the first."""
    labels: Labels
    lift: Estimate
    clear: Bools
    user_profiles: Sequence[UserProfile]
    item_profiles: Sequence[ItemProfile]


def further_tastes(
    study: Study, main: Labels, held: Triples, profiler: Profiler, main_names: Sequence[str]
) -> list[FurtherTaste]:
    """Each is checked on what the held-out ratings keep once the earlier tastes are taken out."""
    model, rng = study.model, np.random.default_rng(study.model.seed)
    everything = model.predicted(model.tastes, held)
    shown: list[FurtherTaste] = []
    taken = set(main_names)
    for tastes, core in further_maps(model.tastes, model.core_of(main), N_STARTS, rng):
        users = tastes.regions(core).clusters(model.users.means)
        labels = Labels(
            np.where(main.users == UNPLACED, UNPLACED, users), model.of_all_items(core.items)
        )
        if labels.shape != core.shape or not publishable_blocks(labels, held).all():
            continue
        pattern = tastes.table(core)[0]
        order = reading_order(labels, pattern)
        labels, pattern = labels.reordered(*order), pattern[np.ix_(*order)]
        earlier = everything - model.predicted(tastes, held)
        lift = Lift(study.baseline.residuals(held, earlier), labels, study.baseline)
        clear = lift.estimate.clear(study.deviation)
        evidence = Evidence(lift.z_score(pattern), lift.spread / study.deviation)
        if evidence.reliable and clear.any():
            # The four lifts are one contrast, so the sign of each is as sure as the clearest.
            numbering = Numbering.fresh(2, taken)
            profiles = profiler.describe(labels, lift.table, numbering, numbering)
            taken |= {profile.name for profile in (*profiles[0], *profiles[1])}
            shown.append(FurtherTaste(len(shown) + 2, labels, lift.estimate, clear, *profiles))
    return shown
