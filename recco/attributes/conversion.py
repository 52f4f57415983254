"""The six kinds of attribute, and converting a column of any type to one of them."""

import csv
import html
import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recco.attributes.amounts import amounts, bounded
from recco.compute.arrays import Ints
from recco.messages import option, shown
from recco.tables.cells import BLANKS, TEXT, BadCell, as_flags
from recco.tables.dates import is_dated, read_times
from recco.tables.numbers import MAX_MAGNITUDE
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
_NO_TAG = pa.array(["unknown", "(no genres listed)", *(b for b in BLANKS if b != "na")], TEXT)
BRACKETED = r"(?s)^(\[.*\]|\{.*\}|\(['\"].*\)|\(\))$"
MONTH = "[12][0-9]{3}-[01][0-9]"
_FLOAT = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
VECTOR = rf"^[\[({{]?\s*{_FLOAT}((\s*[,;|]\s*|\s+){_FLOAT})+\s*[\])}}]?$"
_QUOTED = re.compile(r"""(?<!\\)(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')""")
_NAME_FIELD = re.compile(r"""["']name["']: *""" + _QUOTED.pattern)
_FIELD = re.compile(rf"{_QUOTED.pattern}: *(?:{_QUOTED.pattern}|([\w.-]+))")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))")
_ENTITY = "&#?[A-Za-z0-9]{2,8};"
_PART = "\x1f"


def split_header(name: str) -> tuple[str, str | None]:
    """A header's name, and the type that RecBole's files add to it, as in `class:token_seq`."""
    found = re.fullmatch("(.+):((?:token|float)(?:_seq)?)", name)
    return (found[1], found[2]) if found else (name, None)


