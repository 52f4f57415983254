"""What every benchmark shares: the stopwatch, the data, the peer and the form of a result."""

import math
import resource
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import recco
from recco import Ratings


@dataclass(frozen=True)
class Measure:
    """One figure, and the bounds that it should keep, if it has a target."""

    name: str
    value: float
    unit: str = ""
    at_least: float = -math.inf
    at_most: float = math.inf


def print_table(name: str, measures: Iterable[Measure]) -> None:
    header = f"## {name}\n\n| Measure | Result | Target |\n|---|---|---|"
    print(header, *map(_table_row, measures), "", sep="\n", flush=True)


def _table_row(measure: Measure) -> str:
    bounds = (("at least", measure.at_least), ("at most", measure.at_most))
    target = ", ".join(f"{word} {bound:.4g}" for word, bound in bounds if math.isfinite(bound))
    if not measure.at_least <= measure.value <= measure.at_most:
        target += ": **missed**"
    value = f"{measure.value:,.0f}" if abs(measure.value) >= 1000 else f"{measure.value:.4g}"
    return f"| {measure.name} | {f'{value} {measure.unit}'.strip()} | {target} |"


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of several runs, which leaves out compiling and other programs' noise."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform == "linux":  # where getrusage would report the parent's peak
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS counts in bytes


@cache
def split(data: Path, name: str) -> tuple[Ratings, Ratings]:
    """A benchmark's (train, test) ratings."""
    folder = data / "splits"
    train, test = (folder / f"{name}.{part}.csv.gz" for part in ("train", "test"))
    return recco.read_ratings(train), recco.read_ratings(test)


@cache
def surprise_trainset(data: Path, name: str) -> Any:
    """A benchmark's training ratings as Surprise holds them, so that converting is not timed."""
    import surprise

    train = split(data, name)[0]
    reader = surprise.Reader(rating_scale=(train.scale.low, train.scale.high))
    frame = train.to_frame()[["user", "item", "rating"]]
    return surprise.Dataset.load_from_df(frame, reader).build_full_trainset()


@cache
def svd_seconds(data: Path) -> float:
    """The time that Surprise's SVD takes to fit ml-1m: the yardstick of several targets."""
    import surprise

    trainset = surprise_trainset(data, "ml-1m")
    return seconds(lambda: surprise.SVD(random_state=0).fit(trainset), repeats=2)
