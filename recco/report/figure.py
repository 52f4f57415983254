"""The heat map as a matplotlib figure, for notebooks."""

from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from recco.errors import ReccoError, check_choice
from recco.io.text import printable
from recco.report.findings import verdict
from recco.report.numbers import short
from recco.report.views import heat_map_views
from recco.segmentation.analysis import Analysis

GREY = "#5c6873"


def draw_heat_map(result: Analysis, view_name: str, ax: Axes | None) -> Figure:
    views = heat_map_views(result)
    check_choice("view", view_name, views)
    if result.trust is None:
        raise ReccoError(f"There are no clusters to draw. {verdict(result).text}")
    view, (n_rows, n_columns) = views[view_name], result.labels.shape
    if ax is None:
        from matplotlib import pyplot  # slow, and picks a backend: only those who plot pay

        size = (3.5 + 1.2 * n_columns, 1.5 + 0.7 * n_rows)
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]

    palette = view.palette
    mesh = ax.pcolormesh(
        view.shown, cmap=palette.ramp, vmin=palette.low, vmax=palette.high, edgecolor="white", lw=2
    )
    for row, column in np.ndindex(n_rows, n_columns):
        block = row, column
        value, count = float(view.estimate.value[block]), int(view.estimate.count[block])
        if view.estimate.thin[block]:
            ax.add_patch(Rectangle((column, row), 1, 1, fill=False, hatch="//", ec="#d5d9dc", lw=0))
        ink = palette.ink(value) if view.coloured[block] else GREY
        evidence = f"{view.margin(block)} · {short(count)}"
        for text, depth, points in ((view.write(value), 0.4, 11), (evidence, 0.72, 7.5)):
            ax.text(column + 0.5, row + depth, text, size=points, c=ink, ha="center", va="center")

    rows = [_tick(users.label, users.name, width=26) for users in result.user_profiles]
    columns = [_tick(items.label, items.name, width=16) for items in result.item_profiles]
    ax.set_xticks(np.arange(n_columns) + 0.5, columns, size=8, parse_math=False, usetex=False)
    ax.set_yticks(np.arange(n_rows) + 0.5, rows, size=8, parse_math=False, usetex=False)
    ax.set_ylim(n_rows, 0)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set_title(f"{view.name}: {verdict(result).headline.lower()}", loc="left")
    figure = ax.get_figure(root=True)
    assert figure is not None
    extend = "both" if view_name == "lift" else "neither"
    figure.colorbar(mesh, ax=ax, extend=extend, format=lambda value, _: view.write(value))
    return figure


def _tick(label: str, name: str, width: int) -> str:
    return f"{label}\n{fill(printable(name), width, break_long_words=False)}"
