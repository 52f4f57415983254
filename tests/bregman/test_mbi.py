import numpy as np
import pytest

from recco.bregman.data.matrices import dense_cells
from recco.bregman.mbi import minimum_bregman_information
from recco.bregman.objective import Shrinkage
from tests.bregman.plain import random_matrix

LABELS = [np.arange(18) % 3, np.arange(14) % 2]


def closed_form(values, weights, scheme, divergence):
    def mean(rows, columns):
        rows, columns = (np.equal.outer(keys, keys) for keys in (rows, columns))
        return rows @ (weights * values) @ columns / (rows @ weights @ columns)

    (r, c), (u, v) = LABELS, map(np.arange, values.shape)
    kept, overlap = {
        1: ([mean(r, c)], []),
        2: ([mean(r, 0 * v), mean(0 * u, c)], [mean(0 * u, 0 * v)]),
        3: ([mean(u, 0 * v), mean(0 * u, v), mean(r, c)], [mean(r, 0 * v), mean(0 * u, c)]),
        4: ([mean(u, c), mean(r, v)], [mean(r, c)]),
    }[scheme]
    if divergence == "squared":
        return sum(kept) - sum(overlap)
    return np.prod(kept, axis=0) / np.prod(overlap, axis=0)


@pytest.mark.parametrize("scheme", [1, 2, 3, 4])
@pytest.mark.parametrize("divergence", ["squared", "i-divergence"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_full_matrix_gives_the_closed_forms(divergence, scheme, weighted):
    values, weights = random_matrix(seed=0, missing=0)
    weights = np.outer(weights[:, 0], weights[0]) if weighted else np.ones_like(values)
    model = minimum_bregman_information(dense_cells(values, weights), LABELS, divergence, scheme)
    expected = closed_form(values, weights, scheme, divergence)
    np.testing.assert_allclose(model.reconstruct(), expected, atol=1e-8)


@pytest.mark.parametrize("scheme", [1, 3, 4])
@pytest.mark.parametrize(
    "shrinkage", [Shrinkage((0, 0), 0), Shrinkage((3, 3), 3), Shrinkage((0.5, 9), 2)]
)
def test_squared_is_the_ridge_regression_on_all_tables(scheme, shrinkage):
    """With an empty block and an empty row, where only the penalty decides."""
    values, weights = random_matrix(seed=1)
    values[np.ix_(LABELS[0] == 0, LABELS[1] == 0)] = values[1] = np.nan
    u, v = np.indices(values.shape).reshape(2, -1)
    r, c = LABELS[0][u], LABELS[1][v]
    tables = [r, c, 2 * r + c] + (scheme >= 3) * [u, v] + (scheme == 4) * [2 * u + c, 3 * v + r]
    design = np.hstack([np.eye(keys.max() + 1)[keys] for keys in tables])
    measure, z = np.where(np.isnan(values), 0, weights).ravel(), np.nan_to_num(values).ravel()
    design -= np.average(design, axis=0, weights=measure)  # the level is free
    level = np.average(z, weights=measure)
    ridges = [shrinkage.blocks] * 3 + [*shrinkage.effects] + [shrinkage.blocks] * 2
    penalty = np.repeat(ridges[: len(tables)], [keys.max() + 1 for keys in tables])
    normal = design.T * measure @ design + np.diag(penalty)
    expected = level + design @ np.linalg.pinv(normal, 1e-10) @ (design.T * measure @ (z - level))

    cells = dense_cells(values, weights)
    model = minimum_bregman_information(cells, LABELS, "squared", scheme, shrinkage)
    np.testing.assert_allclose(model.reconstruct().ravel(), expected, atol=1e-5)


def test_a_large_level_costs_no_accuracy():
    values, weights = random_matrix(seed=2)
    low, high = (
        minimum_bregman_information(dense_cells(values + level, weights), LABELS).reconstruct()
        for level in (0, 1e8)
    )
    np.testing.assert_allclose(high - 1e8, low, atol=1e-5)


def test_a_link_beyond_its_domain_answers_the_largest_value():
    cells = dense_cells(np.array([[1.0, 10], [10, np.nan]]))
    model = minimum_bregman_information(cells, np.zeros((2, 2), int), "itakura-saito")
    np.testing.assert_allclose(model.reconstruct(), [[1, 10], [10, 10]], rtol=1e-6)
