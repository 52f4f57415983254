"""The item-neighbour correction: who likes a film more than expected will like its sequel so too.

Such links are too many and too local for any low rank. They show in the mask, as partial
correlations between items (Steck's EASE, 2019). A pair's correction is a shrunken mean of the
user's residuals on the item's neighbours. Only each user's largest are kept, and only on items
that they did not rate, so the term stays small.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints, take
from recco.compute.communicator import ALONE, Communicator
from recco.compute.kernels import inner_kernel, kernel
from recco.compute.ragged import find, rows_of, spliced, starts_of
from recco.compute.records import Record, array, lengths, positions
from recco.compute.threads import parallel_map, row_chunks
from recco.compute.triples import Triples

N_NEIGHBOURS = 48
"""Of each item. Further ones are too weak to move a mean."""
RIDGE = 300
"""In raters. It keeps a few shared raters from making two items neighbours."""
SHRINKAGE = 0.02
"""The strength of an imagined neighbour to a residual of 0."""
DRAW_DILUTION = 3
"""A draw has fresh noise, and has absorbed part of the links: its slope is about a third."""
LEAST_GAIN = 0.1
"""The benefit goes as the square of the gain. A hundredth of it is not worth the time and space."""
MAX_PAIRS = 2_000_000_000
"""Past this many pairs of one user's items, neighbours are found from a sample of the users."""
MIN_CORRECTIONS, CORRECTIONS_PER_RATING = 10, 0.75
"""A user keeps this many, and this many more for each rating."""
MAX_CORRECTIONS = 30_000_000
"""Of those further ones, in all, so that a model does not grow with a huge log."""
ROWS_PER_BLOCK = 128
N_STRIPES = 8
CELLS_PER_CHUNK = 20_000
N_BISECTIONS = 24
"""What is worth less than a float32 can show beside the total is not worth keeping."""


