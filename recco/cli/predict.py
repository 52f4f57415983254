"""`recco predict`: predict ratings with a saved model."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from recco.cli.options import Dask, ModelFile, Output, Threads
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
    output: Output = None,
    dask: Dask = None,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Predict the rating of each (user, item) pair, at its time if it has one."""
    from recco.compute.threads import use_threads
    from recco.io.output import check_output, write_table

    check_output(output, [*model_files(model), pairs, *(ratings or ())])
    with use_threads(threads):
        predictor = load_with_history(model, ratings, Reading())  # the options describe the pairs
        if not dask:
            write_table(predictor.predict_frame(reading.pairs(pairs)), output)
        else:
            from recco.interop import dask as on_dask

            with on_dask.connect(dask):
                write_table(on_dask.predict(predictor, pairs, **reading.pair_options), output)
