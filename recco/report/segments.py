"""`recco.segment` and its result: the statistics, with the ways to show them."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recco.compute.arrays import Seed
from recco.io.output import text_output
from recco.io.sources import PathLike
from recco.ratings import Ratings
from recco.report.figure import draw_heat_map
from recco.report.findings import main_findings, verdict
from recco.report.page import render_page
from recco.segmentation.analysis import Analysis
from recco.segmentation.fit import analyse


class Segmentation(Analysis):
    """Which user clusters like which item clusters, and how sure that is."""

    def __repr__(self) -> str:
        return f"Segmentation({verdict(self).headline})"

    @property
    def findings(self) -> list[str]:
        """The sentences at the top of the page."""
        opening = verdict(self)
        return [f"{opening.headline}.", opening.text, *(each.text for each in main_findings(self))]

    def to_html(self, path: PathLike, *, title: str | None = None, simulated: bool = False) -> None:
        """Write the page: one file that needs no network and names no user.

        A log straight from `recco.datasets.simulate` is labelled as simulated in any case.
        """
        simulated = simulated or self.ratings.intake.source.get("format") == "simulated"
        page = render_page(self, title, simulated)
        with text_output(path) as stream:
            stream.write(page)

    def plot(self, view: str = "lift", ax: Axes | None = None) -> Figure:
        """The heat map as a matplotlib figure. `view` is lift, mean or share_rated."""
        return draw_heat_map(self, view, ax)


def segment(
    ratings: Ratings | Any,
    *,
    titles: pd.DataFrame | PathLike | None = None,
    n_user_clusters: int | None = None,
    n_item_clusters: int | None = None,
    method: str = "bregman",
    min_ratings: int = 10,
    random_state: Seed = 0,
) -> Segmentation:
    """Find which user clusters like which item clusters, and how sure that is.

    `ratings` is a `Ratings` or a frame. `titles` is a file, or a frame as `read_titles` gives.
    Cluster counts are chosen from the ratings unless given. `method` is bregman or deepcc. Users
    and items with fewer than `min_ratings` ratings get no cluster.
    """
    analysis = analyse(
        ratings, titles, n_user_clusters, n_item_clusters, method, min_ratings, random_state
    )
    return Segmentation(**vars(analysis))
