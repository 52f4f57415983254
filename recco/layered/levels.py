"""The Gibbs step for one side's levels: offsets, their attributes' effects, and their drift."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.covariates import Covariates
from recco.compute.kernels import kernel
from recco.compute.ragged import rows_of, starts_of
from recco.compute.threads import parallel_map, row_chunks
from recco.layered import kalman
from recco.layered.dynamics import Nodes, Paths, octaves
from recco.layered.kalman import N_SCALES, N_STATES
from recco.layered.pace import Pace
from recco.layered.regression import SparseRegression
from recco.layered.workspace import Residuals

BURST = 15 / 86_400
"""A user's finest tick, in days. People rate in bursts of about this length."""
FEWEST_TICKS = 10_000
"""A user's ticks are finer than a burst where the log is too short for this many."""
MOST_TICKS = 1e9
"""So that a row and a tick fit in one 64-bit key."""
ITEM_TICKS = 100
"""Over the whole log. An item's standing, and the site's, change slowly."""
MAX_NODES = 4_000_000
"""Beyond a node a row. Past it ticks grow coarser, to bound the smoother's memory."""
COARSENING = 8
NODES_PER_CHUNK = 20_000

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


def time_axes(times: Floats) -> tuple[Axis, Axis, Axis]:
    """The axes of the users' drift, the items' drift and the site's trend, from the log's own."""
    distinct = np.unique(times[:: len(times) // 200_000 + 1])
    if len(distinct) < 2:
        distinct = np.array([times.min(), times.max()])
    # The middle sets the span, so that a stray date in 1970 does not.
    span = float(np.ptp(np.quantile(distinct, [0.01, 0.99])))
    step, extent = float(np.diff(distinct).min()), float(np.ptp(times))
    tick = max(step, min(BURST, span / FEWEST_TICKS), extent / MOST_TICKS)
    slow_tick = max(tick, span / ITEM_TICKS)
    return (
        Axis.between(tick, tick, span / 4),
        Axis.between(slow_tick, slow_tick, span / 2),
        Axis.between(slow_tick, slow_tick, 2 * span),
    )


class Process:
    """The chain's state for one kind of `Paths`."""

    def __init__(self, nodes: Nodes, axis: Axis, rng: Generator) -> None:
        self.nodes, self.axis, self.starts = nodes, axis, starts_of(nodes.counts)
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

        self._refit_variances(*np.sum(parallel_map(smooth, self.jobs), axis=0)[:, 1:])
        before, self.drift = self.drift, self.drawn @ IS_DRIFT
        return self.drift - before

    def record(self) -> None:
        self.state_sums += self.expected
        self.variance_sums += self.variances

    def paths(self, n_draws: int) -> Paths:
        nodes, totals = self.nodes, (self.nodes.earlier + self.nodes.sizes).astype(np.float32)
        states, variances = self.state_sums[:, 1:] / n_draws, self.variance_sums / n_draws
        return Paths(*self.axis, variances, nodes.counts, nodes.ticks, totals, states)

    def _refit_variances(self, energy: Floats, simulated_energy: Floats) -> None:
        """MacKay's update, with the simulated energy in place of a trace."""
        step = np.log((energy + PSEUDO_ENERGY) / (simulated_energy + PSEUDO_ENERGY))
        self.variances *= np.exp(self.pace.scaled(step).clip(-1, 1))


class Curve:
    """A process that all rows share, read at a place that each of their nodes has."""

    def __init__(self, places: Floats, axis: Axis, rng: Generator) -> None:
        nodes = Nodes.of(np.zeros(len(places), np.int32), places, axis.resolution, 1)
        self.process, self.of_nodes = Process(nodes, axis, rng), nodes.of_ratings

    def redraw(self, residuals: Floats, precisions: Floats) -> Floats:
        weights, sums = _totals(self.of_nodes, residuals, precisions, len(self.process.drift))
        return self.process.redraw(sums / weights, weights)[self.of_nodes]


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
    ) -> None:
        """`axes` are those of the rows' drift and, if this side carries it, of the site's trend."""
        self.rng, self.n_rows = rng, n_rows
        self.drift: Process | None = None
        self.curves: dict[str, Curve] = {}
        self.of_ratings = rows
        self.rows: Ints = np.arange(n_rows, dtype=np.int32)
        if times is not None and axes is not None:
            self._add_times(times, *axes)
        self.attributes = covariates and SparseRegression(
            covariates.matrix, covariates.groups, len(covariates.names)
        )
        self.attribute_effects = np.zeros(n_rows, np.float32)
        self.coefficient_sums = np.zeros(len(covariates.groups) if covariates else 0, np.float32)

    def redraw(
        self, cells: Residuals, offsets: Floats, prior_means: Floats, prior_precision: float
    ) -> Floats:
        """Redraw everything in place. Returns the conditional mean of the offsets."""
        precisions, sums = _totals(self.of_ratings, cells.values, cells.precisions, len(self.rows))
        residuals, moved = sums / precisions, np.zeros(len(self.rows))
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
        _subtract(self.of_ratings, moved, (prior_means + drawn - offsets)[self.rows], cells)
        offsets[:] = prior_means + drawn
        return prior_means + expected

    def record(self) -> None:
        """Count the current draw."""
        for process in [self.drift, *(curve.process for curve in self.curves.values())]:
            if process:
                process.record()
        if self.attributes:
            self.coefficient_sums += self.attributes.expected

    def mean_effect(self, n_draws: int) -> float:
        """The posterior mean, over all ratings, of what time adds on this side."""
        if not self.drift:
            return 0.0
        effects = self.drift.state_sums[:, 1:].sum(axis=1)
        for curve in self.curves.values():
            effects += curve.process.state_sums[:, 1:].sum(axis=1)[curve.of_nodes]
        return float(np.average(effects, weights=self.drift.nodes.sizes)) / n_draws

    def _add_times(self, times: Floats, axis: Axis, trend_axis: Axis | None) -> None:
        rows = self.of_ratings
        nodes = Nodes.of(rows, times, axis.resolution, self.n_rows)
        while len(nodes.ticks) > MAX_NODES + self.n_rows:
            tick = COARSENING * axis.resolution
            axis = Axis.between(tick, tick, axis.resolution * axis.time_scales[-1])
            nodes = Nodes.of(rows, times, tick, self.n_rows)
        self.of_ratings, self.rows = nodes.of_ratings, rows_of(nodes.counts)
        self.drift = Process(nodes, axis, self.rng)
        self.curves["experience"] = Curve(octaves(nodes.earlier), EXPERIENCE, self.rng)
        if trend_axis:
            self.curves["trend"] = Curve(nodes.ticks * axis.resolution, trend_axis, self.rng)

    def _redraw_attributes(
        self,
        attributes: SparseRegression,
        residuals: Floats,
        precisions: Floats,
        prior_precision: float,
    ) -> Floats:
        weights, sums = _totals(self.rows, residuals, precisions, self.n_rows)
        before = (sums / weights).astype(np.float32)
        after, weights = before.copy(), 1 / (1 / weights + 1 / prior_precision)
        attributes.redraw(after, weights.astype(np.float32), self.rng)
        self.attribute_effects += before - after
        return before - after


@kernel
def _totals(groups: Ints, values: Floats, weights: Floats, n_groups: int) -> Floats:
    """By group: the sum of the weights, and the weighted sum of the values."""
    totals = np.zeros((n_groups, 2))
    for n in range(len(groups)):
        totals[np.uint32(groups[n]), 0] += weights[n]
        totals[np.uint32(groups[n]), 1] += weights[n] * values[n]
    return totals.T.copy()


@kernel
def _subtract(nodes: Ints, moved: Floats, offsets_moved: Floats, cells: Residuals) -> None:
    for cell in range(len(nodes)):
        node = np.uint32(nodes[cell])
        cells.context[cell] += moved[node]
        cells.latents[cell] -= moved[node]
        cells.values[cell] -= moved[node] + offsets_moved[node]
