import json
from pathlib import Path

import pytest

import recco

pytestmark = pytest.mark.filterwarnings("ignore::recco.ReccoWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, run):
    """Six users who each rate tea 4 and jam 2, and a model of them."""
    monkeypatch.chdir(tmp_path)
    rows = [f"u{n},{rated},2024-01-0{n}" for n in range(1, 7) for rated in ("tea,4", "jam,2")]
    write("log.csv", "user,item,rating,time", *rows)
    write("items.csv", "item,title,in_stock", "tea,Green tea,yes", "jam,Plum jam,yes", "bun,Bun,no")
    status, _, err = run("fit", "log.csv", "-m", "bias", "--items", "items.csv", "-o", "m.recco")
    assert status == 0
    assert "m.recco.private, which holds the users and their ratings" in err


def write(name, *lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))


def both_files():
    return Path("m.recco").read_bytes(), Path("m.recco.private").read_bytes()


def test_an_update_in_place_equals_the_library(run):
    write("day.csv", "user,item,rating,time", "zoe,tea,3,2024-02-01", "u2,pie,4,2024-02-01")
    write("users.csv", "user,age", "yan,30")
    write("more.csv", "item,title", "egg,Egg")
    write("gone.txt", "u1", "u2")
    model = recco.load("m.recco").with_items("more.csv").with_users("users.csv")
    model.with_ratings(recco.read_ratings("day.csv")).without_users(["u1", "u2"]).save("by.recco")
    options = ("--users", "users.csv", "--items", "more.csv", "--forget", "gone.txt")
    status, out, err = run("update", "m.recco", "day.csv", *options, "-o", "m.recco")

    assert (status, out) == (0, "")
    assert "Added 2 users and 2 items. Forgot 2 users." in err
    assert both_files() == (Path("by.recco").read_bytes(), Path("by.recco.private").read_bytes())
    assert list(recco.load("m.recco").user_ids_) == ["u3", "u4", "u5", "u6", "yan", "zoe"]


@pytest.mark.parametrize("lines", [[], ["user,item,rating,time"], ["user,item,rating", "u1,tea,"]])
def test_an_empty_day_is_not_an_error(run, lines):
    before = both_files()
    write("day.csv", *lines)
    write("gone.txt", *(["user"] if lines else []))
    write("more.csv", *(["item,title"] if lines else []))
    options = ("--forget", "gone.txt", "--items", "more.csv")
    status, _, err = run("update", "m.recco", "day.csv", *options, "-o", "m.recco")
    assert status == 0, err
    assert "no new ratings" in err
    assert both_files() == before


def test_encoding_and_dates_reach_the_tables_and_lists_of_a_saved_model(run):
    """A guess would read these Czech letters as French ones."""
    czech = ("--encoding", "cp1250")
    for name, text in {
        "day.csv": "user,item,rating\nJiří,tea,3\n",
        "more.csv": "item,title,in_stock,released\nčaj,Černý čaj,yes,01/02/2024\n",
        "items.txt": "čaj\n",
        "users.txt": "Jiří\n",
    }.items():
        Path(name).write_text(text, "cp1250")
    tables = ("--items", "more.csv", *czech)
    status, _, err = run(
        "update", "m.recco", "day.csv", *tables, "--dates", "day-first", "-o", "m.recco"
    )
    assert status == 0, err
    items = recco.load("m.recco").state_.items.attributes
    assert items.titles(["čaj"]) == ["Černý čaj"]
    assert items.table["released"].max().month == 2

    listing = ("recommend", "m.recco", "--user", "u1", "--allow", "items.txt", *tables)
    assert "Černý čaj" in run(*listing).out
    assert "Černý čaj" in run(*listing, "--where", "in_stock=true", "--dates", "day-first").out
    assert run("update", "m.recco", "--forget", "users.txt", *czech, "-o", "m.recco").status == 0
    assert "Jiří" not in recco.load("m.recco").user_ids_


def test_an_empty_part_does_not_hide_the_others(run):
    write("a.csv")
    write("b.csv", "user,item,rating", "zoe,tea,3")
    assert run("update", "m.recco", "a.csv", "b.csv", "-o", "m.recco").status == 0
    assert "zoe" in recco.load("m.recco").user_ids_


def test_the_log_rebuilds_a_lost_private_file(run):
    Path("m.recco.private").unlink()
    status, _, err = run("explain", "m.recco", "u1", "tea")
    assert status == 2
    assert "m.recco.private, which is missing" in err
    assert "m.recco.private" in run("predict", "m.recco", "log.csv").err
    assert run("predict", "m.recco", "log.csv", "--ratings", "log.csv").out.count(",both") == 12
    assert run("update", "m.recco", "--ratings", "log.csv", "-o", "m.recco").status == 0
    assert json.loads(run("explain", "m.recco", "u1", "tea", "--json").out)["rating"] == 4
    assert "item tea: Green tea" in run("explain", "m.recco", "u1", "tea").out


def test_a_model_without_history_stays_so(run):
    run("fit", "log.csv", "-m", "bias", "--no-history", "-o", "m.recco")
    write("day.csv", "user,item,rating", "zoe,tea,3")
    assert "--ratings" in run("update", "m.recco", "day.csv", "-o", "m.recco").err
    assert run("update", "m.recco", "day.csv", "--ratings", "log.csv", "-o", "m.recco").status == 0
    assert "zoe" in (model := recco.load("m.recco")).user_ids_
    assert model.history_ is None


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("update m.recco -o m.recco", "Say what is new"),
        ("update m.recco log.csv -o log.csv", "also an input"),
        ("update m.recco log.csv -o m.recco.private", "also an input"),
        ("update m.recco absent.csv -o m.recco", "absent.csv"),
        ("update m.recco.private log.csv -o n.recco", "private half"),
        ("predict m.recco log.csv -o m.recco.private", "also an input"),
        ("fit log.csv -m bias -o -", "two files"),
        ("explain m.recco u1 tea --time someday", "someday"),
    ],
)
def test_mistakes_are_explained_and_change_nothing(run, line, cause):
    before = both_files()
    status, _, err = run(*line.split())
    assert status == 2
    assert cause in err
    assert both_files() == before
