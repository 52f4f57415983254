"""Self-training targets for text: each row's cluster as the other rows see it.

A cluster's profile is its distribution over the raw columns. A row that helped to make a profile
always fits it, most of all through its rare columns, so plain EM barely moves. Scoring each row
against profiles made without it removes that bias.
"""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import inner_kernel, kernel
from recco.deep.coclustering.starts import smoothed_labels

PSEUDO_COUNTS = 8.0
"""Added to each profile for each column, on average, in units of the mean non-zero cell.
With 2, chance words hold the halves of a split class apart."""
ALL_PSEUDO_COUNTS = 40.0
"""The most that all the profiles get together. More would drown small clusters, and empty them."""
UNIFORM_SHARE = 0.2
"""The part of the pseudo-counts that is spread evenly; the rest follows the column sums.
Near 0, split classes stay split; at 1, accuracy on small sets can fall below the start's."""
INVERSE_TEMPERATURES = 1.5, 5.0
"""Where deterministic annealing begins and ends. While the posterior is soft, clusters
that differ only by chance merge, and the start's mistakes are forgotten."""
FIRST_PER_CLUSTER = 0.3
"""Raises the first inverse temperature past five clusters. With 17, true ones merged below 4."""
ANNEALING_SHARE = 0.5
"""Of the training. The network needs the rest to learn the labels that are kept."""
EM_STEPS = 5
"""For each target. Annealing needs some 50 in all: with 20 it was no better than none."""
SIZE_WEIGHT = 0.5
"""On the log of a cluster's share. The scores are tempered, so the prior must be too."""
SERIES_LIMIT = 0.02
"""Below it four terms give log(1 - u) to 1e-9, and several times faster than the logarithm."""
SMALLEST_CLUSTER = 0.15
"""A cluster is kept from shrinking below this part of an equal share, unless it starts there.
Low enough for real classes of very unequal size."""


class LeaveOneOutPosterior:
    """P(k | row i) under a mixture of multinomials fitted to the memberships of the other rows."""

    def __init__(self, counts: sparse.csr_array, start_labels: Ints, n_clusters: int) -> None:
        start_shares = np.bincount(start_labels, minlength=n_clusters) / len(start_labels)
        self.min_shares = np.minimum(start_shares, SMALLEST_CLUSTER / n_clusters)
        self.counts = counts / (counts.data.mean() if counts.nnz else 1)
        self.lengths = self.counts.sum(axis=1)[:, None]
        sums = self.counts.sum(axis=0)
        popularity = sums / (sums.mean() or 1)
        strength = min(PSEUDO_COUNTS, ALL_PSEUDO_COUNTS / n_clusters)
        self.prior = strength * (UNIFORM_SHARE + (1 - UNIFORM_SHARE) * popularity)
        self.best_labels, self.best_fit = start_labels, self.held_out_fit(start_labels)

    def __call__(self, memberships: Floats, progress: float) -> Floats:
        """The targets, when the share `progress` of the training is done.

        Annealing can also melt a small true cluster. So after it the targets are the labels with
        the best `held_out_fit` so far, and the start's are among the candidates.
        """
        lowest, last = INVERSE_TEMPERATURES
        n_clusters = memberships.shape[1]
        if progress >= ANNEALING_SHARE:
            labels = self.posterior(memberships, last).argmax(axis=1)
            if (fit := self.held_out_fit(labels)) > self.best_fit:
                self.best_fit, self.best_labels = fit, labels
            return smoothed_labels(self.best_labels, n_clusters)
        first = np.clip(FIRST_PER_CLUSTER * n_clusters, lowest, last)
        inverse_temperature = first * (last / first) ** (progress / ANNEALING_SHARE)
        for _ in range(EM_STEPS):
            posterior = self.posterior(memberships, inverse_temperature)
            # All the rows move at once, and undamped they can swap clusters back and forth.
            memberships = (memberships + posterior) / 2
        return posterior

    def held_out_fit(self, labels: Ints) -> float:
        """The mean of log P(row, its label), each under the other rows' profiles."""
        members = np.eye(len(self.min_shares))[labels]
        log_shares = np.log(members.mean(axis=0)[labels])
        return float(np.mean((members * self.log_likelihoods(members)).sum(axis=1) + log_shares))

    def posterior(self, memberships: Floats, inverse_temperature: float) -> Floats:
        """softmax(inverse_temperature score[i, k] + SIZE_WEIGHT log share[k]).

        Cells are not independent, so the likelihood itself is far too sure. Dividing it by the
        row's length, and then by its spread, gives it the same say on any data.
        """
        shares = memberships.mean(axis=0, dtype=float) + 1e-9
        shares /= shares.sum()
        scores = self.log_likelihoods(memberships) / (self.lengths + 1e-9)
        scores -= (scores @ shares)[:, None]
        spread = np.sqrt((scores**2 @ shares).mean()) + 1e-9
        logits = enforce_min_shares(
            inverse_temperature * scores / spread + SIZE_WEIGHT * np.log(shares), self.min_shares
        )
        return softmax(logits, axis=1).clip(min=1e-6)  # subnormal gradients would be slow

    def log_likelihoods(self, memberships: Floats) -> Floats:
        """sum_j x[i, j] log profile[k, j], where row i is left out of the profiles."""
        counts, memberships = self.counts, memberships.astype(np.float64)
        totals = counts.T @ memberships + self.prior[:, None]
        logs = counts @ np.log(totals)
        logs += _leave_out_corrections(
            counts.indptr, counts.indices, counts.data, memberships, 1 / totals
        )
        return logs - self.lengths * np.log(totals.sum(axis=0) - memberships * self.lengths)


def enforce_min_shares(logits: Floats, min_shares: Floats) -> Floats:
    """Raise each cluster's logits just enough for it to win its least share of the rows."""
    behind = np.sort(logits.max(axis=1, keepdims=True) - logits, axis=0)
    last_winners = np.maximum(np.ceil(min_shares * len(logits)).astype(int) - 1, 0)
    return logits + behind[last_winners, np.arange(len(min_shares))]


@kernel
def _leave_out_corrections(
    starts: Ints, columns: Ints, values: Floats, memberships: Floats, inverse_totals: Floats
) -> Floats:
    """sum_j x[i, j] log(1 - u), where u is row i's part of totals[j, k]."""
    sums = np.zeros_like(memberships)
    by_cluster = np.ascontiguousarray(inverse_totals.T)
    for row in range(len(sums)):
        cells = slice(starts[row], starts[row + 1])
        for cluster in range(sums.shape[1]):
            sums[row, cluster] = _row_correction(
                columns[cells], values[cells], memberships[row, cluster], by_cluster[cluster]
            )
    return sums


@inner_kernel
def _row_correction(columns: Ints, values: Floats, membership: float, inverses: Floats) -> float:
    # Without a branch or a signed index, the first loop vectorises. Most rows need no second.
    total, n_large = 0.0, 0
    for cell in range(len(values)):
        u = membership * values[cell] * inverses[np.uint64(columns[cell])]
        total -= (u < SERIES_LIMIT) * values[cell] * u * (1 + u * (1 / 2 + u * (1 / 3 + u / 4)))
        n_large += u >= SERIES_LIMIT
    for cell in range(len(values) if n_large else 0):
        u = membership * values[cell] * inverses[np.uint64(columns[cell])]
        if u >= SERIES_LIMIT:
            total += values[cell] * np.log(1 - u)
    return total
