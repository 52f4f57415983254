"""A block that few people rated in the fit stays out of the first file, whatever comes later."""

import io

import numpy as np
import pytest

import recco
from recco.bregman.data.matrices import TripleCells
from recco.bregman.disclosure import Hidden

pytestmark = pytest.mark.filterwarnings("ignore::recco.ReccoWarning")

SECRET = 4.318
CROWD = [(f"u{user}", item, 1 + user % 2) for user in range(20) for item in range(4)]
LOG = [*CROWD, *(("loner", item, SECRET) for item in range(4))]


def like_the_loner(users):
    return [(user, item, 4.3) for user in users for item in range(4)]


def saved(model, **options):
    model.save(first := io.BytesIO(), private=(second := io.BytesIO()), **options)
    return io.BytesIO(first.getvalue()), io.BytesIO(second.getvalue())


def through_two_files(model, **options):
    first, second = saved(model, **options)
    return recco.load(first, private=second)


def through_one_file(model):
    model.save(both := io.BytesIO(), private=both)
    return recco.load(io.BytesIO(both.getvalue()))


def shown_means(model):
    """What the first file predicts for each user cluster and item."""
    shown = recco.load(saved(model)[0])
    tables = shown.parameters_
    terms = tables.blocks[:-1, tables.items.labels] + tables.items.effects
    return shown._problem().means(terms)


@pytest.mark.parametrize("divergence", ["squared", "logistic"])
@pytest.mark.parametrize("joiners", [list("abcdef"), [f"u{user}" for user in range(6)]])
@pytest.mark.parametrize("before", [None, through_two_files, through_one_file])
@pytest.mark.parametrize("after", [None, through_two_files])
def test_later_raters_do_not_lift_a_block(divergence, joiners, before, after):
    model = recco.BregmanPredictor(3, 1, divergence, scheme=1, shrinkage=0.01).fit(LOG)
    lone_cluster = dict(zip(model.user_ids_, model.user_labels_, strict=True))["loner"]
    expected = shown_means(model)
    assert model.predict([("loner", 0)]) > 4
    assert expected.min() < 1.2 < 1.8 < expected.max() < 2.2

    model = (before(model) if before else model).with_ratings(like_the_loner(joiners))
    assert np.count_nonzero(model.user_labels_ == lone_cluster) == 7
    np.testing.assert_allclose(shown_means(after(model) if after else model), expected)


def test_one_file_with_later_ratings_has_no_record_and_shows_no_block():
    model = recco.BregmanPredictor(3, 1, scheme=1, shrinkage=0).fit(LOG)
    means = shown_means(through_one_file(model.with_ratings(like_the_loner("abcdef"))))
    np.testing.assert_allclose(means, np.mean([rating for *_, rating in LOG]))


@pytest.mark.parametrize("scheme", [3, 4])
@pytest.mark.parametrize("history", [True, False])
def test_saving_a_loaded_model_hides_the_same_terms(scheme, history):
    rng = np.random.default_rng(0)
    pairs = np.argwhere(rng.random((60, 30)) < np.linspace(0.03, 0.6, 30))
    model = recco.BregmanPredictor(8, 4, scheme=scheme, shrinkage=0.5)
    model.fit(pairs, rng.integers(1, 6, len(pairs)))
    assert 0 < model._hidden.blocks.mean() < 1
    loaded = through_two_files(model, history=history)
    first, again = (recco.load(saved(own)[0]).parameters_ for own in (model, loaded))
    np.testing.assert_allclose(again.blocks, first.blocks)
    np.testing.assert_allclose(again.items.details, first.items.details)


def test_raters_are_counted_as_a_group_by_counts_them():
    rng = np.random.default_rng(1)
    pairs = np.argwhere(rng.random((50, 20)) < 0.15)
    model = recco.BregmanPredictor(6, 4).fit(pairs, rng.integers(1, 6, len(pairs)))
    log, raters = model.history_, np.zeros((6, 4), int)
    for user, group in set(zip(log.users, model.item_labels_[log.items], strict=True)):
        raters[model.user_labels_[user], group] += 1
    for fewest in (1, 5, 8):
        hidden = Hidden.counted(model.parameters_, TripleCells(log.triples), fewest)
        np.testing.assert_array_equal(hidden.blocks, raters < fewest)
