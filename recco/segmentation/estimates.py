"""The figures of each block, with 95% intervals: the mean rating and how often it is rated.

All intervals come from held-out ratings, as the others chose the clusters and flatter them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.ratios import ratio
from recco.compute.triples import Triples
from recco.segmentation.labels import Labels

COVERAGE = 0.95
FEWEST_TO_TRUST = 30
"""Held-out ratings in a block. With fewer, the page hatches it and draws no conclusion."""
SMALLEST_LIFT = 0.04
"""In standard deviations of the ratings. A large log can prove a lift too small to matter."""
POOLED_RATINGS = 2
"""Pseudo-ratings of ordinary spread in each mean's interval: ten equal ratings prove little."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Tables of (user clusters, item clusters). NaN marks what too few ratings cannot tell."""

    count: Ints
    value: Floats
    low: Floats
    high: Floats

    @classmethod
    def empty(cls) -> "Estimate":
        return cls(np.empty((0, 0), int), *np.empty((3, 0, 0)))

    @property
    def thin(self) -> Bools:
        """Where there are too few ratings to lean on."""
        return self.count < FEWEST_TO_TRUST

    def clear(self, deviation: float) -> Bools:
        """Where enough ratings show a value that is neither chance nor negligible."""
        beyond_chance = (self.low > 0) | (self.high < 0)
        return beyond_chance & (abs(self.value) >= SMALLEST_LIFT * deviation) & ~self.thin


def block_means(placed: Triples, labels: Labels) -> tuple[Ints, Floats]:
    """The count and the plain mean of each block: a rating counts once, whatever its weight."""
    blocks = labels.blocks(placed)
    count = labels.totals(blocks)
    return count.astype(int), ratio(labels.totals(blocks, placed.values), count)


def mean_ratings(held: Triples, labels: Labels, low: float, high: float) -> Estimate:
    """What these users give these items, from a random sample of their ratings.

    The interval is Student's, bent by Hall's transformation (1992) where the ratings are skewed.
    """
    count, means = block_means(held, labels)
    blocks = labels.blocks(held)
    deviations = held.values - means.take(blocks)
    squares, cubes = (labels.totals(blocks, deviations**power) for power in (2, 3))
    pooled = POOLED_RATINGS * ratio(squares.sum(), count.sum(), 0)
    deviation = np.sqrt((squares + pooled) / np.maximum(count - 1 + POOLED_RATINGS, 1))
    skewness, size = ratio(cubes, count * deviation**3, 0), np.maximum(count, 2)

    def bound(sign: int) -> Floats:
        shift = sign * t_value(size - 1) / np.sqrt(size) - skewness / (6 * size)
        root = np.cbrt(1 + skewness * shift)
        return means - deviation * 3 * shift / (root**2 + root + 1)

    return Estimate(
        count, means, bound(1).clip(np.fmin(low, means)), bound(-1).clip(max=np.fmax(high, means))
    )


def shares_rated(count: Ints, labels: Labels, sampled: float) -> Estimate:
    """The share of each block's (user, item) pairs that have a rating.

    `count` is of the ratings that fell in a random sample of the share `sampled`.
    """
    n_pairs, z = sampled * np.outer(*labels.sizes), stats.norm.ppf((1 + COVERAGE) / 2)
    # The score interval for the size of a binomial trial.
    width = z**2 * (1 - sampled)
    middle, margin = count + width / 2, np.sqrt(width * (count + width / 4))
    value, low, high = (
        np.where(count, each / n_pairs, np.nan).clip(0, 1)
        for each in (count, middle - margin, middle + margin)
    )
    return Estimate(count, value, low, high)


def t_value(degrees: Floats | Ints) -> Floats:
    """The half-width of an interval, in standard errors."""
    return stats.t.ppf((1 + COVERAGE) / 2, degrees)
