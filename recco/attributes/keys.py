"""The column of ids in a table of attributes: finding it, and checking that it joins a log."""

import re
from collections.abc import Collection

import pyarrow as pa

from recco.attributes.conversion import convert, split_header
from recco.attributes.kinds import TITLE
from recco.attributes.raw_tables import RawTable
from recco.compute.arrays import UNKNOWN, Ints
from recco.errors import NoRatings, ReccoError, warn
from recco.tables.cells import TEXT
from recco.tables.header_words import name_key, names_rows, role_of
from recco.tables.ids import Ids, blank_id

MIN_JOINED = 0.1
"""The share of the table's ids or of the log's, whichever are fewer, that must be in both.

Below it, those that join are more likely to be chance meetings of two numberings.
"""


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
    return _key_by_position(table, noun, rated, places)


def _key_by_position(table: RawTable, noun: str, rated: Ids | None, places: list[int]) -> int:
    """The first of `places`, or the second where the first is an index or a title."""
    headers = [split_header(header)[0] for header in table.headers]
    keys = [name_key(header) for header in headers]
    if not places:
        raise ReccoError(f"{table.name} has no column of {noun} ids. Add one, headed {noun}.")
    other = "user" if noun == "item" else "item"
    if role_of(headers[places[0]]) == other and not re.fullmatch(TITLE, keys[places[0]]):
        raise ReccoError(
            f"{table.name} starts with {table.heading.label(places[0])}, so it seems to be about "
            f"{other}s and not {noun}s. Pass it as the {other}s, or head its column of ids {noun}."
        )
    if len(places) > 1 and not headers[places[0]] and headers[places[1]]:
        # An index without a name holds the ids, or only numbers the rows.
        index, second = places[:2]
        ids = _distinct(table.columns[second])
        is_key = len(ids) == len(table.lines) and not re.fullmatch(TITLE, keys[second])
        joins = is_key if rated is None else _joins(ids, rated)
        return second if joins and (rated is not None or numbers_rows(table, index)) else index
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
        raise blank_id(table.origin(blank.argmax()), noun)
    ids.refuse_mangled(noun)
    return ids, positions


def _better_key(table: RawTable, key: int, rated: Ids, noun: str) -> str:
    """A sentence on the column that would join more of `rated` than `key` does, if there is one."""
    counts = {
        place: _n_shared(ids, rated)
        for place, column in enumerate(table.columns[:100])
        if place == key or not (pa.types.is_nested(column.type) or numbers_rows(table, place))
        if _joins(ids := _distinct(column), rated) and 2 * len(ids) > min(len(column), len(rated))
    }
    best = max(counts, key=counts.__getitem__, default=key)
    if best == key or counts[best] <= counts.get(key, 0):
        return ""
    return (
        f" Its {table.heading.label(best)} would join {counts[best]:,} of them: "
        f"head that column {noun}, or name it in recco.read_attributes(id_column=)."
    )


def warn_of_better_key(table: RawTable, key: int, ids: Ids, rated: Ids, noun: str) -> None:
    """If most of `rated` are not in the column `key`, point to a column that has more of them."""
    n_shared = _n_shared(ids, rated)
    is_poor = 2 * n_shared < min(len(ids), len(rated))
    if is_poor and (advice := _better_key(table, key, rated, noun)):
        warn(
            f"{table.name} has {n_shared:,} of the {len(rated):,} {noun}s in its "
            f"{table.heading.label(key)}.{advice}"
        )


def numbers_rows(table: RawTable, place: int) -> bool:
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


def check_join(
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
    where = table.heading.label(key) if table else "the table"
    raise ReccoError(
        f"{name} has only {_n_shared(ids, rated):,} of the log's {len(rated):,} {noun}s. The log "
        f"has ids such as {rated.sample()}, and {where} has {ids.sample()}."
        f"{advice or ' Give both the same ids.'}"
    )
