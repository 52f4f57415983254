"""All that serving knows of a fitted model: its `State`, and a few functions of positions.

Nothing in this package imports a predictor. `Predictor.served_` gives the `Model` of any of them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recco.choice.model import ChoiceModel
from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints
from recco.compute.covariates import Covariates
from recco.compute.query import Query
from recco.compute.records import Record
from recco.compute.triples import Triples
from recco.errors import ReccoError
from recco.ratings import Attributes, Encoding, Ids, Ratings, Scale
from recco.serving.rarity import MIN_RATERS, Rarity

Side = Literal["users", "items"]


@dataclass(frozen=True, eq=False)
class Roster:
    """The users of a model, or its items. The first `n_fitted` had ratings in the fit."""

    ids: Ids
    n_fitted: int
    attributes: Attributes | None = None
    """Each of its ids is one of `ids`."""
    encoding: Encoding | None = None
    """As the fit learnt it. None if the fit had no table for this side."""

    def covariates(self, positions: Ints) -> Covariates | None:
        """The encoded attributes of some members: zeros for one that has none, or is UNKNOWN."""
        if self.encoding is None or self.attributes is None:
            return None
        names = np.full(len(positions), "", object)
        names[positions != UNKNOWN] = self.ids.texts[positions[positions != UNKNOWN]]
        return self.encoding.transform(self.attributes, names)

    def including(self, ids: Ids, noun: str) -> Roster:
        """With those of `ids` that are new at its end."""
        extended, _ = self.ids.extended(ids, noun)
        return self if extended is self.ids else replace(self, ids=extended)

    def take(self, kept: Ints) -> Roster:
        """Just some members, given in rising order."""
        ids, table = self.ids.take(kept), self.attributes
        if table is not None:
            table = table.without(np.delete(self.ids.texts, kept))
        return Roster(ids, int(np.count_nonzero(kept < self.n_fitted)), table, self.encoding)

    def owning(self, ratings: Ratings, noun: str) -> Ratings:
        """`ratings`, whose positions are this roster's, with its ids and its attributes."""
        own: dict[str, Any] = {f"{noun}_ids": self.ids, f"{noun}_attributes": self.attributes}
        is_so = all(getattr(ratings, name) is value for name, value in own.items())
        return ratings if is_so else replace(ratings, **own)


@dataclass(eq=False)
class ListModel:
    """What lists learn from a fit's ratings, on first use. Updated copies of a model share it."""

    ratings: Ratings | None
    """As they were at the fit, under the fitted ids. None if they are not at hand."""
    record: ChoiceModel | None = None
    """Over the fitted items. `recco.serving.choices` fills it."""
    encoded: tuple[Ids, Attributes | None, sparse.csr_array] | None = None
    """The items last asked about, their attributes, and the covariates of those."""


@dataclass(frozen=True, eq=False)
class State:
    """Everything that a predictor has learnt or been told. Its files hold just this."""

    parameters: Any
    """The predictor's own `Record`."""
    users: Roster
    items: Roster
    scale: Scale
    history: Ratings | None
    """Under the ids of `users` and `items`. None if saved without it, or fitted on Dask."""
    now: float | None
    """The time of the latest rating, in days since 1970, if the fit had times."""
    lists: ListModel
    rarity: Rarity | None = None
    """None only for a format 1 file without its ratings, where nothing says what is rare."""
    missing_file: str | None = None
    """The private file, if the model was loaded without it and has not been rebuilt since."""
    has_dates: bool = True
    """False if the fit's times only put its ratings in order, and so are no durations."""
    cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    """For what is derived from this state. A state made by `replace` starts with an empty one."""

    def roster(self, side: Side) -> Roster:
        return self.users if side == "users" else self.items

    @property
    def rare_items(self) -> Bools:
        """Which items have too few raters to be shown. All, where that was never counted."""
        return np.ones(len(self.items.ids), bool) if self.rarity is None else self.rarity.items

    def shareable_directions(self, item_counts: Floats) -> int:
        """The rank to which the shareable file cuts tables that are sums over the items' raters.

        With nearly a column for each user, such a table would span every user's own list.
        """
        if self.users.n_fitted:
            return self.users.n_fitted // MIN_RATERS
        if self.missing_file is None and self.history is None:
            # The fit's users may have been forgotten. There were at least as many as an item had.
            return int(item_counts.max(initial=0)) // MIN_RATERS
        return len(item_counts)  # the tables came from a shareable file, or have been blanked

    def ratings(self) -> Ratings:
        """The history, for work that cannot do without it."""
        if self.history is None:
            raise ReccoError(
                "This needs the model's ratings, and it was saved without them or fitted on Dask. "
                "Hand them back with --ratings FILE, or in Python with model.with_history(ratings)."
            )
        return self.history

    def refuse_unknown_users(self) -> None:
        """Call this on meeting an unknown user, who may be one of those in the missing file."""
        if self.missing_file is not None:
            raise ReccoError(
                f"This model's users are in {self.missing_file}, which is missing. Put it back, or "
                "rebuild them from the log: --ratings FILE, or model.with_history(ratings). For a "
                "newcomer, give their ratings: --history FILE, history= or with_ratings."
            )

    def query(self, users: Ints, items: Ints, times: Floats | None = None) -> Query:
        """Pairs at their `times`, or at `now` where they have none. Without `now`, at no time."""
        if self.now is None:
            return Query(users, items)
        if times is None:
            return Query(users, items, np.full(len(users), self.now))
        return Query(users, items, np.where(np.isnan(times), self.now, times))


@dataclass(frozen=True, eq=False)
class Model:
    """A state, and the predictor's hooks bound to it. `Predictor` describes each hook."""

    state: State
    uses_attributes: bool
    score_at: Callable[[Query], Floats]
    score_without_time: Callable[[Ints, Ints], Floats]
    score_items: Callable[[Ints], Floats]
    quantiles: Callable[[Query, tuple[float, ...]], Floats | None]
    fold_in: Callable[[Side, Ints, Triples], Record]
    item_vectors: Callable[[], Floats | None]
    attribute_effects: Callable[[int, int], dict[str, float]]
    shareable: Callable[[Any, Bools], Record]
    check_loaded: Callable[[], None]
    recall_shared: Callable[[Mapping[str, NDArray[Any]] | None], None]
    with_state: Callable[[State], Model]

    def score(self, users: Ints, items: Ints) -> Floats:
        """The expected rating of each pair at `state.now`, unclipped."""
        return self.score_at(self.state.query(users, items))

    def changed(self, **fields: Any) -> Model:
        """The same predictor with some fields of its state replaced."""
        return self.with_state(replace(self.state, **fields))
