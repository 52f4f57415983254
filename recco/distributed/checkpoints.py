"""A shard's state, kept on the disks of two machines.

Arrays are cut into blocks that are named by their digests. So a block that has not changed since
the last checkpoint is neither written nor sent, and no array is ever copied whole.
"""

import hashlib
import io
import pickle
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from recco.compute.communicator import Communicator
from recco.distributed.messages import CACHE_LINE, Bytes, aligned_copy, aligned_empty

BLOCK_BYTES = 1 << 22
"""Large enough to hide the cost of a call to another worker, and small enough to stay in cache."""
SMALL_BYTES = 1 << 16
"""Smaller arrays stay in the pickle, as they are not worth such a call."""

Stamp = tuple[int, int]
"""Names a checkpoint: the attempt at the run, and how many calls the shards had made in it."""


class Region(NamedTuple):
    """A stretch of memory."""

    n_bytes: int
    phase: int
    """Where in a cache line it starts. The kernels' arrays are aligned for speed."""
    digests: list[bytes]


Manifest = list[Region]
"""The memory behind a state's large arrays, and last the pickle that refers to them."""


class Keeper(Protocol):
    """A `Vault`, on this machine or another."""

    def lacking(self, shard: int, digests: list[bytes]) -> list[bytes]: ...
    def put(self, shard: int, digest: bytes, block: Bytes) -> None: ...
    def get(self, shard: int, digest: bytes) -> Bytes: ...
    def seal(self, shard: int, stamp: Stamp, manifest: Manifest) -> None: ...
    def manifest(self, shard: int, stamp: Stamp) -> Manifest: ...
    def keep_only(self, shard: int, stamp: Stamp | None) -> None: ...


class Vault:
    """The checkpoints that one process keeps.

    They hold ratings. So they lie in a file without a name, which only its owner can read, and
    which the system removes however the process ends. Each block has a slot of `BLOCK_BYTES` in it.
    """

    def __init__(self, folder: str | None = None) -> None:
        # A buffer would keep what a full disk refused, and fail again at every later read.
        self._file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        self._slots: dict[tuple[int, bytes], tuple[int, int]] = {}
        self._free: list[int] = []
        self._manifests: dict[tuple[int, Stamp], Manifest] = {}
        self._lock = threading.Lock()

    def lacking(self, shard: int, digests: list[bytes]) -> list[bytes]:
        return [digest for digest in digests if (shard, digest) not in self._slots]

    def put(self, shard: int, digest: bytes, block: Bytes) -> None:
        with self._lock:
            if (shard, digest) in self._slots:
                return
            if not self._free:
                self._free.append(len(self._slots))
            self._file.seek(self._free[-1] * BLOCK_BYTES)
            n_written = 0
            while n_written < len(block):  # a write stops short before it fails
                n_written += self._file.write(block[n_written:].data)
            self._slots[shard, digest] = self._free.pop(), len(block)

    def get(self, shard: int, digest: bytes) -> Bytes:
        with self._lock:
            slot, n_bytes = self._slots[shard, digest]
            self._file.seek(slot * BLOCK_BYTES)
            return np.frombuffer(self._file.read(n_bytes), np.uint8)

    def seal(self, shard: int, stamp: Stamp, manifest: Manifest) -> None:
        """Note that every block of a checkpoint is here."""
        with self._lock:
            self._manifests[shard, stamp] = manifest

    def manifest(self, shard: int, stamp: Stamp) -> Manifest:
        return self._manifests[shard, stamp]

    def keep_only(self, shard: int, stamp: Stamp | None) -> None:
        with self._lock:
            for key in [key for key in self._manifests if key[0] == shard and key[1] != stamp]:
                del self._manifests[key]
            manifest = self._manifests.get((shard, stamp), []) if stamp else []
            needed = set(_digests(manifest))
            for block in [key for key in self._slots if key[0] == shard and key[1] not in needed]:
                self._free.append(self._slots.pop(block)[0])

    def holdings(self) -> list[tuple[int, Stamp]]:
        with self._lock:
            return list(self._manifests)

    def close(self) -> None:
        with self._lock:
            self._manifests.clear()
            self._file.close()


def last_whole(holdings: Sequence[tuple[int, Stamp]], n_shards: int) -> Stamp | None:
    """The latest checkpoint of which every shard's part is among the `holdings` of some vaults."""
    held = set(holdings)
    stamps = {stamp for _, stamp in held}
    return max((s for s in stamps if all((n, s) in held for n in range(n_shards))), default=None)


