"""The figures of each block, with 95% intervals: lift, mean rating and how often it is rated.

All intervals come from held-out ratings, as the others chose the clusters and flatter them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats

from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.triples import Triples
from recco.segmentation.baseline import Baseline
from recco.segmentation.labels import Labels, ratio

CONFIDENCE = 0.95
FEWEST_TO_TRUST = 30
FEWEST_DEGREES = 3
SMALLEST_LIFT = 0.04
"""In standard deviations of the ratings. A large log can prove a lift too small to matter."""
CONFOUNDER_RIDGE = 1.0
"""In ratings. It matters only where a cluster has hardly more ratings than there are terms."""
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


class BlockMeans:
    """The weighted mean of each block, adjusted for covariates (an analysis of covariance).

    Ratings that share a user or an item are not independent, so variances are clustered both ways
    (Cameron, Gelbach and Miller, 2011):

        variance = variance by user + variance by item - variance by single rating
    """

    def __init__(self, placed: Triples, labels: Labels, covariates: sparse.csr_array) -> None:
        blocks, weights, ratings = labels.blocks(placed), placed.measure, np.arange(len(placed))
        self.count = labels.totals(blocks).astype(int)
        self.mass = labels.totals(blocks, weights)
        shares = weights / self.mass.take(blocks)
        members = sparse.csr_array(
            (np.ones(len(placed)), (ratings, blocks)), shape=(len(placed), self.count.size)
        )

        # The slopes are learnt within blocks, so that they cannot absorb a true lift.
        means, centres = (
            (shares * placed.values) @ members,
            (members.T * shares @ covariates).toarray(),
        )
        gram = (
            covariates.T * weights @ covariates
        ).toarray() - centres.T * self.mass.ravel() @ centres
        ridge = CONFOUNDER_RIDGE * float(ratio(np.trace(gram), np.asarray(covariates.nnz), 0)) or 1
        inverse = np.linalg.inv(gram + ridge * np.eye(len(gram)))
        slopes = inverse @ ((weights * (placed.values - means[blocks])) @ covariates)
        self.means = (means - centres @ slopes).reshape(labels.shape)
        errors = placed.values - self.means.take(blocks) - covariates @ slopes

        def sums(terms: sparse.csr_array, owners: Ints) -> sparse.csr_array:
            shape = max(*placed.shape, len(placed)), len(placed)
            return sparse.csr_array((np.ones(len(placed)), (owners, ratings)), shape=shape) @ terms

        # A few heavy raters or hits may dominate a block: count them by Kish's effective number.
        owners = placed.rows, placed.columns, ratings
        concentration = np.maximum(
            *(sums(members * shares[:, None], side).power(2).sum(axis=0) for side in owners[:2])
        )
        self._degrees = np.maximum(ratio(np.ones(1), concentration, 0) - 1, FEWEST_DEGREES)
        n_left = len(placed) - np.count_nonzero(self.count)
        errors *= np.sqrt(
            (1 + 1 / self._degrees)[blocks] * n_left / max(n_left - np.vdot(inverse, gram), 1)
        )

        # A rating moves its own block's mean, and every adjusted mean through the slopes.
        scores = sparse.hstack([members * shares[:, None], covariates * weights[:, None]], "csr")
        scores = sparse.csr_array(scores * errors[:, None])
        through_slopes = centres @ inverse
        own = np.eye(self.count.size) + through_slopes @ centres.T * self.mass.ravel()
        influence = np.hstack([own, -through_slopes])
        totals = (sums(scores, side) for side in owners)
        self._covariances = np.array(
            [influence @ (of.T @ of).toarray() @ influence.T for of in totals]
        )

    def standard_errors(self, combinations: Floats) -> Floats:
        """One for each row of `combinations`, whose columns are the blocks."""
        by_user, by_item, by_rating = ((combinations @ self._covariances) * combinations).sum(-1)
        # By chance the two-way variance can fall below that of independent ratings, even below 0.
        return np.sqrt(np.maximum(by_user + by_item - by_rating, by_rating).clip(min=0))

    def estimate(self, combinations: Floats) -> Estimate:
        """One combination of the means for each block."""
        value, margin = (
            np.where(self.count, each.reshape(self.count.shape), np.nan)
            for each in (
                combinations @ self.means.ravel(),
                _t_value(self._degrees) * self.standard_errors(combinations),
            )
        )
        return Estimate(self.count, value, value - margin, value + margin)


class Lift:
    """The mean of rating - expected rating in each block, less its two clusters' own effects.

    The baseline is never quite right, and clusters are quick to gather those for whom it errs the
    same way. So each cluster's own level, range and drift are fitted again here, on the ratings
    that measure the lift. The lifts of each row and column then average 0 over its ratings.
    """

    def __init__(self, residuals: Triples, labels: Labels, baseline: Baseline) -> None:
        placed = labels.placed(residuals)
        slopes = baseline.slopes(placed)
        clusters = labels.users[placed.rows], labels.items[placed.columns]
        covariates = [
            _by_cluster(terms * slopes[:, None], own, size)
            for terms, own, size in zip(
                baseline.confounders(placed), clusters, labels.shape, strict=True
            )
        ]
        self._residuals = BlockMeans(placed, labels, sparse.hstack(covariates, "csr"))
        self._noise = ratio(placed.values @ placed.values, np.asarray(len(placed)), 0)
        slopes = labels.totals(labels.blocks(placed), placed.measure * slopes)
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
        shift = sign * _t_value(size - 1) / np.sqrt(size) - skewness / (6 * size)
        root = np.cbrt(1 + skewness * shift)
        return means - deviation * 3 * shift / (root**2 + root + 1)

    return Estimate(
        count, means, bound(1).clip(np.fmin(low, means)), bound(-1).clip(max=np.fmax(high, means))
    )


def shares_rated(count: Ints, labels: Labels, sampled: float) -> Estimate:
    """The share of each block's (user, item) pairs that have a rating.

    `count` is of the ratings that fell in a random sample of the share `sampled`.
    """
    n_pairs, z = sampled * np.outer(*labels.sizes), stats.norm.ppf((1 + CONFIDENCE) / 2)
    # The score interval for the size of a binomial trial.
    width = z**2 * (1 - sampled)
    middle, margin = count + width / 2, np.sqrt(width * (count + width / 4))
    value, low, high = (
        np.where(count, each / n_pairs, np.nan).clip(0, 1)
        for each in (count, middle - margin, middle + margin)
    )
    return Estimate(count, value, low, high)


def _by_cluster(terms: Floats, clusters: Ints, n_clusters: int) -> sparse.csr_array:
    """A copy of the columns for each cluster, which is 0 outside that cluster's rows."""
    n_rows, n_terms = terms.shape
    columns = clusters[:, None] * n_terms + np.arange(n_terms)
    return sparse.csr_array(
        (terms.ravel(), columns.ravel(), n_terms * np.arange(n_rows + 1)),
        shape=(n_rows, n_clusters * n_terms),
    )


def _centring(mass: Floats, slopes: Floats) -> Floats:
    """The matrix that takes from the block means what a shift in each cluster's level explains."""
    n_rows, n_columns = mass.shape
    clusters = np.hstack(
        [np.repeat(np.eye(n_rows), n_columns, axis=0), np.tile(np.eye(n_columns), (n_rows, 1))]
    )
    sums, effects = clusters.T * mass.ravel(), clusters * slopes.reshape(-1, 1)
    centring = np.eye(mass.size) - effects @ np.linalg.pinv(sums @ effects, rcond=1e-10) @ sums
    return np.where(abs(centring) < 1e-9, 0, centring)  # a lone cluster's lift is exactly 0


def _t_value(degrees: Floats | Ints) -> Floats:
    return stats.t.ppf((1 + CONFIDENCE) / 2, degrees)
