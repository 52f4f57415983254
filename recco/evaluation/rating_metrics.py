"""How far predictions are from test ratings. A rating counts with its weight."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import stats

from recco.compute.arrays import UNKNOWN, Bools, Floats
from recco.ratings import Ratings
from recco.serving.pairs import locate_pairs

CONFIDENCE = 0.95
GROUPS = ("known", "new_user", "new_item")
GROUP_ERRORS = ("mae", "rmse", "mean_error", "coverage")


def newcomer_groups(train: Ratings, test: Ratings) -> dict[str, Bools]:
    """Which test ratings are in each of GROUPS. One with a new user and a new item is in both."""
    users, items = locate_pairs(train.user_ids, train.item_ids, test)
    new_user, new_item = users == UNKNOWN, items == UNKNOWN
    return dict(zip(GROUPS, (~new_user & ~new_item, new_user, new_item), strict=True))


def rating_errors(
    predicted: pd.DataFrame, test: Ratings, among: Bools | slice = slice(None)
) -> dict[str, float]:
    """mae, mae_on_scale, rmse, mean_error and coverage of some rows of a `predict_frame`.

    The mean error is positive where predictions are too high. Coverage is NaN without intervals.
    """
    prediction, on_scale, low, high = (
        predicted[column].to_numpy(float)[among]
        for column in ("prediction", "on_scale", "low", "high")
    )
    truth, weights = test.values[among], None if test.weights is None else test.weights[among]

    def mean(values: Floats) -> float:
        return float(np.average(values, weights=weights)) if len(truth) else np.nan

    inside = (low <= truth) & (truth <= high)
    return {
        "mae": mean(np.abs(prediction - truth)),
        "mae_on_scale": mean(np.abs(on_scale - truth)),
        "rmse": mean((prediction - truth) ** 2) ** 0.5,
        "mean_error": mean(prediction - truth),
        "coverage": mean(np.where(np.isnan(low), np.nan, inside)),
    }


def group_errors(
    predicted: pd.DataFrame, test: Ratings, groups: Mapping[str, Bools]
) -> dict[str, float]:
    """`rating_errors` within each group, under names such as `rmse_new_user`."""
    errors = {group: rating_errors(predicted, test, among) for group, among in groups.items()}
    return {f"{name}_{group}": errors[group][name] for group in groups for name in GROUP_ERRORS}


def paired_margin(differences: Floats, weights: Floats) -> float:
    """Half the width of the 95% interval of a mean difference between two models' scores.

    Both arguments hold a sum for each user: one person's errors are not independent, so users are
    the units. With d the mean difference, over G users,

        variance = G / (G - 1) * sum of (differences - d * weights)^2 / (sum of weights)^2
    """
    n_users = np.count_nonzero(weights)
    if n_users < 2:
        return np.nan
    spread = differences - weights * differences.sum() / weights.sum()
    error = np.sqrt(n_users / (n_users - 1) * np.sum(spread**2)) / weights.sum()
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, n_users - 1) * error)
