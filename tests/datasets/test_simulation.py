import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from recco import BiasPredictor, ReccoError, read_ratings
from recco.datasets import simulate
from recco.evaluation.cluster_metrics import nmi


@pytest.fixture(scope="module")
def simulation():
    return simulate(60_000, n_users=600, n_items=900)


def block_means(simulation):
    """Mean rating by planted block, less the means of the rows and columns of that table."""
    log = simulation.ratings.to_frame()
    blocks = simulation.user_groups[log["user"]].values, simulation.item_groups[log["item"]].values
    table = log.groupby(list(blocks))["rating"].mean().unstack().to_numpy()
    return table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()


@pytest.mark.parametrize(
    ("n_ratings", "n_users", "n_items"), [(1, 1, 1), (8, 8, 3), (30, 5, 6), (999, 40, 30)]
)
def test_sizes_are_exact_and_rows_sorted_and_distinct(n_ratings, n_users, n_items):
    log = pd.concat(simulate(n_ratings, n_users=n_users, n_items=n_items).chunks())
    assert (len(log), log["user"].nunique()) == (n_ratings, n_users)
    assert log["item"].between(1, n_items).all()
    assert (np.diff(log["user"] * (n_items + 1) + log["item"]) > 0).all()


def test_the_seed_decides_everything():
    first, again, other = (simulate(2_000, random_state=seed) for seed in (1, 1, 2))
    assert first.ratings.to_frame().equals(again.ratings.to_frame())
    assert first.titles.equals(again.titles)
    assert not np.array_equal(first.ratings.values, other.ratings.values)


def test_looks_like_eachmovie(simulation):
    ratings = simulation.ratings
    assert set(ratings.values) == {0, 1, 2, 3, 4, 5}
    assert set(ratings.weights) == {0.2, 1}
    assert (ratings.values[ratings.weights < 1] == 0).all()
    for counts in (np.bincount(ratings.users), np.bincount(ratings.items)):
        assert counts.max() > 5 * np.median(counts)
    assert simulation.titles["title"].is_unique
    assert "simulated" in repr(simulation)


def test_expected_is_the_weighted_mean_at_every_level(simulation):
    log = simulation.ratings.to_frame()
    expected = simulation.expected(log["user"], log["item"])
    for _, part in (log["rating"] - expected).groupby(np.floor(expected)):
        assert abs(np.average(part, weights=log["weight"][part.index])) < 4 / len(part) ** 0.5


def test_taste_is_planted_and_can_be_switched_off(simulation):
    assert np.corrcoef(block_means(simulation).ravel(), simulation.table.ravel())[0, 1] > 0.98
    assert np.abs(block_means(simulate(60_000, taste=0))).max() < 0.1


def test_audiences_decide_who_rates_what_and_are_independent_of_taste(simulation):
    log = simulation.ratings.to_frame()
    users, items = simulation.user_audiences[log["user"]], simulation.item_audiences[log["item"]]
    assert (users.values == items.values).mean() > 0.4  # by chance, a quarter
    assert nmi(simulation.user_groups, simulation.user_audiences) < 0.03


def test_parquet_in_chunks_holds_the_same_log_and_its_label(tmp_path, monkeypatch):
    monkeypatch.setattr("recco.datasets.simulation.RATINGS_PER_CHUNK", 1_000)
    simulation, path = simulate(4_000), tmp_path / "log.parquet"
    simulation.to_parquet(path)
    assert pq.ParquetFile(path).num_row_groups == 4
    assert b"simulated" in pq.read_schema(path).metadata[b"source"]
    written, drawn = read_ratings(path).to_frame(), simulation.ratings.to_frame()
    pd.testing.assert_frame_equal(written, drawn, check_dtype=False)


@pytest.mark.parametrize(
    "options",
    [{"n_users": 101}, {"n_items": 49}, {"taste": -1}, {"n_user_groups": 0}, {"sounds_awful": 2}],
)
def test_impossible_options_are_named(options):
    with pytest.raises(ReccoError, match=next(iter(options))):
        simulate(100, **options)


@pytest.mark.parametrize("user", ["0", "601", "ann", 1.5])
def test_expected_refuses_strangers(simulation, user):
    with pytest.raises(ReccoError, match="from 1 to 600"):
        simulation.expected([user], ["1"])


def test_a_models_lists_join_with_the_titles():
    simulation = simulate(1_000)
    lists = BiasPredictor().fit(simulation.ratings).recommend(n=1, rank_by="rating")
    assert len(lists.merge(simulation.titles)) == len(lists) > 0
