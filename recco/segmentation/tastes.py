"""Bregman co-clustering of a full matrix of tastes, which is held as two thin factors."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from recco.bregman.cells import Cells, Entries
from recco.bregman.divergences import Divergence
from recco.bregman.fit import fit_coclustering
from recco.bregman.kmeans import kmeans
from recco.bregman.model import Model
from recco.bregman.problem import BareSums, Summary
from recco.compute.arrays import Floats, Ints
from recco.compute.svd import product_svd

RANK = 12


class TasteCells(Cells):
    """z[u, i] = users[u] . items[i], with weight w[u] * w[i], for the squared divergence only.

    Each side is centred, as what all users share in an item is its level and not a taste. Sums
    factor, so no step visits a cell.
    """

    def __init__(self, factors: tuple[Floats, Floats], weights: tuple[Floats, Floats]) -> None:
        self.shape = len(factors[0]), len(factors[1])
        self.weights = [side / side.mean() for side in weights]
        roots = [np.sqrt(side)[:, None] for side in self.weights]
        users, items = (
            root * (side - np.average(side, axis=0, weights=weight))
            for side, weight, root in zip(factors, self.weights, roots, strict=True)
        )
        left, self.strengths, right = product_svd(users, items, RANK)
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


def cocluster(
    cells: TasteCells, sizes: tuple[int, int], n_starts: int, rng: np.random.Generator
) -> tuple[Ints, ...]:
    """The labels of the best of several fits of scheme 1, each started from k-means."""
    if len(cells.strengths) == 0:
        return tuple(np.zeros(length, int) for length in cells.shape)
    rank = max(1, min(sizes) - 1)
    points = [cells.points(axis)[:, :rank] for axis in (0, 1)]
    fits = []
    for _ in range(n_starts):
        start = [kmeans(points[n], cells.weights[n], sizes[n], 1, rng) for n in (0, 1)]
        fits.append(fit_coclustering(cells, sizes, scheme=1, start=start, rng=rng))
    return min(fits, key=lambda fit: fit.objectives[-1]).model.labels
