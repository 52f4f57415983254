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
from threading import Semaphore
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
_spare: ContextVar[Semaphore | None] = ContextVar("spare_threads", default=None)
"""Inside a job: the threads of the outermost `parallel_map` that have nothing to do."""


def thread_count() -> int:
    """The threads that work begun here can count on. Inside a job that is 1."""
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
    >>> import recco
    >>> with recco.use_threads(1):
    ...     model = recco.BiasPredictor().fit([("ann", "up"), ("bob", "up")], [4, 4])
    >>> model.predict([("ann", "up")])
    array([4.])
    """
    count = None if count is None else check_count("threads", count, 1, MAX_THREADS)
    with _allowing(count, None), _native_pools().limit(limits=count):
        yield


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

    A `parallel_map` inside a job borrows the threads that have run out of jobs, if there are any.
    So the last of several unequal jobs does not run alone, and the limit on threads still holds.
    """
    spare = _spare.get() or Semaphore(thread_count() - 1)
    n_helpers = 0
    while n_helpers < len(jobs) - 1 and spare.acquire(blocking=False):
        n_helpers += 1
    if n_helpers == 0:
        return [function(job) for job in jobs]
    results: list[Any] = [None] * len(jobs)
    waiting, loans = iter(range(len(jobs))), iter(range(n_helpers))

    def leave() -> None:
        if next(loans, None) is not None:  # the last to leave passes its place to the caller
            spare.release()

    def work() -> None:
        try:
            with _allowing(1, spare):
                for number in waiting:
                    results[number] = function(jobs[number])
        finally:
            for _ in waiting:  # after an error or Ctrl-C, leave the other threads nothing to start
                pass
            leave()

    helpers = [_pool().submit(work) for _ in range(n_helpers)]
    work()
    for helper in helpers:
        if helper.cancel():  # on a busy machine it may not have woken yet
            leave()
        else:
            helper.result()
    return results


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """Run unlike jobs side by side."""
    return parallel_map(lambda job: job(), jobs)


@contextmanager
def _allowing(count: int | None, spare: Semaphore | None) -> Iterator[None]:
    count_token, spare_token = _threads.set(count), _spare.set(spare)
    try:
        yield
    finally:
        _threads.reset(count_token)
        _spare.reset(spare_token)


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
