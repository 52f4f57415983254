"""Folding in users and items after the fit: each is one small ordered probit regression."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr

from recco.compute.arrays import Floats, Ints
from recco.compute.covariates import Covariates
from recco.compute.triples import Triples
from recco.layered.attributes import FACTORS, OFFSET, PRIOR
from recco.layered.cold_start import affinities, selections
from recco.layered.dynamics import Nodes, octaves
from recco.layered.neighbours import Corrections
from recco.layered.ordinal import OrdinalScale
from recco.layered.posterior import (
    CovariatesOf,
    Population,
    Posterior,
    Profiles,
    Side,
    other_side,
    variance_basis,
)
from recco.layered.residuals import latent_residuals
from recco.layered.scores import interaction_effects
from recco.layered.stacking import refit_shifts
from recco.layered.weights import in_units

LEAST_CURVATURE = 0.01
"""Of a rating's log likelihood, relative to a normal one's. A foregone top rating has none."""


def fold_in(
    posterior: Posterior, side: Side, rows: Ints, ratings: Triples, covariates_of: CovariatesOf
) -> Posterior:
    """Fit `rows` afresh; row n of `ratings` is `rows[n]`. Their profiles are overwritten."""
    own, other = posterior.sides(side)
    ratings = replace(in_units(ratings, posterior.weight_unit), times=_times(posterior, ratings))
    covariates = covariates_of(side, rows) if len(own.attributes.coefficients) else None
    means, spreads = _prior(own, ratings, covariates)
    _write_prior(own, rows, means, ratings.counts)

    nodes, context = None, np.zeros(len(ratings))
    if ratings.times is not None:
        nodes = Nodes.of(ratings.rows, ratings.times, own.drift.resolution, ratings.n_rows)
        context += own.experience.along(octaves(nodes.earlier)).means[nodes.of_ratings]
        context += other.time_effects(ratings.columns, ratings.times)[0]
        context += posterior.trend.along(ratings.times).means
    pairs = ratings.columns, rows[ratings.rows]
    liking = interaction_effects(posterior, other_side(side), *pairs, covariates_of)
    if liking is not None:
        context += liking.sum(axis=1)
    residuals, precisions = _write_modes(posterior, side, rows, ratings, context, means, spreads)

    # The row's own drift and likings are fitted to a normal approximation at that mode.
    if nodes is not None and ratings.times is not None:
        residuals += (own.members.offsets[rows] - means[:, 0])[ratings.rows]
        drift, offsets = own.drift.refitted(rows, nodes, residuals, precisions, own.spreads[0] ** 2)
        own.members.offsets[rows], own = means[:, 0] + offsets, replace(own, drift=drift)
        residuals -= offsets[ratings.rows] + drift.at(pairs[1], ratings.times).means
    if own.interactions.variances.any() and (others := covariates_of(other_side(side), pairs[0])):
        likings = own.interactions.refitted(rows, ratings.counts, others, residuals, precisions)
        own = replace(own, interactions=likings)
    own.members.affinities[rows] = affinities(ratings, own.factors[rows], other.factors)
    own.members.selections[rows] = selections(other, ratings, rows)

    posterior = replace(posterior, users=own) if side == "users" else replace(posterior, items=own)
    if side == "users" and posterior.corrections.gain:
        plain = replace(posterior, corrections=Corrections.none(0))
        left = latent_residuals(plain, rows, ratings, covariates_of)
        corrections = posterior.corrections.redone(rows, posterior.neighbourhood, left)
        posterior = replace(posterior, corrections=corrections)
    if side == "items" and np.isin(posterior.neighbourhood.items, rows).any():
        # Like a new item, one that is fitted afresh has no neighbours.
        flags = np.isin(np.arange(len(own.factors)), rows)
        neighbourhood = posterior.neighbourhood.without(flags)
        corrections = posterior.corrections.without(flags)
        posterior = replace(posterior, neighbourhood=neighbourhood, corrections=corrections)
    if posterior.stacking.is_used:
        refit_shifts(posterior, side, rows, ratings, covariates_of)
    return posterior


def _times(posterior: Posterior, ratings: Triples) -> Floats | None:
    """As in the fit, a rating without a time is as old as the log."""
    if not posterior.knows_time:
        return None
    ticks = posterior.trend.ticks
    start = ticks[0] * posterior.trend.resolution if len(ticks) else 0.0
    times = np.full(len(ratings), np.nan) if ratings.times is None else ratings.times
    return np.nan_to_num(times, nan=start)


def _prior(
    own: Population, ratings: Triples, covariates: Covariates | None
) -> tuple[Floats, Floats]:
    """The means and spreads of each row's traits: from its mask as far as that can be trusted."""
    effects, unknown = own.attributes.of_rows(covariates, ratings.n_rows), own.unknown
    average = np.column_stack(
        [unknown.offsets, unknown.factors, unknown.log_gaps, unknown.log_noises]
    )
    means = np.repeat(average, ratings.n_rows, axis=0)
    means[:, 0] += effects[:, OFFSET]
    means[:, 1 : 1 + effects[:, FACTORS].shape[1]] += effects[:, FACTORS]

    trust = np.ones((ratings.n_rows, 1), np.float32)
    if own.cold.trusted_count > 0:
        trust[:, 0] = np.minimum(ratings.counts / own.cold.trusted_count, 1)
    if len(trusted := np.flatnonzero(trust)):
        features = own.features.of(ratings.take_rows(trusted))
        # On a nearly full table a short row lies far outside all that the regression has seen.
        lengths = np.linalg.norm(features, axis=1, keepdims=True)
        trust[trusted] *= np.minimum(own.cold.reach / lengths, 1) ** 2
        implied = features @ own.coefficients
        implied[:, 0] += effects[trusted, PRIOR]
        means[trusted] += trust[trusted] * (implied - means[trusted])
    return means, own.cold.spreads + trust * (own.spreads - own.cold.spreads)


