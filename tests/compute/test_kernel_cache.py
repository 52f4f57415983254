"""Cached machine code must follow every source that it was compiled from."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import recco

PART = """
from recco.compute.kernels import inner_kernel
@inner_kernel
def part(x):
    return x + {}
"""
WHOLE = """
from recco.compute.kernels import kernel
from recco.part import part
@kernel
def whole(x):
    return 2 * part(x)
"""
ASK = "from recco.whole import whole; print(whole(1), whole.stats.cache_hits.total())"


def test_an_edit_to_an_inlined_kernel_takes_effect(tmp_path):
    package = tmp_path / "recco"
    shutil.copytree(Path(recco.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    (package / "whole.py").write_text(WHOLE)
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}

    def answer(addend):
        (package / "part.py").write_text(PART.format(addend))
        command = [sys.executable, "-B", "-c", ASK]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert [answer(1), answer(1), answer(5)] == [["4", "0"], ["4", "1"], ["12", "0"]]
    assert len(list(package.glob("__pycache__/whole*.nbi"))) == 1


def test_workers_heed_their_thread_limit():
    command = "from recco.compute.threads import thread_count; print(thread_count())"
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    assert subprocess.check_output([sys.executable, "-c", command], env=environment).strip() == b"1"
