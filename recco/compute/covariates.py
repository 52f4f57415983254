"""Attributes of users, or of items, as engines read them."""

from __future__ import annotations

from dataclasses import dataclass

from scipy import sparse

from recco.compute.arrays import Ints


@dataclass(frozen=True, eq=False)
class Covariates:
    """A sparse design matrix, whose features come in groups: one for each column of the table."""

    matrix: sparse.csr_array
    """(rows, features), float32. Within a group a row has a length of about 1, or 0 if blank."""
    groups: Ints
    """The group of each feature, in rising order."""
    names: tuple[str, ...]
    """The column behind each group."""

    def take_rows(self, rows: Ints) -> Covariates:
        return Covariates(self.matrix[rows], self.groups, self.names)
