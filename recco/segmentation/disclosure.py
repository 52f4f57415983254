"""The one rule on what a report may say about people: statistical disclosure control.

    Every figure rests on at least five people, and so does whatever is left when one figure is
    subtracted from another.

Each function here applies it to one shape of figure. Only the table of users is exempt.
"""

import numpy as np

from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.triples import Triples
from recco.segmentation.labels import UNPLACED, Labels

FEWEST_PEOPLE = 5


def is_enough(n_people: Ints | Floats | int) -> Bools:
    """Whether a group is large enough to have a figure."""
    return np.asarray(n_people) >= FEWEST_PEOPLE


def is_small(n_people: Ints | int) -> Bools:
    """Whether a group is too small to be left over by a subtraction. An empty one is not."""
    return (np.asarray(n_people) > 0) & ~is_enough(n_people)


def people_by_block(placed: Triples, labels: Labels) -> Ints:
    """How many users have a rating in each block, as (user clusters, item clusters)."""
    n_blocks = labels.shape[0] * labels.shape[1]
    pairs = np.unique(placed.rows.astype(np.int64) * n_blocks + labels.blocks(placed))
    return labels.totals(pairs % max(n_blocks, 1)).astype(int)


def publishable_blocks(labels: Labels, *parts: Triples) -> Bools:
    """The blocks that have enough people in each of these parts of a log."""
    counts = [people_by_block(labels.placed(part), labels) for part in parts]
    return is_enough(np.min(counts, axis=0))


def within_blocks(cells: Triples, labels: Labels, blocks: Bools) -> Triples:
    """The ratings of some blocks. A figure made from these alone can give away no other block."""
    placed = labels.placed(cells)
    return placed.select(blocks.take(labels.blocks(placed)))


def listable(cells: Triples, labels: Labels) -> Triples:
    """The ratings that the items' own figures may include.

    A rare item has none. And where just a few raters without a cluster stand beside cells that can
    all be shown, it is better to leave those few out than to hide a whole cell for their sake.
    """
    unplaced = labels.users[cells.rows] == UNPLACED
    places = cells.columns.astype(np.int64) * (labels.shape[0] + 1) + labels.users[cells.rows] + 1
    counts = np.bincount(places, minlength=cells.n_columns * (labels.shape[0] + 1))
    small = is_small(counts.reshape(cells.n_columns, -1))
    strays = small[:, 0] & ~small[:, 1:].any(axis=1)
    cells = cells.select(~(unplaced & strays[cells.columns]))
    return cells.select(is_enough(cells.column_counts)[cells.columns])


def countable(cells: Triples, labels: Labels) -> Triples:
    """The ratings that a report's totals may include.

    The users without a cluster are a remainder: all users less the clusters. So are the ratings
    that no listed item includes. If either is a small group's, the totals leave it out.
    """
    unplaced = labels.users[cells.rows] == UNPLACED
    if is_small(len(np.unique(cells.rows[unplaced]))):
        cells = cells.select(~unplaced)
    listed = listable(cells, labels)
    if is_small(int(np.count_nonzero(cells.counts - listed.counts))):
        return countable(listed, labels)
    return cells


def publishable_cells(counts: Ints, totals: Ints) -> Bools:
    """Which cells of (items, user clusters) may be shown beside each item's total.

    `counts` and `totals` count raters. Where the hidden ones of an item would be a small group,
    its smallest cell is hidden with them (complementary suppression).
    """
    shown = is_enough(counts)
    exposed = np.flatnonzero(is_small(totals - (counts * shown).sum(axis=1)) & shown.any(axis=1))
    if len(exposed):
        shown[exposed, np.where(shown, counts, np.inf)[exposed].argmin(axis=1)] = False
    return shown


def rounded(n_people: Ints | Floats) -> Ints:
    """Head counts that cut across the clusters, such as by age or by month, to the nearest five.

    They can be subtracted in too many ways to check, so no difference is left exact.
    """
    nearest = FEWEST_PEOPLE * np.rint(n_people / FEWEST_PEOPLE).astype(int)
    return np.where(is_enough(n_people), nearest, 0)


def value_range(cells: Triples) -> tuple[float, float]:
    """The lowest and the highest value that enough people reach. The very ends may be one's."""
    starts = cells.starts[:-1][cells.counts > 0]
    if not is_enough(len(starts)):
        return np.nan, np.nan
    low = np.sort(np.minimum.reduceat(cells.values, starts))[FEWEST_PEOPLE - 1]
    high = np.sort(np.maximum.reduceat(cells.values, starts))[-FEWEST_PEOPLE]
    return float(min(low, high)), float(max(low, high))
