"""The pieces of a table that workers read: partitions of a frame, row groups, or whole files."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pyarrow import parquet

from recco.distributed.tasks import Task, later
from recco.errors import ReccoError
from recco.io.layout import Kind
from recco.io.paths import Part, expand, is_remote, open_file
from recco.io.reader import open_table
from recco.io.sources import any_error_is_damage
from recco.io.table import Dialect, Table
from recco.ratings.cells import Batch
from recco.ratings.columns import Columns
from recco.ratings.frames import frame_batches, frame_columns
from recco.ratings.intake import NoRatings
from recco.ratings.roles import Roles

PIECE_ROWS = 1_000_000


class Piece(NamedTuple):
    """Rows in Arrow, whose columns have roles and whose cells are not yet checked."""

    batches: list[tuple[Batch, Roles]]
    facts: dict[str, Any] | None = None
    """How its file was read, if it comes from one."""


def frame_pieces(frame: Any, find: Callable[[Columns, str], Roles]) -> list[Task]:
    """A `Piece` for each partition of a Dask frame. `find` is given its columns and its origin."""
    parts = enumerate(frame.to_delayed())
    return [later(partial(frame_piece, find, f"Partition {n}, row"), part) for n, part in parts]


def frame_piece(find: Callable[[Columns, str], Roles], origin: str, frame: Any) -> Piece:
    if frame.empty:
        return Piece([])
    columns, data = frame_columns(frame)
    return Piece(list(frame_batches(data, find(columns, origin))))


def file_pieces(
    paths: Any, kind: Kind, options: dict[str, Any], read: Callable[[Table], Any]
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
    return [
        f if is_remote(f.path) else f._replace(path=str(Path(f.path).absolute())) for f in files
    ]


def _file_piece(
    part: Part, kind: Kind, dialect: Dialect, read: Callable[[Table], Iterable[tuple[Batch, Roles]]]
) -> Piece:
    with suppress(NoRatings), open_table(part, kind, dialect) as table:
        return Piece(list(read(table)), table.facts)
    return Piece([])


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
