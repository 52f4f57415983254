"""Top-N baselines. They order items and predict no ratings."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from recco.compute.arrays import Floats, Ints
from recco.compute.triples import Triples
from recco.errors import check_count, check_number
from recco.ratings import Ratings, Scale
from recco.serving.pairs import locate_ids
from recco.serving.ranking import best_cells, block_size, leave_out_seen, list_frame


def liked_threshold(scale: Scale) -> float:
    """Where the top quarter of a scale starts: 4 on one to five stars, 8 on 0 to 10.

    >>> liked_threshold(Scale.stepped(0, 10, 1))
    8.0
    """
    start = round(scale.low + 0.75 * (scale.high - scale.low), 12)
    return min((level for level in scale.levels or () if level >= start), default=start)


def likes_of(ratings: Ratings, liked: float | None) -> Triples:
    """The ratings of at least `liked`, which defaults to the top quarter of the scale."""
    liked = liked_threshold(ratings.scale) if liked is None else liked
    return ratings.triples.select(ratings.triples.values >= check_number("liked", liked, -np.inf))


class Ranker(BaseEstimator, ABC):
    """Learns from the ratings of at least `liked`; by default, the top quarter of the scale."""

    liked: float | None

    @abstractmethod
    def _fit(self, likes: Triples) -> None: ...

    @abstractmethod
    def _score_items(self, users: Ints) -> Floats:
        """A new (users, items) array; higher is better. A user may be UNKNOWN."""

    def fit(self, ratings: Ratings) -> Self:
        likes = likes_of(ratings, self.liked)
        self.history_ = ratings
        self.n_likes_ = likes.column_counts.astype(np.float32)
        self._fit(likes)
        return self

    def recommend(self, users: Any = None, n: int = 10) -> pd.DataFrame:
        """Each user's best `n` unseen items, laid out as `Predictor.recommend` does."""
        history = self.history_
        n = min(check_count("n", n), history.n_items)
        names, positions = locate_ids(history.user_ids, users, "user")
        size = block_size(history.n_items)
        frames = []
        for first in range(0, max(len(positions), 1), size):
            block = slice(first, first + size)
            scores = self._score_items(positions[block])
            leave_out_seen(scores, history.triples, positions[block], np.arange(history.n_items))
            starts = np.arange(len(scores) + 1) * history.n_items
            rows, items = np.divmod(best_cells(starts, scores.ravel(), n), history.n_items)
            frames.append(list_frame(names[block], rows, history.item_ids.texts[items], np.nan))
        return pd.concat(frames, ignore_index=True)


class Popular(Ranker):
    """The items that the most people liked."""

    def __init__(self, liked: float | None = None) -> None:
        self.liked = liked

    def _fit(self, likes: Triples) -> None:
        """The counts that every ranker keeps are the whole model."""

    def _score_items(self, users: Ints) -> Floats:
        return np.tile(self.n_likes_, (len(users), 1))
