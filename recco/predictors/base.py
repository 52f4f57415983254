"""What every predictor shares: ids, clipping, cold start, new ratings and saving."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.covariates import Covariates
from recco.compute.query import Query
from recco.compute.records import Record
from recco.compute.triples import Triples
from recco.errors import NoRatings, ReccoError, warn
from recco.io.bundles import File
from recco.messages import counted
from recco.predictors.registry import model_name
from recco.ratings import Ids, Ratings, Scale
from recco.serving import explanation, forgetting, predicting, saving, similarity, updating
from recco.serving.audience import audiences
from recco.serving.contract import ListModel, Model, Roster, State
from recco.serving.contract import Side as Side
from recco.serving.history import latest_day
from recco.serving.pairs import as_ratings, is_on_dask
from recco.serving.rarity import Rarity
from recco.serving.recommending import recommend

if TYPE_CHECKING:
    from recco.distributed.log import ShardedLog

Parameters = TypeVar("Parameters", bound=Record)


class Predictor(RegressorMixin, BaseEstimator, ABC, Generic[Parameters]):
    """A scikit-learn regressor whose X is (user, item) pairs.

    A subclass works in positions and never sees an id. It declares its fitted state as a `Record`
    with axes named "users" and "items", and writes `_fit`, `_score` and `_fold_in`. The other
    hooks are optional.

    Attributes
    ----------
    user_ids_, item_ids_ : Ids
        The ids that the model knows. The first `n_fitted_users_` and `n_fitted_items_` had ratings
        in the fit. The others were folded in.
    scale_ : Scale
        The range of ratings, to which predictions are clipped.
    history_ : Ratings or None
        The model's ratings. None if it was saved without them, or fitted on Dask.
    now_ : float or None
        The time of the latest rating in days since 1970, at which a pair without a time is
        predicted. None if the fit had no times.
    user_factors_, item_factors_ : DataFrame
        Latent factors, a row for each id, if the model has them.
    parameters_ : Record
        The subclass's own arrays.
    state_ : recco.serving.contract.State
        All of the above, as one value.

    Examples
    --------
    >>> import recco
    >>> rows = [("ann", "tea", 5), ("ann", "jam", 3), ("bo", "tea", 4), ("bo", "bun", 1)]
    >>> model = recco.BiasPredictor(shrinkage=0).fit(rows)
    >>> model.predict([("bo", "jam")]).round(1)
    array([2.])
    >>> model
    <BiasPredictor(shrinkage=0), fitted: 2 users, 3 items, 4 ratings>
    """

    parameters_type: ClassVar[type[Record]]
    needs_history: ClassVar[bool] = False
    """Whether `_score` reads the ratings, so that the model cannot be saved without them."""
    uses_attributes: ClassVar[bool] = False
    """Whether `_fit` reads the log's covariates, and later hooks `_covariates`."""

    # What a subclass must write.

    @abstractmethod
    def _fit(self, ratings: Ratings) -> Parameters: ...

    @abstractmethod
    def _score(self, users: Ints, items: Ints) -> Floats:
        """The expected rating of each pair, unclipped, with time left out.

        Either position may be UNKNOWN.
        """

    @abstractmethod
    def _fold_in(self, side: Side, positions: Ints, ratings: Triples) -> Parameters:
        """Fit some users (or items) afresh, holding all else still.

        Row n of `ratings` belongs to `positions[n]` and may be empty. Its columns are the other
        side, and it has `times` if the fit had. The result must not depend on what `parameters_`
        held for these positions. `parameters_` has already been `grown`, so the arrays of this
        side are this model's own and may be written to.
        """

    # What it may write.

    def _score_at(self, query: Query) -> Floats:
        """`_score` at each pair's time. The times are all known, or None if the fit had none."""
        return self._score(query.users, query.items)

    def _score_items(self, users: Ints) -> Floats:
        """The scores at `now_` of a block of users against every item, as (users, items)."""
        n_items = len(self.item_ids_)
        items = np.tile(np.arange(n_items, dtype=np.int32), len(users))
        query = self.state_.query(np.repeat(users, n_items), items)
        return self._score_at(query).reshape(len(users), n_items)

    def _quantiles(self, query: Query, shares: tuple[float, ...]) -> Floats | None:
        """Predictive quantiles as (pairs, shares), if the model has a distribution."""
        return None

    def _factors(self, side: Side) -> Floats | None:
        """The latent factors of a side as (members, factors), if the model has them."""
        return None

    def _item_vectors(self) -> Floats | None:
        """A vector an item, close for items that the same people like."""
        return self._factors("items")

    def _attribute_effects(self, user: int, item: int) -> dict[str, float]:
        """What each attribute adds to `_score`, in units of ratings.

        The keys are "user.COLUMN" and "item.COLUMN". Either position may be UNKNOWN.
        """
        return {}

    def _shareable(self, parameters: Parameters, rare_items: Bools) -> Parameters:
        """Remove from `parameters` whatever else was learnt from fewer than 5 raters.

        They have already lost their "users" and "user_features", and the rows of rare "items" and
        "item_features" are blank. Afterwards `_fold_in` gives each rare item its prior. `self` is
        still the whole model, except that `scale_` is that of the shareable file. Arrays may be
        shared with `parameters_`, so return changed copies.
        """
        return parameters

    def _check_loaded(self) -> None:
        """Raise `ReccoError` if a file breaks a rule that the axes of its record cannot state."""

    def _recall_shared(self, shared: Mapping[str, NDArray[Any]] | None) -> None:
        """After loading, note what the first file withheld, given its arrays.

        They are None if the model came as one file.
        """

    def _fit_on_dask(self, log: "ShardedLog") -> Parameters:
        """`_fit` for a log that stays on Dask's workers. Without it, `check_dask` refuses."""
        raise NotImplementedError

    # What it may call.

    def _covariates(self, side: Side, positions: Ints) -> Covariates | None:
        """The encoded attributes of some members, or None if the fit had no table for `side`."""
        return self.state_.roster(side).covariates(positions)

    def _query(self, X: Any) -> Query:
        """The positions and times of the caller's pairs, with a warning of unknown ids."""
        return predicting.locate(self.served_.state, X)

    # What users call.

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from `Ratings`, from a frame of ratings, or from pairs `X` with ratings `y`.

        Parameters
        ----------
        X : Ratings, frame, or list of (user, item, rating)
            The log, with any times and weights. With `y`, just the (user, item) pairs. A Dask frame
            is fitted where it lies, by `layered` or `bregman`, and leaves no `history_`.
        y : array of shape (pairs,), optional
            The rating of each pair.
        sample_weight : array of shape (pairs,), optional
            How much each of `y` counts.

        Returns
        -------
        self

        Examples
        --------
        >>> from recco import BiasPredictor
        >>> BiasPredictor().fit([("ann", "tea"), ("bo", "tea")], [5, 4])
        <BiasPredictor(), fitted: 2 users, 1 item, 2 ratings>
        """
        if y is None and sample_weight is None and is_on_dask(X):
            state = self._state_on_dask(X)
        else:
            state = self._state_here(as_ratings(X, y, sample_weight))
        self.state_ = updating.with_unrated(self._served_with(state)).state
        return self

    @classmethod
    def check_dask(cls) -> None:
        """Refuse, before any log is read, a model that cannot be fitted on Dask."""
        if cls._fit_on_dask is Predictor._fit_on_dask:
            raise ReccoError(
                f"{cls.__name__} cannot be fitted on Dask. Choose layered (the default), or "
                "bregman or one of its presets; or fit on one machine."
            )

    def predict(self, X: Any) -> Floats:
        """The expected rating of each (user, item) pair, within the scale.

        A pair with an unknown id is predicted from its known half, with a warning.

        Parameters
        ----------
        X : frame, array, list of (user, item) or Ratings
            A frame may have a `time` column. Without one, pairs are predicted at `now_`.

        Returns
        -------
        ndarray of shape (pairs,)

        Examples
        --------
        >>> from recco import BiasPredictor
        >>> model = BiasPredictor(0).fit([("ann", "tea", 5), ("bo", "tea", 4), ("bo", "jam", 2)])
        >>> model.predict([("ann", "jam")]).round(1)
        array([3.])
        """
        return predicting.expected_ratings(self.served_, self._query(X))

    def predict_frame(self, X: Any) -> pd.DataFrame:
        """`predict` as a frame, which keeps the index of `X` and the type of its ids.

        Parameters
        ----------
        X : frame, array, list of (user, item) or Ratings
            A frame may have a `time` column. Without one, pairs are predicted at `now_`.

        Returns
        -------
        DataFrame
            Columns user, item, prediction, on_scale (a value that the scale allows), low and high
            (an 80% interval, if the model has a distribution) and known ("both", "user", "item" or
            "neither").

        Examples
        --------
        >>> from recco import BiasPredictor
        >>> model = BiasPredictor(0).fit([("ann", "tea", 5), ("bo", "tea", 4), ("bo", "jam", 2)])
        >>> model.predict_frame([("bo", "jam")])[["item", "on_scale", "known"]]
          item  on_scale known
        0  jam       2.0  both
        """
        return predicting.prediction_frame(self.served_, X)

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        history: Any = None,
        allow: Any = None,
        exclude: Any = None,
        where: Mapping[str, Any] | None = None,
        max_per: Mapping[str, int] | None = None,
        rank_by: str = "merit",
    ) -> pd.DataFrame:
        """Each user's best `n` unseen items.

        Parameters
        ----------
        users : id or list of ids, optional
            Everybody by default or, given a `history`, the users in it.
        n : int, default=10
            A list is shorter if too few items are left.
        history : ratings or dict, optional
            Newcomers' ratings: what `fit` takes, {item: rating} or {user: {item: rating}}.
        allow, exclude : list of items, dict or table, optional
            Lists hold only the first, and none of the second. A dict {user: items} or a table of
            (user, item) pairs speaks for each user apart. A user whom it omits is allowed nothing.
        where : dict, optional
            The attributes that an item must have, such as {"in_stock": True, "price": "<=20"}.
        max_per : dict, optional
            The most items of one list that may share a value, such as {"category": 2}.
        rank_by : {"merit", "rating"}, default="merit"
            The chance that the user takes the item and likes it, or the unclipped prediction.

        Returns
        -------
        DataFrame
            Columns user, rank, item, prediction and score. The score is what `rank_by` names, and
            falls down each list. Of equal items, the one that comes first in `item_ids_` wins.

        Examples
        --------
        >>> from recco import BiasPredictor
        >>> model = BiasPredictor().fit([("ann", "a"), ("bo", "a"), ("bo", "b")], [4, 5, 5])
        >>> model.recommend("ann")["item"].tolist()
        ['b']
        """
        filters = {"allow": allow, "exclude": exclude, "where": where, "max_per": max_per}
        return recommend(self.served_, users, n, history=history, rank_by=rank_by, **filters)

    def audience(
        self,
        items: Any,
        n: int = 50,
        *,
        allow: Any = None,
        exclude: Any = None,
        where: Mapping[str, Any] | None = None,
        max_per: Mapping[str, int] | None = None,
        rank_by: str = "merit",
    ) -> pd.DataFrame:
        """For each item, the `n` users who should hear of it, among those who have not rated it.

        Parameters
        ----------
        items : id or list of ids
            A new item must have been added, as by `with_items`.
        n : int, default=50
            An audience is smaller if too few users are left.
        allow, exclude, where, max_per, rank_by
            As in `recommend`, but they choose users. A dict is {item: users}.

        Returns
        -------
        DataFrame
            Columns item, rank, user, prediction and score. A pair scores as in `recommend`.

        Examples
        --------
        >>> from recco import BiasPredictor
        >>> model = BiasPredictor().fit([("ann", "a"), ("bo", "a"), ("bo", "b")], [4, 5, 5])
        >>> model.audience("b")["user"].tolist()
        ['ann']
        """
        filters = {"allow": allow, "exclude": exclude, "where": where, "max_per": max_per}
        frames = audiences(self.served_, items, n, rank_by=rank_by, **filters)
        return pd.concat(frames, ignore_index=True)

    def similar_items(self, item: Any, n: int = 10) -> pd.DataFrame:
        """The items most like one item, by who takes and likes them and by their attributes.

        Parameters
        ----------
        item : id
            An item that the model knows.
        n : int, default=10
            How many to list.

        Returns
        -------
        DataFrame
            Columns rank, item and similarity, which is at most 1.

        Examples
        --------
        >>> from recco import BiasPredictor
        >>> model = BiasPredictor(0).fit([("ann", "tea", 5), ("bo", "tea", 4), ("bo", "jam", 2)])
        >>> model.similar_items("tea")["item"].tolist()
        ['jam']
        """
        return similarity.similar_items(self.served_, item, n)

    def explain(
        self, user: Any, item: Any, n: int = 5, *, time: Any = None
    ) -> explanation.Explanation:
        """A prediction in parts, and the user's own ratings that bear most on it.

        Parameters
        ----------
        user, item : id
            The pair to explain. Either may be unknown to the model.
        n : int, default=5
            How many of the user's ratings to show, up to 100.
        time : date or str, optional
            When the prediction is made. By default, at `now_`.

        Returns
        -------
        Explanation
            Its `parts` are a dict that adds up to its `prediction`: "overall", "user", "item",
            "taste" and "clipping", and "time" and each attribute if the model uses them. Its
            `evidence` is a frame with the columns item, rating and influence.

        Examples
        --------
        >>> from recco import BiasPredictor
        >>> model = BiasPredictor(0).fit([("ann", "tea", 5), ("bo", "tea", 4), ("bo", "jam", 2)])
        >>> (why := model.explain("ann", "jam"))  # doctest: +ELLIPSIS
        <Explanation of user 'ann', item 'jam': 3.00 from overall +3..., user +0..., item -1...>
        >>> why.evidence["item"].tolist()
        ['tea']
        """
        return explanation.explain(self.served_, user, item, n, time)

    def with_ratings(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """A new model that knows these ratings too, without a refit.

        Their users are fitted afresh, and so are items that the fit did not see. All else is held
        still. A rating of a pair that is already rated replaces the old one, unless it is older.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`, with any times and attributes. No ratings at all change nothing.

        Returns
        -------
        Predictor

        Examples
        --------
        >>> from recco import BiasPredictor
        >>> model = BiasPredictor(0).fit([("ann", "tea", 5), ("bo", "tea", 4), ("bo", "jam", 2)])
        >>> model.with_ratings([("cy", "jam", 2)]).predict([("cy", "tea")]).round(1)
        array([4.])
        """
        model = self.served_
        with suppress(NoRatings):
            model = updating.with_ratings(model, as_ratings(X, y, sample_weight))
        return self.with_state(model.state)

    def with_items(self, items: Any) -> Self:
        """A new model that knows these items by their attributes, without a refit.

        Parameters
        ----------
        items : frame, path or Attributes
            A column of ids, then any attributes. A new id is predicted from those alone. For a
            known id the cells replace the old ones, as when an item goes out of stock.

        Returns
        -------
        Predictor

        Examples
        --------
        >>> from recco import BiasPredictor
        >>> model = BiasPredictor(0).fit([("ann", "tea", 5), ("bo", "tea", 4), ("bo", "jam", 2)])
        >>> model = model.with_items({"item": ["jam", "bun"], "in_stock": [False, True]})
        >>> model.recommend("ann", where={"in_stock": True})["item"].tolist()
        ['bun']
        """
        return self.with_state(updating.with_attributes(self.served_, "items", items).state)

    def with_users(self, users: Any) -> Self:
        """A new model that knows these users by their attributes, without a refit.

        Parameters
        ----------
        users : frame, path or Attributes
            A column of ids, then any attributes. A new id is predicted from those alone. For a
            known id the cells replace the old ones.

        Returns
        -------
        Predictor

        Examples
        --------
        >>> from recco import BiasPredictor
        >>> model = BiasPredictor(0).fit([("ann", "tea", 5), ("bo", "tea", 4), ("bo", "jam", 2)])
        >>> model.with_users({"user": ["cy"], "age": [31]}).user_ids_
        Ids(3: 'ann', 'bo', 'cy')
        """
        return self.with_state(updating.with_attributes(self.served_, "users", users).state)

    def without_users(self, ids: Any) -> Self:
        """A new model without these users' ids, attributes, parameters and ratings.

        Items with fewer than 5 raters left are fitted again without them, for which the model needs
        its ratings. What they added to better-known items stays until the next `fit`.

        Parameters
        ----------
        ids : id or list of ids
            An unknown one gives a warning.

        Returns
        -------
        Predictor

        Examples
        --------
        >>> from recco import BiasPredictor
        >>> model = BiasPredictor(0).fit([("ann", "tea", 5), ("bo", "tea", 4), ("bo", "jam", 2)])
        >>> model.without_users("ann").user_ids_
        Ids(1: 'bo')
        """
        return self.with_state(forgetting.without_users(self.served_, ids).state)

    def with_history(self, ratings: Any) -> Self:
        """A copy that holds its training log again.

        It is for a model that was saved without its ratings, and for one that was loaded without
        its private file, whose users it rebuilds.

        Parameters
        ----------
        ratings : Ratings or frame
            The log that the model learnt from. Another log is refused.

        Returns
        -------
        Predictor

        Examples
        --------
        >>> import io, recco
        >>> log = [(user, "tea", 1 + user) for user in range(5)]
        >>> recco.BiasPredictor().fit(log).save(first := io.BytesIO(), private=io.BytesIO())
        >>> shared = recco.load(io.BytesIO(first.getvalue()))
        >>> len(shared.user_ids_), len(shared.with_history(log).user_ids_)
        (0, 5)
        """
        return self.with_state(updating.with_history(self.served_, as_ratings(ratings)).state)

    def save(self, path: File, history: bool = True, *, private: File | None = None) -> None:
        """Write the two files that `recco.load` reads.

        The first can be handed to anybody. The second, whose name adds ".private", holds the users,
        their ratings, and whatever was learnt from fewer than 5 of them.

        Parameters
        ----------
        path : path or binary file
            Where the first file goes. A buffer such as `io.BytesIO` needs `private` too.
        history : bool, default=True
            Whether the private file holds the ratings, which lists and updates need.
        private : path or binary file, optional
            Where the private file goes, if not beside the first. If this is the very buffer or
            open file that `path` is, it gets the whole model as one file, which is not shareable.

        Examples
        --------
        >>> import os, tempfile, recco
        >>> model = recco.BiasPredictor().fit([("ann", "tea", 5), ("bo", "tea", 4)])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/m.recco")
        ...     sorted(os.listdir(folder))
        ['m.recco', 'm.recco.private']
        """
        model, name = self.served_, model_name(type(self))
        if not history and self.needs_history:
            raise ReccoError(
                f"{name} predicts from its ratings, so it cannot be saved without them. They go "
                "into the private file only, so the first file is safe to share as it is."
            )
        saving.write_model(model, name, self.get_params(deep=False), path, private, history=history)

    def with_state(self, state: State) -> Self:
        """A copy with these options and another `state_`. Loading and updating end with this.

        Parameters
        ----------
        state : recco.serving.contract.State
            Its `parameters` must be of this predictor's own type.
        """
        twin = copy.copy(self)
        twin.state_ = state
        return twin

    @property
    def served_(self) -> Model:
        """The model as `recco.serving` takes it."""
        return Model(
            self._state,
            uses_attributes=self.uses_attributes,
            score_at=self._score_at,
            score_without_time=self._score,
            score_items=self._score_items,
            quantiles=self._quantiles,
            fold_in=self._fold_in,
            item_vectors=self._item_vectors,
            attribute_effects=self._attribute_effects,
            shareable=self._shareable,
            check_loaded=self._check_loaded,
            recall_shared=self._recall_shared,
            with_state=self._served_with,
        )

    @property
    def parameters_(self) -> Parameters:
        return self._state.parameters

    @property
    def user_ids_(self) -> Ids:
        return self._state.users.ids

    @property
    def item_ids_(self) -> Ids:
        return self._state.items.ids

    @property
    def n_fitted_users_(self) -> int:
        return self._state.users.n_fitted

    @property
    def n_fitted_items_(self) -> int:
        return self._state.items.n_fitted

    @property
    def scale_(self) -> Scale:
        return self._state.scale

    @property
    def history_(self) -> Ratings | None:
        return self._state.history

    @property
    def now_(self) -> float | None:
        return self._state.now

    @property
    def user_factors_(self) -> pd.DataFrame:
        if not len(self.user_ids_):
            self._state.refuse_unknown_users()
        return self._factor_frame("users")

    @property
    def item_factors_(self) -> pd.DataFrame:
        return self._factor_frame("items")

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        options = super().__repr__(N_CHAR_MAX)
        if not self.__sklearn_is_fitted__():
            return options
        sizes = [counted(len(self.user_ids_), "user"), counted(len(self.item_ids_), "item")]
        if self.history_ is not None:
            sizes.append(counted(len(self.history_), "rating"))
        return f"<{options}, fitted: {', '.join(sizes)}>"

    def __sklearn_is_fitted__(self) -> bool:
        return "state_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = True
        tags.target_tags.required = False
        return tags

    @property
    def _state(self) -> State:
        if not self.__sklearn_is_fitted__():  # asked first, as scikit-learn's check is slow
            check_is_fitted(self)
        return self.state_

    def _state_here(self, ratings: Ratings) -> State:
        if len(ratings) == 0:
            raise ReccoError("There are no ratings to learn from.")
        if not (ratings.triples.counts.all() and ratings.triples.column_counts.all()):
            ratings = ratings.subset(np.arange(len(ratings)))  # a `history_` may hold unrated ids
        self._warn_of_tables(ratings.user_attributes, ratings.item_attributes)
        return State(
            self._fit(ratings),
            Roster(
                ratings.user_ids, ratings.n_users, ratings.user_attributes, ratings.user_encoding
            ),
            Roster(
                ratings.item_ids, ratings.n_items, ratings.item_attributes, ratings.item_encoding
            ),
            ratings.scale,
            ratings,
            latest_day(ratings.times),
            ListModel(ratings),
            Rarity.of(ratings, ratings.item_covariates if self.uses_attributes else None),
            has_dates=not ratings.intake.order_only,
        )

    def _state_on_dask(self, ratings: Any) -> State:
        from recco.distributed.gathering import gathered_state  # Dask is an optional extra
        from recco.distributed.log import ShardedLog

        self.check_dask()
        log = ShardedLog.read(ratings)
        self._warn_of_tables(log.user_table, log.item_attributes)
        return gathered_state(log, self._fit_on_dask(log), self.uses_attributes)

    def _warn_of_tables(self, *tables: object) -> None:
        if any(tables) and not self.uses_attributes:
            warn(
                f"{type(self).__name__} cannot use attributes to predict ratings, so they serve "
                "only its lists. The default model, layered, can."
            )

    def _factor_frame(self, side: Side) -> pd.DataFrame:
        ids = self._state.roster(side).ids
        if (factors := self._factors(side)) is None:
            raise AttributeError(f"{type(self).__name__} has no factors. LayeredPredictor has.")
        return pd.DataFrame(factors, pd.Index(ids.labels, name=side.removesuffix("s")), copy=True)

    def _served_with(self, state: State) -> Model:
        return self.with_state(state).served_
