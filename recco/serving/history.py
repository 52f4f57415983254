"""The ratings that a model keeps beside its parameters, under the model's own positions."""

from dataclasses import replace
from typing import Any

import numpy as np

from recco.compute.arrays import Bools, Ints
from recco.compute.threads import parallel_map
from recco.compute.triples import cell_order, is_sorted
from recco.errors import ReccoError
from recco.ratings import Ids, Ratings, Scale
from recco.serving.contract import Roster, State
from recco.tables.times import Times, as_days

NOBODY = np.empty(0, np.int32)

_ABSENT = {"weights": np.float64(1), "times": np.datetime64("NaT", "s")}
"""What a rating has in an optional column that its log lacks."""
_COLUMNS = ("users", "items", "values", *_ABSENT)


def latest_day(times: Times | None, so_far: float | None = None) -> float | None:
    """The latest of some times and `so_far`, in days since 1970. None if all are blank."""
    if times is None or not times.size or np.isnat(last := np.fmax.reduce(times, axis=None)):
        return so_far
    day = float(as_days(last))
    return day if so_far is None else max(day, so_far)


def dated(ratings: Ratings, day: float) -> Ratings:
    """With `day` in place of every blank time."""
    moment = np.datetime64(round(day * 86_400e6), "us")
    if ratings.times is None:
        return replace(ratings, times=np.full(len(ratings), moment))
    return replace(ratings, times=np.where(np.isnat(ratings.times), moment, ratings.times))


def no_ratings(users: Roster, items: Roster, scale: Scale) -> Ratings:
    ratings = Ratings(users.ids, items.ids, NOBODY, NOBODY, np.empty(0), declared_scale=scale)
    return users.owning(items.owning(ratings, "item"), "user")


def fitted_part(history: Ratings, users: Roster, items: Roster) -> Ratings:
    """The history, less the users and items that were added after the fit."""
    if history.shape == (users.n_fitted, items.n_fitted):
        return history
    kept = selected(history, (history.users < users.n_fitted) & (history.items < items.n_fitted))
    user_ids, item_ids = (side.ids.take(np.arange(side.n_fitted)) for side in (users, items))
    return replace(kept, user_ids=user_ids, item_ids=item_ids)


def selected(ratings: Ratings, keep: Bools | Ints) -> Ratings:
    """Some of the ratings. Unlike `Ratings.subset`, this keeps every id at its position."""
    columns = {name: getattr(ratings, name) for name in _COLUMNS}
    return replace(ratings, **{name: old[keep] for name, old in columns.items() if old is not None})


def renumbered(ratings: Ratings, user_ids: Ids, item_ids: Ids) -> Ratings:
    """`ratings` under a model's positions, with ids that the model lacks appended to its own."""
    user_ids, users = user_ids.extended(ratings.user_ids, "user")
    item_ids, items = item_ids.extended(ratings.item_ids, "item")
    return replace(
        ratings,
        user_ids=user_ids,
        item_ids=item_ids,
        users=users[ratings.users],
        items=items[ratings.items],
    )


def restored(ratings: Ratings, state: State) -> Ratings:
    """`ratings` as the history of a model that was saved without its own."""
    refuse_another_log(ratings.user_ids, ratings.item_ids, state)
    history = renumbered(ratings, state.users.ids, state.items.ids)
    return state.users.owning(state.items.owning(history, "item"), "user")


def refuse_another_log(user_ids: Ids, item_ids: Ids, state: State) -> None:
    """A model's log has no id that the model lacks, and lacks only those that may be unrated."""
    for side, given, ours in (("users", user_ids, state.users), ("items", item_ids, state.items)):
        optional = set(ours.attributes.ids if ours.attributes else ())
        optional -= set(ours.ids.texts[: ours.n_fitted])
        if side == "items" and state.rarity is not None:  # its raters may have been forgotten
            optional |= set(ours.ids.texts[state.rarity.items])
        theirs, known = set(given), set(ours.ids)
        if not known - optional <= theirs <= known:
            raise ReccoError(
                f"These are not the ratings that the model learned from: they have {len(given):,} "
                f"{side} and the model {len(known):,}, with {len(theirs & known):,} in common. "
                "Give the same log, or fit again."
            )


def merged(history: Ratings, added: Ratings) -> Ratings:
    """Both logs as one, sorted by user and item. `added` has been `renumbered`.

    A pair in both keeps the added rating, unless their times show that it is the older.
    The history is copied once and, if it is sorted already, never sorted again.
    """
    history, added = _sorted(history), _sorted(added)
    places = _insertion_points(history, added)
    # The rating at each insertion point is the only one that can be of the same pair.
    rivals = np.minimum(places, len(history) - 1)
    is_repeat = np.zeros(len(added), bool)
    if len(history):
        is_repeat = (history.users[rivals] == added.users) & (history.items[rivals] == added.items)
    replaces = is_repeat.copy()
    if is_repeat.any() and history.times is not None and added.times is not None:
        replaces &= ~(added.times < history.times[rivals])
    new_places = places + np.cumsum(~is_repeat)

    def merge(name: str) -> Any:
        old, new = getattr(history, name), getattr(added, name)
        if old is None and new is None:
            return None
        old = np.broadcast_to(_ABSENT[name], len(history)) if old is None else old
        new = np.broadcast_to(_ABSENT[name], len(added)) if new is None else new
        old = old.astype(np.result_type(old, new), copy=False)
        if (places == len(history)).all():  # newcomers only
            return np.concatenate([old, new])
        both = np.insert(old, places[~is_repeat], new[~is_repeat])
        both[new_places[replaces]] = new[replaces]
        return both

    columns = dict(zip(_COLUMNS, parallel_map(merge, _COLUMNS), strict=True))
    return replace(history, user_ids=added.user_ids, item_ids=added.item_ids, **columns)


def _sorted(ratings: Ratings) -> Ratings:
    if is_sorted(ratings.users, ratings.items):
        return ratings
    return selected(ratings, cell_order(ratings.users, ratings.items, ratings.shape))


def _insertion_points(history: Ratings, added: Ratings) -> Ints:
    """Where each added rating belongs in the history, by a binary search of its user's ratings."""
    low = np.searchsorted(history.users, added.users, side="left")
    high = np.searchsorted(history.users, added.users, side="right")
    while len(searching := np.flatnonzero(low < high)):
        middle = (low[searching] + high[searching]) // 2
        later = history.items[middle] < added.items[searching]
        low[searching[later]] = middle[later] + 1
        high[searching[~later]] = middle[~later]
    return low
