"""Surprise's algorithms as recco predictors, and recco's predictors as Surprise algorithms."""

import copy
import io
import time
from collections.abc import Iterable
from contextlib import redirect_stdout
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from recco import specs
from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.records import Record
from recco.compute.triples import Triples
from recco.errors import ReccoError, require, warn
from recco.limits import check_size
from recco.predictors.base import Predictor, Side
from recco.predictors.registry import DEFAULT_MODEL, make_predictor
from recco.ratings import Ratings

require("surprise", "peers")
import surprise  # noqa: E402

ALGORITHMS = {
    f"surprise.{name}": f"surprise:{name}"
    for name, member in vars(surprise).items()
    if isinstance(member, type) and surprise.AlgoBase in member.__mro__[1:]
}

MAX_COMPARED = 20_000
"""The most users (or items) that an algorithm may compare in pairs: 3 GB for each of its arrays."""


def from_surprise(data: Any) -> Ratings:
    """The ratings of a Surprise `Dataset` or `Trainset`, under their raw ids.

    The scale comes from the ratings: Surprise's is 1 to 5 unless somebody thought to set it.

    Parameters
    ----------
    data : surprise.Dataset or surprise.Trainset
        A dataset's timestamps become the ratings' times. A trainset has none.

    Returns
    -------
    Ratings

    Examples
    --------
    >>> data = to_surprise(Ratings.from_arrays(["ann", "bo"], ["tea", "tea"], [2, 5]))
    >>> from_surprise(data).values.tolist()
    [2.0, 5.0]
    """
    if isinstance(data, surprise.Trainset):
        return Ratings.from_arrays(*map(list, zip(*data.build_testset(), strict=True)))
    if not hasattr(data, "raw_ratings"):
        raise ReccoError(
            "Give a Surprise Trainset, or a Dataset that was loaded from one file or frame. "
            "For predefined folds, take each Trainset from PredefinedKFold().split(dataset)."
        )
    users, items, values, times = ([row[n] for row in data.raw_ratings] for n in range(4))
    return Ratings.from_arrays(users, items, values, times=times if any(times) else None)


def to_surprise(ratings: Ratings) -> Any:
    """A Surprise `Dataset` of these ratings, in their order.

    Parameters
    ----------
    ratings : Ratings
        Their weights, times and attributes are left out, as Surprise's algorithms use none.

    Returns
    -------
    surprise.Dataset

    Examples
    --------
    >>> data = to_surprise(Ratings.from_arrays(["ann", "bo"], ["tea", "tea"], [2, 5]))
    >>> float(data.build_full_trainset().global_mean)
    3.5
    """
    reader = surprise.Reader(rating_scale=(ratings.scale.low, ratings.scale.high))
    return surprise.Dataset.load_from_df(ratings.to_frame()[["user", "item", "rating"]], reader)


class ReccoAlgorithm(surprise.AlgoBase):
    """A recco predictor inside Surprise.

    Parameters
    ----------
    model : str or Predictor, default="layered"
        A predictor, or a spec such as "bregman:scheme=4".
    **options
        The model's options, which is how Surprise's grid search passes them.

    Attributes
    ----------
    predictor : Predictor
        The model; fitted, after `fit`.

    Examples
    --------
    >>> data = to_surprise(Ratings.from_arrays(["ann", "bo"], ["tea", "jam"], [2, 5]))
    >>> ReccoAlgorithm("mean").fit(data.build_full_trainset()).predict("ann", "jam").est
    3.5
    """

    def __init__(self, model: str | Predictor[Any] = DEFAULT_MODEL, **options: Any) -> None:
        super().__init__()
        predictor = make_predictor(model) if isinstance(model, str) else clone(model)
        self.predictor: Predictor[Any] = predictor.set_params(**options)

    def fit(self, trainset: Any) -> Self:
        super().fit(trainset)
        self.predictor = clone(self.predictor).fit(from_surprise(trainset))
        return self

    def estimate(self, u: int | str, i: int | str) -> float:
        """Surprise passes its own integer for a known id, and "UKN__" + the id for another."""
        user = u.removeprefix("UKN__") if isinstance(u, str) else self.trainset.to_raw_uid(u)
        item = i.removeprefix("UKN__") if isinstance(i, str) else self.trainset.to_raw_iid(i)
        return float(self.predictor.predict([(user, item)])[0])

    def test(self, testset: Iterable[tuple[Any, Any, float]], verbose: bool = False) -> list[Any]:
        """Predict the whole test set in one batch."""
        rows = list(testset)
        estimates = self.predictor.predict([row[:2] for row in rows])
        estimates = np.clip(estimates, *self.trainset.rating_scale)
        predictions = [
            surprise.Prediction(*row, estimate, {"was_impossible": False})
            for row, estimate in zip(rows, estimates.tolist(), strict=True)
        ]
        if verbose:
            print(*predictions, sep="\n")
        return predictions


