"""Each draw of the sampler against its distribution, worked out another way."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from recco.layered import coclusters, conditionals, cutpoints, priors
from recco.layered.workspace import Link, Row, Scratch, State, Traits

N_DRAWS = 6000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def single(values):
    return np.array(values, np.float32)


def random_traits(size, rng):
    root = rng.normal(0, 0.4, (size, size))
    precision = root @ root.T + 2 * np.eye(size)
    return Traits(single(np.zeros(size)), single(rng.normal(0, 0.3, size)), single(precision))


def row_of(count, **fields):
    ones = {name: np.ones(count, np.float32) for name in Row._fields}
    ones |= {
        "design": np.zeros((count, 16), np.float32),
    }
    return Row(**(ones | fields))


def gram_of(*terms):
    design = np.column_stack(terms)
    return single(np.triu(design.T @ design))


def assert_gaussian(draws, mean, covariance):
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (np.array(draws) - mean).T)
    np.testing.assert_allclose(whitened.mean(axis=1), 0, atol=0.06)
    np.testing.assert_allclose(np.cov(whitened), np.eye(len(mean)), atol=0.09)


def assert_moments(draws, grid, log_density):
    chances = softmax(log_density)
    mean = chances @ grid
    deviation = np.sqrt(chances @ (grid - mean) ** 2)
    assert np.mean(draws) == pytest.approx(mean, abs=0.1 * deviation)
    assert np.std(draws) == pytest.approx(deviation, rel=0.07)


@pytest.mark.parametrize("relaxation", [0.0, -0.5])
def test_offset_and_factors_are_a_bayesian_regression(rng, relaxation):
    design, traits = single(rng.standard_normal((20, 16))), random_traits(18, rng)
    traits.values[15:] = 0.7, -0.2, 0.4
    # The prior given the last three traits, from the covariance rather than the precision.
    covariance = np.linalg.inv(traits.precision.astype(float))
    gain = covariance[:15, 15:] @ np.linalg.inv(covariance[15:, 15:])
    prior_mean = traits.mean[:15] + gain @ (traits.values - traits.mean)[15:]
    prior_precision = np.linalg.inv(covariance[:15, :15] - gain @ covariance[15:, :15])
    regressors, target = design[:, :15], design[:, 15]
    posterior = np.linalg.inv(prior_precision + np.exp(0.7) * regressors.T @ regressors)
    mean = posterior @ (prior_precision @ prior_mean + np.exp(0.7) * regressors.T @ target)

    expected, square, change = (single(np.zeros(shape)) for shape in (15, (16, 16), (2, 16)))
    draws = []
    for _ in range(N_DRAWS):
        before = traits.values[:15].copy()
        gram = gram_of(regressors, target - regressors @ before)
        conditionals.draw_linear_traits(gram, 15, traits, relaxation, expected, square, change, rng)
        draws.append(traits.values[:15].copy())
    np.testing.assert_allclose(expected, mean, atol=1e-4)
    np.testing.assert_allclose(change[0, :15], draws[-1] - before, atol=1e-5)
    assert_gaussian(draws, mean, posterior)


def test_labels_and_offset_of_two_coclusterings(rng):
    tables, logits = single(rng.normal(0, 0.5, (2, 4, 4))), single(rng.normal(0, 0.5, (2, 4)))
    clusters = rng.integers(4, size=(2, 9), dtype=np.uint8)
    latents, roots = rng.normal(0.5, 1, 9), single(rng.uniform(0.5, 1.5, 9))
    traits = Traits(single(np.zeros(16)), single(np.full(16, 0.2)), single(3 * np.eye(16)))
    traits.values[15] = 0.4
    effects = tables[0][:, None, clusters[0]] + tables[1][None, :, clusters[1]]
    covariance = np.diag(np.exp(-0.4) / roots**2) + 1 / 3  # with the offset integrated out
    fit = stats.multivariate_normal(np.full(9, 0.2), covariance).logpdf(latents - effects)
    chances = softmax(fit + logits[0][:, None] + logits[1])
    offsets = 0.2 + (latents - effects - 0.2) @ np.linalg.solve(covariance, np.ones(9)) / 3

    labels, seen, drawn = np.zeros(2, np.uint8), np.zeros((4, 4)), []
    terms = roots[:, None] * np.column_stack([np.ones(9), *np.eye(4)[clusters]])
    for _ in range(N_DRAWS):
        gram = gram_of(terms, roots * (latents - effects[*labels] - traits.values[0]))
        coclusters.redraw_labels(
            gram, 9, np.exp(0.4), labels, logits, tables, traits, single(np.zeros((3, 4))), rng
        )
        seen[*labels] += 1 / N_DRAWS
        drawn.append(traits.values[0])
    after = gram_of(terms, roots * (latents - effects[*labels] - traits.values[0]))
    np.testing.assert_allclose(gram[:9], after[:9], atol=1e-4)
    np.testing.assert_allclose(seen, chances, atol=0.025)
    assert np.mean(drawn) == pytest.approx((chances * offsets).sum(), abs=0.02)


def test_log_precision(rng):
    draws = [0.0]
    for _ in range(N_DRAWS):
        draws.append(conditionals.step_log_precision(draws[-1], 6.0, 2.5, -0.3, 2.0, rng))
    grid = np.linspace(-4, 4, 801)
    assert_moments(draws, grid, 3 * grid - 1.25 * np.exp(grid) - (grid + 0.3) ** 2)


def test_cutpoints_and_latents_of_a_user_with_weights(rng):
    link = Link(np.array([-1.0, 0, 1]), np.arange(4) - 1, np.zeros(4), 1)
    categories = rng.integers(4, size=12, dtype=np.uint8)
    scores, root_precision = single(rng.normal(0, 1, 12)), single(rng.uniform(0.7, 1.4, 12))
    row = row_of(12, scores=scores, root_precision=root_precision, weights=single([1, 1, 0.3] * 4))
    traits = Traits(single(np.zeros(2)), single([0.1, -0.2]), single([[4, -2], [-2, 5]]))
    state = State(traits.values[None], np.zeros((1, 15)), None, np.zeros((1, 0)))
    scratch, draws = Scratch.allocate(12, state, link), []
    for turn in range(5 * N_DRAWS):
        cutpoints.step_cutpoints(row, categories, traits, link, turn % 2, scratch, rng)
        draws.append(traits.values.copy())

    def bounds(log_gaps):
        cuts = np.array([-np.inf, -np.exp(log_gaps[0]), 0, np.exp(log_gaps[1]), np.inf])
        return (cuts[[categories, categories + 1]] - scores) * root_precision

    grid = np.mgrid[-2.5:2:40j, -2.5:2:40j].reshape(2, -1).T
    fit = [
        row.weights @ np.log(np.diff(stats.norm.cdf(bounds(s)), axis=0)[0] + 1e-99) for s in grid
    ]
    prior = stats.multivariate_normal(traits.mean, np.linalg.inv(traits.precision)).logpdf(grid)
    for gap in range(2):
        assert_moments(np.array(draws)[:, gap], grid[:, gap], fit + prior)

    latents = np.empty((N_DRAWS, 12), np.float32)
    for draw in latents:
        cutpoints.draw_latents(row, categories, traits.values, link, scratch, draw, rng)
    exact = stats.truncnorm(*bounds(traits.values), scores, 1 / root_precision)
    assert stats.kstest(exact.cdf(latents).ravel(), "uniform").pvalue > 0.01


def test_coefficients_of_the_traits_prior(rng):
    features, traits = rng.standard_normal((7, 3)), rng.standard_normal((7, 2))
    precision, own_precision = np.array([[2, 0.8], [0.8, 1]]), np.array([[1, -0.5], [-0.5, 3]])
    by_feature, gram, moments = np.array([0.5, 2, 6]), features.T @ features, features.T @ traits
    posterior = np.linalg.inv(
        np.kron(gram, precision) + np.kron(np.diag(by_feature), own_precision)
    )
    draws = [
        priors.draw_coefficients(gram, moments, precision, by_feature, own_precision, rng).ravel()
        for _ in range(N_DRAWS)
    ]
    assert_gaussian(draws, posterior @ (moments @ precision).ravel(), posterior)


def test_precision_matrices_are_wishart(rng):
    scatter, spreads = np.array([[3, 1.5], [1.5, 2]]), np.array([0.5, 1])
    draws = [priors.draw_precision(scatter, 5, spreads, 2, rng) for _ in range(N_DRAWS)]
    exact = stats.wishart(5 + 2 + 2, np.linalg.inv(scatter + np.diag(2 * spreads**2)))
    np.testing.assert_allclose(np.mean(draws, axis=0), exact.mean(), rtol=0.04)
    np.testing.assert_allclose(np.var(draws, axis=0), exact.var(), rtol=0.12)


def test_the_tables_equations_are_those_of_a_regression_on_blocks(rng):
    labels, clusters = np.array([2, 1], np.uint8), rng.integers(4, size=(2, 30))
    regressors, residuals, change = (rng.standard_normal(shape) for shape in ((30, 3), 30, 3))
    gram, equations = gram_of(regressors, *np.eye(4)[clusters], residuals), np.zeros((32, 33))
    coclusters.add_table_equations(gram, 11, 1.5, labels, single(change), equations)
    blocks = np.zeros((30, 2, 4, 4))
    for layer in range(2):
        blocks[np.arange(30), layer, labels[layer], clusters[layer]] = 1
    design = np.column_stack([blocks.reshape(30, 32), residuals - regressors @ change])
    np.testing.assert_allclose(equations, 1.5 * (design.T @ design)[:32], atol=1e-4)


def test_an_effect_of_a_table_has_its_marginal_posterior(rng):
    tables, equations, draws = np.zeros((1, 4, 4)), np.zeros((16, 17)), []
    for _ in range(3 * N_DRAWS):
        equations[5, [5, 16]] = 30, 9 - 30 * tables[0, 1, 1]
        tables = coclusters.draw_tables(tables, equations, rng)
        draws.append(tables[0, 1, 1])
    grid = np.linspace(-2, 2, 801)
    prior = stats.t(4, scale=np.sqrt(0.04 / 2)).logpdf(grid)  # a normal with a Gamma precision
    assert_moments(draws, grid, prior + 9 * grid - 15 * grid**2)


def test_the_label_prior_learns_planted_chances(rng):
    features = single(np.column_stack([np.ones(4000), rng.standard_normal(4000)]))
    chances = softmax(features @ rng.normal(0, 0.7, (2, 4)), axis=1)
    labels = (chances.cumsum(axis=1) < rng.random((4000, 1))).sum(axis=1, keepdims=True)
    prior = priors.LabelPrior(features, 1, 4)
    for _ in range(40):
        prior.draw(labels, rng)
    assert np.abs(softmax(prior.logits[:, 0], axis=1) - chances).mean() < 0.02
