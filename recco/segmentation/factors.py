"""Tastes as latent factors: variational Bayesian matrix factorisation of the baseline's residuals.

    residual[u, i] = p[u] . q[i] + noise

What someone chose to rate sets the prior mean of their factors (implicit feedback, as in SVD++),
and who chose to rate an item sets the item's. Automatic relevance determination switches off the
dimensions that the ratings do not support. Each user gets a Gaussian posterior, and so a
confidence, and a new user is placed by the very step that placed the others.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recco.compute.arrays import Floats
from recco.compute.ratios import ratio
from recco.compute.records import Record, array
from recco.compute.svd import truncated_svd
from recco.compute.threads import parallel_map
from recco.compute.triples import Triples
from recco.segmentation.residuals import Residuals

RANK = 10
"""Eight clusters, the most that are chosen unasked, span seven dimensions."""
N_SWEEPS = 20
MOST_PRECISION = 4.0
"""Strong tastes reach 1.6. Without a bound, a nearly unanimous log would seem free of noise."""
N_IMPLICIT = 32
"""Singular vectors of who rated what."""
IMPLICIT_SHRINKAGE = 5
"""Pseudo-ratings that keep one or two choices from setting a prior."""
RIDGE_BOUNDS = (10.0, 1e5)
"""Of the regression on implicit feedback: from nearly free to switched off."""
FIRST_RIDGE = 4.0 * N_IMPLICIT
"""The features' variances sum to N_IMPLICIT, so this expects them to explain about a quarter."""
FIRST_SPREAD = 0.15
"""Of the items' factors: about that of the strongest taste in film ratings."""
LEAST_VARIANCE = 1e-4
"""Of an unused dimension. Not 0, so that even a log without tastes can be cut into clusters."""
NEGLIGIBLE = 1e-5
"""Factors that have all shrunk this far would go on to underflow. Their directions are still the
best guess, and the held-out ratings may bear them out."""
ROWS_PER_CHUNK = 4_096
"""A chunk's covariances take 3 MB."""


@dataclass(frozen=True, eq=False)
class FactorPosterior:
    """Independent Gaussians over the factors of some users, or of some items."""

    means: Floats
    triangles: Floats
    """The upper triangle of each covariance matrix."""

    @property
    def variances(self) -> Floats:
        rows, columns = np.triu_indices(self.means.shape[1])
        return self.triangles[:, rows == columns]

    def second_moments(self) -> Floats:
        rows, columns = np.triu_indices(self.means.shape[1])
        return self.triangles + self.means[:, rows] * self.means[:, columns]

    def divided_by(self, scales: Floats) -> FactorPosterior:
        rows, columns = np.triu_indices(self.means.shape[1])
        triangles = self.triangles / (scales[rows] * scales[columns])
        return FactorPosterior(self.means / scales, triangles)

    def chunks(self) -> Iterator[tuple[slice, Floats]]:
        """A few thousand rows at a time, with their full covariance matrices."""
        for chunk in _chunks(len(self.means)):
            yield chunk, _unpacked(self.triangles[chunk], self.means.shape[1])


