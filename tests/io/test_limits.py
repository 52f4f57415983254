"""Each limit is passed, at its real size, in a process with little memory and CPU time."""

import gzip
import io
import json
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import io as scipy_io

from recco import ReccoError, limits
from recco.io.matrices import read_matrix

CAPPED = """
import json, resource, sys
from pathlib import Path
import pyarrow.parquet, python_calamine, scipy.io, scipy.sparse
from recco import BregmanPredictor, Ratings, ReccoError, read_ratings
from recco.cluster import BregmanCoclustering
from recco.io.matrices import read_matrix
status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
cap = 1024 * int(status["VmData"].split()[0]) + 1500 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
messages = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        (read_ratings if path.suffix == ".log" else read_matrix)(path)
    except ReccoError as error:
        messages[path.name] = str(error)
ids = range(100_000)
for name, model, data in [
    ("rating clusters", BregmanPredictor(len(ids), len(ids)), Ratings.from_arrays(ids, ids, ids)),
    ("matrix clusters", BregmanCoclustering(len(ids)), scipy.sparse.eye_array(len(ids))),
]:
    try:
        model.fit(data)
    except ReccoError as error:
        messages[name] = str(error)
print(json.dumps(messages))
"""


def zip_bomb():
    with (
        zipfile.ZipFile(
            buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive,
        archive.open("ratings.csv", "w") as member,
    ):
        for _ in range(257):
            member.write(b"\n" * 2**20)
    return buffer.getvalue()


def far_corner():
    from openpyxl import Workbook

    book = Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def vast_matlab():
    scipy_io.savemat(buffer := io.BytesIO(), {"X": np.zeros((3, 5))})
    return buffer.getvalue().replace(struct.pack("=2i", 3, 5), struct.pack("=2i", 10**5, 10**5))


MARKET = b"%%MatrixMarket matrix "
OVERSIZED = {
    "line.log": (lambda: b"7" * (limits.MAX_LINE + 1), limits.MAX_LINE),
    "quote.log": (lambda: b'a,"x,1\n' + b"b,y,2\n" * 3 * 10**6, limits.MAX_LINE),
    "columns.log": (lambda: b"1," * limits.MAX_COLUMNS + b"1", limits.MAX_COLUMNS),
    "wide.log": (lambda: b"1," * 5000 + b"1", 5000),
    "gzip.log": (lambda: gzip.compress(b"\n" * 2**20) * 2000, limits.FREE_EXPANSION),
    "zip.log": (zip_bomb, limits.FREE_EXPANSION),
    "sheet.log": (far_corner, limits.MAX_SHEET_CELLS),
    "dense.idx": (lambda: struct.pack(">4B2I", 0, 0, 8, 2, 10**5, 10**5), limits.MAX_DENSE_CELLS),
    "dense.mat": (vast_matlab, limits.MAX_DENSE_CELLS),
    "dense.mtx": (lambda: MARKET + b"array real general\n99999 99999\n1\n", limits.MAX_DENSE_CELLS),
    "side.mtx": (
        lambda: MARKET + b"coordinate real general\n9000000000 2 1\n1 1 1\n",
        limits.MAX_SIDE,
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="caps a process as Linux does")
def test_past_a_limit_the_refusal_is_quick_and_gives_the_limit(tmp_path):
    for name, (content, _) in OVERSIZED.items():
        (tmp_path / name).write_bytes(content())
    done = subprocess.run([sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    messages = json.loads(done.stdout)
    for name, (_, limit) in OVERSIZED.items():
        assert f"{limit:,}" in messages[name]
    assert f"{limits.MAX_CLUSTERS:,}" in messages["rating clusters"]
    assert f"{limits.MAX_DENSE_CELLS:,}" in messages["matrix clusters"]


def test_limits_that_only_a_vast_file_could_reach(file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DENSE_CELLS", 5)
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    with pytest.raises(ReccoError, match="6 cells, and the limit is 5"):
        read_matrix(file("5,4,3\n3,4,5\n"))
    with pytest.raises(ReccoError, match="3 rows, and the limit is 2"):
        read_matrix(file(pd.DataFrame({"x": [1, 2, 3]}).to_parquet()))
