import numpy as np
import pytest

from recco.bregman.data.matrices import dense_cells
from recco.compute.bias import fit_offsets
from tests.bregman.plain import random_matrix


def test_offsets_are_the_ridge_regression():
    cells = dense_cells(*random_matrix(seed=0)).triples
    design = np.hstack(
        [np.ones((len(cells), 1)), np.eye(18)[cells.rows], np.eye(14)[cells.columns]]
    )
    weighted = design.T * cells.weights
    terms = np.linalg.solve(weighted @ design + np.diag([0] + [2] * 32), weighted @ cells.values)
    offsets = fit_offsets(cells, shrinkage=2, tol=1e-10)
    np.testing.assert_allclose([offsets.level, *offsets.rows, *offsets.columns], terms, atol=1e-8)


def test_shrinkage_is_the_ratio_of_variances():
    rng = np.random.default_rng(0)
    values = rng.normal(rng.normal(0, 1, (600, 1)) + rng.normal(0, 0.5, 500), 2)
    values[rng.random(values.shape) < 0.9] = np.nan
    offsets = fit_offsets(dense_cells(values).triples)
    assert offsets.row_shrinkage == pytest.approx(4, rel=0.2)
    assert offsets.column_shrinkage == pytest.approx(16, rel=0.2)
