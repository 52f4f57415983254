"""`recco.segment` and its result: the statistics, with the ways to show them."""

import os
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recco.compute.arrays import Seed
from recco.errors import ReccoError
from recco.formats.paths import PathLike
from recco.io.output import text_output
from recco.ratings import Ratings
from recco.report import findings
from recco.report.figure import draw_heat_map
from recco.report.page import render_notebook_map, render_page
from recco.segmentation.analysis import Analysis
from recco.segmentation.fit import analyse
from recco.segmentation.saved import SavedSegments, load_segments


class Segmentation(Analysis):
    """Which user clusters like which item clusters, and how sure that is.

    Get one from `recco.segment`. In a notebook it shows its map.

    Attributes
    ----------
    reliable : bool
        Whether held-out ratings bear the clusters out.
    findings : list of str
        The sentences at the top of the page.
    users, items : pandas.DataFrame
        Each one's cluster, numbered as on the page. `users` is the only private table.
    blocks, block_details, taste_blocks : pandas.DataFrame
        The figures of the main map, and of the maps of further tastes.
    user_clusters, item_clusters, traits, sizes_over_time, changes : pandas.DataFrame
        The clusters' names, sizes and attributes, and how they have moved.
    user_correlations, item_correlations, errors, stability : pandas.DataFrame
        How alike the clusters are, and how far to trust them.
    """

    def __repr__(self) -> str:
        return f"Segmentation({findings.verdict(self).headline})"

    def _repr_html_(self) -> str:
        return render_notebook_map(self)

    @property
    def findings(self) -> list[str]:
        opening = findings.verdict(self)
        main = (each.text for each in findings.main_findings(self))
        return [f"{opening.headline}.", opening.text, *main, *findings.changes(self)]

    @property
    def summary(self) -> str:
        """What `recco report` prints: the verdict, how firm it is, and who is left out."""
        return "\n".join(findings.summary(self))

    def to_html(self, path: PathLike, *, title: str | None = None, simulated: bool = False) -> None:
        """Write the page: one file that needs no network and tells nothing of any one user.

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
    min_ratings: int | None = None,
    previous: Segmentation | SavedSegments | PathLike | None = None,
    random_state: Seed = 0,
) -> Segmentation:
    """Find which user clusters like which item clusters, and how sure that is.

    Parameters
    ----------
    ratings : Ratings or frame
        Its attributes describe and name the clusters, and play no part in forming them.
    titles : path or frame, optional
        Titles and tags, as `recco.read_titles` gives them, if the item attributes have none.
    n_user_clusters, n_item_clusters : int, optional
        From 1 to 30. By default each is chosen from the ratings, from 2 to 8.
    method : {"bregman", "deepcc"}, default="bregman"
        Bregman co-clustering of the users' estimated tastes, or the largest memberships of a
        `DeepCCPredictor`, which needs the `deep` extra.
    min_ratings : int, optional
        Users and items with fewer ratings get no cluster. By default those with 10 form the
        clusters, and a user with fewer joins one if the ratings point to it.
    previous : Segmentation, SavedSegments or path, optional
        Clusters that are still there keep their numbers and names.
    random_state : int or None, default=0
        Seeds the fit, but not the choice of held-out ratings.

    Returns
    -------
    Segmentation
        `reliable` and `findings` give the verdict. The frames `users` and `items` give each one's
        cluster, and `blocks` who likes what. `to_html`, `to_csv` and `plot` show the result,
        `assign` places other users, and `save` keeps the clusters.

    Examples
    --------
    >>> import recco
    >>> log = recco.datasets.simulate(4_000, n_user_groups=2, n_item_groups=2).ratings
    >>> result = recco.segment(log)
    >>> result
    Segmentation(2 kinds of user, 2 kinds of item)
    >>> list(result.assign(log))
    ['user', 'cluster', 'confidence']
    """
    counts = n_user_clusters, n_item_clusters
    analysis = analyse(ratings, titles, counts, method, min_ratings, _saved(previous), random_state)
    return Segmentation(**vars(analysis))


def _saved(previous: object) -> SavedSegments | None:
    if previous is None or isinstance(previous, SavedSegments):
        return previous
    if isinstance(previous, Segmentation):
        return previous.without_users()
    if isinstance(previous, str | os.PathLike):
        return load_segments(previous)
    raise ReccoError(
        f"previous must be a segmentation or a saved one's path, not {type(previous).__name__}."
    )
