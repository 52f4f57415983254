"""From ratings to a posterior: sample, describe newcomers, and correct what is left over."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.communicator import ALONE, Communicator, Split
from recco.compute.covariates import Covariates
from recco.compute.threads import single_threaded_blas
from recco.compute.triples import Triples
from recco.layered.arrivals import Arrivals
from recco.layered.cold_start import describe_population, learn_selection
from recco.layered.neighbours import Corrections, Neighbourhood
from recco.layered.posterior import CovariatesOf, Population, Posterior, Side, Stacking
from recco.layered.residuals import latent_residuals
from recco.layered.sampling import Draws, Run
from recco.layered.settings import ChainSettings
from recco.layered.stacking import stacked
from recco.layered.weights import in_units, weight_unit
from recco.progress import Advance, ignore


def fit_posterior(
    read: Callable[[], Triples],
    levels: Floats | None,
    covariates: tuple[Covariates | None, Covariates | None],
    settings: ChainSettings,
    rng: Generator,
    advance: Advance = ignore,
    shards: Communicator = ALONE,
) -> Posterior:
    """Fit the model. `levels` are the scale's, or None if it is continuous.

    `read` gives the ratings, before the chain and again after it. The chain keeps a compact copy,
    so the memory of their times can be freed meanwhile.

    On several `shards`, each gives its own users' ratings and covariates, and all the items'. Each
    gets the posterior of its own users, and `Posterior.joined` makes the whole.
    """

    def covariates_of(side: Side, rows: Ints) -> Covariates | None:
        known = covariates[side == "items"]
        return known and known.take_rows(rows)

    def prepared() -> Triples:
        return _with_useful_times(in_units(read(), unit), shards)

    def start(cells: Triples, rng: Generator) -> Run:
        return Run.start(cells, levels, covariates, settings, rng, shards)

    def refit(cells: Triples, rng: Generator) -> Posterior:
        cells = _with_useful_times(cells, shards)
        return _posterior(start(cells, rng).finish(), cells, settings, covariates_of)

    if shards.n_shards > 1:
        rng = rng.spawn(shards.n_shards)[shards.index]
    unit = weight_unit(read(), shards)
    with single_threaded_blas():
        draws = (shards.restored() or start(prepared(), rng)).finish(advance, shards.checkpoint)
        ratings = prepared()
        posterior = _posterior(draws, ratings, settings, covariates_of)
        posterior = stacked(posterior, ratings, covariates_of, refit, draws.rng, shards)
    return replace(posterior, weight_unit=unit)


def _with_useful_times(ratings: Triples, shards: Communicator) -> Triples:
    """Times are dropped unless they differ. A rating without one counts as the oldest."""
    if (times := ratings.times) is None:
        return ratings
    first = shards.min(np.fmin.reduce(times, initial=np.inf))
    if first >= shards.max(np.fmax.reduce(times, initial=-np.inf)):
        return replace(ratings, times=None)
    is_whole = not np.isnan(times).any()
    return ratings if is_whole else replace(ratings, times=np.nan_to_num(times, nan=first))


def _posterior(
    draws: Draws, ratings: Triples, settings: ChainSettings, covariates_of: CovariatesOf
) -> Posterior:
    log, found, rng = draws.log, draws.estimates, draws.rng
    categories, shards, splits = log.categories, log.shards, Split.both(log.shards)
    arrivals = Arrivals.sample(
        categories, ratings.times, log.covariates[1] is not None, rng, shards
    )

    def population(n: int) -> Population:
        described = draws.recipes[n], log.features[n], log.covariates[n]
        shares = arrivals.shares(n, ratings.shape[n])
        return describe_population(found[n], found[1 - n], *described, shares, rng, splits[n])

    users, items = population(0), population(1)
    users = learn_selection(users, items, categories.transposed, splits[1])
    items = learn_selection(items, users, categories, splits[0])
    posterior = Posterior(
        weight_unit=1.0,
        usual_time_effect=sum(side.levels.usual_effect for side in found),
        users=users,
        items=items,
        trend=found[1].levels.trend,
        ordinal=log.ordinal,
        neighbourhood=Neighbourhood.none(),
        corrections=Corrections.none(ratings.n_rows),
        stacking=Stacking(),
    )
    arrivals.calibrate(posterior, covariates_of)

    neighbourhood = Neighbourhood.fit(ratings, items.members.counts, settings.n_neighboured, shards)
    if not (gain := neighbourhood.gain(draws.noise, shards)):
        return posterior
    everybody = np.arange(ratings.n_rows, dtype=np.int32)
    residuals = latent_residuals(posterior, everybody, ratings, covariates_of)
    corrections = Corrections(gain, *neighbourhood.largest_estimates(residuals, shards))
    return replace(posterior, neighbourhood=neighbourhood, corrections=corrections)
