"""Every predictor: what the shareable file gives away, what it can do alone, and forgetting."""

import io
import json
import shutil
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import recco
from recco import Ratings, ReccoError, ReccoWarning
from recco.predictors.registry import make_predictor
from recco.serving.choices import learnt
from recco.serving.rarity import Rarity

pytestmark = [
    pytest.mark.filterwarnings("ignore::recco.ReccoWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]

SECRET = 4.318
ANN, BO = "person-000-q", "person-001-q"
NEWCOMER = [("zoe", f"i{item}", 2 + 2 * (item % 2)) for item in range(6)]


def contents(path):
    """Every byte of a file, as it lies on disk and unpacked."""
    with zipfile.ZipFile(path) as archive:
        return path.read_bytes() + b"".join(map(archive.read, archive.namelist()))


def arrays(path):
    with np.load(path, allow_pickle=False) as archive:
        return {name: archive[name] for name in archive.files if name != "recco.json"}


def holds_text(path, text):
    found = contents(path)
    return any(text.encode(encoding) in found for encoding in ("utf-8", "utf-16-le", "utf-32-le"))


def numbers(path):
    """Every number in a file's arrays and in its JSON."""
    found = [array.ravel().astype(float) for array in arrays(path).values()]
    with zipfile.ZipFile(path) as archive:
        json.loads(archive.read("recco.json"), parse_float=lambda n: found.append([float(n)]))
    return np.concatenate(found)


def alone(model):
    """The model that its shareable file holds."""
    model.save(first := io.BytesIO(), private=io.BytesIO())
    return recco.load(io.BytesIO(first.getvalue()))


@pytest.fixture(scope="module")
def models(shop, make):
    return cache(lambda secret: make().fit(shop(secret)))


@pytest.fixture
def saved(models, tmp_path):
    models(SECRET).save(tmp_path / "m.recco")
    return tmp_path / "m.recco", tmp_path / "m.recco.private"


@pytest.fixture
def shared(saved, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    return recco.load(shutil.copy(saved[0], tmp_path / "elsewhere"))


def test_no_byte_of_the_first_file_names_a_user_or_their_attributes(saved):
    first, private = saved
    for text in ("person-", "browser", "town"):
        assert not holds_text(first, text)
        assert holds_text(private, text)


def test_no_array_of_the_first_file_has_a_row_for_each_user_or_rating(saved, shop):
    first, private = saved
    per_person = {97, 98, 99, len(shop()), len(shop()) + 1}  # perhaps with "browser", or an end
    assert not {name for name, array in arrays(first).items() if per_person & set(array.shape)}
    assert any(per_person & set(array.shape) for array in arrays(private).values())


def test_the_first_file_holds_neither_a_lone_rating_nor_a_moment(saved, models):
    first, private = saved
    for value in (SECRET, models(SECRET).now_):
        spellings = [value, float(np.float32(value))]
        assert not np.isin(numbers(first), spellings).any()
        assert np.isin(numbers(private), spellings).any()


def test_a_rare_item_is_at_its_prior_whatever_its_rating(models):
    """The twin has the rare item's attributes, and no rating."""
    for secret in (1, 5):
        model = alone(models(secret)).with_items({"item": ["twin"], "kind": ["poor"]})
        rare, twin = model.with_ratings(NEWCOMER).predict([("zoe", "rare"), ("zoe", "twin")])
        assert rare == pytest.approx(twin, abs=1e-5)


def test_the_first_file_alone_serves_newcomers_and_similar_items(shared):
    lists = shared.recommend(history=NEWCOMER, n=3)
    assert lists.user.tolist() == ["zoe"] * 3
    assert not set(lists.item) & {item for _, item, _ in NEWCOMER}
    assert len(shared.similar_items("i1", n=3)) == 3
    assert len(shared.with_ratings(NEWCOMER).explain("zoe", "i9").evidence) == 5


def test_the_first_file_alone_knows_the_common_items(model, held_out, log, name):
    if name == "pearson":
        pytest.skip("its knowledge is the other users")
    twin = log[log.user == "3"].assign(user="twin")
    pairs = held_out[held_out.user == "3"].assign(user="twin")
    expected = model.with_ratings(twin).predict(pairs)
    found = alone(model).with_ratings(twin).predict(pairs)
    # Without shrinkage, ten clusters of 80 users have blocks with too few raters to be shown.
    assert np.abs(found - expected).mean() < (0.5 if name[:3] in ("sqe", "idi") else 0.02)


def test_the_first_file_alone_refuses_users_and_names_the_missing_file(shared):
    later = shared.with_ratings(NEWCOMER)
    for question in (
        lambda: shared.predict([(ANN, "i1")]),
        lambda: later.predict_frame([("zoe", "i1"), (ANN, "i1")]),
        lambda: later.recommend(ANN),
        lambda: shared.recommend(),
        lambda: shared.explain(ANN, "i1"),
        lambda: shared.without_users([ANN]),
        lambda: shared.user_factors_,
    ):
        with pytest.raises(ReccoError, match=r"elsewhere.m\.recco\.private, which is missing"):
            question()


def test_the_log_rebuilds_the_users(model, log, held_out):
    rebuilt = alone(model).with_history(log)
    errors = [np.std(own.predict(held_out) - held_out.rating) for own in (model, rebuilt)]
    assert errors[1] < errors[0] + 0.05
    assert rebuilt.recommend(n=3).merge(log).empty
    with pytest.warns(ReccoWarning, match="unknown user"):
        rebuilt.predict([("stranger", "1")])


def test_a_forgotten_user_is_in_neither_file(models, tmp_path):
    model = models(SECRET).with_ratings([(ANN, "fresh", 1), (BO, "fresh", 5)])
    forgotten = model.without_users([ANN, "browser"])
    forgotten.save(tmp_path / "m.recco")
    for file in tmp_path.iterdir():
        assert not holds_text(file, ANN)
        assert not holds_text(file, "browser")
        assert not any({97, 98} & set(array.shape) for array in arrays(file).values())
    loaded = recco.load(tmp_path / "m.recco")
    expected = model.history_.to_frame().query("user != @ANN").reset_index(drop=True)
    pd.testing.assert_frame_equal(loaded.history_.to_frame(), expected)
    assert loaded.predict_frame([(ANN, "i1")]).known.tolist() == ["item"]
    assert ANN in model.user_ids_


def test_forgetting_refits_the_items_that_had_few_raters_and_moves_nobody_else(models):
    model = models(5)
    forgotten = model.without_users(ANN).with_items({"item": ["twin"], "kind": ["poor"]})
    rare, twin = forgotten.predict([(BO, "rare"), (BO, "twin")])
    assert rare == pytest.approx(twin, abs=1e-5)
    if not model.needs_history:
        pairs = [(user, f"i{item}") for user in forgotten.user_ids_ for item in range(22)]
        assert_allclose(forgotten.predict(pairs), model.predict(pairs), atol=1e-5)


def test_everybody_can_be_forgotten(models, tmp_path):
    model = models(5)
    model.without_users(model.user_ids_).save(tmp_path / "m.recco")
    assert len(recco.load(tmp_path / "m.recco").recommend(history=NEWCOMER, n=3)) == 3


def test_of_a_fit_to_four_people_nothing_is_shared(tmp_path):
    rows = [(user, item, SECRET + n) for n, user in enumerate("abcd") for item in ("tea", "jam")]
    recco.BiasPredictor().fit(rows).save(tmp_path / "m.recco")
    assert list(arrays(tmp_path / "m.recco")) == ["withheld"]
    assert len(recco.load(tmp_path / "m.recco").history_) == 8
    (tmp_path / "m.recco.private").unlink()
    with pytest.raises(ReccoError, match=r"fewer than 5 users.*m\.recco\.private"):
        recco.load(tmp_path / "m.recco")


def test_later_raters_do_not_make_a_rare_item_common(shop):
    """Its offset still comes from the one rating in the fit. An added item is refitted, though."""
    later = [(f"new{n}", item, 1) for n in range(9) for item in ("rare", "fresh", "i0")]
    shown = alone(recco.BiasPredictor(0).fit(shop(5, attributes=False)).with_ratings(later))
    rare, fresh, unknown = shown.with_ratings(NEWCOMER).predict(
        [("zoe", item) for item in ("rare", "fresh", "unknown")]
    )
    assert rare == unknown != fresh


@pytest.mark.parametrize(
    "spec", ["bias:shrinkage=0", "pearson", "bregman:n_user_clusters=1,n_item_clusters=1"]
)
def test_a_hidden_rating_does_not_come_back_by_subtraction(spec, shop):
    """Offsets add up to about 0, whether plainly or weighted by the counts, which are shown."""

    def remainders(secret):
        ratings = shop(secret, attributes=False)
        shown = alone(make_predictor(spec).fit(ratings)).with_ratings(NEWCOMER).served_
        items = np.arange(-1, ratings.n_items, dtype=np.int32)
        prior, *scores = shown.score(np.full_like(items, -1), items)
        offsets = np.array(scores) - prior
        return np.array([offsets.sum(), offsets @ ratings.triples.column_counts])

    # The rating moves by 4. Its rater's own offset, which it shifts a little, may move the rest.
    assert np.abs(remainders(5) - remainders(1)).max() < 0.6


@pytest.mark.parametrize("scheme", [1, 4])
def test_a_co_cluster_of_one_rater_is_not_shown(scheme):
    crowd = [(user, item, 1 + user % 2) for user in range(20) for item in range(4)]
    rows = [*crowd, *(("loner", item, SECRET) for item in range(4))]
    model = recco.BregmanPredictor(3, 1, scheme=scheme, shrinkage=0).fit(rows)
    assert model.predict([("loner", 0)]) == pytest.approx(SECRET, abs=1e-3)
    tables = alone(model).parameters_
    level = tables.totals.total / tables.totals.weight
    if scheme == 1:
        assert (level + tables.blocks).max() < 2.01
    else:
        assert not tables.items.details.any()


@pytest.mark.parametrize(
    ("lone", "levels"),
    [([1], (1, 2, 3, 4, 5)), ([3.7], (2, 3, 3.5, 4, 5)), ([8.3, 11.4], (2, 3, 4, 5, 8.5, 12))],
)
def test_levels_that_few_people_gave_are_moved(lone, levels):
    values = [2, 3, 4, 5] * 5 + lone
    ratings = Ratings.from_arrays(range(len(values)), ["x"] * len(values), values)
    assert alone(recco.BiasPredictor().fit(ratings)).scale_.levels == levels


def test_the_ends_of_a_continuous_scale_are_rounded_outwards():
    ratings = Ratings.from_arrays(range(200), ["x"] * 200, np.linspace(13.7, 86.2, 200))
    assert alone(recco.BiasPredictor().fit(ratings)).scale_ == recco.Scale(10, 90)


def test_a_feature_is_rare_until_its_items_have_five_raters_between_them():
    rows = [(user, "hit", 3) for user in range(5)] + [(0, "b1", 3), (0, "b2", 3), (0, "a", 3)]
    rows += [(user, f"c{user}", 3) for user in range(5)]
    items = ["hit", "a", "b1", "b2", *(f"c{n}" for n in range(5))]
    ratings = Ratings.from_frame(rows).with_attributes(
        items={"item": items, "brand": list("aabbccccc")}
    )
    rarity = Rarity.of(ratings, ratings.item_covariates)
    assert ratings.item_encoding.feature_names == ["brand: a", "brand: b", "brand: c"]
    assert rarity.item_features.tolist() == [False, True, False]


def test_a_logistic_model_keeps_its_predictions_on_the_rounded_scale():
    users, items = np.divmod(np.arange(400), 10)
    values = np.random.default_rng(0).uniform(19, 41, 400) + 4.5 * items
    model = recco.BregmanPredictor(1, 1, "logistic").fit(np.column_stack([users, items]), values)
    pairs, newcomer = [("zoe", item) for item in range(3, 7)], [("zoe", 4, 48), ("zoe", 5, 52.5)]
    whole, shown = (own.with_ratings(newcomer) for own in (model, alone(model)))
    assert shown.scale_ == recco.Scale(10, 90)
    assert_allclose(shown.predict(pairs), whole.predict(pairs), atol=0.3)


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_lists_are_learnt_again_without_a_forgotten_user(shop, is_rebuilt):
    ratings = shop()
    model = recco.BiasPredictor().fit(ratings)
    model = alone(model).with_history(ratings) if is_rebuilt else model
    rare = list(model.item_ids_).index("rare")
    assert learnt(model.state_).evidence.popularity.counts[rare] == 1
    forgotten = model.without_users([ANN, "browser"])
    assert learnt(forgotten.state_).evidence.popularity.counts[rare] == 0
    for text in (ANN, "browser"):
        assert text not in forgotten.state_.lists.ratings.user_attributes.ids


def test_the_factors_of_a_fit_to_few_users_do_not_span_each_users_scores(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "m.recco"
    pairs = np.argwhere(rng.random((20, 150)) < 0.9)
    model = recco.LayeredPredictor(0.3).fit(pairs, rng.integers(1, 6, len(pairs)))
    model.save(path)
    assert_allclose(recco.load(path).predict(pairs), model.predict(pairs))
    (tmp_path / "m.recco.private").unlink()
    shared = recco.load(path)
    assert np.linalg.matrix_rank(model.item_factors_) > 15
    assert np.linalg.matrix_rank(shared.item_factors_) == 4

    shared.save(tmp_path / "again.recco")
    assert_allclose(recco.load(tmp_path / "again.recco").item_factors_, shared.item_factors_)
