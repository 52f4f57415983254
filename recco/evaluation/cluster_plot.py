"""Pictures of a matrix, as given and with its rows and columns sorted by cluster."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy import sparse

from recco.compute.arrays import Floats, Ints
from recco.compute.ratios import ratio
from recco.errors import ReccoError
from recco.io.output import atomic_path
from recco.io.text import printable

FORMATS = (".png", ".svg", ".pdf")
MAX_PIXELS = 240
"""Along a side of a panel. Each is then about two dots wide, so none is lost in drawing."""
MAX_LINES = 60
"""More borders between clusters than this would hide the picture."""
PANELS_ACROSS = 4
MISSING_COLOUR = "#d9d9d9"


def plot_reordered(matrix: Any, clusterings: Mapping[str, tuple[Ints, Ints]]) -> Figure:
    """Draw the matrix as given, then once for each {title: (row labels, column labels)}.

    In a large matrix a pixel is the mean of the cells that it covers. Missing cells are grey.
    """
    matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix, float)
    n_rows, n_columns = matrix.shape
    panels = [("As given", (np.zeros(n_rows, int), np.zeros(n_columns, int))), *clusterings.items()]
    images = [pixels(matrix, *labels) for _, labels in panels]
    colours, norm = _colour_scale(images[-1])
    across = min(len(panels), PANELS_ACROSS)
    down = -(-len(panels) // across)
    figure = Figure(figsize=(4 * across + 1, 4 * down), dpi=120, layout="constrained")
    for place, ((title, labels), image) in enumerate(zip(panels, images, strict=True), start=1):
        axes = figure.add_subplot(down, across, place)
        drawn = axes.imshow(
            image,
            cmap=colormaps[colours].with_extremes(bad=MISSING_COLOUR),
            norm=norm,
            aspect="auto",
            interpolation="nearest",
            extent=(0, n_columns, n_rows, 0),
        )
        axes.set_title(printable(title), parse_math=False, fontsize=11)
        axes.set(xticks=[], yticks=[], xlabel=f"{n_columns:,} columns", ylabel=f"{n_rows:,} rows")
        _draw_borders(axes, *labels)
    label = "mean value" if max(matrix.shape) > MAX_PIXELS else "value"
    figure.colorbar(drawn, ax=figure.axes, label=label, shrink=0.8 / down, aspect=30, pad=0.02)
    return figure


def pixels(matrix: Any, row_labels: Ints, column_labels: Ints) -> Floats:
    """The sorted matrix, averaged down to MAX_PIXELS a side without making it dense."""
    rows, columns = _bins(row_labels), _bins(column_labels).T
    missing = matrix != matrix  # NaN, for sparse matrices too
    known = matrix.copy()
    known[missing] = 0
    sums, n_missing = (
        sparse.csr_array(rows @ cells @ columns).toarray() for cells in (known, missing)
    )
    counts = np.outer(rows.sum(axis=1), columns.sum(axis=0)) - n_missing
    return ratio(sums, counts)


def check_figure_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise ReccoError(f"Cannot draw into {path}: end its name with {' or '.join(FORMATS)}.")


def save_figure(figure: Figure, path: Path) -> None:
    check_figure_path(path)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format=path.suffix.lower()[1:])


def _bins(labels: Ints) -> sparse.csr_array:
    """(pixels, rows): 1 where the row falls once sorted by label."""
    count = len(labels)
    pixel = np.arange(count) * min(count, MAX_PIXELS) // count
    return sparse.csr_array((np.ones(count), (pixel, np.argsort(labels, kind="stable"))))


def _colour_scale(image: Floats) -> tuple[str, Normalize]:
    """Colours that a few extreme cells cannot wash out: two-sided if the values are."""
    values = image[np.isfinite(image)]
    low, high = np.quantile(values, [0.02, 0.98])
    if low == high:
        low, high = values.min(), values.max()
    if low < 0 < high:
        return "RdBu_r", Normalize(-max(-low, high), max(-low, high))
    return "Blues", Normalize(low, high)


def _draw_borders(axes: Axes, row_labels: Ints, column_labels: Ints) -> None:
    for draw, labels in ((axes.axhline, row_labels), (axes.axvline, column_labels)):
        borders = np.flatnonzero(np.diff(np.sort(labels))) + 1
        if len(borders) <= MAX_LINES:
            for border in borders.tolist():
                draw(border, color="#222222", linewidth=0.6)
