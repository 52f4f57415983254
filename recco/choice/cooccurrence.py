"""Items that the same people take: for each item, its strongest links to others.

From a user's items along these links is a three-step walk on the graph of who rated what (item,
rater, item), as in RP3-beta. With the walk done once for each item, a list costs a few links for
each of the user's ratings, and needs nobody else's.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from recco.choice.histories import Histories
from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.exposure import DAMPING
from recco.compute.kernels import kernel
from recco.compute.ragged import rows_of, starts_of
from recco.compute.records import Record, array, lengths, positions
from recco.compute.selection import best_cells
from recco.compute.threads import parallel_map, row_chunks

MOST_LINKS, FEWEST_LINKS = 100, 20
"""For each item. More links blur a list, and cost time and space."""
LINK_BUDGET = 20_000_000
"""A large catalogue gets fewer links an item, to stay near this many."""
MAX_RATERS = 1000
"""A popular item's links are estimated from this many of its raters, evenly spread."""
CELLS_PER_CHUNK = 100_000


class Pairing(NamedTuple):
    """What one user adds to the link from one of their items to another."""

    reach: int
    """Items further apart than this in the user's sequence add nothing, which bounds the cost."""
    to_later: float
    to_earlier: float
    is_by_distance: bool
    """Whether a pair weighs 1 / (1 + places apart), or 1 / sqrt(the user's count)."""

    def reversed(self) -> Pairing:
        return self._replace(to_later=self.to_earlier, to_earlier=self.to_later)


TOGETHER = Pairing(reach=100, to_later=1.0, to_earlier=1.0, is_by_distance=False)
IN_SEQUENCE = Pairing(reach=20, to_later=1.0, to_earlier=0.5, is_by_distance=True)


@dataclass(frozen=True, eq=False)
class Links(Record):
    """A sparse (items, items) matrix, by rows."""

    counts: Ints = lengths("items", of="links")
    targets: Ints = positions("links", into="items")
    weights: Floats = array("links")
    n_raters: Floats = array("links", half=True)
    """How many people a link was learnt from."""

    @classmethod
    def fit(cls, histories: Histories, pairing: Pairing, first_item: int = 0) -> Links:
        """The links from `first_item` and the items after it."""
        cells = histories.cells
        order, places = histories.sequence
        items, places, users = cells.columns[order], places[order], cells.rows
        raters = sparse.csr_array((np.arange(len(items)), items, cells.starts), cells.shape).tocsc()
        starts = raters.indptr.astype(np.int64)
        # Links to popular items are strong by chance, so they are chosen by cosine.
        cosine_scales = ((np.diff(starts) + DAMPING) ** -0.5).astype(np.float32)
        n_links = int(np.clip(LINK_BUDGET // cells.n_columns, FEWEST_LINKS, MOST_LINKS))

        def link(chunk: tuple[int, int]) -> list[Ints | Floats]:
            own = starts[max(chunk[0], first_item) : max(chunk[1], first_item) + 1]
            sequences = (cells.starts, users, items, places)
            links = _strongest_links(own, raters.data, *sequences, cosine_scales, n_links, *pairing)
            return [column.copy() for column in links]  # less the room that was not needed

        chunks = row_chunks(starts, max(CELLS_PER_CHUNK, cells.n_columns))
        counts, targets, weights, n_raters = map(
            np.concatenate, zip(*parallel_map(link, chunks), strict=True)
        )
        return cls(np.pad(counts, (first_item, 0)), targets, weights, n_raters.astype(np.float16))

    @classmethod
    def none(cls, n_items: int) -> Links:
        weights = np.empty(0, np.float32)
        return cls(np.zeros(n_items, np.int32), np.empty(0, np.int32), weights, weights)

    @property
    def matrix(self) -> sparse.csr_array:
        starts = starts_of(self.counts).astype(np.int32)
        entries = (self.weights.astype(np.float32), self.targets.clip(0).astype(np.int32), starts)
        return sparse.csr_array(entries, shape=(len(self.counts),) * 2)

    def extended(self, raters: Histories, pairing: Pairing) -> Links:
        """With links from and to the items that `raters` have and these lack."""
        n_known, n_items = len(self.counts), raters.cells.n_columns
        outward, inward = (
            Links.fit(raters, way, n_known).matrix for way in (pairing, pairing.reversed())
        )
        inward = inward[:, :n_known].T.tocsr()
        inward.resize(n_items, n_items)
        joined = self.grown({"items": n_items}).matrix + outward + inward
        unknown = np.zeros(joined.nnz, np.float16)  # an extended model is never saved
        return Links(np.diff(joined.indptr), joined.indices, joined.data, unknown)

    def shareable(self, rare_items: Bools, min_raters: int) -> Links:
        sources = rows_of(self.counts)
        kept = (self.n_raters >= min_raters) & ~rare_items[sources] & ~rare_items[self.targets]
        return replace(
            self,
            counts=np.bincount(sources[kept], minlength=len(self.counts)).astype(np.int32),
            targets=self.targets[kept],
            weights=self.weights[kept],
            n_raters=self.n_raters[kept],
        )


@kernel
def _strongest_links(
    item_starts: Ints,
    item_cells: Ints,
    user_starts: Ints,
    users: Ints,
    items: Ints,
    places: Floats,
    cosine_scales: Floats,
    n_links: int,
    reach: int,
    to_later: float,
    to_earlier: float,
    is_by_distance: bool,
) -> tuple[Ints, Ints, Floats, Floats]:
    """`users`, `items` and `places` describe the cells, each user's latest first."""
    n_rows, n_items = len(item_starts) - 1, len(cosine_scales)
    room = min(n_rows * n_links, 2 * reach * (item_starts[-1] - item_starts[0]))
    counts, targets = np.zeros(n_rows, np.int32), np.empty(room, np.int32)
    weights, n_raters = np.empty(room, np.float32), np.empty(room, np.float32)
    totals = np.zeros((n_items, 2), np.float32)  # the weight and the raters of each link
    met, strengths = np.empty(n_items + 1, np.int32), np.empty(n_items, np.float32)
    bounds, n_kept = np.zeros(2, np.int64), 0
    for row in range(n_rows):
        cells = item_cells[item_starts[row] : item_starts[row + 1]]
        n_used, n_met = min(len(cells), MAX_RATERS), 0
        for number in range(n_used):
            cell = cells[number * len(cells) // n_used]
            first, stop = user_starts[users[cell]], user_starts[users[cell] + 1]
            weight = min(stop - first, 2 * reach) ** -0.5
            for other in range(max(first, cell - reach), min(stop, cell + reach + 1)):
                if other == cell:
                    continue
                if is_by_distance:
                    gap = places[cell] - places[other]
                    way = to_later if gap > 0 else to_earlier if gap < 0 else 1.0
                    weight = way / (1 + abs(gap))
                item = items[other]
                met[n_met] = item
                n_met += totals[item, 1] == 0
                totals[item, 0] += weight
                totals[item, 1] += 1
        for place in range(n_met):
            strengths[place] = totals[met[place], 0] * cosine_scales[met[place]]
        bounds[1] = n_met
        for place in best_cells(bounds, strengths[:n_met], n_links):
            targets[n_kept], n_raters[n_kept] = met[place], totals[met[place], 1]
            weights[n_kept] = totals[met[place], 0] * len(cells) / n_used
            n_kept += 1
        counts[row] = min(n_met, n_links)
        for place in range(n_met):
            totals[met[place], 0] = totals[met[place], 1] = 0
    return counts, targets[:n_kept], weights[:n_kept], n_raters[:n_kept]
