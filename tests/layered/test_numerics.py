"""The sampler's float32 building blocks, against NumPy and SciPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from recco.layered import algebra, normal, simd


def test_the_normal_cdf_and_its_inverse():
    points = np.linspace(-9, 9, 361, dtype=np.float32)
    np.testing.assert_allclose([normal.cdf(x) for x in points], stats.norm.cdf(points), atol=1e-6)
    inner = points[(points > -7) & (points < 3)]
    np.testing.assert_allclose(
        [normal.quantile(np.float32(normal.cdf(x))) for x in inner], inner, atol=1e-3
    )


@pytest.mark.parametrize(("low", "high"), [(-np.inf, -1), (-0.5, 2), (2.5, np.inf), (0.3, 0.35)])
def test_truncated_draws_have_the_truncated_distribution(low, high):
    bounds = np.float32(low), np.float32(high)
    uniforms = np.linspace(0.0005, 0.9995, 1000, dtype=np.float32)
    draws = [normal.truncated(*bounds, uniform) for uniform in uniforms]
    assert stats.kstest(draws, stats.truncnorm(low, high).cdf).statistic < 0.002
    assert normal.mass(*bounds) == pytest.approx(np.diff(stats.norm.cdf([low, high]))[0], abs=2e-6)


def test_a_draw_far_in_the_tail_stays_finite_and_inside():
    for uniform in np.float32([0, 0.5, 1]):
        assert 30 <= normal.truncated(np.float32(30), np.float32(np.inf), uniform) < 31


@pytest.mark.parametrize(("count", "width"), [(1, 16), (300, 32)])
def test_gram_and_cholesky(count, width):
    design = np.random.default_rng(0).standard_normal((count, width), np.float32)
    square = np.eye(width, dtype=np.float32)
    expected = design.T.astype(float) @ design + square
    algebra.add_gram(design, width, square)
    np.testing.assert_allclose(np.triu(square), np.triu(expected), atol=1e-3)
    algebra.cholesky(square, width - 1)
    np.testing.assert_allclose(np.triu(square)[:-1], np.linalg.cholesky(expected).T[:-1], atol=1e-4)
    assert algebra.dot(design, 0, design, 0) == pytest.approx(design[0] @ design[0], rel=1e-5)


def test_gram_and_cholesky_of_every_size():
    """These sizes meet every mix of tiles. The padding holds other numbers, as it does in use."""
    rng = np.random.default_rng(0)
    for size in range(1, 101):
        width = simd.padded(size + 1)
        design = rng.standard_normal((2 * algebra.TILE + size, width), np.float32)
        square = np.eye(width, dtype=np.float32)
        expected = (design.T.astype(float) @ design + square)[: size + 1, : size + 1]
        algebra.add_gram(design, size + 1, square)
        gram = np.triu(square)[: size + 1, : size + 1]
        np.testing.assert_allclose(gram, np.triu(expected), atol=1e-3)
        algebra.cholesky(square, size)
        factor = np.triu(square)[:size, : size + 1]
        np.testing.assert_allclose(factor, np.linalg.cholesky(expected).T[:size], atol=1e-4)


def test_the_tiles_of_processors_without_avx512():
    check = test_gram_and_cholesky_of_every_size.__name__
    program = f"import runpy; runpy.run_path({__file__!r})[{check!r}]()"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
