"""One column of attributes as features, which share a prior variance in a regression.

Each row has a length of about 1 within a column, so that a column's variance is the variance of
its effect, whatever its kind.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from recco.attributes.conversion import TYPES, Kind
from recco.attributes.kinds import POSTCODE
from recco.attributes.list_columns import list_lengths
from recco.attributes.packing import Arrays, pack_column, unpack_column
from recco.attributes.terms import Analyzer, districts, term_batches, whole, words
from recco.compute.arrays import UNKNOWN, Floats
from recco.tables.cells import TEXT
from recco.tables.header_words import name_key
from recco.tables.times import as_days

MIN_IDS = 2
"""A feature of a single id only repeats that id's own offset."""
MAX_TERMS = 50_000
"""The commonest terms of a column that are kept. Each has a coefficient for every factor."""
N_KNOTS = 13
"""Quantiles between which a number's effect is linear: enough for a rise, a peak and a fall."""
MAX_CODES = 32
"""With no more distinct values than this, each is a knot, since the numbers may be codes."""
MAX_COMPONENTS = 32
"""Principal components kept of a vector. Unlike words, each costs time on every row."""
MAX_PCA_ROWS = 20_000
"""Rows, evenly spread, from which the components are found."""


@dataclass(frozen=True, eq=False)
class Indicators:
    """Categories, tags and words: each of a row's n known terms has the value 1 / sqrt(n)."""

    name: str
    kind: Kind
    terms: pa.Array

    @classmethod
    def fit(cls, name: str, kind: Kind, cells: pa.Array) -> Self:
        counted = [
            pa.table({"term": terms, "n": np.bincount(matrix.indices, minlength=len(terms))})
            for matrix, terms in term_batches(cells, _analyzer(name, kind))
        ]
        totals = pa.concat_tables(counted).group_by("term", use_threads=False)
        totals = totals.aggregate([("n", "sum")])
        n_ids = totals["n_sum"].to_numpy()
        varying = totals.filter((n_ids >= MIN_IDS) & (n_ids < len(cells)))
        commonest = varying.sort_by([("n_sum", "descending"), ("term", "ascending")])[:MAX_TERMS]
        return cls(name, kind, pa.array(sorted(commonest["term"].to_pylist()), TEXT))

    @property
    def labels(self) -> list[str]:
        return list(self.terms.to_pylist())

    def transform(self, cells: pa.Array) -> sparse.csr_array:
        blocks = [sparse.csr_array((0, len(self.terms)), dtype=np.float32)]
        for matrix, terms in term_batches(cells, _analyzer(self.name, self.kind)):
            places = pc.index_in(terms, self.terms).fill_null(UNKNOWN).to_numpy()
            known = matrix[:, places != UNKNOWN]
            n_terms = np.diff(known.indptr)
            values = np.repeat(np.maximum(n_terms, 1).astype(np.float32) ** -0.5, n_terms)
            entries = (values, places[places != UNKNOWN][known.indices], known.indptr)
            blocks.append(sparse.csr_array(entries, shape=(len(n_terms), len(self.terms))))
        return sparse.vstack(blocks, format="csr")

    def pack(self, prefix: str) -> Arrays:
        return pack_column(self.terms, f"{prefix}.terms")

    @classmethod
    def unpack(cls, name: str, kind: Kind, arrays: Mapping[str, Any], prefix: str) -> Self:
        return cls(name, kind, unpack_column(arrays, f"{prefix}.terms", TEXT))


