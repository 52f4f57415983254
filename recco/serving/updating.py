"""New users, items and ratings for a fitted model, without a refit.

The items that the fit saw anchor everything. A user is fitted to all their ratings of those items,
and an added item to all its raters. Nothing depends on the order in which ratings arrived, so
adding them in two steps equals adding them at once.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from recco.compute.arrays import UNKNOWN, Ints
from recco.errors import ReccoError, warn
from recco.ratings import Ratings, Scale
from recco.serving.history import merged, renumbered
from recco.serving.pairs import spellings

if TYPE_CHECKING:
    from recco.predictors.base import Predictor

Model = TypeVar("Model", bound="Predictor[Any]")

CONTINUOUS_STEP = 0.05
"""The share of a continuous scale's span that counts as one step."""


def with_ratings(model: Model, ratings: Ratings) -> Model:
    added = renumbered(ratings, model._history().user_ids, model.item_ids_)
    anchored = added.items < model.n_fitted_items_
    newcomers = np.arange(len(model.user_ids_), added.n_users)
    if n_adrift := len(np.setdiff1d(newcomers, added.users[anchored])):
        warn(
            f"{n_adrift:,} of {len(newcomers):,} new users rated no item that the fit saw, so the "
            "model cannot tell their taste."
            + ("" if anchored.any() else spellings(model.item_ids_, ratings.item_ids, "item"))
        )
    return absorb(model, _weighed_like(model._history(), within_scale(added, model.scale_)))


def with_newcomers(model: Model, ratings: Ratings) -> Model:
    """`with_ratings` for the sake of these users' lists, which unknown items cannot shape."""
    history = model._history()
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


def absorb(model: Model, added: Ratings) -> Model:
    """A copy of `model` that has learned `added`, whose ids start with the model's own."""
    history = model._history()
    sizes = {"users": added.n_users}
    if added.n_items > model.n_fitted_items_:  # otherwise no item changes, and none is copied
        sizes["items"] = added.n_items
    updated = model._copy(model.parameters_.grown(sizes), merged(history, added))

    newcomers = np.arange(history.n_users, added.n_users, dtype=np.int32)
    users = np.union1d(added.users[added.items < model.n_fitted_items_], newcomers)
    if (users >= model.n_fitted_users_).all():
        updated._memo = model._memo  # the fitted cells are the same, so one SVD serves both
    _refit_users(updated, users)
    _refit_added_items(updated, np.unique(added.users), history.n_items)
    return updated


def _refit_users(model: Predictor[Any], users: Ints) -> None:
    if len(users):
        cells = model._history().triples.take_rows(users)
        anchored = cells.select(cells.columns < model.n_fitted_items_)
        model.parameters_ = model._fold_in("users", users, anchored)


def _refit_added_items(model: Predictor[Any], changed_users: Ints, first_new_item: int) -> None:
    """Refit the items added now, and those added earlier whose raters have changed."""
    cells = model._history().triples
    stale = np.arange(cells.n_columns) >= first_new_item
    stale[cells.take_rows(changed_users).columns] = True
    stale[: model.n_fitted_items_] = False
    if stale.any():
        items = np.flatnonzero(stale).astype(np.int32)
        raters = cells.select(stale[cells.columns]).transposed.take_rows(items)
        model.parameters_ = model._fold_in("items", items, raters)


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
