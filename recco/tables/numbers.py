"""The numbers in cells, as people and spreadsheets write them."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recco.compute.arrays import Bools, Floats
from recco.messages import shown
from recco.tables.cells import TEXT, BadCell, are_blank, as_flags, is_blank, matching

MAX_MAGNITUDE = 1e15
"""Squares of larger numbers overflow the single precision that some engines work in."""

_NUMBER = r"^[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)(e[+-]?[0-9]+)?$"
_THOUSANDS_OR_DECIMAL = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def is_number(cell: str) -> bool:
    return re.match(_NUMBER, folded(cell)) is not None


def as_number(cell: str) -> float:
    """The value of a cell that `is_number`."""
    return float(folded(cell).replace(",", "."))


def is_word(cell: str) -> bool:
    return not (is_blank(cell) or is_number(cell))


def folded(cell: str) -> str:
    """Trimmed and in lower case, with full-width digits and a true minus as ASCII."""
    return unicodedata.normalize("NFKC", cell).strip().lower().replace("\u2212", "-")


def folded_column(texts: pa.Array) -> pa.Array:
    """Each cell `folded`."""
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFKC")))
    return pc.replace_substring(texts, "\u2212", "-")


def is_numeric(column: pa.Array) -> bool:
    """Whether a column is stored as numbers. Durations count."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration)
    return any(test(column.type) for test in tests)


def as_floats(column: pa.Array) -> Floats:
    """A column that `is_numeric`, with NaN for null and durations in seconds."""
    if pa.types.is_duration(column.type):
        return column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if column.type == pa.float32() or pa.types.is_decimal(column.type):
        encoded = column.dictionary_encode()  # by way of text, so that 0.1 stays 0.1
        column = encoded.dictionary.cast(TEXT).cast(pa.float64()).take(encoded.indices)
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def numbers(column: pa.Array) -> Floats:
    """The finite number in each cell, or NaN where it is blank.

    >>> numbers(pa.array(["4,5", " 2 ", "NA", "1e1"], TEXT))
    array([ 4.5,  2. ,  nan, 10. ])
    """
    if column.type == TEXT:
        values = _parsed(column.fill_null(""))
    elif column.type == pa.bool_() or (
        is_numeric(column) and not pa.types.is_duration(column.type)
    ):
        values = as_floats(column)
    else:
        raise BadCell(0, f"the column holds {column.type}, not numbers.")
    if (too_large := np.abs(values) > MAX_MAGNITUDE).any():
        index = int(too_large.argmax())
        raise BadCell(
            index,
            f"{shown(column[index].as_py())} is too large: the limit is {MAX_MAGNITUDE:g}. "
            "Correct it, or leave it empty.",
        )
    return values


def _parsed(column: pa.Array) -> Floats:
    encoded = column.dictionary_encode()
    codes = encoded.indices.to_numpy()
    texts = folded_column(encoded.dictionary)
    are_numbers = matching(texts, _NUMBER)
    with_points = pc.replace_substring(texts.filter(are_numbers), ",", ".")
    values = np.full(len(texts), np.nan)
    values[are_numbers] = with_points.cast(pa.float64()).to_numpy()

    def refuse(bad: Bools, problem: str) -> None:
        if bad.any():
            index = int(bad[codes].argmax())
            raise BadCell(index, f"{shown(column[index].as_py())} {problem}")

    refuse(
        ~are_numbers & ~are_blank(texts),
        "is not a finite number. Correct it, or leave it empty.",
    )
    refuse(
        _may_mark_thousands(texts, values),
        "may have a thousands separator or a decimal mark. "
        "Save numbers with a decimal point and no thousands separator.",
    )
    return values[codes]


def _may_mark_thousands(texts: pa.Array, values: Floats) -> Bools:
    """Find numbers such as 1,234 and 1.234 where their neighbours leave the meaning open."""
    doubtful = matching(texts, _THOUSANDS_OR_DECIMAL)
    comma, point = (as_flags(pc.match_substring(texts, mark)) for mark in ",.")
    if (comma & ~doubtful).any():
        return doubtful & point
    if (point & ~doubtful).any() or not (whole := np.abs(values[~point & ~np.isnan(values)])).any():
        return doubtful & comma
    # Whatever wrote 35 without a point would not have padded 1.2 to 1.200.
    is_padded = (doubtful & as_flags(pc.ends_with(texts, "0"))).any()
    return doubtful & (comma | is_padded | (whole.max() >= 100))
