"""Learning the choice model inside its own log.

Part of the log is held out: its latest tenth if it has times, or else a random tenth, and for the
sake of new items all the ratings of some items. Evidence from the rest is weighed by how well it
foretells that part. The evidence is then gathered again, from the whole log.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from recco.choice.evidence import Candidates, Evidence
from recco.choice.experts import Experts, head_loss, minimum
from recco.choice.histories import USER_FEATURES
from recco.choice.model import ChoiceModel
from recco.choice.popularity import HALF_LIVES, Popularity
from recco.choice.sampling import choice_sets
from recco.compute.arrays import Bools, Floats
from recco.compute.covariates import Covariates
from recco.compute.threads import single_threaded_blas
from recco.compute.triples import Triples

HELD_SHARE = 0.1
LARGEST_HELD_SHARE = 0.6
"""If so much of the log shares its latest time, the times cannot cut it and are not used."""
WITHHELD_SHARE = 0.2
"""Of the items, to stand for new ones."""
FEWEST_USERS = 10
"""With fewer users in the held-out part, the experts stay at their prior."""

MAX_CELLS = 20_000_000
"""A larger log gives its popularity from all ratings, and the rest from a sample of its users."""
MAX_USERS = 2500
MAX_CANDIDATES = 40_000
MAX_PAIRS = 30_000_000
"""Bounds on the users and items whose signals are worked out to fit the experts."""
RATE_PRECISION = 0.2
"""Of the prior on the logarithms of the rates' weights, in users' worth of evidence."""


@dataclass(frozen=True, eq=False)
class Cut:
    """A log in two parts of the same shape, and the evidence of the first."""

    past: Triples
    held: Triples
    evidence: Evidence


def fit_choices(cells: Triples, covariates: Covariates | None = None) -> ChoiceModel:
    """Learn from a log of users by items, with a row of `covariates` for each item."""
    rng = np.random.default_rng(0)
    if covariates is not None and covariates.matrix.shape[1] == 0:
        covariates = None
    features = None if covariates is None else covariates.matrix
    sample = cells
    if len(cells) > MAX_CELLS:
        users = rng.random(cells.n_rows) < MAX_CELLS / len(cells)
        users[cells.counts.argmax()] = True  # so that it is never empty
        sample = cells.take_rows(np.flatnonzero(users))
    is_held = _latest(sample)
    if is_held is None:
        sample, cells = replace(sample, times=None), replace(cells, times=None)
        is_held = rng.random(len(sample), np.float32) < HELD_SHARE

    with single_threaded_blas():
        whole = Cut(
            sample, sample.select(np.zeros(len(sample), bool)), Evidence.fit(sample, covariates)
        )
        cut = _cut(sample, is_held, ~is_held, covariates, links=True) or whole
        rate_weights = _rate_weights(cut)
        is_rated = cut.evidence.popularity.counts > 0
        rated = new = _experts(cut, features, is_rated, rate_weights, rng, are_new=False)
        if covariates is not None:
            new = _experts_for_new_items(whole, is_held, covariates, rate_weights, rng)
        evidence = whole.evidence
        if len(sample) < len(cells):
            share = len(sample) / len(cells)
            evidence = replace(evidence, popularity=Popularity.fit(cells), sampled_share=share)
    return ChoiceModel(evidence, rate_weights, rated, new)


def _latest(cells: Triples) -> Bools | None:
    """About the latest tenth, cut between two times. None if there is no such cut."""
    if cells.times is None or len(dated := cells.times[~np.isnan(cells.times)]) < len(cells) / 2:
        return None
    time = np.quantile(dated, 1 - HELD_SHARE, method="higher")
    after, since = cells.times > time, cells.times >= time
    if (
        after.sum() * since.sum() > (HELD_SHARE * len(dated)) ** 2
        or since.mean() > LARGEST_HELD_SHARE
    ):
        return after if after.sum() >= HELD_SHARE**2 * len(dated) else None
    return since


def _cut(
    cells: Triples, is_held: Bools, is_past: Bools, covariates: Covariates | None, *, links: bool
) -> Cut | None:
    held = cells.select(is_held)
    if np.count_nonzero(held.counts) < FEWEST_USERS or not is_past.any():
        return None
    past = cells.select(is_past)
    return Cut(past, held, Evidence.fit(past, covariates, links=links))


def _rate_weights(cut: Cut) -> Floats:
    """The mix of half-lives, which is to say the shape of the decay."""
    popularity, held = cut.evidence.popularity, cut.held
    is_rated = popularity.counts > 0
    shares = popularity.shares()[is_rated]
    taken = np.bincount(held.columns, 1 / held.counts[held.rows], held.n_columns)[is_rated]
    if not taken.any():
        return softmax(np.zeros(shares.shape[1]))
    precision = RATE_PRECISION / taken.sum()
    pace = 3.0  # weights differ by orders of magnitude, so the search takes long steps

    def loss(point: Floats) -> tuple[float, Floats]:
        weights = softmax(pace * point)
        rates = shares @ weights + 1e-30
        value, slopes = head_loss(rates, np.ones(1), taken)
        gradient = pace * (weights * (slopes / rates @ shares) + precision * pace * point)
        return value + precision * pace**2 * float(point @ point) / 2, gradient

    return softmax(pace * minimum(loss, len(HALF_LIVES) + 2))


def _experts_for_new_items(
    whole: Cut,
    is_held: Bools,
    covariates: Covariates,
    rate_weights: Floats,
    rng: np.random.Generator,
) -> Experts:
    """Items that first appear after a forward cut are new too, and show how launches fare."""
    cells = whole.past
    withheld = (rng.random(cells.n_columns) < WITHHELD_SHARE)[cells.columns]
    is_past = ~withheld if cells.times is None else ~withheld & ~is_held
    is_new = np.bincount(cells.columns[is_past], minlength=cells.n_columns) == 0
    is_new &= cells.column_counts > 0
    # Without times all ratings of a withheld item are used, and its rate is scaled down after.
    is_taken = is_new[cells.columns] & (is_held | (cells.times is None))
    cut = _cut(cells, is_taken, is_past, covariates, links=False)
    if cut is None:
        cut, is_new = whole, cells.column_counts > 0
    experts = _experts(cut, covariates.matrix, is_new, rate_weights, rng, are_new=True)
    if cells.times is not None or cut is whole:
        return experts
    return experts.times(np.append(np.zeros(len(USER_FEATURES)), np.log(HELD_SHARE)))


def _experts(
    cut: Cut,
    features: sparse.csr_array | None,
    is_offered: Bools,
    rate_weights: Floats,
    rng: np.random.Generator,
    *,
    are_new: bool,
) -> Experts:
    held = cut.held.select(is_offered[cut.held.columns])
    n_items = min(int(is_offered.sum()), MAX_CANDIDATES)
    users = np.flatnonzero(held.counts if len(held) else cut.past.counts)
    users = np.sort(rng.permutation(users)[: min(MAX_USERS, MAX_PAIRS // n_items)])
    taken = held.take_rows(users)

    chances = is_offered.astype(float)
    if is_offered.sum() > MAX_CANDIDATES:
        chances *= np.sqrt(cut.evidence.popularity.counts + 1)
        chances = np.minimum(chances * MAX_CANDIDATES / chances.sum(), 1)
        chances[taken.columns] = 1
    items = np.flatnonzero(rng.random(len(chances)) < chances).astype(np.int32)
    candidates = Candidates(cut.evidence, features, items, are_new)
    sets = choice_sets(
        candidates, rate_weights, chances[items], cut.past.take_rows(users), taken, rng
    )
    experts = Experts.fit(sets, is_timed=cut.past.times is not None and not are_new)
    return experts.times(_activity(cut, held))


def _activity(cut: Cut, held: Triples) -> Floats:
    """A Poisson regression of how many items a user goes on to take, on the user's features.

    It leaves the order of a user's list alone, and lets an audience compare users.
    """
    users = np.flatnonzero(cut.past.counts)
    users = users[:: 1 + len(users) // MAX_CANDIDATES]
    features = cut.evidence.histories(cut.past.take_rows(users)).features().astype(np.float64)
    centres, counts = features.mean(axis=0), held.counts[users]
    features -= centres
    total = counts.sum() + 1

    def loss(slopes: Floats) -> tuple[float, Floats]:
        exponents = features @ slopes
        value = logsumexp(exponents) - (counts @ exponents - slopes @ slopes / 2) / total
        return value, (softmax(exponents) - counts / total) @ features + slopes / total

    slopes = minimum(loss, len(centres))
    return np.append(slopes, np.log(total) - logsumexp(features @ slopes) - centres @ slopes)
