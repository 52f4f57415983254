"""A model's two files: a shareable one, and a private one with all that the first leaves out.

The private file holds the checksum of its partner, so it pairs with no other. Both are arrays and
JSON, never pickle, and can name only a class in the registry. docs/model-files.md has the format.
"""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from recco.errors import MissingExtraError, ReccoError, check_count, warn
from recco.io.bundles import Bundle, File, dump_bundle, load_bundle
from recco.io.output import atomic_path, check_output
from recco.io.sources import PathLike
from recco.serving.choices import learnt
from recco.serving.contract import Model
from recco.serving.packing import Packed, from_format_1, pack, plain, unpack
from recco.serving.rarity import MIN_RATERS, Rarity
from recco.serving.sharing import shareable

FORMAT_VERSION = 2

PRIVATE_SUFFIX = ".private"
PENDING_SUFFIX = ".pending"
"""A new private file waits under this suffix until its partner is in place."""
OWNER_ONLY = 0o600
NOUN = "recco model"
WITHHELD = Packed({}, {"withheld": np.array(True)})
"""The first file of a model that has nothing to share."""

Unfitted = Callable[[str, dict[str, Any]], Any]
"""Makes a `Predictor` from its name in the registry and its options."""


class _Pair(NamedTuple):
    shareable: Packed
    private: Packed

    def write_shareable(self, stream: IO[bytes]) -> Packed:
        """Write the first file, and return the private one that names it as its partner."""
        seal = dump_bundle(stream, self.shareable.metadata, self.shareable.arrays)
        return Packed(self.private.metadata | {"partner": seal}, self.private.arrays)


