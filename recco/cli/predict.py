"""`recco predict`: predict ratings with a saved model."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from recco.cli.listing import FileOrParts, check_destination
from recco.cli.options import Dask, ModelFile, Threads
from recco.cli.reading import Reading, reads_pairs
from recco.cli.serving import OwnRatings, load_with_history, model_files


@reads_pairs
def predict(
    model: ModelFile,
    pairs: Annotated[
        Path,
        Argument(metavar="PAIRS", help="A file of users, items and perhaps times."),
    ],
    ratings: OwnRatings = None,
    output: FileOrParts = None,
    dask: Dask = None,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Predict the rating of each (user, item) pair, at its time if it has one."""
    from recco.compute.threads import use_threads
    from recco.io.output import write_table

    check_destination(output, [*model_files(model), pairs, *(ratings or ())], bool(dask))
    with use_threads(threads):
        predictor = load_with_history(model, ratings, Reading())  # the options describe the pairs
        if not dask:
            write_table(predictor.predict_frame(reading.pairs(pairs)), output)
        else:
            from recco.interop import dask as on_dask

            with on_dask.connect(dask):
                on_dask.write_predictions(predictor, pairs, output, **reading.pair_options)
