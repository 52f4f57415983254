"""The null model of lift: what people would rate if they all ranked the items alike.

It is a generalised linear mixed model, fitted by penalised quasi-likelihood. On the latent scale of
an ordered probit,

    score[u, i] = level[u] + range[u] * quality[i]    + a line in time for u
                + level[i] + range[i] * generosity[u] + a cubic in time for i

and each user and item has its own amount of noise. So none of these is a taste: being generous,
using more or less of the scale, being erratic, or rating while an item was in fashion.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.legendre import legvander

from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.kernels import kernel
from recco.compute.records import Record, array, part
from recco.compute.triples import Triples
from recco.segmentation.labels import ratio
from recco.segmentation.probit import Link, fit_probit

N_SWEEPS = 8
DRIFT_DEGREE = 3
"""Enough for an item to rise, fall and recover."""
N_TIME_QUANTILES = 257
FIRST_VARIANCE = 0.05
LEAST_VARIANCE = 1e-5
RANGE = 1
"""The place of the range among a side's terms, after the level."""
MOST_RANGE_VARIANCES = (0.3, 0.1)
"""Of users and of items. Film raters reach 0.15. Left free, the term would swallow any taste that
happens to follow quality or generosity."""
NOISE_PRIOR = 12
"""Pseudo-ratings of average noise that each user's and item's own noise starts from."""
MOST_ERRORS = 3.0
"""In standard deviations: the most that a residual counts for as evidence of taste."""
MOST_LEVERAGE = 0.9
"""Keeps a leave-one-out step finite for a user or an item with one rating."""
LONGEST_STEP = 1.0
"""In standard deviations of the noise. Further than this, the link is not nearly straight."""


@dataclass(frozen=True, eq=False)
class Residuals:
    """Ratings less their baseline, on the latent scale, as a Gaussian factor model takes them."""

    cells: Triples
    """The weights are precisions, and the values are residuals times those."""

    def select(self, keep: Bools) -> Residuals:
        return Residuals(self.cells.select(keep))

    @classmethod
    def of(cls, cells: Triples, link: Link, scores: Floats, noise: Floats | float) -> Residuals:
        means, slopes, variances = link.at(scores)
        gains = cells.measure * slopes / (variances * noise)
        return cls(replace(cells, values=gains * (cells.values - means), weights=gains * slopes))

    def winsorised(self) -> Residuals:
        """Or one thumb down among thumbs up would get a factor to itself."""
        most = MOST_ERRORS * np.sqrt(self.cells.measure)
        return Residuals(self.cells.with_values(self.cells.values.clip(-most, most)))


@dataclass(frozen=True, eq=False)
class ItemBaseline(Record):
    """The part of a baseline that holds nothing of any user: enough to fit a new one."""

    link: Link = part()
    qualities: Floats = array("items")
    levels: Floats = array("items")
    noise: Floats = array("items")
    user_variances: Floats = array("terms")
    """The prior variances of a user's level and range."""

    def take(self, items: Ints) -> ItemBaseline:
        return replace(
            self,
            qualities=self.qualities[items],
            levels=self.levels[items],
            noise=self.noise[items],
        )

    def residuals(self, cells: Triples) -> Residuals:
        """Fit each row's level, range and noise, with the items held fixed."""
        users, items = cells.rows, cells.columns
        features = np.column_stack([np.ones(len(cells)), self.qualities[items]])
        effects = _Effects(users, features, np.zeros((cells.n_rows, 2)), self.user_variances)
        scores, noise = self.levels[items], self.noise[items]
        for _ in range(N_SWEEPS):
            residuals = Residuals.of(cells, self.link, scores, noise * effects.noise[users])
            scores = scores + effects.step(residuals)
            left_out = _left_out(scores, residuals, effects.leverages(residuals))
            effects.learn_noise(_surprises(cells, self.link, left_out) / noise)
        return Residuals.of(cells, self.link, scores, noise * effects.noise[users]).winsorised()


