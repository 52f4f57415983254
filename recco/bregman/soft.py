"""Soft co-clustering: variational EM on the block model of a divergence's exponential family.

A cell has density exp(-d(z, x) / dispersion), up to a factor that x does not touch, and labels are
drawn with chances `shares`. With memberships q, each step lowers the free energy

    E_q[sum w d(z, x)] / dispersion + sum q log(q / shares) + n_cells / 2 * log(dispersion).

The last term is exact for Gaussian cells and the saddle-point approximation for the rest.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr, softmax

from recco.bregman.data.matrices import SparseCells, TripleCells
from recco.bregman.model import Model
from recco.bregman.objective import BareSums, Sums
from recco.bregman.shifts import best_shifts
from recco.bregman.steps import block_profile, refit_blocks, refit_level
from recco.compute.arrays import Floats
from recco.compute.threads import single_threaded_blas
from recco.progress import Advance, ignore

LEAST_DISPERSION = 1e-300
"""An exact fit has none, and costs are divided by it."""


class SoftFit(NamedTuple):
    model: Model
    """Its labels are the largest memberships."""
    memberships: tuple[Floats, ...]
    """(indices, clusters) for each axis."""
    dispersion: float
    free_energies: list[float]

    def reconstruct(self) -> Floats:
        """Each cell's mean over the blocks that it may lie in."""
        model, (rows, columns) = self.model, self.memberships
        means = rows @ model.problem.means(model.blocks) @ columns.T
        if not model.problem.scheme.has_effects:
            return means
        terms = model.problem.divergence.link(means) - model.problem.level
        return model.problem.means(terms + model.axes[0].effects[:, None] + model.axes[1].effects)


def soften(
    cells: SparseCells | TripleCells,
    model: Model,
    dispersion: float | None,
    max_iter: int,
    tol: float,
    advance: Advance = ignore,
) -> SoftFit:
    """Run EM from a hard fit whose problem pools, in schemes 1 to 3. None learns the dispersion."""
    problem, moments = model.problem, _Moments(cells)
    n_cells = problem.summary.n_cells
    memberships = [
        np.eye(size)[own] for size, own in zip(model.blocks.shape, model.labels, strict=True)
    ]
    energies: list[float] = []
    with single_threaded_blas(), np.errstate(all="ignore"):
        while len(energies) < max_iter:
            for axis in (0, 1):
                bare = moments.bare_sums(model, axis, memberships[1 - axis])
                model, misfit = _maximise(cells, model, axis, bare, memberships[axis])
                learnt = max(2 * misfit, problem.rounding) / n_cells
                scale = dispersion or max(learnt, LEAST_DISPERSION)
                before, costs = memberships[axis], _costs(model, axis, bare)
                memberships[axis] = softmax(np.log(before.mean(axis=0)) - costs / scale, axis=1)
                misfit += ((memberships[axis] - before) * costs).sum()
            surprise = sum(rel_entr(own, own.mean(axis=0)).sum() for own in memberships)
            energies.append(float(misfit / scale + surprise + n_cells / 2 * np.log(scale)))
            advance()
            if tol > 0 and len(energies) > 1 and energies[-2] - energies[-1] <= tol * n_cells:
                break
    for axis, own in enumerate(memberships):
        labels = own.argmax(axis=1).astype(np.int32)
        model = model.with_axis(axis, model.axes[axis]._replace(labels=labels))
    return SoftFit(model, tuple(memberships), scale, energies)


class _Moments:
    """The matrices w and w z. Every sum that EM needs is a product with one of them."""

    def __init__(self, cells: SparseCells | TripleCells) -> None:
        if isinstance(cells, SparseCells):
            self.weights, self.values = None, cells.matrix
        else:
            triples = cells.triples
            self.weights = triples.to_csr(np.array(triples.measure))
            self.values = triples.to_csr(triples.measure * triples.values)

    def bare_sums(self, model: Model, axis: int, others: Floats) -> BareSums:
        """`Cells.bare_sums`, with each cell shared out among the groups as `others` says."""
        effects = model.axes[1 - axis].effects
        loss, mean, variance = model.problem.cell_sums(effects, 0.0)
        values = self.values.T if axis else self.values

        def weighted(fields: Floats) -> Floats:
            if self.weights is None:
                return np.broadcast_to(fields.sum(axis=0), (values.shape[0], *fields.shape[1:]))
            return (self.weights.T if axis else self.weights) @ fields

        return BareSums(
            loss=weighted(loss) - values @ effects,
            slope=weighted(mean[:, None] * others) - values @ others,
            curvature=weighted(variance[:, None] * others),
        )


def _costs(model: Model, axis: int, bare: BareSums) -> Floats:
    """(indices, clusters): how much more an index's cells diverge in a cluster than in its best."""
    effects = model.axes[axis].effects[:, None]
    losses = np.column_stack(
        [
            model.problem.pooled_sums(bare, blocks + effects).loss.sum(axis=1)
            for blocks in model.blocks_along(axis)
        ]
    )
    return model.problem.divergence.factor * (losses - losses.min(axis=1, keepdims=True))


def _maximise(
    cells: SparseCells | TripleCells, model: Model, axis: int, bare: BareSums, members: Floats
) -> tuple[Model, float]:
    """The M step: refit the effects of `axis`, then the blocks. Return the expected objective."""
    problem, own = model.problem, model.axes[axis]
    effects = own.effects[:, None]

    def expected_sums(shifts: Floats) -> Sums:
        total = np.zeros((3, *shifts.shape))
        for chances, blocks in zip(members.T, model.blocks_along(axis), strict=True):
            sums = problem.pooled_sums(bare, blocks + effects + shifts).over((1,))
            total += chances[:, None] * np.array(sums)
        return Sums(*total)

    if problem.scheme.has_effects:
        effects = effects + best_shifts(
            problem, expected_sums, effects, problem.effect_ridges[axis]
        )
        model = model.with_axis(axis, own._replace(effects=effects[:, 0]))
    loss, slope, curvature = (members.T @ table for table in problem.pooled_sums(bare, effects))
    sums_at = block_profile(cells, model, axis, BareSums(loss.sum(axis=1), slope, curvature))
    model = refit_level(sums_at, refit_blocks(sums_at, model))
    return model, model.objective(float(sums_at(model.blocks).loss.sum()))
