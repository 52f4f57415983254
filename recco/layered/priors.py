"""Hierarchical priors, as in BPMF, whose means are regressions on the implicit features."""

import numpy as np
from scipy import linalg

from recco.compute.arrays import Floats, Ints
from recco.compute.communicator import ALONE, Communicator
from recco.compute.svd import exact_gram, row_blocks

TRAIT_CONFIDENCE = 100.0
"""The guessed spread of the traits counts as much as this many rows."""
OFFSET_CONFIDENCE = 15.0
"""That of the offsets counts for less, as attributes may explain nearly all of it."""
HALF_RELIABLE = 10
"""At this count, a row's traits owe about as much to its ratings as to their prior."""
COEFFICIENT_CONFIDENCE = 30.0
"""That of the coefficients counts as much as this many features."""
COEFFICIENT_SHARE = 0.14
"""The guessed spread of a coefficient, as a share of its trait's."""
FEATURE_SHAPE = 2.0
"""Of the Gamma prior on a feature's precision: low, so that a few features may matter much."""
LOGIT_PRECISION = 3.0
"""Firm enough that no label becomes certain from the mask alone."""


class TraitPrior:
    """traits[row] ~ N(features[row] @ B, precision^-1), plus the attributes' effect on the offset.

    B is matrix normal, with a precision for each feature and a precision matrix over traits, so the
    data decide which features matter and which traits they explain.

    A row with few ratings mostly repeats the prior that it was drawn from. Counted in full, such
    rows would hold `precision` still for hundreds of sweeps, so they count by their information.
    """

    def __init__(
        self, features: Floats, spreads: Floats, counts: Ints, shards: Communicator
    ) -> None:
        reliability = counts / (counts + HALF_RELIABLE)
        squares, fourth_powers = shards.sum(((reliability**2).sum(), (reliability**4).sum()))
        weights = reliability**2 * squares / fourth_powers
        self.roots = np.sqrt(weights, dtype=np.float32)[:, None]
        self.shards, self.n_effective = shards, shards.sum(weights.sum())
        self.features = features
        self.gram = shards.sum(exact_gram(features))
        self.spreads = spreads
        self.precision = np.diag(spreads**-2.0)
        self.means = np.zeros((len(features), len(spreads)), np.float32)
        self.attribute_effects = np.zeros(len(features), np.float32)
        self.feature_precisions = np.ones(features.shape[1])
        self.coefficient_spreads = spreads * COEFFICIENT_SHARE
        self.coefficient_precision = np.diag(self.coefficient_spreads**-2.0)

    def add_features(self, added: Floats) -> None:
        self.features = np.hstack([self.features, added])
        self.gram = self.shards.sum(exact_gram(self.features))
        self.feature_precisions = np.append(self.feature_precisions, np.ones(added.shape[1]))

    def of_offsets(self, traits: Floats) -> tuple[Floats, float]:
        """The prior means and the precision of the offsets, given the other traits."""
        slopes = (self.precision[0] / self.precision[0, 0]).astype(np.float32)
        return traits[:, 0] - (traits @ slopes - self.means @ slopes), self.precision[0, 0]

    def set_attribute_effects(self, effects: Floats) -> None:
        self.means[:, 0] += effects - self.attribute_effects
        self.attribute_effects = effects.copy()

    def draw(self, traits: Floats, rng: np.random.Generator) -> None:
        moments = (self.features.T @ traits).astype(np.float64)
        if self.attribute_effects.any():
            moments[:, 0] -= self.attribute_effects @ self.features
        precisions = self.precision, self.feature_precisions, self.coefficient_precision
        coefficients = self.shards.reduce(
            moments, lambda total: draw_coefficients(self.gram, total, *precisions, rng)
        )
        scatter = np.zeros_like(self.precision)
        for rows in row_blocks(len(traits)):
            means = np.matmul(
                self.features[rows], coefficients.astype(np.float32), out=self.means[rows]
            )
            means[:, 0] += self.attribute_effects[rows]
            residuals = (traits[rows] - means) * self.roots[rows]
            scatter += residuals.T @ residuals
        self.precision = self.shards.reduce(scatter, lambda total: self._draw_precision(total, rng))
        self._draw_hyperparameters(coefficients, rng)

    def _draw_precision(self, scatter: Floats, rng: np.random.Generator) -> Floats:
        spreads = self.spreads.copy()
        spreads[0] = np.sqrt(
            (scatter[0, 0] + OFFSET_CONFIDENCE * spreads[0] ** 2)
            / (self.n_effective + OFFSET_CONFIDENCE)
        )
        return draw_precision(scatter, self.n_effective, spreads, TRAIT_CONFIDENCE, rng)

    def _draw_hyperparameters(self, coefficients: Floats, rng: np.random.Generator) -> None:
        """Of the coefficients' own prior."""
        scatter = coefficients.T @ (self.feature_precisions[:, None] * coefficients)
        self.coefficient_precision = draw_precision(
            scatter, len(coefficients), self.coefficient_spreads, COEFFICIENT_CONFIDENCE, rng
        )
        sizes = ((coefficients @ self.coefficient_precision) * coefficients).sum(axis=1)
        self.feature_precisions = rng.gamma(
            FEATURE_SHAPE + len(self.spreads) / 2, 1 / (FEATURE_SHAPE + sizes / 2)
        )


