"""DeepCC on the labelled matrices: the paper's tables, the ablations and the loss weights.

python -m evaluation.deep_clustering DATA [SEEDS]

Runs are kept in results/deep_clustering.csv, and only missing ones are made, seed by seed.
"""

import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from evaluation.matrix_runs import (
    RESULTS,
    RUNS,
    SETS,
    markdown,
    stored_runs,
)
from recco import use_threads
from recco.cluster.deepcc import DeepCoclustering
from recco.deep.coclustering import metric as image_metric
from recco.evaluation.cluster_harness import fit_runs
from recco.evaluation.cluster_metrics import METRICS
from recco.io.matrices import read_matrix
from recco.io.output import write_table

STORE = RESULTS / "deep_clustering.csv"

PUBLISHED = pd.DataFrame(
    {
        "acc": [73.3, 53.3, 62.7, 59.3, 71.8, 68.7, 73.8, 75.7, 77.4, 30.8, 23.8, np.nan],
        "nmi": [78.3, 55.7, 60.4, 29.8, 40.5, 35.4, 42.9, 45.9, 46.7, 26.8, np.nan, np.nan],
    },
    index=SETS,
)
"""DeepCC's figures in tables 2 and 3 of Xu et al., in percent."""

SMALL_WEBKB = ["cornell", "texas", "washington", "wisconsin"]
IMAGES = ["coil20", "yale", "fashion-mnist"]
NO_CONTRAST = "deepcc, no contrast"
ABLATIONS = {
    "dcc-inf": "no reconstruction (`dcc-inf`)",
    "dcc-dae": "no mixture (`dcc-dae`)",
    "deepcc:cross_weight=0": "no cross loss",
    "deepcc:consistency_weight=0": "no consistency",
    "dcc-log": "likelihood for its bound (`dcc-log`)",
    "dcc-sep": "autoencoders apart (`dcc-sep`)",
    NO_CONTRAST: "no local contrast",
}
ABLATION_SETS = ["coil20", "yale", "webkb4", "cornell"]
PRINTED = "deepcc:objective=paper,n_steps=300"
PRINTED_SETS = ["yale", *SMALL_WEBKB]
SWEPT_TERMS = ["reconstruction", "mixture", "cross", "consistency"]
SWEEP_FACTORS = [0.1, 10]
SWEEP_SETS = ["coil20", "webkb4", "cornell"]
SWEEP = {
    f"deepcc:{term}_weight={factor}": f"{term} x {factor}"
    for term in SWEPT_TERMS
    for factor in SWEEP_FACTORS
}


def planned_runs(n_seeds: int) -> list[tuple[str, str, int]]:
    """(set, method, seed). Ablations get half the seeds, the sweep a fifth, and PRINTED one."""
    parts = [
        (SETS, ["deepcc"], n_seeds),
        (ABLATION_SETS, [method for method in ABLATIONS if method != NO_CONTRAST], n_seeds / 2),
        (IMAGES, [NO_CONTRAST], n_seeds / 2),
        (SWEEP_SETS, list(SWEEP), n_seeds / 5),
        (PRINTED_SETS, [PRINTED], 1),
    ]
    return [
        (name, method, seed)
        for seed in range(n_seeds)
        for sets, methods, stop in parts
        if seed < stop
        for name in sets
        for method in methods
    ]


def records_of(data: Path, name: str, method: str, seed: int) -> list[dict[Any, Any]]:
    """One run's scores and, for the default model, its start's as the method "start"."""
    matrix = read_matrix(data / "matrices" / f"{name}.mat")
    assert matrix.labels is not None
    spec = "deepcc" if method == NO_CONTRAST else method
    began = time.process_time()
    with patch.object(image_metric, "CONTRAST_WEIGHT", 0) if spec != method else nullcontext():
        (run,) = fit_runs([spec], matrix.values, len(np.unique(matrix.labels)), seeds=[seed])
    assert isinstance(run.model, DeepCoclustering)
    record = {"set": name, "preset": run.model.preset_, **run.record(matrix.labels)}
    record["seconds"] = time.process_time() - began
    start = run.model.start_row_labels_
    if method != "deepcc" or start is None:
        return [record | {"method": method}]
    start_scores = {key: metric(matrix.labels, start) for key, metric in METRICS.items()}
    return [record, record | start_scores | {"method": "start", "seconds": np.nan}]


def accuracy_change(runs: pd.DataFrame, method: str, reference: str) -> "pd.Series[str]":
    """For each set: the mean difference at equal seeds ± its standard error (number of seeds)."""
    accuracy = 100 * runs.pivot_table("acc", ["set", "seed"], "method")
    changes = (accuracy[method] - accuracy[reference]).dropna().groupby("set")
    means = changes.mean().round(1).add(0.0).map("{:+.1f}".format)  # adding 0 clears a -0
    errors = changes.sem().map(" ± {:.1f}".format, na_action="ignore").fillna("")
    return means + errors.astype(str) + changes.size().map(" ({})".format)


def changes_table(runs: pd.DataFrame, titles: dict[str, str]) -> str:
    rows = {title: accuracy_change(runs, method, "deepcc") for method, title in titles.items()}
    table = pd.DataFrame(rows).reindex(SETS).dropna(how="all").T
    return markdown(table.fillna("-").rename_axis("change").reset_index())


