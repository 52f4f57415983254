"""The layered and DeepCC predictors, mixed. Their errors differ, so they partly cancel."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import Bools, Floats, Ints, Seed
from recco.compute.query import Query
from recco.compute.records import Record, part
from recco.compute.triples import Triples
from recco.deep.rating.model import Validation
from recco.errors import check_number
from recco.layered.posterior import Posterior
from recco.layered.predictive import Distribution
from recco.predictors.base import Side
from recco.predictors.deepcc import SHARED_AXES, CalibratedNetworks, DeepCCPredictor
from recco.predictors.layered import LayeredPredictor
from recco.predictors.probabilistic import ProbabilisticPredictor, with_means
from recco.ratings import Ratings
from recco.serving.contract import Model

VALIDATION_EFFORT = 0.4
"""The effort of the layered fit that only serves to weigh the parts, relative to the final one."""
SHARE_SPREAD = 0.3
"""The prior standard deviation of DeepCC's share. With few ratings, the share stays near 0."""


@dataclass(frozen=True, eq=False)
class Blend(Record):
    deepcc_share: float
    layered: Posterior = part(**SHARED_AXES)
    deepcc: CalibratedNetworks = part(**SHARED_AXES)


class BlendPredictor(ProbabilisticPredictor[Blend]):
    """Stacking of the layered and DeepCC predictors:

        rating = (1 - share) * layered + share * deepcc

    The share is fitted to the ratings that DeepCC holds out for early stopping. Intervals and
    chances are those of `layered`, moved to agree with the mixed prediction. Only fitting needs
    torch.

    Parameters
    ----------
    effort : float, default=1.0
        Time spent on `LayeredPredictor`, relative to its default.
    max_steps : int, default=400
        The most steps of gradient descent for `DeepCCPredictor`.
    device : str, default="auto"
        Where DeepCC is trained: "auto", "cpu", "cuda" or "cuda:N".
    random_state : int or None, default=0
        The seed of both parts.

    Attributes
    ----------
    deepcc_share_ : float
        DeepCC's weight in the mix, from 0 to 1.

    See Also
    --------
    Predictor : The methods and fitted attributes that all models share.

    Examples
    --------
    >>> model = BlendPredictor(effort=0.05, max_steps=5)
    >>> model.fit([("ann", "x"), ("bo", "x")], [4, 2]).deepcc_share_
    0.0
    """

    parameters_type = Blend
    uses_attributes = True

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
        return self.parameters_.deepcc_share

    @property
    def attribute_importance_(self) -> pd.DataFrame:
        """What each column of attributes is worth to the layered part. See `LayeredPredictor`."""
        return self._layered_predictor.attribute_importance_

    def distribution_at(self, query: Query) -> Distribution:
        predictive = self._layered_predictor.distribution_at(query)
        return with_means(predictive, self._mixed(predictive.mean(), self._deepcc.score_at(query)))

    def _fit(self, ratings: Ratings) -> Blend:
        effort = check_number("effort", self.effort, 0.01, 100)
        deepcc, validation = DeepCCPredictor(
            max_steps=self.max_steps, device=self.device, random_state=self.random_state
        ).fit_with_validation(ratings)
        share = 0.0
        if len(validation.held):
            rival = LayeredPredictor(max(VALIDATION_EFFORT * effort, 0.01), self.random_state)
            first = _predict_held_out(rival, ratings, validation)
            second = ratings.scale.clip(validation.model.predict(validation.query))
            share = best_share(first, second, validation.held)
        return Blend(
            share, LayeredPredictor(effort, self.random_state).fit(ratings).parameters_, deepcc
        )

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

    def _fold_in(self, side: Side, positions: Ints, ratings: Triples) -> Blend:
        return self._of_parts(
            *(model.fold_in(side, positions, ratings) for model in (self._layered, self._deepcc))
        )

    def _factors(self, side: Side) -> Floats | None:
        layered = self._layered_predictor
        return (layered.user_factors_ if side == "users" else layered.item_factors_).to_numpy()

    def _attribute_effects(self, user: int, item: int) -> dict[str, float]:
        share = self.deepcc_share_
        effects: dict[str, float] = {}
        for weight, model in ((1 - share, self._layered), (share, self._deepcc)):
            for name, effect in model.attribute_effects(user, item).items():
                effects[name] = effects.get(name, 0.0) + weight * effect
        return effects

    def _item_vectors(self) -> Floats | None:
        return self._layered.item_vectors()

    def _shareable(self, parameters: Blend, rare_items: Bools) -> Blend:
        return self._of_parts(
            self._layered.shareable(parameters.layered, rare_items),
            self._deepcc.shareable(parameters.deepcc, rare_items),
        )

    def _of_parts(self, layered: Any, deepcc: Any) -> Blend:
        return Blend(self.deepcc_share_, layered, deepcc)

    def _check_loaded(self) -> None:
        check_number("deepcc_share", self.deepcc_share_, 0, 1)
        self._deepcc.check_loaded()
        self._layered.check_loaded()

    @property
    def _layered_predictor(self) -> LayeredPredictor:
        return LayeredPredictor().with_state(
            replace(self.state_, parameters=self.parameters_.layered)
        )

    @property
    def _layered(self) -> Model:
        return self._layered_predictor.served_

    @property
    def _deepcc(self) -> Model:
        state = replace(self.state_, parameters=self.parameters_.deepcc)
        return DeepCCPredictor().with_state(state).served_


def best_share(first: Floats, second: Floats, held: Triples) -> float:
    """The share of `second` in the mix with the least squared error: a ridge regression."""
    weights = held.measure / held.measure.mean()
    gaps, errors = second - first, held.values - first
    ridge = np.mean(weights * errors**2) / SHARE_SPREAD**2
    evidence = weights @ gaps**2 + ridge
    return float(np.clip(weights @ (gaps * errors) / evidence, 0, 1)) if evidence > 0 else 0.0


def _predict_held_out(model: LayeredPredictor, ratings: Ratings, validation: Validation) -> Floats:
    """Fit `model` to the ratings that DeepCC kept, and predict those that it held out."""
    cells, held = ratings.timed_triples, validation.held

    def places(some: Triples) -> Ints:
        return some.rows.astype(np.int64) * cells.n_columns + some.columns

    # DeepCC's cells lack times that only give an order, and layered reads those too.
    is_held = np.isin(places(cells), places(held), assume_unique=True)
    model.fit(ratings.with_cells(cells.select(~is_held)))
    users, items = (
        pd.Index(known.texts).get_indexer(pd.Index(ids.texts)).astype(np.int32)
        for known, ids in ((model.user_ids_, ratings.user_ids), (model.item_ids_, ratings.item_ids))
    )
    query = model.state_.query(users[held.rows], items[held.columns], cells.select(is_held).times)
    return model.scale_.clip(model.served_.score_at(query))
