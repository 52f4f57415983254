"""The columns of a frame that have a role."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from recco.errors import warn
from recco.ratings.roles import Roles, find_pair, find_query
from recco.tables.cells import Batch, as_column, in_batches, plain
from recco.tables.frames import frame_columns


def frame_batches(data: Sequence[Any], roles: Roles) -> Iterator[tuple[Batch, Roles]]:
    """The columns of a frame that have a role."""
    columns = [as_column(data[place]) for place in roles.places.values()]
    return ((batch, roles) for batch in in_batches(columns))


def time_column(frame: Any) -> Any:
    """The times of a frame of pairs, joined if their parts have a column each; or None."""
    columns, data = frame_columns(frame)
    roles = find_query(columns, {})
    if roles.time_doubt:
        warn(f"Times are left out. {roles.time_doubt}")
    if "time" not in roles.places:
        return None
    parts = [roles.cells(batch, "time") for batch, _ in frame_batches(data, roles)]
    return pa.chunked_array(parts) if parts else None


def pair_columns(frame: Any) -> tuple[Any, Any]:
    """The users and the items of a frame or of rows. Other columns are ignored."""
    columns, data = frame_columns(frame)
    users, items = (
        plain(column).to_pandas(integer_object_nulls=True)
        if isinstance(column := data[place], pa.Array | pa.ChunkedArray)
        else column
        for place in find_pair(columns)
    )
    return users, items
