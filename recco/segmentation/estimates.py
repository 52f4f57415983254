"""The figures of each block, with 95% intervals: mean rating, lift and how often it is rated.

Ratings that share a user or an item are not independent, so variances are clustered both ways
(Cameron, Gelbach and Miller, 2011):

    variance = variance by user + variance by item - variance by single rating
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, stats

from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.triples import Triples
from recco.segmentation.labels import Labels, ratio
from recco.segmentation.levels import Levels

CONFIDENCE = 0.95
FEWEST_FOR_INTERVAL = 5
FEWEST_TO_TRUST = 30
FEWEST_DEGREES = 3
SMALLEST_LIFT = 0.04
"""In standard deviations of the ratings. A large log can prove a lift too small to matter."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Tables of (user clusters, item clusters). NaN marks what too few ratings cannot tell."""

    count: Ints
    value: Floats
    low: Floats
    high: Floats

    @property
    def thin(self) -> Bools:
        """Where there are too few ratings to lean on."""
        return self.count < FEWEST_TO_TRUST

    def clear(self, deviation: float) -> Bools:
        """Where enough ratings show a value that is neither chance nor negligible."""
        beyond_chance = (self.low > 0) | (self.high < 0)
        return beyond_chance & (abs(self.value) >= SMALLEST_LIFT * deviation) & ~self.thin


class BlockMeans:
    """The weighted mean of each block, and the uncertainty of any combination of the means."""

    def __init__(self, placed: Triples, labels: Labels) -> None:
        blocks = labels.blocks(placed)
        self.count = labels.totals(blocks).astype(int)
        self.mass = labels.totals(blocks, placed.measure)
        self.means = ratio(labels.totals(blocks, placed.measure * placed.values), self.mass, 0)

        shares = placed.measure / self.mass.take(blocks)
        owners = placed.rows, placed.columns, np.arange(len(placed))

        def products(amounts: Floats, owner: Ints) -> Floats:
            """Sum the amounts by owner and block, and multiply the sums of each two blocks."""
            shape = (max(*placed.shape, len(placed)), self.count.size)
            sums = sparse.csr_array((amounts, (owner, blocks)), shape=shape)
            return (sums.T @ sums).toarray()

        # A few heavy raters or hits may dominate a block: count them by Kish's effective number.
        concentration = np.maximum(*(products(shares, owner).diagonal() for owner in owners[:2]))
        self._degrees = np.maximum(ratio(np.ones(1), concentration, 0) - 1, FEWEST_DEGREES)
        small_sample = np.sqrt(1 + 1 / self._degrees)[blocks]
        influence = small_sample * shares * (placed.values - self.means.take(blocks))
        self._covariances = np.array([products(influence, owner) for owner in owners])

    def standard_errors(self, combinations: Floats) -> Floats:
        """One for each row of `combinations`, whose columns are the blocks."""
        by_user, by_item, by_rating = ((combinations @ self._covariances) * combinations).sum(-1)
        # By chance the two-way variance can fall below one of its parts, even below 0.
        return np.sqrt(np.max([by_user + by_item - by_rating, by_user, by_item, by_rating], 0))

    def estimate(self, combinations: Floats) -> Estimate:
        """One combination of the means for each block."""
        value = (combinations @ self.means.ravel()).reshape(self.count.shape)
        margin = _t_value(self._degrees) * self.standard_errors(combinations)
        return _estimate(self.count, np.where(self.count, value, np.nan), margin)


