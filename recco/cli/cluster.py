"""`recco cluster`: co-cluster a matrix, score the result, and draw it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from recco.cli.console import note, print_json, print_table
from recco.cli.options import Json, Seed, Threads
from recco.cli.reading import Reading, reads_matrix
from recco.errors import ReccoError

if TYPE_CHECKING:
    import pandas as pd

    from recco.evaluation.cluster_harness import Run
    from recco.io.matrices import Matrix

MAX_RUNS = 1_000

MatrixFile = Annotated[
    Path, Argument(metavar="MATRIX", help="A CSV, .mat, .npy, .npz, Matrix Market or IDX file.")
]
Methods = Annotated[
    list[str] | None,
    Option(
        "--method",
        "-m",
        metavar="METHOD",
        help="bregman, itcc, mssr, one-sided, soft, deepcc, kmeans, scc, sbc, ccmod, drcc or scmk, "
        "with options as in bregman:scheme=4. Repeat to compare.  "
        "[default: itcc for sparse counts, else bregman]",
    ),
]
Rows = Annotated[
    int | None,
    Option("--rows", min=1, metavar="K", help="Row clusters.  [default: the number of classes]"),
]
Columns = Annotated[
    int | None, Option("--columns", min=1, metavar="L", help="Column clusters.  [default: K]")
]
Labels = Annotated[
    Path | None,
    Option("--labels", metavar="FILE", help="Each row's true class, used only for scoring."),
]
Runs = Annotated[
    int, Option("--runs", min=1, max=MAX_RUNS, metavar="N", help="Seeds to average scores over.")
]
Standardise = Annotated[
    bool | None,
    Option(
        "--standardise/--as-given",
        help="Give each column mean 0 and deviation 1.  "
        "[default: if they are plainly in different units, but not for itcc or ccmod]",
    ),
]
Plot = Annotated[
    Path | None,
    Option("--plot", metavar="FILE", help="Draw the matrix before and after: PNG, SVG or PDF."),
]
ClustersFile = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write each row's and column's cluster, from the first run, as CSV or Parquet.  "
        "[default: standard output, if there are no classes to score]",
    ),
]


@reads_matrix
def cluster(
    path: MatrixFile,
    methods: Methods = None,
    rows: Rows = None,
    columns: Columns = None,
    labels: Labels = None,
    runs: Runs = 1,
    standardise: Standardise = None,
    plot: Plot = None,
    output: ClustersFile = None,
    as_json: Json = False,
    seed: Seed = 0,
    threads: Threads = None,
    *,
    reading: Reading,
) -> None:
    """Group the rows and columns of any matrix."""
    from recco.cluster.registry import default_method
    from recco.compute.threads import use_threads
    from recco.evaluation.cluster_harness import count_classes, fit_runs, summarise
    from recco.io.matrices import read_labels
    from recco.io.output import write_table

    _check_outputs(output, plot, [given for given in (path, labels) if given])
    matrix = reading.matrix(path)
    n_rows = matrix.values.shape[0]
    classes = read_labels(labels, matrix.row_names, n_rows) if labels else matrix.labels
    if classes is not None:
        n_classes = count_classes(classes, n_rows)
        rows = rows or n_classes
    elif rows is None:
        raise ReccoError("Say how many row clusters to find with --rows, or give --labels.")
    elif runs > 1:
        raise ReccoError("--runs averages scores, and those need classes: give --labels too.")

    methods = methods or [default_method(matrix.values)]
    records, first_runs = [], []
    with use_threads(threads):
        seeds = range(seed, seed + runs)
        for run in fit_runs(methods, matrix.values, rows, columns, seeds, standardise):
            records.append(run.record(classes))
            if run.seed == seed:
                first_runs.append(run)
                note(_describe(run))

    if plot:
        _draw(matrix, first_runs, plot)
    if output or (classes is None and not as_json):
        write_table(_assignments(matrix, first_runs), output)
    if as_json:
        print_json(summarise(records).to_dict("records"))
    elif classes is not None:
        _print_scores(summarise(records))


def _check_outputs(output: Path | None, plot: Path | None, inputs: list[Path]) -> None:
    from recco.io.output import check_output

    check_output(output, inputs)
    if plot:
        from recco.evaluation.cluster_plot import check_figure_path

        check_figure_path(plot)
        check_output(plot, inputs)
        if output and output.resolve() == plot.resolve():
            raise ReccoError(f"-o and --plot both name {plot}. Give each its own file.")


def _describe(run: "Run") -> str:
    rows, columns = run.model.row_labels_, run.model.column_labels_
    return (
        f"{run.method}: {len(rows):,} rows in {len(set(rows)):,} clusters, "
        f"{len(columns):,} columns in {len(set(columns)):,}."
    )


def _draw(matrix: "Matrix", runs: "list[Run]", path: Path) -> None:
    from recco.cluster.units import standardised
    from recco.evaluation.cluster_plot import plot_reordered, save_figure

    found = {run.method: (run.model.row_labels_, run.model.column_labels_) for run in runs}
    is_standardised = any(run.is_standardised for run in runs)
    values = standardised(matrix.values) if is_standardised else matrix.values
    save_figure(plot_reordered(values, found), path)


def _assignments(matrix: "Matrix", runs: "list[Run]") -> "pd.DataFrame":
    """Columns method, axis, id and cluster. Clusters, and rows without names, count from 1."""
    import pandas as pd

    parts = []
    for run in runs:
        for axis, names, labels in (
            ("row", matrix.row_names, run.model.row_labels_),
            ("column", matrix.column_names, run.model.column_labels_),
        ):
            ids = [str(n + 1) for n in range(len(labels))] if names is None else names
            part = {"method": run.method, "axis": axis, "id": ids, "cluster": labels + 1}
            parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)


def _print_scores(summary: "pd.DataFrame") -> None:
    from recco.evaluation.cluster_metrics import METRICS

    def cell(scores: dict[str, Any], name: str) -> str:
        spread = f" +/- {scores[f'{name}_sd']:.3f}" if scores["runs"] > 1 else ""
        return f"{scores[name]:.3f}{spread}"

    print_table(
        ["method", *METRICS, "seconds"],
        (
            [scores["method"], *(cell(scores, m) for m in METRICS), f"{scores['seconds']:.2f}"]
            for scores in summary.to_dict("records")
        ),
    )
