"""How a table of attributes becomes the features of a regression."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recco.attributes.conversion import Kind
from recco.attributes.encoders import ENCODERS, Encoder
from recco.attributes.packing import Arrays, unpacking
from recco.attributes.table import Attributes
from recco.compute.arrays import UNKNOWN
from recco.compute.covariates import Covariates
from recco.compute.ragged import starts_of
from recco.tables.ids import Ids


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """How a table of attributes becomes features, as learnt from the ids that have ratings.

    Attributes
    ----------
    encoders : tuple
        One for each column that gave a feature. A column that is constant, or that has another
        category on every row, gives none.

    Examples
    --------
    >>> import recco
    >>> table = {"item": list("abcd"), "tags": ["red|wool", "red", "wool", "silk"]}
    >>> items = recco.read_attributes(table, "item")
    >>> encoding = Encoding.fit(items, items.ids)
    >>> encoding.feature_names
    ['tags: red', 'tags: wool']
    >>> encoding.transform(items, ["b", "stranger"]).matrix.toarray().tolist()
    [[1.0, 0.0], [0.0, 0.0]]
    """

    encoders: tuple[Encoder, ...]

    @classmethod
    def fit(cls, attributes: Attributes, rated_ids: Ids | Iterable[str]) -> Encoding:
        rows = attributes.rows_of(rated_ids)
        rows = rows[rows != UNKNOWN]
        fitted = (
            ENCODERS[kind].fit(name, kind, attributes.cells(name, rows))
            for name, kind in attributes.kinds.items()
            if len(rows)
        )
        return cls(tuple(encoder for encoder in fitted if encoder.labels))

    def __repr__(self) -> str:
        return f"Encoding({self.n_features:,} features from {len(self.encoders):,} columns)"

    @cached_property
    def widths(self) -> dict[str, int]:
        """The number of features of each column that has any."""
        return {encoder.name: len(encoder.labels) for encoder in self.encoders}

    @property
    def n_features(self) -> int:
        return sum(self.widths.values())

    @property
    def kinds(self) -> dict[str, Kind]:
        return {encoder.name: encoder.kind for encoder in self.encoders}

    @property
    def feature_names(self) -> list[str]:
        """Such as "genres: comedy" and "year: near 1995"."""
        return [f"{encoder.name}: {label}" for encoder in self.encoders for label in encoder.labels]

    def transform(self, attributes: Attributes, ids: Ids | Iterable[str]) -> Covariates:
        """A row of features for each of `ids`: zeros for one that `attributes` lacks."""
        rows = attributes.rows_of(ids)
        known = rows != UNKNOWN
        blocks = [sparse.csr_array((known.sum(), 0), dtype=np.float32)]
        for encoder in self.encoders:
            cells = attributes.as_kind(encoder.name, encoder.kind).take(rows[known])
            blocks.append(encoder.transform(cells))
        found = sparse.hstack(blocks, format="csr", dtype=np.float32)
        found.eliminate_zeros()
        found.sort_indices()
        starts = found.indptr[starts_of(known)].astype(np.int32)
        entries = (found.data, found.indices.astype(np.int32, copy=False), starts)
        matrix = sparse.csr_array(entries, shape=(len(rows), self.n_features))
        groups = np.repeat(
            np.arange(len(self.encoders), dtype=np.int32), np.array([*self.widths.values()], int)
        )
        return Covariates(matrix, groups, tuple(self.widths))

    def pack(self) -> tuple[dict[str, Any], Arrays]:
        """As JSON and arrays of numbers."""
        arrays: Arrays = {}
        for number, encoder in enumerate(self.encoders):
            arrays |= encoder.pack(str(number))
        return {"kinds": [list(pair) for pair in self.kinds.items()]}, arrays

    @classmethod
    def unpack(cls, described: Any, arrays: Mapping[str, NDArray[Any]]) -> Encoding:
        """The inverse of `pack`, for data that may be damaged."""
        with unpacking("the encoding of attributes"):
            encoders = (
                ENCODERS[kind].unpack(str(name), kind, arrays, str(number))
                for number, (name, kind) in enumerate(described["kinds"])
            )
            return cls(tuple(encoders))
