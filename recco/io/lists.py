"""Lists of ids: to allow, to exclude or to forget."""

from collections.abc import Sequence

import pandas as pd

from recco.errors import ReccoError
from recco.formats.headers import is_header_of_records
from recco.formats.layout import Expectation, Fields
from recco.formats.paths import PathLike
from recco.formats.reader import open_table
from recco.formats.table import Dialect, Table
from recco.ratings.roles import find_pair
from recco.tables.header_words import name_key, names_rows, role_of
from recco.tables.ids import id_text
from recco.tables.words import in_digits

_STOCK = ".*(stock|quantity|qty|inventory|onhand|availab).*"


def read_ids(path: PathLike, role: str = "item", legacy_encoding: str | None = None) -> list[str]:
    """Read ids from a file with one a line, a JSON list, or a table's column for that `role`."""
    with open_table(
        path, Expectation(1, _heads_ids), Dialect(legacy_encoding=legacy_encoding)
    ) as table:
        return _ids(table, role)


def read_id_filter(
    path: PathLike, role: str = "item", legacy_encoding: str | None = None
) -> list[str] | pd.DataFrame:
    """Read ids to allow or to exclude: a list for that `role`, or columns user and item."""
    with open_table(
        path, Expectation(1, _heads_ids), Dialect(legacy_encoding=legacy_encoding)
    ) as table:
        if not {"user", "item"} <= set(map(role_of, table.columns.names or ())):
            return _ids(table, role)
        with table.naming_errors():
            users, items = read_columns(table, find_pair(table.columns))
        return pd.DataFrame({"user": users, "item": items}, dtype=object)


def _ids(table: Table, role: str) -> list[str]:
    if (row := read_only_row(table)) is not None:
        return row
    columns, filled = table.columns, table.columns.filled()
    named = [n for n, name in enumerate(columns.names or ()) if role_of(name) == role]
    named = columns.named([".*id"], named) or named or columns.named(["id"], [0])
    if not named and len(filled) > 1:
        raise ReccoError(
            f"{table.name} has {columns.width} columns. Head the one with the ids {role!r}, "
            "and put quotes around an id that holds a separator."
        )
    place = (named or filled)[0]
    others = [
        n for n in filled if n != place and columns.names and not names_rows(columns.names[n])
    ]
    ids, *other_cells = read_columns(table, [place, *others], n_required=1)
    for other, cells in zip(others, other_cells, strict=True):
        values = set(in_digits(cells)) - {""}
        if "0" in values and (values <= {"0", "1"} or columns.named([_STOCK], [other])):
            raise ReccoError(
                f"{table.name} is read as a list of ids, but its {columns.label(other)} says no "
                "for some. Keep only the rows wanted, or give the file to --items and use --where."
            )
    headers = [n for n, text in enumerate(ids[:10]) if name_key(text) in (role, f"{role}id")]
    return ids[headers[0] + 1 :] if headers and not columns.names else ids  # below a title


def read_columns(
    table: Table, places: Sequence[int], n_required: int | None = None
) -> list[list[str]]:
    """Whole columns, spelt as ids. No cell may be blank in the first `n_required`, or in any."""
    columns: list[list[str]] = [[] for _ in places]
    for batch in table.batches(places):
        for line, *cells in zip(batch.lines, *(c.to_pylist() for c in batch.columns), strict=True):
            texts = ["" if cell is None else id_text(cell) for cell in cells]
            if "" in texts[:n_required]:
                raise ReccoError(
                    f"{table.origin} {line}: a blank cell. Fill it in, or delete the row."
                )
            for column, text in zip(columns, texts, strict=True):
                column.append(text)
    return columns


def read_only_row(table: Table) -> list[str] | None:
    """The cells of a list that is all on one line, or None if the table is not that."""
    if table.columns.names or len(table.columns.sample) != 1:
        return None
    return [cell for column in read_columns(table, table.columns.filled()) for cell in column]


def _heads_ids(first: Fields, below: Sequence[Fields]) -> bool:
    if len(first) > 1:
        return is_header_of_records(first, below)
    return role_of(first[0]) in ("user", "item") or name_key(first[0]) in ("id", "ids")
