"""Bregman co-clustering (Banerjee, Dhillon, Ghosh, Merugu and Modha): the one alternating fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from recco.bregman.data.cells import Cells
from recco.bregman.divergences import Divergence
from recco.bregman.init import starting_labels
from recco.bregman.mbi import PRECISION, pose, solve
from recco.bregman.model import Axis, Model
from recco.bregman.moves import merge_and_split, reseed
from recco.bregman.objective import Shrinkage
from recco.bregman.steps import refit_axis, sweep
from recco.compute.arrays import Ints
from recco.compute.threads import parallel_map, single_threaded_blas, thread_count
from recco.errors import ReccoError, check_count, check_number
from recco.progress import Advance, ignore

MAX_TABLE = 2**27
"""The most entries in a table of indices by groups. A fit holds a few of them, at 1 GB each."""
NEWTON_WARM_UP = 3
"""Sweeps before the first relabelling. Newton steps from a flat start need more than one."""
PLACING_SWEEPS = 8
"""For a new row whose terms have no closed form. They are few, and settle within this many."""


class Fit(NamedTuple):
    model: Model
    objectives: list[float]
    """One for each iteration. The last includes the final solve."""


def fit_coclustering(
    cells: Cells,
    sizes: Sequence[int],
    *,
    divergence: str | Divergence = "squared",
    scheme: int = 3,
    shrinkage: float | Shrinkage = 0.0,
    n_init: int = 1,
    n_moves: int = 0,
    max_iter: int = 50,
    tol: float = 1e-6,
    rng: np.random.Generator,
    start: Sequence[Ints | None] | None = None,
    fixed: Collection[int] = (),
    precision: float = PRECISION,
    parallel_starts: bool = False,
    advance: Advance = ignore,
) -> Fit:
    """Find `sizes` clusters along each axis that minimise sum w d(z, x) + penalty.

    One number as `shrinkage` serves for every kind of term.
    `start` gives starting labels for some axes, and those in `fixed` keep theirs. The best of
    `n_init` runs is challenged by `n_moves` more for each axis, which start from `merge_and_split`.
    A run ends when an iteration gains less than `tol` times the objective. `advance` is called
    after each iteration.

    Threads share out each pass over the cells. With `parallel_starts` each takes a whole run, and
    so is never put to sleep between short passes, at the price of a set of tables for each.
    """
    sizes = _check_sizes(cells, sizes)
    n_init, max_iter = check_count("n_init", n_init), check_count("max_iter", max_iter)
    tol = check_number("tol", tol)
    problem = pose(cells, divergence, scheme, shrinkage)
    given = _check_start(cells, sizes, start)
    if math.prod(sizes) == 1:  # there are no labels to find
        given = {axis: np.zeros(length, np.int32) for axis, length in enumerate(cells.shape)}
    free = [axis for axis, size in enumerate(sizes) if size > 1 and axis not in fixed]

    def run(labels: Sequence[Ints]) -> Fit:
        return alternate(cells, Model.neutral(problem, sizes, labels), free, max_iter, tol, advance)

    with single_threaded_blas():
        if len(given) == len(sizes):
            best = run(list(given.values()))
        else:
            drawn = islice(starting_labels(cells, problem, sizes, rng), n_init)
            starts = ([given.get(n, own) for n, own in enumerate(labels)] for labels in drawn)
            runs = _in_batches(run, starts, thread_count() if parallel_starts else 1)
            best = min(runs, key=lambda fit: fit.objectives[-1])
        for number, axis in product(range(n_moves), free):
            rival = run(merge_and_split(cells, best.model, axis, number, rng))
            if rival.objectives[-1] < best.objectives[-1] - problem.rounding:
                best = rival
        model, objective = solve(cells, best.model, precision)
    return Fit(model, [*best.objectives[:-1], objective])


def alternate(
    cells: Cells, model: Model, free: Collection[int], max_iter: int, tol: float, advance: Advance
) -> Fit:
    """One run from the labels of `model`: relabel each free axis in turn, and refit the tables."""
    model, objective = solve(
        cells, model, max_sweeps=1 if model.problem.is_compiled else NEWTON_WARM_UP
    )
    objectives = []
    for _ in range(max_iter):
        before = objective
        model, objective = sweep(cells, model, free)
        for axis in free:
            model, objective = reseed(cells, model, axis, objective)
        objectives.append(objective)
        advance()
        if tol > 0 and before - objective <= tol * objective + model.problem.rounding:
            break
    return Fit(model, objectives)


def place(cells: Cells, model: Model, axis: int) -> Model:
    """Fit new rows (or columns) to a model, holding all else still.

    `cells` holds just the new ones along `axis`, and so does the model that is returned.
    """
    problem = model.problem
    summary = cells.summary()
    if summary.n_cells:
        problem.divergence.check(summary.smallest, summary.largest)
    length, own = cells.shape[axis], model.axes[axis]
    commonest = np.bincount(own.labels[own.labels >= 0], minlength=1).argmax()
    labels = np.full(length, commonest, np.int32)
    model = model.with_axis(
        axis, Axis(labels, np.zeros(length), np.zeros((length, own.details.shape[1])))
    )
    is_exact = not problem.scheme.has_details and problem.pools
    with np.errstate(all="ignore"):
        for _ in range(1 if is_exact else PLACING_SWEEPS):
            model = model.with_axis(axis, refit_axis(cells, model, axis, relabel=True).own)
    return model


def _in_batches(
    run: Callable[[list[Ints]], Fit], starts: Iterator[list[Ints]], size: int
) -> Iterator[Fit]:
    """Run `size` starts side by side. One that is left alone in its batch has all the threads."""
    while batch := list(islice(starts, size)):
        yield from parallel_map(run, batch)


def _check_sizes(cells: Cells, sizes: Sequence[int]) -> list[int]:
    sizes = [
        check_count(f"The number of clusters along axis {axis}", size, 1, length)
        for axis, (size, length) in enumerate(zip(sizes, cells.shape, strict=True))
    ]
    for size, length in zip(sizes, cells.local_shape, strict=True):
        if (n_entries := length * math.prod(sizes) // size) > MAX_TABLE:
            raise ReccoError(
                f"{' x '.join(map(str, sizes))} clusters of this data need tables of {n_entries:,} "
                f"entries, and the limit is {MAX_TABLE:,}. Ask for fewer clusters."
            )
    return sizes


def _check_start(
    cells: Cells, sizes: Sequence[int], start: Sequence[Ints | None] | None
) -> dict[int, Ints]:
    given = {axis: np.asarray(own) for axis, own in enumerate(start or ()) if own is not None}
    for axis, labels in given.items():
        fits = labels.shape == (cells.shape[axis],) and labels.dtype.kind in "iu"
        if not (fits and labels.min() >= 0 and labels.max() < sizes[axis]):
            raise ReccoError(
                f"The starting labels of axis {axis} must be {cells.shape[axis]:,} whole numbers "
                f"from 0 to {sizes[axis] - 1}."
            )
    return given
