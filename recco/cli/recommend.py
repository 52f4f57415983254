"""`recco recommend`: top-N lists from a saved model."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from recco.cli.options import Dask, ModelFile, Output, Threads, Titles
from recco.cli.reading import Reading, reads_ratings
from recco.cli.serving import OwnRatings, load_with_history, titler
from recco.errors import ReccoError

if TYPE_CHECKING:
    from pandas import DataFrame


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
    n: Annotated[int, Option("-n", min=1, metavar="N", help="Items in each list.")] = 10,
    rank_by: Annotated[
        str,
        Option(
            "--rank-by",
            metavar="merit|rating",
            help="The chance of taking an item times that of liking it, or the prediction alone.",
        ),
    ] = "merit",
    allow: Annotated[
        Path | None, Option("--allow", metavar="FILE", help="List only the items in this file.")
    ] = None,
    exclude: Annotated[
        Path | None, Option("--exclude", metavar="FILE", help="Never list the items in this file.")
    ] = None,
    items: Titles = None,
    ratings: OwnRatings = None,
    output: Output = None,
    dask: Dask = None,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """List the best unseen items for some users or for all."""
    from recco.compute.threads import use_threads
    from recco.io.lists import read_ids
    from recco.io.output import check_output, write_table
    from recco.serving.recommending import Recommender
    from recco.serving.updating import with_newcomers

    if (users and everybody) or not (users or everybody or history):
        raise ReccoError("Say whom to list for: --user ID, --all or --history RATINGS.")
    if dask and (history or not everybody):
        raise ReccoError("--dask goes with --all, and not with --user or --history.")
    check_output(output, [model_file, history, allow, exclude, items, *(ratings or ())])
    with use_threads(threads):
        model = load_with_history(model_file, None if dask else ratings, reading)
        if history is not None:
            added = reading.ratings(history, lone_user=users[0] if users else "you")
            model = model.with_state(with_newcomers(model.served_, added).state)
            users = users or (None if everybody else list(added.user_ids))
        allowed, excluded = (read_ids(path) if path else None for path in (allow, exclude))
        choices: dict[str, Any] = {"allow": allowed, "exclude": excluded, "rank_by": rank_by}
        title = None if items is None else titler(items, model.item_ids_)

        def write(frames: "Iterable[DataFrame]") -> None:
            titled = (f if title is None else f.assign(title=title(f["item"])) for f in frames)
            write_table(titled, output)

        if not dask:
            write(Recommender(model.served_, n, **choices).frames(users))
            return
        from recco.interop.dask import ShardedLog, connect, recommend_all

        with connect(dask):
            log = ShardedLog.read(ratings, **reading.log_options) if ratings else None
            write(recommend_all(model, log, n, **choices))
