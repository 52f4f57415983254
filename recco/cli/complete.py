"""`recco complete`: fill the blanks of a wide table."""

from pathlib import Path
from typing import Annotated

from typer import Option

from recco.cli.cluster import MatrixFile
from recco.cli.console import note
from recco.cli.options import Seed, Threads
from recco.cli.reading import Reading, reads_matrix
from recco.errors import ReccoError

FilledFile = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write CSV here, or .npy or Parquet by extension.  [default: standard output]",
    ),
]


@reads_matrix
def complete(
    path: MatrixFile,
    output: FilledFile = None,
    seed: Seed = 0,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Fill the blanks of a table, and keep the rest."""
    import numpy as np

    from recco.cluster.base import to_dense
    from recco.cluster.imputer import CoclusterImputer
    from recco.compute.threads import use_threads
    from recco.io.completed import write_completed
    from recco.io.output import check_output

    check_output(output, [path])
    matrix = reading.matrix(path)
    table = to_dense(matrix.values, str(path))
    blank = np.isnan(table)
    if len(empty := np.flatnonzero(blank.all(axis=0))):
        name = repr(matrix.column_names[empty[0]]) if matrix.column_names else empty[0] + 1
        raise ReccoError(f"Column {name} of {path} has no value to learn from. Remove it.")
    with use_threads(threads):
        if blank.any():
            table = CoclusterImputer(random_state=seed).fit_transform(table)
    write_completed(matrix, table, output)
    if blank.any():
        note(f"Filled {blank.sum():,} of {blank.size:,} cells.")
    else:
        note("No cell is blank. If a value such as 0 or 99 marks the gaps, name it with --missing.")
