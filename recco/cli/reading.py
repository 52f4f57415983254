"""The options of every command that reads a table."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recco.cli.console import note
from recco.io import account
from recco.messages import counted

if TYPE_CHECKING:
    import pandas as pd

    from recco.attributes.raw_tables import RawTable
    from recco.io.matrices import Matrix
    from recco.ratings import Ratings

Command = Callable[..., None]
Paths = Path | Sequence[Path]

RatingsArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="RATINGS",
        help="A rating log, or its parts. - is standard input.",
        show_default=False,
        readable=False,
    ),
]

UserTable = Annotated[
    Path | None,
    typer.Option("--users", metavar="FILE", help="A table of user ids and any attributes."),
]
ItemTable = Annotated[
    Path | None,
    typer.Option(
        "--items", metavar="FILE", help="A table of item ids and any attributes, such as titles."
    ),
]

_DIALECT = ("separator", "header", "encoding", "sheet")
_PAIR_OPTIONS = ("user_column", "item_column", "time_column", "dates", *_DIALECT)
_MATRIX_OPTIONS = ("missing", "row_names", *_DIALECT)
_LOG_OPTIONS = (
    *("user_column", "item_column", "rating_column", "weight_column", "time_column"),
    *("wide", "missing", "scale", "duplicates", "dates", *_DIALECT),
)


def _option(flag: str, metavar: str | None, explanation: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=explanation, show_default=False)


def _column(role: str, more: str = "") -> Any:
    return _option(f"--{role}-column", "NAME", f"The {role}'s column, by name or number{more}.")


@dataclass(frozen=True)
class Reading:
    """The keyword arguments of the readers, as options."""

    user_column: Annotated[str | None, _column("user")] = None
    item_column: Annotated[str | None, _column("item")] = None
    rating_column: Annotated[str | None, _column("rating")] = None
    weight_column: Annotated[str | None, _column("weight", ", or none")] = None
    time_column: Annotated[str | None, _column("time", ", or none")] = None
    wide: Annotated[bool, _option("--wide", None, "A row a user and a column an item.")] = False
    missing: Annotated[
        list[float] | None, _option("--missing", "VALUE", "A code for 'not rated', such as 99.")
    ] = None
    scale: Annotated[
        str | None, _option("--scale", "LOW..HIGH", "The range of ratings; add ..STEP for levels.")
    ] = None
    duplicates: Annotated[
        str, _option("--duplicates", "RULE", "A pair rated twice: latest, mean, sum or refuse.")
    ] = "latest"
    dates: Annotated[
        str | None, _option("--dates", "ORDER", "day-first or month-first, for 01/02/2024.")
    ] = None
    separator: Annotated[
        str | None, _option("--separator", "TEXT", "What lies between fields: ';', tab, space...")
    ] = None
    header: Annotated[
        bool | None, _option("--header/--no-header", None, "Whether the table has a header.")
    ] = None
    encoding: Annotated[str | None, _option("--encoding", "NAME", "Such as cp1251.")] = None
    sheet: Annotated[str | None, _option("--sheet", "NAME", "The sheet of a workbook.")] = None

    row_names: Annotated[
        bool | None,
        _option("--row-names/--no-row-names", None, "Whether the first column names the rows."),
    ] = None

    @property
    def log_options(self) -> dict[str, Any]:
        return self._options(_LOG_OPTIONS)

    @property
    def pair_options(self) -> dict[str, Any]:
        return self._options(_PAIR_OPTIONS)

    def quietly(
        self,
        paths: Paths,
        lone_user: str | None = None,
        *,
        users: Path | None = None,
        items: Path | None = None,
    ) -> "Ratings":
        from recco.io.logs import read_ratings

        return read_ratings(
            paths, users=users, items=items, lone_user=lone_user, **self.log_options
        )

    def ratings(
        self,
        paths: Paths,
        lone_user: str | None = None,
        *,
        users: Path | None = None,
        items: Path | None = None,
    ) -> "Ratings":
        """Read a log and its tables of attributes, and say on standard error how."""
        ratings = self.quietly(paths, lone_user, users=users, items=items)
        note(account.log_read(ratings))
        for attributes, rated in (
            (ratings.user_attributes, ratings.user_ids),
            (ratings.item_attributes, ratings.item_ids),
        ):
            if attributes is not None:
                note(account.attributes_read(attributes, rated))
        return ratings

    def table(self, path: Path, noun: str) -> "RawTable":
        """Read a table of users or of items as `ratings` would, for a model that is fitted."""
        from recco.attributes.files import raw_table

        return raw_table(path, noun, self.dates, legacy_encoding=self.encoding)

    def pairs(self, paths: Paths) -> "pd.DataFrame":
        """Read the pairs to predict, and say on standard error how."""
        from recco.io.logs import read_pairs

        pairs = read_pairs(paths, **self.pair_options)
        note(account.files_read(counted(len(pairs), "pair"), pairs.attrs["files"]))
        return pairs

    def matrix(self, path: Path) -> "Matrix":
        """Read a matrix and, if it is a table, say on standard error how."""
        from recco.io.matrices import read_matrix

        matrix = read_matrix(path, **self._options(_MATRIX_OPTIONS))
        if matrix.grid:
            what = "a {:,} x {:,} matrix".format(*matrix.values.shape)
            note(account.files_read(what, [matrix.grid.table.facts]))
        return matrix

    def _options(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


def reads_ratings(command: Command) -> Command:
    """Show the fields of `Reading` as options of `command`, which gets them as `reading`."""
    return _with_options(command, _LOG_OPTIONS)


def reads_pairs(command: Command) -> Command:
    """The same with only the options that bear on pairs."""
    return _with_options(command, _PAIR_OPTIONS)


def reads_matrix(command: Command) -> Command:
    """The same with only the options that bear on a matrix."""
    return _with_options(command, _MATRIX_OPTIONS)


def _with_options(command: Command, names: Sequence[str]) -> Command:
    own = inspect.signature(command, eval_str=True).parameters
    shared = inspect.signature(Reading).parameters

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        reading = Reading(**{name: options.pop(f"reading_{name}") for name in names})
        command(**options, reading=reading)

    parameters = [parameter for name, parameter in own.items() if name != "reading"]
    parameters += [shared[name].replace(name=f"reading_{name}") for name in names]
    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    wrapper.__signature__ = signature  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper
