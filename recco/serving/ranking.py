"""Picking each user's best items from a block of scores."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.threads import kernel
from recco.compute.triples import Triples

CELLS_PER_BLOCK = 1_000_000
LEFT_OUT = -np.inf


def block_size(n_items: int) -> int:
    """Users to rank at once. Many items get larger blocks, as thin matrix products are slow."""
    n_users = CELLS_PER_BLOCK / n_items
    return max(1, int(n_users), min(64, int(8 * n_users)))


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


@kernel
def best_cells(starts: Ints, scores: Floats, n: int) -> Ints:
    """Row by row, the `n` cells that score highest, best first; of equals, the earlier.

    Row r owns `scores[starts[r]:starts[r + 1]]`. A cell that is LEFT_OUT is never picked.
    """
    picked = np.empty(min(len(scores), n * (len(starts) - 1)), np.int64)
    n_picked = 0
    heap_scores, heap_cells = np.empty(n), np.empty(n, np.int64)  # the worst is at the root
    for row in range(len(starts) - 1):
        own = scores[starts[row] : starts[row + 1]]
        size = min(n, len(own))
        heap_scores[:size], heap_cells[:size] = LEFT_OUT, 0
        bar, n_entered = LEFT_OUT, 0
        for cell in range(len(own)):
            if own[cell] > bar:
                _replace_root(heap_scores, heap_cells, size, own[cell], cell)
                bar, n_entered = heap_scores[0], n_entered + 1
        for last in range(size - 1, -1, -1):
            if last < n_entered:
                picked[n_picked + last] = starts[row] + heap_cells[0]
            _replace_root(heap_scores, heap_cells, last, heap_scores[last], heap_cells[last])
        n_picked += min(size, n_entered)
    return picked[:n_picked]


@kernel
def _replace_root(scores: Floats, cells: Ints, size: int, score: float, cell: int) -> None:
    place, child = 0, 1
    while child < size:
        right = min(child + 1, size - 1)
        if _is_worse(scores[right], cells[right], scores[child], cells[child]):
            child = right
        if _is_worse(score, cell, scores[child], cells[child]):
            break
        scores[place], cells[place] = scores[child], cells[child]
        place, child = child, 2 * child + 1
    scores[place], cells[place] = score, cell


@kernel
def _is_worse(score: float, cell: int, other_score: float, other_cell: int) -> bool:
    return (score < other_score) | ((score == other_score) & (cell > other_cell))


def list_frame(
    users: NDArray[np.object_], rows: Ints, items: NDArray[np.object_], predictions: Floats | float
) -> pd.DataFrame:
    """The table of lists, given each entry's row of `users`, in rising order."""
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows) + 1
    return pd.DataFrame(
        {"user": users[rows], "rank": ranks, "item": items, "prediction": predictions}
    )
