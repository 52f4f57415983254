"""A look at a table's columns: their names, and what their first cells hold."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from recco.errors import ReccoError
from recco.messages import shown
from recco.tables.cells import as_column, as_texts, is_blank, plain
from recco.tables.dates import looks_like_time
from recco.tables.header_words import name_key
from recco.tables.numbers import is_number
from recco.tables.words import is_rating

SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Columns:
    """The names of a table's columns (None without a header), and its first rows as text."""

    names: Sequence[str] | None
    sample: Sequence[Sequence[str]]
    width: int

    @classmethod
    def of(cls, names: Sequence[str] | None, columns: Sequence[Any]) -> "Columns":
        cells = [as_texts(plain(as_column(column[:SAMPLE_ROWS]))) for column in columns]
        return cls(names, list(zip(*cells, strict=True)), len(columns))

    def name(self, place: int) -> str:
        """The column's name or, if it has none, its number."""
        return (self.names[place] if self.names else "") or str(place + 1)

    def label(self, place: int) -> str:
        is_named = self.names and self.names[place]
        return f"column {shown(self.name(place)) if is_named else place + 1}"

    def listing(self, places: Iterable[int] | None = None) -> str:
        labels = [self.label(n).removeprefix("column ") for n in places or range(self.width)]
        return ", ".join(labels[:12]) + (f" and {len(labels) - 12:,} more" if labels[12:] else "")

    def cells(self, place: int) -> list[str]:
        """The sampled cells of a column, less the blank ones."""
        return [row[place].strip() for row in self.sample if not is_blank(row[place])]

    def filled(self) -> list[int]:
        """The columns with anything in their first rows; or the first, if there are none."""
        return [n for n in range(self.width) if any(row[n].strip() for row in self.sample)] or [0]

    def holds_numbers(self, place: int) -> bool:
        cells = self.cells(place)
        return 2 * sum(map(is_number, cells)) > len(cells)

    def holds_ratings(self, place: int) -> bool:
        """Numbers, or nothing but ratings in words."""
        cells = set(self.cells(place))
        return self.holds_numbers(place) or (bool(cells) and all(map(is_rating, cells)))

    def holds_times(self, place: int) -> bool:
        cells = self.cells(place)
        return 2 * sum(map(looks_like_time, cells)) > len(cells)

    def holds_dates(self, place: int) -> bool:
        """Times that are spelt out. Large numbers may as well be ids."""
        return self.holds_times(place) and not self.holds_numbers(place)

    def repeats(self, place: int) -> bool:
        cells = self.cells(place)
        return len(set(cells)) < len(cells)

    def counts_up(self, place: int) -> bool:
        """Whether a column may only number the rows."""
        cells = self.cells(place)
        return any(cells == [str(first + n) for n in range(len(cells))] for first in (0, 1))

    def pick(self, choice: str | int) -> int:
        for spell in (str, name_key):
            found = [n for n, name in enumerate(self.names or ()) if spell(name) == spell(choice)]
            if len(found) == 1:
                return found[0]
        if re.fullmatch("[0-9]{1,9}", str(choice)) and 1 <= int(choice) <= self.width:
            return int(choice) - 1
        raise ReccoError(
            f"No single column is called {shown(choice)}. Give its name or its number from 1; "
            f"the columns are {self.listing()}."
        )

    def named(self, patterns: Iterable[str], among: Iterable[int]) -> list[int]:
        """The columns that match the first pattern that any column matches."""
        keys = {place: name_key(self.names[place]) for place in among} if self.names else {}
        matches = ([n for n, key in keys.items() if re.fullmatch(p, key)] for p in patterns)
        return next(filter(None, matches), [])
