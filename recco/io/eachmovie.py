"""EachMovie's Vote.txt: person, movie, a score in fifths from 0 to 1, a weight, and a date."""

from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from recco.formats.table import Table
from recco.ratings.evidence import Guesses
from recco.ratings.roles import ROLES, Roles, find_log
from recco.tables.cells import BadCell, Batch
from recco.tables.columns import Columns
from recco.tables.header_words import name_key
from recco.tables.numbers import as_number, is_number, numbers

HEADER = ["personid", "movieid", "score", "weight", "modified"]


def holds_votes(columns: Columns) -> bool:
    if columns.width != 5 or not all(map(columns.holds_numbers, range(4))):
        return False
    if columns.names and list(map(name_key, columns.names)) != HEADER:
        return False
    scores, weights = ({as_number(c) for c in columns.cells(n) if is_number(c)} for n in (2, 3))
    in_fifths = scores <= {fifths / 5 for fifths in range(6)}
    return in_fifths and max(weights) <= 1 and "/" in "".join(columns.cells(4))


def roles(table: Table) -> Roles:
    found = find_log(table.columns, dict(zip(ROLES, range(1, 6), strict=True)), table.origin)
    return replace(found, dates="month-first", guesses=Guesses(zero=False))


def in_stars(batch: Batch) -> Batch:
    cells = list(batch.columns)
    with suppress(BadCell):  # the collector refuses it, and knows the line
        cells[2] = pa.array((5 * numbers(cells[2])).round(9))
    return Batch(cells, batch.lines)
