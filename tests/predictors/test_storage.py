import copy
import io
import os
import pickle
import random
import runpy
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recco
from recco import BiasPredictor, BregmanPredictor, Ratings, ReccoError
from recco.bregman.divergences import get_divergence
from recco.io.bundles import dump_bundle, read_bundle, write_bundle
from recco.predictors.registry import MODELS, make_predictor, model_name
from recco.serving import files
from recco.serving.files import FORMAT_VERSION

pytestmark = pytest.mark.filterwarnings("ignore::recco.ReccoWarning")

N_TRIALS = int(os.environ.get("RECCO_FUZZ_TRIALS", 40))
FROZEN = Path(__file__).parent / "frozen"
LOG = Ratings.from_arrays(
    ["zoë", "007", "zoë", "7", "007"],
    list("yxxzz"),
    [0, 2.5, 4, 1, 1 / 3],
    weights=[1, 0.2, 1, 1, 3],
    times=[5, 4, None, 2, 1],
)
PAIRS = [(user, item) for user in ("zoë", "007", "7", "new") for item in ("x", "y", "z", "new")]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.recco"
    with path.open("wb") as file:
        file.write(in_one_file(BregmanPredictor(2, 2, shrinkage=1, random_state=0).fit(LOG)))
    return path


@pytest.fixture(scope="module")
def old_and_new(shop):
    return [BiasPredictor(shrinkage).fit(shop()) for shrinkage in (1, 2)]


def in_one_file(model):
    model.save(buffer := io.BytesIO(), private=buffer)
    return buffer.getvalue()


def names_beside(path):
    return sorted(file.name for file in path.parent.iterdir())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.recco"


@pytest.mark.parametrize(
    "file", sorted(FROZEN.glob("v*/*.recco")), ids=lambda f: f"{f.parent.name}-{f.stem}"
)
def test_frozen_files_load_and_predict_as_they_did(file):
    added = [("new", 0, 5), ("new", 1, 1), (0, "new", 4), (1, "new", 2)]
    model = recco.load(file)
    later = model.with_ratings(added)
    assert later.recommend(n=3).merge(later.history_.to_frame(), on=["user", "item"]).empty
    answerers = {".csv": model, ".added.csv": later}
    if file.parent.name != "v1":
        first_alone = recco.load(io.BytesIO(file.read_bytes()))
        answerers[".shared.csv"] = first_alone.with_ratings(added[:2])
    for suffix, answerer in answerers.items():
        expected = pd.read_csv(file.with_suffix(suffix), dtype={"user": str, "item": str})
        predicted = answerer.predict_frame(expected)
        pd.testing.assert_frame_equal(
            predicted, expected[predicted.columns], check_dtype=False, atol=1e-4
        )


@pytest.mark.parametrize("file", sorted(FROZEN.glob("v1/*.recco")), ids=lambda file: file.stem)
def test_a_format_1_file_is_saved_again_as_a_pair(file, path):
    old = recco.load(file)
    old.save(path)
    pairs = [(user, item) for user in ("0", "5", "new") for item in ("0", "11", "new")]
    pd.testing.assert_frame_equal(recco.load(path).predict_frame(pairs), old.predict_frame(pairs))
    assert read_bundle(path, "model")[0]["users"] == []


def test_a_format_1_file_without_ratings_shares_no_item_until_it_has_them(path):
    metadata, arrays = read_bundle(FROZEN / "v1" / "bias.recco", "model")
    write_bundle(path, metadata, {n: a for n, a in arrays.items() if not n.startswith("history")})
    bare = recco.load(path)
    with pytest.warns(recco.ReccoWarning, match="every item at its prior"):
        bare.save(path)
    assert not read_bundle(path, "model")[1]["parameters.offsets.columns"].any()
    bare.with_history(recco.load(FROZEN / "v1" / "bias.recco").history_).save(path)
    assert read_bundle(path, "model")[1]["parameters.offsets.columns"].all()


def test_the_script_that_freezes_files_writes_what_the_test_of_them_reads(tmp_path):
    runpy.run_path(str(FROZEN / "write_missing.py"))["main"](tmp_path, only=["scheme4"])
    test_frozen_files_load_and_predict_as_they_did(tmp_path / "scheme4.recco")


def test_every_class_has_a_frozen_file():
    names = {model_name(type(make_predictor(spec))) for spec in MODELS}
    frozen = {file.stem for file in FROZEN.glob(f"v{FORMAT_VERSION}/*.recco")}
    assert names <= frozen, "run tests/predictors/frozen/write_missing.py"


