"""Who should hear of an item: the users who have not rated it, in the order of their scores."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Ints
from recco.compute.threads import parallel_map, single_threaded_blas
from recco.errors import ReccoError, check_choice, check_count
from recco.progress import task
from recco.ratings import Ids
from recco.serving.choices import choices_of
from recco.serving.contract import Model
from recco.serving.filters import Filter
from recco.serving.orders import RANK_BY, Order
from recco.serving.pairs import distinct_ids, spellings
from recco.serving.ranking import Picks, block_size, list_frame

CELLS_PER_PASS = 16_000_000
"""Scores held at once. Each pass reads all the users' ratings, so it serves many items."""
MOST_USERS_PER_BLOCK = 4096
"""Bounds the memory of the users' profiles, where there are few items to score."""


def audiences(
    model: Model, items: Any, n: int = 50, *, rank_by: str = "merit", **filters: Any
) -> Iterator[pd.DataFrame]:
    """What `Predictor.audience` returns, in pieces."""
    check_choice("rank_by", rank_by, RANK_BY)
    state = model.state
    if len(state.users.ids) == 0:
        state.refuse_unknown_users()
    ids, positions = distinct_ids(state.items.ids, items, "item")
    if len(unknown := ids.take(positions == UNKNOWN)):
        raise ReccoError(
            f"{len(unknown):,} of {len(ids):,} items are unknown to the model."
            f"{spellings(state.items.ids, unknown, 'item')} Add a new item by its attributes "
            "first: `recco update --items FILE`, or model.with_items(table)."
        )
    allowed = Filter(state, "users", **filters)
    if items is not None:
        allowed.warn_of_barred(ids)
    n, users = min(check_count("n", n), len(allowed.offered)), allowed.offered
    firsts = range(0, max(len(ids), 1), max(CELLS_PER_PASS // len(users), 1))
    with task("Ranking users", len(firsts)) as advance:
        for first in firsts:
            rows = np.arange(first, min(first + firsts.step, len(ids)))
            picks = Picks.joined([])
            if len(rows):
                picks = _picks(model, ids.take(rows), positions[rows], n, rank_by, allowed)
            listed = state.users.ids.labels[users[picks.columns]]
            predictions = state.scale.clip(picks.predictions)
            frame = list_frame(ids.labels[rows], picks.rows, listed, predictions, picks.scores)
            yield frame.rename(columns={"user": "item", "item": "user"})
            advance()


def _picks(model: Model, ids: Ids, items: Ints, n: int, rank_by: str, allowed: Filter) -> Picks:
    users, history = allowed.offered, model.state.ratings().timed_triples
    order = Order(model, history, items, choices_of(model.state) if rank_by == "merit" else None)
    size = min(block_size(len(items)), MOST_USERS_PER_BLOCK)
    with single_threaded_blas():
        parts = parallel_map(
            lambda at: order.block(users[at : at + size]).T, range(0, len(users), size)
        )
    block = np.ascontiguousarray(np.hstack(parts))
    allowed.own_rules(ids).leave_out(block, np.arange(len(ids)))
    return order.best(
        block, lambda rows, columns: model.score(users[columns], items[rows]), n, allowed.quotas
    )
