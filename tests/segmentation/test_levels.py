import numpy as np
import pytest
from scipy.stats import norm

from recco.compute.triples import Triples
from recco.segmentation.levels import fit_levels


def test_expected_ratings_bend_as_the_stars_do(stars):
    rng = np.random.default_rng(0)
    scores = 4 + rng.normal(0, 0.8, (300, 1)) + rng.normal(0, 0.8, 300)
    cells = stars(scores, 0.8, rng)
    truth = 1 + sum(norm.cdf(scores, level + 0.5, 0.6) for level in range(1, 5))
    added = truth.mean(axis=0) + truth.mean(axis=1, keepdims=True) - truth.mean()
    at = cells.rows, cells.columns

    assert np.std(added[at] - truth[at]) > 0.15
    assert np.std(fit_levels(cells).expected(cells) - truth[at]) < 0.06


def test_a_scale_without_ends_stays_straight():
    rng = np.random.default_rng(1)
    truth = 100 + rng.normal(0, 10, (200, 1)) + rng.normal(0, 10, 200)
    rows, columns = np.indices(truth.shape).reshape(2, -1)
    values = rng.normal(truth, 15).ravel()
    cells = Triples.from_coordinates(rows, columns, values, None, truth.shape)

    assert np.std(fit_levels(cells).expected(cells) - truth.ravel()) < 1.8  # 1.5 is sampling


def test_long_tailed_counts_are_expected_rightly_at_both_ends():
    rng = np.random.default_rng(2)
    rates = np.exp(1 + rng.normal(0, 0.7, (400, 1)) + rng.normal(0, 0.7, 400))
    rows, columns = np.indices(rates.shape).reshape(2, -1)
    counts = rng.poisson(rates * rng.lognormal(-0.125, 0.5, rates.shape)).ravel()
    cells = Triples.from_coordinates(rows, columns, counts.astype(float), None, rates.shape)
    expected = fit_levels(cells).expected(cells)

    for part in np.split(np.argsort(rates.ravel()), [32_000, 128_000, 158_000]):
        assert expected[part].mean() == pytest.approx(rates.ravel()[part].mean(), rel=0.04)


@pytest.mark.parametrize("n_ratings", [1, 6])
def test_a_constant_log_is_expected_exactly(n_ratings):
    places = np.arange(n_ratings)
    cells = Triples.from_coordinates(places // 2, places % 2, np.full(n_ratings, 0.9), None, (3, 2))

    assert fit_levels(cells).expected(cells) == pytest.approx(0.9)
