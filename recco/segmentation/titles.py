"""The items' titles and tags, from the attributes of a log or from a table of titles."""

import os
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, take
from recco.errors import ReccoError, warn
from recco.formats.paths import PathLike
from recco.io.titles import read_titles
from recco.ratings import Ids, Ratings
from recco.segmentation.columns import Column, column_of_lists, columns_of


def titles_and_columns(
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
        rows = take(ids.locate(titled, "item"), positions, UNKNOWN)
        tags: list[tuple[str, ...]] = [()] * len(ids)
        for item, title, cell in zip(rows, table["title"], table["tags"], strict=True):
            if item != UNKNOWN:
                names[item] = names[item] if pd.isna(title) else str(title)
                tags[item] = _as_tags(cell)
        if not any(column.kind == "tags" for column in columns):
            columns.append(column_of_lists("tags", tags, "tags"))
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
