"""Picking the best entries of each row from a block of scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints
from recco.compute.kernels import kernel
from recco.compute.selection import LEFT_OUT, best_cells
from recco.compute.triples import Triples

CELLS_PER_BLOCK = 1_000_000
"""Scores that one thread holds at once."""
USERS_PER_PRODUCT = 64
"""A matrix product with fewer rows is slow for its size."""
MOST_GROWTH = 8
"""A block may be this many times its usual size, to come nearer to that many users."""


class Picks(NamedTuple):
    """The entries of some lists, list by list and best first."""

    rows: Ints
    columns: Ints
    predictions: Floats
    """Unclipped."""
    scores: Floats

    def take(self, entries: Ints | Bools) -> Picks:
        return Picks(*(field[entries] for field in self))  # type: ignore[arg-type]

    @classmethod
    def joined(cls, parts: list[Picks]) -> Picks:
        nothing = cls(np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0))
        return cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))


Selector = Callable[[Floats, int], Picks]
"""Finds the best `n` entries of each row of a block, passing over those that are LEFT_OUT."""


@dataclass(frozen=True, eq=False)
class Quotas:
    """Groups of columns, and how many of each group one row may pick."""

    groups: sparse.csr_array
    """(columns, groups). A column may be in several, or in none."""
    limits: Ints

    def best(self, rank: Selector, block: Floats, n: int) -> Picks:
        """Go down each row's order, and keep an entry unless one of its groups is full.

        Each round ranks what is left and then rules out the groups that have filled up, so no row
        is ranked deeper than `n`. `block` is overwritten.
        """
        kept = Picks.joined([])
        while len((picks := rank(block, n)).rows):
            picks = Picks.joined([kept, picks])
            picks = picks.take(np.argsort(picks.rows, kind="stable"))
            structure = (self.groups.indptr, self.groups.indices, *self._members)
            kept = picks.take(_admit(picks.rows, picks.columns, *structure, self.limits, n, block))
        return kept

    @cached_property
    def _members(self) -> tuple[Ints, Ints]:
        by_group = self.groups.tocsc()
        return by_group.indptr, by_group.indices


@kernel
def _admit(
    rows: Ints,
    columns: Ints,
    group_starts: Ints,
    groups: Ints,
    member_starts: Ints,
    members: Ints,
    limits: Ints,
    n: int,
    block: Floats,
) -> Bools:
    """Which entries fit the quotas. Whatever can no longer enter is marked in `block`."""
    admitted = np.zeros(len(rows), np.bool_)
    used, used_by = np.zeros(len(limits), np.int64), np.full(len(limits), UNKNOWN)
    length = 0
    for entry, row in enumerate(rows):
        length = length if entry and rows[entry - 1] == row else 0
        own = groups[group_starts[columns[entry]] : group_starts[columns[entry] + 1]]
        fits = length < n
        for group in own:
            if used_by[group] != row:
                used[group], used_by[group] = 0, row
            fits &= used[group] < limits[group]
        block[row, columns[entry]] = LEFT_OUT
        if not fits:
            continue
        admitted[entry], length = True, length + 1
        for group in own:
            used[group] += 1
            if used[group] == limits[group]:
                for member in members[member_starts[group] : member_starts[group + 1]]:
                    block[row, member] = LEFT_OUT
        if length == n:
            block[row] = LEFT_OUT
    return admitted


def best_predictions(predictions: Floats, n: int) -> Picks:
    """A `Selector` by the predicted rating alone."""
    cells = _best_of_block(predictions, n)
    best = predictions.ravel()[cells]
    return Picks(*np.divmod(cells, predictions.shape[1]), best, best)


def best_merits(
    predict: Callable[[Ints, Ints], Floats],
    chance_of_liking: Callable[[Floats], Floats],
    rates: Floats,
    n: int,
) -> Picks:
    """Given its first two arguments, a `Selector` by the rate of taking times the chance of liking.

    The second needs the predictor, which can be slow. But the product never exceeds the rate. So a
    trial list, made of the highest rates, sets a bar, and only the few cells whose rate clears it
    need a prediction. The score is the chance of at least one liked take, 1 - exp(-product).
    """

    def best(cells: Ints) -> Picks:
        rows, columns = np.divmod(cells, rates.shape[1])
        predictions = predict(rows, columns) if len(cells) else np.empty(0)
        merits = rates.ravel()[cells] * chance_of_liking(predictions).astype(np.float64)
        starts = np.searchsorted(rows, np.arange(len(rates) + 1))
        return Picks(rows, columns, predictions, merits).take(best_cells(starts, merits, n))

    trial = best(_best_of_block(rates, 2 * n))
    bars = np.full(len(rates), np.inf, rates.dtype)
    np.minimum.at(bars, trial.rows, trial.scores.astype(rates.dtype))
    picks = best(np.flatnonzero(rates >= bars[:, None]))
    return picks._replace(scores=-np.expm1(-picks.scores))


def _best_of_block(block: Floats, n: int) -> Ints:
    return best_cells(np.arange(len(block) + 1) * block.shape[1], block.ravel(), n)


def block_size(n_items: int) -> int:
    """Users to rank at once. Many items get larger blocks, as thin matrix products are slow."""
    n_users = CELLS_PER_BLOCK / n_items
    return max(1, int(n_users), min(USERS_PER_PRODUCT, int(MOST_GROWTH * n_users)))


def leave_out_seen(scores: Floats, history: Triples, users: Ints, places: Ints) -> None:
    """Mark what each user has rated. `places` gives each item's column in `scores`, or UNKNOWN."""
    _leave_out(scores, history.starts, history.columns, users, places)


@kernel
def _leave_out(scores: Floats, starts: Ints, items: Ints, users: Ints, places: Ints) -> None:
    for row, user in enumerate(users):
        if user != UNKNOWN:
            for item in items[starts[user] : starts[user + 1]]:
                if places[item] != UNKNOWN:
                    scores[row, places[item]] = LEFT_OUT


def list_frame(
    users: NDArray[Any],
    rows: Ints,
    items: NDArray[Any],
    predictions: Floats | float,
    scores: Floats | float = np.nan,
) -> pd.DataFrame:
    """The table of lists, given each entry's row of `users`, in rising order."""
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows) + 1
    columns = {"user": users[rows], "rank": ranks, "item": items}
    return pd.DataFrame(columns | {"prediction": predictions, "score": scores})
