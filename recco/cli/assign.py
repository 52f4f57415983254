"""`recco assign`: place users in saved clusters."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from recco.cli.options import Output, Threads
from recco.cli.reading import RatingsArgument, Reading, reads_ratings


@reads_ratings
def assign(
    segments: Annotated[
        Path, Argument(metavar="FILE", help="Clusters from `recco report --save`.")
    ],
    ratings: RatingsArgument,
    output: Output = None,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Place each user of a log in a saved cluster, with a confidence."""
    from recco.compute.threads import use_threads
    from recco.io.output import check_output, write_table
    from recco.segmentation.saved import load_segments

    check_output(output, [segments, *ratings])
    saved = load_segments(segments)
    with use_threads(threads):
        write_table(saved.assign(reading.ratings(ratings)), output)
