"""The items one by one: their titles, and how each user cluster rates them."""

from dataclasses import dataclass

import numpy as np

from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.ratios import ratio
from recco.compute.triples import Triples
from recco.segmentation.disclosure import listable, publishable_cells
from recco.segmentation.labels import UNPLACED, Labels


@dataclass(frozen=True, eq=False)
class Tally:
    """The count and the sum of some values, as (items, user clusters)."""

    counts: Ints
    sums: Floats

    @classmethod
    def of(cls, cells: Triples, labels: Labels) -> "Tally":
        cells = cells.select(labels.users[cells.rows] != UNPLACED)
        shape = cells.n_columns, labels.shape[0]
        places = cells.columns.astype(np.int64) * shape[1] + labels.users[cells.rows]
        counts, sums = (
            np.bincount(places, amounts, shape[0] * shape[1]).reshape(shape).astype(float)
            for amounts in (None, cells.values)
        )
        return cls(counts.astype(int), sums)

    def only(self, cells: Bools) -> "Tally":
        return Tally(self.counts * cells, self.sums * cells)

    def means(self, shrinkage: float = 0) -> Floats:
        """`shrinkage` pseudo-ratings of 0 keep rarely rated items from standing out."""
        return ratio(self.sums, self.counts + shrinkage)


@dataclass(frozen=True, eq=False)
class Catalogue:
    """What may be published of each item. A count of 0 stands for any that may not."""

    titles: list[str]
    """An item with no title goes by its id, with # before a number."""
    counts: Ints
    means: Floats
    by_cluster: Tally

    @classmethod
    def of(cls, cells: Triples, labels: Labels, titles: list[str]) -> "Catalogue":
        cells = listable(cells, labels)
        counts = cells.column_counts
        means = ratio(np.bincount(cells.columns, cells.values, cells.n_columns), counts)
        tally = Tally.of(cells, labels)
        return cls(titles, counts, means, tally.only(publishable_cells(tally.counts, counts)))

    def leading(self, scores: Floats | Ints, among: Ints, n_items: int) -> Ints:
        """The items of `among` that may be listed and score highest."""
        among = among[self.counts[among] > 0]
        return among[np.argsort(-scores[among], kind="stable")[:n_items]]

    def leading_titles(self, scores: Floats | Ints, among: Ints, n_titles: int) -> list[str]:
        return [self.titles[item] for item in self.leading(scores, among, n_titles)]
