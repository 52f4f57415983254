"""What the predictors that have a predictive distribution share."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from recco.compute.arrays import Floats
from recco.compute.query import Query
from recco.compute.threads import parallel_map
from recco.errors import ReccoError, check_number
from recco.layered.predictive import Distribution
from recco.predictors.base import Parameters, Predictor

PAIRS_PER_BLOCK = 32_768
"""Bounds the (pairs, categories) temporaries, and is the unit of work for a thread."""
NEWTON_STEPS = 8
"""Enough for a score that starts several of the longest steps from its answer."""
PROBE = 0.02
"""The finite difference that gives the slope, in standard deviations of the score."""
LONGEST_STEP = 1.0
"""In the same unit. Near an end of the scale, the mean hardly answers to the score, and a full step
would overshoot."""


class ProbabilisticPredictor(Predictor[Parameters]):
    """A predictor that gives the chance of each rating. A subclass writes `distribution_at`."""

    @abstractmethod
    def distribution_at(self, query: Query) -> Distribution:
        """The predictive distribution at some positions, for models that build on this one.

        Parameters
        ----------
        query : Query
            The positions and times of the pairs.
        """

    def predict_proba(self, X: Any) -> Floats:
        """The chance of each level of the scale, for each pair.

        Parameters
        ----------
        X : frame, array, list of (user, item) or Ratings
            A frame may have a `time` column. Without one, pairs are predicted at `now_`.

        Returns
        -------
        ndarray of shape (pairs, levels)
            The columns are `scale_.levels`. A continuous scale has none: use `predict_at_least`.

        Examples
        --------
        >>> from recco import LayeredPredictor
        >>> log = [("ann", "tea", 3), ("bo", "tea", 2), ("bo", "jam", 1)]
        >>> model = LayeredPredictor(effort=0.05).fit(log)
        >>> chances = model.predict_proba([("ann", "jam")])
        >>> chances.shape, round(float(chances.sum()), 6)
        ((1, 3), 1.0)
        """
        query = self._query(X)
        if self.scale_.levels is None:
            raise ReccoError("A continuous scale has no levels: use predict_at_least.")
        return self._ask(query, lambda predictive: np.abs(np.diff(predictive.survival())))

    def predict_at_least(self, X: Any, ratings: Any) -> Floats:
        """The chance that each pair gets some rating or more.

        Parameters
        ----------
        X : frame, array, list of (user, item) or Ratings
            A frame may have a `time` column. Without one, pairs are predicted at `now_`.
        ratings : number or list of numbers
            They need not be levels of the scale.

        Returns
        -------
        ndarray of shape (pairs, ratings)

        Examples
        --------
        >>> from recco import LayeredPredictor
        >>> log = [("ann", "tea", 3), ("bo", "tea", 2), ("bo", "jam", 1)]
        >>> model = LayeredPredictor(effort=0.05).fit(log)
        >>> model.predict_at_least([("ann", "jam")], [1, 4])
        array([[1., 0.]])
        """
        bars = np.array([check_number("A rating", bar, -np.inf) for bar in np.ravel(ratings)])
        return self._ask(self._query(X), lambda predictive: predictive.at_least(bars))

    def _quantiles(self, query: Query, shares: tuple[float, ...]) -> Floats | None:
        return self._ask(query, lambda predictive: predictive.quantiles(shares))

    def _ask(self, query: Query, question: Callable[[Distribution], Floats]) -> Floats:
        def answer(first: int) -> Floats:
            return question(self.distribution_at(query[first : first + PAIRS_PER_BLOCK]))

        return np.concatenate(parallel_map(answer, range(0, len(query) or 1, PAIRS_PER_BLOCK)))


def with_means(predictive: Distribution, means: Floats) -> Distribution:
    """Move each score until the expected rating is its entry in `means`, by Newton's method.

    Every pair takes all the steps, so that its result does not depend on the others.
    """
    probe, most = PROBE * predictive.deviations, LONGEST_STEP / PROBE
    for _ in range(NEWTON_STEPS):
        current = predictive.mean()
        rises = replace(predictive, scores=predictive.scores + probe).mean() - current
        steps = np.divide(means - current, rises, out=np.zeros_like(current), where=rises > 0)
        moves = probe * steps.clip(-most, most).astype(probe.dtype)
        predictive = replace(predictive, scores=predictive.scores + moves)
    return predictive