def test_the_history_options_and_scale_come_back_exactly(path):
    model = BiasPredictor(np.float32(2)).fit(LOG).with_ratings([("al", "w", 4), ("al", "x", 1)])
    model.save(path)
    loaded = recco.load(path)
    pd.testing.assert_frame_equal(loaded.history_.to_frame(), model.history_.to_frame())
    assert (loaded.shrinkage, loaded.scale_, loaded.n_fitted_items_) == (2, LOG.scale, 3)
    assert (loaded.predict(PAIRS) == model.predict(PAIRS)).all()


def test_both_files_are_plain_arrays_and_the_same_every_time(old_and_new, path, tmp_path):
    old_and_new[0].save(path)
    recco.load(path).save(tmp_path / "again")
    assert path.read_bytes() == (tmp_path / "again").read_bytes()
    assert Path(f"{path}.private").read_bytes() == (tmp_path / "again.private").read_bytes()
    with np.load(f"{path}.private", allow_pickle=False) as archive:
        assert archive["history.users"].shape == (len(old_and_new[0].history_),)


def test_files_without_history_hold_no_ratings(saved, path):
    recco.load(saved).save(path, history=False)
    for file in (path, f"{path}.private"):
        assert not [name for name in read_bundle(file, "model")[1] if "history" in name]
    assert (recco.load(path).predict(PAIRS) == recco.load(saved).predict(PAIRS)).all()
    with pytest.raises(ReccoError, match="without them"):
        recco.PearsonKNN().fit(LOG).save(path, history=False)


def test_another_models_private_file_is_refused(old_and_new, path, tmp_path):
    old, new = old_and_new
    old.save(path)
    first = path.read_bytes()
    new.save(path)
    path.write_bytes(first)
    with pytest.raises(ReccoError, match=r"model\.recco\.private belongs to another model"):
        recco.load(path)
    with pytest.raises(ReccoError, match=r"private half of a model. Name .*model\.recco,"):
        recco.load(f"{path}.private")


def test_a_kill_at_any_point_of_two_saves_leaves_a_pair_that_loads(old_and_new, path, monkeypatch):
    """What a kill would leave is the folder as it is just before each rename."""
    old, new = old_and_new
    snapshots, rename = [], Path.replace

    def copy_then_rename(source, target):
        snapshots.append(
            shutil.copytree(Path(target).parent, path.parent / f"kill{len(snapshots)}")
        )
        return rename(source, target)

    (first := path.parent / "first").mkdir()
    old.save(first / "m.recco")
    monkeypatch.setattr(Path, "replace", copy_then_rename)
    new.save(first / "m.recco")
    assert [recco.load(folder / "m.recco").shrinkage for folder in snapshots] == [1, 1, 2]
    for folder in snapshots[1:]:
        shutil.copytree(folder, again := folder.with_suffix(".again"))
        old.save(again / "m.recco")
        assert not list(again.glob("*.pending"))
    assert all(recco.load(folder / "m.recco").history_ for folder in snapshots)


