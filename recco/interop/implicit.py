"""Ratings to and from the matrix that implicit takes, and its ALS as a top-N baseline."""

import time
from typing import Any

import numpy as np
from scipy import sparse

from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.threads import single_threaded_blas, thread_count
from recco.compute.triples import Triples
from recco.errors import ReccoError, check_count, check_number, require
from recco.interop.rankers import Ranker, likes_of
from recco.ratings import Ratings

PENALTY_SCALE = 1.5
"""Times the fourth root of the likes: near the best on held-out MovieLens (100K: 20; 1M: 40)."""


def to_implicit(ratings: Ratings, liked: float | None = None) -> tuple[Any, Any]:
    """The ratings as implicit takes them. It reads any positive entry as a like.

    Parameters
    ----------
    ratings : Ratings
    liked : float, optional
        The lowest rating that is a like. By default, the top quarter of the scale.

    Returns
    -------
    likes, seen : scipy.sparse.csr_matrix
        Ones, with a row for each of `ratings.user_ids` and a column for each of `item_ids`.
        Fit on the first, and filter lists with the second.

    Examples
    --------
    >>> likes, seen = to_implicit(Ratings.from_arrays(["ann", "ann"], ["jam", "tea"], [1, 5]))
    >>> likes.toarray().tolist(), seen.toarray().tolist()
    ([[0.0, 1.0]], [[1.0, 1.0]])
    """
    return _ones(likes_of(ratings, liked)), _ones(ratings.triples)


def from_implicit(matrix: Any, user_ids: Any = None, item_ids: Any = None) -> Ratings:
    """Each stored entry of a sparse users x items matrix as a rating.

    Parameters
    ----------
    matrix : SciPy sparse matrix
    user_ids, item_ids : sequence, optional
        The id of each row and column. By default, positions from 0.

    Returns
    -------
    Ratings

    Examples
    --------
    >>> from_implicit(sparse.csr_matrix([[0, 3]]), ["ann"], ["jam", "tea"]).to_frame()
      user item  rating
    0  ann  tea     3.0
    """
    if not sparse.issparse(matrix):
        raise ReccoError("implicit's matrix is sparse. For a dense one, use Ratings.from_matrix.")
    cells = matrix.tocoo()
    users = _named(cells.row, user_ids, matrix.shape[0], "user_ids")
    items = _named(cells.col, item_ids, matrix.shape[1], "item_ids")
    return Ratings.from_arrays(users, items, cells.data, duplicates="sum")


class ImplicitALS(Ranker):
    """implicit's alternating least squares on the liked items.

    implicit's own defaults barely regularise, which makes a weak baseline. Here `regularization`
    defaults to 1.5 likes^(1/4). A user with no likes gets the popular items.

    Parameters
    ----------
    factors, regularization, alpha, iterations, random_state
        As in implicit's `AlternatingLeastSquares`.
    liked : float, optional
        The lowest rating that is a like. By default, the top quarter of the scale.

    Attributes
    ----------
    als_ : implicit.cpu.als.AlternatingLeastSquares
    fit_seconds_ : float
        The time of implicit's own `fit`.
    """

    def __init__(
        self,
        factors: int = 64,
        regularization: float | None = None,
        alpha: float = 2.0,
        iterations: int = 15,
        liked: float | None = None,
        random_state: int | None = None,
    ) -> None:
        require("implicit", "peers")
        self.factors = factors
        self.regularization = regularization
        self.alpha = alpha
        self.iterations = iterations
        self.liked = liked
        self.random_state = random_state

    def _fit(self, ratings: Ratings) -> None:
        from implicit.cpu.als import AlternatingLeastSquares

        likes = likes_of(ratings, self.liked)
        matrix = _ones(likes)
        penalty = self.regularization
        if penalty is None:
            penalty = PENALTY_SCALE * len(likes) ** 0.25
        with single_threaded_blas():  # implicit has threads of its own, and warns otherwise
            self.als_ = AlternatingLeastSquares(
                factors=check_count("factors", self.factors, 1, 1000),
                regularization=check_number("regularization", penalty),
                alpha=check_number("alpha", self.alpha),
                iterations=check_count("iterations", self.iterations),
                num_threads=thread_count(),
                random_state=self.random_state,
            )
            start = time.perf_counter()
            self.als_.fit(matrix, show_progress=False)
            self.fit_seconds_ = time.perf_counter() - start
        self.has_likes_, self.n_likes_ = likes.counts > 0, likes.column_counts

    def _score_items(self, users: Ints) -> Floats:
        scores = self.als_.user_factors[users] @ self.als_.item_factors.T
        scores[(users == UNKNOWN) | ~self.has_likes_[users]] = self.n_likes_
        return scores


def _ones(cells: Triples) -> Any:
    # A copy, because implicit may change the matrix that it is given.
    return sparse.csr_matrix(cells.to_csr(np.ones(len(cells), np.float32)), copy=True)


def _named(positions: Ints, ids: Any, length: int, option: str) -> Any:
    if ids is None:
        return positions
    names = np.fromiter(ids, dtype=object)
    if len(names) != length:
        raise ReccoError(f"{option} has {len(names):,} ids where the matrix needs {length:,}.")
    return names[positions]