@dataclass(frozen=True, eq=False)
class Neighbourhood(Record):
    """Among the most rated items, each one's closest neighbours."""

    items: Ints = positions("covered", into="items")
    """In rising order."""
    neighbours: Ints = positions("covered", "neighbours", into="covered")
    strengths: Floats = array("covered", "neighbours")
    popularity: Floats = array("covered")

    @classmethod
    def fit(
        cls, ratings: Triples, counts: Floats, n_items: int, shards: Communicator
    ) -> Neighbourhood:
        """Cover the `n_items` items with the highest `counts`."""
        items = np.sort(np.argsort(-counts, kind="stable")[:n_items])
        step = shards.stride(int((ratings.counts.astype(float) ** 2).sum()), MAX_PAIRS)
        sample = ratings.take_rows(np.arange(0, ratings.n_rows, step)) if step > 1 else ratings
        gram, places = np.zeros((len(items), len(items)), np.float32), _places(items, sample)
        parallel_map(lambda n: _count_pairs(n, sample.starts, places, gram), range(N_STRIPES))
        return shards.reduce(gram, lambda total: cls._of_gram(items, counts[items], total))

    @classmethod
    def _of_gram(cls, items: Ints, popularity: Floats, gram: Floats) -> Neighbourhood:
        gram[np.diag_indices(len(items))] += RIDGE
        factor = lapack.spotrf(gram.T, overwrite_a=True)[0]
        inverse = lapack.spotri(factor, overwrite_c=True)[0]
        scales = np.diag(inverse) ** -0.5
        n_neighbours = min(N_NEIGHBOURS, len(items))

        def closest(first: int) -> tuple[Ints, Floats]:
            rows = slice(first, first + ROWS_PER_BLOCK)
            symmetric = inverse[rows] + inverse.T[rows]  # LAPACK fills one triangle
            closeness = (-symmetric * scales * scales[rows, None]).clip(min=0) ** 2
            neighbours = np.argpartition(closeness, -n_neighbours)[:, -n_neighbours:].astype(
                np.int32
            )
            return neighbours, np.take_along_axis(closeness, neighbours, axis=1)

        blocks = parallel_map(closest, range(0, len(items), ROWS_PER_BLOCK))
        neighbours, strengths = map(np.concatenate, zip(*blocks, strict=True))
        return cls(items, neighbours, strengths, popularity)

    @classmethod
    def none(cls) -> Neighbourhood:
        items, strengths = np.zeros((0, 0), np.int32), np.zeros((0, 0), np.float32)
        return cls(items.ravel(), items, strengths, strengths.ravel())

    def without(self, items: Bools) -> Neighbourhood:
        """With the flagged items neither covered nor anybody's neighbours."""
        kept = ~items[self.items]
        stays, places = kept[self.neighbours[kept]], (np.cumsum(kept) - 1).astype(np.int32)
        neighbours, strengths = places[self.neighbours[kept]], self.strengths[kept]
        return Neighbourhood(
            self.items[kept], neighbours * stays, strengths * stays, self.popularity[kept]
        )

    def gain(self, noise: Triples, shards: Communicator) -> float:
        """Shrinkage of the correction, in [0, 1], from the residuals of one posterior draw.

        If neighbours share nothing, these are independent, and their slope on their estimates is 0.
        (Residuals from the posterior mean would not do: fitting sets them against each other.)
        """

        estimates = self._estimate(noise, np.zeros(noise.n_rows, np.int64)).of_ratings
        weighted = noise.measure * estimates
        size, product = shards.sum((weighted @ estimates, weighted @ noise.values))
        if size == 0:
            return 0.0
        error = np.sqrt(2 * shards.mean(noise.values**2) / size)  # each link is counted twice
        gain = float(DRAW_DILUTION * (product / size - error))
        return min(gain, 1.0) if gain >= LEAST_GAIN else 0.0

    def largest_estimates(
        self, residuals: Triples, shards: Communicator = ALONE
    ) -> tuple[Ints, Ints, Floats]:
        """Each user's largest estimates on unrated items, as (how many, items, estimates)."""
        per_rating = min(
            CORRECTIONS_PER_RATING, MAX_CORRECTIONS / max(shards.sum(len(residuals)), 1)
        )
        quotas = (per_rating * residuals.counts).astype(np.int64) + MIN_CORRECTIONS
        found = self._estimate(residuals, np.minimum(quotas, len(self.items)))
        is_kept = found.places != UNKNOWN
        items = self.items.astype(np.int32)[found.places[is_kept]]
        return found.counts, items, found.largest[is_kept].astype(np.float16)

    def _estimate(self, residuals: Triples, quotas: Ints) -> _Estimates:
        room = starts_of(quotas)
        found = _Estimates(
            np.zeros(len(residuals), np.float32),
            room,
            np.zeros(residuals.n_rows, np.int64),
            np.full(room[-1], UNKNOWN, np.int32),
            np.zeros(room[-1], np.float32),
        )
        weights = residuals.measure.astype(np.float32)
        cells = residuals.starts, _places(self.items, residuals), residuals.values, weights
        links = self.neighbours, self.strengths, np.sqrt(self.popularity, dtype=np.float32)
        parallel_map(
            lambda users: _estimate_users(users[0], users[1], *cells, *links, found),
            row_chunks(residuals.starts, CELLS_PER_CHUNK),
        )
        return found


class _Estimates(NamedTuple):
    of_ratings: Floats
    """0 where the item is not covered."""
    room: Ints
    """Where each user's part of the last two arrays starts. They use `counts` of it."""
    counts: Ints
    places: Ints
    largest: Floats


