"""Attempts to recover people's ratings from a page, and from the tables other than users.csv."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space

import recco
from recco.compute.triples import Triples
from recco.segmentation import disclosure
from recco.segmentation.holdout import is_held_out
from recco.segmentation.labels import UNPLACED, Labels
from recco.segmentation.mosaic import bin_matrix

pytestmark = pytest.mark.filterwarnings("ignore:Only")


def page_of(result, tmp_path):
    result.to_html(tmp_path / "page.html")
    source = (tmp_path / "page.html").read_text(encoding="utf-8")
    return source, json.loads(re.search(r'json">(.*?)</script>', source)[1])


def labelled(result):
    log = result.ratings.to_frame().assign(held=is_held_out(result.ratings))
    users, items = result.labels.users, result.labels.items
    return log.assign(row=users[result.ratings.users], column=items[result.ratings.items])


def published_sums(log, data):
    """For each mean on the page, the ratings that it must be a mean of, as a row of 0 and 1."""
    sums = []
    for item, _, _, count, mean, counts, means in data["items"]:
        everyone = (log["item"] == item).to_numpy()
        own = everyone if count == everyone.sum() else everyone & (log["row"] != UNPLACED)
        figures = [(own, count, mean)]
        figures += [
            (own & (log["row"] == row), *of)
            for row, of in enumerate(zip(counts, means, strict=True))
        ]
        for ratings, n_ratings, text in figures:
            if n_ratings:
                assert ratings.sum() == n_ratings
                assert log["rating"][ratings].mean() == pytest.approx(float(text), abs=0.0051)
                sums.append(ratings)
            else:
                assert text == "\N{EN DASH}"
    for row, blocks in enumerate(data["blocks"]):
        for column, block in enumerate(blocks):
            ratings = log.eval(f"held and row == {row} and column == {column}")
            if block["count"]:
                assert log["rating"][ratings].mean() == pytest.approx(
                    float(block["mean"]), abs=0.0051
                )
                sums.append(ratings)
    return np.array(sums, float)


@pytest.fixture(scope="module", params=[(0, 12, None), (1, 3, None), (2, 4, 25)])
def sparse_result(request):
    """Sixty users, with many rare items, small cells and thin blocks."""
    seed, n_clusters, min_ratings = request.param
    log = recco.datasets.simulate(1_800, n_users=60, n_items=220, random_state=seed).ratings
    return recco.segment(
        log, n_user_clusters=n_clusters, n_item_clusters=n_clusters, min_ratings=min_ratings
    )


def test_no_sum_or_difference_of_the_pages_means_isolates_a_small_group(sparse_result, tmp_path):
    log = labelled(sparse_result)
    sums = published_sums(log, page_of(sparse_result, tmp_path)[1])
    # A group's total can be worked out exactly if its row of 0 and 1 is a combination of these.
    unknowable = null_space(sums)

    def can_be_worked_out(ratings):
        return np.allclose(unknowable[ratings].sum(axis=0), 0, atol=1e-7)

    assert can_be_worked_out(np.flatnonzero(sums[0]))
    assert not any(can_be_worked_out([rating]) for rating in range(len(log)))
    groups = [
        *(
            of.index
            for keys in (["item", "row"], ["row", "column", "held"], "item")
            for _, of in log.groupby(keys)
        )
    ]
    for item in sums[:, :].astype(bool):
        inside = sums[(sums <= item).all(axis=1) & (sums != item).any(axis=1)]
        groups.append(np.flatnonzero(item & ~inside.any(axis=0)))
    small = [group for group in groups if 0 < log["user"].iloc[group].nunique() < 5]
    assert len(small) > 100
    assert not any(map(can_be_worked_out, small))


def test_no_cluster_block_or_item_of_a_few_people_is_described(sparse_result, tmp_path):
    log, (_, data) = labelled(sparse_result), page_of(sparse_result, tmp_path)
    raters = log["item"].value_counts()
    people = log.query("row >= 0 and column >= 0").groupby(["row", "column"])["user"].nunique()
    blocks = sparse_result.blocks.merge(sparse_result.block_details)
    blocks = blocks.set_index([blocks.pop("user_cluster") - 1, blocks.pop("item_cluster") - 1])

    assert (sparse_result.user_clusters["size"] >= 5).all()
    assert (raters < 5).any()
    assert min(raters[item[0]] for item in data["items"]) >= 5
    assert min(raters[sparse_result.items.dropna(subset="cluster")["item"]]) >= 5
    hidden = blocks.loc[people[people < 5].index]
    assert hidden.drop(columns="held_out_count").isna().all(axis=None)
    assert (hidden["held_out_count"] == 0).all()


def test_a_lone_users_ratings_leave_no_trace_on_the_page(tmp_path):
    """One user has too few ratings for a cluster, and is alone in rating an item."""
    log = recco.datasets.simulate(3_000, n_users=50, n_items=70, n_user_groups=2).ratings.to_frame()
    lone = pd.DataFrame({"user": "loner", "item": ["1", "2", "rarity"], "rating": [0, 5, 9.87]})
    log = pd.concat([log[lone.columns], lone])
    source, _ = page_of(recco.segment(log, min_ratings=5), tmp_path)

    assert "3,000 ratings from 0 to 5, by 50 users, of 70 items." in source
    assert not any(trace in source for trace in ("rarity", "9.87", "loner", "3,003", "51 users"))


def test_a_log_of_four_users_gets_no_figure(tmp_path):
    log = pd.DataFrame({"user": list("abcd"), "item": "heat", "rating": [7.25, 8, 9, 10]})
    source, data = page_of(recco.segment(log), tmp_path)

    assert data["items"] == []
    assert not re.search(
        r"heat\b(?<!\.heat)|7\.25|4 users|4 ratings",
        source.split("</style>")[1].split("<script")[0],
    )


def test_a_hidden_cell_takes_another_with_it_unless_enough_are_hidden():
    counts = np.array([[9, 6, 2], [9, 3, 2], [9, 6, 0], [9, 6, 0], [4, 1, 0]])
    shown = disclosure.publishable_cells(counts, counts.sum(axis=1) + np.array([0, 0, 0, 1, 0]))

    assert shown.astype(int).tolist() == [[1, 0, 0], [1, 0, 0], [1, 1, 0], [1, 0, 0], [0, 0, 0]]


def test_head_counts_are_rounded_and_none_under_five_shows():
    assert disclosure.rounded(np.arange(14)).tolist() == [0] * 5 + [5] * 3 + [10] * 5 + [15]


def test_a_tile_of_a_few_people_is_drawn_with_its_whole_block():
    """The first user rates as much as many others, and so gets a strip of tiles to themselves."""
    mask = np.random.default_rng(0).random((300, 900)) < 0.01
    mask[0] = True
    rows, columns = np.nonzero(mask)
    cells = Triples.from_coordinates(rows, columns, (rows == 0) * 1.0, None, mask.shape)
    labels = Labels(np.arange(300) // 150, np.zeros(900, int))
    mosaic = bin_matrix(cells, cells.values, labels, (-np.arange(300.0), np.zeros(900)))

    assert mosaic.user_bins[0] > 1
    assert mosaic.ratings[: mosaic.user_bins[0]] == pytest.approx(900 / mask[:150].sum())
