"""`bregman` beside Surprise's CoClustering, beside a bare loop, on two threads, and on shards."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import surprise

from benchmarks.timing import Measure, seconds, split, surprise_trainset
from recco import BregmanPredictor, Ratings, use_threads
from recco.bregman.data.matrices import TripleCells
from recco.bregman.data.shards import Job, ShardedCells
from recco.bregman.mbi import pose
from recco.bregman.model import Model
from recco.bregman.steps import sweep
from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import kernel
from recco.compute.threads import Result

N_CLUSTERS = 3
N_ITERATIONS = 20
N_SHARDS = 2
N_TURNS = 4


def run(data: Path) -> list[Measure]:
    train = split(data, "ml-1m")[0]
    trainset = surprise_trainset(data, "ml-1m")
    peer = surprise.CoClustering(N_CLUSTERS, N_CLUSTERS, N_ITERATIONS, random_state=0)
    small = BregmanPredictor(N_CLUSTERS, N_CLUSTERS, n_init=1, max_iter=N_ITERATIONS, tol=0)
    # The contenders take turns, so that a busy spell on the machine cannot fall on one alone.
    turns = [
        (
            seconds(lambda: peer.fit(trainset), repeats=1),
            *(_fit_seconds(small, train, n, repeats=10) for n in (1, 2)),
            *(_fit_seconds(BregmanPredictor(), train, n, repeats=2) for n in (1, 2)),
        )
        for _ in range(N_TURNS)
    ]
    theirs, small_one, small_two, one, two = np.min(turns, axis=0)
    return [
        Measure("Surprise's CoClustering, 3 x 3, 20 iterations", theirs, "s"),
        Measure("bregman, likewise, on two threads", 1000 * small_two, "ms"),
        Measure("times faster", theirs / small_two, at_least=100),
        *_passes(train),
        Measure("default bregman, which chooses its sizes, on two threads", two, "s"),
        Measure("two threads over one, default bregman", one / two, at_least=1.6),
        Measure("two threads over one, 3 x 3", small_one / small_two),
        *_traffic(train),
    ]


def _fit_seconds(model: BregmanPredictor, train: Ratings, n_threads: int, repeats: int) -> float:
    """From a fresh `Ratings`, so that sorting it and finding its scale are timed too."""
    with use_threads(n_threads):
        return seconds(lambda: model.fit(replace(train)), repeats)


def _random_model(cells: TripleCells, n_clusters: int) -> Model:
    rng = np.random.default_rng(0)
    labels = [rng.integers(n_clusters, size=length) for length in cells.shape]
    return Model.neutral(pose(cells, "squared", 3, 5), (n_clusters, n_clusters), labels)


def _passes(train: Ratings) -> list[Measure]:
    """An iteration is two passes, one for the users and one for the items, with all their steps."""
    cells = TripleCells(train.triples)
    model = _random_model(cells, N_CLUSTERS)
    arrays = *cells.arrays(slice(0, train.n_users))[:3], model.labels[1]
    with use_threads(1):
        ours = seconds(lambda: sweep(cells, model, (0, 1)), repeats=50) / 2
    bare = seconds(lambda: _bare_pass(*arrays), repeats=50)
    return [
        Measure("a pass, for each rating, on one thread", 1e9 * ours / len(train), "ns"),
        Measure("a bare loop that sums by cluster, likewise", 1e9 * bare / len(train), "ns"),
        Measure("a pass over the bare loop", ours / bare, at_most=1.5),
    ]


@kernel
def _bare_pass(starts: Ints, columns: Ints, values: Floats, labels: Ints) -> Floats:
    sums = np.zeros((len(starts) - 1, N_CLUSTERS, 2))
    for row in range(len(sums)):
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            cluster = np.uint32(labels[np.uint32(columns[cell])])  # unsigned: no wrap-around test
            sums[row, cluster, 0] += values[cell]
            sums[row, cluster, 1] += 1
    return sums


class _MeteredShards:
    """Counts the bytes that Dask would carry: each job, its result, and the combined result."""

    def __init__(self, cells: list[TripleCells]) -> None:
        self.cells, self.n_bytes = cells, 0

    def map(self, jobs: Sequence[Job], combine: Callable[[list[Any]], Result]) -> Result:
        results = [job(cells) for job, cells in zip(jobs, self.cells, strict=True)]
        combined = combine(results)
        self.n_bytes += sum(len(pickle.dumps(part)) for part in (*jobs, *results, combined))
        return combined


def _traffic(train: Ratings) -> list[Measure]:
    ranges = np.array_split(np.arange(train.n_users), N_SHARDS)
    shards = _MeteredShards([TripleCells(train.triples.take_rows(rows)) for rows in ranges])
    cells = ShardedCells(shards, [shard.counts for shard in shards.cells], train.n_items)
    sweep(cells, _random_model(TripleCells(train.triples), 10), (0, 1))
    return [Measure("bytes moved by an iteration, 10 x 10 on two shards", shards.n_bytes)]
