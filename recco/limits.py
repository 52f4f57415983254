"""How large an input may be. Each limit is far above real data, and is checked before the cost."""

import math
from collections.abc import Sequence

from recco.errors import ReccoError

MAX_LINE = 1 << 24
"""Characters in a line of text."""
MAX_COLUMNS = 1_000_000
MAX_ROWS = 2_000_000_000
MAX_SIDE = 100_000_000
"""Rows, or columns, of a matrix."""
MAX_DENSE_CELLS = 500_000_000
MAX_SHEET_CELLS = 50_000_000
MAX_CLUSTERS = 1000
"""On one side of a co-clustering."""

FREE_EXPANSION = 1 << 28
"""Bytes that any archive may expand to; a large one may reach `MAX_EXPANSION` times its size."""
MAX_EXPANSION = 100


def check_size(what: str, size: int, limit: int, unit: str, cure: str) -> None:
    if size > limit:
        raise ReccoError(f"{what} has {size:,} {unit}, and the limit is {limit:,}. {cure}")


def check_dense(shape: Sequence[int], what: str) -> None:
    """Refuse a dense array of this shape, before it is made, if it is too large."""
    sides = " x ".join(f"{side:,}" for side in shape)
    cure = "Use a part of it, or a sparse form such as a rating log."
    check_size(f"{what} ({sides})", math.prod(map(int, shape)), MAX_DENSE_CELLS, "cells", cure)


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > (limit := max(FREE_EXPANSION, MAX_EXPANSION * packed)):
        raise ReccoError(
            f"{name} expands from {packed:,} to at least {unpacked:,} bytes, and the limit for an "
            f"archive of that size is {limit:,}. If it is sound, unpack it first."
        )
