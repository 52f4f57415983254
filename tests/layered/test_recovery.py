"""The whole model on data whose truth is known."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm

from recco import LayeredPredictor, Ratings, ReccoError, Scale, use_threads
from recco.compute.triples import Triples
from recco.datasets import simulate
from recco.layered.fitting import fit_posterior
from recco.layered.pilot import with_coclusters_if_they_pay
from recco.layered.settings import ChainSettings


def correlation(found, planted):
    return np.corrcoef(np.ravel(found), np.ravel(planted))[0, 1]


def rmse(found, planted):
    return np.sqrt(np.mean((found - planted) ** 2))


@pytest.fixture(scope="module")
def planted():
    """Stars from offsets, one co-clustering, two factors, and each user's noise and thresholds."""
    rng = np.random.default_rng(0)
    n_users, n_items = 400, 200
    offsets = rng.normal(0, 0.5, n_items)
    factors = rng.normal(0, 0.6, (n_users, 2)) @ rng.normal(0, 0.6, (2, n_items))
    factors += rng.normal(0, 0.5, (3, 3))[rng.integers(3, size=n_users)][:, np.arange(n_items) % 3]
    scores = rng.normal(0, 0.5, (n_users, 1)) + offsets + factors
    noises, log_gaps = np.exp(rng.normal(0, 0.2, (n_users, 1))), rng.normal(0, 0.3, n_users)
    cuts = np.array([-1.9, -1, 0, 1])[None] * np.exp(np.outer(log_gaps, [0, 0, 0, 1]))
    stars = 1 + (
        (scores + noises * rng.standard_normal(scores.shape))[..., None] > cuts[:, None]
    ).sum(2)
    at_least = norm.cdf((scores[..., None] - cuts[:, None]) / noises[..., None])
    seen = rng.random(scores.shape) < 0.5
    model = LayeredPredictor(effort=0.4, random_state=0).fit(np.argwhere(seen), stars[seen])
    return SimpleNamespace(**locals(), unseen=np.argwhere(~seen), means=1 + at_least.sum(axis=2))


def test_planted_parameters_come_back(planted):
    users, items = planted.model.parameters_.users.members, planted.model.parameters_.items.members
    centred = planted.factors - planted.factors.mean(axis=0)
    centred -= centred.mean(axis=1)[:, None]
    # The noise allows about 0.90: that is what a Gibbs sampler reaches when it is told the true
    # rank, offsets, noises and cutpoints. This model, which must learn those too, reaches 0.88.
    assert correlation(users.factors @ items.factors.T, centred) > 0.87
    assert correlation(items.offsets, planted.offsets + planted.factors.mean(axis=0)) > 0.97
    assert correlation(users.log_noises, np.log(planted.noises)) > 0.7
    assert correlation(users.log_gaps[:, -1], planted.log_gaps) > 0.75
    assert planted.model.parameters_.corrections.gain == 0


def test_chances_are_close_to_the_true_ones_and_agree_with_each_other(planted):
    model, pairs = planted.model, planted.unseen
    chances, frame = model.predict_proba(pairs), model.predict_frame(pairs)
    at_least = model.predict_at_least(pairs, [1, 2, 3, 3.5, 5, 5.5])
    assert np.abs(at_least[:, 1:5] - planted.at_least[~planted.seen]).mean() < 0.055
    np.testing.assert_allclose(at_least[:, :5], chances[:, ::-1].cumsum(axis=1)[:, ::-1], atol=1e-9)
    assert (at_least[:, 5] == 0).all()
    np.testing.assert_allclose(chances @ np.arange(1, 6), frame.prediction, atol=1e-4)
    for column, share in (("low", 0.1), ("on_scale", 0.5), ("high", 0.9)):
        np.testing.assert_array_equal(
            frame[column], 1 + (chances.cumsum(axis=1) < share).sum(axis=1)
        )


@pytest.mark.parametrize("axis", [0, 1], ids=["users", "items"])
def test_newcomers_are_predicted_nearly_as_well_as_members(planted, axis):
    pairs, stars = np.argwhere(planted.seen), planted.stars[planted.seen]
    late, asked = pairs[:, axis] < 20, planted.unseen[planted.unseen[:, axis] < 20]
    model = LayeredPredictor(effort=0.2, random_state=0).fit(pairs[~late], stars[~late])
    added = model.with_ratings(pairs[late], stars[late]).predict(asked)
    truth = planted.means[*asked.T]
    assert rmse(added, truth) < 1.2 * rmse(planted.model.predict(asked), truth)


