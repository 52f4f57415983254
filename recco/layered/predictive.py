"""The predictive distribution of a rating: a normal score, cut at the user's thresholds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import kernel
from recco.compute.query import Query
from recco.layered import normal
from recco.layered.ordinal import OrdinalScale
from recco.layered.posterior import CovariatesOf, Posterior
from recco.layered.scores import latent_scores

SCORE_STEP = np.float32(0.1)
"""Of the finite difference that gives the slope of a rating in its score."""


@dataclass(frozen=True, eq=False)
class Distribution:
    """P(category >= c) = Phi((score - threshold[c]) / deviation), for a batch of pairs."""

    ordinal: OrdinalScale
    scores: Floats
    deviations: Floats
    thresholds: Floats
    """(distinct users, categories - 1)."""
    owners: Ints
    """Each pair's row in `thresholds`."""
    shifts: Floats
    """What stacking adds to each expected rating."""

    @classmethod
    def of(cls, posterior: Posterior, query: Query, covariates_of: CovariatesOf) -> Self:
        def both(trait: str) -> Floats:
            return users.look_up(trait, query.users) + items.look_up(trait, query.items)

        users, items = posterior.users, posterior.items
        scores, drift_variances = latent_scores(posterior, query, covariates_of)
        variances = np.exp(both("log_noises")) + np.abs(both("variances")) + drift_variances
        distinct, owners = np.unique(query.users, return_inverse=True)
        thresholds = posterior.ordinal.thresholds(users.look_up("log_gaps", distinct))
        plain = cls(
            posterior.ordinal,
            scores.astype(np.float32),
            np.sqrt(variances, dtype=np.float32),
            thresholds.astype(np.float32),
            owners,
            np.zeros(len(query)),
        )
        if not (stacking := posterior.stacking).is_used:
            return plain
        shifts = stacking.level + both("shifts") - stacking.share * plain.mean()
        # The bias model knows nothing of an item without ratings.
        return replace(plain, shifts=shifts * (items.look_up("counts", query.items) > 0))

    def mean(self, values: Floats | None = None) -> Floats:
        """The expected rating, or the expectation of other rising `values` of the categories."""
        if values is None:
            return self.mean(self.ordinal.values) + self.shifts
        span = values[-1] - values[0]
        rises = (np.diff(values) / span).astype(np.float32)
        return values[0] + span * _climb(
            self.scores, self.deviations, self.thresholds, self.owners, rises
        )

    def mean_and_slope(self, values: Floats | None = None) -> tuple[Floats, Floats]:
        """`mean`, and how fast it rises with the score."""
        mean = self.mean(values)
        return mean, (
            replace(self, scores=self.scores + SCORE_STEP).mean(values) - mean
        ) / SCORE_STEP

    def survival(self) -> Floats:
        """(pairs, categories + 1): the chance of each category or a higher one, then 0."""
        distances = self.scores[:, None].astype(np.float64) - self.thresholds[self.owners]
        chances = ndtr(distances / self.deviations[:, None])
        return np.pad(chances, ((0, 0), (1, 1)), constant_values=(1, 0))

    def at_least(self, ratings: Floats) -> Floats:
        """(pairs, ratings): the chance of each rating or a higher one."""
        lows, highs = self.ordinal.lows, self.ordinal.highs
        ratings = ratings - 1e-12 * max(abs(lows[0]), abs(highs[-1]))  # so that 3 * 0.1 is 0.3
        is_beyond = ratings <= lows[0], ratings > highs[-1]
        ratings = ratings - self._slides
        category = np.searchsorted(highs[:-1], ratings)
        low, high = lows[category], highs[category]
        passed = (ratings > high).astype(float)
        np.divide(ratings - low, high - low, out=passed, where=(low < ratings) & (ratings <= high))
        survival = self.survival()
        reached, exceeded = (np.take_along_axis(survival, category + n, axis=1) for n in range(2))
        return np.select(is_beyond, [1, 0], reached * (1 - passed) + exceeded * passed)

    def quantiles(self, shares: tuple[float, ...]) -> Floats:
        """(pairs, shares). Within a bin of a continuous scale, ratings are spread evenly."""
        lows, highs = self.ordinal.lows, self.ordinal.highs
        latents = self.scores[:, None] + self.deviations[:, None] * ndtri(shares)
        ratings = _read_off(latents, self.thresholds, self.owners, lows, highs)
        return np.clip(ratings + self._slides, lows[0], highs[-1])

    @property
    def _slides(self) -> Floats:
        """On a continuous scale the whole distribution follows its mean. Levels stay put."""
        return self.shifts[:, None] * self.ordinal.is_continuous


@kernel
def _climb(
    scores: Floats, deviations: Floats, thresholds: Floats, owners: Ints, rises: Floats
) -> Floats:
    """The sum of each step's rise times the chance of passing it."""
    heights, passed = np.zeros(len(scores)), np.empty(len(scores), np.float32)
    for step in range(len(rises)):
        for pair in range(len(scores)):
            passed[pair] = thresholds[owners[pair], step]
        for pair in range(len(scores)):
            heights[pair] += rises[step] * normal.cdf(
                (scores[pair] - passed[pair]) / deviations[pair]
            )
    return heights


@kernel
def _read_off(
    latents: Floats, thresholds: Floats, owners: Ints, lows: Floats, highs: Floats
) -> Floats:
    """The rating that each latent value stands for."""
    ratings, n_cuts = np.empty(latents.shape), thresholds.shape[1]
    for pair in range(len(latents)):
        owner = owners[pair]
        for n in range(latents.shape[1]):
            latent, category, within = latents[pair, n], 0, 0.5
            for cut in range(n_cuts):
                category += thresholds[owner, cut] < latent
            if 0 < category < n_cuts:
                below = thresholds[owner, category - 1]
                within = (latent - below) / (thresholds[owner, category] - below)
            ratings[pair, n] = lows[category] + within * (highs[category] - lows[category])
    return ratings
