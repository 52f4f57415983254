"""Co-clustering in which each row and column belongs to every cluster in part."""

from typing import Any

import numpy as np

from recco.bregman.data.cells import Cells
from recco.bregman.divergences import Divergence, IDivergence, Logistic, get_divergence
from recco.bregman.objective import is_compiled
from recco.bregman.soft import LEAST_DISPERSION, soften
from recco.cluster.base import Matrix
from recco.cluster.bregman import BregmanCoclustering
from recco.compute.arrays import Floats, Ints, Seed
from recco.errors import ReccoError, check_count, check_number
from recco.progress import task


class SoftCoclustering(BregmanCoclustering):
    """Variational EM on a latent block model, started from the best hard co-clustering.

    Cells are Gaussian under the squared divergence, Poisson under I-divergence, Gamma under
    Itakura-Saito and Bernoulli under the logistic one. The first two allow schemes 1 to 3, and the
    rest 1 and 2. `reconstruct` gives each cell's expected value.

    Parameters
    ----------
    n_row_clusters, n_column_clusters, divergence, scheme, shrinkage
        As for `BregmanCoclustering`.
    dispersion : float, optional
        The divergence that costs one nat; more gives softer memberships. By default it is 1 for
        whole-number Poisson and Bernoulli cells, and is learnt for all others.
    absent, standardise, n_init, max_iter, tol, random_state
        As for `BregmanCoclustering`.

    Attributes
    ----------
    row_memberships_, column_memberships_ : ndarray of shapes (rows, k) and (columns, l)
        The posterior probability of each cluster. Each row adds up to 1.
    row_labels_, column_labels_ : ndarray of int
        The likeliest clusters.
    objective_history_ : ndarray
        The free energy after each iteration of EM.
    dispersion_ : float
        The one that was used.

    Examples
    --------
    >>> model = SoftCoclustering(2, 2).fit([[1, 9, 2], [7, 3, 8], [2, 9, 1], [8, 3, 7]])
    >>> model.row_memberships_.max(axis=1).round(2)
    array([1., 1., 1., 1.])
    """

    def __init__(
        self,
        n_row_clusters: int = 2,
        n_column_clusters: int | None = None,
        *,
        divergence: str | Divergence = "squared",
        scheme: int = 1,
        shrinkage: float = 0.0,
        dispersion: float | None = None,
        absent: str = "zero",
        standardise: bool | str = "auto",
        n_init: int = 10,
        max_iter: int = 50,
        tol: float = 1e-6,
        random_state: Seed = 0,
    ) -> None:
        super().__init__(
            n_row_clusters,
            n_column_clusters,
            divergence=divergence,
            scheme=scheme,
            shrinkage=shrinkage,
            absent=absent,
            standardise=standardise,
            n_init=n_init,
            max_iter=max_iter,
            tol=tol,
            random_state=random_state,
        )
        self.dispersion = dispersion

    def _approximation(self) -> Floats:
        return self._soft.reconstruct()

    def _fit(
        self, matrix: Matrix, rng: np.random.Generator, weights: Any = None
    ) -> tuple[Ints, Ints]:
        divergence = get_divergence(self.divergence)
        last_scheme = 3 if is_compiled(divergence) else 2
        if check_count("scheme", self.scheme) > last_scheme:
            raise ReccoError(
                f"Soft co-clustering has schemes 1 to {last_scheme} under the {divergence.name} "
                f"divergence. For scheme {self.scheme}, use the method bregman."
            )
        cells = self._cells(matrix, weights)
        dispersion = self._known_dispersion(cells, divergence)
        hard = self._alternate(cells, rng).model
        with task("Softening", self.max_iter) as advance:
            self._soft = soften(cells, hard, dispersion, self.max_iter, self.tol, advance)
        self.model_, memberships, self.dispersion_, energies = self._soft
        self.row_memberships_, self.column_memberships_ = memberships
        self.objective_history_, self.n_iter_ = np.array(energies), len(energies)
        self.n_parameters_ = self.model_.n_parameters
        return self.model_.labels[0], self.model_.labels[1]

    def _known_dispersion(self, cells: Cells, divergence: Divergence) -> float | None:
        if self.dispersion is not None:
            return check_number("dispersion", self.dispersion, LEAST_DISPERSION)
        is_whole = all((values % 1 == 0).all() for values, _ in cells.distribution())
        return 1.0 if is_whole and type(divergence) in (IDivergence, Logistic) else None
