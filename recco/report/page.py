"""One HTML file: the templates filled in, with their style and script inline."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from recco.io.account import counted
from recco.io.text import printable
from recco.report import colours, findings, numbers
from recco.report.views import NARROWEST_PALETTE, View, heat_map_views
from recco.segmentation.analysis import Analysis
from recco.segmentation.catalogue import FEWEST_TO_SHOW
from recco.segmentation.estimates import FEWEST_TO_TRUST
from recco.segmentation.labels import UNPLACED
from recco.segmentation.profiles import N_TYPICAL
from recco.segmentation.trust import FEWEST_ERRORS

MAX_LISTED_ITEMS = 20_000
MAX_LISTED_MEANS = 200_000


def render_page(result: Analysis, title: str | None, simulated: bool) -> str:
    environment = Environment(
        loader=PackageLoader("recco.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    digits = numbers.Digits.for_scale(result.ratings.scale)
    environment.filters |= {
        "plain": digits.plain,
        "signed": digits.signed,
        "fine": digits.fine,
        "correlation": numbers.Digits(2).plain,
        "percent": numbers.percent,
        "whole": numbers.whole,
        "short": numbers.short,
        "counted": counted,
    }
    style, script = (_asset(name) for name in ("page.css", "page.js"))
    views = heat_map_views(result)
    unplaced_items = np.flatnonzero(result.labels.items == UNPLACED)
    return environment.get_template("page.html").render(
        result=result,
        title=printable(title) if title else None,
        simulated=simulated,
        verdict=findings.verdict(result),
        findings=findings.main_findings(result),
        coverage=findings.coverage(result),
        views=views,
        correlation_palette=colours.Palette(colours.DIVERGING, -1.5, 1.5),  # paler than the map
        mosaics=_mosaics(result),
        n_unplaced_users=int((result.labels.users == UNPLACED).sum()),
        n_unplaced_items=len(unplaced_items),
        unplaced_titles=result.catalogue.best(result.catalogue.counts, unplaced_items, N_TYPICAL),
        fewest_to_trust=FEWEST_TO_TRUST,
        fewest_errors=FEWEST_ERRORS,
        fewest_to_show=FEWEST_TO_SHOW,
        data={
            "selected": findings.clearest_block(result, 1) or (0, 0),
            "blocks": _blocks(result, views, digits),
            "items": _items(result, digits),
        },
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return (files("recco.report") / "templates" / name).read_text(encoding="utf-8")


def _blocks(result: Analysis, views: dict[str, View], digits: numbers.Digits) -> list[Any]:
    """What the panel beside the heat map says of each cell, by row and column."""

    def describe(block: tuple[int, int]) -> dict[str, str]:
        words = {"reading": _reading(result, views["lift"], block)}
        for key, view in views.items():
            words[key] = view.write(view.estimate.value[block])
            words[f"{key}_interval"] = view.interval(block)
        return words | {
            "name": result.item_profiles[block[1]].name,
            "count": numbers.whole(result.mean.count[block]),
            "held_out_count": numbers.whole(result.lift.count[block]),
            "held_out_mean": digits.plain(result.held_out_mean.value[block]),
        }

    n_rows, n_columns = result.labels.shape
    return [[describe((row, column)) for column in range(n_columns)] for row in range(n_rows)]


def _reading(result: Analysis, lift: View, block: tuple[int, int]) -> str:
    if lift.estimate.thin[block]:
        return "Too few held-out ratings to say."
    if not lift.coloured[block]:
        return "No clear like or dislike."
    direction = "more" if lift.estimate.value[block] > 0 else "less"
    return f"They like these {direction} than others do."


def _items(result: Analysis, digits: numbers.Digits) -> list[Any]:
    """The most rated items first: id, title, cluster, count, mean, then both by user cluster."""
    catalogue = result.catalogue
    n_listed = min(MAX_LISTED_ITEMS, MAX_LISTED_MEANS // max(1, result.labels.shape[0]))
    # A tiny cluster's counts would say which items one person has rated.
    counts = catalogue.by_cluster.counts.astype(int) * (result.labels.sizes[0] >= FEWEST_TO_SHOW)
    means = np.where(counts >= FEWEST_TO_SHOW, catalogue.by_cluster.means(), np.nan)
    return [
        [
            result.ratings.item_ids.texts[item],
            catalogue.titles[item],
            int(result.labels.items[item]),
            int(catalogue.counts[item]),
            digits.plain(catalogue.means[item]),
            counts[item].tolist(),
            [digits.plain(mean) for mean in means[item]],
        ]
        for item in np.argsort(-catalogue.counts, kind="stable")[:n_listed]
    ]


def _mosaics(result: Analysis) -> dict[str, Any]:
    if (mosaic := result.mosaic) is None:
        return {}
    least = NARROWEST_PALETTE * float(result.ratings.values.std())
    # The few most extreme tiles would wash out all the others.
    ratings, lifts = (
        np.nanquantile(tiles, [0.02, 0.98]) for tiles in (mosaic.ratings, mosaic.lifts)
    )
    return {
        "ratings": colours.spanning(colours.RATING, ratings, least),
        "lifts": colours.spanning(colours.DIVERGING, lifts, 2 * least, centre=0),
    }
