"""Which cluster a user belongs to, given their factors, and how surely."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.stats import norm, qmc

from recco.compute.arrays import Floats, Ints
from recco.compute.records import Record, array
from recco.segmentation.factors import FactorPosterior

N_DRAWS = 128
"""From each user's posterior. They are quasi-random, so a confidence is good to about 0.02."""


@dataclass(frozen=True, eq=False)
class Regions(Record):
    """The user clusters as regions of factor space: the highest of some linear scores wins."""

    slopes: Floats = array("user_clusters", "factors")
    intercepts: Floats = array("user_clusters")
    centres: Floats = array("user_clusters", "factors")
    """Each cluster's mean, less the mean of all users."""

    def take(self, clusters: Ints) -> Regions:
        return Regions(self.slopes[clusters], self.intercepts[clusters], self.centres[clusters])

    def clusters(self, factors: Floats) -> Ints:
        return (factors @ self.slopes.T + self.intercepts).argmax(axis=-1)

    def confidence(self, users: FactorPosterior, clusters: Ints) -> Floats:
        """The posterior probability that each user's factors lie in the region given for them."""
        points = qmc.Sobol(self.slopes.shape[1], scramble=False).random(N_DRAWS)
        draws = norm.ppf(points + 0.5 / N_DRAWS)
        n_inside = np.empty(len(clusters))
        for chunk, covariances in users.chunks():
            factors = users.means[chunk, None] + draws @ np.linalg.cholesky(covariances).mT
            n_inside[chunk] = (self.clusters(factors) == clusters[chunk, None]).sum(axis=1)
        # Half a draw each way, as a finite sample proves no certainty.
        return (n_inside + 0.5) / (N_DRAWS + 1)
