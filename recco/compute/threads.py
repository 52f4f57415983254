"""The thread pool that drives the kernels.

Work is cut into chunks that depend on the data alone, and results come back in chunk order, so the
number of threads never changes an answer. Kernels release the GIL and use no OpenMP runtime, which
keeps Ctrl-C, forks and torch safe.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from recco.compute.arrays import Ints
from recco.errors import check_count

Job = TypeVar("Job")
Result = TypeVar("Result")

MAX_THREADS = 1024

_threads: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    return _threads.get() or _usable_cores()


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Run the enclosed work on a number of threads. Results do not depend on it.

    Parameters
    ----------
    count : int or None
        None means the default: every core that this process may use, or `OMP_NUM_THREADS` if that
        is set and fewer, as it is in joblib's workers.

    Examples
    --------
    >>> with use_threads(1):
    ...     thread_count()
    1
    """
    token = _threads.set(None if count is None else check_count("threads", count, 1, MAX_THREADS))
    try:
        with _native_pools().limit(limits=count):
            yield
    finally:
        _threads.reset(token)


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Keep BLAS from competing with the pool, and from rounding by its own thread count."""
    return _native_pools().limit(limits=1, user_api="blas")


def row_chunks(starts: Ints, cells_per_chunk: int) -> list[tuple[int, int]]:
    """Cut rows into (first, stop) ranges of about equal work, given each row's first cell."""
    n_chunks = max(1, round(int(starts[-1]) / cells_per_chunk))
    n_chunks += n_chunks % 2 if n_chunks > 1 else 0  # an odd count would idle one of two threads
    cuts = np.searchsorted(starts, np.linspace(0, starts[-1], n_chunks + 1)[1:-1])
    bounds = np.unique([0, *cuts, len(starts) - 1]).tolist()
    return [(bounds[n], bounds[n + 1]) for n in range(len(bounds) - 1)]


def parallel_map(function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Return `[function(job) for job in jobs]`, computed by this thread and the pool.

    A `parallel_map` inside a job runs on that job's thread alone.
    """
    n_helpers = min(thread_count(), len(jobs)) - 1
    if n_helpers < 1:
        return [function(job) for job in jobs]
    results: list[Any] = [None] * len(jobs)
    waiting = iter(range(len(jobs)))

    def work() -> None:
        token = _threads.set(1)
        try:
            for number in waiting:
                results[number] = function(jobs[number])
        finally:
            _threads.reset(token)
            for _ in waiting:  # after an error or Ctrl-C, leave the other threads nothing to start
                pass

    helpers = [_pool().submit(work) for _ in range(n_helpers)]
    work()
    for helper in helpers:
        helper.result()
    return results


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """Run unlike jobs side by side."""
    return parallel_map(lambda job: job(), jobs)


@cache
def _usable_cores() -> int:
    cores = int(cpu_count())  # heeds CPU affinity and container quotas
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(wanted), cores) or cores if wanted.isdecimal() else cores


@cache
def _native_pools() -> ThreadpoolController:
    """A controller sees only the libraries loaded so far, and these two bring their own."""
    for module in ("scipy.linalg", "sklearn"):
        import_module(module)
    return ThreadpoolController()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="recco")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
