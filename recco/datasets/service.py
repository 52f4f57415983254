"""A seeded simulator of a film service over a year: releases, newcomers and sittings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator

from recco.compute.arrays import Floats, Ints, Seed, generator
from recco.datasets.film_titles import invent_directors, invent_titles
from recco.datasets.population import QUALITY_DRAW, Side, interactions, taste_table
from recco.datasets.simulation import as_simulated, by_id
from recco.errors import check_count
from recco.ratings import Ratings, Scale

STARS = Scale.stepped(1, 5, 1)
OPENING = np.datetime64("2024-01-01", "s")
N_DAYS = 366
N_USER_GROUPS, N_ITEM_GROUPS = 5, 6
N_UPCOMING = 5
MAX_USERS, MAX_ITEMS = 20_000, 2_000
"""Each day weighs every film for every visitor, so the cost grows with users x items."""

# What makes a rating, in stars.
LEVEL = 3.4
NOISE = 0.7
MOOD_SPREAD = 0.25
"""Standard deviation of what one sitting adds to all its ratings."""
YEARLY_DRIFT = 0.35
"""Standard deviation of the random walk of a user's offset, after a year."""

# What makes the catalogue.
FILMS_PER_DIRECTOR = 6
DIRECTOR_SHARE = 0.5
"""The share of the variance of a film's offset that its director explains."""
BACK_CATALOGUE_SHARE, BACK_CATALOGUE_DAYS = 0.6, 20 * 365
AVAILABLE_SHARE = 0.85

# Who rates what, and when.
FOUNDER_SHARE = 0.3
"""The share of users who are there on the first day. The others join evenly through the year."""
DAILY_VISIT_CHANCE = 0.03
FIRST_SITTING, LATER_SITTING = 5.0, 1.5
"""The mean number of ratings in a sitting, beyond the first rating."""
RELEASE_PULL, RELEASE_HALF_LIFE = 12.0, 20.0
"""A film is this many times likelier to be chosen at its release; that halves in so many days."""
TASTE_PULL = 0.6
"""How much a star of a user's own liking adds to the log of their chance of choosing a film."""


@dataclass(frozen=True, eq=False, repr=False)
class ServiceSimulation:
    """A simulated log with dates and a catalogue. Make one with `simulate_service`.

    Attributes
    ----------
    ratings : Ratings
        One to five stars through 2024, in the order of time, with `catalogue` as item attributes.
    catalogue : pandas.DataFrame
        Columns item, title, genres, director, released and available. All are invented.
    upcoming : pandas.DataFrame
        The same for five films that come out on the day after the log ends.
    user_groups, item_groups : pandas.Series
        The planted taste groups, by id.
    liking : pandas.DataFrame
        Users x films, upcoming ones included: the hidden score in stars, apart from drift and mood.

    Examples
    --------
    >>> service = simulate_service(50, 40)
    >>> service.liking.shape, service.ratings.item_attributes.kinds["genres"]
    ((50, 45), 'tags')
    """

    ratings: Ratings
    catalogue: pd.DataFrame
    upcoming: pd.DataFrame
    user_groups: pd.Series
    item_groups: pd.Series
    liking: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"ServiceSimulation({len(self.ratings):,} simulated ratings, "
            f"{self.ratings.n_users:,} users, {len(self.catalogue):,} films)"
        )


def simulate_service(
    n_users: int = 1_500, n_items: int = 600, *, random_state: Seed = 0
) -> ServiceSimulation:
    """Simulate a year of a film service, in which films come out and people join.

    Five groups of users differ over six groups of films, and each user has a taste of their own
    besides. Genres hint at a film's group, and its director at its quality. People favour new,
    popular and congenial films, rate in sittings that have a mood, and drift in generosity.

    Parameters
    ----------
    n_users : int, default=1500
        At most 20,000. Each gives about 30 ratings, on average.
    n_items : int, default=600
        The films in the catalogue, from 30 to 2,000.
    random_state : int or None, default=0
        The seed.

    Returns
    -------
    ServiceSimulation

    Examples
    --------
    >>> service = simulate_service(50, 40)
    >>> service.ratings.n_users, len(service.catalogue), list(service.upcoming.columns)
    (50, 40, ['item', 'title', 'genres', 'director', 'released', 'available'])
    """
    n_users = check_count("n_users", n_users, 1, MAX_USERS)
    n_items = check_count("n_items", n_items, FILMS_PER_DIRECTOR * N_UPCOMING, MAX_ITEMS)
    rng = generator(random_state)
    users = Side.draw(n_users, N_USER_GROUPS, 1, rng)
    films, directors = _with_directors(Side.draw(n_items + N_UPCOMING, N_ITEM_GROUPS, 1, rng), rng)
    release_days = np.append(_release_days(n_items, rng), [N_DAYS] * N_UPCOMING)
    table = taste_table((N_USER_GROUPS, N_ITEM_GROUPS), rng)
    taste = interactions(users, films, table, np.arange(n_users)[:, None], np.arange(len(films)))
    liking = LEVEL + users.offsets[:, None] + films.offsets + taste

    log = pd.concat(_days(users, films, release_days, taste, liking, rng))
    listed = _catalogue(films, directors, release_days, rng)
    ratings = as_simulated(Ratings.from_frame(log.sort_values("time", kind="stable"), scale=STARS))
    user_groups, item_groups = by_id(users.groups), by_id(films.groups)
    return ServiceSimulation(
        ratings=ratings.with_attributes(items=listed[:n_items]),
        catalogue=listed[:n_items],
        upcoming=listed[n_items:].reset_index(drop=True),
        user_groups=user_groups,
        item_groups=item_groups,
        liking=pd.DataFrame(liking, user_groups.index, item_groups.index),
    )


