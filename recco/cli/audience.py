"""`recco audience`: the users who should hear of an item."""

from pathlib import Path
from typing import Annotated

from typer import Option

from recco.cli.listing import Length, MaxPer, RankBy, Where, conditions, limits, write_lists
from recco.cli.options import ModelFile, Output, Threads, Titles
from recco.cli.reading import Reading, UserTable, reads_ratings
from recco.cli.serving import OwnRatings, load_with_history, model_files, titler


@reads_ratings
def audience(
    model_file: ModelFile,
    chosen: Annotated[
        list[str], Option("--item", metavar="ID", help="An item to find users for. Repeatable.")
    ],
    n: Length = 50,
    rank_by: RankBy = "merit",
    allow: Annotated[
        Path | None, Option("--allow", metavar="FILE", help="List only the users in this file.")
    ] = None,
    exclude: Annotated[
        Path | None, Option("--exclude", metavar="FILE", help="Never list the users in this file.")
    ] = None,
    where: Where = None,
    max_per: MaxPer = None,
    users: UserTable = None,
    items: Titles = None,
    ratings: OwnRatings = None,
    output: Output = None,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """List the users most likely to take an item and like it."""
    from recco.compute.threads import use_threads
    from recco.io.lists import read_id_filter
    from recco.io.output import check_output
    from recco.serving.audience import audiences
    from recco.serving.filters import with_table

    filters = {"where": conditions(where), "max_per": limits(max_per)}
    check_output(output, [*model_files(model_file), allow, exclude, users, items, *(ratings or ())])
    with use_threads(threads):
        model = load_with_history(model_file, ratings, reading)
        served = model.served_
        if users is not None:
            served = with_table(served, "users", reading.table(users, "user"))
        allowed, excluded = (
            path and read_id_filter(path, "user", reading.encoding) for path in (allow, exclude)
        )
        title = None if items is None else titler(items, model.item_ids_, reading)
        frames = audiences(
            served, chosen, n, rank_by=rank_by, allow=allowed, exclude=excluded, **filters
        )
        write_lists(frames, title, output)
