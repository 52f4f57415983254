"""What a running command says of itself on standard error: warnings, compiling and progress."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from numba.core import event

from recco import progress
from recco.cli.console import note
from recco.compute.kernels import explain_compiling
from recco.errors import ReccoWarning
from recco.io.text import printable


@contextmanager
def showing_status() -> Iterator[None]:
    with (
        _warnings_as_notes(),
        event.install_listener("numba:compile", _CompileNotice()),
        _progress_bars() if sys.stderr.isatty() else nullcontext(),
    ):
        yield


@contextmanager
def _warnings_as_notes() -> Iterator[None]:
    said: set[str] = set()

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        label = "Note" if issubclass(category, ReccoWarning) else category.__name__
        if (text := f"{label}: {message}") not in said:
            said.add(text)
            note(text)

    with warnings.catch_warnings():
        warnings.simplefilter("always", ReccoWarning)
        warnings.showwarning = show
        yield


class _CompileNotice(event.Listener):
    """Explains the pause. numba sends this event only for code that is not in its cache."""

    def on_start(self, _: event.Event) -> None:
        explain_compiling()

    def on_end(self, _: event.Event) -> None:
        pass


def _progress_bars() -> AbstractContextManager[None]:
    from rich import progress as rich
    from rich.console import Console

    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeElapsedColumn(),
        console=Console(file=sys.stderr, markup=False, emoji=False, highlight=False),
        transient=True,
        redirect_stdout=False,
    )

    @contextmanager
    def show(description: str, total: int | None) -> Iterator[progress.Advance]:
        bar = bars.add_task(printable(description), total=total)
        bars.start()
        try:
            yield lambda: bars.advance(bar)
        finally:
            bars.remove_task(bar)
            if not bars.tasks:  # results are printed between tasks, on a clear screen
                bars.stop()

    return progress.listening(show)
