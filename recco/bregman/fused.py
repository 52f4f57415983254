"""`steps.sweep` as one kernel, for ratings: a masked matrix, the squared divergence and scheme 3.

On a million cells a pass lasts under a millisecond, and the NumPy steps between passes would hold
the GIL for a third of that. Here the threads are woken once for the whole sweep.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from recco.bregman.data import passes
from recco.bregman.data.matrices import TripleCells
from recco.bregman.divergences import Squared
from recco.bregman.model import Axis, Model
from recco.bregman.shifts import refit_rows
from recco.compute import relay
from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import inner_kernel, kernel
from recco.compute.threads import parallel_map

MIN_CELLS = 250_000
"""A smaller fit takes a fraction of a second as it is, and would not repay the compiling."""
CELLS_PER_TASK = 125_000
"""A scatter is shared out by group, and by chunks of cells as well until its tasks are this small.
Each further chunk costs a table of sums."""
INDICES_PER_TASK = 512
"""Few enough for their sums to stay in the first-level cache while each cluster is tried."""

CENTRE, SCATTER, REFIT, REFIT_BLOCKS = range(4)


class Side(NamedTuple):
    """What the step along one axis reads and writes."""

    cells: tuple[Any, ...]
    """The matrix whose columns are this axis, as `passes.scatter` takes it."""
    labels: Ints
    effects: Floats
    blocks: Floats
    """(clusters, groups)."""
    ridge: float
    relabel: bool
    fields: Floats
    """What each index of the other axis brings to a cell."""
    sums: Floats
    """(chunks, groups, indices, 2): slope and curvature."""
    block_sums: Floats
    """(REFIT tasks, clusters, groups, 2): likewise."""


class Layout(NamedTuple):
    """How the step along one axis is cut into tasks."""

    length: int
    n_groups: int
    chunks: tuple[tuple[int, int], ...]
    """Ranges of the other axis."""


def suits(cells: TripleCells, model: Model) -> bool:
    return (
        type(model.problem.divergence) is Squared
        and model.problem.scheme.number == 3
        and cells.n_stored >= MIN_CELLS
        and cells.scatters_to_rows(model.blocks.shape[1])
    )


def fused_sweep(
    cells: TripleCells, model: Model, relabelled: Collection[int]
) -> tuple[Model, float]:
    """Refit both axes and the blocks. Return a new model and its objective."""
    problem = model.problem
    rows, row_layout = _side(cells.transposed, model, 0, relabel=0 in relabelled)
    columns, column_layout = _side(cells, model, 1, relabel=1 in relabelled)
    sides, layouts = (rows, columns), (row_layout, column_layout)
    needs, tasks = _schedule(layouts)
    board, losses = relay.new_board(), np.zeros((2, len(tasks)))
    level_ridge = problem.least_ridge if problem.shrinkage.is_positive else np.inf
    constants = float(problem.level), problem.block_ridge, level_ridge
    n_scatters = max(len(layout.chunks) * layout.n_groups for layout in layouts)
    threads = range(min(n_scatters, relay.most_threads()))
    parallel_map(lambda _: _work(board, needs, tasks, sides, *constants, losses), threads)
    axes = (
        Axis(side.labels, side.effects, own.details)
        for side, own in zip(sides, model.axes, strict=True)
    )
    model = Model(problem, rows.blocks, tuple(axes))
    return model, model.objective(float(losses[1].sum()))


def _side(source: TripleCells, model: Model, axis: int, *, relabel: bool) -> tuple[Side, Layout]:
    """`source` is the matrix whose columns are `axis`."""
    own, blocks = model.axes[axis], model.blocks_along(axis).copy()
    (n_others, length), n_groups = source.shape, blocks.shape[1]
    chunks = source.chunks(2 * n_groups * length, n_groups * CELLS_PER_TASK)
    side = Side(
        cells=(*source.arrays(slice(0, n_others)), source.row_totals),
        labels=own.labels.copy(),
        effects=own.effects.copy(),
        blocks=blocks,
        ridge=model.problem.effect_ridges[axis],
        relabel=relabel,
        fields=np.empty((n_others, 4)),
        sums=np.empty((len(chunks), n_groups, length, 2)),
        block_sums=np.empty((math.ceil(length / INDICES_PER_TASK), *blocks.shape, 2)),
    )
    return side, Layout(length, n_groups, tuple((rows.start, rows.stop) for rows in chunks))


@lru_cache(maxsize=16)
def _schedule(layouts: tuple[Layout, ...]) -> tuple[Ints, Ints]:
    """The `needs` of the relay, and each task's kind, axis, part, first, stop and group."""
    needs: list[int] = []
    tasks: list[tuple[int, ...]] = []
    for axis, (length, n_groups, chunks) in enumerate(layouts):
        spans = pairwise([*range(0, length, INDICES_PER_TASK), length])
        for stage in (
            [(CENTRE, axis, 0, 0, 0, 0)],
            [
                (SCATTER, axis, part, *chunk, group)
                for part, chunk in enumerate(chunks)
                for group in range(n_groups)
            ],
            [(REFIT, axis, part, *span, 0) for part, span in enumerate(spans)],
            [(REFIT_BLOCKS, axis, 0, 0, 0, 0)],
        ):
            needs += [len(tasks)] * len(stage)
            tasks += stage
    return np.array(needs), np.array(tasks)


