"""The sampler's sizes, which follow from what the log can support, and its prior guesses."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from recco.compute.communicator import ALONE, Communicator
from recco.compute.triples import Triples

RANKS = {0: 2, 4: 6, 16: 14}
"""The rank, by the least depth that supports it. More factors than that only repeat their prior."""
HIGH_RANK, HIGH_RANK_RATINGS = 30, 200_000
"""For a deep log of this many ratings. With the offset and the target, 14 and 30 fill whole SIMD
vectors."""
FACTOR_LENGTH = 1.1
"""The guessed length of a row's factors, so that a higher rank does not mean more interaction."""
STORED_PER_FACTOR, MAX_STORED_RANK = 4.6, 64
"""The mean of many draws has a higher rank than each. Beyond this, the rest predicts nothing."""

SWEEPS = {1e3: 80, 3e4: 320, 3e5: 440, 1e6: 210, 1e7: 100, 1e8: 60}
"""By the number of ratings. Tiny logs need few, and huge ones settle sooner."""
SHALLOW_WORK, SHALLOW_SWEEPS = 5e8, 110
"""Factors are what mixes slowly. A shallow log has little use for them, so its chain ends after
this much work, in ratings, though not before this many sweeps."""
ATTRIBUTE_WORK = 1.4
"""Attributes bring many more coefficients, whose means need more draws."""
ROW_COST = 60
"""A row's fixed work in a sweep, in ratings."""
FEWEST_SWEEPS = 4
LONG_CHAIN, CONTEXT_PERIOD = 120, 2
"""A chain is this long for its factors' sake, so time and attributes can sit out some sweeps."""

MAX_FEATURES, FEWEST_FEATURES, ROOT_RATINGS_PER_FEATURE = 116, 8, 9
"""The mask's SVD has more components above its noise as the root of the log's size grows."""
FEATURES_PER_FACTOR = 8
"""Most of what the features predict is factors, so a low rank needs few."""
USERS_PER_FEATURE = 8
"""With fewer, a feature would describe single people, and the features go in the shareable file."""
MAX_NEIGHBOURED, NEIGHBOURED_PER_ROOT_RATING = 6000, 3.5
"""The neighbourhood inverts a matrix of this many items a side, which must not take long."""
CELLS_IN_A_TABLE, NARROWEST = 60_000_000, 32
"""Past about half a million users and items their tables get narrower, to bound memory."""
SAMPLE = 100_000


@dataclass(frozen=True)
class ChainSettings:
    n_sweeps: int
    rank: int
    n_features: int
    """Singular vectors of the mask."""
    n_neighboured: int
    """The most rated items, which the neighbour correction covers."""
    stored_rank: int
    n_coclusterings: int = 4
    """They are kept only if the pilot finds true groups."""
    context_period: int = 1
    """The terms of time and attributes are redrawn in one sweep of this many."""
    svd_iterations: int = 4
    max_cutpoints: int = 8
    head_start: int = 0
    """Sweeps at the start in which the factors are held near 0."""
    relaxation: float = -0.5
    burn_in: float = 0.2
    # Prior guesses at how far rows differ, in units of the noise. The data soon outweigh them.
    factor_spread: float = 0.3
    noise_spread: float = 0.3
    gap_spread: float = 0.25

    @classmethod
    def choose(
        cls,
        ratings: Triples,
        effort: float,
        has_attributes: bool = False,
        shards: Communicator = ALONE,
    ) -> ChainSettings:
        size, n_users = shards.sum((len(ratings), ratings.n_rows))
        sizes = size, n_users, ratings.n_columns, depth_of(ratings, shards)
        return shards.once(lambda: cls._for_sizes(*sizes, effort, has_attributes))

    @classmethod
    def _for_sizes(
        cls,
        size: int,
        n_users: int,
        n_items: int,
        depth: float,
        effort: float,
        has_attributes: bool,
    ) -> ChainSettings:
        rank = max(rank for least, rank in RANKS.items() if depth >= least)
        is_deep = depth >= max(RANKS)
        if is_deep and size >= HIGH_RANK_RATINGS and effort >= 0.1:
            rank = HIGH_RANK
        n_sweeps = float(np.interp(math.log(size), np.log(list(SWEEPS)), list(SWEEPS.values())))
        if not is_deep:
            work = SHALLOW_WORK * (ATTRIBUTE_WORK if has_attributes else 1)
            affordable = work / (size + ROW_COST * (n_users + n_items))
            n_sweeps = min(n_sweeps, max(affordable, SHALLOW_SWEEPS))
        widest = max(NARROWEST, CELLS_IN_A_TABLE // (n_users + n_items))
        n_features = FEWEST_FEATURES + round(size**0.5 / ROOT_RATINGS_PER_FEATURE)
        n_neighboured = round(NEIGHBOURED_PER_ROOT_RATING * size**0.5 * effort**0.25) + 1
        return cls(
            n_sweeps=max(FEWEST_SWEEPS, round(n_sweeps * effort)),
            rank=rank,
            n_features=min(
                MAX_FEATURES,
                widest,
                n_features,
                FEATURES_PER_FACTOR * rank,
                n_users // USERS_PER_FEATURE + 1,
            ),
            n_neighboured=min(MAX_NEIGHBOURED, n_neighboured) if rank > RANKS[0] else 1,
            stored_rank=min(MAX_STORED_RANK, widest, round(STORED_PER_FACTOR * rank)),
            factor_spread=min(cls.factor_spread, FACTOR_LENGTH / math.sqrt(rank)),
            context_period=CONTEXT_PERIOD if n_sweeps * effort >= LONG_CHAIN else 1,
            n_coclusterings=cls.n_coclusterings if is_deep else 0,
        )


def depth_of(ratings: Triples, shards: Communicator) -> float:
    """How many ratings a typical rating's user, or its item, has: whichever has fewer."""
    cells = np.arange(0, len(ratings), shards.stride(len(ratings), SAMPLE))
    users = np.searchsorted(ratings.starts, cells, "right") - 1
    counts = ratings.counts[users], shards.sum(ratings.column_counts)[ratings.columns[cells]]
    return float(shards.pool([np.minimum(*counts)], np.median))
