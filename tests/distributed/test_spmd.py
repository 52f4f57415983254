"""On real Dask workers, on loopback."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import pytest

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

from recco import progress  # noqa: E402
from recco.compute.threads import thread_count  # noqa: E402
from recco.distributed import spmd, station, tasks  # noqa: E402
from recco.distributed.spmd import counting_traffic, place, run_on_shards, spares  # noqa: E402
from recco.distributed.tasks import fetch, keep, later  # noqa: E402
from recco.distributed.tree import run_on_threads  # noqa: E402
from recco.errors import ReccoError, ReccoWarning, warn  # noqa: E402

KILL = getattr(signal, "SIGKILL", signal.SIGTERM)


@contextmanager
def cluster(n_workers, n_threads=1):
    """Workers in this process: they start at once, and still talk through sockets."""
    with (
        distributed.LocalCluster(
            n_workers=n_workers,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            memory_limit=0,
            threads_per_worker=n_threads,
            processes=False,
            protocol="tcp",
        ) as local,
        distributed.Client(local) as client,
    ):
        yield client


@contextmanager
def worker_programs(count, folder):
    """Started as on a real cluster, and with no nanny to replace them."""
    with cluster(0) as client, ExitStack() as stack:
        command = [sys.executable, "-m", "dask", "worker", client.scheduler.address, "--no-nanny"]
        command += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command += ["--nthreads=1", "--memory-limit=0", f"--local-directory={folder}"]
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        client.wait_for_workers(count, timeout=120)
        yield client


@pytest.fixture
def client():
    with cluster(2) as client:
        yield client


def numbers(count):
    return keep([later(partial(int, n)) for n in range(count)])


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def open_runs(client):
    return sum(
        client.run(lambda dask_worker: len(station._Stations.of(dask_worker)._by_run)).values()
    )


def test_shards_stay_where_they_lie_as_far_as_an_even_spread_allows():
    assert place([["b"], ["a"], ["b"]], "ab") == ["b", "a", "b"]
    assert place([["b"]] * 4, "ab") == ["b", "b", "a", "a"]
    assert place([["a"], ["a"], ["b"], ["b"]], "abc") == ["a", "a", "b", "c"]
    assert place([["gone"], ["a"]], "abc") == ["b", "a"]


def test_values_kept_apart_are_made_on_the_workers_in_turn():
    shared = later(partial(bytes, 10**7))  # Dask would make them all beside this
    made = [later(lambda _: distributed.get_worker().address, shared) for _ in range(4)]
    # On a busy machine, the quicker worker would steal the other's second task.
    with dask.config.set({"distributed.scheduler.work-stealing": False}), cluster(2) as client:
        assert fetch(keep(made, apart=True)) == sorted(client.nthreads()) * 2


def test_second_copies_go_to_another_host():
    workers = [f"tcp://{host}:{port}" for port in range(3) for host in "ab"]
    assert all(a[6] != b[6] for a, b in zip(workers, spares(workers, workers), strict=True))
    assert spares(workers[:1], workers[:1]) == []


@pytest.mark.parametrize("n_workers", [1, 3])
def test_more_shards_than_threads_add_up_their_arrays(n_workers):
    def program(value, shards):
        total = shards.sum(np.full(100_000, float(value)))
        total += shards.index  # its own, to change
        return total[0], shards.gather(value, list), distributed.get_worker().address

    with cluster(n_workers) as client, counting_traffic() as runs:
        totals, orders, homes = zip(*run_on_shards(program, numbers(6)), strict=True)
        assert open_runs(client) == 0
    assert totals == (15, 16, 17, 18, 19, 20)
    assert orders == ([0, 1, 2, 3, 4, 5],) * 6
    assert {homes.count(home) for home in homes} == {6 // n_workers}
    assert runs[0].messages == pytest.approx(2 * 5 * 800_000, rel=0.01)


def test_shards_on_one_worker_share_its_threads():
    with cluster(1, n_threads=4):
        assert run_on_shards(lambda *_: thread_count(), numbers(2)) == [2, 2]


def test_each_shard_has_its_own_copy_of_the_program_with_a_client_or_without():
    rng = np.random.default_rng(0)
    expected = [np.random.default_rng(0).random()] * 3
    assert run_on_shards(lambda *_: rng.random(), numbers(3)) == expected
    with cluster(1):
        assert run_on_shards(lambda *_: rng.random(), numbers(3)) == expected


def test_the_first_shards_progress_and_warnings_reach_the_caller(client):
    def program(value, shards):
        with progress.task(f"Shard {value}", 2) as advance:
            advance()
            advance()
        shards.once(partial(warn, "Mind this."))

    heard = []

    @contextmanager
    def listener(description, total):
        heard.append((description, total))
        yield lambda: heard.append(threading.current_thread())
        heard.append("closed")

    with progress.listening(listener), pytest.warns(ReccoWarning, match="Mind this") as caught:
        run_on_shards(program, numbers(2))
    assert heard == [("Shard 0", 2), *[threading.current_thread()] * 2, "closed"]
    assert [warning.category for warning in caught].count(ReccoWarning) == 1


@pytest.mark.parametrize("culprit", [0, 2])
def test_any_shards_error_reaches_the_caller_as_itself(client, culprit):
    def program(value, shards):
        if value == culprit:
            raise ReccoError("Bad input.")
        shards.sum(1)

    with pytest.raises(ReccoError, match=r"^Bad input\.$"):
        run_on_shards(program, numbers(3))
    assert open_runs(client) == 0


def endless(folder, value, shards):
    try:
        with progress.task("For ever") as advance:
            while True:
                shards.checkpoint(value)
                advance()
    finally:
        (folder / str(value)).touch()


@pytest.mark.parametrize("is_killed", [False, True])
def test_the_workers_stop_when_the_client_does(client, tmp_path, monkeypatch, is_killed):
    @contextmanager
    def interrupt(*_):
        raise KeyboardInterrupt
        yield

    if is_killed:  # it tells the workers nothing, and the scheduler drops its tasks
        monkeypatch.setattr(station, "LEASE_SECONDS", 0.05)
        monkeypatch.setattr(spmd._Run, "close", lambda run: run._program.release())
    with progress.listening(interrupt), pytest.raises(KeyboardInterrupt):
        run_on_shards(partial(endless, tmp_path), numbers(2))
    eventually(lambda: len(list(tmp_path.iterdir())) == 2 and open_runs(client) == 0)


def pause(dask_worker):
    dask_worker.status = distributed.Status.paused


def test_a_worker_that_stays_paused_is_left_out(client, monkeypatch):
    monkeypatch.setattr(tasks, "STALL_SECONDS", 1)
    shards = numbers(2)
    client.run(pause, workers=[min(client.nthreads())])
    assert run_on_shards(lambda value, shards: shards.sum(value), shards) == [1, 1]


def test_workers_that_all_stay_paused_end_the_wait(client, monkeypatch):
    monkeypatch.setattr(tasks, "STALL_SECONDS", 0.5)
    shards = numbers(2)
    client.run(pause)
    with pytest.raises(ReccoError, match="for want of memory"):
        run_on_shards(lambda value, shards: shards.sum(value), shards)
    with pytest.raises(ReccoError, match="for want of memory"):
        fetch([later(abs, shards[0])])


def test_losses_without_end_are_given_up(client, tmp_path):
    def program(value, shards):
        shards.restored()
        shards.checkpoint("no further than before")
        if value:
            with (tmp_path / "starts").open("a") as starts:
                starts.write("x")
            raise spmd.ShardLost

    with pytest.raises(ReccoError, match="for want of memory"):
        run_on_shards(program, numbers(2))
    assert (tmp_path / "starts").read_text() == "x" * 4  # one from nothing, three from there


def test_checkpoints_are_skipped_until_the_last_has_paid_for_itself(client, monkeypatch):
    def program(value, shards):
        for seed in range(3):
            shards.checkpoint(np.random.default_rng(seed).bytes(100_000))

    sent = []
    for spacing in (0, 1e9):
        monkeypatch.setattr(station, "CHECKPOINT_SPACING", spacing)
        with counting_traffic() as runs:
            run_on_shards(program, numbers(2))
        sent.append(runs[0].checkpoints)
    assert sent == pytest.approx([2 * 300_000, 2 * 100_000], rel=0.01)


def test_killed_workers_cost_the_steps_since_the_last_checkpoint(tmp_path):
    """One run, as processes are slow to start. It loses three, each at an awkward moment."""

    def die_once(name):
        if not (tmp_path / name).exists():
            (tmp_path / name).touch()
            os.kill(os.getpid(), KILL)

    class Fatal:
        """Kills the worker that pickles it."""

        def __reduce__(self):
            die_once("in a checkpoint")
            return int, ()

    def walk(seed, shards, is_mortal=True):
        step, rng, places = shards.restored() or (0, np.random.default_rng(seed), np.zeros(600_000))
        if is_mortal and seed == 0:
            with (tmp_path / "starts").open("a") as starts:
                starts.write(f"{step} ")
        while step < 10:
            places += rng.random(len(places)) - shards.mean(places)
            step += 1
            if is_mortal and (seed, step) == (0, 5):
                die_once("the first shard")
            if is_mortal and (seed, step) == (1, 9) and not (tmp_path / "in a checkpoint").exists():
                shards.checkpoint(Fatal())
            if step % 3 == 0:
                shards.checkpoint((step, rng, places))
        return places[:100], os.getpid()

    def collect(results):
        if not (tmp_path / "after the end").exists():
            (tmp_path / "after the end").touch()
            os.kill(fetch(results)[0][1], KILL)
        return fetch(results)

    expected = run_on_threads(partial(walk, is_mortal=False), range(2))
    with worker_programs(4, tmp_path / "workers") as client:
        client.run(lambda: setattr(station, "CHECKPOINT_SPACING", 0))  # so that none is skipped
        results = run_on_shards(walk, numbers(2), collect)
    np.testing.assert_array_equal([own for own, _ in results], [own for own, _ in expected])
    assert (tmp_path / "starts").read_text() == "0 3 6 9 "
    left = [file for file in (tmp_path / "workers").rglob("*") if file.is_file()]
    assert sum(file.stat().st_size for file in left) == 0
