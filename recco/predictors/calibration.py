"""A predictive distribution for a model that gives only means: a heteroscedastic ordered probit.

    P(category >= c) = Phi((score - threshold[c]) / deviation),    log deviation = weights . x

The thresholds are those of the ratings' histogram. The score is whatever gives the model's mean.
x describes how unsure the model is of a pair, and the weights are fitted to held-out ratings.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr

from recco.compute.arrays import Floats
from recco.compute.records import Record, array, part
from recco.compute.triples import Triples
from recco.layered.ordinal import OrdinalScale
from recco.layered.predictive import Distribution
from recco.predictors.probabilistic import with_means

MAX_CUTPOINTS = 1000
"""In effect every threshold is one, since here no user has thresholds of their own to learn."""
N_ROUNDS = 4
"""The scores depend on the deviations, so the two are found in turn."""
WEIGHT_SPREAD = 0.5
"""The prior standard deviation of the weights but the first, which matters on tiny logs only."""
LOG_DEVIATION_BOUNDS = (-4.0, 2.0)
"""From much narrower than a bin to much wider than the ratings."""
END_MARGIN = 1e-2
"""In standard deviations of the ratings. A mean at an end of the scale would be a certainty."""
SCORE_GRID = np.linspace(-8, 8, 161, dtype=np.float32)
"""Where a typical pair's mean is tabulated, to start Newton's method near its answer."""


@dataclass(frozen=True, eq=False)
class Calibration(Record):
    spread: float
    """The standard deviation of the ratings."""
    ordinal: OrdinalScale = part()
    weights: Floats = array("features")
    """The first is for a constant. Empty if the model has no distribution."""

    @classmethod
    def none(cls) -> Self:
        one = np.zeros(1, np.int32)
        cell = Triples.from_coordinates(one, one, np.zeros(1), None, (1, 1))
        return cls(0.0, OrdinalScale.fit(cell, np.zeros(1), MAX_CUTPOINTS), np.zeros(0))

    @classmethod
    def fit(
        cls, ratings: Triples, levels: Floats | None, held: Triples, means: Floats, features: Floats
    ) -> Self:
        """`means` and `features` are for the `held` ratings, from a model that never saw them."""
        ordinal = OrdinalScale.fit(ratings, levels, MAX_CUTPOINTS)
        fitted = cls(float(ratings.values.std()), ordinal, np.zeros(features.shape[1] + 1))
        if not len(held) or len(ordinal.values) == 1:
            return fitted
        edges = np.concatenate([[-np.inf], ordinal.thresholds(np.zeros(ordinal.n_gaps)), [np.inf]])
        categories = ordinal.categorise(held.values).astype(np.intp)
        measure = held.measure / held.measure.mean()

        def loss(weights: Floats, below: Floats, above: Floats) -> float:
            deviations = _deviations(features, weights)
            chances = ndtr(above / deviations) - ndtr(below / deviations)
            prior = (weights[0] ** 2 + weights[1:] @ weights[1:] / WEIGHT_SPREAD**2) / 2
            return float((prior - measure @ np.log(chances + 1e-9)) / len(held))

        for _ in range(N_ROUNDS):
            scores = fitted.distribution(means, features).scores
            gaps = edges[categories] - scores, edges[categories + 1] - scores
            fitted = replace(fitted, weights=minimize(loss, fitted.weights, gaps, "L-BFGS-B").x)
        return fitted

    def distribution(self, means: Floats, features: Floats) -> Distribution:
        values, margin = self.ordinal.values, END_MARGIN * self.spread
        means = np.clip(means, values[0] + margin, values[-1] - margin)
        typical = self._at(SCORE_GRID, np.zeros((len(SCORE_GRID), features.shape[1])))
        start = np.interp(means, typical.mean(), SCORE_GRID).astype(np.float32)
        return with_means(self._at(start, features), means)

    def _at(self, scores: Floats, features: Floats) -> Distribution:
        thresholds = self.ordinal.thresholds(np.zeros((1, self.ordinal.n_gaps)))
        return Distribution(
            self.ordinal,
            scores,
            _deviations(features, self.weights).astype(np.float32),
            thresholds.astype(np.float32),
            owners=np.zeros(len(scores), np.intp),
            shifts=np.zeros(len(scores), np.float32),
        )


def _deviations(features: Floats, weights: Floats) -> Floats:
    return np.exp(np.clip(weights[0] + np.vecdot(features, weights[1:]), *LOG_DEVIATION_BOUNDS))
