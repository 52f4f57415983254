"""The random effects of the baseline: a small Bayesian regression for each user, or each item."""

from __future__ import annotations

import numpy as np

from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import kernel
from recco.compute.ratios import ratio
from recco.segmentation.residuals import Residuals

LEVEL, RANGE = 0, 1
"""The places of the first two terms."""
FIRST_VARIANCE = 0.05
"""Added to each term's prior variance at the start, so that none begins switched off."""
LEAST_VARIANCE = 1e-5
"""Keeps the prior precision of an unused term finite."""
NOISE_PRIOR = 12
"""Pseudo-ratings of average noise that each user's and item's own noise starts from."""
MOST_LEVERAGE = 0.9
"""Keeps a leave-one-out step finite for a user or an item with one rating."""
LONGEST_STEP = 1.0
"""In standard deviations of the noise. Further than this, the link is not nearly straight."""


class RandomEffects:
    """One side's coefficients, with a row for each user or item, and their prior `variances`.

    `owners` and `features` have a row for each rating: whose it is, and its regressors.
    """

    def __init__(
        self, owners: Ints, features: Floats, coefficients: Floats, variances: Floats
    ) -> None:
        self.owners, self.features = owners, features
        self.coefficients, self.variances = coefficients, variances
        self.noise = np.ones(len(coefficients))
        self._counts = np.bincount(owners, minlength=len(coefficients))
        self._covariances: Floats = np.empty((0, 0, 0))

    @classmethod
    def starting_at(cls, levels: Floats, owners: Ints, features: Floats) -> RandomEffects:
        coefficients = np.zeros((len(levels), features.shape[1]))
        coefficients[:, LEVEL] = levels
        return cls(owners, features, coefficients, FIRST_VARIANCE + (coefficients**2).mean(axis=0))

    def step(self, residuals: Residuals) -> Floats:
        """Take one Gauss-Newton step, and return the change in each rating's score."""
        cells = residuals.cells
        grams, gradients = _normal_equations(
            self.owners, self.features, cells.measure, cells.values, len(self.coefficients)
        )
        self._covariances = np.linalg.inv(grams + np.diag(1 / self.variances))
        gradients -= self.coefficients / self.variances
        steps = np.einsum("nst,nt->ns", self._covariances, gradients)
        # At -1 a range is nil. To rank the items the other way round is a taste.
        steps[:, RANGE] = np.maximum(steps[:, RANGE], -1 - self.coefficients[:, RANGE])
        self.coefficients += steps
        return np.einsum("nt,nt->n", self.features, steps[self.owners])

    def leverages(self, residuals: Residuals) -> Floats:
        """The diagonal of the hat matrix of the last `step`."""
        forms = _quadratic_forms(self.owners, self.features, self._covariances)
        return residuals.cells.measure * forms

    def learn_variances(self, most_for_range: float) -> None:
        """MacKay's update, which takes an unused term to 0 far sooner than EM would."""
        determined = (1 - np.einsum("ntt->nt", self._covariances) / self.variances).sum(axis=0)
        variances = ratio((self.coefficients**2).sum(axis=0), determined, 0)
        variances[RANGE] = min(variances[RANGE], most_for_range)
        self.variances = variances.clip(min=LEAST_VARIANCE)

    def learn_noise(self, squares: Floats) -> None:
        """Set each owner's dispersion from the squared Pearson residuals of its ratings."""
        sums = np.bincount(self.owners, squares, len(self.noise))
        self.noise = (sums + NOISE_PRIOR) / (self._counts + NOISE_PRIOR)


def leave_one_out(scores: Floats, residuals: Residuals, *leverages: Floats) -> Floats:
    """Each score as it would be without its own rating."""
    odds = sum(1 / (1 - side.clip(max=MOST_LEVERAGE)) - 1 for side in leverages)
    working = ratio(residuals.cells.values, residuals.cells.measure, 0)
    return scores - (working * odds).clip(-LONGEST_STEP, LONGEST_STEP)


@kernel
def _normal_equations(
    owners: Ints, features: Floats, weights: Floats, weighted_values: Floats, n_owners: int
) -> tuple[Floats, Floats]:
    """X'WX and X'Wy over each owner's rows."""
    n_terms = features.shape[1]
    grams, sums = np.zeros((n_owners, n_terms, n_terms)), np.zeros((n_owners, n_terms))
    for row, owner in enumerate(owners):
        for first in range(n_terms):
            sums[owner, first] += features[row, first] * weighted_values[row]
            weighted = features[row, first] * weights[row]
            for second in range(n_terms):
                grams[owner, first, second] += weighted * features[row, second]
    return grams, sums


@kernel
def _quadratic_forms(owners: Ints, features: Floats, matrices: Floats) -> Floats:
    """x'Mx for each row x, with its owner's M."""
    forms = np.zeros(len(owners))
    for row, owner in enumerate(owners):
        for first in range(features.shape[1]):
            for second in range(features.shape[1]):
                product = features[row, first] * features[row, second]
                forms[row] += product * matrices[owner, first, second]
    return forms
