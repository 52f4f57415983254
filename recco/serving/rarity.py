"""What in a log comes from so few people that the shareable file must not show it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import numpy as np
from scipy import sparse

from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.covariates import Covariates
from recco.compute.triples import Triples
from recco.ratings import Ratings, Scale

MIN_RATERS = 5
"""The shareable file holds nothing learnt from fewer people: the usual floor for a table's cell."""

SAMPLE_SIZE = 100_000
"""Ratings in which to look first for raters of each level, which spares a pass over a large log."""
MIN_ROUND_STEPS = 4
"""A rounded scale spans at least this many steps, so that each end moves by under a quarter."""

Total = Callable[[Callable[[Triples], Ints]], Ints]
"""Makes a count in each shard of a log, and adds them up."""


@dataclass(frozen=True, eq=False)
class Rarity:
    """Counted when parameters are learnt, since later ratings do not dilute what those hold."""

    items: Bools
    """The items whose parameters come from fewer than MIN_RATERS people."""
    item_features: Bools
    """Likewise the columns of the items' covariates. Empty if the model uses none."""
    scale: Scale
    """The model's scale, changed so that it shows no single rating."""

    @classmethod
    def of(cls, ratings: Ratings, covariates: Covariates | None = None) -> Rarity:
        cells, scale, declared = ratings.triples, ratings.scale, ratings.declared_scale
        return cls.counted(lambda count: count(cells), scale, declared, covariates)

    @classmethod
    def counted(
        cls, total: Total, scale: Scale, declared: Scale | None, covariates: Covariates | None
    ) -> Rarity:
        """For a log that may lie in shards. They share no user, so their raters add up."""
        items = total(attrgetter("column_counts")) < MIN_RATERS
        features = np.zeros(0, bool)
        if covariates is not None:
            features = _rare_features(total, items, covariates)
        return cls(items, features, _shareable_scale(total, scale, declared))

    @classmethod
    def of_counts(cls, counts: Ints, scale: Scale) -> Rarity:
        """For a log that is not at hand, given the number of raters of each item."""
        shown = scale if _is_even(scale) else Scale(*_rounded_bounds(scale))
        return cls(counts < MIN_RATERS, np.zeros(0, bool), shown)


def _rare_features(total: Total, rare_items: Bools, covariates: Covariates) -> Bools:
    """A feature is common if a common item has it, or if its rare items have raters enough."""
    has = (covariates.matrix != 0).astype(np.float32)
    rare = has.T @ (~rare_items).astype(np.float32) == 0
    rare[rare] = total(partial(_raters_of_features, rare_items, has[:, rare])) < MIN_RATERS
    return rare


def _raters_of_features(items: Bools, has: sparse.csr_array, cells: Triples) -> Ints:
    """How many people rated any of `items` that has each feature."""
    own = cells.select(items[cells.columns])
    raters = own.to_csr(np.ones(len(own), np.float32)) @ has
    return np.bincount(raters.indices, minlength=raters.shape[1])


def _shareable_scale(total: Total, scale: Scale, declared: Scale | None) -> Scale:
    """An inferred scale is made of ratings: its two ends, and each of its levels.

    Ends that few people gave are rounded outwards, and such levels are spread evenly between their
    neighbours. The number of levels stays, since an ordinal model has a category for each.
    """
    if _is_even(scale) or (declared is not None and declared.levels is not None):
        return scale
    marks = np.array(scale.levels or (scale.low, scale.high))
    shown = total(partial(_raters_of_values, marks)) >= MIN_RATERS
    low, high = _rounded_bounds(scale) if declared is None else (scale.low, scale.high)
    marks[[0, -1]] = np.where(shown[[0, -1]], marks[[0, -1]], (low, high))
    shown[[0, -1]] = True
    marks = np.interp(np.arange(len(marks)), np.flatnonzero(shown), marks[shown])
    if declared is None:
        low, high = float(marks[0]), float(marks[-1])
    return Scale(low, high, None if scale.levels is None else tuple(marks))


def _raters_of_values(marks: Floats, cells: Triples) -> Ints:
    """How many people gave each of some values. Past MIN_RATERS, some may go uncounted."""
    raters = np.zeros(len(marks), np.int64)
    for step in (len(cells) // SAMPLE_SIZE + 1, 1):
        if not (in_doubt := raters < MIN_RATERS).any():
            break
        found = step * np.flatnonzero(np.isin(cells.values[::step], marks[in_doubt]))
        users = np.searchsorted(cells.starts, found, "right") - 1
        pairs = np.unique(users * len(marks) + np.searchsorted(marks, cells.values[found]))
        raters[in_doubt] = np.bincount(pairs % len(marks), minlength=len(marks))[in_doubt]
    return raters


def _is_even(scale: Scale) -> bool:
    """Whether the levels are steps of one size, as stars are, and so say nothing of anybody."""
    steps = np.diff(scale.levels or ())
    return len(steps) > 1 and np.allclose(steps, steps[0], rtol=1e-9, atol=0)


def _rounded_bounds(scale: Scale) -> tuple[float, float]:
    """The bounds moved outwards to a multiple of 1, 2 or 5 times a power of ten."""
    longest = (scale.high - scale.low) / MIN_ROUND_STEPS
    if longest < np.finfo(float).tiny:
        return scale.low, scale.high
    power = 10.0 ** math.floor(math.log10(longest))
    step = max((n * power for n in (2, 5) if n * power <= longest), default=power)
    low, high = math.floor(scale.low / step) * step, math.ceil(scale.high / step) * step
    return min(low, scale.low), max(high, scale.high)
