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
from functools import cache, partial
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

MEMORY_RATINGS, SPEED_RATINGS, RATINGS_PER_USER = 50_000_000, 10_000_000, 10
LIMIT = 0.9
"""Each worker's memory limit, as a share of the peak of one process."""
SHORT_EFFORT = 0.15
"""Of the fit that finds that peak. A full one needs at least as much."""
MOST_RMSE_GAP = 0.003
N_SEEDS = 3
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

    def with_seed(seed: int) -> float:
        return rmse(dask.fit(recco.LayeredPredictor(effort, random_state=seed), train), test)

    alone = rmse(recco.LayeredPredictor(effort).fit(recco.read_ratings(train)), test)
    described = recco.read_ratings(log / "train.csv.gz").with_attributes(**tables)
    log_alone = rmse(recco.LayeredPredictor(effort).fit(described), log / "test.csv.gz")
    with cluster(2, nanny=False) as address, dask.connect(address):
        errors = [with_seed(seed) for seed in range(N_SEEDS)]
        model = dask.fit(recco.LayeredPredictor(effort), log / "train.csv.gz", **tables)
        log_error = rmse(model, log / "test.csv.gz")

        victims = list(distributed.get_client().run(os.getpid).values())[:1]

        def kill_midway(done: int, total: int) -> None:
            if victims and done >= total // 2:
                os.kill(victims.pop(), 9)

        with after_each_sweep(kill_midway), counting_traffic() as runs:
            killed = with_seed(0)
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
    """What a client saw of reading and fitting a simulated log, which has times."""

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


def memory(
    folder: Path, n_ratings: int = MEMORY_RATINGS, effort: float = 1.0, limit: float = LIMIT
) -> list[Measure]:
    """Two workers, neither of which may take what one process needs; and the bytes they send."""
    path = simulated_file(folder, n_ratings)
    needed, settings, n_items = in_new_process(short_fit, path, effort)
    fit = on_workers(2, folder, n_ratings, effort, round(limit * needed))
    # Two shards have one link, so all that is sent passes the first.
    (traffic,) = fit.traffic
    by_sweep = np.diff(traffic.steps)
    formula = partial(bytes_in_a_sweep, n_items, fit.n_nodes)
    return [
        Measure(f"{describe(n_ratings)}: peak of one process", needed / 1e9, "GB"),
        Measure("limit of each of two workers", limit * needed / 1e9, "GB", at_most=needed / 1e9),
        Measure("the higher of their peaks", max(fit.worker_peaks) / 1e9, "GB"),
        Measure("workers lost", traffic.n_losses, at_most=0),
        Measure("read and fit", fit.seconds, "s"),
        Measure("RMSE against the truth", fit.rmse),
        Measure("the client's peak before reading", fit.peak_before / 1e9, "GB"),
        Measure("by the last sweep", fit.peak_sampling / 1e9, "GB"),
        Measure("with the model gathered", fit.peak / 1e9, "GB"),
        Measure("items", n_items),
        Measure("nodes of their drift", fit.n_nodes),
        Measure("rank", settings.rank),
        Measure("sweeps", settings.n_sweeps),
        Measure("messages in a sweep, mean", by_sweep.mean() / 1e6, "MB"),
        Measure("by the formula", formula(replace(settings, n_coclusterings=0)) / 1e6, "MB"),
        Measure("or, if the pilot kept co-cluster terms", formula(settings) / 1e6, "MB"),
        Measure("messages outside the sweeps", (traffic.messages - by_sweep.sum()) / 1e6, "MB"),
        Measure("checkpoints sent, in all", traffic.checkpoints / 1e6, "MB"),
    ]


def speed(folder: Path, n_ratings: int = SPEED_RATINGS, effort: float = 1.0) -> list[Measure]:
    one, two = (on_workers(n_workers, folder, n_ratings, effort) for n_workers in (1, 2))
    sweeps = [float(np.mean(np.diff(fit.sweep_ends))) for fit in (one, two)]
    return [
        Measure(f"{describe(n_ratings)}: read and fit on one worker", one.seconds, "s"),
        Measure("on two", two.seconds, "s"),
        Measure("two workers over one", one.seconds / two.seconds, "x", at_least=1.5),
        Measure("in the sweeps alone", sweeps[0] / sweeps[1], "x"),
        Measure("RMSE against the truth, on one worker", one.rmse),
        Measure("on two", two.rmse),
    ]


def describe(n_ratings: int) -> str:
    return f"{n_ratings:,} ratings by {n_ratings // RATINGS_PER_USER:,} users"


def on_workers(
    n_workers: int, folder: Path, n_ratings: int, effort: float, memory_limit: int = 0
) -> Fit:
    paths = [simulated_file(folder, n) for n in (WARM_UP_RATINGS, n_ratings)]
    with cluster(n_workers, memory_limit) as address:
        return in_new_process(read_and_fit, *paths, n_ratings, effort, address)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that the peak of memory is the function's own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def short_fit(path: Path, effort: float) -> tuple[int, ChainSettings, int]:
    """This process's peak; and the settings and the number of items of a fit with `effort`."""
    ratings = recco.read_ratings(path)
    recco.LayeredPredictor(min(effort, SHORT_EFFORT)).fit(ratings)
    return peak_bytes(), ChainSettings.choose(ratings.triples, effort), ratings.n_items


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


def read_and_fit(warm_up: Path, path: Path, n_ratings: int, effort: float, address: str) -> Fit:
    def note_sweep(done: int, total: int) -> None:
        found.peak_sampling = peak_bytes()
        found.sweep_ends.append(time.perf_counter())

    found = Fit()
    with dask.connect(address):
        dask.fit(recco.LayeredPredictor(0.02), warm_up)  # imports, and loads or compiles kernels
        found.peak_before, start = peak_bytes(), time.perf_counter()
        with after_each_sweep(note_sweep), counting_traffic() as found.traffic:
            model = dask.fit(recco.LayeredPredictor(effort), path)
        found.seconds, found.peak = time.perf_counter() - start, peak_bytes()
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
        return [*accuracy(data), *memory(Path(folder)), *speed(Path(folder))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["accuracy", "memory", "speed"])
    parser.add_argument("--data", type=Path, default=os.environ.get("RECCO_DATA", "datasets"))
    parser.add_argument("--ratings", type=float, help="in the simulated log, such as 2e6")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--limit", type=float, default=LIMIT, help="a share of one process's peak")
    parser.add_argument("--folder", type=Path, help="keeps the simulated logs for the next run")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", recco.ReccoWarning)  # every test file has a few unknown ids
    with TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        size = {"n_ratings": int(arguments.ratings)} if arguments.ratings else {}
        parts = {
            "accuracy": partial(accuracy, arguments.data),
            "memory": partial(memory, folder, limit=arguments.limit, **size),
            "speed": partial(speed, folder, **size),
        }
        for name in arguments.parts:
            print_table(name, parts[name](effort=arguments.effort))


if __name__ == "__main__":
    main()
