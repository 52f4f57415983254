"""The whole model on logs whose time effects are planted."""

import numpy as np
import pandas as pd
import pytest

from recco import LayeredPredictor, load

pytestmark = pytest.mark.filterwarnings("ignore::recco.ReccoWarning")

START = pd.Timestamp("2024-01-01")


def on_days(frame, days):
    return frame.assign(time=START + pd.to_timedelta(days, "D"))


def rmse(model, frame):
    return np.sqrt(np.mean((model.predict(frame) - frame.rating) ** 2))


@pytest.fixture(scope="module")
def log():
    """Over 200 days the site loses a point, item 0 loses four more, and each visit has a mood."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((300, 60)) < 0.4)
    visits = rng.integers(4, size=len(users))
    days = rng.integers(200, size=(300, 4))[users, visits]
    scores = rng.normal(0, 0.5, 60)[items] + rng.normal(0, 0.8, (300, 4))[users, visits]
    scores -= (days / 200 - 0.5) * (1 + 4 * (items == 0))
    ratings = np.rint(rng.normal(6 + scores, 0.7)).clip(1, 10)
    return on_days(pd.DataFrame({"user": users, "item": items, "rating": ratings}), days)


@pytest.fixture(scope="module")
def split(log):
    held = np.arange(len(log)) % 7 == 0
    return log[~held], log[held]


@pytest.fixture(scope="module")
def model(split):
    return LayeredPredictor(effort=0.4).fit(split[0])


def test_a_visit_has_its_mood(model, split):
    timeless = LayeredPredictor(effort=0.4).fit(split[0].drop(columns="time"))
    assert rmse(model, split[1]) < 0.9 < 1.0 < rmse(timeless, split[1])


def test_the_site_and_an_item_drift(model):
    pairs = pd.DataFrame({"user": "new", "item": np.arange(60)})
    fall = model.predict(on_days(pairs, 20)) - model.predict(on_days(pairs, 180))
    assert np.median(fall) == pytest.approx(0.8, abs=0.35)
    assert fall.argmax() == 0
    assert fall[0] > np.median(fall) + 1


def test_a_pair_without_a_time_is_predicted_at_the_end(model, split):
    pairs = split[1][["user", "item"]]
    at_the_end = model.predict(pairs.assign(time=split[0].time.max()))
    np.testing.assert_array_equal(model.predict(pairs), at_the_end)


def test_intervals_widen_with_the_horizon(model, split):
    latest = split[0].loc[split[0].time == split[0].time.max(), ["user", "item"]]

    def variance(day):
        chances, levels = model.predict_proba(on_days(latest, day)), np.array(model.scale_.levels)
        return np.mean(chances @ levels**2 - (chances @ levels) ** 2)

    assert variance(199) < variance(210) < variance(2000)


def test_new_ratings_set_a_mood_that_fades(model):
    grumpy = on_days(pd.DataFrame({"user": 5, "item": np.arange(40, 50), "rating": 2}), 230)
    updated, pair = model.with_ratings(grumpy), pd.DataFrame({"user": [5], "item": [7]})
    drops = [
        (model.predict(p) - updated.predict(p))[0] for p in (on_days(pair, d) for d in (230, 260))
    ]
    assert drops[0] > 2
    assert drops[1] < drops[0] / 2
    assert updated.predict(pair) == updated.predict(on_days(pair, 230))


def test_newcomers_are_like_recent_arrivals_and_not_like_those_who_stayed_obscure():
    """Users arrive steadily, and rate for 60 days. Those who like little leave at once."""
    rng = np.random.default_rng(1)
    arrivals, offsets = rng.uniform(0, 400, 1500), rng.normal(0, 1, 1500)
    users, items = np.nonzero(rng.random((1500, 80)) < np.where(offsets > 0, 0.2, 0.02)[:, None])
    days = arrivals[users] + rng.uniform(0, 60, len(users))
    ratings = np.rint(rng.normal(5 + offsets[users] + arrivals[users] / 400, 1)).clip(1, 10)
    log = on_days(pd.DataFrame({"user": users, "item": items, "rating": ratings}), days)
    past, future = log[days < 360], log[(days >= 360) & (days < 400)]
    future = future[~future.user.isin(past.user)]
    predictions = LayeredPredictor(effort=0.2).fit(past).predict(future)
    assert predictions.mean() == pytest.approx(future.rating.mean(), abs=0.25)


@pytest.mark.parametrize("spoil", ["stray", "blank"])
def test_a_few_bad_times_do_no_harm(model, split, spoil):
    train = split[0].copy()
    train.loc[train.index[:5], "time"] = pd.Timestamp("1970-01-02") if spoil == "stray" else pd.NaT
    assert rmse(LayeredPredictor(effort=0.4).fit(train), split[1]) < 1.02 * rmse(model, split[1])


def test_an_update_leaves_undated_ratings_as_old_as_the_fit_took_them(split):
    train = split[0].assign(time=split[0].time.where(split[0].time > split[0].time.median()))
    model = LayeredPredictor(effort=0.4).fit(train)
    again = model.with_ratings(train.dropna().groupby("user").tail(1))
    pairs = split[1][["user", "item"]]
    assert again.predict(pairs).mean() == pytest.approx(model.predict(pairs).mean(), abs=0.03)


def test_a_new_rating_without_a_time_is_given_now(model, split):
    later = model.with_ratings(on_days(split[1].head(1), 400))
    new = pd.DataFrame({"user": "new", "item": np.arange(10), "rating": 9})
    undated, dated = (
        later.with_ratings(f).predict([("new", 20)]) for f in (new, on_days(new, 400))
    )
    assert undated == dated


def test_a_mistyped_year_does_not_move_now(model, split):
    stray = split[1].head(1).assign(time=pd.Timestamp("2204-01-01"))
    assert model.with_ratings(stray).now_ == model.now_
    assert LayeredPredictor(effort=0.01).fit(pd.concat([split[0], stray])).now_ == model.now_


def test_the_first_file_keeps_the_now_of_an_order(split, tmp_path):
    model = LayeredPredictor(effort=0.01).fit(split[0].assign(time=np.arange(len(split[0]))))
    model.save(tmp_path / "m.recco")
    (tmp_path / "m.recco.private").unlink()
    assert load(tmp_path / "m.recco").now_ == model.now_ == model.with_ratings(split[1]).now_


def test_a_mistyped_year_does_not_hide_a_later_rush_from_the_lists(split):
    stray = split[1].head(1).assign(time=pd.Timestamp("2204-01-01"))
    rush = on_days(pd.DataFrame({"user": np.arange(500, 600), "item": 9, "rating": 6}), 201)

    def score(log):
        model = LayeredPredictor(effort=0.01).fit(log).with_ratings(rush)
        return model.recommend("new", allow=[9]).score[0]

    assert score(pd.concat([split[0], stray])) == pytest.approx(score(split[0]), rel=0.15)
