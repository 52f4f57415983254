"""Tables in memory: pandas, Polars and Arrow frames, dicts of columns, and rows."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recco.errors import ReccoError
from recco.messages import shown
from recco.tables.cells import as_column
from recco.tables.columns import Columns
from recco.tables.header_words import role_of


def frame_columns(frame: Any) -> tuple[Columns, list[Any]]:
    """A frame's names and first rows, and its columns, which are not copied."""
    if isinstance(frame, str | os.PathLike):
        raise ReccoError(
            f"Expected a table in memory, not {shown(str(frame))}. "
            "If that is a file, read it with recco.read_ratings first."
        )
    if isinstance(frame, pd.DataFrame):
        indexed = any(role_of(name) and name not in frame for name in frame.index.names if name)
        frame = frame.reset_index(drop=not indexed, allow_duplicates=True)
        names, data = list(frame.columns), [column for _, column in frame.items()]
    elif (named := named_columns(frame)) is not None:
        names, data = [name for name, _ in named], [as_column(column) for _, column in named]
    else:
        frame = list(frame) if isinstance(frame, Iterator) else frame
        rows = frame if isinstance(frame, np.ndarray) else np.array(frame, dtype=object)
        if rows.dtype.names or (rows.ndim == 1 and len(rows) and isinstance(rows[0], Mapping)):
            return frame_columns(pd.DataFrame(frame))
        if rows.shape == (0,):
            rows = rows.reshape(0, 3)
        if rows.ndim != 2:
            raise ReccoError(f"Expected a frame, or rows of equal length, not {shown(frame)}.")
        names, data = [], list(np.asarray(rows).T)
    if len({len(column) for column in data}) != 1:
        raise ReccoError("The frame must have columns, all of one length.")
    if len(data) == 1:
        raise ReccoError("There is only one column, and users and items need one each.")
    return Columns.of([str(name) for name in names] or None, data), data


def named_columns(frame: Any) -> list[tuple[Any, Any]] | None:
    """The (name, column) pairs of a dict, or of a Polars or Arrow frame; None for anything else."""
    if isinstance(frame, Mapping):
        return list(frame.items())
    if not (hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "columns")):
        return None
    if isinstance(getattr(frame, "schema", None), Mapping):  # Polars
        too_wide = [name for name, dtype in frame.schema.items() if "Int128" in str(dtype)]
        frame = frame.cast(dict.fromkeys(too_wide, str))  # Arrow has no such integers
    table = pa.table(frame)
    return list(zip(table.column_names, table.columns, strict=True))
