"""The choice model: the rate at which each user will take each item, in the period ahead."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from recco.choice.candidates import Candidates
from recco.choice.evidence import Evidence
from recco.choice.experts import Experts
from recco.choice.popularity import HALF_LIVES
from recco.compute.arrays import Bools, Floats, Ints
from recco.compute.records import Record, array, part
from recco.compute.triples import Triples
from recco.errors import ReccoError

LIKING_SLOPE = 2.0
"""Log-odds of liking for each standard deviation that a prediction lies above the mean rating."""
LAUNCH_DISCOUNT = 0.5
"""On the rate of an item without ratings. The best of many guesses is too high: on simulated
services, the new items that reached lists were taken about half as often as their rates said."""
LAUNCH_SHARE = 0.1
"""If unrated items outnumber this share of the rated ones, their rates shrink in proportion. Such
a table is mostly of items that nobody wants, and not of launches."""


@dataclass(frozen=True, eq=False)
class ChoiceModel(Record):
    """It has no row for a user, and reads each user from their ratings when it is asked."""

    evidence: Evidence = part(items="items")
    rate_weights: Floats = array("rates")
    """The mix of `Popularity.shares` that best foretells what is taken. They sum to 1."""
    rated: Experts = part()
    """For items that have ratings."""
    new: Experts = part()
    """For items that have only attributes."""

    def __post_init__(self) -> None:
        """Refuse a file that breaks a rule which the axes cannot state."""
        evidence = self.evidence
        popularity, content = evidence.popularity, evidence.content
        widths = (
            (popularity.decayed.shape[1], len(HALF_LIVES)),
            (len(self.rate_weights), len(HALF_LIVES) + 2),
            (len(content.appeal.intercepts), 1),
            (len(content.loadings.intercepts), evidence.loadings.shape[1]),
        )
        divisors = [evidence.rating_spread, evidence.sampled_share, popularity.log_size]
        counts = [popularity.counts, popularity.decayed, popularity.total_ages, self.rate_weights]
        counts += [evidence.exposure.counts, popularity.clock.ages, content.rarities]
        if (
            any(found != expected for found, expected in widths)
            or min(*divisors, evidence.squared_strengths.min(initial=1)) <= 0
            or any(own.min(initial=0) < 0 for own in counts)
        ):
            raise ReccoError("the parts of its lists disagree")

    def updated(self, history: Triples) -> ChoiceModel:
        """The model as of `history`, which may have later ratings and more items."""
        return replace(self, evidence=self.evidence.updated(history))

    def shareable(self, rare_items: Bools, min_raters: int) -> ChoiceModel:
        """Without what was learnt from the rare items, or from fewer than `min_raters` people."""
        return replace(self, evidence=self.evidence.shareable(rare_items, min_raters))

    def chance_of_liking(self, predictions: Floats) -> Floats:
        deviations = (predictions - self.evidence.mean_rating) / self.evidence.rating_spread
        return expit(LIKING_SLOPE * deviations)


class Scorer:
    """The rates of some items, for any users.

    `features` are the covariates of all the model's items, if its fit had any. A rate does not
    depend on which other items are asked for.
    """

    def __init__(self, model: ChoiceModel, features: sparse.csr_array | None, items: Ints) -> None:
        self._evidence = evidence = model.evidence
        self._n_items = len(items)
        features = features if len(evidence.content) else None
        is_new = (evidence.popularity.counts == 0) & (features is not None)
        crowding = max(is_new.sum() / (LAUNCH_SHARE * max((~is_new).sum(), 1)), 1)
        self._groups = []
        for are_new, experts in ((False, model.rated), (True, model.new)):
            if len(places := np.flatnonzero(is_new[items] == are_new)):
                rate_weights = None if are_new else model.rate_weights
                candidates = Candidates(evidence, features, items[places], rate_weights)
                terms = experts.item_terms(candidates.item_features())
                terms -= np.float32(np.log(crowding / LAUNCH_DISCOUNT) * are_new)
                self._groups.append((places, candidates, experts, terms))
                candidates.prepare()

    def rates(self, cells: Triples) -> Floats:
        """(users, items), for the users whose ratings are the rows of `cells`."""
        histories = self._evidence.histories(cells)
        users = histories.features()
        parts = [
            experts.rates(candidates.signals(histories), users, terms)
            for _, candidates, experts, terms in self._groups
        ]
        if len(parts) == 1:
            return parts[0]
        rates = np.empty((cells.n_rows, self._n_items), np.float32)
        for (places, *_), own in zip(self._groups, parts, strict=True):
            rates[:, places] = own
        return rates