@dataclass(frozen=True, eq=False)
class ItemFactors(Record):
    """All that it takes to find a user's factors from their residuals."""

    precision: float
    """Scales the residuals' own precisions, as tastes explain part of what seemed noise."""
    means: Floats = array("items", "factors")
    second_moments: Floats = array("items", "pairs")
    implicit: Floats = array("items", "factors")
    """What rating an item, whatever the rating, says of a user's factors."""
    centre: Floats = array("factors")

    def is_consistent(self) -> bool:
        """Whether the moments are those of some distribution, as a file's may not be."""
        rank = len(self.centre)
        if not (rank > 0 and self.second_moments.shape[1] == rank * (rank + 1) // 2):
            return False
        least = np.linalg.eigvalsh(_unpacked(self.second_moments, rank)).min()
        return bool(self.precision > 0 and least > -1e-9)

    def posterior(self, residuals: Residuals) -> FactorPosterior:
        """The factors of each row of `residuals`, whose columns are these items."""
        equations = _NormalEquations.of(residuals.cells)
        priors = self.centre + _averaging(residuals.cells) @ self.implicit
        ones = np.ones(len(self.centre))
        return equations.solve(self.means, self.second_moments, self.precision, priors, ones)


def fit_factors(residuals: Residuals, rng: np.random.Generator) -> ItemFactors:
    """Alternate the two sides' posteriors, and learn each side's prior after its own."""
    cells = residuals.cells
    by_user, by_item = _NormalEquations.of(cells), _NormalEquations.of(cells.transposed)
    user_prior, item_prior = _implicit_priors(cells, rng)
    items, variances = _first_items(cells, rng)
    precision, ones = 1.0, np.ones(RANK)
    sum_of_squares = float(ratio(cells.values**2, cells.measure, 0).sum())
    for _ in range(N_SWEEPS):
        users = by_user.solve(
            items.means, items.second_moments(), precision, user_prior.means, ones
        )
        # Rescaling the users to their unit prior (parameter expansion) speeds convergence.
        scales = np.sqrt(user_prior.learn(users, ones))
        users = users.divided_by(scales)
        user_prior.coefficients /= scales
        item_prior.coefficients *= scales
        variances = variances * scales**2

        items = by_item.solve(
            users.means, users.second_moments(), precision, item_prior.means, variances
        )
        variances = item_prior.learn(items, variances).clip(min=LEAST_VARIANCE)
        explained = np.vdot(by_item.sums @ users.means, items.means)
        precision = len(cells) / max(sum_of_squares - explained, len(cells) / MOST_PRECISION)
        if abs(items.means).max() < NEGLIGIBLE:
            break
    return ItemFactors(precision, items.means, items.second_moments(), *user_prior.by_column())


@dataclass(frozen=True, eq=False)
class _NormalEquations:
    """One side's residuals as sparse matrices, whose products are the normal equations."""

    precisions: sparse.csr_array
    sums: sparse.csr_array

    @classmethod
    def of(cls, cells: Triples) -> _NormalEquations:
        return cls(cells.to_csr(cells.measure), cells.to_csr(cells.values))

    def solve(
        self, others: Floats, moments: Floats, precision: float, priors: Floats, variances: Floats
    ) -> FactorPosterior:
        """Each row's posterior, given the other side's means and second `moments`."""
        rank = len(variances)

        def solve_chunk(chunk: slice) -> tuple[Floats, Floats]:
            grams = _unpacked(precision * (self.precisions[chunk] @ moments), rank)
            covariances = np.linalg.inv(grams + np.diag(1 / variances))
            sums = precision * (self.sums[chunk] @ others) + priors[chunk] / variances
            means = np.einsum("nst,nt->ns", covariances, sums)
            return means, covariances[:, *np.triu_indices(rank)]

        solved = parallel_map(solve_chunk, _chunks(len(priors)))
        return FactorPosterior(*(np.concatenate(parts) for parts in zip(*solved, strict=True)))


class _ImplicitPrior:
    """Prior means of one side's factors: a ridge regression on who rated what."""

    def __init__(self, cells: Triples, projection: Floats) -> None:
        self._active = cells.counts > 0
        features = _averaging(cells) @ projection
        known = features[self._active] if self._active.any() else features
        # One scale for all, so that the weaker directions are shrunk harder.
        scale = float(np.sqrt(known.var(axis=0).sum() / N_IMPLICIT)) or 1
        self._projection, self._centre = projection / scale, known.mean(axis=0) / scale
        self._features = (features / scale - self._centre) * self._active[:, None]
        self._ridges = np.full(RANK, FIRST_RIDGE)
        self.coefficients = np.zeros((projection.shape[1], RANK))

    @property
    def means(self) -> Floats:
        return self._features @ self.coefficients

    def by_column(self) -> tuple[Floats, Floats]:
        """The regression as a vector for each column that a row may have, and an intercept."""
        return self._projection @ self.coefficients, -self._centre @ self.coefficients

    def learn(self, posterior: FactorPosterior, variances: Floats) -> Floats:
        """Take a Newton step on the marginal likelihood, and return the variances about it.

        A row counts by its reliability: the share of its prior variance that its ratings removed.
        """
        reliabilities = (1 - posterior.variances / variances).clip(min=0)
        deviations, identity = posterior.means - self.means, np.eye(len(self.coefficients))
        for factor, (weights, ridge) in enumerate(zip(reliabilities.T, self._ridges, strict=True)):
            gram = self._features.T * weights @ self._features
            sums = gram @ self.coefficients[:, factor] + deviations[:, factor] @ self._features
            inverse = np.linalg.inv(gram + ridge * identity)
            own = self.coefficients[:, factor] = inverse @ sums
            ridge = ratio(variances[factor] * np.vdot(inverse, gram), own @ own, np.inf)
            self._ridges[factor] = np.clip(ridge, *RIDGE_BOUNDS)
        squares = deviations**2 + posterior.variances
        return squares[self._active].mean(axis=0) if self._active.any() else variances


def _implicit_priors(
    cells: Triples, rng: np.random.Generator
) -> tuple[_ImplicitPrior, _ImplicitPrior]:
    users, items = (
        (counts + IMPLICIT_SHRINKAGE) ** -0.5 for counts in (cells.counts, cells.column_counts)
    )
    mask = cells.to_csr(users[cells.rows] * items[cells.columns])
    left, _, right = truncated_svd(mask, N_IMPLICIT, rng, n_iter=2)
    return (
        _ImplicitPrior(cells, right * items[:, None]),
        _ImplicitPrior(cells.transposed, left * users[:, None]),
    )


def _first_items(cells: Triples, rng: np.random.Generator) -> tuple[FactorPosterior, Floats]:
    """A spectral start, and the prior variances to go with it."""
    users, items = (
        (np.bincount(owners, cells.measure, length) + IMPLICIT_SHRINKAGE) ** -0.5
        for owners, length in zip((cells.rows, cells.columns), cells.shape, strict=True)
    )
    scaled = cells.to_csr(cells.values * users[cells.rows] * items[cells.columns])
    right = truncated_svd(scaled, RANK, rng)[2] * items[:, None]
    means = np.zeros((cells.n_columns, RANK))
    means[:, : right.shape[1]] = FIRST_SPREAD * ratio(right, right.std(axis=0), 0)
    triangles = np.zeros((len(means), RANK * (RANK + 1) // 2))
    return FactorPosterior(means, triangles), np.full(RANK, FIRST_SPREAD**2)


def _averaging(cells: Triples) -> sparse.csr_array:
    """The matrix that takes each row to a shrunken mean over its columns."""
    return cells.to_csr(np.repeat(1 / (cells.counts + IMPLICIT_SHRINKAGE), cells.counts))


def _chunks(n_rows: int) -> list[slice]:
    return [slice(first, first + ROWS_PER_CHUNK) for first in range(0, n_rows, ROWS_PER_CHUNK)]


def _unpacked(triangles: Floats, rank: int) -> Floats:
    places = np.zeros((rank, rank), np.intp)
    places[np.triu_indices(rank)] = np.arange(triangles.shape[1])
    return triangles[:, np.maximum(places, places.T)]
