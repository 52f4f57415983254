"""Attributes as indicator columns, which is how a cluster's traits are counted."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from recco.compute.arrays import Bools, Floats
from recco.ratings import Attributes, Ids

MOST_VALUES = 200
"""Of one column, the commonest first. Each further test would make all the others stricter."""
CUTS = (0.25, 0.5, 0.75)
"""The quantiles at which a number or a date is cut."""

_BARE_WORD = re.compile(
    r"(?i).{0,2}|yes|no|true|false|none|other|low|high|medium|[^a-z\x80-\U0010ffff]*"
)
"""A value that means nothing without its column's name, such as "M", "yes" or "18-24"."""


@dataclass(frozen=True, eq=False)
class Column:
    """One attribute as yes-or-no questions about each user, or each item."""

    name: str
    values: list[str]
    holds: sparse.csc_array
    """0 or 1, as (members, values)."""
    known: Bools
    kind: str
    """One of "tags", "category" and "range"."""

    def holders(self, value: str) -> Bools:
        return self.holds[:, [self.values.index(value)]].toarray()[:, 0] > 0

    def text(self, value: str, of_people: bool) -> str:
        stands_alone = self.kind != "range" and not of_people and not _BARE_WORD.fullmatch(value)
        return value if stands_alone else f"{self.name} {value}"


def columns_of(attributes: Attributes | None, ids: Ids) -> list[Column]:
    """The columns that can describe a cluster, with a row for each of `ids`."""
    if attributes is None:
        return []
    rows, columns = attributes.rows_of(ids), []
    for name, kind in attributes.kinds.items():
        if kind == "vector" or name == attributes.title_column:
            continue
        cells = attributes.cells(name, rows)
        if kind == "tags":
            columns.append(
                column_of_lists(name, (cell or () for cell in cells.to_pylist()), "tags")
            )
        elif kind in ("category", "text"):
            lists = ([cell] if cell else [] for cell in cells.to_pylist())
            columns.append(column_of_lists(name, lists, "category"))
        else:
            columns.append(_ranges(name, cells.to_numpy(zero_copy_only=False)))
    return columns


def column_of_lists(name: str, cells: Iterable[Sequence[str]], kind: str) -> Column:
    """From each member's values. Spellings that differ in case alone are one value."""
    lists = pd.Series(list(cells), dtype=object)
    pairs = lists.explode().dropna().astype(object)
    keys = pairs.map(str.casefold)
    commonest = keys.value_counts().index[:MOST_VALUES]
    codes = commonest.get_indexer(keys)
    places = pairs.index[codes >= 0].to_numpy(), codes[codes >= 0]
    holds = sparse.csc_array((np.ones(len(places[0])), places), (len(lists), len(commonest)))
    holds.data[:] = 1
    values = pairs.groupby(keys.to_numpy()).first()[commonest].tolist()
    # A blank category is unknown, but a blank list of tags is a list of none.
    known = np.isin(np.arange(len(lists)), pairs.index) | (kind == "tags")
    return Column(name, values, holds, known, kind)


def _ranges(name: str, cells: np.ndarray) -> Column:
    """Cut a number or a date at round values near its quartiles."""
    known, is_date = ~pd.isna(cells), cells.dtype.kind == "M"
    numbers = cells.astype("datetime64[M]").astype(float) if is_date else cells
    questions: dict[str, Bools] = {}
    for cut in _round_cuts(numbers[known], is_date):
        below, above = known & (numbers < cut), known & (numbers >= cut)
        if is_date:
            month = str(np.datetime64(int(cut), "M")).removesuffix("-01")
            questions |= {f"before {month}": below, f"from {month}": above}
        elif re.search("(?i)year", name):
            questions |= {f"before {cut:.12g}": below, f"from {cut:.12g}": above}
        else:
            questions |= {f"under {cut:,.12g}": below, f"{cut:,.12g} or more": above}
    holds = np.array(list(questions.values()), float).reshape(len(questions), len(cells)).T
    return Column(name, list(questions), sparse.csc_array(holds), known, "range")


def _round_cuts(numbers: Floats, in_months: bool) -> Floats:
    """Round, so that a cut reads well and is not one person's own figure."""
    if len(numbers) == 0 or np.ptp(numbers) == 0:
        return np.empty(0)
    cuts = np.quantile(numbers, CUTS, method="higher")
    # Where most values are the lowest, as with free games, the one cut lies just above it.
    cuts = np.maximum(cuts, numbers[numbers > numbers.min()].min())
    spread = np.ptp(cuts) or cuts[0] - numbers.min()
    step = (12 if spread >= 24 else 1) if in_months else 10 ** np.floor(np.log10(spread / 2))
    return np.unique(np.floor(cuts / step + 1e-9) * step)
