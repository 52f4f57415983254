"""A trained DeepCC rating model, in NumPy alone: it predicts and takes new rows without torch.

    rating = level + spread * (offset[u] + offset[i] + Hr[u] T Hc[i]' + CODE_SCALE * z[u] . z[i]
                               + trend(t) + drift[u](t) + drift[i](t))

A row's offset, code z, memberships H and drift are what its side's encoder makes of its ratings,
their times and its attributes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from recco.compute.arrays import Floats, Ints, take
from recco.compute.bias import shrunken_means
from recco.compute.covariates import Covariates
from recco.compute.query import Query
from recco.compute.records import Record, array, part
from recco.compute.triples import Triples
from recco.deep.rating.dynamics import NEVER, Trend, recency, recent_means
from recco.deep.rating.priors import AttributeModel

Arrays = dict[str, NDArray[Any]]

CODE_SCALE = 0.3
"""Keeps the product of two fresh codes small beside the ratings' spread."""
DAMPING = 5.0
"""Added to a row's count before its sums are divided, so that a few ratings say little."""
PAIRS_PER_CHUNK = 2048
"""Their gathered profiles stay in a CPU's cache."""
ROWS_PER_CHUNK = 20_000
"""Bounds the hidden units that are held at once when a whole catalogue is encoded."""

N_UNCERTAINTIES = 4
"""The columns of `LatentModel.uncertainty`: two for each side."""

_SHARED_AXES = {axis: axis for axis in ("code", "clusters", "memories")}


@dataclass(frozen=True, eq=False)
class Dense(Record):
    weights: Floats = array("inputs", "outputs")
    biases: Floats = array("outputs")

    def __call__(self, inputs: Floats) -> Floats:
        return inputs @ self.weights + self.biases


@dataclass(frozen=True, eq=False)
class Profiles(Record):
    """All that a prediction needs to know of each row."""

    biases: Floats = array("rows")
    """Under the bias model alone. The other side's encoder reads ratings less these."""
    offsets: Floats = array("rows")
    codes: Floats = array("rows", "code")
    memberships: Floats = array("rows", "clusters")
    counts: Floats = array("rows")
    squared_errors: Floats = array("rows")
    """The sum of the row's squared residuals under the bias model."""
    latest: Floats = array("rows", fill=NEVER)
    """The time of the row's last rating."""
    drifts: Floats = array("rows", "memories")
    """What the row's latest ratings add at that time. Each part fades at its own rate."""

    @classmethod
    def migrate(cls, arrays: Arrays, version: int) -> Arrays:
        zeros = np.zeros(len(arrays["biases"]))
        added = {"counts": zeros, "squared_errors": zeros, "latest": zeros + NEVER}
        return added | {"drifts": np.zeros((len(zeros), 0))} | arrays


