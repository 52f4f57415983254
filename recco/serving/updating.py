"""Folding in: new users, items and ratings for a fitted model, without a refit.

The items that the fit saw anchor everything. A user is fitted to all their ratings of those items,
and an added item to all its raters. Nothing depends on the order in which ratings arrived, so
adding them in two steps equals adding them at once.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from recco.compute.arrays import UNKNOWN, Bools, Ints
from recco.compute.triples import Triples
from recco.errors import ReccoError, warn
from recco.ratings import Ids, Ratings, Scale, as_attributes
from recco.ratings.intake import NoRatings
from recco.serving.choices import learnt, relearnable
from recco.serving.contract import ListModel, Model, Roster, Side, State
from recco.serving.history import (
    dated,
    fitted_part,
    latest_day,
    merged,
    no_cells,
    renumbered,
    restored,
    rows_of,
)
from recco.serving.pairs import locate_ids, spellings
from recco.serving.rarity import MIN_RATERS, Rarity

CONTINUOUS_STEP = 0.05
"""The share of a continuous scale's span that counts as one step."""

NOBODY = np.empty(0, np.int32)


def with_ratings(model: Model, ratings: Ratings, *, are_old: bool = False) -> Model:
    """Learn some ratings, and the tables of attributes that come with them.

    One without a time is given now. If they `are_old`, it stays blank as it was in the fit.
    """
    model.state.ratings()  # refuse before any work is done
    for side, table in _tables(ratings):
        model = with_attributes(model, side, table)
    state = model.state
    added = renumbered(ratings, state.users.ids, state.items.ids)
    anchored = added.items < state.items.n_fitted
    newcomers = np.arange(len(state.users.ids), added.n_users)
    if n_adrift := len(np.setdiff1d(newcomers, added.users[anchored])):
        warn(
            f"{n_adrift:,} of {len(newcomers):,} new users rated no item that the fit saw, so the "
            "model cannot tell their taste."
            + ("" if anchored.any() else spellings(state.items.ids, ratings.item_ids, "item"))
        )
    added = _like(state, within_scale(added, state.scale))
    if state.now is not None and not (are_old and added.times is not None):
        added = dated(added, latest_day(added.times, state.now) or state.now)
    return absorb(model, added)


def with_newcomers(model: Model, ratings: Ratings) -> Model:
    """`with_ratings` for the sake of these users' lists, which unknown items cannot shape."""
    history = model.state.ratings()
    users = history.user_ids.locate(ratings.user_ids, "user")
    if n_known := np.count_nonzero(history.triples.counts[users[users != UNKNOWN]]):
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
    # A user who is left with no rating is still a newcomer, whom the first file alone can serve.
    if known.any():
        model = with_ratings(model, ratings.subset(known))
    return with_members(model, "users", model.state.users.including(ratings.user_ids, "user"))


def with_attributes(model: Model, side: Side, source: Any) -> Model:
    """Add the ids of a table, and let its cells replace those of ids that are known."""
    noun, old = side.removesuffix("s"), model.state.roster(side)
    if source is old.attributes:
        return model
    try:
        table = as_attributes(source, noun, kinds=old.attributes.kinds if old.attributes else None)
    except NoRatings:  # an empty day
        return model
    if model.uses_attributes and old.encoding is None and old.n_fitted and table.kinds:
        warn(
            f"The fit had no attributes of {side}, so these cannot shape predictions. "
            f"Fit again with them: {side}= in Python, or --{side} FILE."
        )
    attributes = table if old.attributes is None else old.attributes.updated(table)
    new = replace(old.including(table.ids, noun), attributes=attributes)
    known = old.ids.locate(table.ids, noun)
    known = np.sort(known[known >= (old.n_fitted if side == "items" else 0)])
    changed = NOBODY
    if model.uses_attributes and (before := old.covariates(known)) is not None:
        after = new.covariates(known) or before
        changed = known[np.diff((before.matrix != after.matrix).indptr) > 0]
    return with_members(model, side, new, changed)


def with_unrated(model: Model) -> Model:
    """Complete a fit with the ids that have attributes and no rating."""
    for side, table in _tables(model.state.ratings()):
        roster = model.state.roster(side).including(table.ids, side.removesuffix("s"))
        model = with_members(model, side, roster)
    return model


def with_members(model: Model, side: Side, roster: Roster, changed: Ints = NOBODY) -> Model:
    """Give a side a roster that starts with its own, and fit the new members and `changed` ones."""
    state = model.state
    if roster is state.roster(side):
        return model
    new = np.arange(len(state.roster(side).ids), len(roster.ids), dtype=np.int32)
    model = with_priors(_with_room(model, side, roster), side, new)
    if side == "items":
        return _refit_items(model, changed)
    return _refit_added_items(_refit_users(model, changed), changed)


