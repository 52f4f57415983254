"""Model files: arrays and JSON, never pickle. docs/files.md describes the format.

Loading trusts nothing. A file can name only a class in the registry, and every shape and index is
checked before a kernel sees it.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recco.compute.arrays import Floats, Ints
from recco.compute.triples import cell_order, is_sorted
from recco.errors import MissingExtraError, ReccoError, check_count
from recco.io.bundles import read_bundle, write_bundle
from recco.io.sources import PathLike
from recco.ratings import Ids, Ratings, Scale
from recco.ratings.cells import MAX_MAGNITUDE, pieces
from recco.serving.contract import ListModel, Model, Roster, State
from recco.serving.history import fitted_part, latest_day

FORMAT_VERSION = 1
STORED_TIME = np.dtype("datetime64[us]")

Arrays = Mapping[str, NDArray[Any]]


def write_model(
    path: PathLike, name: str, options: dict[str, Any], model: Model, history: bool
) -> None:
    """Write a fitted model atomically. The file holds every rating unless `history` is false."""
    state = model.state
    metadata = {
        "format_version": FORMAT_VERSION,
        "current": True,
        "model": name,
        "options": {key: _plain(key, value) for key, value in options.items()},
        "scale": {key: _plain(key, value) for key, value in asdict(state.scale).items()},
        "n_fitted_users": int(state.users.n_fitted),
        "n_fitted_items": int(state.items.n_fitted),
        "users": list(state.users.ids),
        "items": list(state.items.ids),
    }
    arrays = state.parameters.to_arrays("parameters.")
    if history and state.history is not None:
        arrays |= _history_arrays(state.history)
    write_bundle(path, metadata, arrays)


def read_model(path: PathLike, unfitted: Callable[[str, dict[str, Any]], Any]) -> Any:
    """Read a model that `save` wrote. No code in the file is run."""
    metadata, arrays = read_bundle(path, "recco model")
    version = metadata.get("format_version") if isinstance(metadata, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ReccoError(
            f"{path} has format version {version}, and this recco reads up to {FORMAT_VERSION}. "
            "Install a newer recco, or fit the model again."
        )
    try:
        check_count("format_version", version)
        return _rebuild(metadata, arrays, unfitted)
    except MissingExtraError:
        raise
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ReccoError(f"{path} is not a sound model: {cause}. Fit it again.") from None


def _plain(key: str, value: Any) -> Any:
    """An option as JSON holds it."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, np.bool_ | Integral | Real):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, list | tuple):
        return [_plain(key, inner) for inner in value]
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # its state has moved on, so it could not repeat the fit anyway
    raise ReccoError(
        f"This model cannot be saved: its option {key} is a {type(value).__name__}, and a model "
        "file holds no code. Give the option by its name, if it has one."
    )


def _rebuild(
    metadata: dict[str, Any], arrays: Arrays, unfitted: Callable[[str, dict[str, Any]], Any]
) -> Any:
    options = {
        k: tuple(v) if isinstance(v, list) else v for k, v in dict(metadata["options"]).items()
    }
    model = unfitted(str(metadata["model"]), options)
    user_ids, item_ids = _ids(metadata["users"]), _ids(metadata["items"])
    lengths = {"users": len(user_ids), "items": len(item_ids)}
    # FORMAT_VERSION stays 1 until the two files land, so only older arrays are migrated.
    if "current" not in metadata:
        arrays = model.parameters_type.migrated(arrays, 1, "parameters.")
    parameters = model.parameters_type.from_arrays(arrays, lengths, "parameters.")
    fitted_shape = tuple(
        check_count(f"n_fitted_{side}", metadata[f"n_fitted_{side}"], 1, lengths[side])
        for side in ("users", "items")
    )
    scale = Scale(**metadata["scale"])
    history = None
    if "history.users" in arrays or model.needs_history:
        history = _history(arrays, user_ids, item_ids, scale)
    users, items = Roster(user_ids, fitted_shape[0]), Roster(item_ids, fitted_shape[1])
    now = None if history is None else latest_day(history)
    lists = ListModel(None if history is None else fitted_part(history, users, items))
    model = model.with_state(State(parameters, users, items, scale, history, now, lists))
    model.served_.check_loaded()
    return model


def _ids(texts: Any) -> Ids:
    if not (
        isinstance(texts, list) and set(map(type, texts)) == {str} and len(set(texts)) == len(texts)
    ):
        raise ReccoError("its ids are not distinct texts")
    return Ids(texts)


def _history_arrays(ratings: Ratings) -> dict[str, NDArray[Any]]:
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
            arrays[f"history.{name}"] = _places(values, levels)[order]
    if ratings.times is not None:
        arrays["history.times"] = ratings.times.astype(STORED_TIME).view(np.int64)[order]
    return arrays


def _places(values: Floats, levels: Floats) -> Ints:
    narrow = np.min_scalar_type(len(levels))
    return np.concatenate(
        [np.searchsorted(levels, piece).astype(narrow) for piece in pieces(values)]
    )


def _history(arrays: Arrays, user_ids: Ids, item_ids: Ids, scale: Scale) -> Ratings:
    shape = (arrays["history.users"].size,)

    def places(name: str, length: int) -> Ints:
        found = arrays[f"history.{name}"]
        if found.shape != shape or found.dtype.kind != "u" or found.max() >= length:
            raise ReccoError(f"history.{name} has the wrong length or points outside its table")
        return found

    def numbers(name: str, low: float, high: float) -> Floats:
        levels = arrays[f"history.{name}.levels"].astype(np.float64).ravel()
        if not ((low <= levels) & (levels <= high)).all():
            raise ReccoError(f"history.{name} are out of range")
        return levels[places(name, len(levels))]

    users = places("users", len(user_ids)).astype(np.int32)
    items = places("items", len(item_ids)).astype(np.int32)
    if not is_sorted(users, items):
        raise ReccoError("its history is out of order")
    values = numbers("values", -MAX_MAGNITUDE, MAX_MAGNITUDE)
    weights = numbers("weights", 5e-324, MAX_MAGNITUDE) if "history.weights" in arrays else None
    if (times := arrays.get("history.times")) is not None:
        if times.shape != shape or times.dtype != np.int64:
            raise ReccoError("history.times has the wrong length or type")
        times = times.view(STORED_TIME)
    return Ratings(user_ids, item_ids, users, items, values, weights, times, scale)
