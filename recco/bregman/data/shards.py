"""Cells that are split by row among machines, and stay there.

A row's step needs only its own cells, so it runs beside them, and its label and terms come back. A
column's step needs sums from every shard, so those come back and are added. The shards run the same
steps and kernels as one machine does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from operator import attrgetter, methodcaller
from typing import Any, Protocol

import numpy as np

from recco.bregman.data.cells import Cells, Entries, Guess, MatrixCells, Refit
from recco.bregman.data.matrices import TripleCells
from recco.bregman.divergences import Divergence
from recco.bregman.model import Axis, Model
from recco.bregman.objective import BareSums, Summary, Sums, added
from recco.compute.arrays import Floats, Ints
from recco.compute.threads import Result
from recco.compute.triples import Triples

Job = Callable[[TripleCells], Any]


class Shards(Protocol):
    """Whatever holds the shards. Jobs keep no state, so one that is lost can be run again."""

    def map(self, jobs: Sequence[Job], combine: Callable[[list[Any]], Result]) -> Result:
        """Run a job on each shard, and `combine` the results before anything is sent back."""


class ShardedCells(MatrixCells):
    def __init__(self, shards: Shards, counts: Sequence[Ints], n_columns: int) -> None:
        """The shards hold consecutive rows, and `counts` has the cells in each row of each."""
        self.shards = shards
        self.counts = np.concatenate(counts)
        self.shape, self.n_stored = (len(self.counts), n_columns), int(self.counts.sum())
        self.spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, counts)]))]

    @property
    def local_shape(self) -> tuple[int, ...]:
        return max(span.stop - span.start for span in self.spans), self.shape[1]

    def entries(self) -> Iterator[Entries]:
        raise NotImplementedError("Sharded cells stay where they are.")

    def column_counts(self) -> Ints:
        jobs = [attrgetter("triples.column_counts")] * len(self.spans)
        return self.shards.map(jobs, partial(np.sum, axis=0))

    def summary(self) -> Summary:
        return self.shards.map([TripleCells.summary] * len(self.spans), Summary.of)

    def information(self, divergence: Divergence, centre: float) -> float:
        job = methodcaller("information", divergence, centre)
        return float(self.shards.map([job] * len(self.spans), sum))

    def sums(self, model: Model, axis: int) -> Sums:
        jobs = [methodcaller("sums", part, axis) for part in self._parts(model)]
        return Sums(*self.shards.map(jobs, added if axis else _stacked))

    def bare_sums(self, model: Model, axis: int) -> BareSums:
        jobs = [methodcaller("bare_sums", part, axis) for part in self._parts(model)]
        return BareSums(*self.shards.map(jobs, added if axis else _stacked))

    def run(self, step: Callable[[Cells, Model, int], Refit], model: Model, axis: int) -> Refit:
        if axis == 1:
            return step(self, model, axis)
        jobs = [methodcaller("run", step, part, axis) for part in self._parts(model)]
        return self.shards.map(jobs, _joined_refits)

    def residual_products(
        self, guess: Guess, vectors: Floats, row_scales: Floats
    ) -> tuple[Floats, Floats]:
        guesses = [guess._replace(rows=guess.rows[span]) for span in self.spans]
        jobs = [
            methodcaller("residual_products", own, vectors, row_scales[span])
            for own, span in zip(guesses, self.spans, strict=True)
        ]
        return self.shards.map(jobs, _joined_products)

    def on_rows(self, rows: Ints, function: Callable[[Triples], Result]) -> Result:
        """Gather some rows, given in rising order, on one machine, and apply `function` there."""
        owned = (
            rows[(span.start <= rows) & (rows < span.stop)] - span.start for span in self.spans
        )
        jobs = [partial(_take_rows, own) for own in owned]
        return self.shards.map(jobs, partial(_on_joined_triples, function))

    def _parts(self, model: Model) -> list[Model]:
        return [model.with_axis(0, model.axes[0].take(span)) for span in self.spans]


def _stacked(parts: Sequence[Sequence[Any]]) -> list[Any]:
    return [np.concatenate(tables) for tables in zip(*parts, strict=True)]


def _joined_refits(refits: list[Refit]) -> Refit:
    owns, totals = zip(*refits, strict=True)
    return Refit(Axis(*_stacked(owns)), None if totals[0] is None else BareSums(*added(totals)))


def _joined_products(products: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    lefts, rights = zip(*products, strict=True)
    return np.concatenate(lefts), np.sum(rights, axis=0)


def _take_rows(rows: Ints, cells: TripleCells) -> Triples:
    return cells.triples.take_rows(rows)


def _on_joined_triples(function: Callable[[Triples], Result], parts: list[Triples]) -> Result:
    return function(Triples.stacked(parts))
