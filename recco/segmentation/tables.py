"""The folder of CSV files that a segmentation writes."""

import re
from collections.abc import Sequence
from pathlib import Path

from recco.errors import ReccoError
from recco.formats.paths import PathLike
from recco.io.output import check_output

TABLES = {
    "users": r"user,cluster(,confidence(,taste_\d)*)?\n",
    "items": r"item,cluster(,taste_\d)*\n",
    "blocks": "user_cluster,item_cluster,",
    "block_details": "user_cluster,item_cluster,",
    "user_clusters": "cluster,name,size,",
    "item_clusters": "cluster,name,size,",
    "user_correlations": "cluster",
    "item_correlations": "cluster",
    "errors": "model,rmse,mae,",
    "stability": "side,ari,",
    "traits": "side,cluster,attribute,",
    "taste_blocks": "taste,user_cluster,",
    "sizes_over_time": "period,cluster,",
    "changes": "side,cluster,name,",
}
"""A pattern for the start of each file, which tells an earlier run's from one's own users.csv."""


def prepare_tables(folder: PathLike, inputs: Sequence[PathLike | None] = ()) -> dict[str, Path]:
    """Make the folder, and check that each table can be written without loss of other data."""
    folder = Path(folder).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ReccoError(
            f"Cannot make the folder {folder} for the tables: {error.strerror}. Name another."
        ) from error
    paths = {name: folder / f"{name}.csv" for name in TABLES}
    for name, path in paths.items():
        check_output(path, inputs)
        if path.is_file() and not _starts_with(path, TABLES[name]):
            raise ReccoError(
                f"{path} is not a table from an earlier report, and would be replaced. "
                "Name another folder for the tables."
            )
    return paths


def _starts_with(path: Path, pattern: str) -> bool:
    with path.open(encoding="utf-8", errors="replace") as stream:
        return re.match(pattern, stream.readline(200)) is not None
