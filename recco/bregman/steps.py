"""The steps of the alternation. None of them can raise the objective."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import numpy as np

from recco.bregman import fused
from recco.bregman.data.cells import Cells, Refit
from recco.bregman.data.matrices import TripleCells
from recco.bregman.model import Axis, Model
from recco.bregman.objective import BareSums, Sums, added
from recco.bregman.shifts import MAX_LOG_FACTOR, best_shifts, refit_rows
from recco.compute.arrays import Floats, Ints
from recco.compute.threads import parallel_map

Profile = Callable[[Axis], Sums]
"""The sums of one axis, as a function of its own terms."""
BlockProfile = Callable[[Floats], Sums]
"""The sums of the blocks, as a function of their terms."""

CANDIDATES_PER_JOB = 2**18
"""Rows times blocks: a few tenths of a millisecond, which is about worth waking a thread for."""
MIN_ROWS_PER_JOB = 256
"""Rows are the kernel's inner loop, which must stay long however many blocks there are."""
MAX_DOUBLINGS = 40
"""Of the step back into the link's domain. The last is 1e11 times the spread of the data."""


def sweep(cells: Cells, model: Model, relabelled: Collection[int] = ()) -> tuple[Model, float]:
    """Refit each axis in turn, and the blocks after each. Return the model and its objective."""
    if isinstance(cells, TripleCells) and fused.suits(cells, model):
        return fused.fused_sweep(cells, model, relabelled)
    with np.errstate(all="ignore"):  # a trial step may overflow, and is then refused
        for axis in range(len(model.axes)):
            model = centre(model, axis)
            own, totals = cells.run(partial(refit_axis, relabel=axis in relabelled), model, axis)
            model = model.with_axis(axis, own)
            sums_at = block_profile(cells, model, axis, totals)
            model = refit_blocks(sums_at, model)
        if model.problem.shrinkage.is_positive:
            model = refit_level(sums_at, model)
        return model, model.objective(float(sums_at(model.blocks).loss.sum()))


def centre(model: Model, axis: int) -> Model:
    """Move what a cluster's members share into its blocks. No cell changes; the penalty falls."""
    if not model.problem.scheme.has_effects:
        return model
    labels, effects, details = model.axes[axis]
    n_clusters = model.blocks.shape[axis]
    counts = np.bincount(labels, minlength=n_clusters)
    excess = model.unfold(model.block_excess(), axis)
    ratio = model.problem.block_ridge / model.problem.effect_ridges[axis]
    # The move that minimises the members' penalty plus the blocks' penalty.
    shared = np.bincount(labels, effects, n_clusters) - ratio * excess.sum(1)
    shared /= counts + ratio * excess.shape[1]
    moved = shared[:, None]
    if details.size:
        by_block = by_cluster(labels, details, n_clusters) - excess - moved
        moved = moved + by_block / (counts[:, None] + 1)
    if model.problem.is_multiplicative:
        shares = _safe_shares(model.axes[axis], moved)
        shared, moved = shared * shares, moved * shares[:, None]
    if details.size:
        details = details - (moved - shared[:, None])[labels]
    model = model.with_blocks(model.fold(model.blocks_along(axis) + moved, axis))
    return model.with_axis(axis, Axis(labels, effects - shared.take(labels), details))


def _safe_shares(own: Axis, moved: Floats) -> Floats:
    """How much of each cluster's move to make, so that it lifts no term near MAX_LOG_FACTOR."""
    shares, ceiling = np.ones(len(moved)), MAX_LOG_FACTOR / 2
    terms = own.terms(np.zeros_like(moved))
    if terms.max() - moved.min() > ceiling:
        room, lifts = np.maximum(ceiling - terms, 0), -moved[own.labels]
        np.minimum.at(shares, own.labels, np.where(lifts > room, room / lifts, 1).min(1))
    return shares


