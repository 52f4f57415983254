"""What every predictor shares: ids, clipping, cold start, new ratings and saving."""

import copy
import os
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.exposure import Exposure
from recco.compute.records import Record
from recco.compute.triples import Triples
from recco.errors import ReccoError
from recco.ratings import Ids, Ratings, Scale
from recco.serving import explanation, similarity, updating
from recco.serving.habits import Habits
from recco.serving.history import restored
from recco.serving.pairs import (
    Pairs,
    as_pairs,
    as_ratings,
    is_on_dask,
    locate_pairs,
    warn_of_pairs,
)
from recco.serving.recommending import Recommender

Parameters = TypeVar("Parameters", bound=Record)
Side = Literal["users", "items"]

INTERVAL = (0.1, 0.9)


class Predictor(RegressorMixin, BaseEstimator, ABC, Generic[Parameters]):
    """A scikit-learn regressor whose X is (user, item) pairs.

    A subclass works in positions and never sees an id. It declares its fitted state as a `Record`
    with axes named "users" and "items", and writes `_fit`, `_score` and `_fold_in`.

    A fitted model has `parameters_`, `user_ids_`, `item_ids_`, `scale_` and `history_` (its
    ratings, or None if it was saved without them). The first `n_fitted_users_` users and
    `n_fitted_items_` items were in the fit; any others came through `with_ratings`.
    """

    parameters_type: ClassVar[type[Record]]
    needs_history: ClassVar[bool] = False
    """Whether `_score` reads the ratings, so that the model cannot be saved without them."""

    @abstractmethod
    def _fit(self, ratings: Ratings) -> Parameters: ...

    @abstractmethod
    def _score(self, users: Ints, items: Ints) -> Floats:
        """The expected rating of each pair, unclipped. Either position may be UNKNOWN."""

    @abstractmethod
    def _fold_in(self, side: Side, positions: Ints, ratings: Triples) -> Parameters:
        """Fit some users (or items) afresh, holding all else still.

        Row n of `ratings` belongs to `positions[n]` and may be empty; its columns are the other
        side. The result must not depend on what `parameters_` held for these positions.
        `parameters_` has already been `grown`, so the arrays of this side are this model's own and
        may be written to.
        """

    def _score_items(self, users: Ints) -> Floats:
        """`_score` for a block of users against every item, as (users, items)."""
        n_items = len(self.item_ids_)
        items = np.tile(np.arange(n_items, dtype=np.int32), len(users))
        return self._score(np.repeat(users, n_items), items).reshape(len(users), n_items)

    def _quantiles(self, users: Ints, items: Ints, shares: tuple[float, ...]) -> Floats | None:
        """Predictive quantiles as (pairs, shares), if the model has a distribution."""
        return None

    def _item_tastes(self) -> Floats | None:
        """A vector an item, close for items that the same people like, if the model has them."""
        return None

    def _exposure(self) -> Exposure:
        """Who takes what. Made when the first list is asked for, unless the model stores one."""
        return Exposure.fit(self._fitted_cells())

    def _check_loaded(self) -> None:
        """Raise `ReccoError` if a file breaks a rule that the axes of its record cannot state."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from `Ratings`, from a frame of ratings, or from pairs `X` with ratings `y`.

        A Dask frame of ratings is fitted where it lies, by `bregman` only, and leaves no history.
        """
        if y is None and sample_weight is None and is_on_dask(X):
            return resolve_name("recco.interop.dask:fit")(self, X)  # an optional extra
        ratings = as_ratings(X, y, sample_weight)
        if len(ratings) == 0:
            raise ReccoError("There are no ratings to learn from.")
        parameters = self._fit(ratings)
        return self._set_fitted(
            parameters, ratings.user_ids, ratings.item_ids, ratings.scale, ratings, ratings.shape
        )

    def predict(self, X: Any) -> Floats:
        """The expected rating of each (user, item) pair, within the scale."""
        return self._predict(*self._locate(X))

    def predict_frame(self, X: Any) -> pd.DataFrame:
        """Columns user, item, prediction, on_scale, low, high and known."""
        pairs = as_pairs(X)
        return self._frame(pairs, *self._locate(pairs))

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        history: Any = None,
        allow: Any = None,
        exclude: Any = None,
        rank_by: str = "merit",
    ) -> pd.DataFrame:
        """Each user's best `n` unseen items: columns user, rank, item and prediction.

        `users` defaults to everybody or, given a `history` of new ratings, to the users in it.
        Lists hold only the items in `allow`, and none of those in `exclude`. "merit" is the chance
        that the user takes an item times the chance that they like it; "rating" is the unclipped
        prediction alone. Of equal items, the one that comes first in `item_ids_` wins.
        """
        model = self
        if history is not None:
            history = as_ratings(history)
            model = updating.with_newcomers(self, history)
            users = history.user_ids if users is None else users
        recommender = Recommender(model, n, allow=allow, exclude=exclude, rank_by=rank_by)
        return pd.concat(recommender.frames(users), ignore_index=True)

    def with_ratings(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """A new model that knows these ratings too, without a refit. It takes what `fit` takes."""
        return updating.with_ratings(self, as_ratings(X, y, sample_weight))

    def similar_items(self, item: Any, n: int = 10) -> pd.DataFrame:
        """The `n` items most like `item`: columns rank, item and similarity."""
        check_is_fitted(self)
        return similarity.similar_items(self, item, n)

    def explain(self, user: Any, item: Any, n: int = 5) -> explanation.Explanation:
        """A prediction in parts, and the `n` ratings of the user's that bear most on it."""
        return explanation.explain(self, user, item, n)

    def save(self, path: str | os.PathLike[str], history: bool = True) -> None:
        """Write a file for `recco.load`. It holds every rating unless `history` is false."""
        from recco.predictors import storage  # which imports this module

        check_is_fitted(self)
        storage.save(self, path, history=history)

    def with_history(self, ratings: Any) -> Self:
        """A copy that holds its ratings again, for a model that was saved without them."""
        check_is_fitted(self)
        history = restored(as_ratings(ratings), self.user_ids_, self.item_ids_)
        return self._copy(self.parameters_, updating.within_scale(history, self.scale_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = True
        tags.target_tags.required = False
        return tags

    def _set_fitted(
        self,
        parameters: Parameters,
        user_ids: Ids,
        item_ids: Ids,
        scale: Scale,
        history: Ratings | None,
        fitted_shape: tuple[int, int],
    ) -> Self:
        self.parameters_ = parameters
        self.user_ids_, self.item_ids_ = user_ids, item_ids
        self.scale_ = scale
        self.history_ = history
        self.n_fitted_users_, self.n_fitted_items_ = fitted_shape
        self._memo: dict[str, Habits] = {}
        self.__dict__.pop("_habits", None)
        return self

    def _copy(self, parameters: Parameters, history: Ratings) -> Self:
        fitted_shape = self.n_fitted_users_, self.n_fitted_items_
        return copy.copy(self)._set_fitted(
            parameters, history.user_ids, history.item_ids, self.scale_, history, fitted_shape
        )

    def _locate(self, X: Any) -> tuple[Ints, Ints]:
        check_is_fitted(self)
        pairs = as_pairs(X)
        users, items = locate_pairs(self.user_ids_, self.item_ids_, pairs)
        for noun, known, given, found in (
            ("user", self.user_ids_, pairs.user_ids, users),
            ("item", self.item_ids_, pairs.item_ids, items),
        ):
            warn_of_pairs(noun, int((found == UNKNOWN).sum()), len(found), known, given)
        return users, items

    def _predict(self, users: Ints, items: Ints) -> Floats:
        return self.scale_.clip(self._score(users, items)) if len(users) else np.empty(0)

    def _frame(self, pairs: Pairs | Ratings, users: Ints, items: Ints) -> pd.DataFrame:
        prediction = self._predict(users, items)
        quantiles = self._quantiles(users, items, (0.5, *INTERVAL)) if len(users) else None
        if quantiles is None:
            on_scale, low, high = self.scale_.snap(prediction), np.nan, np.nan
        else:
            on_scale, low, high = quantiles.T
        known = np.array(["neither", "item", "user", "both"], dtype=object)
        return pd.DataFrame(
            {
                "user": pairs.user_ids.texts[pairs.users],
                "item": pairs.item_ids.texts[pairs.items],
                "prediction": prediction,
                "on_scale": on_scale,
                "low": low,
                "high": high,
                "known": known[2 * (users != UNKNOWN) + (items != UNKNOWN)],
            }
        )

    def _history(self) -> Ratings:
        check_is_fitted(self)
        if self.history_ is None:
            raise ReccoError(
                "This needs the model's ratings, and it was saved without them. Hand them back "
                "with --ratings FILE, or in Python with model.with_history(ratings)."
            )
        return self.history_

    def _fitted_cells(self) -> Triples:
        """The history, less the users and items that were added after the fit."""
        cells = self._history().triples
        if cells.shape == (self.n_fitted_users_, self.n_fitted_items_):
            return cells
        cells = cells.take_rows(np.arange(self.n_fitted_users_))
        cells = cells.select(cells.columns < self.n_fitted_items_)
        return replace(cells, n_columns=self.n_fitted_items_)

    @cached_property
    def _habits(self) -> Habits:
        if "habits" not in self._memo:
            self._memo["habits"] = Habits.fit(self._fitted_cells(), self._exposure())
        return self._memo["habits"].extended(self._history().triples)
