"""`recco recommend`: top-N lists from a saved model."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from recco.cli.listing import (
    FileOrParts,
    Length,
    MaxPer,
    RankBy,
    Where,
    check_destination,
    conditions,
    limits,
    titled,
    write_lists,
)
from recco.cli.options import Dask, ModelFile, Threads
from recco.cli.reading import Reading, reads_ratings
from recco.cli.serving import OwnRatings, load_with_history, model_files, titler
from recco.errors import ReccoError


@reads_ratings
def recommend(
    model_file: ModelFile,
    users: Annotated[
        list[str] | None, Option("--user", metavar="ID", help="A user to list for. Repeatable.")
    ] = None,
    everybody: Annotated[bool, Option("--all", help="List for every user.")] = False,
    history: Annotated[
        Path | None,
        Option("--history", metavar="RATINGS", help="List for the newcomers who gave these."),
    ] = None,
    n: Length = 10,
    rank_by: RankBy = "merit",
    allow: Annotated[
        Path | None,
        Option("--allow", metavar="FILE", help="List only these items, or (user, item) pairs."),
    ] = None,
    exclude: Annotated[
        Path | None,
        Option("--exclude", metavar="FILE", help="Never list these items, or (user, item) pairs."),
    ] = None,
    where: Where = None,
    max_per: MaxPer = None,
    items: Annotated[
        Path | None,
        Option("--items", metavar="FILE", help="Titles, and columns for --where and --max-per."),
    ] = None,
    ratings: OwnRatings = None,
    output: FileOrParts = None,
    dask: Dask = None,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """List the best unseen items for some users or for all."""
    from recco.compute.threads import use_threads
    from recco.io.lists import read_id_filter
    from recco.serving.filters import with_table
    from recco.serving.recommending import Recommender
    from recco.serving.updating import with_newcomers

    if (users and everybody) or not (users or everybody or history):
        raise ReccoError("Say whom to list for: --user ID, --all or --history RATINGS.")
    if dask and (history or not everybody):
        raise ReccoError("--dask goes with --all, and not with --user or --history.")
    options: dict[str, Any] = {"where": conditions(where), "max_per": limits(max_per)}
    inputs = [*model_files(model_file), history, allow, exclude, items, *(ratings or ())]
    check_destination(output, inputs, bool(dask))
    with use_threads(threads):
        model = load_with_history(model_file, None if dask else ratings, reading)
        if history is not None:
            added = reading.ratings(history, lone_user=users[0] if users else "you")
            model = model.with_state(with_newcomers(model.served_, added).state)
            users = users or (None if everybody else list(added.user_ids))
        title: Any = None
        if items is not None and (where or max_per):
            served = with_table(model.served_, "items", reading.table(items, "item"))
            model = model.with_state(served.state)
            if (table := model.state_.items.attributes) is not None and table.title_column:
                title = table.titles
        elif items is not None:
            title = titler(items, model.item_ids_, reading)
        allowed, excluded = (
            path and read_id_filter(path, "item", reading.encoding) for path in (allow, exclude)
        )
        options |= {"allow": allowed, "exclude": excluded, "rank_by": rank_by}
        if not dask:
            write_lists(Recommender(model.served_, n, **options).frames(users), title, output)
            return
        from recco.interop import dask as on_dask

        with on_dask.connect(dask):
            log = on_dask.ShardedLog.read(ratings, **reading.log_options) if ratings else None
            on_dask.write_lists(model, output, log, n, transform=partial(titled, title), **options)