def draw_coefficients(
    gram: Floats,
    moments: Floats,
    precision: Floats,
    feature_precisions: Floats,
    coefficient_precision: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Draw B given F'F and F'Y. Its precision is kron(F'F, precision) + the prior's.

    One change of basis on each side makes both terms diagonal.
    """
    feature_gains, feature_axes = linalg.eigh(gram, np.diag(feature_precisions))
    trait_gains, trait_axes = linalg.eigh(precision, coefficient_precision)
    precisions = np.outer(feature_gains.clip(0), trait_gains) + 1
    pull = feature_axes.T @ moments @ precision @ trait_axes
    draw = (pull + np.sqrt(precisions) * rng.standard_normal(pull.shape)) / precisions
    return feature_axes @ draw @ trait_axes.T


def draw_precision(
    scatter: Floats, count: float, spreads: Floats, confidence: float, rng: np.random.Generator
) -> Floats:
    """Draw a precision matrix from its Wishart posterior, by Bartlett's decomposition."""
    size = len(spreads)
    root = np.tril(rng.standard_normal((size, size)), -1)
    root += np.diag(np.sqrt(rng.chisquare(count + size + confidence - np.arange(size))))
    scale = np.linalg.cholesky(scatter + np.diag(confidence * spreads**2))
    factor = np.linalg.solve(scale.T, root)
    return factor @ factor.T


class LabelPrior:
    """In each co-clustering, P(label) = softmax(features[row] @ B), with B ~ N(0, 1/3).

    B takes one noisy Newton step a sweep under a fixed bound on the curvature. That is the
    sampler's one approximate move.
    """

    def __init__(
        self, features: Floats, n_coclusterings: int, n_clusters: int, shards: Communicator = ALONE
    ) -> None:
        self.features, self.shards = features, shards
        self.shape = (len(features), n_coclusterings, n_clusters)
        curvature = shards.sum(exact_gram(features)) / n_clusters + LOGIT_PRECISION * np.eye(
            features.shape[1]
        )
        self.step_root = np.linalg.cholesky(np.linalg.inv(curvature))
        self.coefficients: Floats = np.zeros((features.shape[1], n_coclusterings * n_clusters))
        self.logits = np.zeros(self.shape, np.float32)

    def draw(self, labels: Ints, rng: np.random.Generator) -> None:
        if labels.size == 0:
            return
        pull, indicators = np.zeros_like(self.coefficients), np.eye(self.shape[2], dtype=np.float32)
        for rows in row_blocks(len(labels)):
            chances = np.exp(self.logits[rows].clip(-30, 30))
            chances /= chances @ np.ones((self.shape[2], 1), np.float32)
            surprise = indicators.take(labels[rows], axis=0) - chances
            pull += self.features[rows].T @ surprise.reshape(len(surprise), -1)

        def stepped(pull: Floats) -> Floats:
            slope, root = pull - LOGIT_PRECISION * self.coefficients, self.step_root
            return self.coefficients + root @ (root.T @ slope + rng.standard_normal(slope.shape))

        self.coefficients = self.shards.reduce(pull, stepped)
        logits = self.logits.reshape(len(labels), -1)
        np.matmul(self.features, self.coefficients.astype(np.float32), out=logits)
