import io
import json

import pandas as pd
import pytest

import recco
from recco.evaluation import harness


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("commands") / "ratings.csv"
    recco.datasets.simulate(3_000).ratings.to_frame().to_csv(path, index=False)
    return path


def test_fit_then_predict_equals_the_library(run, log, tmp_path):
    model, pairs = tmp_path / "model.recco", tmp_path / "pairs.csv"
    pairs.write_text("item,user,rating\n5,2,junk\n1,nobody,\n5,2,4\n")
    assert run("fit", log, "-o", model, "--seed", 3, "--threads", 1)[:2] == (0, "")
    status, out, err = run("predict", model, pairs)

    assert status == 0
    assert "1 of 3 pairs have an unknown user" in err
    assert out.startswith("user,item,prediction,on_scale,low,high,known\n")
    predicted = pd.read_csv(io.StringIO(out))
    assert predicted["known"].tolist() == ["both", "item", "both"]
    fitted = recco.LayeredPredictor(random_state=3).fit(recco.read_ratings(log))
    assert predicted["prediction"][2] == pytest.approx(fitted.predict([("2", "5")])[0])


def test_no_history_leaves_the_ratings_out(run, log, tmp_path):
    model = tmp_path / "model.recco"
    run("fit", log, "-m", "bias", "-o", model, "--no-history")
    assert recco.load(model).history_ is None
    assert run("predict", model, log, "-o", tmp_path / "out.parquet")[:2] == (0, "")
    assert len(pd.read_parquet(tmp_path / "out.parquet")) == 3_000


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit LOG -o LOG", "also an input"),
        ("fit LOG -o OUT -m layerd", "Did you mean layered"),
        ("fit LOG -o OUT -m surprise.SVD", "no model called"),
        ("fit LOG -o OUT -m pearson:k=0", "k must be"),
        ("fit LOG -o OUT -m pearson --no-history", "pearson"),
        ("fit LOG -o OUT --threads 0", "threads must be"),
        ("fit LOG -o OUT --seed -1", "--seed"),
        ("fit absent.csv -o OUT", "absent.csv"),
        ("predict LOG LOG -o OUT", "model"),
        ("evaluate LOG --folds 2 --by-time 0.2", "one way"),
        ("evaluate LOG --by-time 20", "share"),
        ("evaluate absent.csv -m bais", "Did you mean bias"),
        ("demo --out LOG", "is a file"),
        ("fit LOG -m bias -o OUT --dask local", "Choose layered"),
    ],
)
def test_mistakes_are_explained_and_nothing_is_written(run, log, tmp_path, line, cause):
    before = log.read_bytes()
    paths = {"LOG": log, "OUT": tmp_path / "out"}
    status, out, err = run(*(paths.get(word, word) for word in line.split()))
    assert (status, out) == (2, "")
    assert cause in err
    assert log.read_bytes() == before
    assert not list(tmp_path.iterdir())


def test_fit_and_predict_on_dask_equal_one_machine(run, log, tmp_path):
    pytest.importorskip("distributed")
    model, on_dask = tmp_path / "model.recco", ("--dask", "local", "--threads", 1)
    assert run("fit", log, "-m", "sqe3:n_user_clusters=1", "-o", model, *on_dask).status == 0
    assert recco.load(model).history_ is None
    assert run("predict", model, log, *on_dask)[:2] == (0, run("predict", model, log).out)


def test_evaluate_json_has_a_row_a_model(run, log):
    status, out, _ = run("evaluate", log, "--folds", 2, "-m", "bias", "-m", "pearson", "--json")
    bias, pearson = json.loads(out)
    assert (status, bias["model"], pearson["model"]) == (0, "bias", "pearson")
    assert list(bias)[:9] == [
        *("model", "mae", "mae_on_scale", "rmse", "coverage"),
        *("n_test", "cold_share", "fit_seconds", "predict_seconds"),
    ]
    assert (bias["n_test"], bias["coverage"]) == (3_000, None)


def test_evaluate_prints_the_default_models(run, log, monkeypatch):
    monkeypatch.setattr(harness, "find_spec", lambda extra: None)
    _, out, _ = run("evaluate", log, "--by-time", 0.2, "--top", 5, "--calibration")
    tables = {table.split(":")[0]: table.splitlines()[3:] for table in out.split("\n\n")}
    errors, lists, calibration = (
        [line.split()[0] for line in tables[title]]
        for title in ("Rating errors", "Top-N lists", "Calibration")
    )
    assert errors == ["sqe1", "sqe3", "idiv1", "idiv3", "pearson", "bias", "bregman", "layered"]
    assert lists == [*errors, "popular", "trending", "item-knn"]
    assert calibration == ["layered"] * 10
