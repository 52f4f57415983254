"""A fit of ratings as a `Record`, with room for users and items that it never saw."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recco.bregman.data.matrices import TripleCells
from recco.bregman.divergences import Divergence
from recco.bregman.fit import place
from recco.bregman.model import Axis, Model
from recco.bregman.objective import Problem, Shrinkage, Summary
from recco.bregman.schemes import Scheme
from recco.compute.arrays import UNKNOWN, Floats, Ints, take
from recco.compute.records import Record, array, part, positions
from recco.compute.triples import Triples


@dataclass(frozen=True, eq=False)
class Members(Record):
    """The users, or the items. One that is in no cluster has the label UNKNOWN."""

    shrinkage: float
    labels: Ints = positions("members", into="clusters")
    effects: Floats = array("members")
    details: Floats = array("members", "groups")


@dataclass(frozen=True, eq=False)
class Totals(Record):
    """Over the training ratings."""

    n_ratings: int
    weight: float
    total: float
    smallest: float
    largest: float
    information: float
    objective: float


@dataclass(frozen=True, eq=False)
class Tables(Record):
    """`blocks` has a last row and column for the average member, which UNKNOWN indexes."""

    shrinkage: float
    """Of the blocks and the details. Each side has its own, for its effects."""
    totals: Totals = part()
    blocks: Floats = array("user_clusters", "item_clusters")
    users: Members = part(members="users", clusters="user_clusters")
    items: Members = part(members="items", clusters="item_clusters")

    @classmethod
    def of(cls, model: Model, objective: float) -> Tables:
        problem = model.problem
        user_shares, item_shares = (
            np.bincount(labels, minlength=size) / len(labels)
            for labels, size in zip(model.labels, model.blocks.shape, strict=True)
        )
        means = problem.means(model.blocks)
        means = np.vstack([means, user_shares @ means])
        means = np.column_stack([means, means @ item_shares])
        with np.errstate(divide="ignore"):
            blocks = problem.divergence.link(means) - problem.level
        blocks = blocks.clip(model.blocks.min(), model.blocks.max())
        blocks[:-1, :-1] = model.blocks
        users, items = (
            Members(own, labels, effects, np.pad(details, [(0, 0), (0, int(details.size > 0))]))
            for own, (labels, effects, details) in zip(
                problem.shrinkage.effects, model.axes, strict=True
            )
        )
        totals = Totals(*problem.summary, problem.information, objective)
        return cls(problem.shrinkage.blocks, totals, blocks, users, items)

    @classmethod
    def migrate(cls, arrays: dict[str, NDArray[Any]], version: int) -> dict[str, NDArray[Any]]:
        if version == 1 and "shrinkage" in arrays:  # one shrinkage served for every term
            sides = dict.fromkeys(("users.shrinkage", "items.shrinkage"), arrays["shrinkage"])
            return sides | arrays
        return arrays

    def problem(self, divergence: Divergence, scheme: Scheme) -> Problem:
        own = self.totals
        summary = Summary(own.n_ratings, own.weight, own.total, own.smallest, own.largest)
        shrinkage = Shrinkage((self.users.shrinkage, self.items.shrinkage), self.shrinkage)
        return Problem(divergence, scheme, shrinkage, summary, own.information)

    def scaled(self, factor: float) -> Tables:
        """A copy whose terms are all `factor` times as large."""
        users, items = (
            replace(side, effects=side.effects * factor, details=side.details * factor)
            for side in (self.users, self.items)
        )
        return replace(self, blocks=self.blocks * factor, users=users, items=items)

    def terms(self, users: Ints, items: Ints) -> Floats:
        """As `Model.terms`, but any position may be UNKNOWN."""
        user_labels = take(self.users.labels, users, UNKNOWN)
        item_labels = take(self.items.labels, items, UNKNOWN)
        terms = self.blocks[user_labels, item_labels]
        terms += take(self.users.effects, users)
        terms += take(self.items.effects, items)
        if self.users.details.size:
            terms += self.users.details[users, item_labels] * (users != UNKNOWN)
            terms += self.items.details[items, user_labels] * (items != UNKNOWN)
        return terms

    def admit(self, axis: int, places: Ints, ratings: Triples, problem: Problem) -> None:
        """Overwrite the members at `places` along `axis`, given a row of `ratings` for each.

        A few ratings always fit some cluster by chance. So one of k clusters is joined only if it
        makes them k times as likely as they are for the average member.
        """
        n_clusters = self.blocks.shape[axis] - 1
        joined, cost = self._placed(axis, slice(n_clusters), ratings, problem)
        average, average_cost = self._placed(axis, slice(n_clusters, None), ratings, problem)
        noise = 2 * self.totals.objective / self.totals.n_ratings  # a nat, in units of the cost
        is_sure = (average_cost > cost + noise * np.log(n_clusters)) | (n_clusters == 1)
        joins = is_sure & (ratings.counts > 0)
        own = (self.users, self.items)[axis]
        own.labels[places] = np.where(joins, joined.labels, UNKNOWN)
        own.effects[places] = np.where(joins, joined.effects, average.effects)
        own.details[places] = np.where(joins[:, None], joined.details, average.details)

    def _placed(
        self, axis: int, clusters: slice, ratings: Triples, problem: Problem
    ) -> tuple[Axis, Floats]:
        """Each row's best terms in any of `clusters`, and its part of the objective there."""
        own, other = (self.items, self.users) if axis else (self.users, self.items)
        blocks = self.blocks.T if axis else self.blocks
        shrinkage = Shrinkage((own.shrinkage, other.shrinkage), self.shrinkage)
        problem = replace(problem, shrinkage=shrinkage)
        labels = other.labels % np.int32(blocks.shape[1])
        axes = (
            Axis(np.zeros(1, np.int32), own.effects[:1], own.details[:1]),
            Axis(labels, other.effects, np.ascontiguousarray(other.details[:, clusters])),
        )
        model = place(TripleCells(ratings), Model(problem, blocks[clusters].copy(), axes), 0)
        placed, rows = model.axes[0], ratings.rows
        with np.errstate(all="ignore"):
            errors = problem.divergence(ratings.values, model.predict(rows, ratings.columns))
        penalties = problem.divergence.factor * model.penalties(0, placed)
        return placed, np.bincount(rows, ratings.measure * errors, ratings.n_rows) + penalties
