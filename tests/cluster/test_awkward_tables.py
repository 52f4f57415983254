"""Tables as people have them: with pd.NA, with empty rows, and in mixed units."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

from recco import ReccoWarning
from recco.cluster import (
    BregmanClustering,
    BregmanCoclustering,
    CoclusterImputer,
    CubeCoclustering,
    SoftCoclustering,
    VectorCoclustering,
)
from recco.evaluation.cluster_harness import evaluate_clustering
from recco.evaluation.cluster_metrics import accuracy

GAPPED = np.array([[1, 9, 2], [7, 3, 8], [2, 9, 1], [8, np.nan, 7]])
WITH_NA = np.where(np.isnan(GAPPED), pd.NA, GAPPED)
matrix_methods = pytest.mark.parametrize(
    "method", [BregmanCoclustering, BregmanClustering, SoftCoclustering]
)


@pytest.mark.parametrize(
    "table",
    [
        WITH_NA,
        WITH_NA.tolist(),
        pd.DataFrame(WITH_NA),
        pd.DataFrame(WITH_NA).astype({0: float, 1: "Float64"}),
        pd.DataFrame(GAPPED).astype("string"),
        np.ma.masked_equal(np.nan_to_num(GAPPED).astype(int), 0),
    ],
)
def test_every_kind_of_gap_is_nan(table):
    for answer in (
        lambda given: BregmanCoclustering(2, 2).fit(given).reconstruct(),
        lambda given: CubeCoclustering((2, 2)).fit(given).reconstruct(),
        CoclusterImputer(n_estimators=2).fit_transform,
    ):
        np.testing.assert_allclose(answer(table), answer(GAPPED))


@matrix_methods
@pytest.mark.parametrize("divergence", ["squared", "i-divergence"])
def test_empty_rows_and_columns_are_reconstructed_as_the_means(method, divergence):
    table = np.pad([[1.0, 9], [1, 9], [1, 9], [9, 5]], (0, 1), constant_values=np.nan)
    with pytest.warns(ReccoWarning, match="Every cell is missing in 1 of"):
        model = method(2, divergence=divergence).fit(table)
    np.testing.assert_allclose(model.reconstruct()[-1], [3, 8, 5.5], atol=0.1)
    np.testing.assert_allclose(model.reconstruct()[:-1, -1], [5, 5, 5, 7], atol=0.2)


def test_empty_slices_of_cubes_and_vectors_are_the_means():
    cube = np.full((4, 3, 2), np.nan)
    cube[:3, :2] = np.array([1, 1, 7])[:, None, None] * [1, 10]
    vectors = VectorCoclustering(2, 1, divergence="squared").fit(cube)
    np.testing.assert_allclose(vectors.reconstruct()[3], [[3, 30]] * 3)
    model = CubeCoclustering((2, 1, 2)).fit(cube)
    np.testing.assert_allclose(model.reconstruct()[3], [[3, 30]] * 3)
    np.testing.assert_allclose(model.predict([(3, 2, 1), (2, 2, 0), (0, 0, 0)]), [30, 7, 1])


@matrix_methods
def test_mixed_units_are_standardised_and_restored(method):
    table, classes = load_wine(return_X_y=True)
    with pytest.warns(ReccoWarning, match="are standardised"):
        model = method(3).fit(table)
    assert accuracy(classes, model.row_labels_) > 0.85
    assert accuracy(classes, method(3, standardise=False).fit_predict(table)) < 0.75
    errors = (model.reconstruct() - table) / table.std(axis=0)
    assert np.square(errors).mean() < 0.7


def test_cells_of_weight_zero_do_not_make_units_mixed():
    weights = ~np.isnan(GAPPED)
    assert (
        BregmanCoclustering().fit(np.nan_to_num(GAPPED, nan=-999), weights=weights).units_ is None
    )


def test_the_harness_standardises_for_every_method_or_none():
    table, classes = load_wine(return_X_y=True)
    methods = ["kmeans", "one-sided"]
    assert evaluate_clustering(methods, table, classes, standardise=True)["acc"].min() > 0.9
    assert evaluate_clustering(methods, table, classes, standardise=False)["acc"].max() < 0.75


def test_the_harness_standardises_mixed_units_by_default_but_not_for_counts():
    table, classes = load_wine(return_X_y=True)
    with pytest.warns(ReccoWarning, match="standardised for kmeans"):
        assert evaluate_clustering("kmeans", table, classes)["acc"].item() > 0.9
    with pytest.warns(ReccoWarning, match="ccmod takes the cells for counts"):
        evaluate_clustering("ccmod", table, classes)


def test_a_fitted_estimator_says_what_it_was_fitted_to():
    model = BregmanCoclustering(3, 2)
    unfitted = repr(model)
    assert "fitted" not in unfitted
    assert repr(model.fit(np.eye(5, 4))) == f"{unfitted} fitted to 5 x 4, in 3 x 2 clusters"
