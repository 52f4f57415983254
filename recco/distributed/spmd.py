"""One program on every shard of a Dask cluster: placing it, following it, starting it again.

The shards talk from worker to worker, through `station`. The client hears only of their progress.
"""

import pickle
import queue
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import distributed
from dask.delayed import delayed
from distributed.comm.core import CommClosedError
from distributed.protocol.pickle import dumps

from recco import progress
from recco.compute.communicator import Communicator
from recco.distributed import station, tasks
from recco.distributed.checkpoints import Stamp, last_whole
from recco.distributed.messages import ShardLost
from recco.distributed.station import Event, Plan
from recco.distributed.tasks import OutOfMemoryError, Task, fetch, keep, later
from recco.distributed.tree import Program, run_on_threads

FRUITLESS_LOSSES = 3
"""Losses in a row, with no checkpoint between them, after which a run is given up."""
SPARE_LOSSES = 10
"""It is also given up after this many more losses than it has shards."""
RESTART_SECONDS = 60
"""How long a nanny is given to replace its worker, before the others take on its shards."""
FAREWELL_SECONDS = 5
"""How long the client waits for workers to clean up. Later they do so without being told."""


@dataclass
class Traffic:
    """The bytes that shards sent one another. Only the attempt that succeeded is counted."""

    messages: int = 0
    checkpoints: int = 0
    steps: list[int] = field(default_factory=list)
    """Messages to and from the first shard so far, at each step of its progress."""
    n_losses: int = 0


_traffic: ContextVar[list[Traffic] | None] = ContextVar("traffic", default=None)


@contextmanager
def counting_traffic() -> Iterator[list[Traffic]]:
    """Yield a list that gains an entry for each enclosed `run_on_shards` on a cluster."""
    runs: list[Traffic] = []
    token = _traffic.set(runs)
    try:
        yield runs
    finally:
        _traffic.reset(token)


def run_on_shards(
    program: Program[Any], shards: Sequence[Task], collect: Callable[[list[Task]], Any] = fetch
) -> Any:
    """Call `program(value, communicator)` for all the shards at once, where their values lie.

    If a worker is lost, Dask remakes its shards and every program starts again, to find its last
    checkpoint in `communicator.restored()`. Without a client they run on threads of this process.

    Parameters
    ----------
    program : callable
        Each shard gets a fresh copy of it at each start. It must leave the value unchanged. The
        first shard's progress and warnings reach the caller, and so does any shard's error.
    shards : sequence of dask.delayed
    collect : callable, default=fetch
        Takes the results, as tasks on the workers, and what it returns is returned. A result cannot
        be remade alone, so this must finish with them. It is called again after a loss.

    Examples
    --------
    >>> run_on_shards(lambda value, shards: shards.sum(value), [delayed(1), delayed(2)])
    [3, 3]
    """
    pickled, shards = dumps(program), keep(shards)
    if distributed.futures_of(shards):
        with closing(_Run(pickled, shards)) as run:
            return run.until_done(collect)

    def own_copy(value: Any, communicator: Communicator) -> Any:
        return pickle.loads(pickled)(value, communicator)

    return collect([_constant(result) for result in run_on_threads(own_copy, fetch(shards))])


def place(holders: Sequence[Sequence[str]], workers: Sequence[str]) -> list[str]:
    """A worker for each shard: one of its `holders`, as far as an even spread allows."""
    fewest, n_fuller = divmod(len(holders), len(workers))
    loads: Counter[str] = Counter()
    homes: dict[int, str] = {}

    def has_room(worker: str) -> bool:
        is_extra_left = sum(load > fewest for load in loads.values()) < n_fuller
        return worker in workers and loads[worker] < fewest + is_extra_left

    for choices in (holders, [workers] * len(holders)):
        for shard, candidates in enumerate(choices):
            if shard not in homes and (free := list(filter(has_room, candidates))):
                homes[shard] = min(free, key=loads.__getitem__)
                loads[homes[shard]] += 1
    return [homes[shard] for shard in range(len(holders))]


