from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import recco
from evaluation.segment_logs import NO_TASTE, Cells, as_ratings, two_tastes
from recco import Ratings, ReccoError, ReccoWarning
from recco.evaluation.cluster_metrics import ari
from recco.segmentation.holdout import is_held_out


def agreement(table, groups):
    placed = table.dropna(subset="cluster")
    return ari(groups[placed.iloc[:, 0]].to_numpy(), placed["cluster"].to_numpy(int))


def full_log(values):
    users, items = np.indices(values.shape).reshape(2, -1)
    return Ratings.from_arrays(users, items, values.ravel())


@pytest.fixture
def chequered():
    users, items = np.indices((12, 20)).reshape(2, -1)
    return pd.DataFrame({"user": users, "item": items, "rating": 1 + 4 * ((users + items) % 2)})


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
    placed = found.items.dropna(subset="cluster").merge(planted.titles)
    for number, profile in enumerate(found.item_profiles, 1):
        members = placed[placed["cluster"] == number]
        assert {title.split("#")[-1] for title in profile.typical} <= set(members["item"])
        for trait in profile.traits:
            assert trait.share == np.mean([trait.value in tags for tags in members["tags"]])
        assert profile.traits[0].share > 2 * profile.traits[0].share_elsewhere


def test_a_tag_names_a_cluster_only_if_it_is_common_there(planted, found):
    """Cluster 1 is all Western; 2 and 3 share Drama; a fifth of 4, and nothing else, is Horror."""
    tags = [
        ("Western", "Drama", "Drama", "Horror" * (n % 5 == 0))[of]
        for n, of in enumerate(found.labels.items)
    ]
    titles = found.items.assign(title="Film, The (1999)", tags=tags)
    result = recco.segment(planted.ratings, titles=titles, min_ratings=25)

    names = result.item_clusters["name"].tolist()
    assert names == ["Western", "Drama like The Film", "Drama", "Items like The Film"]
    assert [trait.value for trait in result.item_profiles[3].traits] == ["Horror"]
    assert result.user_clusters["name"].is_unique


def test_a_tag_that_no_listed_title_has_does_not_name_a_cluster(planted, found):
    """Most items of cluster 1 are Westerns, but none of the six on its card."""
    listed = {title.split("#")[-1] for title in found.item_profiles[0].typical}
    items, inside, counts = found.items, found.labels.items == 0, found.catalogue.counts
    tagged = inside & ~items["item"].isin(listed) & (items.index % 4 > 0)
    titles = items.assign(title="Film " + items["item"], tags=np.where(tagged, "Western", ""))
    first = recco.segment(planted.ratings, titles=titles, min_ratings=25).item_profiles[0]

    assert counts[tagged].sum() > 0.4 * counts[inside].sum()
    assert first.traits[0].value == "Western"
    assert first.name.removeprefix("Items like ") in first.typical


def test_integer_ids_come_back_as_integers(chequered):
    result = recco.segment(chequered)

    for table in (result.users, result.items, result.assign(chequered)):
        assert len(chequered.merge(table)) == len(chequered)


def test_the_smallest_map_is_not_told_to_shrink(chequered):
    assert "to show it. That takes more ratings." in recco.segment(chequered).summary


def test_favourite_titles_are_truly_favoured(planted, found):
    users = found.users.dropna(subset="cluster")
    for number, profile in enumerate(found.user_profiles, 1):
        assert profile.liked_titles
        for titles, sign in ((profile.liked_titles, 1), (profile.disliked_titles, -1)):
            for title in titles:
                truth = planted.expected(users["user"], [title.split("#")[-1]] * len(users))
                assert sign * (truth[users["cluster"] == number].mean() - truth.mean()) > 0


@pytest.mark.filterwarnings("ignore:Only")
def test_logs_without_taste_are_said_to_have_no_structure(planted):
    shuffled = np.random.default_rng(0).permutation(planted.ratings.values)
    logs = [
        *(as_ratings(kind(Cells.draw(0))) for kind in NO_TASTE.values()),
        replace(planted.ratings, values=shuffled, weights=None),
        recco.datasets.simulate(30_000, taste=0).ratings,
    ]
    results = [recco.segment(log, n_user_clusters=5, n_item_clusters=5) for log in logs]

    for result in results:
        assert not result.reliable
        assert result.findings[0] == "No reliable structure found."
        assert len(result.findings) == 2
        assert not any(profile.likes or profile.liked_titles for profile in result.user_profiles)
    # Nine intervals in ten must cover overall, and no one kind of log may hide in that average.
    misses = [result.blocks.dropna().eval("lift_low > 0 or lift_high < 0") for result in results]
    assert pd.concat(misses).mean() <= 0.1
    assert all(each.mean() <= 0.15 for each in misses)


def test_two_independent_tastes_get_a_map_each():
    log = two_tastes(Cells.draw(0))
    result = recco.segment(
        as_ratings(log), titles=log[["item"]].drop_duplicates().assign(title="Film")
    )

    assert result.labels.shape == (2, 2)
    assert "A second taste cuts across" in result.findings[1]
    for side, table in (("user", result.users), ("item", result.items)):
        both = table.dropna().merge(log.drop_duplicates(side))
        assert ari(both["cluster"].astype(int), both[f"{side}_1"]) > 0.8
        assert ari(both["taste_2"].astype(int), both[f"{side}_2"]) > 0.7
    assert len({*result.item_clusters["name"], *result.taste_blocks["item_name"]}) == 4
    assert result.taste_blocks["lift"].abs().tolist() == pytest.approx([0.31] * 4, abs=0.06)


