"""Each part of the choice model, against a plain version or a figure worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge

from recco.choice import cooccurrence, experts, fitting
from recco.choice.candidates import SIGNALS, Candidates
from recco.choice.content import Content, Regression
from recco.choice.cooccurrence import IN_SEQUENCE, TOGETHER, Links
from recco.choice.evidence import Evidence
from recco.choice.experts import INPUTS, ChoiceSets, Experts, head_loss
from recco.choice.histories import Histories
from recco.choice.model import Scorer
from recco.choice.popularity import HALF_LIVES, Clock, Popularity
from recco.choice.sampling import choice_sets
from recco.compute.covariates import Covariates
from recco.compute.triples import Triples


def as_cells(mask, times=None):
    rows, columns = np.nonzero(mask)
    cells = Triples.from_coordinates(rows, columns, np.full(len(rows), 4.0), None, mask.shape)
    return cells if times is None else replace(cells, times=times[mask].astype(float))


def histories_of(cells):
    return Histories(cells, Clock.fit(cells.times).ages_of(cells), 4.0, 1.0)


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    mask = rng.random((60, 24)) < 0.3
    return mask, rng.permutation(mask.size).reshape(mask.shape)


def test_an_age_is_the_share_of_the_log_that_came_later():
    cells = as_cells(np.ones((1, 400), bool), np.arange(400.0)[None] ** 3)
    assert_allclose(Clock.fit(cells.times).ages_of(cells), np.linspace(1, 0, 400), atol=0.005)


def test_a_rating_without_a_time_is_old_only_in_a_log_that_had_such():
    undated = as_cells(np.ones((1, 1), bool), np.full((1, 1), np.nan))
    assert Clock.fit(np.arange(9.0)).ages_of(undated).tolist() == [0]
    assert Clock.fit(np.append(np.arange(9.0), np.nan)).ages_of(undated).tolist() == [1]


def test_later_ratings_halve_the_earlier_ones_after_one_half_life():
    mask, times = np.zeros((1120, 2), bool), np.tile(np.arange(1120)[:, None], 2)
    mask[:1000, 0] = mask[1000:, 1] = True
    before = Popularity.fit(as_cells(mask[:1000], times[:1000]))
    after = before.updated(as_cells(mask, times))
    assert HALF_LIVES[-1] == 0.12
    assert after.counts.tolist() == [1000, 120]
    assert after.decayed[0, -1] == pytest.approx(before.decayed[0, -1] / 2)
    assert after.decayed[1, -1] == pytest.approx(120 * 0.5 / np.log(2), rel=0.01)


def test_ratings_of_one_moment_share_their_place_in_the_sequence():
    cells = as_cells(np.ones((1, 4), bool), np.array([[5, 9, 5, 1]]))
    assert histories_of(cells).sequence[1].tolist() == [1.5, 0, 1.5, 3]


def test_links_together_are_the_weighted_cooccurrences(log):
    mask, _ = log
    expected = mask.T / np.sqrt(mask.sum(axis=1).clip(1)) @ mask
    np.fill_diagonal(expected, 0)
    links = Links.fit(histories_of(as_cells(mask)), TOGETHER)
    assert_allclose(links.matrix.toarray(), expected, rtol=1e-5)
    shared = links.shareable(np.arange(24) == 3, 5).matrix.toarray()
    expected[mask.T.astype(int) @ mask < 5] = expected[3] = expected[:, 3] = 0
    assert_allclose(shared, expected, rtol=1e-5)


def test_links_in_sequence_fade_with_distance_and_favour_what_came_next():
    cells = as_cells(np.ones((1, 3), bool), np.array([[1, 2, 3]]))
    expected = [[0, 1 / 2, 1 / 3], [1 / 4, 0, 1 / 2], [1 / 6, 1 / 4, 0]]
    assert_allclose(Links.fit(histories_of(cells), IN_SEQUENCE).matrix.toarray(), expected, 1e-6)


def test_an_item_keeps_its_strongest_links_by_cosine(log, monkeypatch):
    mask, _ = log
    every = Links.fit(histories_of(as_cells(mask)), TOGETHER).matrix.toarray()
    monkeypatch.setattr(cooccurrence, "MOST_LINKS", 3)
    kept = Links.fit(histories_of(as_cells(mask)), TOGETHER).matrix.toarray()
    cosines = [np.sort(own / np.sqrt(mask.sum(axis=0) + 5))[:, -4:] for own in (every, kept)]
    assert_allclose(cosines[1], cosines[0] * [0, 1, 1, 1], rtol=1e-5)


@pytest.mark.parametrize("pairing", [TOGETHER, IN_SEQUENCE])
def test_an_added_item_gets_the_links_that_a_fit_would_give_it(log, pairing):
    mask, times = log
    histories = histories_of(as_cells(mask, times))
    early = Links.fit(histories_of(as_cells(mask[:, :20], times[:, :20])), pairing)
    extended, whole = early.extended(histories, pairing), Links.fit(histories, pairing)
    difference = (extended.matrix - whole.matrix).toarray()
    assert np.abs(difference[20:]).max() < 1e-5 > np.abs(difference[:, 20:]).max()


def test_an_added_item_is_placed_like_a_fitted_one_with_the_same_raters():
    rng = np.random.default_rng(0)
    mask = rng.random((90, 24)) < np.where(np.arange(90)[:, None] % 3 == np.arange(24) % 3, 0.9, 0)
    evidence = Evidence.fit(as_cells(mask), None)
    loadings = evidence.updated(as_cells(np.column_stack([mask, mask[:, 5]]))).loadings
    assert_allclose(loadings[-1], loadings[5], atol=0.03 * np.abs(loadings[5]).max())


def test_regression_equals_scikit_learns_ridge():
    rng = np.random.default_rng(0)
    features = sparse.csr_array((rng.random((80, 9)) < 0.3).astype(np.float32))
    outputs, weights = rng.normal(2, 1, (80, 2)), rng.integers(0, 3, 80)
    expected = Ridge(3.0).fit(features.toarray(), outputs, weights).predict(features.toarray())
    assert_allclose(
        Regression.fit(features, outputs, weights, 3.0).predict(features), expected, 1e-4
    )


def test_of_twenty_noise_columns_none_is_relevant():
    rng = np.random.default_rng(0)
    kinds = np.column_stack([np.arange(300) % 4, rng.integers(0, 4, (300, 20))])
    mask = rng.random((400, 300)) < np.where(np.arange(400)[:, None] % 4 == kinds[:, 0], 0.1, 0.02)
    matrix = sparse.csr_array(np.eye(4, dtype=np.float32)[kinds].reshape(300, -1))
    covariates = Covariates(matrix, np.repeat(np.arange(21), 4), tuple("abcdefghijklmnopqrstu"))
    content = Content.fit(covariates, as_cells(mask), mask.sum(axis=0), np.ones((300, 1)))
    assert content.relevances[::4].tolist() == [1] + [0] * 20


def test_the_true_chances_minimise_the_head_loss():
    truth, ones = np.array([0.6, 0.3, 0.1]), np.ones(3)
    least, slopes = head_loss(truth, ones, truth)
    assert_allclose(slopes, 0, atol=1e-7)
    other, step = np.array([0.5, 0.2, 0.3]), np.exp([1e-6, 0, 0])
    value, slopes = head_loss(other, ones, truth)
    assert value > least
    assert (head_loss(other * step, ones, truth)[0] - value) / 1e-6 == pytest.approx(
        slopes[0], 1e-3
    )


def test_rates_equal_the_formula_in_tiles_of_any_shape(monkeypatch):
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 0.3, (3, len(INPUTS))).astype(np.float32)
    model = Experts(weights, rng.uniform(0.1, 1, len(SIGNALS)).astype(np.float32))
    signals, users, items = rng.random((2, 5, 7)), rng.random((5, 4)), rng.random((7, 7))
    inputs = np.zeros((5, 7, len(INPUTS)))
    inputs[..., :2] = np.log1p(signals.transpose(1, 2, 0) / model.scales[:2])
    inputs[..., 8:12], inputs[..., 12:19], inputs[..., 19] = users[:, None], items, 1
    for size in (3, 14, 1000):
        monkeypatch.setattr(experts, "CELLS_PER_TILE", size)
        rates = model.rates(
            dict(zip(SIGNALS, signals, strict=False)), users, model.item_terms(items)
        )
        assert_allclose(rates, np.exp(inputs @ weights.T).sum(axis=2), rtol=1e-5)


def test_experts_recover_planted_chances():
    rng = np.random.default_rng(0)
    inputs = np.zeros((len(INPUTS), 2000, 20), np.float32)
    inputs[INPUTS.index("log_count")], inputs[-1] = (feature := rng.normal(size=(2000, 20))), 1
    chances = np.exp(feature) / np.exp(feature).sum(axis=1, keepdims=True)
    taken = rng.multinomial(1, chances).astype(np.float32).ravel()
    flat = inputs.reshape(len(INPUTS), -1)
    fitted = Experts.fit(
        ChoiceSets(np.arange(2001) * 20, flat, 1 + 0 * taken, taken), is_timed=False
    )
    rates = np.exp(fitted.weights @ flat).sum(axis=0).reshape(2000, 20)
    assert np.abs(rates / rates.sum(axis=1, keepdims=True) - chances).sum(axis=1).mean() < 0.1
    assert np.median(rates.sum(axis=1)) == pytest.approx(1, abs=0.1)


def test_a_sample_stands_for_all_the_unseen_items():
    rng = np.random.default_rng(0)
    mask = rng.random((200, 600)) < 0.3 / np.sqrt(np.arange(1, 601))
    taken = ~mask & (rng.random(mask.shape) < 0.005)
    candidates = Candidates(
        Evidence.fit(as_cells(mask), None), None, np.arange(600), np.full(6, 1 / 6)
    )
    sets = choice_sets(candidates, np.ones(600), as_cells(mask), as_cells(taken), rng)
    assert sets.totals(sets.taken).tolist() == taken.sum(axis=1).tolist()
    assert len(sets.weights) < mask.size / 4
    assert sets.weights.sum() == pytest.approx((~mask).sum(), rel=0.03)


def test_a_log_past_the_bounds_is_sampled_and_still_finds_its_groups(monkeypatch):
    rng = np.random.default_rng(0)
    alike = np.arange(900)[:, None] % 3 == np.arange(90) % 3
    mask = rng.random(alike.shape) < np.where(alike, 0.3, 0.01)
    monkeypatch.setattr(fitting, "MAX_CELLS", 4000)
    monkeypatch.setattr(fitting, "MAX_CANDIDATES", 40)
    model = fitting.fit_choices(as_cells(mask))
    assert model.evidence.popularity.counts.tolist() == mask.sum(axis=0).tolist()
    assert model.evidence.exposure.counts.sum() < 5000
    rates = Scorer(model, None, np.arange(90)).rates(as_cells(mask)) * ~mask
    assert alike[np.arange(900), rates.argmax(axis=1)].mean() > 0.97
    assert rates.sum() == pytest.approx(0.1 * mask.sum(), rel=0.35)  # as many as were held out
