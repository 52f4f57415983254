"""Co-clustering of a data cube, such as user x item x context."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from recco.bregman.data.cubes import CubeCells
from recco.bregman.divergences import Divergence
from recco.cluster.bregman import average_blanks, run_engine
from recco.cluster.inputs import check_values, check_weights
from recco.compute.arrays import UNKNOWN, Floats, Ints, Seed, generator
from recco.errors import ReccoError
from recco.limits import check_dense
from recco.tables.ids import Ids


class CubeCoclustering(BaseEstimator):
    """Bregman co-clustering of a tensor: labels along any number of axes.

    Parameters
    ----------
    n_clusters : sequence of int, default=(2, 2, 2)
        The number of clusters along each axis.
    divergence, scheme, shrinkage, n_init, max_iter, tol, random_state
        As for `BregmanCoclustering`, but that `n_init` is 6.

    Attributes
    ----------
    labels_ : tuple of ndarray
        For each axis, the cluster at each position.
    ids_ : tuple of ndarray
        For each axis, the id at each position; for a dense cube, the position as text.
    objective_history_, n_parameters_, model_
        As for `BregmanCoclustering`.

    Examples
    --------
    >>> places = [("ann", "tea", "home"), ("bo", "tea", "home"), ("ann", "jam", "work")]
    >>> model = CubeCoclustering((2, 1, 1)).fit(places, [5, 1, 4])
    >>> model.predict([("bo", "jam", "work"), ("ann", "tea", "work")]).round(2)
    array([1. , 4.5])
    """

    def __init__(
        self,
        n_clusters: Sequence[int] = (2, 2, 2),
        *,
        divergence: str | Divergence = "squared",
        scheme: int = 1,
        shrinkage: float = 0.0,
        n_init: int = 6,
        max_iter: int = 50,
        tol: float = 1e-6,
        random_state: Seed = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.divergence = divergence
        self.scheme = scheme
        self.shrinkage = shrinkage
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, weights: Any = None) -> Self:
        """Cluster a dense cube, or values at some coordinates.

        Parameters
        ----------
        X : array or frame
            Without `y`, a dense cube with NaN where missing. With it, a table with a column of ids
            for each axis. Cells that are not listed are missing.
        y : array of shape (cells,), optional
            The value at each row of `X`. A place listed twice gets its values' mean and their total
            weight.
        weights : array, optional
            Of the shape of the values. A cell of weight 0 is missing.

        Returns
        -------
        self
        """
        values = check_values(X if y is None else y)
        weights = None if weights is None else check_weights(weights, values.shape)
        if y is None:
            ids = [Ids(map(str, range(length))) for length in values.shape]
            cells = CubeCells.from_dense(values, weights)
        else:
            ids, indices = _encode(X)
            cells = _listed_cells(tuple(map(len, ids)), indices, values, weights)
        if len(ids) < 2 or np.shape(self.n_clusters) != (len(ids),):
            raise ReccoError(
                f"n_clusters is {self.n_clusters!r}, and the data have shape {cells.shape}. "
                "Give two or more axes, and a number of clusters for each."
            )
        rng = generator(self.random_state)
        self.model_, objectives = run_engine(self, cells, tuple(self.n_clusters), rng)
        self._names, self._observed = _column_names(X), cells.occupied()
        self.labels_, self.ids_ = self.model_.labels, tuple(own.texts for own in ids)
        self.objective_history_, self.n_iter_ = np.array(objectives), len(objectives)
        self.n_parameters_ = self.model_.n_parameters
        return self

    def predict(self, X: Any) -> Floats:
        """The value at each of the coordinates `X`, whose ids must all have been fitted.

        If `fit` was given named columns too, they are matched by name.
        """
        check_is_fitted(self)
        if self._names and _column_names(X):
            if absent := [name for name in self._names if name not in X]:
                raise ReccoError(f"The coordinates lack the column {absent[0]!r}, which fit had.")
            X = X[self._names]
        ids, indices = _encode(X)
        if len(ids) != len(self.ids_):
            raise ReccoError(f"Give coordinates with {len(self.ids_)} columns, not {len(ids)}.")
        positions = []
        for axis, (known, asked, index) in enumerate(zip(self.ids_, ids, indices, strict=True)):
            found = Ids(known).locate(asked, f"axis {axis}")
            if (found == UNKNOWN).any():
                raise ReccoError(
                    f"The id {asked.texts[found == UNKNOWN][0]!r} on axis {axis} was not in the "
                    "fitted data. Leave it out, or fit again with it."
                )
            positions.append(found[index])
        return self._expected(np.array(positions))

    def _expected(self, places: Ints) -> Floats:
        """`reconstruct` at `places`, which is (axes, cells), without forming the cube."""
        values = self.model_.predict(*places)
        for axis, seen in enumerate(self._observed):
            blank = ~seen[places[axis]]
            if blank.any():
                others, total = places[:, blank], np.zeros(blank.sum())
                for index in np.flatnonzero(seen):
                    others[axis] = index
                    total += self._expected(others)
                values[blank] = total / seen.sum()
        return values

    def reconstruct(self) -> Floats:
        """The dense approximation. A slice with no observed cell is the mean of the others."""
        check_is_fitted(self)
        check_dense(self.model_.shape, "The reconstruction")
        return average_blanks(self.model_.reconstruct(), self._observed)


def _column_names(coordinates: Any) -> list[str]:
    names = list(coordinates.columns) if isinstance(coordinates, pd.DataFrame) else []
    return names if all(isinstance(name, str) for name in names) else []


def _encode(coordinates: Any) -> tuple[list[Ids], tuple[Ints, ...]]:
    """The ids of each column, and each row's position among them."""
    try:
        table = pd.DataFrame(coordinates)
    except ValueError:
        table = pd.DataFrame()
    encoded = [Ids.encode(column) for _, column in table.items()]
    if table.empty or any((positions == UNKNOWN).any() for _, positions in encoded):
        raise ReccoError("Give coordinates as a table with a column of ids an axis, none blank.")
    return [ids for ids, _ in encoded], tuple(positions for _, positions in encoded)


def _listed_cells(
    shape: tuple[int, ...], indices: tuple[Ints, ...], values: Floats, weights: Floats | None
) -> CubeCells:
    if values.shape != indices[0].shape:
        raise ReccoError(
            f"There are {len(indices[0]):,} coordinates and values of shape {values.shape}. "
            "Give one value for each."
        )
    if math.prod(shape) >= 2**63:
        raise ReccoError(f"A cube of shape {shape} has over 2^63 places. Drop or coarsen an axis.")
    return CubeCells.observed(shape, indices, values, weights).merged()
