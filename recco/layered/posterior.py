"""The fitted model: a small summary of the posterior, not its draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from recco.compute.arrays import Floats, Ints, take
from recco.compute.covariates import Covariates
from recco.compute.records import Record, array, part
from recco.layered import format_1
from recco.layered.attributes import AttributeEffects
from recco.layered.dynamics import Paths, octaves
from recco.layered.implicit import ImplicitFeatures, cell_weight
from recco.layered.interactions import Interactions
from recco.layered.neighbours import Corrections, Neighbourhood
from recco.layered.ordinal import OrdinalScale

Side = Literal["users", "items"]
SIDES: tuple[Side, Side] = ("users", "items")
CovariatesOf = Callable[[Side, Ints], Covariates | None]
"""The attributes of some users or items, if that side has any."""

VARIANCE_PACES = (4, 20, 100, 1000)
"""The counts at which the parts of a row's posterior variance have halved."""


@dataclass(frozen=True, eq=False)
class Profiles(Record):
    """What is known of each user, or of each item."""

    offsets: Floats = array("rows")
    factors: Floats = array("rows", "factors")
    """A user's times an item's is the posterior mean of the low-rank and co-cluster terms."""
    log_noises: Floats = array("rows")
    """The log of a row's share in the noise variance."""
    log_gaps: Floats = array("rows", "gaps")
    """The log of how much wider than usual each gap between cutpoints is; items have none."""
    variances: Floats = array("rows")
    """A row's share of the posterior variance of a score."""
    counts: Floats = array("rows")
    affinities: Floats = array("rows")
    """The mean product of factors over a row's own ratings: people choose what suits them."""
    surprises: Floats = array("rows")
    """How far a row's level lies above what was expected of it before its first rating."""
    selections: Floats = array("rows")
    """The mean surprise of a row's partners, which is what to expect of its next new one."""
    shifts: Floats = array("rows")
    """A row's offset in the stacked bias model, in units of the rating."""


@dataclass(frozen=True, eq=False)
class ColdStart(Record):
    """How to treat a row with few ratings, or none."""

    trusted_count: float
    """A row with fewer ratings is more likely young than obscure, so its mask counts for less."""
    next_ratings: float
    """By how many ratings a row's count is known to grow, given that it gets another."""
    reach: float
    """The length of the longest implicit features in the fit. Longer ones are cut to it."""
    selection_shrinkage: float
    """Of the other side's `selections`, in ratings."""
    affinity_share: float
    """How much of the other side's `affinities` this side's attributes leave unexplained."""
    spreads: Floats = array("traits")
    """Prior standard deviations, given no mask."""