@pytest.mark.filterwarnings("ignore::recco.ReccoWarning")
def test_an_unknown_user_is_expected_to_rate_an_item_as_its_raters_did():
    rng = np.random.default_rng(0)
    users, items = np.indices((300, 40))
    suits = users % 2 == items % 2
    # Half of the items are taken by all, and the others mostly by those whom they suit.
    seen = rng.random(suits.shape) < np.where((items < 20) | suits, 0.7, 0.1)
    stars = np.clip(np.rint(2 + 2 * suits + rng.normal(0, 0.7, suits.shape)), 1, 5)
    model = LayeredPredictor(effort=0.3).fit(np.argwhere(seen), stars[seen])
    means = np.average(stars, axis=0, weights=seen)
    assert rmse(model.predict([("new", item) for item in range(40)]), means) < 0.2


def test_the_thread_count_changes_nothing(planted):
    def predictions(threads):
        with use_threads(threads):
            model = LayeredPredictor(effort=0.05, random_state=0)
            return model.fit(planted.model.history_).predict(planted.unseen)

    np.testing.assert_array_equal(predictions(1), predictions(3))


def test_ratings_of_little_weight_count_for_little(planted):
    pairs, stars = np.argwhere(planted.seen), planted.stars[planted.seen].copy()
    junk = np.arange(len(stars)) % 3 == 0
    stars[junk] = 1

    def error(weights):
        model = LayeredPredictor(effort=0.2, random_state=0).fit(pairs, stars, weights)
        return rmse(model.predict(planted.unseen), planted.means[~planted.seen])

    assert error(np.where(junk, 0.1, 100)) < 0.4 < 0.7 < error(None)


@pytest.mark.parametrize("n_levels", [None, 100])
def test_fine_scales_keep_their_precision_and_cover_80_percent(n_levels):
    rng = np.random.default_rng(1)
    truth = rng.standard_normal((200, 2)) @ rng.standard_normal((2, 120))
    truth = 50 + 45 * np.tanh(truth / 3)
    values = truth + rng.normal(0, 4, truth.shape)
    values = values.round().clip(1, 100) if n_levels else values
    seen = rng.random(truth.shape) < 0.5
    model = LayeredPredictor(effort=0.6, random_state=0).fit(np.argwhere(seen), values[seen])
    frame = model.predict_frame(np.argwhere(~seen))
    assert rmse(frame.prediction, truth[~seen]) < 2
    assert 0.77 < ((frame.low <= values[~seen]) & (values[~seen] <= frame.high)).mean() < 0.88
    if n_levels is None:
        with pytest.raises(ReccoError, match="predict_at_least"):
            model.predict_proba([(0, 0)])


def test_a_value_that_fills_a_continuous_scale_keeps_its_chance(planted):
    scores = planted.scores + np.random.default_rng(1).standard_normal(planted.scores.shape)
    ratings, unseen = scores.clip(min=0), scores[~planted.seen].clip(min=0)
    model = LayeredPredictor(effort=0.1).fit(np.argwhere(planted.seen), ratings[planted.seen])
    chances = model.predict_at_least(planted.unseen, [0, 1e-6]).mean(axis=0)
    assert chances == pytest.approx([1, (unseen > 0).mean()], abs=0.02)
    frame = model.predict_frame(planted.unseen)
    assert ((frame.low <= unseen) & (unseen <= frame.high)).mean() > 0.8


@pytest.mark.parametrize("unit", [1, 1e-170])
def test_one_huge_weight_does_not_drown_the_rest(planted, unit):
    pairs, stars = np.argwhere(planted.seen), planted.stars[planted.seen]
    weights = unit * np.where(np.arange(len(stars)) == 0, 1e6, 1)
    truth = planted.means[~planted.seen]
    plain, weighted = (
        rmse(LayeredPredictor(effort=0.1).fit(pairs, stars, given).predict(planted.unseen), truth)
        for given in (None, weights)
    )
    assert weighted < 1.05 * plain


def test_unused_levels_of_a_fine_scale_do_not_drag_a_small_log():
    users, items = np.indices((4, 3)).reshape(2, -1)
    log = Ratings.from_arrays(users, items, 78 + users + items, scale=(0, 100, 1))
    assert LayeredPredictor().fit(log).predict(log).mean() == pytest.approx(80.5, abs=1.5)


def test_at_least_forgives_rounding_and_refuses_what_is_no_rating():
    users, items = np.indices((4, 3)).reshape(2, -1)
    model = LayeredPredictor(effort=0.1).fit(Ratings.from_arrays(users, items, (users + 1) / 10))
    exact, rounded, above = model.predict_at_least([(2, 0)], [0.3, 3 * 0.1, 9])[0]
    assert (exact, above) == (rounded, 0)
    assert exact == pytest.approx(model.predict_proba([(2, 0)])[0, 2:].sum())
    for bad in (np.nan, "x"):
        with pytest.raises(ReccoError, match="finite number"):
            model.predict_at_least([(2, 0)], [bad])


