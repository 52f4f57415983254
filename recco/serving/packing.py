"""A model's `State` as JSON and arrays, and back.

Unpacking trusts nothing: every shape and index is checked before a kernel sees it.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recco.choice.model import ChoiceModel
from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.records import Record
from recco.compute.triples import cell_order, is_sorted
from recco.errors import ReccoError, check_count, check_number
from recco.ratings import Attributes, Encoding, Ids, Ratings, Scale
from recco.ratings.intake import Intake
from recco.serving.contract import ListModel, Roster, Side, State
from recco.serving.history import fitted_part, latest_day, no_ratings
from recco.serving.rarity import Rarity
from recco.tables.cells import pieces
from recco.tables.numbers import MAX_MAGNITUDE

STORED_TIME = np.dtype("datetime64[us]")
MAX_DAY = 2**63 / 86_400e6
"""The last day since 1970 that STORED_TIME can hold."""
FIRST_DATE = 1e8 / 86_400
"""Format 1 read any number as seconds since 1970, so times before 1973 only give an order."""

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Packed:
    """The contents of one file."""

    metadata: dict[str, Any]
    arrays: Arrays

    def less(self, first: "Packed") -> "Packed":
        """What `first` lacks or has otherwise. Of a table in which few rows differ, just those."""
        metadata = {
            key: value
            for key, value in self.metadata.items()
            if key not in first.metadata or first.metadata[key] != value
        }
        arrays = {}
        for name, array in self.arrays.items():
            shown = first.arrays.get(name)
            if shown is None or (shown.shape, shown.dtype) != (array.shape, array.dtype):
                arrays[name] = array
            elif (differs := shown != array).any():
                rows = np.flatnonzero(differs.any(axis=tuple(range(1, array.ndim))))
                if array.ndim and 2 * len(rows) < len(array):
                    arrays |= {name: array[rows], f"rows.{name}": rows}
                else:
                    arrays[name] = array
        return Packed(metadata, arrays)

    def completed_by(self, rest: "Packed") -> "Packed":
        """The inverse of `less`: `first.completed_by(whole.less(first))` has all of `whole`."""
        arrays = dict(self.arrays)
        for name, array in rest.arrays.items():
            if (rows := rest.arrays.get(f"rows.{name}")) is not None:
                arrays[name] = arrays[name].copy()
                arrays[name][rows] = array
            else:
                arrays[name] = array
        return Packed(self.metadata | rest.metadata, arrays)


def pack(state: State, rarity: Rarity) -> Packed:
    metadata: dict[str, Any] = {
        "scale": as_json(asdict(state.scale)),
        "shareable_scale": as_json(asdict(rarity.scale)),
        "now": state.now,
        "has_dates": state.has_dates,
        "missing_file": state.missing_file,
    }
    arrays = state.parameters.to_arrays("parameters.")
    arrays |= {"rare.items": rarity.items, "rare.item_features": rarity.item_features}
    for side, roster in (("users", state.users), ("items", state.items)):
        metadata[side] = list(roster.ids)
        metadata[f"n_fitted_{side}"] = int(roster.n_fitted)
        metadata[f"integer_{side}"] = roster.ids.integers
        for name, table in (("attributes", roster.attributes), ("encoding", roster.encoding)):
            metadata[f"{side}.{name}"], own = (None, {}) if table is None else table.pack()
            arrays |= {f"{side}.{name}.{key}": array for key, array in own.items()}
    if state.lists.record is not None:
        arrays |= state.lists.record.to_arrays("lists.")
    if state.history is not None and len(state.history):
        arrays |= _pack_history(state.history)
    metadata["has_history"] = state.history is not None
    return Packed(metadata, arrays)


def unpack(packed: Packed, parameters_type: type[Record]) -> State:
    metadata, arrays = packed.metadata, packed.arrays
    users, items = _roster(packed, "users"), _roster(packed, "items")
    sizes = {"users": len(users.ids), "items": len(items.ids)}
    parameters = parameters_type.from_arrays(arrays, sizes, "parameters.")
    for axis, roster in (("user_features", users), ("item_features", items)):
        if sizes.get(axis, 0) not in (0, roster.encoding.n_features if roster.encoding else 0):
            raise ReccoError(f"its {axis} are not those of its attributes")

    scale = Scale(**metadata["scale"])
    history = _history(packed, users, items, scale) if metadata["has_history"] else None
    lists = ListModel(None)
    if history is not None and users.n_fitted:
        lists.ratings = fitted_part(history, users, items)
    if _arrays_under("lists.", arrays):
        lists.record = ChoiceModel.from_arrays(arrays, {"items": items.n_fitted}, "lists.")
    rarity = None
    if metadata["shareable_scale"] is not None:
        rare_items = _checked_mask(arrays, "rare.items", len(items.ids))
        rare_features = _checked_mask(arrays, "rare.item_features", sizes.get("item_features"))
        rarity = Rarity(rare_items, rare_features, Scale(**metadata["shareable_scale"]))
    elif history is not None:
        rarity = Rarity.of(history)
    now, missing = metadata["now"], metadata["missing_file"]
    now = None if now is None else check_number("now", now, -MAX_DAY, MAX_DAY)
    missing = None if missing is None else str(missing)
    has_dates = metadata["has_dates"] is not False
    return State(parameters, users, items, scale, history, now, lists, rarity, missing, has_dates)


def from_format_1(old: Packed, parameters_type: type[Record]) -> Packed:
    """Format 1 had no attributes, no model of lists and no record of what is rare."""
    times = old.arrays.get("history.times")
    latest = latest_day(None if times is None else times.astype(np.int64).view(STORED_TIME))
    metadata = {
        "shareable_scale": None,
        "now": latest,
        "missing_file": None,
        "has_dates": latest is None or latest >= FIRST_DATE,
        "has_history": "history.users" in old.arrays,
    }
    for side in ("users", "items"):
        metadata |= {f"integer_{side}": False, f"{side}.attributes": None, f"{side}.encoding": None}
    return Packed(old.metadata | metadata, parameters_type.migrated(old.arrays, 1, "parameters."))


def as_json(value: Any, name: str = "") -> Any:
    """Options as JSON holds them."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, np.bool_ | Integral | Real):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, list | tuple):
        return [as_json(inner, name) for inner in value]
    if isinstance(value, dict):
        return {key: as_json(inner, key) for key, inner in value.items()}
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # its state has moved on, so it could not repeat the fit anyway
    raise ReccoError(
        f"This model cannot be saved: its option {name} is a {type(value).__name__}, and a model "
        "file holds no code. Give the option by its name, if it has one."
    )


