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

from recco.compute.arrays import Floats, Ints
from recco.compute.ratios import ratio
from recco.compute.records import Record, array, part
from recco.compute.triples import Triples
from recco.segmentation.effects import LEVEL, RANGE, RandomEffects, leave_one_out
from recco.segmentation.probit import Link, fit_probit
from recco.segmentation.residuals import Residuals, squared_pearson

N_SWEEPS = 8
DRIFT_DEGREE = 3
"""Enough for an item to rise, fall and recover."""
N_TIME_QUANTILES = 257
"""Knots of the map from a time to its rank."""
MOST_RANGE_VARIANCES = (0.3, 0.1)
"""Of users and of items. Film raters reach 0.15. Left free, the term would swallow any taste that
happens to follow quality or generosity."""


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
        effects = RandomEffects(users, features, np.zeros((cells.n_rows, 2)), self.user_variances)
        scores, noise = self.levels[items], self.noise[items]
        for _ in range(N_SWEEPS):
            residuals = Residuals.of(cells, self.link, scores, noise * effects.noise[users])
            scores = scores + effects.step(residuals)
            left_out = leave_one_out(scores, residuals, effects.leverages(residuals))
            effects.learn_noise(squared_pearson(cells, self.link, left_out) / noise)
        return Residuals.of(cells, self.link, scores, noise * effects.noise[users]).winsorised()


@dataclass(frozen=True, eq=False)
class Baseline:
    """The fitted null model of one log."""

    link: Link
    covariates: tuple[Floats, Floats]
    """Each user's generosity and each item's quality: their effects in the plain probit."""
    coefficients: tuple[Floats, Floats]
    """A row for each user, and for each item: level, range, then the terms in time."""
    time_ranks: TimeRanks | None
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
        if self.time_ranks is not None:
            of_items.append(legvander(self.time_ranks.at(cells), 2 * DRIFT_DEGREE)[:, 1:])
        return np.column_stack(of_users), np.column_stack(of_items)

    def _scores(self, cells: Triples) -> Floats:
        owners = cells.rows, cells.columns
        generosity, quality = (side[at] for side, at in zip(self.covariates, owners, strict=True))
        features = _features(cells, generosity, quality, self.time_ranks)
        of_users, of_items = (
            np.einsum("nt,nt->n", terms, own[owner])
            for terms, own, owner in zip(features, self.coefficients, owners, strict=True)
        )
        return of_users + of_items


@dataclass(frozen=True, eq=False)
class TimeRanks:
    """Time as a rank from -1 to 1, so that a mere order serves and one stray date does no harm."""

    quantiles: Floats
    user_centres: Floats
    """The mean rank of each user's times."""

    @classmethod
    def of(cls, cells: Triples) -> TimeRanks | None:
        known = np.empty(0) if cells.times is None else cells.times[~np.isnan(cells.times)]
        if known.size == 0 or np.ptp(known) == 0:
            return None
        time_ranks = cls(np.quantile(known, np.linspace(0, 1, N_TIME_QUANTILES)), np.empty(0))
        sums = np.bincount(cells.rows, time_ranks.at(cells), cells.n_rows)
        return replace(time_ranks, user_centres=ratio(sums, cells.counts, 0))

    def at(self, cells: Triples) -> Floats:
        """A rating without a time lies in the middle."""
        assert cells.times is not None
        ranks = np.interp(cells.times, self.quantiles, np.linspace(-1, 1, N_TIME_QUANTILES))
        return np.nan_to_num(ranks)


def fit_baseline(cells: Triples) -> tuple[Baseline, Residuals]:
    """The null model, and what it leaves of these same ratings."""
    cells = replace(cells, weights=cells.measure / cells.measure.mean())
    probit, time_ranks = fit_probit(cells), TimeRanks.of(cells)
    # A rating that had a share in its own covariate would make a noisy user seem a wide one.
    user_features, item_features = _features(cells, *probit.left_out, time_ranks)
    users = RandomEffects.starting_at(probit.effects[0], cells.rows, user_features)
    items = RandomEffects.starting_at(probit.effects[1], cells.columns, item_features)
    link, scores = probit.link, probit.effects[0][users.owners] + probit.effects[1][items.owners]

    def residuals() -> Residuals:
        noise = users.noise[users.owners] * items.noise[items.owners]
        return Residuals.of(cells, link, scores, noise)

    for _ in range(N_SWEEPS):
        for side, most in zip((users, items), MOST_RANGE_VARIANCES, strict=True):
            scores = scores + side.step(residuals())
            side.learn_variances(most)
        now = residuals()
        left_out = leave_one_out(scores, now, users.leverages(now), items.leverages(now))
        squares = squared_pearson(cells, link, left_out)
        users.learn_noise(squares / items.noise[items.owners])
        items.learn_noise(squares / users.noise[users.owners])
    # Only now: fed back into the fit, a sparse log's rough scores would flatten the link for good.
    corrected = link.corrected(left_out, cells.values, cells.measure)

    of_items = ItemBaseline(
        link=link,
        qualities=probit.effects[1],
        levels=items.coefficients[:, LEVEL],
        noise=items.noise * np.median(users.noise),
        user_variances=users.variances[[LEVEL, RANGE]],
    )
    coefficients = users.coefficients, items.coefficients
    baseline = Baseline(corrected, probit.effects, coefficients, time_ranks, of_items)
    return baseline, residuals().winsorised()


def _features(
    cells: Triples, generosity: Floats, quality: Floats, time_ranks: TimeRanks | None
) -> tuple[Floats, Floats]:
    """The regressors of each rating's user, and of its item."""
    ones = np.ones(len(cells))
    of_users, of_items = [ones, quality], [ones, generosity]
    if time_ranks is not None:
        ranks = time_ranks.at(cells)
        of_users.append(ranks - time_ranks.user_centres[cells.rows])
        of_items.append(legvander(ranks, DRIFT_DEGREE)[:, 1:])
    return np.column_stack(of_users), np.column_stack(of_items)


def _bounded(values: Floats) -> Floats:
    """Nearly linear within two standard deviations, and never beyond 1: no outlier has leverage."""
    return np.tanh((values - values.mean()) / (3 * values.std() or 1))
