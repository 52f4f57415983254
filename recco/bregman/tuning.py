"""Choose the sizes and the shrinkage from the training cells alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np

from recco.bregman.data.matrices import TripleCells
from recco.bregman.divergences import Divergence, IDivergence, Squared
from recco.bregman.fit import MAX_TABLE, fit_coclustering
from recco.compute.arrays import Floats, Ints
from recco.compute.bias import fit_offsets
from recco.compute.threads import Result, parallel_map, together
from recco.compute.triples import Triples
from recco.progress import task

SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
SEARCH_CELLS = 2_000_000
"""A larger log is searched on a sample of its rows. Without kernels, a twentieth of this."""
ESTIMATE_CELLS = 30_000
N_PARTS = 10
WANTED_HELD_OUT = 30_000
"""Small logs hold out several tenths in turn, up to MAX_FOLDS, to score about this many cells."""
MAX_FOLDS = 5
MAX_MOVES = 4
LEAST_GAIN = 5e-4
"""As a share of the error. Clusters that stay empty can win a sure but trifling gain."""
MAX_ESTIMATE = 10
"""In cells of average weight. Faint effects must not flatten the blocks along with them."""


class Settings(NamedTuple):
    n_row_clusters: int
    n_column_clusters: int
    shrinkage: float


class Wishes(NamedTuple):
    """`Settings`, with None for those that are to be chosen."""

    n_row_clusters: int | None
    n_column_clusters: int | None
    shrinkage: float | None


class Rows(Protocol):
    """Triples, here or on other machines, some rows of which can be handed to a function."""

    @property
    def counts(self) -> Ints: ...

    @property
    def local_shape(self) -> tuple[int, ...]: ...

    def on_rows(self, rows: Ints, function: Callable[[Triples], Result]) -> Result: ...


def choose_settings(
    cells: Rows, wishes: Wishes, divergence: Divergence, scheme: int, rng: np.random.Generator
) -> Settings:
    """Search on held-out cells if a size is open. Shrinkage alone is just estimated, at once."""
    n_row_clusters, n_column_clusters, shrinkage = wishes
    if n_row_clusters and n_column_clusters:
        if shrinkage is None:
            rows = sample_rows(cells.counts, ESTIMATE_CELLS, rng)
            shrinkage = cells.on_rows(rows, estimate_shrinkage)
        return Settings(n_row_clusters, n_column_clusters, shrinkage)
    is_quick = type(divergence) in (Squared, IDivergence) or scheme <= 2
    rows = sample_rows(cells.counts, SEARCH_CELLS if is_quick else SEARCH_CELLS // 20, rng)
    seed = int(rng.integers(2**63))
    # The fit on all rows must have room for a sum by each row and column cluster, and the reverse.
    limits = [max(MAX_TABLE // 4 // length, 1) for length in cells.local_shape[::-1]]
    return cells.on_rows(rows, partial(_search, wishes, limits, divergence, scheme, seed))


def estimate_shrinkage(cells: Triples) -> float:
    """The variance of the noise over that of the row and column effects."""
    offsets = fit_offsets(cells, max_sweeps=6)
    estimate = math.sqrt(offsets.row_shrinkage * offsets.column_shrinkage)
    return min(estimate, MAX_ESTIMATE * float(cells.measure.mean()))


class HeldOut:
    """The squared errors of settings on cells that their fits did not see."""

    def __init__(self, cells: Triples, divergence: Divergence, scheme: int, seed: int) -> None:
        parts = np.random.default_rng(seed).permutation(len(cells)) % N_PARTS
        n_folds = min(math.ceil(WANTED_HELD_OUT * N_PARTS / len(cells)), MAX_FOLDS, len(cells))
        self.folds = [
            (TripleCells(cells.select(parts != fold)), cells.select(parts == fold))
            for fold in range(n_folds)
        ]
        self.weights = np.concatenate([held.measure for _, held in self.folds])
        self.divergence, self.scheme, self.seed = divergence, scheme, seed
        self.errors: dict[Settings, Floats] = {}

    def best(self, incumbent: Settings, challengers: Iterable[Settings]) -> Settings:
        """A challenger wins only by more than the standard error of the paired difference."""
        field = list(dict.fromkeys([incumbent, *challengers]))
        new = sorted(set(field) - self.errors.keys(), reverse=True)  # the slowest fits go first
        errors = iter(parallel_map(self._errors, list(product(new, self.folds))))
        for settings in new:
            self.errors[settings] = np.concatenate([next(errors) for _ in self.folds])

        def margin(settings: Settings) -> float:
            gains = self.weights * (self.errors[incumbent] - self.errors[settings])
            trifle = LEAST_GAIN * (self.weights * self.errors[incumbent]).mean()
            return float(gains.mean() - gains.std() / math.sqrt(len(gains)) - trifle)

        winner = max(field, key=margin)
        return winner if margin(winner) > 0 else incumbent

    def _errors(self, job: tuple[Settings, tuple[TripleCells, Triples]]) -> Floats:
        (*sizes, shrinkage), (kept, held) = job
        model, _ = fit_coclustering(
            kept,
            sizes,
            divergence=self.divergence,
            scheme=self.scheme,
            shrinkage=shrinkage,
            max_iter=15,
            tol=1e-3,
            precision=1e-2,
            rng=np.random.default_rng(self.seed),
        )
        bounds = model.problem.summary.smallest, model.problem.summary.largest
        return (model.predict(held.rows, held.columns).clip(*bounds) - held.values) ** 2


def _search(
    wishes: Wishes,
    limits: list[int],
    divergence: Divergence,
    scheme: int,
    seed: int,
    cells: Triples,
) -> Settings:
    """Grow both sizes together until that stops helping; then vary one setting at a time."""
    ladders = [
        [min(wish, length)] if wish else [size for size in SIZES if size <= min(length, limit)]
        for wish, length, limit in zip(wishes[:2], cells.shape, limits, strict=True)
    ]
    held_out, shrinkage = together(
        lambda: HeldOut(cells, divergence, scheme, seed),
        lambda: estimate_shrinkage(cells) if wishes.shrinkage is None else wishes.shrinkage,
    )
    best = Settings(ladders[0][0], ladders[1][0], shrinkage)
    if len(cells) < 2:
        return best

    def on_rung(rung: int) -> Settings:
        rows, columns = (ladder[min(rung, len(ladder) - 1)] for ladder in ladders)
        return Settings(rows, columns, shrinkage)

    def neighbours() -> Iterable[Settings]:
        for name, ladder in zip(Settings._fields, ladders, strict=False):
            rung = ladder.index(getattr(best, name))
            for size in ladder[max(rung - 1, 0) : rung + 2]:
                yield best._replace(**{name: size})
        if wishes.shrinkage is None:
            yield from (best._replace(shrinkage=best.shrinkage * ratio) for ratio in (0.5, 2))

    with task("Choosing the clusters") as advance:
        for rung in range(1, len(SIZES), 2):
            best, before = held_out.best(best, [on_rung(rung), on_rung(rung + 1)]), best
            advance()
            if best == before and rung > 1:
                break
        for _ in range(MAX_MOVES):
            best, before = held_out.best(best, neighbours()), best
            advance()
            if best == before:
                break
    return best._replace(n_row_clusters=wishes.n_row_clusters or best.n_row_clusters)


def sample_rows(counts: Ints, n_cells: int, rng: np.random.Generator) -> Ints:
    """Random rows, in rising order, that hold about `n_cells` cells."""
    rows = rng.permutation(len(counts))
    return np.sort(rows[: np.searchsorted(np.cumsum(counts[rows]), n_cells) + 1])
