"""How long the command line takes to answer, and how much longer the first time."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Measure, seconds


def run(data: Path) -> list[Measure]:
    bare = _python_seconds("-c", "pass", repeats=20)
    helping = _python_seconds("-m", "recco", "--help", repeats=10)
    with TemporaryDirectory() as folder:
        train, test = (data / "splits" / f"ml-100k.{part}.csv.gz" for part in ("train", "test"))
        model = Path(folder, "model.recco")
        first_runs = [
            *_first_and_second("recco fit, ml-100k", "fit", train, "-o", model),
            *_first_and_second("recco demo", "demo", "--out", folder),
        ]
        predicting = _python_seconds("-m", "recco", "predict", model, test, repeats=3)
    return [
        Measure("A bare Python start", bare, "s"),
        Measure("recco --help", helping, "s"),
        Measure("recco --help over a bare start", helping / bare, "times", at_most=15),
        Measure("recco predict, 20,000 pairs, start to finish", predicting, "s"),
        *first_runs,
    ]


def _first_and_second(name: str, *arguments: str | Path) -> list[Measure]:
    """A command with no compiled kernels, and again with those that it left."""
    with TemporaryDirectory() as kernels:
        environment = os.environ | {"NUMBA_CACHE_DIR": kernels}
        first, second = (
            _python_seconds("-m", "recco", *arguments, repeats=1, environment=environment)
            for _ in range(2)
        )
    return [Measure(f"{name}, first run", first, "s"), Measure(f"{name}, second run", second, "s")]


def _python_seconds(
    *arguments: str | Path, repeats: int, environment: dict[str, str] | None = None
) -> float:
    command = [sys.executable, *arguments]
    return seconds(
        lambda: subprocess.run(command, check=True, capture_output=True, env=environment), repeats
    )
