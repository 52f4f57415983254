"""Co-clustering of a matrix whose cells are vectors: measurements, sequences or histograms."""

from contextlib import suppress
from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from recco.bregman.data.cubes import CubeCells
from recco.bregman.divergences import DIVERGENCES, Divergence
from recco.bregman.fit import Fit
from recco.cluster.bregman import average_blanks, run_engine
from recco.cluster.inputs import check_values, check_weights
from recco.compute.arrays import Bools, Floats, Ints, Seed, generator
from recco.errors import ReccoError, check_choice

METRIC_ROUNDS = 5
"""Turns between the metric and the clusters. They stop sooner once the labels repeat."""
VARIANCE_FLOOR = 1e-8
"""As a share of each component's own variance: it keeps a covariance invertible."""


class VectorCoclustering(BaseEstimator):
    """Bregman co-clustering of an array (rows, columns, components), on its first two axes.

    It is a cube in which each component is its own cluster. The Mahalanobis divergence
    (z - x)' A (z - x) is the squared one on the cells z L, where A = L L'.

    Parameters
    ----------
    n_row_clusters, n_column_clusters : int, default=2
        The numbers of clusters.
    divergence : str or Divergence, default="mahalanobis"
        Any other divergence is summed over the components.
    metric : array of shape (components, components), optional
        A, symmetric and positive definite. By default it is learnt by turns with the clusters, as
        the inverse covariance of the residuals, so the components' units do not matter.
    scheme : {1, 4}, default=1
        As for `BregmanCoclustering`.
    shrinkage, n_init, max_iter, tol, random_state
        As for `BregmanCoclustering`, but that `n_init` is 5.

    Attributes
    ----------
    row_labels_, column_labels_, objective_history_, n_parameters_
        As for `BregmanCoclustering`.
    metric_ : ndarray of shape (components, components)
        A as used in the last round; the identity under other divergences.

    Examples
    --------
    >>> X = [[[1, 10], [1, 12]], [[1, 14], [1, 12]], [[9, 50], [9, 52]]]
    >>> VectorCoclustering(2, 1, divergence="squared").fit(X).reconstruct()[:, 0].round(2)
    array([[ 1., 12.],
           [ 1., 12.],
           [ 9., 51.]])
    """

    def __init__(
        self,
        n_row_clusters: int = 2,
        n_column_clusters: int = 2,
        *,
        divergence: str | Divergence = "mahalanobis",
        metric: Any = None,
        scheme: int = 1,
        shrinkage: float = 0.0,
        n_init: int = 5,
        max_iter: int = 50,
        tol: float = 1e-6,
        random_state: Seed = 0,
    ) -> None:
        self.n_row_clusters = n_row_clusters
        self.n_column_clusters = n_column_clusters
        self.divergence = divergence
        self.metric = metric
        self.scheme = scheme
        self.shrinkage = shrinkage
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, weights: Any = None) -> Self:
        """Cluster the rows and the columns of a matrix of vectors.

        Parameters
        ----------
        X : array of shape (rows, columns, components)
            NaN marks what is missing.
        y : None
            Ignored.
        weights : array of shape (rows, columns), optional
            A cell of weight 0 is missing.

        Returns
        -------
        self
        """
        values, rng = check_values(X), generator(self.random_state)
        if values.ndim != 3:
            raise ReccoError(f"Give an array of (rows, columns, components), not {values.shape}.")
        check_choice("scheme", self.scheme, (1, 4))
        if not isinstance(self.divergence, Divergence):
            check_choice("divergence", self.divergence, ("mahalanobis", *DIVERGENCES))
        weights = check_weights([[1]] if weights is None else weights, values.shape[:2])
        present = ~np.isnan(values).all(axis=2) & (weights > 0)
        self._observed = [present.any(axis=1), present.any(axis=0)]
        self._centre: Floats = np.zeros(values.shape[2])
        self._root: Floats = np.eye(values.shape[2])
        if self.divergence == "mahalanobis":
            self._model, objectives = self._fit_mahalanobis(values, weights, rng)
        elif self.metric is not None:
            raise ReccoError("Only the mahalanobis divergence has a metric. Leave it out.")
        else:
            self._model, objectives = self._alternate(values, weights, self.divergence, rng)
        self.row_labels_, self.column_labels_, _ = self._model.labels
        self.objective_history_, self.n_iter_ = np.array(objectives), len(objectives)
        self.n_parameters_, self.metric_ = self._model.n_parameters, self._root @ self._root.T
        return self

    def reconstruct(self) -> Floats:
        """The approximation, (rows, columns, components), missing cells included."""
        check_is_fitted(self)
        array = self._centre + self._model.reconstruct() @ np.linalg.inv(self._root)
        return average_blanks(array, self._observed)

    def _fit_mahalanobis(self, values: Floats, weights: Floats, rng: np.random.Generator) -> Fit:
        observed = _whole_cells(values, weights)
        shares = weights[observed] / weights[observed].sum()
        self._centre = shares @ values[observed]
        values = values - self._centre
        if self.metric is not None:
            self._root = _metric_root(self.metric, values.shape[2])
            return self._alternate(values @ self._root, weights, "squared", rng)
        variances = shares @ values[observed] ** 2
        floor = np.diag(np.where(variances > 0, VARIANCE_FLOOR * variances, 1))
        residuals, start = values[observed], None
        # With few cells for each component, chance correlations would drown the blocks.
        shrinkage = min(values.shape[2] / len(residuals), 1) ** 2
        for _ in range(METRIC_ROUNDS):
            covariance = (shares * residuals.T) @ residuals + floor
            covariance += shrinkage * (np.diag(covariance.diagonal()) - covariance)
            unmixing = linalg.cholesky(covariance)
            self._root = np.linalg.inv(unmixing)
            fit = self._alternate(values @ self._root, weights, "squared", rng, start)
            if start and all(map(np.array_equal, start, fit.model.labels)):
                break
            start = fit.model.labels
            residuals = values[observed] - fit.model.reconstruct()[observed] @ unmixing
        return fit

    def _alternate(
        self,
        values: Floats,
        weights: Floats,
        divergence: str | Divergence,
        rng: np.random.Generator,
        start: tuple[Ints, ...] | None = None,
    ) -> Fit:
        n_components = values.shape[2]
        return run_engine(
            self,
            CubeCells.from_dense(values, np.broadcast_to(weights[..., None], values.shape)),
            (self.n_row_clusters, self.n_column_clusters, n_components),
            rng,
            divergence=divergence,
            start=start or (None, None, np.arange(n_components)),
            fixed=[2],
        )


def _whole_cells(values: Floats, weights: Floats) -> Bools:
    """Where a cell is observed. Mahalanobis mixes the components, so it needs them all."""
    missing = np.isnan(values) | (weights == 0)[..., None]
    if (partial := np.argwhere(missing.any(axis=2) & ~missing.all(axis=2))).size:
        raise ReccoError(
            f"The cell {tuple(partial[0].tolist())} lacks only some of its components, and the "
            "mahalanobis divergence needs all or none. Make it all NaN, or use squared."
        )
    if missing.all():
        raise ReccoError("Every cell is missing or has weight 0, so there is nothing to fit.")
    return ~missing[..., 0]


def _metric_root(metric: Any, size: int) -> Floats:
    """L with A = L L'."""
    matrix = check_values(metric)
    if matrix.shape == (size, size) and np.allclose(matrix, matrix.T, atol=1e-9 * matrix.max()):
        with suppress(linalg.LinAlgError):
            return linalg.cholesky(matrix, lower=True)
    raise ReccoError(f"metric must be a symmetric, positive definite {size} x {size} matrix.")
