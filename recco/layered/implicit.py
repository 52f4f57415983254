"""Implicit feedback: what a row's place in the mask says about it, whatever its ratings are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recco.compute.arrays import Floats, Ints
from recco.compute.communicator import Communicator, Split
from recco.compute.exposure import DAMPING, Exposure
from recco.compute.records import Record, array, part
from recco.compute.triples import Triples

COMPONENTS = slice(3, None)
"""The features that follow the constant and the parabola."""
COUNT_POWER = 0.6
"""Between a sum over a row's cells (0) and their mean (1)."""
LEAST_SCALE = 0.5
"""Of the log count and its square. Counts that hardly differ must not pass for a signal."""
N_EXTREMES = 4
"""The range of counts leaves out this many rows at each end, so that it is no one person's."""
MAX_SAMPLE = 1_000_000


@dataclass(frozen=True, eq=False)
class ImplicitFeatures(Record):
    """A constant, a parabola in the log count, and the row's projection on the mask's SVD."""

    fewest: int
    most: int
    """The range of counts in training; the parabola is not trusted beyond it."""
    exposure: Exposure = part(columns="columns")
    centres: Floats = array("features")
    scales: Floats = array("features")

    @classmethod
    def fit(
        cls, exposure: Exposure, cells: Triples, split: Split
    ) -> tuple[ImplicitFeatures, Floats]:
        """The recipe, and the features of the rows that it was fitted on."""
        counts, projection = split.ratings.sum((cells.counts, exposure.project(cells)))
        ordered = ordered_counts(counts, split.rows)
        spare = min(N_EXTREMES, len(ordered) // 10)
        fewest, most = map(int, ordered[[spare, -1 - spare]])
        raw = _raw_features(projection, counts, fewest, most)
        centres, scales = split.rows.mean(raw), np.sqrt(split.rows.variance(raw))
        centres[0] = 0
        scales[1:3] = np.maximum(scales[1:3], LEAST_SCALE)
        # One scale for all, so that weak components stay so.
        scales[COMPONENTS] = scales[COMPONENTS].max(initial=0)
        scales[scales < 1e-4] = 1
        return cls(fewest, most, exposure, centres, scales), (raw - centres) / scales

    def per_cell(self, coefficients: Floats) -> Floats:
        """What a cell in each column adds to `features @ coefficients`, before `cell_weight`."""
        by_component = np.insert((coefficients / self.scales)[COMPONENTS], 0, 0)
        return self.exposure.basis @ by_component.astype(np.float32)

    def of_counts(self, counts: Floats, coefficients: Floats) -> Floats:
        """What the count adds to `features @ coefficients`, but for a constant."""
        activity, slopes = _activity(counts, self.fewest, self.most), coefficients / self.scales
        return activity * (slopes[1] + activity * slopes[2])

    def of(self, cells: Triples) -> Floats:
        raw = _raw_features(self.exposure.project(cells), cells.counts, self.fewest, self.most)
        return (raw - self.centres) / self.scales


def ordered_counts(counts: Ints | Floats, shards: Communicator) -> Ints:
    """The rows' counts in rising order or, of very many rows, a sample."""
    return shards.sample([counts], MAX_SAMPLE, np.sort)


def cell_weight(counts: Floats) -> Floats:
    return (counts + DAMPING) ** -COUNT_POWER


def _activity(counts: Floats, fewest: int, most: int) -> Floats:
    return np.log((counts.clip(fewest, most) + 1) / np.float32((fewest + 1) * (most + 1)) ** 0.5)


def _raw_features(projection: Floats, counts: Ints, fewest: int, most: int) -> Floats:
    sizes = counts[:, None].astype(np.float32)
    activity = _activity(sizes, fewest, most)
    # The first component only repeats the count.
    components = projection[:, 1:] * cell_weight(sizes)
    return np.hstack([np.ones_like(sizes), activity, activity**2, components])
