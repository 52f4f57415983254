import numpy as np
import pytest

from recco import Ratings, ReccoError
from recco.ratings.splits import k_folds, start_of_latest

USERS, ITEMS = np.divmod(np.arange(23), 5)
LOG = Ratings.from_arrays(USERS, ITEMS, np.arange(23), times=np.arange(23) // 4)


def cut(ratings, share):
    return start_of_latest(ratings.ordered_times(), share)


def held_out(ratings, seed):
    return [sorted(test.values) for _, test in k_folds(ratings, 4, seed)]


def test_folds_test_each_rating_once_and_train_on_the_rest():
    assert sorted(np.concatenate(held_out(LOG, 0))) == list(range(23))
    for train, test in k_folds(LOG, 4):
        assert len(test) in (5, 6)
        assert sorted([*train.values, *test.values]) == list(range(23))


def test_folds_depend_on_the_seed_and_not_on_the_order_of_rows():
    assert held_out(LOG, 0) == held_out(LOG.subset(np.arange(23)[::-1]), 0) != held_out(LOG, 1)


def test_a_cut_by_time_keeps_each_instant_on_one_side():
    assert LOG.values[LOG.times >= cut(LOG, 0.25)].tolist() == list(range(16, 23))  # 6 would be 25%


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (lambda: k_folds(LOG, 1), "at least 2"),
        (lambda: k_folds(LOG, 24), "too few"),
        (lambda: cut(LOG, 1), "between 0 and 1"),
        (lambda: cut(LOG.subset(np.arange(4)), 0.5), "same time"),
        (lambda: cut(Ratings.from_arrays([1], [1], [1]), 0.5), "no times"),
        (
            lambda: cut(Ratings.from_arrays([1, 2], [1, 1], [1, 1], times=[1, None]), 0.5),
            "1 of",
        ),
    ],
)
def test_impossible_splits_are_refused(split, message):
    with pytest.raises(ReccoError, match=message):
        split()
