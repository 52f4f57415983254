"""A small weighted k-means for starts. scikit-learn's takes longer to set up than a whole fit."""

import numpy as np

from recco.compute.arrays import Floats, Ints
from recco.compute.kernels import kernel

SAMPLE = 500
SAMPLE_PER_CLUSTER = 40
"""Points that the centres are fitted to. Forty place a centre within a sixth of their spread."""
N_SEED_TRIALS = 4
"""Greedy k-means++ usually tries 2 + log k points for each centre; this is that for k near 8."""
MAX_STEPS = 12
"""Of Lloyd's algorithm. The fit that follows does the fine work."""


def kmeans(
    points: Floats, weights: Floats, n_clusters: int, n_tries: int, rng: np.random.Generator
) -> Ints:
    """Label every point by the best of `n_tries` sets of centres, fitted to a sample."""
    points = np.ascontiguousarray(points)
    sample, shares = points, weights
    if len(points) > (n_sampled := SAMPLE + SAMPLE_PER_CLUSTER * n_clusters):
        cumulative = np.cumsum(weights)
        draws = (np.arange(n_sampled) + rng.random(n_sampled)) / n_sampled * cumulative[-1]
        sample, shares = points[np.searchsorted(cumulative[:-1], draws)], np.ones(n_sampled)
    tries = (
        _lloyd(sample, shares, _seed(sample, shares, rng.random((n_clusters, N_SEED_TRIALS))))
        for _ in range(n_tries)
    )
    centres, _ = min(tries, key=lambda found: found[1])
    return _nearest(points, centres)[0]


@kernel
def _nearest(points: Floats, centres: Floats) -> tuple[Ints, Floats]:
    labels, least = np.zeros(len(points), np.int32), np.empty(len(points))
    for point in range(len(points)):
        best, nearest = 0, np.inf
        for centre in range(len(centres)):
            distance = 0.0
            for axis in range(points.shape[1]):
                distance += (points[point, axis] - centres[centre, axis]) ** 2
            if distance < nearest:
                best, nearest = centre, distance
        labels[point], least[point] = best, nearest
    return labels, least


@kernel
def _seed(points: Floats, weights: Floats, draws: Floats) -> Floats:
    """Greedy k-means++: of a few points drawn by their distance, each centre is the best."""
    chosen = np.zeros(len(draws), np.int64)
    chances, least = weights, np.full(len(points), np.inf)
    for centre in range(len(draws)):
        total, best_cost, best_least = chances.sum(), np.inf, least
        for draw in draws[centre, : 1 if centre == 0 else N_SEED_TRIALS]:
            point, below = 0, chances[0]
            while below <= draw * total and point < len(points) - 1:
                point += 1
                below += chances[point]
            distances, cost = _nearest(points, points[point : point + 1])[1], 0.0
            for other in range(len(points)):
                distances[other] = min(distances[other], least[other])
                cost += weights[other] * distances[other]
            if cost < best_cost:
                chosen[centre], best_cost, best_least = point, cost, distances
        least = best_least
        chances = weights * least
    return points[chosen]


@kernel
def _lloyd(points: Floats, weights: Floats, centres: Floats) -> tuple[Floats, float]:
    cost = np.inf
    for _ in range(MAX_STEPS):
        labels, distances = _nearest(points, centres)
        masses, before, cost = np.zeros(len(centres)), cost, 0.0
        for point in range(len(points)):
            label = labels[point]
            cost += weights[point] * distances[point]
            masses[label] += weights[point]
            pull = weights[point] / masses[label]
            for axis in range(points.shape[1]):  # a running mean, which forgets the old centre
                centres[label, axis] += pull * (points[point, axis] - centres[label, axis])
        if cost >= 0.999 * before:
            break
    return centres, cost
