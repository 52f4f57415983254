"""From a file's name to its bytes: standard input, and compressed files."""

import bz2
import errno
import gzip
import lzma
import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from recco import limits
from recco.errors import ReccoError
from recco.formats.paths import PathLike as PathLike
from recco.formats.paths import as_name, open_file

IN_MEMORY = 1 << 26
"""Bytes of a pipe or an unpacked file that are held in memory; more go to a temporary file."""

_COMPRESSIONS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (b"\x1f\x8b", gzip.open),
    "bzip2": (b"BZh[1-9]1AY&SY", bz2.open),
    "xz": (b"\xfd7zXZ\x00", lzma.open),
    "zstd": (b"\\(\xb5/\xfd", lambda stream: pa.CompressedInputStream(stream, "zstd")),
}
_NOT_DATA = re.compile(r"(?i)(.*/)?(__MACOSX/.*|[._][^/]*|(readme|licen[cs]e)[^/]*|)")
_PARTS_OF_ONE_FILE = re.compile(r"\[Content_Types\]\.xml|mimetype|recco\.json|.*\.npy")


@dataclass(frozen=True)
class Source:
    """An open file, unpacked and able to seek."""

    name: str
    stream: IO[bytes]
    compression: str | None = None

    def head(self, n_bytes: int = 16) -> bytes:
        """The first bytes, by which formats are told apart: file names are not to be trusted."""
        self.stream.seek(0)
        head = self.stream.read(n_bytes)
        self.stream.seek(0)
        return head

    def size(self) -> int:
        size = self.stream.seek(0, os.SEEK_END)
        self.stream.seek(0)
        return size


@contextmanager
def open_source(path: PathLike, member: str | None = None) -> Iterator[Source]:
    """Open a file, or standard input for `-`. `member` picks among the files of a zip archive."""
    is_dash = (name := as_name(path)) == "-"
    name = "standard input" if is_dash else name
    with ExitStack() as stack:
        stream = sys.stdin.buffer if is_dash else stack.enter_context(open_file(name))
        with any_error_is_damage(name):
            if is_dash or not stream.seekable():
                stream = _copied(stream, stack, name)
            source = _unpacked(Source(name, stream), member, stack)
        yield source


@contextmanager
def any_error_is_damage(name: str) -> Iterator[None]:
    """For the readers of binary formats, which raise errors of every type on damaged input."""
    try:
        yield
    except ReccoError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError) and not re.search("size [0-9]{13}", str(error)):
            raise  # only a damaged length asks for terabytes
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise ReccoError(
                f"There is no room to unpack {name}. Point TMPDIR elsewhere."
            ) from None
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise ReccoError(
            f"{name} is damaged or cut short ({cause}). Copy or save it again."
        ) from None


def open_zip(source: Source) -> zipfile.ZipFile:
    """Open an archive whose members may all be read: zipfile holds each to its declared size."""
    size = source.size()
    with any_error_is_damage(source.name):
        archive = zipfile.ZipFile(source.stream)
    if any(entry.flag_bits & 1 for entry in archive.infolist()):
        raise ReccoError(f"{source.name} needs a password. Unpack it first.")
    limits.check_expansion(source.name, size, sum(entry.file_size for entry in archive.infolist()))
    return archive


def _unpacked(source: Source, member: str | None, stack: ExitStack) -> Source:
    for compression, (magic, opener) in _COMPRESSIONS.items():
        if re.match(magic, source.head()):
            packed = source.size()
            unpacked = _copied(opener(source.stream), stack, source.name, packed)
            return Source(source.name, unpacked, compression)
    if not source.head().startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return source
    archive = stack.enter_context(open_zip(source))
    if any(map(_PARTS_OF_ONE_FILE.fullmatch, archive.namelist())):
        return source  # a workbook, NumPy's arrays, or a model
    names = [name for name in archive.namelist() if not _NOT_DATA.fullmatch(name)]
    wanted = [name for name in names if member and re.fullmatch(member, PurePosixPath(name).name)]
    if len(chosen := wanted or names) != 1:
        raise ReccoError(
            f"{source.name} holds {len(names):,} files ({', '.join(names[:8])}). "
            "Unpack it, and name the one to read."
        )
    name = f"{source.name}/{chosen[0]}"
    return Source(name, _copied(archive.open(chosen[0]), stack, name), "zip")


def _copied(stream: IO[bytes], stack: ExitStack, name: str, packed: int | None = None) -> IO[bytes]:
    """A copy that can seek. It also finds damage, and a bomb, before anything is parsed."""
    copy = stack.enter_context(tempfile.SpooledTemporaryFile(IN_MEMORY))  # noqa: SIM115
    while block := stream.read(1 << 20):
        copy.write(block)
        if packed is not None:
            limits.check_expansion(name, packed, copy.tell())
    return copy
