"""Items that are alike: taken by the same people, and liked by the same people."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Floats
from recco.errors import ReccoError, check_count
from recco.serving.pairs import locate_one

if TYPE_CHECKING:
    from recco.predictors.base import Predictor

TASTE_SHARE = 0.25
DAMPING = 10
"""The number of ratings at which an item's similarities are trusted by half."""


def similar_items(model: Predictor[Any], item: Any, n: int) -> pd.DataFrame:
    check_count("n", n)
    name, (position,) = locate_one(model.item_ids_, item, "item")
    if position == UNKNOWN:
        raise ReccoError(
            f"The model does not know the item {name!r}. "
            f"Its item ids look like {model.item_ids_.sample()}."
        )
    similarity = similarities(model, position)
    order = np.argsort(-similarity, kind="stable")
    best = order[order != position][:n]
    return pd.DataFrame(
        {
            "rank": np.arange(1, len(best) + 1),
            "item": model.item_ids_.texts[best],
            "similarity": similarity[best],
        }
    )


def similarities(model: Predictor[Any], item: int) -> Floats:
    """Every item's likeness to `item`, from -1 to 1.

    It is the cosine of who takes the items, mixed with that of the model's taste vectors where it
    has them, times count / (count + 10): a few ratings can resemble anything by chance.
    """
    habits = model._habits
    likeness = _cosines(habits.loadings, item).astype(np.float64)
    if (tastes := model._item_tastes()) is not None:
        likeness += TASTE_SHARE * (_cosines(tastes, item) - likeness)
    return likeness * habits.counts / (habits.counts + DAMPING)


def _cosines(vectors: Floats, row: int) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(vectors[row])
    return (vectors @ vectors[row]) / np.where(lengths > 0, lengths, 1)
