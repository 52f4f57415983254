import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.utils.estimator_checks import check_estimator

from recco import ReccoError, use_threads
from recco.cluster import make_method
from recco.cluster.deepcc import DeepCoclustering
from recco.errors import ReccoWarning
from recco.evaluation.cluster_metrics import accuracy, ari
from recco.io.matrices import read_matrix

pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def one_thread():
    with use_threads(1):
        yield


def fit(matrix, *sizes, **options):
    return DeepCoclustering(*sizes, random_state=0, **options).fit(matrix)


def blocks(row_sizes, n_columns, noise):
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.repeat(np.arange(len(row_sizes)), row_sizes))
    columns = rng.integers(len(row_sizes), size=n_columns)
    return rng.normal(rows[:, None] == columns, noise), rows, columns


def turning_objects():
    """Three random pictures of 64 pixels, each seen at 50 angles."""
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 50, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles), np.full(50, 0.3)])
    pictures = np.vstack([circle @ rng.normal(size=(3, 64)) for _ in range(3)])
    return rng.normal(pictures, 0.05), np.repeat(np.arange(3), 50)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    check_estimator(DeepCoclustering(n_steps=2))


@pytest.mark.parametrize("row_sizes", [[80] * 5, [300, 80, 12]])
def test_planted_blocks_are_found_whatever_their_sizes(row_sizes):
    matrix, rows, columns = blocks(row_sizes, 500, noise=1)
    model = fit(matrix, len(row_sizes))
    assert model.preset_ == "text"
    assert accuracy(rows, model.row_labels_) >= 0.98
    assert accuracy(columns, model.column_labels_) >= 0.98


def test_rows_along_curves_get_the_image_preset_and_are_found():
    matrix, objects = turning_objects()
    model = fit(matrix, 3, 4)
    assert model.preset_ == "image"
    assert ari(objects, model.row_labels_) == 1
    assert model.column_memberships_.shape == (64, 4)
    named = fit(matrix, 3, 4, preset="image")
    np.testing.assert_array_equal(named.row_memberships_, model.row_memberships_)


@pytest.mark.parametrize("preset", ["text", "image"])
@pytest.mark.parametrize(
    "form",
    [sparse.coo_matrix, pd.DataFrame, lambda m: 1e200 * m, lambda m: sparse.csr_array(m - 1)],
)
def test_form_and_units_do_not_matter(topics, form, preset):
    given = form(topics.matrix)
    before = sparse.csr_array(given).toarray()
    model = fit(given, 3, preset=preset, n_steps=30)
    assert ari(topics.rows, model.row_labels_) == ari(topics.columns, model.column_labels_) == 1
    np.testing.assert_array_equal(model.predict(given), model.row_labels_)
    np.testing.assert_array_equal(sparse.csr_array(given).toarray(), before)


@pytest.mark.parametrize("preset", ["text", "image"])
def test_new_rows_join_their_topics_also_after_pickling(topics, preset):
    model = pickle.loads(pickle.dumps(fit(topics.matrix[:60], 3, preset=preset)))
    assert ari(topics.rows, [*model.row_labels_, *model.predict(topics.matrix[60:])]) == 1
    np.testing.assert_allclose(model.memberships(topics.matrix[60:]).sum(axis=1), 1)


def test_the_image_preset_keeps_overlapping_clusters_of_unequal_size():
    matrix, blobs = make_blobs([600, 150, 50], 20, cluster_std=5, random_state=0)
    assert accuracy(blobs, fit(matrix, 3, preset="image").row_labels_) >= 0.97


def test_empty_rows_and_columns_do_no_harm(topics):
    model = fit(sparse.csr_array(np.pad(topics.matrix, (0, 5))), 3)
    assert ari(topics.rows, model.row_labels_[:90]) == 1
    assert np.isfinite(model.row_memberships_).all()


@pytest.mark.parametrize("objective", ["working", "paper"])
@pytest.mark.parametrize("preset", ["text", "image"])
@pytest.mark.parametrize("value", [0, 3])
def test_a_constant_matrix_has_one_cluster_and_says_so(value, preset, objective):
    with pytest.warns(ReccoWarning, match="Only 1 of the 2"):
        model = fit(np.full((8, 6), value), preset=preset, objective=objective, n_steps=4)
    assert np.isfinite(model.row_memberships_).all()


