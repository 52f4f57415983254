from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recco import Ratings, ReccoError, ReccoWarning, read_attributes
from recco.attributes import conversion, raw_tables
from recco.ratings import Attributes, Encoding, as_attributes

SENTENCES = [
    "A tale of salt, sea and war",
    "Two sisters go north, at last",
    "He is not a spy at all",
]
DAY = datetime(2024, 1, 31)


def read(cells, name="x", **options):
    items = read_attributes({"item": list(range(len(cells))), name: cells}, "item", **options)
    (name, kind), *_ = items.kinds.items()
    return kind, items.columns[name].to_pylist()


@pytest.mark.parametrize(
    ("name", "cells", "kind", "values"),
    [
        ("x", ["$1,299.50", "Free", "", "-$5", "7"], "number", [1299.5, 0, None, -5, 7]),
        ("x", ["1.299,50 €", "12,5 €", "N/A"], "number", [1299.5, 12.5, None]),
        ("x", ["1.250", "950"], "number", [1250, 950]),
        ("x", ["1.25", "950", "+3.", "1e3"], "number", [1.25, 950, 3, 1000]),
        ("x", ["1\u202f234,5", "\u22122"], "number", [1234.5, -2]),
        ("x", ["1 day", "12 days"], "number", [1, 12]),
        ("x", ["15%", "2.5 %"], "number", [15, 2.5]),
        ("x", [Decimal("9.99"), None], "number", [9.99, None]),
        ("x", np.array([9.99, np.nan], np.float32), "number", [9.99, None]),
        ("x", pd.to_timedelta(["90s", None]), "number", [90, None]),
        ("x", ["500 g", "2 kg", "1 lb"], "category", None),
        ("x", ["01234", "55117"], "category", None),
        ("x", ["S", "M", "38"], "category", None),
        ("zip", [55117, 10001], "category", ["55117", "10001"]),
        ("brandId", [7.0, None], "category", ["7", None]),
        ("brand_id", ["7.0", ""], "category", ["7", None]),
        ("x", pd.Categorical([7, 12]), "category", ["7", "12"]),
        ("x", pd.cut([1, 9], [0, 5, 10]), "category", ["(0, 5]", "(5, 10]"]),
        ("x", [True, False, None], "category", ["true", "false", None]),
        ("x", ["US", "NA", "NULL"], "category", ["US", "NA", None]),
        ("x", [" red ", "NA", "\\N"], "category", ["red", None, None]),
        ("x", ["Tan, Amy", "King, Stephen", "King, Amy"], "category", None),
        ("x", ["Ame\u0301lie", 7], "category", ["Amélie", "7"]),
        ("x", [None, None], "category", None),
        ("x", ["31/01/2024", "01/02/2024"], "date", [DAY, datetime(2024, 2, 1)]),
        ("x", ["Jan 31, 2024", "1999", ""], "date", [DAY, datetime(1999, 1, 1), None]),
        ("x", ["2024-02", "1961-07"], "date", [datetime(2024, 2, 1), datetime(1961, 7, 1)]),
        ("x", [date(2024, 1, 31), None], "date", [DAY, None]),
        ("x", ["a|b, c", "a", ""], "tags", [["a", "b, c"], ["a"], None]),
        ("x", ["a, b, c", "a, b", "c, a"], "tags", [["a", "b", "c"], ["a", "b"], ["c", "a"]]),
        ("x", ["a, b", "a", "b", "b, a"], "tags", [["a", "b"], ["a"], ["b"], ["b", "a"]]),
        ("x", ["TRUE", "False"], "category", ["true", "false"]),
        ("x", [f"shirt number{n}" for n in range(20)], "text", None),
        ("x", ["Salt &amp; Sea", "Acme"], "category", None),
        ("tags", ["Toys &amp; Games, Gifts"], "tags", [["Toys & Games", "Gifts"]]),
        ("genres", ["a;b", "(no genres listed)"], "tags", [["a", "b"], None]),
        ("x", ["['a, b', \"it's\"]", "[]"], "tags", [["a, b", "it's"], None]),
        ("x", ['["\\u00e9", "\\ud83c\\udfac"]', "['a' 'b']"], "tags", [["é", "🎬"], ["a", "b"]]),
        ("x", ['{a,"b c"}', "{}"], "tags", [["a", "b c"], None]),
        ("x", ["[{'id': 18, 'name': 'Drama'}]"], "tags", [["Drama"]]),
        ("x", ['{"Colour": "red", "Size": 8}'], "tags", [["Colour: red", "Size: 8"]]),
        ("x", [[{"id": 18, "name": "Drama"}], None], "tags", [["Drama"], None]),
        ("x", [[["Toys", "Puzzles"], ["Games"]]], "tags", [["Toys", "Puzzles", "Games"]]),
        ("x", [{"b", "a"}, set()], "tags", [["a", "b"], None]),
        ("x", [[3, 17], [4]], "tags", [["3", "17"], ["4"]]),
        ("x", ["3|17", "4|3"], "tags", [["3", "17"], ["4", "3"]]),
        ("class:token_seq", ["Drama War"], "tags", [["Drama", "War"]]),
        ("x", SENTENCES, "text", None),
        ("x", [SENTENCES[:2]], "text", ["|".join(SENTENCES[:2])]),
        ("title", [1984, "None"], "text", ["1984", "None"]),
        ("x", [[0.5, 1], None], "vector", [[0.5, 1], None]),
        ("x", ["[0.5, 1]", "[ 2.  -1.e+00]", ""], "vector", [[0.5, 1], [2, -1], None]),
        ("x", np.eye(3)[:2], "vector", [[1, 0, 0], [0, 1, 0]]),
    ],
)
def test_columns_as_people_have_them(name, cells, kind, values):
    assert read(cells, name) == (kind, list(cells) if values is None else values)


