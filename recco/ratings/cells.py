"""Columns of cells, from a file or from memory, as Arrow arrays; and the numbers in them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recco.compute.arrays import Bools, Floats, Ints
from recco.errors import ReccoError
from recco.ratings.ids import id_text

TEXT = pa.large_string()
BATCH_ROWS = 1 << 20
MAX_MAGNITUDE = 1e15
"""Squares of larger numbers overflow the single precision that some engines work in."""

BLANKS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?")

_NUMERIC_KINDS = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
_NUMBER = r"^[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)(e[+-]?[0-9]+)?$"
_THOUSANDS_OR_DECIMAL = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows of a table, and the line (or row number) that each of them starts on."""

    columns: Sequence[pa.Array]
    lines: Ints

    def __len__(self) -> int:
        return len(self.lines)

    def select(self, keep: Bools) -> "Batch":
        if keep.all():
            return self
        return Batch([column.filter(keep) for column in self.columns], self.lines[keep])


class BadCell(ReccoError):
    """A problem at an index of a column. Whoever knows the file and the line adds them."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index


def option(name: str, value: object = None) -> str:
    """Name an option to users of the command line and of Python alike."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return f"{flag} ({name}= in Python)"
    return f"{flag} {value} ({name}={value!r} in Python)"


def shown(text: object) -> str:
    """Quote users' text in a message, cut short if it is long."""
    return repr(text if len(text := str(text)) <= 60 else text[:57] + "...")


def is_blank(cell: str) -> bool:
    return cell.strip().lower() in BLANKS


def is_number(cell: str) -> bool:
    return re.match(_NUMBER, folded(cell)) is not None


def as_number(cell: str) -> float:
    """The value of a cell that `is_number`."""
    return float(folded(cell).replace(",", "."))


def is_word(cell: str) -> bool:
    return not (is_blank(cell) or is_number(cell))


def folded(cell: str) -> str:
    """What `_parsed` does to a whole column: full-width digits and a true minus become ASCII."""
    return unicodedata.normalize("NFKC", cell).strip().lower().replace("\u2212", "-")


def as_column(values: Any) -> pa.Array | pa.ChunkedArray:
    """Any one-dimensional sequence as Arrow, without a copy where its type allows."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | dict | set) or not hasattr(values, "__len__"):
        raise ReccoError(f"Expected a list or an array, not {type(values).__name__}.")
    if len(shape := getattr(values, "shape", (0,))) != 1:
        if shape[1:] != (1,):
            raise ReccoError(f"Expected one value a row, not an array of shape {shape}.")
        values = np.asarray(values)[:, 0]
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):  # numbers among text, say
        cells = (None if pd.isna(cell) is True else id_text(cell) for cell in values)
        return pa.array([cell and cell.encode(errors="backslashreplace") for cell in cells], TEXT)


def pieces(values: NDArray[Any]) -> list[NDArray[Any]]:
    """Views that cover an array, for work whose temporaries should stay small."""
    return [values[start : start + BATCH_ROWS] for start in range(0, len(values), BATCH_ROWS)]


def in_batches(columns: Sequence[pa.Array | pa.ChunkedArray]) -> Iterator[Batch]:
    """Cut whole columns into batches, whose rows are numbered from 0."""
    for start in range(0, len(columns[0]), BATCH_ROWS):
        slices = [plain(column.slice(start, BATCH_ROWS)) for column in columns]
        yield Batch(slices, np.arange(start, start + len(slices[0])))


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array with no dictionary, and with text in the one type that the rest of us expect."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        return plain(column.dictionary).take(column.indices)
    if column.type in (pa.string(), pa.string_view(), pa.null()):
        return column.cast(TEXT)
    return column


def as_texts(column: pa.Array) -> list[str]:
    """Each cell as a person would type it; a null is empty."""
    try:
        cells = column.to_pylist()
    except (OverflowError, ValueError):  # Python's dates stop at the year 9999
        cells = column.cast(TEXT).to_pylist()
    return ["" if cell is None else str(cell) for cell in cells]


def as_flags(flags: pa.Array) -> Bools:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def numbers(column: pa.Array) -> Floats:
    """The finite number in each cell, or NaN where it is blank.

    >>> numbers(pa.array(["4,5", " 2 ", "NA", "1e1"], TEXT))
    array([ 4.5,  2. ,  nan, 10. ])
    """
    if column.type == pa.float32() or pa.types.is_decimal(column.type):
        encoded = column.dictionary_encode()  # by way of text, so that 0.1 stays 0.1
        exact = encoded.dictionary.cast(TEXT).cast(pa.float64()).take(encoded.indices)
        values = exact.to_numpy(zero_copy_only=False)
    elif column.type == TEXT:
        values = _parsed(column.fill_null(""))
    elif any(is_kind(column.type) for is_kind in _NUMERIC_KINDS):
        values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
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
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(encoded.dictionary, "NFKC")))
    texts = pc.replace_substring(texts, "\u2212", "-")
    is_numeric = as_flags(pc.match_substring_regex(texts, _NUMBER))
    with_points = pc.replace_substring(texts.filter(is_numeric), ",", ".")
    values = np.full(len(texts), np.nan)
    values[is_numeric] = with_points.cast(pa.float64()).to_numpy()

    def refuse(bad: Bools, problem: str) -> None:
        if bad.any():
            index = int(bad[codes].argmax())
            raise BadCell(index, f"{shown(column[index].as_py())} {problem}")

    refuse(
        ~is_numeric & ~as_flags(pc.is_in(texts, pa.array(BLANKS, TEXT))),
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
    doubtful = as_flags(pc.match_substring_regex(texts, _THOUSANDS_OR_DECIMAL))
    comma, point = (as_flags(pc.match_substring(texts, mark)) for mark in ",.")
    if (comma & ~doubtful).any():
        return doubtful & point
    if (point & ~doubtful).any() or not (whole := np.abs(values[~point & ~np.isnan(values)])).any():
        return doubtful & comma
    # Whatever wrote 35 without a point would not have padded 1.2 to 1.200.
    is_padded = (doubtful & as_flags(pc.ends_with(texts, "0"))).any()
    return doubtful & (comma | is_padded | (whole.max() >= 100))
