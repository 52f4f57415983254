"""Cluster a rating log, and check the clusters on ratings that they never saw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import Bools, Floats, Seed, generator
from recco.compute.threads import single_threaded_blas
from recco.compute.triples import Triples
from recco.errors import check_choice, check_count, require, warn
from recco.io.sources import PathLike
from recco.progress import Advance, task
from recco.ratings import Ids, Ratings
from recco.segmentation import disclosure
from recco.segmentation.analysis import Analysis, Overview
from recco.segmentation.baseline import Baseline, fit_baseline
from recco.segmentation.catalogue import Catalogue, describe_catalogue
from recco.segmentation.clustering import METHODS, Clustering, Membership, Sample
from recco.segmentation.continuity import Succession
from recco.segmentation.estimates import Estimate, Lift, mean_ratings, shares_rated
from recco.segmentation.further import FurtherTaste, Split, independent_splits
from recco.segmentation.holdout import HELD_OUT, held_out
from recco.segmentation.labels import UNPLACED, Labels
from recco.segmentation.mosaic import bin_matrix
from recco.segmentation.names import Numbering
from recco.segmentation.ordering import reading_order
from recco.segmentation.profiles import ItemProfile, UserProfile, describe_items, describe_users
from recco.segmentation.saved import Parameters, Roster, SavedSegments
from recco.segmentation.selection import Given, Selection
from recco.segmentation.tails import Tails
from recco.segmentation.timeline import Timeline
from recco.segmentation.traits import Column, columns_of
from recco.segmentation.trust import Stability, Trust, held_out_errors, scored_sample

MAX_CLUSTERS = 30
FEWEST_TO_FORM = 10
"""The ratings that a user or an item needs to have a say in the clusters, unless told."""


def analyse(
    ratings: Ratings | Any,
    titles: pd.DataFrame | PathLike | None,
    counts: Given,
    method: str,
    min_ratings: int | None,
    previous: SavedSegments | None,
    random_state: Seed,
) -> Analysis:
    """The statistics of `recco.segment`, which describes the parameters."""
    for noun, count in zip(("user", "item"), counts, strict=True):
        if count is not None:
            check_count(f"The number of {noun} clusters", count, 1, MAX_CLUSTERS)
    check_choice("The method", method, METHODS)
    if method == "deepcc":
        require("torch", "deep")
    min_ratings = None if min_ratings is None else check_count("min_ratings", min_ratings)
    seed = int(generator(random_state).integers(2**31))
    ratings = ratings if isinstance(ratings, Ratings) else Ratings.from_frame(ratings)
    names, item_columns = describe_catalogue(ratings, titles)

    cells, is_held = ratings.timed_triples, held_out(ratings)
    members = _membership(cells, is_held, min_ratings)
    if members is None:
        labels = Labels(*(np.full(length, UNPLACED) for length in cells.shape))
        countable = disclosure.countable(cells, labels)
        overview = Overview.of(countable, labels, ratings)
        catalogue = Catalogue.of(countable, labels, names)
        return Analysis(ratings, method, min_ratings, labels, overview, catalogue)

    columns = columns_of(ratings.user_attributes, ratings.user_ids), item_columns
    with single_threaded_blas(), task("Finding and checking clusters", 5) as advance:
        study = _Study.of(ratings, is_held, members, seed)
        advance()
        succession = None if previous is None else Succession(previous, study.sample, study.raw[0])
        clustering = _cluster(study.sample, method, _feasible(counts, members), succession)
        advance()
        return _analysis(
            study, clustering, method, min_ratings, succession, names, columns, advance
        )


@dataclass(frozen=True, eq=False)
class _Study:
    """A log cut in two, with the baseline and the tastes of the larger part."""

    raw: tuple[Triples, Triples]
    """The ratings that form the clusters, and those held out, as they were given."""
    tails: Tails
    held: Triples
    """With the tails drawn in, as are the sample's."""
    sample: Sample
    baseline: Baseline

    @classmethod
    def of(cls, ratings: Ratings, is_held: Bools, members: Membership, seed: int) -> _Study:
        found, held = (ratings.timed_triples.select(keep) for keep in (~is_held, is_held))
        tails = Tails.of(found)
        baseline, residuals = fit_baseline(cells := tails.drawn_in(found))
        sample = Sample(ratings, cells, residuals, members, seed)
        return cls((found, held), tails, tails.drawn_in(held), sample, baseline)

    @property
    def deviation(self) -> float:
        """Of the ratings; 1 if they are all the same, as it is divided by."""
        return float(self.sample.cells.values.std()) if self.tails.low < self.tails.high else 1


