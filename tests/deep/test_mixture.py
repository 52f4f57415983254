import numpy as np
import pytest
from scipy import special, stats

torch = pytest.importorskip("torch")

from recco.deep import mixture  # noqa: E402
from recco.deep.coclustering.paper import FullMixture  # noqa: E402

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(40, 3)) * [1, 2, 3] + 5
MEMBERSHIPS = RNG.dirichlet([0.5, 1], size=40)
SHARES = MEMBERSHIPS.mean(axis=0)
MEANS = [np.average(POINTS, axis=0, weights=weights) for weights in MEMBERSHIPS.T]
COVARIANCES = [np.cov(POINTS.T, aweights=weights, bias=True) for weights in MEMBERSHIPS.T]


def log_joint(kind, memberships=MEMBERSHIPS):
    points = torch.tensor(POINTS)
    return kind.estimate(points, torch.tensor(memberships), floor=0.1).log_joint(points)


def expected_log_joint(covariances):
    densities = [
        stats.multivariate_normal(mean, covariance + 0.1 * np.eye(3)).logpdf(POINTS)
        for mean, covariance in zip(MEANS, covariances, strict=True)
    ]
    return np.log(SHARES) + np.column_stack(densities)


def test_the_tied_mixture_matches_scipy():
    pooled = np.diag(np.diag(np.average(COVARIANCES, axis=0, weights=SHARES)))
    expected = expected_log_joint([pooled, pooled])
    np.testing.assert_allclose(log_joint(mixture.TiedMixture), expected, rtol=1e-5)


def test_the_full_mixture_matches_scipy():
    expected = expected_log_joint(COVARIANCES)
    np.testing.assert_allclose(log_joint(FullMixture), expected, rtol=1e-5)


def test_the_bound_is_the_likelihood_less_the_divergence_from_the_posterior():
    joint = expected_log_joint(COVARIANCES)
    likelihood = special.logsumexp(joint, axis=1).mean()
    divergence = stats.entropy(MEMBERSHIPS, special.softmax(joint, axis=1), axis=1).mean()
    bound = mixture.variational_bound(torch.tensor(joint), torch.tensor(MEMBERSHIPS).log())
    assert mixture.log_likelihood(torch.tensor(joint)).item() == pytest.approx(likelihood)
    assert bound.item() == pytest.approx(likelihood - divergence)


@pytest.mark.parametrize("kind", [mixture.TiedMixture, FullMixture])
def test_an_empty_cluster_stays_finite(kind):
    assert log_joint(kind, np.tile([1.0, 0.0], (40, 1))).isfinite().all()


def test_standardising_gives_z_scores():
    scores = mixture.standardised(torch.tensor(POINTS))
    np.testing.assert_allclose(scores, stats.zscore(POINTS), atol=1e-5)
