"""The sweep in one kernel, against the NumPy steps over plain cells."""

import os
import subprocess
import sys

import numpy as np
import pytest

from recco.bregman import fused
from recco.bregman.data.matrices import dense_cells
from recco.bregman.fit import fit_coclustering
from recco.bregman.mbi import pose
from recco.bregman.model import Axis, Model
from recco.bregman.objective import Shrinkage
from recco.bregman.steps import sweep
from recco.compute.threads import use_threads
from tests.bregman.plain import PlainCells, random_matrix


@pytest.fixture(autouse=True)
def tiny_tasks(monkeypatch):
    monkeypatch.setattr("recco.bregman.data.matrices.CHUNK", 1)
    for name, value in {"MIN_CELLS": 0, "CELLS_PER_TASK": 1, "INDICES_PER_TASK": 7}.items():
        monkeypatch.setattr(fused, name, value)
    yield
    fused._schedule.cache_clear()


def random_model(cells, sizes, shrinkage):
    rng = np.random.default_rng(0)
    axes = [
        Axis(rng.integers(size, size=n, dtype=np.int32), rng.normal(0, 0.2, n), np.zeros((n, 0)))
        for size, n in zip(sizes, cells.shape, strict=True)
    ]
    return Model(pose(cells, "squared", 3, shrinkage), rng.normal(0, 0.3, sizes), tuple(axes))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("sizes", [(1, 1), (3, 2), (2, 5)])
@pytest.mark.parametrize("shrinkage", [0, Shrinkage((0.5, 6), 2)])
@pytest.mark.parametrize("relabelled", [(), (1,), (0, 1)])
def test_a_fused_sweep_is_the_plain_one(is_weighted, sizes, shrinkage, relabelled):
    values, weights = random_matrix(seed=0, shape=(90, 70))
    values[3], values[:, -1] = np.nan, np.nan
    weights = weights if is_weighted else None
    cells = dense_cells(values, weights)
    start = random_model(cells, sizes, shrinkage)
    before = start.reconstruct()
    assert fused.suits(cells, start)

    fast, objective = sweep(cells, start, relabelled)
    slow, expected = sweep(PlainCells(values, weights), start, relabelled)
    assert objective == pytest.approx(expected, rel=1e-12)
    np.testing.assert_allclose(fast.blocks, slow.blocks, atol=1e-10)
    for ours, theirs in zip(fast.axes, slow.axes, strict=True):
        np.testing.assert_array_equal(ours.labels, theirs.labels)
        np.testing.assert_allclose(ours.effects, theirs.effects, atol=1e-10)
    np.testing.assert_array_equal(start.reconstruct(), before)


def test_arrays_may_be_read_only_as_those_of_a_memory_map_are():
    free, frozen = (dense_cells(*random_matrix(seed=1)) for _ in range(2))
    for name in ("starts", "columns", "values", "weights"):
        getattr(frozen.triples, name).flags.writeable = False
    start = random_model(free, (3, 2), 1)
    assert sweep(frozen, start, (0, 1))[1] == sweep(free, start, (0, 1))[1]


@pytest.mark.parametrize("n_threads", [2, 9])
def test_thread_count_changes_nothing(n_threads, monkeypatch):
    monkeypatch.setattr("recco.compute.relay.most_threads", lambda: n_threads)
    cells = dense_cells(*random_matrix(seed=2, shape=(400, 300)))
    fits = []
    for count in (1, n_threads):
        with use_threads(count):
            rng = np.random.default_rng(0)
            fits.append(
                fit_coclustering(cells, (4, 3), n_init=3, max_iter=9, parallel_starts=True, rng=rng)
            )
    assert fits[0].objectives == fits[1].objectives
    np.testing.assert_array_equal(*(fit.model.reconstruct() for fit in fits))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system does not fork.")
def test_a_forked_child_sweeps_on_threads_of_its_own():
    program = """
import os
import numpy as np
from recco.bregman import fused
from recco.bregman.data.matrices import dense_cells
from recco.bregman.mbi import minimum_bregman_information
from recco.compute.threads import use_threads

values = np.random.default_rng(0).random((30, 20))
cells = dense_cells(values, values)
model = minimum_bregman_information(cells, [np.arange(30) % 3, np.arange(20) % 2])
with use_threads(2):
    objective = fused.fused_sweep(cells, model, (0, 1))[1]
    if os.fork() == 0:
        os._exit(fused.fused_sweep(cells, model, (0, 1))[1] != objective)
raise SystemExit(os.wait()[1] != 0)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
