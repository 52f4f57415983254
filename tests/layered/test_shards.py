"""The sampler on shards of the users, against the same log on one machine."""

from dataclasses import replace

import numpy as np
import pytest

from recco import LayeredPredictor, Ratings
from recco.compute.communicator import ALONE
from recco.datasets import simulate
from recco.distributed.messages import ShardLost
from recco.distributed.tree import run_on_threads
from recco.layered import item_sums
from recco.layered.fitting import fit_posterior
from recco.layered.posterior import Posterior
from recco.layered.sampling import Run
from recco.layered.settings import ChainSettings

EFFORT = 0.25


class Sharded(LayeredPredictor):
    """In three uneven shards. The first shard's machine is lost after sweep `lost_after`."""

    def __init__(self, effort=EFFORT, random_state=0, lost_after=None):
        super().__init__(effort, random_state)
        self.lost_after = lost_after

    def _fit(self, ratings):
        cells, users, items = (
            ratings.timed_triples,
            ratings.user_covariates,
            ratings.item_covariates,
        )
        levels = ratings.scale.levels and np.array(ratings.scale.levels)
        self.n_advances_ = 0

        def advance():
            self.n_advances_ += 1
            if self.n_advances_ == self.lost_after:
                raise ShardLost

        def program(rows, shards):
            own, rng = cells.take_rows(rows), np.random.default_rng(self.random_state)
            settings = ChainSettings.choose(own, self.effort, bool(users or items), shards)
            given = (lambda: own), levels, (users and users.take_rows(rows), items), settings, rng
            return fit_posterior(*given, advance if shards.index == 0 else lambda: None, shards)

        rows = np.split(np.arange(cells.n_rows), [1, cells.n_rows // 3])
        parts = run_on_threads(program, rows, resume=self.lost_after is not None)
        return Posterior.joined(parts, "users")


@pytest.fixture(scope="module")
def service():
    """Ratings with a trend, effects of both sides' attributes, and likings for an item's maker."""
    rng, n_users, n_items, n_ratings = np.random.default_rng(0), 600, 300, 15_000
    users, items = np.divmod(rng.choice(n_users * n_items, n_ratings, replace=False), n_items)
    days, regions, makers = rng.uniform(0, 1000, n_ratings), np.arange(600) % 4, np.arange(300) % 9
    means = 0.4 * regions[users] + 0.15 * makers[items] + days / 700
    means += rng.normal(0, 0.7, (n_users, 9))[users, makers[items]] + rng.normal(0, 0.3, 300)[items]
    stars = np.clip(np.rint(1 + means + rng.normal(0, 0.6, n_ratings)), 1, 5)
    times = np.datetime64("2020-01-01") + days.astype("timedelta64[D]")
    log = Ratings.from_arrays(
        users, items, stars, times=times, weights=rng.uniform(1, 2, n_ratings)
    )
    log = log.with_attributes(
        users={"user": range(n_users), "region": [f"r{n}" for n in regions]},
        items={"item": range(n_items), "maker": [f"m{n}" for n in makers]},
    )
    held = (rng.random(n_ratings) < 0.1) | (users % 23 == 0) | (items % 31 == 0)
    return log.subset(~held), log.subset(held)


def error(model, test):
    return np.sqrt(np.mean((model.predict(test.to_frame()) - test.values) ** 2))


@pytest.mark.filterwarnings("ignore:.*unknown")
def test_times_weights_attributes_and_newcomers_come_out_as_on_one_machine(service):
    train, test = service
    alone, sharded = LayeredPredictor(EFFORT).fit(train), Sharded().fit(train)
    blind = LayeredPredictor(EFFORT).fit(train.to_frame()[["user", "item", "rating"]])
    assert sharded.parameters_.is_consistent()
    assert error(sharded, test) == pytest.approx(error(alone, test), rel=0.01)
    assert error(sharded, test) < 0.9 * error(blind, test)
    pairs = test.to_frame()
    assert np.std(sharded.predict(pairs) - alone.predict(pairs)) < 0.1
    for name in ("counts", "features"):
        found, wanted = (getattr(m.parameters_.users.interactions, name) for m in (sharded, alone))
        assert len(found) > 0
        np.testing.assert_array_equal(found, wanted)
    for side in ("users", "items"):
        found, wanted = (model.parameters_.sides(side)[0] for model in (sharded, alone))
        np.testing.assert_array_equal(found.drift.totals, wanted.drift.totals)
        np.testing.assert_array_equal(found.experience.totals, wanted.experience.totals)
        np.testing.assert_allclose(found.features.scales, wanted.features.scales, rtol=1e-3)


def test_a_fit_that_loses_a_machine_goes_on_from_its_checkpoint_to_the_same_model(
    service, monkeypatch
):
    train, starts, start = service[0], [], Run.start
    whole = Sharded(0.1).fit(train)
    monkeypatch.setattr(Run, "start", lambda *given: starts.append(1) or start(*given))
    resumed = Sharded(0.1, lost_after=18).fit(train)
    assert len(starts) == 3
    assert resumed.n_advances_ == whole.n_advances_ + 18
    np.testing.assert_equal(resumed.parameters_.to_arrays(), whole.parameters_.to_arrays())


def test_prices_are_stacked_with_the_bias_model_on_shards_too():
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.choice(300 * 60, 4000, replace=False), 60)
    prices = rng.lognormal(3, 1, 60)[items] * rng.normal(1, 0.05, 4000)
    log = Ratings.from_arrays(users, items, prices)
    alone, sharded = LayeredPredictor(0.1).fit(log), Sharded(0.1).fit(log)
    assert sharded.parameters_.stacking.is_used
    assert error(sharded, log) == pytest.approx(error(alone, log), rel=0.02)


def test_items_drawn_from_sums_in_several_messages_equal_those_drawn_from_ratings(monkeypatch):
    monkeypatch.setattr(item_sums, "SUMS_PER_MESSAGE", 20_000)
    cells = replace(simulate(9000, n_users=400, n_items=60).ratings.triples, weights=None)
    settings = replace(ChainSettings.choose(cells, 0.1), n_coclusterings=0)
    chain = Run.start(
        cells, np.arange(6.0), (None, None), settings, np.random.default_rng(0), ALONE
    ).chain
    chain.sweep()
    step = chain._step(chain.items, chain.users)
    # So firm a prior holds the noise still, and the conditional means do not depend on chance.
    step.prior.precision[settings.rank + 1, settings.rank + 1] = 1e9
    step.prior.means[:, settings.rank + 1] = step.own.traits[:, settings.rank + 1]
    copy = step._replace(own=type(step.own)(*(table.copy() for table in step.own)))
    chain.items.redraw(step, lambda: None)
    item_sums.redraw_items(copy, ALONE, np.random.default_rng(1), lambda: None)
    assert cells.column_counts.max() > item_sums.PIECE
    np.testing.assert_allclose(copy.own.expected, step.own.expected, atol=2e-3)
