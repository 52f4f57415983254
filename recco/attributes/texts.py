"""Cells of any type as clean text, or as tags."""

import csv
import html
import re
import unicodedata
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recco.attributes.list_columns import is_list, list_lengths, lists_of
from recco.compute.ragged import rows_of
from recco.tables.cells import BLANKS, TEXT, as_flags, matching
from recco.tables.numbers import as_floats

_NO_TAG = pa.array(["unknown", "(no genres listed)", *(b for b in BLANKS if b != "na")], TEXT)
BRACKETED = r"(?s)^(\[.*\]|\{.*\}|\(['\"].*\)|\(\))$"
_QUOTED = re.compile(r"""(?<!\\)(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')""")
_NAME_FIELD = re.compile(r"""["']name["']: *""" + _QUOTED.pattern)
_FIELD = re.compile(rf"{_QUOTED.pattern}: *(?:{_QUOTED.pattern}|([\w.-]+))")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))")
_ENTITY = "&#?[A-Za-z0-9]{2,8};"
_BETWEEN_TAGS = "\x1f"


def clean_text(column: pa.Array) -> pa.Array:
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


def without_entities(texts: pa.Array) -> pa.Array:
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


def as_tags(column: pa.Array, by_spaces: bool = False) -> pa.Array:
    """Each cell as a list of tags, however it is written or nested; null if it has none."""
    if not is_list(column):
        texts = clean_text(column).dictionary_encode()
        split = pc.utf8_split_whitespace if by_spaces else _split_tags
        column = split(without_entities(texts.dictionary)).take(texts.indices)
    rows, tags = rows_of(list_lengths(column)), column.flatten()
    while is_list(tags) or (isinstance(tags, pa.StructArray) and tags.type.num_fields):
        if is_list(tags):  # paths such as [["Toys", "Puzzles"], ["Games"]]
            rows, tags = np.repeat(rows, list_lengths(tags)), tags.flatten()
        else:  # such as [{"id": 18, "name": "Drama"}]
            tags = tags.flatten()[max(0, tags.type.get_field_index("name"))]
    tags = clean_text(tags)
    keep = as_flags(tags.is_valid()) & ~as_flags(pc.is_in(pc.utf8_lower(tags), _NO_TAG))
    return lists_of(tags.filter(keep), np.bincount(rows[keep], minlength=len(column)))


def _split_tags(texts: pa.Array) -> pa.Array:
    """A column has one separator: beside `|`, a comma is part of a tag."""
    listed = matching(texts, BRACKETED)
    loose = texts.filter(~listed)
    separator = next(
        (mark for mark in "|;" if pc.any(pc.match_substring(loose, mark)).as_py()), ","
    )
    parted = pc.replace_substring(texts, separator, _BETWEEN_TAGS)
    cells = [_BETWEEN_TAGS.join(_listed(cell)) for cell in texts.filter(listed).to_pylist()]
    parted = pc.replace_with_mask(parted, pa.array(listed), pa.array(cells, TEXT))
    return pc.split_pattern(parted, _BETWEEN_TAGS)


def _listed(cell: str) -> list[str]:
    """The entries of a list or record, as JSON, Python, NumPy or PostgreSQL prints it."""
    if cell[0] == "{" and not re.match(r"""\{\s*["'][^"']*["']:""", cell):
        return next(csv.reader([cell[1:-1].replace("\n", " ").replace("\r", " ")]), [])
    quoted = _NAME_FIELD.findall(cell) or _QUOTED.findall(cell)
    if not quoted or not re.match(r"""[\[({\s]*["']""", cell):
        return re.split("[,;|]", cell.strip("[](){}"))
    if cell[0] == "{" and not _NAME_FIELD.search(cell):  # such as {"Colour": "red", "Size": 8}
        fields = _FIELD.findall(cell)
        entries = [f"{double}{single}: {''.join(value)}" for double, single, *value in fields]
    else:
        entries = [double or single for double, single in quoted]
    return [_without_escapes(entry) for entry in entries]


def _without_escapes(entry: str) -> str:
    entry = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else found[2], entry)
    # JSON writes a character past U+FFFF as two surrogates.
    return entry.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
