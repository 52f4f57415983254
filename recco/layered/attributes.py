"""What a row's attributes say of its offset and its factors: regression priors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import sparse

from recco.compute.arrays import Floats, Ints
from recco.compute.communicator import Communicator
from recco.compute.covariates import Covariates
from recco.compute.records import Record, array
from recco.compute.svd import truncated_svd
from recco.compute.threads import parallel_map
from recco.layered.regression import SparseRegression

PRIOR, OFFSET, FACTORS = 0, 1, slice(2, None)
"""The columns of the coefficients. PRIOR is for the offset of a row whose mask is known too."""
MAX_FACTORS, LEAST_VARIANCE = 12, 0.002
"""Only the strongest factors are predicted, if they add this much to a score's variance."""
N_COMPONENTS = 24
"""Enough for the broad kinds. Rarer features act on the offset alone, through their own terms."""
N_TESTED_FACTORS, LEAST_EVIDENCE = 4, 3.0
"""A column is tested against the offset and the leading factors. Noise passes once in a hundred."""
N_SWEEPS = 45
"""Of each regression. Its few variances settle in a dozen."""
HALF_WEIGHT_COUNT = 5
"""Rows with many ratings are better known and more often asked about, so they count for more."""


@dataclass(frozen=True, eq=False)
class AttributeEffects(Record):
    coefficients: Floats = array("features", "effects")
    centres: Floats = array("groups", "effects")
    """The mean effects of each group over the rows that are likely to come."""
    spreads: Floats = array("groups", "effects")
    """Their standard deviations."""

    @classmethod
    def none(cls) -> AttributeEffects:
        return cls(*np.zeros((3, 0, 2), np.float32))

    @classmethod
    def fit(
        cls,
        covariates: Covariates,
        prior: Floats,
        offsets: Floats,
        factors: Floats,
        strengths: Floats,
        counts: Floats,
        shares: Floats,
        rng: Generator,
        shards: Communicator,
    ) -> AttributeEffects:
        """Add to the chain's `prior` coefficients what a row without a mask needs.

        In the chain, attributes explain only what who-rated-what does not. A new row has nothing
        else, so the fitted offsets and factors are regressed on the attributes alone.
        """
        matrix, n_groups = covariates.matrix, len(covariates.names)
        design, weights = sparse.csc_array(matrix), counts / (counts + HALF_WEIGHT_COUNT)

        def regress(job: tuple[Floats, Generator]) -> Floats:
            targets, stream = job
            targets = targets - shards.mean(targets, weights)
            regression = SparseRegression(design, covariates.groups, n_groups, shards)
            precisions = _precisions(targets, weights, shards)
            return regression.posterior_mean(targets, precisions, N_SWEEPS, stream)

        variances = shards.sum(shares @ factors**2 * strengths)
        n_factors = min(np.count_nonzero(variances > LEAST_VARIANCE), MAX_FACTORS)
        targets = [offsets - matrix @ prior, *factors.T[:n_factors]]
        jobs = list(zip(targets, rng.spawn(len(targets)), strict=True))
        # Shards must meet in one order, so there the regressions take turns.
        found = parallel_map(regress, jobs) if shards.n_shards == 1 else list(map(regress, jobs))
        coefficients = np.column_stack([prior, prior + found[0], *found[1:]]).astype(np.float32)
        centres, spreads = np.zeros((2, n_groups, coefficients.shape[1]), np.float32)
        for group in range(n_groups):
            effects = _effects_of(group, covariates, coefficients)
            centres[group] = shards.sum(shares @ effects)
            spreads[group] = np.sqrt(shards.sum(shares @ (effects - centres[group]) ** 2))
        return cls(coefficients, centres, spreads)

    def of_rows(self, covariates: Covariates | None, n_rows: int) -> Floats:
        """(rows, effects), centred. A row without any attribute is an average one."""
        if covariates is None or len(self.coefficients) == 0:
            return np.zeros((n_rows, self.coefficients.shape[1]), np.float32)
        effects = covariates.matrix @ self.coefficients - self.centres.sum(axis=0)
        return effects * (np.diff(covariates.matrix.indptr) > 0)[:, None]

    def by_group(self, covariates: Covariates) -> Floats:
        """(groups, effects) for a single row."""
        if covariates.matrix.nnz == 0:
            return np.zeros_like(self.centres)
        groups = range(len(self.centres))
        effects = [_effects_of(group, covariates, self.coefficients)[0] for group in groups]
        return np.array(effects) - self.centres

    def is_consistent(self, n_factors: int) -> bool:
        return 0 <= self.coefficients.shape[1] - FACTORS.start <= n_factors


def telling_components(
    covariates: Covariates,
    linear_traits: Floats,
    counts: Ints,
    rng: Generator,
    shards: Communicator,
) -> Floats:
    """Principal components of the columns that bear on a draw of the rows' offsets and factors.

    As features of the prior, they let attributes predict every trait: the factors and noise too.
    Useless columns are left out first, or their components would crowd out the others.
    """
    weights = (counts / (counts + HALF_WEIGHT_COUNT)).astype(np.float32)
    centred = linear_traits - shards.mean(linear_traits, weights)
    leading = truncated_svd(
        centred[:, 1:] * weights[:, None], N_TESTED_FACTORS, rng, shards=shards
    )[2]
    targets = np.column_stack([centred[:, 0], centred[:, 1:] @ leading]).T
    test = SparseRegression(covariates.matrix, covariates.groups, len(covariates.names), shards)
    z_scores = [
        test.score_test(target, _precisions(target, weights, shards), rng) for target in targets
    ]
    is_telling = np.sum(z_scores, axis=0) > LEAST_EVIDENCE * len(targets) ** 0.5
    if not is_telling.any():
        return np.zeros((len(counts), 0), np.float32)
    matrix = covariates.matrix[:, is_telling[covariates.groups]]
    left, strengths, _ = truncated_svd(matrix, N_COMPONENTS, rng, shards=shards)
    components = left * strengths - shards.mean(left) * strengths
    widest = np.sqrt(shards.variance(components)).max(initial=1e-6)
    return (components / widest).astype(np.float32)


def _precisions(centred: Floats, weights: Floats, shards: Communicator) -> Floats:
    return (weights / (shards.mean(weights * centred**2) + 1e-12)).astype(np.float32)


def _effects_of(group: int, covariates: Covariates, coefficients: Floats) -> Floats:
    features = slice(*np.searchsorted(covariates.groups, [group, group + 1]))
    return covariates.matrix[:, features] @ coefficients[features]
