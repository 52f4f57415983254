"""The Gibbs step for one side's levels: offsets, their attributes' effects, and their drift."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.communicator import ALONE, Communicator, Split
from recco.compute.covariates import Covariates
from recco.compute.ragged import rows_of, starts_of
from recco.compute.threads import parallel_map, row_chunks
from recco.layered import kalman
from recco.layered.context import Residuals, weighted_totals
from recco.layered.dynamics import Nodes, Paths, octaves
from recco.layered.kalman import N_SCALES, N_STATES
from recco.layered.pace import Pace
from recco.layered.regression import SparseRegression

BURST = 15 / 86_400
"""A user's finest tick, in days. People rate in bursts of about this length."""
FEWEST_TICKS = 10_000
"""A user's ticks are finer than a burst where the log is too short for this many."""
MOST_TICKS = 1e9
"""So that a row and a tick fit in one 64-bit key."""
ITEM_TICKS = 100
"""Over the whole log. An item's standing, and the site's, change slowly."""
MAX_NODES = 4_000_000
"""Past this many, or three for every two rows, ticks grow coarser, to bound memory."""
COARSENING = 8
NODES_PER_CHUNK = 20_000
SAMPLED_TIMES = 200_000

START_VARIANCE = 0.02
"""Of each process, in units of the noise."""
PSEUDO_ENERGY = 1.0
"""Added to both energies, so that a handful of nodes moves a variance little."""
IS_DRIFT = (np.arange(N_STATES) > 0).astype(np.float32)


class Axis(NamedTuple):
    """The length of a process's tick, and its time scales in ticks."""

    resolution: float
    time_scales: Floats

    @classmethod
    def between(cls, resolution: float, shortest: float, longest: float) -> Axis:
        return cls(
            resolution, np.geomspace(shortest, max(longest, shortest), N_SCALES) / resolution
        )


EXPERIENCE = Axis.between(0.25, 2, 32)
"""In octaves: smooth from one doubling of the count to the next."""


def time_axes(times: Floats, shards: Communicator) -> tuple[Axis, Axis, Axis]:
    """The axes of the users' drift, the items' drift and the site's trend, from the log's own."""
    ends = np.array([shards.min(times.min()), shards.max(times.max())])
    return shards.sample([times], SAMPLED_TIMES, lambda sample: _axes(np.unique(sample), ends))


def _axes(distinct: Floats, ends: Floats) -> tuple[Axis, Axis, Axis]:
    if len(distinct) < 2:
        distinct = ends
    # The middle sets the span, so that a few very early ratings do not.
    span = float(np.ptp(np.quantile(distinct, [0.01, 0.99])))
    step, extent = float(np.diff(distinct).min()), float(np.ptp(ends))
    tick = max(step, min(BURST, span / FEWEST_TICKS), extent / MOST_TICKS)
    slow_tick = max(tick, span / ITEM_TICKS)
    return (
        Axis.between(tick, tick, span / 4),
        Axis.between(slow_tick, slow_tick, span / 2),
        Axis.between(slow_tick, slow_tick, 2 * span),
    )


class Process:
    """The chain's state for one kind of `Paths`."""

    def __init__(
        self, nodes: Nodes, axis: Axis, rng: Generator, shards: Communicator = ALONE
    ) -> None:
        self.nodes, self.axis, self.starts = nodes, axis, starts_of(nodes.counts)
        self.shards = shards
        self.left = kalman.decays(self.starts, nodes.ticks, axis.time_scales)
        self.variances = np.full(N_SCALES, START_VARIANCE)
        self.expected, self.drawn = np.zeros((2, len(nodes.ticks), N_STATES), np.float32)
        self.drift = np.zeros(len(nodes.ticks), np.float32)
        self.pace = Pace(N_SCALES)
        self.state_sums, self.variance_sums = np.zeros_like(self.expected), np.zeros(N_SCALES)
        chunks = row_chunks(self.starts, NODES_PER_CHUNK)
        self.jobs = list(zip(chunks, rng.spawn(len(chunks)), strict=True))

    def redraw(self, residuals: Floats, precisions: Floats, offset_variance: float = 0) -> Floats:
        """Given each node's mean residual, draw the process anew. Returns how far it moved."""
        variances, observed = np.append(offset_variance, self.variances), residuals + self.drift
        state = self.left, variances, observed, precisions, self.expected, self.drawn

        def smooth(job: tuple[tuple[int, int], Generator]) -> Floats:
            (first, stop), stream = job
            return kalman.smooth_rows(self.starts[first : stop + 1], *state, stream)

        energies = np.sum(parallel_map(smooth, self.jobs), axis=0)[:, 1:]
        self.variances = self.shards.reduce(energies, self._refitted_variances)
        before, self.drift = self.drift, self.drawn @ IS_DRIFT
        return self.drift - before

    def record(self) -> None:
        self.state_sums += self.expected
        self.variance_sums += self.variances

    def paths(self, n_draws: int) -> Paths:
        nodes, totals = self.nodes, (self.nodes.earlier + self.nodes.sizes).astype(np.float32)
        states, variances = self.state_sums[:, 1:] / n_draws, self.variance_sums / n_draws
        return Paths(*self.axis, variances, nodes.counts, nodes.ticks, totals, states)

    def _refitted_variances(self, energies: Floats) -> Floats:
        """MacKay's update, with the simulated energy in place of a trace."""
        energy, simulated_energy = energies
        step = np.log((energy + PSEUDO_ENERGY) / (simulated_energy + PSEUDO_ENERGY))
        return self.variances * np.exp(self.pace.scaled(step).clip(-1, 1))


