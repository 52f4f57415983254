"""What in a log comes from so few people that the shareable file must not show it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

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
        cells = ratings.triples
        items = cells.column_counts < MIN_RATERS
        features = np.zeros(0, bool)
        if covariates is not None:
            features = _rare_features(cells, items, covariates)
        return cls(items, features, _shareable_scale(ratings))

    @classmethod
    def of_counts(cls, counts: Ints, scale: Scale) -> Rarity:
        """For a log that is not at hand, given the number of raters of each item."""
        shown = scale if _is_even(scale) else Scale(*_rounded_bounds(scale))
        return cls(counts < MIN_RATERS, np.zeros(0, bool), shown)


def _rare_features(cells: Triples, rare_items: Bools, covariates: Covariates) -> Bools:
    """A feature is common if a common item has it, or if its rare items have raters enough."""
    has = (covariates.matrix != 0).astype(np.float32)
    rare = has.T @ (~rare_items).astype(np.float32) == 0
    of_rare = cells.select(rare_items[cells.columns])
    raters = of_rare.to_csr(np.ones(len(of_rare), np.float32)) @ has[:, rare]
    rare[rare] = np.bincount(raters.indices, minlength=raters.shape[1]) < MIN_RATERS
    return rare


def _shareable_scale(ratings: Ratings) -> Scale:
    """An inferred scale is made of ratings: its two ends, and each of its levels.

    Ends that few people gave are rounded outwards, and such levels are spread evenly between their
    neighbours. The number of levels stays, since an ordinal model has a category for each.
    """
    scale, declared = ratings.scale, ratings.declared_scale
    if _is_even(scale) or (declared is not None and declared.levels is not None):
        return scale
    marks = np.array(scale.levels or (scale.low, scale.high))
    shown = _are_common(marks, ratings)
    low, high = _rounded_bounds(scale) if declared is None else (scale.low, scale.high)
    marks[[0, -1]] = np.where(shown[[0, -1]], marks[[0, -1]], (low, high))
    shown[[0, -1]] = True
    marks = np.interp(np.arange(len(marks)), np.flatnonzero(shown), marks[shown])
    if declared is None:
        low, high = float(marks[0]), float(marks[-1])
    return Scale(low, high, None if scale.levels is None else tuple(marks))


def _are_common(marks: Floats, ratings: Ratings) -> Bools:
    """Which of some values were given by at least MIN_RATERS people."""
    common = np.zeros(len(marks), bool)
    for rows in (slice(None, None, len(ratings) // SAMPLE_SIZE + 1), slice(None)):
        if common.all():
            break
        in_doubt = np.isin(ratings.values[rows], marks[~common])
        values, users = ratings.values[rows][in_doubt], ratings.users[rows][in_doubt]
        pairs = np.unique(users.astype(np.int64) * len(marks) + np.searchsorted(marks, values))
        common |= np.bincount(pairs % len(marks), minlength=len(marks)) >= MIN_RATERS
    return common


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
