import os
import signal
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import recco
from recco import BregmanPredictor, Ratings, ReccoError, ReccoWarning
from recco.progress import listening
from recco.ratings.intake import Intake

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")
on_dask = pytest.importorskip("recco.interop.dask")

QUICK = {"n_user_clusters": 3, "n_item_clusters": 2, "n_init": 1, "max_iter": 3, "tol": 0}


@pytest.fixture(scope="module")
def client():
    with recco.use_threads(2), on_dask.connect("local"):
        yield distributed.get_client()


@pytest.fixture(scope="module")
def frame():
    """In no order, so that every user's ratings lie in several partitions."""
    log = recco.datasets.simulate(4000, n_users=120, n_items=80).ratings.to_frame()
    return log.sample(frac=1, random_state=0, ignore_index=True)


def spread(frame):
    return dd.from_pandas(frame, npartitions=3, sort=False)


def assert_same_model(first, second, frame):
    assert list(first.user_ids_) == list(second.user_ids_)
    assert first.scale_ == second.scale_
    np.testing.assert_array_equal(first.user_labels_, second.user_labels_)
    np.testing.assert_allclose(first.objective_history_, second.objective_history_, rtol=1e-9)
    np.testing.assert_allclose(first.predict(frame), second.predict(frame), atol=1e-7)


@pytest.mark.parametrize("options", [QUICK, QUICK | {"n_user_clusters": "auto"}])
def test_fit_matches_one_machine(client, frame, options):
    model = BregmanPredictor(**options).fit(spread(frame))
    assert_same_model(model, clone(model).fit(frame), frame)
    assert model.history_ is None


def test_the_client_never_holds_the_ratings(client, frame, tmp_path, monkeypatch):
    frame.to_parquet(tmp_path / "log.parquet")
    received = []
    real_compute = dask.compute

    def compute(*tasks):
        received.append(real_compute(*tasks))
        return received[-1]

    monkeypatch.setattr("recco.distributed.tasks.compute", compute)
    log = on_dask.ShardedLog.read(tmp_path / "log.parquet")
    on_dask.fit(BregmanPredictor(**QUICK), log)

    def sizes(value):
        value = list(value.values()) if isinstance(value, dict) else value
        if isinstance(value, list | tuple):
            return [size for part in value for size in sizes(part)]
        assert value is None or isinstance(value, np.ndarray | int | float | str | Intake)
        return [np.size(value)]

    assert len(log.shards) == 2
    assert 0 < max(sizes(received)) < len(frame) / 5


def test_rules_of_the_data_hold_across_partitions(client):
    rows = pd.DataFrame(
        [("7", "x", 5, 9), ("bo", "x", None, 1), ("al", "y", 2, 1), (" 7", "x", 1, 2)],
        columns=["user", "item", "rating", "time"],
    )
    log = on_dask.ShardedLog.read(dd.from_pandas(rows, npartitions=4))
    assert list(log.user_ids) == ["7", "al"]
    assert (log.cells.summary().total, log.intake.n_duplicates) == (7, 1)

    rows.loc[2, "user"] = " "
    with pytest.raises(ReccoError, match=r"Partition 2, row 0.*blank"):
        on_dask.ShardedLog.read(dd.from_pandas(rows, npartitions=4))


def parts(folder, *texts):
    for number, text in enumerate(texts):
        (folder / f"part-{number}.csv").write_text(text.replace(" ", "\n"))
    return folder / "part-*.csv"


def test_every_row_of_text_files_is_accounted_for(client, tmp_path):
    head = "user,item,rating "
    files = parts(tmp_path, head + "a,x,1 a,x,2 a,y,NA", head + "b,x,NA a,x,4 b,y,5")
    with pytest.warns(ReccoWarning, match=r"2 blank ratings \(first: .*part-0.csv, line 4"):
        log = on_dask.ShardedLog.read(files)
    assert (log.cells.summary().total, log.intake.n_blank, log.intake.n_duplicates) == (9, 2, 2)


def test_a_mean_is_of_all_files_and_one_file_settles_the_dates_of_another(client, tmp_path):
    log = on_dask.ShardedLog.read(parts(tmp_path, "a,x,1 a,x,2", "a,x,6"), duplicates="mean")
    assert log.cells.summary().total == 3
    with pytest.warns(ReccoWarning, match="1 duplicate"):
        log = on_dask.ShardedLog.read(parts(tmp_path, "a,x,1,13/01/2020", "a,x,5,01/02/2020"))
    assert log.cells.summary().total == 5


