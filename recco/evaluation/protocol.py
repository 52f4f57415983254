"""Which ratings train and which test: a given test set, folds, or the latest by time."""

from collections.abc import Iterable

import numpy as np

from recco.compute.arrays import UNKNOWN, Bools, Seed
from recco.errors import ReccoError, warn
from recco.ratings import Ratings, splits
from recco.ratings.splits import Split
from recco.serving.pairs import locate_pairs

DEFAULT_FOLDS = 5


def choose_splits(
    ratings: Ratings, test: Ratings | None, folds: int | None, by_time: float | None, seed: Seed
) -> tuple[Iterable[Split], int]:
    """The (train, test) splits, made as they are needed, and their number."""
    if sum(choice is not None for choice in (test, folds, by_time)) > 1:
        raise ReccoError("Choose one way to test: a test set, folds, or by time.")
    if test is not None:
        _check_test(ratings, test)
        return [(_without_pairs(ratings, test), test)], 1
    if by_time is not None:
        return [splits.by_time(ratings, by_time)], 1
    folds = DEFAULT_FOLDS if folds is None else folds
    return splits.k_folds(ratings, folds, seed), folds


def is_cold(train: Ratings, test: Ratings) -> Bools:
    """Which test ratings have a user or an item that has no training rating."""
    users, items = locate_pairs(train.user_ids, train.item_ids, test)
    return (users == UNKNOWN) | (items == UNKNOWN)


def _check_test(train: Ratings, test: Ratings) -> None:
    for noun, known, given in (
        ("user", train.user_ids, test.user_ids),
        ("item", train.item_ids, test.item_ids),
    ):
        if (known.locate(given, noun) == UNKNOWN).all():
            warn(
                f"No test {noun} is in the training ratings. Training {noun} ids look like "
                f"{known.sample()}; test ids like {given.sample()}."
            )
    if n_outside := np.count_nonzero(train.scale.clip(test.values) != test.values):
        warn(
            f"{n_outside:,} of {len(test):,} test ratings lie outside the training scale "
            f"({train.scale}), where no model predicts. Check that both use one scale."
        )


def _without_pairs(train: Ratings, test: Ratings) -> Ratings:
    """A model that had seen the answers would score too well, so it does not get to see them."""
    users, items = locate_pairs(train.user_ids, train.item_ids, test)
    known = (users != UNKNOWN) & (items != UNKNOWN)
    tested = (users.astype(np.int64) * train.n_items + items)[known]
    leaked = np.isin(train.users.astype(np.int64) * train.n_items + train.items, tested)
    if leaked.all():
        raise ReccoError(
            "Every training pair is in the test set too, so nothing would be held out. "
            "Give two separate logs, or split one into folds."
        )
    if not leaked.any():
        return train
    warn(f"{leaked.sum():,} pairs are in both logs. They are tested on, and left out of training.")
    return train.subset(~leaked)
