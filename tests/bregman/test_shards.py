from dataclasses import replace

import numpy as np
import pytest

from recco.bregman.data.matrices import TripleCells, dense_cells
from recco.bregman.data.shards import ShardedCells
from recco.bregman.disclosure import Hidden
from recco.bregman.divergences import Squared
from recco.bregman.fit import fit_coclustering
from recco.bregman.tables import Tables
from recco.bregman.tuning import Given, choose_hyperparameters
from tests.bregman.plain import random_matrix


class ListOfShards(list):
    def map(self, jobs, combine):
        return combine([job(cells) for job, cells in zip(jobs, self, strict=True)])


@pytest.fixture(scope="module")
def whole_and_sharded():
    whole = dense_cells(*random_matrix(seed=0, shape=(30, 12)))
    shards = ListOfShards(
        TripleCells(whole.triples.take_rows(rows)) for rows in np.split(np.arange(30), [1, 12])
    )
    return whole, ShardedCells(shards, [shard.counts for shard in shards], 12)


@pytest.mark.parametrize("scheme", [1, 2, 3, 4])
@pytest.mark.parametrize("divergence", ["squared", "i-divergence", "logistic"])
def test_shards_fit_like_the_whole(whole_and_sharded, divergence, scheme):
    options = {"divergence": divergence, "scheme": scheme, "shrinkage": 1, "max_iter": 3, "tol": 0}
    whole, sharded = (
        fit_coclustering(cells, (3, 2), rng=np.random.default_rng(0), **options)
        for cells in whole_and_sharded
    )
    np.testing.assert_allclose(sharded.objectives, whole.objectives)
    np.testing.assert_allclose(sharded.model.reconstruct(), whole.model.reconstruct(), atol=1e-7)


def test_gathered_rows_keep_their_times():
    triples = dense_cells(np.ones((2, 2))).triples
    shards = ListOfShards(TripleCells(replace(triples, times=np.arange(4.0) + n)) for n in (0, 10))
    cells = ShardedCells(shards, [shard.counts for shard in shards], 2)
    assert cells.on_rows(np.array([1, 2]), lambda rows: rows.times.tolist()) == [2, 3, 10, 11]


def test_shards_choose_on_the_same_sample(whole_and_sharded, monkeypatch):
    monkeypatch.setattr("recco.bregman.tuning.SEARCH_CELLS", 150)
    whole, sharded = (
        choose_hyperparameters(cells, Given(None, 2), Squared(), 3, np.random.default_rng(0))
        for cells in whole_and_sharded
    )
    assert whole == sharded


def test_shards_find_the_same_blocks_short_of_raters(whole_and_sharded):
    model, objectives = fit_coclustering(whole_and_sharded[0], (6, 4), rng=np.random.default_rng(0))
    tables = Tables.of(model, objectives[-1])
    whole, sharded = (Hidden.counted(tables, cells, 5).blocks for cells in whole_and_sharded)
    assert 0 < whole.mean() < 1
    np.testing.assert_array_equal(sharded, whole)