def _write_prior(own: Population, rows: Ints, means: Floats, counts: Ints) -> None:
    members = own.members
    _write_traits(members, rows, means[:, :-1])
    members.log_noises[rows], members.counts[rows] = means[:, -1], counts
    members.surprises[rows] = members.shifts[rows] = 0
    variances = variance_basis(counts) @ own.variance_terms
    if own.cold.trusted_count > 0:  # attributes explain a part of how unknown rows differ
        explained = (own.attributes.spreads[:, OFFSET] ** 2).sum()
        unrated = np.maximum(own.unknown.variances - explained, own.unknown.variances / 2)
        variances = np.where(counts, variances, unrated)
    members.variances[rows] = variances


def _write_traits(members: Profiles, rows: Ints, traits: Floats) -> None:
    rank = members.factors.shape[1]
    members.offsets[rows], members.factors[rows] = traits[..., 0], traits[..., 1 : rank + 1]
    members.log_gaps[rows] = traits[..., rank + 1 :]


def _write_modes(
    posterior: Posterior,
    side: Side,
    rows: Ints,
    ratings: Triples,
    context: Floats,
    means: Floats,
    spreads: Floats,
) -> Floats:
    """Write each row's most probable traits. Returns each rating's working residual and weight."""
    own, other = (population.members for population in posterior.sides(side))
    categories = posterior.ordinal.categorise(ratings.values).astype(np.intp)
    working = np.empty((2, len(ratings)))
    for row in np.flatnonzero(ratings.counts):
        cells = slice(ratings.starts[row], ratings.starts[row + 1])
        columns = ratings.columns[cells]
        noise = np.exp(means[row, -1] + other.log_noises[columns])
        deviations = np.sqrt(noise + np.abs(other.variances[columns] + own.variances[rows[row]]))
        seen = columns, categories[cells], context[cells], deviations, ratings.measure[cells]
        likelihood = _OrderedProbit(other, posterior.ordinal, *seen)
        traits = likelihood.mode(means[row, :-1], spreads[row, :-1])
        _write_traits(own, rows[row], traits)
        working[:, cells] = likelihood.working_residuals(traits)
    return working


class _OrderedProbit:
    """The likelihood of one row's ratings, with the other side held still."""

    def __init__(
        self,
        other: Profiles,
        ordinal: OrdinalScale,
        columns: Ints,
        categories: Ints,
        context: Floats,
        deviations: Floats,
        weights: Floats,
    ) -> None:
        self.design = np.column_stack([np.ones(len(columns)), other.factors[columns]])
        self.deviations, self.weights = deviations, weights
        # Each rating's (lower, upper) threshold is `anchored + leverage @ exp(log_gaps)`.
        sides = np.stack([categories, categories + 1])
        self.leverage = np.pad(ordinal.leverage.T, ((1, 1), (0, 0)))[sides]
        usual = np.pad(ordinal.thresholds(np.zeros(ordinal.n_gaps)), 1, constant_values=(-1e3, 1e3))
        self.anchored = usual[sides] - self.leverage.sum(axis=2) - other.offsets[columns] - context
        if other.log_gaps.shape[1]:  # the row is an item, and the thresholds are its raters'
            self.anchored += np.vecdot(self.leverage, np.exp(other.log_gaps[columns]))
            self.leverage = self.leverage[:, :, :0]

    def mode(self, mean: Floats, spreads: Floats) -> Floats:
        def objective(standard: Floats) -> tuple[float, Floats]:
            value, slope = self._log_likelihood(mean + spreads * standard)
            return float(standard @ standard) / 2 - value, standard - spreads * slope

        start = np.zeros(len(mean))
        best = minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-7)
        return mean + spreads * best.x

    def working_residuals(self, traits: Floats) -> tuple[Floats, Floats]:
        """The residual and the precision of the normal likelihood that touches each rating's."""
        bounds, _, densities = self._at(traits)
        slopes = densities[0] - densities[1]
        curvatures = slopes**2 + bounds[1] * densities[1] - bounds[0] * densities[0]
        curvatures = curvatures.clip(LEAST_CURVATURE, 1)
        return self.deviations * slopes / curvatures, self.weights * curvatures / self.deviations**2

    def _log_likelihood(self, traits: Floats) -> tuple[float, Floats]:
        _, chances, densities = self._at(traits)
        pulls = densities * self.weights / self.deviations * [[-1], [1]]
        widths = np.exp(traits[self.design.shape[1] :])
        slopes = -pulls.sum(axis=0) @ self.design, np.tensordot(pulls, self.leverage) * widths
        return float(self.weights @ np.log(chances)), np.concatenate(slopes)

    def _at(self, traits: Floats) -> tuple[Floats, Floats, Floats]:
        """Each rating's standardised bounds, its chance, and each bound's density over that."""
        linear, widths = traits[: self.design.shape[1]], np.exp(traits[self.design.shape[1] :])
        bounds = (self.anchored + self.leverage @ widths - self.design @ linear) / self.deviations
        chances = (
            ndtr(np.minimum(bounds[1], -bounds[0]))
            - ndtr(np.minimum(bounds[0], -bounds[1]))
            + 1e-100
        )
        return bounds, chances, np.exp(-(bounds**2) / 2) / (chances * np.sqrt(2 * np.pi))
