"""Self-training targets for images: labels spread along the graph of neighbours."""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from recco.compute.arrays import Floats, Ints
from recco.deep.coclustering.starts import smoothed_labels

WALK_STEPS = 15
"""Enough for a few seeds to reach most of their cluster. With 4, it gained little."""
RESEEDINGS = 3
"""For each target. A network blurs small moves, so after only one it learns little."""
N_CHAINS = 2
"""Searches that run beside the network's. Alone, it stuck in a poor optimum in half its runs."""
EXPLORING_SHARE = 0.5
"""Of the training, after which the chains stop, so that the network has time to learn the best."""
FINAL_SEED_SHARE = 0.6
"""Of a cluster of mean size. By then nearly every row lies beside a seed, and the labels settle."""


def normalised_cut(graph: sparse.csr_array, n_clusters: int, labels: Ints) -> float:
    """The sum over clusters of the share of their links' weight that leaves them; 1 if empty."""
    members = np.eye(n_clusters)[labels]
    links = members.T @ (graph @ members)
    return float(n_clusters - normalize(links, norm="l1").trace())


class IncrementalReseeding:
    """Incremental reseeding (INCRES), from the network's labels.

    Each cluster plants seeds on some of its rows, random walks spread them, and every row joins
    the cluster that visits it most. While seeds are few, a whole group of rows can change cluster,
    which gradient steps never achieve. Their number grows as training goes on.

    Reseeding favours clusters of equal size, and would carve up a large one. So its labels only
    replace the last targets, at first `labels`, if their normalised cut is no worse.
    """

    def __init__(self, graph: sparse.csr_array, labels: Ints, rng: np.random.Generator) -> None:
        self.graph, self.labels, self.rng = graph, labels, rng
        self.chains = [labels] * N_CHAINS
        self.walk = sparse.csr_array(normalize(graph, norm="l1").T)

    def __call__(self, memberships: Floats, progress: float) -> Floats:
        """The targets, when the share `progress` of the training is done."""
        n_rows, n_clusters = memberships.shape
        mean_size = n_rows / n_clusters
        first, last = np.sqrt(mean_size) / 2, FINAL_SEED_SHARE * mean_size
        n_seeds = int(np.ceil(first * (last / first) ** progress))
        candidates = [self._reseed(memberships.argmax(axis=1), n_clusters, n_seeds)]
        if progress < EXPLORING_SHARE:
            self.chains = [self._reseed(chain, n_clusters, n_seeds) for chain in self.chains]
            candidates += self.chains
        cut = partial(normalised_cut, self.graph, n_clusters)
        self.labels = min(*candidates, self.labels, key=cut)
        return smoothed_labels(self.labels, n_clusters)

    def visits(self, seeds: Floats) -> Floats:
        """How often walks from each column's seeds are expected at each row."""
        visits = np.zeros_like(seeds)
        for _ in range(WALK_STEPS):
            seeds = self.walk @ seeds
            visits += seeds
        return visits

    def _reseed(self, labels: Ints, n_clusters: int, n_seeds: int) -> Ints:
        for _ in range(RESEEDINGS):
            visits = self.visits(self._plant(labels, n_clusters, n_seeds))
            labels = np.where(visits.any(axis=1), visits.argmax(axis=1), labels)
        return labels

    def _plant(self, labels: Ints, n_clusters: int, n_seeds: int) -> Floats:
        """A unit of mass for each cluster, shared by its seeds. An empty one starts anywhere."""
        seeds = np.zeros((len(labels), n_clusters), np.float32)
        for cluster in range(n_clusters):
            members = np.flatnonzero(labels == cluster)
            if len(members) == 0:
                members = self.rng.integers(len(labels), size=1)
            chosen = self.rng.permutation(members)[:n_seeds]
            seeds[chosen, cluster] = 1 / len(chosen)
        return seeds
