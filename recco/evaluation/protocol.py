"""Which ratings train and which test: a given test set, folds, later times, or whole items."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from recco.compute.arrays import UNKNOWN, Bools, Seed
from recco.errors import ReccoError, warn
from recco.evaluation.backtest import Horizon, Start, Window, choose_windows
from recco.ratings import Ids, Ratings, splits
from recco.ratings.splits import Split
from recco.serving.pairs import locate_pairs

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Protocol:
    kind: Literal["test", "folds", "time", "new items", "new items by time"]
    splits: Iterable[Split]
    """Made as they are needed, since each is nearly a copy of the log."""
    n_splits: int
    tested: Ratings
    """The test ratings of all splits together."""
    withheld: Ids | None = None
    """The items that no model may learn from, and the only ones that lists may hold."""

    @property
    def is_backtest(self) -> bool:
        return self.kind in ("time", "new items by time")


def choose_protocol(
    ratings: Ratings,
    *,
    test: Ratings | None = None,
    folds: int | None = None,
    by_time: Start | None = None,
    horizon: Horizon | None = None,
    windows: int | None = None,
    new_items: float | None = None,
    seed: Seed = 0,
) -> Protocol:
    """The splits that these options of `evaluate` ask for."""
    timed = any(option is not None for option in (by_time, horizon, windows))
    if (test is not None) + (folds is not None) + (timed or new_items is not None) > 1:
        raise ReccoError(
            "Choose one way to test: a test set, folds, by time, or new items. "
            "Only the last two go together."
        )
    if test is not None:
        _check_test(ratings, test)
        return Protocol("test", [(_without_pairs(ratings, test), test)], 1, test)
    withheld = None if new_items is None else splits.random_items(ratings, new_items, seed)
    if timed:
        return _backtest(ratings, choose_windows(ratings, by_time, horizon, windows), withheld)
    if withheld is not None:
        train, test = (ratings.subset(side[ratings.items]) for side in (~withheld, withheld))
        return Protocol("new items", [(train, test)], 1, test, test.item_ids)
    return _folds(ratings, DEFAULT_FOLDS if folds is None else folds, seed)


def _folds(ratings: Ratings, n_folds: int, seed: Seed) -> Protocol:
    folds = splits.k_folds(ratings, n_folds, seed)
    if (days := ratings.days) is not None and np.fmin.reduce(days) < np.fmax.reduce(days):
        warn(
            "Random folds let models see the future: as this log has times, a backtest is the "
            "better guide (--by-time 0.2, or by_time=0.2 in Python)."
        )
    return Protocol("folds", folds, n_folds, ratings)


def _backtest(ratings: Ratings, windows: list[Window], withheld: Bools | None) -> Protocol:
    times = ratings.times
    assert times is not None  # or there would be no windows
    may_train = True if withheld is None else ~withheld[ratings.items]
    may_test = True if withheld is None else withheld[ratings.items]

    def trained(window: Window) -> Bools:
        return may_train & (np.isnat(times) | (times < window.start))

    def tested(window: Window) -> Bools:
        return may_test & (times >= window.start) & (times < window.end)

    filled = [window for window in windows if tested(window).any()]
    if not filled or not trained(filled[0]).any():
        raise ReccoError(
            f"That leaves no rating to {'train' if filled else 'test'} on. "
            "Choose another start, a longer horizon, or another share."
        )
    if n_empty := len(windows) - len(filled):
        warn(f"{n_empty:,} of the {len(windows):,} windows hold no test rating, and are left out.")
    return Protocol(
        "time" if withheld is None else "new items by time",
        ((ratings.subset(trained(window)), ratings.subset(tested(window))) for window in filled),
        len(filled),
        ratings.subset(tested(Window(filled[0].start, filled[-1].end))),
        None if withheld is None else Ids(ratings.item_ids.texts[withheld]),
    )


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
