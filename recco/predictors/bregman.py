"""One Bregman co-clustering of users and items: the fastest model, and one that can be read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from recco.bregman.data.matrices import TripleCells
from recco.bregman.divergences import Divergence, Logistic, get_divergence
from recco.bregman.fit import fit_coclustering
from recco.bregman.mbi import PRECISION
from recco.bregman.objective import Problem
from recco.bregman.schemes import get_scheme
from recco.bregman.tuning import Wishes, choose_settings
from recco.compute.arrays import Floats, Ints, Seed, generator
from recco.compute.triples import Triples
from recco.errors import ReccoError, check_count, check_number
from recco.io.limits import MAX_CLUSTERS
from recco.predictors.base import Predictor, Side
from recco.predictors.bregman_tables import Tables
from recco.progress import task
from recco.ratings import Ratings, Scale
from recco.serving.contract import ListModel, Roster, State

if TYPE_CHECKING:
    from recco.bregman.data.shards import ShardedCells

SHRUNKEN_PRECISION = 1e-3
"""With shrinkage there are no exact means to keep, and further digits are lost in the noise."""


class BregmanPredictor(Predictor[Tables]):
    """The minimum Bregman information matrix of the best user clusters and item clusters.

    By default: rating = level + the user's effect + the item's effect + their clusters' block.

    Parameters
    ----------
    n_user_clusters, n_item_clusters
        At most this many. "auto" chooses on ratings held out of the training set.
    divergence
        squared, i-divergence, itakura-saito, logistic (over the rating scale), or a `Divergence`.
    scheme
        The means that are kept: 1, of blocks; 2, of clusters; 3, of users, items and blocks; 4, of
        each user in each item cluster, and of each item in each user cluster.
    shrinkage
        Pulls every term towards neutral as firmly as this many ratings would. "auto" estimates it,
        and refines it on held-out ratings if the sizes are being chosen too.
    n_init, max_iter, tol
        The best of `n_init` runs is kept. A run ends after `max_iter` iterations, or when one gains
        less than `tol` times the objective.

    >>> pairs = [(user, item) for user in "abcd" for item in "wxyz"]
    >>> stars = [5 if (user in "ab") == (item in "wx") else 1 for user, item in pairs]
    >>> model = BregmanPredictor(2, 2, scheme=1, shrinkage=0).fit(pairs[1:], stars[1:])
    >>> model.predict([("a", "w")]).round(6)
    array([5.])
    """

    parameters_type = Tables

    def __init__(
        self,
        n_user_clusters: int | str = "auto",
        n_item_clusters: int | str = "auto",
        divergence: str | Divergence = "squared",
        scheme: int = 3,
        shrinkage: float | str = "auto",
        n_init: int = 3,
        max_iter: int = 40,
        tol: float = 1e-4,
        random_state: Seed = 0,
    ) -> None:
        self.n_user_clusters = n_user_clusters
        self.n_item_clusters = n_item_clusters
        self.divergence = divergence
        self.scheme = scheme
        self.shrinkage = shrinkage
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    @property
    def user_labels_(self) -> Ints:
        """The cluster of each of `user_ids_`, from 0; -1 if added ratings cannot yet tell."""
        return self.parameters_.users.labels

    @property
    def item_labels_(self) -> Ints:
        return self.parameters_.items.labels

    @property
    def n_user_clusters_(self) -> int:
        return self.parameters_.blocks.shape[0] - 1

    @property
    def n_item_clusters_(self) -> int:
        return self.parameters_.blocks.shape[1] - 1

    @property
    def shrinkage_(self) -> float:
        return self.parameters_.shrinkage

    def _fit(self, ratings: Ratings) -> Tables:
        return self._fit_cells(TripleCells(ratings.triples), ratings.scale)

    def _fit_on_dask(self, ratings: Any) -> State:
        from recco.distributed.log import ShardedLog  # Dask is an optional extra

        log = ratings if isinstance(ratings, ShardedLog) else ShardedLog.read(ratings)
        users, items = (Roster(ids, len(ids)) for ids in (log.user_ids, log.item_ids))
        tables = self._fit_cells(log.cells, log.scale)
        return State(tables, users, items, log.scale, None, None, ListModel(None))

    def _fit_cells(self, cells: TripleCells | ShardedCells, scale: Scale) -> Tables:
        divergence, rng = self._divergence(scale), generator(self.random_state)
        scheme = get_scheme(self.scheme).number
        n_steps = check_count("n_init", self.n_init) * check_count("max_iter", self.max_iter)
        check_number("tol", self.tol)
        wishes = Wishes(
            _size("n_user_clusters", self.n_user_clusters, cells.shape[0]),
            _size("n_item_clusters", self.n_item_clusters, cells.shape[1]),
            None if self.shrinkage == "auto" else check_number("shrinkage", self.shrinkage),
        )
        *sizes, shrinkage = choose_settings(cells, wishes, divergence, scheme, rng)
        with task("Co-clustering", n_steps) as advance:
            model, self.objective_history_ = fit_coclustering(
                cells,
                sizes,
                divergence=divergence,
                scheme=scheme,
                shrinkage=shrinkage,
                n_init=self.n_init,
                max_iter=self.max_iter,
                tol=self.tol,
                precision=SHRUNKEN_PRECISION if shrinkage else PRECISION,
                rng=rng,
                advance=advance,
            )
        return Tables.of(model, self.objective_history_[-1])

    def _score(self, users: Ints, items: Ints) -> Floats:
        return self._problem().means(self.parameters_.terms(users, items))

    def _score_items(self, users: Ints) -> Floats:
        return self._score(users[:, None], np.arange(len(self.item_ids_))[None])

    def _fold_in(self, side: Side, positions: Ints, ratings: Triples) -> Tables:
        self.parameters_.admit(int(side == "items"), positions, ratings, self._problem())
        return self.parameters_

    def _item_vectors(self) -> Floats | None:
        """How much more than the others each user cluster likes the item."""
        tables = self.parameters_
        if self.n_user_clusters_ == 1 or self.scheme == 2:
            return None
        blocks = tables.blocks[:-1] - tables.blocks[:-1, -1:]
        tastes = blocks.T[tables.items.labels]
        if tables.items.details.size:
            tastes += tables.items.details[:, :-1]
        return tastes - tastes.mean(1, keepdims=True)

    def _check_loaded(self) -> None:
        tables = self.parameters_
        widths = tables.items.details.shape[1], tables.users.details.shape[1]
        expected = tables.blocks.shape if get_scheme(self.scheme).has_details else (0, 0)
        if widths != expected or min(tables.blocks.shape) < 2:
            raise ReccoError(f"its tables do not fit scheme {self.scheme}")
        totals = tables.totals
        if (
            min(totals.n_ratings, totals.weight) <= 0
            or min(totals.information, totals.objective) < 0
        ):
            raise ReccoError("its summary of the ratings is impossible")
        check_number("shrinkage", tables.shrinkage)
        self._problem()

    def _divergence(self, scale: Scale) -> Divergence:
        if self.divergence == "logistic":
            low, high = scale.low, scale.high
            return Logistic(low, high if high > low else low + max(abs(low), 1))
        return get_divergence(self.divergence)

    def _problem(self) -> Problem:
        return self.parameters_.problem(self._divergence(self.scale_), get_scheme(self.scheme))


def _size(name: str, size: int | str, length: int) -> int | None:
    return None if size == "auto" else min(check_count(name, size, 1, MAX_CLUSTERS), length)
