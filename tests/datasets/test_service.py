import numpy as np
import pandas as pd
import pytest

from recco import ReccoError
from recco.datasets import simulate_service


@pytest.fixture(scope="module")
def service():
    return simulate_service(500, 200)


@pytest.fixture(scope="module")
def log(service):
    log = service.ratings.to_frame().merge(service.catalogue)
    hidden = service.liking.stack().loc[list(zip(log["user"], log["item"], strict=True))]
    return log.assign(hidden=hidden.to_numpy(), age=(log["time"] - log["released"]).dt.days)


def test_the_seed_decides_everything():
    first, again, other = (simulate_service(20, 30, random_state=seed) for seed in (1, 1, 2))
    assert first.ratings.to_frame().equals(again.ratings.to_frame())
    assert first.catalogue.equals(again.catalogue)
    assert not first.liking.equals(other.liking)


def test_no_pair_repeats_and_no_film_is_rated_before_its_release(service, log):
    assert service.ratings.intake.n_duplicates == 0
    assert log["age"].min() == 0
    assert service.upcoming["released"].min() > log["time"].max()


def test_the_last_month_has_newcomers_on_both_sides(log):
    december = log["time"] >= pd.Timestamp("2024-12-01")
    for side in ("user", "item"):
        assert 0.03 < (~log[side][december].isin(log[side][~december])).mean() < 0.3


def test_a_film_is_taken_most_just_after_its_release(log):
    ages = log["age"][log["released"].between("2024-01-01", "2024-08-01")]
    assert ages.between(0, 19).sum() > 2 * ages.between(100, 119).sum()


def test_stars_follow_the_hidden_score_and_a_sitting_shares_a_mood(log):
    middling = log[log["hidden"].between(2.5, 3.5)]  # where the ends of the scale do not bite
    residuals = middling["rating"] - middling["hidden"]
    assert abs(residuals.mean()) < 0.05
    sittings = residuals.groupby([middling["user"], middling["time"]])
    assert residuals.corr(sittings.shift()) > 0.08


def test_user_groups_differ_along_more_than_one_taste(service):
    blocks = (
        service.liking.groupby(service.user_groups).mean().T.groupby(service.item_groups).mean()
    )
    centred = blocks.sub(blocks.mean()).pipe(lambda table: table.sub(table.mean(axis=1), axis=0))
    strengths = np.linalg.svd(centred, compute_uv=False)
    assert strengths[2] > 0.4 * strengths[0]


@pytest.mark.parametrize("options", [{"n_users": 0}, {"n_users": 10**6}, {"n_items": 29}])
def test_impossible_sizes_are_named(options):
    with pytest.raises(ReccoError, match=next(iter(options))):
        simulate_service(**options)