@dataclass(frozen=True, eq=False)
class Baseline:
    link: Link
    covariates: tuple[Floats, Floats]
    """Each user's generosity and each item's quality: their effects in the plain probit."""
    coefficients: tuple[Floats, Floats]
    """A row for each user, and for each item: level, range, then the terms in time."""
    clock: Clock | None
    of_items: ItemBaseline

    def expected(self, cells: Triples, tastes: Floats | float = 0) -> Floats:
        """The mean ratings, with any `tastes` added on the latent scale."""
        return self.link.at(self._scores(cells) + tastes)[0]

    def slopes(self, cells: Triples) -> Floats:
        """How much each expected rating rises for one unit of score."""
        return self.link.at(self._scores(cells))[1]

    def residuals(self, cells: Triples, tastes: Floats | float = 0) -> Triples:
        return cells.with_values(cells.values - self.expected(cells, tastes))

    def confounders(self, cells: Triples) -> tuple[Floats, Floats]:
        """What a whole user cluster, and a whole item cluster, may respond to without any taste.

        Each has a row for each rating and a column for each term.
        """
        users, items = cells.rows, cells.columns
        generosity, quality = (_bounded(side) for side in self.covariates)
        user_range, item_range = (_bounded(side[:, RANGE]) for side in self.coefficients)
        of_users = [legvander(quality, 3)[items, 1:], item_range[items]]
        of_users.append(generosity[users] * quality[items])
        of_items = [legvander(generosity, 2)[users, 1:], user_range[users]]
        if self.clock is not None:
            of_items.append(legvander(self.clock.ranks(cells), 2 * DRIFT_DEGREE)[:, 1:])
        return np.column_stack(of_users), np.column_stack(of_items)

    def _scores(self, cells: Triples) -> Floats:
        owners = cells.rows, cells.columns
        generosity, quality = (side[at] for side, at in zip(self.covariates, owners, strict=True))
        features = _features(cells, generosity, quality, self.clock)
        of_users, of_items = (
            np.einsum("nt,nt->n", terms, own[owner])
            for terms, own, owner in zip(features, self.coefficients, owners, strict=True)
        )
        return of_users + of_items


@dataclass(frozen=True, eq=False)
class Clock:
    """Time as a rank from -1 to 1, so that a mere order serves and one stray date does no harm."""

    quantiles: Floats
    user_centres: Floats

    @classmethod
    def of(cls, cells: Triples) -> Clock | None:
        known = np.empty(0) if cells.times is None else cells.times[~np.isnan(cells.times)]
        if known.size == 0 or np.ptp(known) == 0:
            return None
        clock = cls(np.quantile(known, np.linspace(0, 1, N_TIME_QUANTILES)), np.empty(0))
        sums = np.bincount(cells.rows, clock.ranks(cells), cells.n_rows)
        return replace(clock, user_centres=ratio(sums, cells.counts, 0))

    def ranks(self, cells: Triples) -> Floats:
        """A rating without a time lies in the middle."""
        assert cells.times is not None
        ranks = np.interp(cells.times, self.quantiles, np.linspace(-1, 1, N_TIME_QUANTILES))
        return np.nan_to_num(ranks)


def fit_baseline(cells: Triples) -> tuple[Baseline, Residuals]:
    """The null model, and what it leaves of these same ratings."""
    cells = replace(cells, weights=cells.measure / cells.measure.mean())
    probit, clock = fit_probit(cells), Clock.of(cells)
    # A rating that had a share in its own covariate would make a noisy user seem a wide one.
    features = _features(cells, *probit.left_out, clock)
    users, items = sides = [
        _Effects.starting_at(levels, owners, terms)
        for levels, owners, terms in zip(
            probit.effects, (cells.rows, cells.columns), features, strict=True
        )
    ]
    link, scores = probit.link, probit.effects[0][users.owners] + probit.effects[1][items.owners]

    def residuals() -> Residuals:
        noise = users.noise[users.owners] * items.noise[items.owners]
        return Residuals.of(cells, link, scores, noise)

    for _ in range(N_SWEEPS):
        for side, most in zip(sides, MOST_RANGE_VARIANCES, strict=True):
            scores = scores + side.step(residuals())
            side.learn_variances(most)
        now = residuals()
        left_out = _left_out(scores, now, users.leverages(now), items.leverages(now))
        surprises = _surprises(cells, link, left_out)
        users.learn_noise(surprises / items.noise[items.owners])
        items.learn_noise(surprises / users.noise[users.owners])
    # Only now: fed back into the fit, a sparse log's rough scores would flatten the link for good.
    corrected = link.corrected(left_out, cells.values, cells.measure)

    of_items = ItemBaseline(
        link,
        probit.effects[1],
        items.coefficients[:, 0],
        items.noise * np.median(users.noise),
        users.variances[:2],
    )
    coefficients = users.coefficients, items.coefficients
    return Baseline(
        corrected, probit.effects, coefficients, clock, of_items
    ), residuals().winsorised()


