"""A co-clustering: labels along each axis, and the tables of its reconstruction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recco.bregman.objective import Problem
from recco.bregman.schemes import other_axes
from recco.compute.arrays import Floats, Ints


class Axis(NamedTuple):
    """What belongs to each index of one axis: each row, say.

    A *group* is one cluster from each of the other axes, in C order. For the rows of a matrix, the
    groups are the column clusters.
    """

    labels: Ints
    effects: Floats
    """Zeros in schemes 1 and 2."""
    details: Floats
    """(indices, groups) in scheme 4, else (indices, 0)."""

    def take(self, indices: Ints | slice) -> Axis:
        return Axis(self.labels[indices], self.effects[indices], self.details[indices])

    def terms(self, blocks: Floats) -> Floats:
        """blocks + effects + details as (indices, groups), given `Model.blocks_along` this axis."""
        terms = blocks[self.labels] + self.effects[:, None]
        return terms + self.details if self.details.size else terms


@dataclass(frozen=True, eq=False)
class Model:
    """`schemes.py` says how the tables add up. All of them are in units of the link."""

    problem: Problem
    blocks: Floats
    axes: tuple[Axis, ...]

    @classmethod
    def neutral(cls, problem: Problem, sizes: Sequence[int], labels: Sequence[Ints]) -> Model:
        """These labels, with every cell at the overall mean."""
        axes = []
        for size, own in zip(sizes, labels, strict=True):
            n_details = math.prod(sizes) // size if problem.scheme.has_details else 0
            axes.append(
                Axis(own.astype(np.int32), np.zeros(len(own)), np.zeros((len(own), n_details)))
            )
        return cls(problem, np.zeros(tuple(sizes)), tuple(axes))

    @property
    def labels(self) -> tuple[Ints, ...]:
        return tuple(axis.labels for axis in self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.labels))

    @property
    def n_parameters(self) -> int:
        return self.problem.scheme.n_parameters(self.shape, self.blocks.shape)

    def with_axis(self, axis: int, own: Axis) -> Model:
        return Model(self.problem, self.blocks, (*self.axes[:axis], own, *self.axes[axis + 1 :]))

    def with_blocks(self, blocks: Floats) -> Model:
        return Model(self.problem, blocks, self.axes)

    def blocks_along(self, axis: int) -> Floats:
        """The blocks as (clusters of `axis`, groups)."""
        return self.unfold(self.blocks, axis)

    def unfold(self, table: Floats, axis: int) -> Floats:
        order = (axis, *other_axes(axis, table.ndim))
        return np.ascontiguousarray(table.transpose(order)).reshape(table.shape[axis], -1)

    def fold(self, table: Floats, axis: int) -> Floats:
        """The inverse of `unfold`."""
        sizes = self.blocks.shape
        order = [*range(1, axis + 1), 0, *range(axis + 1, len(sizes))]
        return table.reshape(sizes[axis], *sizes[:axis], *sizes[axis + 1 :]).transpose(order)

    def bare(self, axis: int) -> Model:
        """This model without the blocks and without the terms of `axis`."""
        labels, effects, details = self.axes[axis]
        own = Axis(labels, np.zeros_like(effects), np.zeros_like(details))
        return replace(self.with_axis(axis, own), blocks=np.zeros_like(self.blocks))

    def groups(self, indices: Sequence[Ints], axis: int) -> Ints:
        """The group of each cell as `axis` sees it; `indices` holds an array for each axis."""
        group: Ints = np.zeros((), np.intp)
        for other, size in enumerate(self.blocks.shape):
            if other != axis:
                group = group * size + self.axes[other].labels[indices[other]]
        return group

    def terms(self, indices: Sequence[Ints]) -> Floats:
        """The link of each cell, less the level. The arrays in `indices` broadcast."""
        terms = self.blocks[tuple(map(np.take, self.labels, indices))]
        for axis, (own, index) in enumerate(zip(self.axes, indices, strict=True)):
            if self.problem.scheme.has_effects:
                terms += own.effects[index]
            if self.problem.scheme.has_details:
                terms += own.details[index, self.groups(indices, axis)]
        return terms

    def predict(self, *indices: Ints) -> Floats:
        return self.problem.means(self.terms(indices))

    def reconstruct(self) -> Floats:
        """The whole minimum Bregman information array."""
        return self.predict(*np.indices(self.shape, sparse=True))

    def block_excess(self) -> Floats:
        """How far each block lies from what its clusters lead one to expect.

        Blocks are penalised as a free level, plus a term for each cluster, plus an interaction,
        split so that the squares are least. This is that split's interaction.
        """
        blocks = self.blocks
        excess = blocks - blocks.sum() / blocks.size
        terms = [
            excess.sum(other_axes(axis, blocks.ndim), keepdims=True) / (blocks.size // size + 1)
            for axis, size in enumerate(blocks.shape)
        ]
        return excess - sum(terms)

    def penalties(self, axis: int, own: Axis) -> Floats:
        """What the terms of each index of `own` cost along `axis`, in units of the loss."""
        of_effects = self.problem.effect_ridges[axis] * own.effects**2
        return (of_effects + self.problem.block_ridge * (own.details**2).sum(1)) / 2

    def objective(self, loss: float) -> float:
        """sum w d(z, x) + penalty, given this model's loss."""
        problem = self.problem
        squares = (self.blocks * self.block_excess()).sum()
        penalty = 0.0
        for ridge, own in zip(problem.effect_ridges, self.axes, strict=True):
            squares += np.square(own.details).sum()
            penalty += ridge * np.square(own.effects).sum()
        penalty += problem.block_ridge * squares
        value = problem.information + problem.divergence.factor * (loss + penalty / 2)
        return max(float(value), 0.0)
