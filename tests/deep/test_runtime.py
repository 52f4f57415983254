import subprocess
import sys

import numpy as np
import pytest

from recco import ReccoError, use_threads
from recco.cluster.deepcc import DeepCoclustering
from recco.errors import ReccoWarning

torch = pytest.importorskip("torch")

from recco.deep.runtime import choose_device, running  # noqa: E402


def test_a_fit_neither_reads_nor_changes_the_callers_torch_state():
    matrix = np.random.default_rng(0).poisson(np.kron(4 * np.eye(2) + 1, np.ones((10, 8))))
    model = DeepCoclustering(n_steps=10, device="cpu", random_state=0)
    with use_threads(1):
        first = model.fit(matrix).row_memberships_
        torch.rand(1)
        state = torch.get_rng_state()
        with torch.inference_mode():
            second = model.fit(matrix).row_memberships_
    np.testing.assert_array_equal(first, second)
    assert torch.equal(torch.get_rng_state(), state)


def test_threads_are_set_and_then_restored():
    before = torch.get_num_threads()
    with use_threads(before + 1), running("cpu", np.random.default_rng(0)):
        assert torch.get_num_threads() == before + 1
    assert torch.get_num_threads() == before


THREADS_AFTER_A_FIT = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np, torch, recco.cluster

def settings():
    in_new_thread = ThreadPoolExecutor(1).submit(torch.get_num_threads).result()
    return torch.get_num_threads(), in_new_thread, torch.__config__.parallel_info()

torch.set_num_threads(3)
before = settings()
with recco.use_threads(1):
    recco.cluster.DeepCoclustering(n_steps=1, preset="image").fit(np.eye(9))
assert settings() == before, (settings(), before)
"""


def test_a_fit_under_a_thread_limit_leaves_torch_as_it_was():
    # A process of its own, since only libraries loaded before the first limit obey it.
    subprocess.run([sys.executable, "-c", THREADS_AFTER_A_FIT], check=True)


def test_a_lack_of_memory_is_named_and_other_errors_pass():
    rng = np.random.default_rng(0)
    with pytest.raises(MemoryError), running("cpu", rng) as runtime:
        runtime.normal(2**30, 2**30)
    with pytest.raises(ReccoError, match=r"out of memory. Use device=cpu"), running("cpu", rng):
        raise torch.OutOfMemoryError("CUDA out of memory.")
    with pytest.raises(RuntimeError, match="size"), running("cpu", rng) as runtime:
        runtime.normal(2) + runtime.normal(3)


def pretend_card(monkeypatch, ones):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)


def test_auto_takes_the_cpu_where_there_is_no_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(ReccoError, match="no device 'cuda'"):
        choose_device("cuda")


def test_auto_takes_a_card_that_runs(monkeypatch):
    pretend_card(monkeypatch, lambda size, device: torch.zeros(size))
    assert choose_device("auto").type == "cuda"
    with pytest.raises(ReccoError, match="no device 'cuda:1'"):
        choose_device("cuda:1")


def test_a_card_without_kernels_is_passed_over_or_refused(monkeypatch):
    def fail(size, device):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with ...")

    pretend_card(monkeypatch, fail)
    with pytest.warns(ReccoWarning, match=r"no kernel image.*CPU is used"):
        assert choose_device("auto").type == "cpu"
    with pytest.raises(ReccoError, match=r"no kernel image.*device=cpu"):
        choose_device("cuda")
