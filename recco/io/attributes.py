"""Reading a table of attributes, with options."""

from collections.abc import Mapping
from typing import Any

from recco.attributes.conversion import Kind
from recco.attributes.files import raw_table
from recco.attributes.joining import as_attributes
from recco.attributes.table import Attributes
from recco.errors import check_choice
from recco.tables.dates import DATE_ORDERS


def read_attributes(
    source: Any,
    side: str,
    *,
    id_column: str | int | None = None,
    kinds: Mapping[str, Kind] | None = None,
    dates: str | None = None,
    **dialect: Any,
) -> Attributes:
    """Read a table of attributes, where `Ratings.with_attributes` would guess wrong.

    Parameters
    ----------
    source : path or frame
        A column of ids, and any other columns.
    side : {"user", "item"}
        Whose attributes they are.
    id_column : str or int, optional
        The column of ids, by name or by number from 1.
    kinds : dict, optional
        For any column, "category", "tags", "number", "date", "text" or "vector".
    dates : {"day-first", "month-first"}, optional
        For a column in which every date could be either, as 01/02/2024 could.
    **dialect
        `separator`, `header`, `encoding` and `sheet`, as for `read_ratings`.

    Returns
    -------
    Attributes
        To pass as `users=` or `items=`. Its `describe()` shows how each column was read.

    Examples
    --------
    >>> read_attributes({"user": [1, 2], "job": [7, 12]}, "user", kinds={"job": "category"})
    Attributes(2 users; job: category)
    """
    check_choice("side", side, ("user", "item"))
    check_choice("dates", dates, (None, *DATE_ORDERS))
    table = raw_table(source, side, dates, **dialect)
    attributes = as_attributes(table, side, id_column=id_column, kinds=kinds)
    for name in kinds or ():
        check_choice("A column in kinds", name, attributes.kinds)
    return attributes
