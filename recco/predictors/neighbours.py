"""Pearson similarities and nearest neighbours, one user at a time: memory is linear in the log."""

from typing import NamedTuple

import numpy as np

from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.kernels import inner_kernel, kernel

GRID = 2**30
"""Similarities are whole multiples of 1 / GRID, so that rounding errors cannot break a tie."""
NO_VARIANCE = 1e-12
"""A variance below this share of the mean square is a rounding error."""
_PLACES = 2**32
"""A heap's key is a similarity times this, plus a rater's place from the end of the item's row."""


class Adjacency(NamedTuple):
    """Each user's items, or each item's raters. Row n has the cells `starts[n]:starts[n + 1]`."""

    starts: Ints
    members: Ints
    deviations: Floats
    """Each rating less its user's mean."""


class RatingGraph(NamedTuple):
    """Who rated what, from both sides, and the options of `PearsonKNN`."""

    rated: Adjacency
    raters: Adjacency
    k: int
    min_k: int
    min_support: int


class Scratch(NamedTuple):
    """One thread's working arrays. Kernels that take it find and leave `sums` at zero."""

    sums: Floats
    """For each user: common items, the weighted x, y, xx, yy and xy, and the weight."""
    met: Ints
    similarities: Ints
    heap: Ints

    @classmethod
    def of(cls, graph: RatingGraph) -> "Scratch":
        n_users = len(graph.rated.starts) - 1
        return cls(
            np.zeros((n_users, 8)),  # seven sums, padded to a cache line
            np.zeros(n_users + 1, np.uint32),
            np.zeros(n_users, np.int32),
            np.zeros(min(graph.k, n_users), np.int64),
        )


@kernel
def compare(
    user: int,
    graph: RatingGraph,
    own_weights: Floats | None,
    weights: Floats | None,
    scratch: Scratch,
) -> Ints:
    """Set the positive similarities of `user` in `scratch`, and return the users that it set.

    sim(u, v) = cov(x, y) / sqrt(var(x) var(y)), over the ratings x and y of the items that both
    rated. An item counts with the product of its two weights.
    """
    rated, raters, sums, met = graph.rated, graph.raters, scratch.sums, scratch.met
    n_met = 0
    for own in range(rated.starts[user], rated.starts[user + 1]):
        item, x = rated.members[own], rated.deviations[own]
        for cell in range(np.uint64(raters.starts[item]), np.uint64(raters.starts[item + 1])):
            other, y = raters.members[cell], raters.deviations[cell]
            met[np.uint64(n_met)] = other
            n_met += sums[other, 0] == 0
            weight = 1.0
            if own_weights is not None and weights is not None:
                weight = own_weights[own] * weights[cell]
                sums[other, 6] += weight
            sums[other, 0] += 1
            sums[other, 1] += weight * x
            sums[other, 2] += weight * y
            sums[other, 3] += weight * x * x
            sums[other, 4] += weight * y * y
            sums[other, 5] += weight * x * y

    for other in met[:n_met]:
        support, x, y = sums[other, 0], sums[other, 1], sums[other, 2]
        total = support if weights is None else sums[other, 6]
        xx, yy, xy = total * sums[other, 3], total * sums[other, 4], total * sums[other, 5]
        varies = xx - x * x > NO_VARIANCE * xx and yy - y * y > NO_VARIANCE * yy
        if varies and support >= graph.min_support:
            similarity = (xy - x * y) / (np.sqrt(xx - x * x) * np.sqrt(yy - y * y))
            scratch.similarities[other] = min(max(similarity, 0.0), 1.0) * GRID + 0.5
        for column in range(7):
            sums[other, column] = 0
    if n_met:
        scratch.similarities[user] = GRID
    return met[:n_met]


@inner_kernel
def nearest_deviation(
    item: int, graph: RatingGraph, weights: Floats | None, scratch: Scratch
) -> float:
    """The similarity-weighted mean deviation of the item's k most similar raters."""
    raters = graph.raters
    first, stop = raters.starts[item], raters.starts[item + 1]
    heap = scratch.heap[: stop - first]
    heap[:] = _PLACES - 1  # above every key of similarity 0, below all others
    for cell in range(first, stop):
        # One integer orders raters by similarity, and then the earlier user first.
        key = scratch.similarities[raters.members[cell]] * _PLACES + (stop - 1 - cell)
        if key > heap[0]:
            _replace_least(heap, key)

    count, total, deviation = 0, 0.0, 0.0
    for key in heap:
        if key >= _PLACES:
            cell = stop - 1 - key % _PLACES
            weight = float(key // _PLACES)
            if weights is not None:
                weight *= weights[cell]
            count += 1
            total += weight
            deviation += weight * raters.deviations[cell]
    return deviation / total if count >= graph.min_k else 0.0


@kernel
def pair_deviations(
    users: Ints,
    items: Ints,
    graph: RatingGraph,
    own_weights: Floats | None,
    weights: Floats | None,
    scratch: Scratch,
) -> Floats:
    """`nearest_deviation` for pairs that are grouped by user."""
    deviations = np.empty(len(users))
    met = scratch.met[:0]
    for pair in range(len(users)):
        if pair == 0 or users[pair] != users[pair - 1]:
            for other in met:
                scratch.similarities[other] = 0
            met = compare(users[pair], graph, own_weights, weights, scratch)
        deviations[pair] = nearest_deviation(items[pair], graph, weights, scratch)
    return deviations


@kernel
def item_deviations(
    ranked: Ints,
    graph: RatingGraph,
    own_weights: Floats | None,
    weights: Floats | None,
    scratch: Scratch,
) -> Floats:
    """`nearest_deviation` for every item, given the neighbours from the most similar down.

    Each neighbour in turn joins those of their items that still lack k raters, which needs no
    search. Only an item with a tie for its last place is searched.
    """
    rated, n_items = graph.rated, len(graph.raters.starts) - 1
    counts, last_similarities = np.zeros(n_items, np.int64), np.zeros(n_items, np.int32)
    totals, deviations = np.zeros(n_items), np.zeros(n_items)
    tied: Bools = np.zeros(n_items, np.bool_)
    for other in ranked:
        similarity = scratch.similarities[other]
        for cell in range(np.uint64(rated.starts[other]), np.uint64(rated.starts[other + 1])):
            item = rated.members[cell]
            if counts[item] < graph.k:
                weight = float(similarity)
                if own_weights is not None:
                    weight *= own_weights[cell]
                counts[item] += 1
                last_similarities[item] = similarity
                totals[item] += weight
                deviations[item] += weight * rated.deviations[cell]
            elif similarity == last_similarities[item]:
                tied[item] = True

    for item in range(n_items):
        if tied[item]:
            deviations[item] = nearest_deviation(item, graph, weights, scratch)
        else:
            deviations[item] = deviations[item] / totals[item] if counts[item] >= graph.min_k else 0
    return deviations


@inner_kernel
def _replace_least(heap: Ints, key: int) -> None:
    place, child = 0, 1
    while child < len(heap):
        if child + 1 < len(heap):
            child += heap[child + 1] < heap[child]
        if key <= heap[child]:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = key
