"""A log cut in two: clusters from the larger part, and their trial on the rest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recco.compute.arrays import Bools, Floats
from recco.compute.triples import Triples
from recco.errors import warn
from recco.ratings import Ids, Ratings
from recco.segmentation.baseline import Baseline, fit_baseline
from recco.segmentation.clustering import Clustering, Membership, Sample
from recco.segmentation.disclosure import FEWEST_PEOPLE, is_enough, rounded
from recco.segmentation.estimates import Estimate, Lift
from recco.segmentation.holdout import HELD_OUT, held_out
from recco.segmentation.labels import Labels
from recco.segmentation.ordering import reading_order
from recco.segmentation.saved import Parameters
from recco.segmentation.selection import Given, Selection
from recco.segmentation.tails import Tails
from recco.segmentation.trust import Stability, Trust, held_out_errors, scored_sample

FEWEST_TO_FORM = 10
"""The ratings that a user or an item needs to have a say in the clusters, unless told."""


@dataclass(frozen=True, eq=False)
class Study:
    found: Triples
    """The ratings that form the clusters, as they were given. `sample` has their tails drawn in."""
    held: Triples
    tails: Tails
    baseline: Baseline
    sample: Sample
    method: str

    @classmethod
    def of(cls, ratings: Ratings, method: str, min_ratings: int | None, seed: int) -> Study | None:
        """None if the ratings are too few to cluster and check."""
        is_held = held_out(ratings)
        found, held = (ratings.timed_triples.select(keep) for keep in (~is_held, is_held))
        if (members := _membership(found, held, min_ratings)) is None:
            return None
        tails = Tails.of(found)
        cells = tails.drawn_in(found)
        baseline, residuals = fit_baseline(cells)
        sample = Sample(ratings, cells, residuals, members, seed)
        return cls(found, held, tails, baseline, sample, method)

    @property
    def deviation(self) -> float:
        """Of the ratings; 1 if they are all the same, as it is divided by."""
        return float(self.sample.cells.values.std()) if self.tails.low < self.tails.high else 1

    @property
    def modelled_ids(self) -> Ids:
        return Ids(self.sample.log.item_ids.texts[self.sample.members.modelled_items])

    def cluster(self, counts: Given, previous: Labels | None) -> Clustering:
        """The main map's clusters, in reading order."""
        sample, counts = self.sample, self._feasible(counts)
        rng = np.random.default_rng(sample.seed)
        start = None if previous is None else sample.tastes.completed(sample.core_of(previous))
        core = Selection(sample.tastes, counts, self._information(), rng).best(start)
        if self.method == "deepcc":
            core = sample.deepcc(core.shape)
        clustering = sample.place(core, keep_labels=self.method == "deepcc")
        for noun, asked, size in zip(
            ("user", "item"), counts, clustering.labels.shape, strict=True
        ):
            if asked and size < asked and sample.tastes.variance > 0:
                warn(f"Only {size} of the {asked} {noun} clusters had enough members to keep.")
        return clustering.reordered(*reading_order(clustering.labels, clustering.pattern))

    def trust(self, clustering: Clustering, held: Triples, lift: Lift) -> Trust:
        """`held` are the held-out ratings that may be published, and `lift` is theirs."""
        sample, labels, scored = self.sample, clustering.labels, scored_sample(held)
        repeats = [half.repeat(self.method, labels.shape) for half in sample.halves()]
        factors = sample.users.means[scored.rows], sample.items[scored.columns]
        tastes: dict[str, Floats | float] = {
            "levels": 0,
            "clusters": clustering.pattern.take(labels.blocks(scored)),
            "factors": np.einsum("nt,nt->n", *factors),
        }
        predictions = {name: self.baseline.expected(scored, of) for name, of in tastes.items()}
        return Trust(
            agreement=lift.agreement(clustering.pattern),
            spread=lift.spread / self.deviation,
            errors=held_out_errors(sample.ratings, sample.log, scored, predictions),
            users=Stability.of(labels.users, [repeat.users for repeat in repeats]),
            items=Stability.of(labels.items, [repeat.items for repeat in repeats]),
        )

    def parameters(self, clustering: Clustering, lift: Estimate) -> Parameters:
        """What a saved segmentation keeps."""
        labels, modelled = clustering.labels, np.flatnonzero(self.sample.members.modelled_items)
        return Parameters(
            tails=self.tails,
            baseline=self.baseline.of_items.take(modelled),
            factors=self.sample.item_factors,
            regions=clustering.regions,
            user_sizes=rounded(labels.sizes[0]).astype(float),
            item_sizes=labels.sizes[1].astype(float),
            item_clusters=labels.items[modelled],
            lifts=np.where(lift.thin, 0, lift.value),
            margins=np.where(lift.thin, 0, lift.high - lift.value),
        )

    def _information(self) -> float:
        """The summed precision to be expected of the core's held-out ratings."""
        sample, cells = self.sample, self.sample.residuals.cells
        precision = (
            cells.measure[_in_core(cells, sample.members)].sum() * sample.item_factors.precision
        )
        return float(precision * HELD_OUT / (1 - HELD_OUT))

    def _feasible(self, counts: Given) -> Given:
        members, sizes = self.sample.members, list(counts)
        n_users, n_items = int(members.core_users.sum()), int(members.core_items.sum())
        limits = ("user", n_users, n_users // FEWEST_PEOPLE), ("item", n_items, n_items)
        for axis, (size, (noun, n_core, most)) in enumerate(zip(counts, limits, strict=True)):
            if size and size > most:
                warn(f"Only {n_core} {noun}s have enough ratings, too few for {size} clusters.")
                sizes[axis] = most
        return sizes[0], sizes[1]


def _membership(found: Triples, held: Triples, min_ratings: int | None) -> Membership | None:
    fewest, modelled = min_ratings or FEWEST_TO_FORM, is_enough(found.column_counts)
    seen = found.select(modelled[found.columns]).counts > 0
    users = seen & (found.counts + held.counts >= fewest)
    items = modelled & (found.column_counts + held.column_counts >= fewest)
    members = Membership(users, seen & ~users & (min_ratings is None), items, modelled)
    n_checking = int(np.count_nonzero(held.select(_in_core(held, members)).counts))
    is_viable = users.sum() >= 2 * FEWEST_PEOPLE and items.sum() >= 2 and is_enough(n_checking)
    return members if is_viable else None


def _in_core(cells: Triples, members: Membership) -> Bools:
    return members.core_users[cells.rows] & members.core_items[cells.columns]