def with_priors(model: Model, side: Side, positions: Ints) -> Model:
    """Fit some members to no ratings. The arrays of `side` must be this model's own."""
    if not len(positions):
        return model
    others = model.state.items if side == "users" else model.state.users
    return _folded(model, side, positions, no_cells(len(positions), len(others.ids), model.state))


def absorb(model: Model, added: Ratings) -> Model:
    """A copy of `model` that has learned `added`, whose ids start with the model's own."""
    old = model.state
    model = _with_room(model, "users", replace(old.users, ids=added.user_ids))
    if added.n_items > old.items.n_fitted:  # otherwise no item changes, and none is copied
        model = _with_room(model, "items", replace(old.items, ids=added.item_ids))
    now = None if old.now is None else latest_day(added.times, old.now)
    model = model.changed(history=merged(model.state.ratings(), added), now=now)
    newcomers = np.arange(len(old.users.ids), added.n_users, dtype=np.int32)
    model = _refit_users(
        model, np.union1d(added.users[added.items < old.items.n_fitted], newcomers)
    )
    return _refit_added_items(model, np.unique(added.users))


def with_history(model: Model, ratings: Ratings) -> Model:
    """Give a model its ratings back or, if it has lost its users too, rebuild them."""
    state = model.state
    if state.missing_file is not None:
        return _rebuilt(model, ratings)
    history = within_scale(restored(ratings, state), state.scale)
    lists = ListModel(fitted_part(history, state.users, state.items), state.lists.record)
    rarity = state.rarity or Rarity.of(history)
    return model.changed(history=history, lists=lists, rarity=rarity)


def _rebuilt(model: Model, ratings: Ratings) -> Model:
    """Fold in every user, then the rare items that the shareable file left at their priors."""
    items = model.state.items
    places = items.ids.locate(ratings.item_ids, "item")
    if 2 * (n_known := np.count_nonzero(places[ratings.items] != UNKNOWN)) < len(ratings):
        raise ReccoError(
            f"These are not the ratings that the model learned from: only {n_known:,} of "
            f"{len(ratings):,} are of its items.{spellings(items.ids, ratings.item_ids, 'item')}"
        )
    model = with_ratings(model, ratings, are_old=True)
    model = model.changed(missing_file=None, lists=relearnable(model.state))
    rare = _rare_items(model.state) & (np.arange(len(model.state.items.ids)) < items.n_fitted)
    if not rare.any():
        return model
    model = _refit_items(_with_room(model, "items", model.state.items), _positions(rare))
    history = model.state.ratings()
    return _refit_users(model, np.unique(history.users[rare[history.items]]))


def without_users(model: Model, ids: Any) -> Model:
    """Remove users' ids, attributes, parameters and ratings, and refit what was mostly theirs."""
    old = model.state
    if ids is None:
        raise ReccoError("Give the ids of the users to forget.")
    names, positions = locate_ids(old.users.ids, ids, "user")
    if n_unknown := np.count_nonzero(positions == UNKNOWN):
        old.refuse_unknown_users()
        warn(
            f"{n_unknown:,} of the {len(names):,} users to forget are unknown to the model. Its "
            f"user ids look like {old.users.ids.sample()}."
        )
    if n_unknown == len(names):
        return model
    stays = np.ones(len(old.users.ids), bool)
    stays[positions[positions != UNKNOWN]] = False
    kept = _positions(stays)
    model = model.changed(parameters=old.parameters.taken({"users": kept}))
    users = old.users.take(kept)
    if old.history is None:
        return model.changed(users=users)

    history = rows_of(old.history, stays[old.history.users])
    history = replace(history, users=(np.cumsum(stays, dtype=np.int32) - 1)[history.users])
    history = users.owning(history, "user")
    model = model.changed(users=users, history=history)
    model = model.changed(lists=_lists_after_forgetting(old, model.state))

    theirs = np.zeros(history.n_items, bool)
    theirs[old.history.items[~stays[old.history.users]]] = True
    few_left = np.bincount(history.items, minlength=history.n_items) < MIN_RATERS
    stale = theirs & (few_left | _rare_items(old) | (np.arange(len(theirs)) >= old.items.n_fitted))
    model = model.changed(parameters=model.state.parameters.blanked({"items": stale}))
    return _refit_items(model, _positions(stale))


