"""From a raw table to `Attributes`: its column of ids, its repeats, and its join to a log."""

import os
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from recco.attributes.conversion import TYPES, Kind, convert, lost_cells, split_header
from recco.attributes.files import read_raw_table
from recco.attributes.kinds import TITLE, kind_of
from recco.attributes.raw_tables import RawTable, attribute_columns, from_frame
from recco.attributes.table import Attributes
from recco.compute.arrays import UNKNOWN, Ints
from recco.errors import NoRatings, ReccoError, check_choice, warn
from recco.messages import shown
from recco.tables.cells import TEXT, BadCell
from recco.tables.columns import Columns
from recco.tables.header_words import name_key, names_rows, role_of
from recco.tables.ids import Ids

MIN_JOINED = 0.1
"""The share of the table's ids or of the log's, whichever are fewer, that must be in both.

Below it, those that join are more likely to be chance meetings of two numberings.
"""


def as_attributes(
    source: Any,
    noun: str,
    rated: Ids | None = None,
    *,
    id_column: str | int | None = None,
    kinds: Mapping[str, Kind] | None = None,
) -> Attributes:
    """The attributes of users or of items (`noun`), from a frame, a path or `Attributes`.

    With `rated`, the ids of a log, a table that joins to nearly none of them is refused. `kinds`
    fixes the kinds of the columns that it names, as for new rows of a table that is already known.
    """
    check_choice("The side", noun, ("user", "item"))
    if isinstance(source, Attributes):
        if source.noun != noun:
            raise ReccoError(f"These are attributes of {source.noun}s, not of {noun}s.")
        if rated is not None:
            _check_join(source.ids, rated, noun, source.source.get("file", "The table"))
        return source
    if isinstance(source, str | os.PathLike):
        source = read_raw_table(source, noun)
    table = source if isinstance(source, RawTable) else from_frame(source, noun)
    kinds = kinds or {}
    if id_column is None:
        key = find_key(table, noun, rated, attributes=kinds)
    else:
        key = Columns(table.headers, [], len(table.headers)).pick(id_column)
    ids, positions = row_ids(table, key, noun)
    if rated is not None:
        _check_join(ids, rated, noun, table.name, table, key)
    _refuse_totals(table, ids.texts[positions[-1]], rated)
    first_rows = np.unique(positions, return_index=True)[1]
    places = [n for n in range(len(table.headers)) if n != key and not _numbers_rows(table, n)]
    columns, found_kinds, n_lost = {}, {}, {}
    for header, cells in attribute_columns(table, places, noun).items():
        name, kind = _known_as(split_header(header)[0], kinds)
        column, found_kinds[name], n_lost[name] = _converted(table, header, cells, kind, noun)
        _refuse_clashes(table, column, name, ids, positions, first_rows, noun)
        columns[name] = column.take(first_rows)
    facts: dict[str, Any] = {"file": table.name, "id_column": table.headers[key] or str(key + 1)}
    facts |= table.facts | {"n_rows": len(positions), "n_unreadable": n_lost}
    return Attributes(noun, ids, columns, found_kinds, facts)


def find_key(
    table: RawTable, noun: str, rated: Ids | None, attributes: Collection[str] = ()
) -> int:
    """The column of ids: the one headed as such, or else the first that could be.

    It is none of the columns that are already known as `attributes`.
    """
    headers = [split_header(header)[0] for header in table.headers]
    keys = [name_key(header) for header in headers]
    places = [n for n, column in enumerate(table.columns) if not pa.types.is_nested(column.type)]
    places = [n for n in places if headers[n] not in attributes]
    own = [n for n in places if role_of(headers[n]) == noun]
    untitled = [n for n in own if not re.fullmatch(TITLE, keys[n])]
    plain_ids = [n for n in places if keys[n] == "id"]
    if plain_ids and untitled:  # beside `id`, `artist` describes the row, but `sku` may name it
        ids = _distinct(table.columns[untitled[0]])
        is_key = len(ids) == len(table.lines) if rated is None else _joins(ids, rated)
        plain_ids = untitled if is_key else plain_ids
    for named in (
        [n for n in places if keys[n] == noun],
        [n for n in untitled if keys[n].endswith("id")],
        plain_ids,
        untitled,
    ):
        if named:
            return named[0]
    if not places:
        raise ReccoError(f"{table.name} has no column of {noun} ids. Add one, headed {noun}.")
    other = "user" if noun == "item" else "item"
    if role_of(headers[places[0]]) == other and not re.fullmatch(TITLE, keys[places[0]]):
        raise ReccoError(
            f"{table.name} starts with {table.label(places[0])}, so it seems to be about {other}s "
            f"and not {noun}s. Pass it as the {other}s, or head its column of ids {noun}."
        )
    if len(places) > 1 and not headers[places[0]] and headers[places[1]]:
        # An index without a name holds the ids, or only numbers the rows.
        index, second = places[:2]
        ids = _distinct(table.columns[second])
        is_key = len(ids) == len(table.lines) and not re.fullmatch(TITLE, keys[second])
        joins = is_key if rated is None else _joins(ids, rated)
        return second if joins and (rated is not None or _numbers_rows(table, index)) else index
    if len(places) > 1 and re.fullmatch(TITLE, keys[places[0]]):
        # A log may name its items by their titles, or by the codes beside them.
        titles, codes = (_distinct(table.columns[place]) for place in places[:2])
        is_code = len(codes) >= len(titles) if rated is None else not _joins(titles, rated)
        return places[1] if is_code else places[0]
    return places[0]