def _membership(cells: Triples, is_held: Bools, min_ratings: int | None) -> Membership | None:
    """Who has enough ratings; None if what they leave is too little to cluster and check."""
    found, held, fewest = (
        cells.select(~is_held),
        cells.select(is_held),
        min_ratings or FEWEST_TO_FORM,
    )
    modelled = disclosure.is_enough(found.column_counts)
    items = modelled & (cells.column_counts >= fewest)
    seen = found.select(modelled[found.columns]).counts > 0
    users = seen & (cells.counts >= fewest)
    checking = held.select(users[held.rows] & items[held.columns]).counts > 0
    if users.sum() < 2 * disclosure.FEWEST_PEOPLE or items.sum() < 2:
        return None
    light = seen & ~users & (min_ratings is None)
    return (
        Membership(users, light, items, modelled) if disclosure.is_enough(checking.sum()) else None
    )


def _feasible(counts: Given, members: Membership) -> Given:
    sizes, n_users, n_items = list(counts), members.core_users.sum(), members.core_items.sum()
    limits = ("user", n_users, n_users // disclosure.FEWEST_PEOPLE), ("item", n_items, n_items)
    for axis, (size, (noun, n_placed, most)) in enumerate(zip(counts, limits, strict=True)):
        if size and size > most:
            warn(f"Only {n_placed} {noun}s have enough ratings, too few for {size} clusters.")
            sizes[axis] = int(most)
    return sizes[0], sizes[1]


def _cluster(
    sample: Sample, method: str, counts: Given, succession: Succession | None
) -> Clustering:
    tastes, cells = sample.tastes, sample.residuals.cells
    placed = sample.members.core_users[cells.rows] & sample.members.core_items[cells.columns]
    information = (
        sample.item_factors.precision * cells.measure[placed].sum() * HELD_OUT / (1 - HELD_OUT)
    )
    selection = Selection(tastes, counts, float(information), np.random.default_rng(sample.seed))
    start = None if succession is None else tastes.completed(sample.core_of(succession.labels))
    core = selection.best(start)
    if method == "deepcc":
        core = sample.deepcc(core.shape)
    clustering = sample.place(core, keep_labels=method == "deepcc")
    for noun, asked, found in zip(("user", "item"), counts, clustering.labels.shape, strict=True):
        if asked and found < asked and tastes.variance > 0:
            warn(f"Only {found} of the {asked} {noun} clusters had enough members to keep.")
    return clustering.reordered(*reading_order(clustering.labels, clustering.pattern))


def _analysis(
    study: _Study,
    clustering: Clustering,
    method: str,
    min_ratings: int | None,
    succession: Succession | None,
    titles: list[str],
    columns: tuple[Sequence[Column], Sequence[Column]],
    advance: Advance,
) -> Analysis:
    sample, baseline, ratings = study.sample, study.baseline, study.sample.log
    numbering = [Numbering.fresh(size) for size in clustering.labels.shape]
    if succession is not None:
        clustering, *numbering = succession.number(clustering)
    labels = clustering.labels

    publishable = disclosure.publishable_blocks(labels, *study.raw)
    held, raw_held = (
        disclosure.within_blocks(cells, labels, publishable) for cells in (study.held, study.raw[1])
    )
    residuals = baseline.residuals(sample.cells), baseline.residuals(held)
    lift = Lift(residuals[1], labels, baseline)
    trust = _trust(study, clustering, method, held, lift, advance)
    # Without a pattern overall, one interval in twenty still misses 0: none of those counts.
    clear = lift.estimate.clear(study.deviation) & trust.reliable

    countable = disclosure.countable(ratings.timed_triples, labels)
    overview, catalogue = (
        Overview.of(countable, labels, ratings),
        Catalogue.of(countable, labels, titles),
    )

    def describe(
        split: Split, numbering: Sequence[Numbering]
    ) -> tuple[list[UserProfile], list[ItemProfile]]:
        items = describe_items(catalogue, columns[1], split.labels, residuals[0], numbering[1])
        lifts = np.where(split.clear, split.lift.value, 0)
        return describe_users(
            catalogue, columns[0], split.labels, residuals, lifts, items, numbering[0]
        ), items

    users, items = describe(Split(labels, lift.estimate, clear, trust), numbering)
    splits = independent_splits(sample, labels, held, baseline, study.deviation)
    further = [
        FurtherTaste(*vars(split).values(), number, *describe(split, [Numbering.fresh(2)] * 2))
        for number, split in enumerate(splits if trust.reliable else (), 2)
    ]
    advance()
    return Analysis(
        ratings,
        method,
        min_ratings,
        labels,
        overview,
        catalogue,
        confidence=clustering.confidence,
        deviation=study.deviation,
        has_long_tails=study.tails.are_long,
        lift=lift.estimate,
        clear=clear,
        mean=mean_ratings(raw_held, labels, ratings.scale.low, ratings.scale.high),
        share_rated=shares_rated(lift.estimate.count, labels, HELD_OUT),
        user_profiles=users,
        item_profiles=items,
        trust=trust,
        mosaic=bin_matrix(raw_held, residuals[1].values, labels, baseline.covariates),
        further_tastes=further,
        timeline=Timeline.of(countable, labels, ratings.has_dates),
        succession=succession and succession.changes(labels, lift.estimate, users, items),
        saved=_to_save(study, clustering, lift.estimate, trust, (users, items), succession),
    )


def _trust(
    study: _Study, clustering: Clustering, method: str, held: Triples, lift: Lift, advance: Advance
) -> Trust:
    sample, baseline, labels = study.sample, study.baseline, clustering.labels
    repeats = []
    for half in sample.halves():
        repeats.append(half.repeat(method, labels.shape))
        advance()
    scored = scored_sample(held)
    tastes: dict[str, Floats | float] = {
        "levels": 0,
        "clusters": clustering.pattern.take(labels.blocks(scored)),
        "factors": np.einsum(
            "nt,nt->n", sample.users.means[scored.rows], sample.items[scored.columns]
        ),
    }
    predictions = {name: baseline.expected(scored, added) for name, added in tastes.items()}
    return Trust(
        agreement=lift.agreement(clustering.pattern),
        spread=lift.spread / study.deviation,
        errors=held_out_errors(sample.ratings, sample.log, scored, predictions),
        users=Stability.of(labels.users, [repeat.users for repeat in repeats]),
        items=Stability.of(labels.items, [repeat.items for repeat in repeats]),
    )


def _to_save(
    study: _Study,
    clustering: Clustering,
    lift: Estimate,
    trust: Trust,
    profiles: tuple[Sequence[UserProfile], Sequence[ItemProfile]],
    succession: Succession | None,
) -> SavedSegments:
    sample, labels = study.sample, clustering.labels
    modelled = np.flatnonzero(sample.members.modelled_items)
    parameters = Parameters(
        tails=study.tails,
        baseline=study.baseline.of_items.take(modelled),
        factors=sample.item_factors,
        regions=clustering.regions,
        user_sizes=disclosure.rounded(labels.sizes[0]).astype(float),
        item_sizes=labels.sizes[1].astype(float),
        item_clusters=labels.items[modelled],
        lifts=np.where(lift.thin, 0, lift.value),
        margins=np.where(lift.thin, 0, lift.high - lift.value),
    )
    unused = [roster.next_number for roster in succession.rosters] if succession else [1, 1]
    users, items = (
        Roster(
            [of.number for of in side], [of.name for of in side], max(side[-1].number + 1, least)
        )
        for side, least in zip(profiles, unused, strict=True)
    )
    ids = Ids(sample.log.item_ids.texts[modelled])
    return SavedSegments(ids, parameters, users, items, trust.reliable)
