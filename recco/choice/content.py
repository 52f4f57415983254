"""What attributes say about who takes an item, which is all there is to go by for a new one."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from recco.choice.search import minimum
from recco.compute.arrays import UNKNOWN, Floats, Ints
from recco.compute.covariates import Covariates
from recco.compute.exposure import DAMPING
from recco.compute.records import Record, array, part
from recco.compute.triples import Triples

N_CHANNELS = 4
"""Content signals. The three most telling columns get one each, and the rest share the last."""
N_PAIRS = 50_000
"""Pairs of items that one user liked, from which the columns' relevance is judged."""
SIGNIFICANCE = 3.0
"""Standard errors taken off a column's relevance, so that of twenty noise columns none is kept."""
LEAST_RELEVANCE = 0.02
"""In similarities, the weight of a column that says nothing of choices, relative to the best."""
RARITY_POWER = 0.5
"""A match on a feature counts (the share of items that have it)^-0.5."""
PENALTY = 3.0
"""Both regressions' ridge penalty. It halves the effect of a feature that three items have."""
MAX_REGRESSED = 100_000
"""Rows, evenly spread, to which a regression is fitted."""
N_STEPS = 15
"""Steps of conjugate gradients. Under the ridge penalty, more change no list."""


@dataclass(frozen=True, eq=False)
class Regression(Record):
    """A linear predictor of several outputs from sparse features, under a ridge penalty."""

    coefficients: Floats = array("features", "outputs")
    intercepts: Floats = array("outputs")

    @classmethod
    def fit(
        cls, features: sparse.csr_array, outputs: Floats, weights: Floats, penalty: float
    ) -> Regression:
        rows = _some_rows(weights)
        features, outputs = features[rows], outputs[rows].astype(np.float32)
        weights = weights[rows, None].astype(np.float32)
        shares = weights[:, 0] / (weights.sum() or np.float32(1))

        def gradient(fitted: Floats) -> Floats:
            return features.T @ (weights * (fitted - shares @ fitted))

        # Conjugate gradients for all outputs at once, preconditioned by the diagonal.
        diagonal = features.power(2).T @ weights + np.float32(penalty)
        residual = gradient(outputs)
        solution, direction = np.zeros_like(residual), residual / diagonal
        size = (residual * direction).sum(axis=0)
        for _ in range(N_STEPS):
            image = gradient(features @ direction) + np.float32(penalty) * direction
            step = _ratio(size, (direction * image).sum(axis=0))
            solution += step * direction
            residual -= step * image
            size, before = (residual**2 / diagonal).sum(axis=0), size
            direction = residual / diagonal + _ratio(size, before) * direction
        return cls(solution, shares @ (outputs - features @ solution))

    @classmethod
    def of_counts(cls, features: sparse.csr_array, counts: Floats, penalty: float) -> Regression:
        """Predict the logarithm of a count's mean, by a Tweedie regression of power 1.5.

        A list needs the hits. Least squares on log counts is led by the many obscure items, and a
        Poisson regression by the single largest hit.
        """
        rows = _some_rows(counts)
        mean = float(counts[rows].mean()) if len(rows) else 1.0
        features, ratios = features[rows].astype(np.float64), counts[rows] / mean
        steps = np.append(features.power(2).sum(axis=0) + penalty, len(rows) + 1) ** -0.5

        def loss(point: Floats) -> tuple[float, Floats]:
            slopes, intercept = (steps * point)[:-1], steps[-1] * point[-1]
            roots = np.exp((features @ slopes + intercept).clip(-60, 60) / 2)
            value = 2 * (roots + ratios / roots).sum() + penalty * (slopes @ slopes) / 2
            errors = roots - ratios / roots
            return value, steps * np.append(features.T @ errors + penalty * slopes, errors.sum())

        best = (steps * minimum(loss, len(steps))).astype(np.float32)
        return cls(best[:-1, None], best[-1:] + np.float32(np.log(mean)))

    def predict(self, features: sparse.csr_array) -> Floats:
        return features @ self.coefficients + self.intercepts


