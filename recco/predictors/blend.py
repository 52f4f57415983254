"""The layered and DeepCC predictors, mixed. Their errors differ, so they partly cancel."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints, Seed
from recco.compute.exposure import Exposure
from recco.compute.query import Query
from recco.compute.records import Record, part
from recco.compute.triples import Triples
from recco.deep.rating.model import LatentModel
from recco.errors import check_number
from recco.layered.posterior import Posterior
from recco.layered.predictive import Distribution
from recco.predictors.base import Predictor, Side
from recco.predictors.deepcc import DeepCCPredictor
from recco.predictors.layered import PAIRS_PER_BLOCK, LayeredPredictor
from recco.ratings import Ratings
from recco.serving.contract import Model

TRIAL_EFFORT = 0.4
"""Of the layered fit that only serves to weigh the parts, relative to the final one."""
SHARE_SPREAD = 0.3
"""The prior standard deviation of DeepCC's share. With few ratings, the share stays near 0."""


@dataclass(frozen=True, eq=False)
class Blend(Record):
    deepcc_share: float
    layered: Posterior = part(
        users="users", items="items", user_features="user_features", item_features="item_features"
    )
    deepcc: LatentModel = part(users="users", items="items")


class BlendPredictor(Predictor[Blend]):
    """rating = (1 - share) * layered + share * deepcc.

    The share is fitted to the ratings that DeepCC holds out for early stopping. Intervals are
    those of `layered`, moved to agree with the mixed prediction. Only fitting needs torch.

    Parameters
    ----------
    effort : float
        As in `LayeredPredictor`.
    max_steps, device
        As in `DeepCCPredictor`.
    random_state : int or None
    """

    parameters_type = Blend

    def __init__(
        self,
        effort: float = 1.0,
        max_steps: int = 400,
        device: str = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.effort = effort
        self.max_steps = max_steps
        self.device = device
        self.random_state = random_state

    @property
    def deepcc_share_(self) -> float:
        check_is_fitted(self)
        return self.parameters_.deepcc_share

    def _fit(self, ratings: Ratings) -> Blend:
        effort = check_number("effort", self.effort, 0.01, 100)
        deepcc, trial = DeepCCPredictor(
            max_steps=self.max_steps, device=self.device, random_state=self.random_state
        )._train(ratings.triples)
        share = 0.0
        if len(trial.held):
            rival = LayeredPredictor(max(TRIAL_EFFORT * effort, 0.01), self.random_state)
            predictions = _predict_held_out(rival, ratings, trial.kept, trial.held)
            share = best_share(predictions, ratings.scale.clip(trial.predictions), trial.held)
        return Blend(share, LayeredPredictor(effort, self.random_state)._fit(ratings), deepcc)

    def _score(self, users: Ints, items: Ints) -> Floats:
        return self._mixed(
            self._layered.score_without_time(users, items),
            self._deepcc.score_without_time(users, items),
        )

    def _score_at(self, query: Query) -> Floats:
        return self._mixed(self._layered.score_at(query), self._deepcc.score_at(query))

    def _mixed(self, layered: Floats, deepcc: Floats) -> Floats:
        layered, deepcc = self.scale_.clip(layered), self.scale_.clip(deepcc)
        return layered + self.deepcc_share_ * (deepcc - layered)

    def _quantiles(self, query: Query, shares: tuple[float, ...]) -> Floats:
        def quantiles(block: Query) -> Floats:
            odds = Distribution.of(self.parameters_.layered, block, self._covariates)
            return moved(odds, self._score_at(block)).quantiles(shares)

        firsts = range(0, len(query), PAIRS_PER_BLOCK)
        return np.concatenate([quantiles(query[n : n + PAIRS_PER_BLOCK]) for n in firsts])

    def _fold_in(self, side: Side, positions: Ints, ratings: Triples) -> Blend:
        return replace(
            self.parameters_,
            layered=self._layered.fold_in(side, positions, ratings),
            deepcc=self._deepcc.fold_in(side, positions, ratings),
        )

    def _item_vectors(self) -> Floats | None:
        return self._layered.item_vectors()

    def _exposure(self) -> Exposure | None:
        return self._layered.exposure()

    def _shareable(self, parameters: Blend, rare_items: Bools) -> Blend:
        return replace(
            parameters,
            layered=self._layered.shareable(parameters.layered, rare_items),
            deepcc=self._deepcc.shareable(parameters.deepcc, rare_items),
        )

    def _check_loaded(self) -> None:
        check_number("deepcc_share", self.deepcc_share_, 0, 1)
        self._deepcc.check_loaded()
        self._layered.check_loaded()

    @property
    def _layered(self) -> Model:
        return self._part(LayeredPredictor(), self.parameters_.layered)

    @property
    def _deepcc(self) -> Model:
        return self._part(DeepCCPredictor(), self.parameters_.deepcc)

    def _part(self, predictor: Predictor[Any], parameters: Record) -> Model:
        return predictor.with_state(replace(self.state_, parameters=parameters)).served_


def best_share(first: Floats, second: Floats, held: Triples) -> float:
    """The share of `second` in the mix with the least squared error: a ridge regression."""
    weights = held.measure / held.measure.mean()
    gaps, errors = second - first, held.values - first
    ridge = np.mean(weights * errors**2) / SHARE_SPREAD**2
    evidence = weights @ gaps**2 + ridge
    return float(np.clip(weights @ (gaps * errors) / evidence, 0, 1)) if evidence > 0 else 0.0


def moved(odds: Distribution, means: Floats) -> Distribution:
    """Move each score until the expected rating is its entry in `means`, by Newton's method."""
    nudge = 0.1 * odds.deviations
    for _ in range(3):
        now = odds.mean()
        rises = replace(odds, scores=odds.scores + nudge).mean() - now
        # At the ends of the scale the mean hardly answers to the score, so steps are bounded.
        steps = np.divide(means - now, rises, out=np.zeros_like(now), where=rises > 0).clip(-5, 5)
        odds = replace(odds, scores=odds.scores + nudge * steps.astype(nudge.dtype))
    return odds


def _predict_held_out(
    model: Predictor[Any], ratings: Ratings, kept: Triples, held: Triples
) -> Floats:
    """Fit `model` to the `kept` cells of `ratings` alone, and predict the `held` ones."""
    model.fit(ratings.with_cells(kept))  # which drops the ids that have no rating
    users, items = (
        np.where(counts > 0, np.cumsum(counts > 0) - 1, UNKNOWN).astype(np.int32)
        for counts in (kept.counts, kept.column_counts)
    )
    return model.scale_.clip(model.served_.score(users[held.rows], items[held.columns]))
