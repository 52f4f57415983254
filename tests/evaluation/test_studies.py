import sys

import numpy as np
import pandas as pd
import pytest

import recco
from evaluation import logs, make_splits, odd_logs
from evaluation.log_tasks import load_task
from evaluation.peer_features import Coded, History

pytestmark = pytest.mark.filterwarnings("ignore::recco.errors.ReccoWarning")


def run(study, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["study", *map(str, arguments)])
    study.main()


@pytest.fixture
def data(tmp_path, monkeypatch):
    """A benchmark folder with one small log, cut as an outsider would cut it."""
    folder = tmp_path / "logs" / "steam"
    folder.mkdir(parents=True)
    log = recco.datasets.simulate(2_000, sounds_awful=0).ratings.to_frame()
    log.to_csv(folder / "log.csv.gz", index=False)
    items = log[["item"]].drop_duplicates()
    items = items.assign(shelf=np.resize(["tea", "jam", "pie"], len(items)))
    items.to_csv(folder / "items.csv.gz", index=False)
    run(make_splits, monkeypatch, tmp_path)
    return tmp_path


def test_the_study_of_logs_merges_runs_and_agrees_with_the_harness(data, monkeypatch):
    options = (data, "--sets", "steam", "--results", data, "--models")
    run(logs, monkeypatch, *options, "bias", "trending")
    run(logs, monkeypatch, *options, "bias", "resemblance", "--tasks", "new-items")
    stored = pd.read_csv(data / "logs.csv").set_index(["task", "model"])
    assert stored.index.tolist() == [
        *(("given", "bias"), ("given", "trending")),
        *(("new-items", "bias"), ("new-items", "resemblance")),
    ]
    ratings = recco.read_ratings(data / "logs" / "steam" / "log.csv.gz")
    expected = recco.evaluate(["bias", "trending"], ratings, by_time=0.1, top=10)
    measures = ["rmse", "ndcg", "mean_error_new_user"]
    np.testing.assert_allclose(stored.loc["given"][measures], expected[measures], rtol=1e-6)
    assert f"{expected['rmse'][0]:.4f}" in (data / "logs.md").read_text()


def test_the_peers_features_know_no_test_rating(data):
    task = load_task(data, "given", "steam")
    honest = Coded.of(task)
    task.log.loc[task.log["tested"], "rating"] = 99
    altered = Coded.of(task)
    first, second = (History(one, one.train).features(one.test) for one in (honest, altered))
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize("kind", odd_logs.KINDS)
def test_an_odd_log_is_seeded_and_readable_and_tests_unseen_cells(kind):
    case, again = (odd_logs.KINDS[kind](np.random.default_rng(0)) for _ in range(2))
    assert case.train.equals(again.train)
    assert len(case.test) > 50
    assert pd.concat([case.train, case.later]).merge(case.test, on=["user", "item"]).empty
    assert np.isfinite(odd_logs.errors("bias", case, 0)).all()


def test_the_study_of_odd_logs_fails_a_model_that_is_behind(tmp_path, monkeypatch):
    options = ("--kinds", "prices", "pure-noise", "--seeds", 1, "--results", tmp_path)
    with pytest.raises(SystemExit, match=r"Behind bias: prices$"):
        run(odd_logs, monkeypatch, *options, "--model", "mean")
