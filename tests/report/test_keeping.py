"""Saving a segmentation, assigning users to it, and keeping its clusters."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recco
from recco import ReccoError, ReccoWarning
from recco.io.bundles import read_bundle, write_bundle

TASTES = np.random.default_rng(0).choice([-0.7, 0.7], (4, 6))
TASTES[:, :4] = 1.4 * np.eye(4) - 0.35
"""What each of four audiences adds to each of six genres."""


def month(audiences, seed, n_users=100):
    """New people of these audiences, who rate the one catalogue."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(audiences, n_users)
    users, items = np.nonzero(rng.random((len(groups), 120)) < 0.3)
    stars = np.rint(rng.normal(3 + TASTES[groups[users], items % 6], 0.6)).clip(1, 5)
    ids = [f"person-{groups[user]}-{seed}-{user}" for user in users]
    return pd.DataFrame({"user": ids, "item": items, "rating": stars})


def by_audience(users):
    """The cluster that nearly all of each audience are in."""
    found = users.groupby(users["user"].str[7].astype(int))["cluster"]
    assert (found.value_counts(normalize=True).groupby(level=0).max() > 0.9).all()
    return found.agg(lambda clusters: clusters.mode()[0]).to_dict()


@pytest.fixture(scope="module")
def march():
    return recco.segment(month([0, 1, 2], seed=0))


@pytest.fixture
def path(march, tmp_path):
    march.save(tmp_path / "segments.recco")
    return tmp_path / "segments.recco"


def test_a_loaded_segmentation_places_new_people_by_their_taste(march, path):
    april, saved = month([2, 0, 1], seed=1), recco.load_segments(path)
    assigned = saved.assign(april)

    assert by_audience(assigned) == by_audience(march.users)
    pd.testing.assert_frame_equal(assigned, march.assign(april))
    assert saved.user_clusters["name"].equals(march.user_clusters["name"])
    assert saved.items.equals(march.items[["item", "cluster"]].astype({"item": str}))


@pytest.mark.filterwarnings("ignore:Only")
@pytest.mark.parametrize(("n_items", "top"), [(15, 1), (2, 5)], ids=["all equal", "two items"])
def test_the_same_tiny_log_keeps_all_its_clusters(n_items, top):
    users, items = np.indices((40, n_items)).reshape(2, -1)
    values = np.random.default_rng(0).integers(1, top + 1, len(users))
    log = recco.Ratings.from_arrays(users, items, values)
    result = recco.segment(log, min_ratings=1, previous=recco.segment(log, min_ratings=1))

    assert set(result.changes["status"]) == {"kept"}


def test_a_frozen_file_of_format_1_assigns_and_is_kept_as_when_it_was_written():
    """Never rewrite these files. A new format gets a new folder, and a migration."""
    frozen = Path(__file__).parent / "frozen" / "v1"
    saved = recco.load_segments(frozen / "segments.recco")
    assigned = saved.assign(recco.read_ratings(frozen / "ratings.csv"))
    expected = pd.read_csv(frozen / "assigned.csv")

    assert assigned["cluster"].tolist() == expected["cluster"].tolist()
    assert assigned["confidence"].tolist() == pytest.approx(list(expected["confidence"]), abs=0.01)
    result = recco.segment(month([0, 1, 2], seed=7, n_users=60), previous=saved)
    assert by_audience(result.users) == by_audience(assigned)
    assert result.user_clusters["name"].equals(saved.user_clusters["name"])


def test_a_user_is_placed_alike_alone_and_in_company_and_less_surely_on_less(march):
    april = month([0, 1], seed=1, n_users=20)
    together = march.assign(april)
    alone = march.assign(april[april["user"] == together["user"][0]])

    pd.testing.assert_frame_equal(alone, together[:1])
    on_three = march.assign(april.groupby("user").head(3))
    assert on_three["confidence"].mean() < together["confidence"].mean() - 0.1


def test_a_user_who_rated_no_known_item_gets_no_cluster(march):
    log = pd.DataFrame({"user": ["ann", "bo", "bo"], "item": ["new", "1", "new"], "rating": 4})
    with pytest.warns(ReccoWarning, match="1 of the 2 users rated no item"):
        assert march.assign(log)["cluster"].isna().tolist() == [True, False]
    with pytest.warns(ReccoWarning, match="1 of the 1 users rated no item"):
        assert march.assign(log[:1])["confidence"].isna().all()