class Lift:
    """The mean of rating - expected rating in each block, less its two clusters' own effects.

    A cluster whose members' levels were all set a little low would otherwise seem to like
    everything. With those effects out, the lifts of each row and column average 0 over its ratings.
    """

    def __init__(self, cells: Triples, labels: Labels, levels: Levels) -> None:
        placed = labels.placed(cells)
        residuals = levels.residuals(placed)
        self._residuals = BlockMeans(residuals, labels)
        self._noise = ratio(residuals.values @ residuals.values, np.asarray(len(placed)), 0)
        slopes = labels.totals(labels.blocks(placed), placed.measure * levels.slope(placed))
        self._centring = _centring(self._residuals.mass, ratio(slopes, self._residuals.mass, 0))
        self.estimate = self._residuals.estimate(self._centring)
        self.table = np.nan_to_num(self.estimate.value)

    @property
    def spread(self) -> float:
        """The root mean square lift of a rating."""
        mass = self._residuals.mass
        return float(np.sqrt(ratio((mass * self.table**2).sum(), mass.sum(), 0)))

    def agreement(self, pattern: Floats) -> float:
        """By how many standard errors the lifts follow a pattern that was found without them."""
        contrast = (self._residuals.mass * pattern).ravel() @ self._centring
        (error,) = self._residuals.standard_errors(contrast[None])
        # A block of a rating or two shows no spread of its own, and would seem certain.
        count = self._residuals.count.ravel()
        error = max(error, np.sqrt(self._noise * ratio(contrast**2, count, 0).sum()))
        return float(ratio(contrast @ self._residuals.means.ravel(), error, 0))


def mean_ratings(cells: Triples, labels: Labels) -> Estimate:
    """The plain mean of each block: every rating counts once, whatever its weight."""
    means = BlockMeans(replace(labels.placed(cells), weights=None), labels)
    return means.estimate(np.eye(means.count.size))


def shares_rated(cells: Triples, labels: Labels) -> Estimate:
    """The share of each block's (user, item) pairs that have a rating."""
    placed = labels.placed(cells)
    blocks = labels.blocks(placed)
    n_users, n_items = labels.sizes
    count, n_pairs = labels.totals(blocks), np.outer(n_users, n_items)
    variance = np.zeros(labels.shape)
    for owners, n_owners in ((placed.rows, n_users[:, None]), (placed.columns, n_items)):
        per_owner = sparse.csr_array(
            (np.ones(len(placed)), (owners, blocks)), shape=(max(placed.shape), count.size)
        )
        squares = per_owner.power(2).sum(axis=0).reshape(labels.shape)
        variance += (squares - count**2 / n_owners) * n_owners / np.maximum(n_owners - 1, 1)
    degrees = np.maximum(np.minimum.outer(n_users, n_items) - 1, FEWEST_DEGREES)
    margin = _t_value(degrees) * np.sqrt(variance.clip(min=0)) / n_pairs
    return within(_estimate(count.astype(int), count / n_pairs, margin), 0, 1)


def within(estimate: Estimate, low: float, high: float) -> Estimate:
    """Cut the intervals off at the values that are possible."""
    return replace(estimate, low=estimate.low.clip(low, high), high=estimate.high.clip(low, high))


def _centring(mass: Floats, slopes: Floats) -> Floats:
    """The matrix that takes from the block means what a shift in each cluster's level explains."""
    n_rows, n_columns = mass.shape
    clusters = np.hstack(
        [np.repeat(np.eye(n_rows), n_columns, axis=0), np.tile(np.eye(n_columns), (n_rows, 1))]
    )
    sums, effects = clusters.T * mass.ravel(), clusters * slopes.reshape(-1, 1)
    centring = np.eye(mass.size) - effects @ np.linalg.pinv(sums @ effects, rcond=1e-10) @ sums
    return np.where(abs(centring) < 1e-9, 0, centring)  # a lone cluster's lift is exactly 0


def _estimate(count: Ints, value: Floats, margin: Floats) -> Estimate:
    margin = np.where(count >= FEWEST_FOR_INTERVAL, margin.reshape(count.shape), np.nan)
    return Estimate(count, value, value - margin, value + margin)


def _t_value(degrees: Floats | Ints) -> Floats:
    return stats.t.ppf((1 + CONFIDENCE) / 2, degrees)
