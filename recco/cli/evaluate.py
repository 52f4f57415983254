"""`recco evaluate`: compare models on held-out ratings."""

from pathlib import Path
from typing import Annotated

from typer import Option

from recco.cli.options import Json, Seed, Threads
from recco.cli.reading import ItemTable, RatingsArgument, Reading, UserTable, reads_ratings


@reads_ratings
def evaluate(
    ratings: RatingsArgument,
    users: UserTable = None,
    items: ItemTable = None,
    test: Annotated[
        Path | None, Option("--test", metavar="RATINGS", help="Test on this log.")
    ] = None,
    folds: Annotated[
        int | None,
        Option("--folds", metavar="N", help="Test on each of N random parts.  [default: 5]"),
    ] = None,
    by_time: Annotated[
        str | None,
        Option(
            "--by-time",
            metavar="SHARE|DATE",
            help="Test on the latest ratings: a share such as 0.2, or from a date such as "
            "2024-06-01.",
        ),
    ] = None,
    horizon: Annotated[
        str | None,
        Option("--horizon", metavar="LENGTH", help="A test window's length: 12h, 30d, 2w, 3mo..."),
    ] = None,
    windows: Annotated[
        int | None,
        Option("--windows", metavar="N", help="Test N windows in turn, with a new fit for each."),
    ] = None,
    new_items: Annotated[
        float | None,
        Option("--new-items", metavar="SHARE", help="Withhold whole items, such as 0.1 of them."),
    ] = None,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            "-m",
            metavar="MODEL",
            help="A model to run, such as layered, bregman:scheme=4 or surprise.SVD. Repeat for "
            "more.  [default: recco's models and baselines]",
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        Option(
            "--baseline",
            metavar="MODEL",
            help="Give paired intervals against this model.  [default: pearson or bias; for lists, "
            "the best list baseline]",
        ),
    ] = None,
    top: Annotated[int | None, Option("--top", metavar="N", help="Also score top-N lists.")] = None,
    liked: Annotated[
        float | None,
        Option(
            "--liked",
            metavar="RATING",
            help="The lowest rating that is a hit in a list.  [default: the scale's top quarter]",
        ),
    ] = None,
    calibration: Annotated[
        bool, Option("--calibration", help="Also check predicted probabilities, in ten bins.")
    ] = False,
    as_json: Json = False,
    seed: Seed = 0,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Compare models on held-out ratings."""
    from recco.cli.console import print_json
    from recco.cli.scores import print_scores
    from recco.compute.threads import use_threads
    from recco.evaluation import harness
    from recco.interop.peers import make_model

    for spec in filter(None, [*(models or ()), baseline]):
        make_model(spec)  # a misspelt name should not have to wait for a large file
    with use_threads(threads):
        table = harness.evaluate(
            models or None,
            reading.ratings(ratings, users=users, items=items),
            test=None if test is None else reading.ratings(test),
            folds=folds,
            by_time=by_time,
            horizon=horizon,
            windows=windows,
            new_items=new_items,
            baseline=baseline,
            top=top,
            liked=liked,
            calibration=calibration,
            random_state=seed,
        )
    if as_json:
        print_json(table.to_dict("records"))
    else:
        print_scores(table, None if test is None else f"from {test.name}")
