"""The titles and tags of items: the part of their attributes that is shown to people."""

import re
from typing import Any

import numpy as np
import pandas as pd

from recco.attributes.conversion import convert, split_header
from recco.attributes.files import raw_table
from recco.attributes.keys import find_key, row_ids, warn_of_better_key
from recco.attributes.kinds import TITLE, kind_of
from recco.attributes.raw_tables import RawTable
from recco.errors import ReccoError, warn
from recco.formats.paths import PathLike
from recco.messages import shown
from recco.ratings import Ids
from recco.tables.cells import as_flags
from recco.tables.header_words import name_key

_TAGS = "genres?|tags?|categor(y|ies)|class"


def read_titles(path: PathLike, *, known: Ids | None = None, **dialect: Any) -> pd.DataFrame:
    """Read the columns item, title and tags (a tuple of words), with a row an item.

    Any table of ids and titles will do, as do MovieLens's, MovieTweetings' and EachMovie's files.
    An item with a blank title gets its id, and one with two titles keeps the first.

    Parameters
    ----------
    path : path
        The file.
    known : Ids, optional
        The items whose titles are wanted. If few join, a warning names a column that would.
    **dialect
        `separator`, `header`, `encoding` and `sheet`, as for `read_ratings`.

    Returns
    -------
    DataFrame
        The columns item, title and tags, in the order of the file.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "movies.dat")
    ...     _ = path.write_text("1::Heat (1995)::Action|Crime")
    ...     read_titles(path).to_numpy().tolist()
    [['1', 'Heat (1995)', ('Action', 'Crime')]]
    """
    table = raw_table(path, "item", **dialect)
    key = find_key(table, "item", known)
    title_place, tag_places = _find_title_and_tags(table, key)
    ids, positions = row_ids(table, key, "item")
    if known is not None:
        warn_of_better_key(table, key, ids, known, "item")

    items, cells = ids.texts[positions], convert(table.columns[title_place], "text")
    titles = np.where(as_flags(cells.is_valid()), cells.to_numpy(zero_copy_only=False), items)
    firsts = np.unique(positions, return_index=True)[1]
    if len(clashes := np.flatnonzero(titles != titles[firsts][positions])):
        warn(
            f"{table.name} gives a second title to an item in {len(clashes):,} rows, such as "
            f"{shown(items[clashes[0]])}, on {table.unit} {table.lines[clashes[0]]}. "
            "The first title is kept."
        )
    rows = np.sort(firsts)
    tags: list[tuple[str, ...]] = [()] * len(rows)
    for place in tag_places:
        more = convert(table.columns[place], "tags", table.headers[place]).take(rows).to_pylist()
        tags = [tuple(dict.fromkeys([*a, *(b or ())])) for a, b in zip(tags, more, strict=True)]
    return pd.DataFrame({"item": items[rows], "title": titles[rows], "tags": tags})


def _find_title_and_tags(table: RawTable, key: int) -> tuple[int, list[int]]:
    keys = {n: name_key(split_header(h)[0]) for n, h in enumerate(table.headers) if n != key}
    tags = [place for place in keys if re.fullmatch(_TAGS, keys[place])]
    for pattern in ("title", TITLE, "label"):
        for place in keys:
            if re.fullmatch(pattern, keys[place]):
                return place, tags
    for place in keys:
        if place not in tags and kind_of("", table.columns[place], "item") != "number":
            return place, tags
    raise ReccoError(
        f"{table.name} needs a column of item ids and one of titles, and has "
        f"{table.heading.listing()}. Head them item and title."
    )
