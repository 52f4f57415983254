"""Rating logs, and the pairs to predict."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Unpack

import pandas as pd

from recco.attributes.files import raw_table
from recco.attributes.table import Attributes
from recco.errors import ReccoError
from recco.formats.headers import is_header_of_records
from recco.formats.layout import Expectation
from recco.formats.paths import PathLike
from recco.formats.reader import open_tables
from recco.formats.table import Dialect, Table
from recco.io import eachmovie
from recco.io.wide import WIDE, add_wide
from recco.ratings import Ratings
from recco.ratings.evidence import Guesses
from recco.ratings.intake import Collector, Rules
from recco.ratings.queries import query_frame
from recco.ratings.roles import ROLES, Choice, Choices, Roles, find_log, find_query
from recco.tables.cells import Batch
from recco.tables.columns import Columns
from recco.tables.header_words import role_of

LOG = Expectation(3, is_header_of_records, member=r"(?i)ratings?\.\w+|u\.data|vote\.txt")
PAIRS = Expectation(2, is_header_of_records)


def read_ratings(
    path: PathLike | Iterable[PathLike],
    *,
    users: Any = None,
    items: Any = None,
    user_column: Choice = None,
    item_column: Choice = None,
    rating_column: Choice = None,
    weight_column: Choice = None,
    time_column: Choice = None,
    wide: bool = False,
    lone_user: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    **rules: Unpack[Rules],
) -> Ratings:
    """Read a log of ratings. The format, the columns and the scale are worked out unless given.

    Parameters
    ----------
    path : path, or list of paths
        A file, a pattern, a folder of parts, an address such as `s3://bucket/log`, or `-` for
        standard input.
    users, items : path or frame, optional
        A table of ids and their attributes.
    user_column, item_column, rating_column, weight_column, time_column : str or int, optional
        A column's name, or its number from 1. "none" switches off the weight or the time.
    wide : bool, default=False
        Whether the table has a row a user and a column an item.
    lone_user : str, optional
        The user of a file that has only items and ratings.
    separator, encoding : str, optional
        How a text file is written, such as ";" and "cp1250". The encoding also holds for `users`
        and `items`, unless they are in Unicode.
    header : bool, optional
        Whether the table has a header.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1.
    scale : tuple, str or Scale, optional
        (low, high) or (low, high, step). A rating off it is refused. By default the data shows it.
    missing : float or list of float, optional
        Codes for "not rated", such as 99.
    duplicates : {"latest", "mean", "sum", "refuse"}, default="latest"
        What a pair that is rated twice gets.
    dates : {"day-first", "month-first"}, optional
        For dates such as 01/02/2024, where no other date settles it.

    Returns
    -------
    Ratings
        Its `intake` says how it was read. Rows that were dropped also raise one `ReccoWarning`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "ratings.csv")
    ...     _ = path.write_text("customer;film;stars\\nann;Heat;4,5\\nbo;Heat;2\\n")
    ...     read_ratings(path)
    Ratings(2 ratings, 2 users, 1 item, 2 to 4.5, 2 levels)
    """
    choices = (user_column, item_column, rating_column, weight_column, time_column)
    chosen = dict(zip(ROLES, choices, strict=True))
    dialect, collector = Dialect(separator, header, encoding, sheet), Collector(**rules)
    files: list[dict[str, Any]] = []
    expected = WIDE if wide else replace(LOG, min_width=2) if lone_user else LOG
    for table in open_tables(path, expected, dialect):
        if wide:
            add_wide(table, collector, chosen, sum(facts["n_rows"] for facts in files))
        else:
            for batch, roles in log_batches(table, chosen, lone_user):
                collector.add(batch, roles)
        files.append(table.facts)
    refuse_headless_parts(files)
    name = files[0]["file"] if len(files) == 1 else f"The log in {len(files):,} files"
    ratings = Ratings(**collector.finish(name, {"files": files}))
    ratings.intake.warn()
    tables = {
        noun: raw_table(source, noun, rules.get("dates"), legacy_encoding=encoding)
        for noun, source in (("user", users), ("item", items))
        if source is not None and not isinstance(source, Attributes)
    }
    return ratings.with_attributes(tables.get("user", users), tables.get("item", items))


def read_pairs(
    path: PathLike | Iterable[PathLike],
    *,
    user_column: Choice = None,
    item_column: Choice = None,
    time_column: Choice = None,
    dates: str | None = None,
    **dialect: Any,
) -> pd.DataFrame:
    """Read the columns user and item, and time if there is one, with a row for each of the input's.

    Other columns are ignored. `attrs["files"]` says how the files were read. The options are those
    of `read_ratings`.
    """
    chosen, files = {"user": user_column, "item": item_column, "time": time_column}, []

    def batches() -> Iterator[tuple[Batch, Roles]]:
        for table in open_tables(path, PAIRS, Dialect(**dialect)):
            files.append(table.facts)
            yield from pair_batches(table, chosen, dialect.get("header"))

    if (pairs := query_frame(batches(), dates)).empty:
        raise ReccoError(f"{files[0]['file']} holds no pairs.")
    refuse_headless_parts(files)
    pairs.attrs["files"] = files
    return pairs


def log_batches(
    table: Table, chosen: Choices, lone_user: str | None = None
) -> Iterator[tuple[Batch, Roles]]:
    """The columns of a log that have a role. Dask's workers read their parts with this too."""
    if not any(chosen.values()) and eachmovie.holds_votes(table.columns):
        table.facts["is_eachmovie"], roles = True, eachmovie.roles(table)
        return ((eachmovie.in_stars(batch), roles) for batch, _ in _batches(table, roles))
    if is_lone := lone_user is not None and not chosen["user"] and _lacks_users(table.columns):
        table.add_constants({"user": str(lone_user)})
        table.facts["is_lone"] = True
    with table.naming_errors():
        roles = find_log(table.columns, chosen, table.origin)
    # One person may well give the same rating throughout.
    return _batches(table, replace(roles, guesses=Guesses()) if is_lone else roles)


def pair_batches(
    table: Table, chosen: Choices, header: bool | None
) -> Iterator[tuple[Batch, Roles]]:
    with table.naming_errors():
        roles = find_query(table.columns, chosen, table.origin)
    if header is None and not table.facts["header"] and table.columns.sample:
        first = table.columns.sample[0]
        table.facts["first_pair"] = [first[roles.places[role]].strip() for role in ROLES[:2]]
    return _batches(table, roles)


def _batches(table: Table, roles: Roles) -> Iterator[tuple[Batch, Roles]]:
    # Not shown: a lone user, who is no column, and a date that is only checked against the time.
    hidden = ("created", "user" if table.facts.get("is_lone") else None)
    names = {role: table.columns.name(n) for role, n in roles.places.items() if role not in hidden}
    places = [roles.places.get(role) for role in ROLES[:3]]
    table.facts.update(columns=names, places=places, n_rows=0)
    for batch in table.batches(list(roles.places.values())):
        table.facts["n_rows"] += len(batch)
        yield batch, roles


def refuse_headless_parts(files: list[dict[str, Any]]) -> None:
    """A file that was cut into parts keeps its header in the first, and its order in them all."""
    for part in files[1:]:
        if not part["header"] and part.get("places") != files[0].get("places"):
            raise ReccoError(
                f"{part['file']} has no header, and {files[0]['file']} has its columns in another "
                "order than user, item, rating. Give each part its header."
            )


def _lacks_users(columns: Columns) -> bool:
    roles = set(map(role_of, columns.names or ()))
    return "user" not in roles and (columns.width == 2 or "item" in roles)