@dataclass(frozen=True, eq=False)
class Encoder(Record):
    """The arrays of a `network.EncoderNetwork`, which gives the formulas."""

    shrinkage: float
    low_count: float
    """Training saw few rows with fewer ratings than this. 0 if it was shown newcomers."""
    usual_count: float
    rating_embeddings: Floats = array("columns", "hidden")
    mask_embeddings: Floats = array("columns", "hidden")
    feedback_basis: Floats = array("columns", "feedback")
    from_features: Dense = part(outputs="hidden")
    to_offset: Dense = part(inputs="hidden")
    to_code: Dense = part(inputs="hidden", outputs="code")
    inference: Dense = part(inputs="code", outputs="clusters")
    average_hidden: Floats = array("hidden")
    """The mean of the hidden units behind the training ratings."""

    attributes: AttributeModel = part(features="features", components="components")
    from_attributes: Floats = array("components", "hidden")
    memories: Floats = array("memories")
    drift_gains: Floats = array("memories")

    @classmethod
    def migrate(cls, arrays: Arrays, version: int) -> Arrays:
        """Format 1 knew neither attributes nor time."""
        added: Arrays = {"from_attributes": np.zeros((0, len(arrays["average_hidden"])))}
        added |= dict.fromkeys(("memories", "drift_gains"), np.zeros(0))
        renamed = {name.replace("exposure_", "feedback_"): array for name, array in arrays.items()}
        return added | AttributeModel.empty().to_arrays("attributes.") | renamed

    def is_sound(self) -> bool:
        """Whether what the names of the axes cannot promise holds too."""
        return (
            len(self.from_features.weights) == self.feedback_basis.shape[1] + 2
            and len(self.to_offset.biases) == 1
            and len(self.inference.biases) > 0
            and min(self.shrinkage, self.low_count, self.usual_count) >= 0
            and bool((self.memories > 0).all())
        )

    def __call__(
        self, cells: Triples, column_biases: Floats, covariates: Covariates | None = None
    ) -> Profiles:
        """Encode new rows of standardised ratings, less their trend.

        A history shorter than the network is used to has only just begun, so its length and its
        choice of columns mislead. What the network reads into those fades; its ratings count fully.
        """
        rows, priors = cells.rows, self.attributes.means(covariates, cells.n_rows)
        column_biases = column_biases.astype(np.float64, copy=False)
        surprises = cells.with_values(cells.values - priors[rows])
        biases = priors + shrunken_means(surprises, column_biases, self.shrinkage)
        residuals = cells.values - biases[rows] - column_biases[cells.columns]
        latest, recent = recent_means(cells.with_values(residuals), self.memories)
        # SciPy would copy every embedding to 64 bits for the sake of one newcomer.
        mask = cells.to_csr(cells.measure.astype(np.float32))
        ratings = cells.to_csr((cells.measure * residuals).astype(np.float32))
        counts = np.bincount(rows, cells.measure, cells.n_rows).astype(np.float64)[:, None]
        feedback = mask @ self.feedback_basis / (counts + DAMPING)
        log_counts = np.log((counts.clip(self.low_count) + 1) / (self.usual_count + 1))
        damping = np.sqrt(counts + DAMPING)
        context = self.attributes.components(covariates, cells.n_rows) @ self.from_attributes

        def activate(own_biases: Floats, sums: Floats) -> Floats:
            features = self.from_features(np.column_stack([feedback, own_biases, log_counts]))
            return np.tanh(features + context + sums / damping)

        choices = mask @ self.mask_embeddings
        hidden = activate(biases, choices + ratings @ self.rating_embeddings)
        shortfall = 1 - np.minimum(1, (counts + 1) / max(self.low_count, 1)) ** 2
        hidden += shortfall * (self.average_hidden - activate(np.zeros_like(biases), choices))
        codes = self.to_code(hidden)
        return Profiles(
            biases,
            biases + self.to_offset(hidden)[:, 0],
            codes,
            softmax(self.inference(codes), axis=1),
            counts[:, 0],
            np.bincount(rows, cells.measure * residuals**2, cells.n_rows).astype(np.float64),
            latest,
            recent * self.drift_gains,
        )


@dataclass(frozen=True, eq=False)
class LatentSide(Record):
    """The users, or the items."""

    encoder: Encoder = part(columns="columns", features="features", **_SHARED_AXES)
    known: Profiles = part(rows="rows", **_SHARED_AXES)

    def profiles(self, rows: Ints) -> Profiles:
        """The profiles of some rows. An UNKNOWN one is a row with no ratings."""
        known, blank = self.known.to_arrays(), self._blank.to_arrays()
        return Profiles(**{name: take(known[name], rows, blank[name]) for name in known})

    def drift(self, profiles: Profiles, times: Floats) -> Floats:
        return np.vecdot(profiles.drifts, recency(times - profiles.latest, self.encoder.memories))

    @cached_property
    def _blank(self) -> Profiles:
        n_columns = len(self.encoder.rating_embeddings)
        no_cells = Triples(
            np.zeros(2, np.int64), np.empty(0, np.int32), np.empty(0), None, n_columns
        )
        return self.encoder(no_cells, np.zeros(n_columns))


