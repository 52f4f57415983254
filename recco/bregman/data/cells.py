"""How the fit sees its data. A new kind of data needs only `shape` and `entries`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from recco.bregman.divergences import Divergence
from recco.bregman.model import Axis, Model
from recco.bregman.objective import BareSums, Summary, Sums
from recco.compute.arrays import Floats, Ints

BATCH = 2**16
"""Cells that NumPy handles at a time, few enough for its temporaries to stay in cache."""


class Entries(NamedTuple):
    """Some observed cells."""

    indices: tuple[Ints, ...]
    """An array for each axis."""
    values: Floats
    weights: Floats | None
    """Positive; None when all are 1."""


class Refit(NamedTuple):
    """The outcome of a step along one axis."""

    own: Axis
    totals: BareSums | None
    """By block, as (clusters, groups), where the problem pools."""


class Cells(ABC):
    """The observed cells of an array with two or more axes.

    Every method but `entries` has a plain default, which a subclass may replace by a faster way.
    """

    shape: tuple[int, ...]

    @abstractmethod
    def entries(self) -> Iterator[Entries]:
        """Every observed cell, once, in batches that are not empty."""

    @property
    def local_shape(self) -> tuple[int, ...]:
        """The most indices of each axis that any one machine holds."""
        return self.shape

    def distribution(self) -> Iterator[tuple[Floats, Floats | None]]:
        """Batches of values and weights, in which cells of one value may be merged."""
        return ((values, weights) for _, values, weights in self.entries())

    def summary(self) -> Summary:
        return Summary.of(
            Summary(
                n_cells=len(values),
                weight=len(values) if weights is None else float(weights.sum()),
                total=_total(values, weights),
                smallest=float(values.min()),
                largest=float(values.max()),
            )
            for values, weights in self.distribution()
        )

    def information(self, divergence: Divergence, centre: float) -> float:
        """The Bregman information, sum w d(z, centre)."""
        return sum(
            _total(divergence(values, np.asarray(centre)), weights)
            for values, weights in self.distribution()
        )

    def sums(self, model: Model, axis: int) -> Sums:
        """The sums over the cells that each index of `axis` has in each group."""
        n_groups = model.blocks.size // model.blocks.shape[axis]
        tables = np.zeros((3, self.shape[axis] * n_groups))
        for indices, values, weights in self.entries():
            places = indices[axis].astype(np.intp) * n_groups + model.groups(indices, axis)
            by_cell = model.problem.cell_sums(model.terms(indices), values)
            for table, addends in zip(tables, by_cell, strict=True):
                np.add.at(table, places, addends if weights is None else weights * addends)
        return Sums(*tables.reshape(3, -1, n_groups))

    def bare_sums(self, model: Model, axis: int) -> BareSums:
        """The `sums` of `model.bare(axis)`: all that a problem that pools ever asks for.

        Outside scheme 4, only the total of the losses matters, not which index has which.
        """
        loss, slope, curvature = self.sums(model.bare(axis), axis)
        return BareSums(loss.sum(1), slope, curvature)

    def run(self, step: Callable[[Cells, Model, int], Refit], model: Model, axis: int) -> Refit:
        """Take a step that treats each index of `axis` on its own, wherever the cells are."""
        return step(self, model, axis)


class MatrixCells(Cells):
    """Cells with two axes, which can be sketched where they lie."""

    n_stored: int
    """The number of cells that a pass visits."""

    @abstractmethod
    def residual_products(
        self, guess: Guess, vectors: Floats, row_scales: Floats
    ) -> tuple[Floats, Floats]:
        """R V, and R' diag(row_scales) R V, where R holds w (z - guess) and V is `vectors`."""


class Guess(NamedTuple):
    """x[u, v] = rows[u] * columns[v] + shifts[v]: any additive or multiplicative model."""

    rows: Floats
    columns: Floats
    shifts: Floats


def _total(values: Floats, weights: Floats | None) -> float:
    return float((values if weights is None else weights * values).sum())
