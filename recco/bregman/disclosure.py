"""Which of the `Tables` were learnt from too few raters to be shared, and how they are hidden."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from recco.bregman.data.matrices import TripleCells
from recco.bregman.data.shards import ShardedCells
from recco.bregman.tables import Tables
from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints
from recco.compute.kernels import kernel
from recco.compute.triples import Triples

SAME_TERM = 1e-9
"""As a share of the largest term. A shown block is shifted and scaled, which rounds it."""


class Hidden(NamedTuple):
    """The terms that must not be shown."""

    blocks: Bools
    """(user clusters, item clusters)."""
    details: Bools
    """(items, user clusters + 1) in scheme 4, else (items, 0)."""

    @classmethod
    def everything(cls, tables: Tables) -> Hidden:
        blocks, details = tables.blocks[:-1, :-1], tables.items.details
        return cls(np.ones(blocks.shape, bool), np.ones(details.shape, bool))

    @classmethod
    def counted(cls, tables: Tables, cells: TripleCells | ShardedCells, fewest: int) -> Hidden:
        """Those with fewer than `fewest` raters. On shards, details are all hidden uncounted."""
        users, items = tables.users.labels, tables.items.labels
        count = partial(_raters_of_blocks, items, tables.blocks[:-1, :-1].shape, fewest)
        details = np.ones(tables.items.details.shape, bool)
        if isinstance(cells, ShardedCells):
            jobs = [partial(count, users[span]) for span in cells.spans]
            return cls(np.less(cells.shards.map(jobs, sum), fewest), details)
        if details.size:
            details[: cells.shape[1]] = _rare_details(tables, cells.triples, fewest)
        return cls(count(users, cells) < fewest, details)

    @classmethod
    def read_off(cls, tables: Tables, shown: Tables) -> Hidden:
        """Those that `hide` hid, given the tables before and after."""
        n_clusters = tables.blocks.shape[1] - 1
        is_shown = shown.items.labels != UNKNOWN
        labels, shifts = shown.items.labels[is_shown], np.zeros(n_clusters)
        shifts[labels] = (tables.items.effects - shown.items.effects)[is_shown]
        gaps = (shown.blocks - tables.blocks)[:-1, :-1] - shifts
        largest = max(np.abs(tables.blocks).max(), np.abs(shifts).max())
        return cls(np.abs(gaps) > SAME_TERM * largest, shown.items.details == 0)

    def including(self, earlier: Hidden, n_items: int) -> Hidden:
        """With all the blocks of `earlier` as well, and its details of the first `n_items`."""
        details = self.details.copy()
        details[:n_items] |= earlier.details[:n_items]
        return Hidden(self.blocks | earlier.blocks, details)


def hide(tables: Tables, hidden: Hidden, recentred: Bools) -> Tables:
    """A copy in which the hidden blocks are guessed from the others, and the hidden details are 0.

    In each item cluster the effects add up to a multiple of the blocks, which would give away what
    is hidden. So the clusters in `recentred`, and those with a hidden block, move their mean effect
    into their blocks.
    """
    details = np.zeros_like(tables.items.details)  # items that came later were never counted
    n_items = len(hidden.details)
    details[:n_items] = np.where(hidden.details, 0, tables.items.details[:n_items])
    items = replace(tables.items, details=details)
    recentred = recentred | hidden.blocks.any(axis=0)
    if not recentred.any():
        return replace(tables, items=items)
    blocks = _filled_from_shown(tables.blocks[:-1, :-1], ~hidden.blocks)
    members = _indicators(items.labels, tables.blocks.shape[1])[:, :-1]
    sizes = members.sum(axis=0)
    shifts = recentred * (items.effects @ members) / np.maximum(sizes, 1)
    blocks = np.vstack([blocks, blocks.mean(axis=0)]) + shifts
    blocks = np.column_stack([blocks, blocks @ sizes / max(sizes.sum(), 1)])
    items = replace(items, effects=items.effects - members @ shifts)
    return replace(tables, blocks=blocks, items=items)


def _raters_of_blocks(
    item_labels: Ints, shape: tuple[int, ...], enough: int, user_labels: Ints, cells: TripleCells
) -> Ints:
    """The number of raters of each block, which is exact up to `enough`."""
    raters, last_raters = np.zeros(shape, np.int64), np.full(shape[1], UNKNOWN)
    starts, columns = cells.triples.starts, cells.triples.columns
    _count_raters(starts, columns, user_labels, item_labels, enough, last_raters, raters)
    return raters


@kernel
def _count_raters(
    starts: Ints,
    columns: Ints,
    user_labels: Ints,
    item_labels: Ints,
    enough: int,
    last_raters: Ints,
    raters: Ints,
) -> None:
    for user in range(len(starts) - 1):
        cluster, is_needed = user_labels[user], False
        for group in range(raters.shape[1]):
            is_needed |= cluster != UNKNOWN and raters[cluster, group] < enough
        if not is_needed:  # after the first few users, that is nearly all
            continue
        for cell in range(starts[user], starts[user + 1]):
            group = item_labels[columns[cell]]
            if group != UNKNOWN and last_raters[group] != user:
                last_raters[group] = user
                raters[cluster, group] += 1


def _rare_details(tables: Tables, ratings: Triples, fewest: int) -> Bools:
    in_cluster = _indicators(tables.users.labels[: ratings.n_rows], len(tables.blocks)).T
    counts = (in_cluster @ ratings.to_csr(np.ones(len(ratings), np.float32))).toarray().T
    n_hidden = (counts * (counts < fewest)).sum(axis=1, keepdims=True)
    # An item's details add up to a multiple of its effect, so a few raters cannot hide alone.
    return (counts < fewest) | ((n_hidden > 0) & (n_hidden < fewest))


def _filled_from_shown(blocks: Floats, shown: Bools) -> Floats:
    """Give each hidden block the value in the most similar user cluster that shows it.

    Failing that, it gets the mean of those shown in its item cluster. No hidden value is read.
    """
    blocks = np.where(shown, blocks, 0)
    filled = np.where(shown, blocks, blocks.sum(axis=0) / np.maximum(shown.sum(axis=0), 1))
    for row in np.flatnonzero(~shown.all(axis=1)):
        shared = shown & shown[row]
        n_shared = shared.sum(axis=1)
        distances = ((blocks - blocks[row]) ** 2 * shared).sum(axis=1) / np.maximum(n_shared, 1)
        is_donor = shown & (n_shared > 0)[:, None]
        donors = np.where(is_donor, distances[:, None], np.inf).argmin(axis=0)
        columns = np.flatnonzero(~shown[row] & is_donor.any(axis=0))
        filled[row, columns] = blocks[donors[columns], columns]
    return filled


def _indicators(labels: Ints, n_clusters: int) -> sparse.csr_array:
    """A 0/1 matrix of (members, clusters). UNKNOWN is the last cluster."""
    entries = np.ones(len(labels), np.float32), labels % n_clusters, np.arange(len(labels) + 1)
    return sparse.csr_array(entries, shape=(len(labels), n_clusters))