def test_sequels_are_found_by_the_neighbour_correction():
    """100 series of 3 films. Users take whole series, and like each one in a way of their own."""
    rng = np.random.default_rng(2)
    taken, liking = rng.random((1500, 100)) < 0.1, rng.standard_normal((1500, 100))
    stars = (3 + liking.repeat(3, axis=1) + rng.normal(0, 0.5, (1500, 300))).round().clip(1, 5)
    pairs = np.argwhere(taken.repeat(3, axis=1))
    held = rng.random(len(pairs)) < 0.1
    train, test = pairs[~held & (pairs[:, 0] > 50)], pairs[held]
    model = LayeredPredictor(effort=0.1, random_state=0).fit(train, stars[*train.T])
    late = pairs[~held & (pairs[:, 0] <= 50)]
    model = model.with_ratings(late, stars[*late.T])
    errors = model.predict(test) - stars[*test.T]

    corrections = model.parameters_.corrections
    history = model.history_
    assert not corrections.of_pairs(history.users, history.items).any()
    plain = replace(model.parameters_, corrections=replace(corrections, gain=0.0))
    model = model.with_state(replace(model.state_, parameters=plain))
    plain_errors = model.predict(test) - stars[*test.T]
    for group in (test[:, 0] > 50, test[:, 0] <= 50):
        assert errors[group].std() < 0.95 * plain_errors[group].std()


@pytest.mark.parametrize("has_groups", [True, False])
def test_coclusters_are_kept_only_where_there_are_groups(has_groups, monkeypatch):
    rng = np.random.default_rng(4)
    low_rank = rng.normal(0, 0.55, (600, 10)) @ rng.normal(0, 0.55, (10, 600))
    stars, seen = rng.normal(3 + low_rank).round().clip(1, 5), rng.random(low_rank.shape) < 0.1
    log = simulate(n_users=1200).ratings if has_groups else Ratings.from_matrix(stars, mask=seen)
    chosen = []

    def watched(*arguments):
        chosen.append(with_coclusters_if_they_pay(*arguments))
        return chosen[-1]

    monkeypatch.setattr("recco.layered.sampling.with_coclusters_if_they_pay", watched)
    LayeredPredictor(effort=0.15, random_state=0).fit(log)
    assert (chosen[0].n_coclusterings > 0) == (chosen[0].head_start > 0) == has_groups


def test_coclusters_alone_find_a_checkerboard(monkeypatch):
    monkeypatch.setattr("recco.layered.sampling.with_coclusters_if_they_pay", lambda _, s, __: s)
    rng = np.random.default_rng(3)
    signs = np.outer(np.arange(60) % 2 * 2 - 1, np.arange(40) % 2 * 2 - 1)
    rows, columns = np.nonzero(rng.random(signs.shape) < 0.6)
    likes = signs[rows, columns] + rng.standard_normal(len(rows)) > 0
    cells = Triples.from_coordinates(rows, columns, likes, None, signs.shape)
    settings = replace(ChainSettings.choose(cells, 1), factor_spread=1e-3)
    posterior = fit_posterior(lambda: cells, np.array([0.0, 1]), (None, None), settings, rng)
    assert correlation(posterior.users.factors @ posterior.items.factors.T, signs) > 0.95


@pytest.mark.parametrize(
    ("users", "items", "values"),
    [
        ("aaabbcde", "xyzxyyzx", [4.5, 2, 0, 1, 5, 3.5, 4, 3]),
        ("aabb", "xyxy", [3, 3, 3, 3]),
        ("aabbcc", "xyxyxy", [1, 0, 1, 0, 1, 0]),
        ("abcdef", "xxxyyy", [5, 4, 5, 1, 2, 1]),
        ("a", "x", [2]),
    ],
    ids=["eight ratings", "one level", "two levels", "one rating a user", "one rating"],
)
def test_tiny_and_odd_logs(users, items, values):
    model = LayeredPredictor(random_state=0).fit(list(zip(users, items, strict=True)), values)
    pairs = [("a", item) for item in sorted(set(items))]
    frame = model.predict_frame(pairs)
    assert frame.prediction.between(min(values), max(values)).all()
    assert frame.on_scale.isin(values).all()
    assert frame.on_scale.between(frame.low, frame.high).all()
    np.testing.assert_allclose(model.predict_proba(pairs).sum(axis=1), 1)
    if set(items) == {"x", "y"} and len(set(values)) > 1:
        assert frame.prediction[0] > frame.prediction[1]


def test_a_declared_level_that_nobody_used_is_unlikely_but_possible(planted):
    frame = planted.model.history_.to_frame()
    ratings = Ratings.from_frame(frame, scale=Scale.stepped(0, 5, 0.5))
    model = LayeredPredictor(effort=0.1, random_state=0).fit(ratings)
    unused = model.predict_proba(planted.unseen)[:, [0, 1, 3, 5, 7, 9]]
    assert 0 < unused.sum(axis=1).mean() < 0.005
    assert rmse(model.predict(planted.unseen), planted.means[~planted.seen]) < 0.35