def test_cells_unlike_the_rest_are_blank_and_reported():
    prices = [f"${n}" for n in range(10)]
    with pytest.warns(ReccoWarning, match="11 of its cells .* such as '€3' on row 10"):
        kind, values = read([*prices, "€3", *["ask us"] * 10, "-"])
    assert (kind, values) == ("number", [*range(10), *[None] * 12])
    with pytest.warns(ReccoWarning, match="holds numbers, but 2 of"):
        assert read(["#DIV/0!", "inf", "3"]) == ("number", [None, None, 3])
    with pytest.warns(ReccoWarning, match="such as 'about 4'"):
        assert read(["1", "2", "3", "about 4"]) == ("number", [1, 2, 3, None])
    with pytest.warns(ReccoWarning, match="holds vectors, but 2 of"):
        assert read([[0.5, 1], [1, 2], [1], [1, np.inf]])[1] == [[0.5, 1], [1, 2], None, None]


def test_the_order_of_day_and_month_is_not_guessed():
    with pytest.raises(ReccoError, match=r"row 1, column 'x': '01/02/2024' may be day-first"):
        read(["01/01/2024", "01/02/2024"])
    assert read(["01/02/2024"], dates="day-first")[1] == [datetime(2024, 2, 1)]


def test_an_embedding_in_columns_is_one_vector_and_a_record_is_its_fields():
    frame = pd.DataFrame(np.arange(80).reshape(2, 40) / 2).add_prefix("emb_")
    frame = frame.assign(item=["a", "b"], size=[{"w": 1, "unit": "cm"}, {"w": 2, "unit": "m"}])
    items = read_attributes(frame, "item")
    assert items.kinds == {"size.w": "number", "size.unit": "category", "emb": "vector"}
    assert items.table.loc["b", "emb"] == [n / 2 for n in range(40, 80)]


LOG = Ratings.from_arrays(["u", "u", "v"], ["a", "b", "c"], [1, 2, 3])
FRAME = pd.DataFrame({"price": [3.0, 1.0, 2.0, 4.0], "sku": list("cabd")})


@pytest.mark.parametrize(
    "table",
    [
        FRAME,
        FRAME.set_index("sku"),
        FRAME.set_index("sku").rename_axis(None),
        FRAME.set_index("sku")["price"],
        FRAME.iloc[::-1],
        FRAME[["sku", "price"]].rename(columns={"sku": "ref"}).iloc[::-1],
        FRAME.reset_index(),
        FRAME.to_dict("records"),
        pd.concat([FRAME, FRAME]),
        pl.from_pandas(FRAME),
        pa.table(FRAME),
    ],
)
def test_any_frame(table):
    ratings = LOG.with_attributes(items=table)
    assert ratings.item_attributes.table.to_dict() == {"price": {"a": 1, "b": 2, "c": 3, "d": 4}}
    assert (list(ratings.item_ids), list(ratings.unrated_items)) == (list("abc"), ["d"])


