"""Make the rating benchmarks in DATA/splits from the publishers' files in DATA/published.

    python -m evaluation.make_splits DATA

It also cuts each DATA/logs/NAME/log.csv.gz into that folder's training and test files.
A split that is already there is kept, and a set that is absent is skipped.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from recco import read_ratings
from recco.io.output import write_table

Split = tuple[pd.DataFrame, pd.DataFrame]
JESTER_USERS = 5_000
JESTER_MISSING = 99


def rows(*paths: Path) -> pd.DataFrame:
    return read_ratings(list(paths)).to_frame()[["user", "item", "rating"]]


def every_tenth(log: pd.DataFrame) -> Split:
    tested = np.arange(len(log)) % 10 == 9
    return log[~tested], log[tested]


def movielens_u1(folder: Path) -> Split:
    """GroupLens's first fold: the first 20,000 rows are the test set, and both sides are sorted."""
    log = rows(folder / "u.data").astype({"user": int, "item": int})
    return log[20_000:].sort_values(["user", "item"]), log[:20_000].sort_values(["user", "item"])


def jester(folder: Path) -> Split:
    wide = pd.read_csv(folder / "jester-data-1.zip", header=None, nrows=JESTER_USERS)
    ratings = wide.to_numpy()[:, 1:]  # the first column counts the user's ratings
    users, items = np.nonzero(ratings != JESTER_MISSING)
    log = {"user": users + 1, "item": items + 1, "rating": ratings[users, items]}
    return every_tenth(pd.DataFrame(log))


def cut_log(path: Path) -> Split:
    """The latest tenth, with the whole of its first instant; without times, a random tenth."""
    ratings = read_ratings(path)
    log = ratings.to_frame()
    if "time" not in log:
        tested = np.random.default_rng(0).permutation(len(log)) % 10 == 9
    else:
        log = log.sort_values("time", kind="stable")
        tested = (log["time"] >= log["time"].iloc[9 * len(log) // 10]).to_numpy()
    return log[~tested], log[tested]


RECIPES: dict[str, Callable[[Path], Split]] = {
    "ml-100k": movielens_u1,
    "ml-1m": lambda folder: every_tenth(rows(folder / "ratings.dat")),
    "movietweetings": lambda folder: every_tenth(rows(folder / "ratings.dat")),
    "filmtrust": lambda folder: every_tenth(rows(*sorted(folder.glob("ratings_*.txt")))),
    "jester": jester,
}


def write_split(split: Split, paths: list[Path]) -> None:
    for log, path in zip(split, paths, strict=True):
        write_table(log, path)
        print(f"{len(log):,} ratings in {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    (data / "splits").mkdir(exist_ok=True)
    for name, recipe in RECIPES.items():
        folder = data / "published" / name
        paths = [data / "splits" / f"{name}.{part}.csv.gz" for part in ("train", "test")]
        if any(path.exists() for path in paths):
            print(f"{name}: already split")
        elif not folder.is_dir():
            print(f"{name}: there is no {folder}")
        else:
            write_split(recipe(folder), paths)
    for whole in sorted(data.glob("logs/*/log.csv.gz")):
        paths = [whole.with_name(f"{part}.csv.gz") for part in ("train", "test")]
        if not any(path.exists() for path in paths):
            write_split(cut_log(whole), paths)


if __name__ == "__main__":
    main()
