"""The figures of a segmentation, as arrays and as frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.ratios import ratio
from recco.errors import ReccoError
from recco.formats.paths import PathLike
from recco.io.output import write_table
from recco.ratings import Ratings
from recco.segmentation import disclosure
from recco.segmentation.catalogue import Catalogue
from recco.segmentation.continuity import Change, Changes
from recco.segmentation.estimates import Estimate, block_means
from recco.segmentation.further import FurtherTaste
from recco.segmentation.labels import Labels, correlations, numbered
from recco.segmentation.mosaic import Mosaic
from recco.segmentation.overview import Overview
from recco.segmentation.profiles import ItemProfile, Profile, UserProfile
from recco.segmentation.saved import SavedSegments
from recco.segmentation.tables import prepare_tables
from recco.segmentation.timeline import Timeline
from recco.segmentation.trust import ERROR_COLUMNS, Trust


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """Everything that a report shows. With too few ratings to cluster, the defaults stand."""

    ratings: Ratings
    method: str
    min_ratings: int | None
    labels: Labels
    overview: Overview
    catalogue: Catalogue
    timeline: Timeline | None
    confidence: Floats | float = np.nan
    deviation: float = 1.0
    """The ratings' standard deviation, in the units of lift."""
    has_long_tails: bool = False
    lift: Estimate = field(default_factory=Estimate.empty)
    clear: Bools = field(default_factory=lambda: np.empty((0, 0), bool))
    """The blocks whose lift the page calls a like or a dislike."""
    mean: Estimate = field(default_factory=Estimate.empty)
    """Of the held-out ratings, as are `lift` and `share_rated`."""
    share_rated: Estimate = field(default_factory=Estimate.empty)
    user_profiles: Sequence[UserProfile] = ()
    item_profiles: Sequence[ItemProfile] = ()
    trust: Trust | None = None
    mosaic: Mosaic | None = None
    further_tastes: Sequence[FurtherTaste] = ()
    since_previous: Changes | None = None
    saved: SavedSegments | None = None

    @property
    def reliable(self) -> bool:
        """Whether ratings that the clustering never saw bear the clusters out."""
        return self.trust is not None and self.trust.reliable

    @property
    def users(self) -> pd.DataFrame:
        """Columns user, cluster and confidence, then taste_2 and taste_3 if there are such."""
        further = [taste.labels.users for taste in self.further_tastes]
        clusters = numbered(self.labels.users, _numbers(self.user_profiles))
        own = {"user": self.ratings.user_ids.labels, "cluster": clusters}
        return pd.DataFrame(own | {"confidence": self.confidence} | _taste_columns(further))

    @property
    def items(self) -> pd.DataFrame:
        """Columns item and cluster, then taste_2 and taste_3 if there are such."""
        further = [taste.labels.items for taste in self.further_tastes]
        clusters = numbered(self.labels.items, _numbers(self.item_profiles))
        own = {"item": self.ratings.item_ids.labels, "cluster": clusters}
        return pd.DataFrame(own | _taste_columns(further))

    @property
    def blocks(self) -> pd.DataFrame:
        """A row a block. `count` and `mean` cover the whole log; lift, the held-out ratings."""
        count, mean = self._totals
        frame = self._by_block(count=count, mean=mean, **_lift_columns(self.lift))
        return frame if frame["count"].isna().any() else frame.astype({"count": int})

    @property
    def block_details(self) -> pd.DataFrame:
        """The other figures of each block. Intervals come from the held-out ratings."""
        return self._by_block(
            mean_low=self.mean.low,
            mean_high=self.mean.high,
            held_out_count=self.lift.count,
            held_out_mean=self.mean.value,
            share_rated=self._totals[0] / np.outer(*self.labels.sizes),
            share_rated_low=self.share_rated.low,
            share_rated_high=self.share_rated.high,
        )

    @property
    def user_clusters(self) -> pd.DataFrame:
        """Columns cluster, name, size, median_ratings, mean and kept."""
        kept = self.trust.users.kept if self.trust else np.empty(0)
        return _by_cluster(self.user_profiles, pooled_means(*self._totals, axis=1), kept)

    @property
    def item_clusters(self) -> pd.DataFrame:
        """Columns cluster, name, size, median_ratings, mean and kept."""
        kept = self.trust.items.kept if self.trust else np.empty(0)
        return _by_cluster(self.item_profiles, pooled_means(*self._totals, axis=0), kept)

    @property
    def user_correlations(self) -> pd.DataFrame:
        """The correlation of each two user clusters' lifts, as a square frame."""
        table = correlations(np.nan_to_num(self.lift.value), self.lift.count.sum(axis=0))
        return _square(table, self.user_profiles)

    @property
    def item_correlations(self) -> pd.DataFrame:
        """The correlation of each two item clusters' lifts, as a square frame."""
        table = correlations(np.nan_to_num(self.lift.value).T, self.lift.count.sum(axis=1))
        return _square(table, self.item_profiles)

    @property
    def errors(self) -> pd.DataFrame:
        """Columns model, rmse, mae and n_test, on held-out ratings."""
        return self.trust.errors if self.trust else pd.DataFrame(columns=ERROR_COLUMNS)

    @property
    def stability(self) -> pd.DataFrame:
        """Columns side, ari, kept and kept_by_chance, from refits on halves of the ratings."""
        sides = {"users": self.trust.users, "items": self.trust.items} if self.trust else {}
        return pd.DataFrame(
            [(side, own.ari, own.kept_overall, own.kept_by_chance) for side, own in sides.items()],
            columns=["side", "ari", "kept", "kept_by_chance"],
        )

    @property
    def traits(self) -> pd.DataFrame:
        """The attributes that set each cluster apart, with a row for each."""
        rows = []
        for side, profiles in (("users", self.user_profiles), ("items", self.item_profiles)):
            for profile in profiles:
                for trait in profile.traits:
                    shares = trait.share, trait.low, trait.high, trait.share_elsewhere
                    rows.append((side, profile.number, trait.column, trait.value, *shares))
        names = ["share", "share_low", "share_high", "share_elsewhere"]
        return pd.DataFrame(rows, columns=["side", "cluster", "attribute", "value", *names])

    @property
    def taste_blocks(self) -> pd.DataFrame:
        """The small maps of the second and the third taste, with a row a block."""
        rows = []
        for taste in self.further_tastes:
            for block in np.ndindex(taste.labels.shape):
                users, items = taste.user_profiles[block[0]], taste.item_profiles[block[1]]
                clusters = users.number, items.number, users.name, items.name
                lifts = [table[block] for table in _lift_columns(taste.lift).values()]
                rows.append((taste.number, *clusters, *lifts))
        names = ["taste", "user_cluster", "item_cluster", "user_name", "item_name"]
        return pd.DataFrame(rows, columns=[*names, *_lift_columns(self.lift)])

    @property
    def sizes_over_time(self) -> pd.DataFrame:
        """Columns period, cluster, users (who rated anything then, rounded to five) and share."""
        timeline = self.timeline or Timeline([], np.empty((0, len(self.user_profiles)), int))
        places = [timeline.periods, _numbers(self.user_profiles)]
        index = pd.MultiIndex.from_product(places, names=["period", "cluster"])
        frame = index.to_frame(index=False)
        return frame.assign(users=timeline.users.ravel(), share=timeline.shares.ravel())

    @property
    def changes(self) -> pd.DataFrame:
        """Each cluster of this segmentation or of `previous`: kept, new or vanished."""
        rows = map(astuple, self.since_previous.clusters if self.since_previous else ())
        return pd.DataFrame(list(rows), columns=[spec.name for spec in fields(Change)])

    def to_csv(self, folder: PathLike) -> None:
        """Write each frame as NAME.csv in `folder`, which is made if need be.

        users.csv is the only one that tells anything of a person.
        """
        for name, path in prepare_tables(folder).items():
            frame = getattr(self, name)
            write_table(frame.reset_index() if frame.index.name else frame, path)

    def save(self, path: PathLike) -> None:
        """Write the clusters for `recco.load_segments`, without any user's id or rating."""
        self.without_users().save(path)

    def assign(self, ratings: Ratings | Any) -> pd.DataFrame:
        """Place the users of any log: columns user, cluster and confidence."""
        return self.without_users().assign(ratings)

    def without_users(self) -> SavedSegments:
        """What `save` writes."""
        if self.saved is None:
            raise ReccoError("There are no clusters to keep: the log had too few ratings.")
        return self.saved

    @property
    def _totals(self) -> tuple[Floats, Floats]:
        """The count and the mean of all the ratings in each block; NaN for a small group's."""
        placed = self.labels.placed(self.ratings.triples)
        hidden = disclosure.is_small(disclosure.people_by_block(placed, self.labels))
        count, mean = (
            np.where(hidden, np.nan, table) for table in block_means(placed, self.labels)
        )
        return count, mean

    def _by_block(self, **tables: Floats | Ints) -> pd.DataFrame:
        numbers = _numbers(self.user_profiles), _numbers(self.item_profiles)
        user_clusters, item_clusters = np.meshgrid(*numbers, indexing="ij")
        tables = {"user_cluster": user_clusters, "item_cluster": item_clusters, **tables}
        return pd.DataFrame({name: table.ravel() for name, table in tables.items()})


