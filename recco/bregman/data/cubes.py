"""The cells of an array with any number of axes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recco.bregman.data.cells import BATCH, Cells, Entries
from recco.compute.arrays import Bools, Floats, Ints


@dataclass(eq=False)
class CubeCells(Cells):
    """Observed cells as coordinates."""

    shape: tuple[int, ...]
    indices: tuple[Ints, ...]
    values: Floats
    weights: Floats | None

    @classmethod
    def observed(
        cls,
        shape: tuple[int, ...],
        indices: tuple[Ints, ...],
        values: Floats,
        weights: Floats | None,
    ) -> CubeCells:
        """The cells that are not NaN and have weight. `indices` broadcast against `values`."""
        keep = ~np.isnan(values)
        if weights is not None:
            keep &= weights > 0
        kept = tuple(np.broadcast_to(index, keep.shape)[keep] for index in indices)
        return cls(shape, kept, values[keep], None if weights is None else weights[keep])

    @classmethod
    def from_dense(cls, values: Floats, weights: Floats | None) -> CubeCells:
        return cls.observed(values.shape, np.indices(values.shape, sparse=True), values, weights)

    def occupied(self) -> list[Bools]:
        """For each axis, which of its indices have a cell."""
        return [
            np.bincount(own, minlength=n) > 0
            for own, n in zip(self.indices, self.shape, strict=True)
        ]

    def merged(self) -> CubeCells:
        """Each place once, with its values' weighted mean and total weight: the same best fit."""
        places, which = np.unique(
            np.ravel_multi_index(self.indices, self.shape), return_inverse=True
        )
        measure = np.ones_like(self.values) if self.weights is None else self.weights
        weights = np.bincount(which, measure).astype(np.float64)
        means = np.bincount(which, measure * self.values) / weights
        return CubeCells(self.shape, np.unravel_index(places, self.shape), means, weights)

    def entries(self) -> Iterator[Entries]:
        for first in range(0, len(self.values), BATCH):
            batch = slice(first, first + BATCH)
            weights = None if self.weights is None else self.weights[batch]
            yield Entries(tuple(own[batch] for own in self.indices), self.values[batch], weights)
