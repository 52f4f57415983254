"""Self-training targets for text: each row's cluster as the other rows see it.

A cluster's profile is its distribution over the raw columns. A row that helped to make a profile
always fits it, most of all through its rare columns, so plain EM barely moves. Scoring each row
against profiles made without it removes that bias.
"""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from recco.compute.arrays import Floats, Ints
from recco.compute.threads import kernel

PSEUDO_COUNTS = 8.0
"""Added to each profile for each column, on average, in units of the mean non-zero cell."""
ALL_PSEUDO_COUNTS = 40.0
"""The most that all the profiles get together. More would drown small clusters, and empty them."""
UNIFORM_SHARE = 0.2
"""The part of the pseudo-counts that is spread evenly; the rest follows the column sums."""
SHARPNESS = 4.0
SMALLEST_CLUSTER = 0.15
"""A cluster is kept from shrinking below this part of an equal share, unless it starts there."""


class LeaveOneOutPosterior:
    """P(k | row i) under a mixture of multinomials fitted to the memberships of the other rows."""

    def __init__(self, counts: sparse.csr_array, start_shares: Floats) -> None:
        self.min_shares = np.minimum(start_shares, SMALLEST_CLUSTER / len(start_shares))
        self.counts = counts / (counts.data.mean() if counts.nnz else 1)
        self.lengths = self.counts.sum(axis=1)[:, None]
        sums = self.counts.sum(axis=0)
        popularity = sums / (sums.mean() or 1)
        strength = min(PSEUDO_COUNTS, ALL_PSEUDO_COUNTS / len(start_shares))
        self.prior = strength * (UNIFORM_SHARE + (1 - UNIFORM_SHARE) * popularity)

    def __call__(self, memberships: Floats) -> Floats:
        """softmax(SHARPNESS * score[i, k] + log(share[k]) / 2), with scores of unit spread.

        Cells are not independent, so the likelihood itself is far too sure. Dividing it by the
        row's length, and then by its spread, gives it the same say on any data.
        """
        shares = memberships.mean(axis=0, dtype=float) + 1e-9
        shares /= shares.sum()
        scores = self.log_likelihoods(memberships) / (self.lengths + 1e-9)
        scores -= (scores @ shares)[:, None]
        spread = np.sqrt((scores**2 @ shares).mean()) + 1e-9
        logits = enforce_min_shares(
            SHARPNESS * scores / spread + np.log(shares) / 2, self.min_shares
        )
        return softmax(logits, axis=1).clip(min=1e-6)  # subnormal gradients would be slow

    def log_likelihoods(self, memberships: Floats) -> Floats:
        """sum_j x[i, j] log profile[k, j], where row i is left out of the profiles."""
        counts, memberships = self.counts, memberships.astype(np.float64)
        totals = counts.T @ memberships + self.prior[:, None]
        logs = _leave_one_out_log_totals(
            counts.indptr, counts.indices, counts.data, memberships, totals
        )
        return logs - self.lengths * np.log(totals.sum(axis=0) - memberships * self.lengths)


def enforce_min_shares(logits: Floats, min_shares: Floats) -> Floats:
    """Raise each cluster's logits just enough for it to win its least share of the rows."""
    behind = np.sort(logits.max(axis=1, keepdims=True) - logits, axis=0)
    last_winners = np.maximum(np.ceil(min_shares * len(logits)).astype(int) - 1, 0)
    return logits + behind[last_winners, np.arange(len(min_shares))]


@kernel
def _leave_one_out_log_totals(
    starts: Ints, columns: Ints, values: Floats, memberships: Floats, totals: Floats
) -> Floats:
    sums = np.zeros_like(memberships)
    for row in range(len(sums)):
        for cell in range(starts[row], starts[row + 1]):
            for cluster in range(sums.shape[1]):
                others = totals[columns[cell], cluster] - memberships[row, cluster] * values[cell]
                sums[row, cluster] += values[cell] * np.log(others)
    return sums
