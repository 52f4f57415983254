"""The default predictor: a Bayesian sum of small co-clusterings."""

from collections.abc import Callable
from typing import Any

import numpy as np

from recco.compute.arrays import Floats, Ints, Seed, generator
from recco.compute.exposure import Exposure
from recco.compute.query import Query
from recco.compute.threads import parallel_map
from recco.compute.triples import Triples
from recco.errors import ReccoError, check_number
from recco.layered.distribution import Distribution
from recco.layered.fitting import fit_layers
from recco.layered.newcomers import add_items, add_users
from recco.layered.settings import Settings
from recco.layered.summary import Summary
from recco.predictors.base import Predictor, Side
from recco.progress import task
from recco.ratings import Ratings

PAIRS_PER_BLOCK = 32_768


class LayeredPredictor(Predictor[Summary]):
    """Ratings as a latent score, cut at each user's own thresholds:

        s[u, i] = b[u] + b[i] + sum over layers of T[r(u), c(i)] + p[u] . q[i] + noise

    Who rated what sets the priors. A Gibbs sampler learns the rest, so there is nothing to tune.

    Parameters
    ----------
    effort : float
        Time spent, relative to the default. 0.05 is a quick look; 4 gains a little more.
    random_state : int or None
    """

    parameters_type = Summary

    def __init__(self, effort: float = 1.0, random_state: Seed = 0) -> None:
        self.effort = effort
        self.random_state = random_state

    def predict_proba(self, X: Any) -> Floats:
        """The chance of each of `scale_.levels`, as (pairs, levels)."""
        query = self._query(X)
        if self.scale_.levels is None:
            raise ReccoError("A continuous scale has no levels: use predict_at_least.")
        return self._ask(query, lambda odds: np.abs(np.diff(odds.survival())))

    def predict_at_least(self, X: Any, ratings: Any) -> Floats:
        """The chance that each pair gets each of `ratings` or more, as (pairs, ratings)."""
        bars = np.array([check_number("A rating", bar, -np.inf) for bar in np.ravel(ratings)])
        return self._ask(self._query(X), lambda odds: odds.at_least(bars))

    def _settings(self, ratings: Ratings) -> Settings:
        effort = check_number("effort", self.effort, 0.01, 100)
        return Settings.choose(len(ratings), sum(ratings.shape), effort)

    def _fit(self, ratings: Ratings) -> Summary:
        settings, rng = self._settings(ratings), generator(self.random_state)
        levels = None if ratings.scale.levels is None else np.array(ratings.scale.levels)
        with task("Sampling layers", settings.n_sweeps) as advance:
            return fit_layers(ratings.triples, levels, settings, rng, advance)

    def _score(self, users: Ints, items: Ints) -> Floats:
        return self._ask(Query(users, items), Distribution.mean)

    def _quantiles(self, query: Query, shares: tuple[float, ...]) -> Floats:
        return self._ask(query, lambda odds: odds.quantiles(shares))

    def _fold_in(self, side: Side, positions: Ints, ratings: Triples) -> Summary:
        add = add_users if side == "users" else add_items
        return add(self.parameters_, positions, ratings)

    def _factors(self, side: Side) -> Floats:
        return getattr(self.parameters_, side).tastes

    def _exposure(self) -> Exposure:
        return self.parameters_.users.features.exposure

    def _check_loaded(self) -> None:
        levels, n_categories = self.scale_.levels, len(self.parameters_.ladder.values)
        if not self.parameters_.is_consistent() or (levels and len(levels) != n_categories):
            raise ReccoError("the sizes of its layers disagree")

    def _ask(self, query: Query, question: Callable[[Distribution], Floats]) -> Floats:
        def answer(first: int) -> Floats:
            block = query[first : first + PAIRS_PER_BLOCK]
            return question(Distribution.of_pairs(self.parameters_, block.users, block.items))

        return np.concatenate(parallel_map(answer, range(0, len(query) or 1, PAIRS_PER_BLOCK)))
