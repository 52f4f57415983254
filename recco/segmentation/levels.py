"""What a user's and an item's own levels predict, with no taste at all: the null model of lift.

Levels cannot simply be added. Near the top of a scale a generous user has no room to rate a good
item higher still, and a sum would call the shortfall a dislike. So levels add on a latent score,

    score[u, i] = level[u] + level[i] + standard normal noise,

which thresholds cut into ratings (an ordered probit). The expected rating then bends as the scale
does. A continuous scale is cut into grades. The noise is seldom quite normal, so the curve from
score to expected rating is then corrected against the ratings themselves.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import norm

from recco.compute.arrays import Floats, Ints
from recco.compute.triples import Triples

_TAIL = 0.5 ** np.arange(6, 14)
GRADE_QUANTILES = np.r_[np.linspace(0, 1, 33), _TAIL, 1 - _TAIL]
"""Finer at the ends, or a long tail would be one grade and the curve would flatten too soon."""
KNOT_QUANTILES = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)
KNOT_SHRINKAGE = 10
N_SWEEPS = 20
REACH = 10.0
STEP = 0.01
SCORES = np.arange(-REACH, REACH + STEP / 2, STEP)
"""Functions of the score are tabulated here, so that a rating costs a look-up."""


@dataclass(frozen=True, eq=False)
class Levels:
    users: Floats
    items: Floats
    curve: Floats
    """The probit's expected rating at each of SCORES."""
    correction: Floats | float = 0

    def expected(self, cells: Triples) -> Floats:
        return np.interp(self._scores(cells), SCORES, self.curve + self.correction)

    def slope(self, cells: Triples) -> Floats:
        """How much each expected rating rises for one unit of level."""
        return np.gradient(self.curve, STEP)[_on_grid(self._scores(cells))]

    def residuals(self, cells: Triples) -> Triples:
        return cells.with_values(cells.values - self.expected(cells))

    def _scores(self, cells: Triples) -> Floats:
        return self.users[cells.rows] + self.items[cells.columns]


def fit_levels(cells: Triples) -> Levels:
    """Alternate Newton steps for the two sides, each under a normal prior of learnt variance."""
    grades, worths, shares = _grade(cells)
    owners = cells.rows.astype(np.intp), cells.columns.astype(np.intp)
    levels = [np.zeros(length) for length in cells.shape]
    precisions: list[Floats] = [np.ones(length) for length in cells.shape]
    variances = [0.25, 0.25]
    weights = cells.measure / cells.measure.mean()
    thresholds = norm.ppf(np.cumsum(shares)[:-1])
    scores = np.zeros(len(cells))
    for _ in range(N_SWEEPS):
        gradients, curvatures = _log_likelihood_derivatives(thresholds)
        for side, owner in enumerate(owners):
            entries = grades * len(SCORES) + _on_grid(scores)
            gradient, curvature = (
                np.bincount(owner, weights * table.take(entries), len(levels[side]))
                for table in (gradients, curvatures)
            )
            precision = precisions[side] = curvature + 1 / variances[side]
            step = (gradient - levels[side] / variances[side]) / precision
            levels[side] += step
            scores += step[owner]
            variances[side] = float(np.mean(levels[side] ** 2 + 1 / precision))
        thresholds = _matching_thresholds(scores, weights, shares)
    curve = worths[0] + norm.cdf(SCORES[:, None] - thresholds) @ np.diff(worths)
    # One Newton step takes out of each score what the rating itself put in.
    for owner, precision in zip(owners, precisions, strict=True):
        others = precision[owner] - weights * curvatures.take(entries)
        scores -= weights * gradients.take(entries) / others
    return Levels(levels[0], levels[1], curve, _correction(curve, scores, cells.values, weights))


def _correction(curve: Floats, scores: Floats, values: Floats, weights: Floats) -> Floats:
    """A broken line through the curve's errors at these leave-one-out scores."""
    places = _on_grid(scores)
    mass = np.bincount(places, weights, len(SCORES))
    errors = np.bincount(places, weights * values, len(SCORES)) - mass * curve
    knots = np.unique(np.quantile(curve[places], KNOT_QUANTILES))
    identity = np.eye(len(knots))
    basis = np.array([np.interp(curve, knots, unit) for unit in identity])
    heights = np.linalg.solve(basis * mass @ basis.T + KNOT_SHRINKAGE * identity, basis @ errors)
    return (curve + heights @ basis).clip(curve[0], curve[-1]) - curve


def _grade(cells: Triples) -> tuple[Ints, Floats, Floats]:
    """Each rating's grade, then each grade's mean rating and its share of the ratings."""
    floors = np.unique(np.quantile(cells.values, GRADE_QUANTILES, method="inverted_cdf"))
    grades = np.searchsorted(floors, cells.values, side="right") - 1
    mass = np.bincount(grades, cells.measure)
    return grades, np.bincount(grades, cells.measure * cells.values) / mass, mass / mass.sum()


def _log_likelihood_derivatives(thresholds: Floats) -> tuple[Floats, Floats]:
    """The first and the negated second derivative of log P(grade | score), as (grades, SCORES)."""
    bounds = np.concatenate([[-3 * REACH], thresholds, [3 * REACH]])[:, None] - SCORES
    lower, upper = bounds[:-1], bounds[1:]
    # Far above the score, both cumulative chances round to 1; their complements do not.
    chance = np.where(
        lower > 0, norm.sf(lower) - norm.sf(upper), norm.cdf(upper) - norm.cdf(lower)
    ).clip(min=np.finfo(float).tiny)
    gradient = (norm.pdf(lower) - norm.pdf(upper)) / chance
    return gradient, gradient**2 + (upper * norm.pdf(upper) - lower * norm.pdf(lower)) / chance


def _matching_thresholds(scores: Floats, weights: Floats, shares: Floats) -> Floats:
    """The thresholds under which these scores, plus noise, give each grade its share."""
    mass = np.bincount(_on_grid(scores), weights, len(SCORES)) / weights.sum()
    noise = norm.pdf(SCORES)
    cumulative = np.cumsum(np.convolve(mass, noise / noise.sum(), mode="same"))
    return np.interp(np.cumsum(shares)[:-1], cumulative, SCORES + STEP / 2)


def _on_grid(scores: Floats) -> Ints:
    return (scores / STEP + (REACH / STEP + 0.5)).astype(np.intp).clip(0, len(SCORES) - 1)
