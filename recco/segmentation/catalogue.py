"""The items one by one: their titles, and how each user cluster rates them."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.triples import Triples
from recco.errors import ReccoError, warn
from recco.io.sources import PathLike
from recco.io.titles import read_titles
from recco.ratings import Ids
from recco.segmentation.labels import UNPLACED, Labels, ratio

FEWEST_TO_SHOW = 5
"""What fewer people than this make of an item is noise, and nearly personal: it is left out."""


@dataclass(frozen=True, eq=False)
class Tally:
    """The count and the sum of some values, as (items, user clusters)."""

    counts: Floats
    sums: Floats

    @classmethod
    def of(cls, cells: Triples, labels: Labels) -> "Tally":
        cells = cells.select(labels.users[cells.rows] != UNPLACED)
        shape = cells.n_columns, labels.shape[0]
        places = cells.columns.astype(np.int64) * shape[1] + labels.users[cells.rows]
        counts, sums = (
            np.bincount(places, amounts, shape[0] * shape[1]).reshape(shape).astype(float)
            for amounts in (None, cells.values)
        )
        return cls(counts, sums)

    def means(self, shrinkage: float = 0) -> Floats:
        """`shrinkage` pseudo-ratings of 0 keep rarely rated items from standing out."""
        return ratio(self.sums, self.counts + shrinkage)


@dataclass(frozen=True, eq=False)
class Catalogue:
    titles: list[str]
    """An item with no title goes by its id, with # before a number."""
    tags: list[tuple[str, ...]]
    counts: Ints
    means: Floats
    by_cluster: Tally

    @classmethod
    def of(cls, cells: Triples, labels: Labels, titles: pd.DataFrame) -> "Catalogue":
        """`titles` has the columns title and tags, and a row for each item in order."""
        counts = cells.column_counts
        means = ratio(np.bincount(cells.columns, cells.values, cells.n_columns), counts)
        return cls(
            titles["title"].tolist(),
            titles["tags"].tolist(),
            counts,
            means,
            Tally.of(cells, labels),
        )

    def best(self, scores: Floats | Ints, among: Ints, n_titles: int) -> list[str]:
        """The titles of the items of `among` that score highest."""
        order = np.argsort(-scores[among], kind="stable")[:n_titles]
        return [self.titles[item] for item in among[order]]


def titles_in_order(titles: pd.DataFrame | PathLike | None, item_ids: Ids) -> pd.DataFrame:
    """The columns title and tags, with a row for each of `item_ids`."""
    names = [f"#{item}" if item.isdecimal() else item for item in item_ids]
    tags: list[tuple[str, ...]] = [()] * len(names)
    if titles is not None:
        table = _checked(read_titles(titles) if isinstance(titles, str | os.PathLike) else titles)
        titled, rows = Ids.encode(table["item"])
        items = np.append(item_ids.locate(titled, "item"), UNKNOWN)[rows]
        for item, title, own in zip(items, table["title"], table["tags"], strict=True):
            if item != UNKNOWN:
                names[item] = names[item] if pd.isna(title) else str(title)
                tags[item] = _as_tags(own)
        if n_untitled := len(np.setdiff1d(np.arange(len(names)), items)):
            spellings = f" The log has {item_ids.sample()}; the titles have {titled.sample()}."
            warn(
                f"{n_untitled:,} of the {len(names):,} items have no title, and go by their ids."
                + (spellings if n_untitled == len(names) else "")
            )
    return pd.DataFrame({"title": names, "tags": tags})


def _checked(table: object) -> pd.DataFrame:
    if not (isinstance(table, pd.DataFrame) and {"item", "title"} <= set(table.columns)):
        raise ReccoError("titles must be a file, or a frame with the columns item and title.")
    return table if "tags" in table else table.assign(tags=None)


def _as_tags(cell: Any) -> tuple[str, ...]:
    words = cell.split("|") if isinstance(cell, str) else cell if np.iterable(cell) else ()
    return tuple(dict.fromkeys(str(word) for word in words if word))
