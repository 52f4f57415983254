"""The top-N baseline for new items: those whose attributes resemble what the user has rated."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge

from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.errors import ReccoError
from recco.interop.rankers import Ranker
from recco.ratings import Ratings

RIDGE_PENALTY = 3.0
"""A word or tag needs a few items before it moves an item's expected popularity much."""
MIN_RESEMBLANCE = 1e-6
"""Lets expected popularity order the items that resemble nothing, as all do for a new user."""


class ContentBased(Ranker):
    """Content-based filtering on the items' attributes. It ranks items that have no rating.

    An item's score is the sum of its tf-idf cosines with the items that the user has rated.

    Parameters
    ----------
    popularity : bool, default=True
        Multiply by the number of ratings that an item with such attributes can expect, from a ridge
        regression of the logarithm of that number.

    Examples
    --------
    >>> shelf = {"item": list("abcdef"), "kind": ["tea", "jam"] * 3}
    >>> log = Ratings.from_arrays([1, 1, 2, 2], list("acbd"), [5] * 4).with_attributes(items=shelf)
    >>> ContentBased().fit(log).recommend([1, 2], n=1)["item"].tolist()
    ['e', 'f']
    """

    lists_new_items = True

    def __init__(self, popularity: bool = True) -> None:
        self.popularity = popularity

    def _features(self, ratings: Ratings) -> Any:
        """A sparse matrix with a row for each of `item_ids_`."""
        table, encoding = ratings.item_attributes, ratings.item_encoding
        if table is None or encoding is None or not encoding.n_features:
            raise ReccoError(
                "It needs attributes that several items share. "
                "Add --items (in Python, ratings.with_attributes(items=...))."
            )
        return encoding.transform(table, self.item_ids_).matrix

    def _fit(self, ratings: Ratings) -> None:
        features, cells = self._features(ratings), ratings.triples
        vectors = sparse.csr_array(TfidfTransformer().fit_transform(features))
        self.rated_vectors_, self.by_feature_ = vectors[: ratings.n_items], vectors.T.tocsr()
        self.mask_ = cells.to_csr(np.ones(len(cells)))
        self.expected_counts_ = np.ones(len(self.item_ids_))
        if self.popularity:
            log_counts = np.log(np.maximum(cells.column_counts, 1))
            ridge = Ridge(RIDGE_PENALTY).fit(features[: ratings.n_items], log_counts)
            self.expected_counts_ = np.exp(ridge.predict(features))

    def _score_items(self, users: Ints) -> Floats:
        resemblance = np.zeros((len(users), len(self.item_ids_)))
        known = users != UNKNOWN
        profiles = self.mask_[users[known]] @ self.rated_vectors_
        resemblance[known] = (profiles @ self.by_feature_).toarray()
        return (np.maximum(resemblance, 0) + MIN_RESEMBLANCE) * self.expected_counts_
