"""Every predictor, on each mix of weights, times and attributes, through every kind of update."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import recco
from recco import Ratings, ReccoWarning

pytestmark = [
    pytest.mark.filterwarnings("ignore::recco.ReccoWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]

ANN, BO = "person-000-q", "person-001-q"
EXTRAS = ("weights", "times", "attributes")
MIXES = [dict(zip(EXTRAS, flags, strict=True)) for flags in product([False, True], repeat=3)]
ARRIVALS = pd.DataFrame(
    [
        ("zoe", "i1", 5, 2, "2024-03-01"),
        ("zoe", "i2", 1, 1, "2024-03-02"),
        (BO, "fresh", 4, 1, "2024-03-03"),
        ("browser", "i3", 4, 0.5, "2024-03-04"),
        (BO, "i4", 2, 1, "2024-03-05"),
        ("zoe", "unsold", 3, 1, "2024-03-06"),
    ],
    columns=["user", "item", "rating", "weight", "time"],
)
PAIRS = pd.DataFrame(
    product([ANN, BO, "zoe", "browser", "nobody"], ["i5", "rare", "unsold", "fresh", "nothing"]),
    columns=["user", "item"],
)


def mix_name(mix):
    return "+".join(extra for extra in EXTRAS if mix[extra]) or "plain"


@pytest.fixture(scope="module")
def rich(make, shop):
    return make().fit(shop(weights=True))


@pytest.mark.parametrize("mix", MIXES, ids=mix_name)
def test_a_model_learns_is_updated_and_is_saved(name, make, shop, mix, tmp_path):
    if name in ("sqe1", "sqe3", "idiv1", "blend") and len(set(mix.values())) > 1:
        pytest.skip("other models run the same code on this mix")
    ratings = shop(**mix)
    model = make().fit(ratings)
    assert np.corrcoef(model.predict(ratings), ratings.values)[0, 1] > 0.6
    assert (model.now_ is not None) == mix["times"]
    assert ("unsold" in model.item_ids_) == ("browser" in model.user_ids_) == mix["attributes"]

    # The arrivals have weights and times, whether or not the fit had.
    at_once = model.with_ratings(ARRIVALS)
    model.with_ratings(ARRIVALS[:3]).save(tmp_path / "m.recco")
    in_steps = recco.load(tmp_path / "m.recco").with_ratings(ARRIVALS[3:])
    assert_frame_equal(in_steps.predict_frame(PAIRS), at_once.predict_frame(PAIRS), atol=1e-4)

    bare = at_once.with_ratings([("al", "i1", 5), ("al", "i2", 1)]).without_users([ANN, "zoe"])
    assert ((bare.predict(PAIRS) >= 1) & (bare.predict(PAIRS) <= 5)).all()
    assert (
        bare.recommend(["al", BO], n=3).merge(bare.history_.to_frame(), on=["user", "item"]).empty
    )
    why = bare.explain("al", "i5")
    assert sum(why.parts.values()) == pytest.approx(bare.predict([("al", "i5")])[0])


def test_a_pair_without_a_time_is_predicted_at_the_end_of_the_log(rich):
    last = pd.Timestamp(rich.history_.times.max())
    assert rich.now_ == pytest.approx(last.timestamp() / 86_400, abs=1e-9)
    for when in (last, str(last), pd.NaT):
        assert_allclose(rich.predict(PAIRS.assign(time=when)), rich.predict(PAIRS))
    assert rich.with_ratings(ARRIVALS).now_ == pd.Timestamp("2024-03-06").timestamp() / 86_400


def test_ids_added_by_their_attributes_equal_those_that_came_with_the_fit(rich):
    later = rich.with_items({"item": ["twin"], "kind": ["good"]})
    later = later.with_users({"user": ["double"], "town": ["town-y"]})
    assert_allclose(
        later.predict([(BO, "twin"), ("double", "i3"), ("double", "twin")]),
        rich.predict([(BO, "unsold"), ("browser", "i3"), ("browser", "unsold")]),
        atol=1e-5,
    )
    assert "twin" not in rich.item_ids_


def test_a_table_that_changes_nothing_moves_nobody(rich, shop):
    tables = shop().user_attributes.table.reset_index(), shop().item_attributes.table.reset_index()
    again = rich.with_users(tables[0]).with_items(tables[1].assign(in_stock=True))
    assert_array_equal(again.predict(PAIRS), rich.predict(PAIRS))


def test_attributes_place_a_new_item_or_the_model_says_that_it_cannot_use_them(make, shop, rich):
    if not rich.uses_attributes:
        with pytest.warns(ReccoWarning, match="cannot use attributes"):
            make().fit(shop())
        return
    if "max_steps" in rich.get_params():
        pytest.skip("a hasty network has learnt too little")
    later = rich.with_items({"item": ["dud"], "kind": ["poor"]})
    good, poor = later.predict([(BO, "unsold"), (BO, "dud")])
    assert good > poor + 1
    assert later.with_items({"item": ["dud"], "kind": ["good"]}).predict([(BO, "dud")]) == (
        pytest.approx(good, abs=1e-5)
    )
    assert later.explain(BO, "unsold").parts["item.kind"] > 0.3


def test_a_model_can_be_refitted_to_its_own_history(make, rich, shop):
    refitted = make().fit(rich.history_)
    assert_allclose(refitted.predict(PAIRS), rich.predict(PAIRS), atol=1e-6)


def test_a_model_without_history_takes_new_items_and_its_log_back(rich, shop, tmp_path):
    if rich.needs_history:
        pytest.skip("the ratings are the model")
    rich.save(tmp_path / "m.recco", history=False)
    bare = recco.load(tmp_path / "m.recco").with_items({"item": ["twin"], "kind": ["good"]})
    assert_allclose(bare.predict([(BO, "twin")]), rich.predict([(BO, "unsold")]), atol=1e-5)
    whole = bare.with_history(Ratings.from_frame(shop(weights=True).to_frame()))
    pairs = PAIRS[PAIRS.item != "fresh"]
    expected = rich.with_ratings(ARRIVALS).predict(pairs)
    assert_allclose(whole.with_ratings(ARRIVALS).predict(pairs), expected, atol=1e-5)


def test_factors_are_frames_by_id(rich):
    if rich._factors("items") is None:
        assert not hasattr(rich, "item_factors_")
        return
    users, items = rich.user_factors_, rich.item_factors_
    assert (list(users.index), list(items.index)) == (list(rich.user_ids_), list(rich.item_ids_))
    assert users.shape[1] == items.shape[1] > 0
    before = rich.predict(PAIRS)
    items.iloc[:] = 9
    assert_array_equal(rich.predict(PAIRS), before)
