"""What is known of users, or of items, besides their ratings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from recco.attributes.conditions import meets
from recco.attributes.conversion import TYPES, Kind, convert
from recco.attributes.kinds import MANY_VALUES, MOST, SAMPLE_CELLS, TITLE
from recco.attributes.list_columns import list_lengths
from recco.attributes.packing import Arrays, pack_column, unpack_column, unpacking
from recco.attributes.terms import incidence, whole
from recco.compute.arrays import UNKNOWN, Bools, Ints
from recco.errors import ReccoError, warn
from recco.messages import counted, shown
from recco.tables.cells import TEXT, as_flags
from recco.tables.header_words import name_key
from recco.tables.ids import Ids


@dataclass(frozen=True, eq=False, repr=False)
class Attributes:
    """A typed table with a row for each of some users, or of some items.

    Make one with `recco.read_attributes`, or let `Ratings.with_attributes` do so.

    Attributes
    ----------
    noun : {"user", "item"}
    ids : Ids
        The id of each row. It may have no rating.
    columns : dict of str to pyarrow.Array
        The cells. A blank is null.
    kinds : dict of str to str
        Each column's kind: "category", "tags", "number", "date", "text" or "vector".
    source : dict
        How the table was read, as `recco inspect` shows it. It is not saved.

    Examples
    --------
    >>> import recco
    >>> stock = {"sku": ["a", "b"], "price": ["$5", "$12.50"], "tags": ["red|wool", "red"]}
    >>> items = recco.read_attributes(stock, "item")
    >>> items
    Attributes(2 items; price: number, tags: tags)
    >>> items.matches("price", "<10").tolist()
    [True, False]
    """

    noun: str
    ids: Ids
    columns: dict[str, pa.Array]
    kinds: dict[str, Kind]
    source: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Attributes({counted(len(self), self.noun)}; {self.describe_kinds()})"

    def describe_kinds(self) -> str:
        """Such as "price: number, genres: tags", for the first few columns."""
        kinds = [f"{name}: {kind}" for name, kind in self.kinds.items()]
        return ", ".join(kinds[:8] + [f"{len(kinds) - 8} more"] * (len(kinds) > 8)) or "no columns"

    def describe(self) -> pd.DataFrame:
        """A row for each column: its kind, counts of its cells, and its first value as read."""
        lost = self.source.get("n_unreadable", {})
        rows = [
            {
                "column": name,
                "kind": kind,
                "n_filled": len(self) - self.columns[name].null_count,
                "n_unreadable": lost.get(name, 0),
                "example": _example(self.columns[name], kind),
            }
            for name, kind in self.kinds.items()
        ]
        return pd.DataFrame(rows, columns=["column", "kind", "n_filled", "n_unreadable", "example"])

    @cached_property
    def table(self) -> pd.DataFrame:
        """The columns as a frame, indexed by id. Tags and vectors are lists."""
        series = {name: _as_series(self.columns[name], kind) for name, kind in self.kinds.items()}
        return pd.DataFrame(series, pd.RangeIndex(len(self))).set_axis(self._index)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.ids.texts, dtype=object, name=self.noun)

    def rows_of(self, ids: Ids | Iterable[str]) -> Ints:
        """The row of each of `ids`, or UNKNOWN."""
        texts = ids.texts if isinstance(ids, Ids) else list(ids)
        return self._index.get_indexer(pd.Index(texts, dtype=object))

    def count_among(self, ids: Ids) -> int:
        """How many of `ids` have a row."""
        return int((self.rows_of(ids) != UNKNOWN).sum())

    def cells(self, name: str, rows: Ints) -> pa.Array:
        """A column at some rows; blank where the row is UNKNOWN."""
        return self.columns[name].take(pa.array(rows, mask=rows == UNKNOWN))

    @cached_property
    def title_column(self) -> str | None:
        """The column that names the items: by its header, or else by holding distinct phrases."""
        worded = [name for name, kind in self.kinds.items() if kind in ("text", "category")]
        if self.noun != "item" or not worded:
            return None
        for pattern in ("title", TITLE):
            for name in worded:
                if re.fullmatch(pattern, name_key(name)):
                    return name
        cells = self.columns[worded[0]][:SAMPLE_CELLS].drop_null().to_pylist()
        n_phrases = sum(" " in cell or not cell.isascii() for cell in cells)
        are_distinct = len(set(cells)) >= max(MANY_VALUES, MOST * len(cells))
        return worded[0] if are_distinct and 4 * n_phrases >= len(cells) else None

    def titles(self, ids: Ids | Iterable[str]) -> list[str] | None:
        """The title of each of `ids`, empty where it has none; None if there are no titles."""
        if (name := self.title_column) is None:
            return None
        return list(self.cells(name, self.rows_of(ids)).fill_null("").to_pylist())

    def matches(self, column: str, wanted: Any) -> Bools:
        """Which rows have a value.

        Case is ignored, and True, "yes" and 1 agree. Tags match if one of them does. A list matches
        any of its values, and None matches a blank. Numbers and dates also take a bound, such as
        "<=20" or ">2020-01-01", or a range, such as "10..20".
        """
        name = self._named(column)
        return meets(self.columns[name], self.kinds[name], wanted, name)

    def groups(self, column: str) -> sparse.csr_array:
        """A 0/1 matrix (rows, the column's distinct values). Tags give several; a blank, none."""
        name = self._named(column)
        if self.kinds[name] == "vector":
            raise ReccoError(f"{shown(name)} holds vectors, which do not form groups.")
        holds, distinct = incidence(self.columns[name])
        if distinct.type == TEXT:
            spellings = pa.array([whole(value) for value in distinct.to_pylist()], TYPES["tags"])
            holds = holds @ incidence(spellings)[0]  # Red and red are one group
        holds.data[:] = 1
        return holds

    def take(self, rows: Ints | Bools) -> Attributes:
        """Some of the rows."""
        rows = np.arange(len(self))[rows]
        columns = {name: self.cells(name, rows) for name in self.columns}
        return Attributes(self.noun, self.ids.take(rows), columns, self.kinds)

    def without(self, ids: Ids | Iterable[str]) -> Attributes:
        """The rows of all other ids."""
        return self.take(~np.isin(np.arange(len(self)), self.rows_of(ids)))

    def updated(self, newer: Attributes) -> Attributes:
        """These rows and those of `newer`, whose cells win. A column that it lacks is unchanged."""
        ids, places = self.ids.extended(newer.ids, self.noun)
        shares_no_column = self.kinds and newer.kinds and self.kinds.keys().isdisjoint(newer.kinds)
        if shares_no_column and len(ids) > len(self):
            warn(
                f"The new {self.noun}s have none of the known columns ({self.describe_kinds()}), "
                "so their attributes cannot inform a prediction. Head the columns alike."
            )
        kinds = self.kinds | {name: k for name, k in newer.kinds.items() if name not in self.kinds}
        columns = {}
        for name, kind in kinds.items():
            rows, parts = np.full(len(ids), UNKNOWN), []
            if name in self.columns:
                rows[: len(self)] = np.arange(len(self))
                parts.append(self.columns[name])
            if name in newer.columns:
                rows[places] = sum(map(len, parts)) + np.arange(len(newer))
                parts.append(newer.as_kind(name, kind))
            if kind == "vector":
                _refuse_other_length(name, parts)
            columns[name] = pa.concat_arrays(parts).take(pa.array(rows, mask=rows == UNKNOWN))
        return Attributes(self.noun, ids, columns, kinds)

    def as_kind(self, name: str, kind: Kind) -> pa.Array:
        """A column as another table has it: all blank if it is absent, and else converted."""
        if name not in self.columns:
            return pa.nulls(len(self), TYPES[kind])
        return self.columns[name] if self.kinds[name] == kind else convert(self.columns[name], kind)

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        """As JSON and arrays of numbers."""
        arrays = pack_column(pa.array(self.ids.texts, TEXT), "ids")
        for number, column in enumerate(self.columns.values()):
            arrays |= pack_column(column, str(number))
        return {"noun": self.noun, "kinds": [list(pair) for pair in self.kinds.items()]}, arrays

    @classmethod
    def unpack(cls, described: Any, arrays: Mapping[str, NDArray[Any]]) -> Attributes:
        """The inverse of `pack`, for data that may be damaged."""
        with unpacking("the attributes"):
            ids, kinds = unpack_column(arrays, "ids", TEXT), dict(described["kinds"])
            columns = {
                name: unpack_column(arrays, str(number), TYPES[kind])
                for number, (name, kind) in enumerate(kinds.items())
            }
            sizes = {len(ids), len(ids.drop_null().unique()), *map(len, columns.values())}
            if len(sizes) > 1:
                raise ValueError("there is not one row for each id")
            return cls(str(described["noun"]), Ids(ids.to_pylist()), columns, kinds)

    def _named(self, column: str) -> str:
        for spell in (str, name_key):
            if found := [name for name in self.kinds if spell(name) == spell(column)]:
                return found[0]
        names = ", ".join(map(shown, list(self.kinds)[:20])) or "none"
        raise ReccoError(f"The {self.noun}s have no attribute {shown(column)}. They have {names}.")


def _refuse_other_length(name: str, vectors: list[pa.Array]) -> None:
    old, new = (list_lengths(part).max(initial=0) for part in (vectors[0], vectors[-1]))
    if 0 != old != new != 0:
        raise ReccoError(
            f"The new vectors in {shown(name)} have {new:,} numbers, and the known ones {old:,}. "
            "Make them in the same way, or fit the model again."
        )


def _as_series(column: pa.Array, kind: Kind) -> pd.Series:
    if kind == "category":
        return column.dictionary_encode().to_pandas()
    if kind in ("number", "date"):
        return column.to_pandas()
    return pd.Series(pd.arrays.ArrowExtensionArray(column))


def _example(column: pa.Array, kind: Kind) -> str:
    if column.null_count == len(column):
        return ""
    value = column[int(as_flags(column.is_valid()).argmax())].as_py()
    if kind in ("tags", "vector"):
        return " | ".join(value) if kind == "tags" else f"{len(value):,} numbers"
    if kind == "date":
        return str(value).removesuffix(" 00:00:00")
    return f"{value:.10g}" if kind == "number" else str(value)
