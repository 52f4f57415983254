"""A segmentation without its users: what it takes to place people, and to keep the clusters."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.records import Record, array, part, positions
from recco.compute.threads import single_threaded_blas
from recco.compute.triples import Triples
from recco.errors import ReccoError, warn
from recco.formats.paths import PathLike
from recco.io.bundles import read_bundle, write_bundle
from recco.ratings import Ids, Ratings
from recco.segmentation.baseline import ItemBaseline
from recco.segmentation.factors import FactorPosterior, ItemFactors
from recco.segmentation.labels import UNPLACED, numbered
from recco.segmentation.probit import SCORES
from recco.segmentation.regions import Regions
from recco.segmentation.tails import Tails
from recco.serving.pairs import as_ratings

KIND = "recco segmentation"
FORMAT = 1
MAX_NUMBER = 2**31
"""Of a cluster. It keeps a damaged file's numbers from overflowing a column of integers."""


@dataclass(frozen=True, eq=False)
class Parameters(Record):
    """The items here are those that at least five people rated."""

    tails: Tails = part()
    baseline: ItemBaseline = part(items="items")
    factors: ItemFactors = part(items="items", factors="factors")
    regions: Regions = part(user_clusters="user_clusters", factors="factors")
    user_sizes: Floats = array("user_clusters")
    """Rounded."""
    item_sizes: Floats = array("item_clusters")
    item_clusters: Ints = positions("items", into="item_clusters")
    lifts: Floats = array("user_clusters", "item_clusters")
    margins: Floats = array("user_clusters", "item_clusters")
    """Of the lifts' intervals; 0 where there is none to lean on."""


@dataclass(frozen=True)
class Roster:
    """One side's clusters, in the order of the map."""

    numbers: list[int]
    names: list[str]
    next_number: int
    """A vanished cluster's number is never given to another."""

    @property
    def names_by_number(self) -> dict[int, str]:
        return dict(zip(self.numbers, self.names, strict=True))

    @classmethod
    def checked(cls, described: Any, n_clusters: int) -> Roster:
        roster = cls(list(described["numbers"]), list(described["names"]), described["next_number"])
        numbers = [0, *roster.numbers, roster.next_number, MAX_NUMBER]
        if not (
            len(roster.numbers) == len(roster.names) == n_clusters > 0
            and all(type(number) is int for number in numbers)
            and all(isinstance(name, str) for name in roster.names)
            and numbers == sorted(set(numbers))
        ):
            raise ReccoError("its clusters' numbers or names are amiss")
        return roster


@dataclass(frozen=True, eq=False, repr=False)
class SavedSegments:
    """Clusters that can place users, and that a later `recco.segment` can keep.

    Get one from `recco.load_segments`. It holds no user's id and no rating, and nothing of an item
    that fewer than five people rated.

    Attributes
    ----------
    user_clusters, item_clusters : pandas.DataFrame
        Columns cluster, name and size. The users' sizes are rounded to five.
    items : pandas.DataFrame
        Columns item and cluster. The ids are text, as the file keeps them.
    reliable : bool
        Whether held-out ratings bore the clusters out.
    """

    item_ids: Ids
    parameters: Parameters
    user_roster: Roster
    item_roster: Roster
    reliable: bool

    def __repr__(self) -> str:
        n_users, n_items = self.parameters.lifts.shape
        return f"SavedSegments({n_users} user clusters, {n_items} item clusters)"

    @property
    def user_clusters(self) -> pd.DataFrame:
        return _frame(self.user_roster, self.parameters.user_sizes)

    @property
    def item_clusters(self) -> pd.DataFrame:
        return _frame(self.item_roster, self.parameters.item_sizes)

    @property
    def items(self) -> pd.DataFrame:
        clusters = numbered(self.parameters.item_clusters, self.item_roster.numbers)
        return pd.DataFrame({"item": self.item_ids.texts, "cluster": clusters})

    def assign(self, ratings: Ratings | Any) -> pd.DataFrame:
        """Place each user of a log, old or new, by the ratings in it.

        Parameters
        ----------
        ratings : Ratings or frame
            On the scale of the log that was segmented. A log that runs far beyond it is refused.

        Returns
        -------
        pandas.DataFrame
            Columns user, cluster and confidence: the probability that the cluster is right. Both
            are empty for a user who rated no item that the segmentation knows.
        """
        ratings = as_ratings(ratings)
        if not self.reliable:
            warn("These clusters were not borne out by held-out ratings, so do not act on them.")
        cells = self.known_cells(ratings.triples, ratings.item_ids)
        with single_threaded_blas():
            users = self.posterior(cells)
            clusters = self.parameters.regions.clusters(users.means)
            confidence = self.parameters.regions.confidence(users, clusters)
        if n_unplaced := int((cells.counts == 0).sum()):
            warn(
                f"{n_unplaced:,} of the {ratings.n_users:,} users rated no item that the "
                "segmentation knows, and get no cluster."
            )
        clusters = np.where(cells.counts, clusters, UNPLACED)
        return pd.DataFrame(
            {
                "user": ratings.user_ids.labels,
                "cluster": numbered(clusters, self.user_roster.numbers),
                "confidence": np.where(cells.counts, confidence, np.nan),
            }
        )

    def save(self, path: PathLike) -> None:
        """Write one file, which `recco.load_segments` reads in this release and in later ones.

        Clusters that are not `reliable` never replace a file of reliable ones: one thin month
        would lose their numbers and names for good.
        """
        if not self.reliable and _holds_reliable(path):
            raise ReccoError(
                f"{path} is kept as it was: held-out ratings bore out its clusters, and not these. "
                "To save these, name another file."
            )
        metadata = {
            "kind": KIND,
            "format": FORMAT,
            "reliable": self.reliable,
            "users": vars(self.user_roster),
            "items": vars(self.item_roster),
            "item_ids": list(self.item_ids),
        }
        write_bundle(path, metadata, self.parameters.to_arrays())

    def known_cells(self, cells: Triples, item_ids: Ids) -> Triples:
        """The ratings of the items known here, with those items as the columns."""
        tails = self.parameters.tails
        if not tails.is_scale_of(cells):
            raise ReccoError(
                f"The segmentation was made from ratings of {tails.low:g} to {tails.high:g}, and "
                f"these run from {cells.values.min():g} to {cells.values.max():g}. Convert them "
                "to its scale, or segment this log afresh."
            )
        items = self.item_ids.locate(item_ids, "item")[cells.columns]
        known = tails.compressed(cells.select(items != UNKNOWN))
        shape = cells.n_rows, len(self.item_ids)
        return Triples.from_coordinates(
            known.rows, items[items != UNKNOWN], known.values, known.weights, shape
        )

    def posterior(self, known: Triples) -> FactorPosterior:
        """The factors of the users of some `known_cells`."""
        return self.parameters.factors.posterior(self.parameters.baseline.residuals(known))