def spares(homes: Sequence[str], workers: Sequence[str]) -> list[str]:
    """The worker half way round from each home. Addresses sort by host, so it is on another."""
    ring = sorted(workers)
    if len(ring) == 1:  # a worker's checkpoints go with it, even if a nanny starts another
        return []
    return [ring[ring.index(home) - len(ring) // 2] for home in homes]


class _Run:
    def __init__(self, pickled_program: bytes, shards: list[Task]) -> None:
        self._shards = shards
        [self._program] = distributed.futures_of(keep([_constant(pickled_program)]))
        self._client, self._name = self._program.client, self._program.key
        self._shunned: set[str] = set()
        self._warnings: dict[tuple[str, bytes], None] = {}
        self._events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._client.subscribe_topic(self._name, self._events.put)

    def until_done(self, collect: Callable[[list[Task]], Any]) -> Any:
        stamps: Counter[Stamp | None] = Counter()
        for attempt in range(len(self._shards) + SPARE_LOSSES):
            before = tasks.workers(self._client)
            with suppress(ShardLost):
                plan = self._plan(attempt)
                stamps[plan.stamp] += 1
                if stamps[plan.stamp] > FRUITLESS_LOSSES:
                    break
                return self._attempt(plan, collect)
            self._prepare(attempt + 1)  # at once, as the shards that wait hold much memory
            self._await_replacements(before)
        raise OutOfMemoryError

    def close(self) -> None:
        if self._client.status == "running":
            self._client.unsubscribe_topic(self._name)
            with suppress(OSError):  # which takes in TimeoutError
                self._client.run(
                    station.end, self._name, on_error="ignore", callback_timeout=FAREWELL_SECONDS
                )
        self._program.release()
        for message, category in self._warnings:
            warnings.warn(message, pickle.loads(category), stacklevel=1)

    def _prepare(self, attempt: int) -> dict[str, list[tuple[int, Stamp]]]:
        """The checkpoints that each worker holds."""
        answers = self._client.run(station.prepare, self._name, attempt, on_error="return")
        present = tasks.workers(self._client)
        for address, answer in answers.items():
            if address in present and not isinstance(answer, list | CommClosedError):
                raise answer
        return {at: held for at, held in answers.items() if isinstance(held, list)}

    def _plan(self, attempt: int) -> Plan:
        inputs = distributed.futures_of(self._shards)
        tasks.wait([*inputs, self._program])
        if not (holdings := self._prepare(attempt)):
            raise ShardLost
        if not (usable := sorted(holdings.keys() - self._shunned)):
            raise OutOfMemoryError
        who_has = self._client.who_has(inputs)
        homes = place([who_has.get(shard.key, ()) for shard in self._shards], usable)
        holders = {held: at for at in holdings for held in holdings[at]}
        stamp = last_whole(list(holders), len(homes))
        sources = [
            home if (n, stamp) in holdings[home] else holders[n, stamp]
            for n, home in enumerate(homes)
            if stamp
        ]
        return Plan(self._name, attempt, homes, spares(homes, usable), stamp, sources)

    def _attempt(self, plan: Plan, collect: Callable[[list[Task]], Any]) -> Any:
        futures = [
            self._client.submit(
                partial(station.run_shard, plan, index),
                self._program,
                *distributed.futures_of(self._shards[index]),
                key=f"run_shard-{self._name}-{plan.attempt}-{index}",
                workers=[home],
            )
            for index, home in enumerate(plan.homes)
        ]
        relay = _Relay(len(futures), self._warnings)
        try:
            with tasks.watching(futures, plan.homes, relay.is_busy), closing(relay):
                while not relay.is_done():
                    self._follow(plan, futures, relay)
                relay.close()
                result = collect([delayed(future) for future in futures])
        except tasks.StalledError:
            present = tasks.workers(self._client)
            self._shunned |= {at for at in present if present[at]["status"] == "paused"}
            raise ShardLost from None
        except MemoryError:
            raise OutOfMemoryError from None
        finally:
            if self._client.status == "running":
                self._client.cancel(futures)
        if (runs := _traffic.get()) is not None:
            runs.append(relay.traffic)
            relay.traffic.n_losses = plan.attempt
        return result

    def _follow(self, plan: Plan, futures: list[Any], relay: "_Relay") -> None:
        with suppress(queue.Empty):
            _, fields = self._events.get(timeout=tasks.WATCH_SECONDS)
            if (event := Event(*fields)).attempt == plan.attempt:
                relay.take(event)
        for future in futures:
            if future.status == "cancelled":
                raise CancelledError
            if future.status == "error":
                future.result()

    def _await_replacements(self, before: dict[str, Any]) -> None:
        deadline = time.monotonic() + RESTART_SECONDS
        nannies = {worker["nanny"] for worker in before.values()} - {None}
        while time.monotonic() < deadline:
            time.sleep(tasks.WATCH_SECONDS)  # a shard may know of a loss before the scheduler does
            if nannies <= {worker["nanny"] for worker in tasks.workers(self._client).values()}:
                return


class _Relay:
    """Acts on the events of one attempt, in the caller's thread."""

    def __init__(self, n_shards: int, warned: dict[tuple[str, bytes], None]) -> None:
        self.traffic = Traffic()
        self._n_shards, self._warned = n_shards, warned
        self._counts: Counter[str] = Counter()
        self._open: dict[int, tuple[ExitStack, progress.Advance]] = {}

    def is_done(self) -> bool:
        return self._counts["end"] == self._n_shards

    def is_busy(self) -> bool:
        return self._counts["start"] == self._n_shards and not self.is_done()

    def take(self, event: Event) -> None:
        self._counts[event.kind] += 1
        match event.kind, event.details:
            case "lost", _:
                raise ShardLost
            case "open", (number, description, total):
                stack = ExitStack()
                self._open[number] = stack, stack.enter_context(progress.task(description, total))
            case "step", (number, n_bytes):
                self._open[number][1]()
                self.traffic.steps.append(n_bytes)
            case "close", (number,):
                self._open.pop(number)[0].close()
            case "warning", (message, category):
                self._warned[message, category] = None
            case "end", (messages, checkpoints):
                self.traffic.messages += messages
                self.traffic.checkpoints += checkpoints

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1][0].close()


def _constant(value: Any) -> Task:
    """Dask would search a value that it was given, and hash it."""
    return later(lambda: value)
