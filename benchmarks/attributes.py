"""A catalogue of a million items with 50 words each: reading it, and encoding it."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

import recco
from benchmarks.timing import Measure, peak_bytes
from recco.ratings import Encoding

N_WORDS = 50
VOCABULARY = 200_000


def run(data: Path) -> list[Measure]:
    measures = []
    for n_items in (250_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            write_catalogue(path := Path(folder, "items.csv"), n_items)
            # A fresh process, so that the peak is this table's.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, peak = pool.submit(_encode, path).result()
        measures += [
            Measure(f"Read and encode {n_items:,} items of {N_WORDS} words", seconds, "CPU s"),
            Measure("Peak memory of that process", peak / 1e9, "GB", at_most=3),
        ]
    return measures


def write_catalogue(path: Path, n_items: int) -> None:
    """Words follow Zipf's law."""
    words = pa.array([f"word{number}" for number in range(VOCABULARY)])
    ranks = VOCABULARY ** np.random.default_rng(0).random(n_items * N_WORDS, np.float32) - 1
    lists = pa.ListArray.from_arrays(
        np.arange(n_items + 1, dtype=np.int32) * N_WORDS,
        words.take(np.minimum(ranks.astype(np.int32), VOCABULARY - 1)),
    )
    table = pa.table({"item": np.arange(n_items), "description": pc.binary_join(lists, " ")})
    csv.write_csv(table, path)


def _encode(path: Path) -> tuple[float, int]:
    start = time.process_time()
    items = recco.read_attributes(path, "item")
    Encoding.fit(items, items.ids).transform(items, items.ids)
    return time.process_time() - start, peak_bytes()
