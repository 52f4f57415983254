"""recco's models, LightGBM, myFM and the list baselines on logs with times and attributes.

    python -m evaluation.logs DATA [--tasks NAME ...] [--sets NAME ...] [--models NAME ...]
        [--missing] [--no-lists] [--results DIR]

A model is a peer's name or any spec of recco's, such as `layered:effort=0.5`. It sees the times.
With `+attributes` after it, it sees the attributes too, and with `+noise` also twenty useless
columns. The chosen runs are made again and the others kept, in results/logs.csv and logs.md.
The peers need recco's `peers` extra and `pip install lightgbm myfm "setuptools<80"`.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evaluation.log_page import LIST_PEERS, NEW_ITEM_PEERS, PEERS, SURPRISE_PEER, page
from evaluation.log_tasks import SETS, SIDES, TASKS, Task, id_hash, load_task, read_csv
from evaluation.matrix_runs import RESULTS
from evaluation.peer_models import RATING_PEERS, PlainContent
from evaluation.score_store import ScoreStore
from recco import Ratings, ReccoWarning
from recco.compute.arrays import UNKNOWN, Floats
from recco.evaluation.ranking_metrics import user_scores
from recco.evaluation.rating_metrics import group_errors, newcomer_groups, rating_errors
from recco.interop.peers import make_model
from recco.interop.rankers import Ranker, liked_threshold

LEARNERS = ("layered", "deepcc", "blend")
MODELS = (
    *("mean", "bias", "bregman", "layered"),
    *(f"{model}+attributes" for model in LEARNERS),
    *PEERS,
)
LIST_LENGTH = 10
MAX_LISTS = 3_000
N_NOISE_COLUMNS = 20


def noise_columns(n_rows: int) -> dict[str, Any]:
    """One column that is unique to each row; then numbers, categories and tags in turn."""
    rng = np.random.default_rng(0)

    def labels(n_labels: int) -> pd.Series:
        return "v" + pd.Series(rng.integers(n_labels, size=n_rows)).astype(str)

    makers = (
        lambda: rng.normal(size=n_rows),
        lambda: labels(5),
        lambda: labels(200),
        lambda: labels(30) + "|" + labels(30),
    )
    columns = {f"noise_{n}": makers[n % len(makers)]() for n in range(1, N_NOISE_COLUMNS)}
    return {"noise_0": [f"row{n}x" for n in rng.permutation(n_rows)], **columns}


def training_ratings(task: Task, extras: str) -> Ratings:
    """`extras` is "", "attributes" or "noise". Noise goes in the items' table."""
    if not extras:
        return task.train
    tables: dict[str, Any] = dict(task.attribute_files)
    if extras == "noise":
        items = read_csv(tables["item"]) if "item" in tables else task.log[["item"]]
        items = items.drop_duplicates("item", ignore_index=True)
        tables["item"] = items.assign(**noise_columns(len(items)))
    return task.train.with_attributes(*(tables.get(side) for side in SIDES))


def rating_scores(task: Task, predicted: pd.DataFrame) -> dict[str, float]:
    groups = newcomer_groups(task.train, task.test)
    sizes = {f"n_{group}": int(among.sum()) for group, among in groups.items()}
    facts = {"n_test": len(task.test), "rating_sd": float(task.test.values.std()), **sizes}
    return rating_errors(predicted, task.test) | group_errors(predicted, task.test, groups) | facts


def list_scores(task: Task, model: Any) -> dict[str, float]:
    """nDCG of the first users by `id_hash` who like a test item, if any can be listed."""
    allow = task.test.item_ids.texts if task.name == "new-items" else None
    if allow is not None and (model.item_ids_.locate(task.test.item_ids, "item") == UNKNOWN).all():
        return {}
    liked = task.log[task.log["tested"] & (task.log["rating"] >= liked_threshold(task.train.scale))]
    users = sorted(liked["user"].unique(), key=lambda user: id_hash(str(user)))[:MAX_LISTS]
    lists = model.recommend(users, n=LIST_LENGTH, allow=allow)
    scores = user_scores(lists, liked.loc[liked["user"].isin(users), ["user", "item"]], LIST_LENGTH)
    return {"ndcg": scores["ndcg"].mean(), "n_lists": len(users)}


def as_predictions(task: Task, values: Floats) -> pd.DataFrame:
    """A peer's predictions, clipped and laid out as `predict_frame` does."""
    scale = task.train.scale
    columns = {"prediction": scale.clip(values), "on_scale": scale.snap(values)}
    return pd.DataFrame(columns).assign(low=np.nan, high=np.nan)


def score(task: Task, name: str, with_lists: bool = True) -> dict[str, float]:
    """Every measure that applies, from one fit."""
    if name in RATING_PEERS:
        return rating_scores(task, as_predictions(task, RATING_PEERS[name](task)))
    spec, _, extras = name.partition("+")
    if name in NEW_ITEM_PEERS:
        extras = "attributes"
    model = PlainContent(task, "popularity" in name) if "resemblance" in name else make_model(spec)
    model.fit(training_ratings(task, extras))
    scores: dict[str, float] = {}
    if not isinstance(model, Ranker):
        scores |= rating_scores(task, model.predict_frame(task.test))
    if (with_lists and name != SURPRISE_PEER) or isinstance(model, Ranker):
        scores |= list_scores(task, model)
    return scores


def applies(name: str, task: Task) -> bool:
    if name in NEW_ITEM_PEERS:
        return task.name == "new-items"
    if name in LIST_PEERS:
        return task.name == "given" and (name != "trending" or "time" in task.log)
    return task.name != "every-tenth" or not (name in PEERS or "+" in name)


def chosen_tasks(options: argparse.Namespace) -> Iterator[tuple[str, Task]]:
    for kind in options.tasks:
        for name in (name for name in options.sets if name in TASKS[kind]):
            yield name, load_task(options.data, kind, name)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS, metavar="NAME")
    parser.add_argument("--models", nargs="+", default=MODELS, metavar="NAME")
    parser.add_argument("--missing", action="store_true", help="make only runs not yet stored")
    parser.add_argument("--no-lists", action="store_true", help="score ratings only")
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="DIR")
    options = parser.parse_args()
    if any(name.partition("+")[2] not in ("", "attributes", "noise") for name in options.models):
        parser.error("only +attributes or +noise may follow a model")

    warnings.simplefilter("ignore", ReccoWarning)  # every task has unknown ids
    store = ScoreStore(options.results / "logs.csv", ["task", "set", "model"], page)
    for set_name, task in chosen_tasks(options):
        for name in options.models:
            key = task.name, set_name, name
            if not applies(name, task) or (options.missing and store.holds(*key)):
                continue
            start = time.process_time()
            scores = score(task, name, not options.no_lists)
            store.add(pd.DataFrame([dict(zip(store.keys, key, strict=True)) | scores]))
            shown = (
                "rmse",
                "mae",
                "ndcg",
                "coverage",
                "mean_error_new_user",
                "mean_error_new_item",
            )
            figures = (f"{x} {scores[x]:.4f}" for x in shown if not np.isnan(scores.get(x, np.nan)))
            print(*key, *figures, f"({time.process_time() - start:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
