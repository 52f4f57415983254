"""A matrix that is the product of two thin factors, as the Bregman loop reads it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from recco.bregman.data.cells import Cells, Entries
from recco.bregman.divergences import Divergence
from recco.bregman.model import Model
from recco.bregman.objective import BareSums, Summary
from recco.compute.arrays import Floats
from recco.compute.svd import product_svd


class TasteCells(Cells):
    """z[u, i] = users[u] . items[i], with weight w[u] * w[i], for the squared divergence only.

    Sums factor, so no step visits a cell.
    """

    def __init__(self, factors: tuple[Floats, Floats], weights: tuple[Floats, Floats]) -> None:
        self.shape = len(factors[0]), len(factors[1])
        self.weights = [side / side.mean() for side in weights]
        roots = [np.sqrt(side)[:, None] for side in self.weights]
        users, items = (root * side for side, root in zip(factors, roots, strict=True))
        left, self.strengths, right = product_svd(users, items, users.shape[1])
        self.directions = left / roots[0], right / roots[1]

    def points(self, axis: int) -> Floats:
        """Coordinates in which distance is the weighted distance between rows (or columns)."""
        return self.directions[axis] * self.strengths

    def entries(self) -> Iterator[Entries]:
        columns = np.arange(self.shape[1])
        for row, point in enumerate(self.points(0)):
            weights = self.weights[0][row] * self.weights[1]
            yield Entries(
                (np.full_like(columns, row), columns), self.directions[1] @ point, weights
            )

    def summary(self) -> Summary:
        n_cells = self.shape[0] * self.shape[1]
        bound = float(abs(self.points(0)).max(axis=0) @ abs(self.directions[1]).max(axis=0))
        return Summary(n_cells, weight=n_cells, total=0.0, smallest=-bound, largest=bound)

    def information(self, divergence: Divergence, centre: float) -> float:
        return float(self.strengths @ self.strengths)

    def bare_sums(self, model: Model, axis: int) -> BareSums:
        other = 1 - axis
        members = np.eye(model.blocks.shape[other])[model.labels[other]].T * self.weights[other]
        totals = self.directions[axis] @ (members @ self.directions[other] * self.strengths).T
        weights = self.weights[axis][:, None]
        return BareSums(np.zeros(len(totals)), -weights * totals, weights * members.sum(axis=1))
