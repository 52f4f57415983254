"""The additive parts of the DeepCC predictor, on planted effects. They need no torch."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse

from recco.compute.covariates import Covariates
from recco.compute.triples import Triples
from recco.deep.rating.dynamics import NEVER, Trend, recent_means
from recco.deep.rating.priors import fit_prior


def one_hot(*columns):
    blocks = [sparse.csr_array(np.eye(column.max() + 1)[column]) for column in columns]
    groups = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return Covariates(
        sparse.hstack(blocks, format="csr"), groups, tuple(map(str, range(len(blocks))))
    )


def test_the_prior_finds_a_real_column_and_ignores_a_useless_one():
    rng = np.random.default_rng(0)
    real, useless, effects = rng.integers(4, size=2000), rng.integers(300, size=2000), [-1, 0, 0, 1]
    counts = rng.integers(1, 20, 2000).astype(float)
    means = np.take(effects, real) + rng.normal(0, np.sqrt(0.25 + 1 / counts))
    prior = fit_prior(one_hot(real, useless), means, counts, noise=1, shrinkage=1.3)
    assert_allclose(prior.coefficients[:4] - prior.coefficients[:4].mean(), effects, atol=0.08)
    assert prior.coefficients[4:].std() < 0.04  # unshrunken, 0.25
    assert 3.4 < prior.shrinkage < 4.6  # 1 / 0.25


def test_a_row_has_no_say_in_its_own_prior():
    means = np.random.default_rng(0).normal(size=400)
    prior = fit_prior(one_hot(np.arange(400)), means, np.full(400, 50.0), noise=1, shrinkage=1)
    assert_allclose(prior.means, 0, atol=1e-3)


def test_the_trend_follows_a_step_and_keeps_its_last_level():
    rng = np.random.default_rng(0)
    rows, columns = (rng.random((300, 100)) < 0.5).nonzero()
    times = rng.uniform(-100, 0, len(rows))
    noise = rng.normal(0, 0.5, len(rows)) + rng.normal(0, 0.5, 300)[rows]
    cells = Triples.from_coordinates(rows, columns, noise, None, (300, 100))
    cells = replace(cells, times=times)
    stepped = Trend.fit(cells.with_values(noise + (times > -50)))
    assert_allclose(stepped.at(np.array([-80, -20, 500, NEVER])), [-0.5, 0.5, 0.5, 0], atol=0.06)
    assert np.abs(Trend.fit(cells).levels).max() < 0.02


def test_recent_means_by_hand():
    times = np.array([-10, 0, NEVER])
    cells = Triples(np.array([0, 3, 3]), np.arange(3), np.array([1.0, 2, 99]), None, 3, times)
    latest, means = recent_means(cells, np.array([10.0]))
    assert latest.tolist() == [0, NEVER]
    assert_allclose(means, [[(1 / np.e + 2) / (1 / np.e + 1 + 2)], [0]])
