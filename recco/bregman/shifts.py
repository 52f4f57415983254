"""The solver's one move: shift each term of a table until the mean that it keeps matches.

That is a sum under the squared divergence, a ratio under I-divergence, and a safeguarded Newton
step under any other.
"""

from collections.abc import Callable

import numpy as np

from recco.bregman.objective import Problem, Sums
from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import inner_kernel, kernel

NEWTON_STEPS = 2
"""No step can raise the objective, so a few will do: the next sweep carries on."""
MAX_BACKTRACKS = 20
"""Each quarters the step, so the last is 1e-12 of the first."""
MAX_LOG_FACTOR = 10.0
"""Under I-divergence, values vanish in the rounding of sums that hold much larger factors. Terms
far below 0 are common, as on rows of zeros, and no move may offset them by a term above this."""


def best_shifts(
    problem: Problem, sums_at: Callable[[Floats], Sums], excess: Floats, ridge: float
) -> Floats:
    """Minimise loss(shift) + ridge / 2 * (excess + shift)^2, for each entry of `excess` apart."""
    shifts = np.zeros_like(excess)
    sums = sums_at(shifts)
    if problem.is_multiplicative:
        observed, fitted = (sums.curvature - sums.slope).ravel(), sums.curvature.flatten()
        return _log_ratios(observed, fitted, excess.flatten(), ridge).reshape(excess.shape)
    if problem.is_compiled:
        return -(sums.slope + ridge * excess) / (sums.curvature + ridge)
    for _ in range(NEWTON_STEPS):
        shifts, sums = _newton_step(problem, sums_at, sums, shifts, excess, ridge)
    return shifts


def _newton_step(
    problem: Problem,
    sums_at: Callable[[Floats], Sums],
    sums: Sums,
    shifts: Floats,
    excess: Floats,
    ridge: float,
) -> tuple[Floats, Sums]:
    cost = sums.loss + ridge / 2 * (excess + shifts) ** 2
    steps = -(sums.slope + ridge * (excess + shifts)) / (sums.curvature + ridge)
    if (reach := problem.divergence.reach) < np.inf:
        steps = np.sign(steps) * reach * np.log1p(np.abs(steps) / reach)
    steps[~np.isfinite(cost)] = 0
    for _ in range(MAX_BACKTRACKS):
        sums = sums_at(shifts + steps)
        new_cost = sums.loss + ridge / 2 * (excess + shifts + steps) ** 2
        failed = ~(new_cost <= cost + problem.rounding) & (steps != 0)
        if not failed.any():
            return shifts + steps, sums
        steps[failed] /= 4
    steps[failed] = 0
    return shifts + steps, sums_at(shifts + steps)


@kernel
def refit_rows(
    slope: Floats,
    curvature: Floats,
    blocks: Floats,
    ridge: float,
    multiplicative: bool,
    has_effects: bool,
    relabel: bool,
    labels: Ints,
    effects: Floats,
    block_sums: Floats,
) -> float:
    """Give each row its best cluster and effect, in place, from bare sums by (groups, rows).

    This is `steps.refit_axis` for the two compiled divergences in schemes 1 to 3. It writes the
    blocks' bare slope and curvature to `block_sums`, which is (clusters, groups, 2), and returns
    the loss that the effects add. Rows are the inner loop throughout, because there are too few
    clusters to fill a vector register.
    """
    n_groups, n_rows = slope.shape
    row_slope, row_curvature, least = np.zeros(n_rows), np.zeros(n_rows), np.zeros(n_rows)
    incumbents = np.zeros(n_rows)
    for row in range(n_rows):  # `copy` and `full` would each lengthen the compiling
        incumbents[row], least[row] = labels[row], np.inf
    for group in range(n_groups):
        for row in range(n_rows):
            row_slope[row] += slope[group, row]
            row_curvature[row] += curvature[group, row]

    for cluster in range(len(blocks)):
        costs, fitted, offered = np.zeros(n_rows), np.zeros(n_rows), np.zeros(n_rows)
        for group in range(n_groups):
            term = blocks[cluster, group]
            value, bend = _value_and_bend(term, multiplicative)
            for row in range(n_rows):
                costs[row] += slope[group, row] * term + curvature[group, row] * bend
                fitted[row] += curvature[group, row] * value
        if has_effects and multiplicative:
            for row in range(n_rows):
                if relabel or incumbents[row] == cluster:
                    observed = row_curvature[row] - row_slope[row]
                    offered[row] = effect = _log_ratio(observed, fitted[row], 0.0, ridge)
                    costs[row] += fitted[row] * np.expm1(effect) - observed * effect
                    costs[row] += ridge / 2 * effect**2
                    if effect > MAX_LOG_FACTOR and incumbents[row] != cluster:
                        costs[row] = np.inf
        elif has_effects:
            for row in range(n_rows):
                offered[row] = -(row_slope[row] + fitted[row]) / (row_curvature[row] + ridge)
                costs[row] += (row_slope[row] + fitted[row]) * offered[row] / 2
        for row in range(n_rows):
            stays = incumbents[row] == cluster
            wins = (stays & (costs[row] <= least[row])) | (relabel & (costs[row] < least[row]))
            labels[row] = cluster if wins else labels[row]
            effects[row] = offered[row] if wins else effects[row]
            least[row] = costs[row] if wins else least[row]

    loss = 0.0
    block_sums.fill(0)
    for row in range(n_rows):
        label = np.uint32(labels[row])
        value, bend = _value_and_bend(effects[row], multiplicative)
        rise, growth = (value - 1, value) if multiplicative else (value, 1.0)
        loss += row_slope[row] * effects[row] + row_curvature[row] * bend
        for group in range(n_groups):
            block_sums[label, group, 0] += slope[group, row] + curvature[group, row] * rise
            block_sums[label, group, 1] += curvature[group, row] * growth
    return loss


@inner_kernel
def _value_and_bend(term: float, multiplicative: bool) -> tuple[float, float]:
    """A term as a factor or an addend, and its loss beyond the tangent per unit of curvature."""
    if multiplicative:
        factor = np.exp(term)
        return factor, factor - 1 - term
    return term, term**2 / 2


@kernel
def _log_ratios(observed: Floats, fitted: Floats, excess: Floats, ridge: float) -> Floats:
    shifts = np.empty_like(excess)
    for n in range(len(shifts)):
        shifts[n] = _log_ratio(observed[n], fitted[n], excess[n], ridge)
    return shifts


@inner_kernel
def _log_ratio(observed: float, fitted: float, excess: float, ridge: float) -> float:
    """Solve fitted * e^shift - observed + ridge * (excess + shift) = 0."""
    if fitted <= 0:
        return -excess
    observed = max(observed, 0.0)
    growth = (observed + ridge) / (fitted + ridge)
    shift = np.log(growth)
    for _ in range(100):
        step = (observed - fitted * growth - ridge * (excess + shift)) / (fitted * growth + ridge)
        shift += min(step, 2.0)
        if abs(step) < 1e-6:  # Newton's method squares the error
            break
        growth = np.exp(shift)
    return shift
