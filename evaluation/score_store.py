"""A study's scores on disk, so that any part of the study can be run again alone."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from recco.io.output import text_output, write_table

SIGNIFICANT_DIGITS = 8


@dataclass(frozen=True)
class ScoreStore:
    """A CSV file of scores, and the Markdown page that `page` makes of it.

    The `keys` columns name a run. Adding a run replaces the stored rows with the same keys.
    """

    path: Path
    keys: list[str]
    page: Callable[[pd.DataFrame], str]

    def read(self) -> pd.DataFrame:
        return pd.read_csv(self.path) if self.path.exists() else pd.DataFrame(columns=self.keys)

    def holds(self, *key: str) -> bool:
        return key in self.read()[self.keys].itertuples(index=False)

    def add(self, rows: pd.DataFrame) -> None:
        stored = self.read()
        stale = pd.MultiIndex.from_frame(stored[self.keys]).isin(
            pd.MultiIndex.from_frame(rows[self.keys])
        )
        scores = rows if stale.all() else pd.concat([stored[~stale], rows])
        scores = scores.sort_values(self.keys, kind="stable", ignore_index=True)
        measured = scores.select_dtypes(float).columns
        scores[measured] = scores[measured].map(lambda x: float(f"{x:.{SIGNIFICANT_DIGITS}g}"))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_table(scores, self.path)
        with text_output(self.path.with_suffix(".md")) as stream:
            stream.write(self.page(scores))