def row_ids(table: RawTable, key: int, noun: str) -> tuple[Ids, Ints]:
    """The distinct ids, and each row's position among them."""
    if not len(table.lines):
        raise NoRatings(f"{table.name} holds no {noun}s.")
    ids, positions = Ids.encode(table.columns[key].to_pandas(integer_object_nulls=True))
    if (blank := positions == UNKNOWN).any():
        raise ReccoError(
            f"{table.origin(blank.argmax())}: the {noun} column is blank. "
            "Fill in the id, or delete the row."
        )
    ids.refuse_mangled(noun)
    return ids, positions


def _better_key(table: RawTable, key: int, rated: Ids, noun: str) -> str:
    """A sentence on the column that would join more of `rated` than `key` does, if there is one."""
    counts = {
        place: _n_shared(ids, rated)
        for place, column in enumerate(table.columns[:100])
        if place == key or not (pa.types.is_nested(column.type) or _numbers_rows(table, place))
        if _joins(ids := _distinct(column), rated) and 2 * len(ids) > min(len(column), len(rated))
    }
    best = max(counts, key=counts.__getitem__, default=key)
    if best == key or counts[best] <= counts.get(key, 0):
        return ""
    return (
        f" Its {table.label(best)} would join {counts[best]:,} of them: "
        f"head that column {noun}, or name it in recco.read_attributes(id_column=)."
    )


def warn_of_better_key(table: RawTable, key: int, ids: Ids, rated: Ids, noun: str) -> None:
    """If most of `rated` are not in the column `key`, point to a column that has more of them."""
    n_shared = _n_shared(ids, rated)
    is_poor = 2 * n_shared < min(len(ids), len(rated))
    if is_poor and (advice := _better_key(table, key, rated, noun)):
        warn(
            f"{table.name} has {n_shared:,} of the {len(rated):,} {noun}s in its "
            f"{table.label(key)}.{advice}"
        )


def _converted(
    table: RawTable, header: str, cells: pa.Array, kind: Kind | None, noun: str
) -> tuple[pa.Array, Kind, int]:
    """The cells as `kind` or as the kind that they seem, and how many were not of it."""
    try:
        kind = kind or kind_of(header, cells, noun)
        column = convert(cells, kind, header, table.dates)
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


def _numbers_rows(table: RawTable, place: int) -> bool:
    """Whether a column is an index that pandas, R or a database wrote."""
    header, column = table.headers[place], table.columns[place]
    if not any(table.headers) or not names_rows(header) or (place > 0 and not header):
        return False
    return pa.types.is_integer(column.type) or (
        column.type == TEXT and all(cell and cell.isdecimal() for cell in column[:100].to_pylist())
    )


def _distinct(column: pa.Array) -> Ids:
    return Ids(convert(column, "text").drop_null().unique().to_pylist())


def _n_shared(ids: Ids, rated: Ids) -> int:
    return len(set(ids.texts).intersection(rated.texts))


def _joins(ids: Ids, rated: Ids) -> bool:
    return _n_shared(ids, rated) >= max(1, MIN_JOINED * min(len(ids), len(rated)))


def _check_join(
    ids: Ids, rated: Ids, noun: str, name: str, table: RawTable | None = None, key: int = 0
) -> None:
    try:
        rated.locate(ids, noun)  # refuses ids that have lost their leading zeros
    except ReccoError as error:
        raise ReccoError(f"{name}: {error}") from None
    if _joins(ids, rated) or not len(rated):
        if table:
            warn_of_better_key(table, key, ids, rated, noun)
        return
    advice = _better_key(table, key, rated, noun) if table else ""
    folded = (Ids(text.casefold() for text in each.texts) for each in (ids, rated))
    if not advice and _joins(*folded):
        advice = " They differ in upper and lower case: spell them alike."
    raise ReccoError(
        f"{name} has only {_n_shared(ids, rated):,} of the log's {len(rated):,} {noun}s. The log "
        f"has ids such as {rated.sample()}, and {table.label(key) if table else 'the table'} has "
        f"{ids.sample()}.{advice or ' Give both the same ids.'}"
    )


def _refuse_totals(table: RawTable, last_id: str, rated: Ids | None) -> None:
    """A spreadsheet's last row would pass for a new item, and be recommended."""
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
