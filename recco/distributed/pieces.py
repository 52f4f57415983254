"""The pieces of a table that workers read: partitions of a frame, row groups, or whole files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from recco.distributed.tasks import Task, later
from recco.errors import NoRatings, ReccoError
from recco.formats.layout import Expectation
from recco.formats.paths import Part, PathLike, as_name, expand, is_remote, open_file
from recco.formats.reader import open_table
from recco.formats.sources import any_error_is_damage
from recco.formats.table import Dialect, Table
from recco.ratings.frames import frame_batches
from recco.ratings.roles import Roles
from recco.tables.cells import Batch
from recco.tables.columns import Columns
from recco.tables.frames import frame_columns

PIECE_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class Piece:
    """Rows in Arrow, whose columns have roles and whose cells are not yet checked."""

    batches: list[tuple[Batch, Roles]]
    facts: dict[str, Any] | None = None
    """How its file was read, if it comes from one."""

    @classmethod
    def of(
        cls, batches: Iterable[tuple[Batch, Roles]], facts: dict[str, Any] | None = None
    ) -> Piece:
        """With integers in 32 bits where they fit: a whole log is held so while it is dealt."""
        narrow = [
            (Batch([*map(_narrow, own.columns)], _narrow(pa.array(own.lines)).to_numpy()), roles)
            for own, roles in batches
            if len(own)
        ]
        return cls(narrow, facts)

    def __len__(self) -> int:
        return sum(len(batch) for batch, _ in self.batches)

    def __sizeof__(self) -> int:
        """Dask goes by this when it decides whether to move a value or the work on it."""
        columns = (column for batch, _ in self.batches for column in (*batch.columns, batch.lines))
        return sum(column.nbytes for column in columns)

    @property
    def layout(self) -> list[dict[str, Any]]:
        """What `refuse_headless_parts` asks about its file, if it has one."""
        facts = self.facts
        return [{key: facts[key] for key in ("file", "header", "places")}] if facts else []


def frame_pieces(frame: Any, find: Callable[[Columns, str], Roles]) -> list[Task]:
    """A `Piece` for each partition of a Dask frame. `find` is given its columns and its origin."""
    parts = enumerate(frame.to_delayed())
    return [later(partial(frame_piece, find, f"Partition {n}, row"), part) for n, part in parts]


def frame_piece(find: Callable[[Columns, str], Roles], origin: str, frame: Any) -> Piece:
    if frame.empty:
        return Piece([])
    columns, data = frame_columns(frame)
    return Piece.of(frame_batches(data, find(columns, origin)))


def file_pieces(
    paths: Any, kind: Expectation, options: dict[str, Any], read: Callable[[Table], Any]
) -> list[Task]:
    """A `Piece` for each file, or for some row groups of it. `read` gives a table's batches."""
    dialect = Dialect(
        **{name: options[name] for name in Dialect.__annotations__ if name in options}
    )
    parts = (part for file in shared_files(paths) for part in _row_groups(file))
    return [later(partial(_file_piece, part, kind, dialect, read)) for part in parts]


def shared_files(paths: Any) -> list[Part]:
    """The files by names that hold on a worker, whose working folder may be another."""
    files = expand(paths)
    if any(file.path == "-" for file in files):
        raise ReccoError("Dask's workers cannot read standard input. Give them files.")
    return [file._replace(path=shared_name(file.path)) for file in files]


def shared_name(path: PathLike) -> str:
    return name if is_remote(name := as_name(path)) else str(Path(name).absolute())


def _file_piece(
    part: Part,
    kind: Expectation,
    dialect: Dialect,
    read: Callable[[Table], Iterable[tuple[Batch, Roles]]],
) -> Piece:
    with suppress(NoRatings), open_table(part, kind, dialect) as table:
        return Piece.of(read(table), table.facts)
    return Piece([])


def _narrow(column: pa.Array) -> pa.Array:
    if column.type == pa.int64():
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int32())
    return column


def _row_groups(file: Part) -> Iterator[Part]:
    with open_file(file.path) as stream, any_error_is_damage(file.path):
        metadata = parquet.read_metadata(stream) if stream.read(5) == b"PAR1\x15" else None
    if metadata is None or metadata.num_row_groups == 0:
        yield file
        return
    first = n_rows = 0
    for group in range(metadata.num_row_groups):
        n_rows += metadata.row_group(group).num_rows
        if n_rows >= PIECE_ROWS or group == metadata.num_row_groups - 1:
            yield file._replace(groups=range(first, group + 1))
            first, n_rows = group + 1, 0
