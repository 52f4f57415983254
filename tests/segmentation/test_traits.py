import numpy as np
import pandas as pd
import pytest

import recco
from recco.compute.triples import Triples
from recco.ratings import Ids
from recco.segmentation.columns import column_of_lists, columns_of
from recco.segmentation.labels import UNPLACED, Labels
from recco.segmentation.names import Numbering, user_names
from recco.segmentation.timeline import Timeline
from recco.segmentation.traits import find_traits


def test_a_cluster_gets_the_attributes_that_were_planted_in_it():
    rng = np.random.default_rng(0)
    clusters = np.arange(1_200) % 3
    table = pd.DataFrame(
        {
            "user": np.arange(1_200),
            "age": rng.normal(np.where(clusters == 0, 25, 45), 6).round(),
            "region": np.where(rng.random(1_200) < 0.1 + 0.7 * (clusters == 1), "North", "South"),
            "joined": pd.to_datetime(
                rng.uniform(0, 2_000, 1_200) + 3_000 * (clusters == 2) + 15_000, unit="D"
            ),
            "colour": rng.choice(["red", "green", "blue"], 1_200),
        }
    )
    attributes = recco.read_attributes(table, "user")
    columns = columns_of(attributes, Ids(table["user"].astype(str)))
    traits = find_traits(columns, clusters, of_people=True)

    assert [own[0].column for own in traits] == ["age", "region", "joined"]
    assert not any(trait.column == "colour" for own in traits for trait in own)
    north = traits[1][0]
    assert north.text == "region North"
    assert north.low < 0.8 < north.high
    assert north.share * 400 % 5 == pytest.approx(0)
    assert north.share_elsewhere == pytest.approx(
        (table["region"][clusters != 1] == "North").mean(), abs=2.5 / 800
    )
    names = user_names(
        [["Drama"], ["Drama"], []], [["War"], ["Jazz"], []], traits, Numbering.fresh(3)
    )
    assert names[1] == "Fans of Drama, not Jazz, mostly region North"


def test_attributes_with_no_bearing_are_seldom_listed():
    rng = np.random.default_rng(1)
    column = column_of_lists(
        "job", rng.integers(20, size=(600, 1)).astype(str).tolist(), "category"
    )
    alarms = [any(find_traits([column], rng.integers(5, size=600), False)) for _ in range(100)]

    assert sum(alarms) <= 5


def test_four_people_are_no_trait():
    column = column_of_lists("job", [["spy"]] * 4 + [["clerk"]] * 996, "category")
    clusters = (np.arange(1_000) >= 6).astype(int)

    assert [trait.value for trait in find_traits([column], clusters, False)[0]] == ["spy"]
    assert find_traits([column], clusters, of_people=True)[0] == []


def test_names_differ_and_inherited_ones_stay():
    numbering = Numbering([1, 2, 4, 5], {2: "Old hands", 3: "Fans of Jazz"}, 6)
    names = user_names([[], ["War"], ["Jazz"], []], [[]] * 4, [[]] * 4, numbering)

    assert names == [
        "No clear favourite",
        "Old hands",
        "Fans of Jazz (4)",
        "No clear favourite (5)",
    ]


@pytest.mark.parametrize(
    ("days", "has_dates", "periods"),
    [
        ([0, 1], True, ["2024-01-01", "2024-01-02"]),
        ([2, 30], True, ["Week of 2024-01-01", "Week of 2024-01-29"]),
        ([2, 200], True, ["2024-01", "2024-07"]),
        ([2, 700], True, ["2024 Q1", "2025 Q4"]),
        ([2, 2_000], True, ["2024", "2029"]),
        ([2, 700], False, ["Part 1 of 5", "Part 3 of 5"]),
    ],
)
def test_the_timeline_counts_each_active_user_once_a_period(days, has_dates, periods):
    """Thirty users rate twice early on; the second cluster and the unplaced come back."""
    labels = Labels(np.repeat([0, 1, UNPLACED], [19, 11, 7]), np.zeros(8, int))
    mask = np.c_[np.ones((37, 2), bool), np.tile(labels.users[:, None] != 0, 6)]
    rows, columns = np.nonzero(mask)
    times = 19_723.0 + np.where(columns < 2, *days)
    cells = Triples(
        np.r_[0, mask.sum(axis=1).cumsum()], columns, np.ones(len(rows)), None, 8, times
    )
    timeline = Timeline.of(cells, labels, has_dates)

    assert timeline.periods == periods
    assert timeline.users.tolist() == [[20, 10], [0, 10]]
