"""The choice model behind lists, for a log on Dask: one worker learns it from a sample of users."""

from dataclasses import replace
from functools import partial

import numpy as np

from recco.choice.fitting import MAX_CELLS, fit_choices
from recco.choice.model import ChoiceModel
from recco.choice.popularity import Clock, Popularity
from recco.compute.arrays import Floats
from recco.compute.covariates import Covariates
from recco.distributed.log import ShardedLog
from recco.distributed.shard import Shard
from recco.distributed.tasks import Task, fetch, later
from recco.progress import task

FEWEST_SAMPLED, SAMPLED_SHARE = 5_000_000, 0.1
"""The other workers wait while one learns, so past this many ratings it takes only this share."""


def learn_choices(log: ShardedLog) -> ChoiceModel:
    """Over the log's items. Up to FEWEST_SAMPLED ratings, it is the model of one machine."""
    sample = sample_of_users(log)
    model = later(partial(_fit, log.item_covariates, log.outer_times, log.n_ratings), sample)
    if log.n_ratings > FEWEST_SAMPLED:
        popularity = later(_popularity, model)
        model = later(_with_counts, model, [later(_counts, popularity, s) for s in log.shards])
    with task("Learning who takes what", 1) as advance:
        (learnt,) = fetch([model])
        advance()
    return learnt


def sample_of_users(log: ShardedLog) -> Task:
    """A `Shard` of random users, which one worker can learn from."""
    size = np.clip(SAMPLED_SHARE * log.n_ratings, FEWEST_SAMPLED, MAX_CELLS)
    sample = partial(_sample, size / log.n_ratings)
    parts = [later(partial(sample, seed), shard) for seed, shard in enumerate(log.shards)]
    return later(Shard.stacked, parts)


def _sample(share: float, seed: int, shard: Shard) -> Shard:
    chosen = np.random.default_rng(seed).random(shard.cells.n_rows) < share
    chosen[0] = True  # so that the sample is never empty
    return shard.take(np.flatnonzero(chosen))


def _fit(
    covariates: Covariates | None, outer_times: Floats, n_ratings: int, users: Shard
) -> ChoiceModel:
    sample = users.cells
    model = fit_choices(sample, covariates)
    if len(sample) == n_ratings:
        return model
    evidence, clock = model.evidence, model.evidence.popularity.clock
    if clock.is_running and sample.times is not None:
        # It must run to the log's end, or the last ratings would later be counted again, as news.
        clock = Clock.fit(np.concatenate([sample.times, outer_times]))
    popularity = replace(evidence.popularity, clock=clock, log_size=float(n_ratings))
    share = evidence.sampled_share * len(sample) / n_ratings
    return replace(model, evidence=replace(evidence, popularity=popularity, sampled_share=share))


def _popularity(model: ChoiceModel) -> Popularity:
    return model.evidence.popularity


def _counts(sampled: Popularity, shard: Shard) -> Popularity:
    return Popularity.count(shard.cells, sampled.clock, sampled.log_size)


def _with_counts(model: ChoiceModel, parts: list[Popularity]) -> ChoiceModel:
    """As on one machine, popularity comes from all the ratings."""
    names = ("counts", "decayed", "total_ages")
    totals = {name: np.sum([getattr(part, name) for part in parts], axis=0) for name in names}
    return replace(model, evidence=replace(model.evidence, popularity=replace(parts[0], **totals)))
