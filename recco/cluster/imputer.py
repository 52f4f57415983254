"""Fill the missing cells of a table, as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from recco.bregman.imputation import complete, fit_members, orientations
from recco.cluster.base import check_matrix, to_dense
from recco.compute.arrays import Floats, Seed, generator
from recco.errors import ReccoError, check_count, check_number
from recco.progress import task

MAX_ESTIMATORS = 10_000


class CoclusterImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Replace each NaN by the average answer of several co-clusterings; observed cells stay.

    Columns are standardised first, so their units do not matter. Answers lie within the range
    that their column had in `fit`. `transform` takes new rows, each on its own.

    Parameters
    ----------
    n_row_clusters, n_column_clusters : of every member. None varies them around the square root
        of the number of rows, or of columns.
    n_estimators : the number of co-clusterings.
    shrinkage : as in `BregmanCoclustering`, whose scheme 4 the members use. Above 0.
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
        table = to_dense(check_matrix(self, X), "The table")
        if len(empty := np.flatnonzero(np.isnan(table).all(axis=0))):
            names = self.get_feature_names_out()
            raise ReccoError(f"The column {names[empty[0]]!r} has no value to learn from. Drop it.")
        sizes = [
            None if size is None else check_count(name, size, 1, length)
            for name, size, length in (
                ("n_row_clusters", self.n_row_clusters, table.shape[0]),
                ("n_column_clusters", self.n_column_clusters, table.shape[1]),
            )
        ]
        n_members = check_count("n_estimators", self.n_estimators, 1, MAX_ESTIMATORS)
        shrinkage = check_number("shrinkage", self.shrinkage, 1e-6)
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
        gapped = np.isnan(table).any(axis=1)
        rows = table[gapped]
        guesses = complete(self.members_, (rows - self.mean_) / self.scale_)
        guesses = np.clip(self.mean_ + self.scale_ * guesses, self.min_, self.max_)
        table[gapped] = np.where(np.isnan(rows), guesses, rows)
        return table

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