def refit_axis(cells: Cells, model: Model, axis: int, relabel: bool) -> Refit:
    """Refit each index's own terms; with `relabel`, under every cluster, and keep the best."""
    problem = model.problem
    if problem.is_compiled and not problem.scheme.has_details:
        return _refit_compiled(cells.bare_sums(model, axis), model, axis, relabel)
    own, least = refit_terms(profile(cells, model, axis), model, axis, model.axes[axis])
    if relabel:
        for candidate, cost in candidates(cells, model, axis):
            better = cost < least - problem.rounding
            if problem.is_multiplicative:
                better &= candidate.effects + candidate.details.max(1) <= MAX_LOG_FACTOR
            for kept, offered in zip((*own, least), (*candidate, cost), strict=True):
                kept[better] = offered[better]
    if not problem.pools:
        return Refit(own, None)
    model = model.with_axis(axis, own).with_blocks(np.zeros_like(model.blocks))
    n_clusters = model.blocks.shape[axis]
    sums = (by_cluster(own.labels, table, n_clusters) for table in profile(cells, model, axis)(own))
    loss, slope, curvature = sums
    return Refit(own, BareSums(loss.sum(1), slope, curvature))


def candidates(cells: Cells, model: Model, axis: int) -> Iterator[tuple[Axis, Floats]]:
    """For each cluster: every index of `axis` refitted as a member, and the cost of each.

    Costs are in units of the loss, and comparable between the clusters of one index.
    """
    scheme = model.problem.scheme
    labels, effects, details = model.axes[axis]
    blocks = model.blocks_along(axis)
    shared = None if scheme.has_details else profile(cells, model, axis)
    for cluster in range(len(blocks)):
        own = Axis(np.full_like(labels, cluster), effects, details)
        sums_of = shared or profile(cells, model.with_axis(axis, own), axis)
        if scheme.has_effects:  # start from the links that the index has now, as near as may be
            change = blocks - blocks[cluster]
            own = own._replace(effects=effects + change.mean(1)[labels])
        if scheme.has_details:
            own = own._replace(details=details + (change - change.mean(1, keepdims=True))[labels])
        yield refit_terms(sums_of, model, axis, own)


def profile(cells: Cells, model: Model, axis: int) -> Profile:
    """In scheme 4 a profile holds only for the labels that `axis` has in `model`."""
    if not model.problem.pools:
        return lambda own: cells.sums(model.with_axis(axis, own), axis)
    bare, blocks = cells.bare_sums(model, axis), model.blocks_along(axis)
    return lambda own: model.problem.pooled_sums(bare, own.terms(blocks))


def refit_terms(sums_of: Profile, model: Model, axis: int, own: Axis) -> tuple[Axis, Floats]:
    """Improve the effects and details of `own`. Return them, in new arrays, and each cost."""
    problem = model.problem
    effect_ridge, block_ridge = problem.effect_ridges[axis], problem.block_ridge
    labels, effects, details = own.labels.copy(), own.effects.copy(), own.details.copy()
    own = Axis(labels, effects, details)

    def shifting_effects(shifts: Floats) -> Sums:
        return sums_of(Axis(labels, effects + shifts[:, 0], details)).over((1,))

    def shifting_details(shifts: Floats) -> Sums:
        return sums_of(Axis(labels, effects, details + shifts))

    if problem.scheme.has_effects:
        _enter_domain(sums_of, model, own)
        effects += best_shifts(problem, shifting_effects, effects[:, None], effect_ridge)[:, 0]
    if problem.scheme.has_details:
        details += best_shifts(problem, shifting_details, details, block_ridge)
        # Move what an index's details share into its effect, as far as the penalty falls.
        shared = block_ridge * details.sum(1) - effect_ridge * effects
        shared /= block_ridge * details.shape[1] + effect_ridge
        effects += shared
        details -= shared[:, None]
    return own, sums_of(own).loss.sum(1) + model.penalties(axis, own)


