"""The items one by one: their titles, and how each user cluster rates them."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints
from recco.compute.triples import Triples
from recco.errors import ReccoError, warn
from recco.io.sources import PathLike
from recco.io.titles import read_titles
from recco.ratings import Ids, Ratings
from recco.segmentation.disclosure import listable, publishable_cells
from recco.segmentation.labels import UNPLACED, Labels, ratio
from recco.segmentation.traits import Column, columns_of, listed


@dataclass(frozen=True, eq=False)
class Tally:
    """The count and the sum of some values, as (items, user clusters)."""

    counts: Ints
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
        return cls(counts.astype(int), sums)

    def only(self, cells: Bools) -> "Tally":
        return Tally(self.counts * cells, self.sums * cells)

    def means(self, shrinkage: float = 0) -> Floats:
        """`shrinkage` pseudo-ratings of 0 keep rarely rated items from standing out."""
        return ratio(self.sums, self.counts + shrinkage)


@dataclass(frozen=True, eq=False)
class Catalogue:
    """What may be published of each item. A count of 0 stands for any that may not."""

    titles: list[str]
    """An item with no title goes by its id, with # before a number."""
    counts: Ints
    means: Floats
    by_cluster: Tally

    @classmethod
    def of(cls, cells: Triples, labels: Labels, titles: list[str]) -> "Catalogue":
        cells = listable(cells, labels)
        counts = cells.column_counts
        means = ratio(np.bincount(cells.columns, cells.values, cells.n_columns), counts)
        tally = Tally.of(cells, labels)
        return cls(titles, counts, means, tally.only(publishable_cells(tally.counts, counts)))

    def leading(self, scores: Floats | Ints, among: Ints, n_items: int) -> Ints:
        """The items of `among` that may be listed and score highest."""
        among = among[self.counts[among] > 0]
        return among[np.argsort(-scores[among], kind="stable")[:n_items]]

    def best(self, scores: Floats | Ints, among: Ints, n_titles: int) -> list[str]:
        """The titles of the `leading` items."""
        return [self.titles[item] for item in self.leading(scores, among, n_titles)]


def describe_catalogue(
    ratings: Ratings, titles: pd.DataFrame | PathLike | None
) -> tuple[list[str], list[Column]]:
    """Each item's title, and the columns that describe items. `titles` adds to the attributes."""
    ids, attributes = ratings.item_ids, ratings.item_attributes
    names = [f"#{item}" if item.isdecimal() else item for item in ids]
    columns, titled, rows = columns_of(attributes, ids), None, None
    if attributes is not None and (own := attributes.titles(ids)) is not None:
        names = [title or name for title, name in zip(own, names, strict=True)]
        titled, rows = attributes.ids, attributes.rows_of(ids)
    if titles is not None:
        table = _checked(
            read_titles(titles, known=ids) if isinstance(titles, str | os.PathLike) else titles
        )
        titled, positions = Ids.encode(table["item"])
        rows = np.append(ids.locate(titled, "item"), UNKNOWN)[positions]
        tags: list[tuple[str, ...]] = [()] * len(ids)
        for item, title, cell in zip(rows, table["title"], table["tags"], strict=True):
            if item != UNKNOWN:
                names[item] = names[item] if pd.isna(title) else str(title)
                tags[item] = _as_tags(cell)
        if not any(column.kind == "tags" for column in columns):
            columns.append(listed("tags", tags, "tags"))
    if titled is not None and rows is not None:
        _warn_of_untitled(len(ids) - len(np.unique(rows[rows != UNKNOWN])), ids, titled)
    return names, columns


def _warn_of_untitled(n_untitled: int, ids: Ids, titled: Ids) -> None:
    if n_untitled:
        spellings = f" The log has {ids.sample()}; the titles have {titled.sample()}."
        warn(
            f"{n_untitled:,} of the {len(ids):,} items have no title, and go by their ids."
            + (spellings if n_untitled == len(ids) else "")
        )


def _checked(table: object) -> pd.DataFrame:
    if not (isinstance(table, pd.DataFrame) and {"item", "title"} <= set(table.columns)):
        raise ReccoError("titles must be a file, or a frame with the columns item and title.")
    return table if "tags" in table else table.assign(tags=None)


def _as_tags(cell: Any) -> tuple[str, ...]:
    words = cell.split("|") if isinstance(cell, str) else cell if np.iterable(cell) else ()
    return tuple(dict.fromkeys(str(word) for word in words if word))
