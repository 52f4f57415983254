"""One split of a protocol, and what all models share of it."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import UNKNOWN, Bools, Floats, Ints
from recco.evaluation.backtest import spell
from recco.evaluation.protocol import Protocol
from recco.evaluation.rating_metrics import newcomer_groups
from recco.evaluation.relevance import TopN
from recco.ratings import Ids, Ratings


class Fold:
    """Training and test ratings, with the groups and the relevant items that scores refer to."""

    def __init__(self, train: Ratings, test: Ratings, protocol: Protocol, top: TopN | None) -> None:
        self.train, self.test, self.top = train, test, top
        self.withheld = protocol.withheld
        self.groups = newcomer_groups(train, test)
        self.weights = np.ones(len(test)) if test.weights is None else test.weights
        self._all_users = protocol.tested.user_ids
        self._users = self._all_users.locate(test.user_ids, "user")[test.users]
        # These are cached: work them out now, or the first model's time would include them.
        _ = train.triples.transposed, train.scale

    @cached_property
    def relevant(self) -> pd.DataFrame:
        """The (user, item) pairs that lists should find; none if lists are not scored."""
        liked = self.test.values >= (self.top.liked if self.top else np.inf)
        users, items = self.test.users[liked], self.test.items[liked]
        return pd.DataFrame(
            {"user": self.test.user_ids.texts[users], "item": self.test.item_ids.texts[items]}
        )

    @cached_property
    def listed_users(self) -> Ids:
        """The users whose lists are scored."""
        return Ids(self.relevant["user"].unique())

    @cached_property
    def listed_groups(self) -> dict[str, Bools]:
        """Which of `listed_users` have training ratings, and which are new."""
        is_new = self.train.user_ids.locate(self.listed_users, "user") == UNKNOWN
        return {"known_user": ~is_new, "new_user": is_new}

    def facts(self) -> dict[str, Any]:
        """How much was tested, and when."""
        counts = {f"n_{group}": int(among.sum()) for group, among in self.groups.items()}
        sizes = {"n_train": len(self.train), "n_test": len(self.test)}
        lists = {
            "n_lists": len(self.listed_users),
            "n_lists_new_user": int(self.listed_groups["new_user"].sum()),
        }
        return dates_of(self.test) | sizes | counts | (lists if self.top else {})

    def rating_sums(self, values: Floats | float) -> Floats:
        """Weighted sums over each user's test ratings, in an order that all folds share."""
        return self._by_user(self._users, self.weights * values)

    def list_sums(self, values: Floats) -> Floats:
        """A value for each of `listed_users`, in that same order."""
        return self._by_user(self._all_users.locate(self.listed_users, "user"), values)

    def _by_user(self, users: Ints, values: Floats) -> Floats:
        return np.bincount(users, values, len(self._all_users)).astype(float)


def dates_of(test: Ratings) -> dict[str, str | None]:
    """When the first and the last test rating were given, if that is known."""
    times = test.times[~np.isnat(test.times)] if test.times is not None and test.has_dates else ()
    first, last = (spell(np.min(times)), spell(np.max(times))) if len(times) else (None, None)
    return {"test_from": first, "test_to": last}
