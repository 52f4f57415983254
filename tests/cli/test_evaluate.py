import json

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A log of 60 days with 20 ratings each, and a catalogue that holds each item's mean."""
    folder = tmp_path_factory.mktemp("evaluate")
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.permutation(60 * 40)[:1_200], 40)
    times = pd.date_range("2024-01-01", periods=60).repeat(20)
    stars = rng.integers(1, 6, 1_200)
    log = pd.DataFrame({"user": users, "item": items, "rating": stars, "time": times})
    log.to_csv(folder / "log.csv", index=False)
    means = log.groupby("item")["rating"].mean().to_frame("usual")
    means.assign(shelf=np.resize(["tea", "jam"], 40)).to_csv(folder / "items.csv")
    return folder / "log.csv", folder / "items.csv"


def test_a_backtest_names_its_dates_its_baseline_and_what_lists_must_find(run, files):
    options = "--by-time 2024-02-01 --horizon 10d --windows 2 -m bias --baseline mean --top 5"
    status, out, _ = run("evaluate", files[0], *options.split())
    log = pd.read_csv(files[0]).query("'2024-02-01' <= time <= '2024-02-20' and rating >= 4")
    assert status == 0
    assert out.startswith(
        "400 test ratings (the latest, in 2 windows) from 2024-02-01 to 2024-02-20"
    )
    assert f"scored for {log['user'].nunique()} users: those with a test rating of 4 or more" in out
    assert "Errors less those of mean" in out
    assert "less that of mean [95%]" in out
    assert out.count("2024-02-11 to 2024-02-20") == 2


def test_json_holds_each_window(run, files):
    _, out, _ = run("evaluate", files[0], "--horizon", "1w", "--windows", 2, "-m", "bias", "--json")
    (row,) = json.loads(out)
    assert [(one["test_from"], one["n_test"]) for one in row["windows"]] == [
        ("2024-02-16", 140),
        ("2024-02-23", 140),
    ]
    assert (row["baseline"], row["rmse_new_item"]) == ("bias", None)


def test_new_items_with_a_flattering_catalogue(run, files):
    options = ("--new-items", 0.25, "--top", 3, "-m", "content", "-m", "random")
    status, out, err = run("evaluate", files[0], "--items", files[1], *options)
    assert status == 0
    assert "(of withheld items)" in out
    assert "'usual' looks computed from the ratings" in err
    assert "'shelf' looks" not in err
