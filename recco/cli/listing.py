"""What `recommend`, `audience` and `similar` share: options that filter a list, and titles."""

import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from recco.errors import ReccoError

if TYPE_CHECKING:
    from pandas import DataFrame

Length = Annotated[int, Option("-n", min=1, metavar="N", help="The length of each list.")]
FileOrParts = Annotated[
    str | None,  # a `Path` would lose the slash that marks a new folder
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write CSV here, or Parquet by extension. With --dask, the workers write parts into "
        "a FOLDER/ or a pattern such as 'out/part-*.parquet'.  [default: standard output]",
    ),
]
RankBy = Annotated[
    str,
    Option(
        "--rank-by",
        metavar="merit|rating",
        help="The chance that the user takes the item and likes it, or the prediction alone.",
    ),
]
Where = Annotated[
    list[str] | None,
    Option(
        "--where",
        metavar="COLUMN=VALUE",
        help="List only those with this attribute, such as in_stock=true or price=5..20. "
        "Repeatable.",
    ),
]
MaxPer = Annotated[
    list[str] | None,
    Option(
        "--max-per",
        metavar="COLUMN=N",
        help="List at most N with one value of this attribute. Repeatable.",
    ),
]


def conditions(where: list[str] | None) -> dict[str, list[str]] | None:
    """`--where` as `where=`. A column that is repeated may have any of its values."""
    wanted: dict[str, list[str]] = {}
    for text in where or ():
        if not (found := re.fullmatch(r"([^=<>!]+)(?:==?|(?=[<>]))(.+)", text, re.DOTALL)):
            raise ReccoError(f"--where takes COLUMN=VALUE, such as in_stock=true, not {text!r}.")
        wanted.setdefault(found[1].strip(), []).append(found[2].strip())
    for column, values in wanted.items():
        if sum(value.startswith(("<", ">")) for value in values) > 1:
            raise ReccoError(f"Give both bounds of {column!r} as one range: {column}=LOW..HIGH.")
    return wanted or None


def limits(max_per: list[str] | None) -> dict[str, int] | None:
    """`--max-per` as `max_per=`."""
    most: dict[str, int] = {}
    for text in max_per or ():
        if not (found := re.fullmatch(r"(.+)=\s*([0-9]{1,18})\s*", text)):
            raise ReccoError(f"--max-per takes COLUMN=N, such as category=2, not {text!r}.")
        most[found[1].strip()] = int(found[2])
    return most or None


def check_destination(output: str | None, inputs: Iterable[Path | None], on_dask: bool) -> None:
    """Refuse, before any work, an output that cannot be written. Only workers write parts."""
    from recco.io.output import check_output
    from recco.io.parts import check_file_or_parts

    if not on_dask and output is not None and output.endswith(("/", os.sep)):
        raise ReccoError(f"The output {output} is a folder. Name a file in it, or add --dask.")
    (check_file_or_parts if on_dask else check_output)(output, inputs)


def write_lists(
    frames: "Iterable[DataFrame]", title: Callable[[Any], Any] | None, output: Path | str | None
) -> None:
    """Write lists as they come."""
    from recco.io.output import write_table

    write_table(map(partial(titled, title), frames), output)


def titled(title: Callable[[Any], Any] | None, frame: "DataFrame") -> "DataFrame":
    """Titles go before the scores, which stay last."""
    if title is not None:
        frame.insert(frame.shape[1] - ("score" in frame), "title", title(frame["item"].astype(str)))
    return frame
