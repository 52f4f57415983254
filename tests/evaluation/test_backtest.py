from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from recco import MeanPredictor, Ratings, ReccoError, ReccoWarning, evaluate
from recco.ratings.intake import Intake
from recco.tables.times import as_days

pytestmark = pytest.mark.filterwarnings("ignore::recco.errors.ReccoWarning")

DAYS = pd.date_range("2024-01-01", "2024-04-30")
NUMBERS = np.arange(len(DAYS))
LOG = pd.DataFrame({"user": NUMBERS % 11, "item": NUMBERS // 11, "rating": NUMBERS, "time": DAYS})
"""One rating a day, whose value is the number of the day."""


def windows_of(ratings=LOG, **options):
    windows = evaluate("mean", ratings, **options)["windows"][0]
    return [(one["test_from"][5:], one["test_to"][5:]) for one in windows]


@pytest.mark.parametrize(
    "start",
    [
        *("2024-04-01", "2024-04", "2024-04-01T02:00+02:00", "2024-03-31 12:00"),
        *(date(2024, 4, 1), pd.Timestamp("2024-04-01"), np.datetime64("2024-04-01")),
        *("20240401", 20240401),
        *(30 / 121, "0.248"),
    ],
)
def test_the_test_starts_at_a_date_or_a_share(start):
    row = evaluate("mean", LOG, by_time=start).iloc[0]
    assert row[["test_from", "test_to", "n_test"]].tolist() == ["2024-04-01", "2024-04-30", 30]
    assert row["mean_error"] == pytest.approx(45 - 105.5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"by_time": "2024-02-01", "horizon": "10d"}, [("02-01", "02-10")]),
        ({"by_time": "2024-02-01", "horizon": timedelta(days=2)}, [("02-01", "02-02")]),
        ({"by_time": "2024-02-01", "horizon": "48 hours"}, [("02-01", "02-02")]),
        (
            {"by_time": "2024-01-31", "horizon": "1mo", "windows": 3},
            [("01-31", "02-28"), ("02-29", "03-30"), ("03-31", "04-29")],
        ),
        ({"horizon": "1w", "windows": 2}, [("04-17", "04-23"), ("04-24", "04-30")]),
        ({"by_time": "2024-04-01", "windows": 2}, [("04-01", "04-15"), ("04-16", "04-30")]),
    ],
)
def test_windows(options, expected):
    assert windows_of(**options) == expected


def test_each_window_trains_on_its_own_past_and_every_rating_counts_alike():
    row = evaluate("mean", LOG, by_time="2024-04-01", horizon="25d", windows=2).iloc[0]
    errors = np.concatenate([45 - np.arange(91, 116), 57.5 - np.arange(116, 121)])
    assert [window["n_train"] for window in row["windows"]] == [91, 116]
    assert row[["mae", "rmse"]].tolist() == pytest.approx(
        [np.abs(errors).mean(), np.sqrt(np.mean(errors**2))]
    )


def test_test_pairs_are_predicted_at_their_own_times():
    class Calendar(MeanPredictor):
        def _score_at(self, query):
            return query.times - as_days(DAYS.to_numpy()[0])

    ratings = Ratings.from_frame(LOG, scale=(0, 120))
    assert evaluate([Calendar()], ratings, by_time=0.3)["rmse"][0] == pytest.approx(0)


def test_windows_past_the_end_are_left_out_with_a_note():
    with pytest.warns(ReccoWarning, match="2 of the 3 windows hold no test rating"):
        assert windows_of(by_time="2024-04-20", horizon="2w", windows=3) == [("04-20", "04-30")]


def test_random_folds_of_a_timed_log_point_to_a_backtest(recwarn):
    evaluate("mean", LOG.drop(columns="time"), folds=2)
    evaluate("mean", LOG.assign(time=DAYS[0]), folds=2)
    evaluate("mean", LOG, by_time=0.2)
    assert not any("backtest" in str(note.message) for note in recwarn)
    with pytest.warns(ReccoWarning, match="a backtest is the better guide"):
        evaluate("mean", LOG, folds=2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by_time": "01/04/2024"}, "such as 2024-06-01"),
        ({"by_time": "2024"}, "between 0 and 1"),
        ({"by_time": "2024-05-01"}, "nothing to test on. The log runs from 2024-01-01 to"),
        ({"by_time": "2024-01-01"}, "nothing to train on"),
        ({"horizon": "1y"}, "nothing to train on"),
        ({"by_time": 0.2, "horizon": "30"}, "a whole number and a unit"),
        ({"by_time": 0.2, "horizon": "1m"}, "a whole number and a unit"),
        ({"by_time": 0.2, "horizon": "0d"}, "a whole number and a unit"),
        ({"by_time": 0.2, "horizon": timedelta(days=-1)}, "a whole number and a unit"),
        ({"by_time": 0.2, "horizon": "999999y"}, "too long"),
        ({"by_time": "2024-04-01 06:00", "horizon": "1h"}, "no rating to test on"),
        ({"by_time": 0.2, "windows": 0}, "windows must be"),
        ({"windows": 2}, "--by-time or --horizon"),
        ({"horizon": "1w", "folds": 2}, "one way"),
    ],
)
def test_mistakes_are_explained(options, cause):
    with pytest.raises(ReccoError, match=cause):
        evaluate("mean", LOG, **options)


def test_ratings_without_a_time_train_and_are_never_tested():
    log = LOG.assign(time=LOG["time"].mask(NUMBERS >= 111))
    with pytest.warns(ReccoWarning, match="10 of the 121 ratings have no time"):
        row = evaluate("mean", log, by_time="2024-04-01").iloc[0]
    assert row[["test_from", "test_to", "n_test"]].tolist() == ["2024-04-01", "2024-04-20", 20]
    assert row["mean_error"] == pytest.approx(np.r_[0:91, 111:121].mean() - 100.5)


def test_times_that_are_only_an_order_take_a_share_and_name_no_dates():
    ordered = replace(Ratings.from_frame(LOG), intake=Intake(order_only=True))
    row = evaluate("mean", ordered, by_time=30 / 121, windows=2).iloc[0]
    assert (row["n_test"], row["n_splits"], row["test_from"]) == (30, 2, None)
    for options in ({"by_time": "2024-04-01"}, {"horizon": "1w"}):
        with pytest.raises(ReccoError, match="needs real dates"):
            evaluate("mean", ordered, **options)
