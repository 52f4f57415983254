"""The worker's side of `spmd`: its mailbox, its vault, and the shards that run on it.

Workers call each other through one more handler on their own servers, as Dask's shuffle does, so
the cluster's TLS settings apply. Actors would not do: they are tasks, which a paused worker does
not start, and a call to a dead one cannot be cancelled.
"""

import asyncio
import gc
import itertools
import pickle
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import distributed
from distributed.protocol.serialize import to_serialize

from recco.distributed.checkpoints import Keeper, Stamp, Vault
from recco.distributed.messages import Mailbox, Message, ShardLost, Stopped
from recco.distributed.tree import Storage, TreeCommunicator
from recco.errors import ReccoWarning
from recco.progress import Advance, listening

HANDLER = "recco_call"
LEASE_SECONDS = 2.0
"""How often a worker asks whether the client still wants the run."""
CHECKPOINT_SPACING = 10
"""So that checkpoints take about a tenth of a run at most."""


@dataclass(frozen=True)
class Plan:
    """One attempt at a run. Each list has a worker's address for each shard."""

    run: str
    """The key of a task that the client holds for as long as the run lasts."""
    attempt: int
    homes: list[str]
    spares: list[str]
    """Where the second copies of the checkpoints go. Empty if there is only one worker."""
    stamp: Stamp | None
    sources: list[str]
    """Where the checkpoint with that stamp lies."""


class Event(NamedTuple):
    """What a shard tells the client. It travels as a plain list."""

    attempt: int
    kind: str
    details: tuple[Any, ...]


@dataclass(frozen=True)
class _Call:
    run: str
    attempt: int
    method: str
    """`send`, or a method of `Keeper`."""
    arguments: tuple[Any, ...]


class Station:
    """What one worker holds of one run. The vault outlasts an attempt, and the mailbox does not."""

    def __init__(self, worker: Any) -> None:
        self.vault = Vault(worker.local_directory)
        self.attempt, self.mailbox = -1, Mailbox()
        self.running: set[int] = set()
        self.calls: set[Future[Any]] = set()

    def stop(self) -> None:
        self.mailbox.close()
        for call in self.calls.copy():
            call.cancel()


class _Stations:
    """An extension of a worker, which Dask closes along with it."""

    def __init__(self, worker: Any) -> None:
        self._worker = worker
        self._by_run: dict[str, Station] = {}
        self._leases: dict[str, asyncio.Task[None]] = {}
        worker.handlers[HANDLER] = self._answer

    @classmethod
    def of(cls, worker: Any) -> "_Stations":
        if HANDLER not in worker.extensions:
            worker.extensions[HANDLER] = cls(worker)
        return cast(_Stations, worker.extensions[HANDLER])

    def open(self, run: str) -> Station:
        if run not in self._by_run:
            self._by_run[run] = Station(self._worker)
            self._leases[run] = asyncio.create_task(self._close_if_abandoned(run))
        return self._by_run[run]

    def find(self, run: str, attempt: int) -> Station:
        station = self._by_run.get(run)
        if station is None or station.attempt != attempt:
            raise Stopped
        return station

    def end(self, run: str) -> None:
        if station := self._by_run.pop(run, None):
            station.stop()
            station.vault.close()
            self._leases.pop(run).cancel()

    def close(self) -> None:
        for run in list(self._by_run):
            self.end(run)

    async def _close_if_abandoned(self, run: str) -> None:
        """A client that is killed cannot say so, but the scheduler forgets its tasks."""
        while True:
            await asyncio.sleep(LEASE_SECONDS)
            with suppress(OSError):  # a worker that has lost its scheduler closes by itself
                if (await self._worker.scheduler.get_task_status(keys=[run]))[run] is None:
                    self.end(run)

    async def _answer(self, call: _Call) -> dict[str, Any]:
        try:
            station = self.find(call.run, call.attempt)
            if call.method == "send":
                station.mailbox.send(*call.arguments)
                return {"value": None}
            value = await asyncio.to_thread(getattr(station.vault, call.method), *call.arguments)
            return {"value": to_serialize(_Reply(value))}
        except (Stopped, OSError) as error:
            return {"error": to_serialize(error)}


@dataclass(frozen=True)
class _Reply:
    """Dask pickles this whole, where it would take a list or a tuple apart."""

    value: Any


async def prepare(run: str, attempt: int, dask_worker: Any) -> list[tuple[int, Stamp]]:
    """End the attempt before, make ready for this one, and return the vault's holdings."""
    station = _Stations.of(dask_worker).open(run)
    station.attempt = -1
    station.stop()
    while station.running:  # two attempts' states need not fit in memory together
        await asyncio.sleep(0.05)
    station.attempt, station.mailbox = attempt, Mailbox()
    return station.vault.holdings()


