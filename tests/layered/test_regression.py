"""Sparse regression with a variance a group, against ridge regression and planted variances."""

import numpy as np
import pytest
from scipy import sparse

from recco.layered.regression import SparseRegression


@pytest.fixture(scope="module")
def planted():
    """Two columns of 150 categories. The first has effects with a variance of 0.25."""
    rng = np.random.default_rng(0)
    categories = rng.integers(150, size=(2, 3000))
    design = sparse.hstack([sparse.eye_array(150, format="csr")[c] for c in categories])
    targets = rng.normal(0, 0.5, 150)[categories[0]] + rng.standard_normal(3000)
    return design.astype(np.float32), np.repeat(np.arange(2, dtype=np.int32), 150), targets


def test_variances_and_coefficients_are_found(planted):
    design, groups, targets = planted
    regression = SparseRegression(design, groups, 2)
    found = regression.posterior_mean(
        targets, np.ones(3000, np.float32), 60, np.random.default_rng(0)
    )
    assert regression.variances == pytest.approx([0.25, 0], abs=0.08)
    useful = design.toarray()[:, :150]
    ridge = np.linalg.solve(useful.T @ useful + 4 * np.eye(150), useful.T @ targets)
    np.testing.assert_allclose(found[:150], ridge, atol=0.08)
    assert np.abs(found[150:]).max() < 0.1


def test_the_score_test_tells_a_useful_group_from_noise(planted):
    design, groups, targets = planted
    data = (targets / targets.std()).astype(np.float32), np.ones(3000, np.float32)
    useful, useless = SparseRegression(design, groups, 2).score_test(
        *data, np.random.default_rng(0)
    )
    assert useful > 10 > 3 > abs(useless)
