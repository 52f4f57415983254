"""Progress of long work. The library reports steps; whoever listens decides what to show.

The command line listens for itself. Where nobody does, a notebook gets a bar and a script nothing.
"""

import html
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[], None]
Listener = Callable[[str, int | None], AbstractContextManager[Advance]]

PATIENCE = 2.0
"""Seconds before a notebook shows a bar, so that quick fits leave its output alone."""
REFRESH = 0.25
"""Seconds between redraws. Jupyter drops the output of a kernel that sends it too fast."""


def ignore() -> None:
    """The `Advance` of work that nobody watches."""


def silent(description: str, total: int | None) -> AbstractContextManager[Advance]:
    """The `Listener` that shows nothing."""
    return nullcontext(ignore)


_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


def task(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Open a piece of work of `total` steps; call what it yields after each step."""
    listener = _listener.get() or (_notebook_bar if _is_in_cell() else silent)
    return listener(description, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the progress of the enclosed work to `listener`.

    Parameters
    ----------
    listener : callable
        Takes a description and a number of steps, which is None if unknown. Returns a context
        manager that yields a function, which is called after each step, perhaps by other threads.

    Examples
    --------
    >>> with listening(silent), task("Counting", 1) as advance:  # no bar, even in a notebook
    ...     advance()
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def _is_in_cell() -> bool:
    """Whether this thread is running a notebook's cell. Any other could draw in the wrong one."""
    ipython = sys.modules.get("IPython")
    has_kernel = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return has_kernel and threading.current_thread() is threading.main_thread()


@contextmanager
def _notebook_bar(description: str, total: int | None) -> Iterator[Advance]:
    """A plain HTML bar, which needs no widgets. It is blanked at the end."""
    from IPython.display import DisplayHandle

    handle, start = DisplayHandle(), time.monotonic()
    n_steps, next_draw, is_shown = 0, start + PATIENCE, False

    def advance() -> None:
        nonlocal n_steps, next_draw, is_shown
        n_steps, now = n_steps + 1, time.monotonic()
        if now < next_draw or not _is_in_cell():
            return
        extent = f' value="{n_steps}" max="{total}"' if total else ""
        bar = f"{html.escape(description)} <progress{extent}></progress> {now - start:.0f} s"
        (handle.update if is_shown else handle.display)({"text/html": bar}, raw=True)
        next_draw, is_shown = now + REFRESH, True

    try:
        yield advance
    finally:
        if is_shown:
            handle.update({"text/plain": ""}, raw=True)