class Curve:
    """A process that all rows share, read at a place that each of their nodes has."""

    def __init__(self, places: Floats, axis: Axis, rng: Generator, shards: Communicator) -> None:
        nodes = Nodes.of(np.zeros(len(places), np.int32), places, axis.resolution, 1, shards)
        self.process, self.of_nodes = Process(nodes, axis, rng), nodes.of_ratings
        self.shards = shards

    def redraw(self, residuals: Floats, precisions: Floats) -> Floats:
        def draw(totals: Floats) -> Floats:
            weights, sums = totals.T
            return self.process.redraw(sums / weights, weights.copy())

        totals = weighted_totals(self.of_nodes, residuals, precisions, len(self.process.drift))
        return self.shards.reduce(totals, draw)[self.of_nodes]

    def paths(self, n_draws: int) -> Paths:
        return self.shards.once(lambda: self.process.paths(n_draws))


class LevelMeans(NamedTuple):
    """The posterior means of one side's `Levels`."""

    coefficients: Floats
    """Of the attributes."""
    drift: Paths
    experience: Paths
    trend: Paths
    usual_effect: float
    """What the three add to an average rating."""

    @classmethod
    def none(cls, n_rows: int) -> LevelMeans:
        return cls(np.zeros(0), Paths.none(n_rows), Paths.none(1), Paths.none(1), 0.0)


