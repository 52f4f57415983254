"""The `recco` command. The module `recco.cli.NAME` holds the function `NAME` of each command.

Those modules import NumPy and the rest inside their functions, so that help appears at once.
"""

import errno
import io
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from pkgutil import resolve_name
from typing import Annotated, Any, NoReturn

import typer

from recco.errors import ReccoError

COMMANDS = (
    "demo",
    "inspect",
    "fit",
    "update",
    "predict",
    "recommend",
    "audience",
    "similar",
    "explain",
    "evaluate",
    "report",
    "assign",
    "cluster",
    "complete",
)
MISTAKE = 2
"""The exit status after bad input or options. Typer ends Ctrl-C with 130, a closed pipe with 1."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command line, and raise SystemExit with its status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Whatever the locale and the system, `> FILE` equals `-o FILE`.
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    app = typer.Typer(
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_recco)
    for name in [first for first in arguments[:1] if first in COMMANDS] or COMMANDS:
        app.command(name)(_with_status(resolve_name(f"recco.cli.{name}:{name}")))
    try:
        app(arguments, prog_name="recco")
    except ReccoError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        _fail("Out of memory. Use less data, or a lighter model such as `-m bregman`.")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("recco", version("recco"))
        raise typer.Exit


def _recco(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Predict missing ratings and see the groups behind them. Start with `recco demo`."""


def _with_status(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**options: Any) -> None:
        from recco.cli.status import showing_status
        from recco.io.output import is_closed_pipe

        try:
            with showing_status():
                command(**options)
            sys.stdout.flush()  # a closed pipe must fail here, where Typer handles it, not at exit
        except OSError as error:
            raise (
                BrokenPipeError(errno.EPIPE, error.strerror) if is_closed_pipe(error) else error
            ) from None

    return run


def _fail(message: str) -> NoReturn:
    from recco.cli.console import note

    note(f"Error: {message}")
    sys.exit(MISTAKE)