def test_a_failed_save_leaves_the_old_pair_and_nothing_else(old_and_new, path, monkeypatch):
    old_and_new[0].save(path)
    rename = Path.replace

    def refuse_the_first_file(source, target):
        if Path(target).name == path.name:
            raise OSError(28, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", refuse_the_first_file)
    with pytest.raises(ReccoError, match="No space"):
        old_and_new[1].save(path)
    assert names_beside(path) == ["model.recco", "model.recco.private"]
    assert recco.load(path).shrinkage == 1


def test_a_save_between_the_reading_of_the_two_files_is_no_error(old_and_new, path, monkeypatch):
    old_and_new[0].save(path)
    load_bundle = files.load_bundle

    def read_then_save(file, noun):
        monkeypatch.undo()
        bundle = load_bundle(file, noun)
        old_and_new[1].save(path)
        return bundle

    monkeypatch.setattr(files, "load_bundle", read_then_save)
    assert recco.load(path).shrinkage == 2


@pytest.mark.skipif(os.name != "posix", reason="modes and links")
def test_the_private_file_is_its_owners_until_they_share_it_and_follows_a_link(old_and_new, path):
    old_and_new[0].save(path)
    private = Path(f"{path}.private")
    assert private.stat().st_mode & 0o777 == 0o600
    private.chmod(0o640)
    (link := path.with_name("current")).symlink_to(path.name)
    old_and_new[1].save(link)
    assert private.stat().st_mode & 0o777 == 0o640
    assert names_beside(path) == ["current", "model.recco", "model.recco.private"]
    assert len(recco.load(link).user_ids_) == 98


def test_open_files_and_buffers(old_and_new, path):
    model = old_and_new[0]
    with path.open("wb") as file:
        model.save(file)
    with path.open("rb") as file:
        assert len(recco.load(file).user_ids_) == 98
    model.save(first := io.BytesIO(), private=(second := io.BytesIO()))
    assert first.getvalue() == path.read_bytes()
    assert second.getvalue() == Path(f"{path}.private").read_bytes()
    first.seek(0), second.seek(0)
    assert len(recco.load(first, private=second).history_) == len(model.history_)
    assert len(recco.load(io.BytesIO(in_one_file(model))).history_) == len(model.history_)

    with pytest.raises(ReccoError, match="'wb'"):
        model.save(io.StringIO(), private=io.StringIO())


def test_a_buffer_gets_nothing_until_the_private_half_has_a_place(old_and_new):
    nameless, remote = io.BytesIO(), io.BytesIO()
    remote.path = "bucket/model.recco"
    for buffer in (nameless, remote):
        with pytest.raises(ReccoError, match="private=another"):
            old_and_new[0].save(buffer)
        assert not buffer.getvalue()


def test_one_half_cannot_be_written_over_the_other(old_and_new, path):
    for private in (path, str(path)):
        with pytest.raises(ReccoError, match="Give each its own name"):
            old_and_new[0].save(path, private=private)
    assert names_beside(path) == []


@pytest.mark.skipif(os.name != "posix", reason="named pipes")
def test_a_pipe_is_refused_as_it_would_lose_the_private_half(old_and_new, path):
    os.mkfifo(path)
    with pytest.raises(ReccoError, match="two files"):
        old_and_new[0].save(path)
    old_and_new[0].save(os.devnull)
    assert not Path(f"{os.devnull}.private").exists()


def test_a_first_file_is_not_replaced_while_its_partner_is_away(old_and_new, path, tmp_path):
    old_and_new[0].save(path)
    away = Path(f"{path}.private").rename(tmp_path / "away")
    with pytest.raises(ReccoError, match="would no longer pair"):
        recco.load(path).with_ratings([("zoe", "fresh", 4)]).save(path)
    assert len(recco.load(path, private=away).user_ids_) == 98
    recco.load(path).with_history(old_and_new[0].history_).save(path)
    assert len(recco.load(path).user_ids_) == 98


def test_without_its_ratings_a_model_does_not_forget_by_halves(shop, path):
    """The offset of the item "rare" is the rating of the first user."""
    ratings = shop(attributes=False)
    BiasPredictor().fit(ratings).save(path, history=False)
    with pytest.raises(ReccoError, match="would keep what these users said"):
        recco.load(path).without_users("person-000-q")
    forgotten = recco.load(path).with_history(ratings).without_users("person-000-q")
    assert forgotten.parameters_.offsets.columns[-1] == 0

    BiasPredictor().fit(ratings.subset(np.arange(len(ratings) - 1))).save(path, history=False)
    assert len(recco.load(path).without_users("person-000-q").user_ids_) == 96


def test_handing_back_the_log_keeps_the_ratings_that_came_after_it(shop):
    ratings = shop()
    model = BiasPredictor().fit(ratings).with_ratings([("person-001-q", "rare", 2)])
    assert len(model.with_history(ratings).history_) == len(ratings) + 1


def test_handing_back_the_log_keeps_a_rating_that_was_changed_since():
    log = [("ann", "tea", 5), ("bo", "tea", 1)]
    model = BiasPredictor().fit(log).with_ratings([("ann", "tea", 1)])
    assert model.with_history(log).history_.values.tolist() == [1, 1]


def test_the_first_file_alone_keeps_refusing_users_after_a_save(old_and_new, path, tmp_path):
    old_and_new[0].save(path)
    Path(f"{path}.private").unlink()
    recco.load(path).with_ratings([("zoe", "i1", 4)]).save(tmp_path / "later")
    assert len(recco.load(tmp_path / "later").predict([("zoe", "i2")])) == 1
    with pytest.raises(ReccoError, match=r"model\.recco\.private, which is missing"):
        recco.load(tmp_path / "later").predict([("person-000-q", "i2")])


def test_a_generator_is_no_obstacle_but_code_is(path):
    BregmanPredictor(1, 1, random_state=np.random.default_rng(0)).fit(LOG).save(path)
    assert recco.load(path).random_state is None

    class Own(type(get_divergence("squared"))):
        pass

    class Subclass(BiasPredictor):
        pass

    for model, message in [
        (BregmanPredictor(1, 1, Own()), "divergence is a Own"),
        (Subclass(), "registry"),
    ]:
        with pytest.raises(ReccoError, match=message):
            model.fit(LOG).save(path)


def test_any_cut_or_changed_byte_is_refused(saved, path):
    content = saved.read_bytes()
    for at in [*range(0, len(content), 29), len(content) - 1]:
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            path.write_bytes(damaged)
            # One bit of each zip entry marks it as encrypted.
            with pytest.raises(ReccoError, match=r"cut short|not a recco model|needs a password"):
                recco.load(path)


def test_foreign_files_are_refused_and_run_nothing(path, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    np.savez(tmp_path / "arrays.npz", trap=np.array([Trap()]))
    for content in (pickle.dumps(Trap()), (tmp_path / "arrays.npz").read_bytes(), b"a,x,1\n"):
        path.write_bytes(content)
        with pytest.raises(ReccoError, match="not a recco model"):
            recco.load(path)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("format_version", FORMAT_VERSION + 1, "Install a newer recco"),
        ("model", "os:system", "no model called"),
        ("options", {"verbose": 1}, "verbose"),
        ("options", {"divergence": "cosine"}, "cosine"),
        ("parameters.totals.weight", np.array(0.0), "summary of the ratings"),
        ("users", ["a", "b", "c", "d"], "where the rest has 4"),
        ("items", ["x", "x", "z"], "not distinct"),
        ("n_fitted_items", 4, "from 1 to 3"),
        ("scale", {"low": 5, "high": 1}, "low to high"),
        ("history.items", np.array([0, 1, 2, 3, 4], np.uint8), "points outside"),
        ("history.users", np.array([2, 1, 0, 0, 0], np.uint8), "out of order"),
        ("history.weights.levels", np.array([-1.0, 1, 1]), "out of range"),
        ("history.times", np.zeros(4, np.int64), "wrong length"),
        ("parameters.items.effects", np.zeros(3, np.float16), "too few bits"),
        ("now", "today", "now must be a number"),
        ("rare.items", np.ones(2, bool), "wrong length"),
    ],
)
def test_a_good_checksum_excuses_nothing(saved, path, key, value, message):
    metadata, arrays = read_bundle(saved, "model")
    (metadata if key in metadata else arrays)[key] = value
    write_bundle(path, metadata, arrays)
    with pytest.raises(ReccoError, match=message):
        recco.load(path)


