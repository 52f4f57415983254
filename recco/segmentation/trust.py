"""How far to trust a set of clusters: their error on held-out ratings, and how well they repeat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from recco.compute.arrays import Floats, Ints
from recco.compute.triples import Triples
from recco.evaluation.cluster_metrics import ari
from recco.predictors.registry import make_predictor
from recco.ratings import Ratings
from recco.segmentation.labels import UNPLACED

LEAST_Z_SCORE = 3.0
"""Held-out lifts must follow the pattern by this many standard errors: chance does once in 700."""
SMALLEST_SPREAD = 0.02
"""Lifts must also reach this share of the ratings' standard deviation. A huge log can prove real
a pattern that is too faint to matter, or to tell from a flaw in the null model."""
SCORED_USERS = 1_000
"""Errors are measured on this many users at most: each costs Pearson a pass over the log."""
PLAIN_MODELS = ("bias", "pearson")
ERROR_COLUMNS = ("model", "rmse", "mae", "n_test")


@dataclass(frozen=True, eq=False)
class Stability:
    """How one side's clusters compare with those found afresh in halves of the same ratings."""

    ari: float
    kept: Floats
    """For each cluster, the share of its members who land in its counterpart."""
    kept_overall: float
    kept_by_chance: float

    @property
    def kappa(self) -> float:
        """Cohen's: how far from chance towards certainty the share that stays put lies."""
        return (self.kept_overall - self.kept_by_chance) / (1 - self.kept_by_chance or 1)

    @classmethod
    def of(cls, clusters: Ints, repeats: Sequence[Ints]) -> "Stability":
        placed = clusters != UNPLACED
        clusters, repeats = clusters[placed], [repeat[placed] for repeat in repeats]
        sizes = np.bincount(clusters)
        kept, by_chance = np.zeros(len(sizes)), 0.0
        for repeat in repeats:
            overlaps = pd.crosstab(clusters, repeat).to_numpy()
            ours, theirs = linear_sum_assignment(overlaps, maximize=True)
            kept[ours] += overlaps[ours, theirs] / len(repeats)
            by_chance += sizes[ours] @ overlaps.sum(axis=0)[theirs] / len(repeats)
        return cls(
            ari=float(np.mean([ari(clusters, repeat) for repeat in repeats])),
            kept=kept / sizes,
            kept_overall=float(kept.sum() / len(clusters)),
            kept_by_chance=float(by_chance / len(clusters) ** 2),
        )


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the held-out ratings say of one map."""

    z_score: float
    """By how many standard errors their lifts follow those that formed the clusters."""
    spread: float
    """The root mean square lift, as a share of the ratings' standard deviation."""

    @property
    def reliable(self) -> bool:
        return self.z_score >= LEAST_Z_SCORE and self.spread >= SMALLEST_SPREAD


@dataclass(frozen=True, eq=False)
class Trust(Evidence):
    """The evidence for the main map, with its errors and how well each side repeats."""

    errors: pd.DataFrame
    users: Stability
    items: Stability


def scored_sample(held: Triples) -> Triples:
    """The held-out ratings of the users on whom errors are measured."""
    users = np.random.default_rng(0).permutation(np.flatnonzero(held.counts))
    return held.select(np.isin(held.rows, users[:SCORED_USERS]))


def held_out_errors(
    train: Ratings, log: Ratings, scored: Triples, predictions: Mapping[str, Floats]
) -> pd.DataFrame:
    """Score some predictions of `scored`, and those of two plain models fitted to `train`."""
    if len(scored) == 0:
        return pd.DataFrame(columns=ERROR_COLUMNS)
    pairs = np.column_stack([log.user_ids.texts[scored.rows], log.item_ids.texts[scored.columns]])
    plain = {name: make_predictor(name, 0).fit(train).predict(pairs) for name in PLAIN_MODELS}
    errors = {name: abs(scored.values - guess) for name, guess in {**predictions, **plain}.items()}
    rows = [(name, np.sqrt(np.mean(own**2)), own.mean(), len(own)) for name, own in errors.items()]
    return pd.DataFrame(rows, columns=ERROR_COLUMNS)
