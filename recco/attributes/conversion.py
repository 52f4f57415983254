"""The six kinds of attribute, and converting a column of any type to one of them."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recco.attributes.amounts import amounts, bounded
from recco.attributes.list_columns import is_list, list_lengths, lists_of
from recco.attributes.texts import as_tags, clean_text, without_blanks
from recco.compute.arrays import Floats, Ints
from recco.messages import option, shown
from recco.tables.cells import TEXT, BadCell, as_flags, matching
from recco.tables.dates import is_dated, read_times
from recco.tables.numbers import MAX_MAGNITUDE, as_floats, is_numeric
from recco.tables.times import Times

Kind = Literal["category", "tags", "number", "date", "text", "vector"]

TYPES: dict[Kind, pa.DataType] = {
    "category": TEXT,
    "tags": pa.large_list(TEXT),
    "number": pa.float64(),
    "date": pa.timestamp("us"),
    "text": TEXT,
    "vector": pa.large_list(pa.float32()),
}
"""How each kind is held. A blank is null in all of them."""
MONTH = "[12][0-9]{3}-[01][0-9]"
_FLOAT = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
VECTOR = rf"^[\[({{]?\s*{_FLOAT}((\s*[,;|]\s*|\s+){_FLOAT})+\s*[\])}}]?$"


def split_header(name: str) -> tuple[str, str | None]:
    """A header's name, and the type that RecBole's files add to it, as in `class:token_seq`."""
    found = re.fullmatch("(.+):((?:token|float)(?:_seq)?)", name)
    return (found[1], found[2]) if found else (name, None)


def convert(
    column: pa.Array,
    kind: Kind,
    header: str = "",
    dates: str | None = None,
    known: Floats | None = None,
) -> pa.Array:
    """A column of any type as one of `TYPES`. A cell that is not of the kind becomes blank.

    `dates` is "day-first" or "month-first", for a column in which every date could be either.
    `known` are the numbers that the column has held so far.
    """
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if kind == "tags":
        return as_tags(column, by_spaces=split_header(header)[1] == "token_seq")
    if kind == "vector":
        return _as_vectors(column)
    if kind == "date":
        return _as_dates(column, dates)
    if kind == "number" and is_numeric(column):
        return pa.array(bounded(as_floats(column)), from_pandas=True)
    texts = clean_text(column)
    if kind == "number":
        flags = pc.index_in(pc.utf8_lower(texts), pa.array(["false", "true"], TEXT))
        return pc.coalesce(
            pa.array(amounts(texts, known), from_pandas=True), flags.cast(pa.float64())
        )
    if kind == "category":
        # pandas writes the code 7 as 7.0 in a column that has blanks, and a spreadsheet has TRUE.
        texts = pc.replace_substring_regex(texts, r"^([0-9]+)\.0$", r"\1")
        is_flag = pc.match_substring_regex(texts, "^(?i:true|false)$")
        return without_blanks(pc.if_else(is_flag, pc.utf8_lower(texts), texts))
    return texts


def lost_cells(given: pa.Array, converted: pa.Array) -> Ints:
    """The rows that `convert` made blank, though they were not."""
    rows = np.flatnonzero(as_flags(converted.is_null()))
    cells = without_blanks(clean_text(given.take(rows)))
    return rows[matching(cells, r"[\pL\pN]")]


def date_readings(column: pa.Array, order: str | None) -> list[Times]:
    """The column under the order of day and month that reads most cells; or under both, if tied."""
    if not is_dated(column):
        # A catalogue often knows only the year, or the month, of its older items.
        column = pc.replace_substring_regex(clean_text(column), "^([12][0-9]{3})$", r"\1-01")
        column = pc.replace_substring_regex(column, f"^({MONTH})$", r"\1-01")
    readings = list(read_times(column, order).by_order.values())
    n_blank = [np.isnat(times).sum() for times in readings]
    return [times for times, n in zip(readings, n_blank, strict=True) if n == min(n_blank)]


def _as_dates(column: pa.Array, order: str | None) -> pa.Array:
    first, *others = date_readings(column, None)
    if others and (differs := first.view(np.int64) != others[0].view(np.int64)).any():
        if order is None:
            index = int(differs.argmax())
            raise BadCell(
                index,
                f"{shown(column[index].as_py())} may be day-first or month-first. "
                f"Write dates as 2024-01-31, or say which with {option('dates')}.",
            )
        first = date_readings(column, order)[0]
    return pa.array(first, TYPES["date"])


def split_numbers(texts: pa.Array) -> pa.Array:
    texts = pc.if_else(pc.match_substring_regex(texts, VECTOR), texts, None)
    parts = pc.split_pattern_regex(pc.utf8_trim(texts, "[](){} \t\n"), r"[,;|\s]+")
    return lists_of(parts.flatten().cast(pa.float64()), list_lengths(parts))


def _as_vectors(column: pa.Array) -> pa.Array:
    """Vectors of another length than the usual one, or with a gap in them, are blank."""
    if not (is_list(column) and is_numeric(column.flatten())):
        column = split_numbers(clean_text(column))
    counts, values = list_lengths(column), column.flatten()
    if not len(values):
        return pa.nulls(len(column), TYPES["vector"])
    floats = values.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    keep = counts == np.bincount(counts[counts > 0]).argmax()
    gaps = np.flatnonzero(~(np.abs(floats) <= MAX_MAGNITUDE))
    keep[np.searchsorted(np.cumsum(counts), gaps, side="right")] = False
    return lists_of(pa.array(floats[np.repeat(keep, counts)]), counts * keep)
