import numpy as np
import pytest

from recco import Ratings, ReccoError
from recco.ratings.sentinels import likely_sentinel

RNG = np.random.default_rng(0)
STARS = RNG.choice([1.0, 2, 3, 4, 5], 5000, p=[0.05, 0.1, 0.3, 0.35, 0.2])
JOKES = RNG.uniform(-10, 10, 5000)


@pytest.mark.parametrize(
    ("scale", "code", "count"),
    [
        (STARS, 99, 1),
        (STARS, 99, 9000),
        (STARS, 9, 30),
        (STARS, -1, 1),
        (STARS, -1, 1000),
        (STARS, 45, 1),
        (STARS[:100], 99, 1),
        (STARS - 1, -1, 3),
        (STARS, -2, 1),
        (STARS.clip(1, 3), -1, 1),
        (STARS, -999, 50),
        (JOKES, 99, 2000),
        (JOKES, -99, 1),
        (RNG.poisson(2, 5000), 999, 1),
        (RNG.lognormal(np.log(75), 0.7, 6400).round(), 86_400, 1),
        (RNG.lognormal(np.log(75), 0.7, 6400), 86_400, 40),
        (RNG.normal(0, 3, 900), -4321, 1),
    ],
)
def test_codes_are_spotted(scale, code, count):
    assert likely_sentinel(np.append(scale, [code] * count)) == code


@pytest.mark.parametrize(
    "values",
    [
        np.append(STARS, 0),
        np.append(STARS, 0.5),
        np.append(STARS, 6),
        np.append(STARS + 5, 1),
        STARS - 2,
        STARS * 200,
        np.append(STARS % 2, -1),
        np.append(STARS * 19, 99),
        np.array([1, 2, 3, 99.0]),
        JOKES,
        RNG.choice([1.0, 5, 100], 5000),
        RNG.normal(3, 0.8, 5000),
    ],
)
def test_real_values_are_let_through(values):
    assert likely_sentinel(values) is None


@pytest.mark.parametrize("size", [60, 300, 3000, 50_000])
def test_long_tails_are_let_through(size):
    rng = np.random.default_rng(size)
    for _ in range(10):
        for counts in (
            rng.zipf(2.5, size),
            rng.geometric(0.6, size),
            np.ceil(rng.lognormal(1, 2, size)),
        ):
            assert likely_sentinel(counts.astype(float)) is None


def test_either_option_settles_it():
    log = np.arange(5001), np.zeros(5001), np.insert(STARS, 17, 99)
    with pytest.raises(ReccoError, match=r"Row 17: 99 .*--missing 99.*--scale 1\.\.99"):
        Ratings.from_arrays(*log)
    assert Ratings.from_arrays(*log, missing=99).scale.high == 5
    assert Ratings.from_arrays(*log, scale=(1, 99)).scale.high == 99
