"""The one reader under logs, pairs, titles, matrices and labels."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import pyarrow as pa

from recco.errors import ReccoError
from recco.io.columnar import feather_table, parquet_table
from recco.io.decoding import Lines
from recco.io.delimited import delimited_table
from recco.io.json_lines import json_table
from recco.io.layout import Kind
from recco.io.paths import Part, expand
from recco.io.sheets import sheet_table
from recco.io.sources import PathLike, Source, open_source, open_zip
from recco.io.table import Dialect, Table
from recco.ratings.cells import TEXT, Batch
from recco.ratings.columns import Columns
from recco.ratings.intake import NoRatings

_OTHER_FORMATS = {
    rb"\x80[\x02-\x05]": "a pickle, which could run code",
    rb"\x93NUMPY": "a NumPy array",
    rb"MATLAB \d": "a MATLAB file",
    rb"%%MatrixMarket": "a Matrix Market file",
    rb"%PDF-": "a PDF",
    rb"SQLite format": "a database",
    rb"(?s).{257}ustar": "a tar archive",
    rb"(?i)\s*<(!doctype html|html)": "a web page, perhaps from a failed download",
    rb"\s*```": "in a Markdown fence (delete its first and last lines)",
    rb"version https://git-lfs": "a Git LFS pointer, not the file that it points to",
}
_JSON = re.compile(
    r'\s*(?:[#/].*\s*)?(\[\s*)?\{\s*"|\s*\[[\s\[]*("|[-0-9.]+\s*,|[-0-9.]*\s*\]\s*\Z)'
)


@contextmanager
def open_table(path: PathLike, kind: Kind, dialect: Dialect) -> Iterator[Table]:
    with open_source(path, kind.member) as source:
        yield read_table(source, kind, dialect)


def open_tables(
    paths: PathLike | Iterable[PathLike], kind: Kind, dialect: Dialect
) -> Iterator[Table]:
    """Each file that some paths, patterns or folders name. It is closed when the next is opened."""
    parts, n_empty = expand(paths), 0
    for part in parts:
        try:
            with open_part(part, kind, dialect) as table:
                yield table
        except NoRatings:  # an empty part does not hide the others
            if (n_empty := n_empty + 1) == len(parts):
                raise


@contextmanager
def open_part(part: Part, kind: Kind, dialect: Dialect) -> Iterator[Table]:
    with open_source(part.path, kind.member) as source:
        yield _with_keys(read_table(source, kind, dialect, part.groups), part.keys)


def read_table(source: Source, kind: Kind, dialect: Dialect, groups: range | None = None) -> Table:
    head = source.head(300)
    for magic, what in _OTHER_FORMATS.items():
        if re.match(magic, head):
            raise ReccoError(
                f"{source.name} is {what}. This needs a table, such as CSV or Parquet."
            )
    if re.match(rb"PAR1[^ -~]", head):
        table = parquet_table(source, groups)
    elif head.startswith(b"ARROW1\0"):
        table = feather_table(source)
    elif head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        if head.startswith(b"PK") and any(n.endswith(".npy") for n in open_zip(source).namelist()):
            raise ReccoError(f"{source.name} holds a model or arrays. This needs a table.")
        table = sheet_table(source, kind, dialect)
    else:
        table = _text_table(source, kind, dialect)
    table.facts["compression"] = source.compression
    return table


@contextmanager
def about(table: Table) -> Iterator[None]:
    """Name the file in errors from code that knows only columns."""
    try:
        yield
    except ReccoError as error:
        raise ReccoError(f"{table.name}: {error}") from None


def _with_keys(table: Table, keys: dict[str, str]) -> Table:
    """Add the columns that the file's folders give, unless it has them itself."""
    own, read = table.columns, table.batches
    if keys := {name: value for name, value in keys.items() if name not in (own.names or ())}:
        values = ["" if v == "__HIVE_DEFAULT_PARTITION__" else v for v in keys.values()]

        def batches(wanted: Sequence[int]) -> Iterator[Batch]:
            for batch in read([place for place in wanted if place < own.width] or [0]):
                columns = iter(batch.columns)
                keyed = [pa.repeat(pa.scalar(value, TEXT), len(batch)) for value in values]
                yield Batch(
                    [next(columns) if n < own.width else keyed[n - own.width] for n in wanted],
                    batch.lines,
                )

        names = [*(own.names or map(own.name, range(own.width))), *keys]
        table.columns = Columns(names, [[*row, *values] for row in own.sample], len(names))
        table.batches = batches
    return table


def _text_table(source: Source, kind: Kind, dialect: Dialect) -> Table:
    lines = Lines(source, dialect.encoding)
    rest = iter(lines)
    first = next(rest, "")
    blocks = chain([first], rest)
    if _JSON.match(first[:4096]):
        table = json_table(source.name, blocks, kind, first.lstrip().startswith("["))
    else:
        table = delimited_table(source.name, blocks, kind, dialect)
    read = table.batches

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        yield from read(wanted)
        table.facts.update(encoding=lines.encoding, n_lines=lines.count)

    table.batches = batches
    return table
