"""The pieces of a table that workers read: partitions of a frame, row groups, or whole files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from recco.distributed.tasks import Task, later
from recco.errors import ReccoError
from recco.io.output import is_parquet
from recco.io.sources import expand

PIECE_ROWS = 1_000_000


class Piece(NamedTuple):
    table: Task
    """A frame or, for a file that a reader has been through, whatever that reader gives."""
    origin: str
    """What a row's number follows in a message."""
    first_row: int
    is_raw: bool = True
    """False if a reader has already found and named the columns."""


def pieces_of(source: Any, read: Callable[[Any], Any], whole: bool = False) -> list[Piece]:
    """Cut up a Dask frame, or files.

    `read` is for files that are not Parquet, a worker to each; with `whole`, for all files at once.
    """
    if hasattr(source, "to_delayed"):
        return [Piece(part, f"Partition {n}, row", 0) for n, part in enumerate(source.to_delayed())]
    files = expand(source)
    if "-" in map(str, files):
        raise ReccoError("Dask's workers cannot read standard input. Give them files.")
    if whole:
        return [Piece(later(partial(read, [f.absolute() for f in files])), "Rating", 1, False)]
    pieces: list[Piece] = []
    for file in files:
        if is_parquet(file):
            pieces += _row_groups(file)
        else:
            pieces.append(Piece(later(partial(read, file.absolute())), f"{file}, rating", 1, False))
    return pieces


def _row_groups(file: Path) -> Iterator[Piece]:
    with _reading(file):
        metadata = parquet.read_metadata(file)
    groups, first_row, n_rows = [], 0, 0
    for group in range(metadata.num_row_groups):
        groups.append(group)
        n_rows += metadata.row_group(group).num_rows
        if n_rows - first_row >= PIECE_ROWS or group == metadata.num_row_groups - 1:
            frame = later(partial(_read_row_groups, file.absolute(), groups))
            yield Piece(frame, f"{file}, row", first_row + 1)
            groups, first_row = [], n_rows


def _read_row_groups(file: Path, groups: list[int]) -> pd.DataFrame:
    with _reading(file), parquet.ParquetFile(file) as opened:
        return opened.read_row_groups(groups).to_pandas(integer_object_nulls=True)


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise ReccoError(
            f"{file} cannot be read as Parquet ({error}). It must be at this path on every machine."
        ) from None
