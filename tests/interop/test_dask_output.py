"""Predictions and lists that the workers make, and the parts that they write."""

import numpy as np
import pandas as pd
import pytest

import recco
from recco import ReccoError, ReccoWarning

dd = pytest.importorskip("dask.dataframe")
on_dask = pytest.importorskip("recco.interop.dask")

pytestmark = pytest.mark.usefixtures("two_workers")


@pytest.fixture(scope="module")
def layered(service):
    log, tables = service
    return recco.LayeredPredictor(0.05).fit(recco.Ratings.from_frame(log).with_attributes(**tables))


@pytest.fixture(scope="module")
def bias():
    return recco.BiasPredictor().fit([("=1+1", "007", 5), ("bo", "007", 3), ("bo", "tea", 1)])


def spread(frame, n_parts=3):
    return dd.from_pandas(frame, npartitions=n_parts, sort=False)


def whole(frames):
    return pd.concat(frames, ignore_index=True)


def without_history(model, folder):
    model.save(folder / "m.recco", history=False)
    return recco.load(folder / "m.recco")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_predictions_match_one_machine(layered, service):
    pairs = service[0][["item", "user", "time"]].head(50).reset_index(drop=True)
    pairs.loc[[3, 40], "user"] = "nobody"
    with pytest.warns(ReccoWarning, match="2 of 50 pairs have an unknown user"):
        predicted = whole(on_dask.predict(layered, spread(pairs)))
    with pytest.warns(ReccoWarning):
        pd.testing.assert_frame_equal(predicted, layered.predict_frame(pairs))


def test_all_pieces_of_pairs_read_their_times_alike(layered, service):
    pairs = service[0][["user", "item"]].head(2).reset_index(drop=True)

    def predicted(*times):
        return whole(on_dask.predict(layered, spread(pairs.assign(time=times), 2)))["prediction"]

    meant = pairs.assign(time=pd.to_datetime(["2024-02-11", "2024-03-25"]))
    np.testing.assert_allclose(predicted("11/02/2024", "25/03/2024"), layered.predict(meant))
    with pytest.raises(ReccoError, match="with the day or with the month"):
        predicted("01/02/2024", "05/05/2024")
    with pytest.raises(ReccoError, match="They are numbers that give only an order"):
        predicted("7", "45000")


@pytest.mark.parametrize("options", [{"where": {"available": True}}, {"rank_by": "rating"}])
def test_lists_from_a_timed_model_with_attributes_match_one_machine(
    layered, service, tmp_path, options, monkeypatch
):
    monkeypatch.setattr("recco.distributed.lists.USERS_PER_TASK", 100)
    expected = layered.recommend(n=3, **options)
    assert "zed" in set(expected["user"])
    for model, log in ((layered, None), (without_history(layered, tmp_path), spread(service[0]))):
        pd.testing.assert_frame_equal(
            whole(on_dask.recommend_all(model, log, 3, **options)), expected
        )


def test_lists_count_the_ratings_that_came_after_the_fit(layered, service, tmp_path):
    log = service[0]
    news = log.drop_duplicates("user").head(40).assign(item="launch", time=log["time"].max())
    news["time"] += pd.Timedelta(days=3)
    updated = layered.with_ratings(news)
    found = on_dask.recommend_all(without_history(updated, tmp_path), spread(whole([log, news])), 3)
    pd.testing.assert_frame_equal(whole(found), updated.recommend(n=3))


def test_a_few_unreadable_times_give_one_warning(layered, service):
    pairs = service[0][["user", "item"]].head(600).assign(time="2024-03-05")
    pairs.iloc[[0, -1], 2] = "soon"
    with pytest.warns(ReccoWarning, match="Ignored 2 unreadable times") as notes:
        assert len(whole(on_dask.predict(layered, spread(pairs)))) == 600
    assert len(notes) == 1


def test_a_model_that_predicts_from_its_ratings_is_served_too(service):
    model = recco.PearsonKNN().fit(log := service[0].head(1500))
    pd.testing.assert_frame_equal(whole(on_dask.recommend_all(model, n=3)), model.recommend(n=3))
    np.testing.assert_allclose(
        whole(on_dask.predict(model, spread(log)))["prediction"], model.predict(log)
    )