def _lists_after_forgetting(old: State, new: State) -> ListModel:
    """Lists are learnt again if a forgotten user's ratings may have shaped them."""
    lists = old.lists
    if 0 < new.users.n_fitted < old.users.n_fitted:
        return ListModel(fitted_part(new.ratings(), new.users, new.items))
    if new.users.n_fitted or new.missing_file is not None:
        ratings = lists.ratings and replace(lists.ratings, user_attributes=new.users.attributes)
        return ListModel(ratings, lists.record)
    # The model was rebuilt from a log, or nobody is left of its fit.
    record = learnt(old)
    if (anew := relearnable(new)) is not lists:
        return anew
    return ListModel(None, record and record.shareable(_rare_items(old)[: old.items.n_fitted]))


def _with_room(model: Model, side: Side, roster: Roster) -> Model:
    """A copy with this roster, whose arrays for `side` are its own and long enough."""
    state = model.state
    changes: dict[str, Any] = {side: roster}
    if state.history is not None:
        changes["history"] = roster.owning(state.history, side.removesuffix("s"))
    if side == "items" and (rarity := state.rarity) is not None:
        rare = np.pad(rarity.items, (0, len(roster.ids) - len(rarity.items)), constant_values=True)
        changes["rarity"] = replace(rarity, items=rare)
    return model.changed(parameters=state.parameters.grown({side: len(roster.ids)}), **changes)


def _refit_users(model: Model, users: Ints) -> Model:
    if not len(users):
        return model
    history = model.state.ratings()
    theirs = _flags(users, history.n_users)[history.users]
    cells = _cells(model.state, theirs & (history.items < model.state.items.n_fitted))
    return _folded(model, "users", users, cells.take_rows(users))


def _refit_added_items(model: Model, changed_users: Ints) -> Model:
    """Refit the items that came after the fit, if any of their raters has changed."""
    items = model.state.items
    if not len(changed_users) or len(items.ids) == items.n_fitted:
        return model
    history = model.state.ratings()
    stale = np.unique(history.items[_flags(changed_users, history.n_users)[history.users]])
    if not len(stale := stale[stale >= items.n_fitted]):
        return model
    return _refit_items(_with_room(model, "items", items), stale)


def _refit_items(model: Model, items: Ints) -> Model:
    if not len(items):
        return model
    history, rarity = model.state.ratings(), model.state.rarity
    raters = _cells(model.state, _flags(items, history.n_items)[history.items])
    raters = raters.transposed.take_rows(items)
    if rarity is not None:
        rare = rarity.items.copy()
        # Folding in leaves some arrays of a fitted item as they were, so a rare one stays rare.
        rare[items] = (raters.counts < MIN_RATERS) | (
            rare[items] & (items < model.state.items.n_fitted)
        )
        rarity = replace(rarity, items=rare)
    return _folded(model, "items", items, raters).changed(rarity=rarity)


def _folded(model: Model, side: Side, positions: Ints, cells: Triples) -> Model:
    if cells.n_columns:
        return model.changed(parameters=model.fold_in(side, positions, cells))
    # There are no users. A blank one stands in, so that no engine needs a path for empty tables.
    padded = _with_room(model, "users", replace(model.state.users, ids=Ids([" "])))
    parameters = padded.fold_in(side, positions, replace(cells, n_columns=1))
    return model.changed(parameters=parameters.taken({"users": NOBODY}))


def _cells(state: State, rows: Bools) -> Triples:
    """Some rows of the history, with times exactly if the fit had times."""
    chosen = rows_of(state.ratings(), np.flatnonzero(rows))
    if state.now is None:
        return chosen.triples
    cells = chosen.timed_triples
    return replace(cells, times=np.full(len(cells), np.nan)) if cells.times is None else cells


def _tables(ratings: Ratings) -> list[tuple[Side, Any]]:
    tables: dict[Side, Any] = {"items": ratings.item_attributes, "users": ratings.user_attributes}
    return [(side, table) for side, table in tables.items() if table is not None]


def _rare_items(state: State) -> Bools:
    return np.ones(len(state.items.ids), bool) if state.rarity is None else state.rarity.items


def _flags(positions: Ints, length: int) -> Bools:
    flags = np.zeros(length, bool)
    flags[positions] = True
    return flags


def _positions(flags: Bools) -> Ints:
    return np.flatnonzero(flags).astype(np.int32)


def _like(state: State, added: Ratings) -> Ratings:
    """`added` with weights and times that can be compared with those of the model's history.

    Ratings without weights count 1, unless the log's weights are in units that never reach 1. Times
    that only give an order say nothing beside dates.
    """
    if state.now is not None and state.has_dates != added.has_dates:
        added = replace(added, times=None)
    usual = state.ratings().weights
    if added.weights is not None or usual is None or not len(usual):
        return added
    if usual.min() <= 1 <= usual.max():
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
