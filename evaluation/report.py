"""How often the report cries wolf, what it finds where there is taste, and how well it keeps it.

python -m evaluation.report DATA
"""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import recco
from evaluation.matrix_runs import RESULTS, markdown
from evaluation.segment_logs import NO_TASTE, Cells, as_ratings, two_tastes
from recco.datasets import simulate
from recco.evaluation.cluster_metrics import ari
from recco.io.output import text_output
from recco.report.segments import Segmentation

N_NULL_LOGS = 20
N_PLANTED_LOGS = 3
SPARSE_LOGS = ("movietweetings", "ciaodvd", "bookcrossing", "amazon-toys")

PAGE = """\
# The report

Made by `python -m evaluation.report DATA`. [docs/report.md](../../docs/report.md) has the method,
and [datasets/README.md](../../datasets/README.md) credits the data. ARI is the adjusted Rand index:
1 for the same clusters, 0 for chance.

## Logs with no taste in them

Each row is {n_null} logs of about 25,000 ratings from [segment_logs.py](../segment_logs.py), with
seeds from 0, cut into 4 x 4 clusters. The true lift is 0. The true mean is that of the expected
ratings in the block, and the true share is the whole log's. A sound interval covers 95%.

Each kind of log has something that could pass for taste: users who spread their ratings over
different ranges, long-tailed play counts, uneven noise, or drift in time. In the last, the ratings
are shuffled.

{false_findings}
## Planted groups

Simulated logs of 100,000 ratings by 2,000 users, with 5 x 6 taste groups and, independently, 4 x 4
who-rates-what groups. The counts are chosen automatically. Users with under 10 ratings are left out
of the ARI.

{planted}
## Two independent tastes

Users and items each take one of two sides, twice. Each figure is an ARI with the planted sides.

{two_tastes}
## Real logs

With default settings. Spread is the root mean square lift over the ratings' standard deviation.
Likeness is the highest correlation between two user clusters' lifts. "Placed" is the share of users
who get a cluster, and "stay put" the share of those who keep it in a refit on half the ratings.

{real}
## Keeping clusters

MovieLens 1M's training file: its first nine tenths by time, then all of it. Shares are of the users
who have a cluster both times.

{keeping}"""


def agreement(clusters: pd.DataFrame, truth: pd.Series, column: str = "cluster") -> str:
    """The ARI of the placed rows of a users or items frame with other labels, by id."""
    placed = clusters.dropna(subset=column)
    return f"{ari(truth[placed.iloc[:, 0]].to_numpy(int), placed[column].to_numpy(int)):.2f}"


def same_cluster(first: pd.DataFrame, second: pd.DataFrame) -> str:
    both = first.merge(second, on="user").dropna(subset=["cluster_x", "cluster_y"])
    return f"{(both['cluster_x'] == both['cluster_y']).mean():.1%}"


def shape(result: Segmentation) -> str:
    return "{} x {}".format(*result.labels.shape)


def with_truth(log: pd.DataFrame, result: Segmentation) -> pd.DataFrame:
    """The blocks that have intervals, each with the mean of its ratings' true means."""
    for side, table in (("user", result.users), ("item", result.items)):
        log = log.merge(table[[side, "cluster"]].rename(columns={"cluster": f"{side}_cluster"}))
    truth = log.groupby(["user_cluster", "item_cluster"], as_index=False)["truth"].mean()
    blocks = result.blocks.merge(result.block_details).merge(truth)
    return blocks.dropna(subset="lift_low").assign(no_lift=0)


def false_findings(kind: str) -> dict[str, str]:
    logs = [NO_TASTE[kind](Cells.draw(seed)) for seed in range(N_NULL_LOGS)]
    with warnings.catch_warnings(action="ignore"):  # noise does not always fill four clusters
        results = [
            recco.segment(as_ratings(log), n_user_clusters=4, n_item_clusters=4) for log in logs
        ]
    blocks = pd.concat(map(with_truth, logs, results))
    truths = {"lift": "no_lift", "mean": "truth", "share_rated": "share_rated"}
    covered = {
        name: blocks[truth].between(blocks[f"{name}_low"], blocks[f"{name}_high"]).mean()
        for name, truth in truths.items()
    }
    return {
        "log": kind.replace("_", " "),
        "called reliable": f"{sum(result.reliable for result in results)} of {len(results)}",
        "blocks": str(len(blocks)),
        **{f"{name.replace('_', ' ')} covered": f"{share:.1%}" for name, share in covered.items()},
    }