def test_refusals(bias, service, tmp_path):
    with pytest.raises(ReccoError, match="gather the whole Dask frame"):
        bias.predict(spread(service[0]))
    with pytest.warns(ReccoWarning, match="1 of 1 excluded items are unknown"):
        next(on_dask.recommend_all(bias, exclude=["typo"]))
    with pytest.raises(ReccoError, match="not the ratings that the model learned from"):
        next(on_dask.recommend_all(bias, spread(service[0])))
    with pytest.raises(ReccoError, match="needs the model's ratings"):
        next(on_dask.recommend_all(without_history(bias, tmp_path)))


def test_workers_write_lists_and_send_the_client_none(layered, tmp_path, monkeypatch):
    received = []
    fetch = pytest.importorskip("recco.distributed.tasks").fetch
    monkeypatch.setattr(
        "recco.distributed.delivery.fetch", lambda t: received.extend(fetch(t)) or received
    )
    parts = on_dask.write_lists(layered, f"{tmp_path}/lists.parquet/", n=3)
    assert [part.name for part in parts] == ["part-00000.parquet", "part-00001.parquet"]
    assert received == [None, None]
    found = pd.read_parquet(tmp_path / "lists.parquet")
    pd.testing.assert_frame_equal(found, layered.recommend(n=3), check_dtype=False)


def test_parts_hold_what_one_file_would_and_text_stays_text(bias, tmp_path):
    pairs = spread(pd.DataFrame({"user": ["=1+1", "bo"], "item": "007"}), 2)
    assert on_dask.write_predictions(bias, pairs, tmp_path / "one.csv") == []
    head, *rows = (tmp_path / "one.csv").read_text().splitlines()
    assert rows[0].startswith("'=1+1,007,")
    parts = on_dask.write_predictions(bias, pairs, tmp_path / "out" / "p-*.csv")
    assert [part.read_text().splitlines() for part in parts] == [[head, row] for row in rows]


def test_a_rerun_replaces_its_own_parts_and_a_failure_changes_nothing(bias, tmp_path):
    pairs, out = pd.DataFrame({"user": ["bo"] * 3, "item": "tea"}), tmp_path / "out"
    faulty = spread(pairs.assign(user=["bo", "bo", " "]))
    with pytest.raises(ReccoError, match="blank"):
        on_dask.write_predictions(bias, faulty, f"{out}/")
    assert not out.exists()

    assert len(on_dask.write_predictions(bias, spread(pairs), f"{out}/")) == 3
    (out / "notes.csv").write_text("mine")
    before = contents(out)
    with pytest.raises(ReccoError, match="blank"):
        on_dask.write_predictions(bias, faulty, out)
    assert contents(out) == before

    on_dask.write_predictions(bias, spread(pairs, 1), out)
    assert sorted(path.name for path in out.glob("[!.]*")) == ["notes.csv", "part-00000.csv"]
    assert (out / "notes.csv").read_text() == "mine"


def test_no_part_replaces_an_input_or_a_file_that_recco_did_not_write(bias, tmp_path):
    pairs = spread(pd.DataFrame({"user": ["bo"] * 2, "item": "tea"}), 2)
    first, _ = on_dask.write_predictions(bias, pairs, tmp_path)
    with pytest.raises(ReccoError, match="also an input"):
        on_dask.write_predictions(bias, tmp_path / "part-*.csv", tmp_path)
    with pytest.raises(ReccoError, match="a pattern has one"):
        on_dask.write_predictions(bias, pairs, tmp_path / "*" / "part.csv")
    with pytest.raises(ReccoError, match="is a file, not a folder"):
        on_dask.write_predictions(bias, pairs, f"{first}/")

    for mine in (tmp_path / "part-00007.csv", first):
        mine.write_text("mine")
        before = contents(tmp_path)
        with pytest.raises(ReccoError, match=f"{mine.name} would be replaced"):
            on_dask.write_predictions(bias, pairs, tmp_path)
        assert contents(tmp_path) == before
        mine.unlink()
