"""Fits on worker processes."""

import itertools
import os
import pickle
import signal
from contextlib import contextmanager, nullcontext

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import recco
from recco import BregmanPredictor, LayeredPredictor, Ratings, ReccoError, ReccoWarning
from recco.cli.main import main
from recco.progress import listening
from recco.serving.choices import learnt

distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")
on_dask = pytest.importorskip("recco.interop.dask")
tasks = pytest.importorskip("recco.distributed.tasks")

QUICK = {"n_user_clusters": 3, "n_item_clusters": 2, "n_init": 1, "max_iter": 3, "tol": 0}


@pytest.fixture(scope="module", autouse=True)
def client():
    with recco.use_threads(2), on_dask.connect("local"):
        yield distributed.get_client()


@pytest.fixture(scope="module")
def frame():
    """In no order, so that every user's ratings lie in several partitions."""
    log = recco.datasets.simulate(4000, n_users=120, n_items=80).ratings.to_frame()
    return log.sample(frac=1, random_state=0, ignore_index=True)


@pytest.fixture(scope="module")
def split(service):
    """A seventh of the users are held out whole, to be known by their attributes alone."""
    log = service[0]
    is_held = (log.index < 1000) | (pd.factorize(log["user"])[0] % 7 == 0)
    return log[~is_held], log[is_held]


@pytest.fixture(scope="module")
def twins(service, split):
    """The default model as fitted on Dask, and on one machine."""
    here = LayeredPredictor(0.5).fit(Ratings.from_frame(split[0]).with_attributes(**service[1]))
    return on_dask.fit(clone(here), spread(split[0]), **service[1]), here


def spread(frame):
    return dd.from_pandas(frame, npartitions=3, sort=False)


def assert_same_model(first, second, frame):
    assert list(first.user_ids_) == list(second.user_ids_)
    assert first.scale_ == second.scale_
    np.testing.assert_array_equal(first.user_labels_, second.user_labels_)
    np.testing.assert_allclose(first.objective_history_, second.objective_history_, rtol=1e-9)
    np.testing.assert_allclose(first.predict(frame), second.predict(frame), atol=1e-7)


@pytest.mark.parametrize("options", [QUICK, QUICK | {"n_user_clusters": "auto"}])
def test_bregman_matches_one_machine(frame, options):
    model = BregmanPredictor(**options).fit(spread(frame))
    assert_same_model(model, clone(model).fit(frame), frame)
    assert model.history_ is None


def test_bregman_keeps_attributes_for_its_lists(service):
    log, tables = service
    with pytest.warns(ReccoWarning, match="cannot use attributes"):
        model = on_dask.fit(BregmanPredictor(**QUICK), spread(log), **tables)
    with pytest.warns(ReccoWarning, match="cannot use attributes"):
        here = clone(model).fit(Ratings.from_frame(log).with_attributes(**tables))
    pd.testing.assert_frame_equal(model.with_history(log).recommend(n=3), here.recommend(n=3))


@pytest.mark.filterwarnings("ignore:.*unknown:recco.ReccoWarning")
def test_the_default_model_is_as_accurate_as_on_one_machine(twins, split):
    train, test = split
    plain = LayeredPredictor(0.5).fit(train.drop(columns="time"))
    there, here, untimed = (
        np.sqrt(np.mean((model.predict(test) - test["rating"]) ** 2)) for model in (*twins, plain)
    )
    assert there == pytest.approx(here, abs=0.01)
    assert here + 0.03 < untimed  # so times or attributes that were lost on the way would show


