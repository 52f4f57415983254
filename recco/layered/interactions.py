"""Each row's own liking for the other side's attributes, such as a reader's for one author.

Such effects are too many and too rare for the factors to hold. They get a coefficient for each
(row, feature) that the log contains, and a variance for each column of attributes. Coming back to
a rare feature is a sign of liking it, so the prior mean rises with the log of a row's visits.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from recco.compute.arrays import Bools, Floats, Ints, take
from recco.compute.communicator import ALONE, Communicator
from recco.compute.covariates import Covariates
from recco.compute.ragged import find, rows_of, spliced, starts_of
from recco.compute.records import Record, array, lengths, positions
from recco.layered.context import Residuals
from recco.layered.regression import SparseRegression

TESTED_ENTRIES = 400_000
"""A column is tested on a sample of rows that gives about this many entries."""
LEAST_EVIDENCE = 2.5
"""As a z-score."""
LEAST_GAIN = 2e-4
"""A column is not worth its time unless it may explain this share of the noise."""
MAX_ENTRIES = 10_000_000
"""Of one side's design matrix. The columns with the most evidence come first."""
MOST_USUAL_VISITS = 2
"""A column is rare if the median rating shares its feature with at most this many of its row's."""


@dataclass(frozen=True, eq=False)
class Interactions(Record):
    unexplained: float
    """The prior variance of what the coefficients add to an average pair."""
    variances: Floats = array("features")
    """The prior variance of a coefficient: one for all the features of a column."""
    loyalties: Floats = array("features")
    """What a unit of log visits adds to a coefficient, likewise."""
    counts: Ints = lengths("rows", of="entries")
    features: Ints = positions("entries", into="features")
    coefficients: Floats = array("entries")
    """For the row's next visit."""

    @classmethod
    def none(cls, n_rows: int) -> Interactions:
        entries = np.zeros(0, np.int32), np.zeros(0, np.float32)
        return cls(0.0, np.zeros(0), np.zeros(0), np.zeros(n_rows, np.int64), *entries)

    def of_pairs(self, rows: Ints, others: sparse.csr_array) -> sparse.csr_array:
        """What each feature adds to each pair, given the features of the pair's other half."""
        rows = np.repeat(rows, np.diff(others.indptr))
        found = find(self._starts, self.features, rows, others.indices.astype(np.int32))
        effects = others.data * take(self.coefficients, found)
        return sparse.csr_array((effects, others.indices, others.indptr), others.shape)

    def refitted(
        self, rows: Ints, counts: Ints, others: Covariates, residuals: Floats, precisions: Floats
    ) -> Interactions:
        """With `rows` fitted anew by ridge regression. `others` has a row for each rating."""
        used = self.variances > 0
        design, owners, features = _design(rows_of(counts), _only(others.matrix, used))
        spreads, loyalties = np.sqrt(self.variances[features]), self.loyalties[features]
        visits = np.bincount(design.indices, minlength=len(features))
        residuals = residuals - design @ (loyalties * np.log(visits))
        scaled = sparse.csr_array(design * spreads * np.sqrt(precisions)[:, None])
        system = LinearOperator(
            (len(spreads),) * 2, lambda x: x + scaled.T @ (scaled @ x), dtype=float
        )
        solved = cg(system, scaled.T @ (np.sqrt(precisions) * residuals), rtol=1e-9)[0]
        counts, features, coefficients = spliced(
            self.counts,
            rows,
            np.bincount(owners, minlength=len(rows)),
            (self.features, features),
            (self.coefficients, solved * spreads + loyalties * np.log1p(visits)),
        )
        return replace(self, counts=counts, features=features, coefficients=coefficients)

    @cached_property
    def _starts(self) -> Ints:
        return starts_of(self.counts)