def test_curves_cover_both_phases_and_fall(topics):
    curves = fit(topics.matrix, 3).training_curves_
    assert list(curves) == ["reconstruction", "start", "mixture", "cross", "consistency"]
    assert {len(curve) for curve in curves.values()} == {90}
    assert np.isnan(curves["cross"][:30]).all()
    assert np.isnan(curves["start"][30:]).all()
    assert curves["reconstruction"][-1] < 0.8 * curves["reconstruction"][0]
    assert curves["cross"][-1] < curves["cross"][30]


def test_an_ablation_is_its_term_switched_off(topics):
    for name, term in (("dcc-inf", "reconstruction"), ("dcc-dae", "mixture")):
        ablated = make_method(f"{name}:n_steps=20", 3).fit(topics.matrix)
        unweighted = fit(topics.matrix, 3, n_steps=20, **{f"{term}_weight": 0})
        np.testing.assert_array_equal(ablated.row_memberships_, unweighted.row_memberships_)
        full = fit(topics.matrix, 3, n_steps=20)
        assert ablated.training_curves_[term][-1] > full.training_curves_[term][-1]


def test_the_likelihood_lies_above_its_bound(topics):
    bound, likelihood = (
        -fit(topics.matrix, 3, ablation=ablation, n_steps=20).training_curves_["mixture"][10]
        for ablation in (None, "log")
    )
    assert likelihood > bound


def test_separate_training_hides_the_clustering_from_the_autoencoder(topics):
    first, second = (
        fit(topics.matrix, 3, ablation="sep", n_steps=20, cross_weight=weight).training_curves_
        for weight in (1, 100)
    )
    np.testing.assert_array_equal(first["reconstruction"], second["reconstruction"])
    assert first["cross"][-1] != second["cross"][-1]


@pytest.mark.filterwarnings("ignore:Only")
@pytest.mark.parametrize("ablation", [None, "dae"])
def test_the_printed_objective_trains_and_labels_new_rows(topics, ablation):
    model = fit(topics.matrix, 3, objective="paper", ablation=ablation, n_steps=20)
    curves = model.training_curves_
    assert list(curves) == ["reconstruction", "penalty", "mixture", "covariance", "cross"]
    assert curves["penalty"][-1] < curves["penalty"][10] < curves["penalty"][0]
    assert ablation or curves["cross"][-1] < curves["cross"][10]
    assert model.start_row_labels_ is None
    np.testing.assert_array_equal(model.predict(topics.matrix[:7]), model.row_labels_[:7])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "audio"}, "preset must be one of auto, text, image"),
        ({"objective": "best"}, "objective must be"),
        ({"ablation": "all"}, "ablation must be"),
        ({"n_steps": 0}, "n_steps must be"),
        ({"cross_weight": -1}, "cross_weight must be"),
        ({"penalty_weight": 2}, "has no penalty"),
        ({"device": "abacus"}, "no device 'abacus'"),
        ({"objective": "paper", "n_column_clusters": 3}, "as many column clusters"),
    ],
)
def test_bad_options_are_named(topics, options, message):
    with pytest.raises(ReccoError, match=message):
        fit(topics.matrix, **options)


def test_missing_cells_and_huge_matrices_are_refused(topics):
    model = fit(topics.matrix, 3, n_steps=20)
    topics.matrix[0, 0] = np.nan
    for method in (model.predict, model.fit):
        with pytest.raises(ReccoError, match="missing cells"):
            method(topics.matrix)
    with pytest.raises(ReccoError, match="at most 250,000"):
        fit(sparse.eye_array(250_001))


def test_importing_the_estimator_does_not_import_torch():
    code = "import sys, recco.cluster.deepcc; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("name", "least"), [("webkb4", 0.718), ("classic3", 0.99), ("coil20", 0.88)]
)
def test_training_improves_on_its_start_on_real_data(data, name, least):
    matrix = read_matrix(data / "matrices" / f"{name}.mat")
    model = fit(matrix.values, len(np.unique(matrix.labels)))
    start = accuracy(matrix.labels, model.start_row_labels_)
    assert accuracy(matrix.labels, model.row_labels_) >= max(least, start + 0.01)
