"""Every user's list, made on Dask's workers from a copy of the model."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recco.choice.popularity import Clock
from recco.compute.arrays import Bools, Ints
from recco.distributed.choices import sample_of_users
from recco.distributed.delivery import Delivery
from recco.distributed.log import ShardedLog
from recco.distributed.shard import Shard, as_ids
from recco.distributed.tasks import Task, keep, later, worker_count
from recco.ratings import Ratings
from recco.serving.choices import Choices, choices_of
from recco.serving.contract import ListModel, Model, State
from recco.serving.history import fitted_part, refuse_another_log
from recco.serving.recommending import Recommender
from recco.serving.updating import within_scale
from recco.tables.times import DAY, TIME

USERS_PER_TASK = 100_000


class _Job(NamedTuple):
    users: Ints
    inputs: tuple[Task, ...]


@dataclass(frozen=True, eq=False)
class _Lister:
    """Makes lists from a model without history, reading its users' ratings from shards."""

    recommender: Recommender
    state: State
    items: Ints
    """The position in the model of each of the log's items."""

    def choices(self, shard: Shard) -> Choices:
        """The model's choice model as of these ratings or, if it has none, one learnt from them."""
        history, state = self._history(shard), self.state
        lists = ListModel(fitted_part(history, state.users, state.items), state.lists.record)
        return choices_of(replace(state, history=history, lists=lists))

    def reading(self, choices: Choices | None, shard: Shard) -> Recommender:
        return self.recommender.reading(self._history(shard).timed_triples, choices)

    def _history(self, shard: Shard) -> Ratings:
        cells, user_ids, item_ids = shard.cells, self.state.users.ids, self.state.items.ids
        users = user_ids.locate(as_ids(shard.user_ids), "user")[cells.rows]
        times = None if cells.times is None else (cells.times * DAY).round().astype(TIME)
        columns = users, self.items[cells.columns], cells.values, cells.weights, times
        return within_scale(Ratings(user_ids, item_ids, *columns), self.state.scale)


def lists(
    model: Model, ratings: Any, n: int, options: dict[str, Any], delivery: Delivery
) -> Iterator[pd.DataFrame]:
    """Seen items come from the model's own history or, if it has none, from `ratings`, its log."""
    state = model.state
    state.refuse_unknown_users()
    # Made here, because nobody would see a worker's warning of unknown items.
    recommender = Recommender(model, n, **options)
    log = None if ratings is None else ShardedLog.read(ratings)
    if log is not None:
        refuse_another_log(log.user_ids, log.item_ids, state)
    if log is None or state.history is not None:
        state.ratings()  # refuses before the model is sent
        (kept,) = keep([later(recommender.prepared)])
        jobs = [_Job(users, (kept,)) for users in _chunks(len(state.users.ids), worker_count())]
        make: Any = _lists
    else:
        jobs = _jobs_on_shards(recommender, state, log, options.get("rank_by") != "rating")
        make = _lists_of_shard
    labels = state.users.ids.labels
    tasks = [
        later(partial(make, partial(delivery.send, number), labels[job.users]), *job.inputs)
        for number, job in enumerate(jobs)
    ]
    yield from (frame for frame in delivery.run(tasks) if frame is not None)


def _jobs_on_shards(
    recommender: Recommender, state: State, log: ShardedLog, by_merit: bool
) -> list[_Job]:
    users = state.users.ids.locate(log.user_ids, "user")
    items = state.items.ids.locate(log.item_ids, "item")
    (lister,) = keep([later(partial(copy.copy, _Lister(recommender, state, items)))])
    choices = None
    if by_merit:
        (choices,) = keep([later(_Lister.choices, lister, _evidence(state, log, items))])
    jobs, first = [], 0
    for shard, outline in zip(log.shards, log.outlines, strict=True):
        for rows in _chunks(outline.n_users):
            ratings = later(methodcaller("take", rows), shard)
            jobs.append(_Job(users[first + rows], (lister, choices, ratings)))
        first += outline.n_users
    unrated = np.delete(np.arange(len(state.users.ids)), users)  # known by their attributes alone
    nothing = later(methodcaller("take", users[:0]), log.shards[0])
    return jobs + [
        _Job(unrated[rows], (lister, choices, nothing)) for rows in _chunks(len(unrated))
    ]


def _evidence(state: State, log: ShardedLog, items: Ints) -> Task:
    """The users from whom the choice model has something to learn."""
    if (record := state.lists.record) is None:
        return sample_of_users(log)
    news = partial(_since_fit, record.evidence.popularity.clock, items >= state.items.n_fitted)
    return later(Shard.stacked, [later(news, shard) for shard in log.shards])


def _since_fit(clock: Clock, added_items: Bools, shard: Shard) -> Shard:
    """The users who have a rating that is later than the fit, or of an item that it lacked."""
    cells = shard.cells
    return shard.take(np.unique(cells.rows[clock.is_later(cells) | added_items[cells.columns]]))


def _chunks(n_users: int, fewest: int = 1) -> list[Ints]:
    n_chunks = min(max(fewest, math.ceil(n_users / USERS_PER_TASK)), n_users)
    return np.array_split(np.arange(n_users), n_chunks) if n_users else []


def _lists(send: Callable[[pd.DataFrame], Any], users: Any, recommender: Recommender) -> Any:
    return send(pd.concat(recommender.frames(users), ignore_index=True))


def _lists_of_shard(
    send: Callable[[pd.DataFrame], Any],
    users: Any,
    lister: _Lister,
    choices: Choices | None,
    ratings: Shard,
) -> Any:
    return _lists(send, users, lister.reading(choices, ratings))
