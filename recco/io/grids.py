"""Wide tables: a row and a column for each of two kinds of thing, and numbers where they meet."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recco import limits
from recco.compute.arrays import Floats, Ints
from recco.errors import ReccoError
from recco.formats.headers import is_corner, is_header_of_grid
from recco.formats.layout import Expectation
from recco.formats.table import Table
from recco.messages import shown
from recco.ratings.buffers import Buffer
from recco.tables.cells import TEXT, BadCell, Batch, as_texts
from recco.tables.columns import SAMPLE_ROWS, Columns
from recco.tables.header_words import name_key, role_of
from recco.tables.numbers import is_number, numbers

Parser = Callable[[pa.Array], Floats]

GRID = Expectation(2, is_header_of_grid, has_row_names=True)

_TOTAL = "(grand)?totals?|sum|mean|average"
_NAMES = re.compile("name|indexlevel0")
_KEY = re.compile(r"(?i:[ _.]id$|^(doc|document|sample|subject|respondent)$)|[a-z]I[dD]$")


@dataclass(frozen=True, eq=False)
class Grid:
    values: Floats
    """NaN where a cell is blank."""
    places: list[int]
    """The table's column behind each column of `values`."""
    texts: dict[int, list[str]]
    """The other columns by place: row names, labels and remarks."""
    names_place: int | None
    labels_place: int | None
    lines: Ints
    cells: list[Batch]
    """A matrix's values as they were typed."""
    table: Table

    @property
    def header(self) -> Sequence[str] | None:
        return self.table.columns.names

    @property
    def row_names(self) -> list[str] | None:
        return None if self.names_place is None else self.texts[self.names_place]

    @property
    def column_names(self) -> list[str] | None:
        return [self.header[place] for place in self.places] if self.header else None


def read_grid(table: Table, row_names: bool | None, read_ratings: Parser | None = None) -> Grid:
    """`row_names` says whether the first column names the rows; None works it out.

    Without `read_ratings` it is a matrix: it may have labels, and its cells are kept as typed.
    """
    columns, is_matrix = table.columns, read_ratings is None
    names_place, labels_place, aside = _set_aside(table, row_names, is_matrix)
    places = [place for place in range(columns.width) if place not in aside]
    values, lines, kept = Buffer(np.float64), Buffer(np.int64), []
    texts: dict[int, list[str]] = {place: [] for place in sorted(aside)}
    for batch in table.batches([*texts, *places]):
        lines.add(batch.lines)
        limits.check_dense((len(lines), len(places)), f"{table.name}, so far,")
        for collected, column in zip(texts.values(), batch.columns, strict=False):
            collected += map(str.strip, as_texts(column))
        body = Batch(batch.columns[len(texts) :], batch.lines)
        values.add(_numbers(body, table, places, read_ratings or numbers))
        kept += [body] if is_matrix else []
    if not len(values):
        raise ReccoError(f"{table.name} holds no numbers.")
    cells = values.take().reshape(len(lines), -1)
    ends_with_separator = not columns.names and all(not row[-1].strip() for row in columns.sample)
    if ends_with_separator and places[1:] and np.isnan(cells[:, -1]).all():
        cells, places = cells[:, :-1], places[:-1]
    roles = {"row names": names_place, "labels": labels_place}
    table.facts.update(
        is_wide=True,
        columns={role: columns.name(place) for role, place in roles.items() if place is not None},
        ignored=[columns.name(place) for place in texts if place not in roles.values()],
        n_rows=len(cells),
    )
    grid = Grid(cells, places, texts, names_place, labels_place, lines.take(), kept, table)
    _refuse_totals(grid, table)
    _refuse_lost_rows(grid, table)
    return grid


def _set_aside(
    table: Table, row_names: bool | None, has_labels: bool
) -> tuple[int | None, int | None, set[int]]:
    """The column of row names, the column of labels, and all the columns that hold no data."""
    columns, header = table.columns, table.columns.names or ()
    _refuse_log(table, by_contents=row_names is None)
    last = columns.width - 1
    words = [n for n in (range(last + 1) if header else [last]) if _holds_only_words(columns, n)]
    labels = _find_labels(columns, words) if has_labels else None
    words = [place for place in words if place != labels]
    # pandas stores its index last in Parquet, and a web form puts the time ahead of the name.
    named = [
        place
        for place in (*words, last)
        if header
        and (role_of(header[place]) == "user" or _NAMES.fullmatch(name_key(header[place])))
    ]
    if row_names is not None:
        names = 0 if row_names else None
    elif labels != 0 and _starts_with_names(columns) and not (named and columns.holds_dates(0)):
        names = 0
    else:
        distinct = [n for n in words if not (has_labels and columns.repeats(n))]
        names = next(iter(named + distinct), None)
    return names, labels, {place for place in (names, labels, *words) if place is not None}


