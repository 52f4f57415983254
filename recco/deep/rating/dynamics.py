"""Time: the trend of all ratings, and how far a row's latest ratings lie from its usual ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recco.compute.arrays import Floats
from recco.compute.bias import fit_offsets
from recco.compute.records import Record, array
from recco.compute.triples import Triples

MEMORIES = (0.1, 10.0, 300.0)
"""Days in which a rating's weight falls to 1 / e: a sitting, a spell and a phase."""
RECENT_DAMPING = 2.0
"""Added to the weight of a row's latest ratings, so that a single one says little."""
NEVER = -1e9
"""The time of a rating that has none, and the latest time of a row without any: long forgotten."""
N_PERIODS = 30
MIN_RATINGS_PER_PERIOD = 100
"""Fewer would follow single raters, whose ratings the shareable file must not show."""
N_BACKFITS = 5
SWEEPS_PER_BACKFIT = 6
"""The trend and the biases are fitted in turn. The networks refit the biases in any case."""
STEP_VARIANCES = np.logspace(-7, -1, 13)
"""Those tried for the trend's random walk, in units of the ratings' variance."""


@dataclass(frozen=True, eq=False)
class Trend(Record):
    """A random walk over periods with equal numbers of ratings. The future keeps its last level."""

    days: Floats = array("periods")
    levels: Floats = array("periods")

    @classmethod
    def flat(cls) -> Self:
        return cls(np.zeros(0), np.zeros(0))

    @classmethod
    def fit(cls, cells: Triples) -> Self:
        """To standardised ratings, net of the biases of those who gave and got them."""
        times = np.zeros(0) if cells.times is None else cells.times
        dated = np.flatnonzero(times > NEVER)
        n_periods = min(N_PERIODS, len(dated) // MIN_RATINGS_PER_PERIOD)
        if n_periods < 2:
            return cls.flat()
        edges = np.quantile(times[dated], np.arange(1, n_periods) / n_periods)
        periods = np.unique(np.searchsorted(edges, times[dated]), return_inverse=True)[1]
        weights = cells.measure[dated]
        totals = np.bincount(periods, weights)
        days, trend = np.bincount(periods, weights * times[dated]) / totals, cls.flat()
        rows, columns = cells.rows[dated], cells.columns[dated]
        for _ in range(N_BACKFITS):
            offsets = fit_offsets(trend.removed_from(cells), max_sweeps=SWEEPS_PER_BACKFIT)
            residuals = cells.values[dated] - offsets.predict(rows, columns)
            residuals -= np.average(residuals, weights=weights)
            noise = max(np.average(residuals**2, weights=weights), STEP_VARIANCES[0])
            levels = smoothed(np.bincount(periods, weights * residuals) / totals, noise / totals)
            trend = cls(days, levels)
        return trend

    def at(self, times: Floats) -> Floats:
        if not len(self.days):
            return np.zeros(len(times))
        return np.where(times > NEVER, np.interp(times, self.days, self.levels), 0)

    def removed_from(self, cells: Triples) -> Triples:
        if cells.times is None:
            return cells
        return cells.with_values(cells.values - self.at(cells.times))


def smoothed(means: Floats, variances: Floats) -> Floats:
    """The posterior mean of a random walk behind noisy `means`, at the likeliest size of step."""
    steps = np.arange(len(means))
    # The 1 is the variance of the walk's start: as wide as the ratings themselves.
    priors = 1 + STEP_VARIANCES[:, None, None] * np.minimum.outer(steps, steps)
    marginals = priors + np.diag(variances)
    solved = np.linalg.solve(marginals, means)
    best = (np.linalg.slogdet(marginals)[1] + solved @ means).argmin()
    return priors[best] @ solved[best]


def recency(gaps: Floats, memories: Floats) -> Floats:
    """(gaps, memories): the weight that is left after each gap in days."""
    return np.exp(-np.abs(gaps)[:, None] / memories)


def recent_means(residuals: Triples, memories: Floats) -> tuple[Floats, Floats]:
    """Each row's latest time, and its mean residual under each memory, as (rows, memories)."""
    latest, rows = np.full(residuals.n_rows, NEVER), residuals.rows
    if residuals.times is None or not len(memories):
        return latest, np.zeros((residuals.n_rows, len(memories)))
    np.maximum.at(latest, rows, residuals.times)
    weights = residuals.measure * (residuals.times > NEVER)
    means = [
        np.bincount(rows, recent * residuals.values, len(latest))
        / (np.bincount(rows, recent, len(latest)) + RECENT_DAMPING)
        for recent in weights * recency(latest[rows] - residuals.times, memories).T
    ]
    return latest, np.column_stack(means)
