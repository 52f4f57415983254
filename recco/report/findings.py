"""The main findings in plain sentences, made from the figures."""

from dataclasses import dataclass

import numpy as np

from recco.io.account import counted
from recco.report.numbers import Digits, percent
from recco.segmentation.analysis import Analysis
from recco.segmentation.labels import UNPLACED
from recco.segmentation.trust import FEWEST_ERRORS, Trust

ADVICE = {
    0.8: "The clusters are firm.",
    0.55: "Trust the pattern more than any one label.",
    0.0: "Trust the pattern only: any one label is close to a guess.",
}
"""By the least share of users who stay put in a refit."""


@dataclass(frozen=True)
class Verdict:
    headline: str
    text: str


@dataclass(frozen=True)
class Finding:
    topic: str
    figure: str
    text: str


def verdict(result: Analysis) -> Verdict:
    n_user_clusters, n_item_clusters = result.labels.shape
    if result.trust is None:
        return Verdict(
            "Too few ratings to look for clusters",
            f"A user or an item needs {counted(result.min_ratings, 'rating')} to be placed, and "
            "some of their ratings must be left over to check the result. This log falls short.",
        )
    held_out = counted(int(result.lift.count.sum()), "held-out rating")
    if result.reliable:
        n_clear, n_blocks = result.clear.sum(), result.clear.size
        pairings = (
            f"and {n_clear} of the {n_blocks} pairings show a clear like or dislike."
            if n_clear
            else "but no one pairing has the ratings to show it. Ask for fewer clusters."
        )
        return Verdict(
            f"{n_user_clusters} kinds of user, {n_item_clusters} kinds of item",
            f"Their tastes really differ: the pattern holds on {held_out} that the clustering "
            f"never saw, {pairings}",
        )
    if np.ptp(result.ratings.values) == 0:
        reason = "Every rating is the same, so the log cannot tell a like from a dislike."
    elif min(result.labels.shape) == 1:
        reason = "With only one cluster on a side, there are no tastes to compare."
    elif result.trust.agreement < FEWEST_ERRORS:
        reason = (
            f"Any log can be cut into clusters, but on {held_out} these differ no more than "
            "chance allows. Either tastes do not differ here, or more ratings are needed to see it."
        )
    else:
        reason = f"On {held_out}, the clusters differ too faintly to matter."
    return Verdict("No reliable structure found", f"{reason} Do not act on the clusters below.")


def main_findings(result: Analysis) -> list[Finding]:
    if result.trust is None or not result.reliable:
        return []
    extremes = (_extreme(result, sign) for sign in (1, -1))
    return [*filter(None, extremes), _gain(result, result.trust), _stability(result, result.trust)]


def coverage(result: Analysis) -> str:
    """Who is left out."""
    users, items = result.labels.users == UNPLACED, result.labels.items == UNPLACED
    if not (users.any() or items.any()):
        return "Every user and every item has enough ratings to be placed."
    left_out = " and ".join(
        f"{counted(int(side.sum()), noun)} ({percent(side.mean())})"
        for side, noun in ((users, "user"), (items, "item"))
        if side.any()
    )
    share = percent(result.mean.count.sum() / len(result.ratings))
    return f"Left out for too few ratings: {left_out}. The clusters hold {share} of the ratings."


def clearest_block(result: Analysis, sign: int) -> tuple[int, int] | None:
    """The clear lift of this sign whose interval lies furthest from 0."""
    lift = result.lift
    distance = np.where(result.clear, lift.low if sign > 0 else -lift.high, 0)
    if distance.max(initial=0) <= 0:
        return None
    row, column = np.unravel_index(distance.argmax(), distance.shape)
    return int(row), int(column)


def _extreme(result: Analysis, sign: int) -> Finding | None:
    if (block := clearest_block(result, sign)) is None:
        return None
    digits, lift = Digits.for_scale(result.ratings.scale), result.lift
    users, items = result.user_profiles[block[0]], result.item_profiles[block[1]]
    nearer, further = sorted(abs(bound[block]) for bound in (lift.low, lift.high))
    return Finding(
        "Clearest like" if sign > 0 else "Clearest dislike",
        digits.signed(lift.value[block]),
        f"{users.label} ({percent(users.size / result.ratings.n_users)} of users) rate "
        f"{items.label}, {items.name}, {'higher' if sign > 0 else 'lower'} than the averages "
        f"predict, by {digits.plain(abs(lift.value[block]))} "
        f"(95% interval {digits.plain(nearer)} to {digits.plain(further)}).",
    )


def _gain(result: Analysis, trust: Trust) -> Finding:
    digits = Digits.for_scale(result.ratings.scale)
    before, after = trust.errors.set_index("model").loc[["levels", "clusters"], "rmse"]
    change = f"{digits.fine(before)} to {digits.fine(after)}"
    if after >= before:
        text = f"The clusters do not help to predict a single rating: its error goes from {change}."
        return Finding("Less error", "None", text)
    return Finding(
        "Less error",
        percent(1 - after / before),
        f"Knowing the two clusters cuts the typical error of a predicted rating from {change}, "
        "against the user's and the item's averages alone.",
    )


def _stability(result: Analysis, trust: Trust) -> Finding:
    users, items = trust.users.kept_overall, trust.items.kept_overall
    advice = next(text for least, text in ADVICE.items() if users >= least)
    return Finding(
        "Users who stay put",
        percent(users),
        f"Refitted on half the ratings, {percent(users)} of users and {percent(items)} of items "
        f"keep their cluster. {advice}",
    )
