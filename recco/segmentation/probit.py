"""An ordered probit with an effect for each user and item, and the link function that it implies.

Effects cannot simply be added. Near the top of a scale a generous user has no room to rate a good
item higher still, and a sum would call the shortfall a dislike. So they add on a latent score,

    score[u, i] = effect[u] + effect[i] + standard normal noise,

which cutpoints turn into ratings. The expected rating then bends as the scale does. A continuous
scale is cut into grades first.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import norm

from recco.compute.arrays import Floats, Ints
from recco.compute.records import Record, array
from recco.compute.triples import Triples

_TAIL = 0.5 ** np.arange(6, 14)
GRADE_QUANTILES = np.r_[np.linspace(0, 1, 33), _TAIL, 1 - _TAIL]
"""Finer at the ends, or a long tail would be one grade and the link would flatten too soon."""
KNOT_QUANTILES = (0, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 1)
"""Of the spline that corrects the link: closer at the ends, where the link bends."""
KNOT_SHRINKAGE = 10
"""Pseudo-ratings that hold each knot of a correction at 0, for the sake of small logs."""
LEAST_VARIANCE = 0.05
"""As a share of the largest. At the end of a scale the probit expects no noise at all, and one
surprise there would outweigh every other rating."""
FIRST_VARIANCE = 0.25
"""Of each side's effects, beside noise of variance 1. The first sweep replaces it."""
N_SWEEPS = 10
REACH = 10.0
STEP = 0.01
SCORES = np.arange(-REACH, REACH + STEP / 2, STEP)
"""Functions of the score are tabulated here, so that a rating costs a look-up."""


@dataclass(frozen=True, eq=False)
class Link(Record):
    """A GLM's inverse link and variance function: a rating's moments at each of SCORES."""

    means: Floats = array("scores")
    slopes: Floats = array("scores")
    variances: Floats = array("scores")

    def at(self, scores: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean, its slope and the variance at each score."""
        places = _on_grid(scores)
        return self.means[places], self.slopes[places], self.variances[places]

    def corrected(self, scores: Floats, values: Floats, weights: Floats) -> Link:
        """Add a linear spline through the errors at these leave-one-out scores.

        Noise is seldom quite normal, so the probit's means are a little off.
        """
        places, means = _on_grid(scores), self.means
        mass = np.bincount(places, weights, len(SCORES))
        errors = np.bincount(places, weights * values, len(SCORES)) - mass * means
        knots = np.unique(means[np.searchsorted(mass.cumsum(), _inside(mass.sum()))])
        identity = np.eye(len(knots))
        basis = np.array([np.interp(means, knots, unit) for unit in identity])
        gram = basis * mass @ basis.T + KNOT_SHRINKAGE * identity
        means = means + np.linalg.solve(gram, basis @ errors) @ basis
        return replace(self, means=np.maximum.accumulate(means).clip(values.min(), values.max()))


@dataclass(frozen=True, eq=False)
class Probit:
    link: Link
    effects: tuple[Floats, Floats]
    """Of users and of items."""
    left_out: tuple[Floats, Floats]
    """For each rating, its user's and its item's effect as they would be without that rating."""


def fit_probit(cells: Triples) -> Probit:
    """Alternate Newton steps for the two sides, each under a normal prior of learnt variance."""
    grades, grade_means, shares = _grade(cells)
    owners = cells.rows.astype(np.intp), cells.columns.astype(np.intp)
    effects = [np.zeros(length) for length in cells.shape]
    precisions: list[Floats] = [np.ones(length) for length in cells.shape]
    variances = [FIRST_VARIANCE, FIRST_VARIANCE]
    weights = cells.measure / cells.measure.mean()
    cutpoints = norm.ppf(np.cumsum(shares)[:-1])
    scores = np.zeros(len(cells))
    for _ in range(N_SWEEPS):
        tables = _log_likelihood_derivatives(cutpoints)
        for side, owner in enumerate(owners):
            entries = grades * len(SCORES) + _on_grid(scores)
            gradients, curvatures = (weights * table.take(entries) for table in tables)
            gradient = np.bincount(owner, gradients, cells.shape[side])
            curvature = np.bincount(owner, curvatures, cells.shape[side])
            precision = precisions[side] = curvature + 1 / variances[side]
            step = (gradient - effects[side] / variances[side]) / precision
            effects[side] += step
            scores += step[owner]
            variances[side] = float(np.mean(effects[side] ** 2 + 1 / precision))
        cutpoints = _matching_cutpoints(scores, weights, shares)
    # One Newton step takes out of each effect what the rating itself put in.
    users, items = (
        effect[owner] - gradients / (precision[owner] - curvatures)
        for owner, effect, precision in zip(owners, effects, precisions, strict=True)
    )
    return Probit(_link(cutpoints, grade_means), (effects[0], effects[1]), (users, items))


def _on_grid(scores: Floats) -> Ints:
    """The nearest of SCORES, as its position."""
    return (scores / STEP + (REACH / STEP + 0.5)).astype(np.intp).clip(0, len(SCORES) - 1)


def _link(cutpoints: Floats, grade_means: Floats) -> Link:
    above, rises = norm.cdf(SCORES[:, None] - cutpoints), grade_means - grade_means[0]
    means = above @ np.diff(rises)
    variances = above @ np.diff(rises**2) - means**2
    floor = LEAST_VARIANCE * variances.max() or 1
    return Link(grade_means[0] + means, np.gradient(means, STEP), variances + floor)


def _inside(total: float) -> Floats:
    """KNOT_QUANTILES of a total mass, kept off its very ends so that rounding cannot pass them."""
    return total * np.clip(KNOT_QUANTILES, 1e-9, 1 - 1e-9)


def _grade(cells: Triples) -> tuple[Ints, Floats, Floats]:
    """Each rating's grade, then each grade's mean rating and its share of the ratings."""
    floors = np.unique(np.quantile(cells.values, GRADE_QUANTILES, method="inverted_cdf"))
    grades = np.searchsorted(floors, cells.values, side="right") - 1
    mass = np.bincount(grades, cells.measure)
    return grades, np.bincount(grades, cells.measure * cells.values) / mass, mass / mass.sum()


def _log_likelihood_derivatives(cutpoints: Floats) -> tuple[Floats, Floats]:
    """The first and the negated second derivative of log P(grade | score), as (grades, SCORES)."""
    bounds = np.concatenate([[-3 * REACH], cutpoints, [3 * REACH]])[:, None] - SCORES
    lower, upper = bounds[:-1], bounds[1:]
    # Far above the score, both cumulative chances round to 1; their complements do not.
    chance = np.where(
        lower > 0, norm.sf(lower) - norm.sf(upper), norm.cdf(upper) - norm.cdf(lower)
    ).clip(min=np.finfo(float).tiny)
    gradient = (norm.pdf(lower) - norm.pdf(upper)) / chance
    return gradient, gradient**2 + (upper * norm.pdf(upper) - lower * norm.pdf(lower)) / chance


def _matching_cutpoints(scores: Floats, weights: Floats, shares: Floats) -> Floats:
    """The cutpoints under which these scores, plus noise, give each grade its share."""
    mass = np.bincount(_on_grid(scores), weights, len(SCORES)) / weights.sum()
    noise = norm.pdf(SCORES)
    cumulative = np.cumsum(np.convolve(mass, noise / noise.sum(), mode="same"))
    return np.interp(np.cumsum(shares)[:-1], cumulative, SCORES + STEP / 2)
