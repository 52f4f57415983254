"""One Bregman co-clustering of users and items: the fastest model, and one that can be read."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recco.bregman.data.matrices import TripleCells
from recco.bregman.disclosure import Hidden, hide
from recco.bregman.divergences import Divergence, Logistic, get_divergence
from recco.bregman.fit import fit_coclustering
from recco.bregman.mbi import PRECISION
from recco.bregman.objective import Problem
from recco.bregman.schemes import get_scheme
from recco.bregman.tables import Tables
from recco.bregman.tuning import SEARCH_CELLS, Given, choose_hyperparameters
from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints, Seed, generator
from recco.compute.triples import Triples
from recco.errors import ReccoError, check_count, check_number
from recco.limits import MAX_CLUSTERS
from recco.predictors.base import Predictor, Side
from recco.progress import task
from recco.ratings import Ratings, Scale
from recco.serving.rarity import MIN_RATERS

if TYPE_CHECKING:
    from recco.bregman.data.shards import ShardedCells
    from recco.distributed.log import ShardedLog

SHRUNKEN_PRECISION = 1e-3
"""With shrinkage there are no exact means to keep, and further digits are lost in the noise."""


class BregmanPredictor(Predictor[Tables]):
    """Predict from one Bregman co-clustering of users and items.

    By default: rating = level + the user's effect + the item's effect + their clusters' block.
    With one cluster on each side, that is `BiasPredictor`. It uses neither times nor attributes.

    Parameters
    ----------
    n_user_clusters, n_item_clusters : int or "auto", default="auto"
        At most this many clusters. "auto" chooses on ratings held out of the training set.
    divergence : str or Divergence, default="squared"
        The loss: "squared", "i-divergence", "itakura-saito", "logistic" (over the rating scale),
        or one of your own.
    scheme : {1, 2, 3, 4}, default=3
        The means that are kept. 1: those of the blocks. 2: of the clusters. 3: of users, items and
        blocks. 4: of each user in each item cluster, and of each item in each user cluster.
    shrinkage : float or "auto", default="auto"
        Pulls every term towards neutral as firmly as this many ratings would. "auto" estimates one
        for users, one for items and one for the blocks, and refines the last on held-out ratings
        if a size is being chosen too.
    n_init : int, default=3
        The number of starts. The run with the least objective is kept.
    max_iter : int, default=40
        The most iterations of one run.
    tol : float, default=1e-4
        A run ends once an iteration gains less than `tol` times the objective.
    random_state : int, Generator or None, default=0
        Seeds the starts and the held-out ratings.
    user_shrinkage, item_shrinkage : float or "auto", optional
        The shrinkage of one side's effects, in place of `shrinkage`.

    Attributes
    ----------
    user_labels_, item_labels_ : ndarray of int
        The cluster of each of `user_ids_` and `item_ids_`, from 0; -1 if there is none yet.
    n_user_clusters_, n_item_clusters_ : int
        The sizes that were used.
    shrinkage_, user_shrinkage_, item_shrinkage_ : float
        The shrinkage that was used for the blocks, and for each side's effects.
    objective_history_ : list of float
        The objective after each iteration of the run that was kept. It is not saved.

    References
    ----------
    Banerjee, Dhillon, Ghosh, Merugu and Modha, "A generalized maximum entropy approach to Bregman
    co-clustering and matrix approximation", JMLR 8, 2007.

    Examples
    --------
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
        *,
        user_shrinkage: float | str | None = None,
        item_shrinkage: float | str | None = None,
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
        self.user_shrinkage = user_shrinkage
        self.item_shrinkage = item_shrinkage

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

    @property
    def user_shrinkage_(self) -> float:
        return self.parameters_.users.shrinkage

    @property
    def item_shrinkage_(self) -> float:
        return self.parameters_.items.shrinkage

    def _fit(self, ratings: Ratings) -> Tables:
        return self._fit_cells(TripleCells(ratings.triples), ratings.scale)

    def _fit_on_dask(self, log: ShardedLog) -> Tables:
        return self._fit_cells(log.cells, log.scale)

    def _fit_cells(self, cells: TripleCells | ShardedCells, scale: Scale) -> Tables:
        divergence, rng = self._divergence(scale), generator(self.random_state)
        scheme = get_scheme(self.scheme).number
        n_steps = check_count("n_init", self.n_init) * check_count("max_iter", self.max_iter)
        check_number("tol", self.tol)
        shrinkage = _shrinkage("shrinkage", self.shrinkage, None)
        given = Given(
            _size("n_user_clusters", self.n_user_clusters, cells.shape[0]),
            _size("n_item_clusters", self.n_item_clusters, cells.shape[1]),
            _shrinkage("user_shrinkage", self.user_shrinkage, shrinkage),
            _shrinkage("item_shrinkage", self.item_shrinkage, shrinkage),
            shrinkage,
        )
        *sizes, chosen = choose_hyperparameters(cells, given, divergence, scheme, rng)
        with task("Co-clustering", n_steps) as advance:
            model, self.objective_history_ = fit_coclustering(
                cells,
                sizes,
                divergence=divergence,
                scheme=scheme,
                shrinkage=chosen,
                n_init=self.n_init,
                max_iter=self.max_iter,
                tol=self.tol,
                precision=SHRUNKEN_PRECISION if chosen.is_positive else PRECISION,
                rng=rng,
                parallel_starts=isinstance(cells, TripleCells) and cells.n_stored <= SEARCH_CELLS,
                advance=advance,
            )
        tables = Tables.of(model, self.objective_history_[-1])
        # Counted now, since later ratings add raters to a block and leave its value as it is.
        self._hidden: Hidden | None = Hidden.counted(tables, cells, MIN_RATERS)
        self._fitted_scale = scale
        return tables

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

    def _shareable(self, parameters: Tables, rare_items: Bools) -> Tables:
        if self.state_.missing_file is not None:  # these tables came from a shareable file
            return parameters
        whole, history = self.parameters_, self.history_
        hidden = self._hidden or self._recounted() or Hidden.everything(whole)
        if history is not None:  # which has the added items, and lacks the forgotten users
            today = Hidden.counted(whole, TripleCells(history.triples), MIN_RATERS)
            hidden = today.including(hidden, self.state_.items.n_fitted)
        labels = whole.items.labels[rare_items]
        n_rare = np.bincount(labels[labels != UNKNOWN], minlength=self.n_item_clusters_)
        shown = hide(parameters, hidden, recentred=(n_rare > 0) & (n_rare < MIN_RATERS))
        totals = replace(shown.totals, smallest=self.scale_.low, largest=self.scale_.high)
        return replace(shown.scaled(self._stretch(self.scale_)), totals=totals)

    def _recall_shared(self, shared: Mapping[str, NDArray[Any]] | None) -> None:
        """Files hold no count of raters, but what the first file hid must stay hidden."""
        self._fitted_scale, rarity = self.scale_, self.state_.rarity
        if shared is None or rarity is None:
            self._hidden = self._recounted()
        elif "parameters.blocks" in shared:
            shown = Tables.from_arrays(shared, {}, "parameters.")
            shown = shown.scaled(1 / self._stretch(rarity.scale))
            self._hidden = Hidden.read_off(self.parameters_, shown)
        else:
            self._hidden = Hidden.everything(self.parameters_)

    def _recounted(self) -> Hidden | None:
        """What was to be hidden at the fit, if the history is still just the fit's ratings."""
        history, totals = self.history_, self.parameters_.totals
        if history is None or len(history) != totals.n_ratings:
            return None
        cells = TripleCells(history.triples)
        if not math.isclose(cells.summary().total, totals.total, rel_tol=1e-12):
            return None
        return Hidden.counted(self.parameters_, cells, MIN_RATERS)

    def _stretch(self, scale: Scale) -> float:
        """The factor on terms that keeps their effect on another scale: 1 but for "logistic"."""
        return self._problem(self._fitted_scale).variance / self._problem(scale).variance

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
        for part in (tables, tables.users, tables.items):
            check_number("shrinkage", part.shrinkage)
        self._problem()

    def _divergence(self, scale: Scale) -> Divergence:
        if self.divergence == "logistic":
            low, high = scale.low, scale.high
            return Logistic(low, high if high > low else low + max(abs(low), 1))
        return get_divergence(self.divergence)

    def _problem(self, scale: Scale | None = None) -> Problem:
        divergence = self._divergence(scale or self.scale_)
        return self.parameters_.problem(divergence, get_scheme(self.scheme))


def _shrinkage(name: str, option: float | str | None, default: float | None) -> float | None:
    """The option as a number, or None if it is to be estimated."""
    if option is None:
        return default
    return None if option == "auto" else check_number(name, option)


def _size(name: str, size: int | str, length: int) -> int | None:
    return None if size == "auto" else min(check_count(name, size, 1, MAX_CLUSTERS), length)
