"""`recco report`: one page on which user clusters like which item clusters."""

from pathlib import Path
from typing import Annotated

from typer import Option

from recco.cli.console import note
from recco.cli.options import Seed, Threads, Titles
from recco.cli.reading import RatingsArgument, Reading, reads_ratings
from recco.errors import ReccoError


@reads_ratings
def report(
    ratings: RatingsArgument,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.html", help="Write the page here.")
    ],
    items: Titles = None,
    user_clusters: Annotated[
        int | None, Option(metavar="K", help="User clusters.  [default: chosen from the ratings]")
    ] = None,
    item_clusters: Annotated[
        int | None, Option(metavar="L", help="Item clusters.  [default: chosen from the ratings]")
    ] = None,
    method: Annotated[
        str, Option("--method", "-m", metavar="METHOD", help="bregman or deepcc.")
    ] = "bregman",
    min_ratings: Annotated[
        int, Option(metavar="N", min=1, help="Ratings that a user or an item needs to be placed.")
    ] = 10,
    tables: Annotated[
        Path | None, Option(metavar="DIR", help="Also write the figures here, as CSV.")
    ] = None,
    title: Annotated[
        str | None, Option(metavar="TEXT", help="Name the page.  [default: the log's file name]")
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Show which user clusters like which item clusters."""
    from recco.compute.threads import use_threads
    from recco.io.output import check_output
    from recco.report.segments import segment
    from recco.segmentation.analysis import prepare_tables

    inputs = [*ratings, items]
    if Path(output.name.lower().removesuffix(".gz")).suffix not in ("", ".html", ".htm"):
        raise ReccoError(
            f"The report is a web page, so end its name in .html, not {output.suffix}. "
            "For a PDF, print it from a browser; for CSV, add --tables DIR."
        )
    if tables is not None:
        prepare_tables(tables, inputs)
    check_output(output, inputs)
    with use_threads(threads):
        result = segment(
            reading.ratings(ratings),
            titles=items,
            n_user_clusters=user_clusters,
            n_item_clusters=item_clusters,
            method=method,
            min_ratings=min_ratings,
            random_state=seed,
        )
    result.to_html(output, title=ratings[0].name if title is None else title)
    if tables is not None:
        result.to_csv(tables)
    note(" ".join(result.findings[:2]))
    note(f"Wrote {output}" + ("." if tables is None else f", and the tables in {tables}."))
