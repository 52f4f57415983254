"""Items that are alike: taken by the same people, liked by the same people, or described alike."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Floats
from recco.errors import ReccoError, check_count, warn
from recco.serving.choices import choices_of
from recco.serving.contract import Model
from recco.serving.pairs import locate_one

FACTOR_SHARE = 0.25
"""The weight of the predictor's factors beside the SVD of who rated what."""
HALF_TRUST_COUNT = 10
"""The number of ratings at which an item's similarities are trusted by half."""
CONTENT_WEIGHT = 0.7
"""Items with equal attributes, and no ratings to go by, are this alike. It is about the cosine of
close neighbours that have many ratings, so that neither kind shuts out the other."""


def similar_items(model: Model, item: Any, n: int) -> pd.DataFrame:
    check_count("n", n)
    name, (position,) = locate_one(model.state.items.ids, item, "item")
    if position == UNKNOWN:
        raise ReccoError(
            f"The model does not know the item {name!r}. "
            f"Its item ids look like {model.state.items.ids.sample()}."
        )
    similarity = similarities(model, position)
    counts = choices_of(model.state).model.evidence.popularity.counts
    order = np.lexsort((-counts, -similarity))
    best = order[order != position][:n]
    if len(best) and not similarity[best].any():
        warn(
            f"The model has no ratings or attributes to place the item {name!r} by, so these are "
            "just the most rated items."
        )
    return pd.DataFrame(
        {
            "rank": np.arange(1, len(best) + 1),
            "item": model.state.items.ids.labels[best],
            "similarity": similarity[best],
        }
    )


def similarities(model: Model, item: int) -> Floats:
    """Every item's likeness to `item`, from -1 to 1.

    It is the cosine of who takes the items, mixed with that of the predictor's factors where it has
    them, times count / (count + 10): a few ratings can resemble anything by chance. Attributes make
    up for the trust that is missing on either side.
    """
    choices = choices_of(model.state)
    evidence = choices.model.evidence
    likeness = _cosines(evidence.loadings, item)
    counts = evidence.exposure.counts
    if (factors := model.item_vectors()) is not None:
        likeness += FACTOR_SHARE * (_cosines(factors, item) - likeness)
        counts = evidence.popularity.counts
    trust = counts / (counts + HALF_TRUST_COUNT)
    if choices.features is None or choices.features[[item]].nnz == 0:
        return likeness * trust
    trust *= trust[item]
    by_content = CONTENT_WEIGHT * evidence.content.cosines(choices.features, item)
    return trust * likeness + (1 - trust) * by_content


def _cosines(vectors: Floats, row: int) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(vectors[row])
    return (vectors @ vectors[row]).astype(np.float64) / np.where(lengths > 0, lengths, 1)