def private_path(path: PathLike) -> Path:
    """A model's private file lies beside the first or, if that is a link, beside its target."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (unlike Path's, these never raise)
    beside = Path(f"{path}{PRIVATE_SUFFIX}")
    follows_link = os.path.islink(path) and not os.path.lexists(beside)  # noqa: PTH114
    return Path(f"{os.path.realpath(path)}{PRIVATE_SUFFIX}") if follows_link else beside


def check_model_output(path: PathLike, inputs: Any = ()) -> None:
    """`check_output` for both files."""
    if str(path) == "-":
        raise ReccoError("A model is two files, so it cannot go to standard output. Name a file.")
    check_output(path, inputs)
    if not _is_device(path):
        check_output(private_path(path), inputs)


def write_model(
    model: Model, name: str, options: Any, file: File, private: File | None, history: bool
) -> None:
    """Write both files. `name` and `options` say how to make the predictor again."""
    heading = {"format_version": FORMAT_VERSION, "model": name, "options": plain(options)}
    learnt(model.state)
    if (missing := model.state.missing_file) is not None:
        warn(
            f"This model was loaded without {missing}, so its new private file has only the users "
            "added since. To keep the others, put that file back and start again."
        )
    rarity = model.state.rarity or _all_rare(model)
    whole = pack(model.state if history else replace(model.state, history=None), rarity)
    if private is None and _name(file) is None:  # a buffer has no "beside"
        _write(file, Packed(heading | {"holds": "everything"} | whole.metadata, whole.arrays))
        return
    shared = shareable(model, rarity)
    first = WITHHELD if shared is None else pack(shared, rarity)
    rest = _difference(whole, first)
    pair = _Pair(
        Packed(heading | {"holds": "shareable"} | first.metadata, first.arrays),
        Packed(heading | {"holds": "private"} | rest.metadata, rest.arrays),
    )
    if private is None and isinstance(file, str | os.PathLike) and not _is_device(file):
        _replace_pair(file, pair)
        return
    private = _private_beside(file) if private is None else private
    with _opened(file) as stream:
        second = pair.write_shareable(stream)
        if private is not None:
            _write(private, second, _private_mode(private))


def read_model(file: File, private: File | None, unfitted: Unfitted) -> Any:
    """The predictor that `write_model` wrote, or as much of it as the first file holds."""
    name = _name(file) or "The file"
    first = _read(file)
    holds = first.metadata.get("holds")
    if holds == "private":
        raise ReccoError(
            f"{name} is the private half of a model. Name the other file, "
            f"{name.removesuffix(PRIVATE_SUFFIX)}, and keep both in one folder."
        )
    second = _partner(file, first, private) if holds == "shareable" else None
    if second is not None and second.metadata.get("partner") != first.seal:
        if _is_file(file) and _read(file).seal != first.seal:  # it was saved anew meanwhile
            return read_model(file, private, unfitted)
        raise ReccoError(
            f"{_name(private) if private else private_path(name)} belongs to another model than "
            f"{name}. Copy both files from one save, or move the private one away to serve "
            "newcomers only."
        )
    missing = str(private_path(name)) if _name(file) else "its private file"
    if second is None and "withheld" in first.arrays:
        raise ReccoError(
            f"{name} was fitted to fewer than {MIN_RATERS} users, so all of it is in {missing}, "
            "which is missing. Put that file beside it."
        )
    with _soundness(name):
        packed = Packed(first.metadata, first.arrays)
        if second is not None:
            packed = _joined(packed, Packed(second.metadata, second.arrays))
        elif holds == "shareable":
            packed = Packed(packed.metadata | {"missing_file": missing}, packed.arrays)
        return _rebuilt(packed, unfitted)


def _rebuilt(packed: Packed, unfitted: Unfitted) -> Any:
    options = dict(packed.metadata["options"])
    options = {key: tuple(v) if isinstance(v, list) else v for key, v in options.items()}
    predictor = unfitted(str(packed.metadata["model"]), options)
    if packed.metadata["format_version"] == 1:
        packed = from_format_1(packed, predictor.parameters_type)
    state = unpack(packed, predictor.parameters_type)
    if predictor.needs_history and state.history is None:
        raise ReccoError("its history is missing")
    predictor = predictor.with_state(state)
    predictor.served_.check_loaded()
    return predictor


def _all_rare(model: Model) -> Rarity:
    warn(
        "This model has no record of how many people rated each item, so the shareable file leaves "
        "every item at its prior. Call with_history(ratings) before saving, or pass --ratings FILE."
    )
    return Rarity.of_counts(np.zeros(len(model.state.items.ids), int), model.state.scale)


def _difference(whole: Packed, first: Packed) -> Packed:
    """What `first` lacks or has otherwise. Of a table in which few rows differ, just those."""
    metadata = {
        key: value
        for key, value in whole.metadata.items()
        if key not in first.metadata or first.metadata[key] != value
    }
    arrays = {}
    for name, array in whole.arrays.items():
        shown = first.arrays.get(name)
        if shown is None or (shown.shape, shown.dtype) != (array.shape, array.dtype):
            arrays[name] = array
        elif (differs := shown != array).any():
            rows = np.flatnonzero(np.atleast_1d(differs.any(axis=tuple(range(1, array.ndim)))))
            if array.ndim and 2 * len(rows) < len(array):
                arrays |= {name: array[rows], f"rows.{name}": rows}
            else:
                arrays[name] = array
    return Packed(metadata, arrays)


def _joined(first: Packed, rest: Packed) -> Packed:
    """The inverse of `_difference`."""
    arrays = dict(first.arrays)
    for name, array in rest.arrays.items():
        if (rows := rest.arrays.get(f"rows.{name}")) is not None:
            arrays[name] = arrays[name].copy()
            arrays[name][rows] = array
        else:
            arrays[name] = array
    return Packed(first.metadata | rest.metadata, arrays)


def _replace_pair(path: PathLike, pair: _Pair) -> None:
    """Replace two files so that, wherever this is stopped, the old pair or the new one loads.

    The rename of the first file is the moment of change. By then its partner is on disk under a
    pending name, where `_partner` also looks.
    """
    check_model_output(path)
    _settle(path)
    try:
        with _opened(path) as stream:
            second = pair.write_shareable(stream)
            _write(_pending_path(path), second, _private_mode(private_path(path)))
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
    if (name := _name(file)) is None:
        return None
    with suppress(ReccoError):  # there is none, unless a save is under way or was stopped
        if (pending := _read(_pending_path(name))).metadata.get("partner") == first.seal:
            return pending
    return _read(private_path(name)) if os.path.lexists(private_path(name)) else None


def _read(file: File) -> Bundle:
    bundle, name = load_bundle(file, NOUN), _name(file) or "The file"
    version = bundle.metadata.get("format_version") if isinstance(bundle.metadata, dict) else None
    if isinstance(bundle.metadata, dict) and bundle.metadata.get("kind") == "recco segmentation":
        raise ReccoError(
            f"{name} is a segmentation, not a model. Use `recco assign`, or recco.load_segments."
        )
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ReccoError(
            f"{name} has format version {version}, and this recco reads up to {FORMAT_VERSION}. "
            "Install a newer recco, or fit the model again."
        )
    with _soundness(name):
        check_count("format_version", version)
    return bundle


@contextmanager
def _soundness(name: str) -> Iterator[None]:
    try:
        yield
    except MissingExtraError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ReccoError(f"{name} is not a sound model: {cause}. Fit it again.") from None


def _write(file: File, packed: Packed, mode: int | None = None) -> None:
    with _opened(file, mode) as stream:
        dump_bundle(stream, packed.metadata, packed.arrays)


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


def _private_beside(file: File) -> Path | None:
    """Where the private file goes when the first goes to an open file or to a device."""
    name = str(_name(file))
    if _is_file(name):
        return private_path(name)
    if _is_device(name):
        warn(f"{name} is not a file, so it gets only the shareable half of the model.")
        return None
    raise ReccoError(
        f"A model is two files, and there is no folder for the private one beside {name}. "
        "Say where it goes: save(file, private=another)."
    )


def _name(file: Any) -> str | None:
    """The path of a file, or the name of an open one. A buffer has none."""
    names = (file, getattr(file, "name", None), getattr(file, "path", None))
    return next((os.fspath(name) for name in names if isinstance(name, str | os.PathLike)), None)


def _is_file(file: Any) -> bool:
    is_path = isinstance(file, str | os.PathLike)
    return is_path and os.path.isfile(os.path.expanduser(file))  # noqa: PTH111, PTH113


def _is_device(path: PathLike) -> bool:
    with suppress(OSError):
        mode = Path(path).expanduser().stat().st_mode
        return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))
    return False
