"""What attributes say of a row before its ratings do: a regression prior on its bias.

    bias[row] ~ Normal(x[row] . beta, tau^2),    beta[j] ~ Normal(0, the variance of j's column)

The variances are estimated by empirical Bayes, so a useless column is shrunk to nothing.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from recco.compute.arrays import Floats
from recco.compute.bias import likely_shrinkage
from recco.compute.covariates import Covariates
from recco.compute.records import Record, array
from recco.compute.svd import truncated_svd

N_COMPONENTS = 32
"""Singular vectors of the attributes that the networks read: too few to tell every row apart."""
N_PASSES = 2
"""The second weighs the rows by what the first has left unexplained."""
N_ROUNDS = 6
"""Of the fixed-point updates of the variances, in each pass."""
TOLERANCE = 1e-4
MAX_ITERATIONS = 100
"""Of conjugate gradients. Each solve starts from the last, so a few dozen usually do."""
N_FOLDS = 5
"""A row's prior is learnt from the other folds, or the networks would learn to trust it too far."""
LEAST_VARIANCE = 1e-8
"""Of a column's coefficients, in units of the ratings' variance. It keeps the system definite."""


@dataclass(frozen=True, eq=False)
class AttributeModel(Record):
    """All that an encoder needs to read a row's covariates. Without any, its axes are empty."""

    coefficients: Floats = array("features")
    basis: Floats = array("features", "components")
    centre: Floats = array("components")

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0), np.zeros((0, 0)), np.zeros(0))

    @classmethod
    def spanning(cls, covariates: Covariates | None) -> Self:
        """The leading singular vectors of the covariates, and no coefficients yet."""
        if covariates is None or covariates.matrix.nnz == 0:
            return cls.empty()
        matrix = covariates.matrix
        basis = truncated_svd(matrix, N_COMPONENTS, np.random.default_rng(0))[2]
        centre = (matrix @ basis)[np.diff(matrix.indptr) > 0].mean(axis=0)
        return cls(np.zeros(len(basis)), basis, centre)

    def components(self, covariates: Covariates | None, n_rows: int) -> Floats:
        """(rows, components). A row without attributes is average, which is 0."""
        if covariates is None or not len(self.basis):
            return np.zeros((n_rows, len(self.centre)), np.float32)
        has_any = np.diff(covariates.matrix.indptr)[:, None] > 0
        return covariates.matrix @ self.basis - has_any * self.centre

    def means(self, covariates: Covariates | None, n_rows: int) -> Floats:
        """The prior mean of each row's bias."""
        if covariates is None or not len(self.basis):
            return np.zeros(n_rows)
        return covariates.matrix @ self.coefficients

    def effects(self, covariates: Covariates | None) -> dict[str, float]:
        """Each column's part of `means`, for the covariates of one row."""
        if covariates is None or not len(self.basis):
            return {}
        features, values = covariates.matrix.indices, covariates.matrix.data
        parts = values * self.coefficients[features]
        sums = np.bincount(covariates.groups[features], parts, len(covariates.names))
        return dict(zip(covariates.names, sums.tolist(), strict=True))


@dataclass(frozen=True)
class Prior:
    coefficients: Floats
    means: Floats
    """For each row, by coefficients that were fitted without it."""
    shrinkage: float
    """Towards those means: the variance of the noise over tau^2."""


def fit_prior(
    covariates: Covariates, row_means: Floats, counts: Floats, noise: float, shrinkage: float
) -> Prior:
    """Regress rows' mean residuals, each of variance tau^2 + noise / count, on their covariates.

    `shrinkage` is that of the model without covariates. Variances follow MacKay's updates, with
    each coefficient's degrees of freedom read off the diagonal of the normal equations.
    """
    matrix = covariates.matrix.astype(np.float64)
    n_groups = len(covariates.names)
    variances = np.full(n_groups, max(noise / shrinkage / (n_groups + 1), LEAST_VARIANCE))
    coefficients = np.zeros(matrix.shape[1])
    for _ in range(N_PASSES):
        weights = counts / (counts + shrinkage) * shrinkage / noise
        regression = _Ridge(matrix, row_means - np.average(row_means, weights=weights), weights)
        for _ in range(N_ROUNDS):
            penalties = 1 / variances[covariates.groups]
            coefficients = regression.solve(penalties, coefficients)
            determined = regression.diagonal / (regression.diagonal + penalties)
            freedom = np.bincount(covariates.groups, determined, n_groups)
            squares = np.bincount(covariates.groups, coefficients**2, n_groups)
            variances = np.maximum(squares / np.maximum(freedom, LEAST_VARIANCE), LEAST_VARIANCE)
        means = regression.out_of_fold(penalties, coefficients)
        for _ in range(N_ROUNDS):
            trust = counts / (counts + shrinkage)
            shrinkage = likely_shrinkage(trust * (row_means - means), trust.sum(), noise, 1.0)
    return Prior(coefficients, means, shrinkage)


@dataclass(frozen=True, eq=False)
class _Ridge:
    """A weighted ridge regression, solved by conjugate gradients."""

    matrix: sparse.csr_array
    targets: Floats
    weights: Floats

    @cached_property
    def diagonal(self) -> Floats:
        return self.weights @ self.matrix.power(2)

    def solve(self, penalties: Floats, start: Floats) -> Floats:
        def normal_equations(vector: Floats) -> Floats:
            return (self.weights * (self.matrix @ vector)) @ self.matrix + penalties * vector

        system = LinearOperator((len(start),) * 2, normal_equations, dtype=np.float64)
        jacobi = sparse.diags_array(1 / (self.diagonal + penalties))
        moments = (self.weights * self.targets) @ self.matrix
        return cg(system, moments, start, rtol=TOLERANCE, maxiter=MAX_ITERATIONS, M=jacobi)[0]

    def out_of_fold(self, penalties: Floats, start: Floats) -> Floats:
        folds = np.random.default_rng(0).permutation(len(self.targets)) % N_FOLDS
        means = np.zeros(len(folds))
        for fold in range(N_FOLDS):
            others = replace(self, weights=self.weights * (folds != fold))
            means[folds == fold] = self.matrix[folds == fold] @ others.solve(penalties, start)
        return means
