"""Learning the choice model inside its own log.

Part of the log is held out: its latest tenth if it has times, or else a random tenth. Evidence from
the rest is weighed by how well it foretells that part. For the sake of new items, whole items are
withheld in the same way. Lists are then made from the evidence of the whole log.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from recco.choice.candidates import Candidates
from recco.choice.evidence import Evidence
from recco.choice.experts import ChoiceSets, Experts, head_loss, user_weights
from recco.choice.model import ChoiceModel
from recco.choice.popularity import HALF_LIVES, Popularity
from recco.choice.sampling import choice_sets
from recco.choice.search import minimum
from recco.compute.arrays import UNKNOWN, Bools, Floats
from recco.compute.covariates import Covariates
from recco.compute.threads import single_threaded_blas
from recco.compute.triples import Triples

HELD_SHARE = 0.1
FURTHER_SHARES = (0.05, 0.2)
"""More forward cuts. One alone holds too few rises and falls to tell a rule from an accident."""
CUT_BUDGET = 2_000_000
"""Ratings in all the cuts together, past which a log gets no further one."""
LARGEST_HELD_SHARE = 0.6
"""If so much of the log shares its latest time, the times cannot cut it and are not used."""
N_FOLDS = 5
"""A fifth of the items at a time is withheld, to stand for new ones."""
ENOUGH_WITHHELD = 3000
"""Items, after which no further fold is needed. Fewer hold too few hits to learn from."""
FEWEST_USERS = 10
"""With fewer users in the held-out part, the experts stay at their prior."""

MAX_CELLS = 20_000_000
"""A larger log gives its popularity from all ratings, and the rest from a sample of its users."""
MAX_USERS = 3000
MAX_CANDIDATES = 40_000
MAX_PAIRS = 30_000_000
"""Bounds on the users and items whose signals are worked out to fit the experts."""
RATE_PRECISION = 1.0
"""Of the prior on the logarithms of the rates' weights, in users' worth of evidence."""
RATE_STEP = 3.0
"""The unit of the search for those logarithms, as the weights differ by orders of magnitude."""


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
    sample = _some_users(cells, rng)
    if (is_held := _latest(sample, HELD_SHARE)) is None:
        sample, cells = replace(sample, times=None), replace(cells, times=None)
        is_held = rng.random(len(sample), np.float32) < HELD_SHARE

    with single_threaded_blas():
        evidence = Evidence.fit(sample, covariates)
        whole = Cut(sample, sample.select(np.zeros(len(sample), bool)), evidence)
        shares = FURTHER_SHARES[: max(CUT_BUDGET // len(sample) - 1, 0)]
        parts = [is_held, *(_latest(sample, share) for share in shares)]
        cuts = [cut for part in parts if (cut := _cut(sample, part, covariates))] or [whole]
        rate_weights = _rate_weights(cuts)
        rated = new = _experts_for_rated_items(cuts, features, rate_weights, rng)
        if features is not None:
            new = _experts_for_new_items(whole if sample.times is None else cuts[0], features, rng)
    if len(sample) < len(cells):
        share = len(sample) / len(cells)
        evidence = replace(evidence, popularity=Popularity.fit(cells), sampled_share=share)
    return ChoiceModel(evidence, rate_weights, rated, new)


def _some_users(cells: Triples, rng: np.random.Generator) -> Triples:
    if len(cells) <= MAX_CELLS:
        return cells
    users = rng.random(cells.n_rows) < MAX_CELLS / len(cells)
    users[cells.counts.argmax()] = True  # so that the sample is never empty
    return cells.take_rows(np.flatnonzero(users))


def _latest(cells: Triples, share: float) -> Bools | None:
    """About the latest `share` of the log, cut between two times. None if there is no such cut."""
    if cells.times is None or len(dated := cells.times[~np.isnan(cells.times)]) < len(cells) / 2:
        return None
    time = np.quantile(dated, 1 - share, method="higher")
    after, since = cells.times > time, cells.times >= time
    # Ratings at that very time go to whichever side leaves the part nearer its share, as a ratio.
    if after.sum() * since.sum() > (share * len(dated)) ** 2 or since.mean() > LARGEST_HELD_SHARE:
        return after if after.sum() >= share**2 * len(dated) else None
    return since


def _cut(cells: Triples, is_held: Bools | None, covariates: Covariates | None) -> Cut | None:
    """None unless enough users go on to take items that have been rated before."""
    if is_held is None:
        return None
    past, held = cells.select(~is_held), cells.select(is_held)
    if np.count_nonzero(_of_rated_items(past, held).counts) < FEWEST_USERS:
        return None
    return Cut(past, held, Evidence.fit(past, covariates))


def _of_rated_items(past: Triples, held: Triples) -> Triples:
    return held.select((past.column_counts > 0)[held.columns])


def _rate_weights(cuts: list[Cut]) -> Floats:
    """The mix of half-lives, which is to say the shape of the decay."""
    n_rates, outcomes = len(HALF_LIVES) + 2, []
    for cut in cuts:
        popularity, held = cut.evidence.popularity, cut.held
        per_rating = user_weights(held.counts) / held.counts.clip(1)
        taken = np.bincount(held.columns, per_rating[held.rows], held.n_columns)
        is_rated = popularity.counts > 0
        outcomes.append((popularity.shares()[is_rated], taken[is_rated]))
    if not outcomes[0][1].any():
        return softmax(np.zeros(n_rates))
    precision = RATE_PRECISION / outcomes[0][1].sum()

    def loss(point: Floats) -> tuple[float, Floats]:
        logs = RATE_STEP * point
        weights, value, gradient = softmax(logs), precision * (logs @ logs) / 2, precision * logs
        for shares, taken in outcomes:
            rates = shares @ weights + 1e-30
            own, slopes = head_loss(rates, np.ones(1), taken.astype(float))
            value += own / len(cuts)
            gradient += weights * (slopes / rates @ shares) / len(cuts)
        return float(value), RATE_STEP * gradient

    return softmax(RATE_STEP * minimum(loss, n_rates))


def _experts_for_rated_items(
    cuts: list[Cut],
    features: sparse.csr_array | None,
    rate_weights: Floats,
    rng: np.random.Generator,
) -> Experts:
    cuts = [replace(cut, held=_of_rated_items(cut.past, cut.held)) for cut in cuts]
    n_users = MAX_USERS // len(cuts)
    parts = [
        _sampled_sets(cut, features, cut.evidence.popularity.counts > 0, rate_weights, n_users, rng)
        for cut in cuts
    ]
    experts = Experts.fit(ChoiceSets.joined(parts), is_timed=cuts[0].past.times is not None)
    return experts.scaled(_activity(cuts[0], 1.0))


def _experts_for_new_items(
    cut: Cut, features: sparse.csr_array, rng: np.random.Generator
) -> Experts:
    """With times, the withheld items' latest ratings are foretold, and without them, all.

    Items that first appear after a forward cut are among them, and show how launches fare.
    """
    held, share = (cut.held, 1.0) if len(cut.held) else (cut.past, HELD_SHARE)
    evidence, counts = cut.evidence, cut.evidence.popularity.counts
    is_taken = (counts > 0) | (held.column_counts > 0)
    folds = np.where(is_taken, rng.permutation(len(counts)) % N_FOLDS, UNKNOWN)
    n_folds = min(math.ceil(ENOUGH_WITHHELD * N_FOLDS / is_taken.sum()), N_FOLDS)
    parts = []
    for is_new in (folds == fold for fold in range(n_folds)):
        taken = held.select(is_new[held.columns])
        if np.count_nonzero(taken.counts) >= FEWEST_USERS:
            content = evidence.content.regressed(features, counts * ~is_new, evidence.loadings)
            past = cut.past.select(~is_new[cut.past.columns])
            fold = Cut(past, taken, replace(evidence, content=content))
            parts.append(_sampled_sets(fold, features, is_new, None, MAX_USERS // n_folds, rng))
    if not parts:
        untested = replace(cut, held=held.select(np.zeros(len(held), bool)))
        parts, share = (
            [_sampled_sets(untested, features, is_taken, None, MAX_USERS, rng)],
            share * N_FOLDS,
        )
    activity = _activity(replace(cut, held=held), share / N_FOLDS)
    return Experts.fit(ChoiceSets.joined(parts), is_timed=False).scaled(activity)


def _sampled_sets(
    cut: Cut,
    features: sparse.csr_array | None,
    is_offered: Bools,
    rate_weights: Floats | None,
    n_users: int,
    rng: np.random.Generator,
) -> ChoiceSets:
    """The choices of some users among the offered items, which are new if there are no rates."""
    n_items = min(int(is_offered.sum()), MAX_CANDIDATES)
    users = np.flatnonzero(cut.held.counts if len(cut.held) else cut.past.counts)
    users = np.sort(rng.permutation(users)[: min(n_users, MAX_PAIRS // n_items)])
    taken = cut.held.take_rows(users)

    chances = is_offered.astype(float)
    if is_offered.sum() > MAX_CANDIDATES:
        chances *= np.sqrt(cut.evidence.popularity.counts + 1)
        chances = np.minimum(chances * MAX_CANDIDATES / chances.sum(), 1)
        chances[taken.columns] = 1
    items = np.flatnonzero(rng.random(len(chances)) < chances).astype(np.int32)
    candidates = Candidates(cut.evidence, features, items, rate_weights)
    return choice_sets(candidates, chances[items], cut.past.take_rows(users), taken, rng)


def _activity(cut: Cut, share: float) -> Floats:
    """A Poisson regression of `share` of what a user goes on to take, on the user's features.

    It leaves the order of a user's list alone, and lets an audience compare users.
    """
    users = np.flatnonzero(cut.past.counts)
    users = users[:: 1 + len(users) // MAX_CANDIDATES]
    features = cut.evidence.histories(cut.past.take_rows(users)).features().astype(np.float64)
    centres, counts = features.mean(axis=0), cut.held.counts[users]
    features -= centres
    total = counts.sum() + 1

    def loss(slopes: Floats) -> tuple[float, Floats]:
        exponents = features @ slopes
        value = logsumexp(exponents) - (counts @ exponents - slopes @ slopes / 2) / total
        return value, (softmax(exponents) - counts / total) @ features + slopes / total

    slopes = minimum(loss, len(centres))
    return np.append(
        slopes, np.log(share * total) - logsumexp(features @ slopes) - centres @ slopes
    )
