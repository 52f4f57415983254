"""Parquet and Feather, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from recco import limits
from recco.errors import ReccoError
from recco.formats.sources import Source, any_error_is_damage
from recco.formats.table import Table
from recco.tables.cells import BATCH_ROWS, Batch, plain
from recco.tables.columns import SAMPLE_ROWS, Columns

CELLS_PER_BATCH = 4 * BATCH_ROWS

Read = Callable[[list[str], int], Iterable[pa.RecordBatch]]
"""Gives the named columns, about so many rows at a time."""


def parquet_table(source: Source, groups: range | None = None) -> Table:
    """`groups` are the row groups to read, if not all."""
    with any_error_is_damage(source.name):
        file = parquet.ParquetFile(source.stream, buffer_size=1 << 20, pre_buffer=False)
        limits.check_size(
            source.name, file.metadata.num_rows, limits.MAX_ROWS, "rows", "Use a part of it."
        )
        sizes = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
        sample = next(file.iter_batches(SAMPLE_ROWS, use_threads=False), None)
        sample = file.schema_arrow.empty_table() if sample is None else sample
    chosen = groups or range(len(sizes))

    def read(names: list[str], size: int) -> Iterator[pa.RecordBatch]:
        n_left = sum(sizes[chosen.start : chosen.stop])
        for piece in file.iter_batches(size, chosen, names, use_threads=False):
            n_left -= len(piece)
            yield piece
        if n_left:
            raise EOFError(f"{n_left:,} rows could not be read")

    return _table(source.name, "Parquet", sample, read, sum(sizes[: chosen.start]))


def feather_table(source: Source) -> Table:
    with any_error_is_damage(source.name):
        file = pa.ipc.open_file(source.stream, options=pa.ipc.IpcReadOptions(use_threads=False))
        n_batches = file.num_record_batches
        sample = file.get_batch(0)[:SAMPLE_ROWS] if n_batches else file.schema.empty_table()
    return _table(source.name, "Feather", sample, lambda *_: map(file.get_batch, range(n_batches)))


def _table(name: str, form: str, sample: pa.RecordBatch, read: Read, n_before: int = 0) -> Table:
    with any_error_is_damage(name):
        names = sample.schema.names
        if len(set(names)) < len(names):
            raise ReccoError(f"{name} has two columns of one name. Rename one.")
        sample.validate(full=True)
        columns = Columns.of(names, sample.columns)

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        chosen, n_read = [names[place] for place in wanted], n_before
        size = min(BATCH_ROWS, max(SAMPLE_ROWS, CELLS_PER_BATCH // max(1, len(chosen))))
        with any_error_is_damage(name):
            for piece in read(chosen, size):
                piece.validate(full=True)
                lines = n_read + 1 + np.arange(len(piece))
                n_read += len(piece)
                yield Batch([plain(piece.column(name)) for name in chosen], lines)

    return Table(name, columns, batches, {"format": form}, unit="row")
