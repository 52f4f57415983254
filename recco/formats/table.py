"""A table being read, whatever its format."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from recco.errors import ReccoError
from recco.messages import counted
from recco.tables.cells import TEXT, Batch
from recco.tables.columns import Columns

Row = tuple[int, list[str]]
"""The line that a row starts on, and its cells."""


@dataclass(frozen=True)
class Dialect:
    """What the caller says of a file. Whatever is None is worked out from the file."""

    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    legacy_encoding: str | None = None
    """The encoding of the file if it is not Unicode, as when that of its log was named."""


@dataclass(eq=False)
class Table:
    name: str
    columns: Columns
    batches: Callable[[Sequence[int]], Iterator[Batch]]
    """Reads the given columns, once, leaving out the empty rows."""
    facts: dict[str, Any] = field(default_factory=dict)
    """How the file was read and what became of its lines; complete when `batches` has ended."""
    unit: str = "line"

    def __post_init__(self) -> None:
        self.facts.update(file=self.name, header=self.columns.names is not None)

    @property
    def origin(self) -> str:
        return f"{self.name}, {self.unit}"

    def add_constants(self, constants: dict[str, str]) -> None:
        """Add columns that hold one value each, but none that the table has itself."""
        own, read = self.columns, self.batches
        added = {name: value for name, value in constants.items() if name not in (own.names or ())}
        values = dict(enumerate(added.values(), start=own.width))

        def batches(wanted: Sequence[int]) -> Iterator[Batch]:
            places = [place for place in wanted if place < own.width] or [0]
            for batch in read(places):
                cells = {n: pa.repeat(pa.scalar(v, TEXT), len(batch)) for n, v in values.items()}
                cells.update(zip(places, batch.columns, strict=True))
                yield Batch([cells[place] for place in wanted], batch.lines)

        if added:
            names = [*(own.names or map(own.name, range(own.width))), *added]
            sample = [[*row, *values.values()] for row in own.sample]
            self.columns, self.batches = Columns(names, sample, len(names)), batches

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Name the file in errors from code that knows only columns."""
        try:
            yield
        except ReccoError as error:
            raise ReccoError(f"{self.name}: {error}") from None


def extent(cells: Sequence[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    length = len(cells)
    while length and not cells[length - 1].strip():
        length -= 1
    return length


def wrong_width(place: str, count: int, width: int) -> ReccoError:
    cure = (
        "Fill in the rest, or delete the row."
        if count < width
        else "Put quotes around a value that holds the separator, such as a decimal comma."
    )
    return ReccoError(f"{place}: {counted(count, 'field')} where there should be {width}. {cure}")


def batch_of(rows: Sequence[Row], width: int, wanted: Sequence[int], origin: str) -> Batch:
    """Turn rows into columns. A row may differ from `width` only by empty cells past it."""
    for line, cells in rows:
        if len(cells) < width or extent(cells) > width:
            raise wrong_width(f"{origin} {line}", min(len(cells), max(width, extent(cells))), width)
    columns = [pa.array([cells[place] for _, cells in rows], TEXT) for place in wanted]
    return Batch(columns, np.array([line for line, _ in rows], np.int64))