def test_the_state_is_that_of_one_machine_less_the_history(twins):
    there, here = (model.state_ for model in twins)
    assert there.history is None
    assert (there.now, there.has_dates, there.scale) == (here.now, True, here.scale)
    for side in ("users", "items"):
        found, expected = there.roster(side), here.roster(side)
        assert (list(found.ids), found.n_fitted) == (list(expected.ids), expected.n_fitted)
        assert found.n_fitted < len(found.ids)
        assert found.encoding.feature_names == expected.encoding.feature_names
        pd.testing.assert_frame_equal(found.attributes.table, expected.attributes.table)
    np.testing.assert_equal(there.lists.record.to_arrays(), learnt(here).to_arrays())


def test_raters_in_all_shards_count_towards_what_is_rare():
    """Users 0 to 3 fall in one shard, and 4 to 7 in the other."""
    given = {"a": ([2] * 8, "x"), "b": ([0, 0, 4, 4, 4, 4, 4], "x"), "c": ([0, 0, 3.3], "wool")}
    given |= {
        "d": ([0, 0, 0, 0, 0, 9.3, 2], "wool"),
        "e": ([2, 2], "silk"),
        "f": ([2] + [0] * 5 + [4] * 2, "silk"),
    }
    given |= {"g": ([0, 0, 0, 2, 2, 0, 0, 2], "silk")}
    rows = [(u, item, r) for item, (own, _) in given.items() for u, r in enumerate(own) if r]
    log = pd.DataFrame(rows, columns=["user", "item", "rating"])
    items = {"item": list(given), "cloth": [cloth for _, cloth in given.values()]}
    model = on_dask.fit(LayeredPredictor(0.05), spread(log), items=items)
    rarity, names = model.state_.rarity, model.state_.items.encoding.feature_names
    assert model.item_ids_.texts[rarity.items].tolist() == list("cdefg")
    assert np.array(names)[rarity.item_features].tolist() == ["cloth: wool"]
    assert rarity.scale.levels == (2, 3, 4, 10)


def test_the_saved_model_serves(twins, split, tmp_path):
    twins[0].save(tmp_path / "m.recco")
    model, pairs = recco.load(tmp_path / "m.recco"), split[0].head(50)
    np.testing.assert_allclose(model.predict(pairs), twins[0].predict(pairs), atol=0.01)
    assert np.abs(model.predict(pairs) - model.predict(pairs[["user", "item"]])).max() > 0.01
    user, item, _, time = pairs.iloc[0]
    explained = model.with_history(split[0]).explain(user, item, time=time)
    assert explained.prediction == pytest.approx(model.predict(pairs)[0])

    launched = model.with_items({"item": ["new"], "genres": ["Drama"]}).with_history(split[0])
    assert launched.recommend([user, "zed"], allow=["new"])["item"].tolist() == ["new"] * 2
    (tmp_path / "m.recco.private").unlink()
    shared = recco.load(tmp_path / "m.recco")
    assert len(shared.recommend(history={item: 5}, n=3)) == 3


def test_a_sampled_log_still_counts_every_rating_for_its_lists(service, monkeypatch):
    monkeypatch.setattr("recco.distributed.choices.FEWEST_SAMPLED", 3000)
    log = service[0]
    model = BregmanPredictor(**QUICK).fit(spread(log))
    evidence, cells = model.state_.lists.record.evidence, Ratings.from_frame(log).timed_triples
    assert evidence.sampled_share == pytest.approx(3000 / len(log), rel=0.25)
    np.testing.assert_array_equal(evidence.popularity.counts, cells.column_counts)
    assert not evidence.popularity.clock.is_later(cells).any()


