"""Folding in: fitting some users or items of a model afresh, while all else is held still.

The items that the fit saw anchor everything. A user is fitted to all their ratings of those items,
and an added item to all its raters. Nothing depends on the order in which ratings arrived, so
adding them in two steps equals adding them at once.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from recco.compute.arrays import Bools, Ints
from recco.compute.triples import Triples
from recco.ratings import Ids, Ratings
from recco.serving.contract import Model, Roster, Side, State
from recco.serving.history import NOBODY, latest_day, merged, selected
from recco.serving.rarity import MIN_RATERS


def absorb(model: Model, added: Ratings) -> Model:
    """A copy of `model` that has learnt `added`, whose ids start with the model's own."""
    old = model.state
    model = with_room(model, "users", replace(old.users, ids=added.user_ids))
    if added.n_items > old.items.n_fitted:  # otherwise no item changes, and none is copied
        model = with_room(model, "items", replace(old.items, ids=added.item_ids))
    now = None if old.now is None else latest_day(added.times, old.now)
    model = model.changed(history=merged(model.state.ratings(), added), now=now)
    newcomers = np.arange(len(old.users.ids), added.n_users, dtype=np.int32)
    raters_of_fitted_items = added.users[added.items < old.items.n_fitted]
    model = refit_users(model, np.union1d(raters_of_fitted_items, newcomers))
    return _refit_added_items(model, np.unique(added.users))


def with_members(model: Model, side: Side, roster: Roster, changed: Ints = NOBODY) -> Model:
    """Give a side a roster that starts with its own, and fit the new members and `changed` ones."""
    state = model.state
    if roster is state.roster(side):
        return model
    new = np.arange(len(state.roster(side).ids), len(roster.ids), dtype=np.int32)
    model = with_priors(with_room(model, side, roster), side, new)
    if side == "items":
        return refit_items(model, changed)
    return _refit_added_items(refit_users(model, changed), changed)


def with_room(model: Model, side: Side, roster: Roster) -> Model:
    """A copy with this roster, whose arrays for `side` are its own and long enough."""
    state = model.state
    changes: dict[str, Any] = {side: roster}
    if state.history is not None:
        changes["history"] = roster.owning(state.history, side.removesuffix("s"))
    if side == "items" and (rarity := state.rarity) is not None:
        rare = np.pad(rarity.items, (0, len(roster.ids) - len(rarity.items)), constant_values=True)
        changes["rarity"] = replace(rarity, items=rare)
    return model.changed(parameters=state.parameters.grown({side: len(roster.ids)}), **changes)


# The functions below write to the arrays of their side, which must be the model's own.


def with_priors(model: Model, side: Side, positions: Ints) -> Model:
    """Fit some members to no ratings."""
    if not len(positions):
        return model
    state = model.state
    others = state.items if side == "users" else state.users
    times = None if state.now is None else np.empty(0)
    starts = np.zeros(len(positions) + 1, np.int64)
    empty_rows = Triples(starts, NOBODY, np.empty(0), None, len(others.ids), times)
    return _folded(model, side, positions, empty_rows)


def refit_users(model: Model, users: Ints) -> Model:
    """Fit some users to their ratings of the items that the fit saw."""
    if not len(users):
        return model
    history = model.state.ratings()
    is_theirs = _is_among(history.users, users, history.n_users)
    cells = _cells(model.state, is_theirs & (history.items < model.state.items.n_fitted))
    return _folded(model, "users", users, cells.take_rows(users))


def refit_items(model: Model, items: Ints) -> Model:
    """Fit some items to all their raters, and count those anew."""
    if not len(items):
        return model
    history, rarity = model.state.ratings(), model.state.rarity
    cells = _cells(model.state, _is_among(history.items, items, history.n_items))
    raters = cells.transposed.take_rows(items)
    if rarity is not None:
        rare = rarity.items.copy()
        # Folding in leaves some arrays of a fitted item as they were, so a rare one stays rare.
        stays_rare = rare[items] & (items < model.state.items.n_fitted)
        rare[items] = stays_rare | (raters.counts < MIN_RATERS)
        rarity = replace(rarity, items=rare)
    return _folded(model, "items", items, raters).changed(rarity=rarity)


def _refit_added_items(model: Model, changed_users: Ints) -> Model:
    """Refit the items that came after the fit, if any of their raters has changed."""
    items = model.state.items
    if not len(changed_users) or len(items.ids) == items.n_fitted:
        return model
    history = model.state.ratings()
    rated = np.unique(history.items[_is_among(history.users, changed_users, history.n_users)])
    stale = rated[rated >= items.n_fitted]
    return refit_items(with_room(model, "items", items), stale) if len(stale) else model


def _folded(model: Model, side: Side, positions: Ints, cells: Triples) -> Model:
    if cells.n_columns:
        return model.changed(parameters=model.fold_in(side, positions, cells))
    # There are no users. A blank one stands in, so that no engine needs a path for empty tables.
    padded = with_room(model, "users", replace(model.state.users, ids=Ids([" "])))
    parameters = padded.fold_in(side, positions, replace(cells, n_columns=1))
    return model.changed(parameters=parameters.taken({"users": NOBODY}))


def _cells(state: State, keep: Bools) -> Triples:
    """Some ratings of the history, with times exactly if the fit had times."""
    chosen = selected(state.ratings(), np.flatnonzero(keep))
    if state.now is None:
        return chosen.triples
    cells = chosen.timed_triples
    return replace(cells, times=np.full(len(cells), np.nan)) if cells.times is None else cells


def _is_among(positions: Ints, chosen: Ints, n_members: int) -> Bools:
    """`np.isin` by one look-up, without its temporaries the size of the log."""
    is_chosen = np.zeros(n_members, bool)
    is_chosen[chosen] = True
    return is_chosen[positions]
