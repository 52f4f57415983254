"""Attributes that were computed from the ratings, and so carry test ratings into training."""

import re

import numpy as np
import pandas as pd
from scipy import stats

from recco.compute.arrays import Floats
from recco.compute.triples import Triples
from recco.errors import warn
from recco.messages import shown
from recco.ratings import Attributes, Ids, Ratings
from recco.tables.header_words import name_key

MIN_IDS = 20
"""With fewer, a high correlation may well be chance."""
SIGNIFICANCE = 1e-5
"""A table may have hundreds of honest columns, and none should be accused."""
SAME_ORDER = 0.98
"""A rank correlation that only a copy reaches."""
RELATED = 0.5
"""The rank correlation that is enough when the column's name gives it away too."""

_TELLING_NAME = re.compile(r"(?<!ope)rating|review|vote|stars|score|likes|popularity|sentiment")


def warn_of_leaks(ratings: Ratings) -> None:
    """Name the columns of either table that look computed from the ratings."""
    for table, ids in (
        (ratings.user_attributes, ratings.user_ids),
        (ratings.item_attributes, ratings.item_ids),
    ):
        if table is None:
            continue
        cells = ratings.triples if table.noun == "user" else ratings.triples.transposed
        for name in derived_columns(table, ids, cells):
            warn(
                f"The {table.noun} attribute {shown(name)} looks computed from the ratings "
                "themselves. If so, it carries test ratings into training and flatters the scores: "
                "leave it out, or compute it from ratings that precede the test."
            )


def derived_columns(table: Attributes, ids: Ids, cells: Triples) -> list[str]:
    """The columns that follow the mean, or the number, of each id's ratings (a row of `cells`)."""
    rows, values = cells.rows, pd.Series(cells.values)
    halves = values.groupby([rows, (np.arange(len(cells)) - cells.starts[rows]) % 2]).mean()
    summary = halves.unstack().reindex(index=range(len(ids)), columns=[0, 1])
    summary = summary.assign(mean=values.groupby(rows).mean(), count=cells.counts)
    derived = []
    for name, kind in table.kinds.items():
        if kind in ("number", "category"):
            column = table.cells(name, table.rows_of(ids)).to_pandas()
            filled = summary.assign(column=column).dropna(subset="column")
            is_number = kind == "number"
            if _shares_noise(filled.dropna(), is_number) or (is_number and _mirrors(filled, name)):
                derived.append(name)
    return derived


def _shares_noise(summary: pd.DataFrame, is_number: bool) -> bool:
    """Whether the column knows the sampling noise of the ratings, as no honest attribute can.

    Take the means of two halves of each id's ratings. Given an honest attribute, however good, the
    halves are independent or agree. Given their own average, one is high when the other is low.
    """
    halves, column = summary[[0, 1]], summary["column"]
    if len(summary) < MIN_IDS or column.nunique() < 2:
        return False
    if is_number:
        design = np.column_stack([np.ones(len(column)), stats.zscore(column)])
        residuals = halves - design @ np.linalg.lstsq(design, halves)[0]
    elif 2 * column.nunique() <= len(column):
        # An id alone in its category has no residual, and the ids of one category are no freer.
        residuals = (halves - halves.groupby(column).transform("mean"))[column.duplicated()]
    else:
        return False
    correlation = _rank_correlation(residuals[0], residuals[1])
    return bool(stats.norm.cdf(correlation * np.sqrt(len(residuals) - 1)) < SIGNIFICANCE)


def _mirrors(summary: pd.DataFrame, name: str) -> bool:
    """Catches counts, and averages that were rounded or taken from a larger log."""
    if len(summary) < MIN_IDS:
        return False
    with_mean, with_count = (
        abs(_rank_correlation(summary["column"], summary[statistic]))
        for statistic in ("mean", "count")
    )
    is_telling = _TELLING_NAME.search(name_key(name)) is not None
    return with_count >= SAME_ORDER or (is_telling and max(with_mean, with_count) >= RELATED)


def _rank_correlation(first: Floats, second: Floats) -> float:
    is_constant = np.ptp(first) == 0 or np.ptp(second) == 0
    return 0.0 if is_constant else float(stats.spearmanr(first, second).statistic)
