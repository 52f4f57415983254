"""Reading a log: against Surprise's reader, and as the log grows.

`python -m benchmarks.reading RATINGS.dat` gives the memory for a 2 GB log made of copies of ml-1m.
"""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import recco
from benchmarks.timing import Measure, peak_bytes, seconds

GROWTH = 10
VAST_COPIES = 80


def run(data: Path) -> list[Measure]:
    import surprise

    original = data / "published" / "ml-1m" / "ratings.dat"
    ours = seconds(lambda: recco.read_ratings(original))
    theirs = seconds(lambda: surprise.Dataset.load_from_file(original, surprise.Reader("ml-1m")), 2)
    with tempfile.TemporaryDirectory() as folder:
        longer = Path(folder) / "ratings.dat"
        _write_longer(original, longer)
        (short_time, short_memory), (long_time, long_memory) = map(_cost, (original, longer))
    return [
        Measure("Read ml-1m's ratings.dat", ours, "s"),
        Measure(
            "The same, as a share of the time of Surprise's reader", ours / theirs, at_most=0.5
        ),
        Measure(
            f"Time to read a log {GROWTH} times as long", long_time / short_time, "x", at_most=12
        ),
        Measure("Memory that it adds at its peak", long_memory / short_memory, "x", at_most=12),
    ]


def _write_longer(original: Path, longer: Path, copies: int = GROWTH) -> None:
    """Copies of a log, each with users of its own."""
    lines = b"\n" + original.read_bytes().rstrip()
    with longer.open("wb") as stream:
        for copy in range(copies):
            stream.write(lines.replace(b"\n", b"\n%02d" % copy))


def _cost(path: Path) -> tuple[float, float]:
    """(seconds, growth of peak memory), in a fresh process so that the peak is the reader's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_read, path).result()


def _read(path: Path) -> tuple[float, float]:
    read = recco.read_ratings
    before = peak_bytes()
    return seconds(lambda: read(path), repeats=2), peak_bytes() - before


def _vast(original: Path) -> None:
    read = recco.read_ratings
    with tempfile.TemporaryDirectory() as folder:
        _write_longer(original, path := Path(folder) / "ratings.dat", VAST_COPIES)
        before, ratings = peak_bytes(), read(path)
        peak = peak_bytes()
        arrays = (ratings.users, ratings.items, ratings.values, ratings.ordered_times())
        print(
            f"{len(ratings):,} ratings in {path.stat().st_size / 1e9:.2f} GB of text. Their arrays "
            f"take {sum(array.nbytes for array in arrays) / 1e9:.2f} GB. The process held "
            f"{before / 1e9:.2f} GB before, and {peak / 1e9:.2f} GB at its peak."
        )


if __name__ == "__main__":
    _vast(Path(sys.argv[1]))
