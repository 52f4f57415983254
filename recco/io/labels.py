"""The classes of a matrix's rows."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recco.errors import ReccoError
from recco.formats.headers import words_above_numbers
from recco.formats.layout import MAX_TITLE_ROWS, Expectation, Fields
from recco.formats.paths import PathLike
from recco.formats.reader import read_table
from recco.formats.sources import open_source
from recco.formats.table import Dialect
from recco.io.arrays import read_arrays
from recco.io.lists import read_columns, read_only_row
from recco.tables.cells import is_blank
from recco.tables.header_words import name_key
from recco.tables.ids import id_text
from recco.tables.numbers import as_number, is_number, is_word

LABELS = "gnd|y|(true|class)?labels?|class(es)?|targets?|truth|categor(y|ies)|clusters?|groups?"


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
            lists = [array for array in named or arrays.values() if is_vector(array)]
            if len(lists) != 1:
                raise ReccoError(f"{source.name} must hold one list of labels. Call it 'labels'.")
            return as_labels(as_names(lists[0]), source.name)
        table = read_table(source, Expectation(1, _heads_labels), Dialect())
        if (row := read_only_row(table)) is not None:
            return as_labels(row, source.name)
        columns, filled = table.columns, table.columns.filled()
        places = columns.named([LABELS], range(columns.width))
        if len(places) != 1 and len(filled) > 2:
            raise ReccoError(
                f"Any of the columns {columns.listing()} of {source.name} could hold the labels. "
                "Head one 'label'."
            )
        place = (places or filled)[-1]
        keys = [key for key in filled if key != place][:1] if row_names else []
        *key_cells, cells = read_columns(table, [*keys, place])
    if keys and row_names:
        by_name, names = dict(zip(key_cells[0], cells, strict=True)), [*map(id_text, row_names)]
        if len(set(names)) == len(names) and by_name.keys() >= set(names):
            cells = [by_name[name] for name in names]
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


def is_vector(array: Any) -> bool:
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


def _heads_labels(first: Fields, below: Sequence[Fields]) -> bool:
    recurs = any(row == first or row[-1] == first[-1] != "" for row in below)
    is_named = any(re.fullmatch(LABELS, name_key(cell)) for cell in first) and bool(below)
    has_index = len(first) == 2 and not first[0] and bool(below)
    return has_index or (not recurs and (is_named or words_above_numbers(first, below)))
