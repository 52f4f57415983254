"""Run matrix methods several times, and score their row clusters against known classes."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from recco.cluster.base import Coclustering, check_matrix
from recco.cluster.bregman import BregmanCoclustering
from recco.cluster.registry import make_method
from recco.cluster.units import has_mixed_units, standardised
from recco.errors import ReccoError, check_count, warn
from recco.evaluation.cluster_metrics import METRICS, as_index
from recco.progress import task


@dataclass(frozen=True)
class Run:
    """One fit of one method."""

    method: str
    seed: int
    model: Coclustering
    seconds: float
    is_standardised: bool

    def record(self, classes: ArrayLike | None) -> dict[str, Any]:
        """A row for `summarise`: the scores, which are NaN without classes, and the time."""
        scores = {
            name: np.nan if classes is None else metric(classes, self.model.row_labels_)
            for name, metric in METRICS.items()
        }
        return {"method": self.method, "seed": self.seed, **scores, "seconds": self.seconds}


def fit_runs(
    methods: Sequence[str],
    matrix: Any,
    n_row_clusters: int,
    n_column_clusters: int | None = None,
    seeds: Sequence[int] = (0,),
    standardise: bool | None = None,
) -> Iterator[Run]:
    """Fit each method once a seed. No class comes in here, so none can steer a fit.

    `standardise` says whether every method gets standardised columns. With None, those that can
    take them do if the columns are in different units.
    """
    matrix = check_matrix(BaseEstimator(), matrix)
    is_mixed = standardise is None and has_mixed_units(matrix)
    standard = standardised(matrix) if standardise or is_mixed else matrix
    for method in methods:  # a misspelt last method should not cost the time of the others
        model = make_method(method, n_row_clusters, n_column_clusters, seed=None)
        if model.random_state is not None and len(seeds) > 1:
            raise ReccoError(f"Every run of {method} would be the same. Drop its random_state.")
    for method in dict.fromkeys(methods):
        with task(method, len(seeds)) as advance:
            for seed in seeds:
                model = make_method(method, n_row_clusters, n_column_clusters, seed)
                is_given_standard = bool(standardise) or (is_mixed and _needs_standardising(model))
                if standardise is False and isinstance(model, BregmanCoclustering):
                    model.standardise = False
                start = time.perf_counter()
                model.fit(standard if is_given_standard else matrix)
                seconds = time.perf_counter() - start
                is_standardised = is_given_standard or bool(getattr(model, "units_", None))
                yield Run(method, seed, model, seconds, is_standardised)
                advance()
        if is_mixed and _needs_standardising(model):
            warn(
                "The columns seem to be in different units, so they are standardised for "
                f"{method}. standardise=False (--as-given) prevents that."
            )
        elif is_mixed and get_tags(model).input_tags.positive_only:
            warn(
                f"{method} takes the cells for counts or amounts of one thing, but the columns "
                "seem to be in different units. If they are, use the method bregman."
            )


def _needs_standardising(model: Coclustering) -> bool:
    """The Bregman estimators see to it themselves, and methods for counts take no negatives."""
    return model.accepts_negative and not isinstance(model, BregmanCoclustering)


def summarise(records: Iterable[dict[str, Any]] | pd.DataFrame) -> pd.DataFrame:
    """A row a method: each metric's mean and standard deviation (`_sd`), `runs` and `seconds`."""
    by_method = pd.DataFrame(records).groupby("method", sort=False)
    columns = {}
    for name in METRICS:
        columns[name] = by_method[name].mean()
        columns[f"{name}_sd"] = by_method[name].std(ddof=0)
    columns |= {"runs": by_method.size(), "seconds": by_method["seconds"].mean()}
    return pd.DataFrame(columns).reset_index()


def count_classes(classes: ArrayLike, n_rows: int) -> int:
    """The number of classes, having checked that each row has one."""
    labels = as_index(classes)
    if len(labels) != n_rows or labels.isna().any():
        raise ReccoError(
            f"There are {labels.notna().sum():,} labels for the matrix's {n_rows:,} rows. "
            "Give one label a row, in the rows' order."
        )
    return int(labels.nunique())


def evaluate_clustering(
    methods: str | Sequence[str],
    matrix: Any,
    classes: ArrayLike,
    *,
    n_row_clusters: int | None = None,
    n_column_clusters: int | None = None,
    runs: int = 1,
    seed: int = 0,
    standardise: bool | None = None,
) -> pd.DataFrame:
    """Score `methods` over `runs` consecutive seeds, as `summarise` lays out.

    Parameters
    ----------
    methods : str or sequence of str
        Names with options, as `recco.cluster.make_method` takes them.
    matrix : array, sparse matrix or frame
        The rows to cluster.
    classes : array of shape (rows,)
        Each row's true class. They reach only the scores and the default of `n_row_clusters`.
    n_row_clusters, n_column_clusters : int, optional
        By default, the number of classes.
    runs : int, default=1
        The number of fits of each method.
    seed : int, default=0
        The seed of the first.
    standardise : bool, optional
        Whether every method gets columns of mean 0 and deviation 1. By default it does if the
        columns are plainly in different units, unless it is a method for counts.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> evaluate_clustering("kmeans", [[0, 1], [1, 1], [8, 9], [9, 9]], list("aabb"))["acc"].item()
    1.0
    """
    n_classes = count_classes(classes, np.shape(matrix)[0])
    fitted = fit_runs(
        [methods] if isinstance(methods, str) else methods,
        matrix,
        n_classes if n_row_clusters is None else n_row_clusters,
        n_column_clusters,
        range(check_count("seed", seed, 0), seed + check_count("runs", runs)),
        standardise,
    )
    return summarise(run.record(classes) for run in fitted)
