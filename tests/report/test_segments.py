import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import recco
from recco import Ratings, ReccoError, ReccoWarning
from recco.evaluation.cluster_metrics import ari
from recco.segmentation.catalogue import Catalogue, titles_in_order
from recco.segmentation.fit import hold_out
from recco.segmentation.profiles import describe_items


def agreement(table, groups):
    placed = table.dropna()
    return ari(groups[placed.iloc[:, 0]].to_numpy(), placed["cluster"].to_numpy(int))


def full_log(values):
    users, items = np.indices(values.shape).reshape(2, -1)
    return Ratings.from_arrays(users, items, values.ravel())


@pytest.fixture(scope="module")
def small():
    return recco.datasets.simulate(4_000, n_users=100, n_items=80, n_user_groups=2).ratings


def test_finds_the_taste_groups_and_not_who_rates_what(planted, found):
    assert found.labels.shape == (3, 4)
    assert agreement(found.users, planted.user_groups) > 0.8
    assert agreement(found.items, planted.item_groups) > 0.8
    assert agreement(found.users, planted.user_audiences) < 0.05
    assert agreement(found.items, planted.item_audiences) < 0.05


def test_planted_tastes_are_reliable_stable_and_predictive(found):
    errors = found.errors.set_index("model")["rmse"]

    assert found.reliable
    assert found.findings[0] == "3 kinds of user, 4 kinds of item."
    assert errors["clusters"] < 0.97 * errors["bias"]
    assert (found.stability["kept"] > 0.75).all()


def test_those_with_too_few_ratings_have_no_cluster(planted, found):
    log = planted.ratings.to_frame()
    for side, table in (("user", found.users), ("item", found.items)):
        too_few = table[side].map(log[side].value_counts()) < 25
        assert table["cluster"].isna().equals(too_few)
    assert found.users["cluster"].isna().any()


def test_cards_name_the_planted_genres_and_titles_of_their_own(planted, found):
    placed = found.items.dropna().merge(planted.titles)
    for number, profile in enumerate(found.item_profiles, 1):
        members = placed[placed["cluster"] == number]
        assert {title.split("#")[-1] for title in profile.typical} <= set(members["item"])
        for tag in profile.tags:
            assert tag.share == np.mean([tag.name in tags for tags in members["tags"]])
        assert profile.tags[0].share > 2 * profile.tags[0].share_overall


def test_a_tag_names_a_cluster_only_if_it_is_common_there(planted, found):
    """Cluster 1 is all Western; 2 and 3 share Drama; a fifth of 4, and nothing else, is Horror."""
    clusters = found.labels.items
    tags = [
        ("Western", "Drama", "Drama", "Horror" * (n % 5 == 0))[of] for n, of in enumerate(clusters)
    ]
    titles = titles_in_order(found.items.assign(title="Film", tags=tags), found.ratings.item_ids)
    cells = planted.ratings.triples
    profiles = describe_items(Catalogue.of(cells, found.labels, titles), found.labels, cells)

    names = [profile.name for profile in profiles]
    assert names == ["Western", "Drama like Film", "Drama like Film", "like Film"]
    assert [tag.name for tag in profiles[3].tags] == ["Horror"]


def test_the_page_does_not_tell_what_a_lone_user_rated(tmp_path):
    values = np.kron(np.eye(2), np.ones((20, 20)))[:21] * 4 + 1
    result = recco.segment(full_log(values), n_user_clusters=2, n_item_clusters=2)
    result.to_html(tmp_path / "page.html")

    data = re.search(r'json">(.*?)</script>', (tmp_path / "page.html").read_text("utf-8"))[1]
    assert result.user_clusters["size"].tolist() == [20, 1]
    assert {tuple(item[5]) for item in json.loads(data)["items"]} == {(20, 0)}


def test_favourite_titles_are_truly_favoured(planted, found):
    users = found.users.dropna()
    for number, profile in enumerate(found.user_profiles, 1):
        assert profile.liked_titles
        for titles, sign in ((profile.liked_titles, 1), (profile.disliked_titles, -1)):
            for title in titles:
                truth = planted.expected(users["user"], [title.split("#")[-1]] * len(users))
                assert sign * (truth[users["cluster"] == number].mean() - truth.mean()) > 0


@pytest.mark.parametrize("kind", ["shuffled", "levels only"])
def test_a_log_without_taste_is_said_to_have_no_structure(planted, kind):
    if kind == "shuffled":
        shuffled = np.random.default_rng(0).permutation(planted.ratings.values)
        ratings = replace(planted.ratings, values=shuffled, weights=None)
    else:
        ratings = recco.datasets.simulate(30_000, taste=0).ratings
    result = recco.segment(ratings, n_user_clusters=5, n_item_clusters=5)

    assert not result.reliable
    assert result.findings[0] == "No reliable structure found."
    assert len(result.findings) == 2
    assert result.blocks.eval("lift_low > 0 or lift_high < 0").mean() <= 0.15
    assert not any(profile.likes or profile.liked_titles for profile in result.user_profiles)


