"""A seeded simulator of EachMovie-style ratings, whose truth is known."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import ndtr

from recco.compute.arrays import Floats, Ints, Seed, generator
from recco.compute.ragged import starts_of
from recco.compute.threads import row_chunks
from recco.datasets.film_titles import invent_titles
from recco.datasets.population import Side, choose_items, interactions, rating_counts, taste_table
from recco.errors import ReccoError, check_count, check_number
from recco.io.output import atomic_path
from recco.progress import task
from recco.ratings import Ids, Ratings, Scale

STARS = Scale.stepped(0, 5, 1)
LEVEL, NOISE = 2.9, 0.85
"""The mean score, and the standard deviation of a rating around its score, in stars."""
CLICK_WEIGHT = 0.2
"""The weight of a "sounds awful" click: no stars, from someone who has not seen the film."""
OPENING = np.datetime64("1996-03-01", "s")
SECONDS_OPEN = 550 * 86_400
RATINGS_PER_CHUNK = 1_000_000
MAX_RATINGS = 2_000_000_000
MAX_GROUPS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Simulated ratings and the truth behind them. Make one with `simulate`.

    A rating is this score plus normal noise, rounded to 0..5 stars:

        level + offset[u] + offset[i] + taste * (table[group(u), group(i)] + traits[u] . traits[i])

    Ids are "1", "2", ... Ratings are drawn on demand, so a simulation of any size is small.

    Attributes
    ----------
    ratings : Ratings
        The whole log, with times. `chunks` and `to_parquet` give one that is too large to hold.
    titles : pandas.DataFrame
        Columns item, title and tags.
    user_groups, item_groups : pandas.Series
        The planted taste groups, by id.
    user_audiences, item_audiences : pandas.Series
        The planted groups of who rates what, by id. They have no bearing on the stars.
    table : ndarray of shape (n_user_groups, n_item_groups)
        What each user group adds to each item group, in stars.
    users, items : Side
        The rest of the truth, by position: offsets, traits and activity.
    taste, sounds_awful : float
        As given to `simulate`.
    counts : ndarray of shape (n_users,)
        Each user's number of ratings.
    seed : int
        What the ratings are drawn from.

    Examples
    --------
    >>> simulation = simulate(1_000)
    >>> len(simulation.ratings), simulation.expected(["1", "2"], ["7", "7"]).shape
    (1000, (2,))
    """

    users: Side
    items: Side
    table: Floats
    taste: float
    sounds_awful: float
    counts: Ints
    seed: int

    def __repr__(self) -> str:
        return (
            f"Simulation({self.counts.sum():,} simulated ratings, {len(self.users):,} users, "
            f"{len(self.items):,} items)"
        )

    @cached_property
    def ratings(self) -> Ratings:
        """The whole log in memory, sorted by user and then by item."""
        log = pd.concat(self.chunks())
        ratings = Ratings.from_arrays(
            log["user"],
            log["item"],
            log["rating"],
            weights=log.get("weight"),
            times=log["time"].to_numpy(),
            scale=STARS,
        )
        return as_simulated(ratings)

    @cached_property
    def titles(self) -> pd.DataFrame:
        """Columns item, title and tags, as `recco.read_titles` gives. All are invented."""
        titles = invent_titles(self.items.groups, np.random.default_rng(self.seed))
        titles.insert(0, "item", self.item_groups.index)
        return titles

    @cached_property
    def user_groups(self) -> pd.Series:
        """Each user's planted taste group, by id."""
        return by_id(self.users.groups)

    @cached_property
    def item_groups(self) -> pd.Series:
        """Each item's planted taste group, by id."""
        return by_id(self.items.groups)

    @cached_property
    def user_audiences(self) -> pd.Series:
        """Each user's planted who-rates-what group, by id. It has no bearing on the stars."""
        return by_id(self.users.audiences)

    @cached_property
    def item_audiences(self) -> pd.Series:
        """Each item's planted who-rates-what group, by id."""
        return by_id(self.items.audiences)

    def expected(self, users: Any, items: Any) -> Floats:
        """The true mean rating of each pair of ids, with clicks counted at their weight."""
        scores = self._scores(_positions(users, self.users), _positions(items, self.items))
        at_least = [ndtr((scores - (stars - 0.5)) / NOISE) for stars in range(1, 6)]
        lost_weight = (1 - at_least[0]) * self.sounds_awful * (1 - CLICK_WEIGHT)
        return sum(at_least) / (1 - lost_weight)

    def chunks(self) -> Iterator[pd.DataFrame]:
        """The log in frames of about a million rows: user, item, rating, weight and time."""
        spans = row_chunks(starts_of(self.counts), RATINGS_PER_CHUNK)
        with task("Simulating ratings", len(spans)) as advance:
            for first, stop in spans:
                yield self._draw(first, stop)
                advance()

    def to_parquet(self, path: str | Path) -> None:
        """Write the log a chunk at a time. The file's metadata says that it is simulated."""
        schema = pa.Schema.from_pandas(self._draw(0, 1)).with_metadata({"source": repr(self)})
        with atomic_path(Path(path)) as temporary, pq.ParquetWriter(temporary, schema) as writer:
            for chunk in self.chunks():
                writer.write_table(pa.Table.from_pandas(chunk, schema))

    def _scores(self, users: Ints, items: Ints) -> Floats:
        taste = interactions(self.users, self.items, self.table, users, items)
        offsets = self.users.offsets[users] + self.items.offsets[items]
        return LEVEL + offsets + self.taste * taste

    def _draw(self, first: int, stop: int) -> pd.DataFrame:
        rng = np.random.default_rng([self.seed, 1 + first])
        counts = self.counts[first:stop]
        users = np.repeat(np.arange(first, stop, dtype=np.int32), counts)
        items = choose_items(self.users.audiences[first:stop], counts, self.items, rng)
        stars = np.rint(rng.normal(self._scores(users, items), NOISE)).clip(0, 5).astype(np.int8)
        joined = np.repeat(rng.integers(SECONDS_OPEN, size=len(counts)), counts)
        seconds = joined + (SECONDS_OPEN - joined) * rng.random(len(users)) ** 2
        log = pd.DataFrame({"user": users + 1, "item": items + 1, "rating": stars})
        if self.sounds_awful:
            clicked = (stars == 0) & (rng.random(len(users)) < self.sounds_awful)
            log["weight"] = np.where(clicked, CLICK_WEIGHT, 1.0)
        log["time"] = OPENING + seconds.astype("timedelta64[s]")
        return log