@dataclass(frozen=True, eq=False)
class Splines:
    """Numbers and dates: linear B-splines on quantile knots, a trend, and a flag for a blank.

    The splines let the effect bend. The trend, which runs from the first knot to the last, lets all
    rows inform its slope. Past the outer knots the effect is flat, so an outlier does no harm.
    """

    name: str
    kind: Kind
    knots: Floats
    flags_blanks: bool

    @classmethod
    def fit(cls, name: str, kind: Kind, cells: pa.Array) -> Self:
        values = _numbers_or_days(cells)
        filled = values[~np.isnan(values)]
        knots, counts = np.unique(filled, return_counts=True)
        if len(knots) > MAX_CODES or (counts < MIN_IDS).any():
            n_knots = min(N_KNOTS, len(filled) // MIN_IDS)
            shares = np.linspace(0, 1, n_knots)
            knots = np.unique(np.quantile(filled, shares, method="nearest") if n_knots else [])
        flags_blanks = min(len(filled), len(values) - len(filled)) >= MIN_IDS
        return cls(name, kind, knots if len(knots) > 1 else knots[:0], flags_blanks)

    @property
    def labels(self) -> list[str]:
        spelt = [
            str(np.datetime64(round(knot), "D")) if self.kind == "date" else f"{knot:.6g}"
            for knot in self.knots
        ]
        trend = ["trend"] * (len(spelt) > 2)
        return [f"near {knot}" for knot in spelt] + trend + ["blank"] * self.flags_blanks

    def transform(self, cells: pa.Array) -> sparse.csr_array:
        values, n_knots = _numbers_or_days(cells), len(self.knots)
        blank, blocks = np.isnan(values), []
        if n_knots:
            rows = np.flatnonzero(~blank)
            place = np.interp(values[rows], self.knots, np.arange(n_knots))
            below = np.minimum(place.astype(np.int32), n_knots - 2)
            weights = np.concatenate([below + 1 - place, place - below])
            coordinates = (np.tile(rows, 2), np.concatenate([below, below + 1]))
            blocks.append(sparse.csr_array((weights, coordinates), shape=(len(values), n_knots)))
            if n_knots > 2:
                trend = np.zeros((len(values), 1))
                trend[rows, 0] = 2 * place / (n_knots - 1) - 1
                blocks.append(sparse.csr_array(trend))
        if self.flags_blanks:
            blocks.append(sparse.csr_array(blank[:, None]))
        return sparse.hstack(blocks, format="csr", dtype=np.float32)

    def pack(self, prefix: str) -> Arrays:
        return {f"{prefix}.knots": self.knots, f"{prefix}.blanks": np.array(self.flags_blanks)}

    @classmethod
    def unpack(cls, name: str, kind: Kind, arrays: Mapping[str, Any], prefix: str) -> Self:
        knots = arrays[f"{prefix}.knots"]
        if knots.shape == (1,) or knots.ndim != 1 or not (np.diff(knots) > 0).all():
            raise ValueError("knots must rise")
        return cls(name, kind, knots, bool(arrays[f"{prefix}.blanks"]))


@dataclass(frozen=True, eq=False)
class Components:
    """Vectors: their leading principal components, scaled to a mean squared length of 1."""

    name: str
    kind: Kind
    mean: Floats
    projection: Floats
    """(the vectors' length, components)."""

    MAX_LENGTH = 3.0
    """A longer row is shortened to this, as a number is clipped to the outer knots."""

    @classmethod
    def fit(cls, name: str, kind: Kind, cells: pa.Array) -> Self:
        from sklearn.decomposition import PCA

        sizes = list_lengths(cells)
        width = int(np.bincount(sizes[sizes > 0], minlength=1).argmax())
        rows = np.flatnonzero((sizes == width) & (sizes > 0))
        vectors = _as_matrix(cells.take(rows[:: 1 + len(rows) // MAX_PCA_ROWS]), width)
        if len(vectors) <= MIN_IDS or (vectors == vectors[0]).all():
            return cls(name, kind, np.zeros(width), np.zeros((width, 0)))
        n_components = min(MAX_COMPONENTS, width, len(vectors) - 1)
        pca = PCA(n_components, random_state=0).fit(vectors.astype(np.float64))
        return cls(name, kind, pca.mean_, pca.components_.T / pca.explained_variance_.sum() ** 0.5)

    @property
    def labels(self) -> list[str]:
        return [f"component {number + 1}" for number in range(self.projection.shape[1])]

    def transform(self, cells: pa.Array) -> sparse.csr_array:
        usable = list_lengths(cells) == len(self.mean)
        centred = _as_matrix(cells.filter(usable), len(self.mean)) - self.mean.astype(np.float32)
        scores = np.zeros((len(cells), self.projection.shape[1]), np.float32)
        scores[usable] = centred @ self.projection.astype(np.float32)
        excess = np.linalg.norm(scores, axis=1, keepdims=True) / self.MAX_LENGTH
        return sparse.csr_array(scores / np.maximum(excess, 1))

    def pack(self, prefix: str) -> Arrays:
        return {f"{prefix}.mean": self.mean, f"{prefix}.projection": self.projection}

    @classmethod
    def unpack(cls, name: str, kind: Kind, arrays: Mapping[str, Any], prefix: str) -> Self:
        mean, projection = arrays[f"{prefix}.mean"], arrays[f"{prefix}.projection"]
        if (mean.ndim, projection.ndim) != (1, 2) or not np.isfinite(mean @ projection).all():
            raise ValueError("a projection must be a finite matrix")
        return cls(name, kind, mean, projection)


Encoder = Indicators | Splines | Components

ENCODERS: dict[Kind, type[Encoder]] = {
    "category": Indicators,
    "tags": Indicators,
    "text": Indicators,
    "number": Splines,
    "date": Splines,
    "vector": Components,
}


def _analyzer(name: str, kind: Kind) -> Analyzer:
    if kind == "text":
        return words
    return districts if re.fullmatch(POSTCODE, name_key(name)) else whole


def _numbers_or_days(cells: pa.Array) -> Floats:
    values = cells.to_numpy(zero_copy_only=False)
    return as_days(values) if cells.type == TYPES["date"] else values


def _as_matrix(vectors: pa.Array, width: int) -> Floats:
    return vectors.flatten().to_numpy(zero_copy_only=False).reshape(len(vectors), width)
