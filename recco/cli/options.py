"""Options that several commands share. A command gives the default: `seed: Seed = 0`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Seed = Annotated[
    int, Option("--seed", min=0, max=2**31 - 1, metavar="N", help="Seed of every random choice.")
]
Threads = Annotated[
    int | None,
    Option("--threads", metavar="N", help="Threads to use.  [default: every usable core]"),
]
Output = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write CSV here, or Parquet by extension.  [default: standard output]",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON, not a table.")]
Titles = Annotated[
    Path | None, Option("--items", metavar="TITLES", help="A file of item ids and their titles.")
]
Dask = Annotated[
    str | None,
    Option("--dask", metavar="local|ADDRESS", help="Work on Dask: new processes, or a scheduler."),
]
ModelFile = Annotated[Path, Argument(metavar="FILE.recco", help="A model from `recco fit`.")]
ModelOutput = Annotated[
    Path,
    Option(
        "--output",
        "-o",
        metavar="FILE.recco",
        help="Write the model here and in FILE.recco.private.",
    ),
]
