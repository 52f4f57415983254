"""Items that are alike: taken by the same people, and liked by the same people."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Floats
from recco.errors import ReccoError, check_count
from recco.serving.contract import Model
from recco.serving.habits import habits_of
from recco.serving.pairs import locate_one

TASTE_SHARE = 0.25
DAMPING = 10
"""The number of ratings at which an item's similarities are trusted by half."""


def similar_items(model: Model, item: Any, n: int) -> pd.DataFrame:
    check_count("n", n)
    name, (position,) = locate_one(model.state.items.ids, item, "item")
    if position == UNKNOWN:
        raise ReccoError(
            f"The model does not know the item {name!r}. "
            f"Its item ids look like {model.state.items.ids.sample()}."
        )
    similarity = similarities(model, position)
    order = np.argsort(-similarity, kind="stable")
    best = order[order != position][:n]
    return pd.DataFrame(
        {
            "rank": np.arange(1, len(best) + 1),
            "item": model.state.items.ids.texts[best],
            "similarity": similarity[best],
        }
    )


def similarities(model: Model, item: int) -> Floats:
    """Every item's likeness to `item`, from -1 to 1.

    It is the cosine of who takes the items, mixed with that of the model's taste vectors where it
    has them, times count / (count + 10): a few ratings can resemble anything by chance.
    """
    habits = habits_of(model)
    likeness = _cosines(habits.loadings, item).astype(np.float64)
    if (tastes := model.item_vectors()) is not None:
        likeness += TASTE_SHARE * (_cosines(tastes, item) - likeness)
    return likeness * habits.counts / (habits.counts + DAMPING)


def _cosines(vectors: Floats, row: int) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(vectors[row])
    return (vectors @ vectors[row]) / np.where(lengths > 0, lengths, 1)
