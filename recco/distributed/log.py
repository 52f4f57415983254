"""A rating log that is dealt out to Dask's workers by user. The client holds only its items."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np

from recco.bregman.data.matrices import TripleCells
from recco.bregman.data.shards import ShardedCells
from recco.compute.arrays import Floats, Ints
from recco.compute.covariates import Covariates
from recco.compute.triples import Triples
from recco.distributed.reading import read_shards
from recco.distributed.shard import Outline, Shard, as_ids
from recco.distributed.tasks import DaskShards, Task, fetch, keep, later
from recco.distributed.users import Join, UserTable, opened_table, with_user_table
from recco.errors import ReccoError, check_choice
from recco.formats.table import Dialect
from recco.ratings import Attributes, Encoding, Ids, Scale, as_attributes
from recco.ratings.intake import Intake, Rules
from recco.ratings.roles import ROLES
from recco.ratings.scale import MAX_LEVELS

OPTIONS = (
    *(f"{role}_column" for role in ROLES),
    "wide",
    *Dialect.__annotations__,
    *Rules.__annotations__,
)


@dataclass(frozen=True, eq=False, repr=False)
class ShardedLog:
    """A log whose ratings and users stay on Dask's workers, a shard to each.

    Make one with `read` to use a log several times, as for a fit and then its lists.

    Attributes
    ----------
    n_ratings, n_users : int
    item_ids : Ids
    user_ids : Ids
        Asking for these brings them to the client.
    scale : Scale
    intake : Intake
        What was left out, and whether the times are dates.
    now : float or None
        The time of the latest rating, in days since 1970, if there are times.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> log = {"user": ["ann", "ann", "bo"], "item": ["tea", "jam", "tea"], "rating": [5, 3, 4]}
    >>> ShardedLog.read(dd.from_dict(log, npartitions=2))
    ShardedLog(3 ratings, 2 users, 2 items, 3 to 5, 3 levels)
    """

    shards: list[Task]
    """Each is a `Shard`. Their users, end to end, are in the order of `Ids`."""
    outlines: list[Outline]
    item_ids: Ids
    has_integer_users: bool
    declared_scale: Scale | None
    intake: Intake
    outer_times: Floats
    """The first and the last time of each shard, and a NaN if some rating has none.

    Empty if the shards have no times.
    """
    item_attributes: Attributes | None = None
    user_table: UserTable | None = None

    @classmethod
    def read(
        cls, source: Any, *, users: Any = None, items: Any = None, **options: Any
    ) -> ShardedLog:
        """Read a log on the workers.

        Parameters
        ----------
        source : Dask frame, path or list of paths
        users, items : path, frame or Dask frame, optional
            A table of ids and their attributes.
        **options
            Those of `recco.read_ratings`.
        """
        for name in options:
            check_choice("An option", name, OPTIONS)
        if isinstance(source, ShardedLog) and (late := options.keys() - {"dates", "encoding"}):
            raise ReccoError(f"This log has been read already, so {min(late)}= comes too late.")
        log = source if isinstance(source, ShardedLog) else cls(**read_shards(source, options))
        if items is not None:
            table = items.compute() if hasattr(items, "to_delayed") else items
            table = opened_table("item", options, table)
            log = replace(log, item_attributes=as_attributes(table, "item", log.item_ids))
        if users is not None:
            shards, table = with_user_table(log.shards, users, options)
            log = replace(log, shards=shards, user_table=table)
        return log

    def __repr__(self) -> str:
        return (
            f"ShardedLog({self.n_ratings:,} ratings, {self.n_users:,} users, "
            f"{len(self.item_ids):,} items, {self.scale})"
        )

    @property
    def n_ratings(self) -> int:
        return sum(outline.n_ratings for outline in self.outlines)

    @property
    def n_users(self) -> int:
        return sum(outline.n_users for outline in self.outlines)

    @property
    def now(self) -> float | None:
        return float(np.nanmax(self.outer_times)) if len(self.outer_times) else None

    @property
    def has_dates(self) -> bool:
        """False if the times only put the ratings in order."""
        return not self.intake.order_only

    @property
    def joins(self) -> dict[str, Join]:
        """For "user" and "item", how that side's table of attributes met the log, if it has one."""
        users, items = self.user_table, self.item_attributes
        joins = {"user": users.join} if users else {}
        return joins | ({"item": Join.of(items, self.item_ids)} if items else {})

    @cached_property
    def scale(self) -> Scale:
        """`Ratings.scale`, from a stand-in with the same levels and as many repeats as matter."""
        levels = np.unique(np.concatenate([outline.levels for outline in self.outlines]))
        length = max(len(levels), min(self.n_ratings, 2 * MAX_LEVELS))
        return Scale.of(np.resize(levels, length), self.declared_scale)

    @cached_property
    def item_encoding(self) -> Encoding | None:
        table = self.item_attributes
        return None if table is None else Encoding.fit(table, self.item_ids)

    @cached_property
    def item_covariates(self) -> Covariates | None:
        table, encoding = self.item_attributes, self.item_encoding
        return (
            None if table is None or encoding is None else encoding.transform(table, self.item_ids)
        )

    @cached_property
    def user_ids(self) -> Ids:
        parts = fetch([later(attrgetter("user_ids"), shard) for shard in self.shards])
        return as_ids(*parts, integers=self.has_integer_users)

    @cached_property
    def cells(self) -> ShardedCells:
        """The log as the Bregman engine takes it, which brings each user's count to the client."""
        cells = keep([later(_untimed_cells, shard) for shard in self.shards], apart=True)
        counts = fetch([later(attrgetter("cells.counts"), shard) for shard in self.shards])
        return ShardedCells(DaskShards(cells), counts, len(self.item_ids))

    def total(self, count: Callable[[Triples], Floats | Ints]) -> Any:
        """The sum over the shards of what `count` finds in each. A worker adds them up."""
        counts = [later(partial(_on_cells, count), shard) for shard in self.shards]
        return fetch([later(sum, counts)])[0]


def _untimed_cells(shard: Shard) -> TripleCells:
    return TripleCells(replace(shard.cells, times=None))


def _on_cells(function: Callable[[Triples], Any], shard: Shard) -> Any:
    return function(shard.cells)
