"""Columns of attributes as plain arrays of numbers, which a model file can hold, and back."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recco.attributes.list_columns import list_lengths, lists_of
from recco.compute.arrays import Ints
from recco.compute.ragged import starts_of
from recco.errors import ReccoError
from recco.tables.cells import TEXT

Arrays = dict[str, NDArray[Any]]


def pack_column(column: pa.Array, name: str) -> Arrays:
    """Text is its UTF-8 bytes and their lengths; lists are their entries and their lengths."""
    if pa.types.is_large_list(column.type):
        return {f"{name}.lengths": list_lengths(column)} | pack_column(
            column.flatten(), f"{name}.each"
        )
    if column.type == TEXT:
        sizes = pc.binary_length(column).fill_null(0).to_numpy()
        all_cells = lists_of(column.fill_null(""), np.array([len(column)]))
        joined = pc.binary_join(all_cells, pa.scalar("", TEXT))[0].as_buffer() or b""
        return {f"{name}.lengths": sizes, f"{name}.utf8": np.frombuffer(joined, np.uint8)}
    values = column.to_numpy(zero_copy_only=False)
    return {name: values.view(np.int64) if values.dtype.kind == "M" else values}


def unpack_column(arrays: Mapping[str, NDArray[Any]], name: str, kind: pa.DataType) -> pa.Array:
    if pa.types.is_large_list(kind):
        entries = unpack_column(arrays, f"{name}.each", kind.value_type)
        column = lists_of(entries, _run_lengths(arrays, name, (len(entries),)))
    elif kind == TEXT:
        data = arrays[f"{name}.utf8"]
        sizes = _run_lengths(arrays, name, data.shape)
        offsets = starts_of(sizes)
        filled = np.packbits(sizes > 0, bitorder="little")
        column = pa.Array.from_buffers(
            TEXT, len(sizes), [pa.py_buffer(part) for part in (filled, offsets, data)]
        )
    elif pa.types.is_timestamp(kind):
        column = pa.array(arrays[name].view("datetime64[us]"), kind)
    else:
        column = pa.array(arrays[name], kind, from_pandas=True)
    column.validate(full=True)
    return column


def _run_lengths(arrays: Mapping[str, NDArray[Any]], name: str, shape: tuple[int, ...]) -> Ints:
    found = arrays[f"{name}.lengths"]
    if found.ndim != 1 or (found.sum(),) != shape:
        raise ValueError(f"the lengths of {name} do not add up")
    return found


@contextmanager
def unpacking(what: str) -> Iterator[None]:
    """A file may hold anything, so whatever goes wrong in rebuilding from it is its fault."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, pa.ArrowException) as error:
        raise ReccoError(f"{what} cannot be read ({error})") from None
