"""Arrow columns in which each cell is a list."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recco.compute.arrays import Ints
from recco.compute.ragged import starts_of


def is_list(column: pa.Array) -> bool:
    return isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def list_lengths(lists: pa.Array) -> Ints:
    """The number of entries in each cell; 0 for a null."""
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def lists_of(values: pa.Array, counts: Ints) -> pa.Array:
    """Consecutive runs of `values`, a list a row. An empty run is null."""
    offsets = pa.array(starts_of(counts), pa.int64())
    return pa.LargeListArray.from_arrays(offsets, values, mask=pa.array(counts == 0))
