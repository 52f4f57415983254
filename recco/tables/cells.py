"""Columns of cells, from a file or from memory, as Arrow arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recco.compute.arrays import Bools, Ints
from recco.errors import ReccoError
from recco.tables.ids import id_text

TEXT = pa.large_string()
BATCH_ROWS = 1 << 20
BLANKS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?")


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


def is_blank(cell: str) -> bool:
    return cell.strip().lower() in BLANKS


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
    """Arrow's booleans as NumPy's. A null is false."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def matching(texts: pa.Array, pattern: str) -> Bools:
    """Which cells hold a match of a regular expression. A null holds none."""
    return as_flags(pc.match_substring_regex(texts, pattern))


def are_blank(texts: pa.Array) -> Bools:
    """Which of some trimmed cells are `is_blank`."""
    return as_flags(pc.is_in(pc.utf8_lower(texts), pa.array(BLANKS, TEXT)))
