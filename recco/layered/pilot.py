"""Do the co-cluster terms pay?

The posterior has two kinds of mode, and a chain stays in the one that it finds. Left alone, the
factors take all the structure, which suits most real logs, and the co-cluster terms only cost time.
Where users and items truly fall into groups those terms do better, but only with a head start. Two
short pilot chains decide.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats
from recco.compute.threads import parallel_map
from recco.compute.triples import Triples
from recco.layered.gibbs import Chain
from recco.layered.settings import ChainSettings
from recco.layered.sides import ChainInput

MIN_RATINGS, MAX_RATINGS, MAX_USERS = 2_000, 120_000, 3_000
MAX_RANK, MAX_FEATURES = 14, 60
"""The sample is a small log, and gets the sizes of one."""
N_SWEEPS = 60
MIN_SWEEPS = 40
"""A fit shorter than this is not worth a pilot."""
HELD_OUT = 0.1
DENSE = 0.25
"""Where this share of the cells is filled, the terms also pay by refining what factors leave."""
HEAD_START = 0.75
"""As a share of the burn-in, which leaves the factors the rest to settle in."""


class _Users(NamedTuple):
    """One shard's part of the pilots' sample."""

    categories: Triples
    features: Floats
    offsets: Floats


def with_coclusters_if_they_pay(
    log: ChainInput, settings: ChainSettings, rng: Generator
) -> ChainSettings:
    """The settings with no co-cluster terms, unless the log is dense or they win a pilot."""
    categories, shards, without = log.categories, log.shards, replace(settings, n_coclusterings=0)
    n_ratings, n_users = shards.sum((len(categories), categories.n_rows))
    if n_ratings < MIN_RATINGS or settings.n_sweeps < MIN_SWEEPS or settings == without:
        return without
    users = np.arange(0, categories.n_rows, max(n_ratings // MAX_RATINGS, n_users // MAX_USERS) + 1)
    sample = _Users(
        replace(categories, weights=log.weights).take_rows(users),
        log.features[0][users, :MAX_FEATURES],
        log.start.rows[users],
    )
    if shards.gather(sample, lambda parts: _groups_win(parts, log, settings, rng)):
        return replace(
            settings, head_start=round(HEAD_START * settings.burn_in * settings.n_sweeps)
        )
    return settings if n_ratings > DENSE * n_users * categories.n_columns else without


def _groups_win(
    parts: list[_Users], log: ChainInput, settings: ChainSettings, rng: Generator
) -> bool:
    kept, held = Triples.stacked([part.categories for part in parts]).hold_out(HELD_OUT, rng)
    features = (
        np.vstack([part.features for part in parts]),
        log.features[1][:, :MAX_FEATURES].copy(),
    )
    offsets = replace(log.start, rows=np.concatenate([part.offsets for part in parts]))
    bare = replace(kept, weights=None)
    sample = ChainInput(bare, kept.weights, log.ordinal, offsets, features, (None, None))

    def errors(job: tuple[ChainSettings, Generator]) -> Floats:
        rank = min(settings.rank, MAX_RANK)
        spread = settings.factor_spread * (settings.rank / rank) ** 0.5
        chain = Chain(sample, replace(job[0], rank=rank, factor_spread=spread), job[1])
        scores = np.zeros(len(held))
        for sweep in range(N_SWEEPS):
            chain.sweep()
            if sweep >= N_SWEEPS // 2:
                scores += chain.scores(held.rows, held.columns) / (N_SWEEPS // 2)
        # A cubic stands in for the thresholds; both chains get the same help.
        expected = np.polyval(np.polyfit(scores, held.values, 3), scores)
        return held.measure * (held.values - expected) ** 2

    rivals = replace(settings, n_coclusterings=0), replace(settings, head_start=N_SWEEPS // 3)
    alone, with_groups = parallel_map(errors, list(zip(rivals, rng.spawn(2), strict=True)))
    gains = alone - with_groups
    return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))