@dataclass(frozen=True, eq=False)
class Population(Record):
    """One side: its members, a stand-in for unknown ids, and the prior of a newcomer."""

    members: Profiles = part(rows="rows", factors="factors", gaps="gaps")
    unknown: Profiles = part(rows="one", factors="factors", gaps="gaps")
    features: ImplicitFeatures = part(columns="columns", features="features")
    coefficients: Floats = array("features", "traits")
    """The features times these are the prior mean of [offset, factors, log gaps, log noise]."""
    spreads: Floats = array("traits")
    """Prior standard deviations about that mean."""
    variance_terms: Floats = array("variance terms")
    """`variance_basis(counts)` times these are the rows' variances."""
    cold: ColdStart = part(traits="traits")
    attributes: AttributeEffects = part(features="own_features")
    interactions: Interactions = part(rows="rows", features="other_features")
    drift: Paths = part(rows="rows")
    experience: Paths = part(rows="one")

    @property
    def factors(self) -> Floats:
        return self.members.factors

    def look_up(self, trait: str, rows: Ints) -> Floats:
        return take(getattr(self.members, trait), rows, getattr(self.unknown, trait))

    def implicit_effect(self, counts: Floats, columns: Ints) -> Floats:
        """How far a row's offset moves on the news that it has a rating in this column too.

        Training saw each rating's own cell in the mask, so a prediction must count its cell too.
        """
        later = counts + self.cold.next_ratings * (counts > 0)
        before, after = (
            self.features.of_counts(n, self.coefficients[:, 0]) for n in (counts, later)
        )
        pulls = take(self._pulls, columns) * cell_weight(counts + 1)
        return self.prior_share(counts) * (pulls + after - before)

    def prior_share(self, counts: Floats) -> Floats:
        """The weight of the prior in the offset of a row with this many ratings."""
        return 1 / (1 + counts * self.spreads[0] ** 2)

    def time_effects(self, rows: Ints, times: Floats) -> tuple[Floats, Floats]:
        """The mean of drift plus experience, and the variance of the drift."""
        drift = self.drift.at(rows, times)
        has_nodes = take(self.drift.counts, rows) > 0
        earlier = np.where(has_nodes, drift.earlier, np.abs(self.look_up("counts", rows)))
        return drift.means + self.experience.along(octaves(earlier)).means, drift.variances

    def is_consistent(self, n_gaps: int) -> bool:
        n_features = 3 + max(self.features.exposure.basis.shape[1] - 1, 0)
        return bool(
            self.coefficients.shape == (n_features, self.factors.shape[1] + n_gaps + 2)
            and self.unknown.log_gaps.shape == (1, n_gaps)
            and len(self.variance_terms) == len(VARIANCE_PACES)
            and 0 <= self.features.fewest <= self.features.most
            and min(self.cold.reach, self.cold.selection_shrinkage) > 0
            and self.attributes.is_consistent(self.factors.shape[1])
            and self.interactions.variances.min(initial=self.interactions.unexplained) >= 0
            and self.drift.is_consistent()
            and self.experience.is_consistent()
        )

    @cached_property
    def _pulls(self) -> Floats:
        return self.features.per_cell(self.coefficients[:, 0])


@dataclass(frozen=True, eq=False)
class Stacking(Record):
    """The bias model that is mixed in, on the few logs that need it."""

    is_used: bool = False
    share: float = 0.0
    level: float = 0.0
    user_shrinkage: float = 0.0
    item_shrinkage: float = 0.0


@dataclass(frozen=True, eq=False)
class Posterior(Record):
    weight_unit: float
    """The weight that counts as one rating."""
    usual_time_effect: float
    """The mean over the log of all that time adds. A score without a time gets this."""
    users: Population = part(
        rows="users",
        columns="items",
        own_features="user_features",
        other_features="item_features",
        factors="factors",
        one="one",
    )
    items: Population = part(
        rows="items",
        columns="users",
        own_features="item_features",
        other_features="user_features",
        factors="factors",
        one="one",
    )
    trend: Paths = part(rows="one")
    ordinal: OrdinalScale = part()
    neighbourhood: Neighbourhood = part(items="items")
    corrections: Corrections = part(users="users", items="items")
    stacking: Stacking = part()

    @classmethod
    def migrate(cls, arrays: dict[str, NDArray[Any]], version: int) -> dict[str, NDArray[Any]]:
        return (
            format_1.migrated(arrays) | Stacking().to_arrays("stacking.")
            if version == 1
            else arrays
        )

    @property
    def knows_time(self) -> bool:
        return bool(self.trend.variances.any())

    def sides(self, side: Side) -> tuple[Population, Population]:
        """This side, and the other."""
        return (self.users, self.items) if side == "users" else (self.items, self.users)

    def is_consistent(self) -> bool:
        """Whether the lengths that no shared axis ties together agree, as a loaded file's must."""
        return (
            self.users.is_consistent(self.ordinal.n_gaps)
            and self.items.is_consistent(0)
            and self.trend.is_consistent()
            and self.ordinal.is_consistent()
            and self.weight_unit > 0
            and min(self.stacking.user_shrinkage, self.stacking.item_shrinkage) >= 0
        )


def other_side(side: Side) -> Side:
    return "items" if side == "users" else "users"


def variance_basis(counts: Ints) -> Floats:
    """Curves that fall with a row's number of ratings, at several paces."""
    return 1 / (1 + counts[:, None] / np.array(VARIANCE_PACES))
