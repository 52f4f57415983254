"""The classic baseline: user-based nearest neighbours under Pearson correlation."""

from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints, take
from recco.compute.ragged import starts_of
from recco.compute.records import Record, array
from recco.compute.threads import parallel_map, row_chunks
from recco.compute.triples import Triples
from recco.errors import check_count
from recco.predictors import neighbours
from recco.predictors.base import Predictor, Side
from recco.predictors.neighbours import Adjacency, RatingGraph, Scratch
from recco.progress import task
from recco.ratings import Ratings

STEPS_PER_CHUNK = 20_000_000
"""Cells visited by one task: enough to hide its set-up, and few enough to share among threads."""
MAX_OPTION = 2**31
"""Keeps the options within the kernels' integers."""


@dataclass(frozen=True, eq=False)
class Means(Record):
    level: float
    users: Floats = array("users")
    """Each user's mean rating less the level; `items` likewise."""
    items: Floats = array("items")


class PearsonKNN(Predictor[Means]):
    """Predict from the `k` raters of an item who are most like the user.

        prediction = mean(u) + sum of sim(u, v) (rating(v, i) - mean(v)) / sum of sim(u, v)

    Only positive similarities count, and they need `min_support` items in common. With fewer than
    `min_k` neighbours the answer is the user's mean; for an unknown user it is the item's mean.
    Of equally similar raters, the one that comes first in `user_ids_` is the nearer.

    This is Surprise's `KNNWithMeans` with `pearson`, less its users x users arrays: similarities
    are worked out as they are needed, so predicting is the slow part and needs the history.
    Its shareable file holds no neighbours, only the items' means.

    Parameters
    ----------
    k : int, default=40
        The most neighbours behind one prediction.
    min_k : int, default=1
        The fewest.
    min_support : int, default=1
        The fewest items that two users must have in common to be neighbours.

    See Also
    --------
    Predictor : The methods and fitted attributes that all models share.

    Examples
    --------
    >>> rows = [("ann", "a", 5), ("ann", "b", 1), ("bo", "a", 4), ("bo", "b", 1), ("bo", "c", 4)]
    >>> PearsonKNN().fit(rows).predict([("ann", "c")])
    array([4.])
    """

    parameters_type = Means
    needs_history = True

    def __init__(self, k: int = 40, min_k: int = 1, min_support: int = 1) -> None:
        self.k = k
        self.min_k = min_k
        self.min_support = min_support

    def _fit(self, ratings: Ratings) -> Means:
        self._options()
        cells = ratings.triples
        level = float(np.average(cells.values, weights=cells.weights))
        return Means(level, _mean_offsets(cells, level), _mean_offsets(cells.transposed, level))

    def _fold_in(self, side: Side, positions: Ints, ratings: Triples) -> Means:
        means = self.parameters_
        getattr(means, side)[positions] = _mean_offsets(ratings, means.level)
        return means

    def _score(self, users: Ints, items: Ints) -> Floats:
        means, users = self.parameters_, self._rated_or_unknown(users)
        scores = means.level + np.where(
            users == UNKNOWN, take(means.items, items), take(means.users, users)
        )
        known = np.flatnonzero((users != UNKNOWN) & (items != UNKNOWN))
        known = known[np.argsort(users[known], kind="stable")]
        users, items = users[known].astype(np.int64), items[known].astype(np.int64)
        index, graph = self._graph()

        # A chunk holds whole users, so that nobody's similarities are worked out twice.
        starts = np.append(np.flatnonzero(np.diff(users, prepend=UNKNOWN)), len(users))
        steps = np.diff(index.raters.starts)[items]
        steps[starts[:-1]] += index.reach[users[starts[:-1]]]
        chunks = row_chunks(starts_of(steps)[starts], STEPS_PER_CHUNK)

        def add_deviations(chunk: tuple[int, int]) -> None:
            pairs = slice(starts[chunk[0]], starts[chunk[1]])
            scores[known[pairs]] += neighbours.pair_deviations(
                users[pairs], items[pairs], graph, *index.weights, Scratch.of(graph)
            )
            advance()

        with task("Finding neighbours", len(chunks)) as advance:
            parallel_map(add_deviations, chunks)
        return scores

    def _score_items(self, users: Ints) -> Floats:
        means = self.parameters_
        index, graph = self._graph()

        def score(user: int) -> Floats:
            if user == UNKNOWN:
                return means.level + means.items
            scratch = Scratch.of(graph)
            met = neighbours.compare(user, graph, *index.weights, scratch)
            met = met[scratch.similarities[met] > 0]
            ranked = met[np.argsort(-scratch.similarities[met])]
            deviations = neighbours.item_deviations(ranked, graph, *index.weights, scratch)
            return means.level + means.users[user] + deviations

        rows = parallel_map(score, self._rated_or_unknown(users).tolist())
        return np.reshape(rows, (len(users), len(means.items)))

    def _rated_or_unknown(self, users: Ints) -> Ints:
        """`users`, with UNKNOWN for those who have no rating and so no mean."""
        counts = np.append(np.diff(self._graph()[0].rated.starts), 0)
        return np.where(counts[users] > 0, users, UNKNOWN)

    def _shareable(self, parameters: Means, rare_items: Bools) -> Means:
        """The overall mean, less what the common items' means add to it, is the rare ratings'."""
        if rare_items.all():
            return parameters
        shift = float(parameters.items[~rare_items].mean())
        return replace(parameters, level=parameters.level + shift, items=parameters.items - shift)

    def _check_loaded(self) -> None:
        self._options()

    def _options(self) -> tuple[int, int, int]:
        k = check_count("k", self.k, 1, MAX_OPTION)
        min_k = check_count("min_k", self.min_k, 1, k)
        return k, min_k, check_count("min_support", self.min_support, 1, MAX_OPTION)

    def _graph(self) -> tuple["_Index", RatingGraph]:
        history = self.state_.ratings()
        if history not in _INDEXES:
            _INDEXES[history] = _Index.of(history)
        index = _INDEXES[history]
        return index, RatingGraph(index.rated, index.raters, *self._options())


class _Index(NamedTuple):
    """A log, laid out for the kernels."""

    rated: Adjacency
    raters: Adjacency
    weights: tuple[Floats | None, Floats | None]
    """Of the cells in `rated`, and of those in `raters`."""
    reach: Ints
    """The cells that working out each user's similarities visits."""

    @classmethod
    def of(cls, ratings: Ratings) -> "_Index":
        cells = ratings.triples
        raters, rows = cells.transposed, cells.rows
        means = _mean_offsets(cells, 0.0)
        # Unsigned positions spare the kernels a test for negative indices.
        return cls(
            Adjacency(cells.starts, cells.columns.view(np.uint32), cells.values - means[rows]),
            Adjacency(
                raters.starts, raters.columns.view(np.uint32), raters.values - means[raters.columns]
            ),
            (cells.weights, raters.weights),
            np.bincount(rows, raters.counts[cells.columns], cells.n_rows).astype(np.int64),
        )


_INDEXES: WeakKeyDictionary[Ratings, _Index] = WeakKeyDictionary()
"""Kept beside the history and not in the model, so that no copy of a model has a stale one."""


def _mean_offsets(cells: Triples, level: float) -> Floats:
    """Each row's weighted mean less `level`; 0 for an empty row."""
    rows = cells.rows
    sums = np.bincount(rows, cells.measure * (cells.values - level), cells.n_rows)
    totals = np.bincount(rows, cells.measure, cells.n_rows)
    return sums / np.where(totals > 0, totals, 1)
