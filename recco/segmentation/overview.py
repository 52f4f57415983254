"""The size of a log, as a report may state it."""

from __future__ import annotations

from dataclasses import dataclass

from recco.compute.triples import Triples
from recco.ratings import Ratings
from recco.segmentation import disclosure
from recco.segmentation.labels import UNPLACED, Labels


@dataclass(frozen=True)
class Overview:
    """The totals that may be published. They can fall a few ratings short of the log's."""

    n_ratings: int
    n_users: int
    n_items: int
    n_unplaced_users: int
    n_unplaced_items: int
    placed_share: float
    """Of the ratings, those whose user and item both have a cluster."""
    low: float
    high: float

    @classmethod
    def of(cls, countable: Triples, labels: Labels, ratings: Ratings) -> Overview:
        users, items = countable.counts > 0, countable.column_counts > 0
        declared = ratings.declared_scale
        low, high = (declared.low, declared.high) if declared else disclosure.value_range(countable)
        return cls(
            n_ratings=len(countable),
            n_users=int(users.sum()),
            n_items=int(items.sum()),
            n_unplaced_users=int((users & (labels.users == UNPLACED)).sum()),
            n_unplaced_items=int((items & (labels.items == UNPLACED)).sum()),
            placed_share=len(labels.placed(countable)) / max(len(countable), 1),
            low=low,
            high=high,
        )
