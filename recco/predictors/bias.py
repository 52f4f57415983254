"""The baseline that any rating model must beat."""

from dataclasses import dataclass, replace

from recco.compute.arrays import Bools, Floats, Ints, take
from recco.compute.bias import Offsets, fit_offsets, shrunken_means
from recco.compute.records import Record, part
from recco.compute.triples import Triples
from recco.errors import check_number
from recco.predictors.base import Predictor, Side
from recco.ratings import Ratings
from recco.serving.rarity import MIN_RATERS


@dataclass(frozen=True, eq=False)
class Biases(Record):
    offsets: Offsets = part(rows="users", columns="items")


class BiasPredictor(Predictor[Biases]):
    """rating = level + the user's offset + the item's offset.

    Parameters
    ----------
    shrinkage : float or "auto", default="auto"
        The number of neutral pseudo-ratings that each user and item is given. "auto" estimates one
        for users and one for items, from how much their offsets vary (empirical Bayes).

    See Also
    --------
    Predictor : The methods and fitted attributes that all models share.

    Examples
    --------
    >>> rows = [("ann", "tea", 5), ("ann", "jam", 3), ("bo", "tea", 4), ("bo", "bun", 1)]
    >>> BiasPredictor(shrinkage=0).fit(rows).predict([("bo", "jam")]).round(1)
    array([2.])
    """

    parameters_type = Biases

    def __init__(self, shrinkage: float | str = "auto") -> None:
        self.shrinkage = shrinkage

    def _fit(self, ratings: Ratings) -> Biases:
        shrinkage = None if self.shrinkage == "auto" else check_number("shrinkage", self.shrinkage)
        return Biases(fit_offsets(ratings.triples, shrinkage))

    def _score(self, users: Ints, items: Ints) -> Floats:
        return self.parameters_.offsets.predict(users, items)

    def _score_items(self, users: Ints) -> Floats:
        offsets = self.parameters_.offsets
        return offsets.level + take(offsets.rows, users)[:, None] + offsets.columns

    def _fold_in(self, side: Side, positions: Ints, ratings: Triples) -> Biases:
        offsets = self.parameters_.offsets
        if side == "users":
            own, others, shrinkage = offsets.rows, offsets.columns, offsets.row_shrinkage
        else:
            own, others, shrinkage = offsets.columns, offsets.rows, offsets.column_shrinkage
        own[positions] = shrunken_means(ratings, offsets.level + others, shrinkage)
        return self.parameters_

    def _shareable(self, parameters: Biases, rare_items: Bools) -> Biases:
        """Fitted items' offsets add up to 0, so a few hidden ones would follow from the rest."""
        offsets, hidden = parameters.offsets, rare_items[: self.n_fitted_items_]
        if not 0 < hidden.sum() < MIN_RATERS or hidden.all():
            return parameters
        shift = float(offsets.columns[: len(hidden)][~hidden].mean())
        return Biases(
            replace(offsets, level=offsets.level + shift, columns=offsets.columns - shift)
        )
