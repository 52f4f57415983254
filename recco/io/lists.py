"""Files with one thing a line: the classes of a matrix's rows, or ids."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recco.errors import ReccoError
from recco.formats.headers import is_header_of_records, words_above_numbers
from recco.formats.layout import MAX_TITLE_ROWS, Cells, Expectation
from recco.formats.paths import PathLike
from recco.formats.reader import open_table, read_table
from recco.formats.sources import open_source
from recco.formats.table import Dialect, Table
from recco.io.arrays import read_arrays
from recco.ratings.roles import find_pair
from recco.tables.cells import is_blank
from recco.tables.columns import Columns
from recco.tables.header_words import name_key, names_rows, role_of
from recco.tables.ids import id_text
from recco.tables.numbers import as_number, is_number, is_word
from recco.tables.words import in_digits

LABELS = "gnd|y|(true|class)?labels?|class(es)?|targets?|truth|categor(y|ies)|clusters?|groups?"
_STOCK = ".*(stock|quantity|qty|inventory|onhand|availab).*"


def read_labels(
    path: PathLike, row_names: Sequence[str] | None = None, n_rows: int | None = None
) -> NDArray[Any]:
    """Read a class for each row of a matrix: integers if all are, or else text.

    They go by position, unless another column of the file holds the matrix's `row_names`. The
    matrix's `n_rows` tells a header in unknown words from a label.
    """
    with open_source(path) as source:
        if (arrays := read_arrays(source)) is not None:
            named = [a for name, a in arrays.items() if re.fullmatch(LABELS, name_key(name))]
            lists = [array for array in named or arrays.values() if is_list(array)]
            if len(lists) != 1:
                raise ReccoError(f"{source.name} must hold one list of labels. Call it 'labels'.")
            return as_labels(as_names(lists[0]), source.name)
        table = read_table(source, Expectation(1, _heads_labels), Dialect())
        columns = table.columns
        places = columns.named([LABELS], range(columns.width))
        filled = _filled(columns)
        if not columns.names and len(columns.sample) == 1:  # all on one line
            return as_labels(_cells(table, filled), source.name)
        if len(places) != 1 and len(filled) > 2:
            raise ReccoError(
                f"Any of the columns {columns.listing()} of {source.name} could hold the labels. "
                "Head one 'label'."
            )
        place = (places or filled)[-1]
        keys = [key for key in filled if key != place][:1] if row_names else []
        cells = _cells(table, [*keys, place])
    if keys and row_names:
        by_name, names = dict(zip(cells[::2], cells[1::2], strict=True)), [*map(id_text, row_names)]
        is_keyed = len(set(names)) == len(names) and by_name.keys() >= set(names)
        cells = [by_name[name] for name in names] if is_keyed else cells[1::2]
    return as_labels(_below_titles(cells, n_rows), source.name)


def _below_titles(cells: list[str], n_rows: int | None) -> list[str]:
    """Titles above one column look like labels, but they are words that never come again."""
    counts = Counter(cells)
    top = list(takewhile(lambda cell: counts[cell] == 1 and is_word(cell), cells[:MAX_TITLE_ROWS]))
    rest = cells[len(top) :]
    if n_rows and len(rest) <= n_rows <= len(cells) and rest:
        return cells[-n_rows:]
    if rest and all(map(is_number, rest)):
        return rest
    headers = [n for n, cell in enumerate(top) if re.fullmatch(LABELS, name_key(cell))]
    return cells[headers[0] + 1 :] if headers else cells


def read_ids(path: PathLike, role: str = "item") -> list[str]:
    """Read ids from a file with one a line, a JSON list, or a table's column for that `role`."""
    with open_table(path, Expectation(1, _heads_ids), Dialect()) as table:
        return _ids(table, role)


def read_id_filter(path: PathLike, role: str = "item") -> list[str] | pd.DataFrame:
    """Read ids to allow or to exclude: a list for that `role`, or columns user and item."""
    with open_table(path, Expectation(1, _heads_ids), Dialect()) as table:
        if not {"user", "item"} <= set(map(role_of, table.columns.names or ())):
            return _ids(table, role)
        with table.naming_errors():
            cells = _cells(table, find_pair(table.columns))
        return pd.DataFrame({"user": cells[::2], "item": cells[1::2]}, dtype=object)


def _ids(table: Table, role: str) -> list[str]:
    columns, filled = table.columns, _filled(table.columns)
    if not columns.names and len(columns.sample) == 1:  # all on one line
        return _cells(table, filled)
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
    cells = _cells(table, [place, *others], n_required=1)
    for number, other in enumerate(others, start=1):
        values = {*in_digits([*set(cells[number :: len(others) + 1])])} - {""}
        if "0" in values and (values <= {"0", "1"} or columns.named([_STOCK], [other])):
            raise ReccoError(
                f"{table.name} is read as a list of ids, but its {columns.label(other)} says no "
                "for some. Keep only the rows wanted, or give the file to --items and use --where."
            )
    ids = cells[:: len(others) + 1]
    headers = [n for n, text in enumerate(ids[:10]) if name_key(text) in (role, f"{role}id")]
    return ids[headers[0] + 1 :] if headers and not columns.names else ids  # below a title


def _filled(columns: Columns) -> list[int]:
    return [n for n in range(columns.width) if any(row[n].strip() for row in columns.sample)] or [0]


def is_list(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.ndim > 0 and max(array.shape) == array.size


def as_names(array: NDArray[Any]) -> list[str]:
    """The text of each entry of a list. MATLAB wraps each string of a cell array once more."""
    entries = (np.ravel(entry) for entry in array.ravel())
    return [id_text(entry[0]) if len(entry) else "" for entry in entries]


def as_labels(texts: list[str], name: str) -> NDArray[Any]:
    are_numbers = not any(map(is_word, texts))  # beside words, NA and None may be classes
    if not texts or {"", "nan"} & set(texts) or (are_numbers and any(map(is_blank, texts))):
        raise ReccoError(f"{name} must give every row a label, and has blank ones or none.")
    if are_numbers:
        values = np.array([*map(as_number, texts)])
        if (np.abs(values) < 1e15).all() and (values == values.round()).all():
            return values.astype(np.int64)
    return np.array(texts, object)


def _cells(table: Table, places: Sequence[int], n_required: int | None = None) -> list[str]:
    """The cells row by row. None may be blank in the first `n_required` columns, or in any."""
    texts = []
    for batch in table.batches(places):
        for line, *cells in zip(batch.lines, *(c.to_pylist() for c in batch.columns), strict=True):
            texts += ["" if cell is None else id_text(cell) for cell in cells]
            if "" in texts[-len(places) :][:n_required]:
                raise ReccoError(
                    f"{table.origin} {line}: a blank cell. Fill it in, or delete the row."
                )
    return texts


def _heads_labels(first: Cells, below: Sequence[Cells]) -> bool:
    recurs = any(row == first or row[-1] == first[-1] != "" for row in below)
    is_named = any(re.fullmatch(LABELS, name_key(cell)) for cell in first) and bool(below)
    has_index = len(first) == 2 and not first[0] and bool(below)
    return has_index or (not recurs and (is_named or words_above_numbers(first, below)))


def _heads_ids(first: Cells, below: Sequence[Cells]) -> bool:
    if len(first) > 1:
        return is_header_of_records(first, below)
    return role_of(first[0]) in ("user", "item") or name_key(first[0]) in ("id", "ids")