def test_a_column_that_could_name_items_may_only_describe_them():
    songs = {"id": list("abc"), "artist": ["X", "Y", "Z"]}
    known = LOG.with_attributes(items=songs).item_attributes
    assert (list(known.ids), list(known.kinds)) == (list("abc"), ["artist"])
    later = as_attributes({"id": ["d"], "artist": ["X"]}, "item", kinds=known.kinds)
    assert list(later.ids) == ["d"]


def test_a_subset_keeps_the_whole_table_and_a_side_left_out_keeps_its_own():
    ratings = LOG.with_attributes(items=FRAME).with_attributes(users={"user": ["u"], "age": [9]})
    part = ratings.subset(np.array([0]))
    assert list(part.unrated_items) == list("bcd")
    assert part.user_attributes.kinds == {"age": "number"}
    assert LOG.item_attributes is LOG.item_covariates is None


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"item": list("xyz")}, "only 0 of the log's 3 items.*'a', 'b', 'c'.*'x', 'y', 'z'"),
        ({"asin": list("xyz"), "parent_asin": list("abc")}, "'parent_asin' would join 3"),
        ({"item": list("ABC")}, "upper and lower case"),
        ({"item": list("aba"), "x": [1, 2, 3]}, "rows 0 and 2: the item 'a' has two values of 'x'"),
        ({"item": ["a", None]}, "row 1: the item column is blank"),
        ({"user": ["u"], "age": [9]}, "seems to be about users"),
        ({"item": ["a", "Total"], "x": [1, 1]}, "row 1: 'Total' is a row of totals"),
        ({"item": []}, "holds no items"),
        ({"item": ["a"], "x": [1, 2]}, "all of one length"),
        (7, "a frame or a file, not int"),
    ],
)
def test_refusals_name_the_cause(table, message):
    with pytest.raises(ReccoError, match=message):
        LOG.with_attributes(items=table)


def test_lost_zeros_are_refused_and_a_poor_join_points_to_a_better_one():
    ratings = Ratings.from_arrays(["u"] * 3, ["01", "02", "03"], [1, 2, 3])
    with pytest.raises(ReccoError, match="leading zeros"):
        ratings.with_attributes(items={"item": [1, 2, 3]})
    table = {"asin": list("ayz"), "parent_asin": list("abc")}
    with pytest.warns(ReccoWarning, match="has 1 of the 3 items.*'parent_asin' would join 3"):
        LOG.with_attributes(items=table)
    assert list(read_attributes(table, "item", id_column="parent_asin").ids) == list("abc")


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_ROWS", "1 rows"),
        ("MAX_COLUMNS", "1 columns"),
        ("MAX_BYTES", "1 bytes"),
        ("MAX_ATTRIBUTES", "1 columns"),
    ],
)
def test_limits(monkeypatch, tmp_path, limit, message):
    monkeypatch.setattr(raw_tables, limit, 1)
    frame = FRAME.assign(more=1)
    frame.to_csv(tmp_path / "items.csv", index=False)
    for source in (frame, tmp_path / "items.csv"):
        with pytest.raises(ReccoError, match=f"more than {message}"):
            LOG.with_attributes(items=source)


@pytest.fixture
def shop():
    table = {
        "item": list("abc"),
        "title": ["Été", None, "=1+1"],
        "in_stock": ["Yes", "no", None],
        "stock": [3, 0, None],
        "tags": ["Red|wool", "red", None],
        "added": ["2024-01-31 09:00", "2024-03-01 10:00", None],
        "look": [[0.5, 1.0], None, [2.0, 3.0]],
    }
    return read_attributes(table, "item")


@pytest.mark.parametrize(
    ("column", "wanted", "found"),
    [
        ("in_stock", True, "a"),
        ("In Stock", "false", "b"),
        ("in_stock", None, "c"),
        ("stock", True, "a"),
        ("stock", 0, "b"),
        ("stock", "<=3", "ab"),
        ("stock", "1..5", "a"),
        ("tags", "RED", "ab"),
        ("tags", ["wool", "silk"], "a"),
        ("added", date(2024, 1, 31), "a"),
        ("added", ">2024-01-31", "b"),
        ("title", "=1+1", "c"),
        ("title", "__import__('os')", ""),
    ],
)
def test_matches(shop, column, wanted, found):
    assert "".join(shop.ids.texts[shop.matches(column, wanted)]) == found


@pytest.mark.parametrize(
    ("column", "wanted", "message"),
    [
        ("colour", "red", "They have 'title'"),
        ("stock", "1+2", "is not one"),
        ("look", 1, "vectors"),
    ],
)
def test_a_condition_that_cannot_hold_is_refused(shop, column, wanted, message):
    with pytest.raises(ReccoError, match=message):
        shop.matches(column, wanted)


