"""The figures of a segmentation, as arrays and as frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from recco.compute.arrays import Bools, Floats, Ints
from recco.errors import ReccoError
from recco.io.output import check_output, write_table
from recco.io.sources import PathLike
from recco.ratings import Ratings
from recco.segmentation.catalogue import Catalogue
from recco.segmentation.estimates import Estimate
from recco.segmentation.labels import UNPLACED, Labels
from recco.segmentation.mosaic import Mosaic
from recco.segmentation.profiles import ItemProfile, UserProfile, correlations
from recco.segmentation.trust import ERROR_COLUMNS, Trust

TABLES = {
    "users": "user,cluster\n",
    "items": "item,cluster\n",
    "blocks": "user_cluster,item_cluster,",
    "block_details": "user_cluster,item_cluster,",
    "user_clusters": "cluster,name,size,",
    "item_clusters": "cluster,name,size,",
    "user_correlations": "cluster",
    "item_correlations": "cluster",
    "errors": "model,rmse,mae,",
    "stability": "side,ari,",
}
"""How each table's file starts, which tells an earlier run's from somebody's own users.csv."""


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """Which user clusters like which item clusters, and how sure that is.

    In the frames, clusters are numbered from 1 as on the page.
    """

    ratings: Ratings
    method: str
    min_ratings: int
    labels: Labels
    lift: Estimate
    clear: Bools
    """The blocks whose lift the page calls a like or a dislike."""
    mean: Estimate
    held_out_mean: Estimate
    share_rated: Estimate
    catalogue: Catalogue
    user_profiles: list[UserProfile]
    item_profiles: list[ItemProfile]
    trust: Trust | None
    """None when there are too few ratings to form clusters; `mosaic` likewise."""
    mosaic: Mosaic | None

    @property
    def reliable(self) -> bool:
        """Whether ratings that the clustering never saw bear the clusters out."""
        return self.trust is not None and self.trust.reliable

    @property
    def users(self) -> pd.DataFrame:
        """Columns user and cluster, which is empty for a user with too few ratings."""
        return pd.DataFrame(
            {"user": self.ratings.user_ids.texts, "cluster": _numbered(self.labels.users)}
        )

    @property
    def items(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"item": self.ratings.item_ids.texts, "cluster": _numbered(self.labels.items)}
        )

    @property
    def blocks(self) -> pd.DataFrame:
        """A row a block. `count` and `mean` cover the whole log; lift, the held-out ratings."""
        return self._by_block(
            count=self.mean.count,
            mean=self.mean.value,
            lift=self.lift.value,
            lift_low=self.lift.low,
            lift_high=self.lift.high,
        )

    @property
    def block_details(self) -> pd.DataFrame:
        """The page's other figures for each block."""
        return self._by_block(
            mean_low=self.mean.low,
            mean_high=self.mean.high,
            held_out_count=self.lift.count,
            held_out_mean=self.held_out_mean.value,
            share_rated=self.share_rated.value,
            share_rated_low=self.share_rated.low,
            share_rated_high=self.share_rated.high,
        )

    @property
    def user_clusters(self) -> pd.DataFrame:
        """Columns cluster, name, size, median_ratings, mean and kept."""
        return _by_cluster(self.user_profiles, self.trust.users.kept if self.trust else np.empty(0))

    @property
    def item_clusters(self) -> pd.DataFrame:
        return _by_cluster(self.item_profiles, self.trust.items.kept if self.trust else np.empty(0))

    @property
    def user_correlations(self) -> pd.DataFrame:
        """The correlation of each two user clusters' lifts, as a square frame."""
        return _square(correlations(np.nan_to_num(self.lift.value), self.lift.count.sum(axis=0)))

    @property
    def item_correlations(self) -> pd.DataFrame:
        return _square(correlations(np.nan_to_num(self.lift.value).T, self.lift.count.sum(axis=1)))

    @property
    def errors(self) -> pd.DataFrame:
        """Columns model, rmse, mae and n_test, on held-out ratings."""
        return self.trust.errors if self.trust else pd.DataFrame(columns=ERROR_COLUMNS)

    @property
    def stability(self) -> pd.DataFrame:
        """Columns side, ari, kept and kept_by_chance, from refits on halves of the ratings."""
        sides = {"users": self.trust.users, "items": self.trust.items} if self.trust else {}
        return pd.DataFrame(
            [(side, of.ari, of.kept_overall, of.kept_by_chance) for side, of in sides.items()],
            columns=["side", "ari", "kept", "kept_by_chance"],
        )

    def to_csv(self, folder: PathLike) -> None:
        """Write each frame as NAME.csv in `folder`, which is made if need be."""
        for name, path in prepare_tables(folder).items():
            frame = getattr(self, name)
            write_table(frame.reset_index() if frame.index.name else frame, path)

    def _by_block(self, **tables: Floats | Ints) -> pd.DataFrame:
        user_clusters, item_clusters = np.indices(self.labels.shape) + 1
        tables = {"user_cluster": user_clusters, "item_cluster": item_clusters, **tables}
        return pd.DataFrame({name: table.ravel() for name, table in tables.items()})


def prepare_tables(folder: PathLike, inputs: Sequence[PathLike | None] = ()) -> dict[str, Path]:
    """Make the folder, and check that each table can be written without loss of other data."""
    folder = Path(folder).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ReccoError(
            f"Cannot make the folder {folder} for the tables: {error.strerror}. Name another."
        ) from error
    paths = {name: folder / f"{name}.csv" for name in TABLES}
    for name, path in paths.items():
        check_output(path, inputs)
        if path.is_file() and not _starts_with(path, TABLES[name]):
            raise ReccoError(
                f"{path} is not a table from an earlier report, and would be replaced. "
                "Name another folder for the tables."
            )
    return paths


def _starts_with(path: Path, text: str) -> bool:
    with path.open(encoding="utf-8", errors="replace") as stream:
        return stream.read(len(text)) == text


def _numbered(clusters: Ints) -> pd.arrays.IntegerArray:
    return pd.arrays.IntegerArray(clusters.astype(np.int64) + 1, mask=clusters == UNPLACED)


def _by_cluster(profiles: list[UserProfile] | list[ItemProfile], kept: Floats) -> pd.DataFrame:
    facts = ("name", "size", "median_ratings", "mean")
    columns = {fact: [getattr(profile, fact) for profile in profiles] for fact in facts}
    return pd.DataFrame({"cluster": np.arange(len(profiles)) + 1, **columns, "kept": kept})


def _square(table: Floats) -> pd.DataFrame:
    numbers = pd.RangeIndex(1, len(table) + 1)
    return pd.DataFrame(table, index=numbers.rename("cluster"), columns=numbers)
