"""Lift: how far the held-out ratings of each block lie from the baseline, and how surely."""

import numpy as np
from scipy import sparse

from recco.compute.arrays import Floats, Ints
from recco.compute.ratios import ratio
from recco.compute.triples import Triples
from recco.segmentation.baseline import Baseline
from recco.segmentation.estimates import Estimate, t_value
from recco.segmentation.labels import Labels

FEWEST_DEGREES = 3
"""Of freedom. With fewer, Student's t has no variance."""
CONFOUNDER_RIDGE = 1.0
"""In ratings. It matters only where a cluster has hardly more ratings than there are terms."""


class BlockMeans:
    """The weighted mean of each block, adjusted for covariates (an analysis of covariance).

    Ratings that share a user or an item are not independent, so variances are clustered both ways
    (Cameron, Gelbach and Miller, 2011):

        variance = variance by user + variance by item - variance by single rating
    """

    def __init__(self, placed: Triples, labels: Labels, covariates: sparse.csr_array) -> None:
        blocks, weights = labels.blocks(placed), placed.measure
        self.count = labels.totals(blocks).astype(int)
        self.mass = labels.totals(blocks, weights)
        shares = weights / self.mass.take(blocks)
        members = _indicators(blocks, self.count.size)
        averaging = members * shares[:, None]

        # The slopes are learnt within blocks, so that they cannot absorb a true lift.
        plain_means = (shares * placed.values) @ members
        centres = (members.T * shares @ covariates).toarray()
        gram = (covariates.T * weights @ covariates).toarray()
        gram -= centres.T * self.mass.ravel() @ centres
        ridge = CONFOUNDER_RIDGE * float(ratio(np.trace(gram), np.asarray(covariates.nnz), 0)) or 1
        inverse = np.linalg.inv(gram + ridge * np.eye(len(gram)))
        slopes = inverse @ ((weights * (placed.values - plain_means[blocks])) @ covariates)
        self.means = (plain_means - centres @ slopes).reshape(labels.shape)

        # Residuals understate the errors, by the degrees of freedom that the fit used up.
        by_user = _indicators(placed.rows, placed.n_rows).T.tocsr()
        by_item = _indicators(placed.columns, placed.n_columns).T.tocsr()
        self._degrees = _degrees_of_freedom(by_user @ averaging, by_item @ averaging)
        n_left = len(placed) - np.count_nonzero(self.count)
        n_free = max(n_left - np.vdot(inverse, gram), 1)
        errors = placed.values - self.means.take(blocks) - covariates @ slopes
        errors *= np.sqrt((1 + 1 / self._degrees)[blocks] * n_left / n_free)

        # The sandwich: a rating moves its own block's mean, and every mean through the slopes.
        scores = sparse.hstack([averaging, covariates * weights[:, None]], "csr")
        scores = sparse.csr_array(scores * errors[:, None])
        through_slopes = centres @ inverse
        own = np.eye(self.count.size) + through_slopes @ centres.T * self.mass.ravel()
        bread = np.hstack([own, -through_slopes])
        totals = by_user @ scores, by_item @ scores, scores
        self._covariances = np.array(
            [bread @ (sums.T @ sums).toarray() @ bread.T for sums in totals]
        )

    def standard_errors(self, combinations: Floats) -> Floats:
        """One for each row of `combinations`, whose columns are the blocks."""
        by_user, by_item, by_rating = ((combinations @ self._covariances) * combinations).sum(-1)
        # By chance the two-way variance can fall below that of independent ratings, even below 0.
        return np.sqrt(np.maximum(by_user + by_item - by_rating, by_rating).clip(min=0))

    def estimate(self, combinations: Floats) -> Estimate:
        """One combination of the means for each block."""
        values = combinations @ self.means.ravel()
        margins = t_value(self._degrees) * self.standard_errors(combinations)
        value, margin = (
            np.where(self.count, flat.reshape(self.count.shape), np.nan)
            for flat in (values, margins)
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

    def z_score(self, pattern: Floats) -> float:
        """By how many standard errors the lifts follow a pattern that was found without them."""
        contrast = (self._residuals.mass * pattern).ravel() @ self._centring
        (error,) = self._residuals.standard_errors(contrast[None])
        # A block of a rating or two shows no spread of its own, and would seem certain.
        count = self._residuals.count.ravel()
        error = max(error, np.sqrt(self._noise * ratio(contrast**2, count, 0).sum()))
        return float(ratio(contrast @ self._residuals.means.ravel(), error, 0))


def _indicators(groups: Ints, n_groups: int) -> sparse.csr_array:
    """0 or 1, as (ratings, groups)."""
    ratings = np.arange(len(groups))
    return sparse.csr_array((np.ones(len(groups)), (ratings, groups)), (len(groups), n_groups))


def _degrees_of_freedom(*shares: sparse.csr_array) -> Floats:
    """Of each block, from each user's share of it and each item's, as (owners, blocks).

    A few heavy raters or hits may dominate a block, so they count by Kish's effective number.
    """
    concentration = np.maximum(*(side.power(2).sum(axis=0) for side in shares))
    return np.maximum(ratio(np.ones(1), concentration, 0) - 1, FEWEST_DEGREES)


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
