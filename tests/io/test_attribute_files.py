import json

import pandas as pd
import pytest

from recco import ReccoError, ReccoWarning, read_attributes, read_ratings, read_titles
from recco.ratings import Ids

CATALOGUE = pd.DataFrame(
    {
        "sku": ["007", "8", "9"],
        "title": ["Salt Road", "Été; 2", None],
        "tags": [["red", "wool"], ["red"], []],
        "price": [1299.5, None, 3.0],
        "added": pd.to_datetime(["2024-01-31", "1961-02-01", None]),
        "look": [[0.5, 1.0], [2.0, -1.0], None],
    }
)
SAVERS = {
    "csv": lambda path: CATALOGUE.to_csv(path),
    "csv.gz": lambda path: CATALOGUE.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "jsonl": lambda path: CATALOGUE.to_json(path, orient="records", lines=True, date_format="iso"),
    "parquet": lambda path: CATALOGUE.set_index("sku").to_parquet(path),
    "xlsx": lambda path: CATALOGUE.to_excel(path, index=False, startrow=2),
}


@pytest.mark.parametrize("extension", SAVERS)
def test_each_format_gives_what_the_frame_does(tmp_path, extension):
    SAVERS[extension](path := tmp_path / f"items.{extension}")
    expected = read_attributes(CATALOGUE, "item")
    assert list(expected.kinds.values()) == ["text", "tags", "number", "date", "vector"]
    pd.testing.assert_frame_equal(read_attributes(path, "item").table, expected.table)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("1|24|M|writer|85711\n2|53|F|other|V3N4P\n", [24, "M", "writer", "85711"]),
        ("1::M::24::10::02460\n2::F::56::16::70072-1234\n", [24, "M", "10", "02460"]),
    ],
)
def test_movielens_users(file, text, first):
    table = read_attributes(file(text), "user").table
    assert table.loc["1", ["age", "gender", "occupation", "zip"]].tolist() == first


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("a1,5,red\nb2,7,red\n", {"column 2": "number", "column 3": "category"}),
        ("1::Up (2009)::Comedy\n2::Heat::Crime\n", {"title": "text", "genres": "tags"}),
        ("ref,farbe\na1,rot\nb2,rot\n", {"farbe": "category"}),
        ("ref,preis\na,1\nb,2\n", {"preis": "number"}),
        ("item,2023,2024\na,1,2\nb,2,3\n", {"2023": "number", "2024": "number"}),
        ("item,x,x\na,1,red\nb,2,red\n", {"x": "number", "x (column 3)": "category"}),
        ("item\na\nb\n", {}),
    ],
)
def test_headers(file, text, kinds):
    items = read_attributes(file(text), "item")
    assert (items.kinds, len(items)) == (kinds, 2)


def test_a_log_with_its_tables(tmp_path):
    log, items = tmp_path / "log.csv", tmp_path / "items.json"
    log.write_text("user,item,rating\nann,a,4\nbo,b,2\n")
    items.write_text(json.dumps([{"item": "a", "size": 1}, {"item": "c", "size": 2}]))
    ratings = read_ratings(log).with_attributes(users={"user": ["ann", "cy"]}, items=items)
    assert (list(ratings.unrated_users), list(ratings.unrated_items)) == (["cy"], ["c"])
    with pytest.raises(ReccoError, match="only 0 of the log's 2 users"):
        ratings.with_attributes(users={"id": ["a"]})


def test_a_folder_of_parts(tmp_path):
    for number in range(3):
        CATALOGUE[number : number + 1].to_parquet(tmp_path / f"part-{number}.parquet", index=False)
    expected = read_attributes(CATALOGUE, "item").table
    pd.testing.assert_frame_equal(read_attributes(tmp_path, "item").table, expected)
    CATALOGUE[["sku"]].to_parquet(tmp_path / "part-3.parquet")
    with pytest.raises(ReccoError, match="other columns"):
        read_attributes(tmp_path, "item")


def test_a_clash_is_given_by_its_lines(file):
    with pytest.raises(ReccoError, match="lines 2 and 5: the item 'a' has two values of 'tag'"):
        read_attributes(file("item,tag\na,red\n\nb,red\na,wool\n"), "item")


def test_titles_under_a_typed_header(file):
    text = "item_id:token\tbrand:token\ttitle:token_seq\tclass:token_seq\n"
    text += "q\tZed\tThe Weir\tNoir Epic\n"
    assert read_titles(file(text)).to_numpy().tolist() == [["q", "The Weir", ("Noir", "Epic")]]


def test_titles_that_do_not_join_point_to_a_column_that_would(file):
    with pytest.warns(ReccoWarning, match="'parent_asin' would join 2"):
        read_titles(file("asin,title,parent_asin\nx,Up,a\ny,Heat,b\n"), known=Ids("ab"))