@dataclass(frozen=True, eq=False)
class Content(Record):
    """Arrays over the features of the items' covariates. Without a table there are none."""

    rarities: Floats = array("features")
    """The weight of a match on each feature, within its column."""
    relevances: Floats = array("features")
    """How much of its column one user's items share beyond chance, from 0 to 1."""
    channels: Floats = array("features")
    """The signal that each feature feeds, or UNKNOWN."""
    most_raters: Floats = array("features")
    """The raters of the most rated item that has the feature."""
    appeal: Regression = part(features="features")
    """Predicts an item's log count."""
    loadings: Regression = part(features="features")
    """Predicts the direction of its loadings in the SVD of who rated what."""

    @classmethod
    def fit(
        cls, covariates: Covariates, liked: Triples, counts: Floats, loadings: Floats
    ) -> Content:
        matrix, is_rated = covariates.matrix, counts > 0
        frequencies = (matrix.power(2).T @ is_rated + 1) / (is_rated.sum() + 1)
        rarities = (frequencies**-RARITY_POWER).astype(np.float32)
        relevances = _relevances(covariates, rarities, liked)
        places = np.argsort(np.argsort(-relevances, kind="stable"))
        channels = np.where(relevances > 0, np.minimum(places, N_CHANNELS - 1), UNKNOWN)
        most_raters = np.zeros(matrix.shape[1], np.float32)
        np.maximum.at(most_raters, matrix.indices, np.repeat(counts, np.diff(matrix.indptr)))
        return cls(
            rarities,
            relevances[covariates.groups].astype(np.float32),
            channels[covariates.groups].astype(np.float32),
            most_raters,
            *_regressions(matrix, counts, loadings),
        )

    def regressed(self, features: sparse.csr_array, counts: Floats, loadings: Floats) -> Content:
        """With its regressions fitted anew, to the items whose count is not 0."""
        appeal, directions = _regressions(features, counts, loadings)
        return replace(self, appeal=appeal, loadings=directions)

    def __len__(self) -> int:
        return len(self.rarities)

    def by_channel(self, features: sparse.csr_array) -> list[sparse.csr_array]:
        """For each channel, the (features, items) matrix that takes a profile to its signal."""
        weights = self.rarities * self.relevances
        weighted = [sparse.diags_array(weights * (self.channels == n)) for n in range(N_CHANNELS)]
        return [(diagonal @ features.T).tocsr() for diagonal in weighted]

    def cosines(self, features: sparse.csr_array, item: int) -> Floats:
        """Every item's likeness to one, by its attributes."""
        weights = np.log1p(self.rarities) * (self.relevances + LEAST_RELEVANCE)
        lengths = np.sqrt(features.power(2) @ weights)
        overlaps = features @ (weights * features[[item]].toarray()[0])
        return _ratio(overlaps, lengths * lengths[item])

    def shareable(self, min_raters: int) -> Content:
        rare = self.most_raters < min_raters
        appeal, loadings = (
            replace(fit, coefficients=np.where(rare[:, None], 0, fit.coefficients))
            for fit in (self.appeal, self.loadings)
        )
        most_raters = np.where(rare, 0, self.most_raters)
        return replace(self, most_raters=most_raters, appeal=appeal, loadings=loadings)


def _regressions(
    features: sparse.csr_array, counts: Floats, loadings: Floats
) -> tuple[Regression, Regression]:
    directions = _ratio(loadings, np.linalg.norm(loadings, axis=1, keepdims=True))
    trust = counts / (counts + DAMPING)
    return (
        Regression.of_counts(features, counts, PENALTY),
        Regression.fit(features, directions, trust, PENALTY),
    )


def _relevances(covariates: Covariates, rarities: Floats, liked: Triples) -> Floats:
    """For each column, the effect size of one user's liking both items on their overlap in it."""
    n_columns, rng = len(covariates.names), np.random.default_rng(0)
    with_pairs = np.flatnonzero(liked.counts > 1)
    if len(with_pairs) == 0 or n_columns == 0:
        return np.zeros(n_columns)
    n_pairs = min(N_PAIRS, int((liked.counts[with_pairs] - 1).sum()))
    # Heavy users know more, but must not decide alone.
    chances = np.sqrt(liked.counts[with_pairs] - 1)
    users = rng.choice(with_pairs, n_pairs, p=chances / chances.sum())
    counts, places = liked.counts[users], rng.integers(liked.counts[users])
    others = (places + rng.integers(1, counts)) % counts
    firsts, seconds = (liked.columns[liked.starts[users] + place] for place in (places, others))
    shuffled = rng.permutation(seconds)
    by_column = sparse.csr_array(
        (rarities, covariates.groups, np.arange(len(rarities) + 1)), (len(rarities), n_columns)
    )
    own = covariates.matrix[firsts]
    true, chance = (
        np.log1p((own.multiply(covariates.matrix[items]) @ by_column).toarray().clip(0))
        for items in (seconds, shuffled)
    )
    # An item overlaps with itself in every column, so such a pair is not a pair by chance.
    gains = (true - chance)[shuffled != firsts]
    if len(gains) == 0:
        return np.zeros(n_columns)
    effects = _ratio(gains.mean(axis=0), gains.std(axis=0)) - SIGNIFICANCE / np.sqrt(len(gains))
    return _ratio(effects.clip(0), effects.max().clip(0))


def _some_rows(weights: Floats) -> Ints:
    rows = np.flatnonzero(weights)
    return rows[:: 1 + len(rows) // MAX_REGRESSED]


def _ratio(above: Floats, below: Floats) -> Floats:
    """0 where `below` is. Unlike `compute.ratios.ratio`, it keeps float32."""
    return above / np.where(below > 0, below, np.inf)
