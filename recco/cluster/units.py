"""Tables whose columns are in different units, where the widest would decide every cluster."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from recco.bregman.data.matrices import dense_cells
from recco.cluster.base import Matrix, is_mostly_zero, to_dense
from recco.compute.arrays import Floats
from recco.compute.triples import Triples

MIXED_RATIO = 20
"""A column that spreads this many times as far as the median one has the say of 400 such columns.
Pixels, ratings and other columns of one unit stay well below it."""


class Units(NamedTuple):
    """Each column's mean and standard deviation. The second is 0 if it is constant or empty."""

    means: Floats
    spreads: Floats

    @classmethod
    def of(cls, cells: Triples) -> Units:
        def column_means(values: Floats) -> Floats:
            totals = np.bincount(cells.columns, cells.measure * values, cells.n_columns)
            return totals / np.where(weights > 0, weights, 1)

        weights = np.bincount(cells.columns, cells.measure, cells.n_columns)
        # Measured from one of its own values, a constant column has a spread of exactly 0.
        origins = np.zeros(cells.n_columns)
        origins[cells.columns] = cells.values
        gaps = cells.values - origins[cells.columns]
        shifts = column_means(gaps)
        return cls(origins + shifts, np.sqrt(column_means((gaps - shifts[cells.columns]) ** 2)))

    @property
    def are_mixed(self) -> bool:
        varying = self.spreads[self.spreads > 0]
        if len(varying) == 0:
            return False
        return bool(varying.max() > MIXED_RATIO * np.quantile(varying, 0.5, method="lower"))

    @property
    def scales(self) -> Floats:
        return np.where(self.spreads > 0, self.spreads, 1)

    def standardise(self, cells: Triples) -> Triples:
        columns = cells.columns
        return cells.with_values((cells.values - self.means[columns]) / self.scales[columns])

    def restore(self, table: Floats) -> Floats:
        """A standardised table in these units again."""
        return self.means + self.spreads * table


def has_mixed_units(matrix: Matrix) -> bool:
    """Whether the columns seem to be in different units. Mostly zeros are taken for counts."""
    if is_mostly_zero(matrix):
        return False
    return Units.of(dense_cells(to_dense(matrix, "The matrix")).triples).are_mixed


def standardised(matrix: Matrix) -> Floats:
    """Each column less its mean, over its deviation. Missing cells stay missing.

    >>> standardised(np.array([[1, 300, 7], [3, 100, 7], [np.nan, np.nan, 7]]))
    array([[-1.,  1.,  0.],
           [ 1., -1.,  0.],
           [nan, nan,  0.]])
    """
    table = to_dense(matrix, "The standardised matrix")
    units = Units.of(dense_cells(table).triples)
    return (table - units.means) / units.scales
