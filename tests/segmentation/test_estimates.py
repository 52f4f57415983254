import numpy as np
import pytest
from scipy import sparse

from recco.compute.triples import Triples
from recco.segmentation.baseline import fit_baseline
from recco.segmentation.estimates import block_means, mean_ratings, shares_rated
from recco.segmentation.labels import UNPLACED, Labels
from recco.segmentation.lift import BlockMeans, Lift


def misses(estimate, truth):
    return (estimate.low > truth) | (estimate.high < truth)


def lift_of(held, labels, seen):
    baseline = fit_baseline(seen)[0]
    return Lift(baseline.residuals(held), labels, baseline)


def fifths(cells):
    means = np.bincount(cells.rows, cells.values) / cells.counts
    return np.argsort(np.argsort(means)) * 5 // len(means)


def test_counts_means_and_shares_by_hand():
    rows, columns = np.array([0, 0, 1, 1, 2, 3]), np.array([0, 1, 0, 2, 2, 0])
    values, weights = np.array([5.0, 4, 0, 1, 2, 3]), np.array([1, 1, 0.2, 1, 1, 1])
    cells = Triples.from_coordinates(rows, columns, values, weights, (4, 3))
    labels = Labels(np.array([0, 0, 1, UNPLACED]), np.array([0, 0, 1]))

    count, means = block_means(labels.placed(cells), labels)
    assert count.tolist() == [[3, 1], [0, 1]]
    np.testing.assert_allclose(means, [[3, 1], [np.nan, 2]])
    np.testing.assert_allclose(shares_rated(count, labels, 1).value, [[0.75, 0.5], [np.nan, 1]])


def test_intervals_allow_for_ratings_that_share_a_user_or_an_item():
    rng = np.random.default_rng(0)
    labels = Labels(np.arange(800) % 20, np.arange(800) % 20)
    rows, columns = np.nonzero(rng.random((800, 800)) < 0.3)
    by_user, by_item = rng.normal(size=(2, 800, 20))
    values = by_user[rows, labels.items[columns]] + by_item[columns, labels.users[rows]]
    cells = Triples.from_coordinates(rows, columns, values, None, (800, 800))
    means = BlockMeans(cells, labels, sparse.csr_array((len(cells), 1))).estimate(np.eye(400))

    assert 0.02 < misses(means, 0).mean() < 0.08
    as_if_independent = 1.96 * values.std() / np.sqrt(means.count)
    assert (abs(means.value) > as_if_independent).mean() > 0.4


def test_covariates_are_adjusted_for_as_least_squares_would():
    rng = np.random.default_rng(5)
    labels = Labels(np.arange(100) % 2, np.arange(80) % 2)
    rows, columns = np.indices((100, 80)).reshape(2, -1)
    blocks = 2 * labels.users[rows] + labels.items[columns]
    covariates = rng.normal(blocks[:, None], 1, (8000, 2))
    values = rng.normal(covariates @ [1, -3] + blocks)
    cells = Triples.from_coordinates(rows, columns, values, None, (100, 80))
    means = BlockMeans(cells, labels, sparse.csr_array(covariates))

    design = np.hstack([np.eye(4)[blocks], covariates])
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)))[:4]
    np.testing.assert_allclose(
        means.means.ravel(), np.linalg.lstsq(design, values)[0][:4], atol=0.01
    )
    np.testing.assert_allclose(means.standard_errors(np.eye(4)), errors, rtol=0.2)


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda rng, size: rng.normal(3, 1, size), 3),
        (lambda rng, size: rng.lognormal(0, 1.2, size), np.exp(0.72)),
        (lambda rng, size: rng.random(size) < 0.95, 0.95),
    ],
    ids=["normal", "long tail", "mostly thumbs up"],
)
def test_intervals_of_means_cover(draw, truth):
    labels = Labels(np.arange(240) % 30, np.arange(240) % 30)
    rows, columns = np.indices((240, 240)).reshape(2, -1)
    values = draw(np.random.default_rng(1), len(rows))
    cells = Triples.from_coordinates(rows, columns, values, None, (240, 240))

    assert 0.01 < misses(mean_ratings(cells, labels, -np.inf, np.inf), truth).mean() < 0.1


def test_intervals_of_shares_cover_the_share_in_the_whole_log():
    rng = np.random.default_rng(1)
    labels = Labels(np.arange(900) % 30, np.arange(900) % 30)
    count = rng.integers(50, 850, labels.shape)
    shares = shares_rated(rng.binomial(count, 0.2), labels, 0.2)

    assert 0.03 < misses(shares, count / 900).mean() < 0.07


def test_the_ends_of_the_scale_fake_no_lift_for_clusters_that_follow_mean_rating(stars):
    false_findings, agreements = [], []
    for rng in map(np.random.default_rng, range(6)):
        scores = 4 + rng.normal(0, 0.8, (400, 1)) + rng.normal(0, 0.8, 300)
        seen, held = stars(scores, 0.4, rng).hold_out(0.2, rng)
        labels = Labels(fifths(seen), fifths(seen.transposed))
        lift = lift_of(held, labels, seen)
        false_findings.append(misses(lift.estimate, 0).mean())
        agreements.append(lift.z_score(lift_of(seen, labels, seen).table))

    assert np.mean(false_findings) < 0.1
    assert max(agreements) < 3


def test_planted_lifts_are_recovered(stars):
    rng = np.random.default_rng(2)
    labels = Labels(np.arange(300) % 2, np.arange(300) % 3)
    table = np.array([[0.4, 0, -0.4], [-0.4, 0, 0.4]])
    scores = 3 + rng.normal(0, 0.3, (300, 1)) + table[np.ix_(labels.users, labels.items)]
    seen, held = stars(scores, 0.5, rng).hold_out(0.2, rng)
    lift = lift_of(held, labels, seen)

    np.testing.assert_allclose(lift.table, table, atol=0.04)
    assert (lift.estimate.clear(1.0) == (table != 0)).all()
    assert lift.z_score(table) > 10
    assert lift.z_score(-table) < -10


def test_a_lone_cluster_has_no_lift(stars):
    rng = np.random.default_rng(3)
    seen, held = stars(np.full((60, 60), 3.0), 0.9, rng).hold_out(0.2, rng)
    lift = lift_of(held, Labels(np.zeros(60, int), np.arange(60) % 3), seen)

    assert not misses(lift.estimate, 0).any()
    assert lift.spread == pytest.approx(0)


def test_a_few_ratings_in_many_blocks_agree_with_no_pattern():
    rng = np.random.default_rng(4)
    labels = Labels(np.arange(14) % 6, np.arange(14) % 6)
    rows, columns = np.indices((14, 14)).reshape(2, -1)
    noise = Triples.from_coordinates(rows, columns, rng.normal(size=196), None, (14, 14))
    baseline = fit_baseline(noise)[0]
    agreements = []
    for _ in range(100):
        cells = Triples.from_coordinates(rows, columns, rng.normal(size=196), None, (14, 14))
        lift = Lift(cells.hold_out(0.15, rng)[1], labels, baseline)
        agreements.append(lift.z_score(rng.normal(size=(6, 6))))

    assert 0.6 < np.std(agreements) < 1.2
