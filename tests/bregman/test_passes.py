"""Each compiled pass and step against the plain NumPy path, and that against its definition."""

import numpy as np
import pytest
from scipy import sparse

from recco.bregman.data.cells import BATCH, Guess
from recco.bregman.data.matrices import SparseCells, dense_cells
from recco.bregman.divergences import IDivergence, Squared
from recco.bregman.mbi import pose
from recco.bregman.model import Axis, Model
from recco.bregman.steps import refit_axis
from tests.bregman.plain import PlainCells, random_matrix


def random_model(cells, divergence, scheme):
    rng = np.random.default_rng(0)
    problem = pose(cells, divergence, scheme, shrinkage=0.5)
    labels = [rng.integers(size, size=n) for size, n in zip((3, 2), cells.shape, strict=True)]
    axes = [
        Axis(own, rng.normal(0, 0.2, len(own)) * (scheme >= 3), rng.normal(0, 0.2, details.shape))
        for own, _, details in Model.neutral(problem, (3, 2), labels).axes
    ]
    return Model(problem, rng.normal(0, 0.3, (3, 2)), tuple(axes))


def both_kinds(kind):
    values, weights = random_matrix(seed=0)
    if kind == "sparse":
        values = np.nan_to_num(values)
        return SparseCells(sparse.csr_array(values)), PlainCells(values)
    values = {"stars": (5 * values).round(), "halves": (10 * values).round() / 2}.get(kind, values)
    weights = weights if kind == "weighted" else None
    return dense_cells(values, weights), PlainCells(values, weights)


every_kind = pytest.mark.parametrize("kind", ["masked", "stars", "halves", "weighted", "sparse"])
compiled = pytest.mark.parametrize("divergence", ["squared", "i-divergence"])
both_axes = pytest.mark.parametrize("axis", [0, 1])


@compiled
def test_plain_sums_are_the_loss_and_its_derivatives(divergence):
    plain = both_kinds("weighted")[1]
    model = random_model(plain, divergence, 4)
    problem = model.problem

    def loss(shift):
        x = model.with_blocks(model.blocks + shift).reconstruct()
        gains = problem.divergence(plain.values, x) - problem.divergence(
            plain.values, problem.centre
        )
        by_cell = np.nan_to_num(plain.weights * gains) / problem.divergence.factor
        return by_cell @ np.eye(2)[model.labels[1]]

    below, here, above = loss(-1e-4), loss(0), loss(1e-4)
    expected = here, (above - below) / 2e-4, (above - 2 * here + below) / 1e-8
    np.testing.assert_allclose(plain.sums(model, 0), expected, atol=1e-5)


@every_kind
@compiled
@both_axes
@pytest.mark.parametrize("scheme", [1, 3, 4])
@pytest.mark.parametrize("max_copied", [0, 10**6])
def test_bare_sums(kind, divergence, axis, scheme, max_copied, monkeypatch):
    monkeypatch.setattr("recco.bregman.data.matrices.MAX_COPIED", max_copied)
    monkeypatch.setattr("recco.bregman.data.matrices.CHUNK", 40)
    cells, plain = both_kinds(kind)
    model = random_model(cells, divergence, scheme)
    fast, slow = cells.bare_sums(model, axis), plain.bare_sums(model, axis)
    np.testing.assert_allclose(fast[1:], slow[1:], atol=1e-12)
    assert fast.loss.sum() == pytest.approx(slow.loss.sum())
    if scheme == 4:
        np.testing.assert_allclose(fast.loss, slow.loss, atol=1e-12)


@both_axes
@pytest.mark.parametrize("n_rows", [2**16, 2**16 + 1])
def test_positions_at_the_edge_of_sixteen_bits(n_rows, axis):
    values = np.random.default_rng(0).integers(1, 6, (n_rows, 2)).astype(float)
    cells = dense_cells(values)
    model = random_model(cells, "squared", 3)
    fast, slow = cells.bare_sums(model, axis), PlainCells(values).bare_sums(model, axis)
    np.testing.assert_allclose(fast[1:], slow[1:], atol=1e-8)


@pytest.mark.parametrize(
    ("last", "dtype"),
    [(255, "u1"), (256, "f4"), (-1, "f4"), (0.5, "f4"), (0.1, "f8"), (1e300, "f8")],
)
def test_passes_read_the_narrowest_type_that_holds_every_value(last, dtype):
    values = np.append(np.ones(BATCH), last)
    read = dense_cells(values[None]).arrays(slice(0, 1))[2]
    assert read.dtype == dtype
    np.testing.assert_array_equal(read, values)


@every_kind
def test_residual_products(kind):
    cells, plain = both_kinds(kind)
    rng = np.random.default_rng(0)
    n_rows, n_columns = cells.shape
    guess = Guess(rng.random(n_rows), rng.random(n_columns), rng.random(n_columns))
    vectors, scales = rng.random((n_columns, 6)), rng.random(n_rows)
    gaps = plain.values - np.outer(guess.rows, guess.columns) - guess.shifts
    residuals = np.nan_to_num(plain.weights * gaps)
    left, right = cells.residual_products(guess, vectors, scales)
    np.testing.assert_allclose(left, residuals @ vectors)
    np.testing.assert_allclose(right, residuals.T @ np.diag(scales) @ residuals @ vectors)


@both_axes
@pytest.mark.parametrize("scheme", [1, 3])
@pytest.mark.parametrize("base", [Squared, IDivergence])
def test_compiled_step_agrees_with_newtons_method(base, scheme, axis, monkeypatch):
    class Uncompiled(base):
        pass

    monkeypatch.setattr("recco.bregman.shifts.NEWTON_STEPS", 12)
    cells, plain = both_kinds("weighted")
    fast = refit_axis(cells, random_model(cells, base(), scheme), axis, relabel=True)
    slow = refit_axis(plain, random_model(plain, Uncompiled(), scheme), axis, relabel=True)
    np.testing.assert_array_equal(fast.own.labels, slow.own.labels)
    np.testing.assert_allclose(fast.own.effects, slow.own.effects, atol=1e-9)