def load_segments(path: PathLike) -> SavedSegments:
    """Read a segmentation that `save` or `recco report --save` wrote.

    Loading runs no code from the file, and refuses one that is damaged.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    SavedSegments
        Use its `assign`, or pass it to `recco.segment` as `previous`.

    Examples
    --------
    >>> import tempfile, recco
    >>> log = recco.datasets.simulate(4_000, n_user_groups=2, n_item_groups=2).ratings
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     recco.segment(log).save(f"{folder}/segments.recco")
    ...     recco.load_segments(f"{folder}/segments.recco")
    SavedSegments(2 user clusters, 2 item clusters)
    """
    metadata, arrays = read_bundle(path, "saved segmentation", "recco report --save")
    if not isinstance(metadata, dict) or metadata.get("kind") != KIND:
        raise ReccoError(
            f"{path} is not a saved segmentation, though it may be a model. "
            "Make one with `recco report --save`."
        )
    if (version := metadata.get("format")) != FORMAT:
        raise ReccoError(
            f"{path} has format {version!r}, and this recco reads segmentations of format "
            f"{FORMAT}. Upgrade recco."
        )
    try:
        return _checked(metadata, arrays)
    except (ReccoError, KeyError, TypeError) as error:
        reason = error if isinstance(error, ReccoError) else "its description is incomplete"
        raise ReccoError(f"{path} is damaged: {reason}. Save it again.") from error


def _holds_reliable(path: PathLike) -> bool:
    try:
        return Path(path).expanduser().is_file() and load_segments(path).reliable
    except ReccoError:
        return False


def _checked(metadata: dict[str, Any], arrays: dict[str, Any]) -> SavedSegments:
    ids = metadata["item_ids"]
    if not (all(isinstance(item, str) for item in ids) and len(set(ids)) == len(ids) > 0):
        raise ReccoError("its item ids are not distinct texts")
    parameters = Parameters.from_arrays(arrays, {"items": len(ids)})
    baseline, tails = parameters.baseline, parameters.tails
    positive = np.r_[baseline.noise, baseline.user_variances, baseline.link.variances, tails.width]
    if not (
        len(baseline.link.means) == len(SCORES)
        and len(baseline.user_variances) == 2
        and (positive > 0).all()
        and tails.low <= tails.lower_fence <= tails.upper_fence <= tails.high
        and parameters.factors.is_consistent()
    ):
        raise ReccoError("its parameters do not fit together")
    users, items = (
        Roster.checked(metadata[side], size)
        for side, size in zip(("users", "items"), parameters.lifts.shape, strict=True)
    )
    return SavedSegments(Ids(ids), parameters, users, items, metadata["reliable"] is True)


def _frame(roster: Roster, sizes: Floats) -> pd.DataFrame:
    columns = {"cluster": roster.numbers, "name": roster.names, "size": sizes.astype(int)}
    return pd.DataFrame(columns)
