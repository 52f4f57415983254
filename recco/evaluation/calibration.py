"""Whether a model's probabilities come true as often as it says."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from recco.compute.arrays import Floats
from recco.ratings import Ratings, Scale

N_BINS = 10
MAX_THRESHOLDS = 19
"""These cut a scale into twentieths. Each costs a column of chances for all the test ratings."""


def thresholds(scale: Scale) -> Floats:
    """The levels above the lowest or, where these are many or none, evenly spaced ratings."""
    if scale.levels is not None and len(scale.levels) <= MAX_THRESHOLDS + 1:
        return np.array(scale.levels[1:])
    return np.linspace(scale.low, scale.high, MAX_THRESHOLDS + 2)[1:-1]


def calibration_sums(chances: Floats, levels: Floats, test: Ratings) -> pd.DataFrame:
    """Totals for each bin of `chances`: each test rating's probability of reaching each level.

    One rating may put several claims in a bin, and these are not independent. `variance` is that of
    the weight that comes true if the model is right: for nested events, P(both) is the lesser.
    """
    weights = np.ones(len(test)) if test.weights is None else test.weights
    bins = np.minimum((chances * N_BINS).astype(np.int8), N_BINS - 1)
    reached = test.values[:, None] >= levels
    rows = []
    for number in range(N_BINS):
        claims = bins == number
        claimed = np.where(claims, chances, 0)
        expected = claimed.sum(axis=1)
        # Chances fall as levels rise, so a bin's n-th claim is the lesser one in 2n - 1 pairs.
        square = (claimed * (2 * claims.cumsum(axis=1) - 1)).sum(axis=1)
        rows.append(
            {
                "count": np.count_nonzero(claims),
                "weight": weights @ claims.sum(axis=1),
                "predicted": weights @ expected,
                "observed": weights @ (claims & reached).sum(axis=1),
                "variance": weights**2 @ np.maximum(square - expected**2, 0),
            }
        )
    return pd.DataFrame(rows)


def pooled_table(sums: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The `calibration_table` of several test sets together."""
    total = pd.concat(sums).groupby(level=0).sum()
    total = total[total["count"] > 0]
    table = {
        "low": total.index / N_BINS,
        "high": (total.index + 1) / N_BINS,
        "count": total["count"],
        "predicted": total["predicted"] / total["weight"],
        "observed": total["observed"] / total["weight"],
        "standard_error": total["variance"] ** 0.5 / total["weight"],
    }
    return pd.DataFrame(table).reset_index(drop=True)


def model_sums(model: Any, test: Ratings) -> pd.DataFrame:
    """`calibration_sums` of a fitted model's `predict_at_least`."""
    levels = thresholds(model.scale_)
    return calibration_sums(model.predict_at_least(test, levels), levels, test)


def calibration_table(model: Any, test: Ratings) -> pd.DataFrame:
    """Check a fitted model's `predict_at_least` against test ratings, in ten bins of probability.

    Each test rating makes one claim a level: "at least this many stars, with probability p".

    Parameters
    ----------
    model : Predictor
        A fitted model that has a predictive distribution, such as `LayeredPredictor`.
    test : Ratings
        Ratings that it has not seen.

    Returns
    -------
    pandas.DataFrame
        A row for each bin that is not empty: its bounds (`low`, `high`), its `count` of claims,
        their mean p (`predicted`), the share that came true (`observed`) and its `standard_error`.
    """
    return pooled_table([model_sums(model, test)])
