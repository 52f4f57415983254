"""The minimum Bregman information (MBI) solution for labels that are given."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np

from recco.bregman.data.cells import Cells
from recco.bregman.divergences import Divergence, get_divergence
from recco.bregman.model import Axis, Model
from recco.bregman.objective import Problem, Shrinkage
from recco.bregman.schemes import get_scheme
from recco.bregman.steps import sweep
from recco.compute.arrays import Floats, Ints
from recco.errors import ReccoError, check_number

PRECISION = 1e-9
"""A solve ends when no term moves by more than this share of the data's spread."""
MAX_SWEEPS = 500
"""A backstop for problems with no finite solution. Others settle in tens."""
IDLE_GAIN = 1e-10
"""As a share of the Bregman information. A sweep that gains less counts as idle."""
MAX_IDLE_SWEEPS = 20
"""Terms on their way to infinity never settle, but soon cease to matter to the objective."""
ANDERSON_DEPTH = 6
"""Past sweeps in an extrapolation. Older ones are nearly collinear with these, and add nothing."""


def pose(
    cells: Cells, divergence: str | Divergence, scheme: int, shrinkage: float | Shrinkage
) -> Problem:
    """Check the options against the data, and take the data's measure."""
    divergence, summary = get_divergence(divergence), cells.summary()
    if summary.n_cells == 0:
        raise ReccoError("Every cell is missing or has weight 0, so there is nothing to fit.")
    divergence.check(summary.smallest, summary.largest)
    information = max(cells.information(divergence, summary.centre(divergence)), 0.0)
    if not isinstance(shrinkage, Shrinkage):
        shrinkage = check_number("shrinkage", shrinkage)
        shrinkage = Shrinkage((shrinkage,) * len(cells.shape), shrinkage)
    return Problem(divergence, get_scheme(scheme), shrinkage, summary, information)


def minimum_bregman_information(
    cells: Cells,
    labels: Sequence[Ints],
    divergence: str | Divergence = "squared",
    scheme: int = 3,
    shrinkage: float | Shrinkage = 0.0,
) -> Model:
    """The array of least Bregman information among those that keep the scheme's weighted means.

    It is also the closest to the data of all that are a sum of the scheme's tables along the link,
    which is how it is found. The closed forms in the literature are its special case for weights
    that are a row factor times a column factor; under a mask they keep none of the means.

    >>> from recco.bregman.data.matrices import dense_cells
    >>> cells = dense_cells(np.array([[1.0, 2.0], [3.0, np.nan]]))
    >>> minimum_bregman_information(cells, np.zeros((2, 2), int)).reconstruct().round(6)
    array([[1., 2.],
           [3., 4.]])
    """
    problem = pose(cells, divergence, scheme, shrinkage)
    sizes = [int(own.max()) + 1 for own in labels]
    return solve(cells, Model.neutral(problem, sizes, labels))[0]


def solve(
    cells: Cells, model: Model, precision: float = PRECISION, max_sweeps: int = MAX_SWEEPS
) -> tuple[Model, float]:
    """Sweep, with the labels held still, until the tables settle.

    Where cells are few the tables trade small amounts for thousands of sweeps, so each sweep starts
    from Anderson acceleration of the last few, and is kept if that did no harm.
    """
    problem = model.problem
    history: deque[tuple[Floats, Floats]] = deque(maxlen=ANDERSON_DEPTH)
    start, objective, n_idle = model, np.inf, 0
    for _ in range(max_sweeps):
        swept, reached = sweep(cells, start)
        if start is not model and not reached <= objective + problem.rounding:
            start, n_idle = model, n_idle + 1
            history.clear()
            continue
        n_idle = n_idle + 1 if objective - reached <= IDLE_GAIN * problem.information else 0
        model, objective, terms = swept, reached, _flatten(swept)
        movement = terms - _flatten(start)
        if np.abs(movement).max() <= precision * problem.unit or n_idle >= MAX_IDLE_SWEEPS:
            break
        history.append((terms, movement))
        start = _unflatten(model, _extrapolate(history)) if len(history) > 1 else model
    return model, objective


def _extrapolate(history: deque[tuple[Floats, Floats]]) -> Floats:
    """The mix of past results whose movements most nearly cancel."""
    terms, movements = (np.diff(rows, axis=0) for rows in zip(*history, strict=True))
    last_terms, last_movement = history[-1]
    mix = np.linalg.lstsq(movements @ movements.T, movements @ last_movement, rcond=1e-10)[0]
    return last_terms - mix @ terms


def _flatten(model: Model) -> Floats:
    tables = [table for own in model.axes for table in (own.effects, own.details)]
    return np.concatenate([table.ravel() for table in (model.blocks, *tables)])


def _unflatten(model: Model, terms: Floats) -> Model:
    def next_like(table: Floats) -> Floats:
        nonlocal terms
        taken, terms = terms[: table.size], terms[table.size :]
        return taken.reshape(table.shape)

    blocks = next_like(model.blocks)
    axes = (Axis(own.labels, next_like(own.effects), next_like(own.details)) for own in model.axes)
    return Model(model.problem, blocks, tuple(axes))
