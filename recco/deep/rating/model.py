"""A trained DeepCC rating model, in NumPy alone: it predicts and takes new rows without torch.

    rating = level + spread * (offset[u] + offset[i] + Hr[u] T Hc[i]' + CODE_SCALE * z[u] . z[i])

A row's offset, code z and memberships H are what its side's encoder makes of its ratings.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from recco.bregman.offsets import shrunken_means
from recco.compute.arrays import Floats, Ints, take
from recco.compute.records import Record, array, part
from recco.compute.triples import Triples

CODE_SCALE = 0.3
DAMPING = 5.0
"""Added to a row's count before its sums are divided, so that a few ratings say little."""
PAIRS_PER_CHUNK = 2048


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


@dataclass(frozen=True, eq=False)
class Encoder(Record):
    """The arrays of a `rating_network.EncoderNetwork`, which gives the formulas."""

    shrinkage: float
    low_count: float
    """Training saw few rows with fewer ratings than this."""
    usual_count: float
    rating_embeddings: Floats = array("columns", "hidden")
    mask_embeddings: Floats = array("columns", "hidden")
    exposure_basis: Floats = array("columns", "exposure")
    from_features: Dense = part(outputs="hidden")
    to_offset: Dense = part(inputs="hidden")
    to_code: Dense = part(inputs="hidden", outputs="code")
    inference: Dense = part(inputs="code", outputs="clusters")
    average_hidden: Floats = array("hidden")
    """The mean of the hidden units behind the training ratings."""

    def is_sound(self) -> bool:
        """Whether what the names of the axes cannot promise holds too."""
        return (
            len(self.from_features.weights) == self.exposure_basis.shape[1] + 2
            and len(self.to_offset.biases) == 1
            and len(self.inference.biases) > 0
            and min(self.shrinkage, self.low_count, self.usual_count) >= 0
        )

    def __call__(self, cells: Triples, column_biases: Floats) -> Profiles:
        """Encode new rows of standardised ratings.

        A history shorter than the network is used to has only just begun, so its length and its
        choice of columns mislead. What the network reads into those fades; its ratings count fully.
        """
        column_biases = column_biases.astype(np.float64)
        biases = shrunken_means(cells, column_biases, self.shrinkage)
        residuals = cells.values - biases[cells.rows] - column_biases[cells.columns]
        # SciPy would copy every embedding to 64 bits for the sake of one newcomer.
        mask = cells.to_csr(cells.measure.astype(np.float32))
        ratings = cells.to_csr((cells.measure * residuals).astype(np.float32))
        counts = np.bincount(cells.rows, cells.measure, cells.n_rows)[:, None]
        exposure = mask @ self.exposure_basis / (counts + DAMPING)
        log_counts = np.log((counts.clip(self.low_count) + 1) / (self.usual_count + 1))
        damping = np.sqrt(counts + DAMPING)

        def activate(own_biases: Floats, sums: Floats) -> Floats:
            features = self.from_features(np.column_stack([exposure, own_biases, log_counts]))
            return np.tanh(features + sums / damping)

        choices = mask @ self.mask_embeddings
        hidden = activate(biases, choices + ratings @ self.rating_embeddings)
        doubt = 1 - np.minimum(1, (counts + 1) / max(self.low_count, 1)) ** 2
        hidden += doubt * (self.average_hidden - activate(np.zeros_like(biases), choices))
        codes = self.to_code(hidden)
        memberships = softmax(self.inference(codes), axis=1)
        return Profiles(biases, biases + self.to_offset(hidden)[:, 0], codes, memberships)


@dataclass(frozen=True, eq=False)
class LatentSide(Record):
    """The users, or the items."""

    encoder: Encoder = part(columns="columns", code="code", clusters="clusters")
    known: Profiles = part(rows="rows", code="code", clusters="clusters")

    def profiles(self, rows: Ints) -> Profiles:
        """The profiles of some rows. An UNKNOWN one is a row with no ratings."""
        known, blank = self.known.to_arrays(), self._blank.to_arrays()
        return Profiles(**{name: take(known[name], rows, blank[name]) for name in known})

    @cached_property
    def _blank(self) -> Profiles:
        n_columns = len(self.encoder.rating_embeddings)
        no_cells = Triples(
            np.zeros(2, np.int64), np.empty(0, np.int32), np.empty(0), None, n_columns
        )
        return self.encoder(no_cells, np.zeros(n_columns))


@dataclass(frozen=True, eq=False)
class LatentModel(Record):
    level: float
    spread: float
    """The standard deviation of the training ratings."""
    mean_weight: float
    n_steps: int
    users: LatentSide = part(rows="users", columns="items", code="code", clusters="user_clusters")
    items: LatentSide = part(rows="items", columns="users", code="code", clusters="item_clusters")
    blocks: Floats = array("user_clusters", "item_clusters")
    """T: what each pair of clusters adds."""

    def predict(self, users: Ints, items: Ints) -> Floats:
        scores = np.empty(len(users))
        for first in range(0, len(users), PAIRS_PER_CHUNK):
            chunk = slice(first, first + PAIRS_PER_CHUNK)
            user, item = self.users.profiles(users[chunk]), self.items.profiles(items[chunk])
            scores[chunk] = (
                user.offsets
                + item.offsets
                + np.vecdot(user.memberships @ self.blocks, item.memberships)
                + CODE_SCALE * np.vecdot(user.codes, item.codes)
            )
        return self.level + self.spread * scores

    def fold_in(self, own: LatentSide, other: LatentSide, rows: Ints, cells: Triples) -> None:
        """Overwrite the profiles of `rows` with what the encoder makes of their `cells`."""
        cells = standardised_cells(cells, self.level, self.spread, self.mean_weight)
        encoded = own.encoder(cells, other.known.biases)
        for name, values in encoded.to_arrays().items():
            getattr(own.known, name)[rows] = values


def standardised_cells(cells: Triples, level: float, spread: float, mean_weight: float) -> Triples:
    """The cells as the networks read them, free of the units of ratings and of weights."""
    weights = cells.measure / mean_weight
    return replace(cells, values=(cells.values - level) / (spread or 1), weights=weights)
