"""The default predictor: ordinal Bayesian matrix factorisation, with time and attributes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.base import clone

from recco.compute.arrays import Bools, Floats, Ints, Seed, generator
from recco.compute.communicator import ALONE, Communicator
from recco.compute.covariates import Covariates
from recco.compute.query import Query
from recco.compute.triples import Triples
from recco.errors import ReccoError, check_number
from recco.layered.fitting import fit_posterior
from recco.layered.fold_in import fold_in
from recco.layered.posterior import SIDES, Posterior
from recco.layered.predictive import Distribution
from recco.layered.relevance import attribute_scores, attribute_spreads
from recco.layered.settings import ChainSettings
from recco.layered.sharing import shareable
from recco.predictors.base import Side
from recco.predictors.probabilistic import ProbabilisticPredictor
from recco.progress import task
from recco.ratings import Ratings, Scale
from recco.serving.rarity import MIN_RATERS

if TYPE_CHECKING:
    from recco.distributed.gathering import Fit
    from recco.distributed.log import ShardedLog

MAX_LEVELS = 1024
"""Each level costs time in every prediction. A finer scale is better taken as continuous."""
LEAST_EFFECT = 0.02
"""A column has earned its place if it moves scores by this share of the noise."""


class LayeredPredictor(ProbabilisticPredictor[Posterior]):
    """Bayesian matrix factorisation (BPMF) under an ordered probit, with nothing to tune.

    A rating is a latent score plus noise, cut at its user's own thresholds:

        s[u, i, t] = b[u] + b[i] + p[u] . q[i] + trend(t) + drift[u](t) + drift[i](t) + ...

    The priors of b, p and q are regressions on who rated what, and on any attributes. Further
    terms stand for experience, for user-by-attribute interactions, for co-clusters and for an
    item's neighbours. A Gibbs sampler learns how much each is worth.

    `fit` also takes a Dask frame, and then runs the same sampler on the workers.

    Parameters
    ----------
    effort : float, default=1.0
        Time spent, from 0.01 to 100 times the default. 0.1 is a quick look, and 4 gains a little.
    random_state : int or None, default=0
        The seed of the sampler.

    Attributes
    ----------
    attribute_importance_ : pandas.DataFrame
        What each column of attributes is worth. `Predictor` describes the others, such as
        `user_ids_` and `user_factors_`.

    References
    ----------
    Salakhutdinov and Mnih, "Bayesian probabilistic matrix factorization using MCMC", 2008.
    Koren, "Collaborative filtering with temporal dynamics", 2009.

    Examples
    --------
    >>> pairs = [(user, item) for user in "abcdef" for item in "xy"]
    >>> stars = [5 if item == "x" else 2 for _, item in pairs]
    >>> model = LayeredPredictor().fit(pairs[2:] + [("a", "z")], stars[2:] + [4])
    >>> model.predict_frame([("a", "x"), ("a", "y")])["on_scale"].tolist()
    [5.0, 2.0]
    """

    parameters_type = Posterior
    uses_attributes = True

    def __init__(self, effort: float = 1.0, random_state: Seed = 0) -> None:
        self.effort = effort
        self.random_state = random_state

    def distribution_at(self, query: Query) -> Distribution:
        return Distribution.of(self.parameters_, query, self._covariates)

    @property
    def attribute_importance_(self) -> pd.DataFrame:
        """Columns side, column, level, taste and used, with the most useful attribute first.

        `level` is how far the attribute moves a new user's or item's ratings, and `taste` how far
        it moves them for one partner more than for another. Both are standard deviations in units
        of the rating. `used` says whether the attribute earned its place.
        """
        rows = []
        for side in SIDES:
            spreads = attribute_spreads(self.parameters_, side, self._covariates)
            rows += [(side[:-1], name, *found) for name, found in spreads.items()]
        table = pd.DataFrame(rows, columns=["side", "column", "level", "taste"])
        total = np.hypot(table["level"].astype(float), table["taste"].astype(float))
        table[["level", "taste"]] *= self.parameters_.ordinal.slope
        table["used"] = total >= LEAST_EFFECT
        return table.iloc[np.argsort(-total.to_numpy(), kind="stable")].reset_index(drop=True)

    def _settings(
        self, cells: Triples, has_attributes: bool, shards: Communicator
    ) -> ChainSettings:
        effort = check_number("effort", self.effort, 0.01, 100)
        return ChainSettings.choose(cells, effort, has_attributes, shards)

    def _fit(self, ratings: Ratings) -> Posterior:
        sample = self._sampler(ratings.scale, ratings.item_covariates)
        return sample(ratings.make_timed_triples, ratings.user_covariates, ALONE)

    def _fit_on_dask(self, log: ShardedLog) -> Posterior:
        from recco.distributed.gathering import gathered_parameters  # Dask is an optional extra

        return gathered_parameters(log, self._sampler(log.scale, log.item_covariates), Posterior)

    def _sampler(self, scale: Scale, items: Covariates | None) -> Fit[Posterior]:
        """`_sample`, with all that is the same on every shard bound to it."""
        levels = None if scale.levels is None else np.array(scale.levels)
        if levels is not None and len(levels) > MAX_LEVELS:
            raise ReccoError(
                f"The scale has {len(levels):,} levels, and layered takes {MAX_LEVELS:,} at most. "
                "Declare only its two ends."
            )
        rng = generator(self.random_state)
        # A clone, so that an earlier fit does not travel to the workers.
        return partial(LayeredPredictor._sample, clone(self), levels, items, rng)

    def _sample(
        self,
        levels: Floats | None,
        items: Covariates | None,
        rng: np.random.Generator,
        read: Callable[[], Triples],
        users: Covariates | None,
        shards: Communicator,
    ) -> Posterior:
        settings = self._settings(read(), bool(users or items), shards)
        users, items = (known if known and len(known.groups) else None for known in (users, items))
        with task("Sampling", settings.n_sweeps) as advance:
            return fit_posterior(read, levels, (users, items), settings, rng, advance, shards)

    def _score(self, users: Ints, items: Ints) -> Floats:
        return self._score_at(Query(users, items))

    def _score_at(self, query: Query) -> Floats:
        return self._ask(query, Distribution.mean)

    def _fold_in(self, side: Side, positions: Ints, ratings: Triples) -> Posterior:
        return fold_in(self.parameters_, side, positions, ratings, self._covariates)

    def _factors(self, side: Side) -> Floats:
        return self.parameters_.sides(side)[0].factors

    def _attribute_effects(self, user: int, item: int) -> dict[str, float]:
        whole = self.distribution_at(Query(np.array([user], np.int32), np.array([item], np.int32)))
        scores = attribute_scores(self.parameters_, user, item, self._covariates)
        return {
            f"{side[:-1]}.{name}": (
                whole.mean() - replace(whole, scores=whole.scores - np.float32(score)).mean()
            ).item()
            for (side, name), score in scores.items()
        }

    def _shareable(self, parameters: Posterior, rare_items: Bools) -> Posterior:
        bounds = np.array(self.scale_.levels or (self.scale_.low, self.scale_.high))
        rank = self.state_.shareable_directions(parameters.items.members.counts)
        return shareable(parameters, self.parameters_, rare_items, bounds, MIN_RATERS, rank)

    def _check_loaded(self) -> None:
        levels, n_categories = self.scale_.levels, len(self.parameters_.ordinal.values)
        if not self.parameters_.is_consistent() or (levels and len(levels) != n_categories):
            raise ReccoError("the sizes of its terms disagree")
        for side in SIDES:
            n_groups = len(self.parameters_.sides(side)[0].attributes.centres)
            known = self._covariates(side, np.zeros(0, np.int32))
            if n_groups != (len(known.names) if known else 0):
                raise ReccoError(f"its effects do not match the attributes of its {side}")
