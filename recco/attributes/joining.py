"""From a frame or a file to `Attributes`: a typed column for each attribute, and a row an id."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from recco.attributes.conversion import TYPES, Kind, convert, lost_cells, split_header
from recco.attributes.files import raw_table
from recco.attributes.keys import check_join, find_key, numbers_rows, row_ids
from recco.attributes.kinds import kind_of
from recco.attributes.raw_tables import RawTable, attribute_columns
from recco.attributes.table import Attributes
from recco.compute.arrays import Floats, Ints
from recco.errors import ReccoError, check_choice, warn
from recco.messages import shown
from recco.tables.cells import BadCell
from recco.tables.header_words import name_key
from recco.tables.ids import Ids
from recco.tables.numbers import as_floats


def as_attributes(
    source: Any,
    noun: str,
    rated: Ids | None = None,
    *,
    id_column: str | int | None = None,
    kinds: Mapping[str, Kind] | None = None,
    like: Attributes | None = None,
) -> Attributes:
    """The attributes of users or of items (`noun`), from a frame, a path or `Attributes`.

    With `rated`, the ids of a log, a table that joins to nearly none of them is refused. `kinds`
    fixes the kinds of the columns that it names. New rows of a table are read `like` that table.
    """
    check_choice("The side", noun, ("user", "item"))
    if isinstance(source, Attributes):
        if source.noun != noun:
            raise ReccoError(f"These are attributes of {source.noun}s, not of {noun}s.")
        if rated is not None:
            check_join(source.ids, rated, noun, source.source.get("file", "The table"))
        return source
    table = source if isinstance(source, RawTable) else raw_table(source, noun)
    kinds = {**({} if like is None else like.kinds), **(kinds or {})}
    if id_column is None:
        key = find_key(table, noun, rated, attributes=kinds)
    else:
        key = table.heading.pick(id_column)
    ids, positions = row_ids(table, key, noun)
    if rated is not None:
        check_join(ids, rated, noun, table.name, table, key)
    _refuse_margins(table, ids.texts[positions[0]], ids.texts[positions[-1]], rated)
    first_rows = np.unique(positions, return_index=True)[1]
    places = [n for n in range(len(table.headers)) if n != key and not numbers_rows(table, n)]
    columns, found_kinds, n_lost = {}, {}, {}
    for header, cells in attribute_columns(table, places, noun).items():
        name, kind = _known_as(split_header(header)[0], kinds)
        known = as_floats(like.columns[name]) if like and like.kinds.get(name) == "number" else None
        column, found_kinds[name], n_lost[name] = _converted(
            table, header, cells, kind, noun, known
        )
        _refuse_clashes(table, column, name, ids, positions, first_rows, noun)
        columns[name] = column.take(first_rows)
    facts: dict[str, Any] = {"file": table.name, "id_column": table.headers[key] or str(key + 1)}
    facts |= table.facts | {"n_rows": len(positions), "n_unreadable": n_lost}
    return Attributes(noun, ids, columns, found_kinds, facts)


def _converted(
    table: RawTable,
    header: str,
    cells: pa.Array,
    kind: Kind | None,
    noun: str,
    known: Floats | None,
) -> tuple[pa.Array, Kind, int]:
    """The cells as `kind` or as the kind that they seem, and how many were not of it."""
    try:
        kind = kind or kind_of(header, cells, noun)
        column = convert(cells, kind, header, table.dates, known)
        lost = (
            lost_cells(cells, column) if kind in ("number", "date", "vector") else np.zeros(0, int)
        )
    except BadCell as error:
        raise ReccoError(f"{table.origin(error.index)}, column {shown(header)}: {error}") from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise ReccoError(
            f"{table.name}: column {shown(header)} holds {cells.type}, which cannot be read as an "
            "attribute. Turn it into text or numbers, or drop it."
        ) from None
    if len(lost):
        warn(
            f"{table.name}: column {shown(header)} holds {kind}s, but {len(lost):,} of its cells "
            f"are unlike the rest and count as blank, such as {shown(cells[lost[0]].as_py())} on "
            f"{table.unit} {table.lines[lost[0]]}."
        )
    return column, kind, len(lost)


def _known_as(name: str, kinds: Mapping[str, Kind]) -> tuple[str, Kind | None]:
    """The name and kind that a column has in `kinds`, where `Price` may be `price`."""
    if name not in kinds:
        name = next((known for known in kinds if name_key(known) == name_key(name) != ""), name)
    if name in kinds:
        check_choice(f"The kind of {shown(name)}", kinds[name], TYPES)
    return name, kinds.get(name)


def _refuse_margins(table: RawTable, first_id: str, last_id: str, rated: Ids | None) -> None:
    """A spreadsheet's row of units or of totals would pass for a new item, and be recommended."""
    if not first_id.strip("-\u2013\u2014") and first_id not in (rated or ()):
        raise ReccoError(f"{table.origin(0)}: {shown(first_id)} is no id. Delete this row.")
    is_total = re.fullmatch("(grand)?totals?|sum|summe|gesamt", name_key(last_id))
    if is_total and last_id not in (rated or ()):
        raise ReccoError(f"{table.origin(-1)}: {shown(last_id)} is a row of totals. Delete it.")


def _refuse_clashes(
    table: RawTable,
    column: pa.Array,
    name: str,
    ids: Ids,
    positions: Ints,
    first_rows: Ints,
    noun: str,
) -> None:
    """A row may be repeated whole, but an id has one value in each column."""
    repeats = np.flatnonzero(first_rows[positions] != np.arange(len(positions)))
    firsts = first_rows[positions[repeats]]
    if column.take(repeats).equals(column.take(firsts)):
        return
    for row, first in zip(repeats, firsts, strict=True):
        if (later := column[row].as_py()) != (earlier := column[first].as_py()):
            values = " and ".join("a blank" if v is None else shown(v) for v in (earlier, later))
            raise ReccoError(
                f"{table.name}, {table.unit}s {table.lines[first]} and {table.lines[row]}: the "
                f"{noun} {shown(ids.texts[positions[row]])} has two values of {shown(name)}, "
                f"{values}. Keep one row for each {noun}, with several values joined as a|b."
            )
