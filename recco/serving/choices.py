"""A predictor's choice model: learnt on first use from the fit's ratings, then kept up to date."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from recco.choice.fitting import fit_choices
from recco.choice.model import ChoiceModel
from recco.errors import ReccoError
from recco.progress import task
from recco.serving.contract import ListModel, State
from recco.serving.history import no_ratings, selected

ENOUGH_TO_RELEARN = 0.5
"""A log with this share of the fit's ratings makes better lists than a shareable file does."""


@dataclass(frozen=True, eq=False)
class Choices:
    """The choice model as of one state, and the covariates of all that state's items."""

    model: ChoiceModel
    features: sparse.csr_array | None


def learnt(state: State) -> ChoiceModel | None:
    """The choice model of the fit. None if it has not been learnt and the ratings are gone."""
    lists = state.lists
    if lists.record is None and lists.ratings is not None and len(ratings := lists.ratings):
        encoding, table = state.items.encoding, ratings.item_attributes or state.items.attributes
        covariates = encoding.transform(table, ratings.item_ids) if encoding and table else None
        with task("Learning who takes what", 1) as advance:
            lists.record = fit_choices(ratings.timed_triples, covariates)
            advance()
    return lists.record


def choices_of(state: State) -> Choices:
    """It counts the ratings that have come since the fit, and has all the items added since."""
    if "choices" not in state.cache:
        model = learnt(state)
        history = state.history if model is not None else state.ratings()
        if model is None:
            raise ReccoError("The model has no ratings left to make lists from. Fit it again.")
        cells = (history or no_ratings(state.users, state.items, state.scale)).timed_triples
        state.cache["choices"] = Choices(model.updated(cells), _features(state, model))
    return state.cache["choices"]


def relearnable(state: State) -> ListModel:
    """For a shareable model that has been given a log: to be learnt anew if that is large."""
    history, record = state.ratings(), state.lists.record
    n_fitted = state.items.n_fitted
    ratings = selected(history, history.items < n_fitted)
    if record and len(ratings) < ENOUGH_TO_RELEARN * record.evidence.popularity.log_size:
        return state.lists
    return ListModel(replace(ratings, item_ids=history.item_ids.take(np.arange(n_fitted))))


def _features(state: State, model: ChoiceModel) -> sparse.csr_array | None:
    """Encoding a catalogue is slow, so models with the same items share the result."""
    items, lists = state.items, state.lists
    if not len(model.evidence.content):
        return None
    known = lists.encoded
    if known is None or known[0] is not items.ids or known[1] is not items.attributes:
        covariates = items.covariates(np.arange(len(items.ids)))
        if covariates is None or covariates.matrix.shape[1] != len(model.evidence.content):
            raise ReccoError("The model's lists do not match its attributes. Fit it again.")
        known = lists.encoded = (items.ids, items.attributes, covariates.matrix)
    return known[2]
