"""Fill the missing cells of a table, as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from recco.bregman.imputation import complete, fit_members, orientations
from recco.cluster.base import check_matrix, to_dense
from recco.compute.arrays import Bools, Floats, Seed, generator
from recco.errors import ReccoError, check_count, check_number, warn
from recco.progress import task

MAX_ESTIMATORS = 10_000
"""Far past any gain. It turns a slip of the keyboard into a message."""


class CoclusterImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill each missing cell with the average answer of an ensemble of co-clusterings.

    Observed cells stay as they are. Columns are standardised first, so their units do not matter,
    and answers lie within the range that their column had in `fit`. A column that was wholly blank
    there is filled with 0, as under scikit-learn's `keep_empty_features`. `transform` takes new
    rows, each on its own.

    Parameters
    ----------
    n_row_clusters, n_column_clusters : int, optional
        The sizes of every member. By default they vary around the square root of the number of
        rows, or of columns.
    n_estimators : int, default=16
        The number of co-clusterings.
    shrinkage : float, default=0.7
        As for `BregmanCoclustering`, whose scheme 4 the members use. It must be above 0.
    random_state : int, Generator or None, default=0
        Seeds the members' sizes, rows and starts.

    Attributes
    ----------
    learnt_ : ndarray of bool, of shape (columns,)
        Which columns had a value in `fit`. The next four attributes cover only those.
    min_, max_, mean_, scale_ : ndarray
        Each column's range, mean and deviation. The last is negative where a column is turned over.
    members_ : list
        The co-clusterings.

    Examples
    --------
    >>> table = [[1, 100]] * 20 + [[5, 500]] * 20
    >>> CoclusterImputer().fit(table).transform([[5, np.nan]]).round(-2)[:, 1]
    array([500.])
    """

    def __init__(
        self,
        n_row_clusters: int | None = None,
        n_column_clusters: int | None = None,
        *,
        n_estimators: int = 16,
        shrinkage: float = 0.7,
        random_state: Seed = 0,
    ) -> None:
        self.n_row_clusters = n_row_clusters
        self.n_column_clusters = n_column_clusters
        self.n_estimators = n_estimators
        self.shrinkage = shrinkage
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the observed cells of `X`, and return self. `y` is ignored."""
        table = to_dense(check_matrix(self, X), "The table")
        sizes = [
            None if size is None else check_count(name, size, 1, length)
            for name, size, length in (
                ("n_row_clusters", self.n_row_clusters, table.shape[0]),
                ("n_column_clusters", self.n_column_clusters, table.shape[1]),
            )
        ]
        n_members = check_count("n_estimators", self.n_estimators, 1, MAX_ESTIMATORS)
        shrinkage = check_number("shrinkage", self.shrinkage, 1e-6)
        self.learnt_ = self._columns_with_values(table)
        table = table[:, self.learnt_]
        self.min_, self.max_ = np.nanmin(table, axis=0), np.nanmax(table, axis=0)
        self.mean_ = np.nanmean(table, axis=0)
        self.scale_ = np.where(self.max_ > self.min_, np.nanstd(table, axis=0), 1)
        rng = generator(self.random_state)
        self.scale_ *= orientations((table - self.mean_) / self.scale_, rng)
        with task("Co-clustering", n_members) as advance:
            standard = (table - self.mean_) / self.scale_
            self.members_ = fit_members(standard, sizes, n_members, shrinkage, rng, advance)
        return self

    def transform(self, X: Any) -> Floats:
        """A dense copy of `X` with every NaN filled."""
        check_is_fitted(self)
        table = to_dense(check_matrix(self, X, reset=False), "The table").copy()
        gapped = np.ix_(np.isnan(table).any(axis=1), self.learnt_)
        rows = table[gapped]
        guesses = complete(self.members_, (rows - self.mean_) / self.scale_)
        guesses = np.clip(self.mean_ + self.scale_ * guesses, self.min_, self.max_)
        table[gapped] = np.where(np.isnan(rows), guesses, rows)
        return np.nan_to_num(table, copy=False)

    def _columns_with_values(self, table: Floats) -> Bools:
        """A blank column is no error: one fold of a cross-validation can easily have one."""
        blank = np.count_nonzero(~np.isnan(table), axis=0) == 0
        if blank.all():
            raise ReccoError("Every cell is missing, so there is nothing to learn from.")
        if blank.any():
            first = self.get_feature_names_out()[blank][0]
            warn(
                f"There is no value to learn from in {blank.sum():,} of the {len(blank):,} "
                f"columns, such as {first!r}. Their gaps are filled with 0."
            )
        return ~blank

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
