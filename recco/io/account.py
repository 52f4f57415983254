"""Saying how files were read, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from recco.messages import counted

Facts = Mapping[str, Any]

_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", " ": "space", "|": "pipe"}


def file_names(files: Sequence[Facts]) -> str:
    return files[0]["file"] + (f" and {counted(len(files) - 1, 'more file')}" if files[1:] else "")


def file_format(facts: Facts) -> str:
    """Such as "gzip, comma-separated, utf-8, with a header"."""
    words = [facts.get("compression"), facts["format"], facts.get("encoding")]
    if separator := facts.get("separator"):
        words[1] = f"{_SEPARATORS.get(separator, repr(separator))}-separated"
    if "sheet" in facts:
        words.append(f"sheet {facts['sheet']!r}")
    if "n_top_lines" in facts:
        words.append("with a header" if facts["header"] else "no header")
    return ", ".join(filter(None, words))


def column_roles(facts: Facts) -> str:
    """Such as "user, item = movieId, rating"."""
    prefix = "" if facts["header"] else "column "
    words = [
        role if name.lower() == role else f"{role} = {prefix}{name}"
        for role, name in facts["columns"].items()
    ]
    if facts.get("is_wide"):
        words = ["wide", *words, *(f"{name} left out as text" for name in facts["ignored"])]
    if facts.get("is_eachmovie"):
        words.append("EachMovie's scores as stars")
    return ", ".join(words)


def skipped_lines(files: Sequence[Facts]) -> list[str]:
    """The lines that held no row, less headers."""
    n_titles = sum(
        facts["n_top_lines"] - facts["header"] for facts in files if "n_top_lines" in facts
    )
    n_empty = sum(facts.get("n_empty_lines", 0) for facts in files)
    phrases = [
        (n_titles, f"{counted(n_titles, 'line')} above the table"),
        (n_empty, counted(n_empty, "empty line")),
    ]
    return [phrase for count, phrase in phrases if count]
