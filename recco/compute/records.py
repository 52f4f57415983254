"""Fitted parameters as dataclasses of arrays whose axes have names.

Declaring the axes once gives every model its saving, its checks on loading, room for new users
and items, a way to forget a user, and its split into a shareable file and a private one:

>>> from dataclasses import dataclass
>>> @dataclass(frozen=True)
... class Offsets(Record):
...     level: float
...     users: Floats = array("users")
>>> Offsets(3.5, np.array([0.5])).grown({"users": 3}).users
array([0.5, 0. , 0. ])

A field is a number, an `array`, an array of `positions` or `lengths`, or another record (a `part`).
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, get_type_hints

import numpy as np
from numpy.typing import NDArray

from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints
from recco.errors import ReccoError


def array(*axes: str, fill: float = 0.0, half: bool = False) -> Any:
    """Declare finite floats. Axes of one name have one length; new rows hold `fill`.

    Only with `half` may a file hold them as float16, which numba's kernels cannot take.
    """
    return field(metadata={"axes": axes, "fill": fill, "half": half})


def positions(*axes: str, into: str) -> Any:
    """Declare integers that index the axis `into`, or are UNKNOWN, as new rows are."""
    return field(metadata={"axes": axes, "fill": UNKNOWN, "into": into})


def lengths(axis: str, *, of: str) -> Any:
    """Declare the lengths of consecutive runs that make up the axis `of`; new rows have none."""
    return field(metadata={"axes": (axis,), "fill": 0, "of": of})


def part(**aliases: str) -> Any:
    """Declare a nested record. `rows="users"` says that its "rows" axis is our "users" axis.

    Axes without an alias are the part's own.
    """
    return field(metadata={"aliases": aliases})


@dataclass(frozen=True, eq=False)
class Record:
    def to_arrays(self, prefix: str = "") -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {}
        for spec in fields(self):
            value = getattr(self, spec.name)
            if isinstance(value, Record):
                arrays |= value.to_arrays(f"{prefix}{spec.name}.")
            else:
                arrays[prefix + spec.name] = np.asarray(value)
        return arrays

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, NDArray[Any]], sizes: dict[str, int], prefix: str = ""
    ) -> Self:
        """Rebuild a record from untrusted arrays, adding the axes that it finds to `sizes`."""
        types = get_type_hints(cls)
        values: dict[str, Any] = {}
        for spec in fields(cls):
            name = prefix + spec.name
            if (aliases := spec.metadata.get("aliases")) is not None:
                inner = {own: sizes[ours] for own, ours in aliases.items() if ours in sizes}
                values[spec.name] = types[spec.name].from_arrays(arrays, inner, f"{name}.")
                for own, ours in aliases.items():
                    if own in inner:
                        _match_length(name, ours, inner[own], sizes)
            elif "axes" in spec.metadata:
                kinds = "i" if spec.metadata.keys() & {"into", "of"} else "f"
                values[spec.name] = _checked(arrays, name, spec.metadata["axes"], kinds, sizes)
                if values[spec.name].dtype == np.float16 and not spec.metadata["half"]:
                    raise ReccoError(f"{name} has too few bits")
            else:
                values[spec.name] = types[spec.name](_checked(arrays, name, (), "bif", sizes))
        for spec in fields(cls):
            if axis := spec.metadata.get("into"):
                found = values[spec.name]
                if ((found < UNKNOWN) | (found >= sizes[axis])).any():
                    raise ReccoError(f"{prefix}{spec.name} points outside its {axis}")
            if axis := spec.metadata.get("of"):
                found = values[spec.name]
                if (found < 0).any() or found.sum(dtype=float) != sizes[axis]:
                    raise ReccoError(f"{prefix}{spec.name} does not add up to its {axis}")
        return cls(**values)

    @classmethod
    def migrate(cls, arrays: dict[str, NDArray[Any]], version: int) -> dict[str, NDArray[Any]]:
        """Turn this record's arrays, as a file of an older format `version` has them, into today's.

        Override it after renaming or adding a field. Names are relative to this record, such as
        "counts" or "members.offsets". Its parts are migrated afterwards, under today's names.
        """
        return arrays

    @classmethod
    def migrated(
        cls, arrays: Mapping[str, NDArray[Any]], version: int, prefix: str = ""
    ) -> dict[str, NDArray[Any]]:
        """`arrays`, once `migrate` has been applied to this record and to all its parts."""
        own = {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}
        result = {name: found for name, found in arrays.items() if not name.startswith(prefix)}
        result |= {prefix + name: found for name, found in cls.migrate(own, version).items()}
        types = get_type_hints(cls)
        for spec in fields(cls):
            if "aliases" in spec.metadata:
                result = types[spec.name].migrated(result, version, f"{prefix}{spec.name}.")
        return result

    def grown(self, sizes: Mapping[str, int]) -> Self:
        """A copy with the named axes lengthened. Arrays that have such an axis are new."""
        changes = self._parts_changed(sizes, Record.grown)
        for name, axes, spec in self._arrays_along(sizes):
            value = getattr(self, name)
            added = [(0, sizes.get(a, n) - n) for a, n in zip(axes, value.shape, strict=True)]
            changes[name] = np.pad(value, added, constant_values=spec["fill"])
        return replace(self, **changes)

    def blanked(self, flags: Mapping[str, Bools]) -> Self:
        """A copy in which the flagged rows of the named axes are as `grown` would make them."""
        changes = self._parts_changed(flags, Record.blanked)
        for name, axes, spec in self._arrays_along(flags):
            changes[name] = value = getattr(self, name).copy()
            for number, axis in enumerate(axes):
                if axis in flags and value.shape[number]:
                    np.moveaxis(value, number, 0)[flags[axis]] = spec["fill"]
        stay = {axis: ~rows for axis, rows in flags.items()}
        return self._with_runs_of(stay, replace(self, **changes))

    def taken(self, rows: Mapping[str, Ints]) -> Self:
        """A copy with only some rows of the named axes, given in rising order.

        Runs go with the rows that own them. A position that pointed to a lost row is UNKNOWN.
        """
        changes = self._parts_changed(rows, Record.taken)
        for name, axes, _ in self._arrays_along(rows):
            value = getattr(self, name)
            for number, axis in enumerate(axes):
                value = value.take(rows[axis], number) if axis in rows else value
            changes[name] = value
        for spec in fields(self):
            if (kept := rows.get(spec.metadata.get("into", ""))) is not None:
                old = changes.get(spec.name, getattr(self, spec.name))
                places = np.where(np.isin(old, kept), np.searchsorted(kept, old), UNKNOWN)
                changes[spec.name] = places.astype(old.dtype)
        return self._with_runs_of(rows, replace(self, **changes))

    @classmethod
    def joined(cls, parts: Iterable[Self], axis: str) -> Self:
        """One record of several that hold consecutive rows of `axis`, and share all else.

        The first gives what is shared. No positions may point into `axis`.
        """
        dimensions = cls.dimensions_of(axis)
        arrays: dict[str, NDArray[Any]] = {}
        pieces: dict[str, list[NDArray[Any]]] = {name: [] for name in dimensions}
        for own in map(cls.to_arrays, parts):
            for name in dimensions:
                pieces[name].append(own.pop(name))
            arrays = arrays or own
        for name, dimension in dimensions.items():
            arrays[name] = np.concatenate(pieces.pop(name), dimension)
        return cls.from_arrays(arrays, {})

    @classmethod
    def dimensions_of(cls, axis: str, prefix: str = "") -> dict[str, int]:
        """The arrays that have `axis`, or runs that its rows own, and in which dimension."""
        types, found = get_type_hints(cls), {}
        for spec in fields(cls):
            name, axes = prefix + spec.name, spec.metadata.get("axes", ())
            if axis in axes:
                found[name] = axes.index(axis)
                if "of" in spec.metadata:
                    found |= cls.dimensions_of(spec.metadata["of"], prefix)
            for own, ours in spec.metadata.get("aliases", {}).items():
                if ours == axis:
                    found |= types[spec.name].dimensions_of(own, f"{name}.")
        return found

    def _with_runs_of(self, owners: Mapping[str, Ints | Bools], changed: Self) -> Self:
        """`changed`, a copy of this record, with only the runs that belong to `owners`."""
        for name, (axis, *_), spec in self._arrays_along(owners):
            if "of" in spec:
                counts = getattr(self, name)
                kept = np.zeros(len(counts), bool)
                kept[owners[axis]] = True
                changed = changed.taken({spec["of"]: np.flatnonzero(np.repeat(kept, counts))})
        return changed

    def _arrays_along(
        self, named: Mapping[str, Any]
    ) -> Iterator[tuple[str, tuple[str, ...], Mapping[str, Any]]]:
        for spec in fields(self):
            if named.keys() & set(axes := spec.metadata.get("axes", ())):
                yield spec.name, axes, spec.metadata

    def _parts_changed(
        self, named: Mapping[str, Any], change: Callable[[Any, dict[str, Any]], Any]
    ) -> dict[str, Any]:
        """Apply `change` to each part that shares one of the `named` axes, under its own names."""
        changes = {}
        for spec in fields(self):
            aliases = spec.metadata.get("aliases", {})
            if inner := {own: named[ours] for own, ours in aliases.items() if ours in named}:
                changes[spec.name] = change(getattr(self, spec.name), inner)
        return changes


def _checked(
    arrays: Mapping[str, NDArray[Any]],
    name: str,
    axes: tuple[str, ...],
    kinds: str,
    sizes: dict[str, int],
) -> Floats:
    if name not in arrays:
        raise ReccoError(f"{name} is missing")
    found = arrays[name]
    if found.ndim != len(axes) or found.dtype.kind not in kinds or not np.isfinite(found).all():
        raise ReccoError(f"{name} is not a finite array of the right type with {len(axes)} axes")
    for axis, length in zip(axes, found.shape, strict=True):
        _match_length(name, axis, length, sizes)
    return found


def _match_length(name: str, axis: str, length: int, sizes: dict[str, int]) -> None:
    if sizes.setdefault(axis, length) != length:
        raise ReccoError(f"{name} has {length} {axis} where the rest has {sizes[axis]}")
