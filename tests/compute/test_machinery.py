import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from recco.compute.arrays import Floats, Ints, generator
from recco.compute.exposure import Exposure
from recco.compute.records import Record, array, lengths, part, positions
from recco.compute.svd import product_svd, truncated_svd
from recco.compute.threads import parallel_map, row_chunks, use_threads
from recco.compute.triples import Triples
from recco.errors import ReccoError


@dataclass(frozen=True)
class Members(Record):
    labels: Ints = positions("rows", into="clusters")
    centres: Floats = array("clusters")
    runs: Ints = lengths("rows", of="clusters")


@dataclass(frozen=True)
class Model(Record):
    level: float
    users: Members = part(rows="users")


MODEL = Model(2.5, Members(np.array([1, 0]), np.array([0.5, 1.5]), np.array([2, 0])))


def test_a_record_comes_back_from_its_arrays_and_grows():
    grown = Model.from_arrays(MODEL.to_arrays(), {"users": 2}).grown({"users": 3})
    assert {name: values.tolist() for name, values in grown.to_arrays().items()} == {
        "level": 2.5,
        "users.labels": [1, 0, -1],
        "users.centres": [0.5, 1.5],
        "users.runs": [2, 0, 0],
    }


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("users.labels", [2, 0], "points outside"),
        ("users.labels", [0, 0, 0], "has 3 rows"),
        ("users.labels", [0.0, 1.0], "right type"),
        ("users.centres", [np.nan, 1], "finite"),
        ("users.runs", [3, -1], "add up"),
        ("level", [1.0], "0 axes"),
    ],
)
def test_unsound_arrays_are_refused(name, values, cause):
    with pytest.raises(ReccoError, match=cause):
        Model.from_arrays(MODEL.to_arrays() | {name: np.array(values)}, {"users": 2})


def test_svds_agree_with_lapack():
    rng = generator(0)
    left, right = rng.standard_normal((50, 5)), rng.standard_normal((30, 5))
    u, s, vt = np.linalg.svd(left @ right.T)
    for found in (truncated_svd(left @ right.T, 3, rng), product_svd(left, right, 3)):
        np.testing.assert_allclose(
            found[0] * found[1] @ found[2].T, u[:, :3] * s[:3] @ vt[:3], atol=1e-9
        )
    assert len(truncated_svd(left @ right.T, 9, rng)[1]) == 5


@pytest.mark.parametrize("share", [0.4, 1])
def test_exposure_of_full_rank_gives_back_the_mask(share):
    mask = generator(0).random((30, 8)) < share
    cells = Triples.from_coordinates(*np.nonzero(mask), np.zeros(mask.sum()), None, mask.shape)
    exposure = Exposure.fit(cells)
    np.testing.assert_allclose(exposure.project(cells) @ exposure.loadings.T, mask, atol=1e-4)


def test_chunks_cover_every_row_once():
    chunks = row_chunks(np.cumsum([0, 0, 50, 1, 1, 30, 0, 20, 0]), 20)
    assert len(chunks) > 1
    assert [row for chunk in chunks for row in range(*chunk)] == list(range(8))


def test_parallel_map_keeps_order_nests_and_passes_errors_on():
    with use_threads(3):
        assert parallel_map(lambda n: sum(parallel_map(abs, range(n))), range(6)) == [
            0,
            0,
            1,
            3,
            6,
            10,
        ]
        with pytest.raises(ZeroDivisionError):
            parallel_map(lambda n: 1 / n, [1, 2, 0, 3])


def test_the_thread_limit_holds_for_libraries_that_are_imported_under_it():
    program = """
import recco, threadpoolctl
with recco.use_threads(1):
    recco.LayeredPredictor
    print({pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
"""
    eager = os.environ | {"OPENBLAS_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", program], env=eager).strip() == b"{1}"


def test_the_columns_exposure_can_be_made_again_from_the_rows():
    rows, columns = np.nonzero(np.random.default_rng(0).random((60, 40)) < 0.3)
    cells = Triples.from_coordinates(rows, columns, np.ones(len(rows)), None, (60, 40))
    first, second = Exposure.fit_both(cells, 8, 2)
    np.testing.assert_allclose(first.transposed(cells).basis, second.basis, atol=1e-5)
