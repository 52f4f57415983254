"""Seeded logs for the report's study: some with no taste in them, and one with two tastes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

import recco
from recco.compute.arrays import Floats, Ints

N_USERS, N_ITEMS, DENSITY = 500, 250, 0.2
DAYS = 720


class Cells(NamedTuple):
    """Who rated what, with a standard normal level for each user and each item."""

    users: Ints
    items: Ints
    generosity: Floats
    quality: Floats
    rng: np.random.Generator

    @classmethod
    def draw(cls, seed: int, n_users: int = N_USERS, n_items: int = N_ITEMS) -> "Cells":
        rng = np.random.default_rng(seed)
        chances = np.outer(*(rng.lognormal(0, 0.6, size) for size in (n_users, n_items)))
        users, items = np.nonzero(rng.random(chances.shape) < DENSITY * chances / chances.mean())
        levels = rng.normal(size=n_users)[users], rng.normal(size=n_items)[items]
        return cls(users, items, *levels, rng)

    def by_user(self, draw: Callable[[int], Floats | Ints]) -> Floats:
        return draw(self.users.max() + 1)[self.users].astype(float)

    def by_item(self, draw: Callable[[int], Floats | Ints]) -> Floats:
        return draw(self.items.max() + 1)[self.items].astype(float)

    def graded(self, scores: Floats, noise: Floats | float, top: int) -> pd.DataFrame:
        """Scores plus normal noise, rounded to 1..top, and the true mean of each rating."""
        ratings = np.rint(self.rng.normal(scores, noise)).clip(1, top)
        means = 1 + sum(ndtr((scores - grade - 0.5) / noise) for grade in range(1, top))
        return self.frame(ratings, means)

    def frame(self, ratings: Floats | Ints, means: Floats | float) -> pd.DataFrame:
        ids = {"user": self.users.astype(str), "item": self.items.astype(str)}
        return pd.DataFrame({**ids, "rating": ratings, "truth": means})


def ranges(cells: Cells) -> pd.DataFrame:
    """One shared ranking, which each user spreads over their own part of 1 to 10."""
    spread = cells.by_user(lambda n: cells.rng.lognormal(0, 0.5, n))
    return cells.graded(6 + cells.generosity + 1.2 * spread * cells.quality, spread, 10)


def counts(cells: Cells) -> pd.DataFrame:
    """Plays: Poisson about a long-tailed rate, which is the user's times the item's."""
    rates = np.exp(1 + cells.generosity + cells.quality)
    return cells.frame(cells.rng.poisson(rates * cells.rng.gamma(3, 1 / 3, len(rates))), rates)


def uneven_noise(cells: Cells) -> pd.DataFrame:
    """Five stars near the top, with some users and items far noisier than others."""
    draws = (
        side(lambda n: cells.rng.lognormal(0, 0.45, n)) for side in (cells.by_user, cells.by_item)
    )
    return cells.graded(
        3.8 + 0.5 * cells.generosity + 0.6 * cells.quality, 0.7 * np.prod(list(draws), 0), 5
    )


def drift(cells: Cells) -> pd.DataFrame:
    """Each user rates within a few weeks, while items and the whole scale rise or fall."""
    rng = cells.rng
    when = cells.by_user(rng.random) + rng.normal(0, 0.03, len(cells.users)) - 0.5
    trend = 0.6 + cells.by_item(lambda n: rng.normal(0, 1.2, n))
    frame = cells.graded(3.4 + 0.4 * cells.generosity + 0.5 * cells.quality + trend * when, 0.8, 5)
    return frame.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(DAYS * when, "D"))


def shuffled(cells: Cells) -> pd.DataFrame:
    """Five stars, dealt out at random."""
    stars = cells.rng.choice(5, len(cells.users), p=[0.06, 0.11, 0.27, 0.35, 0.21]) + 1
    return cells.frame(stars, stars.mean())


NO_TASTE = {kind.__name__: kind for kind in (ranges, counts, uneven_noise, drift, shuffled)}


def two_tastes(cells: Cells) -> pd.DataFrame:
    """Users take sides twice, independently. Columns such as user_1 and item_2 tell which."""
    sides = {
        f"{noun}_{taste}": by(lambda n: cells.rng.choice([-1, 1], n))
        for noun, by in (("user", cells.by_user), ("item", cells.by_item))
        for taste in (1, 2)
    }
    taste = 0.45 * sides["user_1"] * sides["item_1"] + 0.35 * sides["user_2"] * sides["item_2"]
    scores = 3 + 0.4 * (cells.generosity + cells.quality) + taste
    return cells.graded(scores, 0.8, 5).assign(**sides)


def as_ratings(frame: pd.DataFrame) -> recco.Ratings:
    return recco.Ratings.from_arrays(
        frame["user"], frame["item"], frame["rating"], times=frame.get("time")
    )
