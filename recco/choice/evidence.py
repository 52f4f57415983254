"""What a log says about its items, and the signals that this gives for a user and an item."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from recco.choice.content import N_CHANNELS, Content
from recco.choice.cooccurrence import IN_SEQUENCE, TOGETHER, Links
from recco.choice.histories import Histories
from recco.choice.popularity import HALF_LIVES, Popularity
from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.covariates import Covariates
from recco.compute.exposure import DAMPING, RANK, Exposure, row_sums
from recco.compute.kernels import kernel
from recco.compute.records import Record, array, part
from recco.compute.triples import Triples

LINES_PER_COMPONENT = 8
"""A log supports one SVD component for this many users, or items. More would only fit its noise."""
FEWEST_COMPONENTS = 3
COMPONENTS_PER_RATING = 1.5
"""A dense log supports more than the usual RANK: this many for each rating of an average user or
item, up to twice as many. They were worth 3% of nDCG on ml-1m."""
MOST_ITERATIONS, FEWEST_ITERATIONS = 10, 3
"""Of the SVD. Its weaker components converge slowly, and dense logs' lists gain from them."""
SVD_BUDGET = 12_000_000
"""Work for all the iterations, in ratings, where a user or an item costs as much as 20."""
NOISE_SHARE = 0.9
"""How much of the weakest component is taken to be noise."""
LINK_DAMPING = 2.0
"""Added to an item's count where that divides its links, as one rater's links are mostly chance."""
RATE_PRIOR = 0.3
"""Ratings added to a count before its logarithm is taken."""
YOUNGEST = 0.005
"""Likewise for an age."""

SIGNALS = ("walk", "svd", "sequence", "recent_svd", *(f"content_{n}" for n in range(N_CHANNELS)))
ITEM_FEATURES = (
    "log_rate",
    "log_count",
    "log_count_squared",
    *(f"log_count_{life}" for life in HALF_LIVES[1:]),
    "log_age",
)


@dataclass(frozen=True, eq=False)
class Evidence(Record):
    """Statistics of one log. With M its mask and D = count + 5, D^-1/2 M D^-1/2 ~ U S V'."""

    mean_rating: float
    rating_spread: float
    popularity: Popularity = part(items="items")
    exposure: Exposure = part(columns="items", components="components")
    """D^-1/2 V."""
    loadings: Floats = array("items", "components")
    """D^1/2 V T. The taper T = (1 - 0.9 min(S)^2 / S^2)^1/2 fades the weak components."""
    squared_strengths: Floats = array("components")
    together: Links = part(items="items")
    in_sequence: Links = part(items="items")
    content: Content = part()
    sampled_share: float = 1.0
    """The share of the log behind all but `popularity`. Features are in that sample's units."""

    @classmethod
    def fit(cls, cells: Triples, covariates: Covariates | None) -> Evidence:
        """`covariates` have a row for each column of `cells`."""
        popularity = Popularity.fit(cells)
        mean = float(np.average(cells.values, weights=cells.weights))
        spread = float(np.average((cells.values - mean) ** 2, weights=cells.weights)) ** 0.5
        spread = spread if spread and np.ptp(cells.values) else 1.0  # else it is only rounding
        most = np.clip(COMPONENTS_PER_RATING * len(cells) / sum(cells.shape), RANK, 2 * RANK)
        rank = np.clip(min(cells.shape) // LINES_PER_COMPONENT, FEWEST_COMPONENTS, most)
        affordable = SVD_BUDGET // (len(cells) + 20 * sum(cells.shape))
        n_iter = np.clip(affordable, FEWEST_ITERATIONS, MOST_ITERATIONS)
        exposure = Exposure.fit(cells, int(rank), int(n_iter))
        squares = (exposure.project(cells) ** 2 / (cells.counts[:, None] + DAMPING)).sum(axis=0)
        loadings = (exposure.loadings * _taper(squares)).astype(np.float32)

        histories = Histories(cells, popularity.clock.ages_of(cells), mean, spread)
        together, in_sequence = Links.fit(histories, TOGETHER), Links.none(cells.n_columns)
        if popularity.clock.is_running:
            in_sequence = Links.fit(histories, IN_SEQUENCE)

        if covariates is None:
            nothing = sparse.csr_array((cells.n_columns, 0), dtype=np.float32)
            covariates = Covariates(nothing, np.empty(0, int), ())
        liked = cells.select(cells.values >= min(mean, cells.values.max()))
        content = Content.fit(covariates, liked, popularity.counts, loadings)
        return cls(
            mean, spread, popularity, exposure, loadings, squares, together, in_sequence, content
        )

    def histories(self, cells: Triples) -> Histories:
        ages = self.popularity.clock.ages_of(cells)
        return Histories(cells, ages, self.mean_rating, self.rating_spread)

    def updated(self, history: Triples) -> Evidence:
        """With the later ratings in `history` counted, and the items that it adds placed.

        An added item is placed by who has rated it: D^1/2 V = M' D^-1/2 U / S.
        """
        n_known, n_items = len(self.loadings), history.n_columns
        updated = replace(self, popularity=self.popularity.updated(history))
        if n_items == n_known:
            return updated
        grown = updated.grown({"items": n_items})
        cells = history.take_rows(np.unique(history.rows[history.columns >= n_known]))
        if len(cells) == 0:
            return grown
        squares = self.squared_strengths
        known = cells.select(cells.columns < n_known)
        users = row_sums(known, self.exposure.basis) / (known.counts[:, None] + DAMPING)
        added = cells.transposed.take_rows(np.arange(n_known, n_items))
        loadings = np.vstack([self.loadings, row_sums(added, users * _taper(squares) / squares)])
        counts = np.concatenate([self.exposure.counts, added.counts], dtype=np.float32)
        raters, in_sequence = updated.histories(cells), grown.in_sequence
        if self.popularity.clock.is_running:
            in_sequence = self.in_sequence.extended(raters, IN_SEQUENCE)
        return replace(
            grown,
            exposure=replace(grown.exposure, counts=counts),
            loadings=loadings,
            together=self.together.extended(raters, TOGETHER),
            in_sequence=in_sequence,
        )

    def shareable(self, rare_items: Bools, min_raters: int) -> Evidence:
        rare_items = rare_items | (self.popularity.counts < min_raters)
        hidden = rare_items | (self.exposure.counts < min_raters)  # the SVD may be of a sample
        # Exact moments, less those of the common items, would give away the rare ones' ratings.
        spread = float(f"{self.rating_spread:.1e}")
        return Evidence(
            round(self.mean_rating / spread, 1) * spread,
            spread,
            self.popularity.shareable(rare_items),
            Exposure(self.exposure.basis * ~hidden[:, None], self.exposure.counts * ~hidden),
            self.loadings * ~hidden[:, None],
            self.squared_strengths,
            self.together.shareable(hidden, min_raters),
            self.in_sequence.shareable(hidden, min_raters),
            self.content.shareable(min_raters),
            float(f"{self.sampled_share:.1e}"),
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
                features[:, -1] = np.log(ages + YOUNGEST)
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
            tastes = profile @ self.features
            for name, table in self._channels.items():
                signals[name] = _dense_product(tastes, table)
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


def _taper(squared_strengths: Floats) -> Floats:
    return np.sqrt(1 - NOISE_SHARE * squared_strengths.min() / squared_strengths)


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
            for entry in range(
                np.uint64(right_starts[middle]), np.uint64(right_starts[middle + 1])
            ):
                total[np.uint32(columns[entry])] += weight * values[entry]  # unsigned: no wrapping
