"""What is particular to the blend. The shared suite covers the rest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import recco
from recco.compute.query import Query
from recco.compute.triples import Triples
from recco.predictors.blend import BlendPredictor, best_share
from recco.predictors.probabilistic import with_means


def held(values, weights=None):
    cells = np.arange(len(values))
    return Triples.from_coordinates(cells, cells, values, weights, (len(cells), len(cells)))


def test_the_share_follows_the_precisions_of_independent_errors():
    truth, first, second = np.random.default_rng(0).normal(size=(3, 50_000))
    share = best_share(truth + first, truth + 2 * second, held(truth))
    assert share == pytest.approx(1 / (1 + 4), abs=0.01)


def test_the_share_heeds_weights_and_stays_within_bounds():
    zeros, ones = np.zeros(1000), np.ones(1000)
    values = np.arange(1000) % 2
    assert best_share(zeros, ones, held(values, 1 + 2 * values)) == pytest.approx(0.75, abs=0.01)
    assert best_share(zeros, ones, held(-ones)) == 0
    assert best_share(zeros, ones, held(2 * ones)) == 1
    assert best_share(ones, ones, held(ones)) == 0


def test_one_lucky_rating_earns_little():
    assert 0 < best_share(np.zeros(1), np.ones(1), held(np.ones(1))) < 0.1


def test_it_mixes_the_two_models_as_they_are_alone(log, held_out):
    pytest.importorskip("torch")
    blend = BlendPredictor(effort=0.05, max_steps=60, random_state=1).fit(log)
    layered = recco.LayeredPredictor(effort=0.05, random_state=1).fit(log).predict(held_out)
    deepcc = recco.DeepCCPredictor(max_steps=60, random_state=1).fit(log).predict(held_out)
    share = blend.deepcc_share_
    assert share > 0.1  # a chain of four sweeps is easy to help
    assert_allclose(blend.predict(held_out), (1 - share) * layered + share * deepcc)


def test_a_moved_distribution_has_the_mean_asked_for(fitted):
    odds = fitted("layered").distribution_at(Query(*np.divmod(np.arange(600, dtype=np.int32), 30)))
    means = odds.mean() + 0.2 * np.sign(3 - odds.mean())
    assert_allclose(with_means(odds, means).mean(), means, atol=0.005)
    assert np.isfinite(with_means(odds, np.full(600, 5.0)).scores).all()
