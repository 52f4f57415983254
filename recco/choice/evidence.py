"""What a log says about its items: their popularity, an SVD, links between them, and content."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from recco.choice.content import Content
from recco.choice.cooccurrence import IN_SEQUENCE, TOGETHER, Links
from recco.choice.histories import Histories
from recco.choice.popularity import Popularity
from recco.compute.arrays import Bools, Floats
from recco.compute.covariates import Covariates
from recco.compute.exposure import DAMPING, RANK, Exposure, row_sums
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
"""Work for all the iterations, in ratings."""
RATINGS_PER_LINE = 20
"""In an iteration, a user or an item costs as much as this many ratings."""
NOISE_SHARE = 0.9
"""How much of the weakest component is taken to be noise."""


@dataclass(frozen=True, eq=False)
class Evidence(Record):
    """Statistics of one log. With M its mask and D = count + 5, D^-1/2 M D^-1/2 ~ U S V'."""

    mean_rating: float
    rating_spread: float
    """The standard deviation of the ratings."""
    popularity: Popularity = part(items="items")
    exposure: Exposure = part(columns="items", components="components")
    """D^-1/2 V."""
    loadings: Floats = array("items", "components")
    """D^1/2 V T. The taper T = (1 - 0.9 min(S)^2 / S^2)^1/2 fades the weak components."""
    squared_strengths: Floats = array("components")
    """S^2."""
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
        exposure = _svd_of_mask(cells)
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


def _svd_of_mask(cells: Triples) -> Exposure:
    """With as many components as the log supports, and as many iterations as it can afford."""
    most = np.clip(COMPONENTS_PER_RATING * len(cells) / sum(cells.shape), RANK, 2 * RANK)
    rank = np.clip(min(cells.shape) // LINES_PER_COMPONENT, FEWEST_COMPONENTS, most)
    affordable = SVD_BUDGET // (len(cells) + RATINGS_PER_LINE * sum(cells.shape))
    n_iter = np.clip(affordable, FEWEST_ITERATIONS, MOST_ITERATIONS)
    return Exposure.fit(cells, int(rank), int(n_iter))


def _taper(squared_strengths: Floats) -> Floats:
    return np.sqrt(1 - NOISE_SHARE * squared_strengths.min() / squared_strengths)
