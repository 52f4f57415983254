"""Where a table starts among a file's first rows, and what its columns are."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from recco.errors import NoRatings, ReccoError
from recco.formats.table import Row, Table, batch_of, extent
from recco.tables.cells import Batch, is_blank
from recco.tables.columns import SAMPLE_ROWS, Columns
from recco.tables.header_words import role_of
from recco.tables.numbers import is_number, is_word

Fields = Sequence[str]
"""One row, as text."""

MAX_TITLE_ROWS = 50


@dataclass(frozen=True)
class Expectation:
    """What a reader expects of its tables."""

    min_width: int
    is_header: Callable[[Fields, Sequence[Fields]], bool]
    """Judges the first row, given some of those below it."""
    member: str | None = None
    """The usual name of such a file in an archive of several, as a pattern."""
    has_row_names: bool = False
    """Whether a header may leave out the cell above the rows' names, as R's does."""
    has_loose_text: bool = False
    """Whether a last column of text, after an id and numbers, may hold unquoted separators."""


def find_layout(
    rows: Sequence[Row], expected: Expectation, header: bool | None, name: str
) -> tuple[Columns, int]:
    """A table's columns, and the place of its first row of data among some rows, none empty."""
    cells = [row for _, row in rows]
    if not cells:
        raise NoRatings(f"{name} is empty.")
    width = usual([len(row) for row in cells])
    if expected.has_row_names and header is not False and _lacks_corner(cells, width):
        cells[0], header = ["", *cells[0]], True
    start = None if header is False else named_header(cells)
    if start is not None:
        header = True
    else:
        start = _title_rows(cells, width)
        if header is None:
            try:
                below = [row for row in cells[start + 1 :] if len(row) >= width]
                header = expected.is_header(cells[start], below)
            except ReccoError as error:
                raise ReccoError(f"{name}: {error}") from None
        if not header:  # nothing marks the start of the data, so only plain remarks are skipped
            is_apart = start > 0 and rows[start][0] > rows[start - 1][0] + 1
            start = next((n for n in range(start) if not _is_remark(cells[n], is_apart)), start)
    names = [cell.strip() for cell in cells[start][: extent(cells[start])]] if header else None
    width, first = len(names) if names else width, start + bool(header)
    sample = [row[:width] for row in cells[first:] if len(row) >= width]
    return Columns(names, sample, width), first


def table_of(
    name: str,
    rows: list[Row],
    expected: Expectation,
    header: bool | None,
    facts: dict[str, Any],
    unit: str,
) -> Table:
    """A table of rows that are all at hand, none of them empty."""
    columns, first = find_layout(rows[:SAMPLE_ROWS], expected, header, name)
    data, n_lines = rows[first:], rows[-1][0]
    n_top = data[0][0] - 1 if data else n_lines
    facts.setdefault("n_lines", n_lines)
    facts.update(n_top_lines=n_top, n_empty_lines=n_lines - n_top - len(data))

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        yield batch_of(data, columns.width, wanted, f"{name}, {unit}")

    return Table(name, columns, batches, facts, unit)


def usual(lengths: Sequence[int]) -> int:
    """The most common length; of equally common ones, the greatest."""
    return max((count, length) for length, count in Counter(lengths).items())[1]


def named_header(rows: Sequence[Fields]) -> int | None:
    """The first row that names two roles, such as user and item, and holds no number."""
    for place, row in enumerate(rows[:MAX_TITLE_ROWS]):
        row = row[:100]
        if sum(map(is_number, row)) >= 1 and extent(row) >= 3 and not _is_remark(row):
            return None  # the data has begun
        roles = {role_of(cell) for cell in row} - {None}
        if len(roles) >= 2 and roles & {"user", "item"} and not any(map(is_number, row)):
            return place
    return None


def _title_rows(rows: Sequence[Fields], width: int) -> int:
    """The number of rows ahead of the first that could be a header or data."""
    fullest = max(map(extent, rows))
    for place, row in enumerate(rows[:MAX_TITLE_ROWS]):
        is_short = extent(row) < fullest
        is_title = is_short and extent(row) == 1 and not is_number(row[0])
        is_note = is_short and (row[0].startswith(("#", "%")) or row[0].rstrip().endswith(":"))
        is_note |= width == 1 and row[0].startswith("# ")
        if not (is_title or is_note or len(row) < min(width, 3) or _groups_columns(rows[place:])):
            return place
    return 0


def _groups_columns(rows: Sequence[Fields]) -> bool:
    """Whether the first row has a few words that span the columns which the second names."""
    if len(rows) < 3 or any(map(is_number, [*rows[0], *rows[1]])):
        return False
    return (
        "" in rows[0][1:] and not any(map(is_blank, rows[1][1:])) and any(map(is_number, rows[2]))
    )


def _lacks_corner(rows: Sequence[Fields], width: int) -> bool:
    first, names = rows[0], [row[0] for row in rows[1:]]
    if len(first) != width - 1 or len(first) < 2 or _is_remark(first) or role_of(first[0]):
        return False
    is_full = all(len(row) == width for row in rows[1:]) and all(map(is_word, [*first, *names]))
    return is_full and len(set(names)) == len(names)


def _is_remark(row: Fields, is_apart: bool = False) -> bool:
    """A spreadsheet pads a title with empty cells. That is plain only above an empty line."""
    n_cells = extent(row) if is_apart else len(row)
    return row[0].startswith(("#", "%")) or (n_cells == 1 and not is_number(row[0]))
