import numpy as np
import pytest

from recco.compute.triples import Triples
from recco.segmentation.estimates import Lift, mean_ratings, shares_rated
from recco.segmentation.labels import UNPLACED, Labels
from recco.segmentation.levels import SCORES, Levels, fit_levels


def misses(estimate, truth):
    return (estimate.low > truth) | (estimate.high < truth)


def fifths(cells):
    means = np.bincount(cells.rows, cells.values) / cells.counts
    return np.argsort(np.argsort(means)) * 5 // len(means)


def test_counts_means_and_shares_by_hand():
    rows, columns = np.array([0, 0, 1, 1, 2, 3]), np.array([0, 1, 0, 2, 2, 0])
    values, weights = np.array([5.0, 4, 0, 1, 2, 3]), np.array([1, 1, 0.2, 1, 1, 1])
    cells = Triples.from_coordinates(rows, columns, values, weights, (4, 3))
    labels = Labels(np.array([0, 0, 1, UNPLACED]), np.array([0, 0, 1]))

    means = mean_ratings(cells, labels)
    assert means.count.tolist() == [[3, 1], [0, 1]]
    np.testing.assert_allclose(means.value, [[3, 1], [np.nan, 2]])
    assert np.isnan(means.low).all()
    assert means.thin.all()
    np.testing.assert_allclose(shares_rated(cells, labels).value, [[0.75, 0.5], [0, 1]])


def test_intervals_allow_for_ratings_that_share_a_user_or_an_item():
    rng = np.random.default_rng(0)
    labels = Labels(np.arange(800) % 20, np.arange(800) % 20)
    rows, columns = np.nonzero(rng.random((800, 800)) < 0.3)
    by_user, by_item = rng.normal(size=(2, 800, 20))
    values = by_user[rows, labels.items[columns]] + by_item[columns, labels.users[rows]]
    cells = Triples.from_coordinates(rows, columns, values, None, (800, 800))
    means = mean_ratings(cells, labels)

    assert 0.02 < misses(means, 0).mean() < 0.08
    as_if_independent = 1.96 * values.std() / np.sqrt(means.count)
    assert (abs(means.value) > as_if_independent).mean() > 0.4


def test_intervals_of_shares_allow_for_busy_users_and_popular_items():
    rng = np.random.default_rng(1)
    labels = Labels(np.arange(800) % 20, np.arange(800) % 20)
    by_user, by_item = rng.random((2, 800, 20))
    chances = by_user[:, labels.items] * by_item[:, labels.users].T
    rows, columns = np.nonzero(rng.random(chances.shape) < chances)
    cells = Triples.from_coordinates(rows, columns, np.ones(len(rows)), None, chances.shape)

    assert 0.01 < misses(shares_rated(cells, labels), 0.25).mean() < 0.08


def test_the_ends_of_the_scale_fake_no_lift_for_clusters_that_follow_mean_rating(stars):
    false_findings, agreements = [], []
    for rng in map(np.random.default_rng, range(6)):
        scores = 4 + rng.normal(0, 0.8, (400, 1)) + rng.normal(0, 0.8, 300)
        seen, held = stars(scores, 0.4, rng).hold_out(0.2, rng)
        labels, levels = Labels(fifths(seen), fifths(seen.transposed)), fit_levels(seen)
        lift = Lift(held, labels, levels)
        false_findings.append(misses(lift.estimate, 0).mean())
        agreements.append(lift.agreement(Lift(seen, labels, levels).table))

    assert np.mean(false_findings) < 0.1
    assert max(agreements) < 3


def test_planted_lifts_are_recovered(stars):
    rng = np.random.default_rng(2)
    labels = Labels(np.arange(300) % 2, np.arange(300) % 3)
    table = np.array([[0.4, 0, -0.4], [-0.4, 0, 0.4]])
    scores = 3 + rng.normal(0, 0.3, (300, 1)) + table[np.ix_(labels.users, labels.items)]
    seen, held = stars(scores, 0.5, rng).hold_out(0.2, rng)
    lift = Lift(held, labels, fit_levels(seen))

    np.testing.assert_allclose(lift.table, table, atol=0.04)
    assert (lift.estimate.clear(1.0) == (table != 0)).all()
    assert lift.agreement(table) > 10
    assert lift.agreement(-table) < -10


def test_a_lone_cluster_has_no_lift(stars):
    rng = np.random.default_rng(3)
    seen, held = stars(np.full((60, 60), 3.0), 0.9, rng).hold_out(0.2, rng)
    lift = Lift(held, Labels(np.zeros(60, int), np.arange(60) % 3), fit_levels(seen))

    assert not misses(lift.estimate, 0).any()
    assert lift.spread == pytest.approx(0)


def test_a_few_ratings_in_many_blocks_agree_with_no_pattern():
    rng = np.random.default_rng(4)
    labels = Labels(np.arange(14) % 6, np.arange(14) % 6)
    rows, columns = np.indices((14, 14)).reshape(2, -1)
    levels = Levels(np.zeros(14), np.zeros(14), SCORES)
    agreements = []
    for _ in range(100):
        cells = Triples.from_coordinates(rows, columns, rng.normal(size=196), None, (14, 14))
        lift = Lift(cells.hold_out(0.15, rng)[1], labels, levels)
        agreements.append(lift.agreement(rng.normal(size=(6, 6))))

    assert 0.6 < np.std(agreements) < 1.2
