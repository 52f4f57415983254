"""The filters of `recco recommend`, and `recco audience` and `recco similar`."""

import io

import pandas as pd
import pytest

import recco

LOG = "user,item,rating\nann,a,5\nbo,a,4\nbo,b,1\nbo,c,5\nbo,d,2\ncy,c,4\ncy,e,1\ndi,e,3\n"
FILES = {
    "log.csv": LOG,
    "stock.csv": "item,in_stock,price\nb,true,5\nc,false,10\nd,true,20\ne,true,40\nz,true,1\n",
    "shelves.csv": "item,title,shelf\na,Arc,top\nb,Bay,top\nc,=Cove(),top\nd,Dune,low\ne,Elm,low\n",
    "pairs.csv": "user,item\nann,b\nann,c\ncy,a\n",
    "people.csv": "user,subscribed\nann,yes\ncy,no\ndi,yes\n",
    "ann.txt": "ann\n",
}


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    model = recco.BiasPredictor().fit(recco.read_ratings("log.csv"))
    model.save("m.recco")
    return model


@pytest.fixture
def table(run):
    def table(line):
        result = run(*line.split())
        assert result.status == 0, result.err
        return pd.read_csv(io.StringIO(result.out))

    return table


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("in_stock=true", "bde"),
        ("in_stock=no", "c"),
        ("price<=20 --where in_stock=1", "bd"),
        ("price=10..20", "cd"),
        ("price=5 --where price=40", "be"),
    ],
)
def test_where_reads_a_stock_file(table, where, expected):
    lists = table(f"recommend m.recco --user ann --items stock.csv --where {where}")
    assert sorted(lists.item) == list(expected)
    assert lists.columns.tolist() == ["user", "rank", "item", "prediction", "score"]


def test_max_per_reads_the_file_or_the_models_own_table(table, model):
    lists = table("recommend m.recco --user ann --items shelves.csv --max-per shelf=1")
    assert lists.columns.tolist() == ["user", "rank", "item", "prediction", "title", "score"]
    assert len(lists) == 2
    assert "'=Cove()" in lists.title.tolist()
    model.with_items("shelves.csv").save("shelved.recco")
    assert table("recommend shelved.recco --user ann --max-per shelf=1").item.equals(lists.item)


def test_a_file_of_pairs_filters_each_user_apart(table):
    lists = table("recommend m.recco --user ann --user cy --exclude pairs.csv")
    assert lists.groupby("user").item.agg(set).to_dict() == {"ann": {"d", "e"}, "cy": {"b", "d"}}


def test_audiences_and_similar_items_are_the_librarys(table, model):
    for line, expected in (
        ("audience m.recco --item b --item e -n 2", model.audience(["b", "e"], 2)),
        ("similar m.recco b -n 3", model.similar_items("b", 3)),
    ):
        pd.testing.assert_frame_equal(table(line), expected, check_dtype=False)
    assert table("similar m.recco b --items shelves.csv").columns[-1] == "title"


def test_an_audience_is_filtered_by_user(table):
    line = "audience m.recco --item b --users people.csv --where subscribed=true"
    assert set(table(line).user) == {"ann", "di"}
    assert table(f"{line} --exclude ann.txt").user.tolist() == ["di"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recommend m.recco --all --allow stock.csv", "in_stock"),
        ("recommend m.recco --all --where in_stock=true", "--items FILE"),
        ("recommend m.recco --all --where in_stock", "takes COLUMN=VALUE"),
        ("recommend m.recco --all --where a>1 --where a<5", "a=LOW..HIGH"),
        ("recommend m.recco --all --max-per shelf=two", "takes COLUMN=N"),
        ("audience m.recco --item z", "recco update --items"),
        ("similar m.recco z", "does not know the item 'z'"),
        ("similar m.recco a -o m.recco.private", "m.recco.private"),
    ],
)
def test_mistakes_are_explained(run, line, message):
    result = run(*line.split())
    assert (result.status, result.out) == (2, "")
    assert message in result.err
