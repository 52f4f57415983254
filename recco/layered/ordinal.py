"""The ordered probit link between a latent score and a rating: categories, cut at thresholds.

A discrete scale has a category for each level; a continuous one is cut into narrow bins. Each user
places a few thresholds, the cutpoints, for themselves. Those between two cutpoints keep their
relative place, so a scale of 100 levels has no more free parameters than one of 10.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtri

from recco.compute.arrays import Floats, Ints
from recco.compute.bias import Offsets, fit_offsets
from recco.compute.communicator import ALONE, Communicator
from recco.compute.records import Record, array, positions
from recco.compute.triples import Triples

N_BINS = 96
"""Of a continuous scale. A prediction's cost grows with them, and ordinary noise spans many."""
FEWEST_IN_A_BIN = 5
"""So that no bin's mean is one person's rating."""
MAX_SAMPLE = 2_000_000
MAX_SPARE_SHARE = 0.01
"""An unused level gets at most this much of an average level's share."""
LATENT_SPREAD = 1.3
"""The spread of latent ratings in an ordinary log, in units of the noise."""
MAX_LATENT_SPREAD = 30
"""Here the bins are wider than the noise, so that the ratings cannot tell of any less."""
START_SWEEPS = 8
"""Of the bias model that the chain starts from."""


@dataclass(frozen=True, eq=False)
class OrdinalScale(Record):
    latent_spread: float
    """The standard deviation of the latent ratings at the start, where the noise's is 1."""
    is_continuous: bool
    anchor: int
    """The cutpoint that stays put: a user's offset already moves all thresholds together."""
    values: Floats = array("categories")
    """The mean rating in each category."""
    lows: Floats = array("categories")
    highs: Floats = array("categories")
    """The range of ratings in each category: a single point on a discrete scale."""
    cutpoints: Floats = array("cutpoints")
    """Where a typical user's cutpoints start."""
    segments: Ints = positions("categories", into="cutpoints")
    fractions: Floats = array("categories")
    """A category's lower threshold is `fraction` of the way from cutpoint `segment` to the next."""

    @classmethod
    def fit(
        cls,
        ratings: Triples,
        levels: Floats | None,
        max_cutpoints: int,
        shards: Communicator = ALONE,
    ) -> OrdinalScale:
        """The categories of a scale with these levels, or of a continuous one."""
        of_sample = partial(cls._of_sample, levels, max_cutpoints)
        return shards.sample([ratings.values, ratings.measure], MAX_SAMPLE, of_sample)

    @classmethod
    def _of_sample(
        cls, levels: Floats | None, max_cutpoints: int, sample: Floats, weights: Floats
    ) -> OrdinalScale:
        lows, highs = _bins(np.sort(sample)) if levels is None else (levels, levels)
        categories = np.searchsorted((highs[:-1] + lows[1:]) / 2, sample)
        counts = np.bincount(categories, weights, len(lows))
        values = np.bincount(categories, weights * sample) / counts if levels is None else levels
        # A declared level that nobody used keeps a little room.
        shares = np.cumsum(counts + min(0.5, MAX_SPARE_SHARE * counts.mean()))
        thresholds = LATENT_SPREAD * ndtri(shares[:-1] / shares[-1])
        cutpoints = _spread_out(thresholds, max_cutpoints)
        places = (
            np.interp(thresholds, cutpoints, np.arange(len(cutpoints)))
            if len(cutpoints)
            else cutpoints
        )
        places = np.concatenate([[-1], places])
        segments = np.floor(places).astype(np.int64)
        anchor = int(np.abs(cutpoints).argmin()) if len(cutpoints) else 0
        return cls(
            LATENT_SPREAD,
            levels is None,
            anchor,
            values,
            lows,
            highs,
            cutpoints,
            segments,
            places - segments,
        )

    @property
    def n_gaps(self) -> int:
        return max(len(self.cutpoints) - 1, 0)

    @property
    def slope(self) -> float:
        """How fast an average rating rises with its score."""
        standard = self.thresholds(np.zeros(self.n_gaps)) / self.latent_spread
        densities = np.exp(-(standard**2) / 2) / (np.sqrt(2 * np.pi) * self.latent_spread)
        return float(np.diff(self.values) @ densities)

    def is_consistent(self) -> bool:
        has_anchor = 0 <= self.anchor < len(self.cutpoints) or len(self.values) == 1
        return len(self.values) > 0 and has_anchor and self.latent_spread > 0

    def categorise(self, ratings: Floats) -> Ints:
        """The category nearest to each rating."""
        edges = (self.highs[:-1] + self.lows[1:]) / 2
        return np.searchsorted(edges, ratings, side="right").astype(np.min_scalar_type(len(edges)))

    @cached_property
    def leverage(self) -> Floats:
        """(gaps, categories - 1): how far each gap, at its usual width, moves each threshold."""
        places, gaps = (self.segments + self.fractions)[1:], np.arange(self.n_gaps)[:, None]
        return np.diff(self.cutpoints)[:, None] * (
            (places - gaps).clip(0, 1) - (gaps < self.anchor)
        )

    def thresholds(self, log_gaps: Floats) -> Floats:
        """Users' thresholds between categories, from the log of how much wider each gap is."""
        return self.cutpoints[self.anchor : self.anchor + 1] + np.exp(log_gaps) @ self.leverage


