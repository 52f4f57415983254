"""The item-neighbour correction: who likes a film more than expected will like its sequel so too.

Such links are too many and too local for any low rank. They show in the mask, as partial
correlations between items (Steck's EASE, 2019). A pair's correction is a shrunken mean of the
user's residuals on the item's neighbours. Only each user's largest are kept, and only on items
that they did not rate, so the term stays small.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints, take
from recco.compute.communicator import ALONE, Communicator
from recco.compute.kernels import kernel
from recco.compute.ragged import find, rows_of, spliced, starts_of
from recco.compute.records import Record, array, lengths, positions
from recco.compute.threads import parallel_map
from recco.compute.triples import Triples

N_NEIGHBOURS = 48
"""Of each item. Further ones are too weak to move a mean."""
RIDGE = 300
"""In raters. It keeps a few shared raters from making two items neighbours."""
SHRINKAGE = 0.02
"""The strength of an imagined neighbour to a residual of 0."""
DRAW_DILUTION = 3
"""A draw has fresh noise, and has absorbed part of the links: its slope is about a third."""
MAX_PAIRS = 2_000_000_000
"""Past this many pairs of one user's items, neighbours are found from a sample of the users."""
MIN_CORRECTIONS, CORRECTIONS_PER_RATING = 10, 0.75
"""A user keeps this many, and this many more for each rating."""
MAX_CORRECTIONS = 30_000_000
"""Of those further ones, in all, so that a model does not grow with a huge log."""
ROWS_PER_BLOCK = 128
N_STRIPES = 8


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

        def products(users: Ints) -> Floats:
            cells = noise.take_rows(users)
            estimates, _, rated, covered = self._estimate(cells)
            weighted = cells.measure[covered] * estimates[rated]
            return np.array([weighted @ estimates[rated], weighted @ cells.values[covered]])

        size, product = shards.sum(np.sum(parallel_map(products, _blocks(noise)), axis=0))
        if size == 0:
            return 0.0
        error = np.sqrt(2 * shards.mean(noise.values**2) / size)  # each link is counted twice
        return float(np.clip(DRAW_DILUTION * (product / size - error), 0, 1))

    def largest_estimates(
        self, residuals: Triples, shards: Communicator = ALONE
    ) -> tuple[Ints, Ints, Floats]:
        """Each user's largest estimates on unrated items, as (how many, items, estimates)."""
        per_rating = min(
            CORRECTIONS_PER_RATING, MAX_CORRECTIONS / max(shards.sum(len(residuals)), 1)
        )
        quotas = (per_rating * residuals.counts).astype(int) + MIN_CORRECTIONS

        def block(users: Ints) -> tuple[Ints, Ints, Floats]:
            estimates, support, rated, _ = self._estimate(residuals.take_rows(users))
            # Worth keeping: a large estimate, on an item that the user may well come to rate.
            worth = np.abs(estimates) * np.sqrt(support * np.sqrt(self.popularity))
            worth[rated] = 0
            ranked = np.sort(np.pad(worth, ((0, 0), (1, 0))))
            kept = (
                worth
                > ranked[users - users[0], (len(self.items) - quotas[users]).clip(min=0), None]
            )
            items = self.items[np.nonzero(kept)[1]].astype(np.int32)
            return kept.sum(axis=1), items, estimates[kept].astype(np.float16)

        blocks = parallel_map(block, _blocks(residuals))
        counts, items, estimates = map(np.concatenate, zip(*blocks, strict=True))
        return counts, items, estimates

    def _estimate(self, residuals: Triples) -> tuple[Floats, Floats, tuple[Ints, Ints], Bools]:
        """Estimates and their support as (users, covered items); where covered cells are; which."""
        places, weights = _places(self.items, residuals), residuals.measure.astype(np.float32)
        cells = residuals.starts, places, residuals.values, weights
        sums, support = _spread(*cells, self.neighbours, self.strengths)
        covered = places != UNKNOWN
        rated = residuals.rows[covered], places[covered]
        return sums / (support + np.float32(SHRINKAGE)), support, rated, covered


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


def _blocks(cells: Triples) -> list[Ints]:
    """Users who are few enough for a dense table of their estimates."""
    return np.split(np.arange(cells.n_rows), range(ROWS_PER_BLOCK, cells.n_rows, ROWS_PER_BLOCK))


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
def _spread(
    starts: Ints,
    places: Ints,
    residuals: Floats,
    weights: Floats,
    neighbours: Ints,
    strengths: Floats,
) -> tuple[Floats, Floats]:
    """(users, covered items): the sums of strength times residual, and of strength."""
    sums = np.zeros((len(starts) - 1, len(neighbours)), np.float32)
    support = np.zeros_like(sums)
    for user in range(len(sums)):
        for cell in range(starts[user], starts[user + 1]):
            place, weight = places[cell], weights[cell]
            for neighbour in range(0 if place == UNKNOWN else neighbours.shape[1]):
                strength = weight * strengths[place, neighbour]
                sums[user, neighbours[place, neighbour]] += strength * residuals[cell]
                support[user, neighbours[place, neighbour]] += strength
    return sums, support
