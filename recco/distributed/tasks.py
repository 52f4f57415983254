"""The few things that recco asks of Dask. They work on any scheduler, with or without a client."""

import logging
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from itertools import cycle
from typing import Any

from recco.bregman.data.shards import Job
from recco.compute.threads import Result, thread_count, use_threads
from recco.distributed.messages import ShardLost
from recco.errors import ReccoError, require

require("distributed", "dask")

import distributed  # noqa: E402
from dask.base import annotate, compute, persist  # noqa: E402
from dask.delayed import delayed  # noqa: E402

Task = Any
"""A `dask.delayed` value."""

CONNECT_SECONDS = 15
WATCH_SECONDS = 0.5
"""Between two looks at the workers."""
STALL_SECONDS = 60
"""How long nothing may run, while workers are paused or there are none, before we give up."""


class OutOfMemoryError(ReccoError):
    """Workers keep dying or pausing."""

    def __init__(self, cure: str = "more machines") -> None:
        super().__init__(cure)

    def __str__(self) -> str:
        return (
            "Workers died or paused on the same task, most likely for want of memory. "
            f"Use {self.args[0]}, or smaller files or partitions."
        )


class StalledError(OutOfMemoryError):
    """Dask starts no task on a worker that is near its memory limit, and would wait for ever."""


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
        except (distributed.KilledWorker, OutOfMemoryError):
            # Local workers share one machine's memory, so more of them have less each.
            cure = "fewer --threads" if address == "local" else "more machines"
            raise OutOfMemoryError(cure) from None


def workers(client: Any) -> dict[str, Any]:
    """What the scheduler knows of each, by address."""
    return dict(client.scheduler_info(n_workers=-1)["workers"])


def worker_count() -> int:
    try:
        return max(len(distributed.get_client().nthreads()), 1)
    except ValueError:  # there is no client
        return 1


def later(function: Callable[..., Any], *tasks: Task) -> Task:
    """A call on the values of some tasks. Bind other arguments with `partial`."""
    return delayed(partial(_on_worker, function), traverse=False)(*tasks, pure=False)


def keep(tasks: Sequence[Task], apart: bool = False) -> list[Task]:
    """Compute values that stay on the workers for as long as the caller holds the result.

    Dask remakes those that a lost worker held. With `apart`, the workers take one each in turn.
    """
    with _large_graphs(), _dealt(tasks) if apart else nullcontext():
        kept = list(persist(*tasks))
    # A graph reaches the scheduler after a delay, in which the caller must not drop its inputs.
    wait(distributed.futures_of(kept))
    return kept


def fetch(tasks: Sequence[Task]) -> list[Any]:
    with _large_graphs():
        kept = persist(*tasks)
    with watching(distributed.futures_of(kept)):
        return list(compute(*kept))


def wait(futures: list[Any]) -> None:
    if futures:
        with watching(futures):
            distributed.wait(futures)


@contextmanager
def watching(
    futures: list[Any], needed: Collection[str] = (), is_busy: Callable[[], bool] = bool
) -> Iterator[None]:
    """End a wait for `futures`, or for tasks that depend on them, that Dask would never end.

    Raises `ShardLost` if one of the `needed` workers goes, and `StalledError` if nothing runs.
    `is_busy` tells of work that Dask does not count as running.
    """
    troubles: list[Exception] = []
    is_over = threading.Event()

    def watch(client: Any) -> None:
        last_alive = time.monotonic()
        with suppress(OSError, CancelledError):  # the caller hears of a lost scheduler anyway
            while not (troubles or is_over.wait(WATCH_SECONDS)):
                present = workers(client)
                if is_busy() or not _is_stalled(present.values()):
                    last_alive = time.monotonic()
                if not present.keys() >= set(needed):
                    troubles.append(ShardLost())
                elif time.monotonic() - last_alive > STALL_SECONDS:
                    troubles.append(StalledError())
            if not is_over.is_set():
                client.cancel(futures)

    if futures:
        threading.Thread(target=watch, args=[futures[0].client], daemon=True).start()
    try:
        yield
    except Exception:
        if troubles:
            raise troubles[0] from None
        raise
    finally:
        is_over.set()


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


def _dealt(tasks: Sequence[Task]) -> AbstractContextManager[Any]:
    """Ask for a worker for each of these tasks, and leave those that they depend on free."""
    try:
        addresses = sorted(distributed.get_client().nthreads())
    except ValueError:  # there is no client
        return nullcontext()
    wishes = {task.key: [address] for task, address in zip(tasks, cycle(addresses))}
    return annotate(workers=defaultdict(list, wishes).__getitem__, allow_other_workers=True)


def _is_stalled(present: Collection[Any]) -> bool:
    counts = [worker["metrics"].get("task_counts", {}) for worker in present]
    if any(count.get("executing") or count.get("flight") for count in counts):
        return False
    return not present or any(worker["status"] == "paused" for worker in present)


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
