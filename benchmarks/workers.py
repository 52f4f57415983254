"""`layered` on a Dask scheduler and one-thread workers, started as separate programs on loopback.

Parts can be run singly, and on a smaller log: `python -m benchmarks.workers --help`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import distributed
import numpy as np

import recco
from benchmarks.timing import Measure, peak_bytes, print_table
from recco.datasets import Simulation, simulate
from recco.distributed.spmd import Traffic, counting_traffic
from recco.interop import dask
from recco.layered.settings import ChainSettings
from recco.layered.workspace import N_CLUSTERS
from recco.progress import Advance, listening

N_RATINGS, RATINGS_PER_USER = 50_000_000, 10
LIMIT = 0.8
"""Each worker's memory limit, as a share of the peak of one process."""
MOST_RMSE_GAP = 0.003
N_SEEDS = 4
N_PAIRS = 200_000
WARM_UP_RATINGS = 30_000
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


@contextmanager
def cluster(n_workers: int, memory_limit: int = 0, nanny: bool = True) -> Iterator[str]:
    """Yields the scheduler's address. All other settings are Dask's defaults."""
    with TemporaryDirectory() as folder, ExitStack() as stack:
        file = Path(folder) / "scheduler.json"

        def start(*arguments: str) -> None:
            command = [sys.executable, "-m", "dask", *arguments, f"--scheduler-file={file}"]
            quiet = os.environ | {"DASK_LOGGING__DISTRIBUTED": "error"}
            process = subprocess.Popen([*command, *LOOPBACK], env=quiet)
            stack.callback(stack.enter_context(process).terminate)

        start("scheduler", "--port=0")
        for _ in range(n_workers):
            limits = "--nthreads=1", f"--memory-limit={memory_limit}"
            start("worker", *limits, f"--local-directory={folder}", f"--{'no-' * (not nanny)}nanny")
        with distributed.Client(scheduler_file=str(file), set_as_default=False) as client:
            client.wait_for_workers(n_workers, timeout=120)
        yield json.loads(file.read_text())["address"]


@contextmanager
def after_each_sweep(action: Callable[[int, int], None]) -> Iterator[None]:
    """Call `action(sweeps done, sweeps in all)` during the enclosed fit."""

    @contextmanager
    def listener(description: str, total: int | None) -> Iterator[Advance]:
        steps = iter(range(1, sys.maxsize))
        is_sampling = description == "Sampling"
        yield lambda: action(next(steps), total or 0) if is_sampling else None

    with listening(listener):
        yield


def accuracy(data: Path, effort: float = 1.0) -> list[Measure]:
    """On ml-1m: the split of bare ratings, and the log with times and attributes."""
    train, test = (data / "splits" / f"ml-1m.{part}.csv.gz" for part in ("train", "test"))
    log = data / "logs" / "ml-1m"
    tables = {side: log / f"{side}.csv.gz" for side in ("users", "items")}

    def rmse(model: recco.LayeredPredictor, path: Path) -> float:
        ratings = recco.read_ratings(path)
        return float(np.sqrt(np.mean((model.predict(ratings) - ratings.values) ** 2)))

    def on_workers(seed: int) -> float:
        return rmse(dask.fit(recco.LayeredPredictor(effort, random_state=seed), train), test)

    alone = rmse(recco.LayeredPredictor(effort).fit(recco.read_ratings(train)), test)
    described = recco.read_ratings(log / "train.csv.gz").with_attributes(**tables)
    log_alone = rmse(recco.LayeredPredictor(effort).fit(described), log / "test.csv.gz")
    with cluster(2, nanny=False) as address, dask.connect(address):
        errors = [on_workers(seed) for seed in range(N_SEEDS)]
        model = dask.fit(recco.LayeredPredictor(effort), log / "train.csv.gz", **tables)
        log_error = rmse(model, log / "test.csv.gz")

        victims = list(distributed.get_client().run(os.getpid).values())[:1]

        def kill_midway(done: int, total: int) -> None:
            if victims and done >= total // 2:
                os.kill(victims.pop(), 9)

        with after_each_sweep(kill_midway), counting_traffic() as runs:
            killed = on_workers(0)
    by_seed = float(np.mean(np.abs(np.subtract(errors[1:], errors[0]))))
    return [
        Measure("ml-1m: RMSE on one machine", alone),
        Measure("on two workers", errors[0], "", alone - MOST_RMSE_GAP, alone + MOST_RMSE_GAP),
        Measure(f"mean change with {N_SEEDS - 1} other seeds", by_seed),
        Measure("workers killed midway", sum(run.n_losses for run in runs), at_least=1),
        Measure("change from that", abs(killed - errors[0]), at_most=by_seed),
        Measure("its log, with times and attributes: RMSE on one machine", log_alone),
        Measure(
            "on two workers", log_error, "", log_alone - MOST_RMSE_GAP, log_alone + MOST_RMSE_GAP
        ),
    ]


