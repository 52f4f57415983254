"""Fold the chain's draws into a summary as they come, in memory that does not grow with them."""

from functools import partial

import numpy as np
from scipy.optimize import nnls

from recco.compute.arrays import Floats
from recco.compute.svd import product_rotations, row_blocks
from recco.compute.threads import together
from recco.layered.cold_start import Estimates, affinities
from recco.layered.gibbs import Chain
from recco.layered.interactions import Interactions
from recco.layered.levels import LevelMeans
from recco.layered.posterior import Profiles, variance_basis
from recco.layered.sides import ChainSide
from recco.layered.workspace import N_CLUSTERS

N_PROBES = 4000
"""Pairs on which the posterior variance is measured: ample for its eight terms."""
SPARE_RANK = 16
"""Kept beyond the stored rank until the end, for directions that are still growing."""
WINDOW = 12
"""Factors turn slowly, so this many successive draws can be averaged as they stand."""


class Averager:
    """The running posterior mean of every trait, and of the interaction as a low-rank product."""

    def __init__(self, chain: Chain, rng: np.random.Generator) -> None:
        self.chain, self.sides = chain, (chain.users, chain.items)
        ratings, self.shards = chain.log.categories, chain.log.shards
        self.cells, n_ratings = (ratings, ratings.transposed), self.shards.sum(len(ratings))
        self.n_draws = self.n_pending = 0
        settings = chain.settings
        self.trait_sums = [
            np.zeros((len(traits), traits.shape[1] - settings.rank), np.float32)
            for traits in (side.state.traits for side in self.sides)
        ]
        """Of the offsets, the noise and the log gaps."""
        self.kept_rank = settings.stored_rank + min(SPARE_RANK, settings.stored_rank // 4)
        width = self.kept_rank + settings.rank + N_CLUSTERS * settings.n_coclusterings
        self.factors = [np.zeros((len(side.counts), width), np.float32) for side in self.sides]
        """The earlier windows' factors, times `roots`; then the sum of this window's draws."""
        # Rows count by their ratings, so that the truncation is best where predictions are asked.
        self.shares = [(side.counts / n_ratings).astype(np.float32) for side in self.sides]
        self.roots = [
            np.sqrt(shares + side.split.rows.mean(shares) / 10)[:, None]
            for side, shares in zip(self.sides, self.shares, strict=True)
        ]
        # Pairs like those that will be asked for, on which to watch the scores vary.
        cells = rng.integers(len(ratings), size=(2, N_PROBES))
        self.probes = (
            np.searchsorted(ratings.starts, cells[0], "right") - 1,
            ratings.columns[cells[1]],
        )
        self.probe_moments = np.zeros((2, N_PROBES))

    def add(self) -> None:
        """Count the chain's current draw."""
        tables = self.chain.tables
        memberships = np.broadcast_to(np.eye(N_CLUSTERS, dtype=np.float32), tables.shape)
        together(
            partial(self._add_side, 0, tables),
            self._add_probes,
            partial(self._add_side, 1, memberships),
        )
        self.n_draws += 1
        self.n_pending += 1
        if self.n_pending == WINDOW:
            self._fold_window()

    def estimates(self) -> list[Estimates]:
        """For the users, and for the items. This uses up the sums."""
        if self.n_pending:
            self._fold_window()
        factors = [table[:, : self.kept_rank] for table in self.factors]
        offsets = [sums[:, 0] / self.n_draws for sums in self.trait_sums]
        for table, roots in zip(factors, self.roots, strict=True):
            table /= roots * np.float32(self.n_draws**0.5)
        for own, other in ((0, 1), (1, 0)):  # move the factors' main effects into the offsets
            centre = self.sides[own].split.rows.sum(self.shares[own] @ factors[own])
            factors[own] -= centre
            offsets[other] += factors[other] @ centre
        for table, roots in zip(factors, self.roots, strict=True):
            table *= roots
        rank = self._truncate(factors, self.chain.settings.stored_rank)
        factors = [
            table[:, :rank] / roots for table, roots in zip(factors, self.roots, strict=True)
        ]
        self.factors.clear()
        results = []
        for n, (side, terms) in enumerate(zip(self.sides, self._variance_terms(), strict=True)):
            rest = self.trait_sums[n][:, 1:] / self.n_draws
            profiles = Profiles(
                offsets=offsets[n],
                factors=factors[n],
                log_noises=2 * np.log(rest[:, 0]),
                log_gaps=np.ascontiguousarray(rest[:, 1:]),
                variances=(variance_basis(side.counts) @ terms).astype(np.float32),
                counts=side.counts.astype(np.float32),
                affinities=affinities(
                    self.cells[n], factors[n], factors[1 - n], side.split.ratings
                ),
                surprises=np.zeros_like(offsets[n]),
                selections=np.zeros_like(offsets[n]),
                shifts=np.zeros(len(offsets[n])),
            )
            strengths = side.split.rows.sum(self.shares[n] @ factors[n] ** 2)
            results.append(Estimates(profiles, terms, strengths, *self._context(side)))
        return results

    def _context(self, side: ChainSide) -> tuple[LevelMeans, Interactions, Floats]:
        n_rows, n_draws, term = len(side.rows), self.n_draws, side.interactions
        levels = side.levels.means(n_draws) if side.levels else LevelMeans.none(n_rows)
        if term is None:
            return levels, Interactions.none(n_rows), np.zeros(0)
        return levels, term.interactions(side.rows, n_draws), term.usual_loyalties(n_draws)

    def _add_side(self, side: int, effects: Floats) -> None:
        """Conditional means stand in for draws, as they have less noise."""
        state, rank = self.sides[side].state, self.chain.settings.rank
        sums, pending = self.trait_sums[side], self.factors[side][:, self.kept_rank :]
        sums[:, 0] += state.expected[:, 0]
        sums[:, 1] += 1 / state.root_precision  # a mean log would understate the noise
        sums[:, 2:] += state.traits[:, rank + 2 :]
        pending[:, :rank] += state.expected[:, 1:]
        for rows in row_blocks(len(pending)) if len(effects) else ():
            places = state.labels[rows] + N_CLUSTERS * np.arange(len(effects))
            chosen = effects.reshape(-1, N_CLUSTERS).take(places, axis=0)
            pending[rows, rank:] += chosen.reshape(len(places), -1)
        for term in (self.sides[side].levels, self.sides[side].interactions):
            if term:
                term.record()

    def _add_probes(self) -> None:
        scores = self.chain.scores(*self.probes).astype(np.float64)
        self.probe_moments += [scores, scores**2]

    def _fold_window(self) -> None:
        for table, roots in zip(self.factors, self.roots, strict=True):
            table[:, self.kept_rank :] *= roots / np.float32(self.n_pending**0.5)
        self._truncate(self.factors, self.kept_rank)
        self.n_pending = 0

    def _truncate(self, factors: list[Floats], rank: int) -> int:
        """In place, keep the best part of the two tables' product. Returns its rank."""
        to_users, strengths, to_items = product_rotations(factors[0], factors[1], rank, self.shards)
        for table, rotation in zip(factors, (to_users, to_items), strict=True):
            balanced = rotation * np.sqrt(strengths, dtype=np.float32)
            for rows in row_blocks(len(table)):
                table[rows, : len(strengths)] = table[rows] @ balanced
            table[:, len(strengths) :] = 0
        return len(strengths)

    def _variance_terms(self) -> list[Floats]:
        """Fit the variance of the probes' scores as a user's term plus an item's."""
        mean, square = self.probe_moments / self.n_draws
        bases = [
            variance_basis(s.counts[rows]) for s, rows in zip(self.sides, self.probes, strict=True)
        ]
        terms, _ = self.shards.pool([np.hstack(bases), square - mean**2], nnls)
        return np.split(terms, 2)
