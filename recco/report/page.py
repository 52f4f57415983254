"""One HTML file: the templates filled in, with their style and script inline."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from recco.io.text import printable
from recco.messages import counted
from recco.report import colours, findings, numbers
from recco.report.script_data import script_data
from recco.report.views import NARROWEST_PALETTE, heat_map_views, lift_view
from recco.segmentation.analysis import Analysis, pooled_means
from recco.segmentation.disclosure import FEWEST_PEOPLE
from recco.segmentation.estimates import FEWEST_TO_TRUST
from recco.segmentation.labels import UNPLACED
from recco.segmentation.profiles import N_TYPICAL
from recco.segmentation.trust import LEAST_Z_SCORE

MOST_COLUMNS = 12
"""That fit across a desktop screen or a sheet of A4. A wider table continues below."""
MOST_BESIDE_PANEL = 7
"""Columns of the map. With more, the panel of the chosen cell moves below it."""
LETTERS_ACROSS = 88
"""Of small type, across the columns of a map that has its panel beside it."""


def render_page(result: Analysis, title: str | None, simulated: bool) -> str:
    style, script = (_asset(name) for name in ("page.css", "page.js"))
    views, catalogue = heat_map_views(result), result.catalogue
    unplaced_items = np.flatnonzero(result.labels.items == UNPLACED)
    return _render(
        "page.html",
        result,
        title=printable(title) if title else None,
        simulated=simulated,
        findings=findings.main_findings(result),
        source=findings.source(result),
        changes=findings.changes(result),
        views=views,
        further=[(of, lift_view(result, of.lift, of.clear)) for of in result.further_tastes],
        is_wide=len(result.item_profiles) > MOST_BESIDE_PANEL,
        names_fit=_names_fit(result),
        user_means=pooled_means(result.mean.count, result.mean.value, axis=1),
        item_means=pooled_means(result.mean.count, result.mean.value, axis=0),
        correlation_palette=colours.Palette(colours.DIVERGING, -1.5, 1.5),  # paler than the map
        mosaics=_mosaics(result),
        unplaced_titles=catalogue.leading_titles(catalogue.counts, unplaced_items, N_TYPICAL),
        data=script_data(result, views),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def render_notebook_map(result: Analysis) -> str:
    """The verdict and the map of lift, with no script or style that could reach the notebook."""
    return _render("notebook.html", result, view=lift_view(result, result.lift, result.clear))


def _render(template: str, result: Analysis, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("recco.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    digits = numbers.Digits.of(result)
    environment.filters |= {
        "plain": digits.plain,
        "signed": digits.signed,
        "fine": digits.fine,
        "correlation": numbers.Digits(2).plain,
        "percent": numbers.percent,
        "whole": numbers.whole,
        "short": numbers.short,
        "counted": counted,
        "printable": printable,
        "degree": lambda lift: findings.degree(result, lift),
        "ordinal": findings.ORDINALS.get,
    }
    environment.globals |= {
        "fewest_to_trust": FEWEST_TO_TRUST,
        "least_z_score": LEAST_Z_SCORE,
        "fewest_people": FEWEST_PEOPLE,
        "in_parts": _in_parts,
    }
    return environment.get_template(template).render(
        result=result,
        verdict=findings.verdict(result),
        left_out=findings.who_is_left_out(result),
        **values,
    )


def _in_parts(n_columns: int) -> list[list[int]]:
    """A table's columns, in as few equal runs as fit."""
    parts = np.array_split(np.arange(n_columns), -(-n_columns // MOST_COLUMNS))
    return [part.tolist() for part in parts]


def _names_fit(result: Analysis) -> bool:
    """Whether the item clusters' names can head their columns without a break inside a word."""
    names = [printable(profile.name) for profile in result.item_profiles]
    longest = max((len(word) for name in names for word in name.split()), default=0)
    return len(names) <= MOST_BESIDE_PANEL and longest * len(names) <= LETTERS_ACROSS


def _asset(name: str) -> str:
    return (files("recco.report") / "templates" / name).read_text(encoding="utf-8")


def _mosaics(result: Analysis) -> dict[str, Any]:
    if (mosaic := result.mosaic) is None or not result.lift.count.any():
        return {}
    least = NARROWEST_PALETTE * result.deviation
    # The few most extreme tiles would wash out all the others.
    ratings, lifts = (
        np.nanquantile(tiles, [0.02, 0.98]) for tiles in (mosaic.ratings, mosaic.lifts)
    )
    return {
        "ratings": colours.spanning(colours.RATING, ratings, least),
        "lifts": colours.spanning(colours.DIVERGING, lifts, 2 * least, centre=0),
    }
