"""Where the frames that workers make go: to the client in turn, or straight into files."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from recco.distributed.tasks import Task, fetch, in_turn
from recco.formats.paths import PathLike
from recco.io.output import write_table
from recco.io.parts import Parts, check_file_or_parts

Transform = Callable[[pd.DataFrame], pd.DataFrame]
Send = Callable[[int, pd.DataFrame], pd.DataFrame | None]
"""What a task does with its number and its frame. What this returns goes to the client."""


class Delivery(NamedTuple):
    send: Send
    run: Callable[[Sequence[Task]], Iterable[Any]]


def to_client(transform: Transform | None = None) -> Delivery:
    return Delivery(partial(_send, None, transform), in_turn)


def write_frames(
    frames: Callable[[Delivery], Iterator[pd.DataFrame]],
    output: PathLike | None,
    inputs: Iterable[Any],
    transform: Transform | None = None,
) -> list[Path]:
    """Write what `frames` makes to one file or, if `output` names parts, to a part for each task.

    Returns the parts. No path among `inputs` is written over.
    """
    check_file_or_parts(output, [path for given in inputs for path in _paths_in(given)])
    if (parts := Parts.named_by(output)) is None:
        write_table(frames(to_client(transform)), output)
        return []
    with parts.replacing() as hidden:
        list(frames(Delivery(partial(_send, hidden, transform), fetch)))
    return parts.files()


def _send(
    parts: Parts | None, transform: Transform | None, number: int, frame: pd.DataFrame
) -> pd.DataFrame | None:
    frame = frame if transform is None else transform(frame)
    if parts is None:
        return frame
    parts.write(number, frame)
    return None


def _paths_in(source: Any) -> list[PathLike]:
    sources = source if isinstance(source, list | tuple) else [source]
    return [path for path in sources if isinstance(path, str | os.PathLike)]
