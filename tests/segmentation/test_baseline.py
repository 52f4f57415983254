from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from recco.compute.triples import Triples
from recco.segmentation.baseline import fit_baseline
from recco.segmentation.tails import Tails


def expected_by_baseline(cells):
    return fit_baseline(cells)[0].expected(cells)


def test_expected_ratings_bend_as_the_stars_do(stars):
    rng = np.random.default_rng(0)
    scores = 4 + rng.normal(0, 0.8, (300, 1)) + rng.normal(0, 0.8, 300)
    cells = stars(scores, 0.8, rng)
    truth = 1 + sum(norm.cdf(scores, level + 0.5, 0.6) for level in range(1, 5))
    added = truth.mean(axis=0) + truth.mean(axis=1, keepdims=True) - truth.mean()
    at = cells.rows, cells.columns

    assert np.std(added[at] - truth[at]) > 0.15
    assert np.std(expected_by_baseline(cells) - truth[at]) < 0.06


def test_a_scale_without_ends_stays_straight():
    rng = np.random.default_rng(1)
    truth = 100 + rng.normal(0, 10, (200, 1)) + rng.normal(0, 10, 200)
    rows, columns = np.indices(truth.shape).reshape(2, -1)
    values = rng.normal(truth, 15).ravel()
    cells = Triples.from_coordinates(rows, columns, values, None, truth.shape)

    assert np.std(expected_by_baseline(cells) - truth.ravel()) < 1.8  # 1.5 is sampling


def test_long_tailed_counts_are_expected_rightly_at_both_ends():
    rng = np.random.default_rng(2)
    rates = np.exp(1 + rng.normal(0, 0.7, (400, 1)) + rng.normal(0, 0.7, 400))
    rows, columns = np.indices(rates.shape).reshape(2, -1)
    counts = rng.poisson(rates * rng.lognormal(-0.125, 0.5, rates.shape)).ravel()
    cells = Triples.from_coordinates(rows, columns, counts.astype(float), None, rates.shape)
    expected = expected_by_baseline(cells)

    for part in np.split(np.argsort(rates.ravel()), [32_000, 128_000, 158_000]):
        assert expected[part].mean() == pytest.approx(rates.ravel()[part].mean(), rel=0.04)


@pytest.mark.parametrize("n_ratings", [1, 6])
def test_a_constant_log_is_expected_exactly(n_ratings):
    places = np.arange(n_ratings)
    cells = Triples.from_coordinates(places // 2, places % 2, np.full(n_ratings, 0.9), None, (3, 2))

    assert expected_by_baseline(cells) == pytest.approx(0.9)


def test_a_users_range_and_an_items_drift_are_expected():
    rng = np.random.default_rng(3)
    rows, columns = np.indices((200, 150)).reshape(2, -1)
    when = rng.uniform(-1, 1, len(rows))
    truth = rng.lognormal(0, 0.4, 200)[rows] * rng.normal(size=150)[columns]
    truth += rng.normal(0, 0.7, 150)[columns] * when
    cells = Triples.from_coordinates(rows, columns, rng.normal(truth, 0.5), None, (200, 150))

    # Either term, left out, would leave an error of 0.4.
    assert np.std(expected_by_baseline(replace(cells, times=when)) - truth) < 0.17


@pytest.mark.parametrize(
    ("draw", "is_long"),
    [
        (lambda rng: rng.choice(5, 5000, p=[0.002, 0.002, 0.006, 0.2, 0.79]), False),
        (lambda rng: rng.normal(size=5000), False),
        (lambda rng: rng.poisson(rng.lognormal(1, 1.2, 5000)), True),
        (lambda rng: -rng.lognormal(size=5000), True),
    ],
)
def test_only_a_long_tail_is_drawn_in_and_it_keeps_its_order(draw, is_long):
    values = np.sort(draw(np.random.default_rng(0))).astype(float)
    cells = Triples.from_coordinates(np.arange(5000), np.zeros(5000), values, None, (5000, 1))
    tails = Tails.of(cells)
    drawn = tails.compressed(cells).values

    assert tails.are_long == is_long
    assert (np.diff(drawn) >= 0).all()
    assert (drawn[500:-500] == values[500:-500]).all()
    assert (drawn[4:-4] == values[4:-4]).all() != is_long