@pytest.mark.parametrize(
    ("n_users", "convert"),
    [(60, lambda stars: 2 * stars), (60, lambda stars: stars // 4), (1, lambda stars: 2 * stars)],
    ids=["out of ten", "thumbs", "one user"],
)
def test_ratings_on_another_scale_are_refused(march, n_users, convert):
    april = month([0], seed=1, n_users=n_users)
    april["rating"] = convert(april["rating"])
    with pytest.raises(ReccoError, match="made from ratings of 1 to 5"):
        march.assign(april)
    if n_users > 1:
        with pytest.raises(ReccoError, match="made from ratings of 1 to 5"):
            recco.segment(april, previous=march)


@pytest.mark.filterwarnings("ignore:These clusters")
def test_half_stars_and_one_heavy_listener_are_not_another_scale(march):
    april = month([0], seed=1, n_users=20)
    assert march.assign(april.assign(rating=april["rating"] - 0.5))["cluster"].notna().all()

    plays = month([0, 1], seed=0)
    plays["rating"] = np.rint(np.random.default_rng(0).lognormal(plays["rating"] / 2))
    heavy = pd.DataFrame({"user": "ann", "item": [0, 1, 2], "rating": [3, 50_000, 90_000]})
    assert recco.segment(plays).assign(heavy)["cluster"].notna().all()


def test_the_file_holds_no_user_and_no_rare_item(tmp_path):
    log = month([0, 1], seed=0, n_users=53)
    rare = log.drop_duplicates("user").head(4).assign(item="rarity", rating=4.321)
    recco.segment(pd.concat([log, rare])).save(path := tmp_path / "segments.recco")

    with zipfile.ZipFile(path) as archive:
        contents = b"".join(map(archive.read, archive.namelist()))
    assert not any(
        trace in contents for trace in (b"person", b"rarity", np.float64(4.321).tobytes())
    )
    lengths = {n for array in read_bundle(path, "file")[1].values() for n in array.shape}
    assert lengths <= {2, 3, 4, 5, 6, 10, 55, 120, 2001}  # clusters, factors, items and the link


def test_clusters_keep_their_numbers_and_names_when_sizes_reverse(march, path):
    april = pd.concat([month([0, 1, 2], seed=1), month([by_audience(march.users).popitem()[0]], 2)])
    result = recco.segment(april, previous=path, random_state=5)

    assert by_audience(result.users) == by_audience(march.users)
    for table in ("user_clusters", "item_clusters"):
        assert getattr(result, table).iloc[:, :2].equals(getattr(march, table).iloc[:, :2])
    changes = result.changes.query("side == 'users'").set_index("cluster")
    assert (changes["status"] == "kept").all()
    assert changes.loc[by_audience(march.users)[2], "share"] == pytest.approx(0.5, abs=0.03)


def test_new_and_vanished_clusters_are_called_so_and_no_number_is_used_twice(march):
    numbers = by_audience(march.users)
    april = recco.segment(month([0, 1, 3], seed=1), previous=march)
    may = recco.segment(month([0, 1], seed=2), previous=april)
    june = recco.segment(month([0, 1, 2], seed=3), previous=may)

    kept = {0: numbers[0], 1: numbers[1]}
    assert [by_audience(of.users) for of in (april, may, june)] == [
        kept | {3: 4},
        kept,
        kept | {2: 5},
    ]
    status = april.changes.query("side == 'users'").set_index("cluster")["status"]
    assert status.to_dict() == {
        numbers[0]: "kept",
        numbers[1]: "kept",
        numbers[2]: "vanished",
        4: "new",
    }
    assert any(
        line.startswith(f"Users {numbers[2]},") and "vanished" in line for line in april.findings
    )
    assert april.blocks["user_cluster"].unique().tolist() == sorted([*kept.values(), 4])
    assert by_audience(april.assign(month([3], seed=4))) == {3: 4}


def test_another_catalogue_is_refused(march):
    other = month([0, 1], seed=1).assign(item=lambda log: "sku" + log["item"].astype(str))
    with pytest.raises(ReccoError, match="knows next to none of this log's items"):
        recco.segment(other, previous=march)


def test_clusters_that_were_not_borne_out_warn_and_none_cannot_be_saved(march, tmp_path):
    with pytest.warns(ReccoWarning, match="not borne out"):
        replace(march.without_users(), reliable=False).assign(month([0], seed=1, n_users=2))
    with pytest.raises(ReccoError, match="no clusters to keep"):
        recco.segment(month([0], seed=0, n_users=2)).save(tmp_path / "segments.recco")


def test_a_month_without_structure_does_not_replace_good_clusters(path):
    april, before = month([0, 1, 2], seed=1), path.read_bytes()
    april["rating"] = np.random.default_rng(0).permutation(april["rating"])
    result = recco.segment(april, previous=path)
    with pytest.raises(ReccoError, match="is kept as it was"):
        result.save(path)

    assert path.read_bytes() == before
    for _ in range(2):
        result.save(path.with_name("other.recco"))
    assert not recco.load_segments(path.with_name("other.recco")).reliable


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda facts, _: facts.update(format=2), "format 2.*Upgrade recco"),
        (lambda facts, _: facts.pop("kind"), "not a saved segmentation"),
        (lambda facts, _: facts.pop("users"), "incomplete"),
        (lambda facts, _: facts["users"].update(numbers=[1, 1, 2]), "numbers or names"),
        (lambda facts, _: facts["items"].update(next_number=1), "numbers or names"),
        (lambda facts, _: facts["item_ids"].pop(), "has 120 items"),
        (lambda facts, _: facts.update(item_ids=["1"] * 120), "not distinct"),
        (lambda _, arrays: arrays.pop("regions.slopes"), "regions.slopes is missing"),
        (lambda _, arrays: arrays.update(lifts=arrays["lifts"] * np.nan), "not a finite"),
        (lambda _, arrays: arrays.update(item_clusters=np.full(120, 99)), "points outside"),
        (lambda _, arrays: arrays.update({"baseline.noise": np.zeros(120)}), "do not fit"),
        (
            lambda _, arrays: arrays.update({"factors.second_moments": -np.ones((120, 55))}),
            "do not",
        ),
    ],
)
def test_a_damaged_file_is_refused(path, spoil, message):
    facts, arrays = read_bundle(path, "file")
    spoil(facts, arrays)
    write_bundle(path, facts, arrays)

    with pytest.raises(ReccoError, match=message):
        recco.load_segments(path)


def test_a_file_that_is_cut_short_is_refused(path):
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ReccoError, match="cut short"):
        recco.load_segments(path)
