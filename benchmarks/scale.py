"""Time, memory and error on simulated logs of 1, 10 and 100 million ratings, read from Parquet."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import recco
from benchmarks.timing import Measure, peak_bytes
from recco.datasets import Simulation, simulate
from recco.predictors.registry import make_predictor

SIZES = (1_000_000, 10_000_000, 100_000_000)
BOUNDS = {"bregman": (55, 3.8), "layered": (918, 8.8)}
"""Seconds and gigabytes: what release 0.1.0 took for the largest log, on two AMD EPYC cores."""
N_PAIRS = 200_000


def simulation(n_ratings: int) -> Simulation:
    return simulate(n_ratings, sounds_awful=0)


def read_and_fit(model_name: str, path: Path, n_ratings: int) -> tuple[float, float, float]:
    """Seconds, peak gigabytes, and RMSE against the true means of pairs drawn by popularity."""
    start = time.perf_counter()
    ratings = recco.read_ratings(path)
    model = make_predictor(model_name).fit(ratings)
    elapsed, peak = time.perf_counter() - start, peak_bytes()
    cells = np.random.default_rng(0).integers(len(ratings), size=(2, N_PAIRS))
    users = ratings.user_ids.texts[ratings.users[cells[0]]]
    items = ratings.item_ids.texts[ratings.items[cells[1]]]
    errors = model.predict(np.column_stack([users, items])) - simulation(n_ratings).expected(
        users, items
    )
    return elapsed, peak / 1e9, float(np.sqrt(np.mean(errors**2)))


def run(data: Path) -> list[Measure]:
    measures = []
    # A process for each fit, so that each peak is its own.
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with TemporaryDirectory() as folder, fresh:
        path = Path(folder) / "log.parquet"
        for n_ratings in SIZES:
            simulation(n_ratings).to_parquet(path)
            for name, (most_seconds, most_gigabytes) in BOUNDS.items():
                if n_ratings == SIZES[0]:
                    fresh.submit(read_and_fit, name, path, n_ratings).result()  # compiles
                elapsed, peak, error = fresh.submit(read_and_fit, name, path, n_ratings).result()
                label = f"`{name}`, {n_ratings // 1_000_000} million"
                measures += [
                    Measure(f"{label}: read and fit", elapsed, "s", at_most=most_seconds),
                    Measure(f"{label}: peak memory", peak, "GB", at_most=most_gigabytes),
                    Measure(f"{label}: RMSE against the truth", error),
                ]
    return measures
