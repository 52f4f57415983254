"""Ways out of the local optima that no single row, or column, gains by leaving."""

import numpy as np

from recco.bregman.data.cells import Cells
from recco.bregman.model import Model
from recco.bregman.steps import candidates, profile, sweep
from recco.compute.arrays import Floats, Ints


def reseed(cells: Cells, model: Model, axis: int, objective: float) -> tuple[Model, float]:
    """Give each empty cluster one of the worst-fitted indices, if that is worth the penalty."""
    own, n_clusters = model.axes[axis], model.blocks.shape[axis]
    empty = np.flatnonzero(np.bincount(own.labels, minlength=n_clusters) == 0)
    if len(empty) == 0:
        return model, objective
    worst_first = np.argsort(-_misfits(cells, model, axis), kind="stable")
    best_first = worst_first[::-1]
    # The best-fitted member of each cluster stays, so that no other cluster is emptied.
    keepers = best_first[np.unique(own.labels[best_first], return_index=True)[1]]
    movers = worst_first[~np.isin(worst_first, keepers)][: len(empty)]

    # Each new cluster starts as a copy of the one that its member leaves, so no cell changes.
    origins, labels = np.arange(n_clusters), own.labels.copy()
    origins[empty], labels[movers] = own.labels[movers], empty
    split = model.with_axis(axis, own._replace(labels=labels))
    split = split.with_blocks(model.blocks.take(origins, axis))
    if model.problem.scheme.has_details:
        for other, theirs in enumerate(model.axes):
            if other != axis:
                groups = np.delete(model.blocks.shape, other)
                details = theirs.details.reshape(-1, *groups).take(origins, axis + (axis < other))
                details = details.reshape(theirs.details.shape)
                split = split.with_axis(other, theirs._replace(details=details))
    split, reached = sweep(cells, split)
    return (split, reached) if reached <= objective else (model, objective)


def merge_and_split(
    cells: Cells, model: Model, axis: int, number: int, rng: np.random.Generator
) -> list[Ints]:
    """The model's labels, with the cluster of `axis` that is needed least put to another use.

    Where clusters differ in size, most runs end with a large one cut in two and two small ones
    merged. Try 0 gives the freed cluster the worst-fitted index. Try 1 gives it a random half of
    the largest cluster, try 2 of the next, and so on around.
    """
    own, n_clusters = model.labels[axis], model.blocks.shape[axis]
    second_choices, regrets = _second_choices(cells, model, axis)
    spare = np.bincount(own, regrets, n_clusters).argmin()
    moved = np.where(own == spare, second_choices, own)
    if number == 0:
        moved[_misfits(cells, model, axis).argmax()] = spare
    else:
        largest_first = np.argsort(-np.bincount(moved, minlength=n_clusters), kind="stable")
        halved = largest_first[(number - 1) % (n_clusters - 1)]
        moved[(moved == halved) & (rng.random(len(own)) < 0.5)] = spare
    return [moved if other == axis else labels for other, labels in enumerate(model.labels)]


def _second_choices(cells: Cells, model: Model, axis: int) -> tuple[Ints, Floats]:
    """Each index's best cluster but for its own, and how much more it would cost there."""
    own = model.labels[axis]
    choices, at_home, least = own.copy(), np.zeros(len(own)), np.full(len(own), np.inf)
    with np.errstate(all="ignore"):
        for cluster, (_, cost) in enumerate(candidates(cells, model, axis)):
            members = own == cluster
            better = ~members & (cost < least)
            at_home[members] = cost[members]
            choices[better], least[better] = cluster, cost[better]
        return choices, least - at_home


def _misfits(cells: Cells, model: Model, axis: int) -> Floats:
    """About twice the loss that each index would save by having a cluster to itself."""
    _, slope, curvature = profile(cells, model, axis)(model.axes[axis])
    return (slope**2 / (curvature + model.problem.block_ridge)).sum(1)
