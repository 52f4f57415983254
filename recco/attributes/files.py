"""Files of attributes: any table with a column of user ids, or of item ids."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from recco.attributes import raw_tables
from recco.attributes.conversion import split_header
from recco.attributes.kinds import TITLE
from recco.attributes.published import with_known_headers
from recco.attributes.raw_tables import RawTable, check_limit, from_frame
from recco.errors import NoRatings, ReccoError
from recco.formats.headers import words_above_numbers
from recco.formats.layout import Expectation, Fields
from recco.formats.paths import PathLike
from recco.formats.reader import open_tables
from recco.formats.table import Dialect
from recco.tables.cells import plain
from recco.tables.header_words import name_key, names_rows, role_of

_MEMBERS = {
    "item": r"(?i)(movies?|titles|items)\.\w+|u\.item",
    "user": r"(?i)(users?|person)\.\w+|u\.user",
}


def raw_table(source: Any, noun: str, dates: str | None = None, **dialect: Any) -> RawTable:
    """The cells of a file or of a frame. `dates` is the order of day and month, if it is known."""
    is_file = isinstance(source, str | os.PathLike)
    table = _read(source, noun, Dialect(**dialect)) if is_file else from_frame(source, noun)
    return replace(table, dates=dates)


def _read(path: PathLike, noun: str, dialect: Dialect) -> RawTable:
    """All the cells of a file, or of a folder of parts. It stops as soon as it passes a limit."""
    if Path(path).is_file():
        check_limit(str(path), Path(path).stat().st_size, raw_tables.MAX_BYTES, "bytes of cells")
    expected = Expectation(2, _is_header, member=_MEMBERS[noun], has_loose_text=True)
    parts, batches, lines, n_rows, n_bytes = [], [], [], 0, 0
    for part in open_tables(path, expected, dialect):
        parts.append(part)
        places = range(part.columns.width)
        check_limit(part.name, len(places), raw_tables.MAX_COLUMNS, "columns")
        if (part.columns.names, len(places)) != (parts[0].columns.names, parts[0].columns.width):
            raise ReccoError(
                f"{part.name} has other columns than {parts[0].name}. Make them alike."
            )
        for batch in part.batches(places):
            # Where a part has only blanks, it must not decide the column's type.
            cells = [pa.nulls(len(c)) if c.null_count == len(c) else c for c in batch.columns]
            batches.append(pa.table(cells, list(map(str, places))))
            lines.append(batch.lines)
            n_rows, n_bytes = n_rows + len(batch), n_bytes + batches[-1].nbytes
            check_limit(str(path), n_rows, raw_tables.MAX_ROWS, "rows")
            check_limit(str(path), n_bytes, raw_tables.MAX_BYTES, "bytes of cells")
    first = parts[0]
    if not n_rows:
        raise NoRatings(f"{first.name} holds no {noun}s.")
    try:
        columns = [*map(plain, pa.concat_tables(batches, promote_options="permissive").columns)]
    except pa.ArrowException as error:
        raise ReccoError(f"The parts of {path} differ in a column's type: {error}") from None
    headers = list(first.columns.names or [""] * len(columns))
    raw = RawTable(first.name, headers, columns, np.concatenate(lines), first.unit, first.facts)
    if len(parts) > 1:
        facts = first.facts | {"file": str(path)}
        raw = replace(raw, name=str(path), lines=1 + np.arange(n_rows), unit="row", facts=facts)
    return raw if first.columns.names else with_known_headers(raw, noun)


def _is_header(first: Fields, below: Sequence[Fields]) -> bool:
    keys = [name_key(split_header(cell)[0]) for cell in first]
    names_id = role_of(keys[0]) in ("user", "item") or (keys[0] != "" and names_rows(keys[0]))
    if names_id and not any(character.isdecimal() for character in keys[0]):
        return True
    if any(cell.strip().isdecimal() for cell in first):
        return not first[0] and first[1:] == [str(n) for n in range(len(first) - 1)]
    names_column = any(re.fullmatch(TITLE, key) or role_of(key) in ("user", "item") for key in keys)
    are_codes = len(below) > 1 and all(re.search("[0-9]", row[0]) for row in below)
    above_codes = are_codes and not re.search("[0-9]", first[0])
    return names_id or names_column or above_codes or words_above_numbers(first, below)
