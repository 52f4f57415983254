import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recco import Ratings, ReccoError, ReccoWarning, Scale
from recco.ratings import buffers, duplicates
from recco.ratings.frames import pair_columns
from recco.tables import cells

ROWS = [["0", "0", 0.0], ["0", "2", 0.1], ["1", "1", 4.0]]
COLUMNS = {"user": [0, 0, 1], "item": [0, 2, 1], "rating": [0, 0.1, 4]}
FRAME = pd.DataFrame(COLUMNS)
DENSE = np.array([[0, np.nan, 0.1], [np.nan, 4, np.nan]])
COO = sparse.coo_array((COLUMNS["rating"], (COLUMNS["user"], COLUMNS["item"])))


def rows(ratings):
    return ratings.to_frame().to_numpy().tolist()


FRAMES = {
    "pandas": FRAME,
    "reordered": FRAME[["rating", "item", "user"]].assign(price=[9, 8, 7], misc=[{}, 1, "x"]),
    "unnamed": FRAME.set_axis(range(3), axis=1),
    "ids in the index": FRAME.set_index(["user", "item"]),
    "nullable": FRAME.convert_dtypes(),
    "Arrow types": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "float32": FRAME.astype(np.float32),
    "categories": FRAME.astype("category"),
    "Decimal": FRAME.map(lambda value: Decimal(str(value))),
    "mixed ids": FRAME.assign(user=[0, " 0", 1.0]),
    "Polars": pl.DataFrame(COLUMNS, strict=False).cast({"user": pl.String}),
    "Polars categories": pl.DataFrame(COLUMNS, strict=False)
    .cast({"user": pl.String})
    .cast({"user": pl.Categorical}),
    "Arrow": pa.table(COLUMNS),
    "dict": COLUMNS,
    "array": FRAME.to_numpy(),
    "rows": ROWS,
    "records": FRAME.to_dict("records"),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_the_same_ratings(kind):
    assert rows(Ratings.from_frame(FRAMES[kind])) == ROWS
    assert [len(side) for side in pair_columns(FRAMES[kind])] == [3, 3]


MATRICES = {
    "NaN": (DENSE, {}),
    "mask": (np.nan_to_num(DENSE), {"mask": ~np.isnan(DENSE)}),
    "sparse mask": (
        sparse.csr_array(np.nan_to_num(DENSE)),
        {"mask": sparse.csr_array(~np.isnan(DENSE))},
    ),
    "code": (np.nan_to_num(DENSE, nan=99), {"missing": 99}),
    "masked array": (np.ma.masked_equal(np.nan_to_num(DENSE, nan=7), 7), {}),
    "zero weights": (np.nan_to_num(DENSE, nan=7), {"weights": ~np.isnan(DENSE)}),
    "COO": (COO, {}),
    "CSR": (sparse.csr_matrix(COO), {}),
    "frame": (FRAME.pivot(index="user", columns="item", values="rating").convert_dtypes(), {}),
}


@pytest.mark.parametrize("kind", MATRICES)
def test_every_kind_of_matrix_gives_the_same_ratings(kind):
    ratings = Ratings.from_matrix(MATRICES[kind][0], **MATRICES[kind][1])
    assert rows(ratings) == ROWS
    assert (ratings.mask.toarray() == ~np.isnan(DENSE)).all()


def test_a_matrix_keeps_its_ids_and_never_sums_repeated_cells():
    frame = pd.DataFrame({"user": ["al", "bo"], "Heat": [1, None], "Up": [None, 2]})
    assert rows(Ratings.from_matrix(frame)) == [["al", "Heat", 1], ["bo", "Up", 2]]
    twice = sparse.coo_array(([5, 1], ([0, 0], [0, 0])))
    assert rows(Ratings.from_matrix(twice, user_ids=[90], item_ids=["x"])) == [["90", "x", 1]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Ratings.from_matrix(np.eye(3)), "67% of the cells are 0"),
        (lambda: Ratings.from_matrix(DENSE, mask=np.ones((3, 2))), "shape"),
        (lambda: Ratings.from_matrix(DENSE, mask=DENSE), "true where"),
        (lambda: Ratings.from_matrix(DENSE, user_ids=["a"]), "1 user ids for 2"),
        (lambda: Ratings.from_matrix([["a", "b"]]), "matrix of numbers"),
        (lambda: Ratings.from_matrix(FRAME), "from_frame"),
        (lambda: Ratings.from_frame(FRAME[["user", "item"]]), "no rating column"),
        (lambda: Ratings.from_frame(FRAME[:0]), "no ratings"),
        (lambda: Ratings.from_frame("ratings.csv"), "read_ratings"),
        (lambda: Ratings.from_frame([[1, 2, 3], [1, 2]]), "rows of equal length"),
        (lambda: Ratings.from_frame(FRAME.assign(user=[1, None, 2])), "Row 1: the user"),
        (lambda: Ratings.from_frame(FRAME.assign(rating=[1, 2, np.inf])), "Row 2, the rating"),
        (lambda: Ratings.from_frame(FRAME.assign(rating=[1, "two", 3])), "Row 1.*'two'"),
        (lambda: Ratings.from_frame(FRAME.assign(weight=[1, np.nan, 1])), "Row 1, the weight"),
        (lambda: Ratings.from_frame(FRAME.assign(user=[[1], [2], [3]])), "Store ids as text"),
        (lambda: Ratings.from_frame(FRAME.assign(user=2.0**60)), "too large to be exact"),
        (lambda: Ratings.from_frame(FRAME, scale=(1, 5)), "Row 0: 0 is not on the declared scale"),
        (lambda: Ratings.from_frame(FRAME, scale="0..4..1"), "Row 1: 0.1 is not on"),
        (lambda: Ratings.from_arrays([1], [1, 2], [3]), "1 users, 2 items"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(ReccoError, match=message):
        make()


def test_ids_of_128_bits_and_of_bytes():
    frame = pl.DataFrame(COLUMNS, strict=False).with_columns(
        user=pl.Series([2**70, 2**70, 1], dtype=pl.Int128)
    )
    assert list(Ratings.from_frame(frame).user_ids) == ["1", str(2**70)]
    assert Ratings.from_arrays([b"a\0b", b"a\0c"], [1, 1], [2, 3]).n_users == 2


def test_uuids_are_ids():
    user = uuid.UUID(int=7)
    assert rows(Ratings.from_arrays([user], [b"x"], [1])) == [[str(user), "x", 1]]


def test_the_input_is_neither_changed_nor_shared():
    values = np.array([1.0, 2.0])
    ratings = Ratings.from_arrays([1, 1], [2, 2], values, duplicates="sum")
    assert (values.tolist(), ratings.values.tolist()) == ([1, 2], [3])


def test_declared_bounds_keep_the_levels_of_the_data():
    assert Ratings.from_frame(FRAME, scale="-1..5").scale == Scale(-1, 5, (0, 0.1, 4))


def test_a_row_of_weight_zero_is_as_if_left_out():
    ratings = Ratings.from_arrays(
        ["a", "a", "b", None], list("xxyz"), [1, 5, 99, np.inf], weights=[1, 0, 0, 0]
    )
    assert (rows(ratings), ratings.shape, ratings.intake.n_duplicates) == (
        [["a", "x", 1]],
        (1, 1),
        0,
    )


@pytest.mark.parametrize(("rule", "value"), [("latest", 5), ("mean", 4), ("sum", 6)])
def test_rules_for_a_pair_rated_twice(rule, value):
    ratings = Ratings.from_arrays(
        [1, 2, 1], [7, 7, 7], [5, 2, 1], weights=[3, 1, 1], times=[9, 5, 2], duplicates=rule
    )
    assert (ratings.values.tolist(), ratings.intake.n_duplicates) == ([value, 2], 1)


def test_duplicates_can_be_refused():
    with pytest.raises(ReccoError, match=r"'1' rated '7' more than once \(Row 0 and Row 2\)"):
        Ratings.from_arrays([1, 2, 1], [7, 7, 7], [5, 2, 1], duplicates="refuse")


SMALL = st.integers(0, 4)


@given(st.lists(st.tuples(SMALL, SMALL, st.none() | SMALL, SMALL), min_size=1, max_size=40))
def test_batches_agree_with_a_plain_loop(log):
    log.append((9, 9, 1, 0))
    latest = {}
    for row, (user, item, value, time) in enumerate(log):
        if value is not None:
            latest[user, item] = max(latest.get((user, item), ()), (time, row, value))
    expected = [
        [str(u), str(i), kept[2]] for (u, i), kept in sorted(latest.items(), key=lambda e: e[1][1])
    ]
    users, items, values, times = map(list, zip(*log, strict=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cells, "BATCH_ROWS", 3)
        patch.setattr(buffers, "BATCH_ROWS", 3)
        patch.setattr(duplicates, "SORTED_AT_ONCE", 10)
        ratings = Ratings.from_arrays(users, items, values, times=times)
    assert [row[:3] for row in rows(ratings)] == expected


def test_a_warning_points_at_the_caller():
    with pytest.warns(ReccoWarning, match="1 blank rating") as said:
        Ratings.from_arrays([1, 2], [1, 1], [4, None])
    assert said[0].filename == __file__