@dataclass(frozen=True, eq=False)
class Corrections(Record):
    """Additions to the scores of some pairs, sorted by user and then by item."""

    gain: float
    counts: Ints = lengths("users", of="corrections")
    items: Ints = positions("corrections", into="items")
    estimates: Floats = array("corrections", half=True)

    @classmethod
    def none(cls, n_users: int) -> Corrections:
        return cls(0.0, np.zeros(n_users, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float16))

    def of_pairs(self, users: Ints, items: Ints) -> Floats | float:
        if len(self.items) == 0:
            return 0.0
        found = find(self._starts, self.items, users, items)
        return np.float32(self.gain) * take(self.estimates, found)

    def without(self, items: Bools) -> Corrections:
        """With none on the flagged items."""
        kept = ~items[self.items]
        counts = np.bincount(rows_of(self.counts)[kept], minlength=len(self.counts))
        return Corrections(self.gain, counts, self.items[kept], self.estimates[kept])

    def redone(self, users: Ints, neighbourhood: Neighbourhood, residuals: Triples) -> Corrections:
        """With these users' corrections made anew; row n of `residuals` is `users[n]`."""
        if len(neighbourhood.items) == 0 or len(users) == 0:
            return self
        counts, items, estimates = neighbourhood.largest_estimates(residuals)
        tables = (self.items, items), (self.estimates, estimates)
        return Corrections(self.gain, *spliced(self.counts, users, counts, *tables))

    @cached_property
    def _starts(self) -> Ints:
        return starts_of(self.counts)


def _places(covered: Ints, cells: Triples) -> Ints:
    """The place of each cell's item among the covered items, or UNKNOWN."""
    places = np.full(cells.n_columns, UNKNOWN, np.int32)
    places[covered] = np.arange(len(covered))
    return places[cells.columns]


@kernel
def _count_pairs(stripe: int, starts: Ints, places: Ints, gram: Floats) -> None:
    """Fill every `N_STRIPES`th row of the lower triangle of mask' mask."""
    taken = np.empty(len(gram), np.uint32)
    for user in range(len(starts) - 1):
        count = 0
        for place in places[starts[user] : starts[user + 1]]:
            if place != UNKNOWN:
                taken[count] = place
                count += 1
                for earlier in range(count if place % N_STRIPES == stripe else 0):
                    gram[np.uint32(place), taken[earlier]] += np.float32(1)


@kernel
def _estimate_users(
    first: int,
    stop: int,
    starts: Ints,
    places: Ints,
    residuals: Floats,
    weights: Floats,
    neighbours: Ints,
    strengths: Floats,
    root_popularity: Floats,
    found: _Estimates,
) -> None:
    memory = np.empty((3, len(neighbours)), np.float32)
    estimates, support, worth = memory[0], memory[1], memory[2]
    for user in range(first, stop):
        memory.fill(0)
        for cell in range(starts[user], starts[user + 1]):
            place, weight = places[cell], weights[cell]
            for neighbour in range(0 if place == UNKNOWN else neighbours.shape[1]):
                strength, other = weight * strengths[place, neighbour], neighbours[place, neighbour]
                estimates[np.uint32(other)] += strength * residuals[cell]
                support[np.uint32(other)] += strength
        for place in range(len(estimates)):
            estimates[place] /= support[place] + np.float32(SHRINKAGE)
            # Worth keeping: a large estimate, on an item that the user may well come to rate.
            worth[place] = abs(estimates[place]) * np.sqrt(support[place] * root_popularity[place])
        for cell in range(starts[user], starts[user + 1]):
            if places[cell] != UNKNOWN:
                found.of_ratings[cell], worth[places[cell]] = estimates[places[cell]], 0
        free = found.room[user]
        least = _threshold(worth, found.room[user + 1] - free)
        for place in range(len(worth)):
            if worth[place] > least:
                found.places[free], found.largest[free] = place, estimates[place]
                free += 1
        found.counts[user] = free - found.room[user]


@inner_kernel
def _threshold(values: Floats, quota: int) -> float:
    """By bisection, a bound of at least 0 that as many values exceed as `quota` allows."""
    low, high = np.float32(0), np.float32(0)
    for value in values:
        high += value
    for _ in range(N_BISECTIONS if quota else 0):
        middle, count = (low + high) / np.float32(2), np.int32(0)
        for place in range(len(values)):
            count += np.int32(values[place] > middle)
        if count == quota:
            return float(middle)
        low, high = (middle, high) if count > quota else (low, middle)
    return float(high)
