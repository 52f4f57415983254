"""New users, items and ratings for a fitted model, without a refit.

The items that the fit saw anchor everything. A user is fitted to all their ratings of those items,
and an added item to all its raters. Nothing depends on the order in which ratings arrived, so
adding them in two steps equals adding them at once.
"""

from dataclasses import replace

import numpy as np

from recco.compute.arrays import UNKNOWN, Ints
from recco.compute.triples import Triples
from recco.errors import ReccoError, warn
from recco.ratings import Ratings, Scale
from recco.serving.contract import ListModel, Model, Side, State
from recco.serving.history import fitted_part, latest_day, merged, renumbered, restored
from recco.serving.pairs import spellings

CONTINUOUS_STEP = 0.05
"""The share of a continuous scale's span that counts as one step."""


def with_ratings(model: Model, ratings: Ratings) -> Model:
    added = renumbered(ratings, model.state.users.ids, model.state.items.ids)
    anchored = added.items < model.state.items.n_fitted
    newcomers = np.arange(len(model.state.users.ids), added.n_users)
    if n_adrift := len(np.setdiff1d(newcomers, added.users[anchored])):
        warn(
            f"{n_adrift:,} of {len(newcomers):,} new users rated no item that the fit saw, so the "
            "model cannot tell their taste."
            + ("" if anchored.any() else spellings(model.state.items.ids, ratings.item_ids, "item"))
        )
    return absorb(
        model, _weighed_like(model.state.ratings(), within_scale(added, model.state.scale))
    )


def with_newcomers(model: Model, ratings: Ratings) -> Model:
    """`with_ratings` for the sake of these users' lists, which unknown items cannot shape."""
    history = model.state.ratings()
    if n_known := np.count_nonzero(history.user_ids.locate(ratings.user_ids, "user") != UNKNOWN):
        warn(
            f"{n_known:,} of the {ratings.n_users:,} users in the history are known to the model. "
            "Their lists draw on their earlier ratings too."
        )
    known = history.item_ids.locate(ratings.item_ids, "item")[ratings.items] != UNKNOWN
    if not known.all():
        warn(
            f"{np.count_nonzero(~known):,} of the {len(ratings):,} ratings in the history are of "
            "unknown items, and are left out."
            + ("" if known.any() else spellings(history.item_ids, ratings.item_ids, "item"))
        )
    return with_ratings(model, ratings.subset(known)) if known.any() else model


def with_history(model: Model, ratings: Ratings) -> Model:
    state = model.state
    history = within_scale(restored(ratings, state.users.ids, state.items.ids), state.scale)
    lists = ListModel(fitted_part(history, state.users, state.items), state.lists.record)
    return model.changed(history=history, lists=lists)


def absorb(model: Model, added: Ratings) -> Model:
    """A copy of `model` that has learned `added`, whose ids start with the model's own."""
    old = model.state
    updated = model.changed(
        parameters=old.parameters.grown({"users": added.n_users}),
        users=replace(old.users, ids=added.user_ids),
        items=replace(old.items, ids=added.item_ids),
        history=merged(old.ratings(), added),
        now=None if old.now is None else max(old.now, latest_day(added) or old.now),
    )
    if added.n_items > old.items.n_fitted:  # otherwise no item changes, and none is copied
        parameters = updated.state.parameters.grown({"items": added.n_items})
        updated = updated.changed(parameters=parameters)
    newcomers = np.arange(len(old.users.ids), added.n_users, dtype=np.int32)
    users = np.union1d(added.users[added.items < old.items.n_fitted], newcomers)
    updated = _refit_users(updated, users)
    return _refit_added_items(updated, np.unique(added.users), len(old.items.ids))


def _refit_users(model: Model, users: Ints) -> Model:
    cells = _cells(model.state).take_rows(users)
    return _folded(model, "users", users, cells.select(cells.columns < model.state.items.n_fitted))


def _refit_added_items(model: Model, changed_users: Ints, first_new_item: int) -> Model:
    """Refit the items added now, and those added earlier whose raters have changed."""
    cells = _cells(model.state)
    stale = np.arange(cells.n_columns) >= first_new_item
    stale[cells.take_rows(changed_users).columns] = True
    stale[: model.state.items.n_fitted] = False
    if not stale.any():
        return model
    items = np.flatnonzero(stale).astype(np.int32)
    raters = cells.select(stale[cells.columns]).transposed.take_rows(items)
    return _folded(model, "items", items, raters)


def _folded(model: Model, side: Side, positions: Ints, cells: Triples) -> Model:
    return (
        model.changed(parameters=model.fold_in(side, positions, cells)) if len(positions) else model
    )


def _cells(state: State) -> Triples:
    return state.ratings().triples if state.now is None else state.ratings().timed_triples


def _weighed_like(history: Ratings, added: Ratings) -> Ratings:
    """Ratings without weights count 1, unless the log's weights are in units that never reach 1."""
    usual = history.weights
    if added.weights is not None or usual is None or usual.min() <= 1 <= usual.max():
        return added
    return replace(added, weights=np.full(len(added), np.median(usual)))


def within_scale(ratings: Ratings, scale: Scale) -> Ratings:
    """Refuse ratings in other units. A log may never have used the ends of its own scale, though,
    so a rating at most one step beyond an end counts as that end.
    """
    values, span = ratings.values, scale.high - scale.low
    step = CONTINUOUS_STEP * span if scale.levels is None else np.diff(scale.levels).max(initial=0)
    within = scale.clip(values)
    excess = np.abs(values - within)
    if excess.max(initial=0) > step * (1 + 1e-9):
        raise ReccoError(
            f"The rating {values[excess.argmax()]:g} is far outside the model's scale "
            f"({scale}). Convert the ratings to that scale, or fit again with them."
        )
    if n_outside := np.count_nonzero(excess):
        warn(
            f"{n_outside:,} ratings lie just outside the model's scale ({scale}), "
            "and count as its nearest end."
        )
    return replace(ratings, values=within) if n_outside else ratings
