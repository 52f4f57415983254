"""The tables that `evaluate` and `demo` print."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from recco.cli.console import print_line, print_table
from recco.evaluation.comparison import gap_fields
from recco.messages import counted

Row = Mapping[str, Any]
Columns = dict[str, Callable[[Row], str]]

_SOURCES = {
    "test": "a second log",
    "folds": "in {n_splits:,} folds",
    "time": "the latest",
    "new items": "of withheld items",
    "new items by time": "the latest of withheld items",
}
_GROUPS = {"known": "known user and item", "new_user": "new user", "new_item": "new item"}


def _cell(field: str, form: str = ".4f") -> Callable[[Row], str]:
    return lambda row: "" if pd.isna(row.get(field)) else format(row[field], form)


def _gap(score: str) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        gap, low, high = (_cell(field, "+.4f")(row) for field in gap_fields(score))
        return f"{gap} [{low}, {high}]" if low else gap

    return cell


_ERRORS: Columns = {
    "MAE": _cell("mae"),
    "sd": _cell("mae_sd"),
    "MAE on scale": _cell("mae_on_scale"),
    "RMSE": _cell("rmse"),
    "mean error": _cell("mean_error", "+.4f"),
    "coverage": _cell("coverage", ".3f"),
    "fit s": _cell("fit_seconds", ".2f"),
    "predict s": _cell("predict_seconds", ".2f"),
}
_RANKING: Columns = {
    "precision": _cell("precision"),
    "recall": _cell("recall"),
    "nDCG": _cell("ndcg"),
    "sd": _cell("ndcg_sd"),
    "catalogue": _cell("catalogue_coverage", ".1%"),
    "fit s": _cell("fit_seconds", ".2f"),
    "recommend s": _cell("recommend_seconds", ".2f"),
}
_CALIBRATION: Columns = {
    "probability": lambda row: f"{row['low']:.1f} to {row['high']:.1f}",
    "claims": _cell("count", ","),
    "predicted": _cell("predicted", ".3f"),
    "observed": _cell("observed", ".3f"),
    "standard error": _cell("standard_error", ".3f"),
}


def print_scores(table: pd.DataFrame, source: str | None = None) -> None:
    """Print what `recco.evaluate` returns. `source` may say where the test ratings come from."""
    rows = table.to_dict("records")
    run = rows[0]
    print_line(_heading(run, source))
    predictors = [row for row in rows if pd.notna(row["mae"])]
    _print("Rating errors: lower is better", _ERRORS, predictors)
    gaps = {"MAE [95%]": _gap("mae"), "RMSE [95%]": _gap("rmse")}
    _print(f"Errors less those of {run['baseline']}: below 0 is better", gaps, predictors)
    if run["n_known"] < run["n_test"]:
        _print_groups(predictors, run)
    if "ndcg" in table:
        _print_lists([row for row in rows if pd.notna(row["ndcg"])], run)
    if "windows" in table and run["n_splits"] > 1:
        _print_windows("RMSE by window", "rmse", rows)
        _print_windows("nDCG by window", "ndcg", rows)
    if "calibration" in table:
        calibrated = table.dropna(subset="calibration").to_dict("records")
        bins = [{"model": row["model"], **one} for row in calibrated for one in row["calibration"]]
        _print("Calibration: the chance of at least each level", _CALIBRATION, bins)


def _heading(run: Row, source: str | None) -> str:
    source = source or _SOURCES[run["split"]].format(**run)
    if "windows" in run and run["n_splits"] > 1:
        source += f", in {run['n_splits']:,} windows"
    dates = "" if pd.isna(run["test_from"]) else f" from {run['test_from']} to {run['test_to']}"
    return (
        f"{counted(run['n_test'], 'test rating')} ({source}){dates}, "
        f"{run['cold_share']:.1%} of them with a new user or item"
    )


def _print_groups(rows: Sequence[Row], run: Row) -> None:
    def errors(group: str) -> Callable[[Row], str]:
        rmse, mean = _cell(f"rmse_{group}"), _cell(f"mean_error_{group}", "+.3f")
        return lambda row: rmse(row) and f"{rmse(row)} ({mean(row)})"

    columns = {f"{words}: {run[f'n_{name}']:,}": errors(name) for name, words in _GROUPS.items()}
    _print("RMSE (and mean error, above 0 if too high) by kind of test rating", columns, rows)


def _print_lists(rows: Sequence[Row], run: Row) -> None:
    print_line()
    print_line(
        f"Lists of {run['top']:,} are scored for {counted(run['n_users_scored'], 'user')}: those "
        f"with a test rating of {run['liked']:g} or more, which counts as relevant."
    )
    _print("Top-N lists: higher is better", _RANKING, rows)
    columns = {f"less that of {run['ndcg_baseline']} [95%]": _gap("ndcg")}
    if n_new := run["n_lists_new_user"]:
        columns[f"known user: {run['n_lists'] - n_new:,}"] = _cell("ndcg_known_user")
        columns[f"new user: {n_new:,}"] = _cell("ndcg_new_user")
    _print("nDCG in detail", columns, rows)


def _print_windows(title: str, score: str, rows: Sequence[Row]) -> None:
    cells = {row["model"]: list(map(_cell(score), row["windows"])) for row in rows}
    if not (scored := {str(model): column for model, column in cells.items() if any(column)}):
        return
    lines = [
        [_dates(window) or str(number + 1), f"{window['n_test']:,}"]
        + [column[number] for column in scored.values()]
        for number, window in enumerate(rows[0]["windows"])
    ]
    print_line()
    print_line(title)
    print_table(["window", "ratings", *scored], lines)


def _dates(window: Row) -> str:
    return "" if pd.isna(window["test_from"]) else f"{window['test_from']} to {window['test_to']}"


def _print(title: str, columns: Columns, rows: Sequence[Row]) -> None:
    """A table with a row a model, less the columns and rows that would be empty."""
    filled = {name: cell for name, cell in columns.items() if any(map(cell, rows))}
    lines = [[str(row["model"]), *(cell(row) for cell in filled.values())] for row in rows]
    if filled:
        print_line()
        print_line(title)
        print_table(["model", *filled], [line for line in lines if any(line[1:])])
