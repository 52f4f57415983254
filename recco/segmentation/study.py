"""A log cut in two: clusters from the training ratings, and their test on the held-out ones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recco.compute.arrays import Bools, Floats
from recco.compute.triples import Triples
from recco.errors import warn
from recco.ratings import Ids, Ratings
from recco.segmentation.baseline import Baseline, fit_baseline
from recco.segmentation.clustering import Clustering, Participants, TasteModel
from recco.segmentation.disclosure import FEWEST_PEOPLE, is_enough, rounded
from recco.segmentation.estimates import Estimate
from recco.segmentation.holdout import HELD_OUT_SHARE, is_held_out
from recco.segmentation.labels import Labels
from recco.segmentation.lift import Lift
from recco.segmentation.ordering import reading_order
from recco.segmentation.saved import Parameters
from recco.segmentation.selection import Requested, Selection
from recco.segmentation.tails import Tails
from recco.segmentation.trust import Stability, Trust, held_out_errors, scored_sample

FEWEST_TO_FORM = 10
"""The ratings that a user or an item needs to have a say in the clusters, unless told."""


@dataclass(frozen=True, eq=False)
class Study:
    """The training and the held-out ratings, and the models fitted to the former."""

    train: Triples
    """The ratings that form the clusters, as given. `model` has their tails compressed."""
    held: Triples
    tails: Tails
    baseline: Baseline
    model: TasteModel
    method: str

    @classmethod
    def of(cls, ratings: Ratings, method: str, min_ratings: int | None, seed: int) -> Study | None:
        """None if the ratings are too few to cluster and check."""
        is_held = is_held_out(ratings)
        train, held = (ratings.timed_triples.select(keep) for keep in (~is_held, is_held))
        if (participants := _participants(train, held, min_ratings)) is None:
            return None
        tails = Tails.of(train)
        cells = tails.compressed(train)
        baseline, residuals = fit_baseline(cells)
        model = TasteModel(ratings, cells, residuals, participants, seed)
        return cls(train, held, tails, baseline, model, method)

    @property
    def deviation(self) -> float:
        """Of the ratings; 1 if they are all the same, as it is divided by."""
        return float(self.model.cells.values.std()) if self.tails.low < self.tails.high else 1

    @property
    def modelled_ids(self) -> Ids:
        return Ids(self.model.log.item_ids.texts[self.model.participants.modelled_items])

    def cluster(self, requested: Requested, previous: Labels | None) -> Clustering:
        """The main map's clusters, in reading order."""
        model, requested = self.model, self._feasible(requested)
        rng = np.random.default_rng(model.seed)
        start = None if previous is None else model.tastes.completed(model.core_of(previous))
        core = Selection(model.tastes, requested, self._information(), rng).best(start)
        if self.method == "deepcc":
            core = model.deepcc(core.shape)
        clustering = model.place(core, keep_labels=self.method == "deepcc")
        shape = clustering.labels.shape
        for noun, asked, n_kept in zip(("user", "item"), requested, shape, strict=True):
            if asked and n_kept < asked and model.tastes.variance > 0:
                warn(f"Only {n_kept} of the {asked} {noun} clusters had enough members to keep.")
        return clustering.reordered(*reading_order(clustering.labels, clustering.pattern))

    def trust(self, clustering: Clustering, held: Triples, lift: Lift) -> Trust:
        """`held` are the held-out ratings that may be published, and `lift` is theirs."""
        model, labels, scored = self.model, clustering.labels, scored_sample(held)
        repeats = [half.recluster(self.method, labels.shape) for half in model.halves()]
        factors = model.users.means[scored.rows], model.items[scored.columns]
        tastes: dict[str, Floats | float] = {
            "levels": 0,
            "clusters": clustering.pattern.take(labels.blocks(scored)),
            "factors": np.einsum("nt,nt->n", *factors),
        }
        predictions = {name: self.baseline.expected(scored, own) for name, own in tastes.items()}
        return Trust(
            z_score=lift.z_score(clustering.pattern),
            spread=lift.spread / self.deviation,
            errors=held_out_errors(model.ratings, model.log, scored, predictions),
            users=Stability.of(labels.users, [repeat.users for repeat in repeats]),
            items=Stability.of(labels.items, [repeat.items for repeat in repeats]),
        )

    def parameters(self, clustering: Clustering, lift: Estimate) -> Parameters:
        """What a saved segmentation keeps."""
        labels, modelled = clustering.labels, np.flatnonzero(self.model.participants.modelled_items)
        return Parameters(
            tails=self.tails,
            baseline=self.baseline.of_items.take(modelled),
            factors=self.model.item_factors,
            regions=clustering.regions,
            user_sizes=rounded(labels.sizes[0]).astype(float),
            item_sizes=labels.sizes[1].astype(float),
            item_clusters=labels.items[modelled],
            lifts=np.where(lift.thin, 0, lift.value),
            margins=np.where(lift.thin, 0, lift.high - lift.value),
        )

    def _information(self) -> float:
        """The summed precision to be expected of the core's held-out ratings."""
        cells = self.model.residuals.cells
        in_core = _in_core(cells, self.model.participants)
        precision = cells.measure[in_core].sum() * self.model.item_factors.precision
        return float(precision * HELD_OUT_SHARE / (1 - HELD_OUT_SHARE))

    def _feasible(self, requested: Requested) -> Requested:
        participants = self.model.participants
        n_users, n_items = int(participants.core_users.sum()), int(participants.core_items.sum())
        return (
            _at_most(requested[0], n_users // FEWEST_PEOPLE, f"{n_users} users"),
            _at_most(requested[1], n_items, f"{n_items} items"),
        )


def _at_most(n_clusters: int | None, most: int, members: str) -> int | None:
    if n_clusters is None or n_clusters <= most:
        return n_clusters
    warn(f"Only {members} have enough ratings, too few for {n_clusters} clusters.")
    return most


def _participants(train: Triples, held: Triples, min_ratings: int | None) -> Participants | None:
    """None if they are too few to form two clusters a side, and to check them."""
    fewest, modelled = min_ratings or FEWEST_TO_FORM, is_enough(train.column_counts)
    seen = train.select(modelled[train.columns]).counts > 0
    users = seen & (train.counts + held.counts >= fewest)
    items = modelled & (train.column_counts + held.column_counts >= fewest)
    participants = Participants(users, seen & ~users & (min_ratings is None), items, modelled)
    n_checking = int(np.count_nonzero(held.select(_in_core(held, participants)).counts))
    is_viable = users.sum() >= 2 * FEWEST_PEOPLE and items.sum() >= 2 and is_enough(n_checking)
    return participants if is_viable else None


def _in_core(cells: Triples, participants: Participants) -> Bools:
    return participants.core_users[cells.rows] & participants.core_items[cells.columns]
