"""The terms of time, against Gaussian process regression done with whole matrices."""

import numpy as np
import pytest

from recco.compute.ragged import spliced, starts_of
from recco.layered import kalman
from recco.layered.dynamics import Nodes, Paths
from recco.layered.levels import Axis, Process

TIME_SCALES, VARIANCES = np.array([0.5, 3, 10, 40]), np.array([0.3, 0.0, 0.5, 0.2])
TICKS = np.array([0.0, 1, 2, 7, 20, 21])
OBSERVED = np.array([1.0, 0.5, -0.3, 2, -1, -1.5])
PRECISIONS = np.array([1.0, 4, 0.5, 2, 1, 3])


def covariance(left, right, variances=VARIANCES):
    gaps = np.abs(left[:, None] - right)[..., None]
    return np.exp(-gaps / TIME_SCALES) @ variances


def test_the_simulation_smoother_draws_from_the_posterior():
    n_rows, prior = 8000, covariance(TICKS, TICKS) + 0.7
    gain = prior @ np.linalg.inv(prior + np.diag(1 / PRECISIONS))
    starts = np.arange(n_rows + 1) * len(TICKS)
    left = kalman.decays(starts, np.tile(TICKS, n_rows), TIME_SCALES)
    expected, drawn = np.empty((2, starts[-1], kalman.N_STATES), np.float32)
    data = np.append(0.7, VARIANCES), np.tile(OBSERVED, n_rows), np.tile(PRECISIONS, n_rows)
    kalman.smooth_rows(starts, left, *data, expected, drawn, np.random.default_rng(0))
    np.testing.assert_allclose(expected[-6:].sum(axis=1), gain @ OBSERVED, atol=1e-5)
    levels = drawn.sum(axis=1).reshape(n_rows, -1)
    np.testing.assert_allclose(levels.mean(axis=0), gain @ OBSERVED, atol=0.03)
    np.testing.assert_allclose(np.cov(levels.T), prior - gain @ prior, atol=0.03)


def test_a_path_is_read_between_and_beyond_its_nodes():
    empty = Paths.none(2)
    law = Paths(1.0, TIME_SCALES, VARIANCES, empty.counts, empty.ticks, empty.totals, empty.states)
    nodes = Nodes.of(np.zeros(6, int), TICKS, 1.0, 1)
    paths, offsets = law.refitted(np.array([1]), nodes, OBSERVED, PRECISIONS, 0.7)
    weights = np.linalg.solve(covariance(TICKS, TICKS) + 0.7 + np.diag(1 / PRECISIONS), OBSERVED)
    asked = np.array([-4.0, 0, 4, 7, 19, 21, 30, 500])
    level = paths.at(np.ones(8, np.int32), asked)
    np.testing.assert_allclose(level.means, covariance(asked, TICKS) @ weights, atol=1e-5)
    assert offsets == pytest.approx([0.7 * weights.sum()], abs=1e-5)
    assert level.earlier.tolist() == [0, 0, 3, 3, 4, 5, 6, 6]
    assert level.variances[5] == 0 < level.variances[6] < level.variances[7] == pytest.approx(1)
    assert not paths.at(np.array([0, -1], np.int32), asked[:2]).means.any()


def test_the_variances_of_a_process_are_learnt():
    rng, ticks, truth = np.random.default_rng(0), np.arange(40.0), np.array([0, 0, 0.5, 0])
    paths = rng.multivariate_normal(np.zeros(40), covariance(ticks, ticks, truth), 200).ravel()
    observed = paths + rng.standard_normal(len(paths))
    nodes = Nodes.of(np.repeat(np.arange(200), 40), np.tile(ticks, 200), 1.0, 200)
    process = Process(nodes, Axis(1.0, TIME_SCALES), rng)
    for _ in range(60):
        process.redraw(observed - process.drift, np.ones(len(paths)))
    lags = np.array([0.0, 1, 5, 20])
    found, planted = (covariance(lags, lags[:1], v) for v in (process.variances, truth))
    np.testing.assert_allclose(found, planted, atol=0.08)


def test_splicing_replaces_the_runs_of_some_rows():
    runs = [[1, 2], [], [3], [4, 5, 6]]
    tables = np.concatenate(runs), np.array([7, 8, 9])
    counts, table = spliced(
        np.array([2, 0, 1, 3]), np.array([3, 1, 0]), np.array([1, 2, 0]), tables
    )
    assert [run.tolist() for run in np.split(table, starts_of(counts)[1:-1])] == [
        [],
        [8, 9],
        [3],
        [7],
    ]
