import copy
import pickle
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recco
from recco import BiasPredictor, BregmanPredictor, Ratings, ReccoError
from recco.bregman.divergences import get_divergence
from recco.io.bundles import read_bundle, write_bundle
from recco.predictors.registry import MODELS, make_predictor, model_name
from recco.serving.files import FORMAT_VERSION

pytestmark = pytest.mark.filterwarnings("ignore::recco.ReccoWarning")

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
    BregmanPredictor(2, 2, shrinkage=1, random_state=0).fit(LOG).save(path)
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.recco"


@pytest.mark.parametrize(
    "file", sorted(FROZEN.glob("v*/*.recco")), ids=lambda f: f"{f.parent.name}-{f.stem}"
)
def test_frozen_files_load_and_predict_as_they_did(file):
    model = recco.load(file)
    later = model.with_ratings([("new", 0, 5), ("new", 1, 1), (0, "new", 4), (1, "new", 2)])
    assert later.recommend(n=3).merge(later.history_.to_frame()).empty
    for answers in file.parent.glob(f"{file.stem}.*csv"):
        expected = pd.read_csv(answers, dtype={"user": str, "item": str})
        predicted = (later if ".added" in answers.suffixes else model).predict_frame(expected)
        pd.testing.assert_frame_equal(predicted, expected, check_dtype=False, atol=1e-4)
    assert file.with_suffix(".csv").exists()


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


def test_a_file_is_plain_arrays_and_the_same_every_time(saved, path):
    recco.load(saved).save(path)
    assert path.read_bytes() == saved.read_bytes()
    with np.load(path, allow_pickle=False) as archive:
        assert archive["history.users"].shape == (5,)


def test_a_file_without_history_holds_no_ratings(saved, path):
    recco.load(saved).save(path, history=False)
    assert not [name for name in read_bundle(path, "model")[1] if "history" in name]
    assert (recco.load(path).predict(PAIRS) == recco.load(saved).predict(PAIRS)).all()
    with pytest.raises(ReccoError, match="without them"):
        recco.PearsonKNN().fit(LOG).save(path, history=False)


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
        ("users", ["a", "b"], "where the rest has 2"),
        ("items", ["x", "x", "z"], "not distinct"),
        ("n_fitted_items", 4, "from 1 to 3"),
        ("scale", {"low": 5, "high": 1}, "low to high"),
        ("history.items", np.array([0, 1, 2, 3, 4], np.uint8), "points outside"),
        ("history.users", np.array([2, 1, 0, 0, 0], np.uint8), "out of order"),
        ("history.weights.levels", np.array([-1.0, 1, 1]), "out of range"),
        ("history.times", np.zeros(4, np.int64), "wrong length"),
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
def test_resealed_files_give_results_or_our_own_errors(path, spec):
    if spec.startswith("blend"):
        pytest.importorskip("torch")
    make_predictor(spec).fit(LOG).save(path)
    original, rng = read_bundle(path, "model"), random.Random(0)
    for _ in range(40):
        metadata, arrays = copy.deepcopy(original)
        target = rng.choice([metadata, metadata["options"], arrays, arrays, arrays])
        key = rng.choice(sorted(target))
        junk = rng.choice([None, -1, 10**30, 0.5, "x", [], {}])
        target[key] = altered(arrays[key], rng) if target is arrays else junk
        write_bundle(path, metadata, arrays)
        with suppress(ReccoError):
            model = recco.load(path)
            assert len(model.predict_frame(PAIRS)) == len(PAIRS)
            model.with_ratings([("al", "x", 1), ("al", "w", 4)])