def is_list(column: pa.Array) -> bool:
    return isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def convert(column: pa.Array, kind: Kind, header: str = "", dates: str | None = None) -> pa.Array:
    """A column of any type as one of `TYPES`. A cell that is not of the kind becomes blank.

    `dates` is "day-first" or "month-first", for a column in which every date could be either.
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
    texts = as_text(column)
    if kind == "number":
        flags = pc.index_in(pc.utf8_lower(texts), pa.array(["false", "true"], TEXT))
        return pc.coalesce(pa.array(amounts(texts), from_pandas=True), flags.cast(pa.float64()))
    if kind == "category":
        # pandas writes the code 7 as 7.0 in a column that has blanks, and a spreadsheet has TRUE.
        texts = pc.replace_substring_regex(texts, r"^([0-9]+)\.0$", r"\1")
        is_flag = pc.match_substring_regex(texts, "^(?i:true|false)$")
        return without_blanks(pc.if_else(is_flag, pc.utf8_lower(texts), texts))
    return texts


def lost_cells(given: pa.Array, converted: pa.Array) -> Ints:
    """The rows that `convert` made blank, though they were not."""
    rows = np.flatnonzero(as_flags(converted.is_null()))
    cells = without_blanks(as_text(given.take(rows)))
    return rows[as_flags(pc.match_substring_regex(cells, r"[\pL\pN]"))]


def as_text(column: pa.Array) -> pa.Array:
    """Each cell as trimmed text in one Unicode form; null if it is empty."""
    if is_list(column):
        column = pc.binary_join(as_tags(column), pa.scalar("|", TEXT))
    elif pa.types.is_floating(column.type):
        values = as_floats(column)
        whole = (np.abs(values) < 2**53) & (values == np.round(values))
        digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(TEXT)
        column = pc.if_else(whole, digits, pa.array(values, from_pandas=True).cast(TEXT))
    elif pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        cells = column.to_pylist()
        column = pa.array([cell and cell.decode(errors="backslashreplace") for cell in cells], TEXT)
    texts = pc.utf8_trim_whitespace(column.cast(TEXT))
    # Arrow's `utf8_normalize` only decomposes.
    texts = _changed(
        texts, pc.invert(pc.string_is_ascii(texts)), partial(unicodedata.normalize, "NFC")
    )
    return _null_where(texts, pc.is_in(texts, pa.array(["", "\\N"], TEXT)))


def lengths(lists: pa.Array) -> Ints:
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def lists_of(values: pa.Array, counts: Ints) -> pa.Array:
    """Consecutive runs of `values`, a list a row. An empty run is null."""
    offsets = pa.array(np.concatenate([[0], np.cumsum(counts)]), pa.int64())
    return pa.LargeListArray.from_arrays(offsets, values, mask=pa.array(counts == 0))


def unescaped(texts: pa.Array) -> pa.Array:
    """Without the HTML entities of scraped catalogues, whose semicolons separate nothing."""

    def decoded(cell: str) -> str:
        return re.sub(_ENTITY, lambda found: html.unescape(found[0]), cell)

    return _changed(texts, pc.match_substring_regex(texts, _ENTITY), decoded)


def _changed(texts: pa.Array, flags: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """Python changes only the flagged cells."""
    flagged = as_flags(flags)
    if not flagged.any():
        return texts
    cells = [change(cell) for cell in texts.filter(flagged).to_pylist()]
    return pc.replace_with_mask(texts, pa.array(flagged), pa.array(cells, TEXT))


def is_numeric(column: pa.Array) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration)
    return any(test(column.type) for test in tests)


def as_floats(column: pa.Array) -> np.ndarray:
    if pa.types.is_duration(column.type):
        return column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if column.type == pa.float32() or pa.types.is_decimal(column.type):
        column = column.cast(TEXT)  # by way of text, so that 9.99 stays 9.99
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _null_where(column: pa.Array, blank: pa.Array) -> pa.Array:
    return pc.if_else(blank, None, column) if pc.any(blank).as_py() else column


def without_blanks(texts: pa.Array) -> pa.Array:
    """Words for "no value" become null. Among two-letter codes, NA is a place."""
    short = pc.if_else(pc.less(pc.binary_length(texts), 5), texts, None)
    blank = pc.is_in(pc.utf8_lower(short), pa.array(BLANKS, TEXT))
    others = texts.filter(pc.invert(blank))
    if pc.all(pc.match_substring_regex(others, "^[A-Z]{2,4}$")).as_py():
        blank = pc.and_(blank, pc.not_equal(texts, "NA").fill_null(True))
    return _null_where(texts, blank)


def date_readings(column: pa.Array, order: str | None) -> list[Times]:
    """The column under the order of day and month that reads most cells; or under both, if tied."""
    if not is_dated(column):
        # A catalogue often knows only the year, or the month, of its older items.
        column = pc.replace_substring_regex(as_text(column), "^([12][0-9]{3})$", r"\1-01")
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
    return lists_of(parts.flatten().cast(pa.float64()), lengths(parts))


def _as_vectors(column: pa.Array) -> pa.Array:
    """Vectors of another length than the usual one, or with a gap in them, are blank."""
    if not (is_list(column) and is_numeric(column.flatten())):
        column = split_numbers(as_text(column))
    counts, values = lengths(column), column.flatten()
    if not len(values):
        return pa.nulls(len(column), TYPES["vector"])
    floats = values.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    keep = counts == np.bincount(counts[counts > 0]).argmax()
    gaps = np.flatnonzero(~(np.abs(floats) <= MAX_MAGNITUDE))
    keep[np.searchsorted(np.cumsum(counts), gaps, side="right")] = False
    return lists_of(pa.array(floats[np.repeat(keep, counts)]), counts * keep)


def as_tags(column: pa.Array, by_spaces: bool = False) -> pa.Array:
    if not is_list(column):
        texts = as_text(column).dictionary_encode()
        split = pc.utf8_split_whitespace if by_spaces else _split_tags
        column = split(unescaped(texts.dictionary)).take(texts.indices)
    rows, tags = np.repeat(np.arange(len(column)), lengths(column)), column.flatten()
    while is_list(tags) or (isinstance(tags, pa.StructArray) and tags.type.num_fields):
        if is_list(tags):  # paths such as [["Toys", "Puzzles"], ["Games"]]
            rows, tags = np.repeat(rows, lengths(tags)), tags.flatten()
        else:  # such as [{"id": 18, "name": "Drama"}]
            tags = tags.flatten()[max(0, tags.type.get_field_index("name"))]
    tags = as_text(tags)
    keep = as_flags(tags.is_valid()) & ~as_flags(pc.is_in(pc.utf8_lower(tags), _NO_TAG))
    return lists_of(tags.filter(keep), np.bincount(rows[keep], minlength=len(column)))


def _split_tags(texts: pa.Array) -> pa.Array:
    """A column has one separator: beside `|`, a comma is part of a tag."""
    listed = as_flags(pc.match_substring_regex(texts, BRACKETED))
    loose = texts.filter(~listed)
    separator = next(
        (mark for mark in "|;" if pc.any(pc.match_substring(loose, mark)).as_py()), ","
    )
    parted = pc.replace_substring(texts, separator, _PART)
    cells = [_PART.join(_listed(cell)) for cell in texts.filter(listed).to_pylist()]
    parted = pc.replace_with_mask(parted, pa.array(listed), pa.array(cells, TEXT))
    return pc.split_pattern(parted, _PART)


def _listed(cell: str) -> list[str]:
    """The entries of a list or record, as JSON, Python, NumPy or PostgreSQL prints it."""
    if cell[0] == "{" and not re.match(r"""\{\s*["'][^"']*["']:""", cell):
        return next(csv.reader([cell[1:-1].replace("\n", " ").replace("\r", " ")]), [])
    quoted = _NAME_FIELD.findall(cell) or _QUOTED.findall(cell)
    if not quoted or not re.match(r"""[\[({\s]*["']""", cell):
        return re.split("[,;|]", cell.strip("[](){}"))
    entries = (_ESCAPE.sub(_unescaped, double or single) for double, single in quoted)
    if cell[0] == "{" and not _NAME_FIELD.search(cell):  # such as {"Colour": "red", "Size": 8}
        pairs = _FIELD.findall(cell)
        entries = (_ESCAPE.sub(_unescaped, f"{a}{b}: {''.join(rest)}") for a, b, *rest in pairs)
    # JSON writes a character past U+FFFF as two surrogates.
    return [e.encode("utf-16", "surrogatepass").decode("utf-16", "replace") for e in entries]


def _unescaped(found: re.Match[str]) -> str:
    return chr(int(found[1], 16)) if found[1] else found[2]