class _Effects:
    """One side's random effects: a Bayesian regression for each user, or for each item."""

    def __init__(
        self, owners: Ints, features: Floats, coefficients: Floats, variances: Floats
    ) -> None:
        self.owners, self.features = owners, features
        self.coefficients, self.variances = coefficients, variances
        self.noise = np.ones(len(coefficients))
        self._counts = np.bincount(owners, minlength=len(coefficients))
        self._covariances: Floats = np.empty((0, 0, 0))

    @classmethod
    def starting_at(cls, levels: Floats, owners: Ints, features: Floats) -> _Effects:
        coefficients = np.zeros((len(levels), features.shape[1]))
        coefficients[:, 0] = levels
        return cls(owners, features, coefficients, FIRST_VARIANCE + (coefficients**2).mean(axis=0))

    def step(self, residuals: Residuals) -> Floats:
        """Take one Gauss-Newton step, and return the change in each rating's score."""
        cells = residuals.cells
        grams, gradients = _normal_equations(
            self.owners, self.features, cells.measure, cells.values, len(self.coefficients)
        )
        self._covariances = np.linalg.inv(grams + np.diag(1 / self.variances))
        gradients -= self.coefficients / self.variances
        steps = np.einsum("nst,nt->ns", self._covariances, gradients)
        # At -1 a range is nil. To rank the items the other way round is a taste.
        steps[:, RANGE] = np.maximum(steps[:, RANGE], -1 - self.coefficients[:, RANGE])
        self.coefficients += steps
        return np.einsum("nt,nt->n", self.features, steps[self.owners])

    def leverages(self, residuals: Residuals) -> Floats:
        forms = _quadratic_forms(self.owners, self.features, self._covariances)
        return residuals.cells.measure * forms

    def learn_variances(self, most_for_range: float) -> None:
        """MacKay's update, which takes an unused term to 0 far sooner than EM would."""
        determined = (1 - np.einsum("ntt->nt", self._covariances) / self.variances).sum(axis=0)
        variances = ratio((self.coefficients**2).sum(axis=0), determined, 0)
        variances[RANGE] = min(variances[RANGE], most_for_range)
        self.variances = variances.clip(min=LEAST_VARIANCE)

    def learn_noise(self, surprises: Floats) -> None:
        sums = np.bincount(self.owners, surprises, len(self.noise))
        self.noise = (sums + NOISE_PRIOR) / (self._counts + NOISE_PRIOR)


def _features(
    cells: Triples, generosity: Floats, quality: Floats, clock: Clock | None
) -> tuple[Floats, Floats]:
    """The regressors of each rating's user, and of its item."""
    ones = np.ones(len(cells))
    of_users, of_items = [ones, quality], [ones, generosity]
    if clock is not None:
        ranks = clock.ranks(cells)
        of_users.append(ranks - clock.user_centres[cells.rows])
        of_items.append(legvander(ranks, DRIFT_DEGREE)[:, 1:])
    return np.column_stack(of_users), np.column_stack(of_items)


def _left_out(scores: Floats, residuals: Residuals, *leverages: Floats) -> Floats:
    """Each score as it would be without its own rating."""
    odds = sum(1 / (1 - side.clip(max=MOST_LEVERAGE)) - 1 for side in leverages)
    working = ratio(residuals.cells.values, residuals.cells.measure, 0)
    return scores - (working * odds).clip(-LONGEST_STEP, LONGEST_STEP)


def _surprises(cells: Triples, link: Link, scores: Floats) -> Floats:
    """Squared Pearson residuals."""
    means, _, variances = link.at(scores)
    return (cells.values - means) ** 2 / variances


def _bounded(values: Floats) -> Floats:
    """Nearly linear within two standard deviations, and never beyond 1: no outlier has leverage."""
    return np.tanh((values - values.mean()) / (3 * values.std() or 1))


@kernel
def _normal_equations(
    owners: Ints, features: Floats, weights: Floats, weighted_values: Floats, n_owners: int
) -> tuple[Floats, Floats]:
    """X'WX and X'Wy over each owner's rows."""
    n_terms = features.shape[1]
    grams, sums = np.zeros((n_owners, n_terms, n_terms)), np.zeros((n_owners, n_terms))
    for row, owner in enumerate(owners):
        for first in range(n_terms):
            sums[owner, first] += features[row, first] * weighted_values[row]
            weighted = features[row, first] * weights[row]
            for second in range(n_terms):
                grams[owner, first, second] += weighted * features[row, second]
    return grams, sums


@kernel
def _quadratic_forms(owners: Ints, features: Floats, matrices: Floats) -> Floats:
    """x'Mx for each row x, with its owner's M."""
    forms = np.zeros(len(owners))
    for row, owner in enumerate(owners):
        for first in range(features.shape[1]):
            for second in range(features.shape[1]):
                product = features[row, first] * features[row, second]
                forms[row] += product * matrices[owner, first, second]
    return forms