class Levels:
    """Each rating belongs to a node of this side. Without times, a row has a single node."""

    def __init__(
        self,
        rows: Ints,
        n_rows: int,
        times: Floats | None,
        axes: tuple[Axis, Axis | None] | None,
        covariates: Covariates | None,
        rng: Generator,
        split: Split,
    ) -> None:
        """`axes` are those of the rows' drift and, if this side carries it, of the site's trend."""
        self.rng, self.n_rows, self.split = rng, n_rows, split
        self.drift: Process | None = None
        self.curves: dict[str, Curve] = {}
        self.of_ratings = rows
        self.rows: Ints = np.arange(n_rows, dtype=np.int32)
        if times is not None and axes is not None:
            self._add_times(times, *axes)
        self.attributes = covariates and SparseRegression(
            covariates.matrix, covariates.groups, len(covariates.names), split.rows
        )
        self.effects = np.zeros(len(self.rows) if self.drift else 0, np.float32)
        """What time adds at each node."""
        self.attribute_effects = np.zeros(n_rows, np.float32)
        self.coefficient_sums = np.zeros(len(covariates.groups) if covariates else 0, np.float32)

    def redraw(
        self, cells: Residuals, offsets: Floats, prior_means: Floats, prior_precision: float
    ) -> Floats:
        """Redraw everything in place. Returns the conditional mean of the offsets."""
        totals = cells.totals(self.of_ratings, len(self.rows))
        draw = partial(self._draw, offsets, prior_means, prior_precision)
        moved, drawn, expected = self.split.ratings.reduce(totals, draw)
        cells.subtract(self.of_ratings, moved + (drawn - offsets).astype(np.float32)[self.rows])
        if self.drift:
            self.effects += moved
        offsets[:] = drawn
        return expected

    def record(self) -> None:
        """Count the current draw."""
        for process in [self.drift, *(curve.process for curve in self.curves.values())]:
            if process:
                process.record()
        if self.attributes:
            self.coefficient_sums += self.attributes.expected

    def means(self, n_draws: int) -> LevelMeans:
        return self.split.ratings.once(lambda: self._means(n_draws))

    def _means(self, n_draws: int) -> LevelMeans:
        means = LevelMeans.none(self.n_rows)._replace(coefficients=self.coefficient_sums / n_draws)
        if not self.drift:
            return means
        paths = {name: curve.paths(n_draws) for name, curve in self.curves.items()}
        drift = self.drift.paths(n_draws)
        effects = drift.states.sum(axis=1)
        for name, curve in self.curves.items():
            effects += paths[name].states.sum(axis=1)[curve.of_nodes]
        usual = float(self.split.rows.mean(effects, self.drift.nodes.sizes))
        trend = paths.get("trend", means.trend)
        return LevelMeans(means.coefficients, drift, paths["experience"], trend, usual)

    def _draw(
        self, offsets: Floats, prior_means: Floats, prior_precision: float, totals: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """How far time's terms moved at each node; the new offsets; their conditional means."""
        precisions = totals[:, 0].copy()
        residuals, moved = totals[:, 1] / precisions, np.zeros(len(self.rows), np.float32)
        for curve in self.curves.values():
            moved += curve.redraw(residuals - moved, precisions)
        # From here on the offsets are integrated out.
        residuals += (offsets - prior_means)[self.rows] - moved
        if self.attributes:
            change = self._redraw_attributes(
                self.attributes, residuals, precisions, prior_precision
            )
            prior_means = prior_means + change
            residuals -= change[self.rows]
        if self.drift:
            moved += self.drift.redraw(residuals, precisions, 1 / prior_precision)
            firsts = self.drift.starts[:-1]
            expected, drawn = self.drift.expected[firsts, 0], self.drift.drawn[firsts, 0]
        else:
            total = precisions + prior_precision
            expected = residuals * precisions / total
            drawn = expected + self.rng.standard_normal(len(total)) / np.sqrt(total)
        return moved, prior_means + drawn, prior_means + expected

    def _add_times(self, times: Floats, axis: Axis, trend_axis: Axis | None) -> None:
        axis, shards = self._coarsened(axis, times), self.split.rows
        nodes = Nodes.of(self.of_ratings, times, axis.resolution, self.n_rows, self.split.ratings)
        self.of_ratings, self.rows = nodes.of_ratings, rows_of(nodes.counts)
        self.drift = Process(nodes, axis, self.rng, shards)
        self.curves["experience"] = Curve(octaves(nodes.earlier), EXPERIENCE, self.rng, shards)
        if trend_axis:
            places = nodes.ticks * axis.resolution
            self.curves["trend"] = Curve(places, trend_axis, self.rng, shards)

    def _coarsened(self, axis: Axis, times: Floats) -> Axis:
        """With ticks long enough for `MAX_NODES`, to judge by a sample of the rows."""
        over_rows, over_ratings = self.split
        n_ratings, n_rows = over_rows.sum((over_ratings.sum(len(times)), self.n_rows))
        most = max(MAX_NODES - n_rows, n_rows // 2)
        if n_ratings - n_rows <= most:
            return axis
        step = n_ratings // MAX_NODES + 1
        is_sampled = (np.arange(self.n_rows) % step == 0)[self.of_ratings]
        sample = self.of_ratings[is_sampled], times[is_sampled]
        while True:
            nodes = Nodes.of(*sample, axis.resolution, 0, over_ratings)
            n_later = len(nodes.ticks) - np.count_nonzero(nodes.counts)
            if step * over_rows.sum(n_later) <= most:
                return axis
            tick = COARSENING * axis.resolution
            axis = Axis.between(tick, tick, axis.resolution * axis.time_scales[-1])

    def _redraw_attributes(
        self,
        attributes: SparseRegression,
        residuals: Floats,
        precisions: Floats,
        prior_precision: float,
    ) -> Floats:
        weights, sums = weighted_totals(self.rows, residuals, precisions, self.n_rows).T
        before = (sums / weights).astype(np.float32)
        after, weights = before.copy(), 1 / (1 / weights + 1 / prior_precision)
        attributes.redraw(after, weights.astype(np.float32), self.rng)
        self.attribute_effects += before - after
        return before - after
