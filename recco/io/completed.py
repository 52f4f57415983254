"""Writing a matrix back with its gaps filled."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from recco.compute.arrays import Floats
from recco.formats.paths import PathLike
from recco.io.matrices import Matrix
from recco.io.output import (
    atomic_path,
    csv_lines,
    defused,
    is_parquet,
    separator_for,
    text_output,
    write_table,
)
from recco.tables.cells import BATCH_ROWS, TEXT, as_texts


def write_completed(matrix: Matrix, filled: Floats, path: PathLike | None) -> None:
    """Write `filled` in the shape that `matrix` was read in: CSV, or .npy or Parquet by extension.

    In CSV the header, the names and the observed cells of a table are written as they were typed.
    """
    if path is not None and Path(path).suffix.lower() == ".npy":
        with atomic_path(path) as temporary, temporary.open("wb") as stream:
            np.save(stream, filled)
        return
    if grid := matrix.grid:
        header, texts = grid.header, grid.texts
    else:
        texts = {0: matrix.row_names} if matrix.row_names else {}
        header = matrix.column_names and [""] * len(texts) + matrix.column_names
    if is_parquet(path):
        frame = pd.DataFrame(filled, columns=matrix.column_names).rename(columns=str)
        for place, column in texts.items():
            frame.insert(place, (header and header[place]) or "row", column, allow_duplicates=True)
        write_table(frame, path)
        return
    had_semicolons = grid and grid.table.facts.get("separator") == ";"
    separator = ";" if had_semicolons and separator_for(path) == "," else separator_for(path)
    with text_output(path) as text:
        if header:
            text.write(csv_lines([defused([name]) for name in header], separator))
        n_done = 0
        for columns in _completed_columns(matrix, filled):
            n_rows = len(columns[0])
            for place, names in texts.items():
                columns.insert(place, defused(names[n_done : n_done + n_rows]))
            text.write(csv_lines(columns, separator))
            n_done += n_rows


def _completed_columns(matrix: Matrix, filled: Floats) -> Iterator[list[pa.Array]]:
    """Some rows at a time."""
    if matrix.grid is None:
        for some in np.array_split(filled, 1 + filled.size // BATCH_ROWS):
            yield [*map(pa.array, some.T)]
        return
    rows = slice(0)
    for batch in matrix.grid.cells:
        rows = slice(rows.stop, rows.stop + len(batch))
        typed = np.array([as_texts(column) for column in batch.columns[: filled.shape[1]]], object)
        mark, gaps = "," if "," in "".join(typed.flat) else ".", np.isnan(matrix.values[rows]).T
        typed[gaps] = [f"{value:.8g}".replace(".", mark) for value in filled[rows].T[gaps]]
        yield [pa.array(column, TEXT) for column in typed]
