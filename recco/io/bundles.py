"""Arrays and JSON in one file: an `.npz` archive without pickle, sealed with a checksum.

The archive's comment, which ends the file, is the SHA-256 of all the bytes before it.
"""

import hashlib
import io
import json
import shutil
import zipfile
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any, NamedTuple

from numpy.lib import format as npy
from numpy.typing import NDArray

from recco.errors import ReccoError
from recco.formats.paths import PathLike
from recco.formats.sources import Source, any_error_is_damage, open_source, open_zip
from recco.io.arrays import read_npz
from recco.io.output import atomic_path

METADATA = "recco.json"

_SEAL_BYTES = 64
_NAME_OFFSET = 30  # of the first member's name, in any zip file


File = PathLike | IO[bytes]


class Bundle(NamedTuple):
    metadata: Any
    arrays: dict[str, NDArray[Any]]
    """Plain numbers. All else is for the caller to check."""
    seal: str


def write_bundle(path: PathLike, metadata: Any, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write atomically. The same contents always give the same bytes."""
    with atomic_path(path) as temporary, temporary.open("wb") as stream:
        dump_bundle(stream, metadata, arrays)


def read_bundle(
    path: PathLike, noun: str, command: str = "recco fit"
) -> tuple[Any, dict[str, NDArray[Any]]]:
    """Read (metadata, arrays). `noun` is what the file should be, and `command` makes one."""
    return load_bundle(path, noun, command)[:2]


def dump_bundle(stream: IO[bytes], metadata: Any, arrays: Mapping[str, NDArray[Any]]) -> str:
    """Write to any binary stream, which need not seek, and return the seal."""
    if isinstance(stream, io.TextIOBase) or not hasattr(stream, "write"):
        raise ReccoError("Give a path, or a file that is open for writing bytes (mode 'wb').")
    with io.BytesIO() as buffer:
        with zipfile.ZipFile(buffer, "w", compresslevel=1) as archive:
            archive.comment = bytes(_SEAL_BYTES)
            archive.compression = zipfile.ZIP_DEFLATED
            with archive.open(METADATA, "w") as member:
                member.write(json.dumps(metadata, separators=(",", ":")).encode())
            for name, array in arrays.items():
                # Fitted floats barely shrink, and would only be slower to load.
                is_float = array.dtype.kind == "f"
                archive.compression = zipfile.ZIP_STORED if is_float else zipfile.ZIP_DEFLATED
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    npy.write_array(member, array, allow_pickle=False)
        buffer.write(seal := _seal(buffer, buffer.tell()))
        buffer.seek(0)
        shutil.copyfileobj(buffer, stream)
    return seal.decode()


def load_bundle(file: File, noun: str, command: str = "recco fit") -> Bundle:
    """Read a path, or the rest of a binary stream."""
    with _source(file) as source:
        seal = _check_seal(source, noun, command)
        with any_error_is_damage(source.name), open_zip(source) as archive:
            metadata, arrays = json.loads(archive.read(METADATA)), read_npz(archive, source.name)
            for name, array in arrays.items():
                dtype = array.dtype
                if dtype.kind not in "biuf" or dtype.itemsize > 8 or not dtype.isnative:
                    raise TypeError(f"{name} holds {dtype}")
    return Bundle(metadata, arrays, seal)


def _source(file: Any) -> AbstractContextManager[Source]:
    if not hasattr(file, "read"):
        return open_source(file, METADATA)
    if isinstance(file, io.TextIOBase):
        raise ReccoError("Give a path, or a file that is open for reading bytes (mode 'rb').")
    return nullcontext(Source(str(getattr(file, "name", "The file")), io.BytesIO(file.read())))


def _check_seal(source: Source, noun: str, command: str) -> str:
    if source.head(_NAME_OFFSET + len(METADATA))[_NAME_OFFSET:] != METADATA.encode():
        raise ReccoError(f"{source.name} is not a {noun}. Make one with `{command}`.")
    if (seal := _seal(source.stream, source.size())) != source.stream.read():
        raise ReccoError(
            f"{source.name} is cut short or has been altered: its checksum does not match. "
            f"Copy it again, or make it again with `{command}`."
        )
    return seal.decode()


def _seal(stream: IO[bytes], size: int) -> bytes:
    """The checksum of a file of `size` bytes. Leaves the stream where the seal belongs."""
    digest, remaining = hashlib.sha256(), size - _SEAL_BYTES
    stream.seek(0)
    while remaining > 0 and (piece := stream.read(min(remaining, 1 << 20))):
        digest.update(piece)
        remaining -= len(piece)
    return digest.hexdigest().encode()
