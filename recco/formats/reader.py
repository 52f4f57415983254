"""The one reader under logs, pairs, titles, matrices and labels."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from recco.errors import NoRatings, ReccoError
from recco.formats.columnar import feather_table, parquet_table
from recco.formats.decoding import text_blocks
from recco.formats.delimited import delimited_table
from recco.formats.json_lines import json_table
from recco.formats.layout import Expectation
from recco.formats.paths import Part, PathLike, expand
from recco.formats.sheets import sheet_table
from recco.formats.sources import Source, open_source, open_zip
from recco.formats.table import Dialect, Table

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
def open_table(file: PathLike | Part, expected: Expectation, dialect: Dialect) -> Iterator[Table]:
    path, keys, groups = file if isinstance(file, Part) else (file, {}, None)
    with open_source(path, expected.member) as source:
        table = read_table(source, expected, dialect, groups)
        table.add_constants(keys)
        yield table


def open_tables(
    paths: PathLike | Iterable[PathLike], expected: Expectation, dialect: Dialect
) -> Iterator[Table]:
    """Each file that some paths, patterns or folders name. It is closed when the next is opened."""
    parts, n_empty = expand(paths), 0
    for part in parts:
        try:
            with open_table(part, expected, dialect) as table:
                yield table
        except NoRatings:  # an empty part does not hide the others
            if (n_empty := n_empty + 1) == len(parts):
                raise


def read_table(
    source: Source, expected: Expectation, dialect: Dialect, groups: range | None = None
) -> Table:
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
        table = sheet_table(source, expected, dialect)
    else:
        table = _text_table(source, expected, dialect)
    table.facts["compression"] = source.compression
    return table


def _text_table(source: Source, expected: Expectation, dialect: Dialect) -> Table:
    facts: dict[str, Any] = {"n_empty_lines": 0}
    rest = text_blocks(source, dialect, facts)
    blocks = chain([first := next(rest, "")], rest)
    if _JSON.match(first[:4096]):
        return json_table(source.name, blocks, expected, first.lstrip().startswith("["), facts)
    return delimited_table(source.name, blocks, expected, dialect, facts)
