"""The signals that a log's evidence gives for each pair of a user and a candidate item."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from recco.choice.content import N_CHANNELS
from recco.choice.cooccurrence import Links
from recco.choice.evidence import Evidence
from recco.choice.histories import Histories
from recco.choice.popularity import HALF_LIVES
from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import kernel
from recco.compute.triples import Triples

LINK_DAMPING = 2.0
"""Added to an item's count where that divides its links, as one rater's links are mostly chance."""
RATE_PRIOR = 0.3
"""Ratings added to a count before its logarithm is taken."""
AGE_PRIOR = 0.005
"""Added to an age before its logarithm is taken."""

SIGNALS = ("walk", "svd", "sequence", "recent_svd", *(f"content_{n}" for n in range(N_CHANNELS)))
ITEM_FEATURES = (
    "log_rate",
    "log_count",
    "log_count_squared",
    *(f"log_count_{life}" for life in HALF_LIVES[1:]),
    "log_age",
)


@dataclass(frozen=True, eq=False)
class Candidates:
    """Some items, laid out so that their signals for a block of users are a few products.

    Either all have ratings, or all are new and known by their attributes alone.
    """

    evidence: Evidence
    features: sparse.csr_array | None
    """The covariates of all the items of `evidence`."""
    items: Ints
    rate_weights: Floats | None
    """The mix of `Popularity.shares` for items with ratings. None for new items."""

    @property
    def are_new(self) -> bool:
        return self.rate_weights is None

    def item_features(self) -> Floats:
        """(items, ITEM_FEATURES). A new item has only the count that its attributes predict."""
        popularity, share = self.evidence.popularity, self.evidence.sampled_share
        features = np.zeros((len(self.items), len(ITEM_FEATURES)), np.float32)
        if self.rate_weights is None:
            appeal = self.evidence.content.appeal.predict(self._own_features)[:, 0]
            features[:, 0] = features[:, 1] = appeal
        else:
            counts = popularity.counts[self.items]
            rates = popularity.shares()[self.items] @ self.rate_weights * popularity.log_size
            features[:, 0] = np.log(share * rates + RATE_PRIOR * HALF_LIVES[-1])
            features[:, 1] = np.log(share * counts + RATE_PRIOR)
            if popularity.clock.is_running:
                features[:, 3:-1] = np.log(share * popularity.decayed[self.items, 1:] + RATE_PRIOR)
                ages = popularity.total_ages[self.items] / counts.clip(1)
                features[:, -1] = np.log(ages + AGE_PRIOR)
        # The square of the log count, centred and scaled to be of a size with the rest.
        features[:, 2] = (features[:, 1] / 2 - 1) ** 2
        return features

    def prepare(self) -> None:
        """Lay out the tables, which threads would otherwise each do on their first block."""
        none, n_items = np.empty(0, np.int32), len(self.evidence.loadings)
        nobody = Triples(np.zeros(1, np.int64), none, np.empty(0), None, n_items)
        self.signals(self.evidence.histories(nobody))

    def signals(self, histories: Histories) -> dict[str, Floats]:
        """Those of SIGNALS that these items have, each as (users, items). None is negative."""
        cells, liked = histories.cells, histories.liked_profile
        profile = cells.to_csr(liked)
        signals = {"svd": self._smoothed(profile)}
        if not self.are_new:
            signals["walk"] = _dense_product(profile, self._walk)
        if self.evidence.popularity.clock.is_running and not self.are_new:
            signals["recent_svd"] = self._smoothed(cells.to_csr(histories.recent_profile))
            latest = cells.to_csr(histories.latest_profile)
            signals["sequence"] = _dense_product(latest, self._sequence)
        if self._channels:
            feature_profile = profile @ self.features
            for name, table in self._channels.items():
                signals[name] = _dense_product(feature_profile, table)
        for signal in signals.values():
            np.maximum(signal, 0, out=signal)
        return signals

    def _smoothed(self, profile: sparse.csr_array) -> Floats:
        return profile @ self.evidence.exposure.basis @ self._loadings.T

    @cached_property
    def _own_features(self) -> sparse.csr_array:
        assert self.features is not None
        return self.features[self.items]

    @cached_property
    def _loadings(self) -> Floats:
        if self.are_new:
            return self.evidence.content.loadings.predict(self._own_features)
        return self.evidence.loadings[self.items]

    @cached_property
    def _walk(self) -> sparse.csr_array:
        return self._steps(self.evidence.together, 0.5)

    @cached_property
    def _sequence(self) -> sparse.csr_array:
        return self._steps(self.evidence.in_sequence, 1.0)

    def _steps(self, links: Links, power: float) -> sparse.csr_array:
        """The links to these items, each divided by a power of its source's count."""
        steps = links.matrix[:, self.items]
        scales = (self.evidence.exposure.counts + np.float32(LINK_DAMPING)) ** -power
        steps.data *= np.repeat(scales, np.diff(steps.indptr))
        return steps

    @cached_property
    def _channels(self) -> dict[str, sparse.csr_array]:
        content = self.evidence.content
        if self.features is None or not (content.channels >= 0).any():
            return {}
        tables = zip(SIGNALS[-N_CHANNELS:], content.by_channel(self._own_features), strict=True)
        return {name: table for name, table in tables if table.nnz}


def _dense_product(left: sparse.csr_array, right: sparse.csr_array) -> Floats:
    product = np.zeros((left.shape[0], right.shape[1]), np.float32)
    _add_product(*_parts(left), *_parts(right), product)
    return product


def _parts(matrix: sparse.csr_array) -> tuple[Ints, Ints, Floats]:
    return matrix.indptr, matrix.indices, matrix.data


@kernel
def _add_product(
    starts: Ints,
    middles: Ints,
    weights: Floats,
    right_starts: Ints,
    columns: Ints,
    values: Floats,
    product: Floats,
) -> None:
    for row in range(len(product)):
        total = product[row]
        for cell in range(starts[row], starts[row + 1]):
            middle, weight = middles[cell], weights[cell]
            # Unsigned indices spare numba its test for negative ones.
            first, stop = np.uint64(right_starts[middle]), np.uint64(right_starts[middle + 1])
            for entry in range(first, stop):
                total[np.uint32(columns[entry])] += weight * values[entry]
