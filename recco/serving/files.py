"""Where a model's two files lie, and how they are replaced and read as a pair.

The private file holds the checksum of its partner, so it pairs with no other.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from recco.errors import MissingExtraError, ReccoError, check_count
from recco.formats.paths import PathLike
from recco.io.bundles import Bundle, File, dump_bundle, load_bundle
from recco.io.output import atomic_path, check_output
from recco.serving.packing import Packed

FORMAT_VERSION = 2

PRIVATE_SUFFIX = ".private"
PENDING_SUFFIX = ".pending"
"""A new private file waits under this suffix until its partner is in place."""
OWNER_ONLY = 0o600


def private_path(path: PathLike) -> Path:
    """A model's private file lies beside the first or, if that is a link, beside its target."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (unlike Path's, these never raise)
    beside = Path(f"{path}{PRIVATE_SUFFIX}")
    follows_link = os.path.islink(path) and not os.path.lexists(beside)  # noqa: PTH114
    return Path(f"{os.path.realpath(path)}{PRIVATE_SUFFIX}") if follows_link else beside


def name_of(file: Any) -> str | None:
    """The path of a file, or the name of an open one. A buffer has none."""
    names = (file, getattr(file, "name", None), getattr(file, "path", None))
    return next((os.fspath(name) for name in names if isinstance(name, str | os.PathLike)), None)


def check_model_output(path: PathLike, inputs: Any = ()) -> None:
    """`check_output` for both files."""
    if _is_null(path):
        return
    if str(path) == "-" or _is_device(path):
        raise ReccoError(
            "A model is two files, so it cannot go to standard output, a pipe or a device. "
            "Name a file."
        )
    check_output(path, inputs)
    check_output(private_path(path), inputs)


def check_destinations(file: File, private: File | None, missing_file: str | None) -> None:
    """Refuse, before any work, a save that would lose the private half or hide it in the first.

    `missing_file` is the private file that the model was loaded without, if any.
    """
    name = name_of(file)
    is_path = isinstance(file, str | os.PathLike)
    if private is not None:
        if (is_path or private is not file) and _are_one_file(name, name_of(private)):
            raise ReccoError(f"Both files of the model would be {name}. Give each its own name.")
    elif isinstance(file, str | os.PathLike):
        check_model_output(file)
    elif name is None or not (_is_file(name) or _is_null(name)):
        raise ReccoError(
            f"A model is two files, and {name or 'a buffer'} has no folder for the private one. "
            "Say where it goes: save(file, private=another). save(buffer, private=buffer) puts "
            "both in one, which is then not safe to share."
        )
    if name is not None and _are_one_file(missing_file, str(private_path(name))):
        raise ReccoError(
            f"This model was loaded without {missing_file}, which would no longer pair with a new "
            f"{name}. Put that file back and start again, rebuild the users with --ratings FILE "
            "or with_history(ratings), or save under another name."
        )


def write_pair(file: File, private: File | None, first: Packed, second: Packed) -> None:
    """Write both files, the second to `private` or else beside the first."""
    name = name_of(file)
    if private is None and name is not None and not _is_null(name):
        if isinstance(file, str | os.PathLike):
            _replace_pair(file, first, second)
            return
        private = private_path(name)
    with _opened(file) as stream:
        seal = dump_bundle(stream, first.metadata, first.arrays)
        if private is not None:
            write_one(private, _paired(second, seal), _private_mode(private))


def write_one(file: File, packed: Packed, mode: int | None = None) -> None:
    with _opened(file, mode) as stream:
        dump_bundle(stream, packed.metadata, packed.arrays)


def read_pair(file: File, private: File | None) -> tuple[Packed, Packed | None]:
    """The first file, and its private partner if it has one and that can be found."""
    name = name_of(file) or "The file"
    first = _read(file)
    holds = first.metadata.get("holds")
    if holds == "private":
        raise ReccoError(
            f"{name} is the private half of a model. Name the other file, "
            f"{name.removesuffix(PRIVATE_SUFFIX)}, and keep both in one folder."
        )
    second = _partner(file, first, private) if holds == "shareable" else None
    if second is None:
        return Packed(first.metadata, first.arrays), None
    if second.metadata.get("partner") == first.seal:
        return Packed(first.metadata, first.arrays), Packed(second.metadata, second.arrays)
    if _is_file(file) and _read(file).seal != first.seal:  # it was saved anew meanwhile
        return read_pair(file, private)
    other = private_path(name) if private is None else name_of(private) or "The private file"
    raise ReccoError(
        f"{other} belongs to another model than {name}. Copy both files from one save, or move "
        "the private one away to serve newcomers only."
    )


