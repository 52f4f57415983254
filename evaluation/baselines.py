"""The seven baselines of the DeepCC paper, on the twelve labelled sets. Its CCInfo is `itcc`.

python -m evaluation.baselines DATA

Only the runs that results/baselines.csv lacks are made: delete it to start over.
"""

import argparse
import math
from pathlib import Path

from evaluation.matrix_runs import RESULTS, RUNS, markdown, run_missing, score_table

METHODS = ("kmeans", "scc", "sbc", "ccmod", "drcc", "scmk", "itcc")
METRICS = {"acc": "Accuracy", "nmi": "NMI", "purity": "Purity", "ari": "Adjusted Rand index"}

HEAD = f"""\
# The baselines on labelled matrices

Percentages: the mean and standard deviation over {RUNS} seeds, with the best of each set in bold. A
number in brackets gives the runs of a cell that was stopped early, by `--budget`. A dash is a
refusal: `scmk` takes at most 5,000 rows. From `python -m evaluation.baselines DATA`; each run is in
[baselines.csv](baselines.csv).

Every method has its default settings, the matrix as published, and as many row and column clusters
as there are classes. [docs/cluster.md](../../docs/cluster.md#baselines) describes the methods, and
[docs/defaults.md](../../docs/defaults.md) says which sets shaped their defaults.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--budget", type=float, default=math.inf, help="processor seconds after which a cell stops"
    )
    arguments = parser.parse_args()
    records = run_missing(
        RESULTS / "baselines.csv", arguments.data, METHODS, budget=arguments.budget
    )
    tables = (
        f"## {title}\n\n{markdown(score_table(records, metric, METHODS))}"
        for metric, title in METRICS.items()
    )
    (RESULTS / "baselines.md").write_text("\n".join([HEAD, *tables]), encoding="utf-8")


if __name__ == "__main__":
    main()
