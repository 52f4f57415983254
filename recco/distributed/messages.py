"""Values on their way from one shard to another, and the box in which they wait."""

import io
import pickle
import threading
from collections import defaultdict, deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

CACHE_LINE = 64


class ShardLost(Exception):
    """A machine has gone, so every shard must start again from the last checkpoint."""


class Stopped(Exception):
    """The run was ended from outside this shard, which is not to blame."""


class Message(NamedTuple):
    """A pickled value. Its arrays lie beside the pickle, so that packing does not copy them."""

    pickled: bytes
    buffers: list[Bytes]

    @classmethod
    def pack(cls, value: object) -> "Message":
        stream = io.BytesIO()
        buffers: list[pickle.PickleBuffer] = []
        _Packer(stream, protocol=5, buffer_callback=buffers.append).dump(value)
        return cls(stream.getvalue(), [np.frombuffer(b.raw(), np.uint8) for b in buffers])

    def unpack(self) -> Any:
        return pickle.loads(self.pickled, buffers=self.buffers)

    @property
    def n_bytes(self) -> int:
        return len(self.pickled) + sum(map(len, self.buffers))


class Mailbox:
    """The messages for the shards of one process. Any thread may use it."""

    def __init__(self) -> None:
        self._queues: defaultdict[tuple[int, int], deque[Message]] = defaultdict(deque)
        self._changed = threading.Condition()
        self._is_closed = False

    def send(self, sender: int, receiver: int, message: Message) -> None:
        """Keep a copy: the sender may change its arrays, and a socket's are not aligned."""
        copy = Message(message.pickled, [aligned_copy(buffer) for buffer in message.buffers])
        with self._changed:
            self.check_open()
            self._queues[sender, receiver].append(copy)
            self._changed.notify_all()

    def receive(self, sender: int, receiver: int) -> Message:
        with self._changed:
            queue = self._queues[sender, receiver]
            self._changed.wait_for(lambda: queue or self._is_closed)
            self.check_open()
            return queue.popleft()

    def check_open(self) -> None:
        if self._is_closed:
            raise Stopped

    def close(self) -> None:
        """Raise `Stopped` in every shard that waits here, now or later."""
        with self._changed:
            self._is_closed = True
            self._queues.clear()
            self._changed.notify_all()


def aligned_empty(n_bytes: int, phase: int = 0) -> Bytes:
    """Memory that starts `phase` bytes into a cache line."""
    memory = np.empty(n_bytes + CACHE_LINE, np.uint8)
    first = (phase - memory.ctypes.data) % CACHE_LINE
    return memory[first : first + n_bytes]


def aligned_copy(data: Bytes | bytes, phase: int = 0) -> Bytes:
    copy = aligned_empty(len(data), phase)
    copy[:] = np.frombuffer(data, np.uint8)
    return copy


class _Packer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # Pickle would pass on the read-only flag, and numba compile each kernel again for it.
        if type(value) is np.ndarray and not value.flags.writeable:
            return value.copy().__reduce_ex__(5)
        return NotImplemented
