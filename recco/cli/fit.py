"""`recco fit`: train a model and save it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from recco.cli.console import note
from recco.cli.options import Dask, ModelOutput, Seed, Threads
from recco.cli.reading import (
    ItemTable,
    RatingsArgument,
    Reading,
    UserTable,
    reads_ratings,
)
from recco.cli.serving import note_saved
from recco.io.account import left_out
from recco.messages import counted
from recco.predictors.registry import DEFAULT_MODEL, MODELS, make_predictor


@reads_ratings
def fit(
    ratings: RatingsArgument,
    output: ModelOutput,
    model: Annotated[
        str,
        Option(
            "--model",
            "-m",
            metavar="MODEL",
            help=f"One of {', '.join(MODELS)}. Options follow a colon: bregman:scheme=4.",
        ),
    ] = DEFAULT_MODEL,
    users: UserTable = None,
    items: ItemTable = None,
    no_history: Annotated[
        bool, Option("--no-history", help="Leave the ratings out of the private file too.")
    ] = False,
    dask: Dask = None,
    seed: Seed = 0,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Train a model on a rating log, and save it."""
    from recco.compute.threads import use_threads
    from recco.serving.files import check_model_output

    check_model_output(output, [*ratings, users, items])
    predictor = make_predictor(model, seed)
    with use_threads(threads):
        if not dask:
            predictor.fit(reading.ratings(ratings, users=users, items=items))
        else:
            _fit_on_dask(predictor, dask, ratings, reading, users=users, items=items)
        predictor.save(output, history=not no_history)
    if (users or items) and hasattr(predictor, "attribute_importance_"):
        _note_importance(predictor.attribute_importance_)
    note_saved(output, predictor.history_ is not None and not no_history)


def _note_importance(table: Any) -> None:
    for row in table[table["used"]].itertuples():
        taste = f", and by {row.taste:.2g} more according to taste" if row.taste else ""
        note(f"The {row.side}'s {row.column} moves a rating by about {row.level:.2g}{taste}.")
    if unused := [f"the {row.side}'s {row.column}" for row in table[~table["used"]].itertuples()]:
        note(f"Of no use for predicting: {', '.join(unused)}.")


def _fit_on_dask(
    predictor: Any, address: str, paths: list[Path], reading: Reading, **tables: Path | None
) -> None:
    from recco.interop import dask

    predictor.check_dask()
    with dask.connect(address):
        log = dask.ShardedLog.read(paths, **tables, **reading.log_options)
        skipped = ", ".join(left_out(log.intake))
        times = "no times" if log.now is None else "dates" if log.has_dates else "their order"
        note(
            f"Dealt {counted(log.n_ratings, 'rating')} ({log.scale}; with {times}) by "
            f"{counted(log.n_users, 'user')} of {counted(len(log.item_ids), 'item')} to "
            f"{counted(len(log.shards), 'worker')}." + (skipped and f" Skipped {skipped}.")
        )
        for noun, join in log.joins.items():
            note(
                f"Read {counted(join.n_rows, noun)} from {tables[f'{noun}s']} ({join.kinds}), "
                f"of which {join.n_rated:,} have ratings."
            )
        predictor.fit(log)
