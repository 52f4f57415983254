"""From what the user names to files: patterns, folders of parts, and remote file systems."""

import glob
import io
import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple
from urllib.parse import quote, unquote

import pyarrow as pa

from recco.errors import ReccoError

PathLike = str | os.PathLike[str]

# Any number of slashes, since `Path` turns s3://b into s3:/b.
_ADDRESS = re.compile(r"(s3|gc?s|hdfs|abfss?|file|https?):[/\\]+(.*)")
_PART = re.compile(
    r"(?i)(?!readme|licen[cs]e|manifest)([^.]+|.*\.(parquet|pq|feather|arrow)|part[-_.0-9].*)"
)
_HIDDEN = re.compile(r"(?:^|[/\\])_")
_KEY = re.compile(r"([^/\\=]+)=([^/\\]*)[/\\]")


class Part(NamedTuple):
    """A file, or some row groups of a Parquet file."""

    path: str
    keys: dict[str, str]
    """The columns that the names of its folders give, such as `date=2025-01-01`."""
    groups: range | None = None


def expand(paths: PathLike | Iterable[PathLike]) -> list[Part]:
    """The files that some paths name. A path may be a pattern, or a folder of parts."""
    are_several = isinstance(paths, list | tuple | Iterator) and not hasattr(paths, "read")
    given: list[Any] = list(paths) if are_several else [paths]  # type: ignore[arg-type]
    if not (names := [as_name(path) for path in given]):
        raise ReccoError("No file was given.")
    # Part 2 comes before part 10, since a later row outranks an earlier one.
    files = [file for name in names for file in sorted(_files(name), key=_padded) or [name]]
    # Folders above all that was named, such as runs/seed=1/, say nothing of the rows.
    stems = [re.split(r"[*?]", f"{name}/")[0] for name in names]
    shared = os.path.commonprefix(stems)  # noqa: RUF071 (addresses are not paths)
    start = max(shared.rfind("/"), shared.rfind(os.sep)) + 1
    tails = (unquote(file[start:]) if is_remote(file) else file[start:] for file in files)
    tails = (tail.replace("=__HIVE_DEFAULT_PARTITION__", "=") for tail in tails)  # a blank
    keys = ({name: unquote(value) for name, value in _KEY.findall(tail)} for tail in tails)
    return list(map(Part, files, keys))


def as_name(path: object) -> str:
    if not isinstance(path, str | os.PathLike) or "\0" in (name := str(os.fspath(path))):
        raise ReccoError(f"Expected the path of a file, not this {type(path).__name__}.")
    if not (address := _ADDRESS.fullmatch(name)):
        return str(Path(os.path.expanduser(name)))  # noqa: PTH111 (unlike Path's, it never raises)
    if address[1].startswith("http"):
        raise ReccoError(f"{address[1]}://{address[2]} is a web address. Download the file first.")
    return f"{address[1]}://{'/' * (address[1] == 'file')}{address[2].replace(os.sep, '/')}"


def is_remote(name: str) -> bool:
    return _ADDRESS.fullmatch(name) is not None


def open_file(name: str) -> IO[bytes]:
    try:
        if not is_remote(name):
            return Path(name).open("rb")
        system, path = _file_system(name)
        return io.BufferedReader(system.open_input_file(path), 1 << 20)
    except OSError as error:
        cure = "Name a file in it" if isinstance(error, IsADirectoryError) else "Check the path"
        raise ReccoError(f"Cannot read {name}: {error.strerror or error}. {cure}.") from None


def _files(name: str) -> list[str]:
    if not (is_remote(name) or os.path.isdir(name)):  # noqa: PTH112 (nor does this raise)
        return [] if os.path.lexists(name) else _matches(name)
    from pyarrow import dataset, fs

    system, root = _file_system(name)
    try:
        if system.get_file_info(root).type != fs.FileType.Directory:
            return []
        if system.get_file_info(f"{root}/_delta_log").type != fs.FileType.NotFound:
            raise ReccoError(
                f"{name} is a Delta table, whose files may hold deleted rows. Export it first; "
                f"or, if rows were only ever added, name its files: '{name}/**/*.parquet'."
            )
        # Arrow leaves out what starts with _ or a dot, such as Spark's uncommitted _temporary/.
        found = dataset.dataset(root, pa.schema([]), filesystem=system).files
        sizes = {info.path.removeprefix(root): info.size for info in system.get_file_info(found)}
    except (OSError, pa.ArrowException) as error:
        raise ReccoError(f"Cannot read {name}: {error}. Check the path.") from None
    parts = (p for p in sizes if sizes[p] and (_KEY.search(p) or _PART.fullmatch(PurePath(p).name)))
    spelt = partial(quote, safe="/=") if is_remote(name) else str
    return [f"{name.rstrip('/')}/{spelt(part.lstrip('/'))}" for part in parts]


def _matches(pattern: str) -> list[str]:
    """As in a folder, what starts with _ is left out unless the pattern spells it."""
    found = glob.glob(pattern, recursive=True)  # noqa: PTH207
    kept = (path for path in found if len(_HIDDEN.findall(path)) <= len(_HIDDEN.findall(pattern)))
    return list(dict.fromkeys(file for path in kept for file in _files(path) or [path]))


def _file_system(name: str) -> tuple[Any, str]:
    from pyarrow import fs

    if not is_remote(name):
        return fs.LocalFileSystem(), Path(name).absolute().as_posix()
    try:
        system, path = fs.FileSystem.from_uri(name)
    except (OSError, pa.ArrowException) as error:
        raise ReccoError(
            f"Cannot reach {name}: {error}. Check it, or copy the file here."
        ) from None
    return system, path.rstrip("/")


def _padded(name: str) -> str:
    return re.sub("[0-9]+", lambda number: number[0].zfill(20), name)
