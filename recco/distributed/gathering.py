"""The end of a fit on Dask, when the model comes to the client."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from recco.compute.communicator import Communicator
from recco.compute.covariates import Covariates
from recco.compute.records import Record
from recco.compute.triples import Triples
from recco.distributed.choices import learn_choices
from recco.distributed.log import ShardedLog
from recco.distributed.shard import Shard
from recco.distributed.spmd import run_on_shards
from recco.distributed.tasks import Task, fetch
from recco.serving.contract import ListModel, Roster, State
from recco.serving.rarity import Rarity

Parameters = TypeVar("Parameters", bound=Record)
Fit = Callable[[Callable[[], Triples], Covariates | None, Communicator], Parameters]
"""From a shard's ratings and its users' covariates, the parameters of those users and all items."""


def gathered_parameters(
    log: ShardedLog, fit: Fit[Parameters], kind: type[Parameters]
) -> Parameters:
    """Run `fit` on all the shards at once, and join their users."""

    def join(parts: list[Task]) -> Parameters:
        # One at a time, as a part in transit takes twice its room.
        return kind.joined((fetch([part])[0] for part in parts), "users")

    return run_on_shards(partial(_on_shard, fit), log.shards, join)


def gathered_state(log: ShardedLog, parameters: Record, uses_attributes: bool) -> State:
    """The `State` that one machine would give, less its history.

    One machine learns its lists on first use. Here the ratings will be out of reach by then.
    """
    covariates = log.item_covariates if uses_attributes else None
    rarity = Rarity.counted(log.total, log.scale, log.declared_scale, covariates)
    lists = ListModel(None, learn_choices(log))
    table, encoding = log.user_table.gathered() if log.user_table else (None, None)
    return State(
        parameters,
        Roster(log.user_ids, log.n_users, table, encoding),
        Roster(log.item_ids, len(log.item_ids), log.item_attributes, log.item_encoding),
        log.scale,
        history=None,
        now=log.now,
        lists=lists,
        rarity=rarity,
        has_dates=log.has_dates,
    )


def _on_shard(fit: Fit[Parameters], shard: Shard, shards: Communicator) -> Parameters:
    return fit(lambda: shard.cells, shard.covariates, shards)
