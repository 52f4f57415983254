"""What the page's script reads: the panel of each cell, and the items that search finds."""

from typing import Any

import numpy as np

from recco.io.text import printable
from recco.messages import counted
from recco.report import findings, numbers
from recco.report.views import View
from recco.segmentation.analysis import Analysis

MAX_LISTED_ITEMS = 20_000
MAX_LISTED_MEANS = 200_000
"""Of an item in a user cluster. The two limits keep the page to a few megabytes."""


def script_data(result: Analysis, views: dict[str, View]) -> dict[str, Any]:
    """The value of `data` in page.js."""
    return {
        "selected": findings.clearest_block(result, 1) or (0, 0),
        "users": [profile.number for profile in result.user_profiles],
        "itemClusters": [profile.number for profile in result.item_profiles],
        "blocks": _blocks(result, views),
        "items": _items(result, numbers.Digits.of(result)),
    }


def _blocks(result: Analysis, views: dict[str, View]) -> list[Any]:
    """What the panel beside the heat map says of each cell, by row and column."""

    def describe(block: tuple[int, int]) -> dict[str, str]:
        users, items = result.user_profiles[block[0]], result.item_profiles[block[1]]
        count = int(result.lift.count[block])
        words = {
            "heading": f"{users.label} on {items.label}",
            "name": printable(items.name),
            "reading": _reading(result, block),
            "count": f"From {counted(count, 'held-out rating')}." if count else "",
        }
        for key, view in views.items():
            words[key] = view.write(view.estimate.value[block])
            words[f"{key}_interval"] = view.interval(block)
        return words

    n_rows, n_columns = result.labels.shape
    return [[describe((row, column)) for column in range(n_columns)] for row in range(n_rows)]


def _reading(result: Analysis, block: tuple[int, int]) -> str:
    if result.lift.thin[block]:
        return "Too few held-out ratings to say."
    if not result.clear[block]:
        return "No clear like or dislike."
    return f"They like these {findings.degree(result, result.lift.value[block])} than others do."


def _items(result: Analysis, digits: numbers.Digits) -> list[Any]:
    """The most rated items first: id, title, cluster, count, mean, then both by user cluster."""
    catalogue, means = result.catalogue, result.catalogue.by_cluster.means()
    n_listed = min(MAX_LISTED_ITEMS, MAX_LISTED_MEANS // max(1, result.labels.shape[0]))
    n_listed = min(n_listed, int(np.count_nonzero(catalogue.counts)))
    return [
        [
            result.ratings.item_ids.texts[item],
            printable(catalogue.titles[item]),
            int(result.labels.items[item]),
            int(catalogue.counts[item]),
            digits.plain(catalogue.means[item]),
            catalogue.by_cluster.counts[item].tolist(),
            [digits.plain(mean) for mean in means[item]],
        ]
        for item in np.argsort(-catalogue.counts, kind="stable")[:n_listed]
    ]
