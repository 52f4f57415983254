"""From ratings to a posterior: describe the mask, run the chain, average its draws."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints
from recco.compute.covariates import Covariates
from recco.compute.exposure import Exposure
from recco.compute.threads import single_threaded_blas
from recco.compute.triples import Triples
from recco.layered.arrivals import Arrivals
from recco.layered.attributes import OFFSET
from recco.layered.averaging import Averager
from recco.layered.cold_start import describe_population, learn_selection
from recco.layered.gibbs import Chain, Log
from recco.layered.implicit import ImplicitFeatures
from recco.layered.neighbours import Corrections, Neighbourhood
from recco.layered.ordinal import OrdinalScale, normal_start
from recco.layered.pilot import with_coclusters_if_they_pay
from recco.layered.posterior import Posterior, Side, Stacking
from recco.layered.residuals import latent_residuals
from recco.layered.settings import ChainSettings
from recco.layered.stacking import stacked
from recco.layered.weights import in_units, weight_unit
from recco.progress import Advance, ignore

WITNESS_RATINGS, WITNESS_USERS = 200_000, 10_000
"""About as many as are asked whether the neighbour correction has anything to add."""
FEWEST_WITNESSED = 5
"""A user with fewer ratings has hardly any two neighbours among them."""


def fit_posterior(
    ratings: Triples,
    levels: Floats | None,
    covariates: tuple[Covariates | None, Covariates | None],
    settings: ChainSettings,
    rng: Generator,
    advance: Advance = ignore,
) -> Posterior:
    """Fit the model. `levels` are the scale's, or None if it is continuous."""

    def covariates_of(side: Side, rows: Ints) -> Covariates | None:
        known = covariates[side == "items"]
        return known and known.take_rows(rows)

    def fit(cells: Triples, advance: Advance = ignore) -> Posterior:
        ordinal = OrdinalScale.fit(cells, levels, settings.max_cutpoints)
        posterior, arrivals, noise = _sample(cells, ordinal, covariates, settings, rng, advance)
        arrivals.calibrate(posterior, covariates_of)
        if gain := posterior.neighbourhood.gain(noise):
            users = np.arange(cells.n_rows, dtype=np.int32)
            residuals = latent_residuals(posterior, users, cells, covariates_of)
            corrections = Corrections(gain, *posterior.neighbourhood.largest_estimates(residuals))
            return replace(posterior, corrections=corrections)
        return replace(posterior, neighbourhood=Neighbourhood.none())

    unit = weight_unit(ratings)
    ratings = replace(in_units(ratings, unit), times=_useful_times(ratings.times))
    with single_threaded_blas():
        posterior = stacked(fit(ratings, advance), ratings, covariates_of, fit, rng)
    return replace(posterior, weight_unit=unit)


def _useful_times(times: Floats | None) -> Floats | None:
    """None unless they differ. A rating without a time is taken to be as old as the log."""
    if times is None or np.isnan(times).all() or np.nanmin(times) == np.nanmax(times):
        return None
    return np.nan_to_num(times, nan=float(np.nanmin(times)))


def _sample(
    ratings: Triples,
    ordinal: OrdinalScale,
    covariates: tuple[Covariates | None, Covariates | None],
    settings: ChainSettings,
    rng: Generator,
    advance: Advance,
) -> tuple[Posterior, Arrivals, Triples]:
    """Run the chain. Also returns how newcomers arrive, and some of the last draw's residuals."""
    # A byte a rating, and no weights or times, keep the transposed copy small.
    categories = replace(
        ratings.with_values(ordinal.categorise(ratings.values)), weights=None, times=None
    )
    sides = (categories, categories.transposed)
    ordinal, offsets = normal_start(ordinal, categories)
    exposures = Exposure.fit_both(categories, settings.n_features, settings.svd_iterations)
    recipes, features = zip(*map(ImplicitFeatures.fit, exposures, sides), strict=True)

    log = Log(categories, ratings.weights, ratings.times, ordinal, offsets, features, covariates)
    chain = Chain(log, with_coclusters_if_they_pay(log, settings, rng), rng)
    averager = Averager(chain, categories, rng)
    for sweep in range(settings.n_sweeps):
        chain.sweep()
        if sweep >= settings.burn_in * settings.n_sweeps:
            averager.add()
        advance()

    found = averager.estimates()
    strengths = [s @ f.members.factors**2 for s, f in zip(averager.shares, found, strict=True)]
    arrivals = Arrivals.sample(categories, ratings.times, covariates[1] is not None, rng)
    shares = [arrivals.shares(n, length) for n, length in enumerate(ratings.shape)]
    users, items = (
        describe_population(
            found[n], recipes[n], features[n], covariates[n], shares[n], strengths[1 - n], rng
        )
        for n in range(2)
    )
    # An unknown id's offset is calibrated to include these. One with attributes gets them itself.
    for population, partners in ((users, chain.items), (items, chain.users)):
        if term := partners.interactions:
            population.attributes.centres[:, OFFSET] += term.usual_loyalties(averager.n_draws)
    users, items = learn_selection(users, items, sides[1]), learn_selection(items, users, sides[0])
    neighbourhood = Neighbourhood.fit(ratings, items.members.counts, settings.n_neighboured)
    usual, trend = averager.trend()
    corrections = Corrections.none(ratings.n_rows)
    posterior = Posterior(
        1.0, usual, users, items, trend, ordinal, neighbourhood, corrections, Stacking()
    )
    return posterior, arrivals, chain.residuals(ratings, _witnesses(ratings.counts))


def _witnesses(counts: Ints) -> Ints:
    users = np.flatnonzero(counts >= min(FEWEST_WITNESSED, counts.max()))
    return users[:: max(counts[users].sum() // WITNESS_RATINGS, len(users) // WITNESS_USERS) + 1]
