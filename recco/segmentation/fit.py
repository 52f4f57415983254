"""Cluster a rating log, check the clusters on ratings that they never saw, and describe them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import Seed, generator
from recco.compute.threads import single_threaded_blas
from recco.errors import check_choice, check_count, require
from recco.formats.paths import PathLike
from recco.progress import task
from recco.ratings import Ratings
from recco.segmentation import disclosure
from recco.segmentation.analysis import Analysis
from recco.segmentation.catalogue import Catalogue
from recco.segmentation.clustering import METHODS, Clustering
from recco.segmentation.columns import Column, columns_of
from recco.segmentation.continuity import Succession
from recco.segmentation.estimates import mean_ratings, shares_rated
from recco.segmentation.further import further_tastes
from recco.segmentation.holdout import HELD_OUT_SHARE
from recco.segmentation.labels import UNPLACED, Labels
from recco.segmentation.lift import Lift
from recco.segmentation.mosaic import bin_matrix
from recco.segmentation.names import Numbering
from recco.segmentation.overview import Overview
from recco.segmentation.profiles import Profile, Profiler
from recco.segmentation.saved import Roster, SavedSegments
from recco.segmentation.selection import Requested
from recco.segmentation.study import Study
from recco.segmentation.timeline import Timeline
from recco.segmentation.titles import titles_and_columns
from recco.serving.pairs import as_ratings

MAX_CLUSTERS = 30
"""On a side. The covariance of the lifts has a row and a column for each block."""


def analyse(
    ratings: Ratings | Any,
    titles: pd.DataFrame | PathLike | None,
    requested: Requested,
    method: str,
    min_ratings: int | None,
    previous: SavedSegments | None,
    random_state: Seed,
) -> Analysis:
    """The statistics of `recco.segment`, which describes the parameters."""
    for noun, count in zip(("user", "item"), requested, strict=True):
        if count is not None:
            check_count(f"The number of {noun} clusters", count, 1, MAX_CLUSTERS)
    check_choice("The method", method, METHODS)
    if method == "deepcc":
        require("torch", "deep")
    min_ratings = None if min_ratings is None else check_count("min_ratings", min_ratings)
    seed = int(generator(random_state).integers(2**31))
    ratings = as_ratings(ratings)
    names, item_columns = titles_and_columns(ratings, titles)

    def totals(labels: Labels) -> Analysis:
        cells = disclosure.countable(ratings.timed_triples, labels)
        overview = Overview.of(cells, labels, ratings)
        catalogue = Catalogue.of(cells, labels, names)
        timeline = Timeline.of(cells, labels, ratings.has_dates)
        return Analysis(ratings, method, min_ratings, labels, overview, catalogue, timeline)

    with single_threaded_blas(), task("Finding and checking clusters", 3) as advance:
        if (study := Study.of(ratings, method, min_ratings, seed)) is None:
            return totals(Labels(*(np.full(length, UNPLACED) for length in ratings.shape)))
        advance()
        if previous is None:
            succession, clustering = None, study.cluster(requested, None)
            numbering = [Numbering.fresh(size) for size in clustering.labels.shape]
        else:
            succession = Succession(previous, study.model, study.train)
            clustering, *numbering = succession.number(study.cluster(requested, succession.labels))
        advance()
        result = _measured(totals(clustering.labels), study, clustering, item_columns, numbering)
        advance()
    if succession is None:
        return result
    profiles = result.user_profiles, result.item_profiles
    return replace(result, since_previous=succession.changes(result.labels, result.lift, *profiles))


def _measured(
    totals: Analysis,
    study: Study,
    clustering: Clustering,
    item_columns: list[Column],
    numbering: list[Numbering],
) -> Analysis:
    """Add to the log's `totals` all that the held-out ratings tell."""
    ratings, labels, baseline = totals.ratings, totals.labels, study.baseline
    publishable = disclosure.publishable_blocks(labels, study.train, study.held)
    as_given = disclosure.within_blocks(study.held, labels, publishable)
    held = study.tails.compressed(as_given)
    residuals = baseline.residuals(held)
    measured = Lift(residuals, labels, baseline)
    lift, trust = measured.estimate, study.trust(clustering, held, measured)
    # Without a pattern overall, one interval in twenty still misses 0: none of those counts.
    clear = lift.clear(study.deviation) & trust.reliable

    user_columns = columns_of(ratings.user_attributes, ratings.user_ids)
    train = baseline.residuals(study.model.cells)
    profiler = Profiler(
        totals.catalogue, user_columns, item_columns, ratings.triples.counts, train, residuals
    )
    users, items = profiler.describe(labels, np.where(clear, lift.value, 0), *numbering)
    user_roster, item_roster = _roster(numbering[0], users), _roster(numbering[1], items)
    names = [*user_roster.names, *item_roster.names]
    further = further_tastes(study, labels, held, profiler, names) if trust.reliable else []
    parameters = study.parameters(clustering, lift)
    return replace(
        totals,
        confidence=clustering.confidence,
        deviation=study.deviation,
        has_long_tails=study.tails.are_long,
        lift=lift,
        clear=clear,
        mean=mean_ratings(as_given, labels, totals.overview.low, totals.overview.high),
        share_rated=shares_rated(lift.count, labels, HELD_OUT_SHARE),
        user_profiles=users,
        item_profiles=items,
        trust=trust,
        mosaic=bin_matrix(as_given, residuals.values, labels, baseline.covariates),
        further_tastes=further,
        saved=SavedSegments(
            study.modelled_ids, parameters, user_roster, item_roster, trust.reliable
        ),
    )


def _roster(numbering: Numbering, profiles: Sequence[Profile]) -> Roster:
    names = [profile.name for profile in profiles]
    return Roster(numbering.numbers, names, numbering.next_number)
