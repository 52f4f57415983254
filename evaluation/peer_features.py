"""The features that the rating peers learn from. They owe nothing to recco's own encoding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from evaluation.log_tasks import SIDES, Task, read_csv
from recco.compute.arrays import Floats
from recco.tables.times import as_days

TEXT_COLUMNS = ("title",)
DATE_COLUMNS = ("released",)
N_NUMBER_BINS = 10
MAX_RAW_INDICATORS = 70
"""A column with no more values than this reaches the trees as it is, too."""
SVD_RANK = 12
OFFSET_SWEEPS = 8
# Neutral pseudo-ratings that steady a mean of few.
OFFSET_SHRINKAGE, ATTRIBUTE_SHRINKAGE, RECENT_SHRINKAGE = 5, 3, 2
HALF_LIVES = (0.1, 0.4)
"""Each is the age of this share of the latest ratings."""

OTHER_SIDE = {"user": "item", "item": "user"}
Columns = dict[str, Floats]


@dataclass(frozen=True)
class Coded:
    """A task in positions. `tables` and `indicators` are by side, with a row a position."""

    train: pd.DataFrame
    test: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    indicators: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, task: Task) -> "Coded":
        log, tables = task.log.copy(), {}
        for side in SIDES:
            log[side], ids = pd.factorize(log[side])
            tables[side] = attribute_table(task, side).reindex(ids)
        if "time" in log:
            log["day"] = as_days(log["time"].to_numpy())
        encoded = {
            side: {name: indicators(table[name]) for name in table}
            for side, table in tables.items()
        }
        return cls(log[~log["tested"]], log[log["tested"]], tables, encoded)

    def size(self, side: str) -> int:
        return len(self.tables[side])


def attribute_table(task: Task, side: str) -> pd.DataFrame:
    """A side's attributes by id, with dates as years."""
    if side not in task.attribute_files:
        return pd.DataFrame()
    table = read_csv(task.attribute_files[side]).set_index(side)
    for name in table.columns.intersection(DATE_COLUMNS):
        table[name] = pd.to_datetime(table[name]).dt.year
    return table


def indicators(column: pd.Series) -> Any:
    """Rows of unit length over a column's deciles, words or tags. One seen once is dropped."""
    if pd.api.types.is_numeric_dtype(column):
        column = pd.qcut(column, N_NUMBER_BINS, labels=False, duplicates="drop")
    token = r"\w{2,}" if column.name in TEXT_COLUMNS else r"[^|,]+"
    counter = CountVectorizer(token_pattern=token, min_df=2, binary=True)
    return normalize(counter.fit_transform(column.astype("string").fillna("")))


