"""Ratings in a wide table, with a row a user and a column an item."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from recco.compute.arrays import Floats
from recco.errors import ReccoError
from recco.formats.headers import is_header_of_grid
from recco.formats.layout import Expectation, Fields
from recco.formats.table import Table
from recco.io.grids import Grid, read_grid
from recco.messages import option
from recco.ratings.intake import Collector
from recco.ratings.matrix import rated_cells, refuse_other_scale
from recco.ratings.roles import Choices, Roles
from recco.tables.cells import Batch, in_batches, plain
from recco.tables.columns import Columns
from recco.tables.header_words import role_of
from recco.tables.numbers import is_word
from recco.tables.words import in_digits, is_rating


def _is_header(first: Fields, below: Sequence[Fields]) -> bool:
    """A film may be called Up, so the first row's words are ratings only if all of them are."""
    is_data = not any(map(is_word, in_digits(first[1:])))
    return is_header_of_grid(in_digits(first) if is_data else first, [*map(in_digits, below)])


WIDE = Expectation(2, _is_header, has_row_names=True)


def add_wide(table: Table, collector: Collector, chosen: Choices, n_before: int) -> None:
    """Users without ids are numbered by row, on from `n_before`; items by column, from 1."""
    with table.naming_errors():
        has_names = _has_row_names(table.columns, chosen)
    if in_words := _words_as_ratings(table.columns):
        table.columns = in_words
    grid = read_grid(table, has_names, collector.read_values)
    values, row_ids, column_ids = grid.values, grid.row_names, grid.column_names
    with table.naming_errors():
        may_hide_names = row_ids is None and has_names is None
        if may_hide_names and (role := _first_column(values, collector.missing)):
            row_ids = [f"{number:.0f}" for number in values[:, 0]] if role == "row names" else None
            values, column_ids = values[:, 1:], column_ids and column_ids[1:]
            table.facts["columns"][role] = table.columns.name(grid.places[0])
        if column_ids and "" in column_ids:
            raise ReccoError("A column has no id in the header. Name it, or delete it.")
        if collector.scale is None:
            refuse_other_scale(values, column_ids, collector.missing)
        # A 0 that was written as No is an answer.
        cells = rated_cells(values, None, zeros_explained=bool(len(collector.missing) or in_words))
    collector.n_blank += values.size - len(cells[0])
    down = pa.array(row_ids or n_before + 1 + np.arange(len(values)))
    across = pa.array(column_ids or 1 + np.arange(values.shape[1]))
    roles = ["user", "item", "rating"]
    if has_names is None and _has_item_rows(grid):
        roles[:2] = "item", "user"
        table.facts["columns"]["item"] = table.facts["columns"].pop("row names")
    for batch in in_batches([*map(pa.array, cells)]):
        row, column, rating = batch.columns
        columns = [plain(down.take(row)), plain(across.take(column)), rating]
        lines = grid.lines[row.to_numpy()]
        collector.add(Batch(columns, lines), Roles(dict.fromkeys(roles, "a cell"), table.origin))


def _words_as_ratings(columns: Columns) -> Columns | None:
    """Spell the sample in digits, unless its words answer a few other questions among numbers."""
    words = set(filter(is_word, set(chain.from_iterable(columns.sample))))
    if not (rated := set(filter(is_rating, words))):
        return None

    def is_worded(place: int) -> bool:
        own = words.intersection(row[place] for row in columns.sample)
        # Beside M, F does not mean false.
        return own <= rated if all(len(word) == 1 for word in own) else bool(own & rated)

    numeric = {n for n in range(1, columns.width) if columns.holds_numbers(n)}
    worded = {n for n in range(columns.width) if columns.cells(n) and is_worded(n)} - numeric
    if len(worded) < len(numeric):
        return None
    rows = (enumerate(zip(row, in_digits(row), strict=True)) for row in columns.sample)
    return replace(columns, sample=[[both[n in worded] for n, both in row] for row in rows])


def _has_row_names(columns: Columns, chosen: Choices) -> bool | None:
    for role, choice in chosen.items():
        if role != "user" and choice not in (None, "none"):
            raise ReccoError(f"A wide table has no {role} column. Drop {option(f'{role}_column')}.")
    if (user := chosen["user"]) not in (None, "none") and columns.pick(str(user)) != 0:
        raise ReccoError(f"A wide table has its users first, or {option('user_column', 'none')}.")
    return None if user is None else user != "none"


def _has_item_rows(grid: Grid) -> bool:
    """pandas may also put the items' name in the corner, but then has the users' below it."""
    if not (grid.header and grid.row_names and grid.names_place == 0):
        return False
    return role_of(grid.header[0]) == "item" and role_of(grid.row_names[0]) != "user"


def _first_column(values: Floats, missing: Floats) -> str | None:
    """What the numbers in the first column are, if they are not ratings."""
    first, rest = values[:, 0], values[:, 1:]
    if len(first) < 2 or np.isnan(rest).all() or (first != first.round()).any():
        return None
    # Jester counts each row's ratings there, and would hide its 99 if that went unseen.
    for unrated in (missing, np.nanmax(rest)):
        is_count = first == (~np.isnan(rest) & ~np.isin(rest, unrated)).sum(axis=1)
        if is_count.all() and (len(first) > 3 or first.max() > 5):
            return "counts"
    rated = rest[~np.isnan(rest) & ~np.isin(rest, missing)]
    if len(np.unique(first)) < len(first) or not len(rated):
        return None
    reach = np.abs(first[~np.isin(first, missing)]).max(initial=0) / max(1, np.abs(rated).max())
    counts_up = len(first) > 2 and (np.diff(first) == 1).all()
    if reach > 10 or (len(first) > 10 and (reach > 2 or counts_up)):
        return "row names"
    if reach > 2 or counts_up:
        raise ReccoError(
            "The first column may hold user ids or ratings. "
            f"Pass {option('user_column', 1)} for ids, or none for ratings."
        )
    return None
