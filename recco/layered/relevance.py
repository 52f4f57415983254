"""What each column of attributes is worth, to one prediction and to the model."""

import numpy as np

from recco.compute.arrays import UNKNOWN, Floats
from recco.layered.attributes import FACTORS, OFFSET, PRIOR
from recco.layered.posterior import CovariatesOf, Posterior, Side, other_side
from recco.layered.scores import interaction_effects


def attribute_scores(
    posterior: Posterior, user: int, item: int, covariates_of: CovariatesOf
) -> dict[tuple[Side, str], float]:
    """What each column of attributes adds to one pair's score.

    A row's ratings outweigh its prior as they come in, so its attributes count for less and less.
    """
    added: dict[tuple[Side, str], float] = {}
    sides: list[tuple[Side, int, int]] = [("users", user, item), ("items", item, user)]
    for side, row, column in sides:
        own, other = posterior.sides(side)
        rows, columns = np.array([row], np.int32), np.array([column], np.int32)
        if row == UNKNOWN or not len(own.attributes.coefficients):
            continue
        if (covariates := covariates_of(side, rows)) is None:
            continue
        effects, count = own.attributes.by_group(covariates), own.members.counts[row]
        scores = effects[:, PRIOR] * own.prior_share(count)
        if count == 0:
            factors = other.look_up("factors", columns)[0, : effects[:, FACTORS].shape[1]]
            scores = effects[:, OFFSET] + effects[:, FACTORS] @ factors
        liking = interaction_effects(posterior, other_side(side), columns, rows, covariates_of)
        if liking is not None:
            scores += np.bincount(covariates.groups[liking.indices], liking.data, len(scores))
        added |= {(side, name): float(x) for name, x in zip(covariates.names, scores, strict=True)}
    return added


def attribute_spreads(
    posterior: Posterior, side: Side, covariates_of: CovariatesOf
) -> dict[str, Floats]:
    """For each column: the spread of its effect on a new row's offset, and on its interactions."""
    own, other = posterior.sides(side)
    spreads, known = own.attributes.spreads, covariates_of(side, np.zeros(0, np.int32))
    if known is None or len(spreads) == 0:
        return {}
    factors, counts = other.factors[:, : spreads[:, FACTORS].shape[1]], other.members.counts
    variances = spreads[:, FACTORS] ** 2 @ (counts @ factors**2) / max(counts.sum(), 1)
    if len(likings := other.interactions.variances):
        variances += np.maximum.reduceat(
            likings, np.searchsorted(known.groups, range(len(spreads)))
        )
    return dict(
        zip(known.names, np.column_stack([spreads[:, OFFSET], variances**0.5]), strict=True)
    )