def altered(array, rng):
    return rng.choice(
        [
            lambda: array[..., :-1] if array.ndim else array[None],
            lambda: array[:0] if array.ndim else array * 0,
            lambda: np.full_like(array, rng.choice([0, 1, 100])),
            lambda: -array.astype(np.int64 if array.dtype.kind in "iub" else np.float64),
            lambda: array.astype(rng.choice([np.int8, np.float32, np.float16])),
        ]
    )()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "spec",
    [
        "bias",
        "pearson",
        "bregman:n_user_clusters=2,n_item_clusters=2,scheme=4",
        "layered:effort=0.05",
        "blend:effort=0.05,max_steps=1",
    ],
    ids=lambda spec: spec.split(":")[0],
)
def test_resealed_files_give_results_or_our_own_errors(shop, spec):
    """Each trial changes one entry of one file, and seals the pair again."""
    if spec.startswith("blend"):
        pytest.importorskip("torch")
    make_predictor(spec).fit(shop(weights=True)).save(
        one := io.BytesIO(), private=(two := io.BytesIO())
    )
    original = [list(read_bundle(io.BytesIO(file.getvalue()), "model")) for file in (one, two)]
    pairs = [(user, item) for user in ("person-000-q", "al") for item in ("i1", "rare", "w")]

    def answers(first, second):
        """Some predictions and a list's scores, or None if the files are refused."""
        second[0]["partner"] = dump_bundle(one := io.BytesIO(), *first)
        dump_bundle(two := io.BytesIO(), *second)
        try:
            model = recco.load(io.BytesIO(one.getvalue()), private=io.BytesIO(two.getvalue()))
            model = model.with_ratings([("al", "i1", 1), ("al", "w", 4)])
            predictions = model.predict_frame(pairs)["prediction"]
            scores = model.recommend("al", n=2)["score"]
            assert "person-001-q" not in model.without_users("person-001-q").user_ids_
        except ReccoError:
            return None
        assert predictions.between(model.scale_.low, model.scale_.high).all()
        assert scores.between(0, 1).all()
        return [*predictions, *scores]

    unaltered = answers(*copy.deepcopy(original))
    assert len(unaltered) == len(pairs) + 2
    rng, outcomes = random.Random(0), Counter()
    for _ in range(N_TRIALS):
        pair = copy.deepcopy(original)
        metadata, arrays = rng.choice(pair)
        target = rng.choice([metadata, metadata["options"], arrays, arrays, arrays])
        key = rng.choice(sorted(target))
        junk = rng.choice([None, -1, 10**30, 0.5, "x", [], {}])
        target[key] = altered(arrays[key], rng) if target is arrays else junk
        found = answers(*pair)
        outcomes["refused" if found is None else "same" if found == unaltered else "other"] += 1
    # Refusing every file must not pass, and nor must serving only those whose change is never read.
    assert outcomes["refused"] >= N_TRIALS / 8
    assert outcomes["same"] + outcomes["other"] >= N_TRIALS / 8
    assert outcomes["other"] >= N_TRIALS / 40
