"""A table of attributes before it is understood: named Arrow columns, from a frame or a file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recco.attributes.conversion import convert
from recco.attributes.kinds import kind_of
from recco.attributes.list_columns import lists_of
from recco.compute.arrays import Ints
from recco.errors import ReccoError
from recco.tables.cells import TEXT, as_column, plain
from recco.tables.columns import Columns
from recco.tables.frames import named_columns

MAX_ROWS = 20_000_000
MAX_COLUMNS = 5_000
"""As given: room for an embedding with a column for each of its numbers."""
MAX_ATTRIBUTES = 500
"""Columns, once each embedding counts as one. Each has variances of its own to learn."""
MAX_BYTES = 2_000_000_000
"""Of cells. A word takes two bytes at least, so the features' 32-bit indices cannot overflow."""
MIN_EMBEDDING_COLUMNS = 32
"""So many columns of numbers with one name and a counter are a vector."""

_ADVICE = {
    "rows": "Keep the ids that have ratings or may be listed.",
    "columns": "Keep the useful ones, or put tags or an embedding into one column.",
    "bytes of cells": "Drop or shorten its longest columns.",
}


@dataclass(frozen=True, eq=False)
class RawTable:
    name: str
    """The file, or words such as "The table of items"."""
    headers: list[str]
    """Empty where a column has no name."""
    columns: list[pa.Array]
    lines: Ints
    unit: str = "row"
    facts: dict[str, Any] = field(default_factory=dict)
    """How a file was read."""
    dates: str | None = None
    """The order of day and month, if the caller has given it."""

    def origin(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.lines[row]}"

    @property
    def heading(self) -> Columns:
        """The columns, for messages and options to name."""
        return Columns(self.headers, [], len(self.headers))


def check_limit(name: str, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise ReccoError(
            f"{name} has more than {limit:,} {unit}, the limit for attributes. {_ADVICE[unit]}"
        )


def from_frame(frame: Any, noun: str) -> RawTable:
    """From a pandas, Polars or Arrow frame, a dict of columns, or a list of dicts."""
    name = f"The table of {noun}s"
    if isinstance(frame, list | tuple) and all(isinstance(row, Mapping) for row in frame):
        frame = pd.DataFrame(list(frame), dtype=object)
    if isinstance(frame, pd.Series):
        frame = frame.to_frame()
    pairs: list[tuple[Any, Any]] | None
    if isinstance(frame, pd.DataFrame):
        pairs = [*_index_columns(frame), *frame.items()]
    elif (pairs := named_columns(frame)) is None:
        raise ReccoError(
            f"The {noun}s' attributes must be a frame or a file, not {type(frame).__name__}."
        )
    check_limit(name, len(pairs), MAX_COLUMNS, "columns")
    heights = {len(c) if isinstance(c, Sized) and not isinstance(c, str) else -1 for _, c in pairs}
    if len(heights) != 1:
        raise ReccoError(f"{name} must have columns, all of one length.")
    check_limit(name, len(pairs[0][1]), MAX_ROWS, "rows")
    columns = [_as_arrow(column) for _, column in pairs]
    check_limit(name, sum(column.nbytes for column in columns), MAX_BYTES, "bytes of cells")
    return RawTable(name, [str(h).strip() for h, _ in pairs], columns, np.arange(len(columns[0])))


def attribute_columns(table: RawTable, places: Sequence[int], noun: str) -> dict[str, pa.Array]:
    """The columns at `places` by distinct headers: records spread out, and embeddings gathered."""
    columns: dict[str, pa.Array] = {}
    for place in places:
        for header, column in _spread(
            table.headers[place] or f"column {place + 1}", table.columns[place]
        ):
            columns[f"{header} (column {place + 1})" if header in columns else header] = column
    families = defaultdict(list)
    for header in columns:
        if found := re.fullmatch(r"(.*?)[\W_]*[0-9]+", header):
            families[found[1]].append(header)
    for stem, headers in families.items():
        if len(headers) >= MIN_EMBEDDING_COLUMNS and all(
            kind_of(header, columns[header][:100], noun) == "number" for header in headers
        ):
            numbers = [convert(columns.pop(header), "number") for header in headers]
            matrix = np.stack([n.to_numpy(zero_copy_only=False) for n in numbers], 1, dtype="f4")
            name = (
                stem if stem not in ("", "column", *columns) else f"{headers[0]} to {headers[-1]}"
            )
            columns[name] = lists_of(pa.array(matrix.ravel()), np.full(len(matrix), len(headers)))
    check_limit(table.name, len(columns), MAX_ATTRIBUTES, "columns")
    return columns


def _spread(header: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    if isinstance(column, pa.StructArray):
        for inner, values in zip(column.type, column.flatten(), strict=True):
            yield from _spread(f"{header}.{inner.name}", plain(values))
    elif isinstance(column, pa.MapArray):
        cells = [[f"{k}: {v}" for k, v in pairs or ()] for pairs in column.to_pylist()]
        yield header, pa.array(cells, pa.large_list(TEXT))
    else:
        yield header, column


def _index_columns(frame: pd.DataFrame) -> list[tuple[str, Any]]:
    """The levels of an index that may hold ids. One without a name has an empty header."""
    if frame.index.names == [None] and frame.index.equals(pd.RangeIndex(len(frame))):
        return []
    return [
        (name or "", frame.index.get_level_values(level))
        for level, name in enumerate(frame.index.names)
        if name not in frame.columns
    ]


def _as_arrow(values: Any) -> pa.Array:
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return lists_of(pa.array(values.ravel()), np.full(len(values), values.shape[1]))
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype.kind in "iuf":
        return pa.array(values)  # as a dictionary, since the caller says that these are codes
    holds_objects = isinstance(values, list | tuple) or getattr(dtype, "name", "") == "object"
    if holds_objects and any(isinstance(cell, set | frozenset) for cell in values):
        values = [sorted(map(str, c)) if isinstance(c, set | frozenset) else c for c in values]
    column = plain(as_column(values))
    if isinstance(column.type, pa.BaseExtensionType):  # periods and intervals, say
        return pa.array([None if pd.isna(cell) else str(cell) for cell in values], TEXT)
    return column
