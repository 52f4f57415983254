"""Ratings less their baseline, in the form that a weighted regression takes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from recco.compute.arrays import Bools, Floats
from recco.compute.triples import Triples
from recco.segmentation.probit import Link

MOST_DEVIATIONS = 3.0
"""In standard deviations: the most that a residual counts for as evidence of taste."""


@dataclass(frozen=True, eq=False)
class Residuals:
    """The working residuals of a generalised linear model: errors on the latent scale."""

    cells: Triples
    """The weights are precisions, and the values are residuals times those."""

    def select(self, keep: Bools) -> Residuals:
        return Residuals(self.cells.select(keep))

    @classmethod
    def of(cls, cells: Triples, link: Link, scores: Floats, noise: Floats | float) -> Residuals:
        means, slopes, variances = link.at(scores)
        gains = cells.measure * slopes / (variances * noise)
        return cls(replace(cells, values=gains * (cells.values - means), weights=gains * slopes))

    def winsorised(self) -> Residuals:
        """Cap each residual, or one thumb down among thumbs up would get a factor to itself."""
        most = MOST_DEVIATIONS * np.sqrt(self.cells.measure)
        return Residuals(self.cells.with_values(self.cells.values.clip(-most, most)))


def squared_pearson(cells: Triples, link: Link, scores: Floats) -> Floats:
    """Each squared error, over the variance that its score implies."""
    means, _, variances = link.at(scores)
    return (cells.values - means) ** 2 / variances
