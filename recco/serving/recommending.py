"""Top-N lists, made a block of users at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.threads import parallel_map, single_threaded_blas, thread_count
from recco.errors import ReccoError, check_choice, check_count, warn
from recco.progress import task
from recco.ratings import Ids
from recco.serving.contract import Model
from recco.serving.habits import habits_of
from recco.serving.pairs import as_ratings, locate_ids, spellings
from recco.serving.ranking import best_cells, block_size, leave_out_seen, list_frame
from recco.serving.updating import with_newcomers

RANK_BY = {"merit": "well-liked popular items", "rating": "the best-rated items"}
"""Each order, and what it gives an unknown user."""

BLOCKS_PER_THREAD = 16

Picks = tuple[Ints, Ints, Floats]
"""The entries of a block's lists, in order: the user's row, the item and the unclipped score."""


def recommend(model: Model, users: Any, n: int, *, history: Any, **options: Any) -> pd.DataFrame:
    """All that `Predictor.recommend` does."""
    if history is not None:
        history = as_ratings(history)
        model = with_newcomers(model, history)
        users = history.user_ids if users is None else users
    return pd.concat(Recommender(model, n, **options).frames(users), ignore_index=True)


class Recommender:
    """Lists of one length and kind, for any users. The options are those of `recommend`."""

    def __init__(
        self,
        model: Model,
        n: int = 10,
        *,
        allow: Any = None,
        exclude: Any = None,
        rank_by: str = "merit",
    ) -> None:
        check_choice("rank_by", rank_by, RANK_BY)
        self.model = model
        self.rank_by = rank_by
        self.history = model.state.ratings().triples
        self.items = offered_items(model.state.items.ids, allow, exclude)
        self.n = min(check_count("n", n), len(self.items))
        self.places = np.full(len(model.state.items.ids), UNKNOWN)
        self.places[self.items] = np.arange(len(self.items))
        if rank_by == "merit":
            self.habits = habits_of(model)
            self.loadings, self.floors = self.habits.of_items(self.items)

    def frames(self, users: Any = None) -> Iterator[pd.DataFrame]:
        """The lists in pieces, at least one, so that a caller need never hold them all."""
        names, positions = locate_ids(self.model.state.users.ids, users, "user")
        _warn_of_unknown(
            self.model.state.users.ids,
            Ids(names[positions == UNKNOWN]),
            len(names),
            f"users are unknown to the model, and get {RANK_BY[self.rank_by]}.",
            "user",
        )
        size = block_size(len(self.items)) * BLOCKS_PER_THREAD * thread_count()
        firsts = range(0, max(len(names), 1), size)
        with task("Ranking items", len(firsts)) as advance:
            for first in firsts:
                rows, items, scores = self._picks(positions[first : first + size])
                item_names = self.model.state.items.ids.texts[items]
                yield list_frame(
                    names[first:], rows, item_names, self.model.state.scale.clip(scores)
                )
                advance()

    def _picks(self, users: Ints) -> Picks:
        if len(users) == 0:
            return np.empty(0, int), np.empty(0, int), np.empty(0)
        rank = self._by_merit if self.rank_by == "merit" else self._by_rating
        size = block_size(len(self.items))

        def block(first: int) -> Picks:
            rows, items, scores = rank(users[first : first + size])
            return first + rows, items, scores

        with single_threaded_blas():
            blocks = parallel_map(block, range(0, len(users), size))
        rows, items, scores = map(np.concatenate, zip(*blocks, strict=True))
        return rows, items, scores

    def _by_rating(self, users: Ints) -> Picks:
        if 2 * len(self.items) > len(self.places):
            scores = self.model.score_items(users).take(self.items, axis=1)
        else:
            every_cell = np.arange(len(users) * len(self.items))
            scores = self._scored(users, every_cell)[2].reshape(len(users), -1)
        leave_out_seen(scores, self.history, users, self.places)
        cells = self._best_of_block(scores, self.n)
        rows, places = np.divmod(cells, len(self.items))
        return rows, self.items[places], scores.flat[cells]

    def _by_merit(self, users: Ints) -> Picks:
        """Rank by the chance of taking times the chance of liking.

        The first is one matrix product, but the second needs the model, which can be slow. Merit
        never exceeds the chance of taking. So a trial list, made of the likeliest items, sets a
        bar, and only the few items whose chance of taking clears it need a prediction.
        """
        taking = self.habits.of_users(self.history, users) @ self.loadings.T
        np.maximum(taking, self.floors, out=taking)
        leave_out_seen(taking, self.history, users, self.places)

        likeliest = self._best_of_block(taking, 2 * self.n)
        (rows, _, _), merits = self._best_by_merit(users, taking, likeliest)
        bars = np.full(len(users), np.inf, taking.dtype)
        np.minimum.at(bars, rows, merits.astype(taking.dtype))
        return self._best_by_merit(users, taking, np.flatnonzero(taking >= bars[:, None]))[0]

    def _best_by_merit(self, users: Ints, taking: Floats, cells: Ints) -> tuple[Picks, Floats]:
        rows, items, scores = self._scored(users, cells)
        merits = taking.ravel()[cells] * self.habits.chance_of_liking(scores)
        best = best_cells(np.searchsorted(rows, np.arange(len(users) + 1)), merits, self.n)
        return (rows[best], items[best], scores[best]), merits[best]

    def _best_of_block(self, scores: Floats, n: int) -> Ints:
        return best_cells(np.arange(len(scores) + 1) * len(self.items), scores.ravel(), n)

    def _scored(self, users: Ints, cells: Ints) -> Picks:
        rows, places = np.divmod(cells, len(self.items))
        items = self.items[places]
        return rows, items, self.model.score(users[rows], items) if len(cells) else np.empty(0)


def offered_items(known: Ids, allow: Any, exclude: Any) -> Ints:
    """The items that a list may hold, in the model's order."""
    offered = np.full(len(known), allow is None)
    for listed, verdict, word in ((allow, True, "allowed"), (exclude, False, "excluded")):
        if listed is not None:
            names, items = locate_ids(known, listed, "item")
            message = f"{word} items are unknown to the model, and have no effect."
            _warn_of_unknown(known, Ids(names[items == UNKNOWN]), len(names), message, "item")
            offered[items[items != UNKNOWN]] = verdict
    if not offered.any():
        raise ReccoError("No item is left to recommend. Allow more items, or exclude fewer.")
    return np.flatnonzero(offered).astype(np.int32)


def _warn_of_unknown(known: Ids, unknown: Ids, n_given: int, message: str, noun: str) -> None:
    if len(unknown):
        warn(f"{len(unknown):,} of {n_given:,} {message}{spellings(known, unknown, noun)}")
