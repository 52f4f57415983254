"""Who is in a cluster: the attributes that it holds more of than the other clusters do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, stats

from recco.compute.arrays import Bools, Floats, Ints
from recco.ratings import Attributes, Ids
from recco.segmentation import disclosure
from recco.segmentation.labels import UNPLACED, ratio

N_TRAITS = 4
FALSE_ALARMS = 0.05
"""The chance of listing any trait at all for a side whose attributes have no bearing on taste."""
LEAST_ODDS = 1.3
"""A large log can prove a difference too small to describe anybody."""
MOST_VALUES = 200
"""Of one column, the commonest first. Each further test would make all the others stricter."""
CUTS = (0.25, 0.5, 0.75)
"""The quantiles at which a number or a date is cut."""

_BARE_WORD = re.compile(
    r"(?i).{0,2}|yes|no|true|false|none|other|low|high|medium|[^a-z\x80-\U0010ffff]*"
)


@dataclass(frozen=True)
class Trait:
    column: str
    value: str
    """Such as "Drama", or "under 25"."""
    text: str
    """The value, after the column's name where it would mean nothing alone."""
    share: float
    """Of the cluster's members whose cell is not blank."""
    low: float
    high: float
    share_elsewhere: float
    """Of the other clusters' members."""


@dataclass(frozen=True, eq=False)
class Column:
    """One attribute as yes-or-no questions about each user, or each item."""

    name: str
    values: list[str]
    holds: sparse.csc_array
    """0 or 1, as (members, values)."""
    known: Bools
    kind: str
    """ "tags", "category" or "range"."""

    def holders(self, value: str) -> Bools:
        return self.holds[:, [self.values.index(value)]].toarray()[:, 0] > 0

    def text(self, value: str, of_people: bool) -> str:
        speaks = self.kind != "range" and not of_people and not _BARE_WORD.fullmatch(value)
        return value if speaks else f"{self.name} {value}"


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
            columns.append(listed(name, (cell or () for cell in cells.to_pylist()), "tags"))
        elif kind in ("category", "text"):
            lists = ([cell] if cell else [] for cell in cells.to_pylist())
            columns.append(listed(name, lists, "category"))
        else:
            columns.append(_ranges(name, cells.to_numpy(zero_copy_only=False)))
    return columns


def listed(name: str, cells: Iterable[Sequence[str]], kind: str) -> Column:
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


def find_traits(columns: Sequence[Column], clusters: Ints, of_people: bool) -> list[list[Trait]]:
    """Each cluster's traits, the most telling first.

    A trait passes Fisher's exact test, with Bonferroni's correction for all that were tried. Its
    interval is Wilson's at that same level, so it holds although the trait was picked for standing
    out.
    """
    n_clusters = clusters.max(initial=UNPLACED) + 1
    members = (clusters == np.arange(n_clusters)[:, None]).astype(float)
    tallies = [(members @ column.holds, (members @ column.known)[:, None]) for column in columns]
    n_tests = sum(disclosure.is_enough(having.sum(axis=0)).sum() for having, _ in tallies)
    level = FALSE_ALARMS / max(n_tests * n_clusters, 1)
    scored: list[list[tuple[float, Trait]]] = [[] for _ in range(n_clusters)]
    for column, (having, known) in zip(columns, tallies, strict=True):
        taken: set[int] = set()
        for score, cluster, trait in sorted(
            _candidates(column, having, known, level, of_people), key=lambda found: -found[0]
        ):
            # "Under 25" and "under 35" say the same thing twice.
            if not (column.kind == "range" and cluster in taken):
                scored[cluster].append((score, trait))
                taken.add(cluster)
    ranked = (sorted(found, key=lambda pair: -pair[0]) for found in scored)
    return [[trait for _, trait in found[:N_TRAITS]] for found in ranked]


def _candidates(
    column: Column, having: Floats, known: Floats, level: float, of_people: bool
) -> Iterator[tuple[float, int, Trait]]:
    """`having` counts (clusters, values); `known`, each cluster's members without a blank."""
    chances = stats.hypergeom.sf(having - 1, known.sum(), having.sum(axis=0), known)
    counts = [having, known, having.sum(axis=0) - having, known.sum() - known]
    slack = 0.0
    if of_people:
        counts, slack = [disclosure.rounded(each) for each in counts], disclosure.FEWEST_PEOPLE / 2
    inside, size, outside, rest = counts
    shares, elsewhere = ratio(inside, size, 0), ratio(outside, rest, 1)
    lows, highs = (_wilson(inside + sign * slack, size, level, sign) for sign in (-1, 1))
    stands_out = shares * (1 - elsewhere) > LEAST_ODDS * elsewhere * (1 - shares)
    for at in zip(*np.nonzero((chances < level) & stands_out), strict=True):
        value, share, other = column.values[at[1]], float(shares[at]), float(elsewhere[at])
        text = column.text(value, of_people)
        trait = Trait(column.name, value, text, share, float(lows[at]), float(highs[at]), other)
        # Cohen's h: the difference of two shares, on the scale where it is equally easy to see.
        yield float(np.arcsin(share**0.5) - np.arcsin(other**0.5)), int(at[0]), trait


def _wilson(having: Floats, size: Floats, level: float, sign: int) -> Floats:
    size, z = np.maximum(size, 1), stats.norm.isf(level / 2)
    having = having.clip(0, size)
    margin = z * np.sqrt(having * (1 - having / size) + z**2 / 4)
    return ((having + z**2 / 2 + sign * margin) / (size + z**2)).clip(0, 1)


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
