"""Sums over users who lie on several machines, by collective operations as in MPI.

Every shard runs the same program on its own users, and meets the others at each call below. So
all must make the same calls in the same order, one thread at a time. Whatever they must agree on is
worked out once, by the first shard, as two processors need not round alike.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from recco.compute.arrays import Floats, Ints

Value = TypeVar("Value")
Result = TypeVar("Result")


def added(first: Any, second: Any) -> Any:
    """The sum of two numbers or arrays, or of two tuples of them."""
    if isinstance(first, tuple):
        return tuple(added(a, b) for a, b in zip(first, second, strict=True))
    return first + second


class Communicator:
    """One machine, whose only shard has every row. A cluster overrides the first three methods."""

    index = 0
    """Of this shard. Shards hold consecutive rows."""
    n_shards = 1

    def reduce(
        self,
        value: Value,
        finish: Callable[[Value], Result],
        combine: Callable[[Value, Value], Value] = added,
    ) -> Result:
        """Combine the shards' values in order, `finish` on the first, and give all its result."""
        return finish(value)

    def checkpoint(self, state: object) -> None:
        """Keep `state` where it outlives the loss of this machine."""

    def restored(self) -> Any:
        """The last state that every shard kept, if the program is being run again; else None."""
        return None

    def sum(self, value: Value) -> Value:
        return self.reduce(value, _same)

    def max(self, value: Any) -> Any:
        return self.reduce(value, _same, np.maximum)

    def min(self, value: Any) -> Any:
        return self.reduce(value, _same, np.minimum)

    def union(self, keys: Ints) -> Ints:
        """Of distinct keys in rising order."""
        return self.reduce(keys, _same, np.union1d)

    def mean(self, rows: NDArray[Any], weights: Floats | Ints | None = None) -> Any:
        """Along the first axis."""
        own = np.average(rows, axis=0, weights=weights) if len(rows) else rows.sum(axis=0)
        if self.n_shards == 1:
            return own
        weight = float(len(rows) if weights is None else weights.sum())
        total, weight = self.sum((own.astype(float) * weight, weight))
        return (total / weight).astype(own.dtype)

    def variance(self, rows: NDArray[Any]) -> Any:
        """Along the first axis."""
        return self.mean((rows - self.mean(rows)) ** 2)

    def once(self, function: Callable[[], Result]) -> Result:
        """What `function` gives on the first shard."""
        return self.reduce(0, lambda _: function())

    def broadcast(self, value: Value) -> Value:
        """The first shard's `value`."""
        return self.once(lambda: value)

    def gather(self, value: Value, finish: Callable[[list[Value]], Result]) -> Result:
        """`reduce`, for a `finish` that takes a list of all the shards' values."""
        return self.reduce([value], finish)

    def pool(self, columns: Sequence[NDArray[Any]], finish: Callable[..., Result]) -> Result:
        """`gather`, for a `finish` that takes each column with the rows of all the shards."""
        if self.n_shards == 1:
            return finish(*columns)
        return self.gather(
            columns, lambda parts: finish(*map(np.concatenate, zip(*parts, strict=True)))
        )

    def sample(
        self, columns: Sequence[NDArray[Any]], most: int, finish: Callable[..., Result]
    ) -> Result:
        """`pool` of about `most` rows at most, evenly spaced."""
        step = self.stride(len(columns[0]), most)
        return self.pool([column[::step] for column in columns], finish)

    def stride(self, length: int, most: int) -> int:
        """The step that thins the shards' arrays, of which ours has `length`, to `most` in all."""
        return self.sum(length) // most + 1

    def before(self, length: int) -> int:
        """The total `length` of the shards that come before this one."""
        return sum(self.gather(length, _same)[: self.index])


ALONE = Communicator()


class Split(NamedTuple):
    """How the users, or the items, lie on the shards.

    Each user is whole, and on one shard. Each item is on every shard, with a part of its ratings.
    """

    rows: Communicator = ALONE
    """For sums over the side's rows."""
    ratings: Communicator = ALONE
    """For sums over each row's ratings."""

    @classmethod
    def both(cls, shards: Communicator) -> tuple["Split", "Split"]:
        """The users', and the items'."""
        return cls(rows=shards), cls(ratings=shards)


def _same(value: Value) -> Value:
    return value
