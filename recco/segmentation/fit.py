"""Cluster a rating log, and check the clusters on ratings that they never saw."""

from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import Bools, Seed, generator
from recco.compute.threads import single_threaded_blas
from recco.compute.triples import Triples
from recco.errors import check_choice, check_count, require, warn
from recco.io.sources import PathLike
from recco.progress import task
from recco.ratings import Ratings
from recco.segmentation.analysis import Analysis
from recco.segmentation.catalogue import Catalogue, titles_in_order
from recco.segmentation.estimates import Lift, mean_ratings, shares_rated, within
from recco.segmentation.grouping import METHODS, Given, Sample, choose_sizes
from recco.segmentation.labels import UNPLACED, Labels
from recco.segmentation.levels import Levels, fit_levels
from recco.segmentation.mosaic import bin_matrix
from recco.segmentation.ordering import in_reading_order
from recco.segmentation.profiles import describe_items, describe_users
from recco.segmentation.trust import Stability, Trust, held_out_errors

HELD_OUT = 0.2
SPLIT_SEED = 0
"""The user's seed has no say in what is held out, so nobody can fish for a lucky set."""
MAX_CLUSTERS = 30


def analyse(
    ratings: Ratings | Any,
    titles: pd.DataFrame | PathLike | None,
    n_user_clusters: int | None,
    n_item_clusters: int | None,
    method: str,
    min_ratings: int,
    random_state: Seed,
) -> Analysis:
    given = (
        _check_size("The number of user clusters", n_user_clusters),
        _check_size("The number of item clusters", n_item_clusters),
    )
    check_choice("The method", method, METHODS)
    if method == "deepcc":
        require("torch", "deep")
    min_ratings = check_count("min_ratings", min_ratings)
    ratings = ratings if isinstance(ratings, Ratings) else Ratings.from_frame(ratings)
    titles = titles_in_order(titles, ratings.item_ids)

    cells = ratings.triples
    found, held = hold_out(cells)
    placeable = _placeable(cells, found, held, min_ratings)
    with single_threaded_blas():
        levels = fit_levels(found)
        if placeable[0].any():
            sample = Sample(ratings, found, placeable, int(generator(random_state).integers(2**31)))
            labels, trust = _cluster(sample, held, levels, method, _feasible(given, placeable))
        else:
            labels, trust = Labels(*(np.full(length, UNPLACED) for length in cells.shape)), None

    lift = Lift(held, labels, levels).estimate
    residuals = levels.residuals(found), levels.residuals(held)
    catalogue = Catalogue.of(cells, labels, titles)
    item_profiles = describe_items(catalogue, labels, residuals[0])
    # Without a pattern overall, one interval in twenty still misses 0: none of those counts.
    clear = lift.clear(float(cells.values.std())) & (trust is not None and trust.reliable)
    clear_lifts = np.where(clear, lift.value, 0)
    return Analysis(
        ratings=ratings,
        method=method,
        min_ratings=min_ratings,
        labels=labels,
        lift=lift,
        clear=clear,
        mean=within(mean_ratings(cells, labels), ratings.scale.low, ratings.scale.high),
        held_out_mean=mean_ratings(held, labels),
        share_rated=shares_rated(cells, labels),
        catalogue=catalogue,
        user_profiles=describe_users(
            catalogue, labels, cells.counts, residuals, clear_lifts, item_profiles
        ),
        item_profiles=item_profiles,
        trust=trust,
        mosaic=bin_matrix(cells, residuals[1], labels, levels) if trust else None,
    )


def _cluster(
    sample: Sample, held: Triples, levels: Levels, method: str, given: Given
) -> tuple[Labels, Trust]:
    halves, values = sample.halves(), sample.log.values
    with task("Finding and checking clusters", 4) as advance:
        sizes = choose_sizes(halves, [levels.residuals(half.cells) for half in halves], given)
        advance()
        labels, model = sample.cluster(method, sizes)
        labels = in_reading_order(labels, Lift(sample.cells, labels, levels).table)
        advance()
        repeats = [half.cluster(method, sizes)[0] for half in halves]
        advance()
        pattern, lift = Lift(sample.cells, labels, levels).table, Lift(held, labels, levels)
        models = {name: sample.fit(name) for name in ("bias", "pearson")}
        models["layered" if method == "bregman" else method] = model
        errors = held_out_errors(sample.log, held, labels, levels, pattern, models)
        advance()
    return labels, Trust(
        agreement=lift.agreement(pattern),
        spread=lift.spread / float(values.std()) if np.ptp(values) else 0,
        errors=errors,
        users=Stability.of(labels.users, [repeat.users for repeat in repeats]),
        items=Stability.of(labels.items, [repeat.items for repeat in repeats]),
    )


def _check_size(name: str, size: int | None) -> int | None:
    return None if size is None else check_count(name, size, 1, MAX_CLUSTERS)


def hold_out(cells: Triples) -> tuple[Triples, Triples]:
    """The ratings that form the clusters, and those held out."""
    held = np.random.default_rng(SPLIT_SEED).permutation(len(cells)) < int(HELD_OUT * len(cells))
    return cells.select(~held), cells.select(held)


def _placeable(
    cells: Triples, found: Triples, held: Triples, min_ratings: int
) -> tuple[Bools, Bools]:
    """Who has enough ratings; nobody, if what they leave is too little to cluster and check."""
    users = (cells.counts >= min_ratings) & (found.counts > 0)
    items = (cells.column_counts >= min_ratings) & (found.column_counts > 0)
    checkable = (users[held.rows] & items[held.columns]).any()
    enough = checkable and min(users.sum(), items.sum()) >= 2
    return users & enough, items & enough


def _feasible(given: Given, placeable: tuple[Bools, Bools]) -> Given:
    sizes = list(given)
    for axis, (size, keep, noun) in enumerate(zip(given, placeable, ("user", "item"), strict=True)):
        if size and size > (most := int(keep.sum())):
            warn(f"Only {most} {noun}s have enough ratings, too few for {size} clusters.")
            sizes[axis] = most
    return sizes[0], sizes[1]