def test_what_the_client_receives_before_the_end_grows_with_neither_ratings_nor_users(
    tmp_path, monkeypatch
):
    received, compute = [], tasks.compute

    def counting(*given):
        received.append(len(pickle.dumps(values := compute(*given))))
        return values

    def bytes_received(n_users):
        users, rng = np.arange(10 * n_users) // 10, np.random.default_rng(0)
        log = {"user": users, "item": (users + 3 * np.arange(len(users))) % 40}
        log |= {
            "rating": rng.integers(1, 6, len(users)),
            "time": 16 * 10**8 + rng.integers(30 * 86_400, size=len(users)),
        }
        pd.DataFrame(log).to_parquet(tmp_path / "log.parquet")
        table = pd.DataFrame({"user": range(n_users), "age": rng.integers(18, 80, n_users)})
        table.to_parquet(tmp_path / "users.parquet")
        totals = []

        @contextmanager
        def note_total(description, total):
            yield lambda: description == "Sampling" and totals.append(sum(received))

        received.clear()
        with listening(note_total):
            on_dask.fit(
                LayeredPredictor(0.02), tmp_path / "log.parquet", users=tmp_path / "users.parquet"
            )
        return totals[-1], sum(received)

    monkeypatch.setattr(tasks, "compute", counting)
    (few, few_at_end), (many, many_at_end) = bytes_received(300), bytes_received(3000)
    assert 0 < many < few + 100
    assert many_at_end > few_at_end + 10 * 2700


def test_the_commands_fit_the_default_model_and_write_parts(
    client, service, tmp_path, monkeypatch, capfd
):
    def run(line):
        with pytest.raises(SystemExit) as stopped:
            main([*line.split(), "--dask", client.scheduler.address])
        assert stopped.value.code == 0

    monkeypatch.chdir(tmp_path)
    for name, table in {"log": service[0], **service[1]}.items():
        table.to_csv(f"{name}.csv", index=False)
    run("fit log.csv -m layered:effort=0.05 --users users.csv --items items.csv -o m.recco")
    assert "users from users.csv (plan: category)" in capfd.readouterr().err
    run("recommend m.recco --all -n 2 --ratings log.csv --items items.csv -o lists/")
    run("predict m.recco log.csv -o predictions/*.parquet")

    model = recco.load("m.recco").with_history(recco.read_ratings("log.csv"))
    lists = pd.concat(
        pd.read_csv(part, dtype=str) for part in sorted(tmp_path.glob("lists/part-*"))
    )
    assert lists["item"].tolist() == model.recommend(n=2)["item"].tolist()
    assert lists["title"].tolist() == model.state_.items.attributes.titles(lists["item"])
    np.testing.assert_allclose(
        pd.read_parquet("predictions")["prediction"], model.predict(service[0])
    )


def test_refusals(frame):
    with pytest.raises(ReccoError, match="BiasPredictor cannot be fitted on Dask"):
        on_dask.fit(recco.BiasPredictor(), "absent.csv")
    with pytest.raises(ReccoError, match="no ratings"):
        BregmanPredictor().fit(spread(frame.head(0)))
    with pytest.raises(ReccoError, match="effort must be"):
        LayeredPredictor(0).fit(spread(frame))


@contextmanager
def killing_a_worker(client, log, after):
    """Kill the holder of the first shard `after` some steps of the enclosed work."""
    holder = client.who_has(log.shards)[log.shards[0].key][0]
    victim, steps = client.run(os.getpid, workers=[holder])[holder], itertools.count(1)

    def advance():
        if next(steps) == after:
            os.kill(victim, signal.SIGKILL)

    with listening(lambda description, total: nullcontext(advance)):
        yield
    assert holder not in client.nthreads()


def test_killing_a_worker_midway_ends_in_the_same_model(client, frame):
    log = on_dask.ShardedLog.read(spread(frame))
    with killing_a_worker(client, log, after=1):
        model = on_dask.fit(BregmanPredictor(**QUICK), log)
    assert_same_model(model, clone(model).fit(frame), frame)


def test_a_lost_shard_comes_back_with_its_times_and_attributes(client, twins, service, split):
    client.wait_for_workers(2)
    log = on_dask.ShardedLog.read(spread(split[0]), **service[1])
    with killing_a_worker(client, log, after=20):
        model = clone(twins[0]).fit(log)
    np.testing.assert_allclose(model.predict(split[0]), twins[0].predict(split[0]), atol=1e-5)
