"""Bayesian regression on sparse features that come in groups, each with a learnt variance.

This is automatic relevance determination: a group that explains nothing loses its variance, and
with it its coefficients.
"""

import math

import numpy as np
from numpy.random import Generator
from scipy import sparse

from recco.compute.arrays import Floats, Ints
from recco.compute.communicator import ALONE, Communicator
from recco.compute.kernels import kernel
from recco.layered.pace import Pace

DISCOUNT = 1.0
"""Standard errors taken off each variance, so that many useless groups do not add up to harm."""
RETRIAL = 4
"""A group without variance is looked at again in one sweep of this many."""
MAX_POOLED = 20_000_000
"""Entries of a sharded design that one machine is asked to hold. Past it, rows are sampled."""


class SparseRegression:
    """target[row] ~ N(design[row] @ b, 1 / precision[row]), with b[j] ~ N(0, variance[group]).

    Each coefficient's draw waits for the one before, so rows that lie on several `shards` are
    pooled on the first.
    """

    def __init__(
        self, design: sparse.sparray, groups: Ints, n_groups: int, shards: Communicator = ALONE
    ) -> None:
        self.design, self.groups, self.shards = sparse.csc_array(design), groups, shards
        if shards.n_shards > 1:
            by_row = sparse.csr_array(design)
            step = shards.stride(by_row.nnz, MAX_POOLED)
            self.sent_rows = np.flatnonzero(np.diff(by_row.indptr))[::step]
            shards.gather(by_row[self.sent_rows], self._keep_pooled)
        self.variances, self.pace, self.n_sweeps = np.zeros(n_groups), Pace(n_groups), 0
        self.coefficients = np.zeros(len(groups), np.float32)
        self.expected = np.zeros(len(groups), np.float32)
        """The conditional means behind the latest coefficients."""

    def redraw(self, residuals: Floats, precisions: Floats, rng: Generator) -> None:
        """Draw each coefficient in turn, updating `residuals`; then refit the variances."""
        slope, information = self._sweep(residuals, precisions, rng)
        step = (slope - DISCOUNT * np.sqrt(2 * information)) / np.maximum(information, 1e-30)
        # Pace may move a variance by half. Only a plain Fisher scoring step may do more.
        reach = np.maximum(np.abs(step), self.variances / 2)
        self.variances = np.maximum(self.variances + self.pace.scaled(step).clip(-reach, reach), 0)
        self.n_sweeps += 1

    def score_test(self, residuals: Floats, precisions: Floats, rng: Generator) -> Floats:
        """Before any draw: for each group, the z-score of the evidence that it has a variance."""
        slope, information = self._sweep(residuals, precisions, rng)
        return slope / np.sqrt(np.maximum(2 * information, 1e-30))

    def posterior_mean(
        self, targets: Floats, precisions: Floats, n_sweeps: int, rng: Generator
    ) -> Floats:
        """Run a chain of this regression alone, and average its later two thirds."""
        residuals, total = targets.astype(np.float32), np.zeros(len(self.groups), np.float32)
        for sweep in range(n_sweeps):
            self.redraw(residuals, precisions, rng)
            total += self.expected * (sweep >= n_sweeps // 3)
        return total / (n_sweeps - n_sweeps // 3)

    def _sweep(self, residuals: Floats, precisions: Floats, rng: Generator) -> Floats:
        if self.shards.n_shards == 1:
            return self._scan(self.design, residuals, precisions, rng)

        def scan_pooled(residuals: Floats, precisions: Floats) -> tuple[Floats, Floats, Floats]:
            scores = self._scan(self.pooled, residuals, precisions, rng)
            return scores, self.coefficients, self.expected

        before, sent = (
            self.coefficients.copy(),
            (residuals[self.sent_rows], precisions[self.sent_rows]),
        )
        scores, self.coefficients, self.expected = self.shards.pool(sent, scan_pooled)
        residuals -= self.design @ (self.coefficients - before)
        return scores

    def _keep_pooled(self, parts: list[sparse.csr_array]) -> None:
        self.pooled = sparse.vstack(parts, format="csr").tocsc()

    def _scan(
        self, design: sparse.csc_array, residuals: Floats, precisions: Floats, rng: Generator
    ) -> Floats:
        return _redraw_coefficients(
            design.indptr,
            design.indices,
            design.data,
            self.groups,
            self.variances,
            self.coefficients,
            self.expected,
            residuals,
            precisions,
            self.n_sweeps % RETRIAL == 0,
            rng,
        )


@kernel
def _redraw_coefficients(
    starts: Ints,
    rows: Ints,
    values: Floats,
    groups: Ints,
    variances: Floats,
    coefficients: Floats,
    expected: Floats,
    residuals: Floats,
    precisions: Floats,
    tries_all: bool,
    rng: Generator,
) -> Floats:
    """Returns, for each group, twice the slope and twice the Fisher information in its variance."""
    scores = np.zeros((2, len(variances)))
    for feature in range(len(groups)):
        group, old = groups[feature], coefficients[feature]
        variance, strength, pull = variances[group], 0.0, 0.0
        if variance == 0 and old == 0 and not tries_all:
            expected[feature] = 0
            continue
        entries = range(np.uint64(starts[feature]), np.uint64(starts[feature + 1]))
        for entry in entries:
            weighted = precisions[np.uint32(rows[entry])] * values[entry]
            strength += weighted * values[entry]
            pull += weighted * residuals[np.uint32(rows[entry])]
        prior_share = 1 / (1 + strength * variance)
        pull = (pull + strength * old) * prior_share
        if starts[feature + 1] - starts[feature] > 1:  # one entry cannot be told from the noise
            scores[0, group] += pull * pull - strength * prior_share
            scores[1, group] += (strength * prior_share) ** 2
        noise = math.sqrt(variance * prior_share) * rng.standard_normal() if variance > 0 else 0.0
        expected[feature], coefficients[feature] = variance * pull, variance * pull + noise
        change = coefficients[feature] - old
        if change != 0:
            for entry in entries:
                residuals[np.uint32(rows[entry])] -= change * values[entry]
    return scores
