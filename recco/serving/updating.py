"""What users add to a fitted model: ratings, tables of attributes, or its own log."""

from dataclasses import replace
from typing import Any

import numpy as np

from recco.compute.arrays import UNKNOWN
from recco.errors import NoRatings, ReccoError, warn
from recco.ratings import Ratings, Scale, as_attributes
from recco.ratings.strays import without_strays_after
from recco.serving.choices import relearnable
from recco.serving.contract import ListModel, Model, Side, State
from recco.serving.folding import absorb, refit_items, refit_users, with_members, with_room
from recco.serving.history import (
    NOBODY,
    dated,
    fitted_part,
    latest_day,
    merged,
    renumbered,
    restored,
)
from recco.serving.pairs import spellings
from recco.serving.rarity import Rarity

CONTINUOUS_STEP = 0.05
"""The share of a continuous scale's span that counts as one step."""


def with_ratings(model: Model, ratings: Ratings, *, are_old: bool = False) -> Model:
    """Learn some ratings, and the tables of attributes that come with them.

    One without a time is given now. If they `are_old`, it stays blank as it was in the fit.
    """
    model.state.ratings()  # refuse before any work is done
    for side, table in _tables(ratings):
        model = with_attributes(model, side, table)
    state = model.state
    added = renumbered(ratings, state.users.ids, state.items.ids)
    is_anchored = added.items < state.items.n_fitted
    newcomers = np.arange(len(state.users.ids), added.n_users)
    if n_unanchored := len(np.setdiff1d(newcomers, added.users[is_anchored])):
        warn(
            f"{n_unanchored:,} of {len(newcomers):,} new users rated no item that the fit saw, so "
            "the model cannot tell their taste."
            + ("" if is_anchored.any() else spellings(state.items.ids, ratings.item_ids, "item"))
        )
    added = _comparable(state, within_scale(added, state.scale))
    if state.now is not None and not (are_old and added.times is not None):
        if added.times is not None and state.has_dates:
            added = replace(added, times=without_strays_after(added.times, state.now))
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
        table = as_attributes(source, noun, like=old.attributes)
    except NoRatings:  # an empty day
        return model
    if model.uses_attributes and old.encoding is None and old.n_fitted and table.kinds:
        warn(
            f"The fit had no attributes of {side}, so these cannot shape predictions. "
            f"Fit again with them: {side}= in Python, or --{side} FILE."
        )
    attributes = table if old.attributes is None else old.attributes.updated(table)
    new = replace(old.including(table.ids, noun), attributes=attributes)
    positions = old.ids.locate(table.ids, noun)
    # New ids are fitted in any case, and the items that the fit saw never move.
    movable = np.sort(positions[positions >= (old.n_fitted if side == "items" else 0)])
    changed = NOBODY
    if model.uses_attributes and (before := old.covariates(movable)) is not None:
        after = new.covariates(movable) or before
        changed = movable[np.diff((before.matrix != after.matrix).indptr) > 0]
    return with_members(model, side, new, changed)


def with_unrated(model: Model) -> Model:
    """Complete a fit with the ids that have attributes and no rating."""
    sides: tuple[Side, Side] = ("items", "users")
    for side in sides:
        if (table := (roster := model.state.roster(side)).attributes) is not None:
            model = with_members(model, side, roster.including(table.ids, side.removesuffix("s")))
    return model


def with_history(model: Model, ratings: Ratings) -> Model:
    """Give a model its ratings back or, if it has lost its users too, rebuild them."""
    state = model.state
    if state.missing_file is not None:
        return _with_users_rebuilt(model, ratings)
    history = within_scale(restored(ratings, state), state.scale)
    if state.history is not None:  # which may have added to the log since, or changed a rating
        history = merged(history, state.history)
    lists = ListModel(fitted_part(history, state.users, state.items), state.lists.record)
    rarity = state.rarity or Rarity.of(history)
    return model.changed(history=history, lists=lists, rarity=rarity)


def _with_users_rebuilt(model: Model, ratings: Ratings) -> Model:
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
    rare = model.state.rare_items & (np.arange(len(model.state.items.ids)) < items.n_fitted)
    if not rare.any():
        return model
    model = with_room(model, "items", model.state.items)
    model = refit_items(model, np.flatnonzero(rare).astype(np.int32))
    history = model.state.ratings()
    return refit_users(model, np.unique(history.users[rare[history.items]]))


def _tables(ratings: Ratings) -> list[tuple[Side, Any]]:
    tables: dict[Side, Any] = {"items": ratings.item_attributes, "users": ratings.user_attributes}
    return [(side, table) for side, table in tables.items() if table is not None]


def _comparable(state: State, added: Ratings) -> Ratings:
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
    """Refuse ratings in other units.

    A log may never have used the ends of its own scale, though, so a rating at most one step
    beyond an end counts as that end.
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
