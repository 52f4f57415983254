"""The part of a model that anybody may have: what it knows of items, and of people in general."""

import math

import numpy as np

from recco.ratings import Ids
from recco.serving.contract import ListModel, Model, Roster, State
from recco.serving.folding import with_priors
from recco.serving.history import NOBODY, no_ratings
from recco.serving.rarity import MIN_RATERS, Rarity


def shareable(model: Model, rarity: Rarity) -> State | None:
    """The state without its users, and without anything learnt from fewer than MIN_RATERS of them.

    None if there is nothing else: in a fit to so few people, even the mean is theirs.
    """
    state = model.state
    if 0 < state.users.n_fitted < MIN_RATERS and rarity.items[: state.items.n_fitted].all():
        return None
    parameters = state.parameters.taken({"users": NOBODY, "user_features": NOBODY})
    parameters = parameters.blanked({"items": rarity.items, "item_features": rarity.item_features})
    parameters = model.changed(scale=rarity.scale).shareable(parameters, rarity.items)

    users = Roster(Ids((), integers=state.users.ids.integers), n_fitted=0)
    lists = state.lists.record
    if lists is not None:
        lists = lists.shareable(rarity.items[: state.items.n_fitted], MIN_RATERS)
    shared = State(
        parameters.grown({"items": len(state.items.ids)}),  # a copy, for `fold_in` to write to
        users,
        state.items,
        rarity.scale,
        no_ratings(users, state.items, rarity.scale),
        # A date was somebody's moment. A place in an order is not.
        now=state.now if state.now is None or not state.has_dates else float(math.ceil(state.now)),
        lists=ListModel(None, lists),
        rarity=rarity,
        has_dates=state.has_dates,
    )
    rare = np.flatnonzero(rarity.items).astype(np.int32)
    return with_priors(model.with_state(shared), "items", rare).state
