"""Top-N baselines, which order items and predict no ratings, and those that ignore the user."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from recco.compute.arrays import UNKNOWN, Floats, Ints, generator
from recco.compute.selection import best_cells
from recco.compute.triples import Triples
from recco.errors import check_count, check_number
from recco.ratings import Ids, Ratings, Scale
from recco.serving.pairs import as_ratings, distinct_ids
from recco.serving.ranking import block_size, leave_out_seen, list_frame

LIKED_FROM = 0.75
"""A like is a rating in the top quarter of the scale."""
RECENT_SHARE = 0.05
"""On logs of half a year to a decade, the latest twentieth is a week to a few months."""


def liked_threshold(scale: Scale) -> float:
    """Where the top quarter of a scale starts, whichever of its levels a log happens to use.

    >>> liked_threshold(Scale(1, 5, levels=(1, 5)))
    4.0
    """
    return float(round(scale.low + LIKED_FROM * (scale.high - scale.low), 12))


def likes_of(ratings: Ratings, liked: float | None) -> Triples:
    """The ratings of at least `liked`, which defaults to the top quarter of the scale."""
    return ratings.triples.select(ratings.triples.values >= _threshold(ratings, liked))


def recent_popularity(ratings: Ratings, liked: float | None, share: float = RECENT_SHARE) -> Floats:
    """Each item's likes among the latest `share` of the ratings, with all its likes to break ties.

    Without times, only the second part is left.
    """
    is_like = ratings.values >= _threshold(ratings, liked)
    n_likes = np.bincount(ratings.items[is_like], minlength=ratings.n_items)
    scores = n_likes / (1 + n_likes.max())
    if (days := ratings.days) is not None and not np.isnan(days).all():
        is_recent = days >= np.nanquantile(days, 1 - share)
        scores += np.bincount(ratings.items[is_like & is_recent], minlength=ratings.n_items)
    return scores


def _threshold(ratings: Ratings, liked: float | None) -> float:
    if liked is None:
        return liked_threshold(ratings.scale)
    return check_number("liked", liked, -np.inf)


class Ranker(BaseEstimator, ABC):
    """A model that only makes lists. A subclass writes `_fit` and `_score_items`.

    Attributes
    ----------
    history_ : Ratings
        The training ratings.
    item_ids_ : Ids
        The items that it can list: the rated ones, then any that have only attributes.
    """

    lists_new_items: ClassVar[bool] = False
    """Whether it also ranks the items that have attributes and no rating."""

    @abstractmethod
    def _fit(self, ratings: Ratings) -> None: ...

    @abstractmethod
    def _score_items(self, users: Ints) -> Floats:
        """A new (users, `item_ids_`) array; higher is better. A user may be UNKNOWN."""

    def fit(self, ratings: Any) -> Self:
        """Learn from `Ratings` or a frame of ratings."""
        self.history_ = ratings = as_ratings(ratings)
        self.item_ids_: Ids = ratings.item_ids
        if self.lists_new_items:
            self.item_ids_ = ratings.item_ids.extended(ratings.unrated_items, "item")[0]
        self._fit(ratings)
        return self

    def recommend(self, users: Any = None, n: int = 10, *, allow: Any = None) -> pd.DataFrame:
        """Each user's best `n` unseen items among `allow`, laid out as a predictor's lists are."""
        offered = np.unique(distinct_ids(self.item_ids_, allow, "item")[1])
        offered = offered[offered != UNKNOWN]
        places = np.full(len(self.item_ids_), UNKNOWN)
        places[offered] = np.arange(len(offered))
        n = min(check_count("n", n), len(offered))
        ids, positions = distinct_ids(self.history_.user_ids, users, "user")
        size = block_size(len(self.item_ids_))
        frames = []
        for first in range(0, max(len(positions), 1), size):
            block = positions[first : first + size] if len(offered) else positions[:0]
            scores = self._score_items(block).take(offered, axis=1)
            leave_out_seen(scores, self.history_.triples, block, places)
            cells = best_cells(np.arange(len(block) + 1) * len(offered), scores.ravel(), n)
            rows, columns = np.divmod(cells, len(offered))
            items = self.item_ids_.labels[offered[columns]]
            best = scores.flat[cells].astype(float)
            frames.append(list_frame(ids.labels[first:], rows, items, np.nan, best))
        return pd.concat(frames, ignore_index=True)


class Popular(Ranker):
    """The items that the most people liked.

    Parameters
    ----------
    liked : float, optional
        The lowest rating that is a like. By default, the top quarter of the scale.
    """

    def __init__(self, liked: float | None = None) -> None:
        self.liked = liked

    def _fit(self, ratings: Ratings) -> None:
        self.scores_: Floats = likes_of(ratings, self.liked).column_counts.astype(float)

    def _score_items(self, users: Ints) -> Floats:
        return np.tile(self.scores_, (len(users), 1))


class Trending(Popular):
    """The items that the most people liked lately. Without times it is `Popular`.

    Parameters
    ----------
    share : float, default=0.05
        The latest share of the ratings in which likes are counted. Older likes only break ties.
    liked : float, optional
        The lowest rating that is a like. By default, the top quarter of the scale.

    Examples
    --------
    >>> log = Ratings.from_arrays(list("abc"), ["old", "old", "new"], [5, 5, 5], times=[1, 2, 3])
    >>> Trending().fit(log).recommend("d")["item"].tolist()
    ['new', 'old']
    """

    def __init__(self, share: float = RECENT_SHARE, liked: float | None = None) -> None:
        self.share = share
        self.liked = liked

    def _fit(self, ratings: Ratings) -> None:
        share = check_number("share", self.share, 0, 1)
        self.scores_ = recent_popularity(ratings, self.liked, share)


class RandomOrder(Ranker):
    """Items in a random order for each user: what chance alone scores.

    Parameters
    ----------
    random_state : int, optional
        The seed.
    """

    lists_new_items = True

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def _fit(self, ratings: Ratings) -> None:
        self.generator_ = generator(self.random_state)

    def _score_items(self, users: Ints) -> Floats:
        return self.generator_.random((len(users), len(self.item_ids_)))
