"""Removing users from a fitted model, with whatever was learnt mostly from them."""

from dataclasses import replace
from typing import Any

import numpy as np

from recco.compute.arrays import UNKNOWN, Bools
from recco.errors import ReccoError, warn
from recco.serving.choices import learnt, relearnable
from recco.serving.contract import ListModel, Model, State
from recco.serving.folding import refit_items
from recco.serving.history import fitted_part, selected
from recco.serving.pairs import distinct_ids
from recco.serving.rarity import MIN_RATERS


def without_users(model: Model, ids: Any) -> Model:
    """Remove users' ids, attributes, parameters and ratings, and refit what was mostly theirs."""
    old = model.state
    stays = _who_stays(old, ids)
    if stays.all():
        return model
    kept = np.flatnonzero(stays).astype(np.int32)
    users = old.users.take(kept)
    model = model.changed(users=users, parameters=old.parameters.taken({"users": kept}))
    if old.history is None:
        _refuse_rare_items(old)
        return model

    is_kept = stays[old.history.users]
    history = selected(old.history, is_kept)
    new_positions = np.cumsum(stays, dtype=np.int32) - 1
    history = users.owning(replace(history, users=new_positions[history.users]), "user")
    model = model.changed(history=history)

    they_rated = np.bincount(old.history.items[~is_kept], minlength=history.n_items) > 0
    has_few_left = np.bincount(history.items, minlength=history.n_items) < MIN_RATERS
    is_added = np.arange(history.n_items) >= old.items.n_fitted
    is_stale = they_rated & (has_few_left | old.rare_items | is_added)
    model = model.changed(
        parameters=model.state.parameters.blanked({"items": is_stale}),
        lists=_lists_after_forgetting(old, model.state),
    )
    return refit_items(model, np.flatnonzero(is_stale).astype(np.int32))


def _who_stays(state: State, ids: Any) -> Bools:
    if ids is None:
        raise ReccoError("Give the ids of the users to forget.")
    given, positions = distinct_ids(state.users.ids, ids, "user")
    if n_unknown := np.count_nonzero(positions == UNKNOWN):
        state.refuse_unknown_users()
        warn(
            f"{n_unknown:,} of the {len(given):,} users to forget are unknown to the model. Its "
            f"user ids look like {state.users.ids.sample()}."
        )
    stays = np.ones(len(state.users.ids), bool)
    stays[positions[positions != UNKNOWN]] = False
    return stays


def _refuse_rare_items(state: State) -> None:
    """A rare item's parameters may be one user's rating, and only the log says whose."""
    if state.rare_items[: state.items.n_fitted].any():
        raise ReccoError(
            f"Items with fewer than {MIN_RATERS} raters would keep what these users said of them, "
            "as the model does not have its ratings. Hand those back first, with --ratings "
            "FILE or model.with_history(ratings), or fit again without these users."
        )


def _lists_after_forgetting(old: State, new: State) -> ListModel:
    """Lists are learnt again if a forgotten user's ratings may have shaped them."""
    lists = old.lists
    if 0 < new.users.n_fitted < old.users.n_fitted:
        return ListModel(fitted_part(new.ratings(), new.users, new.items))
    if new.users.n_fitted or new.missing_file is not None:  # they all came after the fit
        ratings = lists.ratings and replace(lists.ratings, user_attributes=new.users.attributes)
        return ListModel(ratings, lists.record)
    # The model was rebuilt from a log, or nobody is left of its fit.
    if (anew := relearnable(new)) is not lists:
        return anew
    record, rare_items = learnt(old), old.rare_items[: old.items.n_fitted]
    return ListModel(None, record and record.shareable(rare_items, MIN_RATERS))