class InteractionTerm:
    """The chain's state for one side's `Interactions`, over the columns that earn a place."""

    def __init__(
        self,
        rows: Ints,
        columns: Ints,
        others: Covariates,
        cells: Residuals,
        rng: Generator,
        shards: Communicator,
    ) -> None:
        """`rows` and `columns` are each rating's. The rows are numbered across all the shards."""
        used = _worth_fitting(rows, columns, others, cells, rng, shards)[others.groups]
        matrix = _only(others.matrix, used)
        design, self.owners, self.features = _design(rows, matrix[columns], shards)
        self.groups, self.rng, self.shards = others.groups, rng, shards
        groups, n_groups = others.groups[self.features], len(others.names)
        self.visits = shards.sum(np.bincount(design.indices, minlength=len(groups)))
        self.likings = SparseRegression(design, groups, n_groups, shards)
        self.loyalties = SparseRegression(
            design @ _log_visits(self.visits, groups, n_groups),
            np.arange(n_groups, dtype=groups.dtype),
            n_groups,
            shards,
        )
        self.effects = np.zeros(len(rows) if len(self.features) else 0, np.float32)
        """What the term adds to each rating's score."""
        self.liking_sums = np.zeros(len(groups), np.float32)
        self.loyalty_sums, self.variance_sums = np.zeros(n_groups, np.float32), np.zeros(n_groups)

    def redraw(self, cells: Residuals) -> None:
        if len(self.features):
            self.effects += cells.values
            precisions = cells.precisions
            for regression in (self.likings, self.loyalties):
                regression.redraw(cells.values, precisions, self.rng)
            self.effects -= cells.values

    def record(self) -> None:
        self.liking_sums += self.likings.expected
        self.loyalty_sums += self.loyalties.expected
        self.variance_sums += self.likings.variances

    def usual_loyalties(self, n_draws: int) -> Floats:
        """What loyalty adds to an average rating, for each group."""
        return self._mean_row(self.loyalties.design) * self.loyalty_sums / n_draws

    def interactions(self, rows: range, n_draws: int) -> Interactions:
        variances = self.variance_sums[self.groups] / n_draws
        loyalties = self.loyalty_sums[self.groups] / n_draws
        coefficients = self.liking_sums / n_draws
        coefficients += loyalties[self.features] * np.log1p(self.visits)
        unexplained = float(self._mean_row(self.likings.design.power(2)) @ variances[self.features])
        own = slice(*np.searchsorted(self.owners, [rows.start, rows.stop]))
        counts = np.bincount(self.owners[own] - rows.start, minlength=len(rows))
        entries = self.features[own], coefficients[own]
        return Interactions(unexplained, variances, loyalties, counts, *entries)

    def _mean_row(self, design: sparse.csc_array) -> Floats:
        totals, n_ratings = self.shards.sum((design.sum(axis=0), design.shape[0]))
        return totals / n_ratings


def _log_visits(visits: Ints, groups: Ints, n_groups: int) -> sparse.csr_array:
    """(coefficients, groups): the log of each one's visits, if its column is a rare one."""
    by_group = sparse.eye_array(n_groups, format="csr", dtype=np.float32)[groups]
    is_rare = 2 * (visits * (visits <= MOST_USUAL_VISITS)) @ by_group > visits @ by_group
    log_visits = (np.log(visits) * is_rare[groups]).astype(np.float32)
    return sparse.csr_array(by_group * log_visits[:, None])


def _worth_fitting(
    rows: Ints,
    columns: Ints,
    others: Covariates,
    cells: Residuals,
    rng: Generator,
    shards: Communicator,
) -> Bools:
    """For each group, whether the residuals of the current draw call for it."""
    n_groups = len(others.names)
    evidence, sizes = np.zeros(n_groups), np.zeros(n_groups)
    counts, precisions = np.bincount(columns, minlength=others.matrix.shape[0]), cells.precisions
    for group in range(n_groups):
        matrix = _only(others.matrix, others.groups == group)
        sizes[group] = shards.sum(counts @ np.diff(matrix.indptr))
        if sizes[group] > MAX_ENTRIES:
            continue
        tested = np.flatnonzero(rows % (1 + int(sizes[group]) // TESTED_ENTRIES) == 0)
        design = _design(rows[tested], matrix[columns[tested]], shards)[0]
        test = SparseRegression(design, np.zeros(design.shape[1], others.groups.dtype), 1, shards)
        (z_score,) = test.score_test(cells.values[tested], precisions[tested], rng)
        n_tested = shards.sum(len(tested))
        # For a weak effect, the squared error falls by about twice the squared z-score.
        if z_score > LEAST_EVIDENCE and 2 * z_score**2 > LEAST_GAIN * n_tested:
            evidence[group] = z_score**2 / n_tested
    chosen = np.zeros(n_groups, bool)
    for group in np.argsort(-evidence)[: np.count_nonzero(evidence)]:
        chosen[group] = sizes[chosen].sum() + sizes[group] <= MAX_ENTRIES
    return chosen


def _only(matrix: sparse.csr_array, features: Bools) -> sparse.csr_array:
    """The same shape, with entries in the flagged features alone."""
    kept = features[matrix.indices]
    starts = starts_of(kept)[matrix.indptr]
    return sparse.csr_array((matrix.data[kept], matrix.indices[kept], starts), matrix.shape)


def _design(
    rows: Ints, others: sparse.csr_array, shards: Communicator = ALONE
) -> tuple[sparse.csr_array, Ints, Ints]:
    """A column for each (row, feature) that occurs, and the row and the feature of each column."""
    width = max(others.shape[1], 1)
    keys = np.repeat(rows.astype(np.int64) * width, np.diff(others.indptr)) + others.indices
    own_keys, places = np.unique(keys, return_inverse=True)
    keys = shards.union(own_keys)
    places = np.searchsorted(keys, own_keys)[places]
    entries = others.data, places.astype(np.int32), others.indptr.astype(np.int32)
    owners, features = np.divmod(keys, width)
    return sparse.csr_array(entries, (len(rows), len(keys))), owners, features.astype(np.int32)
