"""One prediction for everybody: the yardstick of how much any model has learnt."""

from dataclasses import dataclass

import numpy as np

from recco.compute.arrays import Floats, Ints
from recco.compute.records import Record
from recco.compute.triples import Triples
from recco.predictors.base import Predictor, Side
from recco.ratings import Ratings


@dataclass(frozen=True, eq=False)
class Mean(Record):
    level: float


class MeanPredictor(Predictor[Mean]):
    """Predict the weighted mean of the training ratings for every pair.

    Attributes
    ----------
    parameters_ : Mean
        Its `level` is the mean. `with_ratings` leaves it as it is.

    See Also
    --------
    Predictor : The methods and fitted attributes that all models share.

    Examples
    --------
    >>> model = MeanPredictor().fit([("ann", "tea"), ("bo", "jam")], [2, 5])
    >>> model.predict([("ann", "jam")])
    array([3.5])
    """

    parameters_type = Mean

    def _fit(self, ratings: Ratings) -> Mean:
        return Mean(float(np.average(ratings.values, weights=ratings.weights)))

    def _score(self, users: Ints, items: Ints) -> Floats:
        return np.full(len(users), self.parameters_.level)

    def _fold_in(self, side: Side, positions: Ints, ratings: Triples) -> Mean:
        return self.parameters_
