"""Names for the columns of tables that have no header, such as MovieLens's and EachMovie's."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recco.attributes.kinds import kind_of
from recco.attributes.list_columns import lists_of
from recco.attributes.raw_tables import RawTable
from recco.tables.cells import TEXT, as_flags

# A layout is known by its cells: the header of each column, and what nearly all of its cells match.
_ANY, _WHOLE, _FLAG, _SEX = ".*", "[0-9]*", "0|-?1", "[MF]?"
_USERS = (
    {"user": _WHOLE, "age": _WHOLE, "gender": _SEX, "occupation": _ANY, "zip": _ANY},  # u.user
    {"user": _WHOLE, "gender": _SEX, "age": _WHOLE, "occupation:token": _WHOLE, "zip": _ANY},
    {"user": _WHOLE, "age": _WHOLE, "gender": _SEX, "zip": _ANY},  # EachMovie
)
# MovieLens 100K and EachMovie flag these genres in their last columns.
_FILMS = (
    (
        ["item", "title", "released", "video_released", "url"],
        "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
        "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western",
    ),
    (
        [
            "item",
            "title",
            "url",
            "imdb_url",
            "in_theaters",
            "released",
            "on_video",
            "video_released",
        ],
        "Action Animation Art/Foreign Classic Comedy Drama Family Horror Romance Thriller",
    ),
)


def with_known_headers(table: RawTable, noun: str) -> RawTable:
    """Name the columns of a published layout; or else an item's title and tags, if it has any."""
    columns = table.columns
    if noun == "user":
        for layout in _USERS:
            if len(layout) == len(columns) and all(map(_all_match, columns, layout.values())):
                return replace(table, headers=list(layout))
        return table
    for headers, listed in _FILMS:
        genres, flags = listed.split(), columns[len(headers) :]
        if len(flags) == len(genres) and all(_all_match(flag, _FLAG) for flag in flags):
            is_set = np.column_stack([as_flags(pc.match_substring(flag, "1")) for flag in flags])
            tags = lists_of(pa.array(genres, TEXT).take(is_set.nonzero()[1]), is_set.sum(axis=1))
            kept = [*columns[: len(headers)], tags]
            return replace(table, headers=[*headers, "genres"], columns=kept)
    headers = ["item", *table.headers[1:]]
    kinds = {n: kind_of("", columns[n], noun) for n in range(1, len(columns))}
    worded = [n for n, kind in kinds.items() if kind in ("category", "text", "tags")]
    if worded and 2 * len(columns[worded[0]].unique()) > len(table.lines):
        headers[worded[0]] = "title"
        if len(columns) == 3 and len(worded) == 2:
            headers[worded[1]] = "genres"
    return replace(table, headers=headers)


def _all_match(column: pa.Array, pattern: str) -> bool:
    return all(re.fullmatch(pattern, (cell or "").strip()) for cell in column[:200].to_pylist())