def pooled_means(count: Floats | Ints, mean: Floats, axis: int) -> Floats:
    """The mean rating of each row (`axis=1`) or column, over the blocks that have a mean."""
    return ratio(np.nansum(count * mean, axis=axis), np.nansum(count, axis=axis))


def _numbers(profiles: Sequence[Profile]) -> list[int]:
    return [profile.number for profile in profiles]


def _taste_columns(further: Sequence[Ints]) -> dict[str, pd.arrays.IntegerArray]:
    return {f"taste_{n}": numbered(clusters, (1, 2)) for n, clusters in enumerate(further, 2)}


def _lift_columns(lift: Estimate) -> dict[str, Floats]:
    return {"lift": lift.value, "lift_low": lift.low, "lift_high": lift.high}


def _by_cluster(profiles: Sequence[Profile], means: Floats, kept: Floats) -> pd.DataFrame:
    facts = ("name", "size", "median_ratings")
    columns = {fact: [getattr(profile, fact) for profile in profiles] for fact in facts}
    return pd.DataFrame({"cluster": _numbers(profiles), **columns, "mean": means, "kept": kept})


def _square(table: Floats, profiles: Sequence[Profile]) -> pd.DataFrame:
    numbers = pd.Index(_numbers(profiles), dtype=int)
    return pd.DataFrame(table, index=numbers.rename("cluster"), columns=numbers)
