"""The additive model that the networks start from: a trend, and biases with regression priors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recco.compute.arrays import Floats
from recco.compute.bias import fit_offsets
from recco.compute.covariates import Covariates
from recco.compute.triples import Triples
from recco.deep.rating.dynamics import Trend
from recco.deep.rating.priors import LEAST_VARIANCE, Prior, fit_prior

BothCovariates = tuple[Covariates | None, Covariates | None]
"""Those of the users, and those of the items."""


@dataclass(frozen=True)
class Baseline:
    trend: Trend
    users: Prior
    items: Prior

    @classmethod
    def fit(cls, cells: Triples, covariates: BothCovariates) -> Self:
        """To standardised ratings."""
        trend = Trend.fit(cells)
        cells = trend.removed_from(cells)
        offsets, rows = fit_offsets(cells), cells.rows
        residuals = cells.values - offsets.predict(rows, cells.columns)
        sides = (
            (rows, offsets.rows, offsets.row_shrinkage),
            (cells.columns, offsets.columns, offsets.column_shrinkage),
        )
        # The offsets have absorbed some of the noise: as much as their degrees of freedom.
        counts = [np.bincount(of, cells.measure, len(own)).astype(float) for of, own, _ in sides]
        freedom = sum((n / (n + side[2])).sum() for n, side in zip(counts, sides, strict=True))
        squared_error = float(cells.measure @ residuals**2)
        noise = max(squared_error / max(len(cells) - float(freedom), 1.0), LEAST_VARIANCE)

        def prior(own: Floats, n: Floats, shrinkage: float, features: Covariates | None) -> Prior:
            if features is None or features.matrix.nnz == 0:
                return Prior(np.zeros(0), np.zeros(len(own)), shrinkage)
            unshrunken = np.divide(own * (n + shrinkage), n, out=np.zeros(len(n)), where=n > 0)
            return fit_prior(features, unshrunken, n, noise, shrinkage)

        users, items = (
            prior(own, n, shrinkage, features)
            for (_, own, shrinkage), n, features in zip(sides, counts, covariates, strict=True)
        )
        return cls(trend, users, items)
