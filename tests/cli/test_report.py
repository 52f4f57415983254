import pandas as pd
import pytest

import recco

IDS = {"user": str, "item": str}


@pytest.fixture
def log(tmp_path):
    frame = recco.datasets.simulate(5_000, n_users=200, n_user_groups=2).ratings.to_frame()
    frame["user"] = "customer-" + frame["user"]
    frame.to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def test_blocks_equal_a_groupby_of_the_log_by_the_written_clusters(run, log, tmp_path):
    out = tmp_path / "out"
    sizes = "--user-clusters", 2, "--item-clusters", 3
    result = run("report", log, *sizes, "-o", out / "page.html", "--tables", out)
    assert (result.status, result.out) == (0, "")

    joined = pd.read_csv(log, dtype=IDS)
    for side in IDS:
        table = pd.read_csv(out / f"{side}s.csv", dtype=IDS)
        assert list(table)[:2] == [side, "cluster"]
        assert table["cluster"].isna().any()
        joined = joined.merge(table.iloc[:, :2].rename(columns={"cluster": f"{side}_cluster"}))
    grouped = joined.groupby(["user_cluster", "item_cluster"])["rating"].agg(["count", "mean"])
    blocks = pd.read_csv(out / "blocks.csv")
    assert ",".join(blocks) == "user_cluster,item_cluster,count,mean,lift,lift_low,lift_high"
    pd.testing.assert_frame_equal(blocks.iloc[:, :4], grouped.reset_index(), check_dtype=False)
    assert "customer-" not in (out / "page.html").read_text(encoding="utf-8")


def test_clusters_are_saved_kept_and_assigned(run, log, tmp_path):
    saved, page = tmp_path / "segments.recco", tmp_path / "page.html"
    first = run("report", log, "-o", page, "--save", saved, "--tables", tmp_path / "first")
    second = run("report", log, "-o", page, "--previous", saved, "--save", saved, "--seed", 1)
    assigned = run("assign", saved, log, "-o", tmp_path / "assigned.csv")

    assert (first.status, second.status, assigned.status) == (0, 0, 0)
    assert "would by chance" in first.err
    assert "Left out for too few ratings" in first.err
    assert "no cluster is new and none has vanished" in second.err
    assert "What changed" in page.read_text(encoding="utf-8")
    users = pd.read_csv(tmp_path / "assigned.csv")
    assert list(users) == ["user", "cluster", "confidence"]
    both = pd.read_csv(tmp_path / "first" / "users.csv").dropna().merge(users, on="user")
    assert (both["cluster_x"] == both["cluster_y"]).mean() > 0.85


def test_the_tables_never_replace_an_input(run, log, tmp_path):
    titles = tmp_path / "items.csv"
    titles.write_text("item,title\n1,One\n")
    result = run("report", log, "--items", titles, "-o", tmp_path / "p.html", "--tables", tmp_path)

    assert result.status == 2
    assert "also an input" in result.err
    assert titles.read_text() == "item,title\n1,One\n"


def test_the_tables_replace_an_earlier_runs_and_nobody_elses(run, tmp_path):
    (log := tmp_path / "log.csv").write_text("user,item,rating\nann,heat,4\n")
    command = "report", log, "-o", tmp_path / "p.html", "--tables", tmp_path
    assert [run(*command).status for _ in range(2)] == [0, 0]

    (tmp_path / "users.csv").write_text("user,cluster,email\n")
    result = run(*command)
    assert result.status == 2
    assert "not a table from an earlier report" in result.err
    assert (tmp_path / "users.csv").read_text() == "user,cluster,email\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "log.csv"], "end its name in .html"),
        (["-o", "page.pdf"], "print it from a browser"),
        (["-o", "page.html", "--tables", "log.csv"], "Cannot make the folder"),
        (["-o", "users.csv", "--tables", "."], "end its name in .html"),
        (["-o", "page.html", "--user-clusters", "99"], "from 1 to 30"),
        (["-o", "page.html", "-m", "layered"], "bregman, deepcc"),
        (["-o", "page.html", "--save", "page.html"], "the same file"),
        (["-o", "page.html", "--save", "log.csv"], "also an input"),
        (["-o", "page.html", "--previous", "log.csv"], "not a saved segmentation"),
        (["-o", "page.html", "--items", "absent.csv"], "absent.csv"),
    ],
)
def test_mistakes_are_named_and_write_nothing(run, log, monkeypatch, options, message):
    monkeypatch.chdir(log.parent)
    result = run("report", log, *options)

    assert result.status == 2
    assert message in result.err
    assert list(log.parent.iterdir()) == [log]