def _with_directors(films: Side, rng: Generator) -> tuple[Side, Ints]:
    """The films with part of each offset handed to a director, and each film's director."""
    directors = rng.permutation(len(films)) // FILMS_PER_DIRECTOR
    talent = rng.normal(0, films.offsets.std(), directors.max() + 1)
    offsets = DIRECTOR_SHARE**0.5 * talent[directors] + (1 - DIRECTOR_SHARE) ** 0.5 * films.offsets
    return replace(films, offsets=offsets), directors


def _release_days(n_items: int, rng: Generator) -> Ints:
    n_old = round(BACK_CATALOGUE_SHARE * n_items)
    old, new = (
        rng.integers(-BACK_CATALOGUE_DAYS, 0, n_old),
        rng.integers(0, N_DAYS, n_items - n_old),
    )
    return np.sort(np.append(old, new))


def _catalogue(films: Side, directors: Ints, release_days: Ints, rng: Generator) -> pd.DataFrame:
    released = pd.DatetimeIndex(OPENING + release_days.astype("timedelta64[D]"))
    titles = invent_titles(films.groups, rng, released.year.to_numpy())
    return pd.DataFrame(
        {
            "item": by_id(films.groups).index,
            "title": titles["title"],
            "genres": titles["tags"].str.join("|"),
            "director": invent_directors(directors),
            "released": released,
            "available": (rng.random(len(films)) < AVAILABLE_SHARE) | (release_days >= 0),
        }
    )


def _days(
    users: Side, films: Side, release_days: Ints, taste: Floats, liking: Floats, rng: Generator
) -> Iterator[pd.DataFrame]:
    """Each day's ratings."""
    joined = rng.integers(N_DAYS, size=len(users)) * (rng.random(len(users)) > FOUNDER_SHARE)
    appeal = np.log(films.activity) + QUALITY_DRAW * films.offsets + TASTE_PULL * taste
    drift = np.zeros(len(users))
    for day in range(N_DAYS):
        drift += rng.normal(0, YEARLY_DRIFT / N_DAYS**0.5, len(users)) * (joined < day)
        returns = (joined < day) & (rng.random(len(users)) < DAILY_VISIT_CHANCE * users.activity)
        visitors = np.flatnonzero(returns | (joined == day))
        sizes = 1 + rng.poisson(np.where(returns[visitors], LATER_SITTING, FIRST_SITTING))
        sittings, items = _choose(appeal[visitors] + _novelty(day - release_days), sizes, rng)
        raters = visitors[sittings]
        appeal[raters, items] = -np.inf
        moods = rng.normal(0, MOOD_SPREAD, len(visitors))
        scores = rng.normal(liking[raters, items] + drift[raters] + moods[sittings], NOISE)
        seconds = 86_400 * day + rng.integers(86_400, size=len(visitors))[sittings]
        yield pd.DataFrame(
            {
                "user": raters + 1,
                "item": items + 1,
                "rating": STARS.snap(scores),
                "time": OPENING + seconds.astype("timedelta64[s]"),
            }
        )


def _novelty(ages: Ints) -> Floats:
    """What its age in days adds to the log of a film's chance. None is seen before its release."""
    pull = RELEASE_PULL * 0.5 ** (np.maximum(ages, 0) / RELEASE_HALF_LIFE)
    return np.where(ages < 0, -np.inf, np.log1p(pull))


def _choose(log_chances: Floats, sizes: Ints, rng: Generator) -> tuple[Ints, Ints]:
    """Up to `sizes` columns of each row, drawn without replacement by the Gumbel-top-k trick."""
    keys = log_chances + rng.gumbel(size=log_chances.shape)
    lowest = np.sort(keys)[np.arange(len(keys)), -np.minimum(sizes, keys.shape[1])]
    rows, columns = np.nonzero((keys >= lowest[:, None]) & np.isfinite(keys))
    return rows, columns
