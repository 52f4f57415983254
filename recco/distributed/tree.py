"""One program on every shard. Values are combined up a binomial tree, and results come down it.

Nothing here knows how a message travels: `spmd` sends them between Dask's workers, and
`run_on_threads` between the threads of one process.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any, NamedTuple, Protocol

from recco.compute.communicator import Communicator, Result, Value, added
from recco.compute.threads import single_threaded_blas, thread_count, use_threads
from recco.distributed import checkpoints
from recco.distributed.checkpoints import Keeper, Stamp, Vault, last_whole
from recco.distributed.messages import Mailbox, Message, ShardLost, Stopped
from recco.errors import warn

Program = Callable[[Any, Communicator], Result]


class Links(Protocol):
    """Messages from one shard to another arrive in order."""

    def send(self, sender: int, receiver: int, message: Message) -> None:
        """Return once the sender is free to change the message's arrays."""

    def receive(self, sender: int, receiver: int) -> Message: ...


class Storage(NamedTuple):
    """Where a shard's checkpoints go, and where the one to resume from lies."""

    keepers: Sequence[Keeper] = ()
    attempt: int = 0
    resume: tuple[Stamp, Keeper] | None = None
    spacing: float = 0
    """After a checkpoint, those that are offered are skipped for this many times its length."""


class TreeCommunicator(Communicator):
    """A shard's parent has its index without the lowest set bit.

    So each subtree is a run of consecutive shards, and values are combined in their order.
    """

    def __init__(self, index: int, n_shards: int, links: Links, storage: Storage) -> None:
        self.index, self.n_shards = index, n_shards
        self._n_calls = 0
        self._links, self._storage = links, storage
        span = index & -index or n_shards
        self._parent = index - span
        strides = (1 << level for level in range((span - 1).bit_length()))
        self._children = [index + stride for stride in strides if index + stride < n_shards]
        self._in_use = threading.Lock()
        self._kept = storage.resume[0] if storage.resume else None
        self._next_checkpoint, self._restored_at = 0.0, -1

    def run(self, program: Program[Result], value: Any, n_threads: int) -> Result:
        """Start and end together with the other shards."""
        # The limit on BLAS is the process's, so no shard may set or lift it while another works.
        with use_threads(n_threads), single_threaded_blas():
            self._meet("the start", 0, int, added)
            result = program(value, self)
            self._meet("the end", 0, int, added)
        return result

    def reduce(
        self,
        value: Value,
        finish: Callable[[Value], Result],
        combine: Callable[[Value, Value], Value] = added,
    ) -> Result:
        return self._meet(f"reduce({_name(finish)}, {_name(combine)})", value, finish, combine)

    def checkpoint(self, state: object) -> None:
        keepers = self._storage.keepers
        # A state that was only just restored would pass for progress, and is kept already.
        is_new = self._n_calls != self._restored_at
        is_due = bool(keepers) and is_new and time.monotonic() >= self._next_checkpoint
        if not self._meet("a checkpoint", is_due, bool, lambda first, _: first):
            return
        stamp, start = (self._storage.attempt, self._n_calls), time.monotonic()
        try:
            checkpoints.save(state, self, stamp, keepers)
            trouble = ""
        except OSError as error:
            trouble = str(error)
        if trouble := self._meet("the end of a checkpoint", trouble, str, max):
            self._next_checkpoint = float("inf")
            if self.index == 0:
                warn(
                    f"A worker could not write a checkpoint ({trouble}), so the fit goes on "
                    "without. Give the workers a --local-directory with more room."
                )
        else:
            self._kept, end = stamp, time.monotonic()
            self._next_checkpoint = end + self._storage.spacing * (end - start)
        for keeper in keepers:
            keeper.keep_only(self.index, self._kept)

    def restored(self) -> Any:
        if self._storage.resume is None:
            return None
        self._restored_at = self._n_calls
        return checkpoints.load(self, *self._storage.resume, self._storage.keepers)

    def _meet(
        self,
        call: str,
        value: Value,
        finish: Callable[[Value], Result],
        combine: Callable[[Value, Value], Value],
    ) -> Result:
        if not self._in_use.acquire(blocking=False):
            raise RuntimeError(f"Shard {self.index} began {call} while in another call.")
        try:
            self._n_calls += 1
            for child in self._children:
                their_call, theirs = self._links.receive(child, self.index).unpack()
                if their_call != call:
                    raise RuntimeError(
                        f"The shards are out of step at call {self._n_calls}: shard {self.index} "
                        f"is at {call}, and shard {child} at {their_call}."
                    )
                value = combine(value, theirs)
                del theirs
            if self.index == 0:
                result = finish(value)
                if self._children:
                    self._send(self._children, Message.pack(result))
                return result
            self._send([self._parent], Message.pack((call, value)))
            del value
            message = self._links.receive(self._parent, self.index)
            self._send(self._children, message)
            return message.unpack()
        finally:
            self._in_use.release()

    def _send(self, receivers: list[int], message: Message) -> None:
        for receiver in reversed(receivers):  # the deepest subtree first
            self._links.send(self.index, receiver, message)


def run_on_threads(
    program: Program[Result], values: Sequence[Any], *, resume: bool = False
) -> list[Result]:
    """Call `program(value, communicator)` for all the values at once, each on its own thread.

    Parameters
    ----------
    program : callable
        An error in one shard ends them all, and is raised here.
    values : sequence
        One for each shard.
    resume : bool, default=False
        Keep checkpoints as on a cluster. A shard that raises `ShardLost` then acts out the loss of
        its machine: what it kept is dropped, and all start again.

    Examples
    --------
    >>> run_on_threads(lambda value, shards: shards.sum(value), [1, 2, 3])
    [6, 6, 6]
    """
    with ExitStack() as stack:
        vaults = [stack.enter_context(closing(Vault())) for _ in values if resume]
        attempt = 0
        while True:
            storages = _storages(vaults, attempt) or [Storage()] * len(values)
            results, errors = _attempt(program, values, storages)
            if not errors:
                return results
            for index, error in errors.items():
                if not (resume and isinstance(error, ShardLost)):
                    raise error
                vaults[index] = stack.enter_context(closing(Vault()))
            attempt += 1


def _storages(vaults: list[Vault], attempt: int) -> list[Storage]:
    holders = {held: vault for vault in vaults for held in vault.holdings()}
    stamp = last_whole(list(holders), len(vaults))
    return [
        Storage([vault, vaults[n - 1]], attempt, (stamp, holders[n, stamp]) if stamp else None)
        for n, vault in enumerate(vaults)
    ]


def _attempt(
    program: Program[Result], values: Sequence[Any], storages: list[Storage]
) -> tuple[list[Result], dict[int, BaseException]]:
    mailbox, n_shards = Mailbox(), len(values)
    n_threads = max(thread_count() // n_shards, 1)
    results: list[Any] = [None] * n_shards
    errors: dict[int, BaseException] = {}

    def run(index: int) -> None:
        try:
            shards = TreeCommunicator(index, n_shards, mailbox, storages[index])
            results[index] = shards.run(program, values[index], n_threads)
        except Stopped:
            pass
        except BaseException as error:
            errors[index] = error
            mailbox.close()

    # The outer `use_threads` puts back the limits that the shards lift in no fixed order.
    with use_threads(thread_count()), ThreadPoolExecutor(n_shards, "recco-shard") as pool:
        for index in range(1, n_shards):
            pool.submit(run, index)
        run(0)  # here, where the caller listens for progress and Ctrl-C arrives
    return results, dict(sorted(errors.items()))


def _name(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", type(function).__name__))
