"""The page of the study of logs."""

import numpy as np
import pandas as pd

from evaluation.log_tasks import SETS
from evaluation.matrix_runs import markdown
from evaluation.peer_models import RATING_PEERS

LIST_PEERS = ("popular", "trending", "item-knn")
NEW_ITEM_PEERS = ("random", "resemblance", "resemblance-popularity", "content")
SURPRISE_PEER = "surprise.SVD"
PEERS = (SURPRISE_PEER, *RATING_PEERS, *LIST_PEERS, *NEW_ITEM_PEERS)
MIN_NEWCOMER_RATINGS = 500
"""Below this, chance moves a mean error by more than a twentieth of a standard deviation."""

PAGE = """\
# Logs with times and attributes

Made by `python -m evaluation.logs DATA`: default settings, seed 0, one run a cell. The best of each
set is in bold, and a dash was not run or does not apply.
[datasets/README.md](../../datasets/README.md#logs-with-times-and-attributes) has the sets and their
cuts, and [docs/defaults.md](../../docs/defaults.md) says which shaped recco's defaults.

A peer is a model from outside recco, or a list baseline. The last column of a table is the
geometric mean, over its sets, of a model's score divided by the best peer's.

Every model sees the times and predicts each test rating at its own time. `+attributes` also sees
the tables of users and items, and `+noise` sees them with twenty useless columns added for the
items, one of which is unique to each row. amazon-toys has no attributes.

The rating peers are not tuned for any set. The first two see both times and attributes.

- `lightgbm` boosts trees on the residuals from user and item offsets. Its features are each side's
  rating statistics and recent offsets, a rank-12 SVD, the attributes, and mean residuals by
  attribute. Its training examples come from five splits of the training log, made as the test split
  is, and the last of them chooses the number of trees.
- `myfm` is a Bayesian factorisation machine of rank 10 on ids, attributes and 20 periods of time,
  with 100 Gibbs sweeps.
- `surprise.SVD` is Surprise's matrix factorisation with its defaults. It uses ratings alone.

## RMSE

{rmse}
## MAE

{mae}
## Lists: nDCG@10

Lists come from each model's `recommend`. A test rating in the top quarter of the scale is relevant.
The users are those with a relevant item, new users included: at most 3,000, taken in the order of
the CRC-32 of their ids. [docs/evaluate.md](../../docs/evaluate.md#list-baselines) defines the
baselines. coat is left out: its test items were drawn at random, so they say nothing of what a user
would take.

{ndcg}
## Newcomers

The mean of prediction less rating, in standard deviations of the test ratings, where the test has
at least {min_newcomers} ratings by new users or of new items.

New users:

{new_users}
New items:

{new_items}
## Intervals

The share of test ratings between `low` and `high`, which should be at least 0.8.

{coverage}
## New items

Train and test are joined and the times dropped. The test is every rating of the items whose id has
a CRC-32 that divides by ten. RMSE:

{new_item_rmse}
nDCG@10 of lists that hold those items alone. `resemblance` ranks by tf-idf cosine with the user's
items, on the rating peers' features. `resemblance-popularity` multiplies that by the number of
ratings that such attributes predict, and `content` does the same on recco's own features.

{new_item_ndcg}
## A random split with known times

RMSE on every tenth row of ml-1m's `ratings.dat`. This is the split of [ratings.md](ratings.md), but
here the models see the times.

{every_tenth}"""


def by_set(scores: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Models by sets: the simplest models first, and the peers last."""
    table = scores.pivot_table(measure, "model", "set")
    first = [model for model in ("mean", "bias") if model in table.index]
    last = [model for model in PEERS if model in table.index]
    order = [*first, *table.index.difference([*first, *last]), *last]
    return table.reindex(order, columns=[name for name in SETS if name in table])


def as_markdown(cells: pd.DataFrame) -> str:
    return markdown(cells.rename_axis("model").reset_index()) if cells.size else "Not run.\n"


def spelt(table: pd.DataFrame, form: str) -> pd.DataFrame:
    return table.map(lambda value: "-" if np.isnan(value) else format(value, form))


def ranked(scores: pd.DataFrame, measure: str) -> str:
    table = by_set(scores, measure).round(4)
    best = "max" if measure == "ndcg" else "min"
    cells = spelt(table, ".4f")
    for name in table:
        cells[name] = cells[name].mask(
            table[name] == table[name].agg(best), "**" + cells[name] + "**"
        )
    if len(present := table.index.intersection(PEERS)):
        ratios = np.exp(np.log(table / table.loc[present].agg(best)).mean(axis=1, skipna=False))
        cells["against the best peer"] = spelt(ratios, ".4f")
    return as_markdown(cells)


def newcomer_errors(scores: pd.DataFrame, group: str) -> str:
    scores = scores[scores[f"n_{group}"] >= MIN_NEWCOMER_RATINGS]
    scores = scores.assign(error=scores[f"mean_error_{group}"] / scores["rating_sd"])
    return as_markdown(spelt(by_set(scores, "error"), "+.3f"))


def page(scores: pd.DataFrame) -> str:
    needed = ["rmse", "mae", "ndcg", "coverage", "rating_sd"]
    needed += [f"{name}_new_{side}" for name in ("n", "mean_error") for side in ("user", "item")]
    scores = scores.reindex(columns=scores.columns.union(needed))
    given, new_items, every_tenth = (
        scores[scores["task"] == task] for task in ("given", "new-items", "every-tenth")
    )
    return PAGE.format(
        rmse=ranked(given, "rmse"),
        mae=ranked(given, "mae"),
        ndcg=ranked(given[given["set"] != "coat"], "ndcg"),
        min_newcomers=MIN_NEWCOMER_RATINGS,
        new_users=newcomer_errors(given, "new_user"),
        new_items=newcomer_errors(given, "new_item"),
        coverage=as_markdown(spelt(by_set(given, "coverage"), ".3f")),
        new_item_rmse=ranked(new_items, "rmse"),
        new_item_ndcg=ranked(new_items, "ndcg"),
        every_tenth=ranked(every_tenth, "rmse"),
    )
