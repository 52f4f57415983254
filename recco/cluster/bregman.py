"""Bregman co-clustering of a matrix, and its one-sided special case."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from recco.bregman.data.cells import Cells
from recco.bregman.data.matrices import SparseCells, TripleCells, dense_cells
from recco.bregman.divergences import Divergence, Squared, get_divergence
from recco.bregman.fit import Fit, fit_coclustering
from recco.cluster.base import Coclustering, Matrix, is_mostly_zero, to_dense
from recco.cluster.inputs import matrix_cells
from recco.cluster.units import Units
from recco.compute.arrays import Bools, Floats, Ints, Seed, generator
from recco.errors import check_choice, check_count, warn
from recco.limits import check_dense
from recco.progress import task


class BregmanCoclustering(Coclustering):
    """Bregman co-clustering (Banerjee, Dhillon, Ghosh, Merugu and Modha 2007).

    Finds the row and column clusters whose minimum Bregman information matrix x has the least
    sum w d(z, x), over the observed values z and their weights w.

    Parameters
    ----------
    n_row_clusters : int, default=2
        The number of row clusters.
    n_column_clusters : int, optional
        The number of column clusters. By default it is that of the row clusters.
    divergence : str or Divergence, default="squared"
        The loss d: "squared", "i-divergence", "itakura-saito", "logistic", or one of your own.
    scheme : {1, 2, 3, 4}, default=1
        The means that x keeps. 1: those of the blocks. 2: of row clusters and column clusters.
        3: of rows, columns and blocks. 4: each row's by column cluster, and the reverse.
    shrinkage : float, default=0
        The number of cells at the overall mean that are added to each parameter's evidence.
    absent : {"zero", "missing"}, default="zero"
        The meaning of a cell that a sparse matrix does not store.
    standardise : bool or "auto", default="auto"
        Whether each column is given mean 0 and deviation 1 for the fit. "auto" does so under the
        squared divergence, if one column spreads over 20 times as far as the median one and the
        cells are not mostly zeros.
    n_init : int, default=10
        The number of starts. The best then gets half as many tries on each side at merging two
        clusters and splitting a third. The least objective decides throughout.
    max_iter : int, default=50
        The most iterations of one run.
    tol : float, default=1e-6
        A run ends once an iteration gains less than `tol` times the objective.
    random_state : int, Generator or None, default=0
        Seeds the starts. None draws fresh ones.

    Attributes
    ----------
    row_labels_, column_labels_ : ndarray of int
        The cluster of each row and each column, from 0.
    objective_history_ : ndarray
        The objective after each iteration of the run that was kept. It never rises.
    n_parameters_ : int
        The free parameters of x, not counting the labels.
    units_ : Units or None
        The columns' `means` and `spreads`, if they were standardised. The objective and `model_`
        are then in standard units.
    model_ : recco.bregman.model.Model
        The engine's tables.

    Examples
    --------
    >>> X = [[1, 9, 2], [7, 3, 8], [2, 9, 1], [8, np.nan, 7]]
    >>> BregmanCoclustering(2, 2).fit(X).reconstruct().round(2)
    array([[1.5, 9. , 1.5],
           [7.5, 3. , 7.5],
           [1.5, 9. , 1.5],
           [7.5, 3. , 7.5]])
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
        standardise: bool | str = "auto",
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
        self.standardise = standardise
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, weights: Any = None) -> Self:
        """Cluster the rows and the columns of a matrix.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            A cell is missing if it is NaN, `pd.NA` or masked.
        y : None
            Ignored.
        weights : array or sparse matrix, optional
            Of the shape of `X`, or of length 1 along an axis. A cell of weight 0 is missing.

        Returns
        -------
        self
        """
        matrix, rng = self._prepare(X, weighted=weights is not None), generator(self.random_state)
        self.row_labels_, self.column_labels_ = self._fit(matrix, rng, weights)
        return self

    def reconstruct(self) -> Floats:
        """The dense approximation in the units of `X`, missing cells included, and never clipped.

        A row with no observed cell is the mean of the other rows, and likewise a column.
        """
        check_is_fitted(self)
        check_dense(self.model_.shape, "The reconstruction")
        table = self._approximation()
        return average_blanks(self.units_.restore(table) if self.units_ else table, self._observed)

    def _approximation(self) -> Floats:
        return self.model_.reconstruct()

    def _fit(
        self, matrix: Matrix, rng: np.random.Generator, weights: Any = None
    ) -> tuple[Ints, Ints]:
        self.model_, objectives = self._alternate(self._cells(matrix, weights), rng)
        self.objective_history_, self.n_iter_ = np.array(objectives), len(objectives)
        self.n_parameters_ = self.model_.n_parameters
        return self.model_.labels[0], self.model_.labels[1]

    def _cells(self, matrix: Matrix, weights: Any) -> SparseCells | TripleCells:
        """What the engine is to fit. This sets `units_`."""
        check_choice("standardise", self.standardise, ("auto", True, False))
        cells = matrix_cells(matrix, weights, self.absent)
        if isinstance(cells, SparseCells):
            self._observed = [np.ones(length, bool) for length in cells.shape]
            if self.standardise in ("auto", False):
                self.units_: Units | None = None
                return cells
            cells = dense_cells(to_dense(matrix, "The standardised matrix"))
        triples = cells.triples
        self._observed = [triples.counts > 0, triples.column_counts > 0]
        self.units_ = self._units(cells)
        return TripleCells(self.units_.standardise(triples)) if self.units_ else cells

    def _units(self, cells: TripleCells) -> Units | None:
        if self.standardise != "auto":
            return Units.of(cells.triples) if self.standardise else None
        is_squared = type(get_divergence(self.divergence)) is Squared
        if not is_squared or is_mostly_zero(cells.triples.values[None]):
            return None
        if not (units := Units.of(cells.triples)).are_mixed:
            return None
        warn(
            "The columns seem to be in different units, so they are standardised. "
            "standardise=False (--as-given) prevents that."
        )
        return units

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

    Parameters
    ----------
    n_row_clusters : int, default=2
        The number of clusters.
    divergence, scheme, shrinkage, absent, standardise, n_init, max_iter, tol, random_state
        As for `BregmanCoclustering`.

    Attributes
    ----------
    row_labels_ : ndarray of int
        The cluster of each row, from 0. The other attributes are those of `BregmanCoclustering`.

    Examples
    --------
    >>> BregmanClustering(2).fit([[0, 1], [0, 3], [8, 8], [np.nan, 6]]).reconstruct().round(2)
    array([[0., 2.],
           [0., 2.],
           [8., 7.],
           [8., 7.]])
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
        standardise: bool | str = "auto",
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
        self.standardise = standardise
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


def average_blanks(array: Floats, observed: list[Bools]) -> Floats:
    """Overwrite each slice that had no observed cell, and so no evidence for its cluster.

    It gets the mean of the others along its axis. `observed` marks those, for the leading axes.
    """
    for axis, seen in enumerate(observed):
        if not seen.all():
            slices = np.moveaxis(array, axis, 0)
            slices[~seen] = slices[seen].mean(axis=0)
    return array