class SurprisePredictor(Predictor[Record]):
    """A Surprise algorithm, such as `surprise.SVD()`, behind recco's interface.

    Parameters
    ----------
    algorithm : surprise.AlgoBase
        It is copied for each fit, and stays unfitted.

    Attributes
    ----------
    algorithm_ : surprise.AlgoBase
        The fitted copy.
    fit_seconds_ : float
        The time of the algorithm's own `fit`.

    Examples
    --------
    >>> model = SurprisePredictor(surprise.SlopeOne())
    >>> model = model.fit([("ann", "tea"), ("ann", "jam"), ("bo", "tea")], [2, 4, 1])
    >>> model.predict([("bo", "jam")])
    array([3.])
    """

    parameters_type = Record

    def __init__(self, algorithm: Any) -> None:
        self.algorithm = algorithm

    @classmethod
    def from_spec(cls, spec: str, seed: int | None) -> Self:
        return cls(specs.build(spec, ALGORITHMS, "Surprise algorithm", random_state=seed))

    def _fit(self, ratings: Ratings) -> Record:
        name = f"surprise.{type(self.algorithm).__name__}"
        if ratings.weights is not None:
            warn(f"{name} takes no weights: it counts every rating alike.")
        if side := _side_compared(self.algorithm):
            count = ratings.n_users if side == "users" else ratings.n_items
            cure = f"It holds several {side} x {side} arrays: use fewer {side}, or another model."
            check_size(f"The log for {name}", count, MAX_COMPARED, side, cure)
        trainset = to_surprise(ratings).build_full_trainset()
        self.algorithm_ = copy.deepcopy(self.algorithm)
        start = time.perf_counter()
        try:
            with redirect_stdout(io.StringIO()):  # several print their progress by default
                self.algorithm_.fit(trainset)
        except (ArithmeticError, AttributeError, NameError, TypeError, ValueError) as error:
            raise ReccoError(
                f"{name} failed with {error!r}. Check its options, or leave it out."
            ) from error
        self.fit_seconds_ = time.perf_counter() - start
        return Record()

    def _score(self, users: Ints, items: Ints) -> Floats:
        user_ids = np.where(users == UNKNOWN, "", self.user_ids_.texts[users])
        item_ids = np.where(items == UNKNOWN, "", self.item_ids_.texts[items])
        predict = self.algorithm_.predict
        estimates = [
            predict(*pair, clip=False).est for pair in zip(user_ids, item_ids, strict=True)
        ]
        # Surprise's own clipping turns NaN into the top of the scale.
        return np.nan_to_num(np.array(estimates, float), nan=self.scale_.high)

    def _fold_in(self, side: Side, positions: Ints, ratings: Triples) -> Record:
        if not len(ratings):  # ids with only attributes, which Surprise treats as any unknown id
            return self.parameters_
        raise ReccoError("A Surprise algorithm cannot take new ratings. Fit it again with them.")


def _side_compared(algorithm: Any) -> Side | None:
    if isinstance(algorithm, surprise.prediction_algorithms.knns.SymmetricAlgo):
        return "users" if algorithm.sim_options["user_based"] else "items"
    return "items" if isinstance(algorithm, surprise.SlopeOne) else None