def save(state: object, shards: Communicator, stamp: Stamp, keepers: Sequence[Keeper]) -> None:
    stream = io.BytesIO()
    pickler = _StatePickler(stream, shards)
    pickler.dump(state)
    memories = [*pickler.memories, np.frombuffer(stream.getbuffer(), np.uint8)]
    manifest = [
        Region(len(memory), _phase(memory), [hashlib.sha256(b.data).digest() for b in _cut(memory)])
        for memory in memories
    ]
    _deposit(memories, manifest, shards.index, stamp, keepers)


def load(shards: Communicator, stamp: Stamp, source: Keeper, keepers: Sequence[Keeper]) -> Any:
    """The state that `source` holds. The `keepers` get it too, in case another machine goes."""
    manifest = source.manifest(shards.index, stamp)
    memories = [aligned_empty(region.n_bytes, region.phase) for region in manifest]
    for digest, block in _blocks(memories, manifest):
        block[:] = source.get(shards.index, digest)
    with suppress(OSError):  # a full disk need not end the run, and the next checkpoint warns of it
        _deposit(memories, manifest, shards.index, stamp, keepers)
    return _StateUnpickler(memories, shards).load()


def _deposit(
    memories: list[Bytes], manifest: Manifest, shard: int, stamp: Stamp, keepers: Sequence[Keeper]
) -> None:
    blocks = dict(_blocks(memories, manifest))
    for keeper in keepers:
        for digest in keeper.lacking(shard, list(blocks)):
            keeper.put(shard, digest, blocks[digest])
        keeper.seal(shard, stamp, manifest)


def _cut(memory: Bytes) -> list[Bytes]:
    return [memory[first : first + BLOCK_BYTES] for first in range(0, len(memory), BLOCK_BYTES)]


def _digests(manifest: Manifest) -> list[bytes]:
    return [digest for region in manifest for digest in region.digests]


def _blocks(memories: list[Bytes], manifest: Manifest) -> Iterator[tuple[bytes, Bytes]]:
    return zip(_digests(manifest), (b for memory in memories for b in _cut(memory)), strict=True)


def _phase(array: NDArray[Any]) -> int:
    return array.ctypes.data % CACHE_LINE


class _Memory(NamedTuple):
    """The bytes that one array owns, and others may view."""

    data: Bytes
    number: int | None
    """Among the large ones."""


class _StatePickler(pickle.Pickler):
    """Pickles an array as a view of its owner's memory, so that views still share it afterwards."""

    def __init__(self, stream: io.BytesIO, shards: Communicator) -> None:
        super().__init__(stream, protocol=5)
        self.memories: list[Bytes] = []
        self._shards = shards
        self._by_owner: dict[int, _Memory] = {}

    def persistent_id(self, value: Any) -> str | int | None:
        if value is self._shards:
            return "shards"
        return value.number if type(value) is _Memory else None

    def reducer_override(self, value: Any) -> Any:
        if type(value) is _Memory:
            return aligned_copy, (value.data.tobytes(), _phase(value.data))
        if type(value) is not np.ndarray or value.dtype.hasobject:
            return NotImplemented
        owner = value
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if not (value.size and owner.flags.forc):
            value = owner = value.copy()
        memory = self._memory_of(owner)
        offset = value.ctypes.data - owner.ctypes.data
        return np.ndarray, (value.shape, value.dtype, memory, offset, value.strides)

    def _memory_of(self, owner: NDArray[Any]) -> _Memory:
        if id(owner) not in self._by_owner:  # `data` keeps the owner alive, and so its id unique
            data = np.asarray(owner).ravel("K").view(np.uint8)
            is_large = len(data) > SMALL_BYTES
            self._by_owner[id(owner)] = _Memory(data, len(self.memories) if is_large else None)
            if is_large:
                self.memories.append(data)
        return self._by_owner[id(owner)]


class _StateUnpickler(pickle.Unpickler):
    def __init__(self, memories: list[Bytes], shards: Communicator) -> None:
        super().__init__(io.BytesIO(memories[-1].data))
        self._memories, self._shards = memories, shards

    def persistent_load(self, name: Any) -> Any:
        return self._shards if name == "shards" else self._memories[name]