def _refuse_log(table: Table, by_contents: bool) -> None:
    columns, header = table.columns, table.columns.names or ()
    cure = "Pivot it, or read it as a log."
    if {"user", "item"} <= set(map(role_of, header[:10])) and "" not in header[1:]:
        is_log = columns.width < 100
    elif is_log := by_contents and not header and _holds_ids_and_stars(columns):
        cure += " If it is no log, pass --no-row-names, or --user-column none with --wide."
    if is_log:
        raise ReccoError(
            f"{table.name} is a log, with a row a rating, and this needs a wide table. {cure}"
        )


def _holds_ids_and_stars(columns: Columns) -> bool:
    """User, item, rating and perhaps time, as in MovieLens's u.data."""
    is_narrow = columns.width == 3 or (columns.width == 4 and columns.holds_times(3))
    if not is_narrow or len(columns.sample) < SAMPLE_ROWS:
        return False
    items, ratings = (set(columns.cells(place)) for place in (1, 2))
    return all(map(str.isdecimal, items)) and len(ratings) <= 11 and len(items) > 50


def _find_labels(columns: Columns, words: list[int]) -> int | None:
    """Numbers are labels only at an end of the table: amid them, "class" is a word's count."""
    last = columns.width - 1
    if not columns.names:
        return last if last in words and columns.repeats(last) else None
    ends = dict.fromkeys((0, min(1, last), last, *words))
    return next(iter(columns.named(["labels?|class|target"], ends)), None)


def _starts_with_names(columns: Columns) -> bool:
    corner, cells = (columns.names or "?")[0], columns.cells(0)
    if columns.names and is_corner(corner):
        return True
    if _KEY.search(corner) and not columns.repeats(0):
        return True
    return bool(cells) and not columns.holds_numbers(0)


def _holds_only_words(columns: Columns, place: int) -> bool:
    if any(is_number(row[place]) for row in columns.sample):
        return False
    return 2 * len(columns.cells(place)) > max(2, len(columns.sample))


def _numbers(batch: Batch, table: Table, places: Sequence[int], parse: Parser) -> Floats:
    """Text is parsed all together, so that one decimal comma speaks for every column."""
    is_text = all(column.type == TEXT for column in batch.columns)
    pieces = [pa.concat_arrays(batch.columns)] if is_text and places else batch.columns
    parsed: list[Floats] = [np.empty(0)]
    for number, piece in enumerate(pieces):
        try:
            parsed.append(parse(piece))
        except BadCell as bad:
            offset, row = divmod(bad.index, len(batch))
            label = table.columns.label(places[number + offset])
            raise ReccoError(f"{table.origin} {batch.lines[row]}, {label}: {bad}") from None
    return np.concatenate(parsed).reshape(len(places), len(batch)).T


def _refuse_totals(grid: Grid, table: Table) -> None:
    """A pivot table's margins would pass for one more user and one more item."""
    if grid.row_names and re.fullmatch(_TOTAL, name_key(grid.row_names[-1])):
        where = f"{table.origin} {grid.lines[-1]}: the row {shown(grid.row_names[-1])}"
        raise ReccoError(f"{where} looks like totals. Delete it, or rename it.")
    last = (grid.column_names or [""])[-1]
    if re.fullmatch(f"{_TOTAL}|all", name_key(last)):
        rest = np.ma.masked_invalid(grid.values[:, :-1])
        margins = rest.sum(axis=1), rest.mean(axis=1)
        if any(np.ma.allclose(margin, grid.values[:, -1], atol=0.05) for margin in margins):
            raise ReccoError(f"{table.name}: the column {shown(last)} holds totals. Delete it.")


def _refuse_lost_rows(grid: Grid, table: Table) -> None:
    """Where rows are known by position alone, skipping one with no values would shift the rest."""
    gaps = grid.lines[:-1][np.diff(grid.lines) > 1] + 1
    is_doubtful = table.facts.get("has_bare_separators") and not grid.row_names and len(gaps)
    if is_doubtful and np.isnan(grid.values).any():
        raise ReccoError(
            f"{table.origin} {gaps[0]} is empty. If it is a row with no values, write NA in one "
            "of its cells; if not, delete it."
        )
