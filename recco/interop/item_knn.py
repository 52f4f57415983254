"""The top-N baseline of "people who rated this also rated"."""

import numpy as np
from scipy import sparse

from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.errors import check_number
from recco.interop.rankers import Ranker, recent_popularity
from recco.ratings import Ratings

SHRINKAGE = 10.0
"""Keeps two obscure items with one rater in common from looking identical."""
TIE_BREAK = 1e-6
"""The weight of popularity: enough to fill the list of a user with few neighbouring items."""


class ItemKNN(Ranker):
    """Item-based neighbours on who rated what, whatever the rating.

    With n_i the raters of item i, n_ij those of both i and j, and s the shrinkage,

        score(user, i) = sum over the user's items j of n_ij / ((n_j + s) * sqrt(n_i + s))

    That is a shrunken cosine, in which a user's rarer items count for more. Trending items fill
    what is left of a list, and so the whole of a new user's.

    Parameters
    ----------
    shrinkage : float, default=10
        Added to each item's number of raters.
    liked : float, optional
        The lowest rating that is a like, for the trending items.

    Examples
    --------
    >>> log = Ratings.from_arrays(list("aabcd"), ["tea", "jam", "tea", "pie", "pie"], [5] * 5)
    >>> ItemKNN().fit(log).recommend("b")["item"].tolist()
    ['jam', 'pie']
    """

    def __init__(self, shrinkage: float = SHRINKAGE, liked: float | None = None) -> None:
        self.shrinkage = shrinkage
        self.liked = liked

    def _fit(self, ratings: Ratings) -> None:
        cells = ratings.triples
        scales = (cells.column_counts + check_number("shrinkage", self.shrinkage)) ** -0.5
        self.by_user_ = cells.to_csr(scales[cells.columns])
        self.by_item_ = sparse.csr_array(self.by_user_.T)
        popularity = recent_popularity(ratings, self.liked)
        self.tie_breaks_ = TIE_BREAK * popularity / max(popularity.max(), 1)

    def _score_items(self, users: Ints) -> Floats:
        scores = np.tile(self.tie_breaks_, (len(users), 1))
        known = users != UNKNOWN
        # Going through the raters needs no items x items array.
        overlaps = self.by_user_[users[known]] @ self.by_item_
        scores[known] += (overlaps @ self.by_user_).toarray()
        return scores