def test_groups_and_titles(shop):
    assert shop.groups("tags").toarray().tolist() == [[1, 1], [1, 0], [0, 0]]
    assert shop.titles(["c", "b", "stranger"]) == ["=1+1", "", ""]
    films = {"nr": range(20), "heiti": [f"Mynd {n}" for n in range(20)]}
    assert read_attributes(films, "item").title_column == "heiti"
    assert read_attributes(films | {"heiti": ["dark red"] * 20}, "item").titles(["1"]) is None


def test_new_rows_are_read_as_the_old_were_and_replace_only_their_own_cells(shop):
    rows = {"item": ["b", "d"], "Tags": ["silk", "wool"], "stock": [True, False]}
    merged = shop.updated(as_attributes(rows, "item", kinds=shop.kinds)).without(["a"])
    assert merged.kinds == shop.kinds
    assert list(merged.ids) == list("bcd")
    assert merged.columns["tags"].to_pylist() == [["silk"], None, ["wool"]]
    assert merged.columns["stock"].to_pylist() == [1, None, 0]
    assert merged.columns["in_stock"].to_pylist() == ["no", None, None]


def test_new_rows_that_could_not_be_used_are_not_taken_in_silence(shop):
    with pytest.raises(ReccoError, match="'look' have 3 numbers, and the known ones 2"):
        shop.updated(read_attributes({"item": ["d"], "look": [[0.5, 1, 2]]}, "item"))
    with pytest.warns(ReccoWarning, match="none of the known columns"):
        shop.updated(read_attributes({"item": ["d"], "labels": ["silk"]}, "item"))


def test_packing(shop):
    for table in (shop, shop.without(["a"]), shop.without(shop.ids)):
        described, arrays = table.pack()
        assert all(array.dtype.kind in "iuf" for array in arrays.values())
        pd.testing.assert_frame_equal(Attributes.unpack(described, arrays).table, table.table)
    assert not any("Été".encode() in a.tobytes() for a in shop.without(["a"]).pack()[1].values())


def test_any_damaged_array_is_refused(shop):
    described, arrays = shop.pack()
    for name, array in arrays.items():
        for damaged in (array[:-1], array[None]):
            with pytest.raises(ReccoError, match="cannot be read"):
                Attributes.unpack(described, arrays | {name: damaged})


CELLS = st.recursive(
    st.none()
    | st.floats()
    | st.integers()
    | st.dates()
    | st.times()
    | st.binary(max_size=3)
    | st.text("01.,|-e$ []{}'\"\\:a\n", max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@pytest.mark.filterwarnings("ignore::recco.ReccoWarning")
def test_any_cells_give_finite_features_or_our_own_error():
    n_examples, are_finite = 150, []

    @settings(max_examples=n_examples, derandomize=True, deadline=None, database=None)
    @given(st.lists(CELLS, min_size=1, max_size=3), st.sampled_from([None, *conversion.TYPES]))
    def encode(cells, kind):
        with suppress(ReccoError):
            table = {"item": range(2 * len(cells)), "x": 2 * cells}
            items = as_attributes(table, "item", kinds=kind and {"x": kind})
            items.describe()
            matrix = Encoding.fit(items, items.ids).transform(items, items.ids).matrix
            are_finite.append(np.isfinite(matrix.data).all())
            assert are_finite[-1]

    encode()
    assert len(are_finite) > n_examples / 2


@pytest.mark.parametrize(
    ("known", "cell", "value"),
    [
        (["12,50 €", "1.299,00 €"], "1.234 €", 1234),
        (["$12.50", "$1,299.00"], "$1,234", 1234),
        (["0,125 kg", "2,5 kg"], "1,234 kg", 1.234),
        (["7.1", "6.25"], "7.123", 7.123),
    ],
)
def test_a_new_row_has_the_decimal_mark_that_suits_the_known_values(known, cell, value):
    old = read_attributes({"item": ["a", "b"], "size": known}, "item")
    new = as_attributes({"item": ["c"], "size": [cell]}, "item", like=old)
    assert new.table["size"].tolist() == [value]


def test_a_row_of_units_is_no_item():
    with pytest.raises(ReccoError, match="row 0: '-' is no id"):
        read_attributes({"item": ["-", "a"], "weight": ["kg", "2"]}, "item")