def refit_blocks(sums_at: BlockProfile, model: Model) -> Model:
    problem = model.problem
    for axes in problem.scheme.block_partitions(model.blocks.ndim):
        excess = model.block_excess().sum(axes, keepdims=True)
        n_sharing = model.blocks.size // excess.size
        model = _shift_blocks(
            sums_at, model, axes, excess / n_sharing, problem.block_ridge * n_sharing
        )
    return model


def refit_level(sums_at: BlockProfile, model: Model) -> Model:
    """Shift all blocks together, which the penalty leaves free."""
    axes = tuple(range(model.blocks.ndim))
    return _shift_blocks(sums_at, model, axes, np.zeros([1] * len(axes)), model.problem.least_ridge)


def _shift_blocks(
    sums_at: BlockProfile, model: Model, axes: tuple[int, ...], excess: Floats, ridge: float
) -> Model:
    def shifting(shifts: Floats) -> Sums:
        return sums_at(model.blocks + shifts).over(axes)

    return model.with_blocks(model.blocks + best_shifts(model.problem, shifting, excess, ridge))


def block_profile(cells: Cells, model: Model, axis: int, totals: BareSums | None) -> BlockProfile:
    def from_totals(totals: BareSums, blocks: Floats) -> Sums:
        sums = model.problem.pooled_sums(totals, model.unfold(blocks, axis))
        return Sums(*(model.fold(table, axis) for table in sums))

    def from_cells(blocks: Floats) -> Sums:
        last = blocks.ndim - 1  # not the first axis, which may be spread over machines
        sums = cells.sums(model.with_blocks(blocks), last)
        tables = (by_cluster(model.labels[last], table, blocks.shape[last]) for table in sums)
        return Sums(*(model.fold(table, last) for table in tables))

    return from_cells if totals is None else partial(from_totals, totals)


def by_cluster(labels: Ints, table: Floats, n_clusters: int) -> Floats:
    """Add up the rows of `table` that share a label."""
    n_groups = table.shape[1]
    places = labels[:, None] * np.intp(n_groups) + np.arange(n_groups)
    sums: Any = np.bincount(places.ravel(), table.ravel(), n_clusters * n_groups)
    return sums.reshape(n_clusters, n_groups)


def _refit_compiled(bare: BareSums, model: Model, axis: int, relabel: bool) -> Refit:
    problem, blocks = model.problem, model.blocks_along(axis)
    labels, effects, details = model.axes[axis]
    own = Axis(labels.copy(), np.zeros_like(effects), details)

    def refit(rows: slice) -> tuple[Any, Floats]:
        slope, curvature = (np.ascontiguousarray(table[rows].T) for table in bare[1:])
        block_sums = np.empty((*blocks.shape, 2))
        loss = refit_rows(
            slope, curvature, blocks, problem.effect_ridges[axis],
            problem.is_multiplicative, problem.scheme.has_effects, relabel,
            own.labels[rows], own.effects[rows], block_sums,
        )  # fmt: skip
        return loss, block_sums

    size = max(CANDIDATES_PER_JOB // blocks.size, MIN_ROWS_PER_JOB)
    jobs = [slice(first, first + size) for first in range(0, len(labels), size)]
    loss, block_sums = added(parallel_map(refit, jobs))
    losses = np.full(len(blocks), (loss + bare.loss.sum()) / len(blocks))  # only their total counts
    return Refit(own, BareSums(losses, block_sums[..., 0], block_sums[..., 1]))


def _enter_domain(sums_of: Profile, model: Model, own: Axis) -> None:
    """Under a bounded link, draw back the effects that put a cell beyond the bound."""
    lowest, highest = model.problem.divergence.link_bounds
    if (lowest > -np.inf) == (highest < np.inf):
        return
    step = model.problem.unit / 4 * (1 if lowest > -np.inf else -1)
    for _ in range(MAX_DOUBLINGS):
        outside = ~np.isfinite(sums_of(own).loss.sum(1))
        if not outside.any():
            return
        own.effects[outside] += step
        step *= 2