@kernel
def _work(
    board: Ints,
    needs: Ints,
    tasks: Ints,
    sides: tuple[Side, ...],
    level: float,
    block_ridge: float,
    level_ridge: float,
    losses: Floats,
) -> None:
    """Do tasks while there are any. `losses[axis]` adds up to the loss after that axis's step."""
    while True:
        task = relay.claim(board, needs)
        if task == relay.NO_TASK:
            return
        kind, axis, part = tasks[task, 0], tasks[task, 1], tasks[task, 2]
        first, stop, group = tasks[task, 3], tasks[task, 4], tasks[task, 5]
        own, other = sides[axis], sides[1 - axis]
        if kind == CENTRE:
            _centre(own.labels, own.effects, own.blocks, block_ridge / own.ridge)
            _tabulate(other.effects, level, own.fields)
        elif kind == SCATTER:
            starts, columns, values, weights, totals = own.cells
            losses[axis, task] = passes.scatter(
                starts[first : stop + 1], columns, values, weights, totals[first:stop],
                other.labels[first:stop], own.fields[first:stop],
                group, own.sums[part, group : group + 1],
            )  # fmt: skip
        elif kind == REFIT:
            slope, curvature = passes.merge(own.sums, first, stop)
            losses[axis, task] = refit_rows(
                slope, curvature, own.blocks, own.ridge, False, True, own.relabel,
                own.labels[first:stop], own.effects[first:stop], own.block_sums[part],
            )  # fmt: skip
        else:
            ridge = level_ridge if axis == 1 else np.inf  # the level is refitted once, at the end
            losses[axis, task] = _refit_blocks(own.block_sums, own.blocks, block_ridge, ridge)
            for row in range(len(own.blocks)):
                for column in range(len(other.blocks)):
                    other.blocks[column, row] = own.blocks[row, column]
        relay.finish(board)


@kernel
def _centre(labels: Ints, effects: Floats, blocks: Floats, ratio: float) -> None:
    """The blocks of `steps.centre`, in place. The effects are about to be refitted."""
    n_clusters, n_groups = blocks.shape
    counts, totals, excess = np.zeros(n_clusters), np.zeros(n_clusters), _excess(blocks)
    for index in range(len(labels)):
        counts[labels[index]] += 1
        totals[labels[index]] += effects[index]
    for cluster in range(n_clusters):
        for group in range(n_groups):
            totals[cluster] -= ratio * excess[cluster, group]
        for group in range(n_groups):
            blocks[cluster, group] += totals[cluster] / (counts[cluster] + ratio * n_groups)


@inner_kernel
def _tabulate(effects: Floats, level: float, fields: Floats) -> None:
    """`matrices.fields_facing`, under the squared divergence."""
    for index in range(len(effects)):
        effect = effects[index]
        fields[index, passes.LOSS] = effect * (level + effect / 2)
        fields[index, passes.MEAN] = level + effect
        fields[index, passes.VARIANCE] = 1
        fields[index, passes.TERM] = effect


@kernel
def _refit_blocks(block_sums: Floats, blocks: Floats, ridge: float, level_ridge: float) -> float:
    """`steps.refit_blocks` and `steps.refit_level`, in place. Return the loss that blocks add."""
    n_clusters, n_groups = blocks.shape
    excess, loss, level_slope, level_curvature = _excess(blocks), 0.0, 0.0, 0.0
    for cluster in range(n_clusters):
        for group in range(n_groups):
            slope, curvature, term = 0.0, 0.0, blocks[cluster, group]
            for part in range(len(block_sums)):
                slope += block_sums[part, cluster, group, 0]
                curvature += block_sums[part, cluster, group, 1]
            pull = slope + curvature * term + ridge * excess[cluster, group]
            blocks[cluster, group] = term = term - pull / (curvature + ridge)
            loss += term * (slope + curvature * term / 2)
            level_slope += slope + curvature * term
            level_curvature += curvature
    shift = -level_slope / (level_curvature + level_ridge)
    for cluster in range(n_clusters):
        for group in range(n_groups):
            blocks[cluster, group] += shift
    return loss + shift * (level_slope + level_curvature * shift / 2)


@kernel
def _excess(blocks: Floats) -> Floats:
    """`Model.block_excess`."""
    n_clusters, n_groups = blocks.shape
    by_cluster, by_group, mean = np.zeros(n_clusters), np.zeros(n_groups), 0.0
    for cluster in range(n_clusters):
        for group in range(n_groups):
            by_cluster[cluster] += blocks[cluster, group]
            by_group[group] += blocks[cluster, group]
            mean += blocks[cluster, group] / blocks.size
    excess = np.zeros((n_clusters, n_groups))
    for cluster in range(n_clusters):
        for group in range(n_groups):
            of_cluster = (by_cluster[cluster] - n_groups * mean) / (n_groups + 1)
            of_group = (by_group[group] - n_clusters * mean) / (n_clusters + 1)
            excess[cluster, group] = blocks[cluster, group] - mean - of_cluster - of_group
    return excess
