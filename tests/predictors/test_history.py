import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recco import BiasPredictor, Ratings, ReccoError
from recco.compute.triples import is_sorted
from recco.serving.history import merged, renumbered

logs = st.dictionaries(
    st.tuples(st.sampled_from("abcde"), st.sampled_from("vwxyz")),
    st.tuples(st.integers(0, 5), st.integers(1, 3)),
    min_size=1,
)


def ratings_of(log, weighted=False, **options):
    (users, items), (values, weights) = zip(*log, strict=True), zip(*log.values(), strict=True)
    return Ratings.from_arrays(
        list(users), list(items), values, weights=weights if weighted else None, **options
    )


def merge(old, new):
    return merged(old, renumbered(new, old.user_ids, old.item_ids))


@given(logs, logs, st.booleans(), st.booleans())
def test_merging_is_a_dictionary_update(old, new, old_weighted, new_weighted):
    both = merge(ratings_of(old, old_weighted), ratings_of(new, new_weighted))
    expected = {
        pair: (value, weight if weighted else 1)
        for log, weighted in ((old, old_weighted), (new, new_weighted))
        for pair, (value, weight) in log.items()
    }
    rows = both.to_frame().assign(weight=both.triples.measure).itertuples()
    assert {(row.user, row.item): (row.rating, row.weight) for row in rows} == expected
    assert is_sorted(both.users, both.items)


@pytest.mark.parametrize(("day", "kept"), [("2020-01-01", 5), ("2020-06-01", 1), (None, 1)])
def test_an_older_rating_does_not_replace_a_later_one(day, kept):
    old = Ratings.from_arrays(["a"], ["x"], [5], times=np.array(["2020-06-01"], "M8[s]"))
    new = Ratings.from_arrays(["a"], ["x"], [1], times=day and np.array([day], "M8[ms]"))
    assert merge(old, new).values.tolist() == [kept]


def test_another_log_is_no_history():
    own = Ratings.from_arrays(["a", "b"], ["x", "y"], [1, 2])
    other = Ratings.from_arrays(["a", "c"], ["x", "y"], [1, 2])
    with pytest.raises(ReccoError, match="2 users and the model 2, with 1 in common"):
        BiasPredictor().fit(own).with_history(other)