def normal_start(
    ordinal: OrdinalScale, categories: Triples, shards: Communicator
) -> tuple[OrdinalScale, Offsets]:
    """Fit the bias model to normal scores. Returns a scale to match its noise, and its offsets.

    Where offsets explain nearly everything, the thresholds must lie far apart. A chain would take
    thousands of sweeps to move them there.
    """
    n_ratings, n_users = shards.sum((len(categories), categories.n_rows))
    shares = shards.sum(np.bincount(categories.values, minlength=len(ordinal.values))) / n_ratings
    normal_scores = ndtri((shares.cumsum() - shares / 2).clip(1e-9, 1 - 1e-9)).astype(np.float32)
    scores = categories.with_values(normal_scores[categories.values])
    offsets = fit_offsets(scores, max_sweeps=START_SWEEPS, shards=shards)
    users = np.arange(0, scores.n_rows, shards.stride(len(scores), MAX_SAMPLE))
    sample = scores.take_rows(users)
    errors = sample.values - offsets.predict(users[sample.rows], sample.columns)
    # Had every offset been free, this much of the noise would be left.
    freedom = 1 - (n_users + scores.n_columns) / n_ratings
    ratio = np.sqrt(
        max(freedom, 0) * shards.variance(sample.values) / (shards.mean(errors**2) + 1e-12)
    )
    spread = float(np.clip(ratio, LATENT_SPREAD, MAX_LATENT_SPREAD))
    cutpoints = ordinal.cutpoints * spread / ordinal.latent_spread
    ordinal = replace(ordinal, latent_spread=spread, cutpoints=cutpoints)
    rows, columns = spread * offsets.rows, spread * (offsets.columns + offsets.level)
    return ordinal, replace(offsets, level=0.0, rows=rows, columns=columns)


def _bins(ordered: Floats) -> tuple[Floats, Floats]:
    """Bins of equal width in normal scores: fine in the middle, and still fine in the tails."""
    scores = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    firsts = np.searchsorted(scores, np.linspace(-3, 3, N_BINS - 1).clip(max=scores[-1]))
    kept = [0]
    for first in firsts[firsts <= len(ordered) - FEWEST_IN_A_BIN]:
        if first - kept[-1] >= FEWEST_IN_A_BIN:
            kept.append(first)
    lows, n_bins = np.unique(ordered[kept], return_counts=True)
    # A value that fills a bin, such as the end of a slider, shares it with no other.
    after = np.searchsorted(ordered, lows[n_bins > 1], side="right")
    lows = np.union1d(lows, ordered[after[after < len(ordered)]])
    return lows, np.append(ordered[np.searchsorted(ordered, lows[1:]) - 1], ordered[-1])


def _spread_out(thresholds: Floats, count: int) -> Floats:
    if len(thresholds) <= count:
        return thresholds
    wanted = np.linspace(thresholds[0], thresholds[-1], count)
    return np.unique(thresholds[np.abs(thresholds - wanted[:, None]).argmin(axis=1)])