@dataclass
class Fit:
    """What one process saw of reading and fitting a simulated log."""

    seconds: float = 0
    rmse: float = 0
    """Against the true means, for pairs of the users' and the items' ratings drawn apart."""
    peak_before: int = 0
    peak_sampling: int = 0
    peak: int = 0
    worker_peaks: list[int] = field(default_factory=list)
    sweep_ends: list[float] = field(default_factory=list)
    n_nodes: int = 0
    """Of the items' drift."""
    traffic: list[Traffic] = field(default_factory=list)


@dataclass(frozen=True)
class Study:
    """Fits of one simulated log, with times. Each is made once, whichever parts report it."""

    folder: Path
    n_ratings: int = N_RATINGS
    effort: float = 1.0
    limit: float = LIMIT

    def memory(self) -> list[Measure]:
        alone, shared = self._alone, self._limited
        most = alone.peak / 1e9
        return [
            Measure(f"{self._label}: peak of one process", most, "GB"),
            Measure("its read and fit, on all threads", alone.seconds, "s"),
            Measure("its RMSE against the truth", alone.rmse),
            Measure("memory limit of each of two workers", self.limit * most, "GB", at_most=most),
            Measure("the higher of their peaks", max(shared.worker_peaks) / 1e9, "GB"),
            Measure("workers lost", sum(run.n_losses for run in shared.traffic), at_most=0),
            Measure("their read and fit", shared.seconds, "s"),
            Measure("their RMSE against the truth", shared.rmse),
            Measure("the client's peak before reading", shared.peak_before / 1e9, "GB"),
            Measure("by the last sweep", shared.peak_sampling / 1e9, "GB"),
            Measure("with the model gathered", shared.peak / 1e9, "GB"),
            *self._bytes(shared),
        ]

    def speed(self) -> list[Measure]:
        # Memory limits can only slow the two workers, so their fit need not be made again.
        two = self.__dict__.get("_limited") or self._on_workers(2)
        one = self._on_workers(1)
        sweeps = [float(np.mean(np.diff(fit.sweep_ends))) for fit in (one, two)]
        return [
            Measure(f"{self._label}: read and fit on one worker", one.seconds, "s"),
            Measure("on two", two.seconds, "s"),
            Measure("two workers over one", one.seconds / two.seconds, "x", at_least=1.5),
            Measure("in the sweeps alone", sweeps[0] / sweeps[1], "x"),
        ]

    def traffic(self) -> list[Measure]:
        return self._bytes(self._on_workers(2))

    def _bytes(self, fit: Fit) -> list[Measure]:
        """Two shards have one link, so all that is sent passes the first."""
        sampling = fit.traffic[0]
        by_sweep = np.diff(sampling.steps)
        ratings = recco.read_ratings(simulated_file(self.folder, self.n_ratings))
        settings = ChainSettings.choose(ratings.triples, self.effort)
        plain = replace(settings, n_coclusterings=0)
        formula = partial(bytes_in_a_sweep, ratings.n_items, fit.n_nodes)
        return [
            Measure("items", ratings.n_items),
            Measure("nodes of their drift", fit.n_nodes),
            Measure("rank", settings.rank),
            Measure("sweeps", len(sampling.steps)),
            Measure("messages in a sweep, mean", by_sweep.mean() / 1e6, "MB"),
            Measure("by the formula", formula(plain) / 1e6, "MB"),
            Measure("or, if the pilot kept co-cluster terms", formula(settings) / 1e6, "MB"),
            Measure(
                "messages outside the sweeps",
                (sum(run.messages for run in fit.traffic) - by_sweep.sum()) / 1e6,
                "MB",
            ),
            Measure("checkpoints sent, in all", sampling.checkpoints / 1e6, "MB"),
        ]

    @property
    def _label(self) -> str:
        return f"{self.n_ratings:,} ratings by {self.n_ratings // RATINGS_PER_USER:,} users"

    @cached_property
    def _alone(self) -> Fit:
        return self._in_new_process(None)

    @cached_property
    def _limited(self) -> Fit:
        return self._on_workers(2, round(self.limit * self._alone.peak))

    def _on_workers(self, n_workers: int, memory_limit: int = 0) -> Fit:
        with cluster(n_workers, memory_limit) as address:
            return self._in_new_process(address)

    def _in_new_process(self, address: str | None) -> Fit:
        """So that the peak is the fit's own."""
        paths = [simulated_file(self.folder, n) for n in (WARM_UP_RATINGS, self.n_ratings)]
        job = partial(read_and_fit, *paths, self.n_ratings, self.effort, address)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            return process.submit(job).result()