class History:
    """Statistics of some past ratings, to be looked up for other pairs."""

    def __init__(self, coded: Coded, past: pd.DataFrame) -> None:
        self.coded, self.past = coded, past
        self.counts = {side: self._sums(side, np.ones(len(past))) for side in SIDES}
        self.level = past["rating"].mean()
        self.offsets = {side: np.zeros(coded.size(side)) for side in SIDES}
        self.residuals = past["rating"].to_numpy(float) - self.level
        for side in SIDES * OFFSET_SWEEPS:
            partial = self._without_offset(side)
            self.offsets[side] = self._sums(side, partial) / (self.counts[side] + OFFSET_SHRINKAGE)
            self.residuals = partial - self.offsets[side][past[side]]

    def features(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """A row a pair. The column `baseline` is the prediction of the offsets alone."""
        baseline = self.level + sum(self.offsets[side][pairs[side]] for side in SIDES)
        columns = {"baseline": baseline, "svd": self._svd_prediction(pairs)}
        for side in SIDES:
            by_id = self._rating_statistics(side)
            if "day" in self.past:
                by_id |= self._recency(side)
            own = {name: values[pairs[side]] for name, values in by_id.items()}
            for name in self.coded.indicators[side]:
                own |= self._attribute(side, name, pairs)
            columns |= {f"{side}_{name}": values for name, values in own.items()}
        return pd.DataFrame(columns)

    def _sums(self, side: str, values: Floats) -> Floats:
        return np.bincount(self.past[side], values, self.coded.size(side)).astype(float)

    def _aggregate(self, side: str, values: Floats, statistic: str) -> Floats:
        groups = pd.Series(values).groupby(self.past[side].to_numpy())
        return groups.agg(statistic).reindex(range(self.coded.size(side))).to_numpy(float)

    def _matrix(self, values: Floats, row_side: str) -> Any:
        sides = row_side, OTHER_SIDE[row_side]
        cells = tuple(self.past[side] for side in sides)
        return sparse.csr_array((values, cells), shape=tuple(map(self.coded.size, sides)))

    def _without_offset(self, side: str) -> Floats:
        """The residuals with this side's offsets left in."""
        return self.residuals + self.offsets[side][self.past[side]]

    def _svd_prediction(self, pairs: pd.DataFrame) -> Floats:
        residuals = self._matrix(self.residuals, "user")
        users, values, items = randomized_svd(residuals, SVD_RANK, random_state=0)
        return np.einsum("pk,kp->p", (users * values)[pairs["user"]], items[:, pairs["item"]])

    def _rating_statistics(self, side: str) -> Columns:
        ratings = self.past["rating"].to_numpy()
        statistics = ("count", "mean", "std", "min", "max")
        columns = {name: self._aggregate(side, ratings, name) for name in statistics}
        return columns | {"offset": self.offsets[side]}

    def _recency(self, side: str) -> Columns:
        ages = (self.past["day"].max() - self.past["day"]).to_numpy()
        deviations = self._without_offset(side)
        columns = {
            "days_idle": self._aggregate(side, ages, "min"),
            "days_known": self._aggregate(side, ages, "max"),
        }
        for share in HALF_LIVES:
            weights = np.exp2(-ages / max(np.quantile(ages, share), 1))
            volume = self._sums(side, weights)
            recent = self._sums(side, weights * deviations) / (volume + RECENT_SHRINKAGE)
            columns |= {f"recent_offset_{share}": recent, f"recent_volume_{share}": volume}
        return columns | {"last_deviation": self._aggregate(side, deviations, "last")}

    def _attribute(self, side: str, name: str, pairs: pd.DataFrame) -> Columns:
        matrix, column = self.coded.indicators[side][name], self.coded.tables[side][name]
        ids = pairs[side].to_numpy()
        columns = {f"{name}_offset": self._offset_of_others(side, name)[ids]}
        if name not in TEXT_COLUMNS:
            columns[f"{name}_affinity"] = self._affinity(side, name, pairs)
        if pd.api.types.is_numeric_dtype(column):
            columns[name] = column.to_numpy(float)[ids]
        elif matrix.shape[1] <= MAX_RAW_INDICATORS:
            columns |= {f"{name}_{n}": flags[ids] for n, flags in enumerate(matrix.toarray().T)}
        return columns

    def _offset_of_others(self, side: str, name: str) -> Floats:
        """For each id, the mean offset of the other ids that share its attribute."""
        matrix = self.coded.indicators[side][name]
        has_value = matrix.getnnz(axis=1) > 0

        def over_others(values: Floats) -> Floats:
            return matrix @ (matrix.T @ values) - has_value * values

        reliability = self.counts[side] / (self.counts[side] + OFFSET_SHRINKAGE)
        return over_others(self.offsets[side]) / (over_others(reliability) + ATTRIBUTE_SHRINKAGE)

    def _affinity(self, side: str, name: str, pairs: pd.DataFrame) -> Floats:
        """The user's mean residual on items that share an item attribute, or vice versa."""
        matrix, other = self.coded.indicators[side][name], OTHER_SIDE[side]

        def on_shared(values: Floats) -> Floats:
            profiles = self._matrix(values, other) @ matrix
            overlap = profiles[pairs[other].to_numpy()].multiply(matrix[pairs[side].to_numpy()])
            return np.asarray(overlap.sum(axis=1)).ravel()

        counts = on_shared(np.ones(len(self.past)))
        return on_shared(self.residuals) / (counts + ATTRIBUTE_SHRINKAGE)