def test_parquet_is_read_as_on_one_machine(client, frame, tmp_path, monkeypatch):
    monkeypatch.setattr("recco.distributed.pieces.PIECE_ROWS", 500)
    indexed = frame[["user", "item", "rating"]].sample(frac=0.5, random_state=0)
    indexed.to_parquet(tmp_path / "one.parquet", row_group_size=300)
    indexed.to_parquet(tmp_path / "many", partition_cols=["rating"])
    for name in ("one.parquet", "many"):
        log = on_dask.ShardedLog.read(tmp_path / name, item_column=2, user_column=1)
        assert log.cells.summary().total == indexed["rating"].sum()
        assert set(log.user_ids) == set(indexed["user"].astype(str))


def test_wide_tables_number_their_users_as_one_machine_does(client, tmp_path):
    files = parts(tmp_path, "x,y 1.5,2 3,4.5", "x,y 5,1.5 2,2.5")
    assert list(on_dask.ShardedLog.read(files, wide=True).user_ids) == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["item,user,rating x,a,1", "y,a,2 x,b,3"], {}, "has no header"),
        (["1,x,1 2,x,2", "1.0,y,3 2.0,y,4"], {}, "spelt in two ways"),
        (["a,x,1,01/03/2020", "a,x,5,02/01/2020"], {}, "which is later is unclear"),
    ],
)
def test_what_no_single_file_shows_is_still_refused(client, tmp_path, texts, options, message):
    with pytest.raises(ReccoError, match=message):
        on_dask.ShardedLog.read(parts(tmp_path, *texts), **options)


@pytest.mark.parametrize("name", ["BregmanPredictor", "PearsonKNN"])
def test_predictions_and_lists_match_one_machine(client, frame, name, tmp_path):
    model = getattr(recco, name)(**QUICK if name == "BregmanPredictor" else {}).fit(frame)
    pairs = frame[["item", "user"]].head(50).replace({"user": {frame["user"][0]: "nobody"}})
    with pytest.warns(ReccoWarning, match="of 50 pairs have an unknown user"):
        predicted = pd.concat(on_dask.predict(model, spread(pairs)), ignore_index=True)
    with pytest.warns(ReccoWarning):
        pd.testing.assert_frame_equal(predicted, model.predict_frame(pairs))

    expected = model.recommend(n=3)
    model.save(tmp_path / "m.recco", history=name == "PearsonKNN")
    for saved, ratings in ((model, None), (recco.load(tmp_path / "m.recco"), spread(frame))):
        lists = pd.concat(on_dask.recommend_all(saved, ratings, n=3), ignore_index=True)
        pd.testing.assert_frame_equal(lists, expected)


def test_refusals(client, frame, tmp_path):
    with pytest.raises(ReccoError, match="Only bregman"):
        on_dask.fit(recco.BiasPredictor(), spread(frame))
    with pytest.raises(ReccoError, match="no ratings"):
        BregmanPredictor().fit(spread(frame.head(0)))
    (tmp_path / "log.parquet").write_bytes(frame.to_parquet()[:-20])
    with pytest.raises(ReccoError, match="damaged or cut short"):
        on_dask.fit(BregmanPredictor(), tmp_path / "log.parquet")
    model = recco.BiasPredictor().fit(Ratings.from_frame(frame.head(20)))
    with pytest.raises(ReccoError, match="gather the whole Dask frame"):
        model.predict(spread(frame))
    with pytest.warns(ReccoWarning, match="1 of 1 excluded items are unknown"):
        next(on_dask.recommend_all(model, exclude=["typo"]))
    with pytest.raises(ReccoError, match="not the ratings that the model learned from"):
        next(on_dask.recommend_all(model, spread(frame)))


def test_killing_a_worker_midway_ends_in_the_same_model(client, frame):
    log = on_dask.ShardedLog.read(spread(frame))
    holder = client.who_has(log.shards)[log.shards[0].key][0]
    victims = [client.run(os.getpid, workers=[holder])[holder]]

    @contextmanager
    def kill_after_a_step(description, total):
        yield lambda: victims and os.kill(victims.pop(), signal.SIGKILL)

    with listening(kill_after_a_step):
        model = on_dask.fit(BregmanPredictor(**QUICK), log)
    assert holder not in client.nthreads()
    assert_same_model(model, clone(model).fit(frame), frame)