@contextmanager
def any_error_is_unsoundness(file: File) -> Iterator[None]:
    """Blame the file for whatever goes wrong while its contents are checked."""
    try:
        yield
    except MissingExtraError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        name = name_of(file) or "The file"
        raise ReccoError(f"{name} is not a sound model: {cause}. Fit it again.") from None


def _paired(second: Packed, seal: str) -> Packed:
    return replace(second, metadata=second.metadata | {"partner": seal})


def _replace_pair(path: PathLike, first: Packed, second: Packed) -> None:
    """Replace two files so that, wherever this is stopped, the old pair or the new one loads.

    The rename of the first file is the moment of change. By then its partner is on disk under a
    pending name, where `_partner` also looks.
    """
    _settle(path)
    try:
        with _opened(path) as stream:
            seal = dump_bundle(stream, first.metadata, first.arrays)
            write_one(_pending_path(path), _paired(second, seal), _private_mode(private_path(path)))
    except BaseException:
        _settle(path)
        raise
    _promote(path)


def _settle(path: PathLike) -> None:
    """Finish a save that was stopped after its first file was in place, or else undo it."""
    if not (pending := _pending_path(path)).exists():
        return
    is_partner = False
    with suppress(ReccoError):
        is_partner = _read(pending).metadata.get("partner") == _read(path).seal
    if is_partner:
        _promote(path)
    else:
        pending.unlink()


def _promote(path: PathLike) -> None:
    target = private_path(path)
    try:
        _pending_path(path).replace(os.path.realpath(target))
    except OSError as error:
        raise ReccoError(f"Cannot write {target}: {error.strerror or error}.") from error


def _pending_path(path: PathLike) -> Path:
    return Path(f"{os.path.realpath(private_path(path))}{PENDING_SUFFIX}")


def _partner(file: File, first: Bundle, private: File | None) -> Bundle | None:
    """The private file that lies with `first`, whether or not it belongs to it."""
    if private is not None:
        return _read(private)
    if (name := name_of(file)) is None:
        return None
    with suppress(ReccoError):  # there is none, unless a save is under way or was stopped
        if (pending := _read(_pending_path(name))).metadata.get("partner") == first.seal:
            return pending
    return _read(private_path(name)) if os.path.lexists(private_path(name)) else None


def _read(file: File) -> Bundle:
    bundle, name = load_bundle(file, "recco model"), name_of(file) or "The file"
    metadata = bundle.metadata if isinstance(bundle.metadata, dict) else {}
    version = metadata.get("format_version")
    if metadata.get("kind") == "recco segmentation":
        raise ReccoError(
            f"{name} is a segmentation, not a model. Use `recco assign`, or recco.load_segments."
        )
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ReccoError(
            f"{name} has format version {version}, and this recco reads up to {FORMAT_VERSION}. "
            "Install a newer recco, or fit the model again."
        )
    with any_error_is_unsoundness(file):
        check_count("format_version", version)
    return bundle


@contextmanager
def _opened(file: File, mode: int | None = None) -> Iterator[IO[bytes]]:
    """A stream as it is, or one that atomically replaces a path."""
    if not isinstance(file, str | os.PathLike):
        yield file
        return
    with atomic_path(file) as temporary:
        if mode is not None and temporary.is_file():
            temporary.chmod(mode)
        with temporary.open("wb") as stream:
            yield stream


def _private_mode(file: File) -> int:
    """A new private file is for its owner alone. One that exists keeps the access it was given."""
    if isinstance(file, str | os.PathLike) and _is_file(file):
        return stat.S_IMODE(Path(file).expanduser().stat().st_mode)
    return OWNER_ONLY


def _is_file(file: Any) -> bool:
    is_path = isinstance(file, str | os.PathLike)
    return is_path and os.path.isfile(os.path.expanduser(file))  # noqa: PTH111, PTH113


def _are_one_file(name: str | None, other: str | None) -> bool:
    if name is None or other is None or _is_null(name):
        return False
    return _real_path(name) == _real_path(other)


def _is_null(path: PathLike) -> bool:
    """Whether the model is thrown away on purpose, as when a fit is only timed."""
    return _real_path(path) == _real_path(os.devnull)


def _real_path(path: PathLike) -> str:
    return os.path.realpath(os.path.expanduser(path))  # noqa: PTH111


def _is_device(path: PathLike) -> bool:
    with suppress(OSError):
        mode = Path(path).expanduser().stat().st_mode
        return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))
    return False
