"""The two orders of a list, each as scores for a block of users and a way to rank them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from recco.choice.model import Scorer
from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.ragged import starts_of
from recco.compute.triples import Triples
from recco.serving.choices import Choices
from recco.serving.contract import Model
from recco.serving.ranking import (
    Picks,
    Quotas,
    Selector,
    best_merits,
    best_predictions,
    leave_out_seen,
)

RANK_BY = {"merit": "well-liked popular items", "rating": "the best-rated items"}
"""Each order, and what it gives an unknown user."""


class Order:
    """Scores `items` for any users: by merit if there are `choices`, or else by rating."""

    def __init__(
        self, model: Model, history: Triples, items: Ints, choices: Choices | None
    ) -> None:
        self._model, self._history, self._items, self._choices = model, history, items, choices
        self._scorer = Scorer(choices.model, choices.features, items) if choices else None
        self._places = np.full(history.n_columns, UNKNOWN)
        self._places[items] = np.arange(len(items))

    def block(self, users: Ints) -> Floats:
        """(users, items): rates of taking, or else predictions. What was rated is LEFT_OUT."""
        if self._scorer is not None:
            scores = self._scorer.rates(self._ratings_of(users))
        elif 2 * len(self._items) > len(self._places):  # most items: a product beats pairs
            scores = self._model.score_items(users).take(self._items, axis=1)
        else:
            pairs = np.repeat(users, len(self._items)), np.tile(self._items, len(users))
            scores = self._model.score(*pairs).reshape(len(users), -1)
        leave_out_seen(scores, self._history, users, self._places)
        return scores

    def best(
        self,
        block: Floats,
        predict: Callable[[Ints, Ints], Floats],
        n: int,
        quotas: Quotas | None,
    ) -> Picks:
        """The best `n` of each row. `predict` takes the rows and columns of `block`."""
        rank: Selector = best_predictions
        if self._choices is not None:
            rank = partial(best_merits, predict, self._choices.model.chance_of_liking)
        return rank(block, n) if quotas is None else quotas.best(rank, block, n)

    def _ratings_of(self, users: Ints) -> Triples:
        """A row for each user, which is empty for an UNKNOWN one."""
        cells = self._history.take_rows(users[users != UNKNOWN])
        starts = cells.starts[starts_of(users != UNKNOWN)]
        return replace(cells, starts=starts)
