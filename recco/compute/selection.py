"""The highest few scores of each row, by a heap."""

import numpy as np

from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import inner_kernel, kernel

LEFT_OUT = -np.inf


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


@inner_kernel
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


@inner_kernel
def _is_worse(score: float, cell: int, other_score: float, other_cell: int) -> bool:
    return (score < other_score) | ((score == other_score) & (cell > other_cell))
