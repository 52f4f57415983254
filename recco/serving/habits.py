"""The two chances whose product ranks a list: that a user takes an item at all, and likes it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.exposure import DAMPING, Exposure, row_sums
from recco.compute.triples import Triples
from recco.serving.contract import Model

LIKING_SLOPE = 2.0
"""Log-odds of liking for each standard deviation that a prediction lies above the mean rating."""

NOISE_SHARE = 0.9
"""How much of the weakest component of the exposure is taken to be noise."""

LINES_PER_COMPONENT = 8
"""A log supports one component for this many users, or items. More would only fit its noise."""
FEWEST_COMPONENTS = 3

POPULARITY_FLOOR = 0.3
"""The least chance of taking an item, as a multiple of its share of all ratings."""


@dataclass(frozen=True, eq=False)
class Habits:
    """What a log says of people's choices, whichever model predicts their ratings.

    With M the mask, D = count + 5 and D^-1/2 M D^-1/2 ~ U S V', the chance of taking is the mask
    smoothed, M (D^-1/2 V) T (D^1/2 V)'. The taper T = (1 - 0.9 min(S)^2 / S^2)^1/2 fades the weak
    components, which are mostly noise.
    """

    basis: Floats
    """D^-1/2 V, as (items, components)."""
    loadings: Floats
    """D^1/2 V T, likewise."""
    counts: Floats
    squared_strengths: Floats
    mean: float
    spread: float

    @classmethod
    def fit(cls, cells: Triples, exposure: Exposure) -> Self:
        n_items = cells.n_columns
        rank = max(min(cells.shape) // LINES_PER_COMPONENT, FEWEST_COMPONENTS)
        exposure = replace(exposure, basis=np.ascontiguousarray(exposure.basis[:, :rank]))
        squares = (exposure.project(cells) ** 2 / (cells.counts[:, None] + DAMPING)).sum(axis=0)
        mean = float(np.average(cells.values, weights=cells.weights))
        spread = float(np.average((cells.values - mean) ** 2, weights=cells.weights)) ** 0.5
        loadings = (exposure.loadings[:n_items] * _taper(squares)).astype(np.float32)
        basis, counts = exposure.basis[:n_items], exposure.counts[:n_items]
        return cls(basis, loadings, counts, squares, mean, spread or 1.0)

    def extended(self, history: Triples) -> Habits:
        """Place the items added since the fit by who has rated them: D^1/2 V = M' D^-1/2 U / S."""
        n_fitted = len(self.basis)
        if history.n_columns == n_fitted:
            return self
        basis = np.pad(self.basis, ((0, history.n_columns - n_fitted), (0, 0)))
        added = history.select(history.columns >= n_fitted).transposed
        added = added.take_rows(np.arange(n_fitted, history.n_columns))
        users = row_sums(history, basis) / (history.counts[:, None] + DAMPING)
        squares = self.squared_strengths
        loadings = row_sums(added, users * _taper(squares) / squares)
        return Habits(
            basis,
            np.vstack([self.loadings, loadings]),
            np.concatenate([self.counts, added.counts], dtype=np.float32),
            squares,
            self.mean,
            self.spread,
        )

    def of_items(self, items: Ints) -> tuple[Floats, Floats]:
        """The loadings of some items, and the least chance of taking each."""
        floors = POPULARITY_FLOOR * self.counts[items] / self.counts.sum()
        return self.loadings[items], floors.astype(np.float32)

    def of_users(self, history: Triples, users: Ints) -> Floats:
        """Coordinates whose product with an item's loadings is the chance of taking it."""
        coordinates = np.zeros((len(users), self.basis.shape[1]), np.float32)
        known = users != UNKNOWN
        coordinates[known] = row_sums(history.take_rows(users[known]), self.basis)
        return coordinates

    def chance_of_liking(self, scores: Floats) -> Floats:
        return expit(LIKING_SLOPE * (scores - self.mean) / self.spread)


def habits_of(model: Model) -> Habits:
    """The habits of the fit, extended to the items that have been added since."""
    state = model.state
    if "habits" not in state.cache:
        history, lists = state.ratings(), state.lists
        if lists.record is None:
            cells = (lists.ratings or history).triples
            lists.record = Habits.fit(cells, model.exposure() or Exposure.fit(cells))
        state.cache["habits"] = lists.record.extended(history.triples)
    return state.cache["habits"]


def _taper(squared_strengths: Floats) -> Floats:
    return np.sqrt(1 - NOISE_SHARE * squared_strengths.min() / squared_strengths)
