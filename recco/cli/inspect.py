"""`recco inspect`: what a log holds, and how it was read."""

from typing import TYPE_CHECKING, Any

from recco.cli.console import print_json, print_line, print_table
from recco.cli.options import Json
from recco.cli.reading import (
    ItemTable,
    RatingsArgument,
    Reading,
    UserTable,
    reads_ratings,
)
from recco.io import account
from recco.messages import counted

if TYPE_CHECKING:
    from recco.ratings import Attributes, Encoding, Ids, Ratings

MAX_LEVELS_SHOWN = 21
MAX_EXAMPLE_LENGTH = 40


@reads_ratings
def inspect(
    ratings: RatingsArgument,
    users: UserTable = None,
    items: ItemTable = None,
    as_json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Show what a rating log and its attributes hold, and how they were read."""
    log = reading.quietly(ratings, users=users, items=items)
    tables = {
        "user": _summarise_table(log.user_attributes, log.user_encoding, log.user_ids),
        "item": _summarise_table(log.item_attributes, log.item_encoding, log.item_ids),
    }
    summary = _summarise(log)
    summary |= {f"{noun}_attributes": table for noun, table in tables.items()}
    if as_json:
        print_json(summary)
        return
    for label, text in _describe(log, summary):
        print_line(f"{label:<9}{text}")
    if summary["levels"] and len(summary["levels"]) <= MAX_LEVELS_SHOWN:
        print_line()
        rows = zip(summary["levels"], summary["level_counts"], strict=True)
        print_table(
            ["rating", "count", "share"],
            ([f"{level:g}", f"{count:,}", f"{count / len(log):.1%}"] for level, count in rows),
            left=(),
        )
    for noun, table in tables.items():
        if table:
            _print_attributes(noun, table)


def _summarise_table(
    attributes: "Attributes | None", encoding: "Encoding | None", rated: "Ids"
) -> dict[str, Any] | None:
    if attributes is None or encoding is None:
        return None
    columns, n_joined = attributes.describe(), attributes.count_among(rated)
    columns["n_features"] = [encoding.widths.get(name, 0) for name in attributes.kinds]
    return {
        **{name: fact for name, fact in attributes.source.items() if name != "n_unreadable"},
        "n_ids": len(attributes),
        "n_joined": n_joined,
        "n_unrated": len(attributes) - n_joined,
        "n_missing": len(rated) - n_joined,
        "columns": columns.to_dict("records"),
    }


def _print_attributes(noun: str, table: dict[str, Any]) -> None:
    def row(column: dict[str, Any]) -> list[str]:
        example = column["example"]
        if len(example) > MAX_EXAMPLE_LENGTH:
            example = example[: MAX_EXAMPLE_LENGTH - 3] + "..."
        counts = (f"{column[f'n_{what}']:,}" for what in ("filled", "unreadable", "features"))
        return [column["column"], column["kind"], *counts, example]

    rows, n_rated = counted(table["n_rows"], "row"), table["n_joined"] + table["n_missing"]
    print_line()
    print_line(f"{'File':<9}{table['file']}: {rows}; {account.file_format(table)}")
    print_line(
        f"{'Joined':<9}{table['n_joined']:,} of the log's {counted(n_rated, noun)}, by "
        f"column {table['id_column']}; {table['n_unrated']:,} more have no rating"
    )
    print_line()
    header = ["column", "kind", "filled", "unreadable", "features", "example"]
    print_table(header, map(row, table["columns"]), left=(0, 1, 5))


def _summarise(log: "Ratings") -> dict[str, Any]:
    import numpy as np

    scale, intake = log.scale, log.intake
    level_counts = scale.levels and np.bincount(
        scale.nearest_level(log.values), minlength=len(scale.levels)
    )
    return {
        "n_ratings": len(log),
        "n_users": log.n_users,
        "n_items": log.n_items,
        "mean": log.values.mean(),
        "min": log.values.min(),
        "max": log.values.max(),
        "n_duplicates": intake.n_duplicates,
        "n_blank": intake.n_blank,
        "n_zero_weight": intake.n_zero_weight,
        "density": len(log) / (log.n_users * log.n_items),
        "median_per_user": np.median(np.bincount(log.users)),
        "median_per_item": np.median(np.bincount(log.items)),
        "levels": scale.levels,
        "level_counts": level_counts,
        "weight_range": None if log.weights is None else [log.weights.min(), log.weights.max()],
        "time_range": None
        if log.times is None
        else _time_range(log.times, not intake.order_only or bool(intake.time_doubt)),
        "has_dates": log.has_dates,
        "time_doubt": intake.time_doubt,
        "n_bad_times": intake.n_bad_times,
        **intake.source,
    }


def _time_range(times: Any, are_dates: bool) -> list[str]:
    import numpy as np

    ends = np.fmin.reduce(times), np.fmax.reduce(times)  # these pass over blank times
    seconds = np.array(ends, "datetime64[s]")
    if not are_dates:
        return [str(number) for number in seconds.astype(np.int64)]
    return [str(end).replace("T", " ") for end in seconds]


def _describe(log: "Ratings", summary: dict[str, Any]) -> list[tuple[str, str]]:
    lines = []
    for facts in summary["files"]:
        size = counted(facts["n_rows"], "row")
        if "n_lines" in facts:
            size += f" in {counted(facts['n_lines'], 'line')}"
        lines.append(("File", f"{facts['file']}: {size}; {account.file_format(facts)}"))
        lines.append(("Columns", account.column_roles(facts)))
    skipped = [*account.skipped_lines(summary["files"]), *account.left_out(log.intake)]
    mean, density = summary["mean"], summary["density"]
    lines += [
        ("Skipped", ", ".join(skipped) or "nothing"),
        ("Ratings", f"{len(log):,}, mean {mean:.4g}, {density:.2%} of all pairs"),
        ("Scale", str(log.scale)),
    ]
    for noun, ids in (("user", log.user_ids), ("item", log.item_ids)):
        median = summary[f"median_per_{noun}"]
        text = f"{len(ids):,}, such as {ids.sample()}; median ratings each: {median:,g}"
        lines.append((f"{noun.title()}s", text))
    if summary["weight_range"]:
        lines.append(("Weights", "{:g} to {:g}".format(*summary["weight_range"])))
    if summary["time_range"] or summary["time_doubt"]:
        order = "" if log.has_dates else ", which give only an order"
        lines.append(("Times", summary["time_doubt"] or " to ".join(summary["time_range"]) + order))
    return lines
