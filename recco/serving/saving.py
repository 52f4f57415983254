"""A model as two halves: a shareable one, and a private one with all that the first leaves out.

Both are arrays and JSON, never pickle, and can name only a class in the registry.
docs/model-files.md has the format.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from recco.errors import ReccoError, warn
from recco.io.bundles import File
from recco.serving import files
from recco.serving.choices import learnt
from recco.serving.contract import Model, State
from recco.serving.packing import Packed, as_json, from_format_1, pack, unpack
from recco.serving.rarity import MIN_RATERS, Rarity
from recco.serving.sharing import shareable

WITHHELD = Packed({}, {"withheld": np.array(True)})
"""The first file of a model that has nothing to share."""

MakePredictor = Callable[[str, dict[str, Any]], Any]
"""Makes an unfitted `Predictor` from its name in the registry and its options."""


def write_model(
    model: Model, name: str, options: Any, file: File, private: File | None, *, history: bool
) -> None:
    """Write both halves. `name` and `options` say how to make the predictor again."""
    state = model.state
    heading = {"format_version": files.FORMAT_VERSION, "model": name, "options": as_json(options)}
    files.check_destinations(file, private, state.missing_file)

    def headed(holds: str, contents: Packed) -> Packed:
        return Packed(heading | {"holds": holds} | contents.metadata, contents.arrays)

    learnt(state)  # the first file must make lists without the log that they are learnt from
    rarity = state.rarity or _all_rare(state)
    whole = pack(state if history else replace(state, history=None), rarity)
    if private is file:
        files.write_one(file, headed("everything", whole))
        return
    shared = shareable(model, rarity)
    first = WITHHELD if shared is None else pack(shared, rarity)
    files.write_pair(
        file, private, headed("shareable", first), headed("private", whole.less(first))
    )


def read_model(file: File, private: File | None, make_predictor: MakePredictor) -> Any:
    """The predictor that `write_model` wrote, or as much of it as the first file holds."""
    first, second = files.read_pair(file, private)
    name = files.name_of(file)
    missing = "its private file" if name is None else str(files.private_path(name))
    if second is None and "withheld" in first.arrays:
        raise ReccoError(
            f"{name or 'The file'} was fitted to fewer than {MIN_RATERS} users, so all of it is "
            f"in {missing}, which is missing. Put that file beside it."
        )
    shared = first.arrays if first.metadata.get("holds") == "shareable" else None
    with files.any_error_is_unsoundness(file):
        if second is not None:
            first = first.completed_by(second)
        elif first.metadata.get("holds") == "shareable":
            first = replace(first, metadata=first.metadata | {"missing_file": missing})
        predictor = _predictor_of(first, make_predictor)
        predictor.served_.recall_shared(shared)
    return predictor


def _predictor_of(packed: Packed, make_predictor: MakePredictor) -> Any:
    options = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in dict(packed.metadata["options"]).items()
    }
    predictor = make_predictor(str(packed.metadata["model"]), options)
    if packed.metadata["format_version"] == 1:
        packed = from_format_1(packed, predictor.parameters_type)
    state = unpack(packed, predictor.parameters_type)
    if predictor.needs_history and state.history is None:
        raise ReccoError("its history is missing")
    predictor = predictor.with_state(state)
    predictor.served_.check_loaded()
    return predictor


def _all_rare(state: State) -> Rarity:
    warn(
        "This model has no record of how many people rated each item, so the shareable file leaves "
        "every item at its prior. Call with_history(ratings) before saving, or pass --ratings FILE."
    )
    return Rarity.of_counts(np.zeros(len(state.items.ids), int), state.scale)
