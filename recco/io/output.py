"""Writing results: whole or not at all, never over an input, and never as a formula."""

import errno
import gzip
import io
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from recco.errors import ReccoError
from recco.formats.paths import PathLike, as_name, expand, is_remote
from recco.io.text import FORMULA_ID, FORMULA_TEXT, printable
from recco.tables.cells import TEXT, as_column, plain

ID_COLUMNS = ("user", "item", "id", "row", "column")


def check_output(path: PathLike | None, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or that is also an input."""
    if path is None or str(path) == "-":
        return
    if is_remote(str(path)):
        raise ReccoError(f"Cannot write to {as_name(path)}. Name a file here, and copy it there.")
    target = Path(path).expanduser()
    with explained(path):
        with suppress(FileNotFoundError, NotADirectoryError):
            target.stat()  # from Python 3.14, the tests below hide errors such as a name too long
        if target.is_dir():
            raise ReccoError(f"The output {path} is a folder. Name a file in it.")
        if target.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise ReccoError(f"Cannot write {path} as a workbook. Name it .csv, which Excel opens.")
        if not target.parent.is_dir():
            raise ReccoError(f"Cannot write {path}: there is no folder {target.parent}.")
        sources = (
            Path(part.path) for source in inputs if source is not None for part in expand(source)
        )
        if target.is_file() and any(s.exists() and target.samefile(s) for s in sources):
            raise ReccoError(f"The output {path} is also an input. Choose another name for it.")
        if target.exists() and not os.access(target, os.W_OK):
            raise ReccoError(f"Cannot write {path}: it is read-only. Choose another name.")
        if target.is_file():
            target.open("rb+").close()  # Windows refuses this while Excel has the file open
        if not _is_stream(target):
            _create_beside(target.resolve()).unlink()


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block ends without an error."""
    check_output(path)
    target = Path(path).expanduser()
    with explained(path):
        if _is_stream(target):
            yield target
            return
        target = target.resolve()  # write through a link, and keep the link
        temporary = _create_beside(target)
        try:
            with suppress(FileNotFoundError):
                shutil.copymode(target, temporary)
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            try:
                temporary.replace(target)
            except PermissionError:  # opened since the check, and the work may have been long
                spare = temporary.rename(target.with_name(f"{secrets.token_hex(2)}-{target.name}"))
                raise ReccoError(f"{path} is in use, so the result is in {spare}.") from None
        finally:
            temporary.unlink(missing_ok=True)


def write_table(table: pd.DataFrame | Iterable[pd.DataFrame], path: PathLike | None) -> None:
    """Write a frame, or its pieces in turn: CSV, or Parquet by extension. None is standard output.

    Parquet is exact. In CSV, text that a spreadsheet would run gets a leading apostrophe. On a
    terminal, control codes are spelt out.
    """
    pieces = iter([table] if isinstance(table, pd.DataFrame) else table)
    if path is not None and is_parquet(path):
        with atomic_path(path) as temporary:
            _write_parquet(pieces, temporary)
        return
    separator = separator_for(path)
    with text_output(path) as stream:

        def write(lines: str) -> None:
            stream.write("\n".join(map(printable, lines.split("\n"))) if stream.isatty() else lines)

        for number, piece in enumerate(pieces):
            if number == 0:
                write(csv_lines([defused([str(name)]) for name in piece], separator))
            columns = [defused(cells, is_id=name in ID_COLUMNS) for name, cells in piece.items()]
            write(csv_lines(columns, separator))


def is_parquet(path: PathLike | None) -> bool:
    return str(path).lower().endswith((".parquet", ".pq"))


def separator_for(path: PathLike | None) -> str:
    return "\t" if str(path).lower().removesuffix(".gz").endswith(".tsv") else ","


@contextmanager
def text_output(path: PathLike | None) -> Iterator[IO[str]]:
    """Standard output (None or `-`), or an atomic UTF-8 file, which is gzipped if named .gz."""
    if path is None or str(path) == "-":
        with explained("standard output"):
            yield sys.stdout
            sys.stdout.flush()
        return
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        is_packed = Path(path).suffix.lower() == ".gz"
        stream = gzip.GzipFile(Path(path).name, "wb", fileobj=file, mtime=0) if is_packed else file
        with io.TextIOWrapper(stream, "utf-8", newline="") as text:
            yield text


def defused(values: Any, is_id: bool = True) -> pa.Array:
    """A column in which text that a spreadsheet would run has a leading apostrophe."""
    if (column := plain(as_column(values))).type != TEXT:
        return column
    runs = pc.match_substring_regex(column, FORMULA_ID if is_id else FORMULA_TEXT)
    return pc.if_else(runs, pc.utf8_replace_slice(column, 0, 0, "'"), column)


def csv_lines(columns: list[pa.Array], separator: str) -> str:
    """Rows of CSV. Arrow quotes all their text or none, so it is none unless some cell needs it."""
    table = pa.table(columns, list(map(str, range(len(columns)))))

    def written(quoting: str) -> str:
        options = csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        csv.write_csv(table, buffer := pa.BufferOutputStream(), options)
        return buffer.getvalue().to_pybytes().decode()

    try:
        return written("none")
    except pa.ArrowInvalid:
        return written("needed")


def _write_parquet(pieces: Iterator[pd.DataFrame], path: Path) -> None:
    tables = (pa.Table.from_pandas(piece, preserve_index=False) for piece in pieces)
    first = next(tables)
    # Arrow cannot tell what an empty column of objects holds. Ours hold text.
    schema = pa.schema(f.with_type(TEXT) if f.type == pa.null() else f for f in first.schema)
    with parquet.ParquetWriter(path, schema.with_metadata(first.schema.metadata)) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))


def is_closed_pipe(error: OSError) -> bool:
    """Windows reports a write to a closed pipe as an invalid argument."""
    is_invalid = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (is_invalid and sys.platform == "win32")


def _is_stream(path: Path) -> bool:
    """A device or a pipe, such as /dev/null, is written to and never replaced."""
    return path.exists() and not path.is_file()


def _create_beside(target: Path) -> Path:
    # The same folder keeps the rename atomic; the same suffix lets a writer pick its format by it.
    temporary = target.with_name(f".recco-{secrets.token_hex(4)}.partial{target.suffix}")
    temporary.touch(exist_ok=False)
    return temporary


@contextmanager
def explained(path: object) -> Iterator[None]:
    """Turn the system's errors in writing `path` into recco's."""
    try:
        yield
    except OSError as error:
        if is_closed_pipe(error):
            raise  # the reader has had enough, which is nobody's mistake
        raise ReccoError(f"Cannot write {path}: {error.strerror or error}.") from error
