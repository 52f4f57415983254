"""Cutting a log into training and test ratings. A pair is rated once, so it lands on one side."""

from collections.abc import Iterator
from numbers import Real

import numpy as np

from recco.compute.arrays import Bools, Seed, generator
from recco.compute.triples import cell_order
from recco.errors import ReccoError, check_count
from recco.ratings.log import Ratings
from recco.tables.times import Times

Split = tuple[Ratings, Ratings]
"""(train, test). The training side knows neither the ids nor the values of the test side."""


def k_folds(ratings: Ratings, n_folds: int, seed: Seed = 0) -> Iterator[Split]:
    """Each rating is tested once, in folds of equal size. The order of the rows plays no part."""
    n_folds = check_count("folds", n_folds, 2)
    if n_folds > len(ratings):
        raise ReccoError(f"{len(ratings):,} ratings are too few for {n_folds:,} folds.")
    dealt = np.resize(np.arange(n_folds, dtype=np.int32), len(ratings))
    folds = np.empty_like(dealt)
    order = cell_order(ratings.users, ratings.items, ratings.shape)
    folds[order] = generator(seed).permutation(dealt)
    return (_split(ratings, folds == fold) for fold in range(n_folds))


def start_of_latest(times: Times, share: float) -> np.datetime64:
    """The instant from which on lies a share of `times` as near as may be to `share`."""
    share = _check_share("ratings to test on", share)
    instants, counts = np.unique(times, return_counts=True)
    if len(instants) == 1:
        raise ReccoError("All ratings have the same time, so none is later. Use folds instead.")
    n_later = len(times) - np.cumsum(counts[:-1])
    return instants[1 + np.abs(n_later - share * len(times)).argmin()]


def random_items(ratings: Ratings, share: float, seed: Seed = 0) -> Bools:
    """Which of `item_ids` to withhold whole: at least one, and never all."""
    share = _check_share("items to withhold", share)
    if ratings.n_items < 2:
        raise ReccoError("There is only one item, so none can be withheld.")
    n_withheld = np.clip(round(share * ratings.n_items), 1, ratings.n_items - 1)
    return generator(seed).permutation(ratings.n_items) < n_withheld


def _check_share(of_what: str, share: float) -> float:
    if not (isinstance(share, Real) and 0 < float(share) < 1):
        raise ReccoError(
            f"The share of {of_what} must lie between 0 and 1, such as 0.2; not {share!r}."
        )
    return float(share)


def _split(ratings: Ratings, tested: Bools) -> Split:
    return ratings.subset(~tested), ratings.subset(tested)