def training_table(runs: pd.DataFrame) -> pd.DataFrame:
    """The start beside the trained model, set by set and over groups of sets."""
    means = 100 * runs.pivot_table(["acc", "purity", "nmi"], "set", "method").reindex(SETS)
    table = pd.DataFrame(
        {
            "start acc": means["acc", "start"],
            "acc": means["acc", "deepcc"],
            "gain": means["acc", "deepcc"] - means["acc", "start"],
            "paper's acc": PUBLISHED["acc"],
            "start purity": means["purity", "start"],
            "purity": means["purity", "deepcc"],
            "start NMI": means["nmi", "start"],
            "NMI": means["nmi", "deepcc"],
            "paper's NMI": PUBLISHED["nmi"],
        }
    )
    table.loc["mean, all"] = table.mean(skipna=False)
    table.loc["mean, images"] = table.loc[IMAGES].mean()
    table.loc["mean, small WebKB"] = table.loc[SMALL_WEBKB].mean()
    cells = table.map("{:.1f}".format, na_action="ignore")
    cells.update(accuracy_change(runs, "deepcc", "start").to_frame("gain"))
    presets = runs.dropna(subset="preset").groupby("set")["preset"].unique()
    cells.insert(0, "preset", presets.map(" or ".join))
    return cells.fillna("-").rename_axis("set").reset_index()


def time_table(runs: pd.DataFrame) -> pd.DataFrame:
    seconds = runs[runs["method"] == "deepcc"].groupby("set")["seconds"].min().reindex(SETS)
    return seconds.map("{:.1f}".format).reset_index()


def baseline_table(runs: pd.DataFrame) -> pd.DataFrame:
    """For each score: DeepCC's mean and deviation, beside the mean of the set's best baseline."""
    baselines = stored_runs(RESULTS / "baselines.csv")
    columns = {}
    for metric, title in {"acc": "acc", "nmi": "NMI", "purity": "purity"}.items():
        own = runs[runs["method"] == "deepcc"].groupby("set")[metric]
        mean, deviation = 100 * own.mean(), 100 * own.std(ddof=0)
        columns[title] = mean.map("{:.1f}".format) + deviation.map(" ± {:.1f}".format)
        means = 100 * baselines.pivot_table(metric, "set", "method")
        best = means.max(axis=1).map("{:.1f} ".format) + "(`" + means.idxmax(axis=1) + "`)"
        columns[f"best baseline's {title}"] = best
    return pd.DataFrame(columns).reindex(SETS).fillna("-").rename_axis("set").reset_index()


def printed_table(runs: pd.DataFrame) -> pd.DataFrame:
    means = 100 * runs[runs["method"] == PRINTED].groupby("set")[["acc", "nmi"]].mean()
    cells = means.reindex(PRINTED_SETS).map("{:.1f}".format)
    return cells.rename(columns={"nmi": "NMI"}).reset_index()


def write_page(runs: pd.DataFrame) -> None:
    n_seeds = runs["seed"].nunique()
    sections = [
        "# DeepCC on labelled matrices\n",
        f"From `python -m evaluation.deep_clustering DATA {n_seeds}`. Figures are percentages at "
        f"the last step: the mean of {n_seeds} seeds, or of the number in brackets. Each side has "
        "as many clusters as there are classes. `start` is the spectral start of the same runs. "
        "[docs/deepcc.md](../../docs/deepcc.md) has the method, and "
        "[docs/defaults.md](../../docs/defaults.md) says which sets shaped its defaults.\n",
        "## Training against its start, and against the paper\n",
        "`acc` matches clusters to classes one to one, as the paper defines it. Its authors' code "
        "scores purity, so their figures may compare better with that column. `gain` is over "
        "the start at equal seeds, ± its standard error.\n",
        markdown(training_table(runs)),
        "## Against the baselines\n",
        "DeepCC's mean ± its standard deviation over the seeds, beside the best of "
        "[the seven baselines](baselines.md) on each set.\n",
        markdown(baseline_table(runs)),
        "## Time\n",
        "Processor seconds of a default fit on one thread of a 2.6 GHz Xeon: the least of the "
        "seeds, since a process's first fit also imports torch.\n",
        markdown(time_table(runs)),
        "## Ablations\n",
        "The change in accuracy from the default at equal seeds, ± its standard error.\n",
        changes_table(runs, ABLATIONS),
        "## Loss weights\n",
        "The same, with one weight multiplied at a time.\n",
        changes_table(runs, SWEEP),
        "## The objective as printed\n",
        f"`{PRINTED}` is slow, so this is one seed on each small set. It takes a tenth of the "
        "authors' steps, and is no verdict on their results.\n",
        markdown(printed_table(runs)),
    ]
    (RESULTS / "deep_clustering.md").write_text("\n".join(sections), encoding="utf-8")


def main(data: Path, n_seeds: int) -> None:
    records = stored_runs(STORE).to_dict("records")
    done = {(record["set"], record["method"], record["seed"]) for record in records}
    with use_threads(1):  # sums, and so a few labels, depend on the number of threads
        for job in (job for job in planned_runs(n_seeds) if job not in done):
            records += records_of(data, *job)
            write_table(pd.DataFrame(records).round(5), STORE)
            print(*job, flush=True)
    write_page(stored_runs(STORE))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else RUNS)
