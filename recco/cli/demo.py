"""`recco demo`: the whole job on a simulated film service, with nothing to download."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from recco.cli.console import print_line, print_table
from recco.cli.options import Seed, Threads
from recco.errors import ReccoError

if TYPE_CHECKING:
    import pandas as pd

    from recco.datasets import ServiceSimulation

N_USERS, N_FILMS = 1_500, 600
MODELS = ("mean", "bias", "bregman", "layered", "trending", "item-knn")
AUDIENCE_SIZE = 50
FILES = ("report.html", "ratings.csv", "titles.csv", "upcoming.csv")


def demo(
    out: Annotated[
        Path, Option("--out", metavar="DIR", help="Write the report and the data here.")
    ] = Path("demo"),
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Simulate a log, backtest, launch films and write a report."""
    from recco import segment
    from recco.compute.threads import use_threads
    from recco.datasets import simulate_service
    from recco.io.output import check_output, write_table

    if out.is_file():
        raise ReccoError(f"{out} is a file. Give --out a folder.")
    out.mkdir(parents=True, exist_ok=True)
    report, log, catalogue, upcoming = paths = [out / f"simulated-{name}" for name in FILES]
    for path in paths:
        check_output(path)

    with use_threads(threads):
        service = simulate_service(N_USERS, N_FILMS, random_state=seed)
        ratings = service.ratings
        print_line(
            f"Simulated data: a year of a film service, with {len(ratings):,} ratings of 1 to 5 "
            f"stars by {ratings.n_users:,} invented users, and {N_FILMS:,} invented films."
        )
        print_line("Its patterns are planted and its scores flatter: judge recco on your own log.")
        _backtest(service, seed)
        _launch(service, seed)
        segmentation = segment(ratings, random_state=seed)
        _compare_clusters(service, segmentation.users, segmentation.items)

    segmentation.to_html(report, simulated=True)
    write_table(ratings.to_frame(), log)
    write_table(service.catalogue, catalogue)
    write_table(service.upcoming, upcoming)
    print_line()
    print_line(f"Open {report} to see who likes what.")
    print_line(f"To try the other commands, use {log}, {catalogue} and {upcoming}.")


def _heading(text: str) -> None:
    print_line()
    print_line(text)
    print_line("=" * len(text))


def _backtest(service: "ServiceSimulation", seed: int) -> None:
    from recco.cli.scores import print_scores
    from recco.evaluation.harness import evaluate

    _heading("1. Backtest: learn from eleven months, and predict the twelfth")
    print_scores(evaluate(MODELS, service.ratings, horizon="31d", top=10, random_state=seed))


def _launch(service: "ServiceSimulation", seed: int) -> None:
    from recco.predictors.registry import DEFAULT_MODEL, make_predictor

    _heading("2. Launch: who should hear of films that nobody has rated?")
    model = make_predictor(DEFAULT_MODEL, seed).fit(service.ratings).with_items(service.upcoming)
    audiences = model.audience(service.upcoming["item"], n=AUDIENCE_SIZE).groupby("item")
    truth = service.liking.clip(model.scale_.low, model.scale_.high)
    rows = []
    for film in service.upcoming.itertuples():
        chosen, liking = audiences.get_group(film.item), truth[film.item]
        stars = (chosen["prediction"].mean(), liking[chosen["user"]].mean(), liking.mean())
        rows.append([film.title, film.genres, *(f"{mean:.2f}" for mean in stars)])
    print_line(
        f"Mean stars from the {AUDIENCE_SIZE} users that {DEFAULT_MODEL} picks for each film"
    )
    print_table(["film", "genres", "predicted", "planted", "planted, for all users"], rows, (0, 1))


def _compare_clusters(
    service: "ServiceSimulation", users: "pd.DataFrame", items: "pd.DataFrame"
) -> None:
    from recco.evaluation.cluster_metrics import accuracy, nmi

    _heading("3. Segments: who likes what?")
    rows = []
    for side, table, groups in (
        ("user", users, service.user_groups),
        ("item", items, service.item_groups),
    ):
        placed = table.dropna(subset="cluster")
        found, planted = placed["cluster"].to_numpy(int), groups[placed[side]].to_numpy()
        counts = (f"{len(placed):,} of {len(table):,}", len(set(planted)), len(set(found)))
        scores = (f"{metric(planted, found):.3f}" for metric in (accuracy, nmi))
        rows.append([f"{side}s", *map(str, counts), *scores])
    print_line("Clusters found, against the planted taste groups: 1 is a perfect match")
    print_table(["", "clustered", "planted", "found", "Acc", "NMI"], rows)