def bytes_in_a_sweep(n_items: int, n_nodes: int, settings: ChainSettings) -> float:
    """Up and down one link of the tree: the formula of docs/scale.md."""
    n_terms = settings.rank + 2 + N_CLUSTERS * settings.n_coclusterings
    sums, draws = 4 * (n_terms * (n_terms + 1) // 2 + 1), 8 * (settings.rank + 2)
    levels = 20 * n_nodes + 16 * n_items
    return n_items * (sums + draws + settings.n_coclusterings) + levels / settings.context_period


@cache
def simulation(n_ratings: int) -> Simulation:
    return simulate(n_ratings, n_users=n_ratings // RATINGS_PER_USER, sounds_awful=0)


def simulated_file(folder: Path, n_ratings: int) -> Path:
    path = folder / f"simulated-{n_ratings}.parquet"
    if not path.exists():
        simulation(n_ratings).to_parquet(path)
    return path


def read_and_fit(
    warm_up: Path, path: Path, n_ratings: int, effort: float, address: str | None
) -> Fit:
    def fit(path: Path, effort: float) -> Any:
        model = recco.LayeredPredictor(effort)
        return dask.fit(model, path) if address else model.fit(recco.read_ratings(path))

    def note_sweep(done: int, total: int) -> None:
        found.peak_sampling = peak_bytes()
        found.sweep_ends.append(time.perf_counter())

    found = Fit()
    with ExitStack() as stack:
        if address:
            stack.enter_context(dask.connect(address))
        fit(warm_up, 0.02)  # imports, and compiles or loads the kernels
        found.peak_before, start = peak_bytes(), time.perf_counter()
        with after_each_sweep(note_sweep), counting_traffic() as found.traffic:
            model = fit(path, effort)
        found.seconds, found.peak = time.perf_counter() - start, peak_bytes()
        if address:
            found.worker_peaks = list(distributed.get_client().run(peak_bytes).values())
    found.n_nodes = len(model.parameters_.items.drift.ticks)
    truth, rng = simulation(n_ratings), np.random.default_rng(0)
    first_chunk = next(truth.chunks())
    users = 1 + rng.choice(len(truth.counts), N_PAIRS, p=truth.counts / n_ratings)
    items = rng.choice(first_chunk["item"].to_numpy(), N_PAIRS)
    errors = model.predict(np.column_stack([users, items])) - truth.expected(users, items)
    found.rmse = float(np.sqrt(np.mean(errors**2)))
    return found


def run(data: Path) -> list[Measure]:
    with TemporaryDirectory() as folder:
        study = Study(Path(folder))
        return [*accuracy(data), *study.memory(), *study.speed()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["accuracy", "memory", "speed", "traffic"])
    parser.add_argument("--data", type=Path, default=os.environ.get("RECCO_DATA", "datasets"))
    parser.add_argument("--ratings", type=float, default=N_RATINGS, help="in the simulated log")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--limit", type=float, default=LIMIT, help="a share of one process's peak")
    parser.add_argument("--folder", type=Path, help="keeps the simulated logs for the next run")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", recco.ReccoWarning)  # every test file has a few unknown ids
    with TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        study = Study(folder, int(arguments.ratings), arguments.effort, arguments.limit)
        parts = {
            "accuracy": partial(accuracy, arguments.data, arguments.effort),
            "memory": study.memory,
            "speed": study.speed,
            "traffic": study.traffic,
        }
        for name in arguments.parts:
            print_table(name, parts[name]())


if __name__ == "__main__":
    main()
