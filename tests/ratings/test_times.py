from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from recco import Ratings, ReccoError, ReccoWarning
from recco.io.logs import read_pairs
from recco.ratings.frames import time_column
from recco.ratings.queries import query_days
from recco.ratings.strays import without_strays_after
from recco.tables import cells

MOMENT = "2024-03-25T14:05:00"


def log(times, users=None, **rules):
    n = len(times)
    return Ratings.from_arrays(users or range(n), [0] * n, range(n), times=times, **rules)


@pytest.mark.parametrize(
    "time",
    [
        MOMENT,
        MOMENT + "Z",
        "2024-03-25 15:05+01:00",
        "2024/03/25 14:05",
        "25/03/2024 14:05",
        "3/25/24 2:05 PM",
        "25.03.2024, 14:05",
        "25 Mar 2024 14:05",
        "March 25, 2024 14:05",
        "Mon Mar 25 14:05:00 +0000 2024",
        1711375500,
        "1711375500",
        " 1711375500,0",
        1711375500_000,
        202403251405,
        "20240325140500",
        45376 + (14 * 60 + 5) / 1440,
        1711375500 * 10**9,
        pd.Timestamp("2024-03-25 10:05", tz="America/New_York"),
        np.datetime64(MOMENT),
    ],
)
def test_spellings_of_one_moment(time):
    times = log([time, None]).times
    assert times[0] == np.datetime64(MOMENT)
    assert np.isnat(times[1])


def test_one_telling_date_settles_all_the_others(monkeypatch):
    monkeypatch.setattr(cells, "BATCH_ROWS", 1)
    assert str(log(["01/02/2024", "2024-05-05", "13/02/2024"]).times[0]).startswith("2024-02-01")
    assert str(log(["01/02/2024", "2024-05-05", "02/13/2024"]).times[0]).startswith("2024-01-02")


def test_doubtful_dates_are_refused_only_where_their_order_matters():
    crossed = ["01/02/2024", "02/01/2024"]
    assert log(crossed).times is None
    with pytest.raises(ReccoError, match=r"'01/02/2024' \(Row 0\).*--dates"):
        log(crossed).ordered_times()
    with pytest.raises(ReccoError, match=r"which is later is unclear.*--dates"):
        log(crossed, users=["a", "a"])
    assert log(crossed, users=["a", "a"], dates="day-first").values.tolist() == [0]
    assert log(crossed, users=["a", "a"], dates="month-first").values.tolist() == [1]
    assert log(["01/02/2025", "02/01/2024"], users=["a", "a"]).values.tolist() == [0]


@pytest.mark.parametrize(
    "times", [["2024-01-01", "Tuesday"], ["13/01/2024", "01/13/2024"], ["24-03-05"] * 2]
)
def test_unreadable_times_are_refused_only_where_their_order_matters(times):
    assert times[1] in log(times).intake.time_doubt
    with pytest.raises(ReccoError, match="--time-column none"):
        log(times, users=["a", "a"])


def test_a_date_and_a_time_of_day_may_have_a_column_each():
    frame = {"user": [1, 1], "item": [2, 2], "rating": [3, 4], "date": ["25/03/2024"] * 2}
    ratings = Ratings.from_frame(frame | {"time": ["14:05", "9:30"]})
    assert (ratings.values[0], ratings.times[0]) == (3, np.datetime64(MOMENT))


def test_dates_as_bare_numbers_keep_their_order_only_with_the_year_first():
    assert log([20240305, 20240125], users=["a", "a"]).values.tolist() == [0]
    with pytest.raises(ReccoError, match="which is later is unclear"):
        log(["05032024", "25012024"], users=["a", "a"])


def test_numbers_are_dates_or_give_only_an_order():
    for numbers in ([20240325, 20231231], ["45376", "45291"]):
        assert log(numbers).has_dates
        assert log(numbers).times.tolist() == [datetime(2024, 3, 25), datetime(2023, 12, 31)]
    counter = log([7, 45376, 3])
    assert (counter.has_dates, counter.times.argsort().tolist()) == (False, [2, 0, 1])
    assert not Ratings.from_frame(counter.to_frame()).has_dates
    assert np.isnat(log([0, 1711375500]).times).tolist() == [True, False]


def test_dates_in_one_order_either_way_give_only_that_order():
    with pytest.warns(ReccoWarning, match=r"Times give only their order.*--dates"):
        assert log(["01/02/2024", "01/03/2024"]).intake.order_only
    assert log(["01/02/2024", "01/03/2024"], dates="day-first").has_dates