def test_degrees_of_one_taste_are_two_kinds_and_no_further_taste():
    cells = Cells.draw(1)
    taste = cells.by_user(cells.rng.standard_normal) * cells.by_item(cells.rng.standard_normal)
    result = recco.segment(as_ratings(cells.graded(3 + 0.4 * cells.quality + 0.5 * taste, 0.7, 5)))

    assert result.reliable
    assert result.labels.shape[0] == 2
    assert not result.further_tastes


def test_users_with_few_ratings_are_placed_as_surely_as_they_are_said_to_be():
    cells = Cells.draw(2, 2_000, 50)
    leaning = cells.by_user(cells.rng.standard_normal)
    taste = 0.6 * leaning * cells.by_item(lambda n: cells.rng.choice([-1, 1], n))
    log = cells.graded(3 + 0.4 * cells.quality + taste, 0.7, 5).assign(side=1 + (leaning > 0))
    result = recco.segment(as_ratings(log))
    users = result.users[result.ratings.triples.counts < 10]
    placed = users.dropna(subset="cluster").merge(log.drop_duplicates("user"))
    right = (placed["cluster"] == placed["side"]).mean()

    assert result.labels.shape[0] == 2
    assert 0.6 < len(placed) / len(users) < 1
    assert max(right, 1 - right) == pytest.approx(placed["confidence"].mean(), abs=0.05)
    assert f"{len(users) - len(placed)} users" in result.summary


def test_a_rating_stays_on_its_side_as_the_log_grows(small):
    part = np.arange(len(small)) % 3 > 0

    assert (is_held_out(small.subset(part)) == is_held_out(small)[part]).all()
    assert is_held_out(small).mean() == pytest.approx(0.2, abs=0.02)


def test_words_follow_the_size_of_the_evidence(found):
    shaky = replace(found.trust.users, kept_overall=0.58, kept_by_chance=0.52)
    faint = replace(found, trust=replace(found.trust, spread=0.05, users=shaky))

    assert "differ widely" in found.summary
    assert "only a little" in faint.summary
    assert "58% of users keep their cluster (52% would by chance)" in faint.summary
    assert "close to a guess" in faint.summary


def test_a_notebook_gets_the_map_as_plain_markup(found, hostile):
    profiles = [replace(profile, name=hostile[0]) for profile in found.item_profiles]
    shown = replace(found, item_profiles=profiles)._repr_html_()

    assert shown.count("<td style") == len(found.blocks)
    assert f"{found.blocks['lift'].max():+.2f}" in shown
    assert not any(tag in shown for tag in ("<script", "<style", "<svg", "<img"))


def test_held_out_ratings_have_no_say_in_the_clusters(small):
    held = is_held_out(small)  # the simulator's order is that of the triples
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
    placed = result.users.dropna(subset="cluster").merge(result.assign(small), on="user")
    assert (placed["cluster_x"] == placed["cluster_y"]).mean() > 0.8


@pytest.mark.parametrize(
    ("values", "options", "headline"),
    [
        (np.array([[4.0]]), {}, "Too few ratings"),
        (np.arange(8.0).reshape(4, 2), {"n_user_clusters": 5}, "Too few ratings"),
        (np.arange(8.0).reshape(4, 2), {"min_ratings": 1}, "Too few ratings"),
        (np.full((12, 12), 0.9), {}, "No reliable structure"),
        (np.eye(12), {"n_user_clusters": 1}, "No reliable structure"),
        (np.kron(np.eye(2), np.ones((20, 20))) * 4 + 1, {}, "2 kinds of user, 2 kinds of item"),
    ],
)
@pytest.mark.filterwarnings("ignore:Only")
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
    with pytest.warns(ReccoWarning, match="Only") as caught:
        assert recco.segment(ratings, n_user_clusters=20).labels.shape[0] <= 2

    assert "Only 12 users" in str(caught[0].message)


def test_items_without_a_title_go_by_their_ids():
    ratings = full_log(np.eye(3))
    titles = pd.DataFrame({"item": [2, 0, 9], "title": ["Two", None, "Nine"], "tags": "a|b"})
    with pytest.warns(ReccoWarning, match="1 of the 3 items have no title"):
        catalogue = recco.segment(ratings, titles=titles).catalogue

    assert catalogue.titles == ["#0", "#1", "Two"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_user_clusters": 0}, "user clusters must be a whole number from 1 to 30"),
        ({"n_item_clusters": 31}, "item clusters must be a whole number from 1 to 30"),
        ({"method": "kmeans"}, "bregman, deepcc"),
        ({"min_ratings": 0}, "min_ratings"),
        ({"previous": 3}, "previous must be a segmentation"),
        ({"titles": {"1": "One"}}, "columns item and title"),
    ],
)
def test_bad_options_are_refused(small, options, message):
    with pytest.raises(ReccoError, match=message):
        recco.segment(small, **options)


@pytest.mark.parametrize(("view", "column"), [("mean", "held_out_mean"), ("lift", "lift")])
def test_the_figure_shows_the_frames_and_keeps_titles_as_text(found, hostile, view, column):
    profiles = [replace(profile, name=hostile[2][14:]) for profile in found.item_profiles]
    axes = Figure().subplots()
    FigureCanvasAgg(replace(found, item_profiles=profiles).plot(view, axes)).draw()

    written = [float(text.get_text().replace("\N{MINUS SIGN}", "-")) for text in axes.texts[::2]]
    assert written == pytest.approx(
        found.blocks.merge(found.block_details)[column].tolist(), abs=0.005
    )
    assert "$y^$" in axes.get_xticklabels()[0].get_text()