def planted_groups(seed: int) -> dict[str, str]:
    truth = simulate(random_state=seed)
    result = recco.segment(truth.ratings)
    users = result.users[truth.ratings.triples.counts >= 10]
    return {
        "seed": str(seed),
        "clusters": shape(result),
        "users: ARI with taste": agreement(users, truth.user_groups),
        "users: with who-rates-what": agreement(users, truth.user_audiences),
        "items: ARI with taste": agreement(result.items, truth.item_groups),
        "items: with who-rates-what": agreement(result.items, truth.item_audiences),
    }


def independent_tastes(seed: int) -> dict[str, str]:
    log = two_tastes(Cells.draw(seed))
    result = recco.segment(as_ratings(log))
    row = {
        "seed": str(seed),
        "maps": " + ".join([shape(result), *["2 x 2"] * len(result.further_tastes)]),
    }
    for side, table in (("user", result.users), ("item", result.items)):
        sides = log.drop_duplicates(side).set_index(side)
        for taste, column in ((1, "cluster"), (2, "taste_2")):
            found = (
                agreement(table, sides[f"{side}_{taste}"], column) if column in table else "none"
            )
            row[f"{side}s, taste {taste}"] = found
    return row


def real_log(name: str, result: Segmentation) -> dict[str, str]:
    assert result.trust is not None
    with TemporaryDirectory() as folder:
        result.to_html(page := Path(folder) / "report.html")
        size = page.stat().st_size
    alike = result.user_correlations.to_numpy()[np.triu_indices(result.labels.shape[0], 1)]
    names = result.user_clusters["name"], result.item_clusters["name"]
    users = result.trust.users
    return {
        "log": name,
        "reliable": "yes" if result.reliable else "no",
        "clusters": shape(result),
        "further tastes": str(len(result.further_tastes)),
        "spread": f"{result.trust.spread:.2f}",
        "likeness": f"{alike.max(initial=-1):.2f}",
        "names differ": "yes" if all(side.is_unique for side in names) else "no",
        "users with 10 ratings": f"{(result.ratings.triples.counts >= 10).mean():.0%}",
        "placed": f"{result.users['cluster'].notna().mean():.0%}",
        "stay put (by chance)": f"{users.kept_overall:.0%} ({users.kept_by_chance:.0%})",
        "page": f"{size / 1e6:.2f} MB",
    }


def read_log(folder: Path) -> recco.Ratings:
    tables = {side: folder / f"{side}.csv.gz" for side in ("users", "items")}
    return recco.read_ratings(folder / "train.csv.gz").with_attributes(
        **{side: path for side, path in tables.items() if path.exists()}
    )


def keeping(ratings: recco.Ratings, afresh: Segmentation) -> pd.DataFrame:
    days = ratings.ordered_times().astype(np.int64)
    before = recco.segment(ratings.subset(days <= np.quantile(days, 0.9)))
    after = recco.segment(ratings, previous=before)
    figures = {
        "users who keep their cluster, with `previous`": same_cluster(before.users, after.users),
        "the same, without `previous`": same_cluster(before.users, afresh.users),
        "clusters that are new or vanished": str((after.changes["status"] != "kept").sum()),
        "`assign` agrees with the fit's own label": same_cluster(
            after.assign(ratings), after.users
        ),
    }
    return pd.DataFrame({"": list(figures), "result": list(figures.values())})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data

    def table(rows: list[dict[str, str]] | pd.DataFrame) -> str:
        print(text := markdown(pd.DataFrame(rows)), flush=True)
        return text

    seeds, ml_100k = range(N_PLANTED_LOGS), data / "published" / "ml-100k"
    tables = {
        "false_findings": table([false_findings(kind) for kind in NO_TASTE]),
        "planted": table([planted_groups(seed) for seed in seeds]),
        "two_tastes": table([independent_tastes(seed) for seed in seeds]),
    }
    logs = {"ml-100k": recco.read_ratings(ml_100k / "u.data", items=ml_100k / "u.item")}
    logs |= {name: read_log(data / "logs" / name) for name in ("ml-1m", *SPARSE_LOGS)}
    results = {name: recco.segment(ratings) for name, ratings in logs.items()}
    tables["real"] = table([real_log(*each) for each in results.items()])
    tables["keeping"] = table(keeping(logs["ml-1m"], results["ml-1m"]))
    with text_output(RESULTS / "report.md") as stream:
        stream.write(PAGE.format(n_null=N_NULL_LOGS, **tables))


if __name__ == "__main__":
    main()
