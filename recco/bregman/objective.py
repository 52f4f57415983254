"""The objective of a fit, and the sums through which the solver sees it.

    objective = sum w d(z, x) + penalty = information + factor * (loss + sum ridge / 2 * term^2)

`information` is the Bregman information: the objective when every cell is given the overall mean.
A *loss* is counted from there, in units in which its slope along the link is w (x - z).
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from recco.bregman.divergences import Divergence, IDivergence, Squared
from recco.bregman.schemes import Scheme
from recco.compute.arrays import Floats

VANISHING_SHRINKAGE = 1e-10
"""Stands for 0, in cells of average weight. It settles what the data leave open or unbounded."""


class Shrinkage(NamedTuple):
    """How many cells at the overall mean are added to the evidence for each kind of term."""

    effects: tuple[float, ...]
    """One for each axis."""
    blocks: float
    """Also for the details of scheme 4: every term that depends on a cluster."""

    @property
    def is_positive(self) -> bool:
        return max(*self.effects, self.blocks) > 0


class Summary(NamedTuple):
    """The count, the total weight and the range of the observed cells."""

    n_cells: int
    weight: float
    total: float
    """The weighted sum of the values."""
    smallest: float
    largest: float

    @classmethod
    def of(cls, parts: Iterable[Summary]) -> Summary:
        nothing = cls(0, 0.0, 0.0, math.inf, -math.inf)
        counts, weights, totals, smallest, largest = zip(nothing, *parts, strict=True)
        return cls(sum(counts), sum(weights), sum(totals), min(smallest), max(largest))

    def centre(self, divergence: Divergence) -> float:
        """The weighted mean, kept off the edges of the domain, where the link is infinite."""
        mean = min(max(self.total / self.weight, self.smallest), self.largest)
        inwards = int(mean == divergence.low) - int(mean == divergence.high)
        return mean + 1e-12 * max(abs(mean), 1) * inwards


class Sums(NamedTuple):
    """A loss, with its first and second derivatives along the link."""

    loss: Floats
    slope: Floats
    curvature: Floats

    def over(self, axes: tuple[int, ...]) -> Sums:
        return Sums(*(table.sum(axes, keepdims=True) for table in self)) if axes else self


class BareSums(NamedTuple):
    """The `Sums` of a table whose terms are all 0. If a problem `pools`, they give all others."""

    loss: Floats
    """One value for each row of the table."""
    slope: Floats
    curvature: Floats


def added(parts: Iterable[Iterable[Floats]]) -> list[Any]:
    """Add up tuples of tables, such as the `Sums` of several parts of the data."""
    return [sum(tables) for tables in zip(*parts, strict=True)]


def is_compiled(divergence: Divergence) -> bool:
    """Whether the kernels know the best shift of a term: a sum, or a ratio."""
    return type(divergence) in (Squared, IDivergence)


def pools(divergence: Divergence, scheme: Scheme) -> bool:
    """Whether the cells that share a term act on it as one cell would."""
    return is_compiled(divergence) or not scheme.has_effects


@dataclass(frozen=True, eq=False)
class Problem:
    """What is minimised, and the facts about the data that stay fixed during a fit."""

    divergence: Divergence
    scheme: Scheme
    shrinkage: Shrinkage
    summary: Summary
    information: float

    @cached_property
    def centre(self) -> Floats:
        return np.asarray(self.summary.centre(self.divergence))

    @cached_property
    def level(self) -> Floats:
        return self.divergence.link(self.centre)

    @cached_property
    def variance(self) -> float:
        return float(self.divergence.variance(self.level))

    @cached_property
    def least_ridge(self) -> float:
        return VANISHING_SHRINKAGE * self.summary.weight / self.summary.n_cells * self.variance

    @cached_property
    def block_ridge(self) -> float:
        return self._ridge(self.shrinkage.blocks)

    @cached_property
    def effect_ridges(self) -> tuple[float, ...]:
        return tuple(map(self._ridge, self.shrinkage.effects))

    def _ridge(self, shrinkage: float) -> float:
        """The curvature that `shrinkage` cells at the overall mean would have."""
        return max(shrinkage * self.variance, self.least_ridge)

    @cached_property
    def unit(self) -> float:
        """The spread of the data along the link; 1 where they have none."""
        loss = self.information / self.divergence.factor / self.summary.weight
        return math.sqrt(2 * loss / self.variance) or 1.0

    @property
    def rounding(self) -> float:
        """Losses closer than this cannot be told apart."""
        return 1e-14 * self.information

    @property
    def is_multiplicative(self) -> bool:
        return type(self.divergence) is IDivergence

    @property
    def is_compiled(self) -> bool:
        return is_compiled(self.divergence)

    @property
    def pools(self) -> bool:
        return pools(self.divergence, self.scheme)

    def means(self, terms: Floats) -> Floats:
        """The values of cells with these `terms`.

        On a missing cell the link can leave its domain; the answer is then the extreme of the data.
        """
        links = self.level + terms
        lowest, highest = self.divergence.link_bounds
        with np.errstate(all="ignore"):
            means = self.divergence.mean(links)
        means[links <= lowest] = self.summary.smallest
        means[links >= highest] = self.summary.largest
        return means

    def cell_sums(self, terms: Floats, values: Floats | float) -> Sums:
        """The `Sums` of cells of weight 1 whose links are `level + terms`."""
        links = self.level + terms
        lowest, highest = self.divergence.link_bounds
        if lowest > -np.inf or highest < np.inf:
            outside = (links <= lowest) | (links >= highest)
            if outside.any():
                inside = self.cell_sums(np.where(outside, 0, terms), values)
                return inside._replace(loss=np.where(outside, np.inf, inside.loss))
        means = self.divergence.mean(links)
        gaps = means - values
        loss = terms * gaps - self.divergence(means, self.centre) / self.divergence.factor
        return Sums(loss, gaps, self.divergence.variance(links))

    def pooled_sums(self, bare: BareSums, terms: Floats) -> Sums:
        """The `Sums` of a table that holds `terms`, without another look at the cells."""
        weights = bare.curvature / self.variance
        bend = self.cell_sums(terms, self.centre)
        loss = bare.slope * terms + weights * np.where(weights > 0, bend.loss, 0)
        loss[:, 0] += bare.loss
        return Sums(loss, bare.slope + weights * bend.slope, weights * bend.curvature)
