"""Choose the numbers of clusters and the shrinkage from the training cells alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, product
from typing import Any, NamedTuple, Protocol

import numpy as np

from recco.bregman.data.matrices import TripleCells
from recco.bregman.divergences import Divergence
from recco.bregman.fit import MAX_TABLE, fit_coclustering
from recco.bregman.objective import Shrinkage, pools
from recco.bregman.schemes import get_scheme
from recco.compute.arrays import Floats, Ints
from recco.compute.bias import fit_offsets
from recco.compute.threads import Result, parallel_map, single_threaded_blas, together
from recco.compute.triples import Triples
from recco.progress import task

SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
"""Each is about 1.4 times the last: closer ones differ by less than a held-out tenth can tell."""
SEARCH_CELLS = 2_000_000
"""A larger log is searched on a sample of its rows, so that the search takes seconds at most."""
SLOW_SEARCH_CELLS = 100_000
"""The same for divergences without kernels, whose fits are some twenty times as slow."""
ESTIMATE_CELLS = 30_000
"""Enough to tell a ratio of variances to about a tenth, and far less work than one small fit."""
MAX_CHOSEN_TABLE = MAX_TABLE // 4
"""Sizes that nobody asked for keep well inside the limit on memory."""
N_PARTS = 10
WANTED_HELD_OUT = 30_000
"""Small logs hold out several tenths in turn, up to MAX_FOLDS, to score about this many cells."""
MAX_FOLDS = 5
MAX_MOVES = 4
"""Rounds of varying one hyperparameter. Few searches use them all; this bounds the rest."""
LEAST_GAIN = 5e-4
"""As a share of the error. Clusters that stay empty can win a sure but trifling gain."""
MAX_BLOCK_ESTIMATE = 10
"""In cells of average weight. Faint effects must not flatten the blocks along with them."""
SHRINKAGE_STEP = 4
"""A block has so many cells that a smaller change of its shrinkage is lost in the noise."""
TRIAL_OPTIONS: dict[str, Any] = {"max_iter": 15, "tol": 1e-3, "precision": 1e-2}
"""Trials are only compared with each other, so they can stop ten times as early as a fit."""


class Hyperparameters(NamedTuple):
    n_row_clusters: int
    n_column_clusters: int
    shrinkage: Shrinkage


class Given(NamedTuple):
    """What the caller has fixed. None is to be chosen."""

    n_row_clusters: int | None = None
    n_column_clusters: int | None = None
    row_shrinkage: float | None = None
    column_shrinkage: float | None = None
    block_shrinkage: float | None = None

    @property
    def sizes(self) -> tuple[int | None, int | None]:
        return self.n_row_clusters, self.n_column_clusters

    @property
    def shrinkages(self) -> tuple[float | None, float | None, float | None]:
        return self.row_shrinkage, self.column_shrinkage, self.block_shrinkage


class Rows(Protocol):
    """Triples, here or on other machines, some rows of which can be handed to a function."""

    @property
    def counts(self) -> Ints: ...

    @property
    def local_shape(self) -> tuple[int, ...]: ...

    def on_rows(self, rows: Ints, function: Callable[[Triples], Result]) -> Result: ...


def choose_hyperparameters(
    cells: Rows, given: Given, divergence: Divergence, scheme: int, rng: np.random.Generator
) -> Hyperparameters:
    """Search on held-out cells if a size is open. Shrinkage alone is just estimated, at once."""
    if given.n_row_clusters and given.n_column_clusters:
        sizes = given.n_row_clusters, given.n_column_clusters
        if (shrinkage := _given_shrinkage(given)) is None:
            # Without clusters the estimate is the whole model, so it gets the larger sample.
            n_cells = SEARCH_CELLS if sizes == (1, 1) else ESTIMATE_CELLS
            rows = sample_rows(cells.counts, n_cells, rng)
            shrinkage = cells.on_rows(rows, partial(estimate_shrinkage, given))
        return Hyperparameters(*sizes, shrinkage)
    is_quick = pools(divergence, get_scheme(scheme))
    rows = sample_rows(cells.counts, SEARCH_CELLS if is_quick else SLOW_SEARCH_CELLS, rng)
    seed = int(rng.integers(2**63))
    # The fit on all rows must have room for a sum by each row and column cluster, and the reverse.
    limits = [max(MAX_CHOSEN_TABLE // length, 1) for length in cells.local_shape[::-1]]
    return cells.on_rows(rows, partial(_search, given, limits, divergence, scheme, seed))


def estimate_shrinkage(given: Given, cells: Triples) -> Shrinkage:
    """Fill in what is not given by empirical Bayes, as the bias model does.

    Each side gets the variance of the noise over that of its effects, and the blocks get the
    geometric mean of the two.
    """
    offsets = fit_offsets(cells)
    rows, columns = offsets.row_shrinkage, offsets.column_shrinkage
    blocks = min(math.sqrt(rows * columns), MAX_BLOCK_ESTIMATE * float(cells.measure.mean()))
    rows, columns, blocks = (
        estimate if fixed is None else fixed
        for fixed, estimate in zip(given.shrinkages, (rows, columns, blocks), strict=True)
    )
    return Shrinkage((rows, columns), blocks)


def _given_shrinkage(given: Given) -> Shrinkage | None:
    rows, columns, blocks = given.shrinkages
    if rows is None or columns is None or blocks is None:
        return None
    return Shrinkage((rows, columns), blocks)


class CrossValidation:
    """The squared errors of hyperparameters on cells that their fits did not see."""

    def __init__(self, cells: Triples, divergence: Divergence, scheme: int, seed: int) -> None:
        parts = np.random.default_rng(seed).permutation(len(cells)) % N_PARTS
        n_folds = min(math.ceil(WANTED_HELD_OUT * N_PARTS / len(cells)), MAX_FOLDS, len(cells))
        self.folds = [
            (TripleCells(cells.select(parts != fold)), cells.select(parts == fold))
            for fold in range(n_folds)
        ]
        self.weights = np.concatenate([held.measure for _, held in self.folds])
        self.divergence, self.scheme, self.seed = divergence, scheme, seed
        self.errors: dict[Hyperparameters, Floats] = {}

    def best(
        self, incumbent: Hyperparameters, challengers: Iterable[Hyperparameters]
    ) -> Hyperparameters:
        """A challenger wins only by more than the standard error of the paired difference."""
        field = list(dict.fromkeys([incumbent, *challengers]))
        new = sorted(set(field) - self.errors.keys(), reverse=True)  # the slowest fits go first
        errors = iter(parallel_map(self._errors, list(product(new, self.folds))))
        for trial in new:
            self.errors[trial] = np.concatenate([next(errors) for _ in self.folds])

        trifle = LEAST_GAIN * (self.weights * self.errors[incumbent]).mean()

        def margin(trial: Hyperparameters) -> float:
            gains = self.weights * (self.errors[incumbent] - self.errors[trial])
            return float(gains.mean() - gains.std() / math.sqrt(len(gains)) - trifle)

        margins = {trial: margin(trial) for trial in field[1:]}
        winners = [trial for trial, found in margins.items() if found > 0]
        return max(winners, key=margins.__getitem__, default=incumbent)

    def error(self, trial: Hyperparameters) -> float:
        return float(self.weights @ self.errors[trial])

    def _errors(self, job: tuple[Hyperparameters, tuple[TripleCells, Triples]]) -> Floats:
        (*sizes, shrinkage), (kept, held) = job
        model, _ = fit_coclustering(
            kept,
            sizes,
            divergence=self.divergence,
            scheme=self.scheme,
            shrinkage=shrinkage,
            rng=np.random.default_rng(self.seed),
            **TRIAL_OPTIONS,
        )
        bounds = model.problem.summary.smallest, model.problem.summary.largest
        return (model.predict(held.rows, held.columns).clip(*bounds) - held.values) ** 2


def _search(
    given: Given, limits: list[int], divergence: Divergence, scheme: int, seed: int, cells: Triples
) -> Hyperparameters:
    """Grow both sizes together until that stops helping; then vary one thing at a time."""
    grids = [
        [min(fixed, length)] if fixed else [size for size in SIZES if size <= min(length, limit)]
        for fixed, length, limit in zip(given.sizes, cells.shape, limits, strict=True)
    ]
    validation, shrinkage = together(
        lambda: CrossValidation(cells, divergence, scheme, seed),
        lambda: _given_shrinkage(given) or estimate_shrinkage(given, cells),
    )
    best = Hyperparameters(grids[0][0], grids[1][0], shrinkage)
    if len(cells) < 2:
        return best

    def on_diagonal(step: int) -> Hyperparameters:
        rows, columns = (grid[min(step, len(grid) - 1)] for grid in grids)
        return Hyperparameters(rows, columns, shrinkage)

    def neighbours(field: str) -> list[Hyperparameters]:
        """`best`, with one field a step up or down."""
        n_rows, n_columns, (effects, blocks) = best
        if field == "n_row_clusters":
            return [best._replace(n_row_clusters=n) for n in _around(n_rows, grids[0])]
        if field == "n_column_clusters":
            return [best._replace(n_column_clusters=n) for n in _around(n_columns, grids[1])]
        has_blocks = n_rows * n_columns > 1 or get_scheme(scheme).has_details
        if given.block_shrinkage is not None or not has_blocks:
            return []
        steps = blocks / SHRINKAGE_STEP, blocks * SHRINKAGE_STEP
        return [best._replace(shrinkage=Shrinkage(effects, step)) for step in steps]

    # One limit around all the trials: their own, set and lifted side by side, would undo each
    # other. And a BLAS thread that is woken once goes on spinning, on a core that a trial needs.
    with single_threaded_blas(), task("Choosing the clusters") as advance:
        n_misses = 0
        for step in range(1, len(SIZES), 2):
            larger = [on_diagonal(step), on_diagonal(step + 1)]
            best, before = validation.best(best, larger), best
            advance()
            n_misses = n_misses + 1 if best == before else 0
            # Trials are noisy, so a gain too small to win earns one more look.
            is_worse = min(map(validation.error, larger)) > validation.error(best)
            if n_misses > 1 or (is_worse and step > 1):
                break
        fields = list(Hyperparameters._fields)
        for _ in range(MAX_MOVES):
            best, before = validation.best(best, chain(*map(neighbours, fields))), best
            advance()
            # Go on only in the direction that paid: the trials of the others are most of the cost.
            fields = [field for field in fields if getattr(best, field) != getattr(before, field)]
    return best._replace(n_row_clusters=given.n_row_clusters or best.n_row_clusters)


def _around(size: int, grid: list[int]) -> list[int]:
    step = grid.index(size)
    return grid[max(step - 1, 0) : step + 2]


def sample_rows(counts: Ints, n_cells: int, rng: np.random.Generator) -> Ints:
    """Random rows, in rising order, that hold about `n_cells` cells."""
    rows = rng.permutation(len(counts))
    return np.sort(rows[: np.searchsorted(np.cumsum(counts[rows]), n_cells) + 1])
