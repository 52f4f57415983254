"""Inner kernels are part of their caller, and a first run says why it waits."""

import gc
import io
import sys

import numpy as np
import pytest
from numba.core import event
from numba.core.errors import TypingError

from recco.compute import kernels
from recco.compute.kernels import inner_kernel, kernel


@pytest.fixture(autouse=True)
def _nothing_cached(monkeypatch, tmp_path):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    kernels.explain_compiling.cache_clear()


@inner_kernel
def shifted(value, by):
    return value + by


@inner_kernel
def ends(values):
    return shifted(values[0], 1), shifted(values[-1], by=0.5)


def test_inner_kernels_get_no_machine_code_of_their_own():
    def spread(values):
        low, high = ends(values)
        return high - low

    with event.install_recorder("numba:compile") as recorder:
        assert kernel(spread)(np.array([2, 5, 9])) == 6.5
    assert {e.data["dispatcher"].py_func for _, e in recorder.buffer} == {spread}


@inner_kernel
def head_and_tail(values):
    return values[0], values[1:]


def test_a_kernel_may_keep_a_view_that_an_inner_kernel_returns():
    def counting_from_one(stop):
        values = np.empty(stop)
        for n in range(stop):
            values[n] = n
        return head_and_tail(values)[1]

    counting = kernel(counting_from_one)
    kept = [counting(stop) for stop in (5, 4, 3)]
    assert [view.base.refcount for view in kept] == [1, 1, 1]
    assert [list(view) for view in kept] == [[1, 2, 3, 4], [1, 2, 3], [1, 2]]


def test_python_can_call_an_inner_kernel():
    assert ends(np.array([2, 5, 9])) == (3, 9.5)


def test_a_failed_compilation_names_the_part_and_leaves_the_collector_on():
    with pytest.raises(TypingError, match="ends"):
        kernel(lambda number: ends(number))(1.0)
    assert gc.isenabled()


@pytest.mark.parametrize("place", ["terminal", "notebook", "pipe"])
def test_whoever_watches_is_told_once_of_compiling(monkeypatch, place):
    screen = io.StringIO()
    screen.isatty = lambda: place == "terminal"
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    if place != "notebook":
        del sys.modules["ipykernel"]
    successor = kernel(lambda number: number + 1)
    assert (successor(1), successor(0.5)) == (2, 1.5)
    assert screen.getvalue() == ("" if place == "pipe" else f"{kernels.COMPILING}\n")
