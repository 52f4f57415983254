"""Threads that share a list of tasks inside one kernel, and stay awake between its stages.

Waking a thread takes about as long as a short task, so `parallel_map` suits only long stages. Here
each thread calls the same kernel, which loops: `claim` a task, do it, `finish`. Tasks are claimed
in order, and `needs[task]` says how many must be finished before it may start.

Nobody waits for a thread that holds no task, and whoever finishes a stage goes on to the next. So
a thread may come late or give up, and the list is done once all that came have returned.
"""

from functools import cache
from typing import Any

import numpy as np
from joblib import cpu_count
from numba import types
from numba.extending import intrinsic

from recco.compute.arrays import Ints
from recco.compute.kernels import inner_kernel

NO_TASK = -1
MAX_LOOKS = 2**19
"""About half a millisecond. After that the awaited thread has probably lost its core, and needs
this one."""

_CLAIMED, _FINISHED = range(2)


@cache
def most_threads() -> int:
    """One for each core. Any more would spin while those that they wait for have no core."""
    return int(cpu_count())


def new_board() -> Ints:
    """The counts of claimed and of finished tasks, which the threads share."""
    return np.zeros(2, np.int64)


@inner_kernel
def claim(board: Ints, needs: Ints) -> int:
    """The next task, once it may start. NO_TASK if none is left, or if the wait is too long."""
    for _ in range(MAX_LOOKS):
        task = _read(board, _CLAIMED)
        if task == len(needs):
            break
        if _read(board, _FINISHED) >= needs[task] and _advance_from(board, _CLAIMED, task):
            return task
    return NO_TASK


@inner_kernel
def finish(board: Ints) -> None:
    """Count a task as done. What it wrote is then seen by the tasks that need it."""
    while not _advance_from(board, _FINISHED, _read(board, _FINISHED)):
        pass


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [arguments[1]])


def _reader(_: Any, counts: Any, place: Any) -> Any:
    """`counts[place]`, as an atomic load. numba has none, and would hoist a plain one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(counts, types.intp), generate


def _advancer(_: Any, counts: Any, place: Any, seen: Any) -> Any:
    """Add 1 to `counts[place]` if it is still `seen`, and say whether it was: compare-and-swap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, old = _address(context, builder, signature, arguments), arguments[2]
        outcome = builder.cmpxchg(address, old, builder.add(old, old.type(1)), "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(counts, types.intp, types.int64), generate


_read: Any = intrinsic(_reader)
_advance_from: Any = intrinsic(_advancer)
