"""The few things that recco asks of Dask. They work on any scheduler, with or without a client."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from recco.bregman.data.shards import Job
from recco.compute.threads import Result, thread_count, use_threads
from recco.errors import ReccoError, require

require("distributed", "dask")

import distributed  # noqa: E402
from dask.base import compute, persist  # noqa: E402
from dask.delayed import delayed  # noqa: E402

Task = Any
"""A `dask.delayed` value."""

CONNECT_SECONDS = 15


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Run the enclosed work on the scheduler at `address`, or, given "local", on new processes.

    A local cluster has a process for each thread, listens on loopback only and has no dashboard.
    """
    with ExitStack() as stack:
        scheduler: Any = address
        if address == "local":
            cluster = distributed.LocalCluster(
                n_workers=thread_count(),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,  # errors reach the caller anyway
            )
            scheduler = stack.enter_context(cluster)
        try:
            client = stack.enter_context(distributed.Client(scheduler, timeout=CONNECT_SECONDS))
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise ReccoError(
                f"Found no Dask scheduler with workers at {address!r} ({error}). Give its "
                "address, such as tcp://HOST:8786, or the word local."
            ) from None
        try:
            yield
        except distributed.KilledWorker:
            # Local workers share one machine's memory, so more of them have less each.
            cure = "fewer --threads" if address == "local" else "more machines"
            raise ReccoError(
                "Several workers died on the same task, most likely for want of memory. "
                f"Use {cure}, or smaller files or partitions."
            ) from None


def worker_count() -> int:
    try:
        return max(len(distributed.get_client().nthreads()), 1)
    except ValueError:  # there is no client
        return 1


def later(function: Callable[..., Any], *tasks: Task) -> Task:
    """A call on the values of some tasks. Bind other arguments with `partial`."""
    return delayed(partial(_on_worker, function), traverse=False)(*tasks, pure=False)


def keep(tasks: Sequence[Task]) -> list[Task]:
    """Compute values that stay on the workers for as long as the caller holds the result.

    Dask remakes those that a lost worker held.
    """
    with _large_graphs():
        kept = list(persist(*tasks))
    # A graph reaches the scheduler after a delay, in which the caller must not drop its inputs.
    if futures := distributed.futures_of(kept):
        distributed.wait(futures)
    return kept


def fetch(tasks: Sequence[Task]) -> list[Any]:
    with _large_graphs():
        return list(compute(*tasks))


def in_turn(tasks: Sequence[Task]) -> Iterator[Any]:
    """Each value in order, with only a few of them here at a time."""
    n_at_once = 2 * worker_count()
    for first in range(0, len(tasks), n_at_once):
        yield from fetch(tasks[first : first + n_at_once])


class DaskShards:
    """`Shards` that are kept values."""

    def __init__(self, cells: Sequence[Task]) -> None:
        self.cells = cells

    def map(self, jobs: Sequence[Job], combine: Callable[[list[Any]], Result]) -> Result:
        results = [later(job, cells) for job, cells in zip(jobs, self.cells, strict=True)]
        return fetch([later(combine, results)])[0]


def _on_worker(function: Callable[..., Result], *values: Any) -> Result:
    try:
        n_threads = distributed.get_worker().state.nthreads
    except ValueError:  # Dask's own threads, in the caller's process
        return function(*values)
    with use_threads(n_threads):
        return function(*values)


@contextmanager
def _large_graphs() -> Iterator[None]:
    """Parameters travel inside the graph on purpose: scattered data would die with its worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