def _arrays_under(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {n.removeprefix(prefix): array for n, array in arrays.items() if n.startswith(prefix)}


def _checked_mask(arrays: Arrays, name: str, length: int | None) -> Bools:
    found = arrays[name]
    if found.dtype != bool or found.ndim != 1 or (length and len(found) != length):
        raise ReccoError(f"{name} has the wrong length or type")
    return found


def _roster(packed: Packed, side: Side) -> Roster:
    metadata, texts = packed.metadata, packed.metadata[side]
    if not (
        isinstance(texts, list) and set(map(type, texts)) <= {str} and len(set(texts)) == len(texts)
    ):
        raise ReccoError("its ids are not distinct texts")
    ids = Ids(texts, integers=metadata[f"integer_{side}"] is True and Ids.spell_integers(texts))
    fewest = 1 if side == "items" else 0  # the first file has no users
    n_fitted = check_count(f"n_fitted_{side}", metadata[f"n_fitted_{side}"], fewest, len(ids))

    def table(name: str, kind: Any) -> Any:
        if (described := metadata[f"{side}.{name}"]) is None:
            return None
        return kind.unpack(described, _arrays_under(f"{side}.{name}.", packed.arrays))

    return Roster(ids, n_fitted, table("attributes", Attributes), table("encoding", Encoding))


def _pack_history(ratings: Ratings) -> Arrays:
    """The log sorted by user and item, in the narrowest types that hold it exactly."""
    in_order = is_sorted(ratings.users, ratings.items)
    order = slice(None) if in_order else cell_order(ratings.users, ratings.items, ratings.shape)
    arrays = {
        "history.users": ratings.users.astype(np.min_scalar_type(ratings.n_users))[order],
        "history.items": ratings.items.astype(np.min_scalar_type(ratings.n_items))[order],
    }
    for name, values in (("values", ratings.values), ("weights", ratings.weights)):
        if values is not None:
            levels = np.sort(pd.unique(values))
            arrays[f"history.{name}.levels"] = levels
            arrays[f"history.{name}"] = _level_indices(values, levels)[order]
    if ratings.times is not None:
        arrays["history.times"] = ratings.times.astype(STORED_TIME).view(np.int64)[order]
    return arrays


def _level_indices(values: Floats, levels: Floats) -> Ints:
    narrow = np.min_scalar_type(len(levels))
    return np.concatenate(
        [np.searchsorted(levels, piece).astype(narrow) for piece in pieces(values)]
    )


def _history(packed: Packed, user_side: Roster, item_side: Roster, scale: Scale) -> Ratings:
    arrays, user_ids, item_ids = packed.arrays, user_side.ids, item_side.ids
    intake = Intake(order_only=packed.metadata["has_dates"] is False)
    blank = replace(no_ratings(user_side, item_side, scale), intake=intake)
    if not _arrays_under("history.", arrays):
        has_times = packed.metadata["now"] is not None
        return replace(blank, times=np.empty(0, STORED_TIME)) if has_times else blank
    shape = (arrays["history.users"].size,)

    def indices(name: str, length: int) -> Ints:
        found = arrays[f"history.{name}"]
        if found.shape != shape or found.dtype.kind != "u" or found.max() >= length:
            raise ReccoError(f"history.{name} has the wrong length or points outside its table")
        return found

    def numbers(name: str, low: float, high: float) -> Floats:
        levels = arrays[f"history.{name}.levels"].astype(np.float64).ravel()
        if not ((low <= levels) & (levels <= high)).all():
            raise ReccoError(f"history.{name} are out of range")
        return levels[indices(name, len(levels))]

    users = indices("users", len(user_ids)).astype(np.int32)
    items = indices("items", len(item_ids)).astype(np.int32)
    if not is_sorted(users, items):
        raise ReccoError("its history is out of order")
    values = numbers("values", -MAX_MAGNITUDE, MAX_MAGNITUDE)
    weights = (
        numbers("weights", math.ulp(0), MAX_MAGNITUDE) if "history.weights" in arrays else None
    )
    if (times := arrays.get("history.times")) is not None:
        if times.shape != shape or times.dtype != np.int64:
            raise ReccoError("history.times has the wrong length or type")
        times = times.view(STORED_TIME)
    return replace(blank, users=users, items=items, values=values, weights=weights, times=times)
