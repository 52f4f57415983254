"""Bregman co-clustering of a matrix, and its one-sided special case."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from recco.bregman.data.cells import Cells
from recco.bregman.divergences import Divergence
from recco.bregman.fit import Fit, fit_coclustering
from recco.cluster.base import Coclustering, Matrix
from recco.cluster.cells import matrix_cells
from recco.compute.arrays import Floats, Ints, Seed, generator
from recco.errors import check_count
from recco.io.limits import check_dense
from recco.progress import task


class BregmanCoclustering(Coclustering):
    """Find the clusters whose minimum Bregman information matrix x has the least sum w d(z, x).

    >>> X = [[1, 9, 2], [7, 3, 8], [2, 9, 1], [8, np.nan, 7]]
    >>> BregmanCoclustering(2, 2).fit(X).reconstruct().round(2)
    array([[1.5, 9. , 1.5],
           [7.5, 3. , 7.5],
           [1.5, 9. , 1.5],
           [7.5, 3. , 7.5]])

    Parameters
    ----------
    divergence : "squared", "i-divergence", "itakura-saito", "logistic", or a `Divergence`.
    scheme : whose means x keeps. 1: blocks. 2: row clusters and column clusters. 3: rows, columns
        and blocks. 4: each row's by column cluster, and each column's by row cluster.
    shrinkage : how many cells at the overall mean are added to each parameter's evidence.
    absent : what a cell that a sparse matrix does not store is, "zero" or "missing".
    n_init : the number of starts. The best then gets half as many tries on each side at merging
        two clusters and splitting a third. The least objective decides throughout.
    max_iter, tol : a start ends once an iteration gains less than `tol` times the objective.

    Attributes
    ----------
    objective_history_ : the objective after each iteration of the run that was kept.
    n_parameters_ : the free parameters of x, not counting the labels.
    model_ : the engine's tables.
    """

    accepts_missing = True

    def __init__(
        self,
        n_row_clusters: int = 2,
        n_column_clusters: int | None = None,
        *,
        divergence: str | Divergence = "squared",
        scheme: int = 1,
        shrinkage: float = 0.0,
        absent: str = "zero",
        n_init: int = 10,
        max_iter: int = 50,
        tol: float = 1e-6,
        random_state: Seed = 0,
    ) -> None:
        self.n_row_clusters = n_row_clusters
        self.n_column_clusters = n_column_clusters
        self.divergence = divergence
        self.scheme = scheme
        self.shrinkage = shrinkage
        self.absent = absent
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, weights: Any = None) -> Self:
        """Cluster an array, a sparse matrix or a frame. `y` is ignored.

        A cell is missing if it is NaN, masked, or has 0 in `weights`, which has the shape of `X`.
        """
        matrix, rng = self._prepare(X, weighted=weights is not None), generator(self.random_state)
        self.row_labels_, self.column_labels_ = self._fit(matrix, rng, weights)
        return self

    def reconstruct(self) -> Floats:
        """The dense approximation, missing cells included. It is never clipped."""
        check_is_fitted(self)
        check_dense(self.model_.shape, "The reconstruction")
        return self.model_.reconstruct()

    def _fit(
        self, matrix: Matrix, rng: np.random.Generator, weights: Any = None
    ) -> tuple[Ints, Ints]:
        self.model_, objectives = self._alternate(matrix_cells(matrix, weights, self.absent), rng)
        self.objective_history_, self.n_iter_ = np.array(objectives), len(objectives)
        self.n_parameters_ = self.model_.n_parameters
        return self.model_.labels[0], self.model_.labels[1]

    def _alternate(self, cells: Cells, rng: np.random.Generator) -> Fit:
        return run_engine(self, cells, self.n_clusters_, rng)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.divergence in ("i-divergence", "itakura-saito")
        return tags


class BregmanClustering(BregmanCoclustering):
    """One-sided Bregman clustering: every column is its own cluster.

    Each row is stood for by its cluster's mean, so the squared divergence gives k-means, here with
    missing cells and weights. Scheme 3 adds an offset, or a factor, for each row.
    """

    n_column_clusters = None

    def __init__(
        self,
        n_row_clusters: int = 2,
        *,
        divergence: str | Divergence = "squared",
        scheme: int = 1,
        shrinkage: float = 0.0,
        absent: str = "zero",
        n_init: int = 10,
        max_iter: int = 50,
        tol: float = 1e-6,
        random_state: Seed = 0,
    ) -> None:
        self.n_row_clusters = n_row_clusters
        self.divergence = divergence
        self.scheme = scheme
        self.shrinkage = shrinkage
        self.absent = absent
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _sizes(self, n_rows: int, n_columns: int) -> tuple[int, int]:
        return super()._sizes(n_rows, n_columns)[0], n_columns

    def _alternate(self, cells: Cells, rng: np.random.Generator) -> Fit:
        start = None, np.arange(cells.shape[1])
        return run_engine(self, cells, self.n_clusters_, rng, start=start, fixed=[1])


def run_engine(
    estimator: Any, cells: Cells, sizes: tuple[int, ...], rng: np.random.Generator, **changes: Any
) -> Fit:
    """Fit with the options of `estimator`, but for `changes`."""
    names = "divergence", "scheme", "shrinkage", "n_init", "max_iter", "tol"
    options = {name: getattr(estimator, name) for name in names} | changes
    n_moves = check_count("n_init", estimator.n_init) // 2
    with task("Co-clustering") as advance:
        return fit_coclustering(cells, sizes, n_moves=n_moves, rng=rng, advance=advance, **options)