def test_held_out_ratings_have_no_say_in_the_clusters(small):
    places = small.triples.with_values(np.arange(len(small)))  # the simulator's order is sorted
    held = hold_out(places)[1].values
    flipped = small.values.copy()
    flipped[held] = 5 - flipped[held]
    first, second = (recco.segment(replace(small, values=each)) for each in (small.values, flipped))

    assert first.users.equals(second.users)
    assert first.items.equals(second.items)
    assert first.reliable
    assert not second.reliable


def test_the_order_of_rows_and_the_threads_change_nothing(small):
    with recco.use_threads(1):
        first = recco.segment(small)
    with recco.use_threads(2):
        second = recco.segment(small.to_frame().sample(frac=1, random_state=0))

    pd.testing.assert_frame_equal(first.blocks, second.blocks)


def test_clusters_can_come_from_deepcc(small):
    pytest.importorskip("torch")
    result = recco.segment(small, n_user_clusters=2, n_item_clusters=3, method="deepcc")

    assert result.reliable
    assert "deepcc" in set(result.errors["model"])


@pytest.mark.parametrize(
    ("values", "options", "headline"),
    [
        (np.array([[4.0]]), {}, "Too few ratings"),
        (np.arange(8.0).reshape(4, 2), {"n_user_clusters": 5}, "Too few ratings"),
        (np.arange(8.0).reshape(4, 2), {"min_ratings": 1}, "No reliable structure"),
        (np.full((12, 12), 0.9), {}, "No reliable structure"),
        (np.eye(12), {"n_user_clusters": 1}, "No reliable structure"),
        (np.kron(np.eye(2), np.ones((20, 20))) * 4 + 1, {}, "2 kinds of user, 2 kinds of item"),
    ],
)
def test_odd_logs_give_a_page_and_tables(tmp_path, values, options, headline):
    result = recco.segment(full_log(values), **options)
    result.to_html(tmp_path / "page.html")
    result.to_csv(tmp_path / "tables")

    assert f"<h1>{headline}" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert len(pd.read_csv(tmp_path / "tables" / "users.csv")) == len(values)


def test_the_opening_says_why_there_is_nothing_to_show(found):
    nothing_clear = replace(found, clear=np.zeros_like(found.clear))

    assert "Ask for fewer clusters" in nothing_clear.findings[1]
    assert "Every rating is the same" in recco.segment(full_log(np.ones((12, 12)))).findings[1]


def test_more_clusters_than_users_are_cut_down_with_a_warning():
    ratings = full_log(np.random.default_rng(0).normal(size=(12, 15)))
    with pytest.warns(ReccoWarning, match="Only 12 users"):
        assert recco.segment(ratings, n_user_clusters=20).labels.shape[0] <= 12


def test_items_without_a_title_go_by_their_ids():
    ratings = full_log(np.eye(3))
    titles = pd.DataFrame({"item": [2, 0, 9], "title": ["Two", None, "Nine"], "tags": "a|b"})
    with pytest.warns(ReccoWarning, match="1 of the 3 items have no title"):
        catalogue = recco.segment(ratings, titles=titles).catalogue

    assert catalogue.titles == ["#0", "#1", "Two"]
    assert catalogue.tags == [("a", "b"), (), ("a", "b")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_user_clusters": 0}, "user clusters must be a whole number from 1 to 30"),
        ({"n_item_clusters": 31}, "item clusters must be a whole number from 1 to 30"),
        ({"method": "kmeans"}, "bregman, deepcc"),
        ({"min_ratings": 0}, "min_ratings"),
        ({"titles": {"1": "One"}}, "columns item and title"),
    ],
)
def test_bad_options_are_refused(small, options, message):
    with pytest.raises(ReccoError, match=message):
        recco.segment(small, **options)


@pytest.mark.parametrize("view", ["mean", "lift"])
def test_the_figure_shows_the_frames_and_keeps_titles_as_text(found, hostile, view):
    profiles = [replace(profile, name=hostile[2][14:]) for profile in found.item_profiles]
    axes = Figure().subplots()
    FigureCanvasAgg(replace(found, item_profiles=profiles).plot(view, axes)).draw()

    written = [float(text.get_text().replace("\N{MINUS SIGN}", "-")) for text in axes.texts[::2]]
    assert written == pytest.approx(found.blocks[view].tolist(), abs=0.005)
    assert "$y^$" in axes.get_xticklabels()[0].get_text()
