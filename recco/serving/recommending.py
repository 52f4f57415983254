"""Top-N lists, made a block of users at a time."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.threads import parallel_map, single_threaded_blas, thread_count
from recco.compute.triples import Triples
from recco.errors import check_choice, check_count
from recco.progress import task
from recco.ratings import Ids
from recco.serving.choices import Choices, choices_of
from recco.serving.contract import Model
from recco.serving.filters import Filter, warn_of_unknown
from recco.serving.orders import RANK_BY, Order
from recco.serving.pairs import as_history, distinct_ids
from recco.serving.ranking import Picks, block_size, list_frame
from recco.serving.updating import with_newcomers

BLOCKS_PER_THREAD = 16
"""In one piece of the lists: enough that threads seldom wait for each other."""


def recommend(model: Model, users: Any, n: int, *, history: Any, **options: Any) -> pd.DataFrame:
    """All that `Predictor.recommend` does."""
    if history is not None:
        history = as_history(history, users)
        model = with_newcomers(model, history)
        users = history.user_ids if users is None else users
    return pd.concat(Recommender(model, n, **options).frames(users), ignore_index=True)


class Recommender:
    """Lists of one length and kind, for any users. The options are those of `recommend`."""

    def __init__(
        self, model: Model, n: int = 10, *, rank_by: str = "merit", **filters: Any
    ) -> None:
        check_choice("rank_by", rank_by, RANK_BY)
        self._model, self._rank_by = model, rank_by
        self._filter = Filter(model.state, "items", **filters)
        self._n = min(check_count("n", n), len(self._filter.offered))

    def prepared(self) -> Recommender:
        """Itself, once it has done the work that all its lists share."""
        _ = self.order
        return self

    def reading(self, history: Triples, choices: Choices | None) -> Recommender:
        """A copy that reads users' ratings from `history`, such as one shard of a log.

        `history` has the model's positions. `choices` are None if lists are ranked by rating.
        """
        twin = copy.copy(self)
        twin.order = Order(self._model, history, self._filter.offered, choices)
        return twin

    def frames(self, users: Any = None) -> Iterator[pd.DataFrame]:
        """The lists in pieces, at least one, so that a caller need never hold them all."""
        state = self._model.state
        ids, positions = self._users(users)
        order, rules = self.order, self._filter.own_rules(ids)
        size = block_size(len(self._filter.offered))
        firsts = range(0, max(len(ids), 1), size * BLOCKS_PER_THREAD * thread_count())

        def block(first: int) -> Picks:
            rows = np.arange(first, min(first + size, len(ids)))
            scores = order.block(positions[rows])
            rules.leave_out(scores, rows)
            picks = self._picks(scores, positions[rows])
            return picks._replace(rows=first + picks.rows)

        with task("Ranking items", len(firsts)) as advance:
            for first in firsts:
                with single_threaded_blas():
                    blocks = range(first, min(first + firsts.step, len(ids)), size)
                    picks = Picks.joined(parallel_map(block, blocks))
                items = state.items.ids.labels[self._filter.offered[picks.columns]]
                predictions = state.scale.clip(picks.predictions)
                yield list_frame(ids.labels, picks.rows, items, predictions, picks.scores)
                advance()

    @cached_property
    def order(self) -> Order:
        """The scores of the offered items, for the users of the model's history."""
        state = self._model.state
        history = state.ratings().timed_triples
        choices = choices_of(state) if self._rank_by == "merit" else None
        return Order(self._model, history, self._filter.offered, choices)

    def _users(self, users: Any) -> tuple[Ids, Ints]:
        state = self._model.state
        ids, positions = distinct_ids(state.users.ids, users, "user")
        if (positions == UNKNOWN).any() or (users is None and len(ids) == 0):
            state.refuse_unknown_users()
        message = f"users are unknown to the model, and get {RANK_BY[self._rank_by]}."
        warn_of_unknown(state.users.ids, ids, positions, message, "user")
        if users is not None:
            self._filter.warn_of_barred(ids)
        return ids, positions

    def _picks(self, block: Floats, users: Ints) -> Picks:
        items = self._filter.offered
        return self.order.best(
            block,
            lambda rows, columns: self._model.score(users[rows], items[columns]),
            self._n,
            self._filter.quotas,
        )
