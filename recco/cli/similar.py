"""`recco similar`: the items most like one item."""

from typing import Annotated

from typer import Argument

from recco.cli.listing import Length, write_lists
from recco.cli.options import ModelFile, Output, Threads, Titles
from recco.cli.reading import Reading, reads_ratings
from recco.cli.serving import OwnRatings, load_with_history, model_files, titler


@reads_ratings
def similar(
    model_file: ModelFile,
    item: Annotated[str, Argument(metavar="ITEM", help="An item's id.")],
    n: Length = 10,
    items: Titles = None,
    ratings: OwnRatings = None,
    output: Output = None,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """List the items most like one item."""
    from recco.compute.threads import use_threads
    from recco.io.output import check_output

    check_output(output, [*model_files(model_file), items, *(ratings or ())])
    with use_threads(threads):
        model = load_with_history(model_file, ratings, reading)
        title = None if items is None else titler(items, model.item_ids_, reading)
        write_lists([model.similar_items(item, n)], title, output)