def end(run: str, dask_worker: Any) -> None:
    """Stop the run's shards at their next call, and drop its checkpoints."""
    _Stations.of(dask_worker).end(run)


def run_shard(plan: Plan, index: int, pickled_program: bytes, value: Any) -> Any:
    """The task of one shard. If the run cannot go on, it says so and returns None."""
    worker = distributed.get_worker()
    distributed.secede()  # a worker may have more shards than threads, and all must run at once
    try:
        station = _Stations.of(worker).find(plan.run, plan.attempt)
    except Stopped:  # Dask is remaking a lost result, on a new worker at the old address
        raise ShardLost from None
    try:
        return _Shard(worker, station, plan, index).run(pickled_program, value)
    except (ShardLost, Stopped):  # raised, they would fill the worker's log
        worker.log_event(plan.run, list(Event(plan.attempt, "lost", ())))
    gc.collect()
    return None


class _Shard:
    """Also the `Links` of its communicator."""

    def __init__(self, worker: Any, station: Station, plan: Plan, index: int) -> None:
        self._worker, self._plan, self._index = worker, plan, index
        self._station, self._mailbox = station, station.mailbox
        self._task_numbers = itertools.count()
        self._bytes_sent = self._bytes_received = self._checkpoint_bytes = 0

    def run(self, pickled_program: bytes, value: Any) -> Any:
        plan, index = self._plan, self._index
        storage = Storage(
            [self._keeper(at[index]) for at in (plan.homes, plan.spares) if plan.spares],
            plan.attempt,
            (plan.stamp, self._keeper(plan.sources[index])) if plan.stamp else None,
            CHECKPOINT_SPACING,
        )
        shards = TreeCommunicator(index, len(plan.homes), self, storage)
        n_threads = max(self._worker.state.nthreads // plan.homes.count(plan.homes[index]), 1)
        with ExitStack() as stack:
            self._station.running.add(index)
            stack.callback(self._station.running.discard, index)
            self._mailbox.check_open()
            if index == 0:
                stack.enter_context(listening(self._report_task))
                stack.enter_context(warnings.catch_warnings(action="always", category=ReccoWarning))
                warnings.showwarning = self._report_warning
            self._report("start")
            result = shards.run(pickle.loads(pickled_program), value, n_threads)
        self._report("end", self._bytes_sent, self._checkpoint_bytes)
        return result

    def send(self, sender: int, receiver: int, message: Message) -> None:
        if (home := self._plan.homes[receiver]) == self._worker.address:
            self._mailbox.send(sender, receiver, message)
        else:
            self._call(home, "send", sender, receiver, message)
        self._bytes_sent += message.n_bytes

    def receive(self, sender: int, receiver: int) -> Message:
        message = self._mailbox.receive(sender, receiver)
        self._bytes_received += message.n_bytes
        return message

    def _keeper(self, address: str) -> Keeper:
        return cast(Keeper, _Proxy(partial(self._ask_vault, address)))

    def _ask_vault(self, address: str, method: str, *arguments: Any) -> Any:
        self._mailbox.check_open()
        if address == self._worker.address:
            return getattr(self._station.vault, method)(*arguments)
        if method == "put":
            self._checkpoint_bytes += len(arguments[-1])
        return self._call(address, method, *arguments).value

    def _call(self, address: str, method: str, *arguments: Any) -> Any:
        call = to_serialize(_Call(self._plan.run, self._plan.attempt, method, arguments))
        asking = getattr(self._worker.rpc(address), HANDLER)(call=call)
        answer = asyncio.run_coroutine_threadsafe(asking, self._worker.loop.asyncio_loop)
        self._station.calls.add(answer)
        try:
            self._mailbox.check_open()  # after the line above, so that `stop` cannot miss the call
            reply = answer.result()
        except (OSError, CancelledError) as error:
            raise ShardLost from error
        finally:
            answer.cancel()
            self._station.calls.discard(answer)
        if not isinstance(reply, dict):  # a new worker at the old address has no such handler
            raise ShardLost
        if "error" in reply:
            raise reply["error"]
        return reply["value"]

    def _report(self, kind: str, *details: Any) -> None:
        self._worker.log_event(self._plan.run, list(Event(self._plan.attempt, kind, details)))

    @contextmanager
    def _report_task(self, description: str, total: int | None) -> Iterator[Advance]:
        number = next(self._task_numbers)

        def advance() -> None:
            self._mailbox.check_open()  # a lone shard has no other call at which to stop
            self._report("step", number, self._bytes_sent + self._bytes_received)

        self._report("open", number, description, total and int(total))
        yield advance
        self._report("close", number)

    def _report_warning(self, *fields: Any, **_: Any) -> None:
        message, category = fields[:2]
        self._report("warning", str(message), pickle.dumps(category))


class _Proxy:
    """Hands each call of a method to one function, along with the method's name."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __getattr__(self, method: str) -> Any:
        return partial(self._function, method)
