import json

import pytest

LOG = "Export\nuserId;movie;stars\nal;x;1,5\nal;y;NA\n\nbo;x;0\nal;x;4,5\n"


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "log.csv").write_text(LOG)
    return path


def test_json_gives_the_counts_and_how_the_file_was_read(run, path):
    summary = json.loads(run("inspect", path, "--json").out)
    expected = {"n_ratings": 2, "n_users": 2, "n_items": 1, "mean": 2.25, "min": 0, "max": 4.5}
    assert summary.items() >= (expected | {"n_duplicates": 1, "n_blank": 1}).items()
    assert summary["files"][0]["columns"] == {"user": "userId", "item": "movie", "rating": "stars"}


def test_the_summary_accounts_for_every_line(run, path):
    out = run("inspect", path).out
    assert "4 rows in 7 lines; semicolon-separated" in out
    assert "1 line above the table, 1 empty line, 1 blank rating, 1 duplicate of a pair" in out


def test_options_reach_the_reader(run, path):
    result = run(
        "inspect", path, "--json", "--duplicates", "mean", "--missing", "0", "--missing", "9"
    )
    assert json.loads(result.out)["mean"] == 3


def test_other_commands_say_in_one_line_how_they_read(run, path, tmp_path):
    err = run("fit", path, "-m", "bias", "-o", tmp_path / "m.recco").err
    (line,) = (line for line in err.splitlines() if line.startswith("Read 2 ratings"))
    assert "rating = stars" in line
    assert "1 blank rating" in line


def test_a_refusal_has_status_2_and_no_control_codes(run, path):
    path.write_text("user,item,\x1b[2Jscore\nal,x,\x1b[31m\n")
    result = run("inspect", path)
    assert (result.status, result.out) == (2, "")
    assert "line 2" in result.err
    assert "\x1b" not in result.err


def test_times_that_count_no_seconds_are_not_shown_as_1970(run, path):
    path.write_text("user,item,rating,date\nal,x,1,20240305\nbo,x,2,20240125\n")
    assert "2024-01-25 00:00:00 to 2024-03-05" in run("inspect", path).out
    path.write_text("user,item,rating,time\nal,x,1,12\nbo,x,2,3\n")
    assert "3 to 12, which give only an order" in run("inspect", path).out


@pytest.fixture
def items(tmp_path):
    text = "movie,\x1b[2Jtitle,price,tags\nx,[bold]\x1b[2J=1+1,$5,a|b\nz,Heat,,a\n"
    (items := tmp_path / "items.csv").write_text(text)
    return items


def test_attributes_in_json(run, path, items):
    summary = json.loads(run("inspect", path, "--items", items, "--json").out)
    table = summary["item_attributes"]
    assert summary["user_attributes"] is None
    assert table.items() >= {"id_column": "movie", "n_joined": 1, "n_unrated": 1}.items()
    described = [(c["kind"], c["n_filled"], c["example"]) for c in table["columns"][1:]]
    assert described == [("number", 1, "5"), ("tags", 2, "a | b")]


def test_attributes_stay_text_in_the_terminal(run, path, items):
    out = run("inspect", path, "--items", items).out
    assert "1 of the log's 1 item, by column movie; 1 more" in out
    assert "[bold]\\x1b[2J=1+1" in out
    assert "\x1b" not in out
