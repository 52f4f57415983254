"""Saying how files were read, in words."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from recco.messages import counted

if TYPE_CHECKING:
    from recco.ratings import Attributes, Ids, Ratings
    from recco.ratings.intake import Intake

Facts = Mapping[str, Any]

_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", " ": "space", "|": "pipe"}


def log_read(ratings: "Ratings") -> str:
    """What a log from files holds, how it was read, and what was skipped."""
    intake = ratings.intake
    what = (
        f"{counted(len(ratings), 'rating')} ({ratings.scale}) by "
        f"{counted(ratings.n_users, 'user')} of {counted(ratings.n_items, 'item')}"
    )
    said = files_read(what, intake.source["files"], left_out(intake))
    is_order = intake.order_only and not intake.time_doubt
    return f"{said} Its times are no dates, and give only an order." if is_order else said


def attributes_read(attributes: "Attributes", rated: "Ids") -> str:
    """How a table was read, and how many of its ids are among `rated`."""
    n_joined = attributes.count_among(rated)
    return (
        f"Read {counted(len(attributes), attributes.noun)} from {attributes.source['file']} "
        f"({attributes.describe_kinds()}): {n_joined:,} of the {len(rated):,} that have ratings, "
        f"and {len(attributes) - n_joined:,} more."
    )


def files_read(what: str, files: Sequence[Facts], skipped_rows: Sequence[str] = ()) -> str:
    """That `what`, such as "8 pairs", was read from some files, and how."""
    names = files[0]["file"] + (f" and {counted(len(files) - 1, 'more file')}" if files[1:] else "")
    phrases = (say(facts) for facts in files for say in (file_format, column_roles))
    said = f"Read {what} from {names} ({'; '.join(dict.fromkeys(phrases))})."
    skipped = ", ".join([*skipped_lines(files), *skipped_rows])
    return f"{said} Skipped {skipped}." if skipped else said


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


def left_out(intake: "Intake") -> list[str]:
    """The rows that gave no rating."""
    phrases = [
        (intake.n_blank, counted(intake.n_blank, "blank rating")),
        (intake.n_zero_weight, f"{counted(intake.n_zero_weight, 'row')} of weight 0"),
        (intake.n_duplicates, f"{counted(intake.n_duplicates, 'duplicate')} of a pair"),
    ]
    return [phrase for count, phrase in phrases if count]