def test_a_querys_times_are_read_as_the_logs(tmp_path):
    def days(times, has_dates):
        (path := tmp_path / "pairs.csv").write_text(f"when,item,user\n{times},x,a\n")
        return query_days(read_pairs(path), has_dates)

    for time in ("2024-03-25", "25.03.2024", 20240325, 45376, 1711324800):
        assert days(time, True).tolist() == log(["2024-03-25"]).days.tolist()
    assert days(45376, False).tolist() == log([45376, 1]).days[:1].tolist()
    assert query_days([("a", "x")], True) is None
    for time, has_dates in (("soon", True), (7, True), ("2024-03-25", False)):
        with pytest.raises(ReccoError, match="uses the pairs' times"):
            days(time, has_dates)


def test_a_query_may_be_dated_in_1970():
    assert query_days({"user": [1], "item": [2], "time": ["1970-01-31"]}, True).tolist() == [30]


def test_a_query_whose_day_and_month_are_in_doubt_is_refused(tmp_path):
    (path := tmp_path / "pairs.csv").write_text("user,item,date\na,x,01/02/2024\n")
    with pytest.raises(ReccoError, match="--dates"):
        query_days(read_pairs(path), True)
    assert query_days(read_pairs(path, dates="day-first"), True).tolist() == [19_754]


YEAR = [str(day) for day in np.datetime64("2024-01-01") + np.arange(0, 360, 6)]


@pytest.mark.parametrize(
    "odd",
    [
        ["2204-03-05"],
        ["2042-03-05", "2004-01-01", "2204-01-01"],
        ["1970-01-31"],
        ["1970-01-01 09:00"],
        ["soon"],
        ["1900-01-01"] * 100,
    ],
)
def test_a_few_odd_times_are_blank_and_their_ratings_stay(odd, monkeypatch):
    monkeypatch.setattr(cells, "BATCH_ROWS", 25)
    with pytest.warns(ReccoWarning, match=rf"Ignored {len(odd)} time.*{odd[0][:10]}.*Row 60"):
        ratings = log(YEAR + odd)
    assert ratings.has_dates
    assert ratings.intake.n_bad_times == len(odd)
    assert ratings.times.tolist() == log(YEAR + [None] * len(odd)).times.tolist()


@pytest.mark.parametrize(
    "times",
    [
        YEAR + [day.replace("2024", "2005") for day in YEAR[:9]],
        [f"{year}-06-01" for year in range(1950, 2025, 9)] + YEAR,
        ["2001-05-05", "2024-01-01", "2024-02-01"],
    ],
    ids=["an earlier pilot", "a long thin tail", "too few to judge"],
)
def test_old_times_that_may_be_real_stay(times):
    assert log(times).times.astype("M8[D]").astype(str).tolist() == times


@pytest.mark.parametrize("odd", ["2204-03-05", "soon"])
def test_an_odd_time_does_not_choose_between_two_ratings(odd):
    with pytest.raises(ReccoError, match=r"Row 0 and Row 60.*which is later is unclear"):
        log([*YEAR, odd], users=[*range(60), 0])


def test_an_update_is_judged_by_the_models_now():
    def kept(years):
        times = np.array(years, "M8[Y]").astype("M8[us]")
        return (~np.isnat(without_strays_after(times, now=19_800))).tolist()  # March 2024

    with pytest.warns(ReccoWarning, match="such as 2204-01-01"):
        assert kept(["2025", "2204"]) == [True, False]
    assert kept(["2040"] * 5 + ["9999"]) == [True] * 5 + [False]


def test_timed_triples_keep_each_time_with_its_rating_in_any_order(monkeypatch):
    monkeypatch.setattr(cells, "BATCH_ROWS", 7)
    users, items = np.nonzero(np.random.default_rng(0).random((9, 12)) < 0.5)
    days = 19_000.0 + 100 * users + items
    for order in (np.arange(len(days)), np.random.default_rng(1).permutation(len(days))):
        columns = users[order], items[order], np.ones(len(days))
        ratings = Ratings.from_arrays(*columns, times=86_400 * days[order])
        assert ratings.timed_triples.times.tolist() == days.tolist()


def test_pairs_for_a_fit_keep_a_date_that_is_in_three_columns():
    pairs = {
        "user": [1, 2],
        "item": [7, 7],
        "year": [2023, 2024],
        "month": [12, 1],
        "day": [31, 13],
    }
    assert log(time_column(pairs)).times.tolist() == [datetime(2023, 12, 31), datetime(2024, 1, 13)]


def test_two_stray_days_do_not_outvote_a_log_of_one_day():
    times = [f"2024-03-25T10:{minute:02}:00" for minute in range(60)] + ["2204-03-25", "2204-03-26"]
    with pytest.warns(ReccoWarning, match="2204"):
        assert np.flatnonzero(np.isnat(log(times).times)).tolist() == [60, 61]
