"""The main findings in plain sentences, made from the figures."""

from dataclasses import dataclass

import numpy as np

from recco.io.text import printable
from recco.messages import counted
from recco.report.numbers import Digits, percent
from recco.segmentation.analysis import Analysis
from recco.segmentation.disclosure import FEWEST_PEOPLE, is_enough
from recco.segmentation.study import FEWEST_TO_FORM
from recco.segmentation.trust import LEAST_Z_SCORE, Trust

ADVICE = {
    0.75: "The clusters are firm.",
    0.4: "Trust the pattern more than any one label.",
    -np.inf: "Trust the pattern only: any one label is close to a guess.",
}
"""By the least kappa of the users in a refit. The bounds are those usual for two raters."""
DIFFERENCES = {0.25: "differ widely", 0.1: "differ", 0.0: "differ, but only a little"}
"""By the least root mean square lift, in standard deviations of the ratings."""
DEGREES = {0.5: "far ", 0.15: "", 0.0: "a little "}
"""By the least size of one lift, likewise."""
ORDINALS = {2: "second", 3: "third"}
N_MOVED_LIFTS = 3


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
        fewest = counted(result.min_ratings or FEWEST_TO_FORM, "rating")
        return Verdict(
            "Too few ratings to look for clusters",
            f"Clusters need {2 * FEWEST_PEOPLE} users and 2 items with {fewest} each, and some "
            "ratings left over to check the result. This log falls short.",
        )
    held_out = counted(int(result.lift.count.sum()), "held-out rating")
    if result.reliable:
        n_clear, n_blocks = result.clear.sum(), result.clear.size
        remedy = "Ask for fewer clusters." if n_blocks > 4 else "That takes more ratings."
        pairings = (
            f"and {n_clear} of the {n_blocks} pairings show a clear like or dislike."
            if n_clear
            else f"but no one pairing has the ratings to show it. {remedy}"
        )
        further = " and a ".join(ORDINALS[taste.number] for taste in result.further_tastes)
        cuts = "cut" if len(result.further_tastes) > 1 else "cuts"
        return Verdict(
            f"{n_user_clusters} kinds of user, {n_item_clusters} kinds of item",
            f"Their tastes {_by_least(DIFFERENCES, result.trust.spread)}. The pattern holds on "
            f"{held_out} that the clustering never saw, {pairings}"
            + (f" A {further} taste {cuts} across these clusters." if further else ""),
        )
    if result.overview.low == result.overview.high or np.ptp(result.ratings.values) == 0:
        reason = (
            "Every rating is the same, or nearly, so the log cannot tell a like from a dislike."
        )
    elif min(result.labels.shape) == 1:
        reason = "With only one cluster on a side, there are no tastes to compare."
    elif result.trust.z_score < LEAST_Z_SCORE:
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
    return [*filter(None, extremes), _gain(result, result.trust), _stability(result.trust)]


def summary(result: Analysis) -> list[str]:
    """A few lines for a terminal."""
    opening = verdict(result)
    lines = [f"{opening.headline}. {opening.text}"]
    if result.trust is not None:
        if result.reliable:
            lines.append(_stability(result.trust).text)
        lines.append(who_is_left_out(result))
    return lines + changes(result)


def who_is_left_out(result: Analysis) -> str:
    totals = result.overview
    left_out = " and ".join(
        f"{counted(n_unplaced, noun)} ({percent(n_unplaced / n_all)})"
        for n_unplaced, n_all, noun in (
            (totals.n_unplaced_users, totals.n_users, "user"),
            (totals.n_unplaced_items, totals.n_items, "item"),
        )
        if n_unplaced
    )
    if not left_out:
        return "Each of the users and items counted here has a cluster."
    share = percent(totals.placed_share)
    return f"Left out for too few ratings: {left_out}. The clusters hold {share} of the ratings."


def source(result: Analysis) -> str:
    """The size of the log."""
    totals = result.overview
    if not is_enough(totals.n_users):
        return f"There are fewer than {FEWEST_PEOPLE} users, so the page gives no figures."
    span = f"{totals.low:g} to {totals.high:g}".replace("-", "\N{MINUS SIGN}")
    return (
        f"{counted(totals.n_ratings, 'rating')} from {span}, by {counted(totals.n_users, 'user')}, "
        f"of {counted(totals.n_items, 'item')}."
    )


def changes(result: Analysis) -> list[str]:
    """What is different from the previous segmentation, if one was given."""
    if (since := result.since_previous) is None:
        return []
    turnover = [
        f"{change.side.capitalize()} {change.cluster}, {printable(change.name)}, "
        + ("is new." if change.status == "new" else "has vanished.")
        for change in since.clusters
        if change.status != "kept"
    ]
    digits, moves = Digits.of(result), []
    for lift in since.lifts[:N_MOVED_LIFTS]:
        users, items = result.user_profiles[lift.block[0]], result.item_profiles[lift.block[1]]
        moves.append(
            f"The lift of {users.label} on {items.label} went from {digits.signed(lift.before)} "
            f"to {digits.signed(result.lift.value[lift.block])}."
        )
    opening = "Since the previous segmentation, " + (
        "the clusters have changed." if turnover else "no cluster is new and none has vanished."
    )
    if not np.isnan(since.agreement):
        opening += f" It would put {percent(since.agreement)} of today's users in the same cluster."
    return [opening, *turnover, *moves]


def degree(result: Analysis, lift: float) -> str:
    """Such as "far more" or "a little less"."""
    size = _by_least(DEGREES, abs(lift) / result.deviation)
    return size + ("more" if lift > 0 else "less")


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
    digits, lift = Digits.of(result), result.lift
    users, items = result.user_profiles[block[0]], result.item_profiles[block[1]]
    nearer, further = sorted(abs(bound[block]) for bound in (lift.low, lift.high))
    return Finding(
        "Clearest like" if sign > 0 else "Clearest dislike",
        digits.signed(lift.value[block]),
        f"{users.label} ({percent(users.size / result.overview.n_users)} of users) rate "
        f"{items.label}, {printable(items.name)}, {'higher' if sign > 0 else 'lower'} than the "
        f"averages predict, by {digits.plain(abs(lift.value[block]))} "
        f"(95% interval {digits.plain(nearer)} to {digits.plain(further)}).",
    )


def _gain(result: Analysis, trust: Trust) -> Finding:
    digits = Digits.of(result)
    before, after = trust.errors.set_index("model").loc[["levels", "clusters"], "rmse"]
    change = f"{digits.fine(before)} to {digits.fine(after)}"
    if after >= before:
        text = f"The clusters do not help to predict a single rating: its error goes from {change}."
        return Finding("Less error", "None", text)
    return Finding(
        "Less error",
        percent(1 - after / before),
        f"Knowing the two clusters cuts the typical error of a predicted rating from {change}, "
        "against a prediction that knows no tastes.",
    )


def _stability(trust: Trust) -> Finding:
    users, items = trust.users, trust.items
    return Finding(
        "Users who stay put",
        percent(users.kept_overall),
        f"Refitted on half the ratings, {percent(users.kept_overall)} of users keep their cluster "
        f"({percent(users.kept_by_chance)} would by chance), and {percent(items.kept_overall)} of "
        f"items ({percent(items.kept_by_chance)}). {_by_least(ADVICE, users.kappa)}",
    )


def _by_least(words: dict[float, str], size: float) -> str:
    return next(text for least, text in words.items() if size >= least)
