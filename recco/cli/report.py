"""`recco report`: one page on which user clusters like which item clusters."""

from pathlib import Path
from typing import Annotated

from typer import Option

from recco.cli.console import note
from recco.cli.options import Seed, Threads
from recco.cli.reading import ItemTable, RatingsArgument, Reading, UserTable, reads_ratings
from recco.errors import ReccoError


@reads_ratings
def report(
    ratings: RatingsArgument,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.html", help="Write the page here.")
    ],
    users: UserTable = None,
    items: ItemTable = None,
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
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Ratings that a user or an item needs to be placed.  "
            "[default: 10, or fewer for a user whose cluster is evident]",
        ),
    ] = None,
    previous: Annotated[
        Path | None,
        Option(metavar="FILE", help="Keep the numbers and names of these saved clusters."),
    ] = None,
    save: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save the clusters, for --previous and `recco assign`."),
    ] = None,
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
    from recco.segmentation.saved import load_segments
    from recco.segmentation.tables import prepare_tables

    inputs = [*ratings, users, items]
    if Path(output.name.lower().removesuffix(".gz")).suffix not in ("", ".html", ".htm"):
        raise ReccoError(
            f"The report is a web page, so end its name in .html, not {output.suffix}. "
            "For a PDF, print it from a browser; for CSV, add --tables DIR."
        )
    if tables is not None:
        prepare_tables(tables, [*inputs, previous])
    # --save may name the file of --previous: that is how clusters are kept from month to month.
    check_output(save, inputs)
    check_output(output, [*inputs, previous])
    if save is not None and save.resolve() == output.resolve():
        raise ReccoError("--save and --output name the same file. Give each its own.")
    saved = None if previous is None else load_segments(previous)
    with use_threads(threads):
        result = segment(
            reading.ratings(ratings, users=users, items=items),
            n_user_clusters=user_clusters,
            n_item_clusters=item_clusters,
            method=method,
            min_ratings=min_ratings,
            previous=saved,
            random_state=seed,
        )
    result.to_html(output, title=ratings[0].name if title is None else title)
    if tables is not None:
        result.to_csv(tables)
    note(result.summary)
    note(f"Wrote {output}" + ("." if tables is None else f", and the tables in {tables}."))
    if save is not None:
        result.save(save)
        note(f"Saved the clusters in {save}.")
