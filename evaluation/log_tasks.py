"""The tasks of the study of logs: what trains, what tests, and what is known of the ids."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from evaluation.make_splits import every_tenth
from recco import Ratings, read_ratings

SHAPING_SETS = ("ml-1m", "movietweetings", "ciaodvd", "steam", "bookcrossing")
CONFIRMING_SETS = ("amazon-toys", "renttherunway", "yelp", "coat")
SETS = (*SHAPING_SETS, *CONFIRMING_SETS)
TASKS = {
    "given": SETS,
    "new-items": ("ml-1m", "movietweetings", "steam", "bookcrossing"),
    "every-tenth": ("ml-1m",),
}
SIDES = ("user", "item")


@dataclass(frozen=True, eq=False)
class Task:
    """`log` has the columns user, item, rating, tested and, if the task has them, time."""

    name: str
    log: pd.DataFrame
    folder: Path

    @cached_property
    def train(self) -> Ratings:
        return Ratings.from_frame(self.log[~self.log["tested"]].drop(columns="tested"))

    @cached_property
    def test(self) -> Ratings:
        return Ratings.from_frame(self.log[self.log["tested"]].drop(columns="tested"))

    @property
    def attribute_files(self) -> dict[str, Path]:
        """The table of each side that has one."""
        files = {side: self.folder / f"{side}s.csv.gz" for side in SIDES}
        return {side: path for side, path in files.items() if path.exists()}


def id_hash(name: str) -> int:
    """Draws users and items alike in any language and version, as no seeded generator does."""
    return zlib.crc32(name.encode())


def read_csv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=dict.fromkeys(SIDES, str))


def load_task(data: Path, task: str, name: str) -> Task:
    folder = data / "logs" / name
    if task == "every-tenth":
        train, test = every_tenth(
            read_ratings(data / "published" / name / "ratings.dat").to_frame()
        )
    else:
        train, test = (read_csv(folder / f"{part}.csv.gz") for part in ("train", "test"))
    log = pd.concat([train, test], ignore_index=True)
    log["tested"] = np.arange(len(log)) >= len(train)
    if task == "new-items":
        withheld = [item for item in log["item"].unique() if id_hash(item) % 10 == 0]
        log = log.drop(columns="time", errors="ignore").assign(tested=log["item"].isin(withheld))
    elif "time" in log:
        log["time"] = pd.to_datetime(log["time"])
    return Task(task, log, folder)
