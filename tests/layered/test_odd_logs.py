"""Kinds of log on which the model must keep up with `bias`. The study has more, at more seeds."""

import numpy as np
import pytest

from evaluation import odd_logs
from recco import LayeredPredictor, Ratings, ReccoError, Scale, load
from recco.layered import stacking


@pytest.mark.parametrize("kind", ["prices", "fixed-values", "new-items", "newcomers"])
def test_it_is_not_behind_the_bias_model(kind):
    assert odd_logs.score(kind, "layered", 2)["ratio"] <= odd_logs.MAX_RATIO


def test_a_value_that_the_item_sets_survives_new_ratings_and_a_discrete_scale():
    rng = np.random.default_rng(0)
    prices = rng.integers(1, 500, 40).astype(float)
    pairs = np.argwhere(rng.random((60, 40)) < 0.4)
    model = LayeredPredictor().fit(pairs, prices[pairs[:, 1]])
    updated = model.with_ratings([(0, 0), ("new", 1), (1, "x"), (2, "x")], [*prices[:2], 77, 77])
    asked = [(user, item) for user in (0, "new") for item in (*range(40), "x")]
    np.testing.assert_allclose(updated.predict(asked), [*prices, 77] * 2, atol=3)


def test_prices_fit_when_stacking_holds_out_the_only_rating_of_another_day(monkeypatch):
    monkeypatch.setattr(stacking, "HELD_OUT", 1)  # all but each user's and each item's first
    users, items = np.indices((30, 10)).reshape(2, -1)
    days = np.datetime64("2020-01-01") + (np.arange(300) == 299)
    log = Ratings.from_arrays(users, items, 40.5 * items, times=days)
    model = LayeredPredictor(effort=0.1).fit(log)
    assert model.parameters_.stacking.is_used
    np.testing.assert_allclose(model.predict(log.to_frame()), log.values, atol=3)


def test_a_scale_of_more_than_256_levels_does_not_wrap():
    users, items = np.indices((30, 10)).reshape(2, -1)
    values = 40.0 * items + users % 3

    def fit(n_levels):
        scale = Scale(0, n_levels - 1, tuple(range(n_levels)))
        return LayeredPredictor(effort=0.3).fit(
            Ratings.from_arrays(users, items, values, scale=scale)
        )

    np.testing.assert_allclose(fit(400).predict_frame([(0, 0), (0, 9)]).on_scale, [0, 360], atol=3)
    with pytest.raises(ReccoError, match="1,024 at most"):
        fit(2000)


def test_the_first_file_does_not_show_the_highest_rating(tmp_path):
    rng = np.random.default_rng(0)
    pairs = np.argwhere(rng.random((40, 20)) < 0.5)
    values = np.append(rng.uniform(1, 20, len(pairs) - 1), 27.77)
    LayeredPredictor(effort=0.1).fit(pairs, values).save(tmp_path / "m.recco")
    (tmp_path / "m.recco.private").unlink()
    ordinal = load(tmp_path / "m.recco").parameters_.ordinal
    assert np.abs(np.array([ordinal.lows, ordinal.values, ordinal.highs]) - 27.77).min() > 2
