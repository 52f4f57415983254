"""Files of attributes: any table with a column of user ids, or of item ids."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from recco.errors import ReccoError, check_choice
from recco.io.headers import words_above_numbers
from recco.io.layout import Cells, Kind
from recco.io.reader import open_table
from recco.io.sources import PathLike
from recco.io.table import Dialect
from recco.ratings import Attributes, as_attributes, raw_tables
from recco.ratings import kinds as attribute_kinds
from recco.ratings.cells import plain
from recco.ratings.header_words import name_key, names_rows, role_of
from recco.ratings.published import with_known_headers
from recco.ratings.raw_tables import RawTable, check_limit, from_frame
from recco.ratings.times import DATE_ORDERS

_MEMBERS = {
    "item": r"(?i)(movies?|titles|items)\.\w+|u\.item",
    "user": r"(?i)(users?|person)\.\w+|u\.user",
}


def read_attributes(
    source: Any,
    side: str,
    *,
    id_column: str | int | None = None,
    kinds: Mapping[str, attribute_kinds.Kind] | None = None,
    dates: str | None = None,
    **dialect: Any,
) -> Attributes:
    """Read a table of attributes, where `Ratings.with_attributes` would guess wrong.

    Parameters
    ----------
    source : path or frame
        A column of ids, and any other columns.
    side : {"user", "item"}
        Whose attributes they are.
    id_column : str or int, optional
        The column of ids, by name or by number from 1.
    kinds : dict, optional
        For any column, "category", "tags", "number", "date", "text" or "vector".
    dates : {"day-first", "month-first"}, optional
        For a column in which every date could be either, as 01/02/2024 could.
    **dialect
        `separator`, `header`, `encoding` and `sheet`, as for `read_ratings`.

    Examples
    --------
    >>> read_attributes({"user": [1, 2], "job": [7, 12]}, "user", kinds={"job": "category"})
    Attributes(2 users; job: category)
    """
    check_choice("side", side, _MEMBERS)
    check_choice("dates", dates, (None, *DATE_ORDERS))
    is_file = isinstance(source, str | os.PathLike)
    table = read_raw_table(source, side, **dialect) if is_file else from_frame(source, side)
    attributes = as_attributes(replace(table, dates=dates), side, id_column=id_column, kinds=kinds)
    for name in kinds or ():
        check_choice("A column in kinds", name, attributes.kinds)
    return attributes


def read_raw_table(path: PathLike, noun: str, **dialect: Any) -> RawTable:
    """All the cells of a file. It stops at a limit as soon as it has read that far."""
    if Path(path).is_file():
        check_limit(str(path), Path(path).stat().st_size, raw_tables.MAX_BYTES, "bytes of cells")
    kind = Kind(2, _is_header, member=_MEMBERS[noun])
    with open_table(path, kind, Dialect(**dialect)) as table:
        width, batches, n_rows, n_bytes = table.columns.width, [], 0, 0
        check_limit(table.name, width, raw_tables.MAX_COLUMNS, "columns")
        for batch in table.batches(range(width)):
            batches.append(batch)
            n_rows += len(batch)
            n_bytes += sum(column.nbytes for column in batch.columns)
            check_limit(table.name, n_rows, raw_tables.MAX_ROWS, "rows")
            check_limit(table.name, n_bytes, raw_tables.MAX_BYTES, "bytes of cells")
    if not n_rows:
        raise ReccoError(f"{table.name} holds no {noun}s.")
    columns = [plain(pa.chunked_array([b.columns[n] for b in batches])) for n in range(width)]
    lines = np.concatenate([batch.lines for batch in batches])
    headers = list(table.columns.names or [""] * width)
    raw = RawTable(table.name, headers, columns, lines, table.unit, table.facts)
    return raw if table.columns.names else with_known_headers(raw, noun)


def _is_header(first: Cells, below: Sequence[Cells]) -> bool:
    keys = [name_key(attribute_kinds.split_header(cell)[0]) for cell in first]
    names_id = role_of(keys[0]) in ("user", "item") or (keys[0] != "" and names_rows(keys[0]))
    if names_id and not any(character.isdecimal() for character in keys[0]):
        return True
    if any(cell.strip().isdecimal() for cell in first):
        return not first[0] and first[1:] == [str(n) for n in range(len(first) - 1)]
    names_column = any(
        re.fullmatch(attribute_kinds.TITLE, key) or role_of(key) in ("user", "item") for key in keys
    )
    are_codes = len(below) > 1 and all(re.search("[0-9]", row[0]) for row in below)
    above_codes = are_codes and not re.search("[0-9]", first[0])
    return names_id or names_column or above_codes or words_above_numbers(first, below)