def simulate(
    n_ratings: int = 100_000,
    *,
    n_users: int | None = None,
    n_items: int | None = None,
    n_user_groups: int = 5,
    n_item_groups: int = 6,
    n_audiences: int = 4,
    taste: float = 1.0,
    sounds_awful: float = 0.5,
    random_state: Seed = 0,
) -> Simulation:
    """Plant taste groups among long-tailed users and films, and have them rate from 0 to 5 stars.

    Times have no bearing on the stars here. `simulate_service` makes a log in which they do.

    Parameters
    ----------
    n_ratings : int, default=100_000
        The exact number of ratings, at most two thousand million.
    n_users : int, optional
        By default, one for every 50 ratings.
    n_items : int, optional
        By default, twice the root of `n_ratings`.
    n_user_groups, n_item_groups : int, default=5 and 6
        The number of taste groups on each side.
    n_audiences : int, default=4
        The number of groups that decide who rates what.
    taste : float, default=1.0
        Scales all that users disagree on. At 0 there are no taste groups to find.
    sounds_awful : float, default=0.5
        The share of zeros that are clicks of weight 0.2. At 0 there are no weights.
    random_state : int or None, default=0
        The seed.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> simulate(5_000)
    Simulation(5,000 simulated ratings, 100 users, 142 items)
    """
    n_ratings = check_count("n_ratings", n_ratings, 1, MAX_RATINGS)
    n_users = math.ceil(n_ratings / 50) if n_users is None else n_users
    n_users = check_count("n_users", n_users, 1, n_ratings)
    fewest_items = math.ceil(n_ratings / n_users)
    if n_items is None:
        n_items = max(math.ceil(2 * n_ratings**0.5), 2 * fewest_items)
    n_items = check_count("n_items", n_items, fewest_items, MAX_RATINGS)
    check_count("n_user_groups", n_user_groups, 1, MAX_GROUPS)
    check_count("n_item_groups", n_item_groups, 1, MAX_GROUPS)
    check_count("n_audiences", n_audiences, 1, MAX_GROUPS)

    rng = generator(random_state)
    users = Side.draw(n_users, n_user_groups, n_audiences, rng)
    return Simulation(
        users=users,
        items=Side.draw(n_items, n_item_groups, n_audiences, rng),
        table=taste_table((n_user_groups, n_item_groups), rng),
        taste=check_number("taste", taste),
        sounds_awful=check_number("sounds_awful", sounds_awful, 0, 1),
        counts=rating_counts(users.activity, n_ratings, n_items),
        seed=int(rng.integers(2**63)),
    )


def as_simulated(ratings: Ratings) -> Ratings:
    """Label a log as simulated, and show its ids as text, as the tables of the truth have them."""
    return replace(
        ratings,
        user_ids=Ids(ratings.user_ids),
        item_ids=Ids(ratings.item_ids),
        intake=replace(ratings.intake, source={"format": "simulated"}),
    )


def by_id(labels: Ints) -> pd.Series:
    return pd.Series(labels, index=pd.RangeIndex(1, len(labels) + 1).astype(str))


def _positions(ids: Any, side: Side) -> Ints:
    numbers = np.asarray(pd.to_numeric(np.asarray(ids), errors="coerce"))
    if not ((numbers >= 1) & (numbers <= len(side)) & (numbers % 1 == 0)).all():
        raise ReccoError(f"These simulated ids are the whole numbers from 1 to {len(side):,}.")
    return numbers.astype(np.int64) - 1