@dataclass(frozen=True, eq=False)
class Units(Record):
    """What frees the networks' inputs of the units of ratings, of weights and of the calendar."""

    level: float
    spread: float
    """The standard deviation of the training ratings."""
    mean_weight: float
    last_day: float
    """Times count from here, so that single precision can tell recent minutes apart."""

    @classmethod
    def of(cls, cells: Triples) -> Self:
        level = float(np.average(cells.values, weights=cells.weights))
        spread = float(np.sqrt(np.average((cells.values - level) ** 2, weights=cells.weights)))
        last_day = 0.0 if cells.times is None else float(np.nan_to_num(np.fmax.reduce(cells.times)))
        return cls(level, spread, float(cells.measure.mean()), float(np.ceil(last_day)))

    def days(self, times: Floats) -> Floats:
        return np.nan_to_num(times - self.last_day, nan=NEVER)

    def standardised(self, cells: Triples) -> Triples:
        return replace(
            cells,
            values=(cells.values - self.level) / (self.spread or 1),
            weights=cells.measure / self.mean_weight,
            times=None if cells.times is None else self.days(cells.times),
        )


@dataclass(frozen=True, eq=False)
class LatentModel(Record):
    n_steps: int
    noise: float
    """The mean squared residual under the bias model, in the networks' units."""
    units: Units = part()
    trend: Trend = part()
    users: LatentSide = part(
        rows="users",
        columns="items",
        features="user_features",
        code="code",
        clusters="user_clusters",
    )
    items: LatentSide = part(
        rows="items",
        columns="users",
        features="item_features",
        code="code",
        clusters="item_clusters",
    )
    blocks: Floats = array("user_clusters", "item_clusters")
    """T: what each pair of clusters adds."""

    @classmethod
    def migrate(cls, arrays: Arrays, version: int) -> Arrays:
        units = ("level", "spread", "mean_weight")
        moved = {f"units.{name}" if name in units else name: a for name, a in arrays.items()}
        added = {"noise": np.array(1.0), "units.last_day": np.array(0.0)}
        return added | Trend.flat().to_arrays("trend.") | moved

    def is_sound(self) -> bool:
        """Whether what the names of the axes cannot promise holds too."""
        sides = all(
            side.encoder.is_sound()
            and (side.known.counts >= 0).all()
            and (side.known.squared_errors >= 0).all()
            for side in (self.users, self.items)
        )
        return sides and min(self.units.mean_weight, self.noise) > 0

    def predict(self, query: Query) -> Floats:
        scores = np.empty(len(query))
        for first in range(0, len(query), PAIRS_PER_CHUNK):
            chunk = slice(first, first + PAIRS_PER_CHUNK)
            user = self.users.profiles(query.users[chunk])
            item = self.items.profiles(query.items[chunk])
            scores[chunk] = (
                user.offsets
                + item.offsets
                + np.vecdot(user.memberships @ self.blocks, item.memberships)
                + CODE_SCALE * np.vecdot(user.codes, item.codes)
            )
            if query.times is not None:
                days = self.units.days(query.times[chunk])
                drifts = self.users.drift(user, days) + self.items.drift(item, days)
                scores[chunk] += self.trend.at(days) + drifts
        return self.units.level + self.units.spread * scores

    def uncertainty(self, query: Query) -> Floats:
        """(pairs, N_UNCERTAINTIES): how few ratings each side has, and how erratic they are."""
        features = []
        for side, rows in ((self.users, query.users), (self.items, query.items)):
            counts, squares = take(side.known.counts, rows), take(side.known.squared_errors, rows)
            variances = (squares / self.noise + DAMPING) / (counts + DAMPING)
            features += [1 / np.sqrt(1 + counts), np.log(variances)]
        return np.column_stack(features).astype(np.float64)

    def fold_in(
        self, own: LatentSide, rows: Ints, cells: Triples, covariates: Covariates | None = None
    ) -> None:
        """Overwrite the profiles of `rows` with what the encoder of `own` makes of them."""
        other = self.items if own is self.users else self.users
        cells = self.trend.removed_from(self.units.standardised(cells))
        for first in range(0, len(rows), ROWS_PER_CHUNK):
            chunk = np.arange(first, min(first + ROWS_PER_CHUNK, len(rows)))
            features = covariates and covariates.take_rows(chunk)
            encoded = own.encoder(cells.take_rows(chunk), other.known.biases, features)
            for name, values in encoded.to_arrays().items():
                getattr(own.known, name)[rows[chunk]] = values


@dataclass(frozen=True)
class Validation:
    """The ratings that were held out of a fit, and the model at its best step on the rest."""

    model: LatentModel
    kept: Triples
    held: Triples

    @property
    def query(self) -> Query:
        return Query(self.held.rows, self.held.columns, self.held.times)
