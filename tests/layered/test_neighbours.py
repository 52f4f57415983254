"""The neighbour correction's kernel, against dense matrices."""

import numpy as np
import pytest

from recco.compute.communicator import ALONE
from recco.compute.triples import Triples
from recco.layered import neighbours
from recco.layered.neighbours import SHRINKAGE, Neighbourhood


@pytest.fixture(scope="module")
def residuals():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((200, 150)) < rng.uniform(0.01, 0.3, (200, 1)))
    values, weights = rng.standard_normal(len(users)), rng.uniform(0.5, 2, len(users))
    cells = Triples.from_coordinates(users, items, values, weights, (200, 150))
    return cells.with_values(cells.values.astype(np.float32))


def test_each_user_keeps_the_worthiest_estimates_on_unrated_items(residuals):
    counts = residuals.column_counts.astype(np.float32)
    near = Neighbourhood.fit(residuals, counts, 120, ALONE)
    links = np.zeros((150, 150))
    links[near.items[:, None], near.items[near.neighbours]] = near.strengths
    weights = residuals.to_csr(residuals.weights).toarray()
    support = weights @ links
    estimates = (
        residuals.to_csr(residuals.weights * residuals.values) @ links / (support + SHRINKAGE)
    )
    worth = np.abs(estimates) * np.sqrt(support * np.sqrt(counts)) * (weights == 0)

    lengths, items, found = near.largest_estimates(residuals)
    users = np.repeat(np.arange(200), lengths)
    np.testing.assert_allclose(found, estimates[users, items], rtol=2e-3, atol=1e-6)
    for user in range(200):
        best = np.argsort(-worth[user])[: 10 + residuals.counts[user] * 3 // 4]
        wanted = best[worth[user, best] > 1e-6 * worth[user].sum()]
        assert set(wanted) <= set(items[users == user]) <= set(best)


def test_the_corrections_of_a_huge_log_are_bounded(residuals, monkeypatch):
    monkeypatch.setattr(neighbours, "MAX_CORRECTIONS", 500)
    near = Neighbourhood.fit(residuals, residuals.column_counts.astype(np.float32), 120, ALONE)
    assert 2000 < near.largest_estimates(residuals)[0].sum() <= 500 + 10 * 200
